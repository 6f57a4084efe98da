"""What one more rule of an ordered list is worth.

A rule's gain is the errors that it mends, less those that it makes. That depends on the other rules, and says
nothing of the rows that they get right already, so a rule's edges would fall by chance. Its support, the rows for
which it is right, depends on no other rule. A rule is worth a geometric mean of the two, which makes it wide, and
more alike from one sample to the next.

Many rules are worth nearly as much as the best, and another sample would put another of them first. The one that
is most like the others changes less, and so is taken.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self

import numpy as np

from eermstat.rules.blackbox.bitsets import Bits, count, unpack
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.blackbox.vocabulary import Conjunct, Vocabulary
from eermstat.rules.language.cells import Floats, Ints, Mask
from eermstat.rules.language.conditions import Condition
from eermstat.rules.search.beam import Extensions, Goal, Premise, best_places, size
from eermstat.rules.search.prices import PriceList, length_price

BLOCK = 256  # words that are counted at a time: they fit the processor's cache, and their counts 16 bits
RIVALS = 100  # the best rules that were tried
CENTRES = 40  # the best of those, of which the most central is taken
NEAR = 0.08  # a rival that falls short of the best by this share counts e times less
OWN_WEIGHT = 0.1  # of a rival's own value, beside its likeness to the others
SAMPLE = slice(200)  # the words, of 64 rows each, on which rivals are compared


@dataclass(frozen=True)
class PricedVocabulary(Vocabulary):
    """A vocabulary with the price of each condition, laid out for counting.

    Of two conditions that are each other's complement, ``bits`` has one, and it has a column for each and a row for
    each word. ``places`` gives each condition's column, and ``flipped`` says whether it is that column's complement.
    """

    prices: Floats
    everything: Bits
    places: Ints
    flipped: Mask

    @classmethod
    def of(cls, pool: Pool, conditions: list[Condition], prices: PriceList) -> Self:
        plain = pool.index(conditions)
        flipped = unpack(plain.bits[:, :1].copy(), 1)[:, 0]
        keys = [
            hash((bits ^ pool.everything if flip else bits).tobytes())
            for bits, flip in zip(plain.bits, flipped)
        ]
        _, first, places = np.unique(np.array(keys, np.int64), return_index=True, return_inverse=True)
        return cls(
            conditions,
            plain.sizes,
            np.ascontiguousarray(plain.bits[first].T),
            prices=np.array([prices[condition] for condition in conditions]),
            everything=pool.everything,
            places=places,
            flipped=flipped != flipped[first][places],
        )

    def __getitem__(self, i: int) -> Conjunct:
        bits = self.bits[:, self.places[i]]
        return Conjunct(self.conditions[i], bits ^ self.everything if self.flipped[i] else bits.copy())

    def counts(self, rows: Bits) -> Ints:
        """How many of ``rows`` meet each condition. On a sorted pool, most words hold none and are skipped."""
        occupied = np.flatnonzero(rows)
        met = np.zeros(self.bits.shape[1], np.int64)
        for start in range(0, len(occupied), BLOCK):
            block = occupied[start : start + BLOCK]
            words = self.bits[block]
            words &= rows[block, None]
            met += np.bitwise_count(words).sum(axis=0, dtype=np.uint16)
        return np.where(self.flipped, count(rows) - met[self.places], met[self.places])


@dataclass(frozen=True, kw_only=True)
class ListGoal(Goal):
    """A rule's value is ``gain ** (1 - breadth) * support ** breadth``, less ``charge`` times its price.

    Each of the ``planes`` holds the rows whose gain is one of the ``worths``. ``right`` holds those that count as
    support, each as much as ``unit``.
    """

    worths: Floats
    right: Bits
    unit: float
    breadth: float
    prices: PriceList
    patience: int = 5
    _tried: dict[frozenset[Condition], Extensions] = field(default_factory=dict)
    _parents: list[Premise] = field(default_factory=list)  # in the order of _tried

    def tally(self, covers: Bits) -> tuple[Ints, Floats]:
        counts = np.array([count(covers & plane) for plane in self.planes])
        return counts.sum(axis=0), self.worths @ counts

    def _supporting(self, terms: Sequence[Conjunct]) -> Bits:
        rows = self.right
        for term in terms:
            rows = rows & term.bits
        return rows

    def _worth(self, gain: Any, support: Any) -> Floats:
        ratio = np.maximum(support, 1) * self.unit / np.maximum(gain, self.unit)
        return np.where(gain > 0, gain * ratio**self.breadth, gain)

    def value(self, terms: Sequence[Conjunct]) -> float:
        worth = self._worth(self.tally(self.cover(terms))[1], count(self._supporting(terms)))
        return float(worth) - self.charge * self.prices.of([term.condition for term in terms])

    def extend(self, terms: Sequence[Conjunct], vocabulary: PricedVocabulary) -> Extensions:  # type: ignore[override]
        premise = tuple(term.condition for term in terms)
        key = frozenset(premise)
        if key not in self._tried:
            covered = self.cover(terms)
            counts = np.array([vocabulary.counts(covered & plane) for plane in self.planes])
            n = counts.sum(axis=0)
            gain = self.worths @ counts
            support = counts[self.worths > 0].sum(axis=0)
            useful = (support > 0) & (n < count(covered)) & (size(terms) + vocabulary.sizes <= self.max_size)
            if self.breadth:
                support = support + vocabulary.counts(self._supporting(terms) & ~self.rows)
            price = sum(self.prices[condition] for condition in premise) + length_price(len(terms) + 1)
            values = self._worth(gain, support) - self.charge * (price + vocabulary.prices)
            self._tried[key] = np.where(useful, values, -np.inf), n, gain
            self._parents.append(premise)
        return self._tried[key]

    def _rivals(self, best: Sequence[Conjunct], vocabulary: Vocabulary) -> list[tuple[Premise, float]]:
        """The ``best`` rule and those of most value among all that were tried, each with its value."""
        premise = tuple(term.condition for term in best)
        rivals = {frozenset(premise): (premise, self.value(best))}
        parents = list(self._tried)
        values = np.array([values for values, _, _ in self._tried.values()])
        for parent, i in best_places(np.where(values > 0, values, -np.inf), 2 * RIVALS):
            added = vocabulary.conditions[i]
            rivals.setdefault(parents[parent] | {added}, ((*self._parents[parent], added), values[parent, i]))
            if len(rivals) == RIVALS:
                break
        return list(rivals.values())

    def central(self, best: Sequence[Conjunct], vocabulary: Vocabulary) -> Premise:
        """Of the rules that are nearly as good as the ``best``, the one whose rows are most like the others'."""
        premises, values = zip(*self._rivals(best, vocabulary))
        if values[0] <= 0:
            return premises[0]
        worth = values[0] + self.charge * self.prices.of(premises[0])
        log_weights = (np.array(values) - max(values)) / (NEAR * worth)
        pool = self.prices.pool
        parent_cover = cache(pool.cover)
        covers = np.array([parent_cover(own[:-1])[SAMPLE] & pool.bits(own[-1])[SAMPLE] for own in premises])
        shared = np.array([count(covers & cover) for cover in covers[:CENTRES]]).clip(1)
        sizes = count(covers).clip(1)
        jaccard = shared / (sizes[:CENTRES, None] + sizes - shared)
        merits = np.log(jaccard**2 @ np.exp(log_weights)) + OWN_WEIGHT * log_weights[:CENTRES]
        return premises[int(merits.argmax())]

    def row_worths(self, n_rows: int) -> Floats:
        worths = np.zeros(n_rows)
        for worth, plane in zip(self.worths, self.planes):
            worths += worth * unpack(plane, n_rows)
        return worths
