"""Self-contained HTML pages for a reader who does not code.

A page is chapters of blocks. All that it can show is written out here, in Python, so it reads the same with scripts
off and on paper. Its script only chooses which stop of a slider, and which rows of a list, are in view, and adds up
the points of a scorecard or the amounts of a calculator.
"""

from eermstat.report.pages.blocks import (
    Block,
    Calculator,
    Findings,
    Listing,
    Plot,
    Question,
    Scorecard,
    Slider,
    Stop,
)
from eermstat.report.pages.document import write_page

__all__ = [
    "Block",
    "Calculator",
    "Findings",
    "Listing",
    "Plot",
    "Question",
    "Scorecard",
    "Slider",
    "Stop",
    "write_page",
]
