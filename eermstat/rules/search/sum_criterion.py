"""The criterion of rules whose amounts add up."""

from collections.abc import Sequence

import numpy as np

from eermstat.rules.blackbox.bitsets import count, unpack
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.language.cells import Floats
from eermstat.rules.language.combination import Sum
from eermstat.rules.language.outcomes import Effect
from eermstat.rules.language.rounding import significant
from eermstat.rules.rule import Rule
from eermstat.rules.search.beam import Goal
from eermstat.rules.search.criterion import Aim, Criterion


class SumCriterion(Criterion):
    """Rules whose amounts add up, fitted together by least squares. It has no use for a default or for weights."""

    rounding = 4.0
    FLOOR = 1e-3  # a share of the variance that is too small to be worth a rule

    def __init__(
        self, pool: Pool, n: int, max_size: int, default: int = 0, weights: Floats | None = None
    ) -> None:
        super().__init__(pool, n, max_size)
        self._mean = pool.values.mean()
        self._unit = pool.values.std() or 1.0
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
        residual = self._y.copy()
        rows = len(self.pool)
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

    def bare(self, rule: Rule) -> Rule:
        return Rule(rule.conditions, Effect(0.0))

    def finish(self, rules: Sequence[Rule]) -> Sum:
        amounts = [significant(amount * self._unit, 3) for amount in self._fit(rules)[0][1:]]
        shares = np.array([count(self.pool.cover(rule.conditions)) for rule in rules]) / len(self.pool)
        default = round(float(self._mean - shares @ amounts), self._digits) if rules else float(self._mean)
        order = np.argsort(-np.square(amounts) * shares * (1 - shares), kind="stable")
        finished = [Rule(rules[i].conditions, Effect(amounts[i])) for i in order]
        return Sum(finished, default, self._limits(np.array(amounts), default))

    def _limits(self, amounts: Floats, default: float) -> tuple[float, float] | None:
        """The range of the real rows' values, rounded inwards, if the default and the amounts could leave it."""
        real = self.pool.values[: self.pool.n_real or None]
        scale = 10.0**self._digits
        low = float(real.min())
        high = float(real.max())
        inner = np.ceil(round(low * scale, 9)) / scale, np.floor(round(high * scale, 9)) / scale
        if inner[0] <= inner[1]:
            low, high = (round(float(end), self._digits) + 0.0 for end in inner)
        inside = low <= default + amounts[amounts < 0].sum() and default + amounts[amounts > 0].sum() <= high
        return None if inside else (low, high)
