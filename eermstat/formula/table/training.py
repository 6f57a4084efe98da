"""The non-missing values of one argument of a transform, over all partitions, for the transform to learn from.

``scale(x)`` asks for their mean, ``bs(x)`` for quantiles, and ``relevel(g)`` for levels. Each answer takes a pass
or a few, brings back far less than the values themselves, and is the same however the rows are partitioned.
A row with a frequency counts as that many rows.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from eermstat.errors import DataError
from eermstat.formula.table.partitions import Partition, Partitions
from eermstat.formula.table.survey import Survey, merge_levels
from eermstat.formula.table.undefined import Evaluated, refuse_undefined
from eermstat.inputs.levels import Level
from eermstat.inputs.screening import MAX_LEVELS, check_level_count
from eermstat.inputs.times import is_time, is_zoned
from eermstat.inputs.values import Factor, Value, categorical, gaps, numeric, take

_PIVOTS = 512  # order statistics that each partition sends back, among which a quantile is first bracketed
_CHUNK = 16_384  # rows at a time, so that the terms of a sum stay in the cache


class Counted(NamedTuple):
    """A partition's values, and how many cases each stands for; None if that is one."""

    values: Any
    counts: np.ndarray | None = None

    def take(self, rows: Any) -> "Counted":
        return Counted(take(self.values, rows), None if self.counts is None else self.counts[rows])

    def cases_before(self, places: np.ndarray) -> np.ndarray:
        return places if self.counts is None else np.append(0, self.counts.cumsum())[places]


class TrainingValues:
    """The values that ``evaluate`` gives in ``partitions``. ``name`` is the argument as it was written.

    ``frequency`` names the column that says how many cases each row stands for.
    """

    def __init__(
        self,
        name: str,
        evaluate: Callable[[Partition], Evaluated],
        partitions: Partitions,
        frequency: str | None = None,
    ) -> None:
        self.name = name
        self.evaluate = evaluate
        self.partitions = partitions
        self.frequency = frequency
        self._observed = partitions.then(partial(_observed, name, evaluate, frequency))

    def gather(self, summarise: Callable[[Any], Any]) -> list[Any]:
        """A summary of each partition that has values."""
        return self._gather(lambda counted: summarise(counted.values))

    def _gather(self, summarise: Callable[[Counted], Any]) -> list[Any]:
        summaries = self._observed.gather(lambda counted: None if counted is None else summarise(counted))
        if not summaries:
            raise DataError(f"{self.name!r} is missing in every row")
        return summaries

    def total(self, terms: Callable[[np.ndarray], Any]) -> Any:
        """The sum over all cases of the ``terms`` of their numbers, whose last axis runs over the rows."""
        return sum(self._gather(lambda counted: _summed(terms, _numbers(counted))))

    def column_means(self) -> np.ndarray:
        """Of a value that has several columns."""
        sums: Any = sum(self._gather(partial(_summed, lambda x: np.vstack([np.ones(x.shape[-1]), x]))))
        return sums[1:] / sums[0]

    @cached_property
    def _count_and_sum(self) -> np.ndarray:
        return self.total(lambda x: np.array([np.ones(len(x)), x]))

    @property
    def count(self) -> int:
        return int(self._count_and_sum[0])

    @property
    def mean(self) -> float:
        return float(self._count_and_sum[1]) / self.count

    def squares_about(self, centre: float) -> float:
        return float(self.total(lambda x: np.square(x - centre)))

    @cached_property
    def range(self) -> np.ndarray:
        """The least and the greatest value, which may be dates."""
        first, *rest = self.gather(lambda x: _ends(x if is_time(x) else _vector(x)))
        return _ends(first.append(rest) if is_zoned(first) else np.concatenate([first, *rest]))

    def distinct(self, enough: int) -> np.ndarray:
        """The sorted distinct values, or at least ``enough`` of them."""

        def some(x: np.ndarray) -> np.ndarray:
            head = np.unique(x[: 20 * enough])  # usually enough, and spares sorting all rows
            return head if len(head) >= enough else np.unique(x)[:enough]

        return np.unique(np.concatenate(self.gather(lambda value: some(_vector(value)))))

    def quantiles(self, probabilities: Any, low: float = -np.inf, high: float = np.inf) -> np.ndarray:
        """Exact quantiles of the values from ``low`` to ``high``, as R's default gives them.

        The p-quantile of n values lies at rank 1 + (n - 1) p, between two order statistics. Three passes find
        those: the first gathers some values as pivots, the second counts the values up to each pivot, and the
        third gathers the few values between the two pivots that bracket each rank.
        """
        ordered = self._observed.then(partial(_sorted_within, low, high))
        spaced = ordered.gather(lambda each: _spaced(each.values))
        pivots = np.unique(np.concatenate(spaced))
        if not len(pivots):
            raise DataError(f"{self.name!r} has no values from {low} to {high}")
        at_most = ordered.total(lambda each: each.cases_before(np.searchsorted(each.values, pivots, "right")))
        place = 1 + (at_most[-1] - 1) * np.asarray(probabilities, float)
        ranks = np.concatenate([np.floor(place), np.ceil(place)]).astype(int)
        cells = np.searchsorted(at_most, ranks)
        between = ordered.gather(partial(_between, pivots[np.maximum(cells - 1, 0)], pivots[cells]))
        found = []
        for i, (rank, cell) in enumerate(zip(ranks, cells)):
            values, counts = np.hstack([*(pieces[i] for pieces in between), [pivots[[cell]], [np.inf]]])
            order = np.argsort(values)
            reached = counts[order].cumsum() + (at_most[cell - 1] if cell else 0)
            found.append(values[order[np.searchsorted(reached, rank)]])
        below, above = np.reshape(found, (2, -1))
        share = place - np.floor(place)
        return np.where(below == above, below, (1 - share) * below + share * above)

    @cached_property
    def kind(self) -> str:
        """Either "numeric", or the kind of their factor."""
        return self.gather(lambda x: x.kind if isinstance(x, Factor) and x.kind != "integers" else "numeric")[
            0
        ]

    @cached_property
    def levels(self) -> list[Level]:
        """The levels as R's ``levels`` lists them, with any that are declared but do not occur."""
        return self.levels_up_to(MAX_LEVELS)

    @cached_property
    def present(self) -> list[Level]:
        """The levels that occur."""
        return self._levels(lambda factor: False)

    def levels_up_to(self, most: int) -> list[Level]:
        """`levels`, under another limit on their number."""
        return self._levels(lambda factor: factor.kind == "declared" and factor.keeps_unused, most)

    def _levels(self, with_unused: Callable[[Factor], bool], most: int = MAX_LEVELS) -> list[Level]:
        def survey(value: Value) -> Survey:
            factor = categorical(value)
            return Survey.of(factor, None)._replace(
                present=factor.levels if with_unused(factor) else factor.present()
            )

        levels = merge_levels(self.gather(survey))
        check_level_count(self.name, levels, most)
        return levels

    @property
    def has_gaps(self) -> bool:
        return any(self.partitions.gather(lambda part: len(part) and gaps(self.evaluate(part).value).any()))


def _observed(
    name: str, evaluate: Callable[[Partition], Evaluated], frequency: str | None, partition: Partition
) -> Counted | None:
    """Without the gaps, and without the rows that stand for no case."""
    if not len(partition):
        return None
    result = evaluate(partition)
    missing, undefined = result.irregular_rows()
    refuse_undefined(name, undefined, None, partition.frame.index)
    counts = None
    if frequency is not None:
        counts = numeric(partition.value(frequency))
        is_absent = ~((counts > 0) & np.isfinite(counts))  # the model frame refuses what is no count
        missing = is_absent if missing is None else missing | is_absent
    counted = Counted(result.value, counts)
    if missing is None:
        return counted
    return None if missing.all() else counted.take(~missing)


def _numbers(counted: Counted) -> Counted:
    return counted._replace(values=_vector(counted.values))


def _summed(terms: Callable[[np.ndarray], Any], counted: Counted) -> Any:
    chunks = (counted.take(slice(at, at + _CHUNK)) for at in range(0, counted.values.shape[-1], _CHUNK))
    return sum(terms(x).sum(axis=-1) if counts is None else terms(x) @ counts for x, counts in chunks)


def _vector(value: Value) -> np.ndarray:
    x = numeric(value)
    if x.ndim > 1 and len(x) > 1:
        raise DataError(f"one column is needed, but its argument has {len(x)}")
    return x.ravel()


def _ends(x: np.ndarray) -> np.ndarray:
    return x[[x.argmin(), x.argmax()]]


def _sorted_within(low: float, high: float, counted: Counted | None) -> Counted:
    x, counts = Counted(np.empty(0)) if counted is None else _numbers(counted)
    ordered = Counted(np.sort(x)) if counts is None else Counted(x, counts).take(np.argsort(x))
    return ordered.take(
        slice(np.searchsorted(ordered.values, low), np.searchsorted(ordered.values, high, "right"))
    )


def _spaced(x: np.ndarray) -> np.ndarray:
    return np.append(x[:: len(x) // _PIVOTS + 1], x[-1:])


def _between(lows: np.ndarray, highs: np.ndarray, ordered: Counted) -> list[np.ndarray]:
    """For each pair of bounds, the values that lie strictly between them, above their counts."""
    x = ordered.values
    pieces = map(ordered.take, map(slice, np.searchsorted(x, lows, "right"), np.searchsorted(x, highs)))
    return [
        np.array([values, np.ones(len(values)) if counts is None else counts]) for values, counts in pieces
    ]
