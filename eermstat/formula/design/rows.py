"""The used rows of a table, and passes over their blocks."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.formula.design.blocks import Block, BlockBuilder
from eermstat.formula.evaluate.model_frame import FrameSpec, ModelFrame, model_frame
from eermstat.formula.table.partitions import Partition, Partitions, add_up
from eermstat.inputs.frames import Header


class PartitionCounts(NamedTuple):
    """What one partition adds to the totals."""

    number: int
    used: int
    dropped: Counter[str]
    weight: float
    groups: pd.Index | None

    @classmethod
    def of(cls, frame: ModelFrame) -> "PartitionCounts":
        weight = frame.count if frame.weights is None else float(frame.weights.sum())
        return cls(frame.number, frame.count, frame.dropped, weight, frame.group_labels)


class RowCounts:
    """The totals over all partitions. Groups are numbered in the order in which they first appear."""

    def __init__(self, tallies: Sequence[PartitionCounts]) -> None:
        counts = [tally.used for tally in tallies]
        self.count = sum(counts)
        self.starts = dict(zip((tally.number for tally in tallies), accumulate(counts, initial=0)))
        self.dropped = dict(sum((tally.dropped for tally in tallies), Counter()))
        self.mean_weight = sum(tally.weight for tally in tallies) / self.count if self.count else 1.0
        first, *rest = [tally.groups for tally in tallies if tally.groups is not None] or [None]
        self.groups = first.append(rest).unique() if first is not None and rest else first


class Rows:
    """The rows of one table that a design can use.

    Attributes
    ----------
    mean_weight : float
        The mean of the weights, times any trials, before they were rescaled.
    n_groups : int or None
    lazy : bool
        Whether the table is a Dask frame.
    data : DataFrame
        The whole table, as it was when it was read.
    """

    def __init__(
        self,
        data: Any,
        request: FrameSpec,
        frames: Partitions,
        census: RowCounts | None,
        filler: BlockBuilder,
    ) -> None:
        self.data, self._request, self._frames, self._counted = data, request, frames, census
        self.lazy = frames.lazy is not None
        self.n_groups = None if census is None or census.groups is None else len(census.groups)
        self.mean_weight = filler.mean_weight
        self._blocks: Callable[[ModelFrame], Iterable[Block]] = filler.blocks
        if not self.lazy and self.count <= filler.block_rows:
            self._blocks = partial(_kept, list(filler.blocks(frames.items[0])))

    def __repr__(self) -> str:
        return f"<Rows: {self.count:,} used, {sum(self.dropped.values()):,} dropped>"

    @property
    def count(self) -> int:
        """The number of used rows."""
        return self._census().count

    @property
    def dropped(self) -> dict[str, int]:
        """The number of other rows, by reason."""
        return self._census().dropped

    def _census(self) -> RowCounts:
        self._counted = self._counted or RowCounts(self._frames.gather(PartitionCounts.of))
        return self._counted

    def reduce(self, function: Callable[[Block], Any]) -> Any:
        """The sum of ``function(block)`` over all blocks, or None if there are no rows."""
        return self._frames.total(partial(_reduce, self._blocks, function))

    def collect(
        self, function: Callable[[Block], Any], columns: Sequence[Hashable], pad: bool = False
    ) -> Any:
        """A frame on the user's index, from the arrays of shape (rows, columns) that ``function`` gives.

        With ``pad`` it has all rows, and NaN in the skipped ones. It is lazy if the table is.
        """
        return self._frames.table(partial(_collect, self._blocks, function, columns, pad), columns)

    def frame(self, columns: Sequence[Hashable]) -> Any:
        """The user's own columns, in the used rows."""
        if not self.lazy:
            return _select(self.data, self._frames.items[0], list(columns))
        labels = Header(self.data).labels
        step = partial(_select_afresh, self._request, labels, list(columns))
        return self.data.map_partitions(step, meta=self.data._meta[list(columns)])


def _kept(blocks: list[Block], frame: ModelFrame) -> list[Block]:
    return blocks


def _reduce(
    blocks: Callable[..., Iterable[Block]], function: Callable[[Block], Any], frame: ModelFrame
) -> Any:
    return add_up(map(function, blocks(frame)))


def _collect(
    blocks: Callable[..., Iterable[Block]],
    function: Callable[[Block], Any],
    columns: Sequence[Hashable],
    pad: bool,
    frame: ModelFrame,
) -> pd.DataFrame:
    scatter = frame.used if pad else None
    index = frame.index if pad or frame.used is None else frame.index[frame.used]
    shape = (len(columns), len(index))
    result = np.empty(shape) if scatter is None else np.full(shape, np.nan)
    first = 0
    for block in blocks(frame):
        span = slice(first, first := first + block.dense.shape[1])
        result[:, span if scatter is None else scatter[span]] = np.transpose(function(block))
    return pd.DataFrame(result.T, index=index.view(), columns=columns, copy=False)


def _select(data: pd.DataFrame, frame: ModelFrame, columns: list[Hashable]) -> pd.DataFrame:
    return data[columns] if frame.used is None else data[columns].iloc[frame.used]


def _select_afresh(
    request: FrameSpec, labels: Any, columns: list[Hashable], data: pd.DataFrame
) -> pd.DataFrame:
    return _select(data, model_frame(request, Partition(data, labels)), columns)
