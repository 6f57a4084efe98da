"""The order in which rules were merged."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from eermstat.report.plots import style
from eermstat.report.plots.scales import floats

NAMED_LEAVES = 40


def dendrogram(
    merges: ArrayLike,
    labels: Sequence[str],
    *,
    groups: Sequence[object] | None = None,
    cut: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw merges from left to right, with an upright at the height ``cut``.

    Parameters
    ----------
    merges : array
        Rows of (left, right, height), numbered as in scipy's linkage. They may leave several trees.
        Each is drawn at the greatest height so far.
    labels : sequence of str
        One for each leaf; drawn when there are at most 40.
    groups : sequence, optional
        Each leaf's outcome, which colours its tree.

    Examples
    --------
    >>> ax = dendrogram([(0, 2, 0.3)], ["age < 25", "age >= 60", "age < 30"])
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['age >= 60', 'age < 25', 'age < 30']
    """
    n, steps = len(labels), floats(merges)
    children = [(int(step[0]), int(step[1])) for step in steps]
    # A merge never stands left of an earlier one, so that an upright line is always a cut.
    heights = list(accumulate([0.0] * n + [step[2] for step in steps], max))
    order = _leaf_order(n, children)
    rows = np.argsort(order).astype(float).tolist()
    palette = style.colours_of([] if groups is None else groups)
    colours = [style.BLUE] * n if groups is None else [palette[group] for group in groups]
    brackets = []
    for (a, b), top in zip(children, heights[n:]):
        brackets.append([(heights[a], rows[a]), (top, rows[a]), (top, rows[b]), (heights[b], rows[b])])
        rows.append((rows[a] + rows[b]) / 2)
        colours.append(colours[a] if colours[a] == colours[b] else style.GREY)

    named = n <= NAMED_LEAVES and any(labels)
    size = (8.0, max(2.5, 1 + 0.22 * n)) if named else style.SIZE
    ax = style.axes(ax, "distance at which rules merge", "" if named else f"{n:,} rules", size)
    ax.add_collection(LineCollection(brackets, colors=colours[n:], linewidths=1.4 if named else 0.6))
    if named:
        ax.scatter(np.zeros(n), rows[:n], s=12, c=colours[:n])
    names = [style.shorten(labels[leaf], 60) for leaf in order] if named else []
    ax.set_yticks(range(len(names)), names, fontsize=8, **style.literal())
    reach = max([*heights, cut or 0.0]) or 1.0
    ax.set(xlim=(-0.02 * reach, 1.04 * reach), ylim=(n - 0.5 + n / 100, -0.6 - n / 100))
    ax.grid(False, axis="y")
    entries = [(group, Line2D([], [], color=colour)) for group, colour in palette.items()]
    cuts = [] if cut is None else [("cut", style.upright(ax, cut))]
    style.legend(ax, [*entries[: len(style.COLOURS)], *cuts], outside=True)
    return ax


def _leaf_order(n: int, children: list[tuple[int, int]]) -> list[int]:
    """Leaves in an order in which no branches cross. A chain of merges is too deep for recursion."""
    merged = {node for pair in children for node in pair}
    stack = [node for node in reversed(range(n + len(children))) if node not in merged]
    order = []
    while stack:
        node = stack.pop()
        if node < n:
            order.append(node)
        else:
            stack += reversed(children[node - n])
    return order
