"""Predictions for any rows, with their intervals."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch, Mapped, Sample
from eermstat.core.inference.degrees import with_leading_rows
from eermstat.core.inference.noise import NoiseModel
from eermstat.core.solve.estimate import Estimate
from eermstat.errors import DataError
from eermstat.formula import Rows
from eermstat.inputs.arguments import number
from eermstat.linear.fit.coefficients import critical
from eermstat.linear.fit.record import Fit
from eermstat.linear.fit.undecided import NOT_ESTIMABLE
from eermstat.linear.responses.outcome import Outcome


def sample_of(rows: Rows) -> Sample:
    return Sample(rows, rows.count, rows.count, rows.n_groups, ways=rows.ways, copies=rows.cases - rows.count)


@dataclass(frozen=True)
class Predictor:
    """The linear predictor, as coefficients on a design's columns; and ``spread``, which gives its error."""

    origin: float
    coefs: Vector
    spread: Matrix | None = None

    @classmethod
    def with_errors(cls, fit: Fit) -> "Predictor":
        return cls(fit.point.origin, fit.point.predictor, fit.spread)

    def eta(self, batch: Batch) -> Matrix:
        """The linear predictor, by output and row. An offset goes to the first output."""
        eta = np.atleast_2d(batch.z.dot(self.coefs)) + self.origin
        if batch.offset is not None:
            eta[0] += batch.offset
        return eta

    def variance(self, batch: Batch) -> Vector:
        """Of a predictor that has one output."""
        return np.full(len(batch), np.nan) if self.spread is None else batch.z.lengths(self.spread)


def collect_column(
    rows: Rows, read: Callable[[Batch], Matrix], name: str, labels: list[Any] | None, pad: bool = False
) -> Any:
    """What ``read`` gives for all rows: a frame if its values have ``labels``, and otherwise a series."""
    found = rows.collect(lambda block: read(Batch.of(block)).T, labels or [name], pad=pad)
    return found if labels else found[name]


def deciding(fit: Fit) -> Estimate | None:
    """What says which rows' predictions are estimable; None if all are."""
    return fit.undecided and fit.undecided.on_rows(Estimate.of(fit.point.by_output))


def _blanked(values: Matrix, estimate: Estimate | None, batch: Batch) -> Matrix:
    return values if estimate is None else np.where(estimate.undecided_rows(batch.z), np.nan, values)


def predictions(
    fit: Fit, new: Any, linear: bool = False, name: str | None = None, checked: bool = True
) -> Any:
    """For the rows of ``new``, or with None the training rows; on the link's scale if ``linear``.

    With a ``name`` the result is that column of the fit, which leaves out the rows that were dropped. A row whose
    prediction is not estimable has NaN, unless that is not ``checked``.
    """
    column = "linear" if linear else "fitted"
    if new is None:
        return fit.column(column)
    outcome = fit.outcome
    coefs = fit.point.by_output
    predictor = Predictor(fit.point.origin, fit.point.predictor)

    estimate = deciding(fit) if checked and name is None else None

    def read(batch: Batch) -> Matrix:
        eta = predictor.eta(batch)
        return _blanked(outcome.linear(eta, coefs) if linear else outcome.mean(eta), estimate, batch)

    rows = new if isinstance(new, Rows) else fit.design.rows(new)
    return collect_column(rows, read, name or "predicted", outcome.column_labels(column), pad=name is None)


@dataclass(frozen=True, repr=False)
class Prediction:
    """Predictions with intervals, from `Results.get_prediction`.

    ``mean_ci`` is for the population EERM prediction, and not for E[y | x]. ``obs_ci``, for squared loss alone,
    is plain ERM's interval for a new response, so it is not centred on the shrunken prediction. Its width follows
    the noise from row to row, unless ``cov_type`` is "nonrobust".
    """

    _rows: Rows
    _pad: bool
    _intervals: "Intervals"

    def __repr__(self) -> str:
        return f"<Prediction for {self._rows.count:,} rows; see .summary_frame()>"

    def summary_frame(self, alpha: float = 0.05) -> Any:
        """The prediction, its standard error and its intervals, in statsmodels' columns."""
        intervals = self._intervals
        of_block = intervals.at(alpha)
        return self._rows.collect(of_block, intervals.columns, pad=self._pad)

    @property
    def predicted_mean(self) -> Any:
        return self.summary_frame()["mean"]

    @property
    def se_mean(self) -> Any:
        return self.summary_frame()["mean_se"]

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Any:
        """The interval for the mean; or, with ``obs``, for a new response."""
        if obs and not self._intervals.erm:
            raise DataError("an interval for a new response needs squared loss.")
        kind = "obs" if obs else "mean"
        return self.summary_frame(alpha)[[f"{kind}_ci_lower", f"{kind}_ci_upper"]]


@dataclass(frozen=True)
class Intervals:
    fit: Predictor
    outcome: Outcome
    df: float
    leading: Matrix  # the `LeadingRows.columns`
    estimate: Estimate | None
    erm: Predictor | None = None
    noise: NoiseModel | float = 0.0  # of a new response of mean weight; a number is a constant variance
    df_noise: int = 1
    weight: float | None = None  # of a new response, over the mean weight; by default, the row's own
    mean_weight: float = 1.0  # of a case, in the unit of the training rows' weights
    # In a fit that consults a judgement: the column that marks a row with none, and such a row's ``noise``.
    unjudged: tuple[int, float] | None = None

    @property
    def columns(self) -> Any:
        figures = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
        if self.outcome.classes:
            return pd.MultiIndex.from_product([figures, self.outcome.classes])
        return figures + ["obs_ci_lower", "obs_ci_upper"] if self.erm else figures

    def at(self, alpha: float) -> Callable[[Any], Matrix]:
        """The function that gives the columns of a block."""
        noise = self.noise
        end = critical(self.df, alpha)
        tails = noise.ends(alpha, self.df_noise) if isinstance(noise, NoiseModel) else (-end, end)
        return partial(self._columns, alpha, tails)

    def _columns(self, alpha: float, tails: Any, block: Any) -> Matrix:
        batch = Batch.of(block)
        df: Any = self.df
        if self.leading.size:
            df = with_leading_rows(df, batch.z.dot(self.leading[:, 0]).T, np.sqrt(self.fit.variance(batch)))
        columns = self.outcome.interval(self.fit.eta(batch), batch.z, self.fit.spread, critical(df, alpha))
        if self.erm is not None:
            noise = self.noise.variance(batch) if isinstance(self.noise, NoiseModel) else self.noise
            if self.unjudged is not None:
                column, alone = self.unjudged
                noise = np.where(batch.z.dense[column] != 0, alone, noise)
            own = 1.0 if batch.weights is None else batch.each_weight / self.mean_weight
            deviation = np.sqrt(
                noise / (own if self.weight is None else self.weight) + self.erm.variance(batch)
            )
            columns += [self.erm.eta(batch) + end * deviation for end in tails]
        return _blanked(np.vstack(columns), self.estimate, batch).T


def intervals_of(fit: Fit, weight: float | None) -> Intervals:
    """``weight`` is that of a new response; by default, the mean weight."""
    setup = fit.setup
    fit.outcome.require_smooth_mean("interval. Use predict(which='linear')")
    intervals = Intervals(
        Predictor.with_errors(fit), fit.outcome, fit.df_tests, fit.leading.columns, deciding(fit)
    )
    if fit.erm is None:
        return intervals
    df = fit.erm.setup.df_resid
    noise = fit.erm.noise or fit.outcome.noise_variance(
        fit.erm.point.risk * setup.nobs / df if df > 0 else np.nan
    )
    if noise is None:
        return intervals
    rows_per_case = setup.n_rows / setup.nobs
    if weight is not None:
        weight = number("weight", weight, np.finfo(float).tiny) / (setup.mean_weight * rows_per_case)
    if fit.design.risk_alone is not None:
        alone = fit.design.risk_alone / (setup.mean_weight * rows_per_case)
        intervals = replace(intervals, unjudged=(fit.design.spare_columns[0], alone))
    erm = Predictor.with_errors(fit.erm)
    return replace(intervals, erm=erm, noise=noise, weight=weight, mean_weight=rows_per_case, df_noise=df)


class OtherRows(NamedTuple):
    """Of other data: the rows that have the response, if any do, and all that have the features, with their signals."""

    answered: Rows | None
    seen: Rows
    estimate: Estimate | None

    @classmethod
    def of(cls, outcome: Outcome, new: Any, estimate: Estimate | None, guessed: bool = False) -> "OtherRows":
        """Unless a person has ``guessed`` at their predictions, some must have the response or a signal."""
        design = outcome.design
        answered = design.rows(new, need="response") if design.has(new, design.response) else None
        answered = answered if answered and answered.count else None
        seen = design.rows(new, need="signals")
        if answered is not None:
            outcome.check_response(sample_of(answered))
        if not seen.count or not (answered or guessed or seen.has_signals):
            raise DataError(
                "there are no rows to evaluate on: none has the features with a response or a signal."
            )
        return cls(answered, seen, estimate)

    def sample(self, rows: Rows) -> Sample:
        """Those of the ``rows`` whose predictions are estimable."""
        sample = sample_of(rows)
        if self.estimate is None:
            return sample
        undecided = self.estimate.undecided_rows
        kept = sample.emphasised(lambda batch: ~undecided(batch.z))
        if not kept.count:
            raise DataError(f"there are no rows to evaluate on. No prediction is estimable: {NOT_ESTIMABLE}.")
        return replace(kept, source=Mapped(kept, Batch.of), emphasis=None)


def by_user(users: list[str], **measures: Any) -> dict[str, Any]:
    """Each measure under its own name; with several users, under ``name | signal`` for each."""
    if len(users) == 1:
        return {name: values[0] for name, values in measures.items()}
    return {
        f"{name} | {user}": each for name, values in measures.items() for user, each in zip(users, values)
    }
