"""Cox's risk sets, and the sums over them that make the partial likelihood, with Efron's treatment of ties.

A *moment* is a time at which a stratum has an event, and its risk set is the stratum's rows that lasted that long.
Each row belongs to the last moment at which it was at risk, so a sum over every risk set is one running sum. For
rows that enter late, see `late_entry`.

Efron takes the d tied events of a moment in d steps, each with their mean weight. At step k, a share k / d of each of
them has left the risk set.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from eermstat.core.data.columns import Index, Matrix, Vector

SAME_TIME = 1e-10  # times that differ by a smaller share differ by rounding, as 70.3 - 70.1 and 0.2 do
RANGE = 300.0  # of eta: the square of its exponential is still a float
CELLS_AT_ONCE = 2**16  # of a matrix with a row for each case: few enough for the processor's cache


def _rows_at_once(values: Matrix) -> int:
    return max(CELLS_AT_ONCE * len(values) // max(values.size, 1), 256)


def _gram(x: Matrix, weights: Vector) -> Matrix:
    """x' diag(weights) x, without a copy of x."""
    total = np.zeros((x.shape[1], x.shape[1]))
    most = max(_rows_at_once(x), x.shape[1])
    for first in range(0, len(x), most):
        piece = x[first : first + most] * np.sqrt(weights[first : first + most, None])
        total += piece.T @ piece
    return total


@dataclass(frozen=True)
class Runs:
    """Consecutive stretches of an array, which begin at ``starts``."""

    starts: Index
    lengths: Index

    @classmethod
    def of(cls, keys: Vector) -> "Runs":
        starts = np.flatnonzero(np.diff(keys, prepend=np.nan))
        return cls(starts, np.diff(starts, append=len(keys)))

    def accumulate(self, values: Matrix, backwards: bool = False, by: np.ufunc = np.add) -> Matrix:
        """Running sums down each stretch, in place. Differences of one long running sum would lose digits.

        Long stretches take a call each, and short ones advance together, so neither loop is longer than sqrt(rows).
        """
        long = self.lengths**2 > len(values)
        step = -1 if backwards else 1
        for start, length in zip(self.starts[long], self.lengths[long]):
            stretch = values[start : start + length][::step]
            most = _rows_at_once(values)
            for first in range(0, length, most):  # each piece starts on the last row of the one before
                piece = stretch[max(first - 1, 0) : first + most]
                by.accumulate(piece, axis=0, out=piece)
        lengths = self.lengths[~long]
        firsts = self.starts[~long] + (lengths - 1) * backwards
        for done in range(1, lengths.max(initial=0)):
            at = firsts[lengths > done] + step * done
            values[at] = by(values[at], values[at - step])
        return values


class TimeOrder(NamedTuple):
    """Rows by stratum and then by time. ``instant`` numbers the distinct pairs of the two, in that order."""

    order: Index
    instant: Index

    @classmethod
    def of(cls, time: Vector, stratum: Vector) -> "TimeOrder":
        order = np.argsort(time)
        if stratum.any():
            order = order[np.argsort(stratum[order].astype(np.int32), kind="stable")]
        time = time[order]
        fresh = (np.diff(time) > SAME_TIME * time[1:]) | (np.diff(stratum[order]) != 0)
        return cls(order, np.cumsum(np.append(0, fresh)))


@dataclass(frozen=True)
class RiskSets:
    """The risk sets of some rows. Arrays hold only the rows that are in one, in order of stratum and time."""

    rows: Index  # their places among the rows given
    moment: Index
    entry: Index | None  # each row's first moment; None if that is always its stratum's first
    event: Vector
    weights: Vector
    copies: Vector  # how many tied events each row stands for
    times: Vector  # of the moments
    strata: Vector

    @classmethod
    def of(
        cls, time: Vector, event: Vector, stratum: Vector, weights: Vector, copies: Vector, start: Vector
    ) -> "RiskSets":
        """A row is at risk after its ``start``, and up to its ``time``."""
        # Each entry is put in order with the times, as a further row that has no event.
        late = np.flatnonzero(start >= 0)
        strata = np.append(stratum, stratum[late])
        order, instant = TimeOrder.of(np.append(time, start[late]), strata)
        events = np.flatnonzero(np.append(event, np.zeros(len(late), bool))[order])
        firsts = events[Runs.of(instant[events]).starts]  # one event of each moment
        eventful = np.zeros(instant[-1] + 1, dtype=np.intp)
        eventful[instant[firsts]] = 1
        last = np.empty(len(order), dtype=np.intp)  # moment, at or before each
        last[order] = np.cumsum(eventful)[instant] - 1
        strata = strata[order[firsts]]
        earliest = np.searchsorted(strata, stratum)
        entry = earliest.copy()
        entry[late] = last[len(time) :] + 1
        rows = order[order < len(time)]
        rows = rows[entry[rows] <= last[rows]]
        return cls(
            rows,
            last[rows],
            entry[rows] if np.any(entry[rows] > earliest[rows]) else None,
            event[rows],
            weights[rows],
            (copies * event)[rows],
            time[order[firsts]],
            strata,
        )

    @cached_property
    def by_stratum(self) -> Runs:
        """Of the moments."""
        return Runs.of(self.strata)

    @cached_property
    def by_moment(self) -> Runs:
        """Of the rows."""
        return Runs.of(self.moment)

    @cached_property
    def deaths(self) -> Vector:
        """The weight of each moment's events."""
        return self.total(self.weights * self.event)

    @cached_property
    def counts(self) -> Index:
        return np.rint(self.total(self.copies)).astype(np.intp)

    @cached_property
    def tied(self) -> Index:
        """The moments that have several events."""
        return np.flatnonzero(self.counts > 1)

    @cached_property
    def tied_places(self) -> Index:
        """For each tied moment, its place among those."""
        return np.cumsum(self.counts > 1) - 1

    @cached_property
    def tied_rows(self) -> tuple[Index, Index]:
        """The events of those moments, and the place of each one's moment among them."""
        rows = np.flatnonzero(self.event & (self.counts > 1)[self.moment])
        return rows, self.tied_places[self.moment[rows]]

    @cached_property
    def steps(self) -> tuple[Index, Vector]:
        """For each of Efron's steps, the place of its moment among the tied, and the share k / d that has left."""
        counts = self.counts[self.tied]
        place = np.repeat(np.arange(len(counts)), counts)
        return place, (np.arange(len(place)) - (np.cumsum(counts) - counts)[place]) / counts[place]

    def total(self, values: Vector) -> Vector:
        """For each moment, the sum over the rows that belong to it."""
        return np.bincount(self.moment, values, len(self.times))

    def step_means(self, values: Vector, alone: float) -> Vector:
        """For each moment, the mean of a value over its steps. That of a single event is ``alone``."""
        means = np.full(len(self.times), alone)
        means[self.tied] = np.bincount(self.steps[0], values, len(self.tied)) / self.counts[self.tied]
        return means


@dataclass(frozen=True)
class PartialLikelihood:
    """At the linear predictor ``eta``, for the rows of ``sets``. Sums over risk sets are taken as shares of S0."""

    sets: RiskSets
    eta: Vector
    emphasis: Any = 1.0  # a factor for each moment's term of the sums, as for a feature that grows with time

    @cached_property
    def deaths(self) -> Vector:
        return self.sets.deaths * self.emphasis

    @cached_property
    def tops(self) -> Vector:
        """For each moment, what is taken out of eta so that nothing overflows: mostly its stratum's greatest.

        It steps down by `RANGE` wherever all the rows that are still at risk lie that far below it.
        """
        runs = self.sets.by_stratum
        greatest = np.maximum.reduceat(self.eta, self.sets.by_moment.starts)
        at_risk = runs.accumulate(greatest, backwards=True, by=np.maximum)
        top = np.repeat(at_risk[runs.starts], runs.lengths)
        return top - RANGE * np.floor((top - at_risk) / RANGE)

    def running(self, values: Matrix, backwards: bool = False) -> Matrix:
        """Running sums over a stratum's moments, in place: backwards of hazards, or forwards of their inverses."""
        strata = self.sets.strata
        tops = self.tops
        drops = np.flatnonzero((tops[1:] < tops[:-1]) & (strata[1:] == strata[:-1])) + 1
        if not len(drops):
            return self.sets.by_stratum.accumulate(values, backwards)
        starts = np.union1d(self.sets.by_stratum.starts, drops)
        runs = Runs(starts, np.diff(starts, append=len(tops)))
        later = np.searchsorted(starts, drops)
        runs.accumulate(values, backwards)
        # Each stretch passes its total to the next. What would reach the one after that is below rounding.
        passed = np.zeros_like(values[starts])
        passed[later - backwards] = (
            values[drops - (not backwards)].T * np.exp(tops[drops] - tops[drops - 1])
        ).T
        return np.add(values, np.repeat(passed, runs.lengths, axis=0), out=values)

    def over_risk_sets(self, hazards: Vector, x: Matrix | None = None) -> Matrix:
        """For each moment, the sum of the ``hazards`` of its risk set, or of those times ``x``."""
        from scipy.sparse import csr_array

        if x is None:
            return self.running(self.sets.total(hazards), backwards=True)
        members = np.arange(len(x)), np.append(self.sets.by_moment.starts, len(x))
        return self.running(csr_array((hazards, *members)) @ x, backwards=True)

    def over_follow_up(self, values: Matrix) -> tuple[Matrix, Index]:
        """Sums of ``values`` over the moments at which a row is at risk: a table, and each row's place in it."""
        return self.running(values), self.sets.moment

    @cached_property
    def relative(self) -> Vector:
        """Each row's hazard, relative to that of its moment's top."""
        return np.exp(self.eta - self.tops[self.sets.moment])

    @cached_property
    def at_risk(self) -> Vector:
        """S0: the hazard of each risk set."""
        return self.over_risk_sets(self.sets.weights * self.relative)

    @cached_property
    def staying(self) -> Vector:
        """The share of S0 that is left at each of Efron's steps."""
        sets = self.sets
        place, gone = self.sets.steps
        dying = sets.total(sets.weights * self.relative * sets.event) / self.at_risk
        return 1 - gone * dying[sets.tied][place]

    def over_steps(self, gone: int, staying: int) -> Vector:
        """For each moment, the mean of (k / d)^gone over (the share that is left)^staying."""
        return self.sets.step_means(self.sets.steps[1] ** gone / self.staying**staying, float(gone == 0))

    @cached_property
    def jumps(self) -> Vector:
        """Of the cumulative hazard of a row whose eta is `tops`."""
        return self.deaths * self.over_steps(0, 1) / self.at_risk

    @cached_property
    def expected(self) -> Vector:
        """Each row's hazard, summed over its follow-up. A tied event misses the steps that come after it has left."""
        sets = self.sets
        missed = self.deaths * self.over_steps(1, 1) / self.at_risk
        cumulative, places = self.over_follow_up(self.jumps.copy())
        return self.relative * (cumulative[places] - sets.event * missed[sets.moment])

    @property
    def variances(self) -> Vector:
        """Of each row's number of events."""
        return self.expected

    @cached_property
    def surprisal(self) -> Vector:
        """Each row's term of minus the log partial likelihood, which is zero for a censored row."""
        sets = self.sets
        log_total = np.log(self.at_risk) + self.tops + sets.step_means(np.log(self.staying), 0.0)
        return sets.event * (log_total[sets.moment] - self.eta)

    @cached_property
    def deviances(self) -> Vector:
        """Twice `surprisal` over its least value, which is reached when the events alone are at risk.

        The martingale residuals, whose sum is zero, are taken off, so that a row's value is its influence.
        """
        sets = self.sets
        least = np.log(sets.deaths) + sets.step_means(np.log1p(-sets.steps[1]), 0.0)
        return 2 * (self.surprisal - sets.event * (1 + least[sets.moment]) + self.expected)

    def log_likelihood(self, mean_weight: float) -> float:
        """With the weights in their own unit, whose mean is ``mean_weight``."""
        return -mean_weight * float(
            self.sets.weights @ (self.surprisal + self.sets.event * np.log(mean_weight))
        )

    def means(self, x: Matrix) -> tuple[Matrix, Matrix]:
        """S1 / S0, the mean of x in each risk set; and the part of it that the events of a tied moment make."""
        from scipy.sparse import csr_array

        sets = self.sets
        hazards = sets.weights * self.relative
        whole = self.over_risk_sets(hazards, x)
        whole /= self.at_risk[:, None]
        rows, place = sets.tied_rows
        tied = csr_array((hazards[rows], (place, rows)), shape=(len(sets.tied), len(x))) @ x
        return whole, tied / self.at_risk[sets.tied, None]

    def information(self, x: Matrix) -> Matrix:
        """Minus the Hessian of the log partial likelihood: the covariance of x in the risk set, summed over steps."""
        sets = self.sets
        whole, dying = self.means(x)
        plain, cross, square = (self.deaths * self.over_steps(power, 2) for power in range(3))
        mixed = (whole[sets.tied] * cross[sets.tied, None]).T @ dying
        spread = _gram(x, sets.weights * np.maximum(self.expected, 0))
        return spread - _gram(whole, plain) + mixed + mixed.T - _gram(dying, square[sets.tied])

    def centres(self, x: Matrix) -> "Centres":
        means, jumps, missed = self._mean_jumps(x)
        return Centres(self, means, *self.over_follow_up(jumps), missed)

    def baseline_means(self, x: Matrix) -> Matrix:
        """For each moment, the mean of x in the risk sets up to it, weighted by the hazard's jumps."""
        return self.running(self._mean_jumps(x)[1]) / self.running(self.jumps.copy())[:, None]

    def baseline_variances(self) -> Vector:
        """For each moment, the variance of the log of the cumulative hazard, with the weights held."""
        jumps = np.log(self.deaths * self.over_steps(0, 2)) - 2 * (np.log(self.at_risk) + self.tops)
        total = self.sets.by_stratum.accumulate(jumps, by=np.logaddexp)
        return np.exp(total - 2 * self.log_baseline())

    def log_baseline(self) -> Vector:
        """For each moment, the log of the cumulative hazard of a row whose eta is 0."""
        with np.errstate(divide="ignore"):
            return np.log(self.running(self.jumps.copy())) - self.tops

    def _mean_jumps(self, x: Matrix) -> tuple[Matrix, Matrix, Matrix]:
        """The mean of x at each moment; that times the hazard's jump; and the part that a tied event misses."""
        whole, dying = self.means(x)
        tied = self.sets.tied
        rates = self.deaths / self.at_risk

        def remaining(gone: int, power: int) -> Matrix:
            """For the tied moments, the mean over steps of x's sum in what is left, weighted as in `over_steps`."""
            own, lost = (self.over_steps(each, power)[tied, None] for each in (gone, gone + 1))
            return whole[tied] * own - dying * lost

        jumps = whole * rates[:, None]
        missed = remaining(1, 2) * rates[tied, None]
        jumps[tied] = remaining(0, 2) * rates[tied, None]
        whole[tied] = remaining(0, 1)
        return whole, jumps, missed


@dataclass(frozen=True)
class Centres:
    """The mean of x in the risk sets. A row's score residual is event * (x - at_event) - (expected * x - summed)."""

    fit: PartialLikelihood
    means: Matrix  # at each moment
    cumulative: Matrix  # sums of those over a row's follow-up, each times the hazard's jump
    places: Index  # each row's among them
    missed: Matrix  # the share of a tied moment's that comes after one of its events has left

    def at_event(self, rows: Index) -> Matrix:
        return self.means.take(self.fit.sets.moment[rows], axis=0)

    def summed(self, rows: Index) -> Matrix:
        """Over the events that are expected of each row."""
        sets = self.fit.sets
        moments = sets.moment[rows]
        found = self.cumulative.take(self.places[rows], axis=0)
        if len(sets.tied):
            tied = np.flatnonzero(sets.event[rows] & (sets.counts[moments] > 1))
            found[tied] -= self.missed.take(sets.tied_places[moments[tied]], axis=0)
        found *= self.fit.relative[rows, None]
        return found
