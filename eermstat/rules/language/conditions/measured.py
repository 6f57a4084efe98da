"""What bounds on a number that is measured on an object have in common, such as a count of events."""

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import replace
from typing import Self

from eermstat.rules.language.cells import Cells, Floats
from eermstat.rules.language.conditions.base import NO_LABELS, Condition, Labels, SqlWriter
from eermstat.rules.language.conditions.inequalities import Inequality, Terms


class Measured(Inequality):
    """A bound on a `quantity` of the object in a ``column``. A search moves it like any other threshold."""

    column: str
    missing = False
    tabular = False

    @property
    @abstractmethod
    def quantity(self) -> str:
        """A name for what is measured, which tells it from all else."""

    @abstractmethod
    def measure(self, cells: Cells) -> Floats:
        """The quantity in each row."""

    @property
    def terms(self) -> Terms:  # type: ignore[override]
        return ((self.quantity, 1.0),)

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def subject(self) -> Hashable:
        return type(self), self.quantity, self.upper

    def total(self, cells: Cells) -> Floats:
        return cells.computed((type(self), self.quantity), lambda: self.measure(cells))

    def but(self, missing: bool = False, **changes: object) -> Self:
        """A copy with another ``op`` or ``value``. There is no form with ``or missing``."""
        return replace(self, **changes)  # type: ignore[type-var]

    def in_words(self, labels: Labels = NO_LABELS) -> str:
        return Condition.in_words(self, labels)

    def renamed(self, labels: Labels) -> Self:
        return Condition.renamed(self, labels)

    def sql(self, writer: SqlWriter) -> str:
        return Condition.sql(self, writer)
