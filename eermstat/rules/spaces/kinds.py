"""Which space suits the user's data, and which reader a stored summary needs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError, EERMError
from eermstat.inputs.arguments import choice
from eermstat.inputs.frames import to_pandas
from eermstat.rules.blackbox.derived import Compute
from eermstat.rules.blackbox.possible_space import PossibleSpace
from eermstat.rules.blackbox.space import Space
from eermstat.rules.blackbox.table_space import TableSpace
from eermstat.rules.language.cells import are_texts
from eermstat.rules.language.histories import are_histories
from eermstat.rules.spaces.concepts import Concepts, ConceptSpace, Remove
from eermstat.rules.spaces.events import EventSpace
from eermstat.rules.spaces.image_reader import Embed
from eermstat.rules.spaces.images import ImageSpace
from eermstat.rules.spaces.series import SeriesSpace
from eermstat.rules.spaces.texts import TextSpace

KINDS = ("table", "text", "events", "series", "images")


def _kind_of(data: Any) -> str:
    data = to_pandas(data) if len(getattr(data, "shape", ())) == 1 else data  # a column of Polars
    if are_histories(data):
        return "events"
    is_list = isinstance(data, list | tuple | pd.Series)
    first: Any = next(iter(data), None) if is_list else None
    if hasattr(first, "getbands"):
        return "images"
    if isinstance(first, pd.DataFrame):
        return "series"
    if np.ndim(first) > 0 or len(getattr(data, "shape", ())) > 2:
        raise DataError(
            'arrays like these could be of several kinds; pass kind="images", "series" or "events".'
        )
    return "text" if is_list or are_texts(data) else "table"


def space_of(
    data: Any,
    kind: str | None = None,
    groups: Any = None,
    *,
    concepts: Concepts | None = None,
    remove: Remove | None = None,
    embed: Embed | None = None,
    channels: Sequence[str] | None = None,
) -> Space:
    """The space of the user's data. ``groups`` is needed for a long table of events."""
    if concepts is not None:
        if kind is not None:
            raise EERMError(f"concepts takes the place of those of kind={kind!r}; pass one of the two.")
    else:
        kind = _kind_of(data) if kind is None else choice("kind", kind, KINDS)
    for name, given, owner in (("embed", embed, "images"), ("channels", channels, "series")):
        if given is not None and kind != owner:
            raise EERMError(f"{name} is for kind={owner!r}.")
    for name, function in (("embed", embed), ("concepts", concepts), ("remove", remove)):
        if not (function is None or callable(function)):
            raise EERMError(f"{name} must be a function, but got {type(function).__name__}.")
    if concepts is not None:
        return ConceptSpace(data, concepts, remove)
    if kind == "text":
        return TextSpace(data, remove)
    if remove is not None:
        raise EERMError("remove takes concepts out of an object, so it needs concepts= too.")
    if kind == "events":
        return EventSpace(data, groups)
    if kind == "series":
        return SeriesSpace(data, channels)
    return ImageSpace(data, embed) if kind == "images" else TableSpace(data)


def people_in(space: Space, groups: Any) -> Any:
    """The ``groups`` that join rows of the space. In a long table of events, they have made its rows already."""
    return None if isinstance(space, EventSpace) and space.reader.long else groups


def query_space(
    space: Space,
    derived: Mapping[str, Compute] | None = None,
    feasible: Compute | None = None,
    learn: bool = True,
) -> Space:
    """The part of a space that a black box may be asked about."""
    if isinstance(space, TableSpace):
        return PossibleSpace(space, derived, feasible, learn)
    if derived or feasible:
        raise EERMError(
            "derived and feasible are about the columns of a table, and data is texts or objects."
        )
    return space
