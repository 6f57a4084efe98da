"""Blocks of the design matrix, filled from a model frame a few thousand rows at a time.

The whole matrix is never held. One buffer, small enough for the processor's cache, is filled again for each block.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from zlib import crc32

import numpy as np

from eermstat.formula.design.layout import Indicators, Piece, Recipe
from eermstat.formula.evaluate.model_frame import ModelFrame

_BLOCK_CELLS = 500_000  # 4 MB
_SAMPLED = 509  # one row in so many enters a checksum with its position, since a sum ignores order
_FEWEST_ROWS, _MOST_ROWS = 2_056, 32_008  # not powers of two, whose columns would collide in the cache


@dataclass(frozen=True, slots=True)
class Block:
    """Some used rows of the design. Its arrays are read-only, and valid until the next block is made.

    Attributes
    ----------
    dense : ndarray of shape (dense columns, rows)
        The dense columns, less their centres.
    indicators : tuple of (codes, values, width)
        For each set of ``width`` indicator columns, the column of each row (``width`` for none), and the
        value there (None for ones).
    response, offset : ndarray or None
        Not centred. A survival response has four columns: the time, the event, the stratum's code, and the time of
        entry, which is -1 if the formula gives none.
    weights : ndarray or None
        With mean 1 over all used rows; where there is an ``exposure``, their products with it have.
    groups : ndarray or None
        Codes that mean the same in all blocks.
    start : int
        The position of the first row among all used rows; in rows read only to predict, among those of its
        partition.
    frequencies : ndarray or None
        How many cases each row stands for. They are part of its weight too.
    rated : tuple
        Each user's mask, or None if they rated all. It is empty where gaps in a signal drop the row.
        In the rows that a user did not rate, their signal's columns hold finite numbers of no meaning.
    exposure : ndarray or None
    levels : tuple
        The absorbed factors, in the form of ``indicators``. The known ones are then the ``indicators`` too.
    """

    dense: np.ndarray
    indicators: tuple[tuple[np.ndarray, np.ndarray | None, int], ...]
    response: np.ndarray | None
    offset: np.ndarray | None
    weights: np.ndarray | None
    groups: np.ndarray | None
    start: int
    rated: tuple[np.ndarray | None, ...] = ()
    frequencies: np.ndarray | None = None
    exposure: np.ndarray | None = None
    levels: tuple[tuple[np.ndarray, None, int], ...] = ()

    def checksum(self) -> int:
        """A number that changes if any cell does, or if rows are shuffled."""
        arrays = [self.dense, self.weights, self.exposure, *(values for _, values, _ in self.indicators)]
        bits = [x.view(np.uint64) for x in arrays if x is not None]
        return sum(int(x.sum()) + crc32(x[..., ::_SAMPLED].tobytes()) for x in bits)


class _Window:
    """The rows of one block. Each variable's values in them are fetched once."""

    def __init__(self, frame: ModelFrame, span: slice) -> None:
        self.values = frame.values
        self.rows = span if frame.used is None else frame.used[span]
        self.fetched: dict[int, np.ndarray] = {}

    def has(self, recipe: Recipe) -> bool:
        return all(variable in self.values for variable, _ in recipe)

    def variable(self, number: int) -> np.ndarray:
        if number not in self.fetched:
            value = self.values[number]
            self.fetched[number] = value[self.rows] if value.ndim == 1 else value[:, self.rows]
        return self.fetched[number]

    def piece(self, piece: Piece) -> np.ndarray:
        number, pick = piece
        value = self.variable(number)
        if pick is None:
            return value
        if value.ndim > 1:
            return value[pick]
        return value == pick if isinstance(pick, int) else np.array(pick).take(value)

    def product(self, recipe: Recipe) -> np.ndarray:
        result = self.piece(recipe[0]).astype(float, copy=False)
        for piece in recipe[1:]:
            result = result * self.piece(piece)
        return result

    def indicators(self, spec: Indicators, size: int) -> tuple[np.ndarray, np.ndarray | None, int]:
        if not self.has((*spec.scale, *((number, 0) for number in spec.factors))):
            return np.full(size, spec.width, np.intp), None, spec.width
        cells = self.variable(spec.factors[0]).astype(np.intp)
        for number, levels in zip(spec.factors[1:], spec.table.shape[1:]):
            cells *= levels
            cells += self.variable(number)
        values = np.nan_to_num(self.product(spec.scale)) if spec.scale else None
        return spec.table.take(cells, mode="clip"), values, spec.width  # a gap's code is negative


@dataclass(frozen=True)
class BlockBuilder:
    """Makes the blocks of model frames. Columns whose variables a frame lacks are zero.

    The first five fields are the design's, and the last two are from the `RowCounts` of the table.
    """

    dense: list[Recipe]
    indicators: list[Indicators]
    centre: np.ndarray
    response: int | None
    offset: int | None
    mean_weight: float
    starts: list[int] | None
    survival: tuple[int, ...] = ()  # as in `Response`
    entry: int | None = None
    levels: Sequence[Indicators] = ()  # the absorbed factors, of which the first ``fixed`` are known
    fixed: int = 0

    @property
    def block_rows(self) -> int:
        """The rows in a block: an odd multiple of 8, for the same reason as the two limits.

        A sum over absorbed levels costs as much as the levels are many, so a block has no fewer rows.
        """
        usual = min(max(_BLOCK_CELLS // len(self.dense) // 16 * 16 + 8, _FEWEST_ROWS), _MOST_ROWS)
        return max(usual, sum(spec.width for spec in self.levels) // 16 * 16 + 8)

    def blocks(self, frame: ModelFrame) -> Iterator[Block]:
        count, step = frame.count, self.block_rows
        centres = self.centre.tolist()
        buffer = np.empty(len(self.dense) * min(step, count))
        wanted = [j for j, recipe in enumerate(self.dense) if j and all(v in frame.values for v, _ in recipe)]
        dense: Any = None
        for first in range(0, count, step):
            size = min(step, count - first)
            if dense is None or size < step:  # the first block, or a shorter last one
                dense = buffer[: len(self.dense) * size].reshape(-1, size)
                dense[0] = 1.0
                if len(wanted) < len(dense) - 1:
                    dense[1:] = 0.0
            span = slice(first, first + size)
            window = _Window(frame, span)
            for j in wanted:
                np.subtract(window.product(self.dense[j]), centres[j], out=dense[j])
                if frame.gaps and any(variable in frame.gaps for variable, _ in self.dense[j]):
                    np.nan_to_num(dense[j], copy=False)
            levels: Any = tuple(window.indicators(spec, size) for spec in self.levels)
            yield Block(
                dense,
                tuple(window.indicators(spec, size) for spec in self.indicators) + levels[: self.fixed],
                self._response(window),
                None if self.offset is None else window.product(self.dense[self.offset]),
                self._weights(frame, span, size),
                None if frame.groups is None else frame.groups[span].astype(np.intp),
                first + (self.starts[frame.number] if self.starts else 0),
                frequencies=None if frame.frequencies is None else frame.frequencies[span],
                rated=tuple(mask if mask is None else mask[span] for mask in frame.rated),
                exposure=None if frame.exposure is None else frame.exposure[span],
                levels=levels,
            )

    def blocks_without_features(self, frame: ModelFrame) -> Iterator[Block]:
        """The same blocks with only the constant, the response and the offset, which cost far less to make."""
        columns = (column for column in (self.response, self.offset) if column is not None)
        needed = {
            *(number for column in columns for number, _ in self.dense[column]),
            *self.survival,
            self.entry,
        }
        return self.blocks(
            replace(frame, values={n: value for n, value in frame.values.items() if n in needed})
        )

    def _weights(self, frame: ModelFrame, span: slice, size: int) -> np.ndarray | None:
        if frame.weights is None:
            return None if frame.exposure is None else np.full(size, 1 / self.mean_weight)
        return frame.weights[span] / self.mean_weight

    def _response(self, window: _Window) -> np.ndarray | None:
        if self.response is None:
            return None
        values = window.product(self.dense[self.response])
        if not self.survival:
            return values
        event, *stratum = map(window.variable, self.survival)
        start = np.full(len(event), -1.0) if self.entry is None else window.variable(self.entry)
        return np.column_stack([values, event, *(stratum or [np.zeros(len(event))]), start])


def first_means(dense: list[Recipe], frame: ModelFrame) -> np.ndarray:
    """The mean of each dense column over a few rows; exactly its value if it is constant there."""
    window = _Window(frame, slice(None))
    head = np.array([window.product(recipe) for recipe in dense[1:]])
    # A signal may have gaps, which fmax and fmin pass over.
    counts = len(head.T) - np.isnan(head).sum(axis=1)
    top = np.where(counts, np.fmax.reduce(head, axis=1), 0.0)
    means = top + np.fmin(head - top[:, None], 0.0).sum(axis=1) / np.maximum(counts, 1)
    return np.concatenate([[0.0], means])
