"""The rows that a fit is made from.

A `Sample` offers one operation: the sum of a function over its batches. Moments, Newton steps, standard errors and
folds are all such sums, so each works alike on a frame in memory and on the partitions of a Dask frame.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from eermstat.core.data.batch import Batch
from eermstat.core.data.columns import Index, Vector
from eermstat.core.data.projection import Projection

T = TypeVar("T")
MOST_CELLS_AT_HAND = 4_000_000  # 32 MB


class Sums(tuple):
    """Several totals that travel together, and add term by term."""

    def __add__(self, other: Any) -> "Sums":
        return Sums(map(add, self, other))


class BlockSource(Protocol):
    """Anything that can sum a function over its blocks of rows, in memory or on a cluster."""

    def reduce(self, fn: Callable[[Any], Any]) -> Any: ...


@dataclass(frozen=True)
class InMemory:
    """Batches kept in memory."""

    batches: list[Batch]

    def reduce(self, fn: Callable[[Batch], Any]) -> Any:
        return reduce(add, map(fn, self.batches))


@dataclass(frozen=True)
class Mapped:
    """The batches of a sample, each changed by a ``step``: in every pass, or if they are ``kept``, in the first."""

    sample: "Sample"
    step: Callable[[Batch], Batch]
    kept: bool = False

    @property
    def lazy(self) -> bool:
        return self.sample.lazy

    def reduce(self, fn: Callable[[Batch], Any]) -> Any:
        return self._held.reduce(fn) if self.kept else self.sample.sum(partial(_after, self.step, fn))

    @cached_property
    def _held(self) -> InMemory:
        return InMemory(self.sample.sum(lambda batch: [self.step(batch)]))


def _after(step: Callable[[Batch], Batch], fn: Callable[[Batch], Any], batch: Batch) -> Any:
    return fn(step(batch))


class Nesting(NamedTuple):
    """The known effects that lie within clusters: ``levels`` that were projected out, and ``columns`` of Z."""

    levels: int = 0
    columns: tuple[int, ...] = ()
    factors: tuple[int, ...] = ()  # those of a batch's factors that have these levels


@dataclass(frozen=True)
class Sample:
    """``count`` rows of a source, whose weights sum to ``weight``.

    ``emphasis`` gives a factor for each row's weight. A fold sets it to 0 or 1, and a bootstrap draw at random.
    ``attention`` has each row's `Batch.attention`, by position.
    ``completed`` has a `CompletedSignal` for each signal whose gaps were filled in.
    """

    source: BlockSource
    count: int
    weight: float
    n_groups: int | None = None
    emphasis: Callable[[Batch], Vector] | None = None
    ways: tuple[Index, ...] = ()  # with two-way clusters: each group's cluster, in each way
    copies: int = 0  # the cases beyond the first that rows with frequencies stand for
    projection: Projection = Projection()
    nesting: Nesting = Nesting()
    completed: tuple[Any, ...] = ()
    attention: Vector | None = None

    @property
    def plain(self) -> "Sample":
        """The rows as the design makes them: before any completion, and before the ``projection``."""
        return self

    @property
    def lazy(self) -> bool:
        """Whether the rows are those of a Dask frame."""
        return getattr(self.source, "lazy", False)

    @property
    def cases(self) -> int:
        """m, the number of observations."""
        return self.count + self.copies

    @property
    def depends_on_rows(self) -> bool:
        """Whether a share of the rows would have other columns, so that their moments cannot be subtracted."""
        return self.projection.depends_on_rows or bool(self.completed)

    def n_rated(self, user: int) -> int:
        """The cases that have a user's signal."""
        return next((each.model.n_rated for each in self.completed if each.signal.user == user), self.cases)

    def sum(self, fn: Callable[[Batch], T]) -> T:
        """One pass over the rows. ``fn`` may be sent to other processes, so it should hold only arrays."""
        emphasis = self.emphasis
        attention = self.attention

        def visit(block: Any) -> T:
            batch = Batch.of(block)
            if emphasis is not None:
                by = np.asarray(emphasis(batch), dtype=float)
                batch = replace(batch, weights=batch.weigh(by)).rows(np.flatnonzero(by))
            return fn(batch if attention is None else replace(batch, attention=batch.own(attention)))

        return self.source.reduce(visit)

    def fitted_by_effects(self, scores: Callable[[Batch], Vector]) -> Callable[[Batch], Any]:
        """For a batch: how far the effects that were projected out move each row, if its score grows by this."""
        return lambda batch: 0.0

    def emphasised(self, emphasis: Callable[[Batch], Vector]) -> "Sample":
        """The same rows under other weights: a fold, or a bootstrap draw."""
        sample = replace(self, emphasis=emphasis, attention=None)
        count, weight, cases = sample.sum(_size)
        return replace(sample, count=count, weight=weight, copies=cases - count)

    def attending(self, attention: Vector) -> "Sample":
        """The same rows, each with this much say in a conditional variance."""
        return replace(self, attention=attention)

    def without_features(self) -> "Sample":
        """For a pass that reads no feature: a source that makes its rows in each pass may leave their columns zero."""
        narrowed = getattr(self.source, "without_features", None)
        return self if narrowed is None or self.emphasis is not None else replace(self, source=narrowed())

    def at_hand(self, columns: int) -> "Sample":
        """For many passes: rows that are in memory, and not too many, are built into batches once and for all."""
        built = isinstance(self.source, InMemory) and self.emphasis is None
        return self if built or self.lazy or self.count * columns > MOST_CELLS_AT_HAND else self.held()

    def held(self, every: int = 1) -> "Sample":
        """One row in ``every``, copied into memory."""

        def copied(batch: Batch) -> list[Batch]:
            if every == 1:
                return [deepcopy(batch)]
            return [batch.rows(np.arange(-batch.start % every, len(batch), every))]

        held = InMemory(replace(self, attention=None).sum(copied))
        count, weight, cases = held.reduce(_size)
        return replace(self, source=held, count=count, weight=weight, emphasis=None, copies=cases - count)


def _size(batch: Batch) -> Sums:
    return Sums((len(batch), batch.total(batch.units()), batch.cases))
