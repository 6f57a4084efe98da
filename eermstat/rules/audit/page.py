"""The page of an audit: a verdict for each attribute and group, the findings, and what was not tested."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from eermstat.report import Note, Summary, pages
from eermstat.report.prose import joined, percent
from eermstat.rules.audit.sentences import FINDINGS, AuditNarrator

VERDICTS = FINDINGS | {"reference": "the others are compared with it", "too few": "too few cases to judge"}


class AuditText(NamedTuple):
    """What an `Audit` says in words."""

    scope: list[str]
    verdicts: list[str]
    findings: list[str]
    shares: list[str]
    four_fifths: list[str]
    limits: list[str]


class AuditTables(NamedTuple):
    """The tables of an `Audit` that a lay reader is shown."""

    verdicts: pd.DataFrame
    rates: pd.DataFrame
    errors: pd.DataFrame | None


def write_page(
    file: str | Path,
    title: str,
    text: AuditText,
    tables: AuditTables,
    narrator: AuditNarrator,
    summary: Summary,
) -> Path:
    fifths = Note(
        "The four-fifths rule is a rule of thumb: a group should get the favourable outcome at no less than 0.8 times "
        "the rate of the group that it is held to. It is no test of chance, and says nothing of causes."
    )
    findings = pages.Findings(text.findings or ["No difference was beyond chance."])
    said = {sentence for sentences in text for sentence in sentences}
    errors = [] if tables.errors is None else _errors(tables.errors, narrator)
    chapters: dict[str, Sequence[pages.Block]] = {
        "In short": [*map(Note, text.scope + text.verdicts), findings, *map(Note, text.shares)],
        "How often each group gets the outcome": [
            _rates(tables.rates, narrator),
            *map(Note, text.four_fifths),
            fifths,
        ],
        "How often each group gets a wrong outcome": errors,
        "The verdict for each group": [_verdicts(tables.verdicts, narrator)],
        "What was not tested": list(map(Note, text.limits)),
        "For the statistician": [part for part in summary.sections if getattr(part, "text", "") not in said],
    }
    return pages.write_page(file, title, chapters)


def _groups(table: pd.DataFrame, narrator: AuditNarrator) -> pd.DataFrame:
    cells = {"Group": table["group"].map(narrator.condition)}
    if "outcome" in table:
        cells["Outcome"] = table["outcome"].map(narrator.outcome)
    return pd.DataFrame(cells | {"Cases": table["n"].map("{:,.0f}".format)})


def _verdicts(verdicts: pd.DataFrame, narrator: AuditNarrator) -> pages.Listing:
    said = [joined([VERDICTS.get(kind, kind) for kind in one.split(", ")]) for one in verdicts["verdict"]]
    return pages.Listing(_groups(verdicts, narrator).assign(Verdict=said), {"Cases": verdicts["n"]})


def _rates(rates: pd.DataFrame, narrator: AuditNarrator) -> pages.Listing:
    table = _groups(rates, narrator).assign(Rate=rates["rate"].map(percent))
    return pages.Listing(table, {"Cases": rates["n"]}, bars={"Rate": rates["rate"].fillna(0)})


def _errors(errors: pd.DataFrame, narrator: AuditNarrator) -> list[pages.Block]:
    shares = {
        "Wrongly given": errors["false_positive_rate"],
        "Wrongly not given": errors["false_negative_rate"],
    }
    cells = {
        name: ["no such cases" if np.isnan(s) else percent(s) for s in each] for name, each in shares.items()
    }
    note = Note(
        "“Wrongly given” is the share that got the outcome, of those who should not have. “Wrongly not given” is the "
        "share that did not get it, of those who should have."
    )
    return [pages.Listing(_groups(errors, narrator).assign(**cells), {"Cases": errors["n"], **shares}), note]
