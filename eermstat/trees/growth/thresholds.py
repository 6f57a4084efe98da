"""The best threshold on any numeric column, for the rows of one node.

A small dense node is scanned in one step, which takes less time than scikit-learn needs to start. Any other goes to
scikit-learn's trees. They compute in float32 and take values within 1e-7 for equal, so they are given ranks: a split
is then the same in any units.
"""

import math
import sys
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn import config_context
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from eermstat.inputs.precision import widen
from eermstat.trees.columns import ColumnReader
from eermstat.trees.information import cut_gains

TIE = 1e-12  # losses that differ by less, for each unit of weight, are equal, and the first column wins
_MOST_SCANNED = 100_000  # rows times columns times classes
_SHORTLIST = 24  # sparse columns searched first; the rest only if they could still win
_LEAST_SHARE = 1e-12  # keeps the ceiling finite for a column that has no zeros


class NodeRows(NamedTuple):
    """A node's positions in the matrix, their labels and weights, and the weight of each class."""

    rows: np.ndarray
    labels: np.ndarray
    weights: np.ndarray | None
    counts: np.ndarray


class _Stump(NamedTuple):
    """A tree of one split: its column, the number of rows that go left, and the fall in Brier loss."""

    column: int
    below: int
    gain: float


class ThresholdSearch:
    """Searches the ``numeric`` columns for the best threshold in any set of rows. The ``seed`` breaks ties."""

    def __init__(self, columns: ColumnReader, numeric: np.ndarray, min_samples_leaf: int, seed: int) -> None:
        self._columns = columns
        self._numeric = numeric
        self._shuffled = np.random.default_rng(seed).permutation(numeric)[:, None]
        self._least = min_samples_leaf
        self._seed = seed

    def best(self, node: NodeRows) -> tuple[int, float] | None:
        """The column and the threshold that lower the Brier loss most; None if no split is allowed."""
        if not len(self._numeric):
            return None
        classes = node.counts.nonzero()[0]
        classes = classes[1:] if len(classes) == 2 else classes  # of two, one mirrors the other
        if self._columns.sparse:
            stump = self._screened(self._ranks[node.rows], node)
        elif len(node.rows) * len(self._numeric) * len(classes) <= _MOST_SCANNED:
            return self._scanned(node, classes)
        else:
            stump = self._stump(self._ranks.take(node.rows, axis=1).T, self._numeric, node)
        if stump is None:
            return None
        return stump.column, threshold_after(self._columns.read(stump.column, node.rows), stump.below)

    def _scanned(self, node: NodeRows, classes: np.ndarray) -> tuple[int, float] | None:
        """Sort every column, and compare the cuts between all distinct neighbours."""
        values = self._columns.matrix[node.rows, self._shuffled]
        order = values.argsort()
        values.sort()
        total = sum(node.counts.tolist())
        residuals = (node.labels == classes[:, None]) - node.counts[classes, None] / total
        if node.weights is None:
            left = np.arange(1.0, len(node.rows) + 1)
        else:
            left = node.weights[order].cumsum(axis=1)
            residuals *= node.weights
        gains = cut_gains(residuals.take(order, axis=1), left, total)[:, :-1]
        gains[values[:, :-1] == values[:, 1:]] = -np.inf
        first = self._least - 1
        gains = gains[:, first : len(node.rows) - self._least]
        if (most := gains.max()) < 0:
            return None
        place, cut = divmod(int((gains >= most - TIE * total).argmax()), gains.shape[1])
        neighbours = widen(values[place, first + cut : first + cut + 2])
        return int(self._shuffled[place, 0]), between(*neighbours.tolist())

    @cached_property
    def _ranks(self) -> Any:
        return (_sparse_ranks if self._columns.sparse else _dense_ranks)(self._columns.matrix, self._numeric)

    @cached_property
    def _random(self) -> np.random.RandomState:
        """One for all calls, since seeding it anew is much quicker than making another."""
        return np.random.RandomState(self._seed)

    def _screened(self, ranks: Any, node: NodeRows) -> _Stump | None:
        """The same split as a search of all columns would find, from those few that could give it."""
        weights = np.ones(len(node.rows)) if node.weights is None else node.weights
        ceiling = _gain_ceiling(ranks, node.labels, weights)
        columns = np.flatnonzero(ceiling > 0)
        if not len(columns):
            return None
        ceiling = ceiling[columns]
        floor = np.sort(ceiling)[-_SHORTLIST:][0]
        while True:
            chosen = columns[ceiling >= floor]
            stump = self._stump(ranks[:, chosen].tocsc(), self._numeric[chosen], node)
            gain = 0.0 if stump is None else stump.gain
            if not ((ceiling > gain) & (ceiling < floor)).any():
                return stump
            floor = gain

    def _stump(self, ranks: Any, columns: np.ndarray, node: NodeRows) -> _Stump | None:
        """scikit-learn's best split of the ``ranks`` of these ``columns``.

        The Gini impurity is the summed variance of the classes' indicators, so a regressor finds the same split as a
        classifier. It starts faster for two classes, and does not warn of a node with under two rows to a class.
        """
        classes = np.flatnonzero(node.counts)
        if len(classes) == 2:
            learner, target, to_gini = DecisionTreeRegressor, node.labels == classes[1], 2
        elif 2 * len(classes) > len(node.rows):
            learner, target, to_gini = DecisionTreeRegressor, node.labels[:, None] == classes, len(classes)
        else:
            learner, target, to_gini = DecisionTreeClassifier, node.labels, 1
        self._random.seed(self._seed)
        model = learner(max_depth=1, min_samples_leaf=self._least, random_state=self._random)
        with config_context(skip_parameter_validation=True, assume_finite=True):
            tree = model.fit(ranks, target, sample_weight=node.weights, check_input=False).tree_
        if tree.node_count == 1:
            return None
        losses = to_gini * tree.impurity * tree.weighted_n_node_samples
        return _Stump(
            int(columns[tree.feature[0]]), int(tree.n_node_samples[1]), losses[0] - losses[1:].sum()
        )


def threshold_after(values: np.ndarray, below: int) -> float:
    """The threshold that sends the ``below`` smallest values left."""
    ordered = np.partition(values, below)
    return between(float(ordered[:below].max()), float(ordered[below]))


def between(low: float, high: float) -> float:
    """A short decimal near the midpoint, so that the printed threshold is the one that predicts."""
    middle = low / 2 + high / 2
    rounded = round(middle, 1 - math.floor(math.log10(min(high - low, sys.float_info.max))))
    return rounded if low <= rounded < high else low


def _gain_ceiling(ranks: Any, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each sparse column, a fall in impurity that none of its splits can pass.

    One side of any split holds only rows where the column is not zero. If those have weight v of the node's
    w, Jensen's inequality bounds the fall by their summed Brier loss times w / (w - v).
    """
    total = weights.sum()
    shares = np.bincount(labels, weights) / total
    loss = weights * (1 - 2 * shares + shares @ shares)[labels]
    pattern = type(ranks)((np.ones(ranks.nnz), ranks.indices, ranks.indptr), ranks.shape).T
    return (pattern @ loss) * total / np.maximum(total - pattern @ weights, total * _LEAST_SHARE)


def _dense_ranks(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    ranks = np.empty((len(columns), len(matrix)), np.float32)
    for ranked, column in zip(ranks, columns):
        ranked[:] = np.unique(matrix[:, column], return_inverse=True)[1]
    return ranks


def _sparse_ranks(matrix: Any, columns: np.ndarray) -> Any:
    kept = matrix[:, columns].tocsr()
    ranks = np.unique(np.append(kept.data, 0), return_inverse=True)[1]
    from_zero = (ranks[:-1] - ranks[-1]).astype(np.float32)
    return csr_array((from_zero, kept.indices.astype(np.intc), kept.indptr.astype(np.intc)), kept.shape)
