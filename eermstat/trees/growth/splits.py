"""Finds the best split of one node, with its gain (the fall in Brier loss) and its cost (the bits that it adds).

Numbers are split at a threshold, and categories by a set of their levels.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from eermstat.trees.columns import ColumnReader
from eermstat.trees.growth.thresholds import TIE, NodeRows, ThresholdSearch, threshold_after
from eermstat.trees.information import TINY, cut_gains, impurity, information, list_information, tabulate
from eermstat.trees.structure import goes_left

_MOST_CUTS = 2_048  # thresholds tried for a split that must fit the bits that are left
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
    """A split, with the class ``counts`` of its two sides."""

    feature: int
    test: Any
    counts: np.ndarray
    gain: float
    cost: float


class CategoryBatch(NamedTuple):
    """Categories that share one table, with ``width`` cells for each. ``cells`` has each row's, by category."""

    features: list[int]
    width: int
    cells: np.ndarray


class Splitter:
    """Finds splits. With ``prune`` it gives only those that lower the Bayesian information criterion."""

    def __init__(self, sample: TrainingSet, min_samples_leaf: int, prune: bool, seed: int) -> None:
        self.sample = sample
        self.least = min_samples_leaf
        self.prune = prune
        self.columns = ColumnReader(sample.matrix)
        usable = self.columns.varying() if sample.matrix.shape[1] else np.zeros(0, bool)
        usable[list(sample.ignored)] = False
        self.features = max(int(np.count_nonzero(usable)), 1)
        sizes = {column: size for column, size in sample.levels.items() if usable[column]}
        # Categories are searched together, which saves calls, while their tables stay small.
        together = max(_BATCH_CELLS // (max(sizes.values(), default=1) * sample.classes), 1)
        self.batches = [self._batch(list(sizes)[at : at + together]) for at in range(0, len(sizes), together)]
        usable[list(sizes)] = False
        self.thresholds = ThresholdSearch(self.columns, np.flatnonzero(usable), min_samples_leaf, seed)

    def _batch(self, features: list[int]) -> CategoryBatch:
        width = max(self.sample.levels[feature] for feature in features)
        every = np.arange(len(self.sample.label))
        cells = [
            self.columns.read(feature, every).astype(np.int32) + at * width
            for at, feature in enumerate(features)
        ]
        return CategoryBatch(features, width, np.array(cells))

    def node(self, rows: np.ndarray, counts: np.ndarray) -> NodeRows:
        weights = self.sample.weights
        return NodeRows(rows, self.sample.label[rows], None if weights is None else weights[rows], counts)

    def best(self, node: NodeRows) -> NodeSplit | None:
        """The split that lowers the Brier loss most."""
        if len(node.rows) < 2 * self.least or (allowance := self._allowance(node)) <= 0:
            return None
        found = self.thresholds.best(node)
        rival = None if found is None else self._at_threshold(node, *found, allowance)
        if not self.batches:
            return rival
        return _best_of([*self._of_categories(node, np.inf, allowance, rival), rival])

    def within(self, node: NodeRows, wanted: NodeSplit, bits: float) -> NodeSplit | None:
        """A more lopsided split than ``wanted``, on the same column or a category, for at most ``bits``."""
        allowance = self._allowance(node)
        # A split tells no more about the class than it costs, so one that is too cheap cannot pay pruning's price.
        if list_information(node.counts.tolist()) - bits * len(self.sample.label) >= allowance:
            return None
        splits: list[NodeSplit | None] = list(self._of_categories(node, bits, allowance))
        if wanted.feature not in self.sample.levels:
            values = self.columns.read(wanted.feature, node.rows)
            distinct, ranks = np.unique(values, return_inverse=True)
            count = min(len(distinct), _MOST_CUTS)
            cells = ranks * count // len(distinct)
            sizes = np.bincount(cells, minlength=count)
            if cut := self._cuts(node, _table(node, cells, count)[None], sizes[None], bits)[0][0]:
                threshold = threshold_after(values, int(sizes[:cut].sum()))
                splits.append(self._at_threshold(node, wanted.feature, threshold, allowance))
        return _best_of([split for split in splits if split and split.cost <= bits])

    def divide(self, node: NodeRows, split: NodeSplit) -> list[NodeRows]:
        left = goes_left(self.columns.read(split.feature, node.rows), split.test)
        return [
            self.node(node.rows.compress(left), split.counts[0]),
            self.node(node.rows.compress(~left), split.counts[1]),
        ]

    def _allowance(self, node: NodeRows) -> float:
        """A split is allowed if it leaves fewer bits than these of information on the class. A pure node has none.

        Pruning takes BIC's price, of one more leaf and of choosing a column for it, from the node's own information.
        """
        counts = node.counts.tolist()
        free_shares = len(counts) - counts.count(0) - 1
        if free_shares < 1:
            return 0.0
        if not self.prune:
            return np.inf
        price = (free_shares * math.log2(len(node.rows)) + math.log2(self.features)) / 2
        return list_information(counts) - price

    def _at_threshold(
        self, node: NodeRows, feature: int, threshold: float, allowance: float
    ) -> NodeSplit | None:
        counts = _table(node, self.columns.read(feature, node.rows) > threshold, 2)
        if sum(map(list_information, counts.tolist())) >= allowance:
            return None
        return self._split(feature, threshold, counts)

    def _split(self, feature: int, test: Any, counts: np.ndarray) -> NodeSplit:
        sides = counts.tolist()
        left = sum(sides[0]) or TINY
        right = sum(sides[1]) or TINY
        distance = sum([(a / left - b / right) ** 2 for a, b in zip(*sides)])  # between the sides' shares
        gain = distance * left * right / (left + right)
        return NodeSplit(
            feature, test, counts, gain, list_information([left, right]) / len(self.sample.label)
        )

    def _cuts(
        self, node: NodeRows, table: np.ndarray, sizes: np.ndarray, bits: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each ordered table, how many cells should go left (0 if no cut is allowed), and the fall in loss.

        ``table`` has the weight of each class in each cell, and ``sizes`` each cell's number of rows.
        """
        total = node.counts.sum()
        weights = table.sum(axis=2)
        left = weights.cumsum(axis=1)
        below = sizes.cumsum(axis=1)
        residuals = table - weights[:, :, None] * (node.counts / total)
        gains = cut_gains(residuals.transpose(2, 0, 1), left, total)
        gains[np.minimum(below, len(node.rows) - below) < self.least] = -np.inf
        if bits < np.inf:
            costs = information(np.stack([left, left[:, -1:] - left], axis=2))
            gains[costs > bits * len(self.sample.label)] = -np.inf
        most = gains.max(axis=1)
        return (gains.argmax(axis=1) + 1) * (most >= 0), most

    def _of_categories(
        self, node: NodeRows, bits: float, allowance: float, rival: NodeSplit | None = None
    ) -> Iterator[NodeSplit]:
        """The best split of each batch of categories that could match the ``rival``, and that pruning allows."""
        for features, width, of_all in self.batches:
            cells = of_all.take(node.rows, axis=1)
            table = _table(node, cells, len(features) * width).reshape(len(features), width, -1)
            # No split of a category does better than keeping all its levels apart.
            if rival is None:
                hopeless = information(table).sum(axis=1).min() >= allowance
            else:
                hopeless = impurity(table).sum(axis=1).min() > impurity(rival.counts).sum() + TIE * len(
                    node.rows
                )
            if hopeless:
                continue
            sizes = np.bincount(cells.ravel(), minlength=len(features) * width).reshape(-1, width)
            if split := self._of_levels(node, features, table, sizes, bits, allowance):
                yield split

    def _of_levels(
        self,
        node: NodeRows,
        features: list[int],
        table: np.ndarray,
        sizes: np.ndarray,
        bits: float,
        allowance: float,
    ) -> NodeSplit | None:
        """The best cut of levels in order of a class's share. For two classes the best subset is among those cuts."""
        classes = np.count_nonzero(node.counts)
        commonest = (-node.counts).argsort(kind="stable")[: 1 if classes == 2 else min(classes, _MOST_ORDERS)]
        # One candidate for each feature and class. Levels that the node lacks sort last.
        shares = table[:, :, commonest] / np.maximum(table.sum(axis=2, keepdims=True), TINY)
        shares[sizes == 0] = np.inf
        order = shares.swapaxes(1, 2).reshape(-1, sizes.shape[1]).argsort(axis=1, kind="stable")
        owner = np.arange(len(order))[:, None] // len(commonest)
        table = table[owner, order]
        sizes = sizes[owner, order]
        cuts, gains = self._cuts(node, table, sizes, bits)
        left = np.arange(sizes.shape[1]) < cuts[:, None]
        sides = np.array([left, ~left], float).swapaxes(0, 1) @ table
        present = (sizes > 0).sum(axis=1)
        naming = present - 2  # the bits that say which levels go left
        gains[information(sides).sum(axis=1) + naming >= allowance] = -np.inf
        if (most := gains.max()) < 0:
            return None
        best = (gains >= most - TIE * len(node.rows)).argmax()
        feature = features[owner[best, 0]]
        counts = sides[best].copy()
        # Levels that the node lacks join its larger side.
        test = np.full(self.sample.levels[feature], counts[0].sum() >= counts[1].sum())
        test[order[best, : present[best]]] = left[best, : present[best]]
        return self._split(feature, test, counts)


def _table(node: NodeRows, cells: np.ndarray, count: int) -> np.ndarray:
    """The weight of each class in each of ``count`` cells. Each row may lie in several, one to a row of ``cells``."""
    return tabulate(cells, node.labels, node.weights, (count, len(node.counts)))


def _best_of(splits: list[NodeSplit | None]) -> NodeSplit | None:
    return max(filter(None, splits), key=lambda split: split.gain, default=None)
