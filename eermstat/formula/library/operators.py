"""R's operators on values and constants. A gap in an operand makes a gap, unless logic settles the result."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.levels import plain_level, positions
from eermstat.inputs.screening import MAX_LEVELS
from eermstat.inputs.values import Factor, categorical, gaps, is_text, is_time, logical, numeric

_STEP_SLACK = 1e-10  # R's: seq(0, 0.3, 0.1) reaches its end although 0.3 / 0.1 is just below 3


def _arithmetic(function: np.ufunc, left: Any, right: Any) -> np.ndarray:
    if function is np.subtract and is_time(left) and is_time(right):
        return left - right
    return function(numeric(left), numeric(right))


def _power(base: Any, exponent: Any) -> np.ndarray:
    return numeric(base) ** (exponent if isinstance(exponent, int | float) else numeric(exponent))


def _compare(function: np.ufunc, left: Any, right: Any) -> Factor:
    if is_time(left) or is_time(right):
        left, right = as_date(left), as_date(right)
    elif is_text(left) or is_text(right):
        return _compare_labels(function, left, right)
    else:
        left, right = numeric(left), numeric(right)
    return logical(function(left, right), np.isnan(left) | np.isnan(right))


def _compare_labels(function: np.ufunc, left: Any, right: Any) -> Factor:
    if function not in (np.equal, np.not_equal):
        raise DataError(
            "text and categories can be compared only with ==, != and %in%. Convert numbers stored as text "
            "with pd.to_numeric, and dates with as.Date(...)"
        )
    left, right = categorical(left), categorical(right)
    codes = left.spread(positions(left.levels, right.levels), -1)
    return logical(function(codes, right.codes), gaps(left) | gaps(right))


def as_date(x: Any, format: str | None = None) -> np.ndarray:
    """Dates from text, which is year-month-day unless ``format`` says otherwise."""
    if is_time(x):
        return x
    factor = categorical(x)
    texts = list(map(str, factor.levels))
    dates = pd.to_datetime(texts, format=format or "ISO8601", errors="coerce", utc=True)
    if dates.hasnans:
        wrong = factor.levels[int(np.argmax(dates.isna()))]
        raise DataError(f"{wrong!r} is not a date like {format or '2024-01-31'}; give as.Date a format=")
    days = factor.spread(dates.tz_localize(None).to_numpy("M8[us]"), "NaT")
    return days if isinstance(x, Factor | np.ndarray) else days.reshape(np.shape(x))


def _connect(decisive: bool, left: Any, right: Any) -> Factor:
    """``|`` if ``decisive`` is true, and ``&`` if it is false: one such operand settles the result."""
    left, right = numeric(left), numeric(right)
    settled = (np.abs(np.sign(left)) == decisive) | (np.abs(np.sign(right)) == decisive)
    return logical(settled == decisive, ~settled & (np.isnan(left) | np.isnan(right)))


def _member(x: Any, table: Any) -> Factor:
    """``x %in% table``. As in R it is never a gap, and a gap is a member only if the table has one."""
    if isinstance(table, Factor | np.ndarray):
        raise DataError("%in% needs constants on its right, such as c(1, 2)")
    table = table if isinstance(table, list) else [table]
    factor = categorical(x)
    labels = [plain_level(label) for label in table if not gaps(label)]
    return logical(factor.spread(positions(factor.levels, labels) >= 0, len(labels) < len(table)))


def sequence(from_: Any = 1, to: Any = 1, by: Any = None, length_out: Any = None) -> list[Any]:
    """R's ``seq``, and ``from:to``."""
    if not all(isinstance(argument, int | float | None) for argument in (from_, to, by, length_out)):
        raise DataError("inside a function, : and seq count from one number to another; use * to multiply")
    if length_out is None:
        by = (1 if to >= from_ else -1) if by is None else by
        length_out = np.floor(np.divide(to - from_, by) + _STEP_SLACK) + 1
    elif by is None:
        by = (to - from_) / max(length_out - 1, 1)
    if not 0 < length_out <= MAX_LEVELS:
        raise DataError(f"a sequence has from 1 to {MAX_LEVELS:,} numbers")
    return [from_ + step * by for step in range(int(length_out))]


_ARITHMETIC = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
_COMPARISONS = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    ">": np.greater,
    "<=": np.less_equal,
    ">=": np.greater_equal,
}
OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    **{symbol: partial(_arithmetic, function) for symbol, function in _ARITHMETIC.items()},
    **{symbol: partial(_compare, function) for symbol, function in _COMPARISONS.items()},
    "^": _power,
    "&": partial(_connect, False),
    "|": partial(_connect, True),
    "%in%": _member,
    ":": sequence,
}
