"""The page of an audit: its findings as sentences, each group's rates, and the limits of what was tested."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.report import Note, Summary, pages
from eermstat.report.prose import percent
from eermstat.rules.audit.findings import in_words as outcome_text
from eermstat.rules.audit.findings import statement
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
    starts["context"] = ""
    if "through" in table:  # of a direct finding it is a column, and no condition
        pairs = zip(table["through"], table["kind"])
        table = table.assign(
            through=[phrase(text, "") if kind == "indirect" else text for text, kind in pairs]
        )
    return table.assign(
        **{n: [phrase(text, start) for text in table[n]] for n, start in starts.items() if n in table}
    )


def plain_statement(finding: Any, decider: str | None, legitimate: Sequence[str]) -> str:
    """`findings.statement` for a lay reader, of a row of `in_words`: who gets what, and then what lies behind it."""
    decider = decider and decider.replace("black box", "model")
    scope = "" if finding.context == "always" else f" This is among cases where {finding.context}."
    points, outcome = f"{100 * abs(finding.difference):.1f} percentage points", outcome_text(finding.outcome)
    if finding.kind == "direct":
        return (
            f"{str(decider).capitalize()} uses {finding.through} directly. With nothing else changed, the same people "
            f"get {outcome} {points} {'more' if finding.difference > 0 else 'less'} often if they are put in "
            f"{finding.group} than if they are put with {finding.against}.{scope}"
        )
    if finding.kind == "indirect":
        link = f"changes what {decider} decides" if decider else f"goes with {outcome} in the records"
        return (
            f"Compared with {finding.against}, {finding.group} has a larger share of cases where {finding.through}. "
            f"That {link}, and accounts for {points} of the gap in getting {outcome}.{scope}"
        )
    return statement(finding._replace(context="always"), decider, legitimate) + scope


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
