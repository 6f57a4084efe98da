"""The user's own functions in a formula: how they are called, and the check that they work row by row.

They are stored pickled, receive pandas objects, and may return anything that makes a column.
"""

import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.formula.table.partitions import Partition, Partitions
from eermstat.formula.table.undefined import Evaluated
from eermstat.inputs.times import instants, is_time
from eermstat.inputs.values import Factor, Value, gaps, holds_large_integers, numeric, read, take

Compute = Callable[[Partition], Evaluated]

_SPACED_ROWS = 17  # evenly spaced rows of each partition that are computed again
_MOST_ALONE = 12  # extreme rows that are also computed alone
_AGREEMENT = 1e-9  # relative; vectorised routines may round differently on arrays of another length


def call_user_function(pickled: bytes, /, *arguments: Any, **keywords: Any) -> Any:
    """Call the function with pandas objects, as patsy would, and read its result as a value."""
    sizes = [len(gaps(value)) for value in (*arguments, *keywords.values()) if isinstance(value, Value)]
    function = partial(_call, pickle.loads(pickled), arguments, keywords)
    try:
        result = function(np.int64)
    except Exception as error:
        raise DataError(f"its function raised {type(error).__name__}: {error}") from error
    if sizes and getattr(getattr(result, "dtype", None), "kind", "") in ("i", "u"):
        with suppress(Exception):  # a function that needs integers keeps its answer
            in_floats = function(np.float64)
            result = in_floats if np.abs(in_floats).max() >= 2.0**63 else result  # even 64 bits overflowed
    if not sizes:
        return result
    if np.ndim(result) not in (1, 2) or len(result) != sizes[0]:
        raise DataError(
            f"its function must give one value for each of the {sizes[0]} rows, but gave shape "
            f"{np.shape(result)}. For a summary of a column, use mean, sd, median, quantile, min or max"
        )
    if np.ndim(result) == 1:
        return read(pd.Series(result))
    return np.array([numeric(read(column)) for _, column in pd.DataFrame(result).items()])


def _call(function: Any, arguments: Sequence[Any], keywords: dict[str, Any], integers: type) -> Any:
    """Call a function, with the type ``integers`` for columns of whole numbers of any width."""
    named = {name: _for_user(value, integers) for name, value in keywords.items()}
    return function(*(_for_user(value, integers) for value in arguments), **named)


def check_row_wise(compute: Compute, columns: list[str], partitions: Partitions) -> None:
    """Refuse a function whose value in a row depends on the other rows that it is given.

    Predictions would then depend on what else is predicted, and a Dask fit on its partitions. Some rows of
    each partition, extremes and gaps among them, are computed again in other company and alone.
    """
    frames, cells, marks = zip(*partitions.gather(partial(_probe, compute, columns)))
    frame, expected = pd.concat(frames, ignore_index=True), np.concatenate(cells)
    notable = np.flatnonzero(np.concatenate(marks))
    everything = np.arange(len(frame))
    for rows in (everything[::-1], everything[1::2], *notable[:_MOST_ALONE, None]):
        if len(rows) and not _agrees(compute, frame.iloc[rows], expected[rows]):
            raise DataError(
                "its function gives a row different values depending on the other rows, so predictions would "
                "not be reproducible. Use scale, center, cut, mean or quantile, which remember what they "
                "learn, or compute the column in the frame first"
            )


def _probe(compute: Compute, columns: list[str], partition: Partition) -> Any:
    """Some rows of a partition, the function's results in them, and which of them are extreme or gaps."""
    if not len(partition):
        return None
    result = compute(partition).value
    notable: set[Any] = {0, len(partition) - 1}
    for value in (result, *map(partition.value, columns)):
        missing = gaps(value)
        x = np.atleast_2d(value.codes if isinstance(value, Factor) else instants(value))[0]
        observed = np.flatnonzero(~missing) if not missing.all() else np.array([0])
        notable |= {missing.argmax(), observed[x[observed].argmin()], observed[x[observed].argmax()]}
    rows = np.union1d(np.linspace(0, len(partition) - 1, _SPACED_ROWS).astype(int), list(notable))
    frame = pd.DataFrame({name: partition.series(name).array.take(rows) for name in columns})
    return frame, _cells(take(result, rows)), np.isin(rows, list(notable))


def _cells(value: Value) -> np.ndarray:
    """A value as an array with a row for each row, which can be compared whatever its kind."""
    if isinstance(value, Factor):
        return value.spread(np.array(value.levels, object), None)[:, None]
    return np.atleast_2d(instants(value).astype(str) if is_time(value) else numeric(value)).T


def _agrees(compute: Compute, frame: pd.DataFrame, expected: np.ndarray) -> bool:
    try:
        found = _cells(compute(Partition(frame, {name: name for name in frame.columns})).value)
    except DataError:
        return False
    if found.shape != expected.shape:
        return False
    if found.dtype == float and expected.dtype == float:
        return np.allclose(found, expected, rtol=_AGREEMENT, atol=0, equal_nan=True)
    return bool(((found == expected) | pd.isna(found) & pd.isna(expected)).all())


def _for_user(value: Any, integers: type) -> Any:
    """A value as a Series, or a frame if it has several columns, which the function is free to change."""
    if not isinstance(value, Value):
        return value
    if not isinstance(value, Factor):
        value = value.astype(integers) if value.dtype.kind in "iu" else value
        return pd.DataFrame(value.T, copy=True) if value.ndim > 1 else pd.Series(value, copy=True)
    if value.kind == "logical":
        return pd.Series(numeric(value)).astype("boolean" if gaps(value).any() else bool)
    cells = pd.Series(value.spread(np.array(value.levels, object), np.nan))
    return cells if holds_large_integers(value) and cells.hasnans else cells.infer_objects()
