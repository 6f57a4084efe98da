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
from eermstat.rules.summary.fidelity import FIDELITY_NAMES
from eermstat.rules.summary.rule_set import RuleSet

SHOWN = {"coverage": ".3f", "confidence": ".3f", "lift": ".2f", "mean": ".4g", "difference": ".4g"}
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


def _provenance(summary: RuleSet) -> str:
    if not summary.n_held_out:
        return "No rows were held out, so there is no held-out fidelity and the rules are not tested."
    test = "Welch's test" if summary.task == "regression" else "Fisher's exact test"
    return (
        f"The measures of each rule are those of all {summary.n_rows} rows. Fidelity and the p-values "
        f"({test}, with Holm's adjustment) use only the {summary.n_held_out} that took no part in choosing "
        "the rules. If the black box was trained on these rows and memorised them, fidelity on new rows "
        "can differ."
    )


def describe(summary: RuleSet) -> Summary:
    merged = f"{len(summary)}, from {summary.n_local} local rules" if summary.n_local else len(summary)
    facts: list[tuple[str, object]] = [("Rules", merged), ("Default", spell_outcome(summary.default))]
    if summary.rules:
        facts.append(("Conditions a rule", format_value(np.mean([r.size for r in summary.rules]), ".1f")))
    if summary.n_held_out:
        facts.append(
            (f"Held-out {FIDELITY_NAMES[summary.task]}", format_value(summary.held_out_fidelity, ".3f"))
        )
    counts = {"Rows": summary.n_rows, "Rows held out": summary.n_held_out, "Queries": summary.queries}
    sections: list[Facts | Table | Note] = [Facts("", facts + [item for item in counts.items() if item[1]])]
    sections += [Table("Rules", _rules(summary), formats=FORMATS)] if summary.rules else []
    sections.append(Note(summary.combination.reading(summary.rules, summary.default)))
    if summary.n_held_out and len(summary.class_fidelity):
        by_class = summary.class_fidelity.astype({"outcome": str})
        sections.append(Table("Held-out fidelity for each class", by_class, index=False, formats=FORMATS))
    sections += [Note(_provenance(summary))] if summary.n_rows else []
    return Summary(f"Rule summary ({summary.task})", sections)


def plot_frontier(summary: RuleSet, ax: Any) -> Any:
    from eermstat.report import plots

    if summary.frontier.empty:
        raise EERMError(
            "this summary was given its rules and did not search for them, so it has no frontier."
        )
    fidelity = summary.frontier["fidelity"].rename(f"held-out {FIDELITY_NAMES[summary.task]}")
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
    findings = [
        f"Number of rules: {len(summary)}. {summary.combination.reading(summary.rules, summary.default)}"
    ]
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
            (f"Held-out {FIDELITY_NAMES[summary.task]}", fidelity),
        ]
        return pages.Cut(rules, facts, height)

    own = cut("The refined summary", _rules(summary), summary.held_out_fidelity, None)
    cuts, tree = [own], summary.dendrogram
    if tree is not None:
        nodes = tree.table()
        for row in tree.cuts.itertuples():
            rules = _shown(nodes.iloc[tree.members(row.steps)].query("used")).reset_index(drop=True)
            cuts.append(cut("A cut of the dendrogram, unrefined", rules, row.fidelity, row.height))
    cuts.sort(key=lambda cut: len(cut.rules))
    caption = "How closely the best rules of each number follow the black box, on held-out rows."
    return pages.rules_page(
        file,
        summary=describe(summary),
        findings=_findings(summary),
        cuts=cuts,
        chosen=[cut is own for cut in cuts].index(True),
        formats=FORMATS,
        dendrogram=None if tree is None else partial(tree.plot, with_cut=False),
        plots={caption: partial(plot_frontier, summary)}
        if summary.n_held_out and len(summary.frontier)
        else {},
    )
