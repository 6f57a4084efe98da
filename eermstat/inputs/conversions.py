"""Code for an error message to suggest, which turns texts into the numbers or the dates that they spell.

Each suggestion is first tried on the texts themselves. Where they can be read in two ways, both are shown.
"""

import re
from collections.abc import Sequence
from itertools import product

import pandas as pd

from eermstat.inputs.levels import Level, listing

Replacement = tuple[str, str]  # a regular expression, and what takes its place

_MOST_TRIED = 10_000
_AMOUNT = re.compile(r"([^\d.,]*?)([.,]?\d(?:[\d.,'’\s]*\d)?\.?)((?:[eE][-+]?\d+)?)(\D*\d?)")
_SIGNS: list[Replacement] = [("[\u2212\u2013]", "-"), (r"^\((.*)\)$", r"-\1"), (r"^(.+)-$", r"-\1")]
_DECORATIONS = "%$€£¥'’\"="
_DECIMAL_MARKS: dict[str, tuple[str, list[Replacement]]] = {
    "point": (r"(\d*|[1-9]\d{0,2}(,\d\d)*(,\d{3})+)(\.\d*)?", [(",", "")]),
    "comma": (r"(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?", [("[.]", ""), (",", ".")]),
}
_DAYS = [
    separator.join(part.replace("Y", year) for part in order)
    for order, year, separator in product(
        [("%d", "%m", "%Y"), ("%m", "%d", "%Y"), ("%Y", "%m", "%d"), ("%d", "%b", "%Y"), ("%d", "%B", "%Y")],
        "Yy",
        "/.- ",
    )
] + ["%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"]


def to_numbers_advice(levels: Sequence[Level], column: str | None = None) -> str:
    """How to convert a column with these texts to numbers, as a sentence with no full stop."""
    texts = pd.Series(list(map(str, levels[:_MOST_TRIED])), dtype=object)
    amounts = [found for found in (_AMOUNT.fullmatch(text.strip()) for text in texts) if found]
    digits = [re.sub(r"['’\s]", "", found[2]) for found in amounts]
    marks = [mark for mark, (form, _) in _DECIMAL_MARKS.items() if all(re.fullmatch(form, d) for d in digits)]
    if not any("," in each for each in digits):
        marks = marks[:1]
    units = {re.sub(f"[-)\\s{_DECORATIONS}]", "", found[4]) for found in amounts} - {""}
    source = "column" if column is None else f"data[{column!r}]"
    ways = {mark: _conversion(texts, source, units, _DECIMAL_MARKS[mark][1]) for mark in marks}
    if not amounts or not ways or None in ways.values():
        return "If these are numbers, write them all in one notation and one unit, and convert them"
    if len(ways) == 1:
        return f"Convert it with {ways[marks[0]]}"
    return f"If the comma marks thousands, convert it with {ways['point']}; if decimals, with {ways['comma']}"


def _conversion(texts: pd.Series, source: str, units: set[str], separators: list[Replacement]) -> str | None:
    """The code, with the texts of which it makes gaps. None if it would make a gap of anything with a digit."""
    if len(units) > 1:
        return None
    decorations = "".join(mark for mark in _DECORATIONS if texts.str.contains(mark, regex=False).any())
    spaces = sorted({char for text in texts for char in text if char.isspace()} - {" "})
    has_spaces = bool(spaces) or texts.str.contains(r"\S +\S").any()
    decorations += " " + "".join(spaces) if has_spaces else ""
    steps = [(re.escape(unit), "") for unit in units] + ([(f"[{decorations}]", "")] if decorations else [])
    code = ""
    cleaned = texts
    has_digit = texts.str.contains(r"\d")
    for pattern, new in steps + _SIGNS + separators:
        changed = cleaned.str.replace(pattern, new, regex=True)
        if (changed != cleaned)[has_digit].any():
            code += f".str.replace({pattern!r}, {new!r}, regex=True)"
            cleaned = changed
    lost = pd.to_numeric(cleaned, errors="coerce").isna()
    if (lost & has_digit).any():
        return None
    code = source + (f'.astype("string"){code}' if code else "")
    if not lost.any():
        return f"`pd.to_numeric({code})`"
    return f'`pd.to_numeric({code}, errors="coerce")`, which makes gaps of {listing(texts[lost].tolist())}'


def date_formats(levels: Sequence[Level]) -> list[str | None]:
    """The formats in which all these texts are dates: None for ISO 8601, and several if they are ambiguous."""
    texts = list(map(str, levels[:_MOST_TRIED]))

    def reads(format: str) -> bool:
        return not any(
            pd.to_datetime(some, format=format, errors="coerce", utc=True).hasnans
            for some in (texts[:1], texts)
        )

    if reads("ISO8601"):
        return [None]
    return [day + time for day in _DAYS for time in ("", " %H:%M", " %H:%M:%S") if reads(day + time)]
