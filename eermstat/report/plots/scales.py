"""A horizontal axis with room for the ends of a path: a penalty of 0 or ∞, an entropy of −∞."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

Vector = NDArray[np.float64]


def floats(values: ArrayLike) -> Vector:
    return np.asarray(values, dtype=float)


@dataclass(frozen=True)
class AxisScale:
    """Where values are drawn: each at itself, but those off the scale at a labelled end."""

    left: float
    right: float

    def __call__(self, values: ArrayLike) -> Vector:
        return np.clip(floats(values), self.left, self.right)


def horizontal(ax: Axes, *values: ArrayLike | None, log: bool = False) -> AxisScale:
    """Prepare the horizontal axis for all of ``values``."""
    x = np.concatenate([[], *(np.ravel(floats(part)) for part in values if part is not None)])
    if log:
        ax.set_xscale("log")
        with np.errstate(divide="ignore"):
            x = np.log10(x)
    finite = x[np.isfinite(x)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    margin = (high - low) / 9 or 1.0
    ends = np.array([low - margin, high + margin])

    def value(position: ArrayLike) -> Vector:
        return 10 ** floats(position) if log else floats(position)

    if np.isinf(x).any():
        inner = floats(
            MaxNLocator(8, steps=[1, 2, 5, 10], integer=log).tick_values(low - margin / 8, high + margin / 8)
        )
        inner = inner[(inner > low - margin / 3) & (inner < high + margin / 3) & (finite.size > 0)]
        ticks = {tick: f"{tick:.3g}".replace("-", "−") for tick in value(inner.round(12) + 0.0)}
        for end, sign, label in zip(value(ends), (-1, 1), ("0" if log else "−∞", "∞")):
            if (x == sign * np.inf).any():
                ticks[end] = label
        ax.set_xticks(sorted(ticks), [ticks[tick] for tick in sorted(ticks)])
        ax.set_xticks([], minor=True)
    return AxisScale(*value(ends))
