"""How well a set of rules follows the black box on the pool, and what one more rule should aim for.

There is one criterion for each way in which rules combine: as an ordered list, by a vote, or in a sum.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from eermstat.inputs.levels import Level
from eermstat.rules.blackbox.bitsets import Bits, count, pack, unpack
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.language.cells import Floats
from eermstat.rules.language.combination import strength, vote
from eermstat.rules.language.conditions import Condition
from eermstat.rules.language.outcomes import Effect
from eermstat.rules.language.rounding import significant
from eermstat.rules.rule import Rule
from eermstat.rules.search.beam import Goal, price

FEW_COSTS = 8
REMEMBERED = 2_000  # rules whose rows are kept


@dataclass(frozen=True)
class Aim:
    """A goal for one rule, with each row's exact worth, and the outcome that the rule would have."""

    goal: Goal
    worth: Floats
    outcome: Level | Effect


class Criterion(ABC):
    """BIC for rules on a pool that counts as ``n`` observations. A rule costs its `price` plus one."""

    def __init__(self, pool: Pool, n: int, max_size: int) -> None:
        self.pool, self.n, self.max_size = pool, n, max_size

    @abstractmethod
    def deviance(self, rules: Sequence[Rule]) -> float:
        """Minus twice the log-likelihood of the rules' errors, for each observation."""

    @abstractmethod
    def finish(self, rules: Sequence[Rule]) -> tuple[list[Rule], Level]:
        """The rules as they are printed, with their weights or amounts, and the default."""

    def parameters(self, rules: Sequence[Rule]) -> int:
        return sum(price(rule.size) + 1 for rule in rules)

    def bic(self, rules: Sequence[Rule]) -> float:
        return self.n * self.deviance(rules) + np.log(self.n) * self.parameters(rules)

    def _charge(self, slope: float) -> float:
        """A condition's price in units of the pool's total loss, where deviance has this slope."""
        return np.log(self.n) * len(self.pool) / (self.n * slope)


class ClassCriterion(Criterion):
    """Rules for classes. An error costs 1, or with ordered classes its distance in ranks, times its weight.

    ``weights`` has one for each class, which the rows of that class carry.
    """

    def __init__(
        self, pool: Pool, n: int, max_size: int, default: int, weights: Floats | None = None
    ) -> None:
        costs = pool.scale.costs()
        kinds = np.arange(costs.shape[1], dtype=float)
        self._kinds = pack(pool.values == kinds[:, None])
        self._weights = np.ones(len(kinds)) if weights is None else weights[pool.scale.labels(kinds)]
        shares = count(self._kinds) / len(pool)
        self._weights /= self._weights @ shares
        self.default, self._costs = default, costs * self._weights
        effective = len(pool) / float(self._weights**2 @ shares)  # Kish's count of unequally weighted rows
        super().__init__(pool, max(min(n, round(effective)), 2), max_size)

    def label(self, rule: Rule) -> int:
        return self.pool.scale.outcomes.index(rule.outcome)

    def accuracy(self, rule: Rule) -> float:
        """Laplace's estimate of how often the rule is right, rounded as it is printed."""
        rows = self._weights * count(self._kinds & self.pool.cover(rule.conditions))
        hits = rows[self._costs[self.label(rule)] == 0].sum()
        return round(float((hits + 1) / (rows.sum() + len(self._costs))), 4)

    @abstractmethod
    def loss(self, rules: Sequence[Rule]) -> float:
        """The total cost of the rules' errors."""

    def _surprise(self, loss: float) -> float:
        """Deviance at this total loss."""
        return self.pool.scale.task.deviance(loss / len(self.pool), max(len(self._costs), 2))

    def deviance(self, rules: Sequence[Rule]) -> float:
        return self._surprise(self.loss(rules))

    def charge_at(self, loss: float) -> float:
        """The loss that a condition must mend to lower BIC, when the total is ``loss``."""
        return self._charge(max(len(self.pool) * (self._surprise(loss + 1) - self._surprise(loss)), 1))


class ListCriterion(ClassCriterion):
    """Rules in order, of which the first that applies decides."""

    def __init__(
        self, pool: Pool, n: int, max_size: int, default: int, weights: Floats | None = None
    ) -> None:
        super().__init__(pool, n, max_size, default, weights)
        if len(np.unique(self._costs)) > FEW_COSTS:
            # The search takes time for each distinct cost, so many are rounded to powers of two.
            positive = self._costs > 0
            self._costs[positive] = 2 ** np.log2(self._costs[positive]).round()
        self._amounts = np.setdiff1d(self._costs, [0.0])
        self._errors = cache(self._errors_of)
        self._cover = lru_cache(REMEMBERED)(pool.cover)

    def _errors_of(self, label: int) -> Bits:
        """For each amount that an error can cost, the rows in which predicting ``label`` costs that."""
        planes = np.zeros((len(self._amounts), len(self.pool.everything)), np.uint64)
        for cost, rows in zip(self._costs[label], self._kinds):
            planes[self._amounts == cost] |= rows
        return planes

    def _mistakes(self, rules: Sequence[Rule], rows: Bits) -> Bits:
        """`_errors_of` the whole list, within ``rows``."""
        planes = self._errors(self.default)
        for rule in reversed(rules):
            planes = planes ^ ((planes ^ self._errors(self.label(rule))) & self._cover(rule.conditions))
        return planes & rows

    def loss(self, rules: Sequence[Rule], rows: Bits | None = None) -> float:
        return float(
            self._amounts @ count(self._mistakes(rules, self.pool.everything if rows is None else rows))
        )

    def most_missed(self, rules: Sequence[Rule], rows: Bits) -> list[int]:
        """The classes that the list gets wrong, from the one whose errors cost the most."""
        planes = self._mistakes(rules, rows)
        by_kind = [self._amounts @ count(planes & own) for own in self._kinds]
        missed = np.bincount(self.pool.scale.labels(np.arange(len(by_kind), dtype=float)), by_kind)
        return np.argsort(-missed, kind="stable")[: np.count_nonzero(missed)].tolist()

    def gains(self, rules: Sequence[Rule], place: int, label: int, rows: Bits) -> dict[float, Bits]:
        """The rows whose loss would fall by each amount, if a rule for ``label`` at ``place`` covered them."""
        for rule in rules[:place]:
            rows = rows & ~self._cover(rule.conditions)
        gains: dict[float, Bits] = {}
        for before, were in self._by_amount(self._mistakes(rules[place:], rows), rows):
            for after, are in self._by_amount(self._errors(label) & were, were):
                if before != after:
                    gains[before - after] = gains.get(before - after, np.uint64(0)) | are
        return gains if len(gains) <= FEW_COSTS else _coarsened(gains)

    def _by_amount(self, planes: Bits, rows: Bits) -> list[tuple[float, Bits]]:
        """Each cost that occurs among ``rows``, 0 included, with its rows."""
        pairs = [*zip(self._amounts.tolist(), planes), (0.0, rows & ~np.bitwise_or.reduce(planes))]
        return [(amount, plane) for amount, plane in pairs if plane.any()]

    def finish(self, rules: Sequence[Rule]) -> tuple[list[Rule], Level]:
        """Neighbours with one outcome can stand in any order, so the widest comes first."""
        runs = (
            sorted(run, key=lambda r: -count(self._cover(r.conditions)))
            for _, run in groupby(rules, self.label)
        )
        return [rule for run in runs for rule in run], self.pool.scale.outcomes[self.default]


def _coarsened(gains: dict[float, Bits]) -> dict[float, Bits]:
    """The same rows under a few mean gains: one for each sign and each factor of four."""
    largest = max(map(abs, gains))

    def band(gain: float) -> tuple[bool, int]:
        return gain > 0, min(int(np.log2(largest / abs(gain)) / 2), FEW_COSTS // 2 - 1)

    coarse = {}
    for _, alike in groupby(sorted(gains), band):
        amounts = list(alike)
        planes = np.array([gains[gain] for gain in amounts])
        coarse[float(np.average(amounts, weights=count(planes)))] = np.bitwise_or.reduce(planes)
    return coarse


class Ballot(NamedTuple):
    conditions: tuple[Condition, ...]
    label: int
    weight: float


def _strength(pool: Pool, side: tuple[Ballot, ...]) -> Floats:
    return strength([(unpack(pool.cover(b.conditions), len(pool)), b.weight) for b in side], len(pool))


class VoteCriterion(ClassCriterion):
    """Rules that vote, each with its accuracy as its weight."""

    rounding = 0.25  # how many conditions' price a rounder threshold may cost

    def __init__(
        self, pool: Pool, n: int, max_size: int, default: int, weights: Floats | None = None
    ) -> None:
        super().__init__(pool, n, max_size, default, weights)
        self._ballots: dict[Rule, Ballot] = {}
        self._strength = lru_cache(2 * len(self._costs) + 4)(partial(_strength, pool))
        self._rowwise = self._costs.astype(np.float32)[:, pool.values.astype(np.intp)]

    def parameters(self, rules: Sequence[Rule]) -> int:
        """Rules that can disagree each have a weight too."""
        return super().parameters(rules) + len(rules) * (len({rule.outcome for rule in rules}) > 1)

    def _ballot(self, rule: Rule) -> Ballot:
        if rule not in self._ballots:
            self._ballots[rule] = Ballot(rule.conditions, self.label(rule), self.accuracy(rule))
        return self._ballots[rule]

    def _predicted(self, rules: Sequence[Rule], *more: Ballot) -> dict[int, Bits]:
        ballots = [*map(self._ballot, rules), *more]
        labels = sorted({ballot.label for ballot in ballots})
        if len(labels) == 1:
            won = {labels[0]: np.bitwise_or.reduce([self.pool.cover(b.conditions) for b in ballots])}
        else:
            strengths = [self._strength(tuple(b for b in ballots if b.label == label)) for label in labels]
            won = dict(zip(labels, map(pack, vote(strengths))))
        rest = self.pool.everything
        for label in set(won) - {self.default}:
            rest = rest & ~won[label]
        return won | {self.default: rest}

    def loss(self, rules: Sequence[Rule]) -> float:
        predicted = self._predicted(rules).items()
        return float(sum(count(self._kinds & rows) @ self._costs[label] for label, rows in predicted))

    def _losses(self, rules: Sequence[Rule], *more: Ballot) -> np.ndarray:
        predicted = self._predicted(rules, *more).items()
        losses = np.zeros(len(self.pool), dtype=np.float32)
        for label, rows in predicted:
            losses += unpack(rows, len(losses)) * self._rowwise[label]
        return losses

    def aims(self, others: Sequence[Rule], current: Rule | None = None) -> list[Aim]:
        """What a rule beside ``others`` could aim for: a new one, or one in place of ``current``."""
        without = self._losses(others)
        if current is None:
            missed = np.bincount(self.pool.labels, without)
            labels = [label for label in np.argsort(-missed, kind="stable")[:3] if missed[label]]
            return [self._aim(label, without - self._rowwise[label], missed.sum()) for label in labels]
        own = self._ballot(current)
        # Among several classes, a rule may do better by being short and yielding to all the others.
        weights = (own.weight, 0.0) if len(self._costs) > 2 else (own.weight,)
        gains = [without - self._losses(others, Ballot((), own.label, w)) for w in weights]
        loss = without.sum() - gains[0][unpack(self.pool.cover(own.conditions), len(without))].sum()
        return [self._aim(own.label, gain, loss) for gain in gains]

    def _aim(self, label: int, gain: np.ndarray, loss: float) -> Aim:
        charge = self.charge_at(float(loss))
        worth = gain.astype(float)
        signs_only = np.array_equal(gain, np.sign(gain))
        planes, least, step = ([pack(gain > 0)], -1.0, 2.0) if signs_only else Goal.digits(worth)
        goal = Goal(pack(gain != 0), planes, lambda n, total: total, charge, self.max_size, least, step)
        return Aim(goal, worth, self.pool.scale.outcomes[label])

    def finish(self, rules: Sequence[Rule]) -> tuple[list[Rule], Level]:
        contested = len({rule.outcome for rule in rules}) > 1
        ordered = sorted(
            rules, key=lambda rule: (self._ballot(rule).label, -count(self.pool.cover(rule.conditions)))
        )
        weighted = [
            replace(rule, weight=self._ballot(rule).weight if contested else None) for rule in ordered
        ]
        return weighted, self.pool.scale.outcomes[self.default]


class SumCriterion(Criterion):
    """Rules whose amounts add up, fitted together by least squares."""

    rounding = 4.0
    FLOOR = 1e-3  # a share of the variance that is too small to be worth a rule

    def __init__(self, pool: Pool, n: int, max_size: int) -> None:
        super().__init__(pool, n, max_size)
        self._mean, self._unit = pool.values.mean(), pool.values.std() or 1.0
        self._y = (pool.values - self._mean) / self._unit
        self._digits = 2 - int(np.floor(np.log10(self._unit)))  # decimals for three digits of the spread
        self._sums: dict[tuple, float] = {}

    def _sum(self, conditions: tuple) -> float:
        if conditions not in self._sums:
            self._sums[conditions] = self._y @ unpack(self.pool.cover(conditions), len(self.pool))
        return self._sums[conditions]

    def _fit(self, rules: Sequence[Rule]) -> tuple[Floats, float]:
        """The intercept and amounts, in standard units, and the mean squared error."""
        premises = [(), *(rule.conditions for rule in rules)]
        covers = np.array([self.pool.cover(conditions) for conditions in premises])
        gram = np.array([count(covers & cover) for cover in covers], dtype=float)
        sums = np.array([self._sum(conditions) for conditions in premises])
        amounts = np.linalg.lstsq(gram, sums, rcond=1e-10)[0]
        return amounts, max(self._y @ self._y - amounts @ sums, 0) / len(self.pool)

    def deviance(self, rules: Sequence[Rule]) -> float:
        covered = sum(int(count(self.pool.cover(rule.conditions))) for rule in rules) / len(self.pool)
        return np.log(self._fit(rules)[1] + self.FLOOR) + 1e-8 * covered  # a tie goes to the narrower rule

    def aims(self, others: Sequence[Rule], current: Rule | None = None) -> list[Aim]:
        amounts, error = self._fit([*others, current] if current else others)
        residual, rows = self._y.copy(), len(self.pool)
        for rule, amount in zip(others, amounts[1:]):
            residual -= amount * unpack(self.pool.cover(rule.conditions), rows)
        residual -= residual.mean()

        def explained(n: np.ndarray, total: np.ndarray) -> Floats:
            # A condition and its opposite explain the same; the one that covers less reads better.
            return total**2 / np.maximum(n * (1 - n / rows), 1) * (1 - 0.01 * n / rows)

        planes, least, step = Goal.digits(residual)
        charge = self._charge(1 / (error + self.FLOOR))
        goal = Goal(self.pool.everything, planes, explained, charge, self.max_size, least, step, True)
        return [Aim(goal, residual, Effect(0.0))]

    def finish(self, rules: Sequence[Rule]) -> tuple[list[Rule], Level]:
        amounts = [significant(amount * self._unit, 3) for amount in self._fit(rules)[0][1:]]
        shares = np.array([count(self.pool.cover(rule.conditions)) for rule in rules]) / len(self.pool)
        default = round(float(self._mean - shares @ amounts), self._digits) if rules else float(self._mean)
        order = np.argsort(-np.square(amounts) * shares * (1 - shares), kind="stable")
        return [Rule(rules[i].conditions, Effect(amounts[i])) for i in order], default

    def limits(self, rules: Sequence[Rule], default: Any) -> tuple[float, float] | None:
        """The range of the real rows' values, rounded inwards, if the finished rules could leave it."""
        real, scale = self.pool.values[: self.pool.n_real], 10.0**self._digits
        low, high = float(real.min()), float(real.max())
        inner = np.ceil(round(low * scale, 9)) / scale, np.floor(round(high * scale, 9)) / scale
        if inner[0] <= inner[1]:
            low, high = (round(float(end), self._digits) + 0.0 for end in inner)
        amounts = np.array([rule.outcome.amount for rule in rules if isinstance(rule.outcome, Effect)])
        inside = low <= default + amounts[amounts < 0].sum() and default + amounts[amounts > 0].sum() <= high
        return None if inside else (low, high)


def criterion_of(
    combine: str, pool: Pool, n: int, max_size: int, default: int, weights: Floats | None
) -> Criterion:
    """The criterion of rules that combine in this way. A sum has no use for ``default`` and ``weights``."""
    if combine == "sum":
        return SumCriterion(pool, n, max_size)
    return (ListCriterion if combine == "first" else VoteCriterion)(pool, n, max_size, int(default), weights)
