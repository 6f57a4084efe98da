"""Texts, whose concepts are words, signs, phrases of two words, groups of those, and length."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from random import Random
from typing import Any, Self

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.words import signs, spellings, with_words, without_words, word_pairs, words
from eermstat.rules.blackbox import candidates
from eermstat.rules.blackbox.reader import Reader
from eermstat.rules.language.cells import TEXT, Cells, Floats, Ints
from eermstat.rules.language.conditions import Condition, Has, HasAny, TextLength
from eermstat.rules.spaces.concepts import (
    CANDIDATES,
    MOST_PARTICULARS,
    Remove,
    most_telling,
    presence,
    removal,
)
from eermstat.rules.spaces.objects import Edit, ObjectSpace, indicators
from eermstat.rules.spaces.word_bands import LINES, word_bands
from eermstat.rules.spaces.word_groups import Postings, word_groups

MAX_CHARACTERS = 1_000_000  # in one text
POOL_CHARACTERS = 20_000_000  # long texts get fewer copies
FEWEST_TEXTS = 5  # that a phrase, or a word in a grown group, must be in
RAREST = 0.0015  # the share that such a word must be in; a rarer one may owe all its copies to one real text
STRONG = 0.05  # a grown group that explains this share of the variance is offered beside bands
LENGTH_CUTS = 9
SPLICED = 0.6  # the share of copies that have one text's start and another's end
REPLACED = (0.1, 0.7)  # the least and the largest share of its words that a copy has replaced, on average
DROPPED = 0.05
ADDITIONS = 60  # the most telling words and phrases, each of which advice tries to add
MOST_ADDED = 3


def _terms(cells: Cells) -> Postings:
    """The texts that have each word, each sign, and each phrase that is not rare."""

    def find() -> Postings:
        others = defaultdict(list)
        for row, text in enumerate(cells.column(TEXT)):
            for term in [*signs(text), *word_pairs(text)] if isinstance(text, str) else ():
                others[term].append(row)
        kept = {term: rows for term, rows in others.items() if " " not in term or len(rows) >= FEWEST_TEXTS}
        return cells.postings(TEXT) | kept

    return cells.computed(_terms, find)


@dataclass(frozen=True)
class Lexicon:
    """The words that are in several real texts, from which copies take new ones.

    A word is drawn in proportion to the square root of the texts that have it, so that the model is seen to answer a
    rare word in many settings. ``spelled`` has each way in which a word is written, and ``weights`` are cumulative.
    """

    recurring: frozenset[str]
    spelled: Sequence[str]
    weights: Sequence[float]

    @classmethod
    def of(cls, cells: Cells) -> Self:
        texts_with = {word: len(rows) for word, rows in cells.postings(TEXT).items() if len(rows) > 1}
        written = Counter(word for text in cells.column(TEXT) for word in dict.fromkeys(spellings(text)))
        spelled = [word for word in written if word.lower() in texts_with]
        weights = accumulate(written[word] / texts_with[word.lower()] ** 0.5 for word in spelled)
        return cls(frozenset(texts_with), spelled, list(weights))

    def replacement(self, word: str, chance: float, random: Random) -> str:
        """The word, or by ``chance`` another. One that only a single text has can teach little, and goes more often."""
        chance = chance if word.lower() in self.recurring else (1 + chance) / 2
        if self.spelled and random.random() < chance:
            return random.choices(self.spelled, cum_weights=self.weights)[0]
        return word


def _shares(cells: Cells) -> dict[str, float]:
    return {term: len(rows) / len(cells) for term, rows in _terms(cells).items()}


def _groups(cells: Cells, targets: Floats, real_shares: Mapping[str, float]) -> list[tuple[str, ...]]:
    """Grown groups, unless there is one score to follow and a card could not hold them all."""
    terms = _terms(cells)
    fewest = max(FEWEST_TEXTS, RAREST * len(cells))
    grown = word_groups({term: rows for term, rows in terms.items() if len(rows) >= fewest}, targets)
    if len(grown) <= LINES or len(targets) > 2:  # two targets are a decision and the score behind it
        return list(grown)
    strong = [group for group, explained in grown.items() if explained >= STRONG]
    return strong + word_bands(terms, targets[-1], real_shares)


def _check(texts: Sequence[Any], gaps: bool) -> None:
    for place, text in enumerate(texts):
        if not isinstance(text, str):
            if not (gaps and pd.isna(text) is True):
                raise DataError(
                    f"expected texts, but found {text!r:.60} at position {place}. Fill in or leave out missing "
                    "texts. For other objects, pass kind= or concepts=."
                )
        elif len(text) > MAX_CHARACTERS:
            raise DataError(
                f"the text at position {place} has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}. "
                "Pass the part that the model reads."
            )


class TextReader(Reader):
    """Rules can be tested on a missing text, which has no words. The black box is asked about none."""

    kind = "text"

    def listed(self, data: Any) -> tuple[list[Any], pd.Index]:
        texts, index = super().listed(data)
        _check(texts, gaps=True)
        return texts, index

    def is_one(self, data: Any) -> bool:
        return not pd.api.types.is_list_like(data)

    def frame(self, objects: Sequence[Any]) -> pd.DataFrame:
        return pd.Series(objects, dtype=object).to_frame(TEXT)

    def conditions(
        self, cells: Cells, targets: Floats, real_shares: Mapping[str, float] | None = None
    ) -> list[Condition]:
        """If some of the texts are copies, ``real_shares`` says how common each term is in the real ones."""
        groups = [group for group in _groups(cells, targets, real_shares or _shares(cells)) if len(group) > 1]
        return [
            *presence(TEXT, most_telling(_terms(cells), targets, CANDIDATES)),
            *candidates.bounds(TextLength(TEXT, "<=", 0), cells, targets, LENGTH_CUTS),
            *(HasAny(TEXT, group, negated) for group in groups for negated in (False, True)),
        ]

    def contents(self, objects: Sequence[Any]) -> Iterable[bytes]:
        return (ascii(text).encode() for text in objects)

    def batch(self, objects: Sequence[Any]) -> Any:
        _check(objects, gaps=False)
        return list(objects)


class TextSpace(ObjectSpace[TextReader]):
    """Words are taken out by the user's ``remove``, if there is one."""

    # Learned from the real texts that are not held out:
    telling: Sequence[str]
    lexicon: Lexicon
    shares: Mapping[str, float]  # of the texts that have each term

    def __init__(self, data: Any, remove: Remove | None = None) -> None:
        super().__init__(TextReader(), data)
        self.remove = remove
        _check(self.objects, gaps=False)
        self.room = POOL_CHARACTERS * len(self.objects) // max(sum(map(len, self.objects)), 1)

    def including(self, new: Any) -> tuple[Self, Ints, pd.Index]:
        space, rows, index = super().including(new)
        _check(space.objects[len(self.objects) :], gaps=False)
        return space, rows, index

    def prepared(self, rows: Ints, labels: Ints, rng: np.random.Generator) -> Self:
        real = Cells(self.frame(rows))
        space = copy(self)
        space.telling = most_telling(_terms(real), indicators(labels), ADDITIONS)
        space.lexicon = Lexicon.of(real)
        space.shares = _shares(real)
        return space

    def conditions(self, cells: Cells, targets: Floats) -> list[Condition]:
        return self.reader.conditions(cells, targets, self.shares)

    def subject(self, name: str) -> str:
        return name.lower()

    def _without(self, text: str, gone: set[str]) -> str:
        return (self.remove or without_words)(text, gone) if gone else text

    def varied(self, origin: int, donor: int, random: Random) -> str:
        """A text with a few words dropped and many replaced, and perhaps with the end of another."""
        own = self.objects[origin].split()
        if random.random() < SPLICED:
            other = self.objects[donor].split()
            share = random.random()
            own = own[: round(share * len(own))] + other[round(share * len(other)) :]
        text = " ".join(own)
        text = self._without(text, {word for word in words(text) if random.random() < DROPPED})
        text = with_words(
            text, partial(self.lexicon.replacement, chance=random.uniform(*REPLACED), random=random)
        )
        return " ".join(text.split()) or self.objects[origin]

    def possible_edits(self, origin: int) -> list[Edit]:
        held = words(self.objects[origin]) + signs(self.objects[origin])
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
