"""The user's table as a list of pandas frames: one if it is in memory, and one for each Dask partition.

All work on rows is a function of one partition. `Partitions` applies such functions and collects their results,
so that no other file needs to know whether the table is lazy.
"""

import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import pandas as pd

from eermstat.inputs.frames import Header, is_dask
from eermstat.inputs.values import Value, read
from eermstat.progress import start_pass

_FAN_IN = 4  # results that one task adds up; each may be a p-by-p matrix, so few are held at once


@dataclass(frozen=True, eq=False)
class Partition:
    """One pandas frame, whose columns are each read once. ``labels`` gives the label for each name."""

    frame: pd.DataFrame
    labels: Mapping[str, Hashable]
    number: int = 0
    _values: dict[str, Value] = field(default_factory=dict)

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
    """An item for each partition: at first a `Partition`, and then what `then` has made of it.

    In memory a step runs at once and its result is kept. On Dask the ``steps`` wait, and run again in each
    pass, so that the table is never held whole.
    """

    items: list[Any]
    lazy: Any = None  # the Dask frame whose partitions the items are
    labels: Mapping[str, Hashable] = field(default_factory=dict)
    steps: tuple[Callable[[Any], Any], ...] = ()

    @classmethod
    def of(cls, frame: Any, header: Header, names: Iterable[str]) -> "Partitions":
        """The partitions of a table, from which the named columns can be read."""
        labels = {name: header.label(name) for name in names}
        if not is_dask(frame):
            return cls([Partition(frame, labels)])
        from dask import delayed

        if any(frame[label].cat.known for label, dtype in frame.dtypes.items() if dtype == "category"):
            # Dask's optimiser fails to select columns through categorize(), so keep it from trying.
            frame = frame.map_partitions(pd.DataFrame.copy, deep=False)
        narrow = frame[list(labels.values()) or list(frame.columns[:1])]
        parts = enumerate(narrow.optimize().to_delayed(optimize_graph=False))
        return cls(
            [delayed(partial(Partition, labels=labels, number=i))(part) for i, part in parts], narrow, labels
        )

    def then(self, step: Callable[[Any], Any]) -> "Partitions":
        """What ``step`` makes of each item."""
        if self.lazy is None:
            return Partitions([step(item) for item in self.items])
        return replace(self, steps=(*self.steps, step))

    def only(self, number: int) -> "Partitions":
        return replace(self, items=[self.items[number]])

    def gather(self, step: Callable[[Any], Any]) -> list[Any]:
        """One pass: the results of ``step``, in the order of the partitions, without those that are None."""
        if self.lazy is None:
            return [result for result in map(step, self.items) if result is not None]
        return [result for result in self._compute(self._tasks(step)) if result is not None]

    def total(self, step: Callable[[Any], Any]) -> Any:
        """One pass: the sum of the results of ``step`` that are not None."""
        if self.lazy is None:
            return add_up(self.gather(step))
        from dask import delayed

        tasks = self._tasks(step)
        while len(tasks) > 1:
            tasks = [delayed(add_up)(tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)]
        return self._compute(tasks)[0]

    def table(self, step: Callable[[Any], pd.DataFrame], columns: Sequence[Hashable]) -> Any:
        """The frames that ``step`` makes, as one frame, lazy if the table is. Their ``columns`` hold floats."""
        if self.lazy is None:
            return step(self.items[0])
        from dask.dataframe.utils import make_meta

        labels, steps = self.labels, (*self.steps, step)

        def run(part: pd.DataFrame, partition_info: Any = None) -> pd.DataFrame:
            return _run(steps, Partition(part, labels, partition_info["number"]))

        # Dask lines up by position only what is mapped from one frame. Anything else it joins on the index,
        # which repeats in a frame that was read from several files.
        meta = pd.DataFrame(index=make_meta(self.lazy).index, columns=columns, dtype=float)
        return self.lazy.map_partitions(run, meta=meta, enforce_metadata=False)

    def _compute(self, tasks: list[Any]) -> tuple[Any, ...]:
        from dask import compute
        from dask.callbacks import Callback

        reach = start_pass(len(self.items), "partitions")
        if reach is None:
            return compute(*tasks)

        def report(key: Any, result: Any, graph: Any, state: dict[str, Any], worker: Any) -> None:
            all_tasks = sum(len(state[stage]) for stage in ("waiting", "ready", "running", "finished"))
            reach(len(self.items) * len(state["finished"]) // all_tasks)

        with Callback(posttask=report):
            return compute(*tasks)

    def _tasks(self, step: Callable[[Any], Any]) -> list[Any]:
        from dask import delayed

        # One task does all the steps, so that nothing as large as a partition waits between them.
        return list(map(delayed(partial(_run, (*self.steps, step)), pure=False), self.items))


def _run(steps: Sequence[Callable[[Any], Any]], item: Any) -> Any:
    for step in steps:
        item = step(item)
    return item


def add_up(items: Iterable[Any]) -> Any:
    """The sum of the items that are not None, or None."""
    rest = (item for item in items if item is not None)
    return reduce(operator.add, rest, next(rest, None))
