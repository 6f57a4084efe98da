"""What was observed in a bin of rows with like predictions, with its 95% interval."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from eermstat.core.data.columns import Vector
from eermstat.core.data.quantiles import quantile

Z = float(ndtri(0.975))
NONE_LEFT = 1e-12  # a smaller chance of survival is zero
Observed = tuple[float, float, float]  # an estimate, and the two ends of its interval


class Observations(NamedTuple):
    """Each row's prediction and what happened, for one unit of any exposure. A row stands for that many ``cases``."""

    predicted: Vector
    observed: Vector
    weights: Vector
    cases: Vector

    def take(self, rows: Any) -> "Observations":
        return Observations(*(each[..., rows] for each in self))

    def mean(self, values: Vector) -> float:
        return float(values @ self.weights / self.weights.sum())

    def error(self, variances: Any) -> float:
        """The standard error of a `mean` of values that have these variances."""
        return float(np.sqrt(np.sum(variances * self.weights**2 / self.cases)) / self.weights.sum())

    @property
    def effective_cases(self) -> float:
        """How many cases of equal weight would give a mean as precise."""
        return self.error(1.0) ** -2


def observed_mean(rows: Observations) -> Observed:
    mean = rows.mean(rows.observed)
    cases = rows.cases.sum()
    gaps = rows.observed - rows.predicted - (mean - rows.mean(rows.predicted))
    half = Z * rows.error(gaps**2) * np.sqrt(cases / (cases - 1)) if cases > 1 else np.nan
    return mean, mean - half, mean + half


def observed_share(rows: Observations) -> Observed:
    return _wilson(float(np.clip(rows.mean(rows.observed), 0, 1)), rows.effective_cases)


def observed_quantile(rows: Observations, level: float) -> Observed:
    """The residuals' quantile is added to the mean prediction, since the predictions vary within the bin."""
    half = Z * rows.error(level * (1 - level))
    resid = rows.observed - rows.predicted
    shares = np.clip([level, level - half, level + half], 0, 1)
    middle, low, high = (rows.mean(rows.predicted) + quantile(resid, share, rows.weights) for share in shares)
    return middle, low, high


def kaplan_meier(rows: Observations, time: float) -> Observed:
    """The chance of an event by then. Its interval is Wilson's, for as many cases as match Greenwood's variance."""
    times, at = np.unique(rows.observed[0], return_inverse=True)
    cases = rows.effective_cases
    weights = rows.weights * cases / rows.weights.sum()
    # The rows that have not yet left, less those that have not yet entered.
    entries = np.searchsorted(times, rows.observed[3], side="right")
    leaving = np.bincount(at, weights) - np.bincount(entries, weights, len(times) + 1)[1:]
    at_risk = np.cumsum(leaving[::-1])[::-1][times <= time]
    events = np.bincount(at, weights * rows.observed[1])[times <= time]
    survival = float(np.prod(np.clip(1 - events / at_risk, 0, 1)))
    if NONE_LEFT < survival < 1:
        cases = (1 - survival) / (survival * np.sum(events / (at_risk * (at_risk - events))))
    if times[-1] < time and survival > NONE_LEFT:  # all were censored before
        return np.nan, np.nan, np.nan
    return _wilson(1 - survival, cases)


def _wilson(share: float, cases: float) -> Observed:
    shrinkage = Z**2 / cases
    centre = (share + shrinkage / 2) / (1 + shrinkage)
    half = np.sqrt(shrinkage * share * (1 - share) + shrinkage**2 / 4) / (1 + shrinkage)
    return share, centre - half, centre + half
