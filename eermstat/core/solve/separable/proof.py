"""A `NetProgram` in conic form, for the certificate.

Each coordinate is split into its positive and negative parts, which makes the lasso linear and every constraint a
bound. Several programs that differ in their penalties are certified together, as the one program that is their sum.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.solve.cones import ConeProgram, Cones
from eermstat.core.solve.engine import Proof
from eermstat.core.solve.separable.active_set import NetProgram


@dataclass(frozen=True)
class Product:
    """A symmetric matrix, known by its product with a vector."""

    times: Callable[[Vector], Vector]

    def __matmul__(self, x: Vector) -> Vector:
        return self.times(x)


@dataclass(frozen=True)
class SplitRows:
    """The constraints on the parts (positive, negative): equalities, then floors on all parts, then some ceilings.

    The equalities are ``equations`` times the positive part plus ``minus`` times that of the negative.
    """

    equations: Matrix
    capped: Index
    size: int
    minus: float = -1.0
    transposed: bool = False

    @property
    def T(self) -> "SplitRows":
        return replace(self, transposed=not self.transposed)

    def __abs__(self) -> "SplitRows":
        return replace(self, equations=np.abs(self.equations), minus=1.0)

    def __matmul__(self, x: Vector) -> Vector:
        width = self.equations.shape[1]
        if not self.transposed:
            positive, negative = x.reshape(2, -1, width)
            equalities = (positive + self.minus * negative) @ self.equations.T
            return np.concatenate([equalities.ravel(), self.minus * x, x[self.capped]])
        count = len(x) - self.size - len(self.capped)
        total = self.minus * x[count : count + self.size]
        total[self.capped] += x[count + self.size :]
        if count:
            product = (x[:count].reshape(-1, len(self.equations)) @ self.equations).ravel()
            total += np.concatenate([product, self.minus * product])
        return total


def proof_of(
    program: NetProgram, x: Matrix, equations: Matrix | None = None, prices: Matrix | None = None
) -> Proof:
    """The claim that x solves the program; with ``equations @ x = 0`` too, at these ``prices``, if that is given."""
    x = np.atleast_2d(x)
    if equations is None or prices is None:
        equations = np.zeros((0, x.shape[1]))
        prices = np.zeros((len(x), 0))

    def parts(positive: Matrix, negative: Matrix) -> Vector:
        both = np.empty((2, *x.shape))
        both[0], both[1] = positive, negative
        return both.ravel()

    def curvature(point: Vector) -> Vector:
        whole = np.subtract(*point.reshape(2, *x.shape))
        product = program.hessian.times(whole) + program.ridge * whole
        return parts(product, -product)

    point = np.maximum(parts(x, -x), 0)
    floor = parts(np.maximum(program.low, 0), np.maximum(-program.high, 0))
    ceiling = parts(np.maximum(program.high, 0), np.maximum(-program.low, 0))
    capped = np.flatnonzero(ceiling < np.inf)
    gradient = program.gradient(x) + prices @ equations
    slope = parts(program.lasso + gradient, program.lasso - gradient)
    multipliers = [
        prices.ravel(),
        np.maximum(slope, 0) * (point == floor),
        np.maximum(-slope[capped], 0) * (point[capped] == ceiling[capped]),
    ]
    conic = ConeProgram(
        Product(curvature),
        parts(program.lasso + program.linear, program.lasso - program.linear),
        SplitRows(equations, capped, len(point)),
        np.concatenate([np.zeros(prices.size), -floor, ceiling[capped]]),
        Cones(prices.size, len(point) + len(capped)),
    )
    return Proof(conic, point, np.concatenate(multipliers))
