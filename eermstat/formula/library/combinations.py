"""The row-wise functions from which `design.derived` builds its variables. No formula calls them by name."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eermstat.errors import DataError
from eermstat.inputs.levels import Level, listing, positions
from eermstat.inputs.values import categorical, gaps, numeric, recode

STANDARDISED = "(standardised)"  # the rater whose ratings have a mean of 0 and a standard deviation of 1
FARTHEST = 5  # times the range of the rated judgements, by which a new one may lie outside it


def basis_column(x: Any, at: int, fill: np.ndarray | None) -> np.ndarray:
    """One column of a numeric variable. ``fill`` has what stands for a gap in each, if anything does."""
    x = numeric(x)
    column = np.atleast_2d(x)[at].astype(float)
    return column if fill is None else np.where(gaps(x), fill[at], column)


def near_rated(x: Any, name: str, low: float, high: float) -> np.ndarray:
    """A judgement, unless it lies so far from those that were rated that it must be on another scale."""
    x = numeric(x)
    reach = FARTHEST * (high - low)
    if len(far := x[(x < low - reach) | (x > high + reach)]):
        raise DataError(
            f"{name} is {far[0]:g} in a row, but was rated from {low:g} to {high:g}, so the fit cannot weigh it. "
            "Put it on the ratings' scale, as with a share for a percentage; or leave it missing, to do without it"
        )
    return x


def lookup(
    *factors: Any, levels: Sequence[Sequence[Level]], fills: Sequence[Any], table: np.ndarray
) -> np.ndarray:
    """Each row's cell of a ``table`` that has an axis for each factor."""
    cells = []
    for factor, own, fill in zip(factors, levels, fills):
        codes = recode(factor, own)
        cells.append(codes if fill is None else np.where(codes < 0, fill, codes))
    return np.where(np.min(cells, axis=0) < 0, np.nan, table[tuple(cells)])


def on_raters_scale(
    rating: Any, rater: Any, raters: Sequence[Level], centres: np.ndarray, spreads: np.ndarray
) -> np.ndarray:
    """A rating in standard deviations from its rater's mean. It is a gap if the rater is listed with NaN."""
    rating = numeric(rating)
    rater = categorical(rater)
    places = rater.spread(positions(rater.levels, raters), -1)
    if (unknown := (places < 0) & ~gaps(rating)).any():
        names = rater.present(unknown)
        whose = f"by {listing(names)}, whose scale the fit does not know" if len(names) else "with no rater"
        raise DataError(
            f"there are ratings {whose}. Give each its rater, among {listing(raters[:-1])}. For anyone else, count "
            f"the ratings in standard deviations from their own mean, and name the rater {STANDARDISED!r}"
        )
    return (rating - centres[places]) / spreads[places]
