"""The parts of ``Surv(start, time, event)``: when a row's follow-up began and ended, and whether with the event."""

from typing import Any

import numpy as np

from eermstat.errors import DataError
from eermstat.formula.library.dates import days
from eermstat.formula.library.transform import Transform
from eermstat.formula.limits import MAX_STRATA
from eermstat.formula.table.training import TrainingValues
from eermstat.inputs.levels import Level, listing, positions
from eermstat.inputs.times import is_time
from eermstat.inputs.values import categorical, numeric

SHORTEST = 1e-9  # a follow-up that is a smaller share of its end is rounding
MOST_CHOICES = 6


def duration(time: Any, event: Any = 0.0) -> np.ndarray:
    """One number, as in ``Surv(1, case)``, stands for every row of the ``event``."""
    time = _number(time) + np.zeros(np.shape(event))
    if (negative := time < 0).any():
        raise DataError(
            f"a time cannot be negative, but {negative.sum():,} of {len(time):,} are, such as {time[negative][0]:g}. "
            "Measure each from the start of its row's follow-up"
        )
    return time


def entry(start: Any, stop: Any) -> np.ndarray:
    start, stop = np.broadcast_arrays(_number(start), _number(stop))
    if (empty := stop - start <= SHORTEST * np.abs(stop)).any():
        raise DataError(
            f"a row's follow-up must end after it starts, but {empty.sum():,} of {len(stop):,} do not, such as from "
            f"{start[empty][0]:g} to {stop[empty][0]:g}. Drop those rows, which are never at risk"
        )
    return start.copy()


def observed(time: Any) -> np.ndarray:
    """The event of ``Surv(time)``, in which no time is censored."""
    return np.ones(np.shape(_number(time)))


def _number(time: Any) -> np.ndarray:
    """A duration is a number of days."""
    return days(time) if is_time(time) and time.dtype.kind == "m" else numeric(time)


def learn_strata(x: TrainingValues, *more: TrainingValues, sep: str = ", ", drop: bool = False) -> Transform:
    """Strata make no columns, so they may be more than a factor's levels, as matched pairs often are."""
    orders = [values.levels_up_to(MAX_STRATA) for values in (x, *more)]
    return Transform("interaction", {"orders": orders, "sep": sep, "drop": drop})


def learn_event(x: TrainingValues) -> Transform:
    """As in R, an event is TRUE, or 1 beside 0, or 2 beside 1."""
    found = list(x.levels)
    codings: list[list[Level]] = [[False, True]] if x.kind == "logical" else [[0, 1], [1, 2]]
    for coding in codings:
        if set(found) <= set(coding):
            return Transform("event", {"coding": coding})
    choices = " or ".join(f"{x.name} == {level!r}" for level in found[:MOST_CHOICES])
    raise DataError(
        f"an event is TRUE, or 1 beside 0, or 2 beside 1, but this holds {listing(found)}. Say which value is the "
        f"event: {choices}{' or another' if len(found) > MOST_CHOICES else ''}"
    )


def event(x: Any, coding: list[Level]) -> np.ndarray:
    """1 for an event, and 0 for a censored time."""
    x = categorical(x)
    coding = [False, True] if x.kind == "logical" else list(map(int, coding))
    if others := [level for level in x.present() if level not in coding]:
        raise DataError(f"events are coded as {listing(coding)}, but this holds {listing(others)}")
    return x.spread(positions(x.levels, coding).astype(float), np.nan)
