"""A frame's index as plain state, and back: what stored results need in order to label their rows.

Each level is ``(values, dtype, name)``. The dtype is its name wherever pandas reads that name back whole, and
otherwise a dict of what the name leaves out.
"""

import re
from typing import Any

import pandas as pd

from eermstat.inputs.times import instants, zone_of

LevelState = tuple[Any, Any, Any]


def index_state(index: pd.Index) -> list[LevelState]:
    return [_level_state(index.get_level_values(at)) for at in range(index.nlevels)]


def restore_index(state: list[LevelState]) -> pd.Index:
    """The index whose `index_state` this is, in this release or an earlier one."""
    levels = [_restore_level(values, dtype).rename(name) for values, dtype, name in state]
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)


def _level_state(level: pd.Index) -> LevelState:
    if isinstance(level, pd.CategoricalIndex):
        return (
            level.codes,
            {"categories": index_state(level.categories), "ordered": level.ordered},
            level.name,
        )
    if isinstance(level, pd.DatetimeIndex):
        times = level.to_numpy() if level.tz is None else instants(level)
        return times, {"zone": zone_of(level.dtype), "freq": level.freq}, level.name
    # With a gap, numpy would hold integers as floats, and lose the last digits of large ones.
    values = level.to_numpy(object) if level.hasnans and level.dtype.kind in "iu" else level.to_numpy()
    return values, str(level.dtype) if _named(str(level.dtype)) == level.dtype else level.dtype, level.name


def _restore_level(values: Any, dtype: Any) -> pd.Index:
    if isinstance(dtype, str) and re.match(r"datetime64\[\w+, ", dtype):
        # Release 0.1.0 stored timestamps, which know their zone even if its name cannot be read back.
        zone = next((time.tz for time in values if time is not pd.NaT), "UTC")
        return pd.to_datetime(values, utc=True).tz_convert(zone).as_unit(re.split(r"[\[,]", dtype)[1])
    if not isinstance(dtype, dict):
        return pd.Index(values, _named(dtype) if isinstance(dtype, str) else dtype, tupleize_cols=False)
    if "categories" in dtype:
        return pd.Index(
            pd.Categorical.from_codes(values, restore_index(dtype["categories"]), dtype["ordered"])
        )
    times = pd.DatetimeIndex(values)
    times = times if dtype["zone"] is None else times.tz_localize("UTC").tz_convert(dtype["zone"])
    return pd.DatetimeIndex(times, freq=dtype["freq"])


def _named(name: str) -> Any:
    """The dtype of this name; or None, for pandas to infer it. Release 0.1.0 stored every dtype by name."""
    if decimal := re.fullmatch(r"(decimal\d+)\((\d+), (-?\d+)\)\[pyarrow\]", name):
        import pyarrow

        return pd.ArrowDtype(getattr(pyarrow, decimal[1])(int(decimal[2]), int(decimal[3])))
    try:
        return pd.api.types.pandas_dtype(name)
    except (TypeError, ValueError, KeyError, NotImplementedError):
        return None
