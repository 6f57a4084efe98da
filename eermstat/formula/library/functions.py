"""R's functions that work row by row and learn nothing. Each takes values or constants, and gaps stay gaps."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.levels import positions
from eermstat.inputs.values import Factor, categorical, gaps, is_text, is_time, logical, narrow, numeric

DATE_PARTS = {"year": "year", "month": "month", "yday": "dayofyear", "hour": "hour"}


def elementwise(function: Callable[[np.ndarray], np.ndarray]) -> Callable[[Any], np.ndarray]:
    return lambda x: function(numeric(x))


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
    """Text if either branch is text, logical if both are logical or NA, and otherwise numbers."""
    test = numeric(test)
    if is_text(yes) or is_text(no):
        yes, no = categorical(yes), categorical(no)
        levels = list(dict.fromkeys([*yes.levels, *no.levels]))
        codes = np.where(test != 0, *(side.spread(positions(side.levels, levels), -1) for side in (yes, no)))
        return Factor(narrow(np.where(np.isnan(test), -1, codes), len(levels)), levels, "sorted")
    chosen = np.where(np.isnan(test), np.nan, np.where(test != 0, numeric(yes), numeric(no)))
    given = [side for side in (yes, no) if not (isinstance(side, float) and np.isnan(side))]
    return as_logical(chosen) if all(map(_is_logical, given)) else chosen


def _is_logical(value: Any) -> bool:
    return isinstance(value, bool) or isinstance(value, Factor) and value.kind == "logical"


def ufunc(name: str, *arguments: Any) -> np.ndarray | Factor:
    """One of numpy's own row-wise functions."""
    result = getattr(np, name)(*map(numeric, arguments))
    if result.dtype != bool:
        return result
    return logical(result, not name.startswith("is") and reduce(np.logical_or, map(gaps, arguments)))


def date_part(part: str, x: Any) -> np.ndarray:
    if not is_time(x):
        raise DataError("dates are needed; for dates stored as text, write as.Date(...) round them")
    return getattr(pd.DatetimeIndex(x), part).to_numpy(float)


def cbind(*columns: Any) -> np.ndarray:
    rows = [row for column in columns for row in np.atleast_2d(numeric(column))]
    return np.vstack(np.broadcast_arrays(*rows))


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
