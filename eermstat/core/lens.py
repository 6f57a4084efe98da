"""Cross-products of rows after a change of coordinates."""

from dataclasses import dataclass

import numpy as np

from eermstat.core.columns import Columns, Index, Matrix, Vector
from eermstat.core.geometry import Geometry
from eermstat.core.matrices import times

# Above this amplification, to change coordinates after taking products would lose six digits.
ILL_CONDITIONED = 1e3


@dataclass(frozen=True)
class Lens:
    """Products of ``Z @ matrix``. The matrix is applied once, at the end, unless accuracy needs it on each row."""

    matrix: Matrix
    by_row: bool

    def view(self, z: Columns) -> Columns:
        return Columns(z.dot(self.matrix)) if self.by_row else z

    def vector(self, sums: Vector) -> Vector:
        """The final form of a sum over views."""
        return sums if self.by_row else sums @ self.matrix

    def gram(self, gram: Matrix) -> Matrix:
        """The final form of a sum of Gram products of views."""
        gram = gram if self.by_row else self.matrix.T @ times(gram, self.matrix)
        return (gram + gram.T) / 2


def with_constant(columns: Index) -> Index:
    """The columns of Z that a part is made from, in order."""
    return np.union1d(columns, [0])


def feature_lens(geometry: Geometry) -> tuple[Index, Lens]:
    """The features' columns of Z, and the lens that shows them in canonical coordinates."""
    index = with_constant(geometry.layout.features)
    return index, Lens(geometry.predictor[index], geometry.amplification > ILL_CONDITIONED)
