"""Event histories as conditions read them: each a sequence of labels, with or without times."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eermstat.errors import DataError
from eermstat.report.prose import counted
from eermstat.rules.language.dates import holds_dates, read_dates

EVENTS = "events"
MAX_EVENTS = 10_000  # in one history
LISTS = (list, tuple, np.ndarray)


@dataclass(frozen=True)
class History:
    """The labels of some events, as text and in order. If ``dated``, their ``times`` are seconds since 1970."""

    labels: tuple[str, ...]
    times: tuple[float, ...] = ()
    dated: bool = False

    def __iter__(self) -> Iterator[str]:
        return iter(self.labels)

    def __len__(self) -> int:
        return len(self.labels)

    def __contains__(self, label: object) -> bool:
        return label in self.labels


def are_histories(data: Any) -> bool:
    """Whether ``data`` is a list or a Series that starts with a list."""
    return isinstance(data, list | tuple | pd.Series) and isinstance(next(iter(data), None), list | tuple)


def _lengths(histories: Sequence[Any]) -> list[int]:
    for place, history in enumerate(histories):
        if not isinstance(history, LISTS) or getattr(history, "ndim", 1) == 0:
            raise DataError(
                f"each history must be a list of labels, or of (time, label), but the one at position {place} is "
                f"{history!r:.60}."
            )
        if len(history) > MAX_EVENTS:
            raise DataError(
                f"the history at position {place} has {len(history):,} events, and the limit is {MAX_EVENTS:,}. "
                "Pass the latest events, which the model reads."
            )
    return [len(history) for history in histories]


def _labels(labels: Sequence[Any]) -> list[str]:
    if not all(issubclass(kind, str | int | np.integer) for kind in set(map(type, labels))):
        odd = next(label for label in labels if not isinstance(label, str | int | np.integer))
        raise DataError(
            f"an event's label must be a text or a whole number, but one is {odd!r:.60}. Events are all labels, or "
            'all (time, label). For windows of measurements, pass kind="series".'
        )
    distinct = set(labels)
    if twins := [label for label in distinct if not isinstance(label, str) and str(label) in distinct]:
        raise DataError(
            f"the labels {twins[0]} and {str(twins[0])!r} would read alike in a rule. Give all labels one type."
        )
    return list(map(str, labels))


def _times(stamps: Sequence[Any]) -> tuple[NDArray[np.float64], bool]:
    """The times as numbers, and whether they were dates."""
    column = pd.Series(stamps, name="time")
    dated = holds_dates(column)
    if not dated and column.dtype.kind not in "iuf":
        raise DataError(
            f"in (time, label), the times must be all numbers or all dates, but they start with {stamps[0]!r:.60}. "
            "Convert texts with pd.to_datetime."
        )
    times = read_dates(column) if dated else column.to_numpy(dtype=float)
    if not np.isfinite(times).all():
        raise DataError(
            f"the time is missing in {counted(np.sum(~np.isfinite(times)), 'event')}; fill it in, or leave those out."
        )
    return times, dated


def read_histories(histories: Sequence[Any]) -> list[History]:
    """Lists of labels, or of (time, label), checked and converted.

    Examples
    --------
    >>> read_histories([[(0, "login"), (2.5, "pay")]])
    [History(labels=('login', 'pay'), times=(0.0, 2.5), dated=False)]
    """
    ends = np.cumsum([0, *_lengths(histories)])
    spans = list(pairwise(ends.tolist()))
    events = list(chain.from_iterable(histories))
    if not events or not all(isinstance(event, LISTS) and len(event) == 2 for event in events):
        labels = _labels(events)
        return [History(tuple(labels[start:end])) for start, end in spans]
    times, dated = _times([event[0] for event in events])
    labels = _labels([event[1] for event in events])
    backward = np.setdiff1d(np.flatnonzero(np.diff(times) < 0) + 1, ends)
    if len(backward):
        raise DataError(
            f"the history at position {np.searchsorted(ends, backward[0]) - 1} is not in order of time. Sort each "
            "one, as by sorted(history, key=lambda event: event[0])."
        )
    listed = times.tolist()
    return [History(tuple(labels[start:end]), tuple(listed[start:end]), dated) for start, end in spans]


class EventLog:
    """The events of many histories, laid end to end, so that a question is put to all of them at once."""

    def __init__(self, column: pd.Series) -> None:
        histories = column.tolist()
        if not all(isinstance(history, History) for history in histories):
            histories = read_histories(histories)
        self.lengths = np.array([len(history) for history in histories], dtype=np.intp)
        self.owners = np.repeat(np.arange(len(histories)), self.lengths)
        self.times = np.fromiter(chain.from_iterable(history.times for history in histories), float)
        self.dated = any(history.dated for history in histories)
        labels = pd.Series(list(chain.from_iterable(history.labels for history in histories)), dtype=object)
        self._places = labels.groupby(labels, sort=False).indices

    @property
    def labels(self) -> list[str]:
        return list(self._places)

    @property
    def timed(self) -> bool:
        return len(self.times) == len(self.owners)

    def places(self, label: str) -> NDArray[np.intp]:
        """Where in the log the events with a label lie."""
        return self._places.get(label, np.empty(0, dtype=np.intp))

    def counts(self, label: str) -> NDArray[np.intp]:
        """How often each history has the label."""
        return np.bincount(self.owners[self.places(label)], minlength=len(self.lengths))

    def at_end(self, label: str, last: bool) -> NDArray[np.bool_]:
        """Which histories start with the label or, if ``last``, end with it."""
        ends = self.lengths.cumsum()
        return (self.lengths > 0) & np.isin(ends - 1 if last else ends - self.lengths, self.places(label))

    def least_gaps(self, first: str, second: str, in_time: bool = False) -> NDArray[np.float64]:
        """For each history, the fewest steps or the least time from a ``first`` to a later ``second``; or infinity."""
        firsts = self.places(first)
        later = self.places(second)
        latest = np.searchsorted(firsts, later) - 1
        later = later[latest >= 0]
        earlier = firsts[latest[latest >= 0]]
        # Times are rounded, so that 0.4 is within 0.3 of 0.1.
        gaps = (
            np.round(self.times[later] - self.times[earlier], 6 if self.dated else 9)
            if in_time
            else later - earlier
        )
        together = self.owners[earlier] == self.owners[later]
        least = np.full(len(self.lengths), np.inf)
        np.minimum.at(least, self.owners[later[together]], gaps[together].astype(float))
        return least
