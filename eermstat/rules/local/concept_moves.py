"""The moves from a text or an object: remove some of its concepts, or add one word."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.rules.blackbox.concept_space import MAX_FLAGS, ConceptSpace
from eermstat.rules.language.cells import Floats, Ints
from eermstat.rules.language.conditions import Condition, Has
from eermstat.rules.local.moves import Change, Freedom, Moves

SCAN = 40  # the most telling words, each of which is tried as an addition


class ConceptMoves(Moves):
    def __init__(self, space: ConceptSpace, freedom: Freedom, row: Ints) -> None:
        if freedom.ranges:
            raise EERMError(
                "ranges bounds columns, which texts and objects lack; use immutable for a concept."
            )
        self.space, self.row, self.held = space, row, space.held[row[0]]
        self._exists = np.arange(len(row)) <= len(self.held)
        self._exists[[0, -1]] = False, True
        self._free, self.costs = self._exists.copy(), np.ones(len(row))
        for i, name in enumerate(self.held if space.flags else ()):
            self._free[1 + i % space.flags] &= name not in freedom.immutable + freedom.increasing
            self.costs[1 + i % space.flags] = freedom.costs.get(name, 1.0)
        self._barred = self._codes(freedom.immutable + freedom.decreasing)

    def _codes(self, words: Sequence[str]) -> list[int]:
        return [self.space.word_codes.get(word, 0) for word in words]

    def _only(self, others: Ints, cells: np.ndarray, barred: list[int]) -> Ints:
        allowed = np.tile(cells, (len(others), 1))
        allowed[:, -1] = ~np.isin(others[:, -1], barred)
        return np.where(allowed, others, self.row)

    def possible(self, others: Ints) -> Ints:
        return self._only(others, self._exists, self._codes(self.held))

    def permitted(self, others: Ints) -> Ints:
        return self._only(others, self._free, self._barred)

    def redrawn(self, n: int, rng: np.random.Generator) -> Ints:
        return self.space.redrawn(n, rng)

    def singles(self, telling: Sequence[Condition]) -> Ints:
        words, flags = (
            self._codes([c.concept for c in telling[: 2 * SCAN] if isinstance(c, Has)]),
            self.space.flags,
        )
        changed = np.tile(self.row, (flags + len(words), 1))
        changed[np.arange(flags), 1 + np.arange(flags)] = 1
        changed[flags:, -1] = words
        return changed

    def particulars(self) -> list[Condition]:
        return [Has(self.space.column, name) for name in self.held[:MAX_FLAGS]]

    def changes(self, other: Ints) -> list[Change]:
        (gone, added), column, changes = self.space.edit(other.tolist()), self.space.column, []
        for name in gone + added:
            had = name in gone
            words = f"{'remove' if had else 'add'} {json.dumps(name, ensure_ascii=False)}"
            changes.append(
                Change(name, had, not had, words, Has(column, name, had), Has(column, name, not had))
            )
        return changes

    def example(self, other: Ints, frame: pd.DataFrame) -> Any:
        return self.space.inputs(other[None])[0]

    def regressors(self, others: Ints) -> tuple[list[str], Floats]:
        """A concept counts 1 where it is kept."""
        names = list(self.held[: self.space.flags])
        return names, (others[:, 1 : 1 + len(names)] == 0).astype(float)
