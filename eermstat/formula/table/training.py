"""All the non-missing values of one argument, over all partitions, for a transform to learn from."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from eermstat.errors import DataError
from eermstat.formula.table.partitions import Partition, Partitions
from eermstat.formula.table.undefined import Result, irregular_rows, refuse_undefined
from eermstat.formula.table.variables import Survey, merge_levels, survey
from eermstat.inputs.levels import Level
from eermstat.inputs.screening import MAX_LEVELS
from eermstat.inputs.values import Value, categorical, is_time, numeric, take

_PIVOTS = 512


class TrainingValues:
    """Each method is a pass or a few, and brings back far less than the values themselves."""

    def __init__(self, name: str, evaluate: Callable[[Partition], Result], sources: Partitions) -> None:
        self.name, self.evaluate, self.sources = name, evaluate, sources
        self._values = sources.then(partial(_observed, name, evaluate))

    def gather(self, summarise: Callable[[Any], Any]) -> list[Any]:
        """A summary of each partition that has values."""
        summaries = self._values.gather(lambda value: None if value is None else summarise(value))
        if not summaries:
            raise DataError(f"{self.name!r} is missing in every row")
        return summaries

    def total(self, summarise: Callable[[np.ndarray], Any]) -> Any:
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
        ends = np.array(self.gather(lambda x: _ends(x if is_time(x) else _vector(x))))
        return np.array(_ends(ends))

    def distinct(self, enough: int) -> np.ndarray:
        """The sorted distinct values, or at least ``enough`` of them."""

        def some(x: np.ndarray) -> np.ndarray:
            head = np.unique(x[: 20 * enough])
            return head if len(head) >= enough else np.unique(x)[:enough]

        return np.unique(np.concatenate(self.gather(lambda value: some(_vector(value)))))

    def quantiles(self, probabilities: Any, low: float = -np.inf, high: float = np.inf) -> np.ndarray:
        """Exact quantiles of the values from ``low`` to ``high``, interpolated as R does by default."""
        ordered = self._values.then(partial(_sorted_within, low, high))
        pivots = np.unique(
            np.concatenate(ordered.gather(lambda x: np.append(x[:: len(x) // _PIVOTS + 1], x[-1:])))
        )
        if not len(pivots):
            raise DataError(f"{self.name!r} has no values from {low} to {high}")
        at_most = ordered.total(lambda x: np.searchsorted(x, pivots, "right"))
        place = 1 + (at_most[-1] - 1) * np.asarray(probabilities, float)
        ranks = np.concatenate([np.floor(place), np.ceil(place)]).astype(int)
        # Each rank falls on a pivot, or among the few values between two neighbouring pivots.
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
        return self.gather(lambda value: getattr(value, "kind", "numeric"))[0]

    @cached_property
    def levels(self) -> list[Level]:
        """The levels, with any that are declared but do not occur."""
        levels = merge_levels(self.gather(_all_levels))
        if len(levels) > MAX_LEVELS:
            raise DataError(f"{self.name!r} has more than {MAX_LEVELS:,} levels, which is the limit")
        return levels


def _observed(name: str, evaluate: Callable[[Partition], Result], source: Partition) -> Value | None:
    if not len(source):
        return None
    value, undefined = evaluate(source)
    absent, undefined = irregular_rows(value, undefined)
    refuse_undefined(name, undefined, None, source.frame.index)
    if absent is None:
        return value
    return None if absent.all() else take(value, ~absent)


def _vector(value: Value) -> np.ndarray:
    x = numeric(value)
    if x.ndim > 1 and len(x) > 1:
        raise DataError(f"one column is needed, but its argument has {len(x)}")
    return x.ravel()


def _ends(x: np.ndarray) -> tuple[Any, Any]:
    return x.min(), x.max()


def _sorted_within(low: float, high: float, value: Value | None) -> np.ndarray:
    x = np.empty(0) if value is None else np.sort(_vector(value))
    return x[np.searchsorted(x, low) : np.searchsorted(x, high, "right")]


def _between(lows: np.ndarray, highs: np.ndarray, x: np.ndarray) -> list[np.ndarray]:
    return [x[a:b].copy() for a, b in zip(np.searchsorted(x, lows, "right"), np.searchsorted(x, highs))]


def _all_levels(value: Value) -> Survey:
    shape = survey(categorical(value), None)
    return shape._replace(present=shape.levels or shape.present)
