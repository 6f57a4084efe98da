"""A directed network, drawn from earlier to later."""

import pandas as pd
from matplotlib.axes import Axes

from eermstat.report.plots import style

SHOWN = 40  # edges


def _columns(tiers: pd.Series, edges: pd.DataFrame) -> pd.Series:
    """Each node's column in the drawing: right of all earlier tiers, and of its own causes."""
    columns = pd.Series(0, tiers.index)
    for node, tier in tiers.items():
        before = (tiers < tier) | tiers.index.isin(edges["cause"][edges["effect"] == node])
        columns[node] = columns[before].max() + 1 if before.any() else 0
    return columns


def network(tiers: pd.Series, edges: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the nodes that have an edge, with arrows as wide as their weights. Of many, the heaviest are shown.

    ``tiers`` gives each node's place in time, with causes before their effects. ``edges`` has the columns
    ``cause``, ``effect`` and ``weight``.

    Examples
    --------
    >>> edges = pd.DataFrame({"cause": ["rain"], "effect": ["wet"], "weight": [0.9]})
    >>> [text.get_text() for text in network(pd.Series({"rain": 0, "wet": 1}), edges).texts[:2]]
    ['rain', 'wet']
    """
    shown = edges.nlargest(SHOWN, "weight")
    x = _columns(tiers[tiers.index.isin([*shown["cause"], *shown["effect"]])], shown)
    rows = x.groupby(x).transform("size")
    y = (x.groupby(x).cumcount() + 0.5) / rows
    width, height = (x.max() + 1, rows.max()) if len(x) else (1, 1)
    ax = style.axes(ax, size=(max(style.SIZE[0], 2.3 * width), max(style.SIZE[1], 0.6 * height)))
    box = {"boxstyle": "round,pad=0.3", "facecolor": "white", "edgecolor": style.GREY}
    labels = {
        node: ax.text(
            x[node],
            y[node],
            style.shorten(node, 30),
            ha="center",
            va="center",
            size=8,
            bbox=box,
            **style.literal(),
        )
        for node in x.index
    }
    for cause, effect, weight in shown.itertuples(index=False):
        # An arrow that skips a column is bent, so as not to seem to pass through a node there.
        bend = 0.0 if x[effect] - x[cause] == 1 else 0.12 if y[cause] + y[effect] > 1 else -0.12
        arrow = {"arrowstyle": "-|>", "color": style.BLUE, "alpha": 0.7, "linewidth": 0.5 + 4 * weight}
        arrow |= {"connectionstyle": f"arc3,rad={bend}", "shrinkA": 3, "shrinkB": 3}
        ax.annotate(
            "",
            (0, 0.5),
            (1, 0.5),
            xycoords=labels[effect],
            textcoords=labels[cause],
            arrowprops=arrow,
            zorder=1,
        )
    ax.set(xlim=(-0.5, width - 0.5), ylim=(1.05, -0.05))
    ax.set_axis_off()
    if len(edges) > SHOWN or edges.empty:
        style.remark(ax, f"the heaviest {SHOWN} of {len(edges):,} edges" if len(edges) else "no edges")
    return ax
