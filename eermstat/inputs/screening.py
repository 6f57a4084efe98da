"""Refusals of data, each of which names the column, the rows and the remedy.

Besides unusable rows, these are the signs that a file was not read as its author meant, and would silently give
another model: numbers or dates as text, identifiers, a row of totals, and one label in two spellings.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

import numpy as np
import pandas as pd

from eermstat.errors import DataError, EERMError
from eermstat.inputs.levels import Level, listing
from eermstat.inputs.values import Value

_SIGN = r"[-+\u2212\u2013(]?\s?"
_MONEY = r"(?:[$€£¥]\s?)?"
_DIGITS = r"(?:\d{1,3}(?:[,.'’\s]\d{2,3})+|\d+|(?=[.,]\d))(?:[.,]\d*)?(?:e[-+]?\d+)?"
_NUMBER = re.compile(rf"['=\"]*{_SIGN}{_MONEY}{_SIGN}{_DIGITS}\s?%?{_MONEY}[-)\"]?")
_MEASURE = re.compile(rf"{_SIGN}{_DIGITS}\s?(\D+\d?)")
_DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(rf"(?:{_DAY}|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:[ t]\d\d?:.*)?")
_NO_VALUE = re.compile(r"\W*|#.*|n\.?/?[ad]\.?|nan|null|none|missing|unknown|-?inf")
_INVISIBLE = dict.fromkeys(map(ord, "\0\u00ad\u200b\ufeff"))

MAX_LEVELS = 10_000

_LONGEST = 60  # no number or date is longer
_FEWEST_MEASURES = 7  # a few, such as "36 months" and "60 months", are categories
_FEWEST_ROWS = 10  # in fewer, distinct values and a last row that is a sum both come by chance
_IDENTIFYING = 0.8  # levels for each row, above which a text identifies the rows
_TOTAL_SLACK = 1e-6  # relative; a spreadsheet rounds the total that it saves


@contextmanager
def blame(term: str) -> Iterator[None]:
    """Name the term in any error about its data or its arguments."""
    try:
        yield
    except EERMError as error:
        raise DataError(f"cannot use {term!r}: {error}") from error.__cause__
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        raise DataError(f"cannot use {term!r}: its arguments do not fit ({error})") from error


def refuse_rows(
    rows: np.ndarray, index: pd.Index, problem: str, advice: str = "", place: str = "index"
) -> None:
    """Raise if any of the mask ``rows`` is set, with their count and their first few labels in ``index``."""
    if count := np.count_nonzero(rows):
        first = ", ".join(map(str, index[np.flatnonzero(rows)[:5]])) + (", ..." if count > 5 else "")
        raise DataError(
            f"{problem} in {count:,} row{'s' if count > 1 else ''} (at {place} {first}). {advice}".strip()
        )


def check_level_count(name: str, levels: Sequence[Level]) -> None:
    if len(levels) > MAX_LEVELS:
        raise DataError(
            f"{name!r} has more than {MAX_LEVELS:,} levels, which is the limit. "
            "If it identifies rows, leave it out; otherwise merge its rare levels"
        )


def screen_text(subject: str, levels: Sequence[Level], rows: int, written: str | None = None) -> None:
    """Refuse text that is more likely to be dates, numbers, identifiers or slips than categories.

    ``written`` is the column as a formula spells it, or None if the user wrote no formula.
    """
    omit = f"leave it out with - {written}" if written else "leave it out"
    folded = {level: _fold(level) for level in levels}
    words = [word[:_LONGEST] for word in folded.values() if not _NO_VALUE.fullmatch(word)]
    units = Counter(match[1] for match in map(_MEASURE.fullmatch, words) if match)
    measures = max(units.values(), default=0)
    spellings: dict[str, Level] = {}
    twins = [
        (first, level)
        for level, word in folded.items()
        if (first := spellings.setdefault(word.rstrip(".") or word, level)) != level
    ]
    if _mostly(_DATE, words):
        problem = f"holds dates as text ({listing(levels, 3)})"
        advice = (
            f"Count days with as.numeric(as.Date({written})), {omit}" if written else "Count days instead"
        )
    elif _mostly(_NUMBER, words):
        odd = pd.to_numeric(pd.Series(levels, levels, dtype=object), errors="coerce").isna()
        shown = f"; these are not plain numbers: {listing(list(odd.index[odd]))}" if odd.any() else ""
        problem = f"holds numbers stored as text{shown or f' ({listing(levels, 3)})'}"
        advice = (
            "Read the file with the right header, decimal=, thousands= and na_values=, convert it with "
            'pd.to_numeric(..., errors="coerce")'
        )
    elif measures >= max(_FEWEST_MEASURES, len(words) / 2):
        problem = f"holds numbers stored as text, with their unit ({listing(levels, 3)})"
        advice = "Remove the unit and convert it with pd.to_numeric"
    elif len(levels) > max(_IDENTIFYING * rows, _FEWEST_ROWS):
        problem = f"has a different value in nearly every row ({listing(levels, 3)}), like an identifier"
        advice = omit[0].upper() + omit[1:]
    elif twins:
        pair = " and ".join(map(ascii, twins[0]))
        problem = f"has levels that differ only in case, spaces, a full stop or encoding: {pair}"
        advice = "Give them one spelling"
    else:
        return
    declare = f"write factor({written})" if written else 'use .astype("category")'
    raise DataError(f"{subject} {problem}.\n{advice}, or {declare} if these are categories.")


def _fold(level: Level) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(level)).translate(_INVISIBLE).casefold().split())


def _mostly(pattern: re.Pattern[str], words: list[str]) -> bool:
    return 2 * sum(pattern.fullmatch(word) is not None for word in words) >= max(len(words), 1)


def screen_totals(columns: Iterable[Value], index: pd.Index, place: str = "index") -> None:
    """Refuse a last row that, in the first two numeric columns, is the sum of the rows above it."""
    numeric = (x for x in columns if isinstance(x, np.ndarray) and x.dtype.kind in "fiu")
    if len(index) > _FEWEST_ROWS and [_ends_in_total(x) for x in islice(numeric, 2)] == [True, True]:
        raise DataError(
            f"the last row (at {place} {index[-1]}) holds the totals of the rows above it. Drop it, with "
            "data.iloc[:-1] or skipfooter=1; if it is a real case, move it up"
        )


def _ends_in_total(x: np.ndarray) -> bool:
    last, above = float(x[-1]), x[:-1]
    with np.errstate(all="ignore"):
        total = float(above.sum(dtype=float))
        total = float(np.nansum(above, dtype=float)) if np.isnan(total) else total
    # A few stray counts can add up to the last one by chance.
    many = np.count_nonzero(np.abs(above) > 0) >= _FEWEST_ROWS
    return bool(many and abs(total - last) < _TOTAL_SLACK * abs(last))
