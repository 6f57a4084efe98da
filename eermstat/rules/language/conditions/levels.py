"""Tests of which level a column holds, and of whether it holds any."""

import operator
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from eermstat.inputs.levels import Level, plain_scalar, sort_levels
from eermstat.report.prose import joined, value_in_words
from eermstat.rules.language.cells import Cells, Mask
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
from eermstat.rules.language.spelling import spell_level, spell_name
from eermstat.rules.language.tokens import Tokens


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
    tabular = True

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

    @property
    def named_levels(self) -> Mapping[str, Sequence[Level]]:
        return {self.column: self.levels}

    def atoms(self) -> list[Atom]:
        return [self]

    def opposite(self) -> Self:
        return replace(self, negated=not self.negated, missing=not self.missing)

    @property
    def allows_gap(self) -> bool:
        return self.missing

    @classmethod
    def parse(cls, tokens: Tokens) -> list[Condition]:
        """As in ``job = clerk``, ``job != clerk``, ``job in {a, b}`` or ``job not in {a, b}``."""
        column = tokens.name()
        test = tokens.take("=", "!=", "in", "not")
        if not test:
            return []
        if test == "not":
            tokens.need("in")
        levels = (tokens.level(),) if test in ("=", "!=") else tokens.level_set()
        return [cls(column, levels, test in ("!=", "not"), tokens.or_missing())]

    def in_words(self, labels: Labels = NO_LABELS) -> str:
        levels = [value_in_words(level) for level in self.levels]
        if not self.negated:
            listed = joined(levels, "or")
        elif len(levels) == 1:
            listed = f"not {levels[0]}"
        elif len(levels) == 2:
            listed = f"neither {levels[0]} nor {levels[1]}"
        else:
            listed = f"none of {', '.join(levels)}"
        return words_or_missing(f"{labels.get(self.column, self.column)} is {listed}", self.missing)

    def sql(self, writer: SqlWriter) -> str:
        test = writer.among(self.column, self.levels, self.negated)
        return sql_or_missing(test, self.columns, self.missing, writer)

    def __str__(self) -> str:
        listed = ", ".join(map(spell_level, self.levels))
        if len(self.levels) == 1:
            test = f"{'!=' if self.negated else '='} {listed}"
        else:
            test = f"{'not in' if self.negated else 'in'} {{{listed}}}"
        return text_or_missing(f"{spell_name(self.column)} {test}", self.missing)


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
    tabular = True

    def holds(self, cells: Cells) -> Mask:
        return cells.missing(self.column) != self.negated

    def atoms(self) -> list[Atom]:
        return [self]

    def opposite(self) -> Self:
        return replace(self, negated=not self.negated)

    @property
    def allows_gap(self) -> bool:
        return not self.negated

    @classmethod
    def parse(cls, tokens: Tokens) -> list[Condition]:
        column = tokens.name()
        if not tokens.take("is"):
            return []
        negated = bool(tokens.take("not"))
        tokens.need("missing")
        return [cls(column, negated)]

    def in_words(self, labels: Labels = NO_LABELS) -> str:
        return f"{labels.get(self.column, self.column)} is {'known' if self.negated else 'missing'}"

    def sql(self, writer: SqlWriter) -> str:
        return writer.is_missing(self.column, self.negated)

    def __str__(self) -> str:
        return f"{spell_name(self.column)} is {'not ' if self.negated else ''}missing"
