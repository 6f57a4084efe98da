"""R's functions that work row by row and learn nothing. Each takes values or constants, and gaps stay gaps."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from eermstat.errors import DataError
from eermstat.inputs.levels import positions
from eermstat.inputs.values import Factor, Value, categorical, gaps, is_text, logical, narrow, numeric

_DOUBLE_DIGITS = 15  # rounding to more digits than a double holds changes nothing


def elementwise(function: Callable[[np.ndarray], np.ndarray]) -> Callable[[Any], np.ndarray]:
    return lambda x: function(numeric(x))


def log(x: Any, base: Any = None) -> np.ndarray:
    return np.log(numeric(x)) if base is None else np.log(numeric(x)) / np.log(numeric(base))


def round_(x: Any, digits: int = 0) -> np.ndarray:
    """As R rounds: to the nearer of the two neighbouring decimals, as doubles, and to the even one in a tie.

    So 0.15, which is stored as 0.1499..., rounds to 0.1. numpy multiplies by 10 first, and gives 0.2.
    """
    x, digits = numeric(x), int(digits)
    if not digits:
        return np.rint(x)
    size, scale = np.abs(x), np.float64(10) ** digits
    steps = np.floor(size * scale)
    down, up = steps / scale, np.ceil(size * scale) / scale
    goes_down = (size - down < up - size) | (size - down == up - size) & (steps % 2 == 0)
    return np.where(size * scale < 10.0**_DOUBLE_DIGITS, np.copysign(np.where(goes_down, down, up), x), x)


def signif(x: Any, digits: int = 6) -> np.ndarray:
    x = numeric(x)
    places = max(int(digits), 1) - 1 - np.floor(np.log10(np.abs(x)))
    scale = 10 ** np.abs(places)
    rounded = np.where(places > 0, np.rint(x * scale) / scale, np.rint(x / scale) * scale)
    return np.where(np.isfinite(rounded), rounded, x)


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
        return Factor(narrow(np.where(np.isnan(test), -1, codes), len(levels)), levels, "character")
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


def cbind(*columns: Any) -> np.ndarray:
    rows = [row for column in columns for row in np.atleast_2d(numeric(column))]
    return np.vstack(np.broadcast_arrays(*rows))


def combine(*items: Any) -> list[Any]:
    """R's ``c``."""
    if any(isinstance(item, Value) for item in items):
        raise DataError("c(...) joins constants; for several columns side by side, write cbind(...)")
    return [element for item in items for element in (item if isinstance(item, list) else [item])]


def trial_count(successes: Any, failures: Any) -> np.ndarray:
    """The total, or a negative number where either count is negative."""
    lower = pmin(successes, failures)
    return np.where(lower < 0, lower, numeric(successes) + numeric(failures))


def success_share(successes: Any, failures: Any) -> np.ndarray:
    return numeric(successes) / trial_count(successes, failures)
