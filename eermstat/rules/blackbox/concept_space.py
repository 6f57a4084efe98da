"""Texts, and other objects that a function turns into named concepts, as a space.

A row of codes is an object's number, a flag for each of its concepts that is removed, and a word to add.
"""

from collections.abc import Callable, Collection
from copy import copy
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.words import without_words, words
from eermstat.rules.blackbox.candidates import PRIOR_ROWS
from eermstat.rules.blackbox.space import Space
from eermstat.rules.language.cells import TEXT, Cells, Floats, Ints
from eermstat.rules.language.conditions import Condition, Has

OBJECT = "object"
MAX_FLAGS = 200  # concepts past this many share flags, and so are removed together
CANDIDATES = 250  # the most telling concepts, from which rules are built
MOST_REMOVED = 0.4  # the largest share of its concepts that a copy loses, on average

Concepts = Callable[[Any], Collection[str]]
Remove = Callable[[Any, Collection[str]], Any]


def _listed(objects: Any) -> tuple[list[Any], pd.Index]:
    if isinstance(objects, str | pd.DataFrame) or not pd.api.types.is_list_like(objects):
        raise DataError(f"expected a sequence of texts or objects, but got one {type(objects).__name__}.")
    listed = list(objects)
    return listed, objects.index if isinstance(objects, pd.Series) else pd.RangeIndex(len(listed))


def _names(concepts: Concepts | None, item: Any) -> tuple[str, ...]:
    if concepts is None:
        if not isinstance(item, str):
            raise DataError(f"expected texts, but found {item!r:.60}. For other objects, pass concepts=.")
        return tuple(words(item))
    found = concepts(item)
    if not pd.api.types.is_list_like(found):
        raise DataError(f"concepts must return a collection of names, but gave {found!r:.60}.")
    return tuple(sorted(set(map(str, found))))


def concept_frame(concepts: Concepts | None, objects: Any) -> pd.DataFrame:
    """The frame that rules test: the texts themselves, or each object's concepts."""
    if isinstance(objects, pd.DataFrame):
        return objects
    listed, index = _listed([objects] if isinstance(objects, str) else objects)
    if concepts is None:
        return pd.Series(listed, index, dtype=object).to_frame(TEXT)
    return pd.Series([_names(concepts, item) for item in listed], index, dtype=object).to_frame(OBJECT)


class ConceptSpace(Space):
    def __init__(self, data: Any, concepts: Concepts | None, remove: Remove | None) -> None:
        self.concepts, self.reader = concepts, partial(concept_frame, concepts)
        self.remove = remove or (without_words if concepts is None else None)
        self.objects, index = _listed(data)
        if len(self.objects) < 2:
            raise DataError(f"data has {len(self.objects)} items, and needs at least 2.")
        self.data = concept_frame(concepts, self.objects).set_axis(index)
        self.column, self.changeable = self.data.columns[0], self.remove is not None
        self.held = (
            [_names(None, text) for text in self.objects] if concepts is None else list(self.data[OBJECT])
        )
        self.flags = min(max(map(len, self.held)), MAX_FLAGS) * self.changeable
        tokens = [name for names in self.held for name in names] if concepts is None else []
        self._tokens, lexicon = pd.factorize(np.array(["", *tokens], dtype=object))
        self.lexicon = list(lexicon)
        self.word_codes = {word: number for number, word in enumerate(self.lexicon)}
        self.rows = self._intact(0)

    def _intact(self, first: int) -> Ints:
        rows = np.zeros((len(self.objects) - first, self.flags + 2), dtype=np.int32)
        rows[:, 0] = np.arange(first, len(self.objects))
        return rows

    def including(self, new: Any) -> tuple[Self, Ints, pd.Index]:
        (listed, index), space = _listed(new), copy(self)
        space.objects = self.objects + listed
        space.held = self.held + [_names(self.concepts, item) for item in listed]
        return space, space._intact(len(self.objects)), index

    def edit(self, row: list[int]) -> tuple[list[str], list[str]]:
        """The concepts that a row removes from its object, and the word that it adds, if any."""
        held, word = self.held[row[0]], self.lexicon[row[-1]]
        gone = [name for i, name in enumerate(held) if self.flags and row[1 + i % self.flags]]
        return gone, [word] if word and word not in held else []

    def _object(self, row: list[int]) -> Any:
        (gone, added), item = self.edit(row), self.objects[row[0]]
        if gone and self.remove:
            item = self.remove(item, set(gone))
        return f"{item} {added[0]}" if added else item

    def frame(self, rows: Ints) -> pd.DataFrame:
        found = []
        for row in rows.tolist():
            gone, added = self.edit(row)
            found.append((*(name for name in self.held[row[0]] if name not in gone), *added))
        return pd.Series(found, dtype=object).to_frame(self.column)

    def inputs(self, rows: Ints) -> list[Any]:
        return [self._object(row) for row in rows.tolist()]

    def copies(self, sources: Ints, donors: Ints, rng: np.random.Generator) -> Ints:
        redraw = rng.random(sources.shape) < rng.uniform(0, MOST_REMOVED, (len(sources), 1))
        redraw[:, 0], redraw[:, -1] = False, rng.random(len(sources)) < 0.5
        return np.where(redraw, self.redrawn(len(sources), rng), sources)

    def conditions(self, cells: Cells, targets: Floats) -> list[Condition]:
        postings = cells.postings(self.column)
        telling = {
            name: (targets[:, rows].sum(axis=1) ** 2).sum() / (len(rows) + PRIOR_ROWS)
            for name, rows in postings.items()
        }
        best = sorted(postings, key=lambda name: -telling[name])[:CANDIDATES]
        return [Has(self.column, name, negated) for name in best for negated in (False, True)]

    def redrawn(self, n: int, rng: np.random.Generator) -> Ints:
        rows = np.ones((n, self.flags + 2), dtype=np.int32)
        rows[:, -1] = rng.choice(self._tokens, n)
        return rows
