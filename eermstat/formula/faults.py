"""Finding the rows in which a value is unusable, and naming them and their term in an error."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError, EERMError
from eermstat.formula.values import Factor, Value, gaps, in_any_column

Mask = np.ndarray | None  # some rows, or None for the usual case, which is none or all
Result = tuple[Any, Mask]  # a value, and the rows where a function had none though its arguments had: log(-1)


@contextmanager
def blame(term: str) -> Iterator[None]:
    """Name the term in any error about its data or its arguments."""
    try:
        yield
    except DataError as error:
        raise DataError(f"cannot use {term!r}: {error}") from error.__cause__
    except EERMError:
        raise
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        raise DataError(f"cannot use {term!r}: its arguments do not fit ({error})") from error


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
    if rows is not None and (count := np.count_nonzero(rows := among(rows, kept))):
        first = ", ".join(map(str, index[np.flatnonzero(rows)[:5]])) + (", ..." if count > 5 else "")
        raise DataError(
            f"{problem} in {count:,} row{'s' if count > 1 else ''} (at index {first}). {advice}".strip()
        )


def refuse_undefined(name: str, rows: Mask, kept: Mask, index: pd.Index) -> None:
    advice = "Look for inf, a log of a value <= 0 or a division by 0; correct those rows or set them to NaN"
    refuse(rows, kept, index, f"{name!r} is infinite or undefined", advice)


def listing(levels: Sequence[Any], most: int = 6) -> str:
    return ", ".join(repr(level)[:60] for level in levels[:most]) + (", ..." if len(levels) > most else "")
