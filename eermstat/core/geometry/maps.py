"""Sums over rows of x and of xx', where x = z @ matrix is a row z of the design in other coordinates.

The quick way sums z and zz', and applies the matrix once at the end. That squares the design's condition number, so
an ill-conditioned design has the matrix applied to each row instead.
"""

from dataclasses import dataclass

import numpy as np

from eermstat.core.data.columns import Columns, Index, Matrix, Vector
from eermstat.core.geometry.canonical import Geometry
from eermstat.core.geometry.matrices import times

ILL_CONDITIONED = 1e3  # above this amplification, the quick way would lose six digits


@dataclass(frozen=True)
class RowMap:
    """A linear map of rows. Take sums of `rows`, and finish them with `vector` or `gram`."""

    matrix: Matrix
    by_row: bool

    def rows(self, z: Columns) -> Columns:
        return Columns(z.dot(self.matrix)) if self.by_row else z

    def vector(self, sums: Vector) -> Vector:
        """The sum of x, from the sum of `rows`."""
        return sums if self.by_row else sums @ self.matrix

    def gram(self, gram: Matrix) -> Matrix:
        """The sum of xx', from the Gram matrix of `rows`."""
        gram = gram if self.by_row else self.matrix.T @ times(gram, self.matrix)
        return (gram + gram.T) / 2


def with_constant(columns: Index) -> Index:
    """The columns of Z that a part is made from, in order. Centring brings in the constant, column 0."""
    return np.array(sorted({0, *columns.tolist()}))


def feature_map(geometry: Geometry) -> tuple[Index, RowMap]:
    """The features' columns of Z, and their map to canonical coordinates."""
    index = with_constant(geometry.layout.features)
    by_row = geometry.images is not None or geometry.amplification > ILL_CONDITIONED
    return index, RowMap(geometry.predictor[index], by_row)
