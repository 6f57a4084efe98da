"""Weights and their intervals."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from eermstat.report.plots import style
from eermstat.report.plots.scales import floats

SHOWN = 40


def weights(
    params: pd.Series,
    intervals: pd.DataFrame | None = None,
    *,
    erm: pd.Series | None = None,
    erm_intervals: pd.DataFrame | None = None,
    label: str = "weight",
    ax: Axes | None = None,
) -> Axes:
    """Draw each weight with its interval, beside plain ERM's. Of more than 40, the largest are shown.

    Intervals are frames of two columns, as ``conf_int()`` gives them, with rows in the order of ``params``.

    Examples
    --------
    >>> params = pd.Series({"age": 0.5, "$x$": -1.0})
    >>> [label.get_text() for label in weights(params, erm=2 * params).get_yticklabels()]
    ['age', '$x$']
    """
    shown = np.sort(np.argsort(-np.nan_to_num(np.abs(floats(params))), kind="stable")[:SHOWN])
    rows = np.arange(len(shown))
    ax = style.axes(ax, label, size=(style.SIZE[0], max(2.0, 1.0 + 0.32 * len(rows))))
    shift = 0.0 if erm is None else 0.16
    entries = []
    for name, values, ends, y, colour, marker in [
        ("this fit", params, intervals, rows - shift, style.BLUE, "o"),
        ("plain ERM", erm, erm_intervals, rows + shift, style.ORANGE, "s"),
    ]:
        if values is None:
            continue
        if ends is not None:
            ax.hlines(y, floats(ends)[shown, 0], floats(ends)[shown, 1], color=colour, linewidth=1.8)
        entries.append((name, ax.plot(floats(values)[shown], y, marker, color=colour, markersize=5)[0]))
    ax.axvline(0, color=style.GREY, linewidth=0.8, zorder=1)
    ax.set_yticks(rows, [style.shorten(name) for name in params.index[shown]], **style.literal())
    ax.set_ylim(max(len(rows), 1) - 0.4, -0.6)
    ax.grid(False, axis="y")
    if len(params) > SHOWN:
        style.remark(ax, f"the largest {SHOWN} of {len(params):,}")
    if erm is not None:
        style.legend(ax, entries)
    return ax
