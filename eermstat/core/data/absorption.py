"""Absorbed factors: the `Projection` for factors whose dummies would be too many.

Every column is regressed on the known factors, and replaced by its residual. A factor in a signal is taken out of that
user's own copy of the columns. The regressions' coefficients are kept, so that a fit on the residuals can be turned
back into coefficients on the plain columns and levels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from eermstat.core.data.batch import Batch
from eermstat.core.data.columns import Columns, Index, Indicator, Matrix, Vector
from eermstat.core.data.levels import LevelRegression, LevelWeights, column_sums, level_sums, row_effects
from eermstat.core.data.projection import Projection
from eermstat.core.data.sample import Mapped, Sample, Sums

MOST_KEPT = 2**27  # cells of residuals that are kept in memory, 1 GB; any more are made again in each pass
# What absorbing leaves of a column that the factors reproduce, in roundings of its values. It is summed over a level's
# rows, and comes from an iteration where several factors are large.
ROUNDINGS = 1e4


@dataclass(frozen=True)
class AbsorptionPlan:
    """Which of a batch's ``levels`` go where. The first ``known`` are the known factors, from the largest down."""

    sizes: tuple[int, ...]
    known: int
    signals: tuple[tuple[int, ...], ...]  # for each user, the factors of their own signal
    centre: Vector
    response: int
    offset: int | None
    takes_response: bool  # whether the response is residualised too, as it can be under squared loss
    lazy: bool

    def factors_of(self, user: int) -> tuple[int, ...]:
        """What must come out of a user's own columns, from the largest down; nothing if they see the risk's."""
        own = (*range(self.known), *self.signals[user]) if self.signals[user] else ()
        return tuple(sorted(own, key=lambda at: -self.sizes[at]))


class LevelFit(NamedTuple):
    """The regression of each column on some ``factors``. Its ``effects`` have a row for each column."""

    factors: tuple[int, ...]
    regression: LevelRegression
    effects: Matrix

    def levels_in(self, batch: Batch) -> list[Indicator]:
        return [batch.levels[at] for at in self.factors]

    def residuals(self, z: Columns, batch: Batch) -> Columns:
        fitted = row_effects(self.levels_in(batch), self.effects)
        return Columns(np.subtract(z.dense, fitted, out=fitted))

    def leverage(self, batch: Batch, weights: Any) -> Vector:
        return self.regression.leverage(self.levels_in(batch), weights)


@dataclass(frozen=True, eq=False)
class AbsorbedProjection(Projection):
    """Takes the factors of a ``plan`` out.

    Attributes
    ----------
    means, squares : ndarray
        Of the plain, centred columns.
    known : LevelFit or None
        The columns' regression on the known factors.
    users : tuple
        For each user with columns of their own, the regression of those residuals on their factors; else None.
    reweighted : LevelFit or None
        The residuals' regression on the known factors again, with a family's curvatures at one fit as the weights.
        That fit's standard errors need it.
    """

    plan: AbsorptionPlan
    means: Vector
    squares: Vector
    known: LevelFit | None
    users: tuple[LevelFit | None, ...]
    reweighted: LevelFit | None = None

    @property
    def rank(self) -> int:
        return self.known.regression.rank() if self.known else 0

    @property
    def depends_on_rows(self) -> bool:
        return True

    @property
    def regression(self) -> LevelRegression:
        """That on the known factors, under the weights with which the risk sees the rows."""
        fit = self.reweighted or self.known
        assert fit is not None
        return fit.regression

    def user_ranks(self, user: int) -> tuple[int, int]:
        """The effects beyond the constant in a user's rows: of all their factors, and of the known ones alone."""
        fit = self.users[user] or self.known
        if fit is None:
            return 0, 0
        known = tuple(at for at, factor in enumerate(fit.factors) if factor < self.plan.known)
        return max(fit.regression.rank() - 1, 0), max(fit.regression.rank(known) - 1, 0)

    def factors(self, user: int | None = None) -> dict[int, int]:
        fit = self.known if user is None else self.users[user] or self.known
        return {at: self.plan.sizes[at] for at in fit.factors} if fit else {}

    def residualise(self, batch: Batch) -> Batch:
        plan = self.plan
        # A block's arrays are reused for the next block, so those that stay as they are must be copied.
        z = self.known.residuals(batch.z, batch) if self.known else Columns(batch.z.dense.copy())
        if self.known and plan.takes_response:
            response = z.dense[plan.response]
            offset = None if plan.offset is None else z.dense[plan.offset]
        else:
            response = batch.response.copy()
            offset = None if batch.offset is None else batch.offset.copy()
        seen = tuple(fit and fit.residuals(z, batch) for fit in self.users)
        return self.reweight(replace(batch, z=z, response=response, offset=offset, seen=seen))

    def reweight(self, batch: Batch) -> Batch:
        """Take the ``reweighted`` fit out of the risk's columns. The users keep theirs."""
        if self.reweighted is None:
            return batch
        seen = tuple(each or batch.z for each in batch.seen)
        return replace(batch, z=self.reweighted.residuals(batch.z, batch), seen=seen, original=batch.z)

    def leverage(self, batch: Batch, curvature: Any) -> Any:
        fit = self.reweighted or self.known
        return fit.leverage(batch, batch.each_weight * curvature) if fit else 0.0

    def user_leverage(self, user: int | None, batch: Batch) -> Any:
        fit = (None if user is None else self.users[user]) or self.known
        if fit is None:
            return 0.0
        weights = batch.each_weight * batch.say()
        of_constant = weights / fit.regression.weight  # which the signal's own columns have
        return fit.leverage(batch, weights) - of_constant

    def effects(self, coefs: Matrix, own: Any = 0.0) -> Matrix:
        if self.known is None:
            return coefs
        effects = own - self.known.effects.T @ coefs
        effects[self.known.regression.totals == 0] = np.nan
        return np.concatenate([coefs, effects])

    def effects_of(self, combination: Vector) -> Any:
        if self.known is None:
            return 0.0
        effects = combination @ self.known.effects
        effects[self.known.regression.places[0]] += combination @ self.plan.centre
        return effects[:, None]

    def moves(self, directions: Matrix) -> Matrix:
        return self.effects(directions, -self.reweighted.effects.T @ directions if self.reweighted else 0.0)

    def surprises(self, user: int, coefs: Matrix) -> Matrix:
        parts = [np.zeros((size, *coefs.shape[1:])) for size in self.plan.sizes]
        for fit in filter(None, (self.known, self.users[user])):
            for factor, at in zip(fit.factors, fit.regression.places):
                parts[factor] -= np.tensordot(fit.effects[:, at].T, coefs, 1)
        return np.concatenate([coefs, *parts])

    def unseen(self, user: int | None = None) -> Index:
        empty = [np.zeros(size, dtype=bool) for size in self.plan.sizes]
        for fit in filter(None, (None if user is None else self.users[user], self.known)):
            for factor, at in zip(fit.factors, fit.regression.places):
                empty[factor] = fit.regression.totals[at] == 0
        return len(self.means) + np.flatnonzero(np.concatenate(empty))

    def null_vectors(self, count: int) -> Matrix | None:
        return self.known.regression.null_vectors(count) if self.known else None

    def plain_means(self, means: Vector) -> Vector:
        if self.known is None:
            return self.means
        return np.concatenate([self.means, self.known.regression.totals / self.known.regression.weight])

    def plain_squares(self, squares: Vector) -> Vector:
        return self.squares


@dataclass(frozen=True, kw_only=True)
class AbsorbedSample(Sample):
    """The rows of ``origin``, as an `AbsorbedProjection` leaves them."""

    projection: AbsorbedProjection
    origin: Sample

    @property
    def plain(self) -> Sample:
        return self.origin.plain

    def emphasised(self, emphasis: Callable[[Batch], Vector]) -> Sample:
        return absorb(self.origin.emphasised(emphasis), self.projection.plan)

    def attending(self, attention: Vector) -> Sample:
        return absorb(self.origin.attending(attention), self.projection.plan)

    def fitted_by_effects(self, scores: Callable[[Batch], Vector]) -> Callable[[Batch], Any]:
        count = self.projection.plan.known
        if not count:
            return super().fitted_by_effects(scores)

        def read(batch: Batch) -> Sums:
            values = scores(batch)
            return Sums((level_sums(batch.levels[:count], batch.weigh(values)), batch.weigh(values) @ values))

        effects = self.projection.regression.solve(*self.sum(read))
        return lambda batch: row_effects(batch.levels[:count], effects)

    def at_hand(self, columns: int) -> Sample:
        return self  # its source keeps what it can

    def regressed(self, weights: Callable[[Batch], Vector]) -> LevelFit:
        """The regression of these columns on the known factors, under other weights."""
        known = tuple(range(self.projection.plan.known))
        sums = self.sum(lambda batch: _normal_equations(known, batch, weights(batch)))
        return _solved(known, sums, keeps_mean=False)

    def reweighted(self, fit: LevelFit) -> "AbsorbedSample":
        """The same rows, with such a regression taken out of the columns that the risk sees."""
        projection = replace(self.projection, reweighted=fit)
        kept = isinstance(self.source, Mapped) and self.source.kept
        return replace(self, source=Mapped(self, projection.reweight, kept), projection=projection)


def absorb(plain: Sample, plan: AbsorptionPlan) -> AbsorbedSample:
    """The sample with the plan's factors taken out. The known ones take one pass, and the users' another."""
    known = tuple(range(plan.known))
    owned = [plan.factors_of(user) for user in range(len(plan.signals))]
    if plain.attention is not None:  # every user's regression then has other weights than the risk's
        owned = [factors or known for factors in owned]

    def read_known(batch: Batch) -> Sums:
        dense = batch.z.dense
        weights = batch.unit_weights
        weighted = dense if weights is None else dense * weights
        equations = _normal_equations(known, batch, weights) if known else 0
        return Sums((weighted.sum(axis=1), np.einsum("ij,ij->i", weighted, dense), equations))

    totals, squares, equations = plain.sum(read_known)
    known_fit = _solved(known, equations, keeps_mean=False) if known else None
    shared = AbsorbedProjection(
        plan, totals / plain.weight, squares / plain.weight, known_fit, users=(None,) * len(owned)
    )

    def read_users(batch: Batch) -> Sums:
        batch = shared.residualise(batch)
        seen = ((factors, batch.seen_by(user)) for user, factors in enumerate(owned) if factors)
        return Sums(_normal_equations(factors, rows, rows.weights) for factors, rows in seen)

    found = iter(plain.sum(read_users) if any(owned) else ())
    users = tuple(_solved(factors, next(found), keeps_mean=True) if factors else None for factors in owned)
    projection = replace(shared, users=users)
    cells = plain.count * len(totals) * (1 + sum(map(bool, owned)))
    source = Mapped(plain, projection.residualise, kept=not plan.lazy and cells <= MOST_KEPT)
    kept = {each.name: getattr(plain, each.name) for each in fields(Sample)}
    changed: dict[str, Any] = {"source": source, "emphasis": None, "projection": projection}
    return AbsorbedSample(**kept | changed, origin=plain)


def level_fit(plain: Sample, factors: tuple[int, ...]) -> LevelFit:
    """The regression of plain rows' columns on some of their factors. Its residuals keep the columns' means."""
    return _solved(
        factors, plain.sum(lambda batch: _normal_equations(factors, batch, batch.unit_weights)), True
    )


def _normal_equations(factors: Sequence[int], batch: Batch, weights: Vector | None) -> Sums:
    """A batch's share in the regression of its columns on some of its factors."""
    levels = [batch.levels[at] for at in factors]
    gram = LevelWeights.of(levels, np.ones(len(batch)) if weights is None else weights)
    return Sums((gram, *column_sums(levels, batch.z, weights)))


def _solved(factors: tuple[int, ...], equations: Sums, keeps_mean: bool) -> LevelFit:
    """The column of ones stays as it is. A level that these rows lack gets its factor's mean effect."""
    gram, sums, squares = equations
    regression = LevelRegression(gram)
    if not regression.weight:
        return LevelFit(factors, regression, np.zeros((1 + len(sums), len(gram.totals))))
    effects, mean = regression.centred(regression.solve(sums, squares))
    if not keeps_mean:
        effects[:, regression.places[0]] += mean[:, None]
    return LevelFit(factors, regression, np.vstack([np.zeros(effects.shape[1]), effects]))
