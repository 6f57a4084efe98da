"""Checks ``X``, ``y``, ``sample_weight`` and ``groups``, with the messages that scikit-learn's own checks look for."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import check_classification_targets

from eermstat.errors import DataError
from eermstat.inputs.frames import as_table, to_pandas
from eermstat.inputs.levels import EXACT_INTEGERS
from eermstat.inputs.refusals import blame
from eermstat.inputs.values import categorical, numeric, read


def as_seen(X: Any) -> Any:
    """``X``, with any numbers that scikit-learn's cast to float would change read as a formula reads them.

    A narrow float in a frame becomes the decimal that it prints as, and integers that floats would merge are refused.
    """
    X = to_pandas(X)
    if isinstance(X, np.ndarray) and X.ndim == 2 and _too_large(X):
        return as_seen(pd.DataFrame(X)).to_numpy()
    if not isinstance(X, pd.DataFrame):
        return X
    seen = X.copy(deep=False)
    for at, dtype in enumerate(X.dtypes):
        if (dtype.kind == "f" and dtype != np.float64) or (
            dtype.kind in "iu" and _too_large(X.iloc[:, at].dropna())
        ):
            with blame(str(X.columns[at])):
                seen.isetitem(at, numeric(read(X.iloc[:, at])))
    return seen


def _too_large(x: Any) -> bool:
    return x.dtype.kind in "iu" and x.size > 0 and max(int(x.max()), -int(x.min())) >= EXACT_INTEGERS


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
