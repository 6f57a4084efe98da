"""A table's space of possible people: every query keeps to what always, or nearly always, holds in the data.

A row of codes has one for each *free* column. A one-hot group is one such column, and a derived column is none.
The last code is the row's *origin*, the real or explained row that it was made from. Whatever a query leaves
alone is the origin's own, so that a row is asked about exactly as it was given.
"""

from collections.abc import Mapping
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.rules.blackbox.derived import Compute, call_on_rows, declare_derived, learn_derived, recompute
from eermstat.rules.blackbox.exclusions import ExclusionTable, learn_exclusions
from eermstat.rules.blackbox.inequalities import exceeds, learn_inequalities
from eermstat.rules.blackbox.memory import Keys, row_keys
from eermstat.rules.blackbox.one_hot import OneHot, one_hot_groups
from eermstat.rules.blackbox.people import repeated_rows
from eermstat.rules.blackbox.space import Space
from eermstat.rules.blackbox.table_space import TableSpace
from eermstat.rules.language.cells import Cells, Floats, Ints, Mask
from eermstat.rules.language.conditions import Condition
from eermstat.rules.language.spelling import spell_name

ATTEMPTS = 4  # at a possible copy of a row, before the row itself stands in


class PossibleSpace(Space):
    """``table`` codes the data's own columns, and ``free`` the free ones. With ``learn=False`` none is learned."""

    def __init__(
        self, table: TableSpace, derived: Mapping[str, Compute] | None, feasible: Compute | None, learn: bool
    ) -> None:
        if not (feasible is None or callable(feasible)):
            raise EERMError("feasible must be a function of a frame, as lambda d: d.tenure <= d.age - 14.")
        self.table = table
        self.feasible = feasible
        self.data = table.data
        self.numeric = table.numeric
        self.generations = table.generations
        cells = Cells(table.data)
        distinct = np.unique(repeated_rows(cells), return_index=True)[1]  # copies are no further evidence
        self.derived = declare_derived(derived, cells)
        self.groups = (
            one_hot_groups(cells.take(distinct), {one.column for one in self.derived}) if learn else []
        )
        self.derived = learn_derived(cells, self.derived) if learn else self.derived

        self.places = {feature.name: j for j, feature in enumerate(table.features)}
        grouped = {name: group for group in self.groups for name in group.columns}
        computed = {one.column for one in self.derived}
        self.parts = list(
            dict.fromkeys(grouped.get(name, name) for name in self.places if name not in computed)
        )
        self.free = table if len(self.parts) == len(self.places) else TableSpace(self._free_frame(cells))
        self.records = table.rows
        self.homes = self.free.rows
        self.rows = np.column_stack([self.homes, np.arange(len(self.homes), dtype=np.int32)])
        # For each value of a free column, the codes of the data's columns in a real row that has it.
        self._patterns = [
            table.rows[np.unique(codes, return_index=True)[1][:, None], self.members(part)]
            for part, codes in zip(self.parts, self.homes.T)
        ]
        independent = self.homes[distinct]
        binnings, exclusions = learn_exclusions(self.free.features, independent) if learn else ([], [])
        self.exclusions = ExclusionTable(binnings, exclusions, self.free.features)
        self.inequalities = learn_inequalities(self.free.features, independent) if learn else []

    def members(self, part: OneHot | str) -> list[int]:
        """The places in the data of the columns that a free column stands for."""
        return [self.places[name] for name in ([part] if isinstance(part, str) else part.columns)]

    def _free_frame(self, cells: Cells) -> pd.DataFrame:
        columns = [
            cells.column(part).reset_index(drop=True).rename(part)
            if isinstance(part, str)
            else part.read(cells)
            for part in self.parts
        ]
        return pd.concat(columns, axis=1)

    def sources(self, name: str) -> list[OneHot | str]:
        """The free columns that a column of the data is, belongs to, or is computed from."""
        for one in self.derived:
            if one.column == name:
                return [part for source in one.sources for part in self.sources(source)]
        return [part for part in self.parts if self.places[name] in self.members(part)]

    def relations(self) -> list[tuple[str, str, str]]:
        """What every query keeps to: its kind, its words, and whether it was learned or given."""
        names = [spell_name(feature.name) for feature in self.free.features]
        return [
            *(("one-hot", str(group), "learned") for group in self.groups),
            *(("derived", str(one), "given" if one.declared else "learned") for one in self.derived),
            *(("inequality", f"{names[i]} <= {names[j]}", "learned") for i, j in self.inequalities),
            *(("exclusion", one.text, "learned") for one in self.exclusions.exclusions),
            *([("feasible", "the function passed as feasible=", "given")] if self.feasible else []),
        ]

    def including(self, new: Any) -> tuple[Self, Ints, pd.Index]:
        space = copy(self)
        space.table, records, index = self.table.including(new)
        space.free = space.table
        homes = records
        if self.free is not self.table:
            space.free, homes, _ = self.free.including(self._free_frame(Cells(space.table.frame(records))))
        space.exclusions = ExclusionTable(
            self.exclusions.binnings, self.exclusions.exclusions, space.free.features
        )
        space.records = np.concatenate([self.records, records])
        space.homes = np.concatenate([self.homes, homes])
        origins = np.arange(len(self.homes), len(space.homes), dtype=np.int32)
        return space, np.column_stack([homes, origins]), index

    def with_values(self, values: Mapping[int, pd.Series]) -> tuple[Self, dict[int, Ints]]:
        """A space in which the free columns at some places can also take new ``values``, and the codes of those."""
        space = copy(self)
        space.free, codes = self.free.with_values(values)
        space.table = space.free
        if self.free is not self.table:
            places = {j: self.members(self.parts[j])[0] for j in values}
            added = {places[j]: space.free.features[j].values for j in values}
            space.table, in_table = self.table.with_values(added)
            space._patterns = [
                in_table[places[j]][:, None] if j in values else own for j, own in enumerate(self._patterns)
            ]
        space.exclusions = ExclusionTable(
            self.exclusions.binnings, self.exclusions.exclusions, space.free.features
        )
        return space, codes

    def table_codes(self, rows: Ints) -> Ints:
        """The rows in the codes of the data's own columns, with the derived ones still the origin's."""
        if self.free is self.table:
            return rows[:, :-1]
        codes = self.records[rows[:, -1]]
        moved = rows[:, :-1] != self.homes[rows[:, -1]]
        for j, (part, patterns) in enumerate(zip(self.parts, self._patterns)):
            at = np.flatnonzero(moved[:, j])
            codes[at[:, None], self.members(part)] = patterns[rows[at, j]]
        return codes

    def _build(self, rows: Ints) -> tuple[pd.DataFrame, Mask]:
        """The rows as a frame, and where their derived columns are within the data's range."""
        frame = self.table.frame(codes := self.table_codes(rows))
        moved = dict(zip(self.places, (codes != self.records[rows[:, -1]]).T)) if self.derived else {}
        return frame, recompute(self.derived, frame, moved)

    def frame(self, rows: Ints) -> pd.DataFrame:
        return self._build(rows)[0]

    def keys(self, rows: Ints) -> Keys:
        """A row's origin matters only through the derived columns that it leaves as they were."""
        codes = self.table_codes(rows).astype(np.int64)
        if self.derived:
            frame = self.frame(rows)
            for place in (self.places[one.column] for one in self.derived):
                codes[:, place] = pd.util.hash_pandas_object(frame.iloc[:, place], index=False).astype(
                    np.int64
                )
        return row_keys(codes)

    def is_feasible(self, frame: pd.DataFrame) -> Mask:
        """Which rows of a frame the user's ``feasible`` allows."""
        if self.feasible is None:
            return np.ones(len(frame), dtype=bool)
        verdict = call_on_rows("feasible", self.feasible, frame)
        if pd.api.types.infer_dtype(verdict) != "boolean":
            raise EERMError(f"feasible must give True or False for each row; got dtype {verdict.dtype}.")
        return verdict.to_numpy(dtype=bool, na_value=False)

    def possible(self, rows: Ints) -> Mask:
        homes = self.homes[rows[:, -1]]
        possible = np.ones(len(rows), dtype=bool)
        if self.derived or self.feasible:
            frame, possible = self._build(rows)
        if self.feasible:
            possible &= self.is_feasible(frame)
        for i, j in self.inequalities:
            possible &= ~exceeds(self.free.features, i, j, rows) | exceeds(self.free.features, i, j, homes)
        return possible | (rows[:, :-1] == homes).all(axis=1)

    def copies(self, sources: Ints, donors: Ints, rng: np.random.Generator) -> Ints:
        copies = sources.copy()
        left = np.arange(len(sources))
        for _ in range(ATTEMPTS):
            drawn = sources[left]
            drawn[:, :-1] = self.free.copies(drawn[:, :-1], donors[:, :-1], rng)
            drawn = self.exclusions.undo(drawn, sources[left])
            possible = self.possible(drawn)
            copies[left[possible]] = drawn[possible]
            left = left[~possible]
            if not len(left):
                break
        return copies

    def conditions(self, cells: Cells, targets: Floats) -> list[Condition]:
        return self.table.conditions(cells, targets)
