"""The Hessian of a smooth quadratic, in the forms that an active set needs: whole, or as a wide root."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.geometry.matrices import cholesky_root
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

    def times(self, x: Matrix) -> Matrix:
        return _image(x, self.root) @ self.root.T

    def row(self, at: int) -> Vector:
        return self.root @ self.root[at]

    def solve(self, face: Index, ridge: Vector, right: Vector) -> Vector:
        return _solve_wide(self.root[face], ridge, right)


@dataclass(frozen=True)
class TurnedHessian:
    """``directions @ curvature @ directions.T``: a `WideHessian` whose root is worked out only in the rows needed.

    A search has another curvature at each step, and a lasso's few free weights need only a few rows.
    """

    directions: Matrix
    curvature: Matrix

    @property
    def rank(self) -> int:
        return len(self.curvature)

    @property
    def root(self) -> Matrix:
        return self._rows(np.arange(len(self.directions)))

    def times(self, x: Matrix) -> Matrix:
        return _image(x, self.directions) @ self.curvature @ self.directions.T

    def row(self, at: int) -> Vector:
        return self.directions @ (self.curvature @ self.directions[at])

    def solve(self, face: Index, ridge: Vector, right: Vector) -> Vector:
        return _solve_wide(self._rows(face), ridge, right)

    def _rows(self, face: Index) -> Matrix:
        turn, root, is_known = self._memory
        new = face[~is_known[face]]
        root[new] = self.directions[new] @ turn
        is_known[new] = True
        return root[face]

    @cached_property
    def _memory(self) -> tuple[Matrix, Matrix, Vector]:
        """A root of the curvature, the rows of the whole root, and which of those have been worked out."""
        shape = self.directions.shape
        return cholesky_root(self.curvature), np.empty(shape), np.zeros(shape[0], dtype=bool)


def _solve_wide(root: Matrix, ridge: Vector, right: Vector) -> Vector:
    """Solve with ``root @ root.T + diag(ridge)``."""
    ridged = ridge > SLIGHT * np.einsum("ij,ij->i", root, root)
    if ridged.sum() <= root.shape[1]:
        return solve_definite(root @ root.T, right, ridge)
    # Woodbury's identity eliminates the coordinates that a ridge holds, and leaves a system for the few others.
    spread = np.where(ridged, 1 / np.sqrt(np.where(ridged, ridge, 1.0)), 0.0)
    scaled = root * spread[:, None]
    loose = root[~ridged]
    sides = np.column_stack([(spread * right) @ scaled, loose.T])
    solved = solve_definite(scaled.T @ scaled, sides, 1.0)
    image = solved[:, 0]
    step = np.zeros(len(root))
    if len(loose):
        step[~ridged] = solve_definite(loose @ solved[:, 1:], right[~ridged] - loose @ image, ridge[~ridged])
        image = image + solved[:, 1:] @ step[~ridged]
    return step + spread**2 * (right - root @ image)


def _image(x: Matrix, rows: Matrix) -> Matrix:
    """``x @ rows``, skipping the zeros of a sparse vector."""
    used = np.flatnonzero(x) if x.ndim == 1 else ()
    return x[used] @ rows[used] if 0 < 4 * len(used) < len(x) else x @ rows


Hessian = WholeHessian | WideHessian | TurnedHessian
