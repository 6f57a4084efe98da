"""The comparison of two sets of rows in how often they get an outcome, where rows may repeat people.

A person's records are not independent. They are allowed for by a *design effect* (Rao and Scott): the factor
by which they raise the variance of the difference. Counts divided by it behave like those of independent rows.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eermstat.rules.language.cells import Floats, Ints, Mask
from eermstat.rules.language.measures import Z95, wilson

# Of a count. Without it the ratio's interval covers 91% in some groups of five, and with it at least 93%.
CONTINUITY = 0.2
LOG_RANGE = 30.0  # within which the ends of a ratio's interval are sought


def residual(marked: Mask, strata: Ints) -> Floats:
    """What the strata leave of ``marked``."""
    return marked - (np.bincount(strata, marked) / np.maximum(np.bincount(strata), 1))[strata]


def crossed(strata: Ints, codes: Ints | Mask) -> Ints:
    """Strata within which ``codes`` is the same too."""
    return np.unique(strata * (codes.max() + 1) + codes, return_inverse=True)[1]


def design_effect(x: Floats, y: Floats, people: Ints) -> float:
    """The variance of the sum of ``x * y``, two centred series, over what it would be for independent rows.

    It is the greater of two estimates. One sums the products by person, and needs no model. The other takes the
    correlation of ``y`` within people from all of them, and so holds up where a group has few.
    """
    sizes = np.bincount(people)
    if sizes.max(initial=0) < 2 or not (x * y).any():
        return 1.0

    def inflation(values: Floats) -> float:
        return float(np.sum(np.bincount(people, values) ** 2) / (values @ values))

    correlation = (inflation(y) - 1) / (sizes @ sizes / len(people) - 1)
    return max(1.0, inflation(x * y), 1 + correlation * (inflation(x) - 1))


def ratio_interval(hits: float, n: float, other_hits: float, other_n: float) -> tuple[float, float]:
    """Miettinen and Nurminen's 95% score interval for a ratio of two rates, with a slight continuity correction."""
    from scipy.optimize import brentq

    if not n or not other_n:
        return math.nan, math.nan
    total = n + other_n

    def beyond(log_ratio: float, side: int) -> float:
        """Positive where the score test rejects the ratio as too low (``side`` 1) or too high (-1)."""
        ratio = math.exp(log_ratio)
        # The two rates of greatest likelihood that have this ratio: the smaller root of a quadratic.
        linear = ratio * (n + other_hits) + hits + other_n
        root = math.sqrt(max(linear**2 - 4 * total * ratio * (hits + other_hits), 0))
        other = 2 * (hits + other_hits) / (linear + root)
        own = ratio * other
        variance = max(own * (1 - own) / n + ratio**2 * other * (1 - other) / other_n, 0)
        excess = side * (hits / n - ratio * other_hits / other_n) - CONTINUITY * max(1 / n, ratio / other_n)
        return excess - Z95 * math.sqrt(variance * total / max(total - 1, 1))

    def end(side: int) -> float:
        furthest = -side * LOG_RANGE
        if beyond(furthest, side) <= 0:
            return 0.0 if side > 0 else math.inf
        return math.exp(brentq(beyond, furthest, -furthest, (side,)))

    return end(1), end(-1)


def paired_interval(changes: Floats, people: Ints) -> tuple[float, float]:
    """Bonett and Price's 95% interval for the mean of changes of -1, 0 or 1."""
    effect = design_effect(np.ones(len(changes)), changes - changes.mean(), people)
    n = len(changes) / effect + 2
    up = (np.sum(changes > 0) / effect + 1) / n
    down = (np.sum(changes < 0) / effect + 1) / n
    half = Z95 * math.sqrt((up + down - (up - down) ** 2) / n)
    return max(up - down - half, -1), min(up - down + half, 1)


class Gap(NamedTuple):
    """A ``difference`` in risk, with its two-sided test."""

    difference: float
    p_value: float


@dataclass(frozen=True)
class TwoSamples:
    """Rows that are ``marked`` against the rest, in whether each ``agrees`` with an outcome."""

    marked: Mask
    agrees: Mask
    strata: Ints
    people: Ints

    def __getitem__(self, rows: Mask | Ints) -> "TwoSamples":
        return TwoSamples(self.marked[rows], self.agrees[rows], self.strata[rows], self.people[rows])

    def _design_effect(self, strata: Ints) -> float:
        return design_effect(residual(self.marked, strata), residual(self.agrees, strata), self.people)

    def gap(self) -> Gap:
        """Mantel and Haenszel's difference within strata, and their test; for one stratum, Fisher's.

        Where no stratum holds both sides there is no difference to give.
        """
        from scipy.stats import fisher_exact

        marked = self.marked
        agrees = self.agrees
        strata = self.strata
        n = np.maximum(np.bincount(strata), 1)
        a, b, both = (np.bincount(strata, rows) for rows in (marked, agrees, marked & agrees))
        excess = (both - a * b / n).sum()
        weights = a * (n - a) / n
        if not weights.any():
            return Gap(np.nan, 1.0)
        effect = self._design_effect(strata)
        if np.ptp(strata) == 0:
            table = np.bincount(2 * marked + agrees, minlength=4).reshape(2, 2) / effect
            return Gap(excess / weights.sum(), float(fisher_exact(table.round().astype(int)).pvalue))
        variance = effect * (weights * b * (n - b) / n / np.maximum(n - effect, 1)).sum()
        z = max(abs(excess) - effect / 2, 0) / math.sqrt(variance) if variance else 0.0
        return Gap(excess / weights.sum(), math.erfc(z / math.sqrt(2)))

    def adjusted(self) -> tuple[float, float, float]:
        """The difference within strata, and its 95% interval.

        The variance is the greater of the sandwich and the pooled one, since a small group may by luck vary little.
        """
        group = residual(self.marked, self.strata)
        outcome = residual(self.agrees, self.strata)
        if not group.any():
            return np.nan, np.nan, np.nan
        difference = float(group @ outcome / (group @ group))
        sizes = np.bincount(self.strata)[self.strata]
        squares = (outcome - difference * group) ** 2 * sizes / np.maximum(sizes - 2, 1)
        pooled = np.bincount(self.strata, outcome**2)[self.strata] / np.maximum(sizes - 1, 1)
        variance = max(float(group**2 @ squares), float(group**2 @ pooled)) * self._design_effect(self.strata)
        half = Z95 * math.sqrt(variance) / float(group @ group)
        return difference, max(difference - half, -1), min(difference + half, 1)

    @np.errstate(divide="ignore", invalid="ignore")
    def risks(self) -> "Risks":
        """The two sides' rates, whatever the strata."""
        counts = np.array([self.marked.sum(), (~self.marked).sum()])
        hits = np.array([self.agrees[self.marked].sum(), self.agrees[~self.marked].sum()])
        risk, others = hits / counts
        effect = self._design_effect(np.zeros_like(self.strata))
        hits = hits / effect
        n = counts / effect
        low, high = wilson(hits, n)
        ratio_low, ratio_high = ratio_interval(*map(float, (hits[0], n[0], hits[1], n[1])))
        return Risks(
            int(counts[0]),
            int(counts[1]),
            risk,
            others,
            extended_lift=risk * n.sum() / hits.sum(),
            risk_ratio=risk / others,
            ratio_low=ratio_low,
            ratio_high=ratio_high,
            risk_difference=risk - others,
            difference_low=risk - others - np.hypot(risk - low[0], high[1] - others),
            difference_high=risk - others + np.hypot(high[0] - risk, others - low[1]),
        )


class Risks(NamedTuple):
    """An outcome's rate on two sides. The 95% intervals are Newcombe's, and for the ratio the score interval."""

    n: int
    n_others: int
    risk: float
    risk_others: float
    extended_lift: float
    risk_ratio: float
    ratio_low: float
    ratio_high: float
    risk_difference: float
    difference_low: float
    difference_high: float
