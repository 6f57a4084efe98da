"""A quadratic model of the risk in canonical coordinates. For squared loss it is the risk itself."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from eermstat.core.columns import Matrix, Vector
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


def is_diagonal(matrix: Matrix) -> bool:
    return bool(np.count_nonzero(matrix) == np.count_nonzero(np.diagonal(matrix)))


def invert(matrix: Matrix) -> Matrix:
    """The inverse of a positive definite matrix, whose diagonal may span many orders of magnitude."""
    if is_diagonal(matrix):
        return np.diag(1 / np.diag(matrix))
    scale = np.outer(*2 * [1 / np.sqrt(np.diag(matrix))])
    return np.linalg.inv(matrix * scale) * scale


def root_of(matrix: Matrix) -> Matrix:
    """A matrix R with RR' equal to a positive semidefinite one."""
    scale = np.sqrt(np.maximum(np.diag(matrix), 0))
    if is_diagonal(matrix):
        return np.diag(scale)
    safe = np.where(scale > 0, scale, 1.0)
    values, vectors = np.linalg.eigh(matrix / safe / safe[:, None])
    return scale[:, None] * vectors * np.sqrt(np.maximum(values, 0))
