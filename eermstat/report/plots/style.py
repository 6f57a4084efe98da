"""The look that all plots share, set on each artist and never on matplotlib's global settings."""

from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.font_manager import fontManager

from eermstat.report.cells import one_line
from eermstat.report.formats.layout import wrap

# Okabe and Ito's palette, without its yellow, which is faint on white.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
COLOURS = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY)
INK, GREY, FAINT = "#222222", "#777777", "#E6E6E6"
SIZE = (6.4, 4.0)
_DASHES = ("-", "--", "-.", ":")
_WIDE_FONTS = (
    *("Noto Sans CJK JP", "Hiragino Sans", "Yu Gothic", "Microsoft YaHei", "Malgun Gothic"),
    *("IPAGothic", "IPAexGothic", "Arial Unicode MS", "Droid Sans Fallback"),
)
_AXIS_NAMES = {
    "lam": "penalty λ",
    "eta": "entropy bound η (nats)",
    "entropy": "conditional entropy (nats)",
    "explainability": "explainability (nats)",
    "cond_var": "conditional variance",
    "e_star": "E*",
    "bits": "entropy bound (bits)",
}


def axes(ax: Axes | None, xlabel: str = "", ylabel: str = "", size: tuple[float, float] = SIZE) -> Axes:
    """``ax``, or those of a new figure, styled and labelled."""
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=size, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelsize=9)
    ax.grid(color=FAINT, linewidth=0.6)
    ax.set_axisbelow(True)
    for axis, label, letters in ((ax.xaxis, xlabel, 70), (ax.yaxis, ylabel, 45)):
        words = " ".join(map(shorten, one_line(label).split(" ")))
        axis.set_label_text("\n".join(wrap(shorten(words, 120), letters)), **literal())
    return ax


def literal() -> dict[str, Any]:
    """Text properties under which a name is drawn as typed, in an installed font that has its letters."""
    installed = {font.name for font in fontManager.ttflist}
    family = [*mpl.rcParams["font.family"], *(name for name in _WIDE_FONTS if name in installed)]
    return {"parse_math": False, "usetex": False, "fontfamily": family}


def shorten(label: object, limit: int = 44) -> str:
    """A name on one line. A long one loses its middle, since names tend to differ at their ends."""
    text = one_line(label)
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[-(limit // 2 - 1) :]}"


def name_of(values: object, default: str) -> str:
    name = getattr(values, "name", None)
    return default if name is None else str(name)


def quantity(values: object, default: str) -> str:
    """The axis label of one of the package's own quantities."""
    name = name_of(values, default)
    return _AXIS_NAMES.get(name, name)


def stroke(i: int) -> dict[str, Any]:
    """The ``i``-th line style, as keywords of ``ax.plot``. Dashes change too, for print in grey.

    Examples
    --------
    >>> stroke(1)["linestyle"]
    '--'
    """
    return {"color": COLOURS[i % len(COLOURS)], "linestyle": _DASHES[i % len(_DASHES)], "linewidth": 1.8}


def colours_of(groups: Iterable[object]) -> dict[object, str]:
    return {group: COLOURS[i % len(COLOURS)] for i, group in enumerate(sorted(set(groups), key=str))}


def dot(ax: Axes, x: Any, y: Any, colour: str = VERMILION, marker: str = "o") -> Artist:
    return ax.plot(x, y, marker, color=colour, markersize=8, markeredgecolor="white", zorder=5)[0]


def upright(ax: Axes, x: float, linestyle: str = "--") -> Artist:
    return ax.axvline(x, color=INK, linestyle=linestyle, linewidth=1)


def legend(ax: Axes, entries: Sequence[tuple[object, Artist]], outside: bool = False) -> None:
    if not entries:
        return
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if outside else {"loc": "best"}
    handles = [artist for _, artist in entries]
    # matplotlib drops a label that starts with an underscore, so the texts are set afterwards.
    box = ax.legend(handles, ["?"] * len(entries), fontsize=9, edgecolor="none", **place)
    for text, (label, _) in zip(box.get_texts(), entries):
        text.set(text=shorten(label), **literal())


def remark(ax: Axes, text: str) -> None:
    """Say, above the plot, what it leaves out, after any earlier remark."""
    said = ax.get_title("right")
    ax.set_title(
        said if text in said else f"{said}; {text}".removeprefix("; "), loc="right", fontsize=8, color=GREY
    )
