"""R's operators on values and constants. A gap in an operand makes a gap, unless logic settles the result."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.formula.library import dates
from eermstat.inputs.conversions import to_numbers_advice
from eermstat.inputs.levels import plain_level, positions
from eermstat.inputs.screening import MAX_LEVELS
from eermstat.inputs.times import is_time
from eermstat.inputs.values import (
    Factor,
    categorical,
    gaps,
    holds_large_integers,
    is_text,
    logical,
    numeric,
    read,
)

_STEP_SLACK = 1e-10  # R's: seq(0, 0.3, 0.1) reaches its end although 0.3 / 0.1 is just below 3


def _arithmetic(function: np.ufunc, left: Any, right: Any) -> Any:
    if function in (np.add, np.subtract) and (is_time(left) or is_time(right)):
        return dates.shift(function, left, right)
    if holds_large_integers(left) and function is not np.divide and _is_whole(right):
        exact = function(np.array(left.levels, object), int(right))  # in Python's integers
        return read(pd.Series(left.spread(exact, None)))
    return function(numeric(left), numeric(right))


def _is_whole(constant: Any) -> bool:
    return isinstance(constant, int | float) and constant != 0 and constant % 1 == 0


def _power(base: Any, exponent: Any) -> np.ndarray:
    return numeric(base) ** (exponent if isinstance(exponent, int | float) else numeric(exponent))


def _compare(function: np.ufunc, left: Any, right: Any) -> Factor:
    exact = holds_large_integers(left) or holds_large_integers(right)
    if is_time(left) or is_time(right):
        left, right = dates.aligned(left, right)
    elif holds_large_integers(left) and _is_whole(right):
        return logical(left.spread(function(np.array(left.levels, object), int(right)), False), gaps(left))
    elif is_text(left) or is_text(right) or exact and function in (np.equal, np.not_equal):
        return _compare_labels(function, left, right)
    else:
        left, right = numeric(left), numeric(right)
    return logical(function(left, right), np.isnan(left) | np.isnan(right))


def _compare_labels(function: np.ufunc, left: Any, right: Any) -> Factor:
    if function not in (np.equal, np.not_equal):
        levels = categorical(left if isinstance(left, Factor) else right).levels
        raise DataError(
            f"text and categories can be compared only with ==, != and %in%. {to_numbers_advice(levels)}. "
            "For dates as text, write as.Date(...)"
        )
    left, right = categorical(left), categorical(right)
    codes = left.spread(positions(left.levels, right.levels), -1)
    return logical(function(codes, right.codes), gaps(left) | gaps(right))


def _connect(decisive: bool, left: Any, right: Any) -> Factor:
    """``|`` if ``decisive`` is true, and ``&`` if it is false: one such operand settles the result."""
    left, right = numeric(left), numeric(right)
    settled = (np.abs(np.sign(left)) == decisive) | (np.abs(np.sign(right)) == decisive)
    return logical(settled == decisive, ~settled & (np.isnan(left) | np.isnan(right)))


def _member(x: Any, table: Any) -> Factor:
    """``x %in% table``. As in R it is never a gap, and a gap is a member only if the table has one."""
    if is_time(x) and (
        is_time(table) or all(isinstance(time, str) for time in np.ravel(np.array(table, object)))
    ):
        times, members = dates.aligned(x, table)
        return logical(np.isin(times, members))
    if is_time(table):
        raise DataError("only dates can be among dates; write as.Date(...) round the text on the left")
    table = table if isinstance(table, list) else [table]
    factor = categorical(x)
    labels = [plain_level(label) for label in table if not gaps(label)]
    return logical(factor.spread(positions(factor.levels, labels) >= 0, len(labels) < len(table)))


def sequence(from_: Any = None, to: Any = None, by: Any = None, length_out: Any = None) -> list[Any]:
    """R's ``seq``, and ``from:to``. An end that is left out follows from the other arguments, or is 1."""
    given = [argument for argument in (from_, to, by, length_out) if argument is not None]
    if not all(isinstance(argument, int | float) for argument in given):
        raise DataError("inside a function, : and seq count from one number to another; use * to multiply")
    if len(given) == 4:
        raise DataError("give at most three of from, to, by and length.out")
    if length_out is None:
        if to is None and by is None:  # seq(5) is 1:5
            from_, to = 1, from_
        from_, to = (1 if end is None else end for end in (from_, to))
        by = (1 if to >= from_ else -1) if by is None else by
        length_out = np.floor(np.divide(to - from_, by) + _STEP_SLACK) + 1
    if not 0 < length_out <= MAX_LEVELS:
        raise DataError(f"a sequence has from 1 to {MAX_LEVELS:,} numbers")
    count = math.ceil(length_out)
    if from_ is not None and to is not None:
        if by is None:
            return np.linspace(from_, to, count).tolist()
        return [(min if by > 0 else max)(from_ + step * by, to) for step in range(count)]
    by = 1 if by is None else by
    if to is not None:
        return [to - step * by for step in reversed(range(count))]
    return [(1 if from_ is None else from_) + step * by for step in range(count)]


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
