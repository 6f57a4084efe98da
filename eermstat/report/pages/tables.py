"""Tables in a page. One that has no room stacks its rows, or on paper first gets smaller type, so no figure is cut."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from eermstat.report.cells import width
from eermstat.report.formats.html import attribute, escape
from eermstat.report.pages.blocks import Listing
from eermstat.report.sections import Table

_WRAPS_AT = 18  # characters: a text cell is not made narrower
_PADDING = 1.8  # characters beside each column
_STEP = 5  # tables of nearly one width share a rule of the style sheet
_MOST_ON_PAPER = 150  # characters across A4, in the smallest type that can be read
_DIGIT = 0.64  # of the type's size: the width of a character in a wide font
_SHRUNK = "@media print {{ {it} {{ font-size: min(1em, {size:.3f}cqw); }} }}"
_STACKED = """@media {media} {{ @container (width < {room}ch) {{
  {it}, {it} tbody {{ display: block; }}
  {it} tr {{ display: flex; flex-wrap: wrap; gap: .1rem 1.2rem; padding: .5rem 0; }}
  {it} tr {{ border-bottom: 1px solid var(--line); }}
  {it} thead:not(:has(button)) {{ display: none; }}
  {it} td, {it} th {{ padding: 0; border: 0; text-align: left; white-space: normal; }}
  {it} td.long {{ flex-basis: 100%; min-width: 0; }}
  {it} td::before {{ content: attr(data-label); display: block; color: var(--grey); font-size: .78rem; }}
  {it} td:first-child {{ font-weight: 600; }}
  {it} td:not(.number):first-child::before {{ content: none; }}
  {it} td:empty {{ display: none; }}
}} }}"""


@dataclass(frozen=True)
class _PageColumn:
    header: str
    cells: Sequence[Sequence[str]]  # each has one or more lines
    numeric: bool
    ranks: Sequence[int] = ()
    bars: Sequence[float] = ()

    @property
    def room(self) -> int:
        """The characters that the column needs if nothing but words may wrap."""
        longest = max((width(line) for cell in self.cells for line in cell), default=0)
        needed = _WRAPS_AT if self.bars else longest if self.numeric else min(longest, _WRAPS_AT)
        return max(needed, *map(width, self.header.split(" ")))


def stacking_style(rooms: Iterable[int]) -> str:
    """The style sheet for tables that need so many characters."""
    rules = []
    for room in sorted(rooms):
        it = f"table.needs-{room}"
        fits_paper = room <= _MOST_ON_PAPER
        rules.append(_STACKED.format(media="screen" if fits_paper else "all", room=room, it=it))
        if fits_paper:
            rules.append(_SHRUNK.format(it=it, size=100 / (_DIGIT * room)))
    return "\n".join(rules)


def render_table(table: Table | Listing) -> tuple[str, int]:
    """The table as HTML, and the characters that it needs."""
    if isinstance(table, Table):
        columns = [_PageColumn(c.header, [[cell] for cell in c.cells], c.numeric) for c in table.columns()]
        outcomes = None
    else:
        columns, outcomes = [_listed(table, name) for name in table.frame], table.outcomes
    room = _STEP * math.ceil(sum(column.room + _PADDING for column in columns) / _STEP)
    kinds = ["number" if c.numeric else "long" if c.room >= _WRAPS_AT else "short" for c in columns]
    heading = "{}" if outcomes is None else "<button disabled>{}</button>"
    head = "".join(
        f'<th class="{kind}">{heading.format(escape(c.header))}</th>' for c, kind in zip(columns, kinds)
    )
    rows = []
    for row in range(len(table.frame)):
        start = "<tr>" if outcomes is None else f"<tr data-outcome={attribute(outcomes[row])}>"
        rows.append(
            start + "".join(_cell(column, row, kind) for column, kind in zip(columns, kinds)) + "</tr>"
        )
    status, sortable = ("", "") if outcomes is None else ('<p class="status" role="status"></p>', " sortable")
    sortable += " ordered" if getattr(table, "ordered", False) else ""
    box = "table figures" if isinstance(table, Table) else "table"
    body = f"<thead><tr>{head}</tr></thead><tbody>\n" + "\n".join(rows) + "\n</tbody>"
    return f'<div class="{box}">{status}<table class="needs-{room}{sortable}">{body}</table></div>', room


def _listed(listing: Listing, name: str) -> _PageColumn:
    cells = [cell if isinstance(cell, list) else [str(cell)] for cell in listing.frame[name]]
    keys = listing.amounts.get(name, [" ".join(cell).casefold() for cell in cells])
    # A gap has rank 0, which the script sorts last.
    ranks = pd.Series(np.asarray(keys)).rank(method="dense").fillna(0).astype(int).tolist()
    bars = np.ravel(listing.bars.get(name, [])).tolist()
    return _PageColumn(name, cells, name in listing.amounts, () if listing.outcomes is None else ranks, bars)


def _cell(column: _PageColumn, row: int, kind: str) -> str:
    lines = column.cells[row]
    text = escape(lines[0]) if len(lines) == 1 else "".join(f"<div>{escape(line)} </div>" for line in lines)
    if column.bars:
        text += f'<div class="bar" style="width: {column.bars[row]:.1%}"></div>'
    rank = f' data-rank="{column.ranks[row]}"' if column.ranks else ""
    return f'<td class="{kind}" data-label={attribute(column.header)}{rank}>{text}</td>'
