"""What advice may do to the rows of a table: the user's limits, and the round values that lie within them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError, EERMError
from eermstat.inputs.arguments import number
from eermstat.inputs.levels import plain_scalar
from eermstat.rules.blackbox.one_hot import dummies_of
from eermstat.rules.blackbox.possible_space import PossibleSpace
from eermstat.rules.blackbox.table_space import Feature
from eermstat.rules.language.cells import Cells, Floats, Ints, Mask
from eermstat.rules.language.dates import seconds_of
from eermstat.rules.language.typos import check_labels
from eermstat.rules.local.moves import Freedom
from eermstat.rules.local.round_values import RoundValues

SPREAD = 3  # numbers that are this many standard deviations apart differ as much as two levels do

Allows = Callable[[float, Floats], Mask]  # whether a column may go from its old value to each new one


def _nearest_places(ascending: Floats, numbers: Floats) -> Ints:
    """For each number, the place of the nearest among some ascending values."""
    return np.searchsorted(ascending[:-1] / 2 + ascending[1:] / 2, numbers)


def _bounds(name: str, given: Any, feature: Feature) -> tuple[float, float]:
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise EERMError(f"ranges[{name!r}] must be (low, high), with None for no bound; got {given!r}.")
    read = seconds_of if feature.dated else partial(number, finite=False)
    ends = zip(given, (-np.inf, np.inf))
    low, high = (default if end is None else read(f"ranges[{name!r}]", end) for end, default in ends)
    if low > high:
        raise EERMError(f"ranges[{name!r}] must be (low, high), but {given[0]} is above {given[1]}.")
    return low, high


def _within(feature: Feature, targets: RoundValues, given: Any) -> tuple[Ints, Ints]:
    """The fine and the coarse values in the range ``given``. A level that the user lists may be a rare one."""
    if not feature.graded:
        levels = [plain_scalar(level) for level in (given if pd.api.types.is_list_like(given) else [given])]
        check_labels(levels, feature.values, f"the levels of {feature.name!r}", strict=True)
        listed = np.flatnonzero(Cells(feature.values.to_frame("level")).among("level", levels))
        listed = listed[np.argsort(feature.numbers[listed], kind="stable")]
        return listed, listed
    low, high = _bounds(feature.name, given, feature)
    numbers = feature.numbers[targets.fine]
    fine = targets.fine[(low <= numbers) & (numbers <= high)]
    if not len(fine):
        raise DataError(
            f"no value of {feature.name!r} that advice could name lies in {given!r}. It names round values within "
            "the data's range."
        )
    bounds = fine[[0, -1]][np.isfinite([low, high])]
    return fine, fine[np.isin(fine, [*targets.coarse, *bounds])]


def _between(low: float, high: float, old: float, new: Floats) -> Mask:
    return (low <= new) & (new <= high)


def _towards(sign: int, old: float, new: Floats) -> Mask:
    return sign * (new - old) > 0


class Grid:
    """The ``values`` that each free column may be given, and for any value the one that stands in for it.

    ``stand_ins`` is flat, like the arrays of `TableLimits`, and has -1 where there is none.
    """

    def __init__(self, values: Sequence[Ints], numbers: Sequence[Floats], graded: Sequence[int]) -> None:
        self.values = values
        stand_ins = []
        for j, (codes, line) in enumerate(zip(values, numbers)):
            own = np.full(len(line), -1)
            own[codes] = codes
            if j in graded and len(codes):
                finite = np.isfinite(line)
                own[finite] = codes[_nearest_places(line[codes], line[finite])]
            stand_ins.append(own)
        self.stand_ins = np.concatenate(stand_ins)


class TableLimits:
    """The user's `Freedom`, checked and laid out as arrays once for all the rows that are explained.

    A value's place in the flat arrays is its code plus its column's offset. Limits on a column that is not
    free, such as a ratio, cannot be put that way: they are kept ``indirect``, and checked on whole rows.
    """

    def __init__(self, space: PossibleSpace, targets: Sequence[RoundValues], freedom: Freedom) -> None:
        self.space = space
        self.targets = targets
        self.features = space.free.features
        self.names = [feature.name for feature in self.features]
        self.graded = [j for j, feature in enumerate(self.features) if feature.graded]
        self.offsets = np.cumsum([0, *(len(feature.values) for feature in self.features[:-1])])
        self.lines = [feature.numbers.copy() for feature in self.features]  # each value's place in the order
        for line, own in zip(self.lines, targets):
            line[own.special] = np.nan
        self.numbers = np.concatenate(self.lines)
        self.places = np.concatenate([self._places(j) for j in range(len(self.features))])
        self.indirect: list[tuple[str, Allows | None]] = []
        self.costs = np.ones(len(self.features) + 1)
        self.may_rise = np.ones(len(self.features), dtype=bool)
        self.may_fall = np.ones(len(self.features), dtype=bool)

        values = [(own.fine, own.coarse) for own in targets]
        for name, given in freedom.ranges.items():
            if (j := self._place(name, members=False)) is not None:
                values[j] = _within(self.features[j], targets[j], given)
            else:
                ends = _bounds(name, given, space.table.features[space.places[name]])
                self.indirect.append((name, partial(_between, *ends)))
        for name in freedom.increasing:
            self._one_way(name, 1)
        for name in freedom.decreasing:
            self._one_way(name, -1)
        for name in freedom.immutable:
            if (j := self._place(name)) is None:
                self.indirect.append((name, None))
            else:
                values[j] = (targets[j].fine[:0],) * 2
        for name, cost in freedom.costs.items():
            if (j := self._place(name)) is None:
                (derived,) = (one for one in space.derived if one.column == name)
                raise EERMError(
                    f"costs names {name!r}, but {derived}; give costs to the columns that it reads."
                )
            self.costs[j] = cost
        self.fine, self.coarse = (Grid(codes, self.lines, self.graded) for codes in zip(*values))

    def _places(self, j: int) -> Floats:
        """Each value as a point on a line on which two levels are 1 apart, or NaN if it has no such place."""
        feature = self.features[j]
        line = np.where(np.isfinite(self.lines[j]), self.lines[j], np.nan)
        if not feature.graded:
            return line / (len(feature.ascending) if len(feature.ascending) > 2 else np.nan)
        scale = np.nanstd(line[self.space.rows[:, j]]) if len(self.targets[j].special) else feature.scale
        return line / (SPREAD * scale)

    def _one_way(self, name: str, sign: int) -> None:
        if (j := self._place(name, members=False)) is None:
            self.indirect.append((name, partial(_towards, sign)))
        elif np.isnan(self.features[j].numbers).all():
            raise DataError(f"column {name!r} has no order to move along; make it an ordered category.")
        else:
            (self.may_fall if sign > 0 else self.may_rise)[j] = False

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
        cells.column(name)  # raises if there is no such column
        return None

    def keeps_indirect(self, row: Ints, others: Ints) -> Mask:
        """Which versions of a row keep to the limits on columns that are not free."""
        cells = Cells(self.space.frame(np.vstack([row, others])))
        keeps = np.ones(len(others), dtype=bool)
        for name, allows in self.indirect:
            codes = cells.codes(name)[0]
            same = codes[1:] == codes[0]
            keeps &= (
                same if allows is None else same | allows(cells.numbers(name)[0], cells.numbers(name)[1:])
            )
        return keeps

    def shifted(self, codes: Ints, j: int, signs: Ints | int, share: float) -> Ints:
        """Values of a column, moved up or down by a ``share`` of its coarse values, whatever the user's limits.

        A gap or a special code stays as it is.
        """
        coarse = self.targets[j].coarse
        steps = round(share * len(coarse))
        if not steps:
            return codes
        line = self.lines[j]
        places = (_nearest_places(line[coarse], line[codes]) + signs * steps).clip(0, len(coarse) - 1)
        moved = signs * (line[coarse[places]] - line[codes]) > 0
        return np.where(moved, coarse[places], codes)
