"""Tables as a space. A cell's code points at a real value, so queries keep dtypes, levels and ranges."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.levels import EXACT_INTEGERS, plain_scalar
from eermstat.inputs.screening import screen_numbers
from eermstat.rules.blackbox import candidates
from eermstat.rules.blackbox.space import Space
from eermstat.rules.language.cells import NUMERIC, Cells, Floats, Ints, read_table, to_numbers
from eermstat.rules.language.conditions import Condition, upper_bound
from eermstat.rules.language.dates import holds_dates

MAX_COLUMNS = 1_000
CUTS = 300  # shared among the numeric columns
RATE = 0.5  # the share of a copy's cells that are redrawn
ALIKE = 0.85  # the share of copies that take them from a similar row
TOURNAMENT = 32  # that row is the nearest of this many
COPY_BLOCK = 4_096  # rows that are copied at a time, so that the work stays in the processor's cache
FEW_ROWS = 2_500
FAR = 1e6  # the position of a gap or an infinity, a long way from every number
UNREADABLE = ("time", "timedelta64", "timedelta", "complex")


@dataclass(frozen=True, eq=False)
class Feature:
    """A column's distinct values; the data's own, ``known`` of them, come first."""

    name: str
    values: pd.Series
    known: int
    numeric: bool
    scale: float = 1.0
    dated: bool = False  # its numbers are then seconds

    @classmethod
    def learn(cls, name: str, column: pd.Series) -> tuple["Feature", Ints]:
        kind = pd.api.types.infer_dtype(column)
        if kind in UNREADABLE:
            raise DataError(
                f"column {name!r} holds {kind} values, which rules cannot compare. Pass a numeric form, "
                "such as a number of hours, and convert it back inside the black box."
            )
        try:
            codes = column.factorize()[0]
        except TypeError:
            raise DataError(f"column {name!r} holds lists or sets; a cell must be one value.") from None
        _, first, codes = np.unique(codes, return_index=True, return_inverse=True)
        dated = holds_dates(column)
        numbers = to_numbers(column) if kind in NUMERIC or dated else np.empty(0)
        finite = numbers[np.isfinite(numbers)]
        scale = float(finite.std()) if len(finite) else 0.0
        values = column.iloc[first].reset_index(drop=True)
        if kind in ("string", "mixed", "mixed-integer"):
            screen_numbers(name, [plain_scalar(value) for value in values.dropna()])
        return cls(name, values, len(values), kind in NUMERIC or dated, scale or 1.0, dated), codes

    def including(self, column: pd.Series) -> tuple["Feature", Ints]:
        keys = self._keys(column)
        codes = self._index.get_indexer(keys)
        if (codes >= 0).all():
            return self, codes
        new = column[(codes < 0) & ~keys.duplicated()]
        for feature in self._widenings():
            if (cast := feature._cast(new)) is not None:
                grown = replace(feature, values=pd.concat([feature.values, cast], ignore_index=True))
                return grown, grown._index.get_indexer(grown._keys(column))
        raise DataError(
            f"column {self.name!r} has dtype {self.values.dtype} in the explainer's data, which cannot hold "
            f"all of {new.tolist()[:5]}. Give the rows and the data the same dtypes."
        )

    def _widenings(self) -> Iterator["Feature"]:
        """Itself, and then in a dtype that also holds gaps and, for integers, fractions."""
        yield self
        dtype = self.values.dtype
        if dtype.kind == "b":
            yield replace(self, values=self.values.astype("boolean"))
        elif dtype.kind in "iu" and not (np.abs(self.numbers) >= EXACT_INTEGERS).any():
            yield replace(
                self, values=self.values.astype(float if isinstance(dtype, np.dtype) else "Float64")
            )

    def _keys(self, column: pd.Series) -> pd.Index:
        if self.dated:
            return pd.Index(
                to_numbers(column) if holds_dates(column) or column.isna().all() else self._refuse(column)
            )
        if self.numeric and self.values.dtype.kind == "f":
            return pd.Index(
                to_numbers(column.astype(self.values.dtype) if column.dtype.kind == "f" else column)
            )
        return pd.Index(column.to_numpy(object, na_value=np.nan), dtype=object)

    def _refuse(self, column: pd.Series) -> NoReturn:
        raise DataError(
            f"column {self.name!r} holds dates in the explainer's data, but here {column.iloc[0]!r}. "
            "Convert it with pd.to_datetime."
        )

    @cached_property
    def _index(self) -> pd.Index:
        return self._keys(self.values)

    def _cast(self, new: pd.Series) -> pd.Series | None:
        dtype = self.values.dtype
        with suppress(ValueError, TypeError, OverflowError):
            if not isinstance(dtype, pd.CategoricalDtype) or new.dropna().isin(dtype.categories).all():
                cast = new.astype(dtype)
                if self._keys(cast).equals(self._keys(new)):
                    return cast
        return None

    @cached_property
    def numbers(self) -> Floats:
        """Each value's place in the column's order, or NaN if it has none."""
        if self.numeric or pd.api.types.infer_dtype(self.values) == "boolean":
            return to_numbers(self.values)
        if getattr(self.values.dtype, "ordered", False):
            return self.values.cat.codes.where(self.values.notna()).to_numpy(dtype=float)
        return np.full(len(self.values), np.nan)

    @cached_property
    def ascending(self) -> Ints:
        """Codes of the data's own finite values, from the least."""
        own = self.numbers[: self.known]
        return np.argsort(np.where(np.isfinite(own), own, np.nan))[: np.isfinite(own).sum()]

    @cached_property
    def graded(self) -> bool:
        """Whether it is compared by thresholds. A column of 0 and 1 reads better as levels."""
        return self.numeric and not np.isin(self.numbers[self.ascending], (0, 1)).all()

    @cached_property
    def positions(self) -> Floats:
        """Points on a line, such that values a unit or more apart are wholly different."""
        if not self.numeric:
            return np.arange(len(self.values), dtype=float)
        return np.nan_to_num(self.numbers / (3 * self.scale), nan=FAR, posinf=2 * FAR, neginf=-FAR)

    @cached_property
    def _array(self) -> Any:
        is_plain = isinstance(self.values.dtype, np.dtype) and self.values.dtype.kind in "biufO"
        return self.values.to_numpy() if is_plain else self.values.array

    @cached_property
    def _listed(self) -> list[Any]:
        return self._array.tolist()

    def value(self, code: int) -> Any:
        value = self._array.item(code) if isinstance(self._array, np.ndarray) else self._listed[code]
        return plain_scalar(value) if isinstance(value, np.generic) else value

    def column(self, codes: Ints) -> Any:
        """The values for these codes, in a form whose dtype a frame will keep. It would guess one for bare objects."""
        taken = self._array.take(codes)
        return pd.Series(taken, dtype=object, copy=False) if taken.dtype == object else taken


class TableSpace(Space):
    def __init__(self, data: Any) -> None:
        self.data = read_table(data)
        if not 0 < self.data.shape[1] <= MAX_COLUMNS or len(self.data) < 2:
            raise DataError(
                f"data has shape {self.data.shape}; it needs at least 2 rows, and 1 to {MAX_COLUMNS} columns."
            )
        learned = [Feature.learn(str(name), column) for name, column in self.data.items()]
        self.features = [feature for feature, _ in learned]
        self.rows = np.column_stack([codes.astype(np.int32) for _, codes in learned])
        self.numeric = [feature.name for feature in self.features if feature.graded and not feature.dated]
        # A copy is half one real row, whose label the black box may have memorised. Where a few rows must
        # seed the whole pool, rules would fit those labels, so the copies are copied again.
        self.generations = 2 if len(self.data) < FEW_ROWS else 1
        self._tabulate()

    def _tabulate(self) -> None:
        self._offsets = np.cumsum([0] + [len(feature.values) for feature in self.features[:-1]])
        self._positions = np.concatenate([feature.positions for feature in self.features])

    def including(self, new: Any) -> tuple[Self, Ints, pd.Index]:
        cells = Cells(new)
        space, codes = self.with_values(
            dict(enumerate(cells.column(feature.name) for feature in self.features))
        )
        return space, np.column_stack(list(codes.values())), cells.frame.index

    def with_values(self, values: Mapping[int, pd.Series]) -> tuple[Self, dict[int, Ints]]:
        """A space in which the columns at some places can also take new ``values``, and the codes of those."""
        space = copy(self)
        space.features = list(self.features)
        codes = {}
        for j, column in values.items():
            space.features[j], found = self.features[j].including(column)
            codes[j] = found.astype(np.int32)
        space._tabulate()
        return space, codes

    def frame(self, rows: Ints) -> pd.DataFrame:
        columns = [feature.column(codes) for feature, codes in zip(self.features, rows.T)]
        frame = pd.DataFrame(dict(enumerate(columns)), copy=False)
        frame.columns = self.data.columns
        return frame

    def copies(self, sources: Ints, donors: Ints, rng: np.random.Generator) -> Ints:
        """Most copies take their new cells from one similar row, and so stay as plausible as real rows.

        The others draw each new cell on its own, which tells apart columns that go together in the data.
        """
        donors = rng.permutation(donors)
        # The donors follow each other in a ring, so that the entrants of a block's rows are one slice of it.
        ring = np.resize(np.arange(len(donors)), len(donors) + min(len(sources), COPY_BLOCK))
        places = self._places(donors)[:, ring].copy()
        copies = sources.copy()
        for start in range(0, len(sources), COPY_BLOCK):
            block = copies[start : start + COPY_BLOCK]
            redraw = rng.random(block.shape, dtype=np.float32) < RATE
            drawn = np.take_along_axis(donors, rng.integers(len(donors), size=block.shape), axis=0)
            alike = np.flatnonzero(rng.random(len(block)) < ALIKE)
            firsts = rng.integers(len(donors), size=TOURNAMENT)
            own = self._places(block[alike])
            kept = np.ascontiguousarray(~redraw[alike].T, np.float32)
            distances = [
                np.minimum(np.abs(places[:, at : at + len(alike)] - own), kept).sum(axis=0) for at in firsts
            ]
            drawn[alike] = donors[ring[firsts[np.argmin(distances, axis=0)] + np.arange(len(alike))]]
            block[redraw] = drawn[redraw]
        return copies

    def _places(self, rows: Ints) -> np.ndarray:
        """The rows' `Feature.positions`, with a line for each column."""
        return np.ascontiguousarray(self._positions[rows + self._offsets].T, np.float32)

    def conditions(self, cells: Cells, targets: Floats) -> list[Condition]:
        graded = [feature.name for feature in self.features if feature.graded]
        worth = np.array([candidates.relevance(cells.numbers(name), targets) for name in graded]) ** 0.5
        n_cuts = dict(zip(graded, np.clip(CUTS * worth / max(worth.sum(), 1e-9), 2, 24).astype(int)))
        found = []
        for name in (feature.name for feature in self.features):
            found += candidates.absences(name, cells)
            if name in n_cuts:
                found += candidates.bounds(upper_bound(name, cells), cells, targets, n_cuts[name])
            else:
                found += candidates.memberships(name, cells, targets)
        return found
