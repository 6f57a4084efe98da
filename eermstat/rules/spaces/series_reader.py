"""Windows of time series, and the conditions on their channels that are worth trying."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from eermstat.errors import DataError, EERMError
from eermstat.rules.blackbox import candidates
from eermstat.rules.blackbox.reader import Reader
from eermstat.rules.language.cells import Cells, Floats
from eermstat.rules.language.conditions import Condition, SeriesLevel, SeriesSwing
from eermstat.rules.language.conditions.measured import Measured
from eermstat.rules.language.conditions.series import STATISTICS, channel
from eermstat.rules.language.traces import Trace, channel_names, window_frame, window_values

MAX_CHANNELS = 200
LAGS = (*range(1, 11), 12, 15, 20, 30, 50, 100, 200, 500, 1000)
QUANTITIES = 60  # the most telling, for which thresholds are offered
MOST_LAGS = 4  # of those, for one channel's rises or its falls, so that they do not crowd out the rest
CUTS = 9


def _windows(data: Any) -> tuple[list[Any], pd.Index]:
    """The windows as the user holds them. The rows of a frame are windows of one channel."""
    if isinstance(data, pd.DataFrame):
        return list(data.to_numpy()), data.index
    if isinstance(data, str | dict) or not pd.api.types.is_list_like(data):
        raise DataError(f"series must be an array, or a list of arrays or frames; got {type(data).__name__}.")
    return list(data), data.index if isinstance(data, pd.Series) else pd.RangeIndex(len(data))


def _cast(values: Floats, like: Any) -> np.ndarray:
    """The values in the dtype of ``like``, unless that is of whole numbers and cannot hold them."""
    with np.errstate(invalid="ignore"):
        cast = values.astype(getattr(like.dtype, "numpy_dtype", like.dtype))
    return cast if cast.dtype.kind == "f" or np.array_equal(cast, values) else values.copy()


@dataclass(frozen=True, eq=False)
class SeriesReader(Reader):
    """A window is an array of floats, as steps by channels.

    ``like`` is the user's data, cut down to one window, from which batches take their form.
    """

    channels: tuple[str, ...]
    like: Any = None
    kind = "series"

    @classmethod
    def of(cls, data: Any, channels: Sequence[str] | None) -> Self:
        windows, _ = _windows(data)
        if not windows:
            raise DataError("data has no windows, and needs at least 2.")
        window_values(windows[0], own := channel_names(windows[0]))
        if len(own) > MAX_CHANNELS:
            raise DataError(
                f"the windows have {len(own)} channels, and the limit is {MAX_CHANNELS}. If those are steps, put the "
                "channels last, as by np.swapaxes(windows, 1, 2), and swap them back inside your function."
            )
        if channels is not None and isinstance(windows[0], pd.DataFrame):
            raise EERMError(
                "channels names those of an array; these windows are frames, which have names already."
            )
        names = (
            own
            if channels is None
            else [str(name) for name in np.atleast_1d(np.array(channels, dtype=object))]
        )
        if len(names) != len(own) or len(set(names)) < len(own):
            raise DataError(
                f"the windows have {len(own)} channels, and each needs a name of its own; got {names}."
            )
        return cls(tuple(names), windows[:1] if isinstance(data, list | tuple | pd.Series) else data[:1])

    def listed(self, data: Any) -> tuple[list[Any], pd.Index]:
        windows, index = _windows(data)
        return [window_values(window, self.channels) for window in windows], index

    def is_one(self, data: Any) -> bool:
        if isinstance(data, pd.DataFrame):
            return set(self.channels) <= set(channel_names(data))
        first: Any = next(iter(data), None) if pd.api.types.is_list_like(data) else None
        step = np.array(first, dtype=object)
        return first is not None and step.shape in ((), (len(self.channels),))

    def is_read(self, data: Any) -> bool:
        return isinstance(data, pd.DataFrame) and any(
            isinstance(cell, Trace) for cell in data.iloc[:1].values.flat
        )

    def frame(self, objects: Sequence[Any]) -> pd.DataFrame:
        return window_frame(objects, self.channels)

    def contents(self, objects: Sequence[Any]) -> Iterable[bytes]:
        return ((window + 0.0).tobytes() for window in objects)  # -0.0 becomes 0.0

    def example(self, item: Any) -> Any:
        like = _windows(self.like)[0][0]
        if isinstance(like, pd.DataFrame):
            index = like.index if len(like) == len(item) else None
            columns = {name: _cast(values, like[name]) for name, values in zip(like, item.T)}
            return pd.DataFrame(columns, index)
        like = np.asarray(like)
        return _cast(item.reshape(-1, *like.shape[1:]), like)

    def batch(self, objects: Sequence[Any]) -> Any:
        windows = list(map(self.example, objects))
        if isinstance(self.like, pd.DataFrame):
            return pd.DataFrame(np.array(windows), columns=self.like.columns)
        if hasattr(self.like, "new_tensor"):  # torch's
            return self.like.new_tensor(np.array(windows))
        return windows if isinstance(self.like, list) else np.array(windows)

    def state(self, conditions: Iterable[Condition]) -> dict[str, Any]:
        return {"kind": self.kind, "channels": list(self.channels)}

    def conditions(self, cells: Cells, targets: Floats) -> list[Condition]:
        sample = cells.take(np.arange(min(len(cells), candidates.RELEVANCE_ROWS)))
        worth: dict[Measured, float] = {}

        def best(bounds: Iterable[Measured], n: int) -> list[Measured]:
            worth.update(
                found := {bound: candidates.relevance(bound.measure(sample), targets) for bound in bounds}
            )
            return sorted(found, key=lambda bound: -found[bound])[:n]

        chosen: list[Measured] = []
        for name in self.channels:
            lags = [lag for lag in LAGS if lag < channel(sample, name).shape[1]]
            chosen += best(
                (SeriesLevel(name, statistic, "<", 0) for statistic in STATISTICS), len(STATISTICS)
            )
            for direction in ("rise", "fall"):
                chosen += best((SeriesSwing(name, direction, lag, "<", 0) for lag in lags), MOST_LAGS)
        chosen = sorted(chosen, key=lambda bound: -worth[bound])[:QUANTITIES]
        return [found for bound in chosen for found in candidates.bounds(bound, cells, targets, CUTS)]
