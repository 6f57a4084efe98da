"""R's functions that make factors, reorder their levels, or turn them into numbers.

A ``learn_`` function takes R's own arguments, and returns the `Transform` that applies the function below it.
"""

import math
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from eermstat.errors import DataError
from eermstat.formula.library.transform import Transform
from eermstat.formula.table.training import TrainingValues
from eermstat.inputs.arguments import whole_number
from eermstat.inputs.levels import Level, listing, positions
from eermstat.inputs.screening import MAX_LEVELS
from eermstat.inputs.values import Factor, categorical, gaps, is_time, narrow, numeric


def _listed(items: Any) -> list[Any]:
    return items if isinstance(items, list) else [items]


def learn_factor(
    x: TrainingValues, levels: Any = None, labels: Any = None, *, ordered: bool = False
) -> Transform:
    if labels is not None:
        levels, labels = x.levels if levels is None else _listed(levels), _listed(labels)
        if len(labels) != len(levels):
            raise DataError(f"there are {len(labels)} labels for the {len(levels)} levels {listing(levels)}")
    if levels is not None and len(set(_listed(levels))) < len(_listed(levels)):
        raise DataError("a level is given twice")
    return Transform("factor", {"levels": levels and _listed(levels), "labels": labels})


def factor(x: Any, levels: list[Level] | None = None, labels: list[Level] | None = None) -> Factor:
    """As in R, a value that is not among the given ``levels`` becomes a gap."""
    x = categorical(x)
    if levels is None:
        return x if x.kind == "declared" else replace(x, kind="sorted")
    labels = labels or levels
    renamed = [labels[place] if place >= 0 else None for place in positions(x.levels, levels)]
    return x.relabel(renamed, list(dict.fromkeys(labels)), "declared")


def coded(
    x: Any, contrast: Any = None, levels: list[Level] | None = None, *, base: int | None = None
) -> Factor:
    """``C`` of patsy and of R: a factor with chosen contrasts."""
    if levels is not None:
        _refuse_others(categorical(x), levels)
    if base is not None:
        contrast = {"contrast": "Treatment", "base": base}
    return replace(factor(x, levels), coding=contrast)


def _refuse_others(x: Factor, levels: list[Level]) -> None:
    present = x.present()
    if others := [level for level, place in zip(present, positions(present, levels)) if place < 0]:
        raise DataError(f"it has {listing(others)}, but its levels are {listing(levels)}")


def learn_relevel(x: TrainingValues, ref: Any) -> Transform:
    """As in R, a number is a position among the levels; one too large for that is taken as a label."""
    levels = x.levels
    is_position = type(ref) is int and 1 <= ref <= len(levels) and x.kind != "numeric"
    place = ref - 1 if is_position else int(positions([ref], levels)[0])
    if place < 0:
        raise DataError(f"there is no level {ref!r}, only {listing(levels)}")
    return Transform("reorder", {"first": [levels[place], *levels[:place], *levels[place + 1 :]]})


def reorder(x: Any, first: list[Level]) -> Factor:
    """The factor with these levels first. Others stay, so that they can be named as unseen."""
    x = categorical(x)
    others = [level for level, place in zip(x.levels, positions(x.levels, first)) if place < 0]
    return x.relabel(x.levels, [*first, *others], "declared")


def learn_interaction(
    x: TrainingValues, *more: TrainingValues, sep: str = ".", drop: bool = True
) -> Transform:
    return Transform("interaction", {"orders": [values.levels for values in (x, *more)], "sep": sep})


def interaction(*values: Any, orders: list[list[Level]], sep: str) -> Factor:
    """One factor with a level for each combination, in which the first factor's level runs fastest."""
    parts = [reorder(value, order) for value, order in zip(values, orders)]
    sizes = [len(part.levels) for part in parts]
    whole_number("the number of combinations of levels", math.prod(sizes), 1, 10 * MAX_LEVELS)
    labels = [sep.join(map(str, cell[::-1])) for cell in product(*(part.levels for part in parts[::-1]))]
    if len(set(labels)) < len(labels):
        raise DataError(f"joined by {sep!r}, different combinations have one name; give another sep=")
    codes = np.ravel_multi_index([part.codes for part in parts], sizes, mode="clip", order="F")
    missing = np.logical_or.reduce([gaps(part) for part in parts])
    return Factor(np.where(missing, -1, codes), labels, "declared")


def learn_gap_level(x: TrainingValues) -> Transform:
    return Transform("gap level", {"first": x.levels})


def gap_level(x: Any, first: list[Level]) -> Factor:
    """R's ``addNA``."""
    x = reorder(x, [*first, "<NA>"])
    return replace(x, codes=np.where(gaps(x), len(first), x.codes))


def as_character(x: Any) -> Factor:
    x = categorical(x)
    return Factor(x.codes, list(map(str, x.levels)), "character")


def learn_numbers(whole_part: bool, x: TrainingValues) -> Transform:
    """``as.numeric``: of a factor, its level numbers; of dates, days; of text, the numbers it spells."""
    levels = x.levels if x.kind in ("sorted", "declared") else None
    return Transform("numbers", {"levels": levels, "whole_part": whole_part})


def numbers(x: Any, levels: list[Level] | None, whole_part: bool) -> np.ndarray:
    if levels is not None:
        x = categorical(x)
        _refuse_others(x, levels)
        return x.spread(positions(x.levels, levels) + 1.0, np.nan)
    if is_time(x):
        x = (x - np.datetime64("1970-01-01") if x.dtype.kind == "M" else x) / np.timedelta64(1, "D")
    elif isinstance(x, Factor):
        x = x.spread(np.array([_spelled(level) for level in x.levels], float), np.nan)
    return np.trunc(numeric(x)) if whole_part else numeric(x)


def _spelled(level: Level) -> float:
    """The number that a text spells. Where R would warn and give a gap, this raises."""
    try:
        return float(level) if str(level).strip() not in ("", "NA") else np.nan
    except ValueError:
        raise DataError(
            f'{level!r} is not a number. Clean the column with pd.to_numeric(..., errors="coerce"); for '
            "level numbers write as.numeric(factor(...)), and for dates as.numeric(as.Date(...))"
        ) from None


def learn_cut(
    x: TrainingValues,
    breaks: Any,
    labels: Any = None,
    include_lowest: bool = False,
    right: bool = True,
    dig_lab: int = 3,
    ordered_result: bool = False,
) -> Transform:
    """R's ``cut``. A number of ``breaks`` asks for equal intervals over the range, widened by 0.1%."""
    if not isinstance(breaks, list):
        low, high = numeric(x.range)
        breaks = np.linspace(low, high, whole_number("the number of intervals", breaks, 2, MAX_LEVELS) + 1)
        breaks[[0, -1]] = low - (high - low) / 1000, high + (high - low) / 1000
    breaks = np.sort(numeric(breaks))
    if len(breaks) < 2 or not np.all(breaks[1:] > breaks[:-1]):
        raise DataError(f"its breaks must be two or more different numbers, not {listing(breaks.tolist())}")
    if labels is None:
        labels = _interval_names(breaks, right, include_lowest, dig_lab)
    elif labels is not False and len(labels := _listed(labels)) != len(breaks) - 1:
        raise DataError(f"there are {len(labels)} labels for {len(breaks) - 1} intervals")
    settings = {"breaks": breaks, "labels": labels, "right": right, "closed": include_lowest}
    return Transform("intervals", settings)


def _interval_names(breaks: np.ndarray, right: bool, closed: bool, digits: int) -> list[str]:
    """R's labels, such as "(0,5]", with as many more ``digits`` as tell the breaks apart."""
    marks: list[str] = []
    while len(set(marks)) < len(breaks):
        marks = [f"{mark + 0.0:.{digits}g}".replace("inf", "Inf") for mark in breaks]  # + 0.0 turns -0 into 0
        digits += 1
    names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in zip(marks, marks[1:])]
    if closed:
        outer = 0 if right else -1
        names[outer] = f"[{names[outer][1:-1]}]"
    return names


def intervals(x: Any, breaks: np.ndarray, labels: Any, right: bool, closed: bool) -> Factor | np.ndarray:
    """As in R, a value outside the breaks becomes a gap."""
    x, count = numeric(x), len(breaks) - 1
    codes = np.searchsorted(breaks, x, "left" if right else "right") - 1
    if closed:
        codes[x == breaks[0 if right else -1]] = 0 if right else count - 1
    codes[codes == count] = -1
    found = Factor(narrow(codes, count), list(range(count)), "declared")
    if labels is False:
        return found.spread(np.arange(1.0, count + 1), np.nan)
    return found.relabel(labels, list(dict.fromkeys(labels)), "declared")
