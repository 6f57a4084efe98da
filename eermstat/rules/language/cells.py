"""The user's table, read once into the plain arrays that conditions compare."""

import re
import sys
from collections.abc import Callable, Collection, Hashable
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eermstat.errors import DataError
from eermstat.inputs.frames import Header, in_memory
from eermstat.inputs.levels import Level, plain_scalar
from eermstat.inputs.refusals import blame
from eermstat.inputs.values import numeric, read
from eermstat.inputs.words import words
from eermstat.rules.language.dates import holds_dates, read_dates
from eermstat.rules.language.histories import EVENTS, are_histories, read_histories
from eermstat.rules.language.traces import are_windows, channel_names, window_frame

T = TypeVar("T")
Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.signedinteger[Any]]

NUMERAL = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")
# The column of a frame that holds texts, the user's own concepts, or the patches of images.
TEXT = "text"
OBJECT = "object"
IMAGE = "image"
MAX_SPARSE_CELLS = 100_000_000  # rules read it in full
NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal")


def numeral(level: Level) -> Level:
    """The number that a text such as "007" or "1.10" spells; anything else as it is."""
    if not isinstance(level, str) or len(level) > 400 or not NUMERAL.fullmatch(level):
        return level
    return int(level) if level.lstrip("+-").isdigit() else float(level)


def are_texts(data: Any) -> bool:
    """Whether ``data`` is a sequence of texts, and not one row that has its columns' names as an index."""
    if isinstance(data, pd.Series) and data.index.inferred_type == "string":
        return False
    flat = isinstance(data, list | tuple | pd.Series | np.ndarray) and getattr(data, "ndim", 1) == 1
    return flat and pd.api.types.infer_dtype(data) == "string"


def is_sparse(data: Any) -> bool:
    """Whether this is a sparse matrix. SciPy is not imported to find out."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)


def read_table(data: Any) -> pd.DataFrame:
    """A frame from any table, one row of one, an array, a sparse matrix, texts, histories or series."""
    if are_histories(data):
        return pd.DataFrame(
            {EVENTS: read_histories(list(data))}, data.index if isinstance(data, pd.Series) else None
        )
    if are_windows(data) and len(data):
        return window_frame(data, channel_names(data[0]))
    if is_sparse(data):
        if np.prod(data.shape, dtype=float) > MAX_SPARSE_CELLS:
            raise DataError(
                f"the sparse matrix has shape {data.shape}, and the limit is {MAX_SPARSE_CELLS:,} cells. "
                "Pass a sample of its rows; if it counts words, pass the texts and the whole pipeline."
            )
        data = data.toarray()
    frame = pd.Series(data).to_frame(TEXT) if are_texts(data) else in_memory(data, unnamed=True)
    Header(frame).check_unique()
    return frame


def to_numbers(column: pd.Series) -> Floats:
    """The column as floats, with NaN where it is missing. Dates are seconds since 1970, in UTC."""
    if holds_dates(column):
        return read_dates(column)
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
    with blame(str(column.name)):
        return numeric(read(column))


class Cells:
    """A frame whose columns are converted on first use, and found by the printed form of their names."""

    def __init__(self, data: Any) -> None:
        self.frame = read_table(data)
        self._header = Header(self.frame)
        self._dated: dict[str, bool] = {}
        self._seconds: dict[tuple[str, bool], Floats] = {}
        self._numbers: dict[str, Floats] = {}
        self._codes: dict[str, tuple[Ints, list[Level]]] = {}
        self._postings: dict[str, dict[str, list[int]]] = {}
        self._computed: dict[Hashable, Any] = {}

    @classmethod
    def of(cls, data: Any) -> "Cells":
        return data if isinstance(data, Cells) else cls(data)

    def __len__(self) -> int:
        return len(self.frame)

    def column(self, name: str) -> pd.Series:
        return self.frame[self._header.label(name)]

    def take(self, rows: Ints) -> "Cells":
        """Some of the rows, with what has been converted so far."""
        taken = Cells(self.frame.take(rows))
        taken._dated = self._dated
        # A column of floats is its own numbers, which a second copy would only double.
        taken._numbers = {
            name: x[rows] for name, x in self._numbers.items() if self.column(name).dtype != float
        }
        taken._codes = {name: (codes[rows], levels) for name, (codes, levels) in self._codes.items()}
        return taken

    def computed(self, key: Hashable, compute: Callable[[], T]) -> T:
        """What a kind of condition works out from the cells, kept for all that need it under the same ``key``."""
        if key not in self._computed:
            self._computed[key] = compute()
        return self._computed[key]

    def is_date(self, name: str) -> bool:
        if name not in self._dated:
            self._dated[name] = holds_dates(self.column(name))
        return self._dated[name]

    def seconds(self, name: str, utc: bool) -> Floats:
        """A column of dates, in UTC or by its own clocks."""
        if (name, utc) not in self._seconds:
            self._seconds[name, utc] = read_dates(self.column(name), utc)
        return self._seconds[name, utc]

    def numbers(self, name: str) -> Floats:
        if name not in self._numbers:
            self._numbers[name] = to_numbers(self.column(name))
        return self._numbers[name]

    def codes(self, name: str) -> tuple[Ints, list[Level]]:
        """Each row's position among the column's levels (-1 where missing), and those levels."""
        if name not in self._codes:
            codes, levels = self.column(name).factorize()
            if (cells := np.asarray(levels)).dtype.kind == "f":
                levels = cells  # an Index would give a float32 with all its binary digits
            self._codes[name] = codes, [plain_scalar(level) for level in levels]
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
