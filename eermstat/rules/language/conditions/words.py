"""Tests of the words in a text, or of the concepts in an object."""

from dataclasses import dataclass

import numpy as np

from eermstat.rules.language.cells import Cells, Mask
from eermstat.rules.language.conditions.base import NO_LABELS, Condition, Labels, SqlWriter
from eermstat.rules.language.spelling import spell_level, spell_name
from eermstat.rules.language.tokens import Tokens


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

    @classmethod
    def parse(cls, tokens: Tokens) -> list[Condition]:
        column = tokens.name()
        verb = tokens.take("has", "lacks")
        return [cls(column, str(tokens.level()), verb == "lacks")] if verb else []

    def in_words(self, labels: Labels = NO_LABELS) -> str:
        verb = "does not contain" if self.negated else "contains"
        return f"the {labels.get(self.column, self.column)} {verb} “{self.concept}”"

    def sql(self, writer: SqlWriter) -> str:
        found = writer.has_word(self.column, self.concept)
        return f"NOT {found}" if self.negated else found

    def __str__(self) -> str:
        return f"{spell_name(self.column)} {'lacks' if self.negated else 'has'} {spell_level(self.concept)}"
