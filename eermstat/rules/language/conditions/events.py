"""Tests of an event history: order, counts, and how it starts and ends. `Has` tests for presence."""

import math
from dataclasses import dataclass, replace

import numpy as np

from eermstat.errors import DataError
from eermstat.report.prose import counted
from eermstat.rules.language.cells import Cells, Floats, Mask
from eermstat.rules.language.conditions.base import NO_LABELS, Atom, Condition, Labels, Not
from eermstat.rules.language.conditions.measured import Measured
from eermstat.rules.language.conditions.words import Has
from eermstat.rules.language.histories import EVENTS, EventLog
from eermstat.rules.language.rounding import roundest
from eermstat.rules.language.spelling import spell_level, spell_name, spell_number
from eermstat.rules.language.tokens import Tokens

STEPS = "steps"
SECONDS = "seconds"
TIME_UNITS = "time units"  # of times that are plain numbers
SPANS = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}


def event_log(cells: Cells, column: str) -> EventLog:
    return cells.computed((EventLog, column), lambda: EventLog(cells.column(column)))


def _history(column: str, labels: Labels) -> str:
    return f"the {labels.get(column, 'history' if column == EVENTS else column)}"


@dataclass(frozen=True, repr=False)
class Order(Condition):
    """A history has ``first`` and, at any later step, ``second``.

    Examples
    --------
    >>> Order("events", "login", "pay")
    <Order events has login then pay>
    """

    column: str
    first: str
    second: str
    negated: bool = False

    def holds(self, cells: Cells) -> Mask:
        return np.isfinite(event_log(cells, self.column).least_gaps(self.first, self.second)) != self.negated

    def implies(self, other: Condition) -> bool:
        twice = [EventCount(self.column, self.first, ">", 1)] if self.first == self.second else []
        return other in (self, Has(self.column, self.first), Has(self.column, self.second), *twice)

    @classmethod
    def parse(cls, tokens: Tokens) -> list[Condition]:
        """As in ``events has a then b``, perhaps with ``within 3``, ``within 2 days`` or ``within 5 time units``."""
        column = tokens.name()
        if not (verb := tokens.take("has", "lacks")):
            return []
        first = str(tokens.level())
        if not tokens.text.startswith("then", tokens.next.start) or not tokens.take("->"):
            return []
        second = str(tokens.level())
        if tokens.take("within"):
            value, unit = _parse_span(tokens)
            return [OrderWithin(column, first, second, "<=" if verb == "has" else ">", value, unit)]
        # In "if text has refund then complaint", what follows "then" is the outcome.
        goes_on = tokens.next.text in ("and", ",", "->", ")")
        is_order = goes_on or (column == EVENTS and tokens.tokens[0].text != "if")
        return [cls(column, first, second, verb == "lacks")] if is_order else []

    def in_words(self, labels: Labels = NO_LABELS) -> str:
        verb = "is never" if self.negated else "is"
        return f"in {_history(self.column, labels)}, “{self.first}” {verb} followed by “{self.second}”"

    def __str__(self) -> str:
        verb = "lacks" if self.negated else "has"
        return f"{spell_name(self.column)} {verb} {spell_level(self.first)} then {spell_level(self.second)}"


def _parse_span(tokens: Tokens) -> tuple[float, str]:
    unit = tokens.ahead(1).text.removesuffix("s")
    if unit not in (*SPANS, "time"):
        steps = tokens.whole_number(1)
        tokens.take("step", "steps")
        return steps, STEPS
    value = tokens.number()
    tokens.at += 1
    if unit == "time":
        tokens.need("units", "unit")
        return value, TIME_UNITS
    return value * SPANS[unit], SECONDS


@dataclass(frozen=True, repr=False)
class OrderWithin(Measured):
    """With ``op`` "<=", a history has ``first`` and then ``second`` no more than ``value`` later; with ">", not.

    Examples
    --------
    >>> OrderWithin("events", "login", "pay", "<=", 3)
    <OrderWithin events has login then pay within 3>
    >>> OrderWithin("events", "login", "pay", ">", 7200, "seconds")
    <OrderWithin events lacks login then pay within 2 hours>
    """

    column: str
    first: str
    second: str
    op: str
    value: float
    unit: str = STEPS

    @property
    def quantity(self) -> str:
        return f"{self.unit} from {self.first!r} to {self.second!r} in {self.column!r}"

    def measure(self, cells: Cells) -> Floats:
        log = event_log(cells, self.column)
        if self.unit != STEPS and len(log.owners) and not (log.timed and log.dated == (self.unit == SECONDS)):
            times = "dates" if self.unit == SECONDS else "numbers"
            raise DataError(f"'{self}' needs histories of (time, label) whose times are {times}.")
        return log.least_gaps(self.first, self.second, in_time=self.unit != STEPS)

    def _cut(self, low: float, high: float) -> tuple[str, float]:
        if self.unit == STEPS:
            return "<=", low
        below = math.nextafter(high, low)
        for size in SPANS.values() if self.unit == SECONDS else ():
            value = roundest(low / size, below / size)
            if value % 1 == 0 and low <= value * size < high:
                return "<=", value * size
        return "<=", roundest(low, below)

    def atoms(self) -> list[Atom]:
        return [self] if self.upper else [Not(replace(self, op="<="))]

    def implies(self, other: Condition) -> bool:
        if isinstance(other, OrderWithin):
            return self.quantity == other.quantity and self.value <= other.value
        return Order(self.column, self.first, self.second).implies(other)

    def _span(self) -> str:
        if self.unit != SECONDS:
            return f"{spell_number(self.value)} {self.unit}"
        name = next((name for name, size in SPANS.items() if self.value % size == 0), "second")
        amount = self.value / SPANS[name]
        return f"{spell_number(amount)} {name}{'' if amount == 1 else 's'}"

    def in_words(self, labels: Labels = NO_LABELS) -> str:
        span = counted(self.value, "step") if self.unit == STEPS else self._span()
        return f"{Order(self.column, self.first, self.second, not self.upper).in_words(labels)} within {span}"

    def __str__(self) -> str:
        order = Order(self.column, self.first, self.second, not self.upper)
        return f"{order} within {self._span().removesuffix(' steps')}"


@dataclass(frozen=True, repr=False)
class EventCount(Measured):
    """A history has a label more than ``value`` times, or with ``op`` "<=" at most so often.

    Examples
    --------
    >>> EventCount("events", "login", ">", 3)
    <EventCount events has login at least 4 times>
    """

    column: str
    label: str
    op: str
    value: float

    @property
    def quantity(self) -> str:
        return f"count of {self.label!r} in {self.column!r}"

    def measure(self, cells: Cells) -> Floats:
        return event_log(cells, self.column).counts(self.label).astype(float)

    def _cut(self, low: float, high: float) -> tuple[str, float]:
        return "<=", low

    def atoms(self) -> list[Atom]:
        often = replace(self, op=">") if self.value else Has(self.column, self.label)
        return [Not(often) if self.upper else often]

    def implies(self, other: Condition) -> bool:
        if isinstance(other, EventCount):
            return self.label == other.label and self.value >= other.value
        return other in (Has(self.column, self.label), Order(self.column, self.label, self.label))

    @classmethod
    def parse(cls, tokens: Tokens) -> list[Condition]:
        """As in ``events has login at least 4 times``, or ``at most 2 times``."""
        column = tokens.name()
        if not tokens.take("has"):
            return []
        label = str(tokens.level())
        if not tokens.take("at"):
            return []
        least = tokens.need("least", "most") == "least"
        times = tokens.whole_number(int(least))
        tokens.need("times", "time")
        return [cls(column, label, ">", times - 1) if least else cls(column, label, "<=", times)]

    def _how_often(self) -> str:
        times = int(self.value) + (not self.upper)
        return f"at {'most' if self.upper else 'least'} {times} time{'' if times == 1 else 's'}"

    def in_words(self, labels: Labels = NO_LABELS) -> str:
        return f"{_history(self.column, labels)} has “{self.label}” {self._how_often()}"

    def __str__(self) -> str:
        return f"{spell_name(self.column)} has {spell_level(self.label)} {self._how_often()}"


@dataclass(frozen=True, repr=False)
class EventPlace(Condition):
    """A history has a label at its "start" or its "end".

    Examples
    --------
    >>> EventPlace("events", "end", "logout")
    <EventPlace events ends with logout>
    """

    column: str
    place: str
    label: str
    negated: bool = False

    def holds(self, cells: Cells) -> Mask:
        return event_log(cells, self.column).at_end(self.label, self.place == "end") != self.negated

    def implies(self, other: Condition) -> bool:
        return other in (self, Has(self.column, self.label))

    @classmethod
    def parse(cls, tokens: Tokens) -> list[Condition]:
        """As in ``events starts with login``, or ``events does not end with logout``."""
        column = tokens.name()
        negated = tokens.take_phrase("does", "not")
        verb = tokens.take("start", "end") if negated else tokens.take("starts", "ends")
        if not verb:
            return []
        tokens.need("with")
        return [cls(column, verb.removesuffix("s"), str(tokens.level()), negated)]

    def _verb(self) -> str:
        return f"does not {self.place} with" if self.negated else f"{self.place}s with"

    def in_words(self, labels: Labels = NO_LABELS) -> str:
        return f"{_history(self.column, labels)} {self._verb()} “{self.label}”"

    def __str__(self) -> str:
        return f"{spell_name(self.column)} {self._verb()} {spell_level(self.label)}"
