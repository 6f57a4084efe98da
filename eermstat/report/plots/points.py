"""Plots with a point for each row."""

import os.path

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from eermstat.errors import EERMError
from eermstat.report.cells import one_line
from eermstat.report.plots import style
from eermstat.report.plots.scales import Vector, floats

POINTS = 5000
GRID = 400
NAMED_LEVELS = 30


def predictions(
    signal: ArrayLike, fitted: ArrayLike, erm: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw predictions against a numeric or categorical signal, over plain ERM's.

    The narrower the cloud at a value of the signal, the easier its predictions are to anticipate.

    Examples
    --------
    >>> predictions(pd.Series(["a", "b", "a"], name="ward"), [1.0, 2.0, 1.1]).get_xlabel()
    'ward'
    """
    ax = style.axes(ax, style.name_of(signal, "signal"), style.name_of(fitted, "prediction"))
    values = pd.Series(signal)
    if values.dtype.kind in "iuf":
        x, shift = values.to_numpy(dtype=float, na_value=np.nan), 0.0
    else:
        x, shift = _levels(ax, values), 0.0 if erm is None else 0.18
    entries = []
    if erm is not None:
        entries.append(("plain ERM", _cloud(ax, x + shift, floats(erm), style.ORANGE, "s")))
    entries.append(("this fit", _cloud(ax, x - shift, floats(fitted), style.BLUE)))
    if erm is not None:
        style.legend(ax, entries[::-1])
    return ax


def residuals(
    fitted: ArrayLike,
    resid: ArrayLike,
    *,
    kind: str = "fitted",
    leverage: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one of the four residual diagnostics of R's ``plot.lm``.

    ``kind`` is ``"fitted"``, ``"qq"``, ``"scale"`` or ``"leverage"``. The line joins the means of
    equally filled bins; on the Q-Q plot it passes through the quartiles.

    Examples
    --------
    >>> residuals([1.0, 2.0, 3.0], [0.1, -0.2, 0.1], kind="qq").get_xlabel()
    'normal quantile'
    """
    if kind not in ("fitted", "qq", "scale", "leverage"):
        raise EERMError(f"kind must be 'fitted', 'qq', 'scale' or 'leverage', not {kind!r}.")
    across = leverage if kind == "leverage" else fitted
    if across is None:
        raise EERMError("kind='leverage' needs leverage=, one value for each row.")
    x, y, ylabel = floats(across), floats(resid), style.name_of(resid, "residual")
    known = np.isfinite(x) & np.isfinite(y)
    x, y = x[known], y[known]
    if kind == "qq":
        return _quantiles(style.axes(ax, "normal quantile", ylabel), np.sort(y))
    if kind == "scale":
        y, ylabel = np.sqrt(np.abs(y)), f"√|{ylabel}|"
    ax = style.axes(ax, "leverage" if kind == "leverage" else "fitted value", ylabel)
    ax.axhline(0, color=style.GREY, linewidth=0.8)
    _cloud(ax, x, y, style.BLUE)
    if len(x) >= 30:
        bins = pd.qcut(x, min(len(x) // 15, int(len(x) ** (1 / 3)), 30), labels=False, duplicates="drop")
        means = pd.DataFrame({"x": x, "y": y}).groupby(bins).mean()
        ax.plot(means["x"], means["y"], color=style.VERMILION, linewidth=1.8)
    return ax


def _quantiles(ax: Axes, ordered: Vector) -> Axes:
    from scipy.special import ndtri

    if not len(ordered):  # a perfect fit has no standardised residuals
        return ax
    normal = ndtri((np.arange(len(ordered)) + 0.5) / len(ordered))
    _cloud(ax, normal, ordered, style.BLUE)
    low, high = np.quantile(ordered, [0.25, 0.75])
    ends = normal[[0, -1]]
    ax.plot(ends, (low + high) / 2 + ends * (high - low) / (2 * ndtri(0.75)), color=style.VERMILION)
    return ax


def name_levels(ax: Axes, levels: pd.Index) -> None:
    """Put them at 0, 1, 2 and so on, on the horizontal axis."""
    named = np.arange(len(levels))[:: len(levels) // NAMED_LEVELS + 1]
    names = list(map(one_line, levels[named]))
    labels = [style.shorten(name, 24) for name in names]
    if len(set(labels)) < len(set(names)):  # they differ only in their middles, so their common start goes
        start = len(os.path.commonprefix(names))
        labels = [style.shorten(f"…{name[start:]}", 24) for name in names]
    rotation = 90 if len(labels) * max(map(len, labels), default=0) > 66 else 0
    ax.set_xticks(named, labels, rotation=rotation, **style.literal())


def _levels(ax: Axes, values: pd.Series) -> Vector:
    """Name the levels on the axis, and give each row a place near its level's."""
    levels = values.astype("category").cat.remove_unused_categories().cat
    name_levels(ax, levels.categories)
    codes = floats(levels.codes.where(levels.codes >= 0))
    return codes + np.random.default_rng(0).uniform(-0.12, 0.12, len(codes))


def _cloud(ax: Axes, x: Vector, y: Vector, colour: str, marker: str = "o") -> Artist:
    known = np.isfinite(x) & np.isfinite(y)
    x, y = x[known], y[known]
    if len(x) > POINTS:
        # One point for each occupied cell of a fine grid looks like all of them, and loses no outlier.
        column, row = (((v - v.min()) / (np.ptp(v) or 1) * (GRID - 1)).astype(int) for v in (x, y))
        apart = ~pd.Index(column * GRID + row).duplicated()
        x, y = x[apart], y[apart]
    size, alpha = (4.5, 0.8) if len(x) < 200 else (3.2, 0.55) if len(x) < 2000 else (2.6, 0.5)
    many = len(x) > 300
    return ax.plot(x, y, marker, color=colour, markersize=size, alpha=alpha, mew=0, rasterized=many)[0]
