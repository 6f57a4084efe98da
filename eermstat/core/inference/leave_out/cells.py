"""How the effects that a `Projection` took out move when a cluster is left out.

A *cell* is the rows of one level in one cluster. Without the cell, its level's effect moves by the cell's sum of scores
over the weight of the level's other rows. That is exact for one factor. Several are taken one at a time, as if they
were independent, which misses a share of what is already a small correction.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from eermstat.core.data.columns import Index, Vector
from eermstat.core.data.levels import Crossings
from eermstat.core.data.sample import Batch, Sample, Sums

ALONE = 1e-8  # a cell that leaves a smaller share of its level's weight is the whole level
# If a typical row's cluster has a smaller share of the least level's weight, refitting changes the errors by less.
NEGLIGIBLE = 2e-3


@dataclass(frozen=True)
class LevelCells:
    """Of one of the ``sample``'s factors, in the ``count`` clusters of these ``labels``. A negative label is none.

    ``weights`` gives each row's say in its level's effect.
    """

    sample: Sample
    factor: int
    labels: Index
    count: int
    weights: Callable[[Batch], Vector]

    @classmethod
    def of(
        cls,
        sample: Sample,
        factors: Sequence[int],
        labels: Index,
        count: int,
        weights: Callable[[Batch], Vector],
    ) -> list["LevelCells"]:
        """For those of the ``factors`` whose effects one cluster can move."""
        factors = [at for at in factors if sample.ways or at not in sample.nesting.factors]
        if not factors:
            return []

        def read(batch: Batch) -> Sums:
            weight = weights(batch)
            by_cluster = np.bincount(labels[batch.groups] + 1, weight, count + 1)[1:]
            return Sums((by_cluster, *(batch.levels[at].sums(weight) for at in factors)))

        by_cluster, *by_level = sample.sum(read)
        typical = by_cluster @ by_cluster / by_cluster.sum()
        least = (totals[totals > 0].min() for totals in by_level)
        moved = (at for at, weight in zip(factors, least) if typical > NEGLIGIBLE * weight)
        return [cls(sample, at, labels, count, weights) for at in moved]

    def sums(self, values: Callable[[Batch], Vector]) -> Any:
        """A sparse table by level and cluster. Its last column is for the rows of no cluster."""
        factor = self.factor
        labels = self.labels % (self.count + 1)
        count = self.count

        def read(batch: Batch) -> Crossings:
            levels = batch.levels[factor]
            return Crossings([(values(batch), levels.codes, labels[batch.groups])], (levels.width, count + 1))

        return self.sample.sum(read).table().tocsr()

    def moves(self, scores: Callable[[Batch], Vector]) -> Callable[[Batch], Vector]:
        """For a batch: each row's effect less its value without the row's cluster, given the weighted ``scores``."""
        table = self.sums(scores).multiply(self.reciprocals).tocsr()
        factor = self.factor
        labels = self.labels % (self.count + 1)

        def read(batch: Batch) -> Vector:
            if not len(batch):
                return np.zeros(0)
            return np.ravel(table[batch.levels[factor].codes, labels[batch.groups]])

        return read

    @cached_property
    def reciprocals(self) -> Any:
        """For each cell, 1 over the weight of its level's other rows; 0 if there are none."""
        table = self.sums(self.weights)
        totals = np.repeat(np.ravel(table.sum(axis=1)), np.diff(table.indptr))
        others = totals - table.data
        table.data = 1 / np.where(others > ALONE * totals, others, np.inf)
        return table
