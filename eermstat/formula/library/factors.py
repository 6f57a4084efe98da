"""R's functions that make factors, reorder their levels, or turn them into numbers.

A ``learn_`` function takes R's own arguments, and returns the `Transform` that applies the function below it.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from eermstat.errors import DataError
from eermstat.formula.library.dates import days
from eermstat.formula.library.transform import Transform
from eermstat.formula.table.training import TrainingValues
from eermstat.inputs.arguments import whole_number
from eermstat.inputs.conversions import to_numbers_advice
from eermstat.inputs.levels import Level, listing, positions
from eermstat.inputs.screening import MAX_LEVELS
from eermstat.inputs.times import is_time
from eermstat.inputs.values import Factor, categorical, gaps, is_text, narrow, numeric

GAP = "<NA>"


def _listed(items: Any) -> list[Any]:
    return items if isinstance(items, list) else [items]


def learn_factor(
    x: TrainingValues, levels: Any = None, labels: Any = None, exclude: Any = np.nan, *, ordered: bool = False
) -> Transform:
    """R's ``factor``. Gaps are a level of their own unless NA is among ``exclude``, as it is by default."""
    exclude = [] if exclude is None else _listed(exclude)
    settings: dict[str, Any] = {
        "exclude": [level for level in exclude if not gaps(level)],
        "keeps_unused": False,
    }
    if len(settings["exclude"]) == len(exclude):
        settings["before_gaps"] = x.present
    if levels is not None:
        levels = [GAP if gaps(level) else level for level in _listed(levels)]
        if len(set(levels)) < len(levels):
            raise DataError("a level is given twice")
    elif labels is not None:
        levels = x.present + [GAP] if "before_gaps" in settings and x.has_gaps else x.present
    if levels is not None:
        levels = [level for level, place in zip(levels, positions(levels, settings["exclude"])) if place < 0]
    if labels is not None and len(labels := _listed(labels)) != len(levels):
        raise DataError(f"there are {len(labels)} labels for the {len(levels)} levels {listing(levels)}")
    return Transform("factor", settings | {"levels": levels, "labels": labels})


def learn_as_factor(x: TrainingValues) -> Transform:
    return Transform("factor", {"levels": None})


def factor(
    x: Any,
    levels: list[Level] | None = None,
    labels: list[Level] | None = None,
    exclude: Sequence[Level] = (),
    before_gaps: list[Level] | None = None,
    keeps_unused: bool = True,
) -> Factor:
    """As in R, a value that is not among the given ``levels``, or is among ``exclude``, becomes a gap."""
    x = categorical(x) if before_gaps is None else gap_level(x, before_gaps)
    if levels is not None:
        labels = labels or levels
        renamed = [labels[place] if place >= 0 else None for place in positions(x.levels, levels)]
        return replace(x.relabel(renamed, list(dict.fromkeys(labels)), "declared"), keeps_unused=True)
    if exclude:
        kept = [level for level, place in zip(x.levels, positions(x.levels, exclude)) if place < 0]
        x = x.relabel(x.levels, kept, x.kind)
    kind = x.kind if x.kind == "declared" else "sorted"
    return replace(x, kind=kind, keeps_unused=keeps_unused and x.keeps_unused)  # type: ignore[arg-type]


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
    x: TrainingValues, *more: TrainingValues, sep: str = ".", drop: bool = False
) -> Transform:
    return Transform(
        "interaction", {"orders": [values.levels for values in (x, *more)], "sep": sep, "drop": drop}
    )


def interaction(*values: Any, orders: list[list[Level]], sep: str, drop: bool = False) -> Factor:
    """One factor with a level for each combination, in which the first factor's level runs fastest."""
    parts = [reorder(value, order) for value, order in zip(values, orders)]
    sizes = [len(part.levels) for part in parts]
    whole_number("the number of combinations of levels", math.prod(sizes), 1, 10 * MAX_LEVELS)
    labels = [sep.join(map(str, cell[::-1])) for cell in product(*(part.levels for part in parts[::-1]))]
    if len(set(labels)) < len(labels):
        raise DataError(f"joined by {sep!r}, different combinations have one name; give another sep=")
    codes = np.ravel_multi_index([part.codes for part in parts], sizes, mode="clip", order="F")
    missing = np.logical_or.reduce([gaps(part) for part in parts])
    return Factor(np.where(missing, -1, codes), labels, "declared", keeps_unused=not drop)


def learn_gap_level(x: TrainingValues) -> Transform:
    return Transform("gap level", {"first": x.levels})


def gap_level(x: Any, first: list[Level]) -> Factor:
    """R's ``addNA``."""
    x = reorder(x, [*first, GAP])
    return replace(x, codes=np.where(gaps(x), len(first), x.codes))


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
        x = days(x)
    elif is_text(x):
        x = x.spread(_spelled(x.levels), np.nan)
    return np.trunc(numeric(x)) if whole_part else numeric(x)


def _spelled(levels: Sequence[Level]) -> np.ndarray:
    """The numbers that texts spell. Where R would warn and give a gap, this raises."""
    found = []
    for level in levels:
        try:
            found.append(float(level) if str(level).strip() not in ("", "NA") else np.nan)
        except ValueError:
            raise DataError(
                f"{level!r} is not a number. {to_numbers_advice(levels)}. For level numbers write "
                "as.numeric(factor(...)), and for dates as.numeric(as.Date(...))"
            ) from None
    return np.array(found, float)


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
