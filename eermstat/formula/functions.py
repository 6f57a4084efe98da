"""R's functions of numbers that work row by row and learn nothing."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from eermstat.errors import DataError
from eermstat.formula.values import Factor, categorical, gaps, is_text, logical, narrow, numeric, positions


def elementwise(function: Callable[[np.ndarray], np.ndarray]) -> Callable[[Any], np.ndarray]:
    return lambda x: function(numeric(x))


def special(name: str) -> Callable[[Any], np.ndarray]:
    """A function of scipy.special, which is imported when it is called."""

    def call(x: Any) -> np.ndarray:
        import scipy.special

        return getattr(scipy.special, name)(numeric(x))

    return call


def log(x: Any, base: Any = None) -> np.ndarray:
    return np.log(numeric(x)) if base is None else np.log(numeric(x)) / np.log(numeric(base))


def round_(x: Any, digits: int = 0) -> np.ndarray:
    return np.round(numeric(x), int(digits))


def pmin(*values: Any, na_rm: bool = False) -> np.ndarray:
    return reduce(np.fmin if na_rm else np.minimum, map(numeric, values))


def pmax(*values: Any, na_rm: bool = False) -> np.ndarray:
    return reduce(np.fmax if na_rm else np.maximum, map(numeric, values))


def as_logical(x: Any) -> Factor:
    return logical(numeric(x) != 0, np.isnan(numeric(x)))


def ifelse(test: Any, yes: Any, no: Any) -> np.ndarray | Factor:
    test = numeric(test)
    if is_text(yes) or is_text(no):
        yes, no = categorical(yes), categorical(no)
        levels = list(dict.fromkeys([*yes.levels, *no.levels]))
        codes = np.where(test != 0, *(side.spread(positions(side.levels, levels), -1) for side in (yes, no)))
        return Factor(narrow(np.where(np.isnan(test), -1, codes), len(levels)), levels, "sorted")
    chosen = np.where(np.isnan(test), np.nan, np.where(test != 0, numeric(yes), numeric(no)))
    truths = [
        isinstance(side, bool | Factor)
        for side in (yes, no)
        if isinstance(side, Factor) or not gaps(side).all()
    ]
    return as_logical(chosen) if truths and all(truths) and _has_levels(yes, no) else chosen


def _has_levels(*sides: Any) -> bool:
    return all(side.levels for side in sides if isinstance(side, Factor))


def cbind(*columns: Any) -> np.ndarray:
    return np.vstack(
        np.broadcast_arrays(*(row for column in columns for row in np.atleast_2d(numeric(column))))
    )


def combine(*items: Any) -> list[Any]:
    """R's ``c``."""
    if any(isinstance(item, Factor | np.ndarray) for item in items):
        raise DataError("c(...) joins constants; for several columns side by side, write cbind(...)")
    return [element for item in items for element in (item if isinstance(item, list) else [item])]


def trial_count(successes: Any, failures: Any) -> np.ndarray:
    """The total, or a negative number where either count is negative."""
    lower = pmin(successes, failures)
    return np.where(lower < 0, lower, numeric(successes) + numeric(failures))


def success_share(successes: Any, failures: Any) -> np.ndarray:
    return numeric(successes) / trial_count(successes, failures)
