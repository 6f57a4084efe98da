"""How closely a summary's predictions follow the black box, and the table of its rules."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.levels import Level
from eermstat.rules.language.cells import Cells, Mask, to_numbers
from eermstat.rules.language.decisions import agree, ordered_levels, ranks
from eermstat.rules.language.measures import association, contrast, fisher, holm, welch
from eermstat.rules.language.outcomes import Effect
from eermstat.rules.rule import Rule

FIDELITY_NAMES = {"classification": "fidelity", "ordinal": "ordinal error", "regression": "R-squared"}


def fidelity(predicted: pd.Series, decisions: pd.Series, task: str, levels: Sequence[Level]) -> float:
    """The share of decisions matched; the mean distance in ranks; or R-squared."""
    if decisions.empty:
        return np.nan
    if task == "ordinal":
        return float(np.abs(ranks(predicted, levels) - ranks(decisions, levels)).mean())
    if task == "regression":
        values = to_numbers(decisions)
        error = np.mean((values - to_numbers(predicted)) ** 2)
        return float(1 - error / values.var()) if np.ptp(values) else 1.0 if error == 0 else np.nan
    seen = ordered_levels(decisions, task)
    if len(seen) > 1 and not any(agree(decisions, level).any() for level in levels):
        raise DataError(f"the decisions {seen[:5]} are none of the summary's outcomes {list(levels)[:5]}.")
    return float(sum((agree(predicted, c) & agree(decisions, c)).sum() for c in seen) / len(decisions))


def by_class(predicted: pd.Series, decisions: pd.Series, levels: Sequence[Level]) -> pd.DataFrame:
    """For each class: its rows, the share of them that the rules match, and the rules' precision."""
    rows = []
    for level in levels:
        actual, claimed = agree(decisions, level), agree(predicted, level)
        recall, precision = association(actual, claimed), association(claimed, actual)
        rows.append((level, recall["n"], recall["confidence"], precision["confidence"]))
    return pd.DataFrame(rows, columns=["outcome", "n", "fidelity", "precision"])


def describe(rule: Rule, covered: Mask, decisions: pd.Series, task: str) -> dict[str, float]:
    """The rule's measures, without a test."""
    if task == "regression":
        return contrast(covered, to_numbers(decisions))
    return association(covered, agree(decisions, rule.outcome))  # type: ignore[arg-type]


def listing(rules: Sequence[Rule]) -> pd.DataFrame:
    """One row for each rule, numbered from 1, with all that `predict` uses."""
    table = pd.DataFrame(
        {
            "rule": [rule.premise for rule in rules],
            "outcome": [float(r.outcome) if isinstance(r.outcome, Effect) else r.outcome for r in rules],
            "size": [rule.size for rule in rules],
        },
        index=pd.RangeIndex(1, len(rules) + 1),
    )
    if any(rule.weight is not None for rule in rules):
        table["weight"] = [1.0 if rule.weight is None else rule.weight for rule in rules]
    return table


def measure(
    rules: Sequence[Rule], cells: Cells, decisions: pd.Series, tested: Mask, task: str
) -> pd.DataFrame:
    """Each rule's measures on all rows, and its test on the ``tested`` rows, adjusted across the rules."""
    rows = []
    fresh = decisions[tested]
    for rule in rules:
        covered = rule.holds(cells)
        row = describe(rule, covered, decisions, task)
        if task == "regression":
            row["p_value"] = welch(covered[tested], to_numbers(fresh))
        else:
            agrees = agree(fresh, rule.outcome)  # type: ignore[arg-type]
            row["held_out_confidence"] = association(covered[tested], agrees)["confidence"]
            row["p_value"] = fisher(covered[tested], agrees) if tested.any() else np.nan
        rows.append(row)
    table = pd.DataFrame(rows, index=pd.RangeIndex(1, len(rules) + 1))
    return table.assign(p_adjusted=holm([row["p_value"] for row in rows]))
