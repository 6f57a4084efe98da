"""An orthonormal basis for the features, or for one signal, from the factor of the moments.

Columns that earlier ones reproduce are aliased, as in R, and left out. Vectors here lie in the factor's space, where an
inner product is a mean over the rows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack, qr_delete, solve_triangular, svd

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.data.products import upper_triangle

ROUNDING = 8 * np.finfo(float).eps  # of stored values, relative to their size
FACTOR_ERROR = 1e-11  # of the factor, relative to a column's spread
IN_SPAN = 1e-7  # a unit vector this near a span lies in it: the tolerance of R's lm
BLOCK = 64  # columns that LAPACK may work on at once
WELL_APART = 1e-4  # eigenvalues above this share of the greatest lose at most four digits
SUSPECT = 1e-4  # a column with a larger pivot, for its size, cannot be aliased, and is spared the full test


@dataclass(frozen=True)
class Span:
    """The features or one signal. With an intercept, ``coefs`` are those of the centred columns."""

    columns: Index  # in Z
    centre: Vector
    vectors: Matrix  # the columns, as vectors of the factor's space
    size: Vector  # root mean square of each column, as the user holds it or as centred, whichever is greater
    kept: Index  # positions of the columns that are not aliased
    basis: Matrix  # orthonormal, equal to vectors @ coefs
    coefs: Matrix

    @property
    def has_intercept(self) -> bool:
        return 0 in self.columns.tolist()

    @cached_property
    def spread(self) -> Vector:
        """The length of each column, or 1 where it has none."""
        lengths = _lengths(self.vectors)
        return np.where(lengths > ROUNDING * self.size, lengths, 1.0)

    def sd(self, constant: Vector) -> Vector:
        """The standard deviation of each column."""
        centred = self.vectors - constant[:, None] * (constant @ self.vectors)
        return _lengths(centred) * (self.columns != 0)

    def holds(self, vector: Vector) -> bool:
        """Whether the columns can reproduce a vector of unit length, such as the constant."""
        rest = vector - self.basis @ (vector @ self.basis)
        return bool(rest @ rest < IN_SPAN**2)

    def noise(self, coefs: Matrix) -> Vector:
        """The length that rounding alone can give to these combinations of the columns."""
        return ROUNDING * (self.size @ np.abs(coefs))

    def null_vectors(self, aliased: Index) -> Matrix:
        """For each of these columns, the combination that is it less its regression on the others, and so zero."""
        null = -self.coefs @ (self.basis.T @ self.vectors[:, aliased])
        null[aliased, np.arange(len(aliased))] = 1.0
        return null

    def in_design(self, coefs: Matrix, width: int) -> Matrix:
        """The same combinations, as coefficients of the columns of Z."""
        result = np.zeros((width, coefs.shape[1]))
        result[self.columns] = coefs
        if not self.has_intercept:
            result[0] = self.centre @ coefs
        return result

    def in_user_units(self, coefs: Matrix) -> Matrix:
        """The same combinations, as coefficients of the user's own, uncentred columns."""
        return coefs - (self.columns == 0)[:, None] * (self.centre @ coefs)


def span(
    factor: Matrix, columns: Index, centre: Vector, wide: bool = False, sizes: Vector | None = None
) -> Span:
    """As in R, a column is aliased when the columns before it reproduce it; here, to rounding level.

    In a ``wide`` span only an empty column is. Each basis vector is then the shortest combination of all the others.
    ``sizes`` are the columns' own before a projection, whose rounding stays in what it leaves of them.
    """
    centre = centre[columns]
    centred = factor[:, columns]
    plain = centred + factor[:, :1] * centre
    lengths = _lengths(centred)
    plain_lengths = _lengths(plain)
    vectors, spread = (centred, lengths) if 0 in columns.tolist() else (plain, plain_lengths)
    size = np.maximum(plain_lengths, lengths)
    size = size if sizes is None else np.maximum(size, sizes[columns])
    (kept,) = (spread > ROUNDING * size + FACTOR_ERROR * lengths).nonzero()
    if wide:
        spread = spread[kept]
        right, singular, left = _wide_svd(vectors[:, kept] / spread)
        noise = FACTOR_ERROR * singular[0] + ROUNDING * ((size[kept] / spread) @ np.abs(right))
        real = singular > noise
        coefs = np.zeros((len(columns), np.count_nonzero(real)))
        coefs[kept] = right[:, real] / singular[real] / spread[:, None]
        return Span(columns, centre, vectors, size, kept, left[real].T, coefs)
    basis, upper = _thin_qr(vectors[:, kept])
    at = 0
    while (at := _next_aliased(upper, size[kept], lengths[kept], at)) < len(kept):
        if at >= len(upper):
            kept = kept[:at]
            upper = upper[:, :at]
        else:
            basis, upper = qr_delete(basis, upper, at, which="col", check_finite=False)
            kept = np.delete(kept, at)
    rank = len(kept)
    coefs = np.zeros((len(columns), rank))
    if rank:
        coefs[kept] = lapack.dtrtri(upper[:rank])[0]
    return Span(columns, centre, vectors, size, kept, basis[:, :rank], coefs)


def _lengths(columns: Matrix) -> Vector:
    return np.sqrt(np.vecdot(columns.T, columns.T))


def _thin_qr(matrix: Matrix) -> tuple[Matrix, Matrix]:
    """scipy's economic QR, which for a few columns spends most of its time on checks."""
    rank = min(matrix.shape)
    if not rank:
        return matrix[:, :0], matrix[:0]
    work = BLOCK * matrix.shape[1]
    packed, scales, _, _ = lapack.dgeqrf(matrix, work)
    return lapack.dorgqr(packed[:, :rank], scales, work)[0], upper_triangle(packed[:rank])


def _wide_svd(matrix: Matrix) -> tuple[Matrix, Vector, Matrix]:
    """The SVD of its transpose. Where the rows are far from dependent, their Gram matrix gives it five times sooner."""
    values, left = np.linalg.eigh(matrix @ matrix.T)
    if values[0] < WELL_APART * values[-1]:
        return svd(matrix.T, full_matrices=False, check_finite=False)
    singular = np.sqrt(values[::-1])
    left = left[:, ::-1]
    return matrix.T @ (left / singular), singular, left.T


def _next_aliased(upper: Matrix, size: Vector, lengths: Vector, start: int) -> int:
    """The first column from ``start`` whose pivot is no larger than rounding in it and its parents can make it."""
    pivots = np.abs(upper.diagonal())
    for at in start + (pivots[start:] < SUSPECT * size[start : len(pivots)]).nonzero()[0]:
        parents = np.abs(solve_triangular(upper[:at, :at], upper[:at, at], check_finite=False) if at else [])
        if pivots[at] <= ROUNDING * (size[at] + size[:at] @ parents) + FACTOR_ERROR * lengths[at]:
            return int(at)
    return len(pivots)
