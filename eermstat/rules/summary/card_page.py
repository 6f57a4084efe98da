"""A card on a page: the questions with which a reader scores a case, and what each total has meant."""

import numpy as np
import pandas as pd

from eermstat.report import Note, pages
from eermstat.report.prose import counted, percent, rounded, value_in_words
from eermstat.rules.language.card import Card
from eermstat.rules.language.prose import premise_in_words
from eermstat.rules.summary.bands import card_items
from eermstat.rules.summary.fidelity import share_column
from eermstat.rules.summary.rule_set import RuleSet
from eermstat.rules.summary.totals import spell_range, total_ranges


def _outcome_in_words(summary: RuleSet, card: Card, total: int) -> str:
    (outcome,) = card.outcomes(np.array([total])).tolist()
    return value_in_words(outcome) if summary.levels else rounded(outcome, 6)


def _verdict(summary: RuleSet, card: Card, source: str, total: int) -> str:
    points = f"{total} {'point' if abs(total) == 1 else 'points'}".replace("-", "−")
    sentence = f"{points}, for which the card gives {_outcome_in_words(summary, card, total)}."
    if summary.totals.empty:
        return sentence
    seen = summary.totals[summary.totals["total"] == total]
    if seen.empty:
        return f"{sentence} None of the cases had this total."
    cases = f"Of the {counted(seen['n'].item(), 'case')} with this total"
    if not summary.levels:
        return f"{sentence} {cases}, the average that {source} gives is {rounded(seen['mean'].item())}."
    share = seen[share_column(card.outcomes(np.array([total])).tolist()[0])].item()
    return f"{sentence} {cases}, {source} gives that to {percent(share)}."


def _totals(summary: RuleSet, card: Card) -> pages.Listing:
    ranges = total_ranges(summary.totals, card)
    table = {"Total": [spell_range(*ends).replace("-", "−") for ends in zip(ranges["low"], ranges["high"])]}
    amounts = {"Cases": ranges["n"]}
    if summary.levels:
        table["The card gives"] = [_outcome_in_words(summary, card, total) for total in ranges["low"]]
        amounts |= {
            f"Decided {value_in_words(level)}": ranges[share_column(level)] for level in summary.levels
        }
    else:
        amounts["Average"] = ranges["mean"]
    for heading, values in amounts.items():
        spell = "{:,}".format if heading == "Cases" else percent if summary.levels else rounded
        table[heading] = [spell(value) for value in values]
    return pages.Listing(pd.DataFrame(table), amounts)


def card_blocks(summary: RuleSet, card: Card, source: str) -> list[pages.Block]:
    """``summary`` has the reader's names already. ``source`` is what decided, such as "the model"."""
    questions = [
        (" ".join(premise_in_words(conditions)) if column is None else column, answers)
        for column, conditions, answers in card_items(card)
    ]
    how = "Choose one answer to each question. If a value is missing and no answer says so, leave that question."
    blocks: list[pages.Block] = [
        Note(f"{card.reading()} {how}"),
        pages.Scorecard(questions, lambda total: _verdict(summary, card, source, total)),
    ]
    return [*blocks, _totals(summary, card)] if len(summary.totals) else blocks
