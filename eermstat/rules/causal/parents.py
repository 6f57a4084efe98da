"""Which earlier columns an event still depends on, once the others are known.

Candidate columns go in, and those that BIC keeps come out. A set of columns is scored by the better of two
models: a logistic sum of their effects, which stays small with many columns, and the full table of their
levels, which sees causes that act only together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eermstat.rules.language.cells import Floats, Ints, Mask

RIDGE = 1e-3  # keeps the weights finite where the columns decide the event
MAX_STEPS = 50
CONVERGED = 1e-2  # Newton's method stops at this gain in deviance
CLEARLY = 3  # a column whose Wald statistic is this many times its charge is kept without another fit


class ParentColumn(NamedTuple):
    """A column's level in each row, and its ``terms`` in a logistic model."""

    codes: Ints
    terms: Floats


class Logistic(NamedTuple):
    """A fit's weights, the Hessian there, each row's chance, and the deviance."""

    weights: Floats
    hessian: Floats
    chance: Floats
    deviance: float


def _logistic(x: Floats, event: Mask, mass: Floats, weights: Floats) -> Logistic:
    def deviance(weights: Floats) -> float:
        return float(2 * mass @ np.logaddexp(0, (1 - 2 * event) * (x @ weights)) + RIDGE * weights @ weights)

    weights = min(weights, np.zeros_like(weights), key=deviance)
    current = deviance(weights)
    for _ in range(MAX_STEPS):
        chance = 0.5 + 0.5 * np.tanh(x @ weights / 2)
        scaled = x * np.sqrt(mass * chance * (1 - chance))[:, None]
        hessian = scaled.T @ scaled + RIDGE * np.eye(len(weights))
        gradient = x.T @ (mass * (event - chance)) - RIDGE * weights
        if gradient @ (step := np.linalg.solve(hessian, gradient)) < CONVERGED:
            break
        while (trial := deviance(weights + step)) > current:
            step /= 2
        weights = weights + step
        current = trial
    return Logistic(weights, hessian, chance, current)


def table_deviance(codes: Ints | Mask, event: Mask, mass: Floats) -> float:
    """The deviance of an event whose chance is its share within each code."""
    from scipy.special import xlogy

    n = np.bincount(codes, mass)
    hits = np.bincount(codes, mass * event)
    misses = np.maximum(n - hits, 0)
    return float(-2 * (xlogy(hits, hits) + xlogy(misses, misses) - xlogy(n, n)).sum())


class ParentSearch:
    """Backward elimination for one ``event``. ``mass`` is what each row counts for."""

    def __init__(self, candidates: Sequence[ParentColumn], event: Mask, mass: Floats) -> None:
        self.candidates = candidates
        self.event = event
        self.mass = mass
        self.charge = np.log(mass.sum())
        self.x = np.column_stack([np.ones(len(event)), *(one.terms for one in candidates)])
        self.owner = np.repeat(
            np.arange(-1, len(candidates)), [1, *(one.terms.shape[1] for one in candidates)]
        )
        self.weights = np.zeros(len(self.owner))

    def _fit(self, kept: list[int]) -> Logistic:
        used = np.isin(self.owner, [-1, *kept])
        return _logistic(self.x[:, used], self.event, self.mass, self.weights[used])

    def _cells(self, kept: list[int]) -> Ints:
        cells = np.zeros(len(self.event), dtype=np.intp)
        for codes in (self.candidates[j].codes for j in kept):
            cells = cells * (codes.max() + 1) + codes
            cells = (np.bincount(cells) > 0).cumsum()[cells] - 1
        return cells

    def _table_bic(self, kept: list[int]) -> float:
        cells = self._cells(kept)
        return table_deviance(cells, self.event, self.mass) + self.charge * (cells.max() + 1)

    def _bic(self, fit: Logistic) -> float:
        return fit.deviance + self.charge * len(fit.weights)

    def _strengths(self, kept: list[int], fit: Logistic) -> dict[int, float]:
        """Each column's Wald statistic, in units of its charge."""
        owner = self.owner[np.isin(self.owner, [-1, *kept])]
        covariance = np.linalg.inv(fit.hessian)
        strengths = {}
        for j in kept:
            own = fit.weights[owner == j]
            wald = own @ np.linalg.solve(covariance[np.ix_(owner == j, owner == j)], own)
            strengths[j] = wald / (self.charge * len(own))
        return strengths

    def parents(self) -> list[int]:
        """The candidates that are left, once none can be dropped without raising BIC."""
        kept = list(range(len(self.candidates)))
        fit = self._fit(kept)
        while True:
            self.weights[np.isin(self.owner, [-1, *kept])] = fit.weights
            best = min(self._bic(fit), self._table_bic(kept))
            strengths = self._strengths(kept, fit)
            for j in sorted(kept, key=strengths.__getitem__):
                rest = [other for other in kept if other != j]
                by_table = self._table_bic(rest) <= best
                if by_table or strengths[j] < CLEARLY:
                    smaller = self._fit(rest)
                    if by_table or self._bic(smaller) <= best:
                        kept = rest
                        fit = smaller
                        break
            else:
                return kept

    def excess(self, kept: list[int], j: int) -> Floats:
        """In each row, the event less its chance by the parents other than ``j``."""
        return self.mass * (self.event - self._fit([other for other in kept if other != j]).chance)
