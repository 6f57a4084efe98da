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


def _as_linear_fit(state: State) -> State:
    """Version 3 has two more forms, and its wrappers predict by a linear fit on their learners' outputs.

    Earlier wrappers only scaled and shifted each output, and a classifier then took the `nearest_probabilities`.
    """
    old = state["attributes"]
    added: State = {"signal_r2": None, "calibrate": None} if "lam" in old else {}
    if "scale_" in old:
        added |= {"_slopes": np.diag(old["scale_"]), "_intercepts": old["offset_"], "_link": "identity"}
        added |= {"guess_estimators_": [], "_smoothing": None, "_units": 1.0}
        added |= {"_centre": old["offset_"], "_is_calibrated": False}
    return state | {"attributes": added | old}


def nearest_probabilities(outputs: np.ndarray) -> np.ndarray:
    """The probabilities of a classifier that was stored before version 3: its outputs, projected on the simplex."""
    if outputs.shape[1] == 1:
        return np.hstack([1 - outputs, outputs]).clip(0, 1)
    excess = (np.sort(outputs, axis=1)[:, ::-1].cumsum(axis=1) - 1) / np.arange(1, outputs.shape[1] + 1)
    return (outputs - excess.max(axis=1, keepdims=True)).clip(0, 1)


FORMAT = StateFormat("estimator", (_add_forms, _as_linear_fit))


class _Codec(NamedTuple):
    store: Callable[[Any], Any]
    restore: Callable[[Any], Any]


def _frame_state(frame: pd.DataFrame) -> State:
    levels = {name: list(column.cat.categories) for name, column in frame.select_dtypes("category").items()}
    return {"rows": len(frame), "columns": frame.to_dict("list"), "levels": levels}


def _restore_frame(state: State) -> pd.DataFrame:
    kinds = {name: pd.CategoricalDtype(levels) for name, levels in state["levels"].items()}
    return pd.DataFrame(state["columns"], range(state["rows"])).astype(kinds)


# The attributes that are not plain already.
_CODECS = {
    "tree_": _Codec(Tree.state, lambda state: Tree(**state)),
    "history_": _Codec(lambda frame: frame.to_dict("list"), pd.DataFrame),
    "_ratings": _Codec(_frame_state, _restore_frame),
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
