"""Copies of event histories, and advice on them: an event is dropped, added or moved.

A new time is always made of the user's own times, by adding their differences, so that it has their type.
"""

import json
from collections.abc import Iterator, Sequence
from copy import copy
from numbers import Integral
from random import Random
from typing import Any, Self

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.frames import to_pandas
from eermstat.rules.language.cells import Ints, Mask
from eermstat.rules.language.histories import EventLog, read_histories
from eermstat.rules.spaces.event_reader import EventReader, LongTable, telling_labels
from eermstat.rules.spaces.objects import ORIGIN, Edit, ObjectSpace, indicators, known_name

POOL_EVENTS = 3_000_000  # long histories get fewer copies
SPLICED = 0.4  # the share of copies that have one history's start and another's end
CHANGED = 0.3  # the largest share of its events that a copy has changed
EDITED_LABELS = 8  # the most telling, which advice tries to add and to move
EDITED_STEPS = 24  # the most steps at which it tries each
SHIFTS = (1, 2, 3, 5, 8, 13)  # by which an event is moved

Events = list[Any]  # labels, or (time, label)


def _spaced(steps: Sequence[int]) -> list[int]:
    """Up to `EDITED_STEPS` of the steps, with the first and the last."""
    if len(steps) <= EDITED_STEPS:
        return list(steps)
    return [steps[i * (len(steps) - 1) // (EDITED_STEPS - 1)] for i in range(EDITED_STEPS)]


def _quoted(label: Any) -> str:
    return json.dumps(str(label), ensure_ascii=False)


class EventSpace(ObjectSpace[EventReader]):
    """No copy is longer than the longest real history. If all have one length, every copy has it too."""

    batch = 2_000
    telling: Sequence[Any] = ()

    def __init__(self, data: Any, owner: Any = None) -> None:
        table = to_pandas(data)
        if isinstance(table, pd.DataFrame):
            reader = EventReader(LongTable.of(table, owner), table.iloc[:0])
        else:
            reader = EventReader(like=data[:0] if isinstance(data, np.ndarray) and data.ndim == 2 else None)
        super().__init__(reader, data)
        histories = read_histories(self.objects)
        lengths = list(map(len, histories))
        if not any(lengths):
            raise DataError(f"all {len(lengths)} histories are empty.")
        self.labels = set().union(*histories)
        self.timed = any(history.times for history in histories)
        # No event goes before the first time, which might be the earliest possible.
        self.first_gap = int(self.timed)
        self.longest = max(lengths)
        self.fixed = min(lengths) == self.longest
        self.room = POOL_EVENTS * len(lengths) // sum(lengths)

    def including(self, new: Any) -> tuple[Self, Ints, pd.Index]:
        space, rows, index = super().including(new)
        histories = read_histories(space.objects[len(self.objects) :])
        if any(len(history) and bool(history.times) != self.timed for history in histories):
            raise DataError(
                f"each event must be {'(time, label)' if self.timed else 'a label'}, as in the data."
            )
        space.labels = self.labels.union(*histories)
        return space, rows, index

    def prepared(self, rows: Ints, labels: Ints, rng: np.random.Generator) -> Self:
        histories = self.inputs(rows)
        own_form = {str(self._label(event)): self._label(event) for history in histories for event in history}
        found = telling_labels(
            EventLog(pd.Series(read_histories(histories), dtype=object)), indicators(labels)
        )
        space = copy(self)
        space.telling = [own_form[label] for label in found[:EDITED_LABELS]]
        return space

    def subject(self, name: str) -> str:
        return known_name(name, sorted(self.labels), "event")

    def _label(self, event: Any) -> Any:
        return event[1] if self.timed else event

    def _event_at(self, events: Events, step: int, label: Any) -> Any:
        """An event to go in before ``step``: midway between its neighbours, or beyond the end by the nearest gap."""
        if not self.timed:
            return label
        times = [event[0] for event in events[max(step - 2, 0) : step + 2]]
        if step == len(events):
            return times[-1] + (times[-1] - times[0]), label
        before = events[step - 1][0]
        gap = events[step][0] - before
        return before + (gap // 2 if isinstance(gap, Integral) else gap / 2), label

    def _added(self, events: Events, step: int, label: Any) -> Events:
        return [*events[:step], self._event_at(events, step, label), *events[step:]]

    def _moved(self, events: Events, step: int, target: int) -> Events:
        return self._added(
            _dropped(events, step),
            min(max(target, self.first_gap), len(events) - 1),
            self._label(events[step]),
        )

    def _replaced(self, events: Events, step: int, label: Any) -> Events:
        return [*events[:step], (events[step][0], label) if self.timed else label, *events[step + 1 :]]

    def _spliced(self, events: Events, other: Events, share: float) -> Events:
        """The start of one history, and the end of another with its gaps in time as they were."""
        start = events[: max(round(share * len(events)), 1)]
        cut = max(round(share * len(other)), 1)
        if not self.timed:
            return start + other[cut:]
        return start + [(start[-1][0] + (time - other[cut - 1][0]), label) for time, label in other[cut:]]

    def varied(self, origin: int, donor: int, random: Random) -> Events:
        events = list(self.objects[origin]) or list(self.objects[donor])
        other = list(self.objects[donor]) or events
        if not events:
            return events
        if random.random() < SPLICED:
            events = self._spliced(events, other, random.random())
        for _ in range(random.randint(1, 1 + round(CHANGED * len(events)))):
            step = random.randrange(len(events))
            label = self._label(random.choice(other))
            action = random.randrange(2 if self.fixed else 4)
            if action == 0:
                events = self._replaced(events, step, label)
            elif action == 1 and len(events) > 1:
                events = self._moved(events, step, step + random.choice(SHIFTS) * random.choice((-1, 1)))
            elif action == 2 and len(events) > 1:
                events = _dropped(events, step)
            elif len(events) < self.longest:
                events = self._added(events, random.randint(self.first_gap, len(events)), label)
        return events

    def possible(self, rows: Ints) -> Mask:
        lengths = [
            (len(made), len(self.objects[origin])) for made, origin in zip(self.inputs(rows), rows[:, ORIGIN])
        ]
        return np.array([min(own, 1) <= made <= max(own, self.longest) for made, own in lengths], dtype=bool)

    def possible_edits(self, origin: int) -> list[Edit]:
        """An edit's ``how`` is the step that it empties, and the step before which it puts an event, with that event.

        In its words, steps count from 1 in the history as it was given.
        """
        events = list(self.objects[origin])
        steps = range(len(events))
        telling = [step for step in steps if self._label(events[step]) in self.telling]
        edits = [move for step in _spaced(telling) for move in self._moves(events, step)]
        if self.fixed:
            return edits + [one for step in _spaced(steps) for one in self._replacements(events, step)]
        edits += [self._drop(events, step) for step in steps]
        gaps = _spaced(range(self.first_gap, len(events) + 1))
        return edits + [self._addition(events, gap, label) for gap in gaps for label in self.telling]

    def _where(self, gap: int, event: Any) -> str:
        return (f"after step {gap}" if gap else "before step 1") + (f" (at {event[0]})" if self.timed else "")

    def _drop(self, events: Events, step: int) -> Edit:
        label = self._label(events[step])
        words = f"drop {_quoted(label)} at step {step + 1}"
        name = f"{label} at step {step + 1}"
        return Edit(2 * step + 1, str(label), name, True, False, words, (step, None, None), -1, removes=True)

    def _addition(self, events: Events, gap: int, label: Any) -> Edit:
        event = self._event_at(events, gap, label)
        words = f"add {_quoted(label)} {self._where(gap, event)}"
        return Edit(
            2 * gap, str(label), f"{label} after step {gap}", False, True, words, (None, gap, event), 1
        )

    def _moves(self, events: Events, step: int) -> Iterator[Edit]:
        label = self._label(events[step])
        earlier = {max(step - shift, self.first_gap) for shift in SHIFTS}
        later = {min(step + 1 + shift, len(events)) for shift in SHIFTS}
        for gap in sorted((earlier | later) - {step, step + 1}):
            event = self._event_at(events, gap, label)
            words = f"move {_quoted(label)} from step {step + 1} to {self._where(gap, event)}"
            target = gap + (gap < step)
            # A drop comes first, and then the shortest move.
            extent = 1 + abs(target - step - 1) / len(events)
            name = f"{label} at step {step + 1}"
            yield Edit(2 * step + 1, str(label), name, step + 1, target, words, (step, gap, event), 0, extent)

    def _replacements(self, events: Events, step: int) -> Iterator[Edit]:
        old = self._label(events[step])
        for label in (label for label in self.telling if label != old):
            words = f"replace {_quoted(old)} at step {step + 1} by {_quoted(label)}"
            how = step, step, self._replaced(events, step, label)[step]
            yield Edit(
                2 * step + 1, str(old), f"step {step + 1}", old, label, words, how, -1, brings=str(label)
            )

    def edited(self, item: Events, edits: Sequence[Edit]) -> Events:
        emptied = {edit.how[0] for edit in edits}
        placed = [(step, 1, event) for step, event in enumerate(item) if step not in emptied]
        placed += [
            (gap, gap == step, event) for step, gap, event in (edit.how for edit in edits) if gap is not None
        ]
        return [event for *_, event in sorted(placed, key=lambda entry: entry[:2])]


def _dropped(events: Events, step: int) -> Events:
    return [*events[:step], *events[step + 1 :]]
