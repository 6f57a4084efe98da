"""The non-missing values of one argument of a transform, over all partitions, for the transform to learn from.

``scale(x)`` asks for their mean, ``bs(x)`` for quantiles, and ``relevel(g)`` for levels. Each answer takes a pass
or a few, brings back far less than the values themselves, and is the same however the rows are partitioned.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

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


class TrainingValues:
    """The values that ``evaluate`` gives in ``partitions``. ``name`` is the argument as it was written."""

    def __init__(self, name: str, evaluate: Callable[[Partition], Evaluated], partitions: Partitions) -> None:
        self.name, self.evaluate, self.partitions = name, evaluate, partitions
        self._values = partitions.then(partial(_observed, name, evaluate))

    def gather(self, summarise: Callable[[Any], Any]) -> list[Any]:
        """A summary of each partition that has values."""
        summaries = self._values.gather(lambda value: None if value is None else summarise(value))
        if not summaries:
            raise DataError(f"{self.name!r} is missing in every row")
        return summaries

    def total(self, summarise: Callable[[np.ndarray], Any]) -> Any:
        """The sum over partitions of a summary of their numbers."""
        return sum(self.gather(lambda value: summarise(_vector(value))))

    @cached_property
    def _count_and_sum(self) -> np.ndarray:
        return self.total(lambda x: np.array([len(x), x.sum()]))

    @property
    def count(self) -> int:
        return int(self._count_and_sum[0])

    @property
    def mean(self) -> float:
        return float(self._count_and_sum[1]) / self.count

    def squares_about(self, centre: float) -> float:
        return float(self.total(lambda x: np.square(x - centre).sum()))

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
        ordered = self._values.then(partial(_sorted_within, low, high))
        spaced = ordered.gather(lambda x: np.append(x[:: len(x) // _PIVOTS + 1], x[-1:]))
        pivots = np.unique(np.concatenate(spaced))
        if not len(pivots):
            raise DataError(f"{self.name!r} has no values from {low} to {high}")
        at_most = ordered.total(lambda x: np.searchsorted(x, pivots, "right"))
        place = 1 + (at_most[-1] - 1) * np.asarray(probabilities, float)
        ranks = np.concatenate([np.floor(place), np.ceil(place)]).astype(int)
        cells = np.searchsorted(at_most, ranks)
        between = ordered.gather(partial(_between, pivots[np.maximum(cells - 1, 0)], pivots[cells]))
        found = []
        for i, (rank, cell) in enumerate(zip(ranks, cells)):
            inside = np.sort(np.concatenate([*(pieces[i] for pieces in between), pivots[[cell]]]))
            found.append(inside[min(rank - 1 - (at_most[cell - 1] if cell else 0), len(inside) - 1)])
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


def _observed(name: str, evaluate: Callable[[Partition], Evaluated], partition: Partition) -> Value | None:
    if not len(partition):
        return None
    result = evaluate(partition)
    missing, undefined = result.irregular_rows()
    refuse_undefined(name, undefined, None, partition.frame.index)
    if missing is None:
        return result.value
    return None if missing.all() else take(result.value, ~missing)


def _vector(value: Value) -> np.ndarray:
    x = numeric(value)
    if x.ndim > 1 and len(x) > 1:
        raise DataError(f"one column is needed, but its argument has {len(x)}")
    return x.ravel()


def _ends(x: np.ndarray) -> np.ndarray:
    return x[[x.argmin(), x.argmax()]]


def _sorted_within(low: float, high: float, value: Value | None) -> np.ndarray:
    x = np.empty(0) if value is None else np.sort(_vector(value))
    return x[np.searchsorted(x, low) : np.searchsorted(x, high, "right")]


def _between(lows: np.ndarray, highs: np.ndarray, x: np.ndarray) -> list[np.ndarray]:
    """For each pair of bounds, the sorted values that lie strictly between them."""
    return [x[a:b].copy() for a, b in zip(np.searchsorted(x, lows, "right"), np.searchsorted(x, highs))]
