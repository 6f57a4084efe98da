"""Plots as images inside a page."""

import base64
import html
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eermstat.report.cells import one_line
from eermstat.report.plots.style import SIZE

Draw = Callable[[Axes], object]
# Text stays text, so the reader's browser finds a font for any script; the salt makes files repeatable.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "eermstat"}


@dataclass(frozen=True)
class Picture:
    """A drawn plot, and the axes that say where its values lie."""

    svg: bytes
    ax: Axes

    def tag(self, description: str) -> str:
        source = "data:image/svg+xml;base64," + base64.b64encode(self.svg).decode()
        return f'<img src="{source}" alt="{html.escape(one_line(description))}">'

    def position(self, x: float, y: float) -> dict[str, str]:
        """Where a point of the data lies in the image, as CSS."""
        across, up = (self.ax.transData - self.ax.figure.transFigure).transform((x, y))
        return {"left": f"{across:.2%}", "top": f"{1 - up:.2%}"}


def picture(draw: Draw, size: tuple[float, float] = SIZE) -> Picture:
    with mpl.rc_context(_SETTINGS), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(size, layout="constrained")
        ax = figure.add_subplot()
        draw(ax)
        # A plot that names many rows needs a line for each.
        figure.set_figheight(max(size[1], 1 + 0.2 * len(ax.get_yticks())))
        image = io.BytesIO()
        figure.savefig(image, format="svg", dpi=144, bbox_inches=figure.bbox_inches, metadata={"Date": None})
    return Picture(image.getvalue(), ax)
