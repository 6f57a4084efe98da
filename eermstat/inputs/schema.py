"""The columns that a model without a formula was fitted to, by which it reads new frames.

A schema reads and screens a column as a formula does, so that ``X`` and ``signal`` of an estimator mean what
the same columns mean in ``y ~ . | u``.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.levels import EXACT_INTEGERS, Level, sort_levels
from eermstat.inputs.refusals import Refusals, blame, refuse_rows
from eermstat.inputs.screening import check_level_count, screen_text, screen_totals
from eermstat.inputs.values import Factor, Value, gaps, numbers_or_categories, numeric, read, recode


@dataclass(frozen=True)
class Schema:
    """For each column's name, its levels, or None if it holds numbers.

    Examples
    --------
    >>> schema = Schema.learn(pd.DataFrame({"x": [1, 2], "g": ["b", "a"]}))
    >>> schema.levels
    {'x': None, 'g': ('a', 'b')}
    >>> schema.read(pd.DataFrame({"g": ["b"], "x": [7]})).to_dict("list")
    {'x': [7.0], 'g': ['b']}
    """

    levels: dict[Any, tuple[Level, ...] | None]

    @classmethod
    def learn(cls, frame: pd.DataFrame) -> "Schema":
        """The schema of a frame from `as_table`."""
        refusals, values, levels = Refusals(), [], {}
        for name, column in frame.items():
            with refusals.about(name):
                values.append(_complete(name, column))
                levels[name] = _levels(name, values[-1])
        refusals.raise_any()
        screen_totals(values, frame.index, "position")
        return cls(levels)

    @property
    def names(self) -> list[Any]:
        return list(self.levels)

    def read(self, frame: pd.DataFrame, what: str = "signal") -> pd.DataFrame:
        """The frame as floats and categories, with no gaps.

        Columns are matched by name if the names are the learned ones, and by position if none is.
        """
        if set(frame.columns) != set(self.names):
            if frame.shape[1] != len(self.names) or set(frame.columns) & set(self.names):
                raise DataError(f"the {what} had columns {self.names} in fit, but now {list(frame.columns)}.")
            frame = frame.set_axis(self.names, axis=1)
        columns: dict[Any, Any] = {}
        for name, levels in self.levels.items():
            value = _complete(name, frame[name])
            with blame(name):
                if levels is None:
                    columns[name] = numeric(value)
                else:
                    columns[name] = pd.Categorical.from_codes(recode(value, levels), pd.Index(levels))
        return pd.DataFrame(columns, index=frame.index)

    def state(self) -> dict[str, Any]:
        return {"levels": self.levels}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Schema":
        """The schema whose `state` this is. Release 0.1.0 stored the design of ``y ~ . | 1`` in its place."""
        if "levels" in state:
            return cls(state["levels"])
        variables = [state["evaluated"][number] for number in state["features"]["evaluated"]]
        return cls({variable["name"]: variable["levels"] for variable in variables})


def read_signal(frame: pd.DataFrame) -> pd.DataFrame:
    """A signal that `as_table` has made a frame of, as floats and categories."""
    kinds = {column.dtype for _, column in frame.items()}
    if all(kind in (np.float64, np.int64) for kind in kinds) and _are_plain(frame.to_numpy(float)):
        return frame.astype(float) if np.dtype(np.int64) in kinds else frame
    return Schema.learn(frame).read(frame)


def _are_plain(x: np.ndarray) -> bool:
    """Whether numbers need no closer look: none is a gap, infinite, or too large to be an exact integer."""
    return bool((np.abs(x) < EXACT_INTEGERS).all())


def _complete(name: str, column: pd.Series) -> Value:
    """The column's value, which must have no gap and no infinity."""
    with blame(name):
        value = numbers_or_categories(read(column))
    advice = "Correct those rows, or leave them out"
    refuse_rows(gaps(value), column.index, f"{name!r} is missing", advice, "position")
    if not isinstance(value, Factor):
        refuse_rows(np.isinf(value), column.index, f"{name!r} is infinite", advice, "position")
    return value


def _levels(name: str, value: Value) -> tuple[Level, ...] | None:
    if not isinstance(value, Factor):
        return None
    present = value.present()
    if value.kind == "logical" and len(present) < 2:
        return None  # a rare flag can be all False in one fold, and True in the next
    levels = present if value.kind == "declared" else sort_levels(present)
    if value.kind == "text":
        screen_text(name, value.counts(), len(value.codes))
    check_level_count(name, levels)
    return tuple(levels)
