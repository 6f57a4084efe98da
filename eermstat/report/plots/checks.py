"""What a fit predicts along one input, and how its predictions compare with what happened."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from eermstat.report.plots import style
from eermstat.report.plots.points import POINTS, name_levels
from eermstat.report.plots.scales import floats

NAMED_ROWS = 3
_FITS = (("this fit", style.BLUE, "o", "-"), ("plain ERM", style.ORANGE, "s", "--"))


def effect(
    curve: pd.DataFrame, erm: pd.DataFrame | None = None, *, label: str = "prediction", ax: Axes | None = None
) -> Axes:
    """Draw an ``estimate`` with its band from ``low`` to ``high``, along the index, beside plain ERM's curve.

    A categorical index gives a point and a bar for each level.

    Examples
    --------
    >>> curve = pd.DataFrame({"estimate": [1, 2], "low": [0, 1], "high": [2, 3]}, pd.Index([20, 60], name="age"))
    >>> effect(curve).get_xlabel()
    'age'
    """
    ax, entries = style.axes(ax, style.name_of(curve.index, ""), label), []
    if isinstance(curve.index, pd.CategoricalIndex):
        name_levels(ax, curve.index)
        ax.set_xlim(-0.5, len(curve) - 0.5)
    for side, table, (name, colour, marker, dashes) in zip((-1, 1), (curve, erm), _FITS):
        if table is None:
            continue
        if isinstance(table.index, pd.CategoricalIndex):
            x = np.arange(len(table)) + (0.0 if erm is None else 0.12 * side)
            entries.append((name, _bars(ax, x, table["estimate"], table, colour, marker)))
            continue
        x = table.index.to_numpy()
        if table is curve:
            ax.fill_between(x, table["low"], table["high"], color=colour, alpha=0.18, linewidth=0)
        entries.append((name, ax.plot(x, floats(table["estimate"]), dashes, color=colour, linewidth=1.8)[0]))
    style.legend(ax, entries if erm is not None else [])
    return ax


def calibration(
    bins: pd.DataFrame, erm: pd.DataFrame | None = None, *, label: str = "response", ax: Axes | None = None
) -> Axes:
    """Draw each bin's ``observed``, with a bar from ``low`` to ``high``, against its ``predicted``.

    Examples
    --------
    >>> bins = pd.DataFrame({"predicted": [0.2], "observed": [0.1], "low": [0.0], "high": [0.3]})
    >>> calibration(bins, label="chance").get_ylabel()
    'observed chance'
    """
    ax = style.axes(ax, f"predicted {label}", f"observed {label}")
    entries: list[tuple[object, Artist]] = [
        ("this fit", _bars(ax, bins["predicted"], bins["observed"], bins, style.BLUE, "o"))
    ]
    if erm is not None:
        points = ax.plot(
            floats(erm["predicted"]), floats(erm["observed"]), "s", color=style.ORANGE, markersize=4
        )
        entries.append(("plain ERM", points[0]))
    middle = float(bins["predicted"].mean())
    entries.append(
        ("calibrated", ax.axline((middle, middle), slope=1, color=style.GREY, linewidth=0.8, zorder=1))
    )
    style.legend(ax, entries)
    return ax


def binned_residuals(
    predicted: ArrayLike, resid: ArrayLike, bound: ArrayLike, *, ax: Axes | None = None
) -> Axes:
    """Draw each bin's mean residual, within a band that would hold 95% of them if the fit were true.

    Examples
    --------
    >>> binned_residuals([0.2, 0.6], [0.01, -0.03], [0.1, 0.1]).get_ylabel()
    'mean residual in a bin'
    """
    ax, x = style.axes(ax, style.name_of(predicted, "predicted"), "mean residual in a bin"), floats(predicted)
    band = ax.fill_between(x, -floats(bound), floats(bound), color=style.GREY, alpha=0.18, linewidth=0)
    ax.axhline(0, color=style.GREY, linewidth=0.8)
    ax.plot(x, floats(resid), "o", color=style.BLUE, markersize=5)
    style.legend(ax, [("95% of bins, if the chances are right", band)])
    return ax


def influence(distance: pd.Series, *, ax: Axes | None = None) -> Axes:
    """Draw a spike for each row, and name the three highest by their index.

    Examples
    --------
    >>> influence(pd.Series([0.1, 0.9], ["a", "b"])).texts[0].get_text()
    'b'
    """
    ax, heights = style.axes(ax, "row", style.name_of(distance, "influence")), np.nan_to_num(floats(distance))
    highest = np.argsort(-heights, kind="stable")[:POINTS]
    ax.vlines(highest, 0, heights[highest], color=style.BLUE, linewidth=1)
    for at in highest[:NAMED_ROWS]:
        name = style.shorten(distance.index[at], 24)
        ax.text(at, heights[at], name, ha="center", va="bottom", fontsize=9, **style.literal())
    if len(heights) > POINTS:
        style.remark(ax, f"the highest {POINTS:,} of {len(heights):,}")
    return ax


def _bars(ax: Axes, x: ArrayLike, y: ArrayLike, ends: pd.DataFrame, colour: str, marker: str) -> Artist:
    ax.vlines(floats(x), floats(ends["low"]), floats(ends["high"]), color=colour, linewidth=1.8)
    return ax.plot(floats(x), floats(y), marker, color=colour, markersize=5)[0]
