"""Finding the rows in which a value is unusable, and naming them and their term in an error."""

from typing import Any

import numpy as np
import pandas as pd

from eermstat.inputs.screening import refuse_rows
from eermstat.inputs.values import Factor, Value, gaps, in_any_column

Mask = np.ndarray | None  # some rows, or None for the usual case, which is none or all
Result = tuple[Any, Mask]  # a value, and the rows where a function had none though its arguments had: log(-1)


def irregular_rows(value: Value, undefined: Mask) -> tuple[Mask, Mask]:
    """The rows in which a value is missing, and those in which it is infinite or undefined."""
    if isinstance(value, Factor):
        absent = gaps(value) if value.codes.min() < 0 else None
    elif value.dtype.kind in "iu" or value.dtype == float and np.isfinite(np.vdot(value, value)):
        absent = None
    else:
        absent = gaps(value)
        infinite = in_any_column(np.isinf(value))
        undefined = infinite if undefined is None else undefined | infinite
    return absent if absent is None or undefined is None else absent & ~undefined, undefined


def among(rows: np.ndarray, kept: Mask) -> np.ndarray:
    return rows if kept is None else rows & kept


def refuse(rows: Mask, kept: Mask, index: pd.Index, problem: str, advice: str = "") -> None:
    """Raise, naming the rows, if any of ``rows`` is kept."""
    if rows is not None:
        refuse_rows(among(rows, kept), index, problem, advice)


def refuse_undefined(name: str, rows: Mask, kept: Mask, index: pd.Index) -> None:
    advice = "Look for inf, a log of a value <= 0 or a division by 0; correct those rows or set them to NaN"
    refuse(rows, kept, index, f"{name!r} is infinite or undefined", advice)
