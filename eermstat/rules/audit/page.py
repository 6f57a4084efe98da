"""The page of an audit: its findings as sentences, each group's rates, and the limits of what was tested."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from eermstat.report import Note, Summary, pages
from eermstat.report.prose import percent
from eermstat.rules.language.parser import as_clause
from eermstat.rules.language.prose import outcome_in_words, premise_in_words
from eermstat.rules.language.tokens import RuleError


class AuditText(NamedTuple):
    """What an `Audit` says in words."""

    scope: str
    findings: list[str]
    four_fifths: list[str]
    notes: list[str]


def in_words(table: pd.DataFrame) -> pd.DataFrame:
    """An audit's table, with its rule text as phrases that fit into the audit's sentences."""

    def phrase(text: str, start: str) -> str:
        try:
            conditions = as_clause(f"{text} -> 0").conditions
        except RuleError:  # a column's name, or "the others"
            return text
        return start + " ".join(premise_in_words(conditions)) if conditions else text

    starts = dict.fromkeys(["group", "against", "reference"], "the group where ")
    starts |= {"context": "", "through": "the circumstance that "}
    return table.assign(
        **{n: [phrase(text, start) for text in table[n]] for n, start in starts.items() if n in table}
    )


def write_page(
    file: str | Path,
    title: str,
    text: AuditText,
    rates: pd.DataFrame,
    errors: pd.DataFrame | None,
    summary: Summary,
) -> Path:
    fifths = Note(
        "The four-fifths rule is a rule of thumb: a group should get the favourable outcome at no less than 0.8 times "
        "the rate of the group that it is held to. It is no test of chance, and says nothing of causes."
    )
    findings, passes = (list(map(_capitalised, each)) for each in (text.findings, text.four_fifths))
    chapters: dict[str, Sequence[pages.Block]] = {
        "In short": [Note(text.scope), pages.Findings(findings or ["No difference was beyond chance."])],
        "How often each group gets the outcome": [_rates(rates), *map(Note, passes), fifths]
        if len(rates)
        else [],
        "How often each group gets a wrong outcome": [] if errors is None else _errors(errors),
        "What to keep in mind": list(map(Note, text.notes)),
        "For the statistician": [
            part for part in summary.sections if getattr(part, "text", "") not in text.notes
        ],
    }
    return pages.write_page(file, title, chapters)


def _capitalised(text: str) -> str:
    """Where `in_words` has put a group at the start of a sentence."""
    return re.sub(r"(^|\. )the group where ", r"\1The group where ", text)


def _groups(table: pd.DataFrame) -> pd.DataFrame:
    outcomes, cases = table["outcome"].map(outcome_in_words), table["n"].map("{:,.0f}".format)
    return pd.DataFrame(
        {"Group": table["group"].str.removeprefix("the group where "), "Outcome": outcomes, "Cases": cases}
    )


def _rates(rates: pd.DataFrame) -> pages.Listing:
    table = _groups(rates).assign(Rate=rates["rate"].map(percent))
    return pages.Listing(table, {"Cases": rates["n"]}, bars={"Rate": rates["rate"].fillna(0)})


def _errors(errors: pd.DataFrame) -> list[pages.Block]:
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
    return [pages.Listing(_groups(errors).assign(**cells), {"Cases": errors["n"], **shares}), note]
