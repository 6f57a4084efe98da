"""The rows that a fit is made from.

A `Sample` offers one operation: the sum of a function over its batches. Moments, Newton steps, standard errors and
folds are all such sums, so each works alike on a frame in memory and on the partitions of a Dask frame.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import zip_longest
from operator import add
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from eermstat.core.data.columns import Columns, Index, Indicator, Vector

T = TypeVar("T")
MOST_CELLS_AT_HAND = 4_000_000  # 32 MB


class Sums(tuple):
    """Several totals that travel together, and add term by term."""

    def __add__(self, other: Any) -> "Sums":
        return Sums(map(add, self, other))


@dataclass(frozen=True)
class Batch:
    """Some rows: the design's centred columns, and the plain response, offset, weights and cluster codes.

    Where some user did not rate every row of the sample, ``rated`` has an entry for each user: the mask of the rows
    that they rated, or None for a user who rated all.

    With an ``exposure``, every mean is over its units: a row's loss counts once, but the row adds its exposure to the
    total weight, and has that much say in a conditional variance.

    ``levels`` are the factors to be absorbed. Once they are, ``seen`` has each user's own columns, or None for ``z``.
    """

    z: Columns
    response: Vector
    offset: Vector | None
    weights: Vector | None
    groups: Index | None
    start: int
    chosen: Index | None = None  # of the block's rows, those that the batch holds, if not all
    rated: tuple[Vector | None, ...] = ()
    frequencies: Vector | None = None  # how many cases each row stands for; its weight is that of them all
    exposure: Vector | None = None
    levels: tuple[Indicator, ...] = ()
    seen: tuple[Columns | None, ...] = ()
    unswept: Columns | None = None  # what ``z`` was, where a family's errors have changed it

    @classmethod
    def of(cls, block: Any) -> "Batch":
        """The batch for a block of `eermstat.formula`, which has the same fields."""
        if isinstance(block, Batch):
            return block
        z = Columns(block.dense, tuple(Indicator(*part) for part in block.indicators))
        return cls(
            z,
            block.response,
            block.offset,
            block.weights,
            block.groups,
            block.start,
            rated=block.rated,
            frequencies=block.frequencies,
            exposure=block.exposure,
            levels=tuple(Indicator(*part) for part in block.levels),
        )

    def __len__(self) -> int:
        return self.z.dense.shape[1]

    def weigh(self, values: Vector) -> Vector:
        return values if self.weights is None else values * self.weights

    def units(self) -> Any:
        """Each row's exposure; or the number 1."""
        return 1.0 if self.exposure is None else self.exposure

    @property
    def unit_weights(self) -> Vector | None:
        """What each row adds to the sample's weight, where None stands for ones."""
        return self.weights if self.exposure is None else self.weigh(self.exposure)

    @property
    def cases(self) -> int:
        return len(self) if self.frequencies is None else int(self.frequencies.sum())

    @property
    def each_weight(self) -> Any:
        """The weight of one of the cases that a row stands for."""
        return self.weigh(1.0 if self.frequencies is None else 1 / self.frequencies)  # type: ignore[arg-type]

    @property
    def positions(self) -> Index:
        """Of the batch's rows, among those of the sample."""
        return self.start + (np.arange(len(self)) if self.chosen is None else self.chosen)

    def own(self, values: Vector) -> Vector:
        """This batch's share of a vector that has one value for each row of the sample."""
        return values[self.start :][slice(len(self)) if self.chosen is None else self.chosen]

    def rows(self, which: Index) -> "Batch":
        def some(values: Any) -> Any:
            return values if values is None else values[which]

        vectors = ("response", "offset", "weights", "groups", "frequencies", "exposure")
        return replace(
            self,
            z=self.z.rows(which),
            chosen=which if self.chosen is None else self.chosen[which],
            rated=tuple(map(some, self.rated)),
            levels=tuple(part._replace(codes=part.codes[which]) for part in self.levels),
            seen=tuple(z and z.rows(which) for z in self.seen),
            unswept=self.unswept and self.unswept.rows(which),
            **{name: some(getattr(self, name)) for name in vectors},
        )

    def rated_by(self, user: int) -> Vector | None:
        return self.rated[user] if self.rated else None

    def columns_of(self, user: int) -> Columns:
        """In plain rows, the levels of all absorbed factors follow the columns."""
        if self.seen:
            return self.seen[user] or self.z
        return Columns(self.z.dense, self.levels) if self.levels else self.z

    def users_apart(self) -> list[bool]:
        """For each user, whether they have rows or columns of their own; empty if that cannot be."""
        return [rated is not None or z is not None for rated, z in zip_longest(self.rated, self.seen)]

    def seen_by(self, user: int) -> "Batch":
        """The rows that make one user's conditional variance."""
        rated, rows = (
            self.rated_by(user),
            replace(
                self,
                z=self.columns_of(user),
                rated=(),
                seen=(),
                unswept=None,
                weights=self.unit_weights,
                exposure=None,
            ),
        )
        return rows if rated is None else rows.rows(np.flatnonzero(rated))


class BlockSource(Protocol):
    """Anything that can sum a function over its blocks of rows, in memory or on a cluster."""

    def reduce(self, fn: Callable[[Any], Any]) -> Any: ...


@dataclass(frozen=True)
class InMemory:
    """Batches kept in memory."""

    batches: list[Batch]

    def reduce(self, fn: Callable[[Batch], Any]) -> Any:
        return reduce(add, map(fn, self.batches))


class Nesting(NamedTuple):
    """The known effects that lie within clusters: how many absorbed ``levels``, and which ``columns`` of Z."""

    levels: int = 0
    columns: tuple[int, ...] = ()


@dataclass(frozen=True)
class Sample:
    """``count`` rows of a source, whose weights sum to ``weight``.

    ``emphasis`` gives a factor for each row's weight. A fold sets it to 0 or 1, and a bootstrap draw at random.
    """

    source: BlockSource
    count: int
    weight: float
    n_groups: int | None = None
    emphasis: Callable[[Batch], Vector] | None = None
    ways: tuple[Index, ...] = ()  # with two-way clusters: each group's cluster, in each way
    copies: int = 0  # the cases beyond the first that rows with frequencies stand for
    absorption: Any = None  # an `Absorption`, if large factors were taken out of the source's columns
    nesting: Nesting = Nesting()

    @property
    def plain(self) -> "Sample":
        """The rows before any factor was absorbed."""
        return self.absorption.plain if self.absorption else self

    @property
    def absorbed(self) -> int:
        """The number of known effects that have no column."""
        return self.absorption.rank if self.absorption else 0

    @property
    def cases(self) -> int:
        """m, the number of observations."""
        return self.count + self.copies

    def sum(self, fn: Callable[[Batch], T]) -> T:
        """One pass over the rows. ``fn`` may be sent to other processes, so it should hold only arrays."""
        emphasis = self.emphasis

        def visit(block: Any) -> T:
            batch = Batch.of(block)
            if emphasis is not None:
                by = np.asarray(emphasis(batch), dtype=float)
                batch = replace(batch, weights=batch.weigh(by)).rows(np.flatnonzero(by))
            return fn(batch)

        return self.source.reduce(visit)

    def emphasised(self, emphasis: Callable[[Batch], Vector]) -> "Sample":
        """The same rows under other weights: a fold, or a bootstrap draw."""
        if self.absorption:
            return self.absorption.of(self.plain.emphasised(emphasis))
        sample = replace(self, emphasis=emphasis)
        count, weight, cases = sample.sum(_size)
        return replace(sample, count=count, weight=weight, copies=cases - count)

    def at_hand(self, columns: int) -> "Sample":
        """For many passes: rows that are in memory, and not too many, are built into batches once and for all."""
        built = isinstance(self.source, InMemory) and self.emphasis is None
        lazy = self.absorption or getattr(self.source, "lazy", False)
        return self if built or lazy or self.count * columns > MOST_CELLS_AT_HAND else self.held()

    def held(self, every: int = 1) -> "Sample":
        """One row in ``every``, copied into memory."""
        held = InMemory(
            self.sum(lambda batch: [batch.rows(np.arange(-batch.start % every, len(batch), every))])
        )
        count, weight, cases = held.reduce(_size)
        return replace(self, source=held, count=count, weight=weight, emphasis=None, copies=cases - count)


def _size(batch: Batch) -> Sums:
    return Sums((len(batch), float(batch.weigh(np.ones(len(batch)) * batch.units()).sum()), batch.cases))
