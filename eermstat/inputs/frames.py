"""Any table that a user may pass, as a pandas frame (or a Dask frame of them), and its columns by name."""

import re
import sys
from collections.abc import Callable, Hashable, Mapping
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.levels import EXACT_INTEGERS
from eermstat.inputs.names import quote


def is_dask(data: Any) -> bool:
    """Whether this is a Dask frame. Dask is not imported to find out."""
    return "dask.dataframe" in sys.modules and isinstance(data, sys.modules["dask.dataframe"].DataFrame)


def to_pandas(data: Any) -> Any:
    """A table or a column of Polars or Arrow as one of pandas. Anything else is returned as it is."""
    polars = sys.modules.get("polars")
    if polars and isinstance(data, polars.LazyFrame):
        data = data.collect()
    if isinstance(data, pd.DataFrame) or not hasattr(data, "to_pandas"):
        return data
    portable = data
    if polars and isinstance(data, polars.DataFrame | polars.Series):  # Arrow has no integers of 128 bits
        table = polars.DataFrame(data)
        wide = {name: polars.Float64 for name, dtype in table.schema.items() if str(dtype).endswith("Int128")}
        portable = table.cast(wide) if isinstance(data, polars.DataFrame) else table.cast(wide).to_series()
    converted = portable.to_pandas()
    if isinstance(converted, pd.Series):
        return _as_in_source(data, converted)
    names = getattr(data, "column_names", None) or list(getattr(data, "columns", ()))
    if isinstance(converted, pd.DataFrame) and len(set(names)) == len(names):
        for name in set(names) & set(converted.columns):
            if (mended := _as_in_source(data[name], column := converted[name])) is not column:
                converted[name] = mended
    return converted


def _as_in_source(source: Any, column: pd.Series) -> pd.Series:
    """Undo what a conversion to pandas makes up: an order of categories, and floats for large integers."""
    kind = str(getattr(source, "type", None) or getattr(source, "dtype", "")).lower()
    if isinstance(column.dtype, pd.CategoricalDtype) and not (column.cat.ordered or kind.startswith("enum")):
        # Their order is that in which the rows happened to come.
        used = column.cat.remove_unused_categories()
        return used.cat.reorder_categories(used.cat.categories.sort_values())
    if re.match(r"u?int\d", kind) and _may_have_lost_digits(column):
        cells = source.to_pylist() if hasattr(source, "to_pylist") else source.to_list()
        return pd.Series(cells, column.index, object, column.name)
    return column


def _may_have_lost_digits(column: pd.Series) -> bool:
    """Whether these floats, which pandas makes of integers with a gap, are too large to be exact."""
    return column.dtype.kind == "f" and column.abs().max() >= EXACT_INTEGERS


def as_frame(data: Any, unnamed: bool = False) -> Any:
    """A table, a dict of columns, or one row (a Series or a dict) as a pandas frame. Dask stays lazy.

    With ``unnamed``, the columns need no names: a numpy array is a table too, and any Series is a row.
    """
    frame = to_pandas(data)
    if isinstance(frame, pd.DataFrame) or is_dask(frame):
        return frame
    if isinstance(data, pd.Series) and (unnamed or data.index.inferred_type == "string"):
        return data.to_frame().T.infer_objects()
    if unnamed and isinstance(data, np.ndarray) and data.ndim in (1, 2):
        return pd.DataFrame(np.atleast_2d(data))
    if not isinstance(data, Mapping):
        raise DataError(
            "data must be a pandas, Dask or Polars DataFrame, an Arrow table or one row, "
            f"not a {type(data).__name__}."
        )
    one_row = all(map(pd.api.types.is_scalar, data.values()))
    try:
        frame = pd.DataFrame([dict(data)] if one_row else dict(data))
    except (TypeError, ValueError) as error:
        raise DataError(f"the columns given do not make a table: {error}") from error
    for name, cells in data.items():
        if isinstance(cells, list | tuple) and _may_have_lost_digits(frame[name]):
            frame[name] = pd.Series(cells, frame.index, object)
    return frame


def in_memory(data: Any, unnamed: bool = False) -> pd.DataFrame:
    """`as_frame`, with a Dask frame computed."""
    frame = as_frame(data, unnamed)
    return frame.compute() if is_dask(frame) else frame


def by_partition(predict: Callable[[pd.DataFrame], Any], data: Any) -> Any:
    """What ``predict`` gives each row of a Dask frame: lazy, and lined up with the frame's rows."""
    from dask.dataframe.utils import make_meta

    return data.map_partitions(predict, meta=predict(make_meta(data)), enforce_metadata=False)


def snapshot(frame: Any) -> Any:
    """The frame as it is now, whatever its owner does to it later. Under copy-on-write this is free."""
    if is_dask(frame):
        return frame.copy()
    if not pd.__version__.startswith("2.") or pd.options.mode.copy_on_write is True:
        return frame.copy(deep=False)
    if frame.ndim == 1 or not frame.shape[1]:
        return frame.copy()
    # `copy` would also merge the columns, in two more copies.
    return frame.take(np.arange(frame.shape[1]), axis=1)


def as_table(values: Any, rows: int, what: str = "signal") -> pd.DataFrame:
    """Columns that are passed beside the data, as scikit-learn's users do, as a frame with text names.

    None is a frame with no columns. Rows are matched by position, so the index is dropped.
    """
    from scipy.sparse import issparse

    if values is None:
        return pd.DataFrame(index=range(rows))
    values = values.toarray() if issparse(values) else to_pandas(values)
    if isinstance(values, str):
        raise DataError(f"pass the {what}'s values, such as data[{values!r}], and not a column's name.")
    if not isinstance(values, pd.DataFrame | pd.Series | pd.Categorical | list):
        values = np.asarray(values)
        if values.ndim not in (1, 2):
            raise DataError(
                f"the {what} must be an array, list, Series or frame with a value for each row, but its "
                f"shape is {values.shape}."
            )
    frame = pd.DataFrame(values).reset_index(drop=True)
    if len(frame) != rows:
        raise DataError(f"the {what} has {len(frame):,} rows, where {rows:,} are needed.")
    stem, alone = "u" if what == "signal" else what[0], frame.shape[1] == 1
    names = [
        name if isinstance(name, str) else stem if alone else f"{stem}{name}"
        for name in frame.columns.tolist()
    ]
    frame.columns = pd.Index(names, dtype=object)
    Header(frame).check_unique(f"the {what}")
    return frame


def check_order(signal: Any, *beside: Any) -> None:
    """Refuse a signal that has the rows' labels in another order, since rows are matched by position."""
    labelled = [rows.index for rows in beside if isinstance(rows, pd.Series | pd.DataFrame)]
    if not labelled or not isinstance(signal, pd.Series | pd.DataFrame):
        return
    ours, theirs = signal.index, labelled[0]
    if len(ours) == len(theirs) and not ours.equals(theirs) and set(ours) == set(theirs):
        raise DataError(
            "the signal has the rows' index in another order. Put it in the rows' order with "
            ".loc[rows.index], or use .to_numpy() to match by position."
        )


class Header:
    """A frame's column labels, found by their printed form, so that "0" finds the column labelled 0."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.labels: dict[str, Hashable] = {}
        self._repeated: dict[str, None] = {}
        self._names: list[str] = []
        for label in frame.columns.tolist():
            name = str(label)
            if name in self.labels:
                self._repeated[name] = None
            self.labels[name] = label
            self._names.append(name)

    def label(self, name: str, owner: str = "the data") -> Hashable:
        """The label of the one column that has this name."""
        if name in self._repeated:
            raise DataError(f"{owner} has several columns named {name!r}; rename or drop all but one.")
        if name not in self.labels:
            raise DataError(self.lacks(name))
        return self.labels[name]

    @cached_property
    def dtypes(self) -> dict[str, Any]:
        return dict(zip(self._names, self.frame.dtypes.tolist()))

    def check_unique(self, owner: str = "the data") -> None:
        """Refuse a frame in which two columns have one name."""
        for name in self._repeated:
            self.label(name, owner)

    def lacks(self, name: str) -> str:
        """A message that there is no such column, with the nearest that there are."""
        folded = {known.strip().casefold(): known for known in self.labels}
        near = [folded[match] for match in get_close_matches(name.casefold()[:100], folded, cutoff=0.5)]
        shown = ", ".join(quote(known[:200]) for known in near or list(self.labels)[:8])
        advice = f"The nearest are: {shown}" if near else f"Its columns include: {shown}"
        if len(self.labels) == 1:
            advice = f"Its only column is {shown}; was the file read with the right separator and header?"
        return f"the data has no column {name!r}. {advice}"
