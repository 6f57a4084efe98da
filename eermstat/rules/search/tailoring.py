"""Conditions cut to fit one rule: its best threshold, its best set of levels, or a sum in place of its bounds.

The vocabulary holds only conditions that are worth trying in any rule. Beside the rest of a particular rule,
another threshold is often better.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eermstat.rules.blackbox import candidates
from eermstat.rules.blackbox.bitsets import unpack
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.blackbox.vocabulary import Conjunct
from eermstat.rules.language.cells import Cells, Floats, Ints
from eermstat.rules.language.conditions import Condition, Inequality, Levels, inequality
from eermstat.rules.search.beam import Goal, size


def moved_threshold(
    condition: Condition,
    cells: Cells,
    rows: np.ndarray,
    worth: Floats,
    score: candidates.Score,
    tolerance: float,
) -> list[Condition]:
    """A bound at the roundest threshold that scores within ``tolerance`` of the best on ``rows``; else none."""
    if not isinstance(condition, Inequality):
        return []
    return candidates.best_bound(condition, condition.total(cells)[rows], worth[rows], score, tolerance)


@dataclass(frozen=True)
class Tailor:
    """Makes conditions for a ``goal`` on a ``pool``, whose rows each have a ``worth``.

    A rounder threshold is taken where it loses no more than ``slack`` times the goal's charge for a condition.
    """

    pool: Pool
    goal: Goal
    worth: Floats
    slack: float = 0.1

    def _rows(self, terms: Sequence[Conjunct]) -> Ints:
        return np.flatnonzero(unpack(self.goal.cover(terms), len(self.pool)))

    def __call__(self, rest: Sequence[Conjunct], condition: Condition) -> list[Conjunct]:
        """Versions of ``condition`` with the best threshold, or set of levels, beside the ``rest``."""
        rows = self._rows(rest)
        cells = self.pool.cells
        made = moved_threshold(
            condition, cells, rows, self.worth, self.goal.score, self.slack * self.goal.charge
        )
        if isinstance(condition, Levels):
            codes, levels = cells.codes(condition.column)
            if len(levels) > 3:  # of fewer, every set is one level or its complement
                sums = candidates.totals(codes[rows], len(levels), self.worth[rows][None])[1][0]
                sets = candidates.level_sets(condition.column, levels, sums, condition.missing)
                made = [found for found in sets if found.size > 1]
        return self.pool.conjuncts(made)

    def with_sum(self, terms: list[Conjunct]) -> list[list[Conjunct]]:
        """The best rule in which the bounds on numbers, each or all, give way to one on a sum; or none."""
        bounds = [term for term in terms if isinstance(term.condition, Inequality)]
        tilted = []
        for dropped in [bounds] + [[term] for term in bounds if term.condition.size > 1 and len(bounds) > 1]:
            rest = [term for term in terms if all(term is not other for other in dropped)]
            rows = self._rows(rest)
            for sum_ in candidates.directions(
                self.pool.summable, self.pool.cells, rows, self.worth[rows] > 0
            ):
                tilted += [[*rest, made] for op in "<>" for made in self(rest, inequality(sum_, op, 0))]
        return sorted((rule for rule in tilted if size(rule) <= self.goal.max_size), key=self.goal.value)[-1:]
