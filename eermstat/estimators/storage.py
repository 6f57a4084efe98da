"""Turns an estimator into versioned plain state, which is what its pickle holds, and back."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.inputs.schema import Schema
from eermstat.inputs.state import State, StateFormat
from eermstat.trees.naming import TreeNames
from eermstat.trees.structure import Tree


def _add_forms(state: State) -> State:
    """Version 2 has the parameter ``keep``, and gives the wrappers ``risk_budget`` and ``kept_``."""
    old = state["attributes"]
    added: State = {"keep": None, "risk_budget": None} if "lam" in old else {}
    if "history_" in old:
        added["kept_"] = np.nan
    return state | {"attributes": added | old}


FORMAT = StateFormat("estimator", (_add_forms,))


class _Codec(NamedTuple):
    store: Callable[[Any], Any]
    restore: Callable[[Any], Any]


# The attributes that are not plain already.
_CODECS = {
    "tree_": _Codec(Tree.state, lambda state: Tree(**state)),
    "history_": _Codec(lambda frame: frame.to_dict("list"), pd.DataFrame),
    "_labels": _Codec(TreeNames.state, TreeNames.restore),
    "_signal": _Codec(Schema.state, Schema.restore),
    "_frame": _Codec(Schema.state, Schema.restore),
}
_OUR_CLASSES: dict[str, type] = {}


class StoredEstimator:
    """Our classes are stored by name, so that they can move. A user's subclass or learner pickles in its own way."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("eermstat."):
            _OUR_CLASSES[cls.__name__] = cls

    def __reduce__(self) -> tuple[Any, ...]:
        kind = type(self).__name__ if type(self) in _OUR_CLASSES.values() else type(self)
        attributes = {name: _codec(name, value).store(value) for name, value in vars(self).items()}
        return restore, (FORMAT.stamp({"kind": kind, "attributes": attributes}),)


def restore(state: State) -> Any:
    """Pickles name this function, so it must keep its name and its module."""
    state = FORMAT.read(state)
    kind: Any = _OUR_CLASSES.get(state["kind"], state["kind"])
    estimator = kind.__new__(kind)
    for name, value in state["attributes"].items():
        vars(estimator)[name] = _codec(name, value).restore(value)
    return estimator


def _codec(name: str, value: Any) -> _Codec:
    return _CODECS[name] if name in _CODECS and value is not None else _Codec(lambda v: v, lambda v: v)
