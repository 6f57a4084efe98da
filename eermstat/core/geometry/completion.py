"""Completed moments: a signal on some rows, made into one on all rows.

A conditional variance from the rated rows alone is noisy, and wrong where those rows are unlike the rest. So each
unrated row gets the posterior mean of its rating (see `rating_model`), and the moments get the variance that those
means lack. The rest of a fit sees ordinary rows. Held-out figures use the plain rows, and so only real ratings.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from eermstat.core.data.absorption import ROUNDINGS, LevelFit, level_fit
from eermstat.core.data.batch import Batch
from eermstat.core.data.columns import Columns, Index, Matrix, Vector
from eermstat.core.data.moments import reduce_rows
from eermstat.core.data.sample import Mapped, Sample, Sums
from eermstat.core.geometry.matrices import root_of
from eermstat.core.geometry.rating_model import RatingColumns, RatingModel, rating_model
from eermstat.errors import DataError


class SeveralRatings(NamedTuple):
    """For each row, the ``means`` and the ``covariances`` of its ratings in some ``columns`` of Z."""

    columns: Index
    means: Matrix
    covariances: Matrix

    def scatter(self, rated: Sample, width: int) -> Matrix:
        """Rows of Z whose sums of products are the mean covariance in the ``rated`` rows."""
        covariances = self.covariances

        def read(batch: Batch) -> Sums:
            weights = batch.weigh(np.ones(len(batch)) * batch.units())
            return Sums((np.tensordot(weights, batch.own(covariances), 1), weights.sum()))

        rows = np.zeros((len(self.columns), width))
        rows[:, self.columns] = root_of(np.divide(*rated.sum(read))).T
        return rows


@dataclass(frozen=True)
class RatedSignal:
    """The signal of the ``user`` at this position, if it has gaps or if a row has ``several`` ratings.

    A plain row holds one of those. The fit takes their mean in its place, and adds their variance to the moments.
    ``factors`` are the places in `Batch.levels` of the absorbed factors that this user sees, from the largest down.
    """

    name: str
    user: int
    columns: RatingColumns
    factors: tuple[int, ...] = ()
    several: SeveralRatings | None = None

    def for_regression(self, batch: Batch) -> Batch:
        """Under an exposure, what a rating may tell of is the rate, which takes the place of the count."""
        if self.several is not None:
            batch = batch.with_columns(self.several.columns, batch.own(self.several.means).T)
        if batch.exposure is None:
            return batch
        return batch.with_columns(self.columns.outcomes, batch.response / batch.exposure)

    def rated_rows(self, batch: Batch) -> Batch:
        return batch.rows(np.flatnonzero(batch.is_rated(self.user)))


@dataclass(frozen=True)
class CompletionPlan:
    """``centre``, ``dense`` and ``wide`` describe the design, as they do for `reduce_rows` and `Layout`."""

    signals: Sequence[RatedSignal]
    centre: Vector
    dense: int
    wide: bool


@dataclass(frozen=True)
class CompletedSignal:
    """A signal, with the regression of its ratings. It holds no rows, so that it can be sent to other processes.

    ``levels`` is the regression of the rated rows' columns on the user's absorbed factors, if there are any.
    ``scatter`` has rows of Z whose sums of products are the covariance among the ratings of one row.
    """

    signal: RatedSignal
    model: RatingModel
    levels: LevelFit | None
    scatter: Matrix

    @property
    def lacking(self) -> Matrix:
        """Rows of Z whose sums of products are what the completed rows' mean products lack."""
        model = self.model
        return np.vstack([np.sqrt(model.n_noisy / model.n_rows) * model.noise, self.scatter])

    def complete(self, batch: Batch) -> Batch:
        user = self.signal.user
        columns = self.model.columns
        rows = self.signal.for_regression(batch)
        within = _within(self.levels, rows).z
        ratings = rows.z.dense[columns]
        expected = ratings - within.dot(self.model.residuals)
        batch = batch.with_columns(columns, np.where(batch.is_rated(user), ratings, expected))
        if self.levels is None and batch.exposure is None:
            return batch
        return replace(batch, within={**batch.within, user: within})

    def within(self, batch: Batch) -> Columns:
        """Of a completed batch, the columns to which the model's coefficients apply."""
        return batch.within.get(self.signal.user, batch.z)

    def leverage(self, batch: Batch) -> Vector:
        """In the regression, of one case of each row; 0 where it is not rated."""
        rated = np.flatnonzero(batch.is_rated(self.signal.user))
        rows = batch.rows(rated)
        weights = rows.each_weight * rows.units()
        own = weights / self.model.mean_weight * self.within(rows).lengths(self.model.hat)
        if self.levels is not None:
            own += self.levels.leverage(rows, weights) - weights / self.levels.regression.weight
        found = np.zeros(len(batch))
        found[rated] = own
        return found


@dataclass(frozen=True, kw_only=True)
class CompletedSample(Sample):
    """The rows of ``origin``, with every signal of the ``plan`` filled in."""

    origin: Sample
    plan: CompletionPlan

    @property
    def plain(self) -> Sample:
        return self.origin

    def emphasised(self, emphasis: Callable[[Batch], Vector]) -> Sample:
        """Completed from those rows' own ratings, so that a fold learns nothing from its test rows."""
        return complete(self.origin.emphasised(emphasis), self.plan)

    def attending(self, attention: Vector) -> Sample:
        return complete(self.origin.attending(attention), self.plan)


def complete(plain: Sample, plan: CompletionPlan) -> Sample:
    if not plan.signals:
        return plain
    completed = tuple(_regress(plain, signal, plan) for signal in plan.signals)
    source = Mapped(plain, partial(_complete_all, completed))
    changed: dict[str, Any] = {"source": source, "emphasis": None, "completed": completed}
    return CompletedSample(**vars(plain) | changed, origin=plain, plan=plan)


def _complete_all(completed: Sequence[CompletedSignal], batch: Batch) -> Batch:
    for each in completed:
        batch = each.complete(batch)
    return batch


def _regress(plain: Sample, signal: RatedSignal, plan: CompletionPlan) -> CompletedSignal:
    every = _mapped(plain, signal.for_regression)
    rated = _mapped(every, signal.rated_rows)
    count = rated.sum(lambda batch: batch.cases)
    if not count:
        raise DataError(f"no row that the fit is made from has the signal {signal.name}. Use fewer folds.")
    fits = [level_fit(rows, signal.factors) if signal.factors else None for rows in (every, rated)]
    moments = [
        reduce_rows(_mapped(rows, partial(_within, fit)), plan.dense, plan.wide)
        for rows, fit in zip((every, rated), fits)
    ]
    levels = [fit.regression.rank() - 1 if fit else 0 for fit in fits]
    sizes = fits[0] and ROUNDINGS * np.abs(fits[0].effects).max(axis=1)
    model = rating_model(moments[0], moments[1], signal.columns, plan.centre, sizes, (levels[0], levels[1]))
    if model is None:
        width = len(signal.columns.free) + len(signal.columns.rating) + levels[1]
        raise DataError(
            f"the signal {signal.name} has {width} columns for {count} rated rows, so it would account for any "
            "prediction. Use a coarser signal, or rate more rows."
        )
    width = len(plan.centre)
    scatter = signal.several.scatter(rated, width) if signal.several else np.zeros((0, width))
    return CompletedSignal(signal, model, fits[1], scatter)


def _mapped(sample: Sample, step: Callable[[Batch], Batch]) -> Sample:
    return replace(sample, source=Mapped(sample, step), emphasis=None)


def _within(levels: LevelFit | None, batch: Batch) -> Batch:
    """A plain batch with the design's columns alone, less their regression on any ``levels``."""
    z = Columns(batch.z.dense) if batch.levels else batch.z
    return replace(batch, z=z if levels is None else levels.residuals(z, batch))
