"""Large factors, taken out of the columns so that the rest of a fit sees ordinary ones.

A known factor is subtracted from every column, which leaves the fit of the other weights as it was (Frisch, Waugh
and Lovell). A factor in a signal is subtracted from that user's own copy of the columns. What is subtracted is kept as
a table, so that a fit on the absorbed columns can be turned back into coefficients on the plain columns and levels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from eermstat.core.data.columns import Columns, Indicator, Matrix, Vector
from eermstat.core.data.levels import LevelRegression, LevelWeights, column_sums, spread
from eermstat.core.data.sample import Batch, InMemory, Sample, Sums

MOST_KEPT = 2**27  # absorbed cells that are kept in memory, 1 GB; any more are made again in each pass


@dataclass(frozen=True)
class AbsorptionPlan:
    """Which of a batch's ``levels`` go where. The first ``known`` are the known factors, from the largest down."""

    sizes: tuple[int, ...]
    known: int
    signals: tuple[tuple[int, ...], ...]  # for each user, the factors of their own signal
    partly: tuple[bool, ...]  # for each user, whether they left rows unrated
    centre: Vector
    response: int
    offset: int | None
    shifts: bool  # whether the loss depends on the residual alone, so that the response is absorbed too
    lazy: bool

    def factors_of(self, user: int) -> tuple[int, ...]:
        """What must come out of a user's own columns, from the largest down; nothing if they see the risk's."""
        own = (*range(self.known), *self.signals[user]) if self.signals[user] or self.partly[user] else ()
        return tuple(sorted(own, key=lambda at: -self.sizes[at]))


class LevelSweep(NamedTuple):
    """The regression of each column on some ``factors``. Its ``effects`` have a row for each column."""

    factors: tuple[int, ...]
    regression: LevelRegression
    effects: Matrix

    def chosen(self, batch: Batch) -> list[Indicator]:
        return [batch.levels[at] for at in self.factors]

    def __call__(self, z: Columns, batch: Batch) -> Columns:
        rest = spread(self.chosen(batch), self.effects)
        return Columns(np.subtract(z.dense, rest, out=rest))

    def leverage(self, batch: Batch, weights: Any) -> Vector:
        return self.regression.leverage(self.chosen(batch), weights)


@dataclass(frozen=True)
class Sweeps:
    """Turns a plain batch into an absorbed one. It holds only arrays, so it can go to other processes.

    ``local`` goes on from ``known`` under a family's weights at one fit, for that fit's standard errors.
    """

    plan: AbsorptionPlan
    known: LevelSweep | None = None
    users: tuple[LevelSweep | None, ...] = ()
    local: LevelSweep | None = None

    def __call__(self, block: Any) -> Batch:
        batch, plan = Batch.of(block), self.plan
        z = self.known(batch.z, batch) if self.known else Columns(batch.z.dense.copy())
        response, offset = batch.response.copy(), None if batch.offset is None else batch.offset.copy()
        if self.known and plan.shifts:
            response, offset = z.dense[plan.response], None if plan.offset is None else z.dense[plan.offset]
        seen = tuple(sweep and sweep(z, batch) for sweep in self.users or [None] * len(plan.signals))
        return self.localised(replace(batch, z=z, response=response, offset=offset, seen=seen))

    def localised(self, batch: Batch) -> Batch:
        if self.local is None:
            return batch
        seen = tuple(each or batch.z for each in batch.seen)
        return replace(batch, z=self.local(batch.z, batch), seen=seen, unswept=batch.z)

    def leverage(self, batch: Batch, curvature: Any) -> Any:
        """The known factors' part in the leverage of one of the cases that a row stands for."""
        sweep = self.local or self.known
        return sweep.leverage(batch, batch.each_weight * curvature) if sweep else 0.0

    def user_leverage(self, user: int, batch: Batch) -> Any:
        """The same in a user's regression, less the constant's part, which their signal has."""
        sweep, rated = self.users[user] or self.known, batch.rated_by(user)
        weights = batch.each_weight * batch.units() * (1.0 if rated is None else rated)
        return sweep.leverage(batch, weights) - weights / sweep.regression.weight if sweep else 0.0

    def unabsorbed(self, coefs: Matrix, effects: Matrix | float = 0.0, local: bool = False) -> Matrix:
        """Coefficients on the plain columns and known levels that give ``z @ coefs`` plus those ``effects``."""
        if self.known is None:
            return coefs
        table = self.known.effects + self.local.effects if local and self.local else self.known.effects
        effects = effects - table.T @ coefs
        effects[self.known.regression.totals == 0] = np.nan
        return np.concatenate([coefs, effects])

    def surprises(self, user: int, coefs: Matrix) -> Matrix:
        """Coefficients on the plain columns and all levels that give a user's own columns times ``coefs``."""
        parts = [np.zeros((size, *coefs.shape[1:])) for size in self.plan.sizes]
        for sweep in filter(None, (self.known, self.users[user])):
            for factor, at in zip(sweep.factors, sweep.regression.places):
                parts[factor] -= np.tensordot(sweep.effects[:, at].T, coefs, 1)
        return np.concatenate([coefs, *parts])


@dataclass(frozen=True)
class Mapped:
    """The batches of a sample, each changed by a ``step``: in every pass, or if they are ``kept``, in the first."""

    sample: Sample
    step: Callable[[Batch], Batch]
    kept: bool

    def reduce(self, fn: Callable[[Batch], Any]) -> Any:
        return self._held.reduce(fn) if self.kept else self.sample.sum(partial(_after, self.step, fn))

    @cached_property
    def _held(self) -> InMemory:
        return InMemory(self.sample.sum(lambda batch: [self.step(batch)]))


def _after(step: Callable[[Batch], Batch], fn: Callable[[Batch], Any], batch: Batch) -> Any:
    return fn(step(batch))


@dataclass(frozen=True)
class Absorption:
    """What was taken out of the ``plain`` sample. ``means`` and ``squares`` are those of its centred columns."""

    plain: Sample
    sweeps: Sweeps
    means: Vector
    squares: Vector

    @property
    def rank(self) -> int:
        """The number of the known factors' effects."""
        return self.sweeps.known.regression.rank() if self.sweeps.known else 0

    @cached_property
    def user_ranks(self) -> list[tuple[int, int]]:
        """For each user, the effects beyond the constant that their rows have: of all factors, and of the known."""
        found = []
        for sweep in self.sweeps.users:
            sweep = sweep or self.sweeps.known
            own = zip(sweep.factors, sweep.regression.counts) if sweep else ()
            counts = {factor: count - 1 for factor, count in own}
            found.append(
                (sum(counts.values()), sum(counts.get(at, 0) for at in range(self.sweeps.plan.known)))
            )
        return found

    def of(self, plain: Sample) -> Sample:
        """Other rows, with the same factors absorbed."""
        return absorb(plain, self.sweeps.plan)


def absorb(plain: Sample, plan: AbsorptionPlan) -> Sample:
    """The sample with the plan's factors taken out. The known ones take one pass, and the users' another."""
    sweeps, owners = Sweeps(plan), [plan.factors_of(user) for user in range(len(plan.signals))]
    known = tuple(range(plan.known))

    def first(batch: Batch) -> Sums:
        dense, weights = batch.z.dense, batch.unit_weights
        weighted = dense if weights is None else dense * weights
        sums = [_sums(known, batch, weights)] if known else []
        return Sums((weighted.sum(axis=1), np.einsum("ij,ij->i", weighted, dense), *sums))

    totals, squares, *found = plain.sum(first)
    if known:
        sweeps = replace(sweeps, known=_sweep(known, found[0], keeps_mean=False))

    def second(batch: Batch) -> Sums:
        batch = sweeps(batch)
        seen = ((factors, batch.seen_by(user)) for user, factors in enumerate(owners) if factors)
        return Sums(_sums(factors, rows, rows.weights) for factors, rows in seen)

    own = iter(plain.sum(second) if any(owners) else ())
    users = tuple(_sweep(factors, next(own), keeps_mean=True) if factors else None for factors in owners)
    sweeps = replace(sweeps, users=users)
    cells = plain.count * len(totals) * (1 + sum(map(bool, owners)))
    source = Mapped(plain, sweeps, kept=not plan.lazy and cells <= MOST_KEPT)
    absorption = Absorption(plain, sweeps, totals / plain.weight, squares / plain.weight)
    return replace(plain, source=source, emphasis=None, absorption=absorption)


def sweep_under(sample: Sample, weights: Callable[[Batch], Vector]) -> LevelSweep:
    """The regression of an absorbed sample's columns on its known factors, under other weights."""
    known = tuple(range(sample.absorption.sweeps.plan.known))
    return _sweep(known, sample.sum(lambda batch: _sums(known, batch, weights(batch))), keeps_mean=False)


def localised(sample: Sample, local: LevelSweep) -> Sample:
    """An absorbed sample, whose features the risk sees after a further sweep."""
    absorption = sample.absorption
    sweeps = replace(absorption.sweeps, local=local)
    source = Mapped(sample, sweeps.localised, kept=isinstance(sample.source, Mapped) and sample.source.kept)
    return replace(sample, source=source, absorption=replace(absorption, sweeps=sweeps))


def _sums(factors: Sequence[int], batch: Batch, weights: Vector | None) -> Sums:
    chosen = [batch.levels[at] for at in factors]
    levels = LevelWeights.of(chosen, np.ones(len(batch)) if weights is None else weights)
    return Sums((levels, *column_sums(chosen, batch.z, weights)))


def _sweep(factors: tuple[int, ...], totals: Sums, keeps_mean: bool) -> LevelSweep:
    """The column of ones stays as it is. A level that these rows lack gets its factor's mean effect."""
    weights, sums, squares = totals
    regression = LevelRegression(weights)
    if not regression.weight:
        return LevelSweep(factors, regression, np.zeros((1 + len(sums), len(weights.totals))))
    effects, mean = regression.centred(regression.solve(sums, squares))
    if not keeps_mean:
        effects[:, regression.places[0]] += mean[:, None]
    return LevelSweep(factors, regression, np.vstack([np.zeros(effects.shape[1]), effects]))
