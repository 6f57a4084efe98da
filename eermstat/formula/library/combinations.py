"""The row-wise functions from which `design.derived` builds its variables. No formula calls them by name."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eermstat.inputs.levels import Level, positions
from eermstat.inputs.values import categorical, gaps, numeric, recode


def basis_column(x: Any, at: int, fill: np.ndarray | None) -> np.ndarray:
    """One column of a numeric variable. ``fill`` has what stands for a gap in each, if anything does."""
    x = numeric(x)
    column = np.atleast_2d(x)[at].astype(float)
    return column if fill is None else np.where(gaps(x), fill[at], column)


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
    """A rating in standard deviations from its rater's mean. The last entries serve any rater who is not listed."""
    rater = categorical(rater)
    places = rater.spread(positions(rater.levels, raters), -1)
    return (numeric(rating) - centres[places]) / spreads[places]
