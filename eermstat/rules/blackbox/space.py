"""The inputs that a black box may be asked about. Each is a row of codes, so populations are arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from eermstat.rules.language.cells import Cells, Floats, Ints
from eermstat.rules.language.conditions import Condition


@dataclass(frozen=True)
class Freedom:
    """What a counterfactual may not change, and what it may only raise or lower."""

    immutable: tuple[str, ...] = ()
    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()


class Space(ABC):
    """What the search needs to know of a kind of input: a table, or objects made of concepts.

    ``data`` is the real rows as rules see them, ``rows`` their codes, and ``numeric`` the columns that
    can enter a sum.
    """

    data: pd.DataFrame
    rows: Ints
    numeric: Sequence[str] = ()
    changeable = True
    generations = 1  # how many times over the pool's rows are copied
    reader: Callable[[Any], pd.DataFrame] | None = None

    @abstractmethod
    def including(self, new: Any) -> tuple[Self, Ints, pd.Index]:
        """A space that can also express the ``new`` inputs, with their codes and their index."""

    @abstractmethod
    def frame(self, rows: Ints) -> pd.DataFrame:
        """The rows as rules see them."""

    def inputs(self, rows: Ints) -> Any:
        """The rows as the black box takes them."""
        return self.frame(rows)

    def example(self, row: Ints, index: pd.Index) -> Any:
        """One row, as it is shown to the user."""
        return self.frame(row[None]).set_axis(index)

    @abstractmethod
    def copies(self, sources: Ints, donors: Ints, rng: np.random.Generator) -> Ints:
        """A perturbed copy of each of ``sources``, with material from ``donors``."""

    @abstractmethod
    def conditions(self, cells: Cells, targets: Floats) -> list[Condition]:
        """The conditions to build rules from, given centred and scaled ``targets`` for the ``cells``."""

    def particulars(self, row: Ints) -> list[Condition]:
        """Further conditions, which ``row`` meets, for explaining it."""
        return []

    @abstractmethod
    def redrawn(self, n: int, rng: np.random.Generator) -> Ints:
        """Rows of cells that a mutation may put in."""

    @abstractmethod
    def singles(self, row: Ints, telling: Sequence[Condition]) -> Ints:
        """Copies of ``row`` with one cell changed. ``telling`` is what `conditions` gave."""

    @abstractmethod
    def gaps(self, row: Ints, others: Ints) -> Floats:
        """How far each cell of ``others`` is from the row's, from 0 to 1."""

    @abstractmethod
    def permitted(self, row: Ints, others: Ints, freedom: Freedom) -> Ints:
        """``others``, with the row's own cell wherever ``freedom`` forbids the change."""

    def between(self, row: Ints, other: Ints, cell: int) -> Ints:
        """Codes that lie between the row's ``cell`` and the other's, from the nearest to the row."""
        return np.empty(0, dtype=np.intp)

    @abstractmethod
    def changes(self, row: Ints, other: Ints) -> list[tuple[str, Any, Any, Condition]]:
        """Each difference: its name, the old and new value, and a condition that only ``other`` meets."""

    @abstractmethod
    def regressors(self, row: Ints, others: Ints) -> tuple[list[str], Floats]:
        """Readable variables for a linear fit around ``row``."""
