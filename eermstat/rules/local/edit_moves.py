"""The moves from any object: each cell of its row picks one of the edits that its space offers for it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.rules.language.cells import Floats, Ints
from eermstat.rules.language.conditions import Condition
from eermstat.rules.local.moves import Change, Freedom, Moves
from eermstat.rules.spaces.objects import EDIT_CODES, FIRST_EDIT, ORIGIN, Edit, ObjectSpace


def _is_permitted(edit: Edit, freedom: Freedom) -> bool:
    def allows(subject: str | None, direction: int) -> bool:
        against = (direction <= 0 and subject in freedom.increasing) or (
            direction >= 0 and subject in freedom.decreasing
        )
        return subject not in freedom.immutable and not against

    return allows(edit.subject, edit.direction) and allows(edit.brings, 1)


def _in_terms_of(space: ObjectSpace[Any], freedom: Freedom) -> Freedom:
    """The user's names, checked and spelled as the space's edits have them."""
    fixed, rising, falling = (
        tuple(map(space.subject, names))
        for names in (freedom.immutable, freedom.increasing, freedom.decreasing)
    )
    return Freedom(
        fixed, rising, falling, {}, {space.subject(name): cost for name, cost in freedom.costs.items()}
    )


class EditMoves(Moves):
    """An edit's code is its place in the list, from 1. The arrays that codes index start with an entry for no edit."""

    def __init__(self, space: ObjectSpace[Any], freedom: Freedom, row: Ints) -> None:
        if freedom.ranges:
            raise EERMError(
                "ranges bounds columns, which texts and objects lack; use immutable for a concept."
            )
        freedom = _in_terms_of(space, freedom)
        self.space = space
        self.row = row
        self.edits = space.edits(int(row[ORIGIN]))
        self._cells = np.array([FIRST_EDIT + edit.place % EDIT_CODES for edit in self.edits], dtype=np.intp)
        self._permitted = np.array([True, *(_is_permitted(edit, freedom) for edit in self.edits)])
        prices = np.array([freedom.costs.get(edit.subject, 1.0) for edit in self.edits])
        self._distances = np.append(0, prices * [1 + edit.extent / 2 for edit in self.edits])
        self.costs = np.ones(len(row))
        self.costs[self._cells] = prices

    def possible(self, others: Ints) -> Ints:
        """A copy of another object, or a random one, is no edit of this."""
        own = (others[:, :FIRST_EDIT] == self.row[:FIRST_EDIT]).all(axis=1, keepdims=True)
        return np.where(own, others, self.row)

    def permitted(self, others: Ints) -> Ints:
        kept = others.copy()
        kept[:, FIRST_EDIT:] *= self._permitted[others[:, FIRST_EDIT:]]
        return kept

    def distance(self, others: Ints) -> Floats:
        return self._distances[others[:, FIRST_EDIT:]].sum(axis=1)

    def redrawn(self, n: int, rng: np.random.Generator) -> Ints:
        """In a cell that can remove a part, that is as likely as all else together."""
        rows = np.tile(self.row, (n, 1))
        removes = np.array([edit.removes for edit in self.edits])
        for cell in np.unique(self._cells):
            own = np.flatnonzero(self._cells == cell)
            chances = 1 / np.where(removes[own], removes[own].sum(), (~removes[own]).sum())
            rows[:, cell] = 1 + rng.choice(own, n, p=chances / chances.sum())
        return rows

    def singles(self, telling: Sequence[Condition]) -> Ints:
        rows = np.tile(self.row, (len(self.edits), 1))
        rows[np.arange(len(rows)), self._cells] = 1 + np.arange(len(rows))
        return rows

    def particulars(self) -> list[Condition]:
        return self.space.particulars(int(self.row[ORIGIN]))

    def changes(self, other: Ints) -> list[Change]:
        """An edit may alter any number of concepts, so it names no condition that is gained or lost."""
        edits = self.space.chosen_edits(other.tolist())
        return [Change(edit.name, edit.old, edit.new, edit.words, None, None) for edit in edits]

    def example(self, other: Ints, frame: pd.DataFrame) -> Any:
        return self.space.reader.example(self.space.inputs(other[None])[0])

    def regressors(self, others: Ints) -> tuple[list[str], Floats]:
        """A part counts 1 where it is kept."""
        codes = np.flatnonzero([edit.removes for edit in self.edits]) + 1
        names = [self.edits[code - 1].name for code in codes]
        return names, (others[:, self._cells[codes - 1]] != codes).astype(float)
