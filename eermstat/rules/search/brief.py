"""What the search for a summary's rules is given, and what it gives back, however the rules combine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.language.cells import Floats
from eermstat.rules.rule import Rule
from eermstat.rules.search.criterion import Criterion


@dataclass(frozen=True)
class Brief:
    """The task of a search.

    Attributes
    ----------
    pool : Pool
    large : callable
        Gives the pool with further copies, which cost queries.
    observations : int
        The number of independent rows that the pool counts as.
    max_rules, max_size : int
        The size is that of one rule, but for a card that of all its rules.
    weights : callable
        Gives the weight of each of a pool's classes, or None.
    offered : sequence of Rule
        Rules from elsewhere, from which the search may start a rule.
    """

    pool: Pool
    large: Callable[[], Pool]
    observations: int
    max_rules: int
    max_size: int
    weights: Callable[[Pool], Floats | None]
    offered: Sequence[Rule] = ()

    @property
    def has_copies(self) -> bool:
        return len(self.pool) > self.pool.n_real

    def observations_in(self, part: Pool) -> int:
        """What a resample counts as: with copies as much as the pool, and otherwise its share."""
        share = 1 if self.has_copies else len(part) / len(self.pool)
        return int(np.clip(share * self.observations, 2, max(len(part), 2)))


@dataclass(frozen=True)
class Selection:
    """What a search chose: its rules, the best that it found of each number, and what scored them.

    ``rerun`` repeats the search, more roughly, on a part of the pool.
    """

    criterion: Criterion
    rules: list[Rule]
    by_size: dict[int, list[Rule]]
    rerun: Callable[[Pool], list[Rule]] | None = None


def omissions(rules: list[Rule]) -> list[list[Rule]]:
    """The rules less each one in turn."""
    return [rules[:i] + rules[i + 1 :] for i in range(len(rules))]
