"""Observed against predicted, in bins of rows with like predictions: for calibration, and for binned residuals."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.data.quantiles import MOST_VALUES
from eermstat.core.data.sample import Batch
from eermstat.errors import DataError, EERMError
from eermstat.inputs import arguments
from eermstat.linear.analysis.hazards import curves_of
from eermstat.linear.fit.prediction import OtherRows, Predictor, deciding, sample_of
from eermstat.linear.fit.record import Fit
from eermstat.linear.responses.bins import Observations, Z, kaplan_meier
from eermstat.linear.responses.survival import SurvivalFigures


def calibration(fit: Fit, new: Any, place: int, bins: int, time: float | None) -> pd.DataFrame:
    """For each bin: the mean ``predicted``, and the ``observed`` with its 95% interval from ``low`` to ``high``."""
    rows = _observations(fit, new, place)
    observed_in: Any = fit.outcome.observed_in_bin
    if fit.survival is not None and time is not None:
        rows = _by_time(curves_of(fit), rows, time)
        observed_in = partial(kaplan_meier, time=time)
    count = arguments.whole_number("bins", bins, 1)
    found = [(some.mean(some.predicted), *observed_in(some)) for some in _bins(rows, count)]
    return pd.DataFrame(found, columns=["predicted", "observed", "low", "high"])


def binned_residuals(fit: Fit, place: int, most: int = 50) -> pd.DataFrame:
    """Gelman and Hill's: each bin's mean ``resid``, within its ``bound`` 95% of the time if the chances are true."""
    rows = _observations(fit, None, place)
    found = []
    for some in _bins(rows, min(int(np.sqrt(rows.cases.sum())), most)):
        chance = some.predicted
        found.append(
            (some.mean(chance), some.mean(some.observed - chance), Z * some.error(chance * (1 - chance)))
        )
    return pd.DataFrame(found, columns=["predicted", "resid", "bound"])


def _observations(fit: Fit, new: Any, place: int) -> Observations:
    """In the rows of ``new``, or else the training rows. Of several classes, for the one at ``place``."""
    design = fit.design
    outcome = fit.outcome
    outcome.require_smooth_mean("calibration")
    plain = not (design.weighting or design.exposure is not None or design.response.survival)
    if new is None and plain and not fit.has_rows:
        predicted, resid = (
            np.atleast_2d(fit.column(name).to_numpy().T)[place] for name in ("fitted", "resid")
        )
        return Observations(predicted, predicted + resid, *np.ones((2, len(resid))))
    other = None if new is None else OtherRows.of(outcome, new, deciding(fit))
    rows = fit.training("Pass rows as new=.").rows if other is None else other.answered
    if rows is None:
        raise DataError(f"new has no row with the response {design.response.name}.")
    predictor = Predictor(fit.point.origin, fit.point.predictor)
    every = -(-rows.count // MOST_VALUES)
    mean_weight = rows.mean_weight

    def read(batch: Batch) -> list[Observations]:
        with np.errstate(over="ignore"):
            found = outcome.observations(batch, predictor.eta(batch), place, mean_weight)
        return [found.take(np.arange(-batch.start % every, len(batch), every))]

    sample = sample_of(rows) if other is None else other.sample(rows)
    return Observations(*(np.concatenate(each, axis=-1) for each in zip(*sample.sum(read))))


def _bins(rows: Observations, count: int) -> list[Observations]:
    """Of about equal weight, from the lowest predictions up. Equal predictions share a bin."""
    _, rank = np.unique(rows.predicted.astype(np.float32), return_inverse=True)
    weights = np.bincount(rank, rows.weights)
    place = ((np.cumsum(weights) - weights / 2) / weights.sum() * count).astype(int)
    return [rows.take(at) for at in pd.Series(rank).groupby(place[rank]).indices.values()]


def _by_time(survival: SurvivalFigures, rows: Observations, time: float) -> Observations:
    """With the chance of an event by then as the prediction, in the strata that were followed so long."""
    strata = rows.observed[2].astype(int)
    lasting = survival.curves(pd.Series(rows.predicted), strata, [time]).to_numpy()[:, 0]
    if np.isnan(lasting).all():
        raise EERMError(f"no training row was followed until time {time:g}. Choose an earlier time.")
    return rows._replace(predicted=1 - lasting).take(~np.isnan(lasting))
