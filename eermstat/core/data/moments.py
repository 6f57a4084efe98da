"""Rows reduced to a factor R with R'R = Z'Z/m, at the speed of a Gram product and the accuracy of QR.

A Gram product squares the condition number. So where it shows that some columns are nearly combinations of
the others, those are replaced by their residuals, and the rows are read again in that better basis. This is
Gram-Schmidt with reorthogonalisation; most data needs one pass, and NIST's Filip needs four.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import add, sub
from typing import Any

import numpy as np
from scipy.linalg import lapack, solve_triangular

from eermstat.core.data.columns import Columns, Index, Matrix, Vector, stack
from eermstat.core.data.products import upper_triangle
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
    """The weighted cross-products of ``count`` rows, which merge with those of other rows by ``+``.

    ``users`` has the moments of each user's own columns, or None for a user who sees these. It is empty if all users
    do, and a single entry stands for them all. ``lacking`` has rows whose products are added to the mean products; see
    `CompletedSignal.lacking`.
    """

    gram: Matrix
    weight: float
    basis: Reorthogonalisation | None = None
    count: int = 0
    users: tuple["Moments | None", ...] = ()
    lacking: tuple[Matrix, ...] = ()

    @classmethod
    def of(cls, batch: Batch, basis: Reorthogonalisation | None = None, user_bases: Any = ()) -> "Moments":
        users = tuple(
            cls.of(batch.seen_by(user), user_bases[user] if user_bases else None) if own else None
            for user, own in enumerate(_users_apart(batch))
        )
        z = batch.z
        weights = batch.unit_weights
        weight = len(batch) if weights is None else float(weights.sum())
        if basis is None:
            with np.errstate(over="ignore", invalid="ignore"):
                return cls(z.gram(weights), weight, None, batch.cases, users)
        count = len(basis.derived)
        gram = stack([(Columns(z.dot(basis.recipes)), None), (z, None)]).gram(weights)
        order = np.arange(count, len(gram))
        order[basis.derived] = np.arange(count)
        return cls(gram[np.ix_(order, order)], weight, basis, batch.cases, users)

    @property
    def like(self) -> Callable[[Batch], "Moments"]:
        """The function that gives the moments of other rows in the same bases."""
        return partial(Moments.of, basis=self.basis, user_bases=[each and each.basis for each in self.users])

    def on(self, sample: Sample) -> "Moments":
        """The moments of another sample, in the same bases."""
        return sample.sum(self.like).completed(sample)

    def completed(self, sample: Sample) -> "Moments":
        """With what the rows of a ``sample`` lack, if they were completed."""
        if not sample.completed:
            return self
        users = tuple(each and each.completed(sample) for each in self.users)
        return replace(self, users=users, lacking=tuple(each.lacking for each in sample.completed))

    def seen_by(self, users: int) -> list["Moments"]:
        """The moments that make the conditional variance of each of this many users."""
        found = [own or self for own in self.users or [None]]
        return found * users if len(found) == 1 else found

    def __add__(self, other: "Moments") -> "Moments":
        return self._merged(add, other)

    def __sub__(self, other: "Moments") -> "Moments":
        return self._merged(sub, other)

    def _merged(self, by: Callable[[Any, Any], Any], other: "Moments") -> "Moments":
        users = tuple(ours and by(ours, theirs) for ours, theirs in zip(self.users, other.users))
        gram = by(self.gram, other.gram)
        weight = by(self.weight, other.weight)
        return Moments(gram, weight, self.basis, by(self.count, other.count), users)

    def dominates(self, whole: "Moments") -> bool:
        """Whether these rows hold nearly all of some column, so that ``whole - self`` would be inaccurate."""
        pairs = zip((self, *self.users), (whole, *whole.users))
        return any(a and b and np.any(np.diag(a.gram) > MOST_OF_A_COLUMN * np.diag(b.gram)) for a, b in pairs)

    @cached_property
    def factor(self) -> Matrix:
        """R, with one column for each column of Z: any mean of products is an inner product of two of them."""
        upper, order, norms = self.cholesky(NOISE)
        factor = upper[:, order.argsort()] * (norms / np.sqrt(self.weight))
        factor = factor if self.basis is None else factor @ self.basis.inverse
        return np.vstack([factor, *self.lacking]) if self.lacking else factor

    def cholesky(self, tolerance: float) -> tuple[Matrix, Index, Vector]:
        """The factor of the scaled Gram matrix, down to pivots of ``tolerance``; its order; and the scales.

        A settled residual may be mere rounding, so it is not scaled up to compete with real columns.
        """
        squares = self.gram.diagonal()
        scales = np.sqrt(
            squares if self.basis is None else np.maximum(squares, self.basis.floor * self.weight)
        )
        safe = np.where(scales > 0, scales, 1.0)
        upper, order, rank, _ = lapack.dpstrf(
            (self.gram / safe / safe[:, None]).T, tol=tolerance, overwrite_a=True
        )
        return upper_triangle(upper[:rank]), order - 1, scales


@dataclass(frozen=True, kw_only=True)
class FewRows(Moments):
    """The moments of fewer rows than columns. The weighted ``rows`` are their own factor, so ``gram`` stays empty."""

    rows: Matrix

    @classmethod
    def of(cls, batch: Batch, basis: Reorthogonalisation | None = None, user_bases: Any = ()) -> "FewRows":
        users = tuple(
            cls.of(batch.seen_by(user)) if own else None for user, own in enumerate(_users_apart(batch))
        )
        weights = batch.weigh(np.ones(len(batch)) * batch.units())
        rows = batch.z.expanded().T * np.sqrt(weights)[:, None]
        return cls(np.zeros((0, 0)), float(weights.sum()), None, len(batch), users, rows=rows)

    @property
    def like(self) -> Callable[[Batch], Moments]:
        return FewRows.of

    def __add__(self, other: Any) -> "FewRows":
        return FewRows(**vars(super().__add__(other)), rows=np.vstack([self.rows, other.rows]))

    def dominates(self, whole: Moments) -> bool:
        return True  # rows cannot be subtracted

    @cached_property
    def factor(self) -> Matrix:
        return np.vstack([self.rows / np.sqrt(self.weight), *self.lacking])


def _users_apart(batch: Batch) -> list[bool]:
    """Which users have moments of their own."""
    if batch.attention is None:
        return [own is not None for own in batch.seen]
    return [True] * max(len(batch.seen), 1)


def reduce_rows(sample: Sample, dense: int, wide: bool = False) -> Moments:
    """The moments of a sample whose first ``dense`` columns are dense, in a basis that loses no digits."""
    moments = sample.sum(FewRows.of if wide else Moments.of)
    if not np.isfinite(np.einsum("ij,ij->j", moments.factor, moments.factor) if wide else moments.gram).all():
        raise DataError("a column holds values above 1e150, whose squares overflow. Divide it by a constant.")
    if wide:
        return moments.completed(sample)
    floors: list[Any] = [
        each and SETTLED**2 * each.gram.diagonal() / each.weight for each in (moments, *moments.users)
    ]
    while True:
        parts: tuple[Any, ...] = (moments, *moments.users)
        better = [each and _better_basis(each, floor, dense) for each, floor in zip(parts, floors)]
        if not any(better):
            return moments.completed(sample)
        basis, *user_bases = (new or each and each.basis for new, each in zip(better, parts))
        moments = sample.sum(partial(Moments.of, basis=basis, user_bases=user_bases))


def _better_basis(moments: Moments, floor: Vector, dense: int) -> Reorthogonalisation | None:
    """The basis in which each weak column is its residual on the strong ones; None if no column is weak."""
    upper, order, norms = moments.cholesky(WEAK)
    rank, width = upper.shape
    if rank == width:
        return None
    strong = order[:rank]
    weak = order[rank:]
    # Indicators depend on other columns exactly or clearly not, and a nested factor brings hundreds of them.
    exact = (weak >= dense) & (1 - np.square(upper[:, rank:]).sum(axis=0) < NOISE)
    doubtful = (np.diag(moments.gram) > floor * moments.weight)[weak] & ~exact
    if not doubtful.any():
        return None
    weak = weak[doubtful]
    coefs = (
        solve_triangular(upper[:, :rank], upper[:, rank:][:, doubtful]) * norms[weak] / norms[strong, None]
    )
    recipes = np.eye(width)
    inverse = np.eye(width)
    derived = weak
    if (old := moments.basis) is not None:
        recipes[:, old.derived] = old.recipes
        inverse = old.inverse.copy()
        derived = np.union1d(old.derived, weak)
    recipes[:, weak] -= recipes[:, strong] @ coefs
    inverse[strong] += coefs @ inverse[weak]
    return Reorthogonalisation(derived, recipes[:, derived], inverse, floor)
