"""The conditions that lists and cards are built from, and their prices.

Many rules are worth nearly the same, and chance would pick among them. So conditions have prices, which chance
hardly touches: one is dearer if its threshold is less round, if it says little about the decision on its own, or if
it makes the rule long.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from eermstat.rules.blackbox import candidates
from eermstat.rules.blackbox.bitsets import count, pack, unpack
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.language.conditions import OPPOSITE, Condition, Inequality, Threshold, upper_bound

# Prices are in units of one plain condition. They were set on the data of `benchmarks.rules_summaries tuning`.
HALVINGS = 4  # thresholds are tried in each half of the rows, each quarter, and so on to sixteenths
HALVING_PRICE = 0.2
TAILORED_HALVINGS = 10  # what a threshold counts as that was cut for one rule
VAGUENESS_PRICE = 0.5  # for a correlation with the decision that is e times smaller than the best condition's
FAINT = 0.02  # correlations below this are all alike
SHORT = 2  # the k conditions of a rule past this many cost half of k squared more
MOST_CONDITIONS = 500  # the cheapest, from which rules are built
MOST_OUTCOMES = 10  # the commonest, with which correlations are taken
SORTING_COLUMNS = 7


def _coarse_conditions(pool: Pool) -> dict[Condition, int]:
    """The pool's conditions, with a few round thresholds in place of its many, and the halvings behind each."""
    real = pool.real()
    found: dict[Condition, int] = {}
    bounded = [c.column for c in pool.vocabulary.conditions if isinstance(c, Threshold)]
    for name in dict.fromkeys(bounded):
        found |= candidates.coarse_bounds(upper_bound(name, real), real, HALVINGS)
    return {c: 0 for c in pool.vocabulary.conditions if not isinstance(c, Threshold)} | found


def length_price(n_conditions: int) -> float:
    return max(n_conditions - SHORT, 0) ** 2 / 2


class PriceList:
    """The price of any condition on a pool. ``halvings`` has the candidates, with how fine each one's threshold is."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.halvings = _coarse_conditions(pool)
        self._outcomes = pack(pool.labels == pool.common[:MOST_OUTCOMES, None])
        self._correlations: dict[Condition, float] = {}
        self._prices: dict[Condition, float] = {}
        self._strongest = max(map(self.correlation, self.halvings), default=0.0)

    def correlation(self, condition: Condition) -> float:
        """The size of the condition's largest correlation with an outcome."""
        if condition not in self._correlations:
            n = len(self.pool)
            bits = self.pool.bits(condition)
            met = count(bits) / n
            own = count(self._outcomes) / n
            covariance = count(self._outcomes & bits) / n - met * own
            spread = np.sqrt(met * (1 - met) * own * (1 - own))
            self._correlations[condition] = float(np.max(np.abs(covariance) / np.maximum(spread, 1 / n)))
        return self._correlations[condition]

    def __getitem__(self, condition: Condition) -> float:
        if condition not in self._prices:
            vagueness = max(np.log((self._strongest + FAINT) / (self.correlation(condition) + FAINT)), 0)
            halvings = self.halvings.get(condition, TAILORED_HALVINGS)
            self._prices[condition] = condition.size + HALVING_PRICE * halvings + VAGUENESS_PRICE * vagueness
        return self._prices[condition]

    def of(self, conditions: Sequence[Condition]) -> float:
        """The price of a rule's conditions."""
        return sum(self[condition] for condition in conditions) + length_price(len(conditions))

    @cached_property
    def _by_price(self) -> list[Condition]:
        return sorted(self.halvings, key=lambda condition: (round(self[condition], 9), condition.negated))

    @cached_property
    def cheapest(self) -> list[Condition]:
        """The conditions to build rules from. Of those that select the same rows, the cheapest stays."""
        distinct: dict[bytes, Condition] = {}
        for condition in self._by_price:
            if 0 < count(self.pool.bits(condition)) < len(self.pool):
                distinct.setdefault(self.pool.bits(condition).tobytes(), condition)
        return list(distinct.values())[:MOST_CONDITIONS]

    @cached_property
    def _by_rows(self) -> dict[tuple[tuple[str, ...], bytes], Condition]:
        return {(c.columns, self.pool.bits(c).tobytes()): c for c in reversed(self._by_price)}

    def opposite(self, condition: Condition) -> Condition | None:
        """A condition on the same columns that holds in exactly the other rows of the pool, if there is one."""
        others = self.pool.everything & ~self.pool.bits(condition)
        if isinstance(condition, Inequality) and condition.tabular:
            sides = (condition.but(op=OPPOSITE[condition.op], missing=gaps) for gaps in (False, True))
            return next((side for side in sides if np.array_equal(self.pool.bits(side), others)), None)
        return self._by_rows.get((condition.columns, others.tobytes()))

    def sorted(self, pool: Pool) -> Pool:
        """A pool with those rows side by side that the same rules will cover, so that its bitsets are sparse."""
        best: dict[tuple[str, ...], Condition] = {}
        for condition in sorted(self.halvings, key=self.correlation, reverse=True):
            best.setdefault(condition.columns, condition)
        keys = pool.labels.astype(np.uint16)
        for condition in list(best.values())[:SORTING_COLUMNS]:
            keys = 2 * keys + unpack(pool.bits(condition), len(pool))
        return pool.take(np.argsort(keys, kind="stable"))
