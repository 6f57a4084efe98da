"""The exact conditional likelihood of matched sets that have several cases, as in R's ``clogit``.

Given that a set has d cases, the chance that they are these d rows is the product of their odds, over the sum of that
product for every choice of d rows. Such a choice can be drawn one row at a time: with k cases still to place, a row is
one with a chance q that depends only on the rows after it. One pass backwards gives every q, in rows times cases steps.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.objective.losses import TINY
from eermstat.core.objective.risk_sets import Centres, PartialLikelihood, RiskSets
from eermstat.errors import DataError

MOST_STEPS = 20_000_000  # rows times cases, summed over the sets
SAME_WEIGHT = 1e-9


class Tables(NamedTuple):
    """Some sets of like sizes, side by side. ``rows`` has a column for each, with -1 where it is shorter."""

    sets: Index
    rows: Index
    cases: Index


class Draws(NamedTuple):
    """For some `Tables`. The arrays are by row, set, and the number of cases still to place, from 1."""

    log_total: Vector  # of the products of odds, for each set
    chance: Matrix  # q
    reached: Matrix  # the chance that so many are left at that row

    @classmethod
    def of(cls, tables: Tables, eta: Vector) -> "Draws":
        odds = np.where(tables.rows < 0, -np.inf, eta[tables.rows])
        every = np.arange(len(tables.sets))
        totals = np.full((len(every), tables.cases.max() + 1), -np.inf)
        totals[:, 0] = 0.0
        chance = np.empty((len(odds), len(every), tables.cases.max()))
        with np.errstate(invalid="ignore"):
            for row in reversed(range(len(odds))):
                taken = odds[row, :, None] + totals[:, :-1]
                totals[:, 1:] = np.logaddexp(totals[:, 1:], taken)
                chance[row] = np.nan_to_num(np.exp(taken - totals[:, 1:]))
        reached = np.zeros_like(chance)
        reached[0, every, tables.cases - 1] = 1.0
        for row in range(len(odds) - 1):
            placed = reached[row] * chance[row]
            reached[row + 1] = reached[row] - placed
            reached[row + 1, :, :-1] += placed[:, 1:]
        return cls(totals[every, tables.cases], chance, reached)


@dataclass(frozen=True)
class MatchedSets:
    """Each stratum's one risk set, with a row for each case that a row stands for."""

    tables: list[Tables]
    weights: Vector  # of each set

    @classmethod
    def of(cls, sets: RiskSets, copies: Index) -> "MatchedSets":
        each = sets.weights / copies
        weights = each[sets.by_moment.starts]
        if np.any(np.abs(each - weights[sets.moment]) > SAME_WEIGHT * each):
            raise DataError(
                "the exact conditional likelihood weighs whole sets, but the weights differ within a set. If they "
                "count cases, pass them as freq_weights."
            )
        sizes = sets.total(copies).astype(np.intp)
        if (steps := sizes @ sets.counts) > MOST_STEPS:
            raise DataError(
                f"the sets' rows times their cases come to {steps:,}, and the exact conditional likelihood has a limit "
                f"of {MOST_STEPS:,}. Sets so large need no conditioning: use family='binomial', with them in known=."
            )
        members = np.repeat(np.arange(len(copies)), copies)
        starts = np.cumsum(sizes) - sizes
        _, kinds = np.unique(64 * np.frexp(sizes)[1] + np.frexp(sets.counts)[1], return_inverse=True)
        tables = []
        for kind in range(kinds.max() + 1):
            alike = np.flatnonzero(kinds == kind)
            places = np.arange(sizes[alike].max())[:, None]
            rows = np.where(places < sizes[alike], members.take(starts[alike] + places, mode="clip"), -1)
            tables.append(Tables(alike, rows, sets.counts[alike]))
        return cls(tables, weights)


@dataclass(frozen=True, kw_only=True)
class ConditionalLikelihood(PartialLikelihood):
    matched: MatchedSets

    @cached_property
    def _draws(self) -> list[Draws]:
        return [Draws.of(tables, self.eta) for tables in self.matched.tables]

    @cached_property
    def expected(self) -> Vector:
        """Each row's chance of being a case, given how many its set has."""
        total = np.zeros(len(self.eta) + 1)  # the last is for the rows that only fill a table
        for tables, draws in zip(self.matched.tables, self._draws):
            np.add.at(total, tables.rows, (draws.reached * draws.chance).sum(axis=-1))
        return total[:-1] * self.matched.weights[self.sets.moment] / self.sets.weights

    @cached_property
    def variances(self) -> Vector:
        """Those of the rows' being cases, enlarged as Hajek's are for the fixed number in a set."""
        sets = self.sets
        own = np.maximum(self.expected * (1 - self.expected), 0)
        copies = sets.weights / self.matched.weights[sets.moment]
        total = sets.total(copies * own)
        free = 1 - sets.total(copies * own**2) / np.maximum(total**2, TINY)
        enlarged = own / np.maximum(free, 0.5)[sets.moment]
        return np.where(sets.counts[sets.moment] == 1, self.expected, enlarged)

    @cached_property
    def surprisal(self) -> Vector:
        """A set's is shared among its cases."""
        shares = np.zeros(len(self.sets.times))
        for tables, draws in zip(self.matched.tables, self._draws):
            shares[tables.sets] = draws.log_total / tables.cases
        return self.sets.event * (shares[self.sets.moment] - self.eta)

    @cached_property
    def deviances(self) -> Vector:
        return 2 * (self.surprisal - self.sets.event + self.expected)

    def log_likelihood(self, mean_weight: float) -> float:
        return -mean_weight * float(self.sets.weights @ self.surprisal)

    def information(self, x: Matrix) -> Matrix:
        """The covariance of the cases' sum of x. Each draw adds its own variance, since none foretells a later one."""
        width = x.shape[1]
        total = np.zeros((width, width))
        for tables, draws in zip(self.matched.tables, self._draws):
            # The mean sum of so many later cases.
            later = np.zeros((len(tables.sets), tables.cases.max() + 1, width))
            for rows, chance, reached in reversed(list(zip(tables.rows, draws.chance, draws.reached))):
                gaps = x[rows, None] + later[:, :-1] - later[:, 1:]
                variances = self.matched.weights[tables.sets, None] * reached * chance * (1 - chance)
                scaled = (gaps * np.sqrt(np.maximum(variances, 0))[..., None]).reshape(variances.size, width)
                total += scaled.T @ scaled
                later[:, 1:] += chance[..., None] * gaps
        return total

    def centres(self, x: Matrix) -> Centres:
        sets = self.sets
        weights = sets.weights * np.maximum(self.variances, TINY)
        sums = np.add.reduceat(weights[:, None] * x, sets.by_moment.starts)
        return SetCentres(self, sums / sets.total(weights)[:, None], sums[:0], sets.moment, sums[:0])


class SetCentres(Centres):
    """A set has one mean of x, which all its rows are measured from."""

    def summed(self, rows: Index) -> Matrix:
        return self.at_event(rows) * self.fit.expected[rows, None]
