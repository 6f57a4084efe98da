"""Quantiles of a value that each row has, which no sum gives: the values are gathered, up to a limit."""

import numpy as np

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.data.sample import Batch

MOST_VALUES = 2_000_000  # of a larger sample, evenly spaced rows stand for the rest
ROUNDING = 1e-10  # in a sum of weights
FEW_VALUES = 5_000  # up to here, an order statistic is quicker without a histogram
BINS = 512


def gathered(batch: Batch, values: Vector, count: int) -> list[Matrix]:
    """One batch's share, from a sample of ``count`` rows: a row of values, and one of weights if there are any."""
    every = -(-count // MOST_VALUES)
    rows = [values] if batch.weights is None else [values, batch.weights]
    return [np.array([each[-batch.start % every :: every] for each in rows])]


def quantile(values: Vector, share: float, weights: Vector | None = None) -> float:
    """The least value with at least this share of the weight at or below it."""
    # A share that some values fill exactly must be the same share under any weights.
    share *= 1 - ROUNDING
    if weights is not None:
        return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))
    rank = max(int(np.ceil(share * len(values))) - 1, 0)
    return float(np.partition(values, rank)[rank])


def order_statistics(values: Vector, ranks: Index) -> Vector:
    """``np.sort(values)[ranks]``, for values with no NaN. A histogram tells which few of them need to be ordered."""
    if len(values) > FEW_VALUES:
        some = np.sort(values[:: len(values) // 100 + 1])
        low, high = some[[len(some) // 20, -len(some) // 20]].tolist()  # outliers must not widen the bins
        if low < high and 0 < (scale := BINS / (high - low)) < np.inf:
            bins = ((values.clip(low, high) - low) * scale).astype(np.intp)
            counts = np.bincount(bins)
            holding = np.searchsorted(counts.cumsum(), ranks, "right")
            wanted = np.zeros(len(counts), dtype=bool)
            wanted[holding] = True
            values = values[wanted.take(bins)]
            ranks = ranks - (counts * ~wanted).cumsum()[holding]
    return np.partition(values, ranks)[ranks]
