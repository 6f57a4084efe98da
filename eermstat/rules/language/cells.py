"""The user's table, read once into the plain arrays that conditions compare."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eermstat.errors import DataError

Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.signedinteger[Any]]
Level = str | bool | int | float

WORD = re.compile(r"\w+(?:['\u2019-]\w+)*")
NUMERAL = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")
TEXT = "text"
NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal")


def plain(value: Any) -> Level:
    """``value`` as a scalar that text and JSON can hold; anything exotic goes by its printed form."""
    if isinstance(value, np.floating):
        return float(str(value))
    if isinstance(value, np.integer | np.bool_ | np.str_):
        return value.item()
    return value if type(value) in (str, bool, int, float) else str(value)


def numeral(level: Level) -> Level:
    """The number that a text such as "007" or "1.10" spells; anything else as it is."""
    if not isinstance(level, str) or len(level) > 400 or not NUMERAL.fullmatch(level):
        return level
    return int(level) if level.lstrip("+-").isdigit() else float(level)


def words(text: str) -> list[str]:
    """The distinct lower-case words of ``text``, in order."""
    return list(dict.fromkeys(word.lower() for word in WORD.findall(text)))


def are_texts(data: Any) -> bool:
    """Whether ``data`` is a sequence of texts, and not one row that has its columns' names as an index."""
    if isinstance(data, pd.Series) and data.index.inferred_type == "string":
        return False
    flat = isinstance(data, list | tuple | pd.Series | np.ndarray) and getattr(data, "ndim", 1) == 1
    return flat and pd.api.types.infer_dtype(data) == "string"


def as_frame(data: Any) -> pd.DataFrame:
    """A frame from a frame, one row (a Series or dict), an array, texts, or a Polars or Arrow table."""
    if isinstance(data, pd.DataFrame):
        frame = data
    elif are_texts(data):
        frame = pd.Series(data).to_frame(TEXT)
    elif isinstance(data, pd.Series):
        frame = pd.DataFrame([data.to_dict()], index=[0 if data.name is None else data.name])
    elif isinstance(data, dict):
        frame = pd.DataFrame(data if all(map(pd.api.types.is_list_like, data.values())) else [data])
    elif isinstance(data, np.ndarray) and data.ndim in (1, 2):
        frame = pd.DataFrame(np.atleast_2d(data))
    elif hasattr(data, "to_pandas"):
        frame = data.to_pandas()
    else:
        raise DataError(f"expected a DataFrame or one row of it, but got {type(data).__name__}.")
    names = pd.Index([str(name) for name in frame.columns])
    if names.has_duplicates:
        raise DataError(f"column {names[names.duplicated()][0]!r} appears twice; give each its own name.")
    return frame


def to_numbers(column: pd.Series) -> Floats:
    """The column as floats, with NaN where it is missing."""
    advice = "Convert it with pd.to_numeric, or compare it with = or in."
    if isinstance(column.dtype, pd.CategoricalDtype):
        advice = f"List the levels that are meant with 'in {{...}}', from {list(column.cat.categories)[:10]}."
        column = column.astype(object)
    kind = pd.api.types.infer_dtype(column)
    if kind not in (*NUMERIC, "boolean") and column.notna().any():
        raise DataError(
            f"column {column.name!r} is used as a number but holds {kind} values, such as "
            f"{column.dropna().iloc[0]!r}. {advice}"
        )
    values = column.to_numpy(dtype=float, na_value=np.nan)
    if (
        kind == "integer"
        and (np.abs(values) >= 2**53).any()
        and pd.Series(values).nunique() < column.nunique()
    ):
        raise DataError(
            f"column {column.name!r} holds integers beyond 2**53 that are too close to tell apart as floats. "
            "Subtract an offset, or convert them to text if they are codes."
        )
    if getattr(column.dtype, "kind", "") == "f" and getattr(column.dtype, "itemsize", 8) < 8:
        # A single-precision 0.1 must meet "x <= 0.1", so it is read as the decimal that it prints as.
        distinct, position = np.unique(values.astype(np.float32), return_inverse=True)
        return distinct.astype(str).astype(float)[position]
    return values


class Cells:
    """A frame whose columns are converted on first use, and found by the printed form of their names."""

    def __init__(self, data: Any) -> None:
        self.frame = as_frame(data)
        self._names = {str(name): name for name in self.frame.columns}
        self._numbers: dict[str, Floats] = {}
        self._codes: dict[str, tuple[Ints, list[Level]]] = {}
        self._postings: dict[str, dict[str, list[int]]] = {}

    @classmethod
    def of(cls, data: Any) -> "Cells":
        return data if isinstance(data, Cells) else cls(data)

    def __len__(self) -> int:
        return len(self.frame)

    def column(self, name: str) -> pd.Series:
        if name not in self._names:
            near = get_close_matches(name, self._names) or list(self._names)[:8]
            raise DataError(f"the data has no column {name!r}. Its nearest columns are {near}.")
        return self.frame[self._names[name]]

    def numbers(self, name: str) -> Floats:
        if name not in self._numbers:
            self._numbers[name] = to_numbers(self.column(name))
        return self._numbers[name]

    def codes(self, name: str) -> tuple[Ints, list[Level]]:
        """Each row's position among the column's levels (-1 where missing), and those levels."""
        if name not in self._codes:
            codes, levels = self.column(name).factorize()
            self._codes[name] = codes, [plain(level) for level in levels]
        return self._codes[name]

    def missing(self, name: str) -> Mask:
        return self.column(name).isna().to_numpy()

    def among(self, name: str, wanted: Collection[Level]) -> Mask:
        """Where the column holds one of ``wanted``; 7 also finds the text "7", and "07" the number."""
        codes, levels = self.codes(name)
        known = {*wanted, *map(str, wanted), *map(numeral, wanted)}
        return np.array([level in known or str(level) in known for level in levels] + [False])[codes]

    def postings(self, name: str) -> dict[str, list[int]]:
        """The rows that hold each concept. A cell is a text, whose concepts are its words, or a set."""
        if name not in self._postings:
            found: dict[str, list[int]] = {}
            for row, cell in enumerate(self.column(name)):
                concepts = words(cell) if isinstance(cell, str) else cell
                for concept in concepts if isinstance(concepts, Collection) else ():
                    found.setdefault(concept, []).append(row)
            self._postings[name] = found
        return self._postings[name]
