"""Rules from resamples of the pool: which of them come back, and what they have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eermstat.rules.blackbox.bitsets import count
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.language.cells import Cells, Floats, Ints
from eermstat.rules.rule import Rule
from eermstat.rules.search.criterion import Criterion
from eermstat.rules.summary.dendrogram import Merges, agglomerate

FOLDS = 8  # a resample is half of them
ALIKE = 0.8  # the Jaccard index of their rows, from which two rules are the same rule come back
SHARPNESS = 4  # a preference is the mean of the Jaccard index to this power: 0.41 at 0.8, and 0.66 at 0.9
UNSEEN = 0.05  # added to each preference, so that a rule which no resample found can still be taken


def folds_of(n_rows: int, people: Ints | None, rng: np.random.Generator) -> Ints:
    """A fold for each row. A person's rows share one."""
    people = np.arange(n_rows) if people is None else people
    return (rng.permutation(people.max() + 1) % FOLDS)[people]


def halves(n: int, rng: np.random.Generator) -> list[Ints]:
    """``n`` halves of the folds, each followed by its other half, so that all rows count equally."""
    return [half for _ in range(n // 2) for half in np.split(rng.permutation(FOLDS), 2)]


@dataclass(frozen=True)
class Resampled:
    """The rules that each resample of a pool gave. ``real`` is the real rows, on which they are clustered."""

    pool: Pool
    real: Cells
    found: Sequence[Sequence[Rule]]

    @cached_property
    def merges(self) -> Merges:
        """Their dendrogram. Where two rules merge, the node keeps what the two have in common."""
        return agglomerate([rule for rules in self.found for rule in rules], self.real)

    def _closeness(self, rules: Sequence[Rule]) -> Floats:
        """For each rule and resample, the Jaccard index of the resample's closest rule with the same outcome."""
        closeness = np.zeros((len(rules), len(self.found)))
        others = [(other, resample) for resample, found in enumerate(self.found) for other in found]
        if not others:
            return closeness
        covers = np.array([self.pool.cover(other.conditions) for other, _ in others])
        sizes, resamples = count(covers), np.array([resample for _, resample in others])
        for row, rule in zip(closeness, rules):
            own, alike = (
                self.pool.cover(rule.conditions),
                [other.outcome == rule.outcome for other, _ in others],
            )
            shared = count(covers & own)
            np.maximum.at(row, resamples, alike * shared / np.maximum(sizes + count(own) - shared, 1))
        return closeness

    def recurrence(self, rules: Sequence[Rule]) -> list[float]:
        """The share of the resamples in which each rule comes back."""
        return (self._closeness(rules) >= ALIKE).mean(axis=1).tolist()

    def preference(self, rules: Sequence[Rule]) -> Floats:
        """A smooth `recurrence`, which also tells a rule that comes back exactly from one that nearly does."""
        return (self._closeness(rules) ** SHARPNESS).mean(axis=1) + UNSEEN


@dataclass(frozen=True)
class Selection:
    """What a search chose: its rules, the best that it found of each number, and what they were scored by."""

    criterion: Criterion
    rules: list[Rule]
    by_size: dict[int, list[Rule]]
    resampled: Resampled | None = None
