"""A quadratic model of the risk in canonical coordinates. For squared loss it is the risk itself."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from eermstat.core.columns import Matrix, Vector
from eermstat.core.matrices import is_diagonal
from eermstat.core.path import Canonical


class Units(NamedTuple):
    """The problem's own scale: a typical risk, and a typical change in the linear predictor."""

    risk: float
    predictor: float

    @property
    def gradient(self) -> float:
        return self.risk / self.predictor

    @property
    def curvature(self) -> float:
        return self.risk / self.predictor**2


@dataclass(frozen=True)
class Quadratic:
    """L(point + d) = value + slope @ d + d @ curvature @ d."""

    point: Vector
    value: float
    slope: Vector
    curvature: Matrix

    def __call__(self, v: Vector) -> float:
        step = v - self.point
        return float(self.value + step @ (self.slope + self.curvature @ step))

    def gradient(self, v: Vector) -> Vector:
        return self.slope + 2 * self.curvature @ (v - self.point)

    def diagonalise(self, opacity: Vector) -> tuple[Canonical, Matrix]:
        """This model's path, and the map from its coordinates to v.

        The map is triangular by blocks, so that directions with no opacity keep exactly none.
        """
        if is_diagonal(self.curvature):
            scale = 1 / np.sqrt(np.diag(self.curvature))
            turn, opacity = np.diag(scale), opacity * scale**2
        else:
            turn = solve_triangular(np.linalg.cholesky(self.curvature).T, np.eye(len(opacity)))
            opaque = opacity > 0
            block = np.sqrt(opacity[opaque, None]) * turn[np.ix_(opaque, opaque)]
            _, singular, right = np.linalg.svd(block)
            turn[:, opaque] = turn[:, opaque] @ right.T
            opacity = np.concatenate([opacity[~opaque], singular**2])
        descent = turn.T @ self.slope / 2
        erm = turn.T @ (self.curvature @ self.point) - descent
        return Canonical(erm, opacity, float(self.value - descent @ descent)), turn
