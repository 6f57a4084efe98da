"""A variable's kind and levels over all partitions, and the text columns that should not be factors."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from eermstat.errors import DataError
from eermstat.formula.faults import listing
from eermstat.formula.limits import MAX_LEVELS
from eermstat.formula.syntax import quote
from eermstat.formula.values import Expression, Factor, Level, Value

_SIGN = r"[-+\u2212\u2013(]?\s?"
_MONEY = r"(?:[$€£¥]\s?)?"
_NUMBER = re.compile(
    rf"['=\"]*{_SIGN}{_MONEY}{_SIGN}(?:\d+|\d{{1,3}}(?:[,.'’\s]\d{{2,3}})+|(?=[.,]\d))(?:[.,]\d*)?(?:e[-+]?\d+)?"
    rf"\s?%?{_MONEY}[-)\"]?"
)
_DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(rf"(?:{_DAY}|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:[ t]\d\d?:.*)?")
_NO_VALUE = re.compile(r"\W*|#.*|n\.?/?[ad]\.?|nan|null|none|missing|unknown|-?inf")


class Variable(NamedTuple):
    """A column, or an expression of columns. It has ``levels`` if it is categorical."""

    name: str
    expression: Expression
    levels: tuple[Level, ...] | None = None
    width: int = 1
    coding: Any = None


class Shape(NamedTuple):
    """What one partition shows of a variable. ``kind`` is "numeric", or that of its factor."""

    kind: str
    width: int = 1
    levels: Sequence[Level] = ()
    present: Sequence[Level] = ()
    coding: Any = None


def shape_of(value: Value, used: np.ndarray | None) -> Shape:
    if not isinstance(value, Factor):
        return Shape("numeric", len(value) if value.ndim > 1 else 1)
    complete = value.kind == "logical" or value.kind == "text" and used is None
    present = value.levels if complete else value.present(used)
    # One level past the limit is enough to refuse the variable.
    return Shape(
        value.kind,
        1,
        value.levels if value.kind == "declared" else (),
        present[: MAX_LEVELS + 1],
        value.coding,
    )


def merge_levels(shapes: Sequence[Shape]) -> list[Level]:
    """The levels that occur, in their declared order (joined over partitions as Dask joins it), or else sorted."""
    present = {level for shape in shapes for level in shape.present}
    declared = dict.fromkeys(level for shape in shapes for level in shape.levels)
    return [level for level in declared if level in present] if declared else sorted(present, key=_sort_key)


def _sort_key(level: Level) -> tuple[bool, Level]:
    return isinstance(level, str), level


def settle(variable: Variable, shapes: Sequence[Shape], rows: int) -> Variable:
    """The variable with its width or its levels, given its shape in each partition that has used rows."""
    numbers = [shape for shape in shapes if shape.kind == "numeric"]
    if len(numbers) == len(shapes):
        return variable._replace(width=shapes[0].width)
    levels = merge_levels(shapes)
    if numbers:
        raise DataError(
            f"{variable.name!r} holds numbers in some partitions, and {listing(levels)} in others"
        )
    if shapes[0].kind == "text":
        _check_text(variable, levels, rows)
    if len(levels) > MAX_LEVELS:
        raise DataError(
            f"{variable.name!r} has more than {MAX_LEVELS:,} levels, which is the limit. "
            "If it identifies rows, leave it out; otherwise merge its rare levels"
        )
    return variable._replace(levels=tuple(levels), coding=shapes[0].coding)


def _check_text(variable: Variable, levels: list[Level], rows: int) -> None:
    """Refuse text that is more likely to be numbers, dates or identifiers than categories."""
    is_column = variable.expression[0] == "column"
    subject = f"column {variable.name!r}" if is_column else repr(variable.name)
    written = quote(variable.name) if is_column else variable.name
    otherwise = f"or write factor({written}) if these are categories."
    words = {level: unicodedata.normalize("NFKC", str(level)).strip() for level in levels}
    meant = {level: word.lower() for level, word in words.items() if not _NO_VALUE.fullmatch(word.lower())}
    if 2 * sum(bool(_DATE.fullmatch(word)) for word in meant.values()) > len(meant):
        raise DataError(
            f"{subject} holds dates as text ({listing(levels, 3)}). Use a number in their place, such as "
            f"as.numeric(as.Date({written})) for a count of days; leave it out with - {written}; {otherwise}"
        )
    numbers = [level for level, word in meant.items() if len(word) < 50 and _NUMBER.fullmatch(word)]
    if numbers and 2 * len(numbers) >= len(meant):
        odd = [level for level in levels if not _is_number(level)]
        found = f"; these values are not plain numbers: {listing(odd)}" if odd else f" ({listing(levels, 3)})"
        raise DataError(
            f"{subject} holds numbers stored as text{found}.\nRead the file with the right decimal=, "
            f'thousands= and na_values=, convert it with pd.to_numeric(..., errors="coerce"), {otherwise}'
        )
    if len(levels) > max(0.8 * rows, 10):
        raise DataError(
            f"{subject} has a different value in nearly every row ({listing(levels, 3)}), like an identifier. "
            f"Leave it out with - {written}, {otherwise}"
        )
    first: dict[str, Level] = {}
    for level, word in words.items():
        if first.setdefault(word, level) != level:
            raise DataError(
                f"{subject} has levels that differ only in spaces or encoding: {first[word]!a} and {level!a}. "
                f'Clean it with .str.strip().str.normalize("NFKC"), {otherwise}'
            )


def _is_number(level: Level) -> bool:
    try:
        float(level)
    except ValueError:
        return False
    return True
