"""Checks ``y``, ``sample_weight`` and ``groups``, with the messages that scikit-learn's own checks look for."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from eermstat.errors import DataError
from eermstat.inputs.frames import as_table
from eermstat.inputs.values import categorical, read


def as_weights(sample_weight: Any, rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, float)
    if weights.shape != (rows,):
        raise DataError(f"sample_weight must have shape ({rows},), not {weights.shape}.")
    if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise DataError("sample_weight must be finite and 0 or more, and the weights cannot all be zero.")
    return weights


def as_classes(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and each row's place among them."""
    check_classification_targets(y)
    classes, label = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise DataError(f"y has one class, {classes.tolist()[0]!r}; a classifier needs two.")
    return classes, label


def read_groups(groups: Any, rows: int) -> np.ndarray:
    """A code for each row's group."""
    table = as_table(groups, rows, "groups")
    codes = categorical(read(table.iloc[:, 0])).codes
    if table.shape[1] > 1 or (codes < 0).any():
        raise DataError("groups must be one column, with a label for every row.")
    return codes
