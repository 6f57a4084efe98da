"""The rule for one row: precise first, then wide, then short.

Of the conditions that the row meets, a beam search picks those with the highest

    Wilson's lower limit of the precision + BREADTH * log(rows covered) - BREVITY * size.

A rule that covers few real rows loses part of its precision, so one with people behind it is preferred.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from eermstat.rules.blackbox.bitsets import Bits, count, pack, pick
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.blackbox.vocabulary import Conjunct, Vocabulary
from eermstat.rules.language.cells import Cells, Floats, Ints, Mask
from eermstat.rules.language.clause import tidy
from eermstat.rules.language.conditions import Condition
from eermstat.rules.language.measures import wilson
from eermstat.rules.local.phrases import FEWEST_ROWS
from eermstat.rules.rule import Rule
from eermstat.rules.search.beam import Goal, grow, improve, size

MAX_SIZE = 5
# For a condition that shuts out counterfactuals, so that it displaces none that gives precision.
EXTRA_SIZE = 1
BREADTH = 0.04  # the precision that a rule may give up to cover e times as many rows
BREVITY = 0.005  # and to be one condition shorter
UNPEOPLED = 0.4  # the share of its precision that a rule loses if it covers no real row


def _worth(n: np.ndarray, hits: np.ndarray) -> Floats:
    return wilson(hits, n)[0] + BREADTH * np.log(n + 1.0)


def precise(rows: Bits, agreeing: Bits, max_size: int = MAX_SIZE) -> Goal:
    return Goal(rows, [agreeing], _worth, BREVITY, max_size)


@dataclass(frozen=True)
class _PeopledGoal(Goal):
    """Its two planes are the rows that agree with the outcome, and the real rows."""

    def tally(self, covers: Bits) -> tuple[Ints, Floats]:
        agreeing, real = self.planes
        words = np.flatnonzero(real)
        lacking = np.maximum(1 - count(covers[..., words] & real[words]) / FEWEST_ROWS, 0)
        return count(covers), count(covers & agreeing) * (1 - UNPEOPLED * np.sqrt(lacking))


def peopled(goal: Goal, real: Bits) -> Goal:
    """A `precise` goal that also wants a rule to cover some ``real`` rows."""
    return _PeopledGoal(goal.rows, [*goal.planes, real], goal.score, goal.charge, goal.max_size)


def find(
    vocabulary: Vocabulary, goal: Goal, start: Sequence[Conjunct] = (), width: int = 2
) -> tuple[Condition, ...]:
    """The conditions of the best rule that includes ``start``."""
    terms = improve(grow(vocabulary, goal, start, width), vocabulary, goal, fixed=len(start))
    return tidy(term.condition for term in terms)


def find_excluding(vocabulary: Vocabulary, goal: Goal, met: Mask) -> tuple[Condition, ...]:
    """The conditions of the best rule that covers none of some rows; ``met`` is where each condition holds in them.

    While the rule covers one, the best condition that shuts it out is put in for good, and the rest is improved.
    A row that no condition shuts out is let be.
    """
    met = met[:, ~met.all(axis=0)]
    terms = improve(grow(vocabulary, goal, width=4), vocabulary, goal)
    fixed = 0
    place = {condition: i for i, condition in enumerate(vocabulary.conditions)}
    while (covered := met[[place[term.condition] for term in terms]].all(axis=0)).any():
        goal = replace(goal, max_size=goal.max_size + (fixed < EXTRA_SIZE))
        barriers = [vocabulary[i] for i in np.flatnonzero(~met[:, covered.argmax()]).tolist()]
        kept = terms[:fixed]
        free = terms[fixed:]
        rests = (
            [free] if size(terms) < goal.max_size else [free[:i] + free[i + 1 :] for i in range(len(free))]
        )
        options = [[*kept, barrier, *rest] for barrier in barriers for rest in rests or [[]]]
        best = max(options, key=lambda option: (size(option) <= goal.max_size, goal.value(option)))
        fixed += 1
        terms = improve(best, vocabulary, goal, fixed=fixed)
    return tidy(term.condition for term in terms)


def met_by(vocabulary: Vocabulary, cells: Cells) -> np.ndarray:
    """Whether each condition holds in each row."""
    met = [condition.holds(cells) for condition in vocabulary.conditions]
    return np.array(met, dtype=bool).reshape(len(met), len(cells))


def pool_rule(pool: Pool, row: int) -> Rule:
    """The local rule for a row of the pool, found without a further query."""
    met = pick(pool.vocabulary.bits, np.array([row]))
    goal = precise(pool.everything, pack(pool.labels == pool.labels[row]))
    return Rule(find(pool.vocabulary.only(np.flatnonzero(met)), goal), pool.scale.outcomes[pool.labels[row]])
