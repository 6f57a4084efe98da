"""The three kinds of section that a summary is made of, and their cells as text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from eermstat.report.cells import format_column, format_value, is_number, one_line, width


@dataclass(frozen=True)
class TextColumn:
    """One column of a table, written out."""

    header: str
    cells: list[str]
    numeric: bool
    wraps: bool = True

    @cached_property
    def width(self) -> int:
        return max(map(width, [self.header, *self.cells]))


@dataclass(frozen=True)
class Facts:
    """Labelled values.

    Parameters
    ----------
    title : str
        The heading; may be empty.
    items : sequence of (str, object)
        Labels and their values. A missing value prints as ``n/a``.

    Examples
    --------
    >>> Facts("Fit", [("Rows", 731), ("Risk", 12.3456)]).pairs()
    [('Rows', '731'), ('Risk', '12.35')]
    """

    title: str
    items: Sequence[tuple[str, object]]

    def pairs(self) -> list[tuple[str, str]]:
        """The labels and values as text."""
        return [(one_line(label), format_value(value) or "n/a") for label, value in self.items]

    def columns(self) -> list[TextColumn]:
        """The labels and values as two columns with no header."""
        pairs = self.pairs()
        return [TextColumn("", [pair[side] for pair in pairs], numeric=False) for side in (0, 1)]


@dataclass(frozen=True, eq=False)
class Table:
    """A frame with a heading.

    Parameters
    ----------
    title : str
        The heading; may be empty.
    frame : pandas.DataFrame
        The cells. A missing value prints blank.
    index : bool
        Whether the index is shown.
    formats : mapping
        For a column, a format specification, or ``"p"`` for p-values.
    wraps : bool
        Whether a long text may be broken to fit the page.

    Examples
    --------
    >>> table = Table("Tests", pd.DataFrame({"P>|t|": [0.25, 0.0]}), index=False, formats={"P>|t|": "p"})
    >>> table.columns()[0].cells
    ['0.250', '<1e-16']
    """

    title: str
    frame: pd.DataFrame
    index: bool = True
    formats: Mapping[str, str] = field(default_factory=dict)
    wraps: bool = True

    def __repr__(self) -> str:
        return f"<Table {self.title!r}: {len(self.frame)} rows, {self.frame.shape[1]} columns>"

    def columns(self) -> list[TextColumn]:
        """The columns as text, the index first."""
        columns = [self._column(name, values.tolist()) for name, values in self.frame.items()]
        if not self.index:
            return columns
        index = self.frame.index
        header = one_line(tuple(name for name in index.names if name is not None))
        labels = format_column(index.tolist()) if index.dtype.kind == "f" else list(map(one_line, index))
        return [TextColumn(header, labels, numeric=False), *columns]

    def _column(self, name: Any, values: list[Any]) -> TextColumn:
        numeric = any(is_number(value) or isinstance(value, tuple) for value in values)
        return TextColumn(one_line(name), format_column(values, self.formats.get(name)), numeric, self.wraps)


@dataclass(frozen=True)
class Note:
    """A paragraph.

    Examples
    --------
    >>> Note("Two rows were dropped.").text
    'Two rows were dropped.'
    """

    text: str


Section = Facts | Table | Note


def rows(columns: Sequence[TextColumn]) -> list[tuple[str, ...]]:
    return list(zip(*(column.cells for column in columns)))
