"""The Hessian of a smooth quadratic, in the two forms that an active set needs: whole, or as a wide root."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.solve.definite import solve_definite

SLIGHT = 1e-8  # a ridge below this share of a column's own curvature would spoil Woodbury's identity


@dataclass(frozen=True)
class WholeHessian:
    matrix: Matrix

    @property
    def rank(self) -> int:
        return len(self.matrix)

    def times(self, x: Matrix) -> Matrix:
        """The product with a vector, or with each row of a matrix."""
        return x @ self.matrix

    def row(self, at: int) -> Vector:
        return self.matrix[at]

    def solve(self, face: Index, ridge: Vector, right: Vector) -> Vector:
        """Solve with the block of the coordinates ``face``, plus ``diag(ridge)``."""
        return solve_definite(self.matrix.take(face, 0).take(face, 1), right, ridge)


@dataclass(frozen=True)
class WideHessian:
    """``root @ root.T``, where ``root`` has far more rows than columns, so that the product is never formed."""

    root: Matrix

    @property
    def rank(self) -> int:
        return self.root.shape[1]

    @cached_property
    def diagonal(self) -> Vector:
        return np.einsum("ij,ij->i", self.root, self.root)

    def times(self, x: Matrix) -> Matrix:
        used = np.flatnonzero(x) if x.ndim == 1 else ()
        image = x[used] @ self.root[used] if 0 < 4 * len(used) < len(x) else x @ self.root
        return image @ self.root.T

    def row(self, at: int) -> Vector:
        return self.root @ self.root[at]

    def solve(self, face: Index, ridge: Vector, right: Vector) -> Vector:
        root = self.root[face]
        ridged = ridge > SLIGHT * self.diagonal[face]
        if ridged.sum() <= self.rank:
            return solve_definite(root @ root.T, right, ridge)
        # Woodbury's identity eliminates the coordinates that a ridge holds, and leaves a system for the few others.
        spread = np.where(ridged, 1 / np.sqrt(np.where(ridged, ridge, 1.0)), 0.0)
        scaled = root * spread[:, None]
        loose = root[~ridged]
        sides = np.column_stack([(spread * right) @ scaled, loose.T])
        solved = solve_definite(scaled.T @ scaled, sides, 1.0)
        image = solved[:, 0]
        step = np.zeros(len(face))
        if len(loose):
            step[~ridged] = solve_definite(
                loose @ solved[:, 1:], right[~ridged] - loose @ image, ridge[~ridged]
            )
            image = image + solved[:, 1:] @ step[~ridged]
        return step + spread**2 * (right - root @ image)


Hessian = WholeHessian | WideHessian
