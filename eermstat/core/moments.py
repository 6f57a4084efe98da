"""Rows reduced to a factor R with R'R = Z'Z/m, at the speed of a Gram product and the accuracy of QR.

A Gram product squares the condition number. So where it shows that some columns are nearly combinations of
the others, those are replaced by their residuals, and the rows are read again in that better basis. This is
Gram-Schmidt with reorthogonalisation; most data needs one pass, and NIST's Filip needs four.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack, solve_triangular

from eermstat.core.columns import Columns, Index, Matrix, Vector, stack
from eermstat.core.sample import Batch, Sample
from eermstat.errors import DataError

WEAK = 1e-4  # a column with a smaller share of variance of its own is read again, as a residual
NOISE = 1e-12  # a smaller share cannot be told from the rounding in a Gram product
SETTLED = 1e-9  # a residual this much shorter than its column is known to rounding level


@dataclass(frozen=True)
class Basis:
    """Z with its ``derived`` columns replaced by ``Z @ recipes``, and ``inverse``, which leads back to Z."""

    derived: Index
    recipes: Matrix
    inverse: Matrix


@dataclass(frozen=True)
class Moments:
    """The weighted cross-products of some rows, which merge with those of other rows by ``+``."""

    gram: Matrix
    weight: float
    basis: Basis | None = None

    @classmethod
    def of(cls, batch: Batch, basis: Basis | None = None) -> "Moments":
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

    @cached_property
    def factor(self) -> Matrix:
        """R, with one column for each column of Z: any mean of products is an inner product of two of them."""
        upper, order, norms = _pivoted_cholesky(self.gram, NOISE)
        factor = upper[:, np.argsort(order)] * (norms / np.sqrt(self.weight))
        return factor if self.basis is None else factor @ self.basis.inverse


def reduce_rows(sample: Sample, dense: int) -> Moments:
    """The moments of a sample whose first ``dense`` columns are dense, in a basis that loses no digits."""
    moments = sample.sum(Moments.of)
    if not np.isfinite(moments.gram).all():
        raise DataError("a column holds values above 1e150, whose squares overflow. Divide it by a constant.")
    norms = np.sqrt(np.diag(moments.gram))
    while (basis := _better_basis(moments, norms, dense)) is not None:
        moments = sample.sum(lambda batch, basis=basis: Moments.of(batch, basis))  # type: ignore[misc]
    return moments


def _pivoted_cholesky(gram: Matrix, tolerance: float) -> tuple[Matrix, Index, Vector]:
    """The rows of the factor of the correlation matrix whose pivots pass ``tolerance``, in pivot order."""
    norms = np.sqrt(np.diag(gram))
    safe = np.where(norms > 0, norms, 1.0)
    scaled = gram / safe / safe[:, None]
    np.fill_diagonal(scaled, norms > 0)
    upper, order, rank, _ = lapack.dpstrf(scaled.T, tol=tolerance, overwrite_a=True)
    return np.triu(upper[:rank]), order - 1, norms


def _better_basis(moments: Moments, first_norms: Vector, dense: int) -> Basis | None:
    upper, order, norms = _pivoted_cholesky(moments.gram, WEAK)
    rank, width = upper.shape
    strong, weak = order[:rank], order[rank:]
    # Indicators depend on other columns exactly or clearly not, and a nested factor brings hundreds of them.
    exact = (weak >= dense) & (1 - np.square(upper[:, rank:]).sum(axis=0) < NOISE)
    doubtful = (norms[weak] > SETTLED * first_norms[weak]) & ~exact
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
    return Basis(derived, recipes[:, derived], inverse)
