"""The caller's own functions: how they are called, and the check that they work row by row."""

import pickle
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.formula.table.partitions import Partition, Partitions
from eermstat.inputs.values import Factor, Value, gaps, is_time, numeric, read, take

_SPREAD = 17
_MOST_ALONE = 12


def call_foreign(pickled: bytes, /, *arguments: Any, **keywords: Any) -> Any:
    """Call the function with pandas objects, as patsy would, and read its result as a value."""
    sizes = [len(gaps(value)) for value in (*arguments, *keywords.values()) if isinstance(value, Value)]
    try:
        result = pickle.loads(pickled)(*map(_shown, arguments), **{k: _shown(v) for k, v in keywords.items()})
    except Exception as error:
        raise DataError(f"its function raised {type(error).__name__}: {error}") from error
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


def _shown(argument: Any) -> Any:
    return to_pandas(argument) if isinstance(argument, Value) else argument


def check_row_wise(compute: Callable[[Partition], Value], columns: list[str], sources: Partitions) -> None:
    """Refuse a function whose value in a row depends on the other rows that it is given.

    Predictions would then depend on what else is predicted, and a Dask fit on its partitions. Some rows of
    each partition, extremes and gaps among them, are computed again in other company and alone.
    """
    probes = sources.gather(partial(_probe, compute, columns))
    frame = pd.concat([frame for frame, _, _ in probes], ignore_index=True)
    expected = np.concatenate([cells for _, cells, _ in probes])
    notable = np.flatnonzero(np.concatenate([marks for _, _, marks in probes]))
    everything = np.arange(len(frame))
    for rows in (everything[::-1], everything[1::2], *notable[:_MOST_ALONE, None]):
        if len(rows) and not _agrees(compute, frame.iloc[rows], expected[rows]):
            raise DataError(
                "its function gives a row different values depending on the other rows, so predictions would "
                "not be reproducible. Use scale, center, cut, mean or quantile, which remember what they "
                "learn, or compute the column in the frame first"
            )


def _probe(compute: Callable[[Partition], Value], columns: list[str], source: Partition) -> Any:
    if not len(source):
        return None
    result = compute(source)
    notable: set[Any] = {0, len(source) - 1}
    for value in (result, *map(source.value, columns)):
        missing = gaps(value)
        x = np.atleast_2d(value.codes if isinstance(value, Factor) else value)[0]
        observed = np.flatnonzero(~missing) if not missing.all() else np.array([0])
        notable |= {missing.argmax(), observed[x[observed].argmin()], observed[x[observed].argmax()]}
    rows = np.union1d(np.linspace(0, len(source) - 1, _SPREAD).astype(int), list(notable))
    frame = pd.DataFrame({name: source.series(name).array.take(rows) for name in columns})
    return frame, _cells(take(result, rows)), np.isin(rows, list(notable))


def _cells(value: Value) -> np.ndarray:
    if isinstance(value, Factor):
        return value.spread(np.array(value.levels, object), None)[:, None]
    return np.atleast_2d(value.astype(str) if is_time(value) else numeric(value)).T


def _agrees(compute: Callable[[Partition], Value], frame: pd.DataFrame, expected: np.ndarray) -> bool:
    try:
        found = _cells(compute(Partition(frame, {name: name for name in frame.columns})))
    except DataError:
        return False
    if found.shape != expected.shape:
        return False
    if found.dtype == float and expected.dtype == float:
        return np.allclose(found, expected, rtol=1e-9, atol=0, equal_nan=True)
    return bool(((found == expected) | pd.isna(found) & pd.isna(expected)).all())


def to_pandas(value: Value) -> pd.Series | pd.DataFrame:
    """A value as the caller's own functions expect it."""
    if not isinstance(value, Factor):
        return pd.DataFrame(value.T, copy=True) if value.ndim > 1 else pd.Series(value, copy=True)
    if value.kind == "logical":
        return pd.Series(numeric(value)).astype("boolean" if gaps(value).any() else bool)
    return pd.Series(value.spread(np.array(value.levels, object), np.nan)).infer_objects()
