"""Inequalities: one number that hardly ever exceeds another, as housing costs and total payments.

It counts only if the two columns, shuffled, would break it far more often. Queries would otherwise do just that.
"""

from collections.abc import Sequence

import numpy as np

from eermstat.rules.blackbox.table_space import Feature
from eermstat.rules.language.cells import Ints, Mask

MAX_COLUMNS = 200
SAMPLE = 2_000  # rows on which pairs are tried
MOST_BROKEN = 0.01  # the share of the rows that may break an inequality
BY_CHANCE = 20  # rows in which shuffled columns must break it
TIMES_AS_OFTEN = 10  # and so many times as many as do


def exceeds(features: Sequence[Feature], i: int, j: int, rows: Ints) -> Mask:
    return features[i].numbers[rows[:, i]] > features[j].numbers[rows[:, j]]


def learn_inequalities(features: Sequence[Feature], rows: Ints) -> list[tuple[int, int]]:
    """The places of each column and one that it hardly ever exceeds, from ``rows`` of codes that are independent."""
    graded = [j for j, feature in enumerate(features) if feature.graded][:MAX_COLUMNS]
    rng = np.random.default_rng(0)
    sample = rows[:: max(len(rows) // SAMPLE, 1)]
    numbers = np.array([features[j].numbers[sample[:, j]] for j in graded]).reshape(len(graded), len(sample))
    shuffled = numbers[:, rng.permutation(len(sample))]
    found = []
    for i, own in zip(graded, numbers):
        broken = (own > numbers).sum(axis=1)
        by_chance = (own > shuffled).sum(axis=1)
        holds = (broken <= MOST_BROKEN * len(sample)) & (
            by_chance >= np.maximum(BY_CHANCE, TIMES_AS_OFTEN * broken)
        )
        found += [(i, graded[k]) for k in np.flatnonzero(holds) if graded[k] != i]
    return found
