"""Tests of the words, phrases and signs in a text, of its length, or of the concepts in an object."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eermstat.errors import DataError, EERMError
from eermstat.inputs.words import has_phrase, is_sign
from eermstat.report.prose import joined
from eermstat.rules.language.cells import IMAGE, OBJECT, TEXT, Cells, Floats, Ints, Mask
from eermstat.rules.language.conditions.base import NO_LABELS, Atom, Condition, Labels, SqlWriter
from eermstat.rules.language.conditions.inequalities import COMPARE, NUMBER_WORDS
from eermstat.rules.language.conditions.measured import Measured
from eermstat.rules.language.histories import EVENTS
from eermstat.rules.language.rounding import roundest
from eermstat.rules.language.spelling import spell_level, spell_name, spell_number
from eermstat.rules.language.tokens import Tokens


def as_searched(term: str) -> str:
    """A text's words are read in lower case."""
    return term if is_sign(term) else term.lower()


def _has_texts(cells: Cells, column: str) -> bool:
    def look() -> bool:
        return any(isinstance(cell, str) for cell in cells.column(column))

    return cells.computed((_has_texts, column), look)


def rows_with(cells: Cells, column: str, concept: str) -> Ints:
    """The rows whose cell has a concept, or whose text has a word, a phrase or a sign. Words may be in any case."""
    postings = cells.postings(column)
    if concept != concept.lower() and _has_texts(cells, column):
        concept = as_searched(concept)
    if concept in postings or not (" " in concept or is_sign(concept)):
        return np.array(postings.get(concept, []), dtype=np.intp)

    def search() -> Ints:
        texts = cells.column(column).to_numpy()
        if is_sign(concept):
            found = [row for row, text in enumerate(texts) if isinstance(text, str) and concept in text]
        else:
            rows = min((postings.get(word, []) for word in concept.split(" ")), key=len)
            found = [row for row in rows if isinstance(texts[row], str) and has_phrase(texts[row], concept)]
        return np.array(found, dtype=np.intp)

    return cells.computed((rows_with, column, concept), search)


@dataclass(frozen=True, repr=False)
class Has(Condition):
    """The column's text has a word, a phrase or a sign, or its object a concept; with ``negated`` it lacks it.

    Examples
    --------
    >>> Has("text", "refund"), Has("text", "not good", negated=True)
    (<Has text has refund>, <Has text lacks "not good">)
    """

    column: str
    concept: str
    negated: bool = False

    def holds(self, cells: Cells) -> Mask:
        found = np.full(len(cells), self.negated)
        found[rows_with(cells, self.column, self.concept)] = not self.negated
        return found

    def implies(self, other: Condition) -> bool:
        if isinstance(other, HasAny):
            return any(self.implies(Has(self.column, concept)) for concept in other.concepts)
        if isinstance(other, Has) and self.column == TEXT:
            return f" {other.concept} " in f" {self.concept} "
        return self == other

    @classmethod
    def parse(cls, tokens: Tokens) -> list[Condition]:
        column = tokens.name()
        verb = tokens.take("has", "lacks")
        if not verb:
            return []
        is_patch = tokens.ahead(1).kind == "number" and tokens.take("patch")
        concept = f"patch {tokens.whole_number(1)}" if is_patch else str(tokens.level())
        return [cls(column, concept, verb == "lacks")]

    @property
    def _is_patch(self) -> bool:
        return self.column == IMAGE and re.fullmatch("patch [1-9][0-9]{0,8}", self.concept) is not None

    def in_words(self, labels: Labels = NO_LABELS) -> str:
        verb = "does not contain" if self.negated else "contains"
        subject = labels.get(self.column, "history" if self.column == EVENTS else self.column)
        return f"the {subject} {verb} {self.concept if self._is_patch else f'“{self.concept}”'}"

    def sql(self, writer: SqlWriter) -> str:
        if self.column in (OBJECT, IMAGE, EVENTS):
            raise EERMError(
                f"'{self}' tests a history, an image or what a concepts function finds, which SQL cannot read."
            )
        search = writer.has_sign if is_sign(self.concept) else writer.has_word
        found = search(self.column, as_searched(self.concept))
        return f"NOT {found}" if self.negated else found

    def __str__(self) -> str:
        concept = self.concept if self._is_patch else spell_level(self.concept)
        return f"{spell_name(self.column)} {'lacks' if self.negated else 'has'} {concept}"


@dataclass(frozen=True, repr=False)
class HasAny(Condition):
    """The column has at least one of some words or phrases; with ``negated`` it has none. It counts as one condition.

    Examples
    --------
    >>> HasAny("text", ("dull", "awful", "not good"))
    <HasAny text has any of {awful, dull, "not good"}>
    """

    column: str
    concepts: tuple[str, ...]
    negated: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "concepts", tuple(sorted(set(self.concepts))))

    def holds(self, cells: Cells) -> Mask:
        found = np.full(len(cells), self.negated)
        for concept in self.concepts:
            found[rows_with(cells, self.column, concept)] = not self.negated
        return found

    def _each(self) -> list[Has]:
        return [Has(self.column, concept) for concept in self.concepts]

    def as_met_by(self, row: Cells) -> Condition:
        met = [one for one in self._each() if one.holds(row).all()]
        if len(met) > 1:
            return HasAny(self.column, tuple(one.concept for one in met))
        return met[0] if met else self

    def implies(self, other: Condition) -> bool:
        return all(one.implies(other) for one in self._each())

    def atoms(self) -> Sequence[Atom]:
        return [one.opposite() for one in self._each()] if self.negated else [self]

    @classmethod
    def parse(cls, tokens: Tokens) -> list[Condition]:
        """As in ``text has any of {awful, dull}``, or ``text has none of {awful, dull}``."""
        column = tokens.name()
        negated = tokens.take_phrase("has", "none", "of")
        if not (negated or tokens.take_phrase("has", "any", "of")):
            return []
        concepts = tokens.level_set() or tokens.fail("at least one word in the braces")
        return [cls(column, tuple(map(str, concepts)), negated)]

    def in_words(self, labels: Labels = NO_LABELS) -> str:
        listed = joined([f"“{concept}”" for concept in self.concepts], "or")
        return f"the {labels.get(self.column, self.column)} contains {'none of ' * self.negated}{listed}"

    def sql(self, writer: SqlWriter) -> str:
        found = f"({' OR '.join(one.sql(writer) for one in self._each())})"
        return f"NOT {found}" if self.negated else found

    def __str__(self) -> str:
        listed = ", ".join(map(spell_level, self.concepts))
        return f"{spell_name(self.column)} has {'none' if self.negated else 'any'} of {{{listed}}}"


@dataclass(frozen=True, repr=False)
class TextLength(Measured):
    """A bound on the number of characters in a text.

    Examples
    --------
    >>> TextLength("text", ">", 80)
    <TextLength length of text > 80>
    """

    column: str
    op: str
    value: float

    @property
    def quantity(self) -> str:
        return f"length of {spell_name(self.column)}"

    def measure(self, cells: Cells) -> Floats:
        texts = cells.column(self.column)
        if not all(isinstance(text, str) for text in texts.dropna()):
            raise DataError(
                f"'{self}' counts the characters of a text, and {self.column!r} holds other things."
            )
        return np.array([len(text) if isinstance(text, str) else np.nan for text in texts], dtype=float)

    @classmethod
    def parse(cls, tokens: Tokens) -> list[Condition]:
        if not tokens.take_phrase("length", "of"):
            return []
        return [cls(tokens.name(), tokens.need(*COMPARE), tokens.number())]

    def in_words(self, labels: Labels = NO_LABELS) -> str:
        subject = f"the {labels.get(self.column, self.column)}"
        return f"{subject} {NUMBER_WORDS[self.op]} {spell_number(self.value)} characters long"

    def _cut(self, low: float, high: float) -> tuple[str, float]:
        return "<=", roundest(low, high - 1)

    def sql(self, writer: SqlWriter) -> str:
        return f"{writer.length(self.column)} {self.op} {spell_number(self.value)}"

    def __str__(self) -> str:
        return f"{self.quantity} {self.op} {spell_number(self.value)}"
