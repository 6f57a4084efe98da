"""Bound expressions, and their evaluation on the rows of one frame.

An expression is plain data, and gives each row a value that depends on that row alone:

- ``("column", name)``
- ``("constant", value)``
- ``("chain", operators, operands)``
- ``("call", name, arguments, keywords)``, for one of our functions, with whatever it learned as constants
- ``("foreign", pickled function, arguments, keywords)``, for one of the caller's
"""

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError, EERMError
from eermstat.formula.operators import OPERATORS
from eermstat.formula.partitions import Source
from eermstat.formula.values import Factor, Value, gaps, numeric, read, to_pandas
from eermstat.formula.vocabulary import ROW_WISE

Expression = tuple[Any, ...]
Faults = np.ndarray | None  # rows where a function had no value although its arguments had, as in log(-1)


def columns_of(expression: Expression) -> list[str]:
    """The columns that an expression reads, with repeats."""
    if expression[0] in ("column", "constant"):
        return [expression[1]] if expression[0] == "column" else []
    keywords = () if expression[0] == "chain" else expression[3].values()
    return [name for part in (*expression[2], *keywords) for name in columns_of(part)]


@contextmanager
def blame(term: str) -> Iterator[None]:
    """Name the term in any error about its data."""
    try:
        yield
    except DataError as error:
        raise DataError(f"cannot use {term!r}: {error}") from error.__cause__


def evaluate(expression: Expression, source: Source | None) -> tuple[Any, Faults]:
    """The value of an expression, and the rows in which it is undefined."""
    kind = expression[0]
    if kind == "constant":
        return expression[1], None
    if kind == "column":
        assert source is not None
        return source.value(expression[1]), None
    if kind == "chain":
        result = evaluate(expression[2][0], source)
        for symbol, operand in zip(expression[1], expression[2][1:]):
            result = _apply(OPERATORS[symbol], [result, evaluate(operand, source)], {})
        return result
    arguments = [evaluate(argument, source) for argument in expression[2]]
    keywords = {name: evaluate(argument, source) for name, argument in expression[3].items()}
    function = _foreign(expression[1]) if kind == "foreign" else ROW_WISE[expression[1]]
    return _apply(function, arguments, keywords)


def _apply(
    function: Callable[..., Any], arguments: list[Any], keywords: dict[str, Any]
) -> tuple[Any, Faults]:
    with np.errstate(all="ignore"):
        result = function(
            *(value for value, _ in arguments), **{k: value for k, (value, _) in keywords.items()}
        )
    inputs = [*arguments, *keywords.values()]
    faults = [fault for _, fault in inputs if fault is not None]
    if faults and function is ROW_WISE["ifelse"]:
        test, yes, no = (False if fault is None else fault for _, fault in inputs)
        faults = [test | np.where(numeric(inputs[0][0]) != 0, yes, no)]
    elif _has_nan(result) and function is not ROW_WISE["as.numeric"]:
        fresh = gaps(result)
        for value, _ in inputs:
            fresh = fresh & ~gaps(value)
        faults.append(fresh)
    return result, np.logical_or.reduce(faults) if faults else None


def _has_nan(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f" and bool(np.isnan(value.min(initial=0)))


def _foreign(pickled: bytes) -> Callable[..., Any]:
    """The caller's function, given pandas objects as patsy would give it."""

    def shown(argument: Any) -> Any:
        return to_pandas(argument) if isinstance(argument, Value) else argument

    def call(*arguments: Any, **keywords: Any) -> Any:
        sizes = [len(gaps(value)) for value in (*arguments, *keywords.values()) if isinstance(value, Value)]
        try:
            result = pickle.loads(pickled)(
                *map(shown, arguments), **{k: shown(v) for k, v in keywords.items()}
            )
        except EERMError:
            raise
        except Exception as error:
            raise DataError(f"its function raised {type(error).__name__}: {error}") from error
        return _as_value(result, sizes[0]) if sizes else result

    return call


def _as_value(result: Any, size: int) -> np.ndarray | Factor:
    if np.ndim(result) not in (1, 2) or len(result) != size:
        raise DataError(
            f"its function must give one value for each of the {size} rows, but gave shape {np.shape(result)}. "
            "For a summary of a column, use mean, sd, median, quantile, min or max"
        )
    if np.ndim(result) == 1:
        return read(pd.Series(result))
    return np.array([numeric(read(column)) for _, column in pd.DataFrame(result).items()])
