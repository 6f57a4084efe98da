"""Operations on p-by-p matrices. With a factor of many levels these are large, and mostly zeros."""

import numpy as np

from eermstat.core.columns import Matrix


def times(left: Matrix, right: Matrix) -> Matrix:
    """``left @ right``, skipping the zeros of a large, sparse ``left``."""
    if left.size > 40_000 and np.count_nonzero(left) < left.size / 20:
        from scipy import sparse

        return sparse.csr_array(left) @ right
    return left @ right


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
