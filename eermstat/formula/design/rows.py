"""The rows of a table that a design can use, and passes over them in blocks."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.formula.design.blocks import Block, BlockBuilder
from eermstat.formula.design.nesting import ClusterRanges
from eermstat.formula.evaluate.model_frame import FrameSpec, ModelFrame
from eermstat.formula.table.partitions import Partition, Partitions, add_up
from eermstat.inputs.frames import Header
from eermstat.inputs.screening import screen_labels
from eermstat.progress import start_pass

BlocksOf = Callable[[ModelFrame], Iterable[Block]]
_CHECKED: ContextVar[list[Any] | None] = ContextVar("the tables that this call has checked", default=None)


class PartitionCounts(NamedTuple):
    """What one partition adds to the `RowCounts`."""

    used: int
    dropped: Counter[str]
    weight: float
    groups: pd.Index | None
    cases: int
    rated: list[int]
    gaps: Counter[int]

    @classmethod
    def of(cls, frame: ModelFrame) -> "PartitionCounts":
        factors = [each for each in (frame.weights, frame.exposure) if each is not None]
        weight = float(np.prod(factors, axis=0).sum()) if factors else frame.count
        cases = frame.count if frame.frequencies is None else int(frame.frequencies.sum())
        rated = [frame.count if mask is None else int(mask.sum()) for mask in frame.rated]
        return cls(frame.count, frame.dropped, weight, frame.group_labels, cases, rated, frame.gaps)


@dataclass(frozen=True)
class RowCounts:
    """Totals over all partitions.

    ``starts`` gives the number of used rows before each partition, and ``groups`` has the labels of the groups
    in the order in which they first appear. ``rated`` counts each user's rated rows, where gaps in a signal drop none,
    and ``gaps`` the cases in which each variable is missing.
    """

    count: int
    starts: list[int]
    dropped: dict[str, int]
    mean_weight: float
    groups: pd.Index | None
    cases: int
    rated: list[int]
    gaps: Counter[int]

    @classmethod
    def of(cls, parts: Sequence[PartitionCounts]) -> "RowCounts":
        *starts, count = accumulate((part.used for part in parts), initial=0)
        dropped = dict(sum((part.dropped for part in parts), Counter()))
        labels = [part.groups for part in parts if part.groups is not None]
        if len({each.dtype for each in labels}) > 1:  # pandas would join unlike integers as floats
            labels = [each.astype(object) for each in labels]
        groups = labels[0].append(labels[1:]).unique() if len(labels) > 1 else next(iter(labels), None)
        for distinct in () if groups is None else getattr(groups, "levels", [groups]):
            screen_labels("groups", distinct)
        mean_weight = sum(part.weight for part in parts) / count if count else 1.0
        rated = list(map(sum, zip(*(part.rated for part in parts if part.used))))
        cases = sum(part.cases for part in parts)
        gaps: Counter[int] = sum((part.gaps for part in parts), Counter())
        return cls(count, starts, dropped, mean_weight, groups, cases, rated, gaps)


class Rows:
    """The rows of one table that a design can use.

    Attributes
    ----------
    mean_weight : float
        The mean of the weights, times any trials or exposure, before they were rescaled.
    n_groups : int or None
    ways : tuple of ndarray
        For two-way clusters, whose groups are the pairs of labels that occur: each group's cluster, in each way.
    lazy : bool
        Whether the table is a Dask frame.
    data : DataFrame
        The whole table, as it was when it was read.
    """

    def __init__(
        self, data: Any, spec: FrameSpec, frames: Partitions, counts: RowCounts | None, builder: BlockBuilder
    ) -> None:
        self.data, self._spec, self._frames, self._counts = data, spec, frames, counts
        self.lazy = frames.lazy is not None
        self.n_groups = None if counts is None or counts.groups is None else len(counts.groups)
        self.ways = tuple(pd.factorize(codes)[0] for codes in getattr(counts and counts.groups, "codes", ()))
        self.mean_weight = builder.mean_weight
        self._builder = builder
        self._blocks: BlocksOf = builder.blocks
        if self.lazy:
            return
        if self.count <= builder.block_rows:  # a single block is built once, and kept
            self._blocks = partial(_kept, deepcopy(list(builder.blocks(frames.items[0]))))
        elif counts is not None:
            self._blocks = partial(_watched, builder.blocks, {})

    def __repr__(self) -> str:
        return f"<Rows: {self.count:,} used, {sum(self.dropped.values()):,} dropped>"

    @property
    def count(self) -> int:
        """The number of used rows."""
        return self._counted().count

    @property
    def cases(self) -> int:
        """The number of observations that they stand for, which is `count` unless they have frequencies."""
        return self._counted().cases

    @property
    def dropped(self) -> dict[str, int]:
        """The number of other rows, by reason."""
        return self._counted().dropped

    @property
    def gaps(self) -> Counter[int]:
        """For each variable whose gaps drop no row, the used cases in which it has one."""
        return self._counted().gaps

    @property
    def has_signals(self) -> bool:
        """Whether any used row has some user's signal."""
        return any(self._counted().rated or [self.count])

    def _counted(self) -> RowCounts:
        self._counts = self._counts or RowCounts.of(self._frames.gather(PartitionCounts.of))
        return self._counts

    def reduce(self, function: Callable[[Block], Any]) -> Any:
        """The sum of ``function(block)`` over all blocks, or None if there are no rows."""
        return self._frames.total(partial(_reduce, self._blocks, function))

    def without_features(self) -> "Rows":
        """The same rows, for a pass that reads no feature. Their columns are then zero."""
        found = copy(self)
        found._blocks = self._builder.blocks_without_features
        return found

    def reduce_partitions(self, function: Callable[[Partition, ModelFrame], Any]) -> Any:
        """The sum of a function of each partition that has used rows, and of its model frame."""
        spec, steps = self._spec, self._frames.steps
        if self.lazy:
            return replace(self._frames, steps=()).total(partial(_with_frame, steps, function))
        return function(
            Partitions.of(self.data, Header(self.data), spec.columns()).items[0], self._frames.items[0]
        )

    def collect(
        self, function: Callable[[Block], Any], columns: Sequence[Hashable], pad: bool = False
    ) -> Any:
        """A frame on the user's index, from the arrays of shape (rows, columns) that ``function`` gives.

        With ``pad`` it has all rows, and NaN in the dropped ones. It is lazy if the table is.
        """
        return self._frames.table(partial(_collect, self._blocks, function, columns, pad), columns)

    def levels_within_groups(self, factors: Sequence[int], shape: Sequence[int]) -> int:
        """The number of levels of these crossed variables, if they are nested in the clusters; and otherwise 0."""
        return self._frames.total(partial(ClusterRanges.of, factors, shape, self.ways)).nested_levels()

    def values(self) -> tuple[dict[int, np.ndarray], np.ndarray | None, pd.Index]:
        """The used rows of a table in memory: each variable's numbers or codes, the weights, and the index."""
        frame = self._frames.items[0]
        if frame.used is None:
            return frame.values, frame.weights, frame.index
        values = {number: value[..., frame.used] for number, value in frame.values.items()}
        return values, frame.weights, frame.index[frame.used]

    def frame(self, columns: Sequence[Hashable]) -> Any:
        """The user's own columns, in the used rows."""
        columns = list(columns)
        if not self.lazy:
            return _select(self.data, self._frames.items[0], columns)
        from dask.dataframe.utils import make_meta

        spec, labels = self._spec, Header(self.data).labels
        return self.data.map_partitions(
            lambda part: _select(part, spec.evaluate(Partition(part, labels)), columns),
            meta=make_meta(self.data)[columns],
        )


def _kept(blocks: list[Block], frame: ModelFrame) -> list[Block]:
    return blocks


@contextmanager
def checking_once() -> Iterator[None]:
    """For a call of several passes, between which no owner can write to a table: only the first one checks it."""
    token = _CHECKED.set([])
    try:
        yield
    finally:
        _CHECKED.reset(token)


def _watched(blocks: BlocksOf, checksums: dict[int, int], frame: ModelFrame) -> Iterator[Block]:
    """The blocks of a large table, counted on the progress bar, and checked against those of the first pass.

    Its columns are read where they lie, which may be in an array that its owner can still write to.
    """
    reach = start_pass(frame.count, "rows")
    checked = _CHECKED.get()
    is_checked = any(each is frame for each in checked or ())
    for block in blocks(frame):
        if not is_checked and checksums.setdefault(block.start, checksum := block.checksum()) != checksum:
            raise DataError(
                "the data changed after the model was made, through an array that shares its memory. "
                "Make the model again, or make it from data.copy()."
            )
        yield block
        if reach is not None:
            reach(block.start + block.dense.shape[1])
    if checked is not None and not is_checked:
        checked.append(frame)


def _with_frame(
    steps: Sequence[Any], function: Callable[[Partition, ModelFrame], Any], partition: Partition
) -> Any:
    frame: Any = reduce(lambda item, step: step(item), steps, partition)
    return function(partition, frame) if frame.count else None


def _reduce(blocks: BlocksOf, function: Callable[[Block], Any], frame: ModelFrame) -> Any:
    return add_up(map(function, blocks(frame)))


def _collect(blocks: BlocksOf, function: Any, columns: Any, pad: bool, frame: ModelFrame) -> pd.DataFrame:
    places = frame.used if pad else None  # where the used rows go, unless they fill the result
    index = frame.index if pad or frame.used is None else frame.index[frame.used]
    shape = (len(columns), len(index))
    result = np.empty(shape) if places is None else np.full(shape, np.nan)
    first = 0
    for block in blocks(frame):
        span = slice(first, first + block.dense.shape[1])
        result[:, span if places is None else places[span]] = np.transpose(function(block))
        first = span.stop
    return pd.DataFrame(result.T, index=index.view(), columns=columns, copy=False)


def _select(data: pd.DataFrame, frame: ModelFrame, columns: list[Hashable]) -> pd.DataFrame:
    return data[columns] if frame.used is None else data[columns].iloc[frame.used]
