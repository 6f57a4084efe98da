"""Signals and frames as scikit-learn's users pass them, read as a formula would read them."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from eermstat.errors import DataError
from eermstat.formula import Design, learn
from eermstat.formula.evaluate.model_frame import refuse


def as_table(values: Any, rows: int, what: str = "signal") -> pd.DataFrame:
    """One or more columns, or None for none, as a frame with text names. Rows are matched by position."""
    if values is None:
        return pd.DataFrame(index=range(rows))
    values = values.to_pandas() if hasattr(values, "to_pandas") else values
    values = values.toarray() if issparse(values) else values
    if isinstance(values, str):
        raise DataError(f"pass the {what}'s values, such as data[{values!r}], and not a column's name.")
    if not isinstance(values, pd.DataFrame | pd.Series | pd.Categorical | list):
        values = np.asarray(values)
        if values.ndim not in (1, 2):
            raise DataError(
                f"the {what} must be an array, list, Series or frame with a value for each row, but its "
                f"shape is {values.shape}."
            )
    frame = pd.DataFrame(values).reset_index(drop=True)
    if len(frame) != rows:
        raise DataError(f"the {what} has {len(frame):,} rows, where {rows:,} are needed.")
    stem, alone = what[0].replace("s", "u"), frame.shape[1] == 1
    names = [name if isinstance(name, str) else stem if alone else f"{stem}{name}" for name in frame.columns]
    if len(set(names)) < len(names):
        twice = next(name for name, count in Counter(names).items() if count > 1)
        raise DataError(f"the {what} has several columns named {twice!r}; rename or drop all but one.")
    return frame.set_axis(names, axis=1)


def check_order(signal: Any, *beside: Any) -> None:
    """Rows are matched by position, so a signal with their labels in another order would be a wrong one."""
    labelled = [rows.index for rows in beside if isinstance(rows, pd.Series | pd.DataFrame)]
    if not labelled or not isinstance(signal, pd.Series | pd.DataFrame):
        return
    ours, theirs = signal.index, labelled[0]
    if len(ours) == len(theirs) and not ours.equals(theirs) and set(ours) == set(theirs):
        raise DataError(
            "the signal has the rows' index in another order. Put it in the rows' order with "
            ".loc[rows.index], or use .to_numpy() to match by position."
        )


def unused(name: str, taken: Any) -> str:
    while name in taken:
        name += "_"
    return name


@contextmanager
def _reworded() -> Iterator[None]:
    """A formula's refusals, for a user who wrote no formula and whose index was set aside."""
    try:
        yield
    except DataError as error:
        advice = str(error).replace(', or pass missing="drop"', ", or leave those rows out")
        advice = advice.replace(" of the formula", "").replace("at index ", "at position ")
        raise DataError(re.sub(r"write factor\(.*?\) if", 'use .astype("category") if', advice)) from None


@dataclass(frozen=True)
class Reader:
    """Turns frames like the one it learned from into floats and categories, or says why it cannot."""

    design: Design

    @classmethod
    def learn(cls, frame: pd.DataFrame) -> "Reader":
        blank = unused("y", frame.columns)
        formula = f"{blank} ~ {'.' if frame.shape[1] else '1'} | 1"
        # A formula refuses a factor with one level, but a rare flag can be all False in one fold.
        flags = {
            name: float for name, column in frame.items() if column.dtype == bool and column.nunique() < 2
        }
        with _reworded():
            return cls(learn(formula, frame.astype(flags).assign(**{blank: 0.0}), missing="raise")[0])

    @property
    def names(self) -> list[Any]:
        return list(self.design.features.variables)

    def read(self, frame: pd.DataFrame, what: str = "signal") -> pd.DataFrame:
        """Columns are matched by name if the names are the learned ones, and by position if none is."""
        if set(frame.columns) != set(self.names):
            if frame.shape[1] != len(self.names) or set(frame.columns) & set(self.names):
                raise DataError(f"the {what} had columns {self.names} in fit, but now {list(frame.columns)}.")
            frame = frame.set_axis(self.names, axis=1)
        with _reworded():
            values = self.design.variables(frame, self.design.features)
            for name, column in values.items():
                refuse(column.isna().to_numpy(), None, values.index, f"{name!r} is missing", "Fill the gaps")
        return values


def read_signal(signal: Any, rows: int) -> pd.DataFrame:
    """A signal as floats and categories."""
    frame = as_table(signal, rows)
    plain = all(dtype in (np.float64, np.int64) for dtype in frame.dtypes)
    if plain and np.isfinite(frame.to_numpy(float)).all():
        return frame.astype(float)
    return Reader.learn(frame).read(frame)


def as_seed(random_state: Any) -> Any:
    """A whole number. None is 0, so that a fit always repeats and never draws from the global generator."""
    if isinstance(random_state, np.random.RandomState):
        return random_state.randint(2**31 - 1)
    return 0 if random_state is None else random_state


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
    from sklearn.utils.multiclass import check_classification_targets

    check_classification_targets(y)
    classes, label = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise DataError(f"y has one class, {classes.tolist()[0]!r}; a classifier needs two.")
    return classes, label
