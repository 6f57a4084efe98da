"""Numbers and lists as a sentence for a lay reader has them: few digits, and never a misleading 0% or 100%."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from eermstat.inputs.levels import plain_level


def rounded(value: float, digits: int = 3) -> str:
    """So many significant digits, with commas and without an exponent where that is readable.

    Examples
    --------
    >>> rounded(123456.7), rounded(0.012345), rounded(-2.0)
    ('123,000', '0.0123', '−2')
    """
    if not math.isfinite(value):
        return {math.inf: "∞", -math.inf: "−∞"}.get(value, "n/a")
    short = float(f"{value:.{digits}g}") + 0.0
    return (f"{short:,.15g}" if 1 <= abs(short) < 1e15 else f"{short:.{digits}g}").replace("-", "−")


def percent(share: float, decimals: int = 0) -> str:
    """A share, with a decimal where it is near none or all.

    Examples
    --------
    >>> percent(0.834), percent(0.034), percent(0.9999), percent(1.0)
    ('83%', '3.4%', 'over 99.9%', '100%')
    """
    if not math.isfinite(share):
        return "n/a"
    share = round(share, 12) + 0.0
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    decimals = 1 if 0 < abs(share) < 0.1 or 0.99 < share < 1 else decimals
    return f"{share:.{decimals}%}".replace("-", "−")


def counted(count: float, noun: str) -> str:
    """A count with its noun.

    Examples
    --------
    >>> counted(1, "rule"), counted(1200, "case")
    ('1 rule', '1,200 cases')
    """
    return f"{count:,.0f} {noun}" + ("" if count == 1 else "s")


def joined(items: Sequence[str], conjunction: str = "and") -> str:
    """A list in a sentence.

    Examples
    --------
    >>> joined(["a", "b", "c"], "or")
    'a, b or c'
    """
    return f" {conjunction} ".join([", ".join(items[:-1]), items[-1]]) if len(items) > 1 else "".join(items)


def value_in_words(value: Any) -> str:
    """A cell's value, with all its digits. Text is quoted, so that a level such as "none" reads as one."""
    if pd.isna(value) is True:
        return "missing"
    if isinstance(value, pd.Timestamp):
        return str(value.date() if value == value.normalize() else value)
    level = plain_level(value)
    return f"“{level}”" if isinstance(value, str) else str(level)
