"""Event histories, from lists or from a long table, and the conditions on them that are worth trying."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, product
from typing import Any, Self

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.frames import Header, to_pandas
from eermstat.rules.blackbox import candidates
from eermstat.rules.blackbox.reader import Reader
from eermstat.rules.language.cells import Cells, Floats
from eermstat.rules.language.conditions import Condition, EventCount, EventPlace, Order, OrderWithin
from eermstat.rules.language.conditions.events import SECONDS, STEPS, TIME_UNITS, event_log
from eermstat.rules.language.dates import holds_dates
from eermstat.rules.language.histories import EVENTS, LISTS, EventLog, read_histories
from eermstat.rules.spaces.concepts import presence

LABELS = 60  # the most telling, whose counts and places are tried
PAIRED = 20  # of those, and as many of the commonest, are tried in every order
PAIRS = 10  # the orders that tell most alone
LEAVES = 20
TREE_ROWS = 10_000
FAR = 1e20  # stands for the gap between events that never follow each other
CUTS = 9  # thresholds for a count or a span


@dataclass(frozen=True)
class LongTable:
    """The columns of a table with a row for each event: whose history it is, its label, and perhaps its time."""

    owner: str
    label: str
    time: str | None

    @classmethod
    def of(cls, table: pd.DataFrame, owner: Any) -> Self:
        if not isinstance(owner, str):
            raise DataError(
                'for a table of events, name the column that says whose each is, as groups="customer".'
            )
        Header(table).check_unique()
        others = [name for name in table.columns if name != Header(table).label(owner)]
        times = [name for name in others if holds_dates(table[name])]
        times = times or [name for name in others if table[name].dtype.kind in "iuf"]
        if len(others) == 1:
            return cls(owner, str(others[0]), None)
        if len(others) != 2 or len(times) != 1:
            raise DataError(
                f"beside {owner!r}, a table of events has one column of labels and at most one of times, but this has "
                f"{table[others].dtypes.astype(str).to_dict()}. Leave out any others. Convert times that are text "
                'with pd.to_datetime, and labels that are numbers with .astype("category").'
            )
        (label,) = (name for name in others if name != times[0])
        return cls(owner, str(label), str(times[0]))

    def histories(self, table: pd.DataFrame) -> tuple[list[Any], pd.Index]:
        """Each owner's events in order of time, with the owners in the order in which they first appear."""
        cells = Cells(table)
        owners, index = cells.column(self.owner).factorize()
        if (owners < 0).any():
            raise DataError(f"{self.owner!r} is missing in {np.sum(owners < 0)} events; leave those out.")
        events = cells.column(self.label).tolist()
        order = np.arange(len(table))
        if self.time is not None:
            events = list(zip(cells.column(self.time).tolist(), events))
            order = np.argsort(cells.numbers(self.time), kind="stable")
        histories: list[Any] = [[] for _ in index]
        for row, owner in zip(order.tolist(), owners[order].tolist()):
            histories[owner].append(events[row])
        return histories, pd.Index(index, name=self.owner)

    def table(self, histories: Sequence[Any], like: pd.DataFrame) -> pd.DataFrame:
        """The histories as a table with the columns of ``like``. Their owners are numbered from 0."""
        for history in read_histories(histories):
            if not history or bool(history.times) != (self.time is not None):
                raise DataError(
                    "the model takes a long table, so a history needs at least one event, and each must be "
                    f"{'a label' if self.time is None else '(time, label)'}; but one is {list(history)!r:.60}."
                )
        events = list(chain.from_iterable(histories))
        columns: dict[str | None, Any] = {self.label: events}
        if self.time is not None:
            columns = {self.time: [event[0] for event in events], self.label: [event[1] for event in events]}
        owners = np.repeat(np.arange(len(histories)), list(map(len, histories)))
        return pd.DataFrame(
            {
                name: owners if str(name) == self.owner else pd.Series(columns[str(name)], dtype=dtype)
                for name, dtype in like.dtypes.items()
            }
        )


def telling_labels(log: EventLog, targets: Floats) -> list[str]:
    """The labels, from the one whose count says most about the ``targets``."""
    common = sorted(log.labels, key=lambda label: -len(log.places(label)))[: 20 * LABELS]
    return sorted(common, key=lambda label: -candidates.relevance(log.counts(label).astype(float), targets))


def _telling_gaps(gaps: np.ndarray, counts: np.ndarray, targets: Floats) -> list[int]:
    """The rows of ``gaps`` that tell most alone, and those that a small tree uses beside the ``counts`` of labels.

    The tree finds an order that matters only in the few histories that meet some other condition.
    """
    from sklearn.tree import DecisionTreeRegressor

    gaps = np.minimum(gaps[:, :TREE_ROWS], FAR)
    targets = targets[:, :TREE_ROWS]
    alone = np.argsort([-candidates.relevance(row, targets) for row in gaps], kind="stable")[:PAIRS]
    tree = DecisionTreeRegressor(max_leaf_nodes=LEAVES, min_samples_leaf=5, random_state=0)
    used = tree.fit(np.vstack([gaps, counts[:, :TREE_ROWS]]).T, targets.T).tree_.feature
    return list(dict.fromkeys([*alone.tolist(), *used[(used >= 0) & (used < len(gaps))].tolist()]))


@dataclass(frozen=True, eq=False)
class EventReader(Reader):
    """A history stays the user's own list. ``like`` is the user's table or array, if one was given, with no rows."""

    long: LongTable | None = None
    like: Any = None
    kind = "events"

    def listed(self, data: Any) -> tuple[list[Any], pd.Index]:
        table = to_pandas(data)
        if not isinstance(table, pd.DataFrame):
            return super().listed(data)
        if self.long is None:
            raise DataError("expected a list of histories, as the rules were made from, but got a table.")
        return self.long.histories(table)

    def is_one(self, data: Any) -> bool:
        if not isinstance(data, LISTS):
            return False
        first = data[0] if len(data) else ""
        is_pair = isinstance(first, LISTS) and len(first) == 2 and not isinstance(first[0], (str, *LISTS))
        return not isinstance(first, LISTS) or (
            is_pair and (isinstance(first, tuple) or isinstance(first[1], str))
        )

    def is_read(self, data: Any) -> bool:
        return (
            isinstance(data, pd.DataFrame) and EVENTS in data and not (self.long and self.long.owner in data)
        )

    def frame(self, objects: Sequence[Any]) -> pd.DataFrame:
        return pd.DataFrame({EVENTS: pd.Series(read_histories(objects), dtype=object)})

    def contents(self, objects: Sequence[Any]) -> Iterable[bytes]:
        return (ascii(history).encode() for history in read_histories(objects))

    def batch(self, objects: Sequence[Any]) -> Any:
        if self.long is not None:
            return self.long.table(objects, self.like)
        histories = [list(history) for history in objects]
        return histories if self.like is None else np.array(histories, dtype=self.like.dtype)

    def state(self, conditions: Iterable[Condition]) -> dict[str, Any]:
        return {"kind": self.kind, "long": self.long and vars(self.long)}

    def conditions(self, cells: Cells, targets: Floats) -> list[Condition]:
        log = event_log(cells, EVENTS)
        labels = telling_labels(log, targets)
        if not labels:
            return []
        found = presence(EVENTS, labels[:LABELS])
        for label in labels[:LABELS]:
            found += [
                EventPlace(EVENTS, at, label, negated) for at in ("start", "end") for negated in (False, True)
            ]
            found += candidates.bounds(EventCount(EVENTS, label, "<=", 0), cells, targets, CUTS)
        common = sorted(labels, key=lambda label: -len(log.places(label)))
        paired = dict.fromkeys(labels[:PAIRED] + common[:PAIRED])
        pairs = list(product(paired, paired))
        counts = np.array([log.counts(label) for label in labels[:LABELS]], dtype=np.float32)
        for unit in [STEPS, SECONDS if log.dated else TIME_UNITS][: 1 + log.timed]:
            gaps = np.array(
                [log.least_gaps(*pair, in_time=unit != STEPS) for pair in pairs], dtype=np.float32
            )
            for pair in (pairs[place] for place in _telling_gaps(gaps, counts, targets)):
                found += [Order(EVENTS, *pair, negated) for negated in (False, True)]
                found += candidates.bounds(OrderWithin(EVENTS, *pair, "<=", 1, unit), cells, targets, CUTS)
        return found
