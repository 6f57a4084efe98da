"""Any convex program in conic form, its KKT residuals, and Newton's method on them.

    minimise x'Px / 2 + q'x    subject to    b - Ax in K

K is a product of cones, in this order: zero, non-negative, second-order, exponential and power.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.objective.losses import TINY

ROUNDING = 1e-15  # in a sum, relative to the size of its terms
DAMPING = 1e-11  # on the diagonal of the Newton system, so that a solution need not be unique
MOST_STEPS = 12  # Newton's method doubles the digits at each step, once the active set is right
EXACT = 1e-14  # a residual at which the polish stops
NEARLY_EXACT = 1e-11  # one at which it stops as soon as a step gains less than a digit
MOST_DENSE = 150  # variables and rows, up to which the polish is quicker with dense matrices
PROBE = 1e-13  # a tiny ridge, which is added to find the directions that have no curvature of their own
FLAT = 1e-3  # a direction is flat if that ridge is more than this share of its curvature


class Residuals(NamedTuple):
    """How far a candidate is from each KKT condition, relative to the program's scale."""

    stationarity: float
    primal_feasibility: float
    dual_feasibility: float
    complementarity: float
    duality_gap: float

    @property
    def worst(self) -> float:
        return float(np.max(self))


@dataclass(frozen=True)
class Cones:
    """The numbers of zero, non-negative and exponential cones, and each other cone's size or exponent."""

    zero: int = 0
    nonneg: int = 0
    soc: tuple[int, ...] = ()
    exp: int = 0
    power: tuple[float, ...] = ()

    @property
    def orthant(self) -> slice:
        return slice(self.zero, self.zero + self.nonneg)

    def balls(self) -> Iterator[slice]:
        """The rows of each second-order cone."""
        start = self.orthant.stop
        for size in self.soc:
            yield slice(start, start + size)
            start += size

    @property
    def triples(self) -> slice:
        """The rows of the exponential and power cones, three to a cone."""
        return slice(self.orthant.stop + sum(self.soc), None)

    def violation(self, point: Vector, dual: bool) -> float:
        """How far a point lies outside K, or outside its dual cone."""
        if not len(point):
            return 0.0
        gaps = [np.abs(point[: 0 if dual else self.zero]), -point[self.orthant]]
        gaps += [np.array([np.linalg.norm(point[ball][1:]) - point[ball][0]]) for ball in self.balls()]
        if not (self.exp or self.power):
            return float(np.concatenate(gaps).max(initial=0))
        a, b, c = point[self.triples].reshape(-1, 3).T
        n = self.exp
        tiny = TINY
        x, y, z = (-b[:n] + a[:n], -a[:n], c[:n]) if dual else (a[:n], b[:n], c[:n])
        # (x, y, z) is in the exponential cone when y * exp(x / y) <= z: lower x, or raise z, until it is.
        ratio = np.log(np.maximum(z, tiny)) - np.log(np.maximum(y, tiny))
        with np.errstate(over="ignore"):
            rise = np.maximum(y, tiny) * np.exp(x / np.maximum(y, tiny)) - z
        gaps += [-y, -z, np.minimum(x - y * ratio, rise)]
        share = np.array(self.power)
        x, y = (a[n:] / share, b[n:] / (1 - share)) if dual else (a[n:], b[n:])
        gaps += [-x, -y, np.abs(c[n:]) - np.maximum(x, 0) ** share * np.maximum(y, 0) ** (1 - share)]
        return float(np.concatenate(gaps).max(initial=0))

    def project(self, point: Vector, dense: bool = False) -> tuple[Vector, Any]:
        """The nearest point of the dual cone, and the derivative of that map. Not for `triples`."""
        diagonal = np.diag if dense else sparse.diags_array
        linear = np.arange(self.orthant.stop)
        kept = (linear < self.zero) | (point[linear] > 0)
        nearest = [point[linear] * kept]
        blocks = [diagonal(1.0 * kept)] if len(linear) else []
        for ball in self.balls():
            top = point[ball][0]
            rest = point[ball][1:]
            length = np.linalg.norm(rest)
            if length <= abs(top):
                nearest.append(point[ball] * (top > 0))
                blocks.append(diagonal(np.full(len(rest) + 1, float(top > 0))))
                continue
            edge = np.append(1, rest / length)
            side = np.append(0, rest / length)
            ratio = top / length
            nearest.append(edge * (top + length) / 2)
            across = np.diag(np.arange(len(edge)) > 0) - np.outer(side, side)
            blocks.append((np.outer(edge, edge) + (1 + ratio) * across) / 2)
        return np.concatenate(nearest), _block_diagonal(blocks or [np.zeros((0, 0))], dense)


def _block_diagonal(blocks: list[Any], dense: bool) -> Any:
    if not dense:
        return sparse.block_diag(list(map(sparse.coo_array, blocks)), format="csr")
    ends = np.cumsum(list(map(len, blocks)))
    whole = np.zeros((ends[-1], ends[-1]))
    for block, end in zip(blocks, ends):
        whole[end - len(block) : end, end - len(block) : end] = block
    return whole


@dataclass(frozen=True)
class ConeProgram:
    """A program that is scaled so that its objective, its rows and its solution are near 1."""

    P: Any
    q: Vector
    A: Any
    b: Vector
    cones: Cones

    @cached_property
    def quickest(self) -> "ConeProgram":
        """The same program, with dense matrices if it is small."""
        if not sparse.issparse(self.A) or sum(self.A.shape) > MOST_DENSE:
            return self
        return replace(self, P=self.P.toarray(), A=self.A.toarray())

    def as_sparse(self) -> "ConeProgram":
        return replace(self, P=sparse.csr_array(self.P), A=sparse.csr_array(self.A))

    def residuals(self, x: Vector, z: Vector) -> Residuals:
        """The KKT conditions at x with multipliers z: Px + q + A'z = 0, b - Ax in K, z in K*, and z'(b - Ax) = 0."""
        slack = self.b - self.A @ x
        gradient = self.P @ x
        residual = gradient + self.q + self.A.T @ z
        # Large multipliers that cancel leave rounding behind, which is no fault of the candidate.
        rounding = ROUNDING * (abs(self.A.T) @ np.abs(z) + np.abs(gradient) + np.abs(self.q))
        residual = np.sign(residual) * np.maximum(np.abs(residual) - rounding, 0)
        size = max(1.0, abs(x @ gradient / 2 + self.q @ x))
        complementarity = max(abs(z @ slack) - rounding @ np.abs(x), 0)
        return Residuals(
            stationarity=float(np.sum(np.abs(residual) / np.maximum(1, np.abs(self.q))) / size),
            primal_feasibility=self.cones.violation(slack, dual=False) / max(1.0, np.abs(x).max()),
            dual_feasibility=self.cones.violation(z, dual=True) / max(1.0, np.abs(z).max(initial=0)),
            complementarity=float(complementarity / size),
            duality_gap=float((complementarity + abs(x @ residual)) / size),
        )

    def polish(self, x: Vector, z: Vector, patient: bool = True) -> tuple[Vector, Vector]:
        """Newton steps on the KKT system, on the active set that each point implies. Returns the best point.

        The system is z = projection of (z - slack), with stationarity. Unlike the duality gap, its residual is
        linear in the error of x, so it is what decides between points. Unless it is ``patient``, it gives up at the
        second step in a row that is no better than the best.
        """
        cones = self.cones
        A = self.A
        dense = not sparse.issparse(A)
        weight = self._exchange_rate(z)
        z = z.copy()
        z[cones.orthant] *= (weight * z > self.b - A @ x)[cones.orthant]
        best = (x, z)
        least = np.inf
        idle = 0
        for _ in range(0 if cones.exp or cones.power else MOST_STEPS):
            nearest, slope = cones.project(weight * z - (self.b - A @ x), dense)
            apart = weight * z - nearest
            candidate = x, (nearest / weight if least < np.inf else z)
            error = max(
                self.residuals(*candidate).worst,
                np.abs(apart).max(initial=0) / (1 + np.abs(nearest).max(initial=0)),
            )
            settled = error < EXACT or (least < NEARLY_EXACT and error > least / 10)
            idle = 0 if error < least else idle + 1
            if error < least:
                best = candidate
                least = error
            if settled or (idle == 2 and not patient):
                break
            step = self._newton_step(slope, weight, np.concatenate([self.P @ x + self.q + A.T @ z, apart]))
            z = z - step[len(x) :]
            x = x - step[: len(x)]
        return best

    def _exchange_rate(self, z: Vector) -> Vector:
        """What makes a multiplier comparable with a slack: one over the cost of its row's variables."""
        uses = 1.0 * (self.A != 0)
        cost = uses @ (np.abs(self.q) * (np.ones(len(z)) @ uses <= 3))
        weight = np.ones(len(z))
        weight[self.cones.orthant] = 1 / np.where(cost > 0, cost, 1.0)[self.cones.orthant]
        return weight

    def _newton_step(self, slope: Any, weight: Vector, errors: Vector) -> Vector:
        """Solve with the Jacobian of the system that `polish` solves."""
        dense = not sparse.issparse(self.A)
        diagonal = np.diag if dense else sparse.diags_array
        corner = diagonal(weight * (1 + DAMPING)) - slope @ diagonal(weight)
        top = self.P + diagonal(np.full(len(self.q), DAMPING))
        blocks = [[top, self.A.T], [-slope @ self.A, corner]]
        if dense:
            return np.linalg.solve(np.block(blocks), errors)
        return splu(sparse.block_array(blocks, format="csc")).solve(errors)

    def flat(self, x: Vector, z: Vector, among: Vector) -> Matrix:
        """The directions, within the variables ``among``, in which the solution could move at no cost."""
        _, slope = self.cones.project(z - (self.b - self.A @ x))
        active = self.A[np.flatnonzero(abs(slope).sum(axis=1))]
        active = sparse.vstack([active, self.A[self.cones.triples]])
        stiffness = self.P + active.T @ active + PROBE * sparse.eye_array(len(x))
        picks = np.zeros((len(x), len(among)))
        picks[among, np.arange(len(among))] = PROBE
        share, directions = np.linalg.eigh(splu(sparse.csc_array(stiffness)).solve(picks)[among])
        return directions[:, share > FLAT]
