"""What one more rule of an ordered list is worth, and what its conditions cost.

A rule is worth the errors that it mends, less those that it makes. Many rules are worth nearly the same, and
chance would pick among them. So conditions have prices, which chance does not touch: one is dearer if its
threshold is less round, if it says little about the decision on its own, or if it makes the rule long.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from eermstat.rules.blackbox import candidates
from eermstat.rules.blackbox.bitsets import Bits, count, pack, unpack
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.blackbox.vocabulary import Conjunct, Vocabulary
from eermstat.rules.language.cells import Floats, Ints
from eermstat.rules.language.conditions import Condition, Threshold, upper_bound
from eermstat.rules.search.beam import Extensions, Goal, size

# Prices are in units of one plain condition. They were set on the data of `benchmarks.rules_summaries tuning`.
HALVINGS = 4  # thresholds are tried in each half of the rows, each quarter, and so on to sixteenths
HALVING_PRICE = 0.15
TAILORED_HALVINGS = 24  # what a threshold counts as that was cut for one rule
VAGUENESS_PRICE = 0.5  # for a correlation with the decision that is e times smaller than the best condition's
FAINT = 0.02  # correlations below this are all alike
SHORT = 2  # the k conditions of a rule past this many cost k squared more
MOST_CONDITIONS = 500  # the cheapest, from which rules are built
MOST_OUTCOMES = 10  # the commonest, with which correlations are taken
SORTING_COLUMNS = 7


def coarse_conditions(pool: Pool) -> dict[Condition, int]:
    """The pool's conditions, with a few round thresholds in place of its many, and the halvings behind each."""
    real = pool.real()
    found: dict[Condition, int] = {}
    bounded = [c.column for c in pool.vocabulary.conditions if isinstance(c, Threshold)]
    for name in dict.fromkeys(bounded):
        found |= candidates.coarse_bounds(upper_bound(name, real), real, HALVINGS)
    return {c: 0 for c in pool.vocabulary.conditions if not isinstance(c, Threshold)} | found


class PriceList:
    """The price of any condition on a pool."""

    def __init__(self, pool: Pool, halvings: dict[Condition, int]) -> None:
        self.pool, self.halvings = pool, halvings
        self._outcomes = pack(pool.labels == pool.common[:MOST_OUTCOMES, None])
        self._strongest = max(map(self.correlation, halvings), default=0.0)
        self._prices: dict[Condition, float] = {}

    def correlation(self, condition: Condition) -> float:
        """The size of the condition's largest correlation with an outcome."""
        n, bits = len(self.pool), self.pool.bits(condition)
        met, own = count(bits) / n, count(self._outcomes) / n
        spread = np.sqrt(met * (1 - met) * own * (1 - own))
        return float(np.max(np.abs(count(self._outcomes & bits) / n - met * own) / np.maximum(spread, 1 / n)))

    def __getitem__(self, condition: Condition) -> float:
        if condition not in self._prices:
            vagueness = np.log((self._strongest + FAINT) / (self.correlation(condition) + FAINT))
            halvings = self.halvings.get(condition, TAILORED_HALVINGS)
            self._prices[condition] = (
                condition.size + HALVING_PRICE * halvings + VAGUENESS_PRICE * max(vagueness, 0)
            )
        return self._prices[condition]

    def of(self, conditions: Sequence[Condition]) -> float:
        """The price of a rule's conditions."""
        return sum(self[condition] for condition in conditions) + _length_price(len(conditions))

    def cheapest(self) -> list[Condition]:
        """The conditions to build rules from. Of those that select the same rows, the cheapest stays."""
        distinct: dict[bytes, Condition] = {}
        for condition in sorted(
            self.halvings, key=lambda c: (round(self[c], 9), getattr(c, "negated", False))
        ):
            if 0 < count(self.pool.bits(condition)) < len(self.pool):
                distinct.setdefault(self.pool.bits(condition).tobytes(), condition)
        return list(distinct.values())[:MOST_CONDITIONS]

    def sorting_keys(self) -> list[np.ndarray]:
        """Keys, for `numpy.lexsort`, that put rows side by side which the same rules will cover."""
        best: dict[tuple[str, ...], Condition] = {}
        for condition in sorted(self.halvings, key=self.correlation, reverse=True):
            best.setdefault(condition.columns, condition)
        telling = list(best.values())[:SORTING_COLUMNS]
        return [*(unpack(self.pool.bits(c), len(self.pool)) for c in reversed(telling)), self.pool.labels]


def _length_price(n_conditions: int) -> int:
    return max(n_conditions - SHORT, 0) ** 2


@dataclass(frozen=True)
class PricedVocabulary(Vocabulary):
    """A vocabulary with the price of each condition."""

    prices: Floats

    @classmethod
    def of(cls, conditions: list[Condition], prices: PriceList) -> Self:
        bits = np.array([prices.pool.bits(c) for c in conditions], np.uint64)
        sizes = np.array([c.size for c in conditions], np.intp)
        shape = len(conditions), len(prices.pool.everything)
        return cls(conditions, sizes, bits.reshape(shape), np.array([prices[c] for c in conditions]))

    @cached_property
    def _by_word(self) -> Bits:
        return np.ascontiguousarray(self.bits.T)

    def counts(self, rows: Bits) -> Ints:
        """How many of ``rows`` meet each condition. On a sorted pool, most words hold none and are skipped."""
        occupied = np.flatnonzero(rows)
        words = self._by_word[occupied]
        words &= rows[occupied, None]
        return np.bitwise_count(words).sum(axis=0, dtype=np.int32)


@dataclass(frozen=True, kw_only=True)
class ListGoal(Goal):
    """A rule is worth the total of the rows that it covers, less ``charge`` times its price.

    Each of the ``planes`` holds the rows that are worth one of the ``worths``.
    """

    worths: Sequence[float]
    prices: PriceList
    patience: int = 5
    _tried: dict[frozenset[Condition], Extensions] = field(default_factory=dict)

    def tally(self, covers: Bits) -> tuple[Ints, Floats]:
        counts = np.array([count(covers & plane) for plane in self.planes])
        return counts.sum(axis=0), np.array(self.worths) @ counts

    def value(self, terms: Sequence[Conjunct]) -> float:
        price = self.prices.of([term.condition for term in terms])
        return float(self.tally(self.cover(terms))[1]) - self.charge * price

    def extend(self, terms: Sequence[Conjunct], vocabulary: PricedVocabulary) -> Extensions:  # type: ignore[override]
        if (key := frozenset(term.condition for term in terms)) not in self._tried:
            covered = self.cover(terms)
            counts = np.array([vocabulary.counts(covered & plane) for plane in self.planes])
            n, total = counts.sum(axis=0), np.array(self.worths) @ counts
            price = sum(self.prices[term.condition] for term in terms) + _length_price(len(terms) + 1)
            mends = counts[np.array(self.worths) > 0].any(axis=0)
            useful = mends & (n < count(covered)) & (size(terms) + vocabulary.sizes <= self.max_size)
            values = np.where(useful, total - self.charge * (price + vocabulary.prices), -np.inf)
            self._tried[key] = values, n, total
        return self._tried[key]

    def row_worths(self) -> Floats:
        n = len(self.prices.pool)
        return np.array(self.worths) @ unpack(np.array(self.planes), n)
