"""Turns a plot into SVG inside a page, and finds where a point of its data lies in that picture.

It changes none of matplotlib's settings and no warning filter, so pages can be written from several threads.
"""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from eermstat.report.pages.legibility import make_legible
from eermstat.report.plots import style

WIDTH = 3.5  # inches: less than a small phone's width, so that text is never scaled down
POINTS = 72  # in an inch, and the unit of an SVG
RASTER_DPI = 144
# The colours that the style sheet sets, since they differ on a dark page.
_THEMED = {
    "#000000": "ink",
    style.INK: "ink",
    style.GREY: "grey",
    style.FAINT: "line",
    style.BLUE: "blue",
    "#ffffff": "paper",
}
_ANCHORS = {"left": ("start", 0.0), "center": ("middle", 0.5), "right": ("end", 1.0)}


@dataclass(frozen=True)
class Picture:
    """A drawn plot, as the contents of an ``svg`` element, and the axes that it was drawn on."""

    shapes: str
    ax: Axes

    @property
    def view_box(self) -> str:
        return "0 0 {:.2f} {:.2f}".format(*self.ax.figure.bbox.size)

    def place(self, x: float, y: float | None) -> str:
        """The CSS that puts an element at a point of the data or, without ``y``, along the upright at ``x``."""
        to_image = self.ax.transData - self.ax.figure.transFigure
        heights = self.ax.get_ylim() if y is None else (y, y)
        (left, bottom), (_, top) = to_image.transform([(x, height) for height in heights])
        return f"left: {left:.2%}; top: {1 - top:.2%}" + (f"; bottom: {bottom:.2%}" if y is None else "")


class _TextRenderer(RendererSVG):
    """Leaves text as text, so that the reader's browser finds a font for any script."""

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> tuple[float, float, float]:
        """A letter that matplotlib's font lacks is given the room of a wide one."""
        font = font_manager.get_font(font_manager.findfont(prop))
        known = "".join(letter if font.get_char_index(ord(letter)) else "W" for letter in s)
        return super().get_text_width_height_descent(known, prop, ismath)

    def draw_text(
        self,
        gc: Any,
        x: float,
        y: float,
        s: str,
        prop: Any,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        if ismath:
            super().draw_text(gc, x, y, s, prop, angle, ismath, mtext)
            return
        # Text is anchored where it is aligned, so it stays in place in a narrower font. Lines of a label are centred.
        anchor, share = _ANCHORS["center" if mtext is None or angle else mtext.get_horizontalalignment()]
        attributes = {
            "x": f"{share * self.get_text_width_height_descent(s, prop, False)[0]:.2f}",
            "text-anchor": anchor,
            "transform": f"translate({x:.2f} {y:.2f}) rotate({-angle:g})",
            "style": f"font-size: {prop.get_size():g}px; fill: {to_hex(gc.get_rgb())}",
        }
        self.writer.element("text", s, attrib=attributes)


class _MeasuringCanvas(FigureCanvasBase):
    """Has the layout measure text as `_TextRenderer` does."""

    def __init__(self, figure: Figure) -> None:
        super().__init__(figure)
        self._renderer = _TextRenderer(1, 1, io.StringIO())

    def get_renderer(self) -> _TextRenderer:
        return self._renderer


def picture(draw: Callable[[Axes], object], name: str) -> Picture:
    """``name`` begins the ids in the picture, and must differ from that of any other on its page."""
    figure = Figure((WIDTH, WIDTH), dpi=POINTS, layout="constrained", frameon=False)
    _MeasuringCanvas(figure)
    ax = figure.add_subplot(facecolor="none")
    draw(ax)
    make_legible(figure, ax)
    svg = io.StringIO()
    width, height = figure.get_size_inches()
    vector = _TextRenderer(POINTS * width, POINTS * height, svg, image_dpi=RASTER_DPI)
    mixed: Any = MixedModeRenderer(figure, width, height, RASTER_DPI, vector)
    figure.draw(mixed)
    vector.finalize()
    return Picture(_for_a_page(svg.getvalue(), name), ax)


def _for_a_page(svg: str, name: str) -> str:
    """The shapes of an SVG file, with the page's colours, and ids that are the same every time."""
    shapes = svg[svg.index("</defs>") + len("</defs>") : svg.rindex("</svg>")]
    ids: dict[str, str] = {}

    def rewritten(tag: re.Match[str]) -> str:
        text = re.sub(
            r'(?<= id=")[^"]+|(?<=href="#)[^"]+|(?<=url\(#)[^)]+',
            lambda found: ids.setdefault(found[0], f"{name}-{len(ids)}"),
            tag[0],
        )
        for colour, role in _THEMED.items():
            text = text.replace(f": {colour.lower()}", f": var(--{role})")
        return text

    return re.sub("<[^>]+>", rewritten, shapes)
