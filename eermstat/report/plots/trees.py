"""A decision tree, drawn from left to right so that each leaf has a line to itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from eermstat.report.cells import width
from eermstat.report.formats.layout import wrap
from eermstat.report.plots import style

MOST_LEAVES = 48
FONT = 9
CHARACTER, LINE = 0.62 * FONT / 72, 1.25 * FONT / 72  # inches


@dataclass(frozen=True, eq=False)
class Node:
    """A box of a tree: its text, its (edge label, child) pairs, and the class that colours it.

    Examples
    --------
    >>> Node("age < 25", [("yes", Node("high", group="high")), ("no", Node("low", group="low"))])
    <Node 'age < 25': 2 children>
    """

    text: str
    children: Sequence[tuple[str, Node]] = ()
    group: str | None = None

    def __repr__(self) -> str:
        return f"<Node {self.text!r}: {len(self.children)} children>"


@dataclass(frozen=True)
class _Box:
    text: str
    edge: str
    group: str | None
    depth: int
    row: float
    children: list[_Box]


def tree(root: Node, *, max_depth: int = 4, ax: Axes | None = None) -> Axes:
    """Draw a tree. What lies below ``max_depth``, or would not fit on a page, is folded into a count.

    Examples
    --------
    >>> ax = tree(Node("age < 25", [("yes", Node("high")), ("no", Node("low"))]))
    >>> sorted(text.get_text() for text in ax.texts)
    ['age < 25', 'high', 'low', 'no', 'yes']
    """
    boxes = _boxes(root, _depth_that_fits(root, max_depth))
    # Lengths are in characters. Each level has room for its edge labels, then for its boxes.
    starts, ends = [], [0]
    for depth in range(max(box.depth for box in boxes) + 1):
        level = [box for box in boxes if box.depth == depth]
        starts.append(ends[-1] + max(_width(box.edge) for box in level) + (3 if depth else 1))
        ends.append(starts[-1] + max(_width(box.text) for box in level) + 3)
    rows = max(box.row for box in boxes) + 1
    size = (ends[-1] * CHARACTER, rows * (max(box.text.count("\n") for box in boxes) + 2.2) * LINE)

    ax = style.axes(ax, size=(size[0] + 0.2, size[1] + 0.2))
    ax.set_axis_off()
    ax.set(xlim=(0, ends[-1]), ylim=(rows - 0.5, -0.5))
    room = np.array(ax.bbox.size) / ax.figure.dpi
    font = {"fontsize": FONT * min(1, *(1.3 * room / size)), **style.literal()}
    colours = style.colours_of(box.group for box in boxes if box.group is not None)
    for box in boxes:
        x, fork = starts[box.depth], ends[box.depth + 1]
        edge = colours.get(box.group, style.GREY)
        fill = [0.82 + 0.18 * c for c in to_rgb(edge)] if box.group is not None else "white"
        frame = {"boxstyle": "round,pad=0.35", "facecolor": fill, "edgecolor": edge, "linewidth": 0.9}
        ax.text(x, box.row, box.text, va="center", color=style.INK, bbox=frame, **font)
        for child in box.children:
            xs, ys = [x, fork, fork, starts[child.depth]], [box.row, box.row, child.row, child.row]
            ax.plot(xs, ys, color="#AAAAAA", linewidth=1)
            ax.text(fork + 0.8, child.row - 0.03, child.edge, va="bottom", color="#555555", **font)
    return ax


def _depth_that_fits(root: Node, max_depth: int) -> int:
    tips = [root]
    for depth in range(min(max_depth, MOST_LEAVES)):
        tips = [tip for node in tips for tip in [child for _, child in node.children] or [node]]
        if len(tips) > MOST_LEAVES:
            return max(depth, 1)
    return min(max_depth, MOST_LEAVES)


def _boxes(root: Node, max_depth: int) -> list[_Box]:
    boxes: list[_Box] = []

    def place(edge: str, node: Node, depth: int) -> _Box:
        text, branches = node.text, list(node.children)
        if branches and depth == max_depth:
            text, branches = f"{text}\n… {_leaves(node):,} more leaves", []
        if len(branches) > MOST_LEAVES:
            branches[MOST_LEAVES:] = [("", Node(f"… {len(branches) - MOST_LEAVES:,} more branches"))]
        children = [place(label, child, depth + 1) for label, child in branches]
        row = (children[0].row + children[-1].row) / 2 if children else sum(not b.children for b in boxes)
        text = "\n".join(part for line in text.split("\n") for part in wrap(style.shorten(line, 120), 36))
        boxes.append(_Box(text, style.shorten(edge), node.group, depth, row, children))
        return boxes[-1]

    place("", root, 0)
    return boxes


def _leaves(root: Node) -> int:
    count, stack = 0, [root]
    while stack:
        children = stack.pop().children
        count += not children
        stack += (child for _, child in children)
    return count


def _width(text: str) -> int:
    return max(map(width, text.split("\n")))
