"""How well a set of rules imitates the black box on the pool, and what one more rule should aim for."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eermstat.rules.bitsets import count, pack, unpack
from eermstat.rules.cells import Floats, Ints, Level
from eermstat.rules.outcomes import Effect
from eermstat.rules.pool import Pool
from eermstat.rules.rounding import significant
from eermstat.rules.rule import Rule
from eermstat.rules.search import Goal
from eermstat.rules.voting import laplace, vote


@dataclass(frozen=True)
class Aim:
    """A goal for one rule, with each row's exact worth, and the outcome that the rule would have."""

    goal: Goal
    worth: Floats
    outcome: Level | Effect


class Imitation(ABC):
    """BIC for rules on a pool that counts as ``n`` observations. A rule costs its size plus one."""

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
        return self.n * self.deviance(rules) + np.log(self.n) * sum(rule.size + 1 for rule in rules)

    def _charge(self, slope: float) -> float:
        """A condition's price in units of the pool's total loss, where deviance has this slope in the mean."""
        return np.log(self.n) * len(self.pool) / (self.n * slope)


class Voting(Imitation):
    """Rules that vote for classes. An error costs 1, or with ordered classes its distance in ranks."""

    def __init__(self, pool: Pool, n: int, max_size: int, default: int) -> None:
        super().__init__(pool, n, max_size)
        self.default = default
        self._classes = [pack(pool.labels == label) for label in range(len(pool.scale.outcomes))]

    def _weight(self, rule: Rule) -> float:
        covered, own = self.pool.cover(rule.conditions), self._classes[self._label(rule)]
        return laplace(int(count(covered & own)), int(count(covered)), len(self._classes))

    def _label(self, rule: Rule) -> int:
        return self.pool.scale.outcomes.index(rule.outcome)

    def _losses(self, rules: Sequence[Rule], blanket: tuple[int, float] | None = None) -> Ints:
        """Each row's loss, with a ``blanket`` vote (a class and a weight) in every row if given."""
        n = len(self.pool)
        ballots = [(unpack(self.pool.cover(r.conditions), n), self._label(r), self._weight(r)) for r in rules]
        ballots += [(np.ones(n, dtype=bool), *blanket)] if blanket else []
        winner = vote(*zip(*ballots), n) if ballots else np.full(n, -1)  # type: ignore[call-arg]
        return self._cost(np.where(winner < 0, self.default, winner))

    def _cost(self, predicted: Ints | int) -> Ints:
        if self.pool.scale.task == "ordinal":
            return np.abs(self.pool.labels - predicted)
        return (self.pool.labels != predicted).view(np.int8)

    def deviance(self, rules: Sequence[Rule]) -> float:
        """Losses are taken as geometric, which for rare errors is the binomial likelihood."""
        mean = max(self._losses(rules).sum() / len(self.pool), 1e-12)
        return 2 * ((1 + mean) * np.log1p(mean) - mean * np.log(mean))

    def aims(self, others: Sequence[Rule], current: Rule | None = None) -> list[Aim]:
        without = self._losses(others)
        if current is None:
            missed = np.bincount(self.pool.labels, without)
            labels = [label for label in np.argsort(-missed, kind="stable")[:3] if missed[label]]
            return [self._aim(label, without - self._cost(label), without) for label in labels]
        label = self._label(current)
        gain = without - self._losses(others, (label, self._weight(current)))
        return [self._aim(label, gain, self._losses([*others, current]))]

    def _aim(self, label: int, gain: Ints, losses: Ints) -> Aim:
        charge = self._charge(2 * np.log1p(len(losses) / (losses.sum() + 1)))
        worth = gain.astype(float)
        planes, least, step = ([pack(gain > 0)], -1.0, 2.0) if np.abs(gain).max() <= 1 else Goal.digits(worth)
        goal = Goal(pack(gain != 0), planes, lambda n, total: total, charge, self.max_size, least, step)
        return Aim(goal, worth, self.pool.scale.outcomes[label])

    def finish(self, rules: Sequence[Rule]) -> tuple[list[Rule], Level]:
        contested = len({rule.outcome for rule in rules}) > 1
        weighted = [Rule(r.conditions, r.outcome, self._weight(r) if contested else None) for r in rules]
        weighted.sort(key=lambda rule: (self._label(rule), -count(self.pool.cover(rule.conditions))))
        return weighted, self.pool.scale.outcomes[self.default]


class Adding(Imitation):
    """Rules whose amounts add up, fitted together by least squares."""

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
        return np.log(self._fit(rules)[1] + self.FLOOR)

    def aims(self, others: Sequence[Rule], current: Rule | None = None) -> list[Aim]:
        amounts, error = self._fit([*others, current] if current else others)
        residual, rows = self._y.copy(), len(self.pool)
        for rule, amount in zip(others, amounts[1:]):
            residual -= amount * unpack(self.pool.cover(rule.conditions), rows)
        residual -= residual.mean()

        def explained(n: np.ndarray, total: np.ndarray) -> Floats:
            return total**2 / np.maximum(n * (1 - n / rows), 1)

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
