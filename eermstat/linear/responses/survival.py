"""What a Cox fit says beyond its weights: the baseline hazard, survival curves and concordance."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Sample
from eermstat.core.objective.cox import CoxObjective, FollowUp
from eermstat.core.objective.risk_sets import SAME_TIME
from eermstat.formula import Design
from eermstat.inputs import arguments
from eermstat.inputs.memory import check_memory


@dataclass(frozen=True)
class SurvivalFigures:
    """``log_hazard`` is the log cumulative hazard, where the linear predictor is 0, at each event time of a stratum."""

    times: Vector
    strata: Vector
    log_hazard: Vector
    ends: Vector  # the last time of each stratum, of an event or not
    events: int
    concordance: float

    @classmethod
    def of(cls, objective: CoxObjective, v: Vector) -> "SurvivalFigures":
        fit = objective.likelihood(v)
        rows = FollowUp.of(objective.rows_at(v).coefs[:, None], objective.sample)
        sets = fit.sets
        ends = np.zeros(int(rows.stratum.max()) + 1)
        np.maximum.at(ends, rows.stratum.astype(int), rows.time)
        log_hazard = fit.log_baseline()
        return cls(
            sets.times, sets.strata, log_hazard, ends, int(sets.counts.sum()), float(_concordances(rows)[0])
        )

    def last_moments(self, stratum: float, times: Vector) -> Vector:
        """The place of a stratum's last event at or before each of the ``times``; -1 if it has had none."""
        start, end = np.searchsorted(self.strata, [stratum, stratum + 1])
        passed = np.searchsorted(self.times[start:end], times * (1 + SAME_TIME), side="right")
        return np.where(passed > 0, start + passed - 1, -1)

    def curves(self, predictions: pd.Series, strata: Vector, times: Any) -> pd.DataFrame:
        """The chance of lasting past each time, for each linear predictor. Past a stratum's last time it is NaN."""
        times = (
            np.unique(self.times) if times is None else np.atleast_1d(arguments.numbers("times", times, 0))
        )
        linear = predictions.to_numpy()
        check_memory(
            2 * len(linear) * len(times), "these survival curves", "Pass fewer rows, or a few times="
        )
        found = np.full((len(linear), len(times)), np.nan)
        for stratum, rows in pd.Series(strata).groupby(strata).indices.items():
            if stratum >= 0:
                log_hazard = np.append(self.log_hazard, -np.inf)[self.last_moments(stratum, times)]
                log_hazard[times > self.ends[stratum] * (1 + SAME_TIME)] = np.nan
                with np.errstate(over="ignore"):
                    found[rows] = np.exp(-np.exp(linear[rows, None] + log_hazard))
        return pd.DataFrame(found, predictions.index, pd.Index(times, name="time"), copy=False)


def _concordances(rows: FollowUp) -> Vector:
    """For each column of ``rows.x`` as the linear predictor."""
    return np.array([rows.concordance(eta + rows.offset) for eta in rows.x.T])


def concordance_on(sample: Sample, predictors: Matrix) -> Vector:
    return _concordances(FollowUp.of(predictors, sample))


def strata_of(design: Design, data: Any) -> Vector:
    """The code of each row's stratum; -1 where it is missing."""
    if not (numbers := design.response.survival[1:]):
        return np.zeros(len(data), dtype=int)
    return (
        design.variables(data, replace(design.features, evaluated=numbers)).iloc[:, 0].cat.codes.to_numpy(int)
    )
