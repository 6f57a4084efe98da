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

        marked, agrees, strata = self.marked, self.agrees, self.strata
        n, a, b, both = (
            np.bincount(strata, x) for x in (np.ones(len(strata)), marked, agrees, marked & agrees)
        )
        n = np.maximum(n, 1)
        excess, weights = (both - a * b / n).sum(), a * (n - a) / n
        if not weights.any():
            return Gap(np.nan, 1.0)
        effect = self._design_effect(strata)
        if np.ptp(strata) == 0:
            table = np.bincount(2 * marked + agrees, minlength=4).reshape(2, 2) / effect
            return Gap(excess / weights.sum(), float(fisher_exact(table.round().astype(int)).pvalue))
        variance = effect * (weights * b * (n - b) / n / np.maximum(n - effect, 1)).sum()
        z = max(abs(excess) - effect / 2, 0) / math.sqrt(variance) if variance else 0.0
        return Gap(excess / weights.sum(), math.erfc(z / math.sqrt(2)))

    @np.errstate(divide="ignore", invalid="ignore")
    def risks(self) -> "Risks":
        """The two sides' rates, whatever the strata."""
        counts = np.array([self.marked.sum(), (~self.marked).sum()])
        hits = np.array([self.agrees[self.marked].sum(), self.agrees[~self.marked].sum()])
        (risk, others), effect = hits / counts, self._design_effect(np.zeros_like(self.strata))
        hits, n = hits / effect, counts / effect
        low, high = wilson(hits, n)
        log_ratio = np.log((hits + 0.5) / (n + 0.5)) @ [1, -1]
        half = Z95 * np.sqrt(np.sum(1 / (hits + 0.5) - 1 / (n + 0.5)))
        return Risks(
            int(counts[0]),
            int(counts[1]),
            risk,
            others,
            extended_lift=risk * n.sum() / hits.sum(),
            risk_ratio=risk / others,
            ratio_low=np.exp(log_ratio - half) if hits[0] else 0.0,
            ratio_high=np.exp(log_ratio + half) if hits[1] else np.inf,
            risk_difference=risk - others,
            difference_low=risk - others - np.hypot(risk - low[0], high[1] - others),
            difference_high=risk - others + np.hypot(high[0] - risk, others - low[1]),
        )


class Risks(NamedTuple):
    """An outcome's rate on two sides. The 95% intervals are Newcombe's, and for the ratio that of its log."""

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
