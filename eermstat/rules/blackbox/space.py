"""The inputs that a black box may be asked about. Each is a row of codes, so populations are arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from eermstat.rules.language.cells import Cells, Floats, Ints, Mask
from eermstat.rules.language.conditions import Condition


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

    def possible(self, rows: Ints) -> Mask:
        """Which rows can exist. The black box is asked about no others."""
        return np.ones(len(rows), dtype=bool)

    @abstractmethod
    def copies(self, sources: Ints, donors: Ints, rng: np.random.Generator) -> Ints:
        """A perturbed copy of each of ``sources``, with material from ``donors``."""

    @abstractmethod
    def conditions(self, cells: Cells, targets: Floats) -> list[Condition]:
        """The conditions to build rules from, given centred and scaled ``targets`` for the ``cells``."""
