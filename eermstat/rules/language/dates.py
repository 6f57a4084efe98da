"""Dates and times in rules. They are compared as seconds since 1970, and written as in ISO 8601."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs.refusals import blame
from eermstat.inputs.times import instants, wall_clock
from eermstat.inputs.values import read

DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?Z?)?"
TICKS = 10**6  # in a second: times are told apart to the microsecond
# Round times, from the roundest: the starts of decades, years, half years, quarters, months, days and so on.
UNITS = ("10Y", "Y", "6M", "3M", "M", "D", "6h", "h", "15m", "m", "s", "ms", "us")


def holds_dates(column: pd.Series) -> bool:
    kinds = ("datetime64", "datetime", "date", "period")
    return column.dtype.kind == "M" or pd.api.types.infer_dtype(column) in kinds


def to_seconds(times: np.ndarray | np.datetime64) -> np.ndarray:
    """Seconds since 1970, with NaN in the gaps."""
    return (times.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def to_time(seconds: float) -> np.datetime64:
    return np.datetime64(round(seconds * TICKS), "us")


def read_dates(column: pd.Series, utc: bool = True) -> np.ndarray:
    """A column of dates as seconds. One with a time zone is read in UTC, or else by its own clocks."""
    if column.isna().all():
        return np.full(len(column), np.nan)
    with blame(str(column.name)):
        return to_seconds((instants if utc else wall_clock)(read(column)))


def spell_time(seconds: float, utc: bool = False) -> str:
    """The shortest text that reads back as this time.

    Examples
    --------
    >>> spell_time(86400), spell_time(90000, utc=True)
    ('1970-01-02', '1970-01-02T01:00Z')
    """
    text = str(np.datetime_as_string(to_time(seconds), unit="auto"))
    return text + ("Z" if "T" in text else "T00:00Z") if utc else text


def roundest_time(low: float, high: float) -> float:
    """The roundest time that is after ``low`` and no later than ``high``.

    Examples
    --------
    >>> spell_time(roundest_time(20 * 86400, 40 * 86400))
    '1970-02-01'
    """
    for unit in UNITS:
        middle = to_time(low / 2 + high / 2).astype(f"datetime64[{unit}]")
        for time in (middle, middle + 1):
            if low < (seconds := float(to_seconds(time))) <= high:
                return seconds
    return high


def seconds_of(name: str, date: Any) -> float:
    """An argument that is a date or its text, as seconds."""
    try:
        if isinstance(date, Real) or pd.isna(time := pd.Timestamp(str(date))):
            raise ValueError
    except ValueError:
        raise EERMError(f"{name} must hold dates, such as '2021-03-01'; got {date!r}.") from None
    return time.timestamp()
