"""Operations on p-by-p matrices. With a factor of many levels these are large, and mostly zeros."""

import numpy as np
from scipy.linalg import lapack

from eermstat.core.data.columns import Matrix
from eermstat.core.data.products import lower

# A sparse product wins above about 200 by 200, where one entry in twenty is not zero.
LARGE = 40_000  # cells
SPARSE = 0.05


def times(left: Matrix, right: Matrix) -> Matrix:
    """``left @ right``, skipping the zeros of a large, sparse ``left``."""
    if left.size > LARGE and np.count_nonzero(left) < SPARSE * left.size:
        from scipy import sparse

        return sparse.csr_array(left) @ right
    return left @ right


def padded(matrix: Matrix, rows: int, columns: int) -> Matrix:
    """The matrix in the top left corner of zeros of this shape."""
    whole = np.zeros((rows, columns))
    whole[: len(matrix), : matrix.shape[1]] = matrix
    return whole


def is_diagonal(matrix: Matrix) -> bool:
    return bool(np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal()))


def invert(matrix: Matrix) -> Matrix:
    """The inverse of a symmetric matrix, whose diagonal may span many orders of magnitude."""
    if is_diagonal(matrix):
        return np.diag(1 / np.diag(matrix))
    scale = 1 / np.sqrt(np.abs(matrix.diagonal()))
    scale = scale[:, None] * scale
    try:
        return np.linalg.inv(matrix * scale) * scale
    except np.linalg.LinAlgError:  # a direction in which no row bends the risk does not move
        return np.linalg.pinv(matrix * scale, hermitian=True) * scale


def root_of(matrix: Matrix) -> Matrix:
    """A matrix R with RR' equal to a positive semidefinite one."""
    scale = np.sqrt(np.maximum(np.diag(matrix), 0))
    if is_diagonal(matrix):
        return np.diag(scale)
    safe = np.where(scale > 0, scale, 1.0)
    values, vectors = np.linalg.eigh(matrix / safe / safe[:, None])
    return scale[:, None] * vectors * np.sqrt(np.maximum(values, 0))


def cholesky_root(matrix: Matrix) -> Matrix:
    """`root_of` in a tenth of the time, for a matrix that only rounding can make indefinite."""
    scale = np.sqrt(np.maximum(np.diag(matrix), 0))
    safe = np.where(scale > 0, scale, 1.0)
    factor, order, rank, _ = lapack.dpstrf(matrix / safe / safe[:, None], lower=True)
    root = np.zeros(matrix.shape)
    root[order - 1, :rank] = np.tril(factor)[:, :rank]
    return scale[:, None] * root


def made_positive(matrix: Matrix) -> Matrix:
    """A symmetric matrix with the sign of any negative eigenvalue turned. Setting them to 0 would claim no error."""
    live = np.ix_(*[matrix.any(axis=0)] * 2)
    values, vectors = np.linalg.eigh(matrix[live])
    result = matrix.copy()
    result[live] -= 2 * (vectors * np.minimum(values, 0)) @ vectors.T
    return result


def folded(symmetric: Matrix) -> Matrix:
    """The lower triangular matrix that has the same quadratic form."""
    below = lower(*symmetric.shape)
    return symmetric * (1.0 + below - below.T)


def narrowed(root: Matrix) -> Matrix:
    """A matrix R with the same RR' as ``root``, and no more columns than rows."""
    return np.asarray(np.linalg.qr(root.T, mode="r")).T
