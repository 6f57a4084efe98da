"""The moves from a row of a table: give its free columns round values, or levels that many rows have."""

from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from eermstat.inputs.levels import plain_scalar
from eermstat.rules.blackbox.one_hot import OneHot
from eermstat.rules.blackbox.table_space import Feature
from eermstat.rules.language.cells import Cells, Floats, Ints, Mask
from eermstat.rules.language.conditions import OPPOSITE, Condition, Levels, Missing, Threshold, upper_bound
from eermstat.rules.language.spelling import spell_cell
from eermstat.rules.local.limits import TableLimits
from eermstat.rules.local.moves import Change, Moves, spaced

SCAN = 12  # values of each number that are tried one at a time
SCANNED_LEVELS = 30
# The share of a column's coarse values by which a number may be off, and the advice still hold.
CUSHION = 0.05
NUDGES = 2  # pairs of opposite directions in which all numbers are put off at once
NO_REASON = 2.0  # how many times as much it costs to change a column that is none of the row's reasons


class Guidance(NamedTuple):
    """For each free column: whether it is among a row's ``reasons``, and which way helps (1, -1, or 0 if unclear).

    ``own_way`` is what the row's reasons say, and ``usual_way`` what holds for most rows.
    """

    reasons: Mask
    own_way: Floats
    usual_way: Floats


def _separators(feature: Feature, old: int, new: int) -> tuple[Condition, Condition]:
    """A condition that only the ``new`` value meets, and one that only the ``old`` one does."""
    name = feature.name
    was, now = feature.numbers[[old, new]]
    lost = Missing(name) if pd.isna(feature.value(old)) else Levels(name, (feature.value(old),))
    if not feature.graded:
        return Levels(name, (feature.value(new),)), lost
    bound = (
        upper_bound(name, Cells(feature.values[:2].to_frame(name)))
        if feature.dated
        else Threshold(name, "<", 0)
    )
    gained = bound.but(op="<=" if now < was else ">=", value=now)
    return gained, lost if np.isnan(was) else gained.but(op=OPPOSITE[gained.op])


class TableMoves(Moves):
    """With ``guidance``, changes go to coarse values and the way that helps. Without, to any fine value."""

    def __init__(self, limits: TableLimits, row: Ints, guidance: Guidance | None) -> None:
        self.limits = limits
        self.space = limits.space
        self.row = row
        self.numbers = limits.graded
        self.guidance = guidance
        self.costs = limits.costs
        self._own = limits.numbers[self._flat(row)]
        if guidance is None:
            self._keep_to([], coarse=False)
        else:
            self.costs = limits.costs * np.append(np.where(guidance.reasons, 1, NO_REASON), 1)
            self._keep_to([guidance.own_way, guidance.usual_way], coarse=True)

    def _keep_to(self, ways: Sequence[Floats], coarse: bool) -> None:
        """Set how far each column must move at least, to rise or to fall. A way that the user names prevails."""
        limits = self.limits
        self._grid = limits.coarse if coarse else limits.fine
        unguided = ~(limits.may_rise & limits.may_fall) | ~np.isfinite(self._own)
        self._may_rise = limits.may_rise & (unguided | np.all([way >= 0 for way in ways], axis=0))
        self._may_fall = limits.may_fall & (unguided | np.all([way <= 0 for way in ways], axis=0))
        self._next_above = self._own.copy()
        self._next_below = self._own.copy()
        for j in self.numbers if coarse else ():  # a change within the cushion would be a token
            codes = limits.shifted(self.row[[j, j]], j, np.array([1, -1]), CUSHION)
            self._next_above[j], self._next_below[j] = limits.lines[j][codes]

    def relaxed(self) -> Self:
        moves = copy(self)
        moves._keep_to([] if self.guidance is None else [self.guidance.own_way], coarse=False)
        return moves

    def _flat(self, rows: Ints) -> Ints:
        return rows[..., :-1] + self.limits.offsets

    def redrawn(self, n: int, rng: np.random.Generator) -> Ints:
        picks = rng.integers(len(self.space.rows), size=(n, len(self.row)))
        drawn = np.take_along_axis(self.space.rows, picks, axis=0)
        stand_ins = self._grid.stand_ins[self._flat(drawn)]
        drawn[:, :-1] = np.where(stand_ins >= 0, stand_ins, drawn[:, :-1])
        return drawn

    def singles(self, telling: Sequence[Condition]) -> Ints:
        scans = [
            spaced(codes, SCAN if j in self.numbers else SCANNED_LEVELS)
            for j, codes in enumerate(self._grid.values)
        ]
        cells = np.repeat(np.arange(len(scans)), [len(scan) for scan in scans])
        changed = np.tile(self.row, (len(cells), 1))
        changed[np.arange(len(cells)), cells] = np.concatenate(scans)
        return changed

    def possible(self, others: Ints) -> Ints:
        others = others.copy()
        others[:, -1] = self.row[-1]
        exclusions = self.space.exclusions
        return exclusions.undo(exclusions.follow(others, self.row, self._grid.values), self.row)

    def permitted(self, others: Ints) -> Ints:
        codes = self._grid.stand_ins[self._flat(others)]
        new = self.limits.numbers[codes.clip(min=0) + self.limits.offsets]
        unordered = np.isnan(new - self._own) & self._may_rise & self._may_fall
        rises = self._may_rise & (new > self._own) & (new >= self._next_above)
        falls = self._may_fall & (new < self._own) & (new <= self._next_below)
        allowed = (others != self.row)[:, :-1] & (codes >= 0) & (unordered | rises | falls)
        kept = np.tile(self.row, (len(others), 1))
        kept[:, :-1] = np.where(allowed, codes, self.row[:-1])
        kept = self.space.exclusions.undo(kept, self.row)
        if self.limits.indirect:
            kept[~self.limits.keeps_indirect(self.row, kept)] = self.row
        return kept

    def gaps(self, first: Ints, second: Ints) -> Floats:
        gaps = (first != second).astype(float)
        apart = np.abs(self.limits.places[self._flat(first)] - self.limits.places[self._flat(second)])
        gaps[:, :-1] = np.where(np.isnan(apart), gaps[:, :-1], apart)
        gaps[:, -1] = 0
        return gaps

    def nearer(self, other: Ints, cell: int) -> tuple[Ints, Ints]:
        line = self.limits.lines[cell]
        old, new = line[[self.row[cell], other[cell]]]
        codes = self._grid.values[cell][:: 1 if old < new else -1]
        steps = (line[codes] - old) / (new - old) if np.isfinite(old) else np.zeros(len(codes))
        return codes[(steps > 0) & (steps < 1)], codes[(steps > -1) & (steps < 0)][::-1]

    def further(self, other: Ints, cell: int, sign: int) -> Ints:
        line = self.limits.lines[cell]
        new = line[other[cell]]
        if sign * (new - self._own[cell]) < 0:
            return other[:0]
        coarse = self.limits.coarse.values[cell]
        last = self.limits.fine.values[cell][::sign][-1:]
        codes = np.append(coarse[::sign], last[last != coarse[::sign][-1:]])
        return codes[sign * (line[codes] - new) > 0]

    def inside(self, lows: Ints, highs: Ints, n: int, rng: np.random.Generator) -> Ints:
        rows = np.tile(lows, (n, 1))
        for cell in np.flatnonzero(lows != highs).tolist():
            line = self.limits.lines[cell]
            drawn = rng.uniform(line[lows[cell]], line[highs[cell]], n)
            fine = self.limits.fine.values[cell]
            rows[:, cell] = fine[np.searchsorted(line[fine], drawn)]
        return rows

    def near_misses(self, others: Ints) -> Ints:
        """In the first two versions the changed numbers fall short, and go too far. In the rest all numbers are off."""
        signs = np.random.default_rng(0).choice([-1, 1], (NUDGES, len(self.numbers)))
        misses = np.tile(others, (2 + 2 * NUDGES, 1, 1))
        for cell, nudges in zip(self.numbers, np.concatenate([signs, -signs]).T):
            codes = others[:, cell]
            onward = np.where(self.limits.lines[cell][codes] < self._own[cell], -1, 1) * (
                codes != self.row[cell]
            )
            ways = np.vstack([-onward, onward, np.broadcast_to(nudges[:, None], (len(nudges), len(codes)))])
            misses[:, :, cell] = self.limits.shifted(codes, cell, ways, CUSHION)
        homes = np.tile(others, (len(misses), 1))
        return self.space.exclusions.undo(np.concatenate(misses), homes).reshape(misses.shape)

    def _dummies(self, group: OneHot, other: Ints) -> tuple[Condition, Condition]:
        """`_separators` for a one-hot group, in the data's own columns: the dummies that go on and off."""
        members = self.space.members(group)
        old, new = self.space.table_codes(np.vstack([self.row, other]))[:, members]
        changed = [(self.space.table.features[j], a, b) for j, a, b in zip(members, old, new) if a != b]
        changed.sort(key=lambda change: change[0].numbers[change[2]])
        return _separators(*changed[-1])[0], _separators(*changed[0])[1]

    def changes(self, other: Ints) -> list[Change]:
        changes = []
        for j in np.flatnonzero(other != self.row):
            part = self.space.parts[j]
            feature = self.limits.features[j]
            if isinstance(part, OneHot):
                conditions = self._dummies(part, other)
            else:
                conditions = _separators(feature, self.row[j], other[j])
            changes.append(
                Change(feature.name, feature.value(self.row[j]), feature.value(other[j]), "", *conditions)
            )
        return changes

    def ranges(self, other: Ints, lows: Ints, highs: Ints) -> dict[str, tuple[Any, Any]]:
        found = {}
        for j in (j for j in self.numbers if other[j] != self.row[j]):
            feature = self.limits.features[j]
            extremes = self.limits.targets[j].fine[[0, -1]]
            low, high = (
                None if end == extreme != other[j] else feature.value(end)
                for end, extreme in zip((lows[j], highs[j]), extremes)
            )
            found[feature.name] = low, high
        return found

    def consequences(self, before: pd.DataFrame, after: pd.DataFrame) -> dict[str, tuple[Any, Any]]:
        places = {one.column: self.space.places[one.column] for one in self.space.derived}
        pairs = {name: (before.iat[0, j], after.iat[0, j]) for name, j in places.items()}
        return {
            name: (plain_scalar(old), plain_scalar(new))
            for name, (old, new) in pairs.items()
            if spell_cell(old) != spell_cell(new)
        }

    def example(self, other: Ints, frame: pd.DataFrame) -> Any:
        return frame

    def regressors(self, others: Ints) -> tuple[list[str], Floats]:
        """A number counts in standard deviations; a level counts 1 where it is the row's own."""
        features = self.limits.features
        slope = np.array([feature.numeric for feature in features]) & np.isfinite(self._own)
        scales = np.array([feature.scale for feature in features])
        steps = (self.limits.numbers[self._flat(others)] - np.where(slope, self._own, 0)) / scales
        steps[~np.isfinite(steps)] = 0
        return self.limits.names, np.where(slope, steps, (others == self.row)[:, :-1])
