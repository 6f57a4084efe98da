"""The user's table as a list of pandas frames: one if it is in memory, and one for each Dask partition."""

import operator
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial, reduce
from typing import Any

import pandas as pd

from eermstat.errors import DataError
from eermstat.formula.syntax import quote
from eermstat.formula.values import Value, read

_FAN_IN = 4


def is_dask(data: Any) -> bool:
    return "dask.dataframe" in sys.modules and isinstance(data, sys.modules["dask.dataframe"].DataFrame)


def as_frame(data: Any) -> Any:
    """Any accepted table as a pandas or Dask frame."""
    if isinstance(data, pd.DataFrame) or is_dask(data):
        return data
    if isinstance(data, pd.Series) and data.index.inferred_type == "string":
        return data.to_frame().T  # one row, as data.iloc[0] gives it
    try:
        if isinstance(data, Mapping):
            return pd.DataFrame(
                dict(data), index=[0] if all(map(pd.api.types.is_scalar, data.values())) else None
            )
    except ValueError as error:
        raise DataError(f"the columns given do not make a table: {error}") from error
    frame = data.to_pandas() if hasattr(data, "to_pandas") else None
    if not isinstance(frame, pd.DataFrame):
        raise DataError(
            f"data must be a pandas, Dask or Polars DataFrame or an Arrow table, not a {type(data).__name__}"
        )
    return frame


def snapshot(frame: Any) -> Any:
    """The frame as it is now, whatever its owner does to it later. Under copy-on-write this is free."""
    if is_dask(frame):
        return frame.copy()
    return frame.copy(deep=pd.__version__.startswith("2.") and pd.options.mode.copy_on_write is not True)


class Header:
    """A frame's column labels, by the text that names them in a formula."""

    def __init__(self, frame: Any) -> None:
        self.labels: dict[str, Hashable] = {}
        self.repeated: set[str] = set()
        for label in frame.columns.tolist():
            if str(label) in self.labels:
                self.repeated.add(str(label))
            self.labels[str(label)] = label

    def label(self, name: str) -> Hashable:
        if name in self.repeated:
            raise DataError(f"the data has several columns named {name!r}; rename or drop all but one")
        if name not in self.labels:
            raise DataError(self.lacks(name))
        return self.labels[name]

    def lacks(self, name: str) -> str:
        """Say that there is no such column, and which there are."""
        folded = {known.strip().casefold(): known for known in self.labels}
        near = [folded[match] for match in get_close_matches(name.casefold()[:100], folded, cutoff=0.5)]
        shown = ", ".join(quote(known[:200]) for known in near or list(self.labels)[:8])
        advice = f"The nearest are: {shown}" if near else f"Its columns include: {shown}"
        if len(self.labels) == 1:
            advice = f"Its only column is {shown}; was the file read with the right separator and header?"
        return f"the data has no column {name!r}. {advice}"


class Source:
    """One pandas frame, whose columns are each read once."""

    def __init__(self, frame: pd.DataFrame, labels: Mapping[str, Hashable], number: int = 0) -> None:
        self.frame = frame
        self.labels = labels
        self.number = number
        self._values: dict[str, Value] = {}

    def __len__(self) -> int:
        return len(self.frame.index)

    def series(self, name: str) -> pd.Series:
        return self.frame[self.labels[name]]

    def value(self, name: str) -> Value:
        if name not in self._values:
            self._values[name] = read(self.series(name))
        return self._values[name]


@dataclass(frozen=True)
class Partitions:
    """Something for each partition: held, if the table is in memory, or else made afresh in each pass."""

    items: list[Any]
    lazy: Any = None  # the Dask frame whose partitions the items are
    steps: tuple[Callable[[Any], Any], ...] = ()

    @classmethod
    def of(cls, frame: Any, header: Header, names: Iterable[str]) -> "Partitions":
        """The sources from which the named columns can be read."""
        labels = {name: header.label(name) for name in names}
        if not is_dask(frame):
            return cls([Source(frame, labels)])
        import dask

        narrow = frame[list(labels.values()) or list(frame.columns[:1])].optimize()
        parts = enumerate(narrow.to_delayed(optimize_graph=False))
        return cls(
            [dask.delayed(partial(Source, labels=labels, number=i))(part) for i, part in parts], narrow
        )

    def then(self, step: Callable[[Any], Any]) -> "Partitions":
        if self.lazy is None:
            return Partitions([step(item) for item in self.items])
        return replace(self, steps=(*self.steps, step))

    def only(self, number: int) -> "Partitions":
        return replace(self, items=[self.items[number]])

    def gather(self, step: Callable[[Any], Any]) -> list[Any]:
        """The results of ``step``, in the order of the partitions, without those that are None."""
        results = (
            self.then(step).items if self.lazy is None else sys.modules["dask"].compute(*self._tasks(step))
        )
        return [result for result in results if result is not None]

    def total(self, step: Callable[[Any], Any]) -> Any:
        """The sum of the results of ``step`` that are not None."""
        if self.lazy is None:
            return add_up(self.gather(step))
        import dask

        tasks = self._tasks(step)
        while len(tasks) > 1:
            tasks = [dask.delayed(add_up)(tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)]
        return tasks[0].compute()

    def table(self, step: Callable[[Any], pd.DataFrame], columns: Sequence[Hashable]) -> Any:
        """The frames that ``step`` makes, as one. ``columns`` are theirs, and hold floats."""
        if self.lazy is None:
            return step(self.items[0])
        import dask.dataframe as dd

        meta = pd.DataFrame(index=self.lazy._meta.index, columns=columns, dtype=float)
        return dd.from_delayed(self._tasks(step), meta, self.lazy.divisions, verify_meta=False)

    def _tasks(self, step: Callable[[Any], Any]) -> list[Any]:
        # One task does all the steps, so that nothing as large as a partition waits between them.
        run = sys.modules["dask"].delayed(partial(_run, (*self.steps, step)), pure=False)
        return [run(item) for item in self.items]


def _run(steps: Sequence[Callable[[Any], Any]], item: Any) -> Any:
    for step in steps:
        item = step(item)
    return item


def add_up(items: Iterable[Any]) -> Any:
    """The sum of the items that are not None, or None."""
    rest = (item for item in items if item is not None)
    return reduce(operator.add, rest, next(rest, None))
