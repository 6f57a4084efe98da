"""A grown tree as plain arrays, and what can be measured on it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from eermstat.trees.columns import ColumnReader
from eermstat.trees.information import conditional_entropy, impurity, information, tabulate


class TreeMeasures(NamedTuple):
    """A tree's figures on some rows, as `TreeResults` describes them."""

    leaves: int
    entropy: float
    label_entropy: float
    signal_entropy: float
    accuracy: float
    risk: float


@dataclass(frozen=True, eq=False)
class Tree:
    """The nodes below the root, in the order in which they grew.

    The first ``branches`` nodes are the values of the signal. Split ``i`` turns node ``parent[i]`` into nodes
    ``branches + 2 * i`` (left) and the next. A row goes left if its ``feature[i]`` is at most ``test[i]``
    or, for a category, if ``test[i]`` is true at its code. ``counts`` has the training rows by class.
    """

    branches: int
    parent: np.ndarray
    feature: np.ndarray
    test: list[Any]
    counts: np.ndarray

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def split_at(self) -> dict[int, int]:
        """For each node that is not a leaf, its split."""
        return {node: split for split, node in enumerate(self.parent.tolist())}

    @cached_property
    def leaves(self) -> np.ndarray:
        """The leaves, from left to right."""
        found = []
        waiting = list(reversed(range(self.branches)))
        while waiting:
            if (node := waiting.pop()) in self.split_at:
                waiting += reversed(self.children(self.split_at[node]))
            else:
                found.append(node)
        return np.array(found)

    @cached_property
    def numbers(self) -> np.ndarray:
        """For each node that is a leaf, its number from the left, from 1."""
        numbers = np.zeros(len(self.counts), int)
        numbers[self.leaves] = np.arange(1, len(self.leaves) + 1)
        return numbers

    @cached_property
    def labels(self) -> np.ndarray:
        """Each node's commonest class."""
        return self.counts.argmax(axis=1)

    @cached_property
    def shares(self) -> np.ndarray:
        return self.counts / self.counts.sum(axis=1, keepdims=True)

    @cached_property
    def lineage(self) -> np.ndarray:
        """For each node, its branch and the number of tests between the two."""
        found = [(branch, 0) for branch in range(self.branches)]
        for node in self.parent.tolist():
            found += [(found[node][0], found[node][1] + 1)] * 2
        return np.array(found).T

    def children(self, split: int) -> tuple[int, int]:
        return self.branches + 2 * split, self.branches + 2 * split + 1

    def apply(self, matrix: Any, branch: np.ndarray) -> np.ndarray:
        """The leaf of each row."""
        places = self.feature
        if not isinstance(matrix, np.ndarray):
            used, places = np.unique(self.feature, return_inverse=True)
            matrix = matrix[:, used]
        columns = ColumnReader(matrix)
        leaf = np.empty(len(branch), np.intp)
        waiting = list(enumerate(rows_of(branch, self.branches)))
        while waiting:
            node, rows = waiting.pop()
            if node not in self.split_at:
                leaf[rows] = node
            elif len(rows):
                split = self.split_at[node]
                left = goes_left(columns.read(places[split], rows), self.test[split])
                waiting += zip(self.children(split), (rows.compress(left), rows.compress(~left)))
        return leaf

    def count(self, leaf: np.ndarray, label: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """Other rows by node and class. One more class, the last, is for labels that training never saw."""
        counts = tabulate(leaf, label, weights, (len(self.counts), self.counts.shape[1] + 1))
        for split in reversed(range(len(self.parent))):
            counts[self.parent[split]] = counts[list(self.children(split))].sum(axis=0)
        return counts

    def measures(self, counts: np.ndarray, splits: int | None = None) -> TreeMeasures:
        """The measures, on the rows that ``counts`` holds, of the tree after its first ``splits`` splits."""
        splits = len(self.parent) if splits is None else splits
        leaves = np.delete(np.arange(self.branches + 2 * splits), self.parent[:splits])
        held = counts[leaves]
        labels = self.labels[leaves]
        branch = self.lineage[0][leaves]
        sizes = held.sum(axis=1)
        classes = self.counts.shape[1]
        total = sizes.sum()
        signal = counts[: self.branches].sum(axis=1)
        shares = self.shares[leaves]
        brier = sizes @ (1 + (shares**2).sum(axis=1)) - 2 * (held[:, :classes] * shares).sum()
        seen = sizes > 0
        return TreeMeasures(
            leaves=len(leaves),
            entropy=float(0.0 - sizes[seen] @ np.log2(sizes[seen] / signal[branch[seen]]) / total),
            label_entropy=conditional_entropy(tabulate(branch, labels, sizes, (self.branches, classes))),
            signal_entropy=float(information(signal) / total),
            accuracy=float(held[np.arange(len(leaves)), labels].sum() / total),
            risk=float(max(brier, 0.0) / total / (2 if classes == 2 else 1)),
        )

    def spending(self) -> np.ndarray:
        """H(leaf | u) on the training rows before any split, and after each."""
        sizes = self.counts.sum(axis=1)
        costs = information(sizes[self.branches :].reshape(-1, 2)) / sizes[: self.branches].sum()
        return np.cumsum(np.append(0.0, costs))

    def importances(self, features: int) -> np.ndarray:
        """Each feature's share of the fall in impurity."""
        each = impurity(self.counts)
        gains = each[self.parent] - each[self.branches :].reshape(-1, 2).sum(axis=1)
        totals = np.bincount(self.feature, np.maximum(gains, 0), features)
        return totals / (totals.sum() or 1.0)


def goes_left(values: np.ndarray, test: Any) -> np.ndarray:
    return test[values.astype(np.intp)] if isinstance(test, np.ndarray) else values <= test


def rows_of(codes: np.ndarray, count: int) -> list[np.ndarray]:
    """The positions of each code."""
    order = np.argsort(codes.astype(np.min_scalar_type(count)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes, minlength=count))[:-1])
