"""Linear programming and projection in whole numbers, so that a tie or a strict bound is never in doubt."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from eermstat.errors import EERMError

MAX_OPERATIONS = 5_000_000
Weights = Mapping[Any, Fraction]


def decimal(value: float) -> Fraction:
    """The number that ``value`` prints as: 0.1 is one tenth."""
    return Fraction(int(value)) if isinstance(value, int) else Fraction(repr(float(value)))


class Halfspace(NamedTuple):
    """``sum(weights * variables) <= bound``. With ``missing`` it also holds where a variable has no value."""

    weights: Weights
    bound: Fraction
    strict: bool = False
    missing: bool = False

    @classmethod
    def of(
        cls, terms: Iterable[tuple[Hashable, Fraction]], op: str, value: Fraction, missing: bool = False
    ) -> "Halfspace":
        sign = 1 if op[0] == "<" else -1
        weights: dict[Hashable, Fraction] = {}
        for name, factor in terms:
            weights[name] = weights.get(name, 0) + sign * factor
        return cls(weights, sign * value, len(op) == 1, missing)

    @property
    def columns(self) -> tuple[Any, ...]:
        return tuple(self.weights)

    @property
    def allows_gap(self) -> bool:
        return self.missing

    def opposite(self) -> "Halfspace":
        weights = {name: -factor for name, factor in self.weights.items()}
        return Halfspace(weights, -self.bound, not self.strict, not self.missing)


class WorkLimit:
    """A count of operations on machine words. These problems can be exponential, and must end promptly."""

    def __init__(self) -> None:
        self.left = MAX_OPERATIONS

    def spend(self, operations: int, largest: int = 0) -> None:
        self.left -= operations * (1 + (largest.bit_length() // 256) ** 2)
        if self.left < 0:
            raise EERMError(
                f"deciding this exactly takes more than the limit of {MAX_OPERATIONS:,} operations. "
                "Use fewer parameters, or fewer sums that share columns."
            )


def _whole(values: Sequence[Fraction | int]) -> tuple[list[int], int]:
    """``values`` times their common denominator, and that denominator."""
    scale = math.lcm(*(value.denominator for value in values))
    return [value.numerator * (scale // value.denominator) for value in values], scale


class _Tableau:
    """The simplex method for ``min b'y, A'y = c, y >= 0``, with Bareiss's pivots and Bland's rule.

    The last two rows are the objective and the first phase's; the last column is the right-hand side.
    """

    def __init__(self, columns: list[list[int]], budget: WorkLimit) -> None:
        cells = np.array(columns, dtype=object).T
        cells[cells[:, -1] < 0] *= -1
        self.cells = np.vstack([cells, -cells[:-1].sum(axis=0)])
        self.basis = list(range(1 - len(cells), 0))  # negative numbers are the artificial variables
        self.scale = 1
        self.budget = budget

    def pivot(self, i: int, j: int) -> None:
        row = self.cells[i] * (1 if self.cells[i, j] > 0 else -1)
        self.budget.spend(self.cells.size + 100, row[j])
        self.cells = (self.cells * row[j] - np.outer(self.cells[:, j], row)) // self.scale
        self.cells[i] = row
        self.scale = row[j]
        self.basis[i] = j

    def minimise(self, objective: int) -> bool:
        """Pivot to the optimum of that row; False if there is none."""
        while (entering := np.flatnonzero(self.cells[objective, :-1] < 0)).size:
            column = self.cells[:-2, entering[0]]
            right = self.cells[:-2, -1]
            ratios = [(Fraction(right[i], a), self.basis[i], i) for i, a in enumerate(column) if a > 0]
            if not ratios:
                return False
            self.pivot(min(ratios)[2], entering[0])
        return True


def supremum(direction: Weights, halfspaces: Sequence[Halfspace], budget: WorkLimit) -> Fraction | float:
    """The largest ``direction . x`` on the closed halfspaces: inf if unbounded, -inf if they are empty."""
    names = list(
        {name: None for weights in (direction, *(h.weights for h in halfspaces)) for name in weights}
    )
    budget.spend(3 * (len(names) + 10) * (len(halfspaces) + 10))
    target, scale = _whole([*(direction.get(name, 0) for name in names), 0])
    columns = [_whole([*(h.weights.get(name, 0) for name in names), h.bound])[0] for h in halfspaces]
    dual = _Tableau([*columns, target], budget)
    dual.minimise(-1)
    if dual.cells[-1, -1]:
        return math.inf
    for i in range(len(names)):
        if dual.basis[i] < 0 and (usable := np.flatnonzero(dual.cells[i, :-1])).size:
            dual.pivot(i, usable[0])
    return Fraction(-dual.cells[-2, -1], dual.scale * scale) if dual.minimise(-2) else -math.inf


def feasible(halfspaces: Sequence[Halfspace], budget: WorkLimit) -> bool:
    """Whether some point lies in every halfspace: the strict ones must leave a positive margin."""
    margin = {None: Fraction(1)}
    padded = [Halfspace({**h.weights, **margin}, h.bound) if h.strict else h for h in halfspaces]
    return supremum(margin, [*padded, Halfspace(margin, Fraction(1))], budget) > 0


def cancelling(rows: Sequence[Sequence[Fraction]]) -> list[list[int]]:
    """The least non-negative combinations of ``rows`` that sum to zero; every other is a mix of them.

    Applied to the coefficients of a system's parameters, these are the multipliers of Fourier and
    Motzkin's elimination. Only neighbouring pairs are combined, as in the double description method.
    """
    budget = WorkLimit()
    n = len(rows)
    rays = {1 << i: _whole([*(int(i == k) for k in range(n)), *row])[0] for i, row in enumerate(rows)}
    for j in range(n, n + len(rows[0])):
        kept = {used: ray for used, ray in rays.items() if ray[j] == 0}
        below = [used for used, ray in rays.items() if ray[j] < 0]
        for up in (used for used, ray in rays.items() if ray[j] > 0):
            budget.spend(len(below))
            for down in below:
                used = up | down
                if used.bit_count() > j - n + 2:
                    continue
                budget.spend(len(rays) // 4)
                if sum(other | used == used for other in rays) == 2:
                    budget.spend(2 * len(rays[up]), rays[up][j])
                    ray = [rays[up][j] * b - rays[down][j] * a for a, b in zip(rays[up], rays[down])]
                    divisor = math.gcd(*ray)
                    kept[used] = [value // divisor for value in ray]
        rays = kept
    return [ray[:n] for ray in rays.values()]
