"""Pictures of a patch: outlined where it lies in real images, and the same images with it painted out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from eermstat.rules.language.cells import Floats, Ints, Mask

OUTLINE = "#ff2e88"  # it stands out on black, on white and on most photographs


class Example(NamedTuple):
    """An image from 0 to 1, the pixels in which it has a patch, and the image with those painted out."""

    image: Floats
    outlined: Mask
    painted: Floats


def _show(ax: Any, image: Floats, left: float = 0, top: float = 0) -> None:
    height, width = image.shape[:2]
    colours = np.broadcast_to(image[..., :3], (height, width, 3)).clip(0, 1)
    ax.imshow(colours, extent=(left, left + width, top + height, top), interpolation="nearest")


def _edges(mask: Mask) -> Floats:
    """The sides of pixels that part the mask from the rest, each as two points (x, y)."""
    padded = np.pad(mask, 1)
    upright = np.argwhere(np.diff(padded, axis=1)[1:-1])[:, None, ::-1] + [[0, 0], [0, 1]]
    level = np.argwhere(np.diff(padded, axis=0)[:, 1:-1])[:, None, ::-1] + [[0, 0], [1, 0]]
    return np.concatenate([upright, level]).astype(float)


def draw_examples(name: str, examples: Sequence[Example], ax: Any) -> None:
    from matplotlib.collections import LineCollection

    height, width = examples[0].outlined.shape
    gap = width / 10
    for column, example in enumerate(examples):
        left = column * (width + gap)
        _show(ax, example.image, left)
        _show(ax, example.painted, left, height + gap)
        ax.add_collection(
            LineCollection(list(_edges(example.outlined) + [left, 0]), colors=OUTLINE, linewidths=1.5)
        )
    ax.set(xlim=(-gap, len(examples) * (width + gap)), ylim=(2 * (height + gap), -gap))
    ax.set_title(f"{name}, outlined and painted out", fontsize=10)
    ax.set_axis_off()


def draw_look(name: str, look: Ints, ax: Any) -> None:
    _show(ax, look / 255)
    ax.set_title(f"{name}, on average", fontsize=10)
    ax.set_axis_off()
