"""The inputs that a black box may be asked about. Each is a row of codes, so populations are arrays."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from eermstat.rules.blackbox.memory import Keys, row_keys
from eermstat.rules.blackbox.reader import Illustration, Reader
from eermstat.rules.language.cells import Cells, Floats, Ints, Mask
from eermstat.rules.language.conditions import Condition

BLOCK = 20_000  # the most rows of a table in one call to the black box


class Space(ABC):
    """What the search needs to know of a kind of input: it makes copies, and offers conditions.

    Attributes
    ----------
    data : DataFrame
        The real rows, under the user's index, in a form that shows which are copies of each other.
    rows : array
        Their codes.
    numeric : sequence of str
        The columns that can enter a sum.
    reader : Reader or None
        How objects are read. A table needs none.
    """

    data: pd.DataFrame
    rows: Ints
    numeric: Sequence[str] = ()
    reader: Reader | None = None
    changeable = True
    generations = 1  # how many times over the pool's rows are copied
    budget: int | None = None  # the queries that a pool may cost, unless the user sets a cap
    room = 50_000  # the most copies that memory allows in a pool
    batch = BLOCK

    @property
    def columns(self) -> pd.Index:
        """Those that rules test."""
        return self.data.columns

    @abstractmethod
    def including(self, new: Any) -> tuple[Self, Ints, pd.Index]:
        """A space that can also express the ``new`` inputs, with their codes and their index."""

    @abstractmethod
    def frame(self, rows: Ints) -> pd.DataFrame:
        """The rows as rules see them."""

    def inputs(self, rows: Ints) -> Any:
        """The rows as the black box takes them."""
        return self.frame(rows)

    def keys(self, rows: Ints) -> Keys:
        """A number for each row. Rows that share one are the same to the black box."""
        return row_keys(rows)

    def seen(self, positions: Ints) -> pd.DataFrame:
        """Some of the real rows as rules see them, under the user's index."""
        return self.data.take(positions)

    def prepared(self, rows: Ints, labels: Ints, rng: np.random.Generator) -> Self:
        """The space once it has seen the numbered outcomes of the real ``rows`` that are not held out.

        It may learn from them its concepts, and how to make copies.
        """
        return self

    def refined(self, rows: Ints, labels: Ints) -> Self:
        """The space once it has seen those of copies too. Its concepts may change, but not what codes stand for."""
        return self

    def illustrations(self, row: Ints, conditions: Sequence[Condition]) -> list[Illustration]:
        """Pictures of what some conditions mean for one real row, which show no other."""
        return []

    def possible(self, rows: Ints) -> Mask:
        """Which rows can exist. The black box is asked about no others."""
        return np.ones(len(rows), dtype=bool)

    @abstractmethod
    def copies(self, sources: Ints, donors: Ints, rng: np.random.Generator) -> Ints:
        """A perturbed copy of each of ``sources``, with material from ``donors``."""

    @abstractmethod
    def conditions(self, cells: Cells, targets: Floats) -> list[Condition]:
        """The conditions to build rules from, given centred and scaled ``targets`` for the ``cells``."""
