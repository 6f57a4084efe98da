"""The best threshold split of some rows, from scikit-learn's trees.

They compute in float32 and take values within 1e-7 for equal, so they are given ranks: a split is then the
same in any units. All that is read back is the feature, and how many rows lie below the threshold.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn import config_context
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from eermstat.trees.columns import ColumnReader

_CELLS_PER_CALL = 8_000  # a level of this many cells takes as long as a call's own overhead
_DEEPEST = 12  # levels grown ahead in one call
_SHORTLIST = 24  # sparse columns searched first; the rest only if they could still win
_LEAST_SHARE = 1e-12  # keeps the ceiling finite for a column that has no zeros


class FoundThreshold(NamedTuple):
    """A node of a scikit-learn tree that was fitted to the given ``columns``."""

    tree: Any
    columns: np.ndarray
    node: int = 0

    @property
    def is_split(self) -> bool:
        return self.tree.children_left[self.node] >= 0

    @property
    def feature(self) -> int:
        return int(self.columns[self.tree.feature[self.node]])

    @property
    def below(self) -> int:
        return int(self.tree.n_node_samples[self.tree.children_left[self.node]])

    def children(self) -> list["FoundThreshold | None"]:
        """The splits already found for the two sides."""
        sides = (self.tree.children_left[self.node], self.tree.children_right[self.node])
        return [child if (child := self._replace(node=side)).is_split else None for side in sides]


class ThresholdSearch:
    """Searches the ``numeric`` columns for the best threshold in any set of rows."""

    def __init__(
        self, columns: ColumnReader, numeric: np.ndarray, classes: int, min_samples_leaf: int, seed: int
    ) -> None:
        self.numeric, self.sparse = numeric, columns.sparse
        self.ranks = (_sparse_ranks if self.sparse else _dense_ranks)(columns.matrix, numeric)
        self._seed, self._random = seed, np.random.RandomState(seed)
        self._least = min_samples_leaf
        # Of two classes, the Gini impurity is twice the variance of the label; a regressor starts faster.
        self._learner = DecisionTreeRegressor if classes == 2 else DecisionTreeClassifier
        self._to_gini = 2 if classes == 2 else 1

    def propose(
        self, rows: np.ndarray, labels: np.ndarray, weights: np.ndarray | None, depth: int | None
    ) -> FoundThreshold | None:
        """The best split, with those below it down to ``depth``, or as far as comes nearly free."""
        if not len(self.numeric):
            return None
        if self.sparse:
            proposal = self._screened(self.ranks[rows], labels, weights)
        else:
            depth = depth or min(1 + _CELLS_PER_CALL // (len(rows) * len(self.numeric)) * 2, _DEEPEST)
            ranks = self.ranks.take(rows, axis=1).T
            proposal = FoundThreshold(self._fit(ranks, labels, weights, depth), self.numeric)
        return proposal if proposal is not None and proposal.is_split else None

    def _screened(self, ranks: Any, labels: np.ndarray, weights: np.ndarray | None) -> FoundThreshold | None:
        """The same split as a search of all columns would find, from those few that could give it."""
        ceiling = _gain_ceiling(ranks, labels, np.ones(len(labels)) if weights is None else weights)
        columns = np.flatnonzero(ceiling > 0)
        if not len(columns):
            return None
        ceiling = ceiling[columns]
        floor = np.sort(ceiling)[-_SHORTLIST:][0]
        while True:
            chosen = columns[ceiling >= floor]
            tree = self._fit(ranks[:, chosen].tocsc(), labels, weights, 1)
            each = self._to_gini * tree.impurity * tree.weighted_n_node_samples
            gain = each[0] - each[1:].sum() if len(each) > 1 else 0.0
            if not ((ceiling > gain) & (ceiling < floor)).any():
                return FoundThreshold(tree, self.numeric[chosen])
            floor = gain

    def _fit(self, ranks: Any, labels: np.ndarray, weights: np.ndarray | None, depth: int) -> Any:
        self._random.seed(self._seed)
        model = self._learner(max_depth=depth, min_samples_leaf=self._least, random_state=self._random)
        with config_context(skip_parameter_validation=True, assume_finite=True), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")  # usual in a small node
            return model.fit(ranks, labels, sample_weight=weights, check_input=False).tree_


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
