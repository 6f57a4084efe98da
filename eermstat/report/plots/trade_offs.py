"""Risk against conditional entropy."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from eermstat.report.plots import style
from eermstat.report.plots.scales import AxisScale, floats, horizontal

Point = tuple[float, float]
ENTROPY = "conditional entropy (nats); lower is easier to anticipate"


def trade_off(
    entropy: ArrayLike,
    risk: ArrayLike,
    *,
    fit: Point | None = None,
    erm: Point | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a path's risk against its entropy, with the fit and plain ERM as ``(entropy, risk)`` points.

    Examples
    --------
    >>> trade_off([1.0, 0.5, -np.inf], [2.0, 3.0, 9.0], fit=(0.5, 3.0)).get_xticklabels()[0].get_text()
    '−∞'
    """
    ax = style.axes(ax, ENTROPY, style.name_of(risk, "risk"))
    place = horizontal(ax, entropy, [point[0] for point in (fit, erm) if point is not None])
    _curve(ax, place, entropy, risk, 0)
    entries = []
    if erm is not None:
        entries.append(("plain ERM", style.dot(ax, place(erm[0]), erm[1], style.INK, "s")))
    if fit is not None:
        entries.append(("this fit", style.dot(ax, place(fit[0]), fit[1])))
    style.legend(ax, entries)
    return ax


def risk_curve(
    eta: ArrayLike,
    risk: ArrayLike,
    *,
    held_out: ArrayLike | None = None,
    knee: float | None = None,
    fit: Point | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the analytical risk at each bound ``eta``, and the ``held_out`` risk at the same bounds.

    Examples
    --------
    >>> risk_curve([-1, 0, 1], [9, 4, 2], held_out=[9.5, 4.2, 2.6], knee=1).get_ylabel()
    'risk'
    """
    ax = style.axes(ax, style.quantity(None, "eta"), "risk")
    place = horizontal(ax, eta, knee, None if fit is None else fit[0])
    entries = [("Gaussian curve", _curve(ax, place, eta, risk, 0))]
    if held_out is not None:
        points = ax.plot(place(eta), floats(held_out), "^", color=style.ORANGE, markersize=4)[0]
        entries.append(("held-out risk", points))
    if knee is not None:
        entries.append(("knee: plain ERM", style.upright(ax, float(place(knee)), ":")))
    if fit is not None:
        entries.append(("this fit", style.dot(ax, place(fit[0]), fit[1])))
    style.legend(ax, entries)
    return ax


def frontiers(
    curves: Mapping[str, pd.DataFrame],
    *,
    fits: Mapping[str, Point] | None = None,
    xlabel: str = ENTROPY,
    ylabel: str = "risk",
    ax: Axes | None = None,
) -> Axes:
    """Draw several paths, each a frame of ``entropy`` and ``risk``, with a dot for each of ``fits``.

    Examples
    --------
    >>> path = pd.DataFrame({"entropy": [1.0, 0.0], "risk": [2.0, 5.0]})
    >>> frontiers({"expert": path}, fits={"expert": (0.0, 5.0)}).get_legend().get_texts()[0].get_text()
    'expert'
    """
    fits = fits or {}
    ax = style.axes(ax, xlabel, ylabel)
    place = horizontal(ax, *(curve["entropy"] for curve in curves.values()), [x for x, _ in fits.values()])
    entries = {}
    for i, name in enumerate(dict.fromkeys([*curves, *fits])):
        if name in fits:
            entries[name] = style.dot(ax, place(fits[name][0]), fits[name][1], style.stroke(i)["color"])
        if name in curves:
            entries[name] = _curve(ax, place, curves[name]["entropy"], curves[name]["risk"], i)
    style.legend(ax, list(entries.items()), outside=len(entries) > 6)
    return ax


def _curve(ax: Axes, place: AxisScale, entropy: ArrayLike, risk: ArrayLike, i: int) -> Artist:
    x = place(entropy)
    order = np.argsort(x, kind="stable")
    return ax.plot(x[order], floats(risk)[order], **style.stroke(i))[0]
