"""The page of a rule summary, on which the reader sorts and filters rules and moves the cut."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from eermstat.report.pages.document import write
from eermstat.report.pages.pictures import Draw, Picture, picture
from eermstat.report.sections import Facts, Table
from eermstat.report.summary import Summary

_MEANINGS = {
    "coverage": "the share of cases that the rule applies to",
    "support": "the share of cases that the rule applies to and gets right",
    "confidence": "of the cases it applies to, the share that get its outcome",
    "lift": "how many times more common the outcome is under the rule than overall",
}


@dataclass(frozen=True, eq=False, repr=False)
class Cut:
    """One set of rules that the reader can move to.

    Parameters
    ----------
    rules : pandas.DataFrame
        A row for each rule: its text, ``outcome`` and measures.
    facts : sequence of (str, object)
        What holds for the set as a whole.
    height : float, optional
        Where it cuts the dendrogram.

    Examples
    --------
    >>> Cut(pd.DataFrame({"rule": ["age < 25"], "outcome": ["high"]}), [("Fidelity", 0.9)], height=0.4)
    <Cut at 0.4: 1 rules>
    """

    rules: pd.DataFrame
    facts: Sequence[tuple[str, object]]
    height: float | None = None

    def __repr__(self) -> str:
        return f"<Cut at {self.height}: {len(self.rules)} rules>"


def rules_page(
    file: str | Path,
    *,
    summary: Summary,
    findings: Sequence[str],
    cuts: Sequence[Cut],
    chosen: int,
    formats: Mapping[str, str] | None = None,
    dendrogram: Draw | None = None,
    plots: Mapping[str, Draw] | None = None,
    title: str = "",
) -> Path:
    """Write a rule summary's page.

    Parameters
    ----------
    file, summary, findings, plots, title
        As for `fit_page`.
    cuts : sequence of Cut
        From the fewest rules to the most.
    chosen : int
        The position of the summary's own rules.
    formats : mapping, optional
        As for `Table`, for the columns of the cuts.
    dendrogram : callable, optional
        Draws the dendrogram, without a cut, on the axes it is given.

    Returns
    -------
    pathlib.Path
        The file.

    Examples
    --------
    >>> import tempfile
    >>> parts = dict(summary=Summary("Rules", []), findings=[], chosen=0)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     rules_page(f"{folder}/r.html", cuts=[Cut(pd.DataFrame({"rule": ["a < 1"]}), [])], **parts).name
    'r.html'
    """
    drawn = picture(dendrogram, (9.0, 3.4)) if dendrogram else None
    data = {
        "chosen": int(chosen),
        "cuts": [_cut(cut, formats or {}, drawn) for cut in cuts],
        "meanings": [pair for pair in _MEANINGS.items() if pair[0] in cuts[chosen].rules],
    }
    image = drawn.tag("The order in which rules were merged") if drawn else ""
    return write(
        file, "rules", title=title, summary=summary, findings=findings, plots=plots, image=image, data=data
    )


def _cut(cut: Cut, formats: Mapping[str, str], drawn: Picture | None) -> dict[str, object]:
    written = Table("", cut.rules, index=False, formats=formats).columns()
    columns = [
        {"header": c.header, "cells": c.cells, "numeric": c.numeric, "ranks": _ranks(values, c.cells)}
        for c, (_, values) in zip(written, cut.rules.items())
    ]
    line = None
    if drawn and cut.height is not None:
        bottom, top = (drawn.position(cut.height, y) for y in drawn.ax.get_ylim())
        line = top | {"bottom": f"calc(100% - {bottom['top']})"}
    return {"facts": Facts("", cut.facts).pairs(), "columns": columns, "line": line}


def _ranks(values: pd.Series, cells: list[str]) -> list[int]:
    """The order of a column: by the numbers before rounding, or else by the text. A gap has rank 0."""
    keys = values if values.dtype.kind in "iuf" else pd.Series(cells).str.casefold()
    return keys.rank(method="dense").fillna(0).astype(int).tolist()
