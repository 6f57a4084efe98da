"""How well a set of rules imitates the black box on the pool, and what one more rule should aim for."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from eermstat.inputs.levels import Level
from eermstat.rules.blackbox.bitsets import Bits, count, pack, unpack
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.language.cells import Floats
from eermstat.rules.language.combination import laplace, strength, vote
from eermstat.rules.language.conditions import Condition
from eermstat.rules.language.measures import entropy
from eermstat.rules.language.outcomes import Effect
from eermstat.rules.language.rounding import significant
from eermstat.rules.rule import Rule
from eermstat.rules.search.beam import Goal, price


@dataclass(frozen=True)
class Aim:
    """A goal for one rule, with each row's exact worth, and the outcome that the rule would have."""

    goal: Goal
    worth: Floats
    outcome: Level | Effect


class Criterion(ABC):
    """BIC for rules on a pool that counts as ``n`` observations. A rule costs its `price` plus one.

    Rules that can disagree each cost one more, for their weights.
    """

    rounding: float  # how many conditions' price a rounder threshold may cost

    def __init__(self, pool: Pool, n: int, max_size: int) -> None:
        self.pool, self.n, self.max_size = pool, n, max_size

    @abstractmethod
    def deviance(self, rules: Sequence[Rule]) -> float:
        """Minus twice the log-likelihood of the rules' errors, for each observation."""

    @abstractmethod
    def aims(self, others: Sequence[Rule], current: Rule | None = None) -> list[Aim]:
        """What a rule beside ``others`` could aim for: a new one, or one in place of ``current``."""

    @abstractmethod
    def finish(self, rules: Sequence[Rule]) -> tuple[list[Rule], Level]:
        """The rules as they are printed, with their weights or amounts, and the default."""

    def bic(self, rules: Sequence[Rule]) -> float:
        weights = len(rules) * (len({rule.outcome for rule in rules}) > 1)
        parameters = sum(price(rule.size) + 1 for rule in rules) + weights
        return self.n * self.deviance(rules) + np.log(self.n) * parameters

    def _charge(self, slope: float) -> float:
        """A condition's price in units of the pool's total loss, where deviance has this slope."""
        return np.log(self.n) * len(self.pool) / (self.n * slope)


class Ballot(NamedTuple):
    conditions: tuple[Condition, ...]
    label: int
    weight: float


def _strength(pool: Pool, side: tuple[Ballot, ...]) -> Floats:
    return strength([(unpack(pool.cover(b.conditions), len(pool)), b.weight) for b in side], len(pool))


class VoteCriterion(Criterion):
    """Rules that vote for classes. An error costs 1, or with ordered classes its distance in ranks."""

    rounding = 0.25

    def __init__(self, pool: Pool, n: int, max_size: int, default: int) -> None:
        super().__init__(pool, n, max_size)
        self.default = default
        numbers = np.arange(len(pool.scale.outcomes))
        self._classes = pack(pool.labels == numbers[:, None])
        apart = np.abs(numbers - numbers[:, None])
        self._costs = (apart if pool.scale.task == "ordinal" else apart > 0).astype(np.int8)
        self._ballots: dict[Rule, Ballot] = {}
        self._strength = lru_cache(2 * len(numbers) + 4)(partial(_strength, pool))
        self._rowwise = {label: self._costs[label][pool.labels] for label in numbers.tolist()}

    def _ballot(self, rule: Rule) -> Ballot:
        if rule not in self._ballots:
            covered, label = self.pool.cover(rule.conditions), self.pool.scale.outcomes.index(rule.outcome)
            weight = laplace(
                int(count(covered & self._classes[label])), int(count(covered)), len(self._costs)
            )
            self._ballots[rule] = Ballot(rule.conditions, label, weight)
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

    def _loss(self, rules: Sequence[Rule]) -> float:
        predicted = self._predicted(rules).items()
        return float(sum(count(self._classes & rows) @ self._costs[label] for label, rows in predicted))

    def _losses(self, rules: Sequence[Rule], *more: Ballot) -> np.ndarray:
        predicted = self._predicted(rules, *more).items()
        losses = np.zeros(len(self.pool), dtype=np.int8)
        for label, rows in predicted:
            losses += unpack(rows, len(losses)) * self._rowwise[label]
        return losses

    def _surprise(self, loss: float) -> float:
        """Deviance at this total loss. Errors are binomial, and distances in ranks geometric."""
        mean, classes = loss / len(self.pool), max(len(self._costs), 2)
        if self.pool.scale.task == "ordinal":
            return 2 * (1 + mean) * entropy(mean, 1)
        deviance = 2 * (entropy(mean, 1 - mean) + mean * np.log(classes - 1))
        # Doing worse than chance must not count as information.
        return deviance if mean <= 1 - 1 / classes else 4 * np.log(classes) - deviance

    def deviance(self, rules: Sequence[Rule]) -> float:
        return self._surprise(self._loss(rules))

    def aims(self, others: Sequence[Rule], current: Rule | None = None) -> list[Aim]:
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
        charge = self._charge(max(len(gain) * (self._surprise(loss + 1) - self._surprise(loss)), 1))
        worth = gain.astype(float)
        planes, least, step = ([pack(gain > 0)], -1.0, 2.0) if np.abs(gain).max() <= 1 else Goal.digits(worth)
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
        digits = 2 - int(np.floor(np.log10(self._unit)))
        default = round(float(self._mean - shares @ amounts), digits) if rules else float(self._mean)
        order = np.argsort(-np.square(amounts) * shares * (1 - shares), kind="stable")
        return [Rule(rules[i].conditions, Effect(amounts[i])) for i in order], default
