"""A quadratic model of the risk, which is all that most engines see of it, and the units that make it near 1."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from eermstat.core.data.columns import Matrix, Vector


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

    def __call__(self, v: Matrix) -> Any:
        """At v, or at each of its rows."""
        step = v - self.point
        return self.value + np.vecdot(step, self.slope + step @ self.curvature)

    def __add__(self, other: "Quadratic") -> "Quadratic":
        """The sum, around this one's point."""
        slope = self.slope + other.gradient(self.point)
        return Quadratic(self.point, self.value + other(self.point), slope, self.curvature + other.curvature)

    def __sub__(self, other: "Quadratic") -> "Quadratic":
        return self + Quadratic(other.point, -other.value, -other.slope, -other.curvature)

    def turned(self, turn: Matrix) -> "Quadratic":
        """In the coordinates ``turn @ v``, where that matrix is orthogonal."""
        return Quadratic(turn @ self.point, self.value, turn @ self.slope, turn @ self.curvature @ turn.T)

    def along(self, v: Vector, directions: Matrix) -> "Quadratic":
        """As a function of t, at ``v + directions @ t``."""
        curvature = directions.T @ self.curvature @ directions
        return Quadratic(np.zeros(len(curvature)), self(v), self.gradient(v) @ directions, curvature)

    def minimum(self) -> Vector:
        """Where it is least. Raises ``LinAlgError`` if its curvature is not positive in every direction."""
        if not self.slope.any():
            return self.point.copy()
        _, step, failed = lapack.dposv(self.curvature, self.slope / 2)
        if failed:
            raise np.linalg.LinAlgError
        return self.point - step

    def gradient(self, v: Vector) -> Vector:
        return self.slope + 2 * self.curvature @ (v - self.point)
