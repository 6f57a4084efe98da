"""The effect of each rule of a summary: raw, reweighted, and by intervention."""

from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.arguments import Seed
from eermstat.progress import track
from eermstat.rules.causal.arguments import columns_of, names, response
from eermstat.rules.causal.intervention import SAMPLES, intervene
from eermstat.rules.causal.reweighting import NoOverlapError, effect
from eermstat.rules.language.clause import Clause
from eermstat.rules.language.outcomes import Effect
from eermstat.rules.questions.evidence import gather
from eermstat.rules.summary.rule_set import RuleSet


def effects(
    summary: RuleSet, data: Any, decisions: Any, confounders: Any, random_state: Seed, progress: bool
) -> pd.DataFrame:
    if summary.reader is not None:
        raise DataError("effects are measured on columns, and this summary is of texts or objects.")
    evidence = gather(summary, data, decisions, summary.max_queries)
    samples = evidence.rows_to_try(SAMPLES, len(summary))
    default = evidence.cells if summary.data is None else evidence.inputs
    columns = names(default.frame if confounders is None else confounders)
    rows = []
    people = evidence.people()
    for listed in track(summary.combination.claims(), "effects", progress):
        rule = Clause(listed.conditions, listed.outcome if summary.levels else Effect(0.0))
        y = response(rule, evidence.decisions)
        inside = rule.holds(evidence.cells)
        row = dict.fromkeys(["raw", "effect", "effect_low", "effect_high", "kept"], np.nan)
        rows.append(row)
        if inside.all() or not inside.any():
            continue
        row["raw"] = y[inside].mean() - y[~inside].mean()
        others = [name for name in columns if name not in columns_of([rule])]
        try:
            decided = evidence.decisions.array
            found = effect(
                rule, evidence.cells, decided, others, "all", random_state, strict=False, groups=people
            )
            row.update(effect=found.effect, effect_low=found.low, effect_high=found.high, kept=found.kept)
        except NoOverlapError:
            row["kept"] = 0.0
        if evidence.ask is not None:
            forced = intervene(rule, evidence.ask, evidence.inputs, samples, random_state, alone=False)
            row |= {f"intervention{end}": forced[f"effect{end}"].iloc[0] for end in ("", "_low", "_high")}
    return (
        summary.table()
        .filter(["rule", "outcome", "favours"])
        .join(pd.DataFrame(rows, index=range(1, len(rows) + 1)))
    )
