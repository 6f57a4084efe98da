"""Accuracy and entropy along the bound."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eermstat.trees.grown import GrownTree

_MOST_POINTS = 200


@dataclass(frozen=True, eq=False)
class TreePath:
    """A tree's measures as its bound rises from 0.

    Attributes
    ----------
    table : DataFrame
        ``bits``, ``leaves``, ``entropy``, ``label_entropy``, ``accuracy``, ``risk`` and ``e_star``; the same
        with ``new_`` in front for other rows, if any were given. Each row is the fit at its ``bits``.
    mark : float or None
        The bound of the fit whose path this is.

    Examples
    --------
    >>> import eermstat as es
    >>> from sklearn.datasets import load_iris
    >>> iris = load_iris(as_frame=True).frame
    >>> es.tree("target ~ . | 1", iris).path().table["leaves"].tolist()[:3]
    [1, 2, 3]
    """

    table: pd.DataFrame
    mark: float | None = None

    def __repr__(self) -> str:
        return f"<TreePath: {len(self.table)} trees, from 0 to {self.table['bits'].iloc[-1]:.3g} bits>"

    def plot(self, ax: Any = None) -> Any:
        """Draw accuracy and E* against the bound."""
        from eermstat.report import plots

        names = {"accuracy": "training accuracy", "new_accuracy": "accuracy on new rows", "e_star": "E*"}
        curves = self.table.filter(list(names)).rename(columns=names)
        return plots.tree_path(self.table["bits"], curves, mark=self.mark, ax=ax)


def path_table(grown: GrownTree, new_counts: np.ndarray | None) -> pd.DataFrame:
    """The measures of the stages through which the largest tree grew. Each is the fit at a smaller bound."""
    tree = grown.largest()
    if grown.settings.bound == "depth":
        depths = tree.lineage[1][tree.parent]
        bits = np.arange(depths.max(initial=-1) + 2.0)
        stages = np.searchsorted(depths, bits)
    else:
        spent = tree.spending()
        stages = np.arange(len(spent))
        if len(spent) > _MOST_POINTS:
            stages = np.unique(np.searchsorted(spent, np.linspace(0, spent[-1], _MOST_POINTS)))
        bits = spent[stages]

    def measured(counts: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame([tree.measures(counts, stage) for stage in stages]).drop(columns="signal_entropy")

    table = measured(tree.counts)
    table.insert(0, "bits", bits)
    table["e_star"] = grown.e_star(table["risk"].to_numpy(), table["entropy"].to_numpy())
    if new_counts is None:
        return table
    return table.join(measured(new_counts).drop(columns="leaves").add_prefix("new_"))
