"""Wraps text, and splits a table into parts, so that each fits a given number of characters."""

import re
from collections.abc import Sequence

from eermstat.report.cells import width
from eermstat.report.sections import TextColumn

GAP = 2
NARROWEST_TEXT, TIGHTEST_TEXT = 30, 16
OVERHANG = 1.14  # a table that is slightly too wide reads better than a second part with one column
_BREAK = re.compile(r"(?<![<>=]) (?![<>=]|!=)")  # a comparison stays on one line


def wrap(text: str, limit: int) -> list[str]:
    """Break at spaces, and inside a word only where it is longer than a line."""
    if width(text) <= limit:
        return [text]
    lines: list[str] = []
    phrases = _BREAK.split(text)
    for word in (w for phrase in phrases for w in (phrase.split(" ") if width(phrase) > limit else [phrase])):
        if lines and width(lines[-1]) + 1 + width(word) <= limit:
            lines[-1] += " " + word
            continue
        lines.append("")
        for character in word:
            if width(lines[-1] + character) > limit:
                lines.append("")
            lines[-1] += character
    return lines


def span(widths: Sequence[int]) -> int:
    return sum(widths) + GAP * (len(widths) - 1)


def panels(columns: list[TextColumn], limit: int) -> list[tuple[list[TextColumn], list[int]]]:
    """Split a table into parts that fit, each led by the first column, with their columns' widths.

    One wide column is no reason to give every row twice. If it holds text it is wrapped more tightly, and otherwise it
    overhangs.
    """
    if not columns:
        return []
    widths = _squeezed(columns, limit)
    others = sorted(widths)[:-1]
    if span(widths) > limit * OVERHANG and span([*others, max(others, default=0)]) <= limit * OVERHANG:
        return [(columns, _squeezed(columns, int(limit * OVERHANG), TIGHTEST_TEXT))]
    groups = [columns[:1]]
    for column in columns[1:]:
        if len(groups[-1]) > 1 and span(_squeezed([*groups[-1], column], limit)) > limit * OVERHANG:
            groups.append(columns[:1])
        groups[-1].append(column)
    return [(group, _squeezed(group, limit)) for group in groups]


def _squeezed(columns: list[TextColumn], limit: int, narrowest: int = NARROWEST_TEXT) -> list[int]:
    """Widths after the widest text columns have given up what they must, and can."""
    natural = [(column.width, column.numeric or not column.wraps) for column in columns]
    for cap in range(limit, narrowest - 1, -1):
        widths = [size if whole else min(size, cap) for size, whole in natural]
        if span(widths) <= limit:
            break
    return widths
