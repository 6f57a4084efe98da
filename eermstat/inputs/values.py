"""What a column means, whatever its dtype or its library: `read` turns it into a *value*.

A value is a `Factor`, or a numpy array of numbers (NaN in the gaps) or dates (see `times`). An array has
shape (rows,), or (columns, rows) for a basis such as a spline. Integers keep their width until `numeric` makes
floats of them, so nothing may compute on them before that.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.conversions import to_numbers_advice
from eermstat.inputs.levels import EXACT_INTEGERS, Level, listing, plain_level, plain_scalar, positions
from eermstat.inputs.precision import widen
from eermstat.inputs.times import is_time, is_zoned, read_times, wall_clock

FactorKind = Literal["logical", "text", "character", "sorted", "declared", "integers"]

_NUMBERS = ("integer", "floating", "mixed-integer-float", "integer-na", "decimal")
_TRUTHS = [False, True]
_MOST_MERGED = 0.01  # of large integers, as floats. A few clock readings in nanoseconds merge by chance


@dataclass(frozen=True)
class Factor:
    """Categories, as codes into ``levels``, with -1 in the gaps. ``coding`` asks for other contrasts.

    The ``kind`` says where the levels come from, and so how they are ordered:

    - "logical": False and True.
    - "text": a column of texts that nobody has called categories, and so is screened for misreadings.
    - "character": texts that a function made.
    - "sorted": categories with no order of their own.
    - "declared": categories in the user's order. All other kinds are sorted once all their levels are known.
    - "integers": no categories, but whole numbers too large for a float, which this keeps exact.

    With ``keeps_unused``, a declared level counts towards the numbers of the levels even if no row has it.
    """

    codes: np.ndarray
    levels: Sequence[Level]
    kind: FactorKind
    coding: Any = None
    keeps_unused: bool = True

    def spread(self, by_level: Any, gap: Any) -> np.ndarray:
        """For each row, the entry of ``by_level`` for its level."""
        return np.append(by_level, np.array([gap], np.asarray(by_level).dtype))[self.codes]

    def relabel(self, labels: Sequence[Level | None], levels: Sequence[Level], kind: FactorKind) -> "Factor":
        """Give each level its label, which is one of ``levels`` or else makes a gap."""
        codes = self.spread(narrow(positions(labels, levels), len(levels)), -1)
        return replace(self, codes=codes, levels=levels, kind=kind)

    def renamed(self, rename: Callable[[Any], str]) -> "Factor":
        """The texts that a function makes of the levels. Levels that get one name become one."""
        names = list(map(rename, self.levels))
        codes, distinct = pd.factorize(np.array(names, object))
        return Factor(self.spread(narrow(codes, len(distinct)), -1), distinct.tolist(), "character")

    def present(self, rows: np.ndarray | None = None) -> list[Level]:
        """The levels that occur in ``rows``."""
        seen = np.zeros(len(self.levels) + 1, bool)
        seen[self.codes if rows is None else self.codes[rows]] = True
        return [level for level, occurs in zip(self.levels, seen.tolist()) if occurs]

    def counts(self, rows: np.ndarray | None = None) -> dict[Level, int]:
        """How often each level occurs in ``rows``, if it does."""
        codes = self.codes if rows is None else self.codes[rows]
        counts = np.bincount(codes[codes >= 0], minlength=len(self.levels)).tolist()
        return {level: count for level, count in zip(self.levels, counts) if count}


Value: TypeAlias = np.ndarray | Factor | pd.DatetimeIndex


def narrow(codes: np.ndarray, count: int) -> np.ndarray:
    """Codes in the smallest type that holds ``count`` of them and -1."""
    return codes.astype(np.min_scalar_type(-count - 1), copy=False)


def logical(truth: Any, missing: Any = False) -> Factor:
    """The factor for an array of booleans."""
    return Factor(np.where(missing, np.int8(-1), np.asarray(truth, np.int8)), _TRUTHS, "logical")


def read(column: pd.Series) -> Value:
    """A column as a value. Plain numbers are not copied."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return Factor(column.array.codes, _plain_levels(dtype.categories), "declared")
    if dtype.kind == "b":
        return logical(column.to_numpy(bool, na_value=False), column.isna().to_numpy())
    if dtype.kind in "fiu":
        return _read_numbers(column)
    if isinstance(dtype, np.dtype) and dtype.kind in "Mm":
        return column.to_numpy()
    if dtype.kind == "M":
        return read_times(column)
    if dtype.kind == "c":
        raise DataError("it holds complex numbers; use their real and imaginary parts as two columns")
    if isinstance(dtype, pd.ArrowDtype) and str(dtype).startswith("dictionary"):
        decoded = column.array.__arrow_array__().to_pandas()
        return read(decoded if decoded.cat.ordered else decoded.astype(object))
    return _read_objects(column)


def _read_numbers(column: pd.Series) -> Value:
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        x = column.to_numpy()
    elif dtype.kind == "f":
        x = column.to_numpy(getattr(dtype, "numpy_dtype", None) or dtype.subtype, na_value=np.nan)
    else:
        x = column.to_numpy(float, na_value=np.nan) if column.hasnans else column.to_numpy(dtype.kind + "8")
    if dtype.kind == "f":
        return widen(x)
    if x.itemsize < 8 or max(np.nanmax(x, initial=0), -float(np.nanmin(x, initial=0))) < EXACT_INTEGERS:
        return x
    codes, distinct = column.factorize()
    return Factor(codes, distinct.tolist(), "integers")


def _read_objects(column: pd.Series) -> Value:
    """A column of texts or of Python objects, by what its distinct values turn out to be."""
    try:
        codes, distinct = column.array.factorize()
    except (TypeError, NotImplementedError) as error:
        raise DataError("its cells hold lists or other containers, where single values are needed") from error
    objects = np.asarray(distinct, dtype=object)
    held = pd.api.types.infer_dtype(objects)
    factor = Factor(narrow(codes, len(objects)), objects.tolist(), "text")
    if held in ("string", "empty"):
        return factor
    if held == "boolean":
        return factor.relabel([bool(level) for level in objects], _TRUTHS, "logical")
    if held in _NUMBERS or all(isinstance(level, Real) for level in objects):
        return _read_number_objects(factor, held)
    if held == "period":
        return factor.spread(pd.PeriodIndex(objects).to_timestamp().to_numpy(), "NaT")
    if held in ("date", "datetime", "datetime64"):
        times = read_times(objects)
        return times.take(codes, fill_value=pd.NaT) if is_zoned(times) else factor.spread(times, "NaT")
    if held in ("timedelta", "timedelta64"):
        return factor.spread(pd.to_timedelta(objects).to_numpy(), "NaT")
    labels = [plain_level(level) for level in objects]
    return factor.relabel(labels, list({str(label): label for label in labels}.values()), "text")


def _read_number_objects(factor: Factor, held: str) -> Value:
    cells: Sequence[Any] = factor.levels
    x = np.array([plain_scalar(cell) if isinstance(cell, np.floating) else cell for cell in cells], float)
    if np.abs(x).max() >= EXACT_INTEGERS and held in ("integer", "decimal") and not (x % 1).any():
        return replace(factor, levels=list(map(int, cells)), kind="integers")
    is_whole = held == "integer" and factor.codes.min() >= 0
    return x.astype(np.int64)[factor.codes] if is_whole else factor.spread(x, np.nan)


def holds_large_integers(value: Any) -> bool:
    return isinstance(value, Factor) and value.kind == "integers"


def is_text(value: Any) -> bool:
    """Whether a value or a constant holds labels rather than numbers."""
    if isinstance(value, Factor):
        return value.kind not in ("logical", "integers") and len(value.levels) > 0
    return isinstance(value, str) or isinstance(value, list) and any(map(is_text, value))


def numeric(value: Any) -> np.ndarray:
    """A value or a constant as floats."""
    if is_time(value):
        raise DataError(
            "it holds dates or durations. Use a number in their place: as.numeric(...) counts days, and a "
            "column made with .dt.year or .dt.month works too"
        )
    if is_text(value):
        labels = value.levels if isinstance(value, Factor) else np.ravel(value).tolist()
        raise DataError(
            f"numbers are needed, but it holds text or categories ({listing(labels, 3)}). {to_numbers_advice(labels)}"
        )
    if holds_large_integers(value):
        x = np.array(value.levels, float)
        if len(np.unique(x)) < (1 - _MOST_MERGED) * len(x):
            raise DataError(
                f"it holds integers beyond 2**53 that floats cannot tell apart ({listing(value.levels, 3)}). "
                "Subtract an offset, or make a factor of them if they are labels"
            )
        return value.spread(x, np.nan)
    if isinstance(value, Factor):
        return np.where(value.codes < 0, np.nan, value.codes.astype(float))
    return np.asarray(value, float)


def numbers_or_categories(value: Value) -> np.ndarray | Factor:
    """A value as a model can take it. Dates are refused, and large integers become floats."""
    return numeric(value) if is_time(value) or holds_large_integers(value) else value


def categorical(value: Any) -> Factor:
    """A value or a constant as categories."""
    if isinstance(value, Factor):
        return replace(value, kind="sorted") if value.kind == "integers" else value
    if not isinstance(value, Value):
        return categorical(read(pd.Series(value)))
    if isinstance(value, np.ndarray) and value.ndim > 1:
        raise DataError("categories come from one column, but this has several")
    codes, distinct = pd.Series(value, copy=False).factorize()
    return Factor(narrow(codes, len(distinct)), _plain_levels(distinct), "sorted")


def _plain_levels(index: pd.Index) -> list[Level]:
    if index.inferred_type in ("string", "integer"):
        return index.tolist()
    if index.dtype.kind == "M":
        return np.datetime_as_string(wall_clock(read_times(index)), unit="auto").tolist()
    if index.dtype == float:
        return [plain_level(level) if level.is_integer() else level for level in index.tolist()]
    return [plain_level(level) for level in (index.to_numpy() if index.dtype.kind == "f" else index)]


def gaps(value: Any) -> np.ndarray:
    """Which rows of a value are missing."""
    if isinstance(value, Factor):
        return value.codes < 0
    if is_zoned(value):
        return value.isna()
    if not isinstance(value, np.ndarray):
        return np.asarray(isinstance(value, float) and np.isnan(value))
    return in_any_column(np.isnan(value))


def in_any_column(marks: np.ndarray) -> np.ndarray:
    """For each row, whether any column of a basis is marked."""
    return np.logical_or.reduce(marks) if marks.ndim > 1 else marks


def take(value: Value, rows: np.ndarray | slice) -> Value:
    if isinstance(value, Factor):
        return replace(value, codes=value.codes[rows])
    return value[:, rows] if value.ndim > 1 else value[rows]


def recode(value: Value, levels: Sequence[Level], used: np.ndarray | None = None) -> np.ndarray:
    """Each row's position among the learned ``levels``. Any other level in the ``used`` rows is refused."""
    factor = categorical(value)
    places = positions(factor.levels, levels)
    if (places < 0).any():
        present = factor.present(used)
        unseen = [level for level, place in zip(present, positions(present, levels)) if place < 0]
        if unseen:
            raise DataError(
                f"it has a level that the fit did not see: {listing(unseen)}. "
                f"The known levels are {listing(levels)}"
            )
    return factor.spread(narrow(places, len(levels)), -1)
