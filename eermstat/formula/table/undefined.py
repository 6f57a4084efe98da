"""Telling a missing value from an undefined one. Both are NaN, but only the first may be dropped.

A value is *missing* where the data has a gap. It is *undefined* where a function had an argument and no finite
result, as in ``log(-1)`` or ``1 / 0``. Dropping such rows would change the sample unannounced, so they are refused.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.inputs.refusals import refuse_rows
from eermstat.inputs.times import is_time
from eermstat.inputs.values import Factor, gaps, in_any_column

Mask = np.ndarray | None  # some rows; None is the usual case, which is no rows refused or all rows kept


class Evaluated(NamedTuple):
    """A value or a constant, and the rows in which a function within it was undefined."""

    value: Any
    undefined: Mask = None

    def irregular_rows(self) -> tuple[Mask, Mask]:
        """The rows in which the value is missing, and those in which it is infinite or undefined."""
        value, undefined = self
        if isinstance(value, Factor):
            missing = gaps(value) if value.codes.min() < 0 else None
        elif is_time(value):
            missing = gaps(value)
        elif value.dtype.kind in "iu" or value.dtype == float and np.isfinite(np.vdot(value, value)):
            missing = None  # a finite sum of squares is the quickest proof that all values are finite
        else:
            missing, infinite = gaps(value), in_any_column(np.isinf(value))
            undefined = infinite if undefined is None else undefined | infinite
        return missing if missing is None or undefined is None else missing & ~undefined, undefined


def among(rows: np.ndarray, kept: Mask) -> np.ndarray:
    return rows if kept is None else rows & kept


def refuse_undefined(name: str, rows: Mask, kept: Mask, index: pd.Index) -> None:
    """Raise if a variable is undefined in any row that is kept."""
    advice = "Look for inf, a log of a value <= 0 or a division by 0; correct those rows or set them to NaN"
    if rows is not None:
        refuse_rows(among(rows, kept), index, f"{name!r} is infinite or undefined", advice)
