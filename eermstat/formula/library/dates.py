"""R's functions of dates and times, and lubridate's names for their parts.

A number is always in days. Counts and differences go by the instant, so that they are the same in every time
zone; years, weekdays and hours go by the wall clock.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.formula.library.transform import Transform
from eermstat.formula.table.training import TrainingValues
from eermstat.inputs.arguments import choice
from eermstat.inputs.times import in_zone, instants, is_time, is_zoned, wall_clock
from eermstat.inputs.values import Factor, Value, categorical, is_text, numeric, read

PARTS = {name: name for name in ("year", "quarter", "month", "day", "hour", "minute")}
PARTS |= {"mday": "day", "yday": "dayofyear"}

_DAY = np.timedelta64(86_400_000_000, "us")
_PER_DAY = {"days": 1, "weeks": 1 / 7, "hours": 24, "mins": 24 * 60, "secs": 24 * 60 * 60}
_OFFSET = re.compile(r"(?<=:\d\d)(\.\d+)? ?(Z|[+-]\d\d(:?\d\d)?)$")  # from UTC, after a time of day


def as_time(x: Any, tz: str | None = None, format: str | None = None) -> Any:
    """R's ``as.POSIXct``: times from text, which is ISO 8601 unless ``format`` says otherwise."""
    if not is_time(x):
        factor = categorical(x)
        texts = list(map(str, factor.levels))
        times = pd.to_datetime(texts, format=format or "ISO8601", errors="coerce", utc=True)
        if times.hasnans:
            wrong = factor.levels[int(np.argmax(times.isna()))]
            raise DataError(f"{wrong!r} is not a date like {format or '2024-01-31'}; give as.Date a format=")
        found = factor.spread(instants(times).astype("M8[us]"), "NaT")
        x = found if isinstance(x, Value) else found.reshape(np.shape(x))
        x = in_zone(x, "UTC") if any(map(_OFFSET.search, texts)) else x
    return x if tz is None else in_zone(x, tz)


def as_date(x: Any, format: str | None = None, *, tz: str = "UTC") -> np.ndarray:
    """R's ``as.Date``: the day that a text names, or on which a time with a zone falls in ``tz``."""
    if isinstance(x, Factor) and format is None:
        x = Factor(x.codes, [_OFFSET.sub("", str(level)) for level in x.levels], "character")
    times = as_time(x, format=format)
    times = wall_clock(times.tz_convert(tz)) if is_zoned(times) else times
    return _calendar(times).normalize().to_numpy().reshape(times.shape)


def days(x: Any) -> np.ndarray:
    """The length of a duration, or the time since 1970 began in UTC."""
    return (instants(x) - np.datetime64("1970-01-01") if x.dtype.kind == "M" else x) / _DAY


def _operand(x: Any) -> Any:
    """Beside a time, text is a time too, and a number is a duration in days."""
    return as_time(x) if is_time(x) or is_text(x) else numeric(x) * _DAY


def aligned(left: Any, right: Any) -> list[np.ndarray]:
    """Two operands to be compared, on one scale: by the instant if both have a zone, and else by the wall clock."""
    sides = [_operand(left), _operand(right)]
    return list(map(instants if all(map(is_zoned, sides)) else wall_clock, sides))


def shift(function: np.ufunc, left: Any, right: Any) -> Any:
    """The sum or difference of times and durations. As in R, a date beside a time with a zone is midnight in UTC."""
    sides = [_operand(left), _operand(right)]
    result = np.asarray(function(*map(instants, sides)))
    zones = [x.tz for x in sides if is_zoned(x)]
    return in_zone(result, "UTC").tz_convert(zones[0]) if zones and result.dtype.kind == "M" else result


def difftime(time1: Any, time2: Any, *, units: str = "days") -> np.ndarray:
    return (
        days(shift(np.subtract, as_time(time1), as_time(time2))) * _PER_DAY[choice("units", units, _PER_DAY)]
    )


def _calendar(x: Any) -> pd.DatetimeIndex:
    if not is_time(x) or x.dtype.kind != "M":
        raise DataError("dates are needed; for dates stored as text, write as.Date(...) round them")
    return pd.DatetimeIndex(wall_clock(x).ravel())


def part(name: str, x: Any) -> np.ndarray:
    return getattr(_calendar(x), name).to_numpy(float)


def weekday_number(x: Any) -> np.ndarray:
    """lubridate's ``wday``, from 1 for Sunday."""
    return (part("dayofweek", x) + 1) % 7 + 1


def learn_format(x: TrainingValues, format: str = "", tz: str | None = None) -> Transform:
    """R's ``format`` of a time. By default it shows the time of day if any row has one."""
    if not format:
        calendars = x.gather(
            lambda times: _calendar(as_time(times, tz) if is_time(times) else times).is_normalized
        )
        format = "%Y-%m-%d" if all(calendars) else "%Y-%m-%d %H:%M:%S"
    return Transform("formatted", {"format": format, "tz": tz})


def formatted(x: Any, format: str, tz: str | None = None) -> Factor:
    times = x if is_zoned(x) else _calendar(x).tz_localize("UTC")
    codes, distinct = (times.tz_convert(tz) if tz else times).factorize()
    return Factor(codes, distinct.strftime(format).tolist(), "character").renamed(str)


def weekdays(x: Any, abbreviate: bool = False) -> Factor:
    return _english(_calendar(x).day_name(), abbreviate)


def months(x: Any, abbreviate: bool = False) -> Factor:
    return _english(_calendar(x).month_name(), abbreviate)


def quarters(x: Any) -> Factor:
    return Factor(
        np.nan_to_num(part("quarter", x)).astype(np.int8) - 1, ["Q1", "Q2", "Q3", "Q4"], "character"
    )


def _english(names: pd.Index, abbreviate: bool) -> Factor:
    factor = categorical(read(pd.Series(names, dtype=object)))
    return factor.renamed(lambda name: str(name)[:3] if abbreviate else name)
