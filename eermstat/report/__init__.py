"""Text, HTML, LaTeX, Markdown and plots of labelled tables and numbers.

Nothing here knows how a number was computed. ``plots`` and ``pages`` load matplotlib, so they are
imported by name, when needed.
"""

from eermstat.report.cells import format_value
from eermstat.report.sections import Facts, Note, Table
from eermstat.report.summary import Summary

__all__ = ["Facts", "Note", "Summary", "Table", "format_value"]
