"""Dates and times, with or without a time zone.

Those without one, and durations, are numpy arrays. Those with one are a `pandas.DatetimeIndex`, and can be read
in two ways: as *instants*, which are the same in every zone, and by the *wall clock*, which gives the day and the
hour that the owner of the data sees.
"""

from typing import Any

import numpy as np
import pandas as pd


def is_time(value: Any) -> bool:
    """Whether a value holds dates, times or durations."""
    return isinstance(value, np.ndarray | pd.DatetimeIndex) and value.dtype.kind in "Mm"


def is_zoned(value: Any) -> bool:
    return isinstance(value, pd.DatetimeIndex)


def read_times(cells: Any) -> Any:
    """A column of dates or times. One that mixes zones, or offsets from UTC, is read in UTC."""
    try:
        times = pd.DatetimeIndex(cells)
    except pd.errors.OutOfBoundsDatetime:  # such as 9999-12-31, which nanoseconds cannot count to
        return np.array(list(cells), "M8[us]")
    except (TypeError, ValueError):
        if len({getattr(cell, "tzinfo", None) is None for cell in cells}) > 1:
            raise ValueError("some of its times have a time zone and some have none") from None
        times = pd.DatetimeIndex(pd.to_datetime(cells, utc=True))
    return times.to_numpy() if times.tz is None else times


def instants(times: Any) -> np.ndarray:
    """Times in UTC. Those without a zone are taken to be in it."""
    return times.tz_convert(None).to_numpy() if is_zoned(times) else times


def wall_clock(times: Any) -> np.ndarray:
    """Times as the clocks of their own zone show them."""
    return times.tz_localize(None).to_numpy() if is_zoned(times) else times


def in_zone(times: Any, zone: Any) -> Any:
    """The same instants in another zone. Times without a zone are taken to be on its clocks."""
    if is_zoned(times):
        return times.tz_convert(zone)
    if not is_time(times) or times.dtype.kind == "m":
        return times
    # As R does, take the first of the two times that a clock shows twice in autumn.
    first = np.ones(times.size, bool)
    return pd.DatetimeIndex(times.ravel()).tz_localize(zone, ambiguous=first, nonexistent="shift_forward")


def zone_of(dtype: Any) -> Any:
    """A dtype's time zone, by its name if it has one; or None."""
    zone = getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None)
    is_named = str(zone) in (getattr(zone, "key", None), getattr(zone, "zone", None))  # zoneinfo and pytz
    return str(zone) if is_named else zone
