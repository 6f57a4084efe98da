"""Signs that a file was not read as its author meant, and would silently give another model.

They are numbers or dates as text, identifiers, one label in two spellings, and a row of totals. Anything that
could well be categories, such as genotypes, "3+" or diagnosis codes, passes.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.conversions import date_formats, to_numbers_advice
from eermstat.inputs.levels import EXACT_INTEGERS, Level, listing
from eermstat.inputs.values import Value

MAX_LEVELS = 10_000

# These match texts that are folded to lower case.
_SIGN = r"[-+\u2212\u2013(]?\s?"
_MONEY = r"(?:[$€£¥]\s?)?"
_DIGITS = r"(?:\d{1,3}(?:[,.'’\s]\d{2,3})+|\d+|(?=[.,]\d))(?:[.,]\d*)?(?:e[-+]?\d+)?"
_NUMBER = re.compile(rf"['=\"]*{_SIGN}{_MONEY}{_SIGN}{_DIGITS}\s?%?{_MONEY}[-)\"]?")
_MEASURE = re.compile(rf"{_SIGN}({_DIGITS})(\s?\D+\d?)")
_DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(rf"(?:{_DAY}|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:[ t]\d\d?:.*)?")
_NO_VALUE = re.compile(
    r"\W*|#.*|n\.?/?[ad]\.?|nan|null|none|missing|unknown|-?inf|err(or)?|refused|dk|do ?n.t know"
    r"|no (data|answer|value)|not (applicable|available|known|recorded)"
)
_PADDED_CODE = re.compile(r"0\d+|0\d\d\.\d\d?")  # 02134, 038.9
_LETTERED_CODE = re.compile(r"[a-z]{1,2}\d[\d.]*")  # V45.81
_GENOTYPE = re.compile(r"(?:([a-z])[/|]?\1\s?)+")  # AA, Aa, AaBb
_INVISIBLE = dict.fromkeys(map(ord, "\0\u00ad\u200b\ufeff"))

_LONGEST = 60  # no number or date is longer
_MOST_GRADES = 30  # beside a short label, as chromosomes have beside "X"; ages and amounts have more values
_MOST_SIZES = 12  # "36 months" and "60 months", or "4th" to "12th", or 3 to 8 and "rotary", are categories
_MOST_FRACTIONS = 6  # as are the doses "0.5 mg" and "2.5 mg"
_RARE = 0.1  # a spelling's share of the usual one's count, up to which it is a slip of the hand
_FEWEST_ROWS = 10  # in fewer, distinct values and a last row that is a sum both come by chance
_IDENTIFYING = 0.8  # levels for each row, above which a text identifies the rows
_TOTAL_SLACK = 1e-6  # relative; a spreadsheet rounds the total that it saves


def check_level_count(name: str, levels: Sequence[Level], most: int = MAX_LEVELS) -> None:
    if len(levels) > most:
        raise DataError(
            f"{name!r} has more than {most:,} levels, which is the limit. "
            "If it identifies rows, leave it out; otherwise merge its rare levels"
        )


def screen_text(
    name: str, counts: Mapping[Level, int], rows: int, written: str | None = None, is_column: bool = True
) -> None:
    """Refuse text that is more likely a misreading than categories, given the count of each of its levels.

    ``name`` is that of a column, or else of an expression. ``written`` is how a formula spells it, or None if the
    user wrote no formula.
    """
    subject = f"column {name!r}" if is_column else repr(name)
    levels, omit = list(counts), f"eave it out with - {written}" if written else "eave it out"
    words = _words(levels)
    if _mostly(_DATE, words):
        problem = f"holds dates as text ({listing(levels, 3)})"
        raise _misread(subject, problem, f"Count days{_day_counts(levels, written)}, l{omit}", written)
    screen_numbers(name, levels, written, is_column)
    if len(levels) > max(_IDENTIFYING * rows, _FEWEST_ROWS):
        problem = f"has a different value in nearly every row ({listing(levels, 3)}), like an identifier"
        raise _misread(subject, problem, f"L{omit}", written)
    if twins := _two_spellings(counts):
        pair = " and ".join(f"{level!a} ({counts[level]:,})" for level in twins)
        problem = f"has levels that differ only in case, spaces, a full stop or encoding: {pair}"
        raise _misread(subject, problem, "Give them one spelling", written)


def screen_numbers(
    name: str, levels: Sequence[Level], written: str | None = None, is_column: bool = True
) -> None:
    """Refuse texts that spell numbers, with or without a unit, unless they look like codes."""
    subject = f"column {name!r}" if is_column else repr(name)
    column = name if is_column else None
    # The column's own name among its cells is a header that the file repeats, and no level.
    words = [word for word in _words(levels) if repr(word) not in subject.casefold()]
    if len(levels) == 2 and set(words) in ({"0", "1"}, {"0.0", "1.0"}):
        return  # as a factor or as a number, these make the same column
    if _mostly(_NUMBER, words) and not _are_codes(words):
        odd = pd.to_numeric(pd.Series(levels, levels, dtype=object), errors="coerce").isna()
        shown = f"; these are not plain numbers: {listing(list(odd.index[odd]))}" if odd.any() else ""
        problem = f"holds numbers stored as text{shown or f' ({listing(levels, 3)})'}"
        raise _misread(subject, problem, to_numbers_advice(levels, column), written)
    if _are_measurements(words):
        problem = f"holds numbers stored as text, with their unit ({listing(levels, 3)})"
        raise _misread(subject, problem, to_numbers_advice(levels, column), written)


def _day_counts(levels: Sequence[Level], written: str | None) -> str:
    """The terms that count the days in a column of dates as text, with each format that reads them all."""
    formats = date_formats(levels) if written else []
    settings = ["" if format is None else f', format="{format}"' for format in formats]
    terms = [f"as.numeric(as.Date({written}{setting}))" for setting in settings]
    return " with " + " or ".join(terms) if terms else ""


def _misread(subject: str, problem: str, advice: str, written: str | None) -> DataError:
    declare = f"write factor({written})" if written else 'use .astype("category")'
    return DataError(f"{subject} {problem}.\n{advice}, or {declare} if these are categories.")


def as_seen(level: Level) -> str:
    """A text without the differences that a reader cannot see."""
    return " ".join(unicodedata.normalize("NFKC", str(level)).translate(_INVISIBLE).split())


def _words(levels: Iterable[Level]) -> list[str]:
    """The levels in lower case, without those that stand for a gap."""
    folded = (as_seen(level).casefold() for level in levels)
    return [word[:_LONGEST] for word in folded if not _NO_VALUE.fullmatch(word)]


def _mostly(pattern: re.Pattern[str], words: list[str]) -> bool:
    return 2 * sum(pattern.fullmatch(word) is not None for word in words) >= max(len(words), 1)


def _are_codes(words: list[str]) -> bool:
    """Whether texts that are mostly numbers show a sign of being labels."""
    others = [word for word in words if not _NUMBER.fullmatch(word)]
    if any(map(_PADDED_CODE.fullmatch, words)) or others and all(map(_LETTERED_CODE.fullmatch, others)):
        return True
    counts = [word for word in words if word not in others]
    if all(word.endswith("-") for word in counts):  # classes by their lower ends: 50-, 55-, 60-
        return True
    are_short = all(len(word) <= 2 or re.search(r"\d", word) for word in others)
    is_few = len(counts) <= (_MOST_GRADES if are_short else _MOST_SIZES)
    return bool(others) and is_few and (len(others) >= len(counts) or all(map(str.isdigit, counts)))


def _are_measurements(words: list[str]) -> bool:
    """Whether most texts are a number and one unit, with more values than a list of options would have."""
    found = [match.groups() for match in map(_MEASURE.fullmatch, words) if match]
    if not found:
        return False
    ((unit, count),) = Counter(unit for _, unit in found).most_common(1)
    whole = all(number.isdigit() for number, its_unit in found if its_unit == unit)
    most = (_MOST_GRADES if len(unit) == 1 else _MOST_SIZES) if whole else _MOST_FRACTIONS
    return count > most and 2 * count >= len(words)


def _two_spellings(counts: Mapping[Level, int]) -> tuple[Level, Level] | None:
    """Two levels that read the same; or that differ in case alone, if one is rare and they are no genotypes."""
    by_look: dict[str, Level] = {}
    by_letters: dict[str, Level] = {}
    for level in sorted(counts, key=counts.__getitem__, reverse=True):
        look = as_seen(level).rstrip(".") or as_seen(level)
        if (usual := by_look.setdefault(look, level)) != level:
            return usual, level
        usual = by_letters.setdefault(look.casefold(), level)
        is_rare = counts[level] < counts[usual] and counts[level] <= max(_RARE * counts[usual], 1)
        if is_rare and not _GENOTYPE.fullmatch(look.casefold()):
            return usual, level
    return None


def screen_labels(name: str, labels: Any) -> None:
    """Refuse distinct labels, of clusters or of a factor, which do not tell their groups apart rightly."""
    if pd.api.types.infer_dtype(labels) == "string":
        return
    labels = pd.Index(labels)
    if labels.dtype.kind == "f":
        large = np.sort(labels[np.abs(labels) >= EXACT_INTEGERS].to_numpy(float))
        if (np.diff(large) <= 2 * np.abs(np.spacing(large[1:]))).any():
            raise DataError(
                f"{name!r} holds labels too large for floats to tell apart, such as {large[0]:.0f}. "
                'Read the column as text, or with dtype "Int64", which allows gaps.'
            )
    elif labels.inferred_type.startswith("mixed"):
        texts = np.array([isinstance(label, str) for label in labels])
        spelled = pd.to_numeric(labels[texts], errors="coerce")
        if (twice := spelled.isin(labels[~texts])).any():
            text = labels[texts][twice][0]
            raise DataError(
                f"{name!r} holds both numbers and numbers stored as text, such as {text} and {text!r}. "
                "Give all labels one type, with pd.to_numeric or .astype(str)."
            )


def screen_totals(columns: Iterable[Value], index: pd.Index, place: str = "index") -> None:
    """Refuse a last row that, in the first two numeric columns, is the sum of the rows above it."""
    numeric = (x for x in columns if isinstance(x, np.ndarray) and x.dtype.kind in "fiu")
    first = list(islice(numeric, 2))
    if len(index) > _FEWEST_ROWS and len(first) == 2 and all(map(_ends_in_total, first)):
        raise DataError(
            f"the last row (at {place} {index[-1]}) holds the totals of the rows above it. Drop it, with "
            "data.iloc[:-1] or skipfooter=1; if it is a real case, move it up"
        )


def _ends_in_total(x: np.ndarray) -> bool:
    last, above = float(x[-1]), x[:-1]
    with np.errstate(all="ignore"):
        total = float(above.sum(dtype=float))
        total = float(np.nansum(above, dtype=float)) if np.isnan(total) else total
    if not abs(total - last) < _TOTAL_SLACK * abs(last):
        return False
    # A few stray counts can add up to the last one by chance.
    return bool(np.count_nonzero(np.abs(above) > 0) >= _FEWEST_ROWS)
