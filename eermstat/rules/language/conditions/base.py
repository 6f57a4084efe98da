"""What every kind of condition provides.

A new kind is a frozen dataclass with `holds`, `__str__` and `parse`. Its text is also how it is stored. The
other methods have safe defaults, which it overrides to get better prose, SQL, or more of its logic known.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import ClassVar, Protocol, Self

import numpy as np

from eermstat.errors import EERMError
from eermstat.inputs.levels import Level
from eermstat.rules.language.cells import Cells, Mask
from eermstat.rules.language.exact import Halfspace
from eermstat.rules.language.tokens import Tokens

Labels = Mapping[str, str]  # what to call a column in prose, where that is not its name
NO_LABELS: Labels = MappingProxyType({})

KINDS: list[type["Condition"]] = []  # every class that defines `parse`


class SqlWriter(Protocol):
    """The parts of SQL that quote the user's text, or that differ between databases."""

    def column(self, name: str) -> str: ...

    def literal(self, value: Level) -> str: ...

    def number(self, name: str) -> str:
        """A column as a term of a sum."""

    def compare(self, name: str, op: str, value: float) -> str: ...

    def compare_time(self, name: str, op: str, time: np.datetime64, utc: bool) -> str: ...

    def among(self, name: str, levels: Sequence[Level], negated: bool) -> str: ...

    def is_missing(self, name: str, negated: bool = False) -> str: ...

    def has_word(self, column: str, word: str) -> str:
        """A test, never NULL, that the column's text has the whole word or phrase, in any case."""

    def has_sign(self, column: str, sign: str) -> str:
        """A test, never NULL, that the column's text has the character."""

    def length(self, column: str) -> str:
        """The number of characters in the column's text."""


class Condition(ABC):
    """One test of a row. A missing value fails it, unless it says ``or missing``."""

    negated: bool = False  # a kind with this field holds exactly where its plain form does not
    tabular: ClassVar[bool] = False  # whether it reads plain cells, which are short enough to quote

    def __init_subclass__(cls) -> None:
        if "parse" in vars(cls):
            KINDS.append(cls)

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
    def named_levels(self) -> Mapping[str, Sequence[Level]]:
        """For each column, the levels that it names. They are checked against the data for typos."""
        return {}

    @classmethod
    def parse(cls, tokens: Tokens) -> Sequence["Condition"]:
        """The conditions whose text starts at the cursor, or none if the text is of another kind.

        The parser tries every kind from the same place, and takes the one that reads furthest.
        """
        return []

    def in_words(self, labels: Labels = NO_LABELS) -> str:
        """The condition as a clause for a lay reader. Nothing reads this text back."""
        return str(self.renamed(labels))

    def renamed(self, labels: Labels) -> Self:
        """The same condition on columns that have their labels for names. It is for printing only."""
        (column,) = self.columns
        return replace(self, column=labels.get(column, column))  # type: ignore[type-var]

    def sql(self, writer: SqlWriter) -> str:
        """An SQL test that is true in the same rows, and can be joined to others by AND."""
        raise EERMError(f"'{self}' cannot be written in SQL.")

    @property
    def subject(self) -> Hashable:
        """Conditions with the same subject can be joined into one by `widen` and `narrow`."""
        return self

    @property
    def upper(self) -> bool:
        """Whether it is an upper bound, which prints after the lower bound on the same column."""
        return False

    def widen(self, other: Self) -> "Condition | None":
        """The strictest condition that either implies, or None if that is no condition at all."""
        return self

    def narrow(self, other: Self) -> "Condition":
        """The condition that holds where both do."""
        return self

    def as_met_by(self, row: Cells) -> "Condition":
        """For a row that meets it, the condition less any alternatives that play no part there."""
        return self

    def implies(self, other: "Condition") -> bool:
        """Whether ``other`` must hold wherever this does. Both read one column, and neither is negated."""
        return self == other

    def atoms(self) -> Sequence["Atom"]:
        """The simplest tests that together say the same. Exact reasoning works on these."""
        return [Not(replace(self, negated=False))] if self.negated else [self]  # type: ignore[type-var]

    def opposite(self) -> "Condition":
        """The atom that holds exactly where this atom fails."""
        return Not(self)

    @property
    def allows_gap(self) -> bool:
        """Whether this atom holds where its column has no value."""
        return False

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self}>"


Atom = Condition | Halfspace


@dataclass(frozen=True, repr=False)
class Not(Condition):
    """The atom that holds where ``condition`` fails. It serves reasoning, and never appears in a rule."""

    condition: Condition

    def holds(self, cells: Cells) -> Mask:
        return ~self.condition.holds(cells)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.condition.columns

    def opposite(self) -> Condition:
        return self.condition

    @property
    def allows_gap(self) -> bool:
        return not self.condition.allows_gap

    def __str__(self) -> str:
        return f"not {self.condition}"


def text_or_missing(text: str, missing: bool) -> str:
    return f"({text} or missing)" if missing else text


def words_or_missing(clause: str, missing: bool) -> str:
    return f"{clause}, or is missing" if missing else clause


def sql_or_missing(test: str, columns: Iterable[str], missing: bool, writer: SqlWriter) -> str:
    gaps = map(writer.is_missing, columns)
    return f"({' OR '.join([test, *gaps])})" if missing else test
