"""The search repeated on halves of the pool: which rules come back, and what they have in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from eermstat.progress import track
from eermstat.rules.blackbox.bitsets import Bits, count
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.language.cells import Ints
from eermstat.rules.language.clause import Clause
from eermstat.rules.language.outcomes import Effect
from eermstat.rules.rule import Rule

RESAMPLES = 6
RESAMPLE_ROWS = 20_000
ALIKE = 0.8  # the Jaccard index of their rows, from which two rules are the same rule come back


def _halves(people: Ints, rng: np.random.Generator) -> list[Ints]:
    """The rows of random halves of the people, each followed by the other half."""
    halves = []
    for _ in range(RESAMPLES // 2):
        side = (rng.permutation(people.max() + 1) % 2)[people]
        halves += [rng.permutation(np.flatnonzero(side == half))[:RESAMPLE_ROWS] for half in (0, 1)]
    return halves


@dataclass(frozen=True)
class Resampled:
    """The rules that each resample of a pool gave."""

    pool: Pool
    found: Sequence[Sequence[Rule]]

    @classmethod
    def of(
        cls, pool: Pool, people: Ints | None, rerun: Callable[[Pool], list[Rule]], seed: int, progress: bool
    ) -> Self:
        """``people`` says whose each row is, if some have several."""
        halves = _halves(np.arange(len(pool)) if people is None else people, np.random.default_rng(seed))
        return cls(
            pool,
            [rerun(pool.take(rows)) if len(rows) else [] for rows in track(halves, "resamples", progress)],
        )

    def _meaning(self, rule: Clause) -> tuple[Any, Bits]:
        """A rule's outcome and rows. To subtract from some rows is to add to the others, by whatever amount."""
        covered = self.pool.cover(rule.conditions)
        if isinstance(rule.outcome, Effect):
            return Effect, covered if rule.outcome.amount > 0 else self.pool.everything & ~covered
        return rule.outcome, covered

    @cached_property
    def _meanings(self) -> list[list[tuple[Any, Bits]]]:
        return [[self._meaning(rule) for rule in rules] for rules in self.found]

    def _are_alike(self, rows: Bits, others: Bits) -> bool:
        """Wide rules always share most of their rows, so the rows that they leave out must be alike too."""
        differing = count(rows ^ others)
        narrower = min(count(rows | others), len(self.pool) - count(rows & others))
        return bool(differing <= (1 - ALIKE) * narrower)

    def recurrence(self, rule: Clause) -> float:
        """The share of the resamples in which the rule comes back."""
        outcome, rows = self._meaning(rule)
        back = [
            any(o == outcome and self._are_alike(rows, others) for o, others in found)
            for found in self._meanings
        ]
        return float(np.mean(back))
