"""The inputs that a black box may be asked about. Each is a row of codes, so populations are arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from eermstat.rules.blackbox.memory import Keys, row_keys
from eermstat.rules.language.cells import Cells, Floats, Ints, Mask
from eermstat.rules.language.conditions import Condition

BLOCK = 20_000  # the most rows of a table in one call to the black box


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
    budget: int | None = None  # the queries that a pool may cost, unless the user sets a cap
    batch = BLOCK
    rounds = 1  # in which the copies are made; the space learns from each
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

    def keys(self, rows: Ints) -> Keys:
        """A number for each row. Rows that share one are the same to the black box."""
        return row_keys(rows)

    def identities(self) -> pd.DataFrame:
        """The real rows, in a form that shows which are copies of each other."""
        return self.data

    def learned(self, rows: Ints, labels: Ints, rng: np.random.Generator) -> Self:
        """The space once it has seen the numbered outcomes of ``rows``: first real ones, and then copies too.

        No held-out row is among them. A space may use them to choose its concepts, and what to copy.
        """
        return self

    def possible(self, rows: Ints) -> Mask:
        """Which rows can exist. The black box is asked about no others."""
        return np.ones(len(rows), dtype=bool)

    @abstractmethod
    def copies(self, sources: Ints, donors: Ints, rng: np.random.Generator) -> Ints:
        """A perturbed copy of each of ``sources``, with material from ``donors``."""

    @abstractmethod
    def conditions(self, cells: Cells, targets: Floats) -> list[Condition]:
        """The conditions to build rules from, given centred and scaled ``targets`` for the ``cells``."""
