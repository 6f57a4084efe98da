"""Turns values into the strings of a table's cells, so that every format shows the same digits."""

import math
import re
import unicodedata
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")


def format_value(value: Any, spec: str | None = None) -> str:
    """Write a value as summaries do.

    Parameters
    ----------
    value : object
        A number, a text, a truth value, or a tuple of numbers (an interval).
    spec : str, optional
        A format specification for numbers, or ``"p"`` for a p-value. The default gives about four
        significant digits.

    Returns
    -------
    str
        One line of text, empty for a missing value.

    Examples
    --------
    >>> [format_value(x) for x in (3.14159, 2.5e-9, 1234567.8, (0.25, 0.5))]
    ['3.142', '2.500e-09', '1234568', '[0.2500, 0.5000]']
    >>> format_value(0.0, "p")
    '<1e-16'
    """
    return format_column([value], spec)[0]


def format_column(values: Sequence[Any], spec: str | None = None) -> list[str]:
    """Write values with a common number of decimals, as far as their sizes allow."""
    sizes = [abs(v) for v in values if is_number(v) and not isinstance(v, Integral) and 0 < abs(v) < math.inf]
    decimals = min(max(3 - math.floor(math.log10(min(sizes))), 0), 4) if sizes else 0
    return [_cell(value, spec, decimals) for value in values]


def is_number(value: Any) -> bool:
    return isinstance(value, (float, Real)) and not isinstance(value, bool)


def one_line(label: object) -> str:
    """A name as typed, but for control characters, which no format can show."""
    parts = label if isinstance(label, tuple) else (label,)
    return _CONTROL.sub(" ", " ".join(map(str, parts)))


def width(text: str) -> int:
    """The columns that ``text`` takes in a terminal."""
    if text.isascii():
        return len(text)
    visible = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in visible)


def _cell(value: Any, spec: str | None, decimals: int) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, tuple):
        return "[" + ", ".join(cell or "n/a" for cell in format_column(value, spec)) + "]"
    if not is_number(value):
        return one_line(value)
    if math.isinf(value):
        return str(float(value))
    if spec == "p":
        return _p_value(value)
    if spec:
        # A column of counts with a gap in it holds floats.
        return format(round(value) if spec.endswith("d") else value, spec)
    return str(value) if isinstance(value, Integral) else _real(float(value), decimals)


def _real(value: float, decimals: int) -> str:
    size = abs(value)
    if size == 0:
        return "0"
    if not 1e-4 <= size < 1e10:
        return f"{value:.3e}"
    if size < 0.01:
        return f"{value:#.3g}"
    return f"{value:.{decimals if size < 1e5 else 0}f}"


def _p_value(p: float) -> str:
    if p < 1e-16:
        return "<1e-16"
    return f"{p:.3f}" if p >= 0.001 else f"{p:.1e}"
