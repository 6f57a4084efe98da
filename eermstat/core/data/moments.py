"""Rows reduced to a factor R with R'R = Z'Z/m, at the speed of a Gram product and the accuracy of QR.

A Gram product squares the condition number. So where it shows that some columns are nearly combinations of
the others, those are replaced by their residuals, and the rows are read again in that better basis. This is
Gram-Schmidt with reorthogonalisation; most data needs one pass, and NIST's Filip needs four.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg import lapack, solve_triangular

from eermstat.core.data.columns import Columns, Index, Matrix, Vector, stack
from eermstat.core.data.sample import Batch, Sample
from eermstat.errors import DataError

WEAK = 1e-4  # a column with a smaller share of variance of its own is read again, as a residual
MOST_OF_A_COLUMN = 0.99  # subtracting rows that hold more of a column than this would leave mostly rounding
NOISE = 1e-12  # a smaller share cannot be told from the rounding in a Gram product
SETTLED = 1e-7  # a residual this much shorter than its column is known to rounding level


@dataclass(frozen=True)
class Reorthogonalisation:
    """Z with its ``derived`` columns replaced by ``Z @ recipes``, and ``inverse``, which leads back to Z."""

    derived: Index
    recipes: Matrix
    inverse: Matrix
    floor: Vector  # for each column, the mean square below which its residual is settled


@dataclass(frozen=True)
class Moments:
    """The weighted cross-products of some rows, which merge with those of other rows by ``+``."""

    gram: Matrix
    weight: float
    basis: Reorthogonalisation | None = None

    @classmethod
    def of(cls, batch: Batch, basis: Reorthogonalisation | None = None) -> "Moments":
        z = batch.z
        weight = len(batch) if batch.weights is None else float(batch.weights.sum())
        if basis is None:
            with np.errstate(over="ignore", invalid="ignore"):
                return cls(z.gram(batch.weights), weight)
        count = len(basis.derived)
        gram = stack([(Columns(z.dot(basis.recipes)), None), (z, None)]).gram(batch.weights)
        order = np.arange(count, len(gram))
        order[basis.derived] = np.arange(count)
        return cls(gram[np.ix_(order, order)], weight, basis)

    def __add__(self, other: "Moments") -> "Moments":
        return replace(self, gram=self.gram + other.gram, weight=self.weight + other.weight)

    def __sub__(self, other: "Moments") -> "Moments":
        return replace(self, gram=self.gram - other.gram, weight=self.weight - other.weight)

    def dominates(self, whole: "Moments") -> bool:
        """Whether these rows hold nearly all of some column, so that ``whole - self`` would be inaccurate."""
        return bool(np.any(np.diag(self.gram) > MOST_OF_A_COLUMN * np.diag(whole.gram)))

    @cached_property
    def factor(self) -> Matrix:
        """R, with one column for each column of Z: any mean of products is an inner product of two of them."""
        upper, order, norms = self.cholesky(NOISE)
        factor = upper[:, np.argsort(order)] * (norms / np.sqrt(self.weight))
        return factor if self.basis is None else factor @ self.basis.inverse

    def cholesky(self, tolerance: float) -> tuple[Matrix, Index, Vector]:
        """The factor of the scaled Gram matrix, down to pivots of ``tolerance``; its order; and the scales.

        A settled residual may be mere rounding, so it is not scaled up to compete with real columns.
        """
        squares = np.diag(self.gram)
        scales = np.sqrt(
            squares if self.basis is None else np.maximum(squares, self.basis.floor * self.weight)
        )
        safe = np.where(scales > 0, scales, 1.0)
        upper, order, rank, _ = lapack.dpstrf(
            (self.gram / safe / safe[:, None]).T, tol=tolerance, overwrite_a=True
        )
        return np.triu(upper[:rank]), order - 1, scales


def reduce_rows(sample: Sample, dense: int) -> Moments:
    """The moments of a sample whose first ``dense`` columns are dense, in a basis that loses no digits."""
    moments = sample.sum(Moments.of)
    if not np.isfinite(moments.gram).all():
        raise DataError("a column holds values above 1e150, whose squares overflow. Divide it by a constant.")
    floor = SETTLED**2 * np.diag(moments.gram) / moments.weight
    while (basis := _better_basis(moments, floor, dense)) is not None:
        moments = sample.sum(partial(Moments.of, basis=basis))
    return moments


def _better_basis(moments: Moments, floor: Vector, dense: int) -> Reorthogonalisation | None:
    """The basis in which each weak column is its residual on the strong ones; None if no column is weak."""
    upper, order, norms = moments.cholesky(WEAK)
    rank, width = upper.shape
    strong, weak = order[:rank], order[rank:]
    # Indicators depend on other columns exactly or clearly not, and a nested factor brings hundreds of them.
    exact = (weak >= dense) & (1 - np.square(upper[:, rank:]).sum(axis=0) < NOISE)
    doubtful = (np.diag(moments.gram) > floor * moments.weight)[weak] & ~exact
    if not doubtful.any():
        return None
    weak = weak[doubtful]
    coefs = (
        solve_triangular(upper[:, :rank], upper[:, rank:][:, doubtful]) * norms[weak] / norms[strong, None]
    )
    recipes, inverse, derived = np.eye(width), np.eye(width), weak
    if (old := moments.basis) is not None:
        recipes[:, old.derived] = old.recipes
        inverse, derived = old.inverse.copy(), np.union1d(old.derived, weak)
    recipes[:, weak] -= recipes[:, strong] @ coefs
    inverse[strong] += coefs @ inverse[weak]
    return Reorthogonalisation(derived, recipes[:, derived], inverse, floor)
