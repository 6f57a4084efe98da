"""How well a set of rules follows the black box on the pool. Each way in which rules combine has a criterion."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eermstat.inputs.levels import Level
from eermstat.rules.blackbox.bitsets import count, pack
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.language.cells import Floats
from eermstat.rules.language.combination import Combination
from eermstat.rules.language.outcomes import Effect
from eermstat.rules.rule import Rule
from eermstat.rules.search.beam import Goal, price


@dataclass(frozen=True)
class Aim:
    """A goal for one rule, with each row's exact worth, and the outcome that the rule would have."""

    goal: Goal
    worth: Floats
    outcome: Level | Effect


class Criterion(ABC):
    """BIC for rules on a pool that counts as ``n`` observations. A rule costs its `price` plus one."""

    def __init__(self, pool: Pool, n: int, max_size: int) -> None:
        self.pool = pool
        self.n = n
        self.max_size = max_size

    @abstractmethod
    def deviance(self, rules: Sequence[Rule]) -> float:
        """Minus twice the log-likelihood of the rules' errors, for each observation."""

    @abstractmethod
    def finish(self, rules: Sequence[Rule]) -> Combination:
        """The rules as they are printed, with their weights or amounts, the default, and any limits or cut-offs."""

    def bare(self, rule: Rule) -> Rule:
        """The rule as a search has it: without what `finish` fits."""
        return Rule(rule.conditions, rule.outcome)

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
        self.default = int(default)
        self._costs = costs * self._weights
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
