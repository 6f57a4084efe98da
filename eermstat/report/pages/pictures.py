"""Turns a plot into an image inside a page, and finds where a point of its data lies in that image."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

SIZE = (3.9, 3.0)  # inches: about a phone's width, so that the text is never scaled down by much
_SETTINGS = {
    "svg.fonttype": "none",  # text stays text, so the reader's browser finds a font for any script
    "svg.hashsalt": "eermstat",  # the same file every time
    "axes.labelsize": 9,
}


@dataclass(frozen=True)
class Picture:
    """A drawn plot, as the source of an image, and the axes that it was drawn on."""

    source: str
    ax: Axes

    def place(self, x: float, y: float | None) -> str:
        """The CSS that puts an element at a point of the data or, without ``y``, along the upright at ``x``."""
        to_image = self.ax.transData - self.ax.figure.transFigure
        heights = self.ax.get_ylim() if y is None else (y, y)
        (left, bottom), (_, top) = to_image.transform([(x, height) for height in heights])
        return f"left: {left:.2%}; top: {1 - top:.2%}" + (f"; bottom: {bottom:.2%}" if y is None else "")


def picture(draw: Callable[[Axes], object]) -> Picture:
    with mpl.rc_context(_SETTINGS), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(SIZE, layout="constrained")
        ax = figure.add_subplot()
        draw(ax)
        image = io.BytesIO()
        figure.savefig(image, format="svg", dpi=144, bbox_inches=figure.bbox_inches, metadata={"Date": None})
    return Picture("data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode(), ax)
