"""Columns of a dense or sparse matrix, read for some rows at a time."""

from typing import Any

import numpy as np

from eermstat.inputs.precision import widen


class ColumnReader:
    """Reads single columns. A sparse matrix stays sparse, and its columns share one buffer."""

    def __init__(self, matrix: Any) -> None:
        self.sparse = not isinstance(matrix, np.ndarray)
        self.matrix = matrix
        if self.sparse:
            self.matrix = matrix.tocsc(copy=True)
            self.matrix.sum_duplicates()
            self._buffer = np.zeros(matrix.shape[0])

    def read(self, column: int, rows: np.ndarray) -> np.ndarray:
        if not self.sparse:
            return widen(self.matrix[:, column][rows])
        span = slice(*self.matrix.indptr[column : column + 2])
        filled = self.matrix.indices[span]
        self._buffer[filled] = widen(self.matrix.data[span])
        values = self._buffer[rows]
        self._buffer[filled] = 0.0
        return values

    def varying(self) -> np.ndarray:
        """Which columns hold more than one value."""
        differ = self.matrix.max(axis=0) != self.matrix.min(axis=0)
        return differ.toarray().ravel() if self.sparse else differ
