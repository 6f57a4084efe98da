"""What a tree's summary says."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from eermstat.report import Facts, Note, Summary, Table
from eermstat.trees.information import information
from eermstat.trees.structure import rows_of

if TYPE_CHECKING:
    from eermstat.trees.results import TreeResults

_MOST_LEAVES, _MOST_BRANCHES = 16, 40
_MEASURES = {
    "nobs": "Rows",
    "accuracy": "Accuracy",
    "risk": "Brier score",
    "entropy": "H(leaf | u)",
    "label_entropy": "H(class | u)",
    "signal_entropy": "H(u)",
}


def summarise(res: "TreeResults", new: pd.Series | None) -> Summary:
    tree = res.tree
    facts = [
        ("Formula", res.design.text),
        ("Classes", ", ".join(map(str, res.classes[:12])) + ", ..." * (len(res.classes) > 12)),
        ("Bound", f"{res.bits:.4g} bits, by {res.bound}"),
        ("Leaves", res.n_leaves),
        ("Accuracy of the signal alone", tree.measures(tree.counts, 0)["accuracy"]),
        ("Entropy with no bound", res.knee),
        ("E*", res.e_star),
    ]
    facts += [(f"Rows dropped for {reason}", count) for reason, count in res.dropped.items()]
    facts += [("Weights", str(res.design.weights))] * (res.design.weights is not None)
    if res.design.left_out:
        facts.append(("Left out of '.'", ", ".join(map(str, res.design.left_out))))
    columns = {"training": {name: getattr(res, name) for name in _MEASURES}}
    if new is not None:
        columns["new"] = new.to_dict()
    measures = pd.DataFrame(columns).T[list(_MEASURES)].rename(columns=_MEASURES)
    formats = dict.fromkeys(measures, ".4f") | {"Rows": ",.0f"}
    return Summary(
        "Explainable classification tree",
        [
            Facts("", facts),
            Table("Measures (entropies in bits; u is the signal)", measures, formats=formats),
            _largest("Branches", _branches(res), _MOST_BRANCHES, {"H(leaf)": ".3f", "accuracy": ".3f"}),
            _largest("Leaves", res.leaves, _MOST_LEAVES, {"share": ".3f"}),
            *map(Note, _notes(res)),
        ],
    )


def _largest(title: str, frame: pd.DataFrame, most: int, formats: dict[str, str]) -> Table:
    if len(frame) > most:
        title, frame = (
            f"{title}: the largest {most} of {len(frame):,}",
            frame.nlargest(most, "rows").sort_index(),
        )
    return Table(title, frame, index=frame.index.name is not None, formats=formats | {"rows": ",.0f"})


def _branches(res: "TreeResults") -> pd.DataFrame:
    tree, branching = res.tree, res.labels.branching
    held = [
        tree.counts[tree.leaves[places]] for places in rows_of(tree.lineage[0][tree.leaves], tree.branches)
    ]
    return pd.DataFrame(
        {
            "signal": [branching.describe(cell) for cell in branching.cells],
            "rows": [counts.sum() for counts in held],
            "leaves": [len(counts) for counts in held],
            "H(leaf)": [information(counts.sum(axis=1)) / counts.sum() for counts in held],
            "accuracy": [counts.max(axis=1).sum() / counts.sum() for counts in held],
        }
    )


def _notes(res: "TreeResults") -> list[str]:
    notes = [
        f"The signal {name} is cut at {', '.join(map(str, edges))}."
        for name, edges in res.bins.items()
        if edges
    ]
    if res.bound == "depth":
        notes.append(
            f"Each branch has at most {np.floor(res.bits):g} tests, and a test adds at most one bit."
        )
    elif res.bits > res.knee:
        reason = "lowers BIC (prune=False would make more)" if res.settings.prune else "is possible"
        notes.append(f"The bound does not bind: no further split {reason}.")
    return [
        *notes,
        "The bound holds on the training rows. Their accuracy flatters the tree: judge it on others.",
    ]
