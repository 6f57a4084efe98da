"""The page of one decision, for the person concerned: the outcome, the reasons, and what would change it.

It holds that person's own values, and of other people only counts.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from eermstat.report import Note, pages
from eermstat.report.prose import counted, percent, rounded, value_in_words
from eermstat.rules.language.outcomes import Band
from eermstat.rules.language.prose import outcome_in_words
from eermstat.rules.rule import Rule

_DIGITS = 6  # of a number that is only reported; one that a person must reach is printed in full


class Letter(NamedTuple):
    """The fields of an `Explanation` that its subject is shown."""

    row: Any
    decision: Any
    rule: Rule
    n_rows: int
    n_covered: int
    n_right: int
    counterfactuals: list[Any]
    arrived: bool


def write_page(local: Letter, reasons: pd.DataFrame | None, file: str | Path, decision: str | None) -> Path:
    """``reasons`` is None where there are none to be had, as for a text."""
    outcome = _outcome(local, local.decision)
    chapters: dict[str, Sequence[pages.Block]] = {
        "In short": [pages.Findings(list(_findings(local, reasons)))],
        "The main reasons": [] if reasons is None or reasons.empty else _reasons(reasons),
        "What would change it": _advice(local),
        "Cases like yours": _pattern(local),
        "The information that was used": _details(local.row),
    }
    return pages.write_page(file, f"{decision or 'The decision'}: {outcome}", chapters)


def _outcome(local: Letter, value: object) -> str:
    return _reported(value) if isinstance(local.rule.outcome, Band) else value_in_words(value)


def _reported(value: object) -> str:
    return rounded(value, _DIGITS) if isinstance(value, float) and value % 1 else value_in_words(value)


def _findings(local: Letter, reasons: pd.DataFrame | None) -> Iterator[str]:
    yield f"An automatic model gave your case the outcome {_outcome(local, local.decision)}."
    if reasons is not None and len(reasons):
        yield f"What counted most towards it was {reasons['column'].iloc[0]}."
    if local.arrived:
        yield "That is the outcome that was asked about, so nothing needs to change."
    elif local.counterfactuals:
        first = local.counterfactuals[0]
        yield f"It would be {_outcome(local, first.decision)} after this: {'; '.join(_changes(local, first))}."
    else:
        yield "No change that alters the outcome was found among those that were tried. There may still be one."


def _reasons(reasons: pd.DataFrame) -> list[pages.Block]:
    sizes = reasons["contribution"] / reasons["contribution"].max()
    table = {
        "Reason": reasons["column"].astype(str).tolist(),
        "In your case": list(map(_reported, reasons["value"])),
        "Size, if the first is 100%": list(map(percent, sizes)),
    }
    note = Note("These set your case apart most from cases that got another outcome. The first counted most.")
    return [note, pages.Listing(pd.DataFrame(table), bars={"Size, if the first is 100%": sizes})]


def _changes(local: Letter, option: Any) -> list[str]:
    if not isinstance(local.row, pd.DataFrame):
        return [option.advice]
    lines = []
    for name, (old, new) in option.changes.items():
        before = _reported(old) if _reported(old) != _reported(new) else value_in_words(old)
        lines.append(f"change {name} from {before} to {value_in_words(new)}")
    return lines + [f"{name} then becomes {_reported(new)}" for name, (_, new) in option.follows.items()]


def _advice(local: Letter) -> list[pages.Block]:
    if not local.counterfactuals:
        return []
    table: dict[str, Any] = {
        "Option": range(1, len(local.counterfactuals) + 1),
        "The change": [_changes(local, option) for option in local.counterfactuals],
        "The outcome then": [_outcome(local, option.decision) for option in local.counterfactuals],
    }
    note = Note(
        "Each option works by itself: it was put to the model, with everything else as it is now. It is no promise "
        "for a later date, when other details, or the model, may have changed."
    )
    return [note, pages.Listing(pd.DataFrame(table), {"Option": table["Option"]})]


def _pattern(local: Letter) -> list[pages.Block]:
    if not local.rule.conditions:
        return []
    record = "No case on record fits this description."
    if local.n_covered:
        record = (
            f"It fits {local.n_covered:,} of the {counted(local.n_rows, 'case')} on record, and the model gives "
            f"{local.n_right:,} of those {outcome_in_words(local.rule.outcome)}."
        )
    return [
        Note("Your case fits this description, in every part:"),
        pages.Findings([condition.in_words() for condition in local.rule.conditions]),
        Note(record),
    ]


def _details(row: object) -> list[pages.Block]:
    if isinstance(row, str):
        return [Note(f"“{row}”")]
    if not isinstance(row, pd.DataFrame):
        return []
    values = [_reported(column.iloc[0]) for _, column in row.items()]
    table = pd.DataFrame({"Item": list(map(str, row.columns)), "Value": values})
    return [Note("If any of this is wrong, the outcome may be wrong too."), pages.Listing(table)]
