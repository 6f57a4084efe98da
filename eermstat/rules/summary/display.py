"""A summary as labelled tables and numbers, for the report package to lay out."""

from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.report import Facts, Note, Summary, Table, format_value
from eermstat.rules.language.card import Card
from eermstat.rules.language.cells import IMAGE
from eermstat.rules.language.clause import Clause
from eermstat.rules.language.conditions import Has
from eermstat.rules.language.outcomes import spell_outcome
from eermstat.rules.language.spelling import spell_number
from eermstat.rules.summary.bands import card_items
from eermstat.rules.summary.changes import differences, score_difference, weak_rules
from eermstat.rules.summary.naming import worded
from eermstat.rules.summary.options import MAX_CONDITIONS
from eermstat.rules.summary.rule_set import RuleSet
from eermstat.rules.summary.totals import spell_range, total_ranges

SHOWN = {
    "n": "d",
    "coverage": ".3f",
    "confidence": ".3f",
    "mean": ".4g",
    "difference": ".4g",
    "lift": ".2f",
    "recurrence": ".2f",
}
FORMATS = SHOWN | {"p adjusted": "p", "fidelity": ".3f", "precision": ".3f"}


def _shown(table: pd.DataFrame) -> pd.DataFrame:
    """The columns that a reader needs; a test that was never made is left out."""
    table = table.rename(columns={"p_adjusted": "p adjusted"})
    wanted = [
        name for name in ("rule", "outcome", "favours", "weight", *SHOWN, "p adjusted") if name in table
    ]
    return table[wanted].dropna(axis=1, how="all") if len(table) else table[wanted]


def _rules(summary: RuleSet) -> pd.DataFrame:
    """Outcomes and weights are spelt in full, since `predict` must follow from what is printed."""
    table = summary.table().assign(outcome=[spell_outcome(rule.outcome) for rule in summary.rules])  # type: ignore[arg-type]
    if "favours" in table:
        table["favours"] = [spell_outcome(outcome) for outcome in table["favours"].tolist()]
    if "weight" in table:
        table["weight"] = table["weight"].map(spell_number)
    return _shown(table)


def _lines(summary: RuleSet) -> pd.DataFrame:
    """The rules with one condition to a line, numbered on their first."""
    lines = []
    for number, rule in enumerate(summary.rules, 1):
        first, *others = rule.conditions or ["always"]
        weight = "" if rule.weight is None else f" (weight {spell_number(rule.weight)})"
        lines += [(str(number), f"if   {first}"), *(("", f"and  {condition}") for condition in others)]
        lines.append(("", f"then {spell_outcome(rule.outcome)}{weight}"))  # type: ignore[arg-type]
    if summary.combination.fallback == "otherwise":
        lines.append(("", f"otherwise {spell_outcome(summary.default)}"))
    return pd.DataFrame(lines, columns=["", "rule"])


def _has_bands(card: Card) -> bool:
    return any(item.column is not None for item in card_items(card))


def _card_lines(card: Card) -> pd.DataFrame:
    """A line for each band of a column, and for each rule that is no band."""
    lines = []
    for column, conditions, answers in card_items(card):
        if column is None:
            lines.append((Clause(tuple(conditions)).premise, "", answers[0][1]))
        else:
            lines += [("" if place else column, band, points) for place, (band, points) in enumerate(answers)]
    table = pd.DataFrame(lines, columns=["item", "band", "points"])
    return table if _has_bands(card) else table.drop(columns="band")


def _totals(summary: RuleSet, card: Card) -> Table:
    table = total_ranges(summary.totals, card)
    shares = list(table)[3:]
    table.insert(0, "total", list(map(spell_range, table["low"], table["high"])))
    if summary.levels:
        table.insert(
            1,
            "card gives",
            [spell_outcome(outcome) for outcome in card.outcomes(table["low"].to_numpy()).tolist()],
        )
    formats = dict.fromkeys(shares, ".3f" if summary.levels else ".4g") | {"n": "d"}
    return Table(
        "The decisions at each total", table.drop(columns=["low", "high"]), index=False, formats=formats
    )


def instructions(summary: RuleSet) -> str:
    """How to read the printed rules."""
    bands = " Of an item's bands, one applies. A missing value scores nothing unless it has a band."
    combination = summary.combination
    return combination.reading() + bands * (isinstance(combination, Card) and _has_bands(combination))


def _rule_sections(summary: RuleSet) -> list[Table | Note]:
    """All that a reader needs to get `predict` by hand."""
    combination = summary.combination
    if not isinstance(combination, Card):
        return [Note(instructions(summary)), Table("Rules", _lines(summary), index=False, wraps=False)]
    sections: list[Table | Note] = [
        Note(instructions(summary)),
        Table("Card", _card_lines(combination), index=False),
    ]
    return [*sections, _totals(summary, combination)] if len(summary.totals) else sections


def card_remark(summary: RuleSet) -> str:
    """A sentence for a list that a card does clearly better than; or nothing."""
    if np.isnan(summary.card_fidelity):
        return ""
    size = min(sum(rule.size for rule in summary.rules), MAX_CONDITIONS)
    weight = f", class_weight={summary.class_weight!r}" if summary.class_weight else ""
    return (
        f"A rough card with no more conditions does clearly better on the held-out rows, with {summary.fidelity_name} "
        f'{summary.card_fidelity:.3f}. Try combine="points", max_conditions={size}{weight}.'
    )


def verdict(summary: RuleSet) -> str:
    """How the rules compare with the best constant on the held-out rows, in a sentence; or nothing."""
    low, high = summary.improvement_interval
    if not summary.rules:
        searched = "No rules were found that beat a constant, so the summary has none. " * (
            len(summary.frontier) > 0
        )
        return f"{searched}The outcome is always {spell_outcome(summary.default)}."
    if np.isnan(summary.improvement):
        return ""
    if np.count_nonzero(summary.class_fidelity.get("n", ())) == 1:
        return (
            "The held-out rows all have one decision, so they cannot show whether the rules beat a constant."
        )
    gain = f"{summary.improvement:.3f}" + (
        "" if np.isnan(low) else f" (95% interval {low:.3f} to {high:.3f})"
    )
    if summary.improvement <= 0:
        return f"On the held-out rows the rules do not beat the best constant: they gain {gain}."
    doubt = ", which may be chance" * bool(low <= 0)
    return f"On the held-out rows the rules beat the best constant by {gain}{doubt}."


def _meanings(summary: RuleSet) -> str:
    """What the measures count, and which rows they come from."""
    sentences = []
    if summary.rules and summary.combination.is_ordered:
        sentences.append(
            "Each rule's measures count the rows that reach it: those that no rule above has taken."
        )
    if summary.rules and summary.cutoffs is not None:
        sentences.append("Each rule is measured against the outcome that its points favour.")
    if summary.recurrence:
        sentences.append("Recurrence is the share of resamples in which the search found the rule again.")
    if not summary.n_held_out:
        return " ".join([*sentences, "No rows were held out, so there is no fidelity and no rule is tested."])
    tested = (
        f" and the p-values ({summary.task.test_name}, with Holm's adjustment) use"
        if summary.rules
        else " uses"
    )
    sentences.append(
        f"Fidelity{tested} only the {summary.n_held_out} of the {summary.n_rows} rows that took no part in the "
        "search. If the black box was trained on these rows and memorised them, fidelity on new rows can differ."
    )
    return " ".join(sentences)


def _facts(summary: RuleSet) -> Facts:
    merged = (
        len(summary)
        if summary.refined or not summary.rules
        else f"{len(summary)}, merged from {summary.n_local}"
    )
    facts: list[tuple[str, object]] = [("Rules", merged), ("Default", spell_outcome(summary.default))]
    if summary.n_held_out:
        facts.append((f"Held-out {summary.fidelity_name}", format_value(summary.held_out_fidelity, ".3f")))
        facts.append(("Baseline (best constant)", format_value(summary.baseline, ".3f")))
    counts = {"Rows": summary.n_rows, "Rows held out": summary.n_held_out, "Queries": summary.queries}
    facts += [item for item in counts.items() if item[1]]
    if summary.rules and summary.combine == "points":
        facts.append(("Conditions", sum(rule.size for rule in summary.rules)))
    elif summary.rules:
        facts.append(("Conditions a rule", format_value(np.mean([r.size for r in summary.rules]), ".1f")))
    if summary.refined and summary.n_local:
        facts.append(("Local rules tried", summary.n_local))
    return Facts("", facts)


def describe(summary: RuleSet) -> Summary:
    summary = worded(summary)
    sections: list[Facts | Table | Note] = [_facts(summary)]
    if summary.changes is not None:
        sections.insert(0, Note(differences(summary)))
    sections += [Note(sentence) for sentence in (verdict(summary), card_remark(summary)) if sentence]
    if summary.rules:
        sections += [*_rule_sections(summary), *map(Note, weak_rules(summary))]
    if summary.rules and summary.n_rows:
        # A card shows bands, so its rules are spelt out here.
        hidden = ["weight", "n", "lift"] if summary.combine == "points" else ["weight", "rule"]
        measures = (
            _rules(summary)
            .drop(columns=hidden, errors="ignore")
            .rename_axis("" if "rule" not in hidden else "rule")
        )
        sections.append(Table("Measures of each rule", measures, formats=FORMATS))
    if summary.n_held_out and len(summary.class_fidelity):
        by_class = summary.class_fidelity.astype({"outcome": str})
        sections.append(Table("Held-out fidelity for each class", by_class, index=False, formats=FORMATS))
    if summary.n_rows:
        sections.append(Note(_meanings(summary)))
    if summary.score_card is not None:
        sections.append(Note(score_difference(summary)))
        sections += _rule_sections(worded(summary.score_card))[:2] if summary.score_card.rules else []
    title = "Rule summary" if summary.changes is None else "Where two models differ"
    return Summary(f"{title} ({summary.task})", sections)


def plot_patch(summary: RuleSet, number: int | None, ax: Any) -> Any:
    from eermstat.report.plots import style

    own = [condition for rule in summary.rules for condition in rule.conditions]
    named = own if number is None else [Has(IMAGE, f"patch {number}")]
    if summary.reader is None or not (found := summary.reader.illustrations(named)):
        raise EERMError(f"this summary has no patch{'' if number is None else f' {number}'} to draw.")
    ax = style.axes(ax)
    found[0].draw(ax)
    return ax


def plot_frontier(summary: RuleSet, ax: Any) -> Any:
    from eermstat.report import plots

    if summary.frontier.empty:
        raise EERMError(
            "this summary was given its rules and did not search for them, so it has no frontier."
        )
    fidelity = summary.frontier["fidelity"].rename(f"held-out {summary.fidelity_name}")
    return plots.fidelity_frontier(summary.frontier["rules"], fidelity, chosen=len(summary), ax=ax)
