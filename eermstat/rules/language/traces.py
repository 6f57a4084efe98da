"""Time series as conditions read them: a frame with a column for each channel, and a `Trace` in each cell."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eermstat.errors import DataError

SERIES = "series"  # the name of a lone channel that has no other
MAX_VALUES = 100_000  # in one window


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


def channel_names(window: Any) -> list[str]:
    """The columns of a frame; for an array, "series" or else "channel_0" and so on."""
    if isinstance(window, pd.DataFrame):
        return list(map(str, window.columns))
    n_channels = np.shape(window)[1] if np.ndim(window) == 2 else 1
    return [SERIES] if n_channels == 1 else [f"channel_{number}" for number in range(n_channels)]


def window_values(window: Any, channels: Sequence[str]) -> NDArray[np.float64]:
    """One window as steps by channels. The columns of a frame are found by name, and a gap is NaN."""
    if isinstance(window, pd.DataFrame):
        names = channel_names(window)
        if lacking := [name for name in channels if name not in names]:
            raise DataError(f"a window lacks the channels {lacking}; it has {names}.")
        if names != list(channels):
            window = window.iloc[:, [names.index(name) for name in channels]]
        if any(dtype.kind not in "biuf" for dtype in window.dtypes):
            raise DataError(
                f"the channels must hold numbers, but have dtypes {window.dtypes.astype(str).to_dict()}."
            )
        window = window.to_numpy(dtype=float, na_value=np.nan)
    try:
        values = np.asarray(window, dtype=float)
    except (TypeError, ValueError):
        raise DataError(
            f"a window must be numbers, as steps or as steps by channels; got {window!r:.60}."
        ) from None
    shape = values.shape
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2 or values.shape[1] != len(channels) or len(values) < 2:
        raise DataError(
            f"a window has shape {shape}, but needs at least 2 steps by {len(channels)} channels. Series are an array "
            "of rows by steps, or of rows by steps by channels."
        )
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
