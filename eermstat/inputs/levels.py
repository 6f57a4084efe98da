"""Levels, the labels of categories: how they are stored, matched, ordered and listed in a message.

A level is always a builtin, so that it prints, pickles and goes into JSON in the same way whatever library
held it.
"""

from collections.abc import Iterable, Sequence
from itertools import repeat
from numbers import Integral
from typing import Any

import numpy as np

Level = str | int | float | bool

EXACT_INTEGERS = 2**53  # a float holds every whole number of a smaller size


def plain_scalar(value: Any) -> Level:
    """A cell as a builtin. A narrow float is the decimal that it prints as, and anything exotic is text.

    Examples
    --------
    >>> plain_scalar(np.float32(0.1)), plain_scalar(np.int8(3)), plain_scalar(2.0)
    (0.1, 3, 2.0)
    """
    if isinstance(value, float | np.floating):
        return float(str(value))
    if isinstance(value, bool | np.bool_):
        return bool(value)
    return int(value) if isinstance(value, Integral) else str(value)


def plain_level(value: Any) -> Level:
    """`plain_scalar`, with 2.0 as 2: a gap turns integers into floats, and must not rename their levels."""
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < EXACT_INTEGERS:
        return int(value)
    return plain_scalar(value)


def positions(labels: Iterable[Level | None], levels: Sequence[Level]) -> np.ndarray:
    """Where each label is among ``levels``, or -1. As in R, 6 matches the text "6", and True the text "TRUE"."""
    labels, places = list(labels), dict(zip(levels, range(len(levels))))
    found = np.fromiter(map(places.get, labels, repeat(-1)), np.intp, len(labels))  # type: ignore[arg-type]
    if unmatched := {at: label for at in np.flatnonzero(found < 0) if (label := labels[at]) is not None}:
        places = {_spelling(level): place for place, level in enumerate(levels)} | places
        found[list(unmatched)] = [places.get(x, places.get(_spelling(x), -1)) for x in unmatched.values()]
    return found


def _spelling(level: Level) -> str:
    text = str(level)
    return text.upper() if text in ("True", "False") else text


def as_text(level: Level) -> str:
    """A level as R prints it."""
    return str(level).upper() if isinstance(level, bool) else str(level)


def sort_levels(levels: Iterable[Level]) -> list[Level]:
    """The order of levels that have no declared one: numbers by size, then texts by their characters."""
    levels = list(levels)
    texts = [level for level in levels if isinstance(level, str)]
    return [*sorted(level for level in levels if not isinstance(level, str)), *sorted(texts)]


def listing(levels: Sequence[Any], most: int = 6) -> str:
    """The first few levels, for a message."""
    return ", ".join(repr(level)[:60] for level in levels[:most]) + (", ..." if len(levels) > most else "")
