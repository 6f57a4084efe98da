"""Lays a fitted tree out as a `Summary`: its bound, its measures, its branches and its leaves."""

import numpy as np
import pandas as pd

from eermstat.report import Facts, Note, Summary, Table
from eermstat.trees.grown import GrownTree
from eermstat.trees.information import information
from eermstat.trees.structure import rows_of

_MOST_LEAVES, _MOST_BRANCHES, _MOST_CLASSES = 16, 40, 12
_MEASURES = {
    "nobs": "Rows",
    "accuracy": "Accuracy",
    "risk": "Brier score",
    "entropy": "H(leaf | u)",
    "label_entropy": "H(class | u)",
    "signal_entropy": "H(u)",
}


def summarise(grown: GrownTree, new: pd.Series | None) -> Summary:
    tree, classes = grown.tree, grown.names.classes
    training = tree.measures(tree.counts)
    facts = [
        ("Formula", grown.design.text),
        (
            "Classes",
            ", ".join(map(str, classes[:_MOST_CLASSES])) + (", ..." if classes[_MOST_CLASSES:] else ""),
        ),
        ("Bound", f"{grown.bits:.4g} bits, by {grown.settings.bound}"),
        ("Leaves", training.leaves),
        ("Accuracy of the signal alone", tree.measures(tree.counts, 0).accuracy),
        ("Entropy with no bound", grown.knee),
        ("E*", float(grown.e_star(training.risk, training.entropy))),
    ]
    facts += [(f"Rows dropped for {reason}", count) for reason, count in grown.dropped.items()]
    if grown.design.weights is not None:
        facts.append(("Weights", str(grown.design.weights)))
    if grown.design.left_out:
        facts.append(("Left out of '.'", ", ".join(map(str, grown.design.left_out))))
    columns = {"training": {"nobs": grown.nobs, **training._asdict()}}
    if new is not None:
        columns["new"] = new.to_dict()
    measures = pd.DataFrame(columns).T[list(_MEASURES)].rename(columns=_MEASURES)
    formats = dict.fromkeys(measures, ".4f") | {"Rows": ",.0f"}
    return Summary(
        "Explainable classification tree",
        [
            Facts("", facts),
            Table("Measures (entropies in bits; u is the signal)", measures, formats=formats),
            _largest("Branches", _branches(grown), _MOST_BRANCHES, {"H(leaf)": ".3f", "accuracy": ".3f"}),
            _largest("Leaves", grown.names.leaves(tree), _MOST_LEAVES, {"share": ".3f"}),
            *map(Note, _notes(grown)),
        ],
    )


def _largest(title: str, frame: pd.DataFrame, most: int, formats: dict[str, str]) -> Table:
    if len(frame) > most:
        title = f"{title}: the largest {most} of {len(frame):,}"
        frame = frame.nlargest(most, "rows").sort_index()
    return Table(title, frame, index=frame.index.name is not None, formats=formats | {"rows": ",.0f"})


def _branches(grown: GrownTree) -> pd.DataFrame:
    tree, branching = grown.tree, grown.names.branching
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


def _notes(grown: GrownTree) -> list[str]:
    notes = [
        f"The signal {name} is cut at {', '.join(map(str, edges))}."
        for name, edges in grown.names.branching.edges.items()
        if edges
    ]
    if grown.settings.bound == "depth":
        notes.append(
            f"Each branch has at most {np.floor(grown.bits):g} tests, and a test adds at most one bit."
        )
    elif grown.bits > grown.knee:
        reason = "lowers BIC (prune=False would make more)" if grown.settings.prune else "is possible"
        notes.append(f"The bound does not bind: no further split {reason}.")
    return [
        *notes,
        "The bound holds on the training rows. Their accuracy flatters the tree: judge it on others.",
    ]
