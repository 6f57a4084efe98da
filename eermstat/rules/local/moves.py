"""The changes that a search may make to one row: which there are, which are allowed, and how far they go.

The search itself knows only arrays of codes. `Moves` is what it needs of a kind of input, and is written once
for tables and once for texts and objects. The methods about numbers have defaults for inputs that have none.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs.arguments import number
from eermstat.rules.causal.arguments import names
from eermstat.rules.language.cells import Floats, Ints
from eermstat.rules.language.conditions import Condition

EXTENT = 2.0  # what a change costs for each level's worth of its size, beside the 1 that it costs anyway


def spaced(codes: Ints, n: int) -> Ints:
    """Up to ``n`` of the codes, evenly spaced, with the first and the last."""
    return codes if len(codes) <= n else codes[np.arange(n) * (len(codes) - 1) // (n - 1)]


@dataclass(frozen=True)
class Freedom:
    """What advice may not change, may only raise or lower, the values it may give, and what a change costs."""

    immutable: tuple[str, ...] = ()
    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()
    ranges: Mapping[str, Any] = field(default_factory=dict)
    costs: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, immutable: Any, increasing: Any, decreasing: Any, ranges: Any, costs: Any) -> "Freedom":
        """From the user's arguments."""
        for name, given in (("ranges", ranges), ("costs", costs)):
            if not isinstance(given, Mapping | None):
                raise EERMError(f"{name} must be a mapping with a key for each column; got {given!r}.")
        prices = {str(name): number(f"costs[{name!r}]", cost, 0) for name, cost in (costs or {}).items()}
        if 0 in prices.values():
            raise EERMError("costs must be above 0; a column that is not named costs 1.")
        fixed, rising, falling = (tuple(names(given)) for given in (immutable, increasing, decreasing))
        return cls(
            fixed, rising, falling, {str(name): given for name, given in (ranges or {}).items()}, prices
        )


class Change(NamedTuple):
    """One difference from the row. The changed row has ``gained`` one condition, and ``lost`` one.

    An edit of an object names neither, and has its own ``words``.
    """

    name: str
    old: Any
    new: Any
    words: str
    gained: Condition | None
    lost: Condition | None


class Moves(ABC):
    """The moves from one ``row`` of codes. ``costs`` has a cost for each cell, and ``numbers`` the numeric cells."""

    row: Ints
    costs: Floats
    numbers: Sequence[int] = ()

    @abstractmethod
    def redrawn(self, n: int, rng: np.random.Generator) -> Ints:
        """Rows of cells that a mutation may put in."""

    @abstractmethod
    def singles(self, telling: Sequence[Condition]) -> Ints:
        """Copies of the row with one cell changed. ``telling`` is the pool's conditions, from the best."""

    @abstractmethod
    def possible(self, others: Ints) -> Ints:
        """``others`` as versions of the row that can exist."""

    @abstractmethod
    def permitted(self, others: Ints) -> Ints:
        """Versions of the row, without the changes that the user forbids."""

    def gaps(self, first: Ints, second: Ints) -> Floats:
        """How far apart each cell is. Two levels are 1 apart."""
        return (first != second).astype(float)

    def distance(self, others: Ints) -> Floats:
        """The cost of the changes. Each counts 1, and more for its extent."""
        return ((others != self.row) + EXTENT * self.gaps(self.row, others)) @ self.costs

    def nearer(self, other: Ints, cell: int) -> tuple[Ints, Ints]:
        """Codes nearer to the row's ``cell`` than the other's is, from the nearest: on its side, and opposite."""
        return np.empty(0, dtype=np.intp), np.empty(0, dtype=np.intp)

    def further(self, other: Ints, cell: int, sign: int) -> Ints:
        """Codes above (``sign`` 1) or below the other's ``cell``, from the nearest. None lead back to the row's."""
        return np.empty(0, dtype=np.intp)

    def inside(self, lows: Ints, highs: Ints, n: int, rng: np.random.Generator) -> Ints:
        """Random rows whose numbers lie between those of two rows, which are the same in all else."""
        return np.tile(lows, (n, 1))

    def ranges(self, other: Ints, lows: Ints, highs: Ints) -> dict[str, tuple[Any, Any]]:
        """For each changed number, its values in two rows. An end that is the column's own is None."""
        return {}

    def relaxed(self) -> Self:
        """The moves without the preferences that the user did not ask for."""
        return self

    def near_misses(self, others: Ints) -> Ints:
        """Several versions of ``others``, one after another, in which the numbers are a little off."""
        return others[None]

    def particulars(self) -> list[Condition]:
        """Conditions that the row meets, beyond those of the pool."""
        return []

    @abstractmethod
    def changes(self, other: Ints) -> list[Change]:
        """Each difference that a person would have to make."""

    def consequences(self, before: pd.DataFrame, after: pd.DataFrame) -> dict[str, tuple[Any, Any]]:
        """The old and new value of each derived column that differs between two one-row frames."""
        return {}

    @abstractmethod
    def example(self, other: Ints, frame: pd.DataFrame) -> Any:
        """A changed row as the user sees it, given its one-row ``frame``."""

    @abstractmethod
    def regressors(self, others: Ints) -> tuple[list[str], Floats]:
        """Readable variables for a linear fit around the row."""
