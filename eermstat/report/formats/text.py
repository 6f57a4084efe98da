"""A summary as plain text."""

from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest

from eermstat.report.cells import one_line, width
from eermstat.report.formats.layout import GAP, panels, span, wrap
from eermstat.report.sections import Facts, Note, Section, Table, TextColumn, rows

WIDTH = 88
HALF = WIDTH // 2 - GAP


def render(title: str, sections: Sequence[Section]) -> str:
    lines = [" " * ((WIDTH - width(line)) // 2) + line for line in wrap(one_line(title), WIDTH)]
    lines.append("=" * WIDTH)
    for previous, section in zip([None, *sections], sections):
        if isinstance(section, Note):
            if isinstance(previous, Facts | Table):
                lines.append("-" * WIDTH)
            lines += wrap(one_line(section.text), WIDTH)
            continue
        if section.title or previous:
            lines.append(_heading(one_line(section.title)))
        lines += _facts(section) if isinstance(section, Facts) else _table(section)
    return "\n".join(line.rstrip() for line in [*lines, "=" * WIDTH])


def _heading(title: str) -> str:
    start = f"-- {title} " if title else ""
    return start + "-" * (WIDTH - width(start))


def _facts(facts: Facts) -> list[str]:
    pairs = [(name + ": ", value) for name, value in facts.pairs()]
    lines: list[str] = []
    for short, group in groupby(pairs, lambda pair: width("".join(pair)) <= HALF):
        run = list(group)
        if short and len(run) > 1:
            halves = [label + _pad(value, HALF - width(label), right=True) for label, value in run]
            lines += ((" " * (WIDTH - 2 * HALF)).join(halves[i : i + 2]) for i in range(0, len(run), 2))
            continue
        for label, value in run:
            first, *rest = wrap(value, max(WIDTH - width(label), HALF))
            lines += [label + first, *(" " * width(label) + line for line in rest)]
    return lines


def _table(table: Table) -> list[str]:
    lines: list[str] = []
    for columns, widths in panels(table.columns(), WIDTH):
        gap = GAP + min(max(WIDTH - span(widths), 0) // max(len(widths) - 1, 1), 4)
        if lines:
            lines.append("")
        for row in [[column.header for column in columns], *rows(columns)]:
            lines += ((" " * gap).join(cells) for cells in _row(row, columns, widths))
    return lines


def _row(row: Sequence[str], columns: list[TextColumn], widths: list[int]) -> Iterator[list[str]]:
    for line in zip_longest(*map(wrap, row, widths), fillvalue=""):
        yield [_pad(cell, size, column.numeric) for cell, size, column in zip(line, widths, columns)]


def _pad(text: str, size: int, right: bool) -> str:
    space = " " * (size - width(text))
    return space + text if right else text + space
