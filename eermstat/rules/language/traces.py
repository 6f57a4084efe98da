"""Time series as conditions read them: a frame with a column for each channel, and a `Trace` in each cell."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eermstat.errors import DataError
from eermstat.inputs.precision import widen
from eermstat.report.prose import counted

SERIES = "series"  # the name of a lone channel that has no other
MAX_VALUES = 100_000  # in one window
SHAPES = "Series are an array of rows by steps, or of rows by steps by channels; or a list of windows."


class Trace:
    """The values of one channel through one window. Unlike an array, it can be a cell that pandas compares."""

    __slots__ = ("values",)

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Trace) and self.values.tobytes() == other.values.tobytes()

    def __hash__(self) -> int:
        return hash(self.values.tobytes())

    def __repr__(self) -> str:
        return (
            f"<{len(self.values)} steps, {hashlib.blake2b(self.values.tobytes(), digest_size=6).hexdigest()}>"
        )


def are_windows(data: Any) -> bool:
    """Whether ``data`` can only be series: an array of three dimensions, or a list of frames."""
    if isinstance(data, list | tuple):
        return isinstance(next(iter(data), None), pd.DataFrame)
    return isinstance(data, np.ndarray) and data.ndim == 3


def _numbers(window: Any) -> NDArray[np.float64]:
    """The values of a window that is no frame. Those of single precision are read as they print."""
    try:
        values = np.asarray(window)
        if values.ndim > 0 and values.dtype.kind in "biufO" and not np.ma.is_masked(window):
            return widen(values)
    except (TypeError, ValueError):
        pass
    raise DataError(
        "a window must be real numbers in rows of one length, with NaN for any gap, but one is "
        f"{window!r:.60}. {SHAPES}"
    )


def channel_names(window: Any) -> list[str]:
    """The columns of a frame; for an array, "series" or else "channel_0" and so on."""
    if isinstance(window, pd.DataFrame):
        return list(map(str, window.columns))
    shape = _numbers(window).shape
    n_channels = shape[1] if len(shape) == 2 else 1
    return [SERIES] if n_channels == 1 else [f"channel_{number}" for number in range(n_channels)]


def _frame_values(window: pd.DataFrame, channels: Sequence[str]) -> NDArray[np.float64]:
    names = channel_names(window)
    if lacking := [name for name in channels if name not in names]:
        raise DataError(f"a window lacks the channels {lacking}; it has {names}.")
    if names != list(channels):
        window = window.iloc[:, [names.index(name) for name in channels]]
    dtypes = window.dtypes.tolist()
    if any(dtype.kind not in "biuf" for dtype in dtypes):
        raise DataError(
            f"the channels must hold numbers, but have dtypes {window.dtypes.astype(str).to_dict()}."
        )
    values = window.to_numpy(dtype=float, na_value=np.nan, copy=True)
    for j, dtype in enumerate(dtypes):
        if dtype.kind == "f" and dtype.itemsize < 8:
            values[:, j] = widen(values[:, j].astype(f"f{dtype.itemsize}"))
    return values


def window_values(window: Any, channels: Sequence[str]) -> NDArray[np.float64]:
    """One window as steps by channels. The columns of a frame are found by name, and a gap is NaN."""
    values = _frame_values(window, channels) if isinstance(window, pd.DataFrame) else _numbers(window)
    shape = values.shape
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2 or values.shape[1] != len(channels) or len(values) < 2 or not channels:
        needed = counted(max(len(channels), 1), "channel")
        raise DataError(f"a window has shape {shape}, but needs at least 2 steps by {needed}. {SHAPES}")
    if values.size > MAX_VALUES:
        raise DataError(
            f"a window has {values.size:,} values, and the limit is {MAX_VALUES:,}. Pass fewer steps or channels."
        )
    if np.isinf(values).any():
        raise DataError("a window has an infinite value; replace it by NaN, which is read as a gap.")
    return values


def window_frame(windows: Sequence[Any], channels: Sequence[str]) -> pd.DataFrame:
    """The frame that conditions on series test."""
    values = [window_values(window, channels) for window in windows]
    for place, window in enumerate(values):
        if len(window) != len(values[0]):
            raise DataError(
                f"the windows are ragged: the first has {len(values[0])} steps, and the one at position {place} has "
                f"{len(window)}. Cut them to one length, or pad them with NaN."
            )
    columns = {name: [Trace(window[:, j]) for window in values] for j, name in enumerate(channels)}
    return pd.DataFrame(columns, dtype=object)


def stacked(column: pd.Series) -> NDArray[np.float64]:
    """A column of traces, or of lists of numbers, as rows by steps."""
    traces = column.tolist()
    if not all(isinstance(trace, Trace) for trace in traces):
        traces = window_frame(traces, [SERIES])[SERIES].tolist()
    return np.array([trace.values for trace in traces]) if traces else np.empty((0, 2))
