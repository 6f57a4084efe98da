"""The values that advice may ask for: round ones, which are nobody's own, and never a code such as -999.

Each column has *fine* values, with three significant digits, and among them a few dozen *coarse* ones, which are
rounder still and lie closest where the rows are. A column with few values keeps those that several rows share.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pandas as pd

from eermstat.rules.blackbox.derived import Rounded
from eermstat.rules.blackbox.possible_space import PossibleSpace
from eermstat.rules.blackbox.table_space import Feature
from eermstat.rules.language.cells import Floats, Ints, Mask
from eermstat.rules.language.conditions import Condition, Threshold
from eermstat.rules.language.dates import roundest_time
from eermstat.rules.language.rounding import roundest, significant

SHARED = 3  # rows that must hold a level, or a value that is not round, before advice names it
FEW_VALUES = 24  # a column with no more has no values between them
COARSE = 48  # values for a column
FEWEST_FINE = 20  # where three digits give fewer, as for years, more digits are used
MOST_TIMES = 2_000
SHORTEST_DAY = 23 * 3600  # in seconds
TIME_UNITS = ("D", "h", "min", "s", "ms")
NINES = re.compile(r"-?9+[0-9]|-?9")


def _are_codes(ends: Floats, rest: Floats) -> bool:
    """Whether values at one end of a column stand for something else, such as "never" or "not asked"."""
    gap = np.abs(ends[:, None] - rest[[0, -1]]).min()
    extent = rest[-1] - rest[0]
    if (ends % 1).any() or np.ptp(ends) > max(gap, 2):
        return False
    if ends.max() < 0 <= rest[0] and len(rest) > 2 * len(ends):
        return True
    nines = all(NINES.fullmatch(f"{end:.0f}") for end in ends)
    spacing = np.diff(rest)[[0, -1]].max()
    return bool(gap > 2 * spacing and nines or gap > max(extent / 2, 5 * spacing) and len(rest) > FEW_VALUES)


def special_codes(numbers: Floats, counts: Ints) -> Mask:
    """Which of a column's ascending values are codes: up to three at either end, in several rows, and set apart."""
    special = np.zeros(len(numbers), dtype=bool)
    for side in (1, -1):
        order = np.flatnonzero(~special)[::side]
        for n in range(min(3, len(order) - 3), 0, -1):
            ends = order[:n]
            if counts[ends].sum() >= SHARED and _are_codes(numbers[ends], np.sort(numbers[order[n:]])):
                special[ends] = True
                break
    return special


def _is_short(number: float) -> bool:
    return significant(number, 3) == number


def _power_of_ten(value: float) -> int:
    return math.floor(math.log10(value))


def _multiples(first: float, last: float, power: int) -> Floats:
    """The multiples of a power of ten in a range, each the float that its decimal digits spell."""
    whole = np.arange(math.floor(first / 10.0**power), math.ceil(last / 10.0**power) + 1, dtype=float)
    values = whole * 10.0**power if power >= 0 else whole / 10.0**-power
    return values[(first <= values) & (values <= last)]


def _fine_numbers(numbers: Floats) -> Floats:
    """Numbers of three digits within the range of the ascending ``numbers``, on the steps that those keep to."""
    low, high = numbers[[0, -1]]
    spread = float(np.ptp(np.quantile(numbers, [0.25, 0.75])))
    powers = range(_power_of_ten(spread) - 2, _power_of_ten(max(-low, high)) - 1)
    fine = [_multiples(max(low, -999 * 10.0**p), min(high, 999 * 10.0**p), p) for p in powers]
    values = np.unique(np.concatenate([[], *fine]))
    if len(values) < FEWEST_FINE:
        values = _multiples(low, high, _power_of_ten(high - low) - 2)
    decimals = Rounded.of(numbers).decimals
    if decimals is None or max(-low, high) * 10**decimals > 2**53:
        return values
    step = np.gcd.reduce(np.round(numbers * 10**decimals).astype(np.int64))
    return values[np.round(values * 10**decimals, 6) % step == 0]


def _fine_times(first: datetime, last: datetime, whole_days: bool) -> pd.Series:
    """Times on the coarsest unit that gives enough of them."""
    start, end = (pd.Timestamp(time).tz_localize(None) for time in (first, last))
    counts = {unit: (end - start) / pd.Timedelta(1, unit) for unit in TIME_UNITS}  # type: ignore[call-overload]
    unit = next((unit for unit, n in counts.items() if n >= FEWEST_FINE or whole_days), TIME_UNITS[-1])
    times = pd.date_range(start.ceil(unit), end, freq=f"{int(counts[unit] // MOST_TIMES) + 1}{unit}")
    if not isinstance(first, datetime):
        return pd.Series(times.date)
    return pd.Series(times.tz_localize(first.tzinfo, ambiguous="NaT", nonexistent="NaT").dropna())


def _fine_values(feature: Feature, codes: Ints, counts: Ints) -> pd.Series:
    """The fine values of a column of numbers or dates, whose ordinary values have these ascending ``codes``."""
    numbers = feature.numbers[codes]
    first = feature.value(codes[0])
    shared = counts >= SHARED
    if len(codes) < 2 or isinstance(first, pd.Period):
        return feature.values.iloc[codes]
    if len(codes) <= FEW_VALUES and counts[shared].sum() >= 0.9 * counts.sum():
        short = np.array([significant(number, 3) for number in numbers])
        own = feature.values.iloc[codes]
        if own.dtype == float:  # 3.2, stored in single precision and read in double
            own = own.mask(np.isclose(short, numbers, 1e-7, 0), short)
        return own[shared | (short == numbers)]
    if feature.dated:
        whole_days = np.diff(numbers).min() >= SHORTEST_DAY and not (np.diff(numbers) % 3600).any()
        return _fine_times(first, feature.value(codes[-1]), whole_days)
    fine = _fine_numbers(numbers)
    if isinstance(first, Decimal):
        return pd.Series([Decimal(str(number)) for number in fine])
    return pd.Series(fine if (fine % 1).any() or np.abs(numbers).max() >= 2**63 else fine.astype(np.int64))


def _coarse(fine: Floats, numbers: Floats, counts: Ints, dated: bool) -> Ints:
    """Places among the ``fine`` values: the roundest in each of some windows, even in rows and in length together."""
    if len(fine) <= COARSE // 2:
        return np.arange(len(fine))
    by_rows = np.interp(fine, numbers, counts.cumsum() / counts.sum())
    share = 2 * (by_rows - by_rows[0]) + (fine - fine[0]) / np.ptp(fine)
    starts = np.unique(np.searchsorted(share, np.linspace(0, share[-1], COARSE, endpoint=False)))
    choose = roundest_time if dated else roundest
    windows = [fine[start:end] for start, end in pairwise([*starts, len(fine)])]
    places = [np.abs(window - choose(*window[[0, -1]])).argmin() for window in windows]
    return (starts + places).astype(np.intp)


@dataclass(frozen=True)
class RoundValues:
    """Codes of one column's values. If the column has an order, ``fine`` and ``coarse`` ascend."""

    fine: Ints
    coarse: Ints
    special: Ints  # codes such as -999, which have no place in the order
    rare: Ints  # levels that so few rows hold that to name one is to name them


def with_round_values(space: PossibleSpace) -> tuple[PossibleSpace, list[RoundValues]]:
    """The space with codes for round values too, and the `RoundValues` of each free column."""
    counts = [np.bincount(codes) for codes in space.homes.T]
    ordinary = {}
    values = {}
    for j, feature in enumerate(space.free.features):
        if feature.graded:
            codes = feature.ascending
            ordinary[j] = codes[feature.dated | ~special_codes(feature.numbers[codes], counts[j][codes])]
            values[j] = _fine_values(feature, ordinary[j], counts[j][ordinary[j]])
    space, fine_codes = space.with_values(values)

    targets = []
    for j, feature in enumerate(space.free.features):
        if j in values:
            fine = fine_codes[j][np.unique(feature.numbers[fine_codes[j]], return_index=True)[1]]
            own = ordinary[j]
            coarse = fine[_coarse(feature.numbers[fine], feature.numbers[own], counts[j][own], feature.dated)]
            targets.append(RoundValues(fine, coarse, np.setdiff1d(feature.ascending, own), fine[:0]))
        else:
            levels = np.flatnonzero(feature.values.notna() & ~np.isinf(feature.numbers))
            levels = feature.ascending if len(feature.ascending) else levels
            shared = (counts[j][levels] >= SHARED) | (len(levels) <= 2)
            targets.append(RoundValues(levels[shared], levels[shared], levels[:0], levels[~shared]))
    return space, targets


def discreet(
    conditions: Sequence[Condition], features: Sequence[Feature], targets: Sequence[RoundValues]
) -> Mask:
    """Which conditions give nobody away: they name no rare level, and no number longer than advice would."""
    rare = {one.name: set(map(one.value, own.rare)) for one, own in zip(features, targets)}
    needs_digits = {
        one.name
        for one, own in zip(features, targets)
        if one.graded and (one.dated or not all(map(_is_short, one.numbers[own.coarse])))
    }

    def gives_away(condition: Condition) -> bool:
        if isinstance(condition, Threshold):
            return condition.column not in needs_digits and not _is_short(condition.value)
        return any(
            rare.get(name, set()).intersection(levels) for name, levels in condition.named_levels.items()
        )

    return np.array([not gives_away(condition) for condition in conditions], dtype=bool)
