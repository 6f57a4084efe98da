"""Texts, whose concepts are words, phrases of two words, and groups of either."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from random import Random
from typing import Any, Self

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.words import without_words, word_pairs, words
from eermstat.rules.blackbox.reader import Reader
from eermstat.rules.language.cells import TEXT, Cells, Floats, Ints, are_texts
from eermstat.rules.language.conditions import Condition, Has, HasAny
from eermstat.rules.spaces.concepts import (
    CANDIDATES,
    MOST_PARTICULARS,
    Remove,
    most_telling,
    presence,
    removal,
)
from eermstat.rules.spaces.objects import Edit, ObjectSpace, indicators
from eermstat.rules.spaces.word_groups import word_groups

MAX_CHARACTERS = 1_000_000  # in one text
POOL_CHARACTERS = 20_000_000  # long texts get fewer copies
FEWEST_TEXTS = 5  # that a phrase, or a word in a group, must be in
RAREST = (
    0.0015  # the share that a word in a group must be in; a rarer one may owe all its copies to one real text
)
SPLICED = 0.6  # the share of copies that have one text's start and another's end
MOST_DROPPED = 0.4  # the largest share of its words that a copy loses, on average
ADDITIONS = 60  # the most telling words and phrases, each of which advice tries to add
MOST_ADDED = 3


def _terms(cells: Cells) -> dict[str, list[int]]:
    """The texts that have each word, and each phrase that is not rare."""
    phrases = defaultdict(list)
    for row, text in enumerate(cells.column(TEXT)):
        for phrase in word_pairs(text) if isinstance(text, str) else ():
            phrases[phrase].append(row)
    return cells.postings(TEXT) | {
        phrase: rows for phrase, rows in phrases.items() if len(rows) >= FEWEST_TEXTS
    }


class TextReader(Reader):
    kind = "text"

    def is_one(self, data: Any) -> bool:
        return not are_texts(data)

    def frame(self, objects: Sequence[Any]) -> pd.DataFrame:
        return pd.Series(objects, dtype=object).to_frame(TEXT)

    def conditions(self, cells: Cells, targets: Floats) -> list[Condition]:
        terms = _terms(cells)
        fewest = max(FEWEST_TEXTS, RAREST * len(cells))
        common = {term: rows for term, rows in terms.items() if len(rows) >= fewest}
        groups = [group for group in word_groups(common, targets) if len(group) > 1]
        singles = presence(TEXT, most_telling(terms, targets, CANDIDATES))
        return singles + [HasAny(TEXT, group, negated) for group in groups for negated in (False, True)]

    def contents(self, objects: Sequence[Any]) -> Iterable[bytes]:
        return (ascii(text).encode() for text in objects)


def _check(texts: Sequence[Any]) -> None:
    for place, text in enumerate(texts):
        if not isinstance(text, str):
            raise DataError(
                f"expected texts, but found {text!r:.60} at position {place}. "
                "For other objects, pass kind= or concepts=."
            )
        if len(text) > MAX_CHARACTERS:
            raise DataError(
                f"the text at position {place} has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}. "
                "Pass the part that the model reads."
            )


class TextSpace(ObjectSpace[TextReader]):
    """Words are taken out by the user's ``remove``, if there is one."""

    telling: Sequence[str] = ()

    def __init__(self, data: Any, remove: Remove | None = None) -> None:
        super().__init__(TextReader(), data)
        self.remove = remove
        _check(self.objects)
        self.room = POOL_CHARACTERS * len(self.objects) // max(sum(map(len, self.objects)), 1)

    def including(self, new: Any) -> tuple[Self, Ints, pd.Index]:
        space, rows, index = super().including(new)
        _check(space.objects[len(self.objects) :])
        return space, rows, index

    def prepared(self, rows: Ints, labels: Ints, rng: np.random.Generator) -> Self:
        space = copy(self)
        space.telling = most_telling(_terms(Cells(self.frame(rows))), indicators(labels), ADDITIONS)
        return space

    def _without(self, text: str, gone: set[str]) -> str:
        return (self.remove or without_words)(text, gone) if gone else text

    def varied(self, origin: int, donor: int, random: Random) -> str:
        """A text with some words dropped, and with the end or a few words of another. It stays about as long."""
        own = self.objects[origin].split()
        other = self.objects[donor].split()
        if random.random() < SPLICED:
            share = random.random()
            own = own[: round(share * len(own))] + other[round(share * len(other)) :]
        share = random.uniform(0, MOST_DROPPED)
        if self.remove is None:
            kept = [word for word in own if random.random() >= share]
        else:
            text = " ".join(own)
            kept = self._without(text, {word for word in words(text) if random.random() < share}).split()
        for _ in range(max(len(own) - len(kept), 1) // 2 + random.randrange(2) if other else 0):
            kept.insert(random.randint(0, len(kept)), random.choice(other))
        return " ".join(kept) or self.objects[origin]

    def possible_edits(self, origin: int) -> list[Edit]:
        held = words(self.objects[origin])
        edits = [removal(MOST_ADDED + place, word) for place, word in enumerate(held)]
        known = {*held, *word_pairs(self.objects[origin])}
        for rank, term in enumerate(term for term in self.telling if term not in known):
            advice = f"add {json.dumps(term, ensure_ascii=False)}"
            edits.append(Edit(rank % MOST_ADDED, term, term, False, True, advice, None, 1, len(term.split())))
        return edits

    def edited(self, item: str, edits: Sequence[Edit]) -> str:
        kept = self._without(item, {edit.subject for edit in edits if edit.removes})
        return " ".join([kept, *(edit.subject for edit in edits if not edit.removes)])

    def particulars(self, origin: int) -> list[Condition]:
        return [Has(TEXT, word) for word in words(self.objects[origin])[:MOST_PARTICULARS]]
