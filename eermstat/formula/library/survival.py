"""The two parts of ``Surv(time, event)``: how long a row was followed, and whether that ended in the event."""

from typing import Any

import numpy as np

from eermstat.errors import DataError
from eermstat.formula.library.transform import Transform
from eermstat.formula.table.training import TrainingValues
from eermstat.inputs.levels import Level, listing, positions
from eermstat.inputs.values import categorical, numeric


def duration(time: Any) -> np.ndarray:
    time = numeric(time)
    if (negative := time < 0).any():
        raise DataError(
            f"a time cannot be negative, but {negative.sum():,} of {len(time):,} are, such as {time[negative][0]:g}. "
            "Measure each from the start of its row's follow-up"
        )
    return time


def learn_event(x: TrainingValues) -> Transform:
    """As in R, an event is TRUE, or 1 beside 0, or 2 beside 1."""
    found = list(x.levels)
    codings: list[list[Level]] = [[False, True]] if x.kind == "logical" else [[0, 1], [1, 2]]
    for coding in codings:
        if set(found) <= set(coding):
            return Transform("event", {"coding": coding})
    raise DataError(
        f"an event is TRUE, or 1 beside 0, or 2 beside 1, but this holds {listing(found)}. Say which value is the "
        f"event, as in {x.name} == {found[-1]!r}"
    )


def event(x: Any, coding: list[Level]) -> np.ndarray:
    """1 for an event, and 0 for a censored time."""
    x = categorical(x)
    coding = [False, True] if x.kind == "logical" else list(map(int, coding))
    if others := [level for level in x.present() if level not in coding]:
        raise DataError(f"events are coded as {listing(coding)}, but this holds {listing(others)}")
    return x.spread(positions(x.levels, coding).astype(float), np.nan)
