"""Harrell's concordance: how often, of two rows of one stratum, the one that is known to fail first has more hazard."""

import numpy as np

from eermstat.core.data.columns import Index, Vector
from eermstat.core.objective.risk_sets import Runs, TimeOrder

SAME_PREDICTION = 1e-11  # linear predictors, which are of order 1, differ by less only through rounding
NO_PAIRS = 1e-12  # where negative weights cancel others, this much may be left


def concordance(time: Vector, event: Vector, stratum: Vector, weights: Vector, eta: Vector) -> float:
    """A tie in ``eta`` counts a half, and a pair weighs the product of its weights, as in R's survival package.

    A row that is censored at the time of an event has outlasted it. Two events at one time make no pair.
    """
    order, instant = TimeOrder.of(time, stratum)
    keys = 2 * instant + ~event[order]
    within = np.argsort(keys, kind="stable")
    order = order[within]
    keys = keys[within]
    events = np.flatnonzero(event[order])
    strata = Runs.of(stratum[order])
    later = np.searchsorted(keys, keys[events], side="right")
    ends = np.repeat(strata.starts + strata.lengths, strata.lengths)[events]
    weights = weights[order]
    ranks = _ranks(eta[order])
    running = np.append(0.0, np.cumsum(weights))
    pairs = weights[events] @ (running[ends] - running[later])
    below, equal = _weight_below(ranks, weights, later, ends, ranks[events])
    return float(weights[events] @ (below + equal / 2) / pairs) if pairs > NO_PAIRS else np.nan


def _ranks(values: Vector) -> Index:
    order = np.argsort(values)
    ranks = np.zeros(len(values), dtype=np.intp)
    ranks[order[1:]] = np.cumsum(np.diff(values[order]) > SAME_PREDICTION)
    return ranks


def _weight_below(
    ranks: Index, weights: Vector, low: Index, high: Index, bar: Index
) -> tuple[Vector, Vector]:
    """For each stretch from ``low`` to ``high``, the weight of the ranks below its ``bar``, and of those equal to it.

    This is a wavelet matrix. From the highest bit down, the rows with a 0 move to the front, and each stretch follows
    those of its rows whose bits have so far been its bar's. That takes n log n steps, all on whole arrays.
    """
    below = np.zeros(len(bar))
    for bit in reversed(range(int(ranks.max()).bit_length())):
        zero = (ranks >> bit) & 1 == 0
        bar_is_one = (bar >> bit) & 1 == 1
        zeros = np.append(0, np.cumsum(zero))
        weight = np.append(0.0, np.cumsum(weights * zero))
        below += bar_is_one * (weight[high] - weight[low])
        low, high = (np.where(bar_is_one, zeros[-1] + end - zeros[end], zeros[end]) for end in (low, high))
        moved = np.concatenate([np.flatnonzero(zero), np.flatnonzero(~zero)])
        ranks = ranks[moved]
        weights = weights[moved]
    running = np.append(0.0, np.cumsum(weights))
    return below, running[high] - running[low]


def auc(share: Vector, stratum: Vector, weights: Vector, score: Vector) -> float:
    """How often, of a 1 and a 0 in one stratum, the 1 has the higher score. ``share`` of each row's weight is 1s."""
    keys, cell = np.unique(stratum.astype(np.intp) * len(score) + _ranks(score), return_inverse=True)
    ones = np.bincount(cell, weights * share)
    zeros = np.bincount(cell, weights * (1 - share))
    strata = Runs.of(keys // len(score))
    running = np.append(0.0, np.cumsum(zeros))
    first, last = (
        np.repeat(running[at], strata.lengths) for at in (strata.starts, strata.starts + strata.lengths)
    )
    pairs = ones @ (last - first)
    return float(ones @ (running[:-1] - first + zeros / 2) / pairs) if pairs else np.nan
