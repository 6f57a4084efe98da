"""The page of one decision, for the person concerned: the outcome, the reasons, and what would change it.

It holds that person's own values, round targets, and of other people only counts of ten or more.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from eermstat.report import Note, pages
from eermstat.report.prose import counted, percent, rounded, value_in_words
from eermstat.rules.blackbox.reader import Illustration
from eermstat.rules.language.outcomes import Band
from eermstat.rules.language.prose import outcome_in_words
from eermstat.rules.language.wording import Wording
from eermstat.rules.local.phrases import FEWEST_ROWS, change_in_words
from eermstat.rules.rule import Rule

_DIGITS = 6  # of a number that is only reported


class Letter(NamedTuple):
    """The fields of an `Explanation` that its subject is shown."""

    row: Any
    decision: Any
    rule: Rule
    supported: bool
    n_rows: int
    n_covered: int
    n_right: int
    counterfactuals: list[Any]
    arrived: bool
    tabular: bool
    wording: Wording
    illustrations: Sequence[Illustration]


def write_page(local: Letter, reasons: pd.DataFrame | None, file: str | Path, decision: str | None) -> Path:
    """``reasons`` is None where there are none to be had, as for a text."""
    outcomes = [local.decision, *(option.decision for option in local.counterfactuals)]
    request = None if isinstance(local.rule.outcome, Band) else local.wording.request(dict.fromkeys(outcomes))
    chapters: dict[str, Sequence[pages.Block]] = {
        "In short": [pages.Findings(list(_findings(local, reasons))), *([Note(request)] if request else [])],
        "The main reasons": [] if reasons is None or reasons.empty else _reasons(reasons, local.wording),
        "What would change it": _advice(local),
        "Cases like yours": _pattern(local),
        "What the patches are": [pages.Plot(*one) for one in local.illustrations],
        "The information that was used": _details(local),
    }
    return pages.write_page(
        file, f"{decision or 'The decision'}: {_outcome(local, local.decision)}", chapters
    )


def _outcome(local: Letter, value: object) -> str:
    if isinstance(local.rule.outcome, Band):
        return _reported(value)
    return value_in_words(local.wording.outcome(value))


def _reported(value: object) -> str:
    return rounded(value, _DIGITS) if isinstance(value, float) and value % 1 else value_in_words(value)


def _findings(local: Letter, reasons: pd.DataFrame | None) -> Iterator[str]:
    yield f"An automatic model gave your case the outcome {_outcome(local, local.decision)}."
    if reasons is not None and len(reasons):
        yield f"What counted most towards it was {local.wording.column(reasons['column'].iloc[0])}."
    if local.arrived:
        yield "That is the outcome that was asked about, so nothing needs to change."
    elif local.counterfactuals:
        first = local.counterfactuals[0]
        yield f"It would be {_outcome(local, first.decision)} after this: {'; '.join(_changes(local, first))}."
    else:
        yield "No change that alters the outcome was found among those that were tried. There may still be one."


def _reasons(reasons: pd.DataFrame, wording: Wording) -> list[pages.Block]:
    sizes = reasons["contribution"] / reasons["contribution"].max()
    table = {
        "Reason": list(map(wording.column, reasons["column"])),
        "In your case": list(map(_reported, reasons["value"])),
        "Size, if the first is 100%": list(map(percent, sizes)),
    }
    note = Note("These set your case apart most from cases that got another outcome. The first counted most.")
    return [note, pages.Listing(pd.DataFrame(table), bars={"Size, if the first is 100%": sizes})]


def _changes(local: Letter, option: Any) -> list[str]:
    if not local.tabular:
        return [option.advice]
    label = local.wording.column
    lines = [
        f"change {label(name)} {change_in_words(old, new, option.ranges.get(name), value_in_words)}"
        for name, (old, new) in option.changes.items()
    ]
    for name, (_, new) in option.follows.items():
        lines.append(f"{label(name)} changes with it, to {_reported(new)} at the least change")
    return lines


def _advice(local: Letter) -> list[pages.Block]:
    if not local.counterfactuals:
        return []
    table: dict[str, Any] = {
        "Option": range(1, len(local.counterfactuals) + 1),
        "The change": [_changes(local, option) for option in local.counterfactuals],
        "The outcome then": [_outcome(local, option.decision) for option in local.counterfactuals],
    }
    said = (
        "Each option works by itself: it was put to the model, at values throughout its range, with everything else "
        "as it is now. It is no promise for a later date, when other details, or the model, may have changed."
    )
    if not local.counterfactuals[0].robust:
        said += " No option with the usual room to spare was found, so a new version of the model may not accept these."
    return [Note(said), pages.Listing(pd.DataFrame(table), {"Option": table["Option"]})]


def _pattern(local: Letter) -> list[pages.Block]:
    if not local.rule.conditions:
        return []
    if not local.supported:
        return [
            Note(
                f"No short description was found that fits your case and {FEWEST_ROWS} or more cases on record, "
                "with the same outcome for most of them."
            )
        ]
    record = (
        f"It fits {local.n_covered:,} of the {counted(local.n_rows, 'case')} on record, and the model gives "
        f"{local.n_right:,} of those {outcome_in_words(local.wording.outcome(local.rule.outcome))}."
    )
    return [
        Note("Your case fits this description, in every part:"),
        pages.Findings([condition.in_words(local.wording.labels) for condition in local.rule.conditions]),
        Note(record),
    ]


def _details(local: Letter) -> list[pages.Block]:
    if isinstance(local.row, str):
        return [Note(f"“{local.row}”")]
    if not local.tabular:
        return []
    items = [local.wording.column(str(name)) for name in local.row.columns]
    values = [_reported(column.iloc[0]) for _, column in local.row.items()]
    table = pd.DataFrame({"Item": items, "Value": values})
    return [Note("If any of this is wrong, the outcome may be wrong too."), pages.Listing(table)]
