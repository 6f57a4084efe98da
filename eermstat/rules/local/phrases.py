"""The words for a change of one column, which the printout and the page share."""

from collections.abc import Callable
from datetime import date
from typing import Any

import pandas as pd

from eermstat.rules.language.rounding import significant
from eermstat.rules.language.spelling import spell_name
from eermstat.rules.language.wording import Wording

FEWEST_ROWS = 10  # real rows that a rule must cover to be shown


def printed_name(name: str, wording: Wording) -> str:
    """A column's label, or else its name as rules spell it."""
    return wording.labels.get(name) or spell_name(name)


def shortened(value: Any, other: Any = None, digits: int = 4) -> Any:
    """A number in few digits, but in enough to show how far it is from the ``other``. Anything else as it is."""
    if not isinstance(value, float) or pd.isna(value):
        return value
    short = significant(value, digits) if abs(value) < 10**digits else round(value, 0)
    if isinstance(other, int | float) and abs(short - value) > abs(other - value) / 100:
        return shortened(value, other, digits + 1)
    return short


def change_in_words(old: Any, new: Any, ends: tuple[Any, Any] | None, spell: Callable[[Any], str]) -> str:
    """From the ``old`` value to the range that works, whose ``ends`` are None where it has none.

    Examples
    --------
    >>> change_in_words(0.753846, 0.45, (None, 0.45), str)
    'from 0.7538 to 0.45 or less'
    >>> change_in_words(0.753846, 0.49, (0.35, 0.49), str)
    'from 0.7538 to between 0.35 and 0.49'
    """
    start = f"from {spell(shortened(old, new))} to"
    low, high = ends or (new, new)
    less, more = ("earlier", "later") if isinstance(new, date | pd.Period) else ("less", "more")
    if low is None:
        return f"{start} any value" if high is None else f"{start} {spell(high)} or {less}"
    if high is None:
        return f"{start} {spell(low)} or {more}"
    return f"{start} {spell(new)}" if low == high else f"{start} between {spell(low)} and {spell(high)}"
