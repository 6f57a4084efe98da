"""A fitted tree as versioned plain state, which is what its pickle holds."""

from typing import Any

from eermstat.errors import EERMError
from eermstat.formula import Design
from eermstat.trees.growth import Settings
from eermstat.trees.labelled import Labels
from eermstat.trees.results import TreeResults
from eermstat.trees.structure import Tree

VERSION = 1


def state(res: TreeResults, unbounded: Tree, largest: Tree) -> dict[str, Any]:
    return {
        "version": VERSION,
        "design": res.design.state(),
        "labels": res.labels.state(),
        "trees": [tree.state() for tree in (res.tree, unbounded, largest)],
        "settings": dict(vars(res.settings)),
        "bits": res.bits,
        "nobs": res.nobs,
        "dropped": res.dropped,
    }


def restore(stored: dict[str, Any]) -> TreeResults:
    """Pickles name this function, so it must keep its name and its module."""
    if stored["version"] != VERSION:
        raise EERMError(f"this tree was stored in format {stored['version']}; upgrade eermstat to open it.")
    tree, unbounded, largest = (Tree(**fields) for fields in stored["trees"])
    return TreeResults(
        Design.restore(stored["design"]),
        Labels.restore(stored["labels"]),
        tree,
        stored["bits"],
        Settings(**stored["settings"]),
        stored["nobs"],
        stored["dropped"],
        lambda: (unbounded, largest),
    )
