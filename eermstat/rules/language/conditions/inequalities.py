"""Bounds on a number, a date, or a weighted sum of columns."""

import operator
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from eermstat.errors import DataError, EERMError
from eermstat.inputs.times import is_zoned
from eermstat.inputs.values import read
from eermstat.rules.language.cells import Cells, Floats, Mask
from eermstat.rules.language.conditions.base import (
    NO_LABELS,
    Atom,
    Condition,
    Labels,
    SqlWriter,
    sql_or_missing,
    text_or_missing,
    words_or_missing,
)
from eermstat.rules.language.dates import roundest_time, spell_time, to_time
from eermstat.rules.language.exact import Halfspace, decimal
from eermstat.rules.language.rounding import as_in_decimals, round_cut
from eermstat.rules.language.spelling import spell_name, spell_number
from eermstat.rules.language.tokens import Tokens

COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
MIRROR = str.maketrans("<>", "><")
NUMBER_WORDS = {"<": "is under", "<=": "is at most", ">": "is over", ">=": "is at least"}
TIME_WORDS = {"<": "is before", "<=": "is no later than", ">": "is after", ">=": "is no earlier than"}
ROUNDING = 1e-14  # of its parts, by which a sum in SQL may miss a bound that it meets in decimals

Terms = tuple[tuple[str, float], ...]


def _parse_terms(tokens: Tokens) -> Terms:
    terms: list[tuple[str, float]] = []
    while (sign := tokens.take("+", "-")) or not terms:
        factor = 1.0
        if tokens.next.kind == "number":
            factor = float(tokens.number())
            tokens.take("*")
        terms.append((tokens.name(), -factor if sign == "-" else factor))
    return tuple(terms)


def _parse_left_bound(tokens: Tokens) -> list[tuple[str, float]]:
    """The ``18 <=`` of ``18 <= age < 30``, if there is one, turned to face the column."""
    sign = int(tokens.next.text in ("-", "+"))
    if tokens.ahead(sign).kind != "number" or tokens.ahead(sign + 1).text not in COMPARE:
        return []
    value = tokens.number()
    return [(tokens.need(*COMPARE).translate(MIRROR), value)]


def _compares_dates(tokens: Tokens) -> bool:
    return "date" in (tokens.next.kind, tokens.ahead(2).kind)


def _is_one_column(terms: Terms) -> bool:
    return len(terms) == 1 and terms[0][1] == 1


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
    tabular = True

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
        if _is_one_column(self.terms):
            return _undated(self.terms[0][0], cells)
        with np.errstate(all="ignore"):
            parts = np.array([factor * _undated(name, cells) for name, factor in self.terms])
            return as_in_decimals(parts.sum(axis=0), np.abs(parts).max(axis=0))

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

    def atoms(self) -> list[Atom]:
        terms = ((name, decimal(factor)) for name, factor in self.terms)
        return [Halfspace.of(terms, self.op, decimal(self.value), self.missing)]

    @classmethod
    def parse(cls, tokens: Tokens) -> list[Condition]:
        """As in ``age < 30``, ``18 <= age < 30``, ``x + 2 * y > 1`` or ``x < y``."""
        if _compares_dates(tokens):
            return []
        bounds = _parse_left_bound(tokens)
        terms = _parse_terms(tokens)
        if op := tokens.take(*COMPARE):
            if tokens.next.kind in ("word", "name"):  # columns on the right move to the left
                terms += tuple((name, -factor) for name, factor in _parse_terms(tokens))
                bounds.append((op, 0))
            else:
                bounds.append((op, tokens.number()))
        if not bounds:
            return [] if _is_one_column(terms) else tokens.fail("<, <=, > or >= after a sum")
        missing = tokens.or_missing()
        return [inequality(terms, op, value, missing) for op, value in bounds]

    def in_words(self, labels: Labels = NO_LABELS) -> str:
        parts = [
            ("− " if factor < 0 else "+ ")
            + ("" if abs(factor) == 1 else f"{spell_number(abs(factor))} × ")
            + labels.get(name, name)
            for name, factor in self.terms
        ]
        total = " ".join(parts).removeprefix("+ ")
        return words_or_missing(f"{total} {NUMBER_WORDS[self.op]} {spell_number(self.value)}", self.missing)

    def sql(self, writer: SqlWriter) -> str:
        if _is_one_column(self.terms):
            test = writer.compare(self.columns[0], self.op, self.value)
        else:
            parts = [
                f"{writer.literal(float(factor))} * {writer.number(name)}" for name, factor in self.terms
            ]
            sizes = " + ".join(f"ABS({part})" for part in parts) or 0
            slack = f"{'+' if self.op in ('<=', '>') else '-'} {ROUNDING} * ({sizes})"
            test = f"{' + '.join(parts) or 0} {self.op} {writer.literal(self.value)} {slack}"
        return sql_or_missing(test, self.columns, self.missing, writer)

    def __str__(self) -> str:
        left = ""
        for name, factor in self.terms:
            left += (" - " if left else "-") if factor < 0 else (" + " if left else "")
            left += ("" if abs(factor) == 1 else f"{spell_number(abs(factor))} * ") + spell_name(name)
        return text_or_missing(f"{left} {self.op} {spell_number(self.value)}", self.missing)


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

    @classmethod
    def parse(cls, tokens: Tokens) -> list[Condition]:
        """As in ``opened >= 2021-03-01``, or ``2021-03-01 <= opened < 2022-01-01``."""
        if not _compares_dates(tokens):
            return []
        bounds = []
        if tokens.next.kind == "date":
            bounds.append((tokens.date(), tokens.need(*COMPARE).translate(MIRROR)))
        column = tokens.name()
        if op := tokens.take(*COMPARE) if bounds else tokens.need(*COMPARE):
            bounds.append((tokens.date() if tokens.next.kind == "date" else tokens.fail("a date"), op))
        missing = tokens.or_missing()
        return [cls(column, op, seconds, missing, utc) for (seconds, utc), op in bounds]

    def in_words(self, labels: Labels = NO_LABELS) -> str:
        name = labels.get(self.column, self.column)
        return words_or_missing(
            f"{name} {TIME_WORDS[self.op]} {spell_time(self.value, self.utc)}", self.missing
        )

    def sql(self, writer: SqlWriter) -> str:
        """Always < or >=, which are also right where dates are stored as text, with or without their times."""
        time = to_time(self.value) + int(self.op in ("<=", ">"))
        test = writer.compare_time(self.column, "<" if self.upper else ">=", time, self.utc)
        return sql_or_missing(test, self.columns, self.missing, writer)

    def __str__(self) -> str:
        text = f"{spell_name(self.column)} {self.op} {spell_time(self.value, self.utc)}"
        return text_or_missing(text, self.missing)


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

    def renamed(self, labels: Labels) -> Self:
        return replace(self, terms=renamed_terms(self.terms, labels))


def renamed_terms(terms: Terms, labels: Labels) -> Terms:
    return tuple((labels.get(name, name), factor) for name, factor in terms)


def inequality(terms: Terms, op: str, value: float, missing: bool = False) -> Inequality:
    """A `Threshold` if ``terms`` is one bare column, and otherwise a `Linear`."""
    if _is_one_column(terms):
        return Threshold(terms[0][0], op, value, missing)
    return Linear(terms, op, value, missing)
