"""What ``es.tree(...).fit()`` returns."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError, EERMError
from eermstat.formula import Design
from eermstat.inputs.frames import by_partition, in_memory, is_dask
from eermstat.inputs.state import State
from eermstat.report import Summary
from eermstat.rules import RuleSummary
from eermstat.rules.spaces.computed import ComputedReader
from eermstat.trees.grown import GrownTree
from eermstat.trees.path import TreePath, path_table
from eermstat.trees.rows import CodedTable, inputs, read_rows
from eermstat.trees.structure import Tree
from eermstat.trees.summary import summarise


class TreeResults:
    """A tree whose root tests the signal. Entropies are in bits, and measured on the training rows.

    Attributes
    ----------
    bits : float
        The bound that was asked for.
    bound : {"entropy", "depth"}
    entropy : float
        H(leaf | signal), which is at most ``bits``.
    label_entropy : float
        H(predicted class | signal), which is at most ``entropy``.
    signal_entropy : float
        H(signal): what the user must already know.
    accuracy, risk : float
        The risk is the Brier score.
    classes : list
    bins : dict
        The edges at which each numeric signal was cut. A bin includes its upper edge.
    nobs, n_leaves : int
    model : TreeModel or None
        None after pickling, which stores no rows.

    Examples
    --------
    >>> import eermstat as es
    >>> data = {"y": ["no"] * 10 + ["yes"] * 30, "x": [0, 1] * 5 + [2, 3] * 15, "u": [0] * 20 + [1] * 20}
    >>> res = es.tree("y ~ x | u", data).fit(bits=1)
    >>> res
    <TreeResults 'y ~ x | u': 3 leaves, 0.5 of 1 bits, accuracy 1.000>
    >>> res.predict({"x": [1, 1], "u": [0, 1]}).tolist()
    ['no', 'yes']
    """

    def __init__(self, grown: GrownTree, model: Any = None) -> None:
        self._grown = grown
        self.model = model
        self.design = grown.design
        self.names = grown.names
        self.tree = grown.tree
        self.bits = grown.bits
        self.bound = grown.settings.bound
        self.nobs = grown.nobs
        self.dropped = grown.dropped
        self.classes = grown.names.classes
        self.bins = grown.names.branching.edges
        measures = self.tree.measures(self.tree.counts)
        self.n_leaves = measures.leaves
        self.accuracy = measures.accuracy
        self.risk = measures.risk
        self.entropy = measures.entropy
        self.label_entropy = measures.label_entropy
        self.signal_entropy = measures.signal_entropy

    def __repr__(self) -> str:
        spent = f"{self.n_leaves} leaves, {self.entropy:.3g} of {self.bits:.3g} bits"
        return f"<TreeResults {self.design.text!r}: {spent}, accuracy {self.accuracy:.3f}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self._grown.state(),)

    @property
    def knee(self) -> float:
        """The entropy of the tree with no bound: no larger entropy bound binds."""
        return self._grown.knee

    @property
    def e_star(self) -> float:
        """The paper's E*, scaled from the signal alone to the tree with no bound; NaN if those are one."""
        return float(self._grown.e_star(self.risk, self.entropy))

    @property
    def leaves(self) -> pd.DataFrame:
        """For each leaf: its conditions, its training rows, its class, and that class's share of them."""
        return self.names.leaves(self.tree)

    @property
    def fittedvalues(self) -> pd.Series:
        """The predicted class of each training row."""
        return self.predict()

    def predict(self, new: Any = None) -> pd.Series:
        """The class of each row of ``new``, with NaN at a gap in the signal or in a tested feature."""
        return self._by_leaf(new, pd.Series(self.classes, name="prediction").take(self.tree.labels))

    def predict_proba(self, new: Any = None) -> pd.DataFrame:
        """Each class's share of the training rows in each row's leaf."""
        return self._by_leaf(new, pd.DataFrame(self.tree.shares, columns=self.classes))

    def apply(self, new: Any = None) -> pd.Series:
        """The leaf of each row, as numbered in `leaves`."""
        return self._by_leaf(new, pd.Series(self.tree.numbers, name="leaf"))

    def evaluate(self, new: Any) -> pd.Series:
        """The three entropies, the accuracy and the risk on the complete rows of ``new``."""
        return self.names.evaluate(self.tree, *self._count(self.tree, new))

    def path(self, new: Any = None) -> TreePath:
        """The trees at every bound, measured on the rows of ``new`` too."""
        counts = None if new is None else self._count(self._grown.largest(), new)[0]
        return TreePath(path_table(self._grown, counts), self.bits if self.bits < np.inf else None)

    def summary(self, new: Any = None) -> Summary:
        """The bound, the measures (on the rows of ``new`` too), the branches and the leaves."""
        return summarise(self._grown, None if new is None else self.evaluate(new))

    def glance(self) -> pd.DataFrame:
        """The fit's measures, in one row."""
        names = "nobs bound bits n_leaves entropy label_entropy signal_entropy accuracy risk e_star"
        return pd.DataFrame([{name: getattr(self, name) for name in names.split()}])

    def rules(self) -> RuleSummary:
        """One rule for each leaf. Together they predict exactly as the tree does."""
        if self.model is None:
            summary = self.names.rule_summary(self.tree)
        else:
            features, signal, _, _, index = self.model.rows
            rows = _side_by_side(features.frame(index), signal.frame(index))
            summary = self.names.rule_summary(self.tree, rows, self.predict())
        columns = {*self.names.features, *self.names.branching.names}
        return replace(summary, reader=ComputedReader(partial(_as_rules_read, self.design, columns)))

    def plot(self, max_depth: int = 4, ax: Any = None) -> Any:
        """Draw the tree, with what lies below ``max_depth`` folded into a count."""
        return self.names.plot(self.tree, max_depth, ax)

    def _leaf(self, tree: Tree, features: CodedTable, signal: CodedTable) -> np.ndarray:
        return tree.apply(features.matrix, self.names.branching.branch(signal))

    def _by_leaf(self, new: Any, by_node: Any) -> Any:
        """For each row, the entry of ``by_node`` for its leaf."""
        if is_dask(new):
            return by_partition(partial(self._by_leaf, by_node=by_node), new)
        if new is not None:
            data = in_memory(new)
            features, signal = map(CodedTable.of, inputs(self.design, data))
            index = data.index
        elif self.model is not None:
            features, signal, _, _, index = self.model.rows
        else:
            raise EERMError("a stored tree keeps no training rows; pass the rows to predict.")
        complete = ~(features.gaps(np.unique(self.tree.feature)) | signal.gaps())
        if complete.all():
            return by_node.take(self._leaf(self.tree, features, signal)).set_axis(index)
        found = by_node.take(self._leaf(self.tree, features.take(complete), signal.take(complete)))
        return found.set_axis(np.flatnonzero(complete)).reindex(range(len(complete))).set_axis(index)

    def _count(self, tree: Tree, new: Any) -> tuple[np.ndarray, int]:
        """The complete rows of ``new`` by node and class, and their number."""
        data = in_memory(new)
        if not self.design.has(data, part := self.design.signals[0]):
            raise DataError(f"a tree needs its signal, {part.text}, and the new data lacks a column of it.")
        rows = self.design.rows(data, "all")
        if not rows.count or not rows.has_signals:
            raise DataError("the new data has no complete rows to measure the tree on.")
        features, signal, response, weights, index = read_rows(self.design, rows)
        kept = ~signal.gaps()  # a design keeps the rows that lack the signal, but no branch takes them
        leaf = self._leaf(tree, features.take(kept), signal.take(kept))
        label = self.names.code(response.frame(index).iloc[:, 0])[kept]
        return tree.count(leaf, label, None if weights is None else weights[kept]), len(leaf)


def restore(state: State) -> TreeResults:
    """Pickles name this function, so it must keep its name and its module."""
    return TreeResults(GrownTree.restore(state))


def _side_by_side(features: pd.DataFrame, signal: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([features, signal.drop(columns=features.columns, errors="ignore")], axis=1)


def _as_rules_read(design: Design, names: set[str], new: Any) -> pd.DataFrame:
    """Rules speak of a formula's variables, such as log(x), which the user's frame may lack."""
    frame = in_memory(new)
    return frame if names <= set(frame.columns) else _side_by_side(*inputs(design, frame))
