"""Quantities against the one thing that was varied: a penalty, a bound, a size or a threshold."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from eermstat.report.cells import format_value
from eermstat.report.plots import style
from eermstat.report.plots.scales import AxisScale, floats, horizontal

NAMED_LINES = 12
DRAWN_LINES = 200


def lines(
    along: ArrayLike,
    curves: pd.DataFrame,
    *,
    ylabel: str = "",
    mark: float | None = None,
    mark_label: str = "this fit",
    ax: Axes | None = None,
) -> Axes:
    """Draw a line for each column of ``curves``, and an upright at ``mark``.

    A Series named ``lam``, ``l1`` or ``l2`` gets a logarithmic axis. Of many columns, the twelve that reach
    furthest from zero are named.

    Examples
    --------
    >>> lines(pd.Series([0, 1, np.inf], name="lam"), pd.DataFrame({"risk": [1, 2, 4]})).get_xscale()
    'log'
    """
    ax, place = _axes(ax, along, ylabel, mark)
    x, y = place(along), curves.to_numpy(dtype=float, na_value=np.nan)
    order = np.argsort(x, kind="stable")
    by_size = np.argsort(-np.nan_to_num(np.abs(y)).max(axis=0, initial=0), kind="stable")
    ax.plot(x[order], y[:, by_size[NAMED_LINES:DRAWN_LINES]][order], color="#BBBBBB", linewidth=0.7)
    marker = "o" if len(x) <= 25 else ""
    entries: list[tuple[object, Artist]] = [
        (curves.columns[j], ax.plot(x[order], y[order, j], marker=marker, markersize=4, **style.stroke(i))[0])
        for i, j in enumerate(sorted(by_size[:NAMED_LINES]))
    ]
    if len(by_size) > DRAWN_LINES:
        style.remark(ax, f"the largest {DRAWN_LINES} of {len(by_size):,}")
    if mark is not None:
        entries.append((mark_label, style.upright(ax, float(place(mark)))))
    style.legend(ax, entries, outside=len(entries) > 5)
    return ax


def weight_path(
    along: pd.Series,
    params: pd.DataFrame,
    *,
    mark: float | None = None,
    label: str = "weight",
    ax: Axes | None = None,
) -> Axes:
    """Draw each weight along a path; ``params`` has a row for each value of ``along``.

    Examples
    --------
    >>> weight_path(pd.Series([0, 1], name="lam"), pd.DataFrame({"x": [2, 1]}), mark=1).get_ylabel()
    'weight'
    """
    ax = lines(along, params, ylabel=label, mark=mark, ax=ax)
    ax.axhline(0, color=style.GREY, linewidth=0.8, zorder=1)
    return ax


def survival(
    curves: pd.DataFrame,
    ends: Sequence[ArrayLike] | None = None,
    *,
    ylabel: str = "survival",
    ax: Axes | None = None,
) -> Axes:
    """Draw each column of ``curves``, whose index is the time, as steps. ``ends`` are the two edges of their bands.

    Examples
    --------
    >>> survival(pd.DataFrame({"a": [1, 0.5]}, pd.Index([0, 2], name="time"))).get_xlabel()
    'time'
    """
    ax = lines(curves.index.to_series(), curves, ylabel=ylabel, ax=ax)
    for line in ax.lines[-curves.shape[1] :]:
        line.set(drawstyle="steps-post", marker="")
    if ends is not None:
        low, high = (floats(each).reshape(curves.shape).T for each in ends)
        for curve, lower, upper in zip(curves.to_numpy(float).T, low, high):
            drawn = (line for line in ax.lines if np.array_equal(line.get_ydata(), curve, equal_nan=True))
            colour = next(drawn).get_color()
            ax.fill_between(curves.index, lower, upper, step="post", color=colour, alpha=0.15, linewidth=0)
    ax.set_ylim(0, 1.02)
    return ax


def e_star(along: pd.Series, values: ArrayLike, *, mark: float | None = None, ax: Axes | None = None) -> Axes:
    """Draw E* along a path, with its peak, and an upright at ``mark``.

    Examples
    --------
    >>> e_star(pd.Series([0, 1, 9], name="lam"), [0.5, 0.75, 0.6]).get_ylabel()
    'E*'
    """
    ax, place = _axes(ax, along, "E*", mark)
    x, y = place(along), floats(values)
    order = np.argsort(x, kind="stable")
    ax.plot(x[order], y[order], **style.stroke(0))
    entries = []
    if np.isfinite(y).any():
        peak = np.nanargmax(y)
        entries.append((f"best: {y[peak]:.3f}", style.dot(ax, x[peak], y[peak], marker="D")))
    if mark is not None:
        entries.append(("this fit", style.upright(ax, float(place(mark)))))
    style.legend(ax, entries)
    return ax


def cv(
    lam: ArrayLike, risk: ArrayLike, se: ArrayLike, *, lam_min: float, lam_1se: float, ax: Axes | None = None
) -> Axes:
    """Draw held-out risk, give or take one standard error, against the penalty.

    Examples
    --------
    >>> cv([0, 1, 10], [2.0, 1.9, 3.0], [0.1, 0.1, 0.2], lam_min=1, lam_1se=1).get_ylabel()
    'held-out risk'
    """
    along = pd.Series(floats(lam), name=style.name_of(lam, "lam"))
    ax, place = _axes(ax, along, style.name_of(risk, "held-out risk"), [lam_min, lam_1se])
    order = np.argsort(floats(lam))
    x, mean, error = place(lam)[order], floats(risk)[order], floats(se)[order]
    ax.plot(x, mean, marker="o", markersize=3, **style.stroke(0))
    band = ax.fill_between(x, mean - error, mean + error, color=style.BLUE, alpha=0.18, linewidth=0)
    marks = [
        (f"{name} = {format_value(value)}", style.upright(ax, float(place(value)), dashes))
        for name, value, dashes in [(f"{along.name}_min", lam_min, ":"), (f"{along.name}_1se", lam_1se, "--")]
    ]
    style.legend(ax, [("± one standard error", band), *marks])
    return ax


def tree_path(
    bits: ArrayLike, measures: pd.DataFrame, *, mark: float | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a tree's measures against its entropy bound.

    Examples
    --------
    >>> tree_path([0, 1, 2], pd.DataFrame({"accuracy": [0.8, 0.9, 0.95]})).get_xlabel()
    'entropy bound (bits)'
    """
    return lines(pd.Series(floats(bits), name="bits"), measures, mark=mark, ax=ax)


def fidelity_frontier(
    size: ArrayLike, fidelity: pd.Series | pd.DataFrame, *, chosen: int | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the fidelity of rule sets against their size, with an upright at the ``chosen`` size.

    Examples
    --------
    >>> fidelity_frontier([1, 2, 4], pd.Series([0.8, 0.9, 0.91]), chosen=2).get_xlabel()
    'rules'
    """
    if not isinstance(fidelity, pd.DataFrame):
        fidelity = pd.DataFrame({style.name_of(fidelity, "fidelity"): floats(fidelity)})
    along = pd.Series(floats(size), name=style.name_of(size, "rules"))
    ax = lines(along, fidelity, ylabel="fidelity", mark=chosen, mark_label="chosen", ax=ax)
    if along.max() > 40:
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ticks = [step * 10**power for power in range(7) for step in (1, 2, 5)]
        ticks = [tick for tick in ticks if along.min() <= tick <= along.max()]
        ax.set_xticks(ticks, map(str, ticks))
        ax.autoscale_view()
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def threshold(
    thresholds: pd.Series, measures: pd.DataFrame, *, current: float | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a rule's measures as one of its thresholds moves.

    Examples
    --------
    >>> threshold(pd.Series([20, 30], name="age"), pd.DataFrame({"coverage": [0.1, 0.4]})).get_xlabel()
    'threshold of age'
    """
    along = pd.Series(floats(thresholds), name=f"threshold of {style.name_of(thresholds, 'the condition')}")
    return lines(along, measures, mark=current, mark_label="the rule as it is", ax=ax)


def _axes(ax: Axes | None, along: ArrayLike, ylabel: str, marks: ArrayLike | None) -> tuple[Axes, AxisScale]:
    ax = style.axes(ax, style.quantity(along, ""), ylabel)
    return ax, horizontal(ax, along, marks, log=style.name_of(along, "") in ("lam", "l1", "l2"))
