"""Readers from the plain values that a summary stores of them. Every field is checked, since a file may be damaged."""

from typing import Any

import numpy as np

from eermstat.errors import EERMError
from eermstat.inputs.arguments import choice, number, numbers, whole_number
from eermstat.rules.blackbox.reader import Reader
from eermstat.rules.spaces.concepts import ConceptReader, Concepts
from eermstat.rules.spaces.event_reader import EventReader, LongTable
from eermstat.rules.spaces.image_forms import MAX_PIXELS
from eermstat.rules.spaces.image_reader import Embed, ImageReader
from eermstat.rules.spaces.lenses import LENSES, Lens, lenses_for
from eermstat.rules.spaces.patches import MOST_PATCHES, Patch
from eermstat.rules.spaces.series_reader import SeriesReader
from eermstat.rules.spaces.texts import TextReader


def _patch(state: dict[str, Any], shape: tuple[int, ...]) -> Patch:
    lens: Lens = LENSES[choice("a patch's lens", state["lens"], LENSES)](state["size"])
    prototype = numbers("a patch's prototype", state["prototype"])
    weights = numbers("a patch's weights", state["weights"], 0)
    look = np.array(state["look"], dtype=int)
    if (
        lens not in lenses_for(shape, True)
        or prototype.ndim != 1
        or weights.shape != prototype.shape
        or look.ndim != 3
    ):
        raise EERMError("the fields of a patch do not fit each other.")
    radius = number("a patch's radius", state["radius"], 0)
    return Patch(whole_number("a patch's number", state["number"], 1), lens, prototype, weights, radius, look)


def _images(state: dict[str, Any], embed: Embed | None) -> ImageReader:
    height, width, channels = (
        whole_number("a side of the images", side, 1, MAX_PIXELS) for side in state["shape"]
    )
    low, high = numbers("the scale of the images", state["scale"]).tolist()
    number("the range of the images", high - low, np.finfo(float).tiny)
    whole_number("the number of patches", len(state["patches"]), 0, MOST_PATCHES)
    shape = height, width, channels
    return ImageReader(shape, (low, high), [_patch(patch, shape) for patch in state["patches"]], embed)


def restored_reader(state: Any, concepts: Concepts | None, embed: Embed | None) -> Reader | None:
    """The reader whose `Reader.state` was stored. No code is stored, so the user gives any function again."""
    if concepts is not None:
        return ConceptReader(concepts)
    if state is None:
        return None
    try:
        match choice("the kind of data", state["kind"], ("text", "events", "series", "images", "concepts")):
            case "text":
                return TextReader()
            case "events":
                return EventReader(state["long"] and LongTable(**state["long"]))
            case "series":
                return SeriesReader(tuple(map(str, state["channels"])))
            case "images":
                return _images(state, embed)
    except (KeyError, TypeError) as error:
        raise EERMError(
            f"the field 'reader' is incomplete, or has a value of the wrong type: {error}."
        ) from None
    return None  # without the user's function, the rules can still test a frame of concepts
