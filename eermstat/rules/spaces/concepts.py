"""Objects of any kind, which the user's own functions turn into named concepts and take concepts out of."""

import json
import os
import pickle
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any

import pandas as pd

from eermstat.errors import DataError
from eermstat.rules.blackbox.candidates import PRIOR_ROWS
from eermstat.rules.blackbox.reader import Reader
from eermstat.rules.language.cells import OBJECT, Cells, Floats
from eermstat.rules.language.conditions import Condition, Has
from eermstat.rules.spaces.objects import Edit, ObjectSpace

CANDIDATES = 250  # the most telling concepts, from which rules are built
MOST_REMOVED = 0.4  # the largest share of its concepts that a copy loses, on average
MOST_PARTICULARS = 200

Concepts = Callable[[Any], Collection[str]]
Remove = Callable[[Any, Collection[str]], Any]


def most_telling(postings: Mapping[str, Sequence[int]], targets: Floats, n: int) -> list[str]:
    """The ``n`` concepts whose rows differ most from the others in the centred ``targets``."""
    worth = {
        name: (targets[:, rows].sum(axis=1) ** 2).sum() / (len(rows) + PRIOR_ROWS)
        for name, rows in postings.items()
    }
    return sorted(worth, key=lambda name: -worth[name])[:n]


def presence(column: str, names: Iterable[str]) -> list[Condition]:
    """That the column has each concept, and that it lacks it."""
    return [Has(column, name, negated) for name in names for negated in (False, True)]


def removal(place: int, name: str) -> Edit:
    words = f"remove {json.dumps(name, ensure_ascii=False)}"
    return Edit(place, name, name, True, False, words, direction=-1, removes=True)


def _pickled(item: Any) -> bytes:
    try:
        return pickle.dumps(item)
    except (pickle.PicklingError, TypeError, AttributeError):
        return os.urandom(16)  # nothing shows that it is like another, so it counts as new


@dataclass(frozen=True)
class ConceptReader(Reader):
    concepts: Concepts
    kind = "concepts"

    def names(self, item: Any) -> tuple[str, ...]:
        found = self.concepts(item)
        if not pd.api.types.is_list_like(found):
            raise DataError(f"concepts must return a collection of names, but gave {found!r:.60}.")
        return tuple(sorted(set(map(str, found))))

    def is_one(self, data: Any) -> bool:
        return True  # an object may itself be a list

    def frame(self, objects: Sequence[Any]) -> pd.DataFrame:
        return pd.Series(list(map(self.names, objects)), dtype=object).to_frame(OBJECT)

    def conditions(self, cells: Cells, targets: Floats) -> list[Condition]:
        return presence(OBJECT, most_telling(cells.postings(OBJECT), targets, CANDIDATES))

    def contents(self, objects: Sequence[Any]) -> Iterable[bytes]:
        return map(_pickled, objects)


class ConceptSpace(ObjectSpace[ConceptReader]):
    """Without ``remove`` there are no copies, and rules come from the real objects alone."""

    def __init__(self, data: Any, concepts: Concepts, remove: Remove | None) -> None:
        super().__init__(ConceptReader(concepts), data)
        self.remove = remove
        self.changeable = remove is not None

    @cached_property
    def data(self) -> pd.DataFrame:  # type: ignore[override]
        return self.reader.frame(self.objects[: len(self.index)]).set_axis(self.index)

    def _without(self, names: Collection[str], item: Any) -> Any:
        return self.remove(item, set(names)) if names and self.remove else item

    def varied(self, origin: int, donor: int, random: Random) -> Any:
        item = self.objects[origin]
        share = random.uniform(0, MOST_REMOVED)
        return self._without([name for name in self.reader.names(item) if random.random() < share], item)

    def possible_edits(self, origin: int) -> list[Edit]:
        names = self.reader.names(self.objects[origin])
        return [removal(place, name) for place, name in enumerate(names)]

    def edited(self, item: Any, edits: Sequence[Edit]) -> Any:
        return self._without([edit.subject for edit in edits], item)

    def particulars(self, origin: int) -> list[Condition]:
        return [Has(OBJECT, name) for name in self.reader.names(self.objects[origin])[:MOST_PARTICULARS]]
