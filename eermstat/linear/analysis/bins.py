"""Observed against predicted, in bins of rows with like predictions: for calibration, and for binned residuals."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.data.quantiles import MOST_VALUES, quantile
from eermstat.core.data.sample import Batch
from eermstat.core.objective.classes import ClassLoss
from eermstat.core.objective.losses import KinkedLoss
from eermstat.errors import DataError, EERMError
from eermstat.inputs import arguments
from eermstat.linear.analysis.scores import Scorer
from eermstat.linear.fit.prediction import OtherRows, sample_of
from eermstat.linear.fit.record import Fit

Z = float(ndtri(0.975))


class Outcomes(NamedTuple):
    """A row's prediction and what happened, for one unit of any exposure. It stands for that many ``cases``."""

    predicted: Vector
    observed: Vector
    weights: Vector
    cases: Vector

    def take(self, rows: Any) -> "Outcomes":
        return Outcomes(*(each[..., rows] for each in self))

    def mean(self, values: Vector) -> float:
        return float(values @ self.weights / self.weights.sum())

    def error(self, variances: Any) -> float:
        """Of a `mean`."""
        return float(np.sqrt(np.sum(variances * self.weights**2 / self.cases)) / self.weights.sum())


def outcomes_of(fit: Fit, new: Any, place: int) -> Outcomes:
    """Of several classes, for the one at ``place``. For Cox's model: the linear predictor, and the whole response."""
    design, loss, scorer = fit.design, fit.setup.loss, Scorer.of(fit)
    if loss.classifies and not loss.smooth:
        raise EERMError(f"{loss.name} loss predicts a class and no chance, so it has no calibration.")
    plain = not (design.weighting or design.exposure is not None or design.response.survival)
    if new is None and plain and not fit.has_rows:
        predicted, resid = (
            np.atleast_2d(fit.column(name).to_numpy().T)[place] for name in ("fitted", "resid")
        )
        return Outcomes(predicted, predicted + resid, *np.ones((2, len(resid))))
    rows = (
        fit.training("Pass rows as new=.").rows if new is None else OtherRows.of(design, loss, new).answered
    )
    if rows is None:
        raise DataError(f"new has no row with the response {design.response.name}.")
    every, mean_weight = -(-rows.count // MOST_VALUES), rows.mean_weight

    def read(batch: Batch) -> list[Outcomes]:
        eta, weights = scorer.linear(batch), batch.weigh(np.ones(len(batch)))
        cases = np.ones(len(batch)) if batch.frequencies is None else batch.frequencies
        if design.response.survival:
            return [Outcomes(eta[0], batch.response.T, weights, cases)]
        predicted, observed = scorer.predicted(eta)[place], scorer.observed(batch)[place]
        if loss.classifies:  # a proportion's weight is its number of trials
            trials = design.response.trials | (observed % 1 > 0)
            found = Outcomes(predicted, observed, weights, np.where(trials, mean_weight * weights, cases))
        else:
            found = Outcomes(
                predicted / batch.units(), observed / batch.units(), weights * batch.units(), cases
            )
        return [found.take(np.arange(-batch.start % every, len(batch), every))]

    return Outcomes(*(np.concatenate(each, axis=-1) for each in zip(*sample_of(rows).sum(read))))


def _bins(rows: Outcomes, count: int) -> list[Index]:
    """Of about equal weight, from the lowest predictions up. Equal predictions share a bin."""
    _, rank = np.unique(rows.predicted.astype(np.float32), return_inverse=True)
    weights = np.bincount(rank, rows.weights)
    place = ((np.cumsum(weights) - weights / 2) / weights.sum() * count).astype(int)
    return list(pd.Series(rank).groupby(place[rank]).indices.values())


def calibration(fit: Fit, new: Any, place: int, bins: int, time: float | None) -> pd.DataFrame:
    """For each bin: the mean ``predicted``, and the ``observed`` with its 95% interval from ``low`` to ``high``."""
    loss, rows = fit.setup.loss, outcomes_of(fit, new, place)
    if time is not None:
        rows = _by_time(fit, rows, time)
    found = []
    for some in map(rows.take, _bins(rows, arguments.whole_number("bins", bins, 1))):
        if time is not None:
            observed = _kaplan_meier(some, time)
        elif isinstance(loss, KinkedLoss):
            observed = _quantile(some, loss.level)
        else:
            observed = _chance(some) if loss.classifies or isinstance(loss, ClassLoss) else _mean(some)
        found.append((some.mean(some.predicted), *observed))
    return pd.DataFrame(found, columns=["predicted", "observed", "low", "high"])


def binned_residuals(fit: Fit, place: int, most: int = 50) -> pd.DataFrame:
    """Gelman and Hill's: each bin's mean ``resid``, within its ``bound`` 95% of the time if the fit is true."""
    rows = outcomes_of(fit, None, place)
    found = [
        (some.mean(p := some.predicted), some.mean(some.observed - p), Z * some.error(p * (1 - p)))
        for some in map(rows.take, _bins(rows, min(int(np.sqrt(rows.cases.sum())), most)))
    ]
    return pd.DataFrame(found, columns=["predicted", "resid", "bound"])


def _mean(rows: Outcomes) -> tuple[float, float, float]:
    mean, cases = rows.mean(rows.observed), rows.cases.sum()
    gaps = rows.observed - rows.predicted - (mean - rows.mean(rows.predicted))
    half = Z * rows.error(gaps**2) * np.sqrt(cases / (cases - 1)) if cases > 1 else np.nan
    return mean, mean - half, mean + half


def _chance(rows: Outcomes) -> tuple[float, float, float]:
    share = float(np.clip(rows.mean(rows.observed), 0, 1))
    return share, *_wilson(share, rows.error(1.0) ** -2)


def _wilson(share: float, cases: float) -> tuple[float, float]:
    pull = Z**2 / cases
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return (share + pull / 2 - half) / (1 + pull), (share + pull / 2 + half) / (1 + pull)


def _quantile(rows: Outcomes, level: float) -> tuple[float, float, float]:
    """The residuals' quantile is added to the mean prediction, since the predictions vary within the bin."""
    half, resid = Z * rows.error(level * (1 - level)), rows.observed - rows.predicted
    shares = np.clip([level, level - half, level + half], 0, 1)
    middle, low, high = (rows.mean(rows.predicted) + quantile(resid, share, rows.weights) for share in shares)
    return middle, low, high


def _by_time(fit: Fit, rows: Outcomes, time: float) -> Outcomes:
    """With the chance of an event by then as the prediction, in the strata that were followed so long."""
    assert fit.survival is not None
    lasting = fit.survival.curves(pd.Series(rows.predicted), rows.observed[2].astype(int), [time]).to_numpy()[
        :, 0
    ]
    if np.isnan(lasting).all():
        raise EERMError(f"no training row was followed until time {time:g}. Choose an earlier time.")
    return rows._replace(predicted=1 - lasting).take(~np.isnan(lasting))


def _kaplan_meier(rows: Outcomes, time: float) -> tuple[float, float, float]:
    """The chance of an event by then. Its interval is Wilson's, on the cases that Greenwood's variance is worth."""
    response: Matrix = rows.observed
    (times, at), cases = np.unique(response[0], return_inverse=True), rows.error(1.0) ** -2
    weights = rows.weights * cases / rows.weights.sum()
    at_risk = np.cumsum(np.bincount(at, weights)[::-1])[::-1][times <= time]
    events = np.bincount(at, weights * response[1])[times <= time]
    lasting = float(np.prod(np.clip(1 - events / at_risk, 0, 1)))
    if 1e-12 < lasting < 1:
        cases = (1 - lasting) / (lasting * np.sum(events / (at_risk * (at_risk - events))))
    if times[-1] < time and lasting > 1e-12:  # all were censored before
        return np.nan, np.nan, np.nan
    return 1 - lasting, *_wilson(1 - lasting, cases)
