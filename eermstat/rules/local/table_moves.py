"""The moves from a row of a table: give its free columns other values that the data has."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError, EERMError
from eermstat.inputs.arguments import number
from eermstat.inputs.levels import plain_scalar
from eermstat.rules.blackbox.one_hot import OneHot, dummies_of
from eermstat.rules.blackbox.possible_space import PossibleSpace
from eermstat.rules.blackbox.table_space import Feature
from eermstat.rules.language.cells import Cells, Floats, Ints, Mask
from eermstat.rules.language.conditions import Condition, Levels, Missing, Threshold, upper_bound
from eermstat.rules.language.dates import seconds_of
from eermstat.rules.language.rounding import roundest
from eermstat.rules.language.spelling import spell_cell, spell_name
from eermstat.rules.language.typos import check_labels
from eermstat.rules.local.moves import Change, Freedom, Moves

SCAN = 10  # values of each column that are tried one at a time
SPREAD = 3  # numbers that are this many standard deviations apart differ as much as two levels do
CUSHION = 0.5  # in standard deviations: how far a number may be off, under advice with a margin
NUDGES = 2  # pairs of opposite directions in which that is tried
NEGATION = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


def _scan(feature: Feature, codes: Ints) -> Ints:
    """Values that span the column, or its most common levels."""
    if not feature.numeric or len(feature.ascending) <= SCAN:
        return np.argsort(-np.bincount(codes), kind="stable")[: 3 * SCAN]
    by_rows = codes[np.argsort(feature.numbers[codes])][np.linspace(0, len(codes) - 1, SCAN).astype(int)]
    by_values = feature.ascending[np.linspace(0, len(feature.ascending) - 1, SCAN // 2).astype(int)]
    return np.union1d(by_rows, by_values)


def _places(feature: Feature) -> Floats:
    """Each value as a point on a line on which two levels are 1 apart, or NaN if it has no such place."""
    if len(feature.ascending) <= 2 and not feature.graded:
        return np.full(len(feature.values), np.nan)
    unit = SPREAD * feature.scale if feature.numeric else len(feature.ascending)
    return np.where(np.isfinite(feature.numbers), feature.numbers / unit, np.nan)


def _bounds(name: str, given: Any, feature: Feature) -> tuple[float, float]:
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise EERMError(f"ranges[{name!r}] must be (low, high), with None for no bound; got {given!r}.")
    read = seconds_of if feature.dated else partial(number, finite=False)
    ends = zip(given, (-np.inf, np.inf))
    low, high = (default if end is None else read(f"ranges[{name!r}]", end) for end, default in ends)
    if low > high:
        raise EERMError(f"ranges[{name!r}] must be (low, high), but {given[0]} is above {given[1]}.")
    return low, high


def _within(feature: Feature, given: Any) -> Ints:
    """For each value: itself if it is in the range ``given``, else the nearest number that is, or -1."""
    codes = np.arange(len(feature.values))
    if not feature.graded:
        levels = [plain_scalar(level) for level in (given if pd.api.types.is_list_like(given) else [given])]
        check_labels(levels, feature.values, f"the levels of {feature.name!r}", strict=True)
        return np.where(Cells(feature.values.to_frame("level")).among("level", levels), codes, -1)
    (low, high), numbers = _bounds(feature.name, given, feature), feature.numbers
    inside = feature.ascending[(low <= numbers[feature.ascending]) & (numbers[feature.ascending] <= high)]
    if not len(inside):
        raise DataError(
            f"no value of {feature.name!r} in the data lies in {given!r}, and advice uses no other."
        )
    return np.where(numbers < low, inside[0], np.where(numbers > high, inside[-1], codes))


def _separators(feature: Feature, old: int, new: int) -> tuple[Condition, Condition]:
    """A condition that only the ``new`` value meets, and one that only the ``old`` one does."""
    name, (was, now) = feature.name, feature.numbers[[old, new]]
    lost = Missing(name) if pd.isna(feature.value(old)) else Levels(name, (feature.value(old),))
    if not feature.graded:
        return Levels(name, (feature.value(new),)), lost
    sign = -1.0 if now < was else 1.0
    passed = sign * np.append(feature.numbers[feature.ascending], was)
    passed = passed[np.isfinite(passed) & (passed < sign * now)]
    nearest = passed.max() if len(passed) else sign * now
    if feature.dated:
        before = upper_bound(name, Cells(feature.values.to_frame(name))).between(
            *sorted([sign * nearest, now])
        )
        after = before.but(op=">=")
        return (before, after) if sign < 0 else (after, lost if np.isnan(was) else before)
    value = roundest(nearest, sign * now)
    op = (">" if sign > 0 else "<") + ("" if value == nearest != sign * now else "=")
    gained = Threshold(name, op, sign * value)
    return gained, lost if np.isnan(was) else gained.but(op=NEGATION[op])


class TableLimits:
    """The user's `Freedom`, checked and laid out as arrays once for all the rows that are explained.

    A value's place in the flat arrays is its code plus its column's offset. Limits on a column that is not
    free, such as a ratio, cannot be put that way: they are kept ``indirect``, and checked on whole rows.
    """

    def __init__(self, space: PossibleSpace, freedom: Freedom) -> None:
        self.space, self.features = space, space.free.features
        self.names = [feature.name for feature in self.features]
        self.offsets = np.cumsum([0, *(len(feature.values) for feature in self.features[:-1])])
        self.numbers = np.concatenate([feature.numbers for feature in self.features])
        self.places = np.concatenate([_places(feature) for feature in self.features])
        scans = [_scan(feature, codes) for feature, codes in zip(self.features, space.rows.T)]
        self.scan = np.repeat(np.arange(len(scans)), [len(scan) for scan in scans]), np.concatenate(scans)
        self.graded = [j for j, feature in enumerate(self.features) if feature.graded]
        signs = np.random.default_rng(0).choice([-1, 1], (NUDGES, len(self.graded)))
        self.nudges = np.concatenate([0 * signs[:1], signs, -signs])
        self.indirect: list[tuple[str, Any]] = []
        self.costs, self.signs = np.ones(len(self.features) + 1), np.zeros(len(self.features))

        allowed = [np.arange(len(feature.values)) for feature in self.features]
        for name, given in freedom.ranges.items():
            if (j := self._place(name, members=False)) is not None:
                allowed[j] = _within(self.features[j], given)
            else:
                low, high = _bounds(name, given, space.table.features[space.places[name]])
                self.indirect.append(
                    (name, lambda old, new, low=low, high=high: (low <= new) & (new <= high))
                )
        for names, sign in ((freedom.increasing, 1), (freedom.decreasing, -1)):
            for name in names:
                if (j := self._place(name, members=False)) is None:
                    self.indirect.append((name, lambda old, new, sign=sign: sign * (new - old) > 0))
                elif np.isnan(self.features[j].numbers).all():
                    raise DataError(
                        f"column {name!r} has no order to move along; make it an ordered category."
                    )
                elif self.signs[j] == -sign:
                    allowed[j][:] = -1
                else:
                    self.signs[j] = sign
        for name in freedom.immutable:
            if (j := self._place(name)) is None:
                self.indirect.append((name, None))
            else:
                allowed[j][:] = -1
        for name, cost in freedom.costs.items():
            if (j := self._place(name)) is None:
                (derived,) = (one for one in space.derived if one.column == name)
                raise EERMError(
                    f"costs names {name!r}, but {derived}; give costs to the columns that it reads."
                )
            self.costs[j] = cost
        for codes, feature in zip(allowed, self.features):
            codes[
                feature.values.isna().to_numpy() | np.isinf(feature.numbers)
            ] = -1  # nobody can be told to do that
        self.allowed = np.concatenate(allowed)

    def _place(self, name: str, members: bool = True) -> int | None:
        """The free column of this name, or None for another column. With ``members``, a dummy means its group."""
        if name in self.names:
            return self.names.index(name)
        groups = [group for group in self.space.groups if group.answers_to(name)]
        if len(groups) == 1 and (members or name not in self.space.places):
            return self.names.index(groups[0].name)
        cells = Cells(self.space.data)
        dummies = dummies_of(name, cells) if members and name not in self.space.places else []
        if len(dummies) == 1 and dummies[0] in self.names:
            return self.names.index(dummies[0])
        cells.column(name)
        return None


class TableMoves(Moves):
    def __init__(self, limits: TableLimits, row: Ints) -> None:
        self.limits, self.space, self.row, self.costs = limits, limits.space, row, limits.costs
        self.numbers = limits.graded

    def _flat(self, rows: Ints) -> Ints:
        return rows[..., :-1] + self.limits.offsets

    def redrawn(self, n: int, rng: np.random.Generator) -> Ints:
        picks = rng.integers(len(self.space.rows), size=(n, len(self.row)))
        return np.take_along_axis(self.space.rows, picks, axis=0)

    def singles(self, telling: Sequence[Condition]) -> Ints:
        cells, codes = self.limits.scan
        changed = np.tile(self.row, (len(cells), 1))
        changed[np.arange(len(cells)), cells] = codes
        return changed

    def possible(self, others: Ints) -> Ints:
        others = others.copy()
        others[:, -1] = self.row[-1]
        return self.space.exclusions.undo(self.space.exclusions.follow(others, self.row), self.row)

    def permitted(self, others: Ints) -> Ints:
        limits, kept = self.limits, others.copy()
        codes = limits.allowed[self._flat(others)]
        steps = limits.numbers[codes.clip(min=0) + limits.offsets] - limits.numbers[self._flat(self.row)]
        allowed = (
            (others != self.row)[:, :-1] & (codes >= 0) & ((limits.signs == 0) | (limits.signs * steps > 0))
        )
        kept[:, :-1], kept[:, -1] = np.where(allowed, codes, self.row[:-1]), self.row[-1]
        kept = self.space.exclusions.undo(kept, self.row)
        if limits.indirect:
            kept[~self._keeps_indirect(kept)] = self.row
        return kept

    def _keeps_indirect(self, others: Ints) -> Mask:
        cells, keeps = (
            Cells(self.space.frame(np.vstack([self.row, others]))),
            np.ones(len(others), dtype=bool),
        )
        for name, allows in self.limits.indirect:
            codes = cells.codes(name)[0]
            same = codes[1:] == codes[0]
            keeps &= (
                same if allows is None else same | allows(cells.numbers(name)[0], cells.numbers(name)[1:])
            )
        return keeps

    def gaps(self, first: Ints, second: Ints) -> Floats:
        gaps = (first != second).astype(float)
        apart = np.abs(self.limits.places[self._flat(first)] - self.limits.places[self._flat(second)])
        gaps[:, :-1], gaps[:, -1] = np.where(np.isnan(apart), gaps[:, :-1], apart), 0
        return gaps

    def nearer(self, other: Ints, cell: int) -> tuple[Ints, Ints]:
        feature = self.limits.features[cell]
        old, new = feature.numbers[[self.row[cell], other[cell]]]
        codes = feature.ascending if old < new else feature.ascending[::-1]
        steps = (feature.numbers[codes] - old) / (new - old) if np.isfinite(old) else np.zeros(len(codes))
        return codes[(steps > 0) & (steps < 1)], codes[(steps > -1) & (steps < 0)][::-1]

    def _shifted(self, codes: Ints, cell: int, signs: Floats) -> Ints:
        """The furthest values within `CUSHION` of these, upward or downward."""
        feature = self.limits.features[cell]
        values, goal = (
            feature.numbers[feature.ascending],
            feature.numbers[codes] + signs * CUSHION * feature.scale,
        )
        places = np.where(
            signs < 0, np.searchsorted(values, goal), np.searchsorted(values, goal, "right") - 1
        )
        return np.where(np.isfinite(goal), feature.ascending[places.clip(0, len(values) - 1)], codes)

    def near_misses(self, others: Ints) -> Ints:
        """Each changed number falls short, and in all but the first version each other number is off too.

        A change of which nothing is then left counts as none. Or else a token change would spare its number the test.
        """
        misses = np.tile(others, (len(self.limits.nudges), 1, 1))
        for cell, nudges in zip(self.numbers, self.limits.nudges.T):
            numbers, own = self.limits.features[cell].numbers, self.row[cell]
            back = np.nan_to_num(np.sign(numbers[own] - numbers[others[:, cell]]))
            short = self._shifted(others[:, cell], cell, back)
            idle = (others[:, cell] == own) | (back != 0) & (back * (numbers[short] - numbers[own]) >= 0)
            start, signs = np.where(idle, own, others[:, cell]), np.where(idle, nudges[:, None], back)
            misses[:, :, cell] = np.where(signs == 0, start, self._shifted(start, cell, signs))
        return np.array([self.space.exclusions.undo(version, others) for version in misses])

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
            part, feature = self.space.parts[j], self.limits.features[j]
            old, new = feature.value(self.row[j]), feature.value(other[j])
            words = f"{spell_name(feature.name)} from {spell_cell(old)} to {spell_cell(new)}"
            if isinstance(part, OneHot):
                conditions = self._dummies(part, other)
            else:
                conditions = _separators(feature, self.row[j], other[j])
            changes.append(Change(feature.name, old, new, words, *conditions))
        return changes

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
        features, own = self.limits.features, self.limits.numbers[self._flat(self.row)]
        slope = np.array([feature.numeric for feature in features]) & np.isfinite(own)
        scales = np.array([feature.scale for feature in features])
        steps = (self.limits.numbers[self._flat(others)] - np.where(slope, own, 0)) / scales
        steps[~np.isfinite(steps)] = 0
        return self.limits.names, np.where(slope, steps, (others == self.row)[:, :-1])
