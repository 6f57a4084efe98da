"""Self-contained HTML pages for a reader who does not code.

Every number on a page is written out here, in Python. Its script only chooses which of them to show.
"""

from eermstat.report.pages.fit import fit_page
from eermstat.report.pages.rules import Cut, rules_page

__all__ = ["Cut", "fit_page", "rules_page"]
