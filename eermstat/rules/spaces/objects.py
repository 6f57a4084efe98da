"""What the spaces of all objects share: a row of codes is a recipe, from which the object is made when needed.

The first codes are the number of a real object, that of a donor, and a seed. A seed other than 0 makes a random
copy, with material from the donor. Each later code is 0, or picks one of the object's `Edit`s, for advice.
"""

from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any, Generic, Self, TypeVar

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.levels import listing
from eermstat.report.prose import counted
from eermstat.rules.blackbox.reader import Reader
from eermstat.rules.blackbox.space import Space
from eermstat.rules.language.cells import Cells, Floats, Ints
from eermstat.rules.language.conditions import Condition

ORIGIN, DONOR, SEED, FIRST_EDIT = range(4)
EDIT_CODES = 60  # edits at places further apart than this may share a code, and then exclude each other
KEPT_EDITS = 64  # objects whose edits are remembered: more than are explained at once

R = TypeVar("R", bound=Reader)


@dataclass(frozen=True)
class Edit:
    """One change that advice may suggest.

    Attributes
    ----------
    place : int
        Edits at one place exclude each other.
    subject : str
        The word, label, channel or concept, as ``immutable`` and ``costs`` name it.
    name, old, new, words
        What changes, from what and to what; and the same as advice.
    how
        Whatever else its space needs to carry it out.
    direction : int
        1 if it adds to its subject, -1 if it takes from it, and 0 if it does neither.
    extent : float
        How large it is, where 1 is a whole event, word or patch.
    removes : bool
        Whether it takes away a part of the object. An explanation has a weight for each such part.
    brings : str, optional
        A second subject, which it adds.
    """

    place: int
    subject: str
    name: str
    old: Any
    new: Any
    words: str
    how: Any = None
    direction: int = 0
    extent: float = 1.0
    removes: bool = False
    brings: str | None = None


class ObjectSpace(Space, Generic[R]):
    """A kind of object needs only a `Reader`, a way to make a random copy, and a list of edits."""

    reader: R
    budget = 10_000
    batch = 250

    def __init__(self, reader: R, data: Any) -> None:
        self.reader = reader
        self.objects, self.index = reader.listed(data)
        if len(self.objects) < 2:
            raise DataError(f"data has {counted(len(self.objects), 'item')}, and needs at least 2.")
        self.rows = self._intact(0)
        self._edits: dict[int, list[Edit]] = {}

    @abstractmethod
    def varied(self, origin: int, donor: int, random: Random) -> Any:
        """A random copy of the object numbered ``origin``."""

    @abstractmethod
    def possible_edits(self, origin: int) -> list[Edit]:
        """The single changes that advice may suggest for an object."""

    @abstractmethod
    def edited(self, item: Any, edits: Sequence[Edit]) -> Any:
        """A copy of an object, with some of its edits made."""

    def particulars(self, origin: int) -> list[Condition]:
        """Conditions that an object meets, which its own rule may need beside the pool's."""
        return []

    def subject(self, name: str) -> str:
        """The subject of edits that the user means by a name, as in ``immutable``."""
        return name

    def edits(self, origin: int) -> list[Edit]:
        if origin not in self._edits:
            if len(self._edits) >= KEPT_EDITS:
                del self._edits[next(iter(self._edits))]
            self._edits[origin] = self.possible_edits(origin) if self.changeable else []
        return self._edits[origin]

    def chosen_edits(self, row: Sequence[int]) -> list[Edit]:
        chosen = [self.edits(row[ORIGIN])[code - 1] for code in row[FIRST_EDIT:] if code]
        return sorted(chosen, key=lambda edit: edit.place)

    def _intact(self, first: int) -> Ints:
        rows = np.zeros((len(self.objects) - first, FIRST_EDIT + EDIT_CODES), dtype=np.int32)
        rows[:, ORIGIN] = np.arange(first, len(self.objects))
        return rows

    def _made(self, row: list[int]) -> Any:
        if row[SEED]:
            return self.varied(row[ORIGIN], row[DONOR], Random(row[SEED]))
        item = self.objects[row[ORIGIN]]
        return self.edited(item, self.chosen_edits(row)) if any(row[FIRST_EDIT:]) else item

    @cached_property
    def data(self) -> pd.DataFrame:  # type: ignore[override]
        """A fingerprint of each real object, by which copies are kept on one side of the hold-out."""
        prints = self.reader.fingerprints(self.objects[: len(self.index)])
        return pd.DataFrame({"fingerprint": prints.astype(str)}, self.index)

    @property
    def columns(self) -> pd.Index:
        return self.reader.frame(self.objects[:1]).columns

    def seen(self, positions: Ints) -> pd.DataFrame:
        return self.frame(self.rows[positions]).set_axis(self.index[positions])

    def including(self, new: Any) -> tuple[Self, Ints, pd.Index]:
        objects, index = self.reader.listed(new)
        space = copy(self)
        space.objects = self.objects + objects
        space._edits = {}
        return space, space._intact(len(self.objects)), index

    def inputs(self, rows: Ints) -> list[Any]:
        return [self._made(row) for row in rows.tolist()]

    def frame(self, rows: Ints) -> pd.DataFrame:
        """Concepts overlap, so they are read off each copy, and never worked out from its recipe."""
        return self.reader.frame(self.inputs(rows))

    def copies(self, sources: Ints, donors: Ints, rng: np.random.Generator) -> Ints:
        rows = np.zeros_like(sources)
        rows[:, ORIGIN] = sources[:, ORIGIN]
        rows[:, DONOR] = rng.choice(donors[:, ORIGIN], len(rows))
        rows[:, SEED] = rng.integers(1, 2**31, len(rows)) * self.changeable
        return rows

    def conditions(self, cells: Cells, targets: Floats) -> list[Condition]:
        return self.reader.conditions(cells, targets)


def known_name(name: str, known: Sequence[str], noun: str) -> str:
    """``name``, which must be among the ``known``: advice would silently ignore a misspelled one."""
    if name not in known:
        raise DataError(f"there is no {noun} {name!r}; there are {listing(known)}.")
    return name


def indicators(labels: Ints, most: int = 10) -> Floats:
    """A centred indicator of each of the commonest outcomes, as a target for conditions to tell apart."""
    common = np.argsort(-np.bincount(labels), kind="stable")[:most]
    found = (labels == common[:, None]).astype(float)
    return found - found.mean(axis=1, keepdims=True)
