"""Matrix products with a few long columns, each of which is a row of the array ``dense``.

BLAS copies both factors of a large product before it multiplies them, and with few columns that is most of the work. It
has other routines for small products. So the rows are cut into pieces, and a symmetric product into strips, of which
only those on one side of the diagonal are worked out. With AVX-512 that is up to twice as quick as one call.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.blas import dtrmm

Array = NDArray[Any]

FEW_COLUMNS = 32
MANY_CELLS = 36_000
PIECE = 512  # rows
STRIP = 8  # columns


def product(matrix: Array, dense: Array) -> Array:
    """``matrix @ dense``, for a matrix or a vector."""
    if len(dense) == 1:  # which BLAS is slow at
        return matrix * dense[0]
    if matrix.ndim != 2 or not 2 < len(matrix) <= FEW_COLUMNS or not _is_slender(dense):
        return matrix @ dense
    result = np.empty((len(matrix), dense.shape[1]))
    for pieces, out in zip(_pieces(dense), _pieces(result)):
        np.matmul(matrix, pieces, out=out)
    return result


def gram(dense: Array) -> Array:
    """``dense @ dense.T``."""
    if not _is_slender(dense):
        return dense @ dense.T
    pieces, rest = _pieces(dense)
    total = rest @ rest.T
    for start, stop in _strips(len(dense)):
        total[start:stop, :stop] += (pieces[:, start:stop] @ pieces[:, :stop].mT).sum(axis=0)
    return np.where(lower(len(dense), len(dense)), total, total.T)


def quadratic(triangle: Array, dense: Array) -> Array:
    """``z @ triangle @ z`` for each row z of the data, where the matrix is zero above its diagonal."""
    if len(dense) > FEW_COLUMNS:
        return paired(dtrmm(1.0, triangle.T, dense.T, side=1).T, dense)
    if len(dense) <= 2 * STRIP or not _is_slender(dense):
        return paired(product(triangle, dense), dense)
    result = np.empty(dense.shape)
    for pieces, out in zip(_pieces(dense), _pieces(result)):
        for start, stop in _strips(len(dense)):
            np.matmul(triangle[start:stop, :stop], pieces[..., :stop, :], out=out[..., start:stop, :])
    return paired(result, dense)


def paired(left: Array, right: Array) -> Array:
    """The inner product of each row of the data with the same row of other data."""
    return left[0] * right[0] if len(left) == 1 else np.einsum("ij,ij->j", left, right)


def lower(rows: int, columns: int) -> Array:
    """The mask of a matrix's diagonal and all below it. ``np.tri`` takes longer than a small factorisation."""
    return np.arange(rows)[:, None] >= np.arange(columns)


def upper_triangle(matrix: Array) -> Array:
    return np.where(lower(*matrix.T.shape).T, matrix, 0.0)


def _strips(width: int) -> list[tuple[int, int]]:
    """The first is a single column, since numpy gives a square Gram product to a slower routine."""
    return list(pairwise([0, *range(1, width, STRIP), width]))


def _is_slender(dense: Array) -> bool:
    return 1 < len(dense) <= FEW_COLUMNS and dense.size > MANY_CELLS


def _pieces(dense: Array) -> tuple[Array, Array]:
    """Views of the whole pieces, along a new first axis, and of the rows that are left over."""
    width, count = dense.shape
    whole = count - count % PIECE
    return dense[:, :whole].reshape(width, -1, PIECE).swapaxes(0, 1), dense[:, whole:]
