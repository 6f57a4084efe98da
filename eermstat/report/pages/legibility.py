"""Arranges a plot for a narrow page by measuring its text, so that nothing is cut, collides or is covered."""

from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, MaxNLocator, ScalarFormatter

from eermstat.report.formats.layout import wrap
from eermstat.report.plots import style
from eermstat.report.prose import rounded

AXES_HEIGHT = 2.0  # inches; the figure is as much taller as its text needs
AMPLE_HEIGHT = 20.0
FONT = 9
GAP = 5  # points between two ticks' labels
LEGEND_KEY = 40  # points that an entry needs beside its text
LARGE = 1e4  # from here, numbers on an axis have commas


def make_legible(figure: Figure, ax: Axes) -> None:
    """Lay out a figure that has one plot, for good. Its dpi must be 72, so that pixels are points."""
    layout = figure.get_layout_engine()
    assert layout is not None
    width = figure.bbox.width
    for axis in (ax.xaxis, ax.yaxis):
        _spell_out_numbers(axis)
        axis.label.set_fontsize(FONT)
    if isinstance(locator := ax.yaxis.get_major_locator(), MaxNLocator):
        locator.set_params(nbins=6)
    _wrap(ax.yaxis.label, AXES_HEIGHT * figure.dpi)
    _move_legend_below(figure, ax)
    figure.set_figheight(AMPLE_HEIGHT)
    layout.execute(figure)

    room = ax.get_position(original=True).width * width
    _wrap(ax.xaxis.label, room)
    for title in (child for child in ax.get_children() if isinstance(child, Text) and child not in ax.texts):
        _wrap(title, room)
    _part_ticks(ax)
    layout.execute(figure)

    # The margins keep their size, and the axes get theirs.
    left, bottom, across, up = ax.get_position(original=True).bounds
    height = AMPLE_HEIGHT * (1 - up) + AXES_HEIGHT
    figure.set_layout_engine("none")
    figure.set_figheight(height)
    ax.set_position((left, bottom * AMPLE_HEIGHT / height, across, AXES_HEIGHT / height))


def _spell_out_numbers(axis: Axis) -> None:
    """1,200,000 in place of 1.2 and a "1e6" in the corner."""
    size = np.abs(axis.get_view_interval()).max()
    if isinstance(axis.get_major_formatter(), ScalarFormatter) and LARGE <= size < 1e13:
        axis.set_major_formatter(FuncFormatter(lambda value, _: rounded(round(value, 6), 13)))


def _wrap(text: Text, room: float) -> None:
    """Break a text into lines no longer than ``room``."""
    whole = text.get_text().replace("\n", " ")
    letters = len(whole)
    while letters > 1 and (length := text.get_window_extent().size[int(text.get_rotation() == 90)]) > room:
        letters = min(letters - 1, int(letters * room / length) + 1)
        text.set_text("\n".join(wrap(whole, letters)))


def _move_legend_below(figure: Figure, ax: Axes) -> None:
    if (inside := ax.get_legend()) is None:
        return
    names = [text.get_text() for text in inside.get_texts()]
    widest = max(text.get_window_extent().width for text in inside.get_texts())
    columns = max(int(figure.bbox.width / (widest + LEGEND_KEY + 2 * GAP)), 1)
    below = figure.legend(
        [handle for handle in inside.legend_handles if handle is not None],
        ["?"] * len(names),
        loc="outside lower center",
        ncols=columns,
        fontsize=FONT,
        frameon=False,
        columnspacing=1,
    )
    inside.remove()
    for text, name in zip(below.get_texts(), names):
        text.set(text=name, **style.literal())
        _wrap(text, figure.bbox.width - LEGEND_KEY)


def _part_ticks(ax: Axes) -> None:
    """Where the labels below the axes run together: fewer numbers, then names on end, then fewer of those."""
    locator = ax.xaxis.get_major_locator()
    if isinstance(locator, MaxNLocator):
        for bins in range(6, 0, -1):
            locator.set_params(nbins=bins)
            if not _collide(ax):
                return
    if _collide(ax):
        ax.tick_params("x", labelrotation=90)
    while _collide(ax):
        labels = _labels_in_view(ax)[::2]
        places = [label.get_unitless_position()[0] for label in labels]
        ax.set_xticks(places, [label.get_text() for label in labels], **style.literal())


def _labels_in_view(ax: Axes) -> list[Text]:
    low, high = sorted(ax.get_xlim())
    return [label for label in ax.get_xticklabels() if low <= label.get_unitless_position()[0] <= high]


def _collide(ax: Axes) -> bool:
    boxes = [label.get_window_extent() for label in _labels_in_view(ax)]
    return any(second.x0 - first.x1 < GAP for first, second in pairwise(boxes))
