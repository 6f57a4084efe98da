"""An estimator as versioned plain state, which is what its pickle holds."""

from importlib import import_module
from typing import Any

import pandas as pd

from eermstat.errors import EERMError
from eermstat.estimators.inputs import Reader
from eermstat.formula import Design
from eermstat.trees.labelled import Labels
from eermstat.trees.structure import Tree

VERSION = 1

# For each attribute that is not plain already: how it is stored, and how it is restored.
_READER = (lambda reader: reader.design.state(), lambda state: Reader(Design.restore(state)))
_CODECS: dict[str, Any] = {
    "tree_": (Tree.state, lambda state: Tree(**state)),
    "history_": (lambda frame: frame.to_dict("list"), pd.DataFrame),
    "_labels": (Labels.state, Labels.restore),
    "_signal": _READER,
    "_frame": _READER,
}


class Stored:
    """Pickles by `restore`. A learner that the user supplied is pickled in its own way."""

    def __reduce__(self) -> tuple[Any, ...]:
        kind = type(self)
        ours = kind.__module__.startswith("eermstat.")
        state = {
            "version": VERSION,
            "kind": kind.__name__ if ours else kind,
            "attributes": _recode(vars(self), 0),
        }
        return restore, (state,)


def restore(state: dict[str, Any]) -> Any:
    """Pickles name this function, so it must keep its name and its module."""
    if state["version"] != VERSION:
        raise EERMError(
            f"this estimator was stored in format {state['version']}; upgrade eermstat to open it."
        )
    kind = state["kind"]
    kind = getattr(import_module("eermstat.estimators"), kind) if isinstance(kind, str) else kind
    estimator = kind.__new__(kind)
    vars(estimator).update(_recode(state["attributes"], 1))
    return estimator


def _recode(attributes: dict[str, Any], way: int) -> dict[str, Any]:
    coded = {
        name: codec[way](attributes[name])
        for name, codec in _CODECS.items()
        if attributes.get(name) is not None
    }
    return attributes | coded
