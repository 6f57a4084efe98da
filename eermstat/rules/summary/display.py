"""A summary as labelled tables and numbers, for the report package to lay out."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.report import Facts, Note, Summary, Table, format_value
from eermstat.rules.language.outcomes import spell_outcome
from eermstat.rules.language.spelling import spell_number
from eermstat.rules.summary.rule_set import RuleSet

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
    wanted = [name for name in ("rule", "outcome", "weight", *SHOWN, "p adjusted") if name in table]
    return table[wanted].dropna(axis=1, how="all") if len(table) else table[wanted]


def _rules(summary: RuleSet) -> pd.DataFrame:
    """Outcomes and weights are spelt in full, since `predict` must follow from what is printed."""
    table = summary.table().assign(outcome=[spell_outcome(rule.outcome) for rule in summary.rules])  # type: ignore[arg-type]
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
    if summary.combine != "sum":
        lines.append(("", f"otherwise {spell_outcome(summary.default)}"))
    return pd.DataFrame(lines, columns=["", "rule"])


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
    if summary.task != "regression" and (summary.class_fidelity["n"] > 0).sum() < 2:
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
    if summary.rules and summary.combine == "first":
        sentences.append(
            "Each rule's measures count the rows that reach it: those that no rule above has taken."
        )
    if summary.recurrence:
        sentences.append("Recurrence is the share of resamples in which the search found the rule again.")
    if not summary.n_held_out:
        return " ".join([*sentences, "No rows were held out, so there is no fidelity and no rule is tested."])
    test = "Welch's test" if summary.task == "regression" else "Fisher's exact test"
    tested = f" and the p-values ({test}, with Holm's adjustment) use" if summary.rules else " uses"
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
    if summary.rules:
        facts.append(("Conditions a rule", format_value(np.mean([r.size for r in summary.rules]), ".1f")))
    if summary.refined and summary.n_local:
        facts.append(("Local rules tried", summary.n_local))
    return Facts("", facts)


def describe(summary: RuleSet) -> Summary:
    sections: list[Facts | Table | Note] = [_facts(summary)]
    if sentence := verdict(summary):
        sections.append(Note(sentence))
    if summary.rules:
        sections += [
            Note(summary.combination.reading()),
            Table("Rules", _lines(summary), index=False, wraps=False),
        ]
    if summary.rules and summary.n_rows:
        measures = _rules(summary).drop(columns=["rule", "weight"], errors="ignore").rename_axis("rule")
        sections.append(Table("Measures of each rule", measures, formats=FORMATS))
    if summary.n_held_out and len(summary.class_fidelity):
        by_class = summary.class_fidelity.astype({"outcome": str})
        sections.append(Table("Held-out fidelity for each class", by_class, index=False, formats=FORMATS))
    if summary.n_rows:
        sections.append(Note(_meanings(summary)))
    return Summary(f"Rule summary ({summary.task})", sections)


def plot_frontier(summary: RuleSet, ax: Any) -> Any:
    from eermstat.report import plots

    if summary.frontier.empty:
        raise EERMError(
            "this summary was given its rules and did not search for them, so it has no frontier."
        )
    fidelity = summary.frontier["fidelity"].rename(f"held-out {summary.fidelity_name}")
    return plots.fidelity_frontier(summary.frontier["rules"], fidelity, chosen=len(summary), ax=ax)


def _findings(summary: RuleSet) -> list[str]:
    score, rows = (
        summary.held_out_fidelity,
        f"On {summary.n_held_out} rows that took no part in choosing them",
    )
    agreement = {
        "classification": f"{rows}, the rules give the black box's decision {score:.1%} of the time.",
        "ordinal": f"{rows}, the rules are on average {score:.2f} steps from the black box's decision.",
        "regression": f"{rows}, the rules account for {score:.1%} of the variation in the output.",
    }
    findings = [f"Number of rules: {len(summary)}. {summary.combination.reading()}"]
    findings += [agreement[summary.task]] if summary.n_held_out else []
    if summary.rules and summary.n_rows:
        coverage = summary.measures["coverage"].to_numpy()
        widest = summary.rules[coverage.argmax()]
        findings.append(f"The widest rule applies to {coverage.max():.1%} of the rows: {widest}.")
    return findings


def write_page(summary: RuleSet, file: str | Path) -> Path:
    from eermstat.report import pages

    def cut(kind: str, rules: pd.DataFrame, fidelity: float, height: float | None) -> pages.Cut:
        facts = [
            ("Shown", kind),
            ("Rules", len(rules)),
            (f"Held-out {summary.fidelity_name}", fidelity),
        ]
        return pages.Cut(rules, facts, height)

    stops, tree = [summary.at(len(other)) for other in summary.alternatives] or [summary], summary.dendrogram
    cuts = [
        cut(
            "The summary" if stop is summary else "Another number of rules",
            _rules(stop),
            stop.held_out_fidelity,
            None,
        )
        for stop in stops
    ]
    caption = "How closely the best rules of each number follow the black box, on held-out rows."
    return pages.rules_page(
        file,
        summary=describe(summary),
        findings=_findings(summary),
        cuts=cuts,
        chosen=[stop is summary for stop in stops].index(True),
        formats=FORMATS,
        dendrogram=None if tree is None or not tree.rules else partial(tree.plot, with_cut=False),
        plots={caption: partial(plot_frontier, summary)}
        if summary.n_held_out and len(summary.frontier)
        else {},
    )
