"""The kinds of condition. Each knows where it holds, how it prints, its size, and how it merges."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from eermstat.errors import DataError, EERMError
from eermstat.inputs.levels import Level, plain_scalar, sort_levels
from eermstat.inputs.times import is_zoned
from eermstat.inputs.values import read
from eermstat.rules.language.cells import Cells, Floats, Mask
from eermstat.rules.language.dates import roundest_time, spell_time
from eermstat.rules.language.rounding import round_cut
from eermstat.rules.language.spelling import spell_level, spell_name, spell_number

COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
Terms = tuple[tuple[str, float], ...]


class Condition(ABC):
    """One comparison. A missing value fails it, unless it says ``or missing``."""

    @abstractmethod
    def holds(self, cells: Cells) -> Mask:
        """Which rows meet the condition."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return (self.column,)  # type: ignore[attr-defined]

    @property
    def size(self) -> int:
        """What it is charged: one for each level or term that a reader must take in."""
        return 1

    @property
    def subject(self) -> Hashable:
        """Conditions with the same subject can be joined into one by `widen` and `narrow`."""
        return self

    def widen(self, other: Self) -> "Condition | None":
        """The strictest condition that either implies, or None if that is no condition at all."""
        return self

    def narrow(self, other: Self) -> "Condition":
        """The condition that holds where both do."""
        return self

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self}>"


def _or_missing(text: str, missing: bool) -> str:
    return f"({text} or missing)" if missing else text


def _undated(name: str, cells: Cells) -> Floats:
    if cells.is_date(name):
        raise DataError(f"column {name!r} holds dates; compare it with one, such as 2024-01-31.")
    return cells.numbers(name)


class Inequality(Condition):
    """A sum of ``terms``, each a column and its coefficient, compared with ``value``."""

    terms: Terms
    op: str
    value: float
    missing: bool

    def __post_init__(self) -> None:
        if self.op not in COMPARE or not np.isfinite([self.value, *(c for _, c in self.terms)]).all():
            raise EERMError(f"a comparison needs one of {list(COMPARE)} and finite numbers.")
        object.__setattr__(self, "value", float(self.value))

    @property
    def upper(self) -> bool:
        """Whether ``value`` bounds the sum from above."""
        return self.op[0] == "<"

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.terms)

    @property
    def size(self) -> int:
        return len(self.terms)

    @property
    def subject(self) -> Hashable:
        return self.terms, self.upper

    def total(self, cells: Cells) -> Floats:
        """The left-hand side in each row."""
        (name, factor), *others = self.terms
        if factor == 1 and not others:
            return _undated(name, cells)
        with np.errstate(all="ignore"):
            parts = np.array([factor * _undated(name, cells) for name, factor in self.terms])
            # 0.1 + 0.2 must meet "<= 0.3", so the sum keeps 14 digits of its largest part.
            digits = 13 - np.floor(np.log10(np.abs(parts).max(axis=0)))
            total, unit = parts.sum(axis=0), 10.0**digits
            return np.where((digits >= 0) & (digits <= 22), np.round(total * unit) / unit, total)

    def holds(self, cells: Cells) -> Mask:
        total = self.total(cells)
        met = COMPARE[self.op](total, self.value)
        return met | np.isnan(total) if self.missing else met

    def but(self, **changes: Any) -> Self:
        """A copy with another ``op``, ``value`` or ``missing``."""
        return replace(self, **changes)  # type: ignore[type-var]

    def between(self, low: float, high: float) -> Self:
        """The roundest bound on the same side that parts ``low`` from ``high``."""
        op, value = self._cut(low, high)
        return self.but(op=op if self.upper else OPPOSITE[op], value=value)

    def _cut(self, low: float, high: float) -> tuple[str, float]:
        return round_cut(low, high)

    def _reach(self) -> tuple[float, int]:
        return self.value if self.upper else -self.value, len(self.op)

    def widen(self, other: Self) -> Self:
        return max(self, other, key=Inequality._reach).but(missing=self.missing or other.missing)

    def narrow(self, other: Self) -> Self:
        return min(self, other, key=Inequality._reach).but(missing=self.missing and other.missing)

    def __str__(self) -> str:
        left = ""
        for name, factor in self.terms:
            left += (" - " if left else "-") if factor < 0 else (" + " if left else "")
            left += ("" if abs(factor) == 1 else f"{spell_number(abs(factor))} * ") + spell_name(name)
        return _or_missing(f"{left} {self.op} {spell_number(self.value)}", self.missing)


@dataclass(frozen=True, repr=False)
class Threshold(Inequality):
    """A bound on one numeric column.

    Examples
    --------
    >>> Threshold("age", "<", 25)
    <Threshold age < 25>
    """

    column: str
    op: str
    value: float
    missing: bool = False

    @property
    def terms(self) -> Terms:  # type: ignore[override]
        return ((self.column, 1.0),)


@dataclass(frozen=True, repr=False)
class DateThreshold(Threshold):
    """A bound on a column of dates or times, whose ``value`` is in seconds since 1970.

    With ``utc`` it is an instant, the same in every zone. Otherwise it is what the column's own clocks show.

    Examples
    --------
    >>> DateThreshold("opened", ">=", 1_614_556_800)
    <DateThreshold opened >= 2021-03-01>
    """

    utc: bool = False

    @property
    def subject(self) -> Hashable:
        return self.terms, self.upper, self.utc

    def total(self, cells: Cells) -> Floats:
        if not cells.is_date(self.column) and not cells.missing(self.column).all():
            raise DataError(f"'{self}' needs dates; convert column {self.column!r} with pd.to_datetime.")
        return cells.seconds(self.column, self.utc)

    def _cut(self, low: float, high: float) -> tuple[str, float]:
        return "<", roundest_time(low, high)

    def __str__(self) -> str:
        text = f"{spell_name(self.column)} {self.op} {spell_time(self.value, self.utc)}"
        return _or_missing(text, self.missing)


def upper_bound(name: str, cells: Cells) -> Threshold:
    """A bound on a column, of the kind that suits it, to be moved by `Inequality.between`."""
    if cells.is_date(name):
        return DateThreshold(name, "<", 0, utc=is_zoned(read(cells.column(name))))
    return Threshold(name, "<", 0)


@dataclass(frozen=True, repr=False)
class Linear(Inequality):
    """A bound on a weighted sum of columns.

    Examples
    --------
    >>> Linear((("checking", 1), ("savings", -0.5)), "<", 200)
    <Linear checking - 0.5 * savings < 200>
    """

    terms: Terms
    op: str
    value: float
    missing: bool = False


def inequality(terms: Terms, op: str, value: float, missing: bool = False) -> Inequality:
    """A `Threshold` if ``terms`` is one bare column, and otherwise a `Linear`."""
    if len(terms) == 1 and terms[0][1] == 1:
        return Threshold(terms[0][0], op, value, missing)
    return Linear(terms, op, value, missing)


@dataclass(frozen=True, repr=False)
class Levels(Condition):
    """The column holds one of ``levels``, or with ``negated`` any other.

    Examples
    --------
    >>> Levels("job", ("clerk", "self employed"), negated=True)
    <Levels job not in {clerk, "self employed"}>
    """

    column: str
    levels: tuple[Level, ...]
    negated: bool = False
    missing: bool = False

    def __post_init__(self) -> None:
        ordered = sort_levels({plain_scalar(level) for level in self.levels})
        object.__setattr__(self, "levels", tuple(ordered))

    @property
    def size(self) -> int:
        return len(self.levels)

    @property
    def subject(self) -> Hashable:
        return self.column

    def holds(self, cells: Cells) -> Mask:
        listed = cells.among(self.column, self.levels)
        absent = cells.codes(self.column)[0] < 0
        met = ~(listed | absent) if self.negated else listed
        return met | absent if self.missing else met

    def _joined(self, other: Self, join: Any) -> "Levels":
        negated = join(self.negated, other.negated)  # what becomes of a level that neither lists
        levels = [
            level
            for level in self.levels + other.levels
            if join((level in self.levels) != self.negated, (level in other.levels) != other.negated)
            != negated
        ]
        return Levels(self.column, tuple(levels), negated, join(self.missing, other.missing))

    def widen(self, other: Self) -> Condition | None:
        either = self._joined(other, operator.or_)
        if either.negated and not either.levels:
            return None if either.missing else Missing(self.column, negated=True)
        return either

    def narrow(self, other: Self) -> "Levels":
        return self._joined(other, operator.and_)

    def __str__(self) -> str:
        listed = ", ".join(map(spell_level, self.levels))
        if len(self.levels) == 1:
            test = f"{'!=' if self.negated else '='} {listed}"
        else:
            test = f"{'not in' if self.negated else 'in'} {{{listed}}}"
        return _or_missing(f"{spell_name(self.column)} {test}", self.missing)


@dataclass(frozen=True, repr=False)
class Missing(Condition):
    """The column has no value, or with ``negated`` has one.

    Examples
    --------
    >>> Missing("income")
    <Missing income is missing>
    """

    column: str
    negated: bool = False

    def holds(self, cells: Cells) -> Mask:
        return cells.missing(self.column) != self.negated

    def __str__(self) -> str:
        return f"{spell_name(self.column)} is {'not ' if self.negated else ''}missing"


@dataclass(frozen=True, repr=False)
class Has(Condition):
    """The column's text has a word, or its object has a concept; with ``negated`` it lacks it.

    Examples
    --------
    >>> Has("text", "refund")
    <Has text has refund>
    """

    column: str
    concept: str
    negated: bool = False

    def holds(self, cells: Cells) -> Mask:
        found = np.full(len(cells), self.negated)
        found[cells.postings(self.column).get(self.concept, [])] = not self.negated
        return found

    def __str__(self) -> str:
        return f"{spell_name(self.column)} {'lacks' if self.negated else 'has'} {spell_level(self.concept)}"
