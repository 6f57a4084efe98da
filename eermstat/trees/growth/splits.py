"""Finds the best split of one node, with its gain (the fall in Brier loss) and its cost (the bits that it adds).

Numbers are split at a threshold, and categories by a set of their levels.
"""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from eermstat.trees.columns import ColumnReader
from eermstat.trees.growth.thresholds import FoundThreshold, ThresholdSearch
from eermstat.trees.information import impurity, information, tabulate
from eermstat.trees.structure import goes_left

_MOST_CUTS = 2_048  # thresholds tried for a split that must fit the bits that are left
_MOST_ORDERS = 10  # of more classes, only the commonest are used to order a category's levels


@dataclass(frozen=True)
class TrainingSet:
    """Training rows: the features, and each row's ``branch`` and class ``label`` as codes.

    ``levels`` has the number of levels of each column of ``matrix`` that holds a category's codes.
    """

    matrix: Any
    levels: Mapping[int, int]
    branch: np.ndarray
    branches: int
    label: np.ndarray
    classes: int
    weights: np.ndarray | None  # above zero, with mean 1
    ignored: Sequence[int] = ()  # columns that are not features


class NodeSplit(NamedTuple):
    """A split, with the class ``counts`` of its two sides. ``naming`` is the bits that say which levels go left."""

    feature: int
    test: Any
    counts: np.ndarray
    gain: float
    cost: float
    naming: int = 0
    proposal: FoundThreshold | None = None


class OpenLeaf(NamedTuple):
    """A leaf that may yet be split. ``proposal`` is its best threshold, if a search has already found it."""

    rows: np.ndarray
    counts: np.ndarray
    depth: int = 0
    proposal: FoundThreshold | None = None


class Splitter:
    """Finds splits. With ``prune`` it gives only those that lower the Bayesian information criterion."""

    def __init__(self, sample: TrainingSet, min_samples_leaf: int, prune: bool, seed: int) -> None:
        self.sample, self.least, self.prune = sample, min_samples_leaf, prune
        self.columns = ColumnReader(sample.matrix)
        varying = np.flatnonzero(self.columns.varying()) if sample.matrix.shape[1] else np.arange(0)
        varying = np.setdiff1d(varying, np.array(sample.ignored, int))
        self.features = max(len(varying), 1)
        self.categories = {column: size for column, size in sample.levels.items() if column in varying}
        numeric = np.setdiff1d(varying, list(sample.levels))
        self.proposer = ThresholdSearch(self.columns, numeric, sample.classes, min_samples_leaf, seed)

    def best(self, node: OpenLeaf, depth: int | None = None) -> NodeSplit | None:
        """The split that lowers the Brier loss most. ``depth`` says how many levels will follow, if known."""
        if len(node.rows) < 2 * self.least or np.count_nonzero(node.counts) < 2:
            return None
        if self.prune and information(node.counts) <= self._penalty(node):
            return None
        labels, weights = self._outcomes(node)
        splits = list(self._of_categories(node, np.inf))
        depth = 1 if splits else depth
        if proposal := node.proposal or self.proposer.propose(node.rows, labels, weights, depth):
            splits.append(self._at_rank(node, proposal.feature, proposal.below)._replace(proposal=proposal))
        return self._choose(node, splits)

    def within(self, node: OpenLeaf, wanted: NodeSplit, bits: float) -> NodeSplit | None:
        """A more lopsided split than ``wanted``, on the same column or a category, for at most ``bits``."""
        splits = list(self._of_categories(node, bits))
        if wanted.feature not in self.sample.levels:
            distinct, ranks = np.unique(self.columns.read(wanted.feature, node.rows), return_inverse=True)
            cells = min(len(distinct), _MOST_CUTS)
            table, sizes = self._table(node, ranks * cells // len(distinct), cells)
            if cut := self._cut(table, sizes, bits):
                splits.append(self._at_rank(node, wanted.feature, int(sizes[:cut].sum())))
        return self._choose(node, [split for split in splits if split.cost <= bits])

    def divide(self, node: OpenLeaf, split: NodeSplit) -> list[OpenLeaf]:
        left = goes_left(self.columns.read(split.feature, node.rows), split.test)
        proposals = split.proposal.children() if split.proposal else [None, None]
        sides = zip((left, ~left), split.counts, proposals)
        return [
            OpenLeaf(node.rows.compress(side), counts, node.depth + 1, ahead) for side, counts, ahead in sides
        ]

    def _choose(self, node: OpenLeaf, splits: list[NodeSplit]) -> NodeSplit | None:
        if self.prune:
            worth = information(node.counts) - self._penalty(node)
            splits = [split for split in splits if information(split.counts).sum() + split.naming < worth]
        return max(splits, key=lambda split: split.gain, default=None)

    def _penalty(self, node: OpenLeaf) -> float:
        """BIC's price, in bits, of one more leaf, and of choosing a column for it."""
        free_shares = np.count_nonzero(node.counts) - 1
        return (free_shares * math.log2(len(node.rows)) + math.log2(self.features)) / 2

    def _outcomes(self, node: OpenLeaf) -> tuple[np.ndarray, np.ndarray | None]:
        weights = self.sample.weights
        return self.sample.label[node.rows], None if weights is None else weights[node.rows]

    def _table(self, node: OpenLeaf, cells: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The weight of each class in each cell, and each cell's number of rows."""
        table = tabulate(cells, *self._outcomes(node), (count, self.sample.classes))
        return table, np.bincount(cells, minlength=count)

    def _split(self, feature: int, test: Any, counts: np.ndarray, naming: int = 0) -> NodeSplit:
        gain = impurity(counts.sum(axis=0)) - impurity(counts).sum()
        cost = information(counts.sum(axis=1)) / len(self.sample.label)
        return NodeSplit(feature, test, counts, float(gain), float(cost), naming)

    def _at_rank(self, node: OpenLeaf, feature: int, below: int) -> NodeSplit:
        values = self.columns.read(feature, node.rows)
        ordered = np.partition(values, below)
        threshold = between(float(ordered[:below].max()), float(ordered[below]))
        return self._split(feature, threshold, self._table(node, values > threshold, 2)[0])

    def _cut(self, table: np.ndarray, sizes: np.ndarray, bits: float) -> int:
        """How many of the ordered cells should go left; 0 if no cut is allowed."""
        left, below = table.cumsum(axis=0), sizes.cumsum()
        sides = np.stack([left, left[-1] - left], axis=1)
        allowed = np.minimum(below, below[-1] - below) >= self.least
        if bits < np.inf:
            allowed &= information(sides.sum(axis=2)) <= bits * len(self.sample.label)
        losses = np.where(allowed, impurity(sides).sum(axis=1), np.inf)
        return int(losses.argmin()) + 1 if allowed.any() else 0

    def _of_categories(self, node: OpenLeaf, bits: float) -> Iterator[NodeSplit]:
        """Cuts of the levels in order of a class's share. For two classes the best subset is among them."""
        classes = np.count_nonzero(node.counts)
        orders = 1 if classes == 2 else min(classes, _MOST_ORDERS)
        commonest = np.argsort(-node.counts, kind="stable")[:orders]
        for feature, count in self.categories.items():
            table, sizes = self._table(node, self.columns.read(feature, node.rows).astype(np.intp), count)
            present = np.flatnonzero(sizes)
            for label in commonest if len(present) > 1 else ():
                order = present[np.argsort(table[present, label] / table[present].sum(axis=1), kind="stable")]
                if cut := self._cut(table[order], sizes[order], bits):
                    counts = np.add.reduceat(table[order], [0, cut])
                    # Levels that the node lacks join its larger side.
                    test = np.full(count, counts[0].sum() >= counts[1].sum())
                    test[order] = np.arange(len(order)) < cut
                    yield self._split(feature, test, counts, len(present) - 2)


def between(low: float, high: float) -> float:
    """A short decimal near the midpoint, so that the printed threshold is the one that predicts."""
    middle = low / 2 + high / 2
    rounded = round(middle, 1 - math.floor(math.log10(min(high - low, sys.float_info.max))))
    return rounded if low <= rounded < high else low
