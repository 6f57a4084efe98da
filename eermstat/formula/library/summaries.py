"""Summaries of a column, such as the mean in ``I(x - mean(x))``, and the transforms that centre and scale.

A summary is taken once, over all the non-missing values, and is a constant from then on.
"""

from typing import Any

import numpy as np

from eermstat.errors import DataError
from eermstat.formula.library.transform import Transform
from eermstat.formula.table.training import TrainingValues
from eermstat.inputs.values import numeric


def mean(x: TrainingValues, *, na_rm: bool = True) -> float:
    return x.mean


def total(x: TrainingValues, *, na_rm: bool = True) -> float:
    return x.total(np.asarray)


def variance(x: TrainingValues, *, ddof: int = 1, na_rm: bool = True) -> float:
    return x.squares_about(x.mean) / max(x.count - ddof, 1)


def deviation(x: TrainingValues, *, ddof: int = 1, na_rm: bool = True) -> float:
    return variance(x, ddof=ddof) ** 0.5


def minimum(x: TrainingValues, *, na_rm: bool = True) -> Any:
    return x.range[0]


def maximum(x: TrainingValues, *, na_rm: bool = True) -> Any:
    return x.range[1]


def extent(x: TrainingValues, *, na_rm: bool = True) -> Any:
    return x.range


def quantile(x: TrainingValues, probs: Any = (0, 0.25, 0.5, 0.75, 1), *, na_rm: bool = True) -> Any:
    wanted = np.atleast_1d(numeric(probs))
    if not np.all((wanted >= 0) & (wanted <= 1)):
        raise DataError("the probabilities of quantiles lie from 0 to 1")
    return x.quantiles(wanted).reshape(np.shape(probs))


def median(x: TrainingValues, *, na_rm: bool = True) -> float:
    return quantile(x, 0.5)


def interquartile_range(x: TrainingValues, *, na_rm: bool = True) -> float:
    return np.ptp(quantile(x, [0.25, 0.75]))


def rescale(x: Any, centre: float, spread: float) -> np.ndarray:
    return (numeric(x) - centre) / spread


def learn_scale(x: TrainingValues, center: Any = True, scale: Any = True) -> Transform:
    """R's ``scale``: the divisor is the root mean square, on n - 1, of what centring leaves."""
    return _rescaling(x, center, scale, 1, about_mean=False)


def learn_standardize(
    x: TrainingValues, center: bool = True, rescale: bool = True, ddof: int = 0
) -> Transform:
    """patsy's ``standardize``: the divisor is the deviation, on n."""
    return _rescaling(x, center, rescale, ddof, about_mean=True)


def learn_center(x: TrainingValues) -> Transform:
    return learn_scale(x, scale=False)


def _rescaling(x: TrainingValues, centre: Any, spread: Any, ddof: int, about_mean: bool) -> Transform:
    centre = x.mean if centre is True else float(centre)
    if spread is True:
        if len(x.distinct(2)) < 2:
            raise DataError(f"{x.name!r} is constant, so it cannot be scaled")
        spread = (x.squares_about(x.mean if about_mean else centre) / (x.count - ddof)) ** 0.5
    return Transform("rescale", {"centre": centre, "spread": 1.0 if spread is False else float(spread)})
