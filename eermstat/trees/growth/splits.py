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
from eermstat.trees.information import TINY, impurity, information, tabulate
from eermstat.trees.structure import goes_left

_MOST_CUTS = 2_048  # thresholds tried for a split that must fit the bits that are left
_TIE = 1e-12  # losses that differ by less, for each row, are equal, and the first column wins
_BATCH_CELLS = 5_000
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
        sizes = {column: size for column, size in sample.levels.items() if column in varying}
        # Categories are searched together, which saves calls, while their tables stay small.
        together = max(_BATCH_CELLS // (max(sizes.values(), default=1) * sample.classes), 1)
        self.batches = [list(sizes)[at : at + together] for at in range(0, len(sizes), together)]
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
            if cut := self._cuts(table[None], sizes[None], bits)[0][0]:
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
        paying = (split for split in splits if self._pays(node, split.counts, split.naming))
        return max(paying, key=lambda split: split.gain, default=None)

    def _pays(self, node: OpenLeaf, sides: np.ndarray, naming: Any) -> Any:
        """Whether pruning allows a split with these two sides, or each of a stack of them."""
        if not self.prune:
            return True
        return information(sides).sum(axis=-1) + naming < information(node.counts) - self._penalty(node)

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

    def _cuts(self, table: np.ndarray, sizes: np.ndarray, bits: float) -> tuple[np.ndarray, np.ndarray]:
        """For each ordered table, how many cells should go left (0 if no cut is allowed), and the two sides."""
        left, below = table.cumsum(axis=1), sizes.cumsum(axis=1)
        sides = np.stack([left, left[:, -1:] - left], axis=2)
        allowed = np.minimum(below, below[:, -1:] - below) >= self.least
        if bits < np.inf:
            allowed &= information(sides.sum(axis=3)) <= bits * len(self.sample.label)
        best = np.where(allowed, impurity(sides).sum(axis=2), np.inf).argmin(axis=1)
        return np.where(allowed.any(axis=1), best + 1, 0), sides[np.arange(len(best)), best]

    def _of_categories(self, node: OpenLeaf, bits: float) -> Iterator[NodeSplit]:
        """The best cut of levels in order of a class's share. For two classes the best subset is among those cuts."""
        classes = np.count_nonzero(node.counts)
        commonest = np.argsort(-node.counts, kind="stable")[
            : 1 if classes == 2 else min(classes, _MOST_ORDERS)
        ]
        for features in self.batches:
            width = max(self.sample.levels[feature] for feature in features)
            tables = [
                self._table(node, self.columns.read(at, node.rows).astype(np.intp), width) for at in features
            ]
            table, sizes = map(np.array, zip(*tables))
            # One candidate for each feature and class. Levels that the node lacks sort last.
            shares = table[:, :, commonest] / np.maximum(table.sum(axis=2, keepdims=True), TINY)
            keys = np.where(sizes[:, :, None] > 0, shares, np.inf).swapaxes(1, 2).reshape(-1, width)
            order, owner = (
                keys.argsort(axis=1, kind="stable"),
                np.arange(len(keys))[:, None] // len(commonest),
            )
            table, sizes = table[owner, order], sizes[owner, order]
            cuts, sides = self._cuts(table, sizes, bits)
            present = np.count_nonzero(sizes, axis=1)
            if (allowed := (cuts > 0) & self._pays(node, sides, present - 2)).any():
                losses = np.where(allowed, impurity(sides).sum(axis=1), np.inf)
                best = np.argmax(losses <= losses.min() + _TIE * len(node.rows))
                feature, levels = features[owner[best, 0]], order[best, : present[best]]
                counts = np.add.reduceat(table[best], [0, cuts[best]])
                # Levels that the node lacks join its larger side.
                test = np.full(self.sample.levels[feature], counts[0].sum() >= counts[1].sum())
                test[levels] = np.arange(len(levels)) < cuts[best]
                yield self._split(feature, test, counts, len(levels) - 2)


def between(low: float, high: float) -> float:
    """A short decimal near the midpoint, so that the printed threshold is the one that predicts."""
    middle = low / 2 + high / 2
    rounded = round(middle, 1 - math.floor(math.log10(min(high - low, sys.float_info.max))))
    return rounded if low <= rounded < high else low
