"""The user's table as a list of pandas frames: one if it is in memory, and one for each Dask partition."""

import operator
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import pandas as pd

from eermstat.inputs.frames import Header, is_dask
from eermstat.inputs.values import Value, read

_FAN_IN = 4


class Partition:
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
            return cls([Partition(frame, labels)])
        import dask

        narrow = frame[list(labels.values()) or list(frame.columns[:1])].optimize()
        parts = enumerate(narrow.to_delayed(optimize_graph=False))
        return cls(
            [dask.delayed(partial(Partition, labels=labels, number=i))(part) for i, part in parts], narrow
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
