"""From a pool to a summary: choose the rules, measure them on the held-out rows, and compare with a constant."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from eermstat.rules.blackbox.labelling import Material
from eermstat.rules.blackbox.records import Records
from eermstat.rules.language.outcomes import Effect
from eermstat.rules.language.tasks import Task
from eermstat.rules.rule import Rule
from eermstat.rules.search.criterion import Criterion, SumCriterion
from eermstat.rules.summary.dendrogram import Dendrogram, Merges
from eermstat.rules.summary.fidelity import describe_all
from eermstat.rules.summary.merging import Cuts, as_summary_rules, merged_local_rules
from eermstat.rules.summary.options import SummaryOptions
from eermstat.rules.summary.refined_set import refined_set
from eermstat.rules.summary.resampling import Selection
from eermstat.rules.summary.rule_set import RuleSet
from eermstat.rules.summary.stable_list import stable_list

SUMS_MARGIN = 0.02  # in deviance for each observation: about 0.005 of fidelity, or 2% of the squared error


def _searched(
    material: Material, options: SummaryOptions, offered: list[Rule], seed: int, progress: bool
) -> Selection:
    """The search's rules. Sums of columns are harder to read, so they must do clearly better than rules without."""
    search = stable_list if options.combine == "first" else refined_set
    found = search(material, options, offered, np.random.default_rng(seed), progress)
    if len(material.pool.summable) < 2:
        return found
    without = replace(
        material, pool=material.pool.without_sums(), large=lambda: material.large().without_sums()
    )
    plain = search(without, options, offered, np.random.default_rng(seed), progress)
    gain = plain.criterion.bic(plain.rules) - found.criterion.bic(found.rules)
    return found if gain > SUMS_MARGIN * found.criterion.n else plain


def _rule_set(criterion: Criterion, options: SummaryOptions, found: list[Rule]) -> RuleSet:
    """Rules that a search found, as they are printed."""
    scale, (rules, default) = criterion.pool.scale, criterion.finish(found)
    adds = isinstance(criterion, SumCriterion)
    return RuleSet(
        rules,
        default,
        scale.task,
        [] if adds else scale.outcomes,
        combine=options.combine,
        limits=criterion.limits(rules, default) if isinstance(criterion, SumCriterion) else None,
        class_weight=options.judged_by or options.class_weight,
    )


def _alternatives(selection: Selection, options: SummaryOptions, material: Material) -> dict[int, RuleSet]:
    """The summary of each number of rules. With none, the default is the real rows' most common decision."""
    alternatives = {}
    for size, rules in sorted(selection.by_size.items()):
        found = _rule_set(selection.criterion, options, rules)
        if selection.resampled is not None:
            bare = [
                Rule(r.conditions, Effect(0.0) if isinstance(r.outcome, Effect) else r.outcome)
                for r in found.rules
            ]
            found = replace(found, recurrence=selection.resampled.recurrence(bare))
        alternatives[size] = found
    pool = material.pool
    if not pool.scale.task.numeric:
        weights = options.weights(pool) if options.class_weight != "balanced" else None
        values = pool.values[: pool.n_real].astype(np.intp)
        rows = np.bincount(values, None if weights is None else weights[pool.labels[: pool.n_real]])
        costs = pool.scale.costs()[:, : len(rows)] @ rows
        alternatives[0] = replace(alternatives[0], default=pool.scale.outcomes[int(costs.argmin())])
    return alternatives


def _dendrogram(
    merges: Merges, records: Records, task: Task, used: list[bool], cuts: pd.DataFrame
) -> Dendrogram:
    covers = (rule.holds(records.cells) for rule in merges.rules)
    measures = describe_all(merges.rules, covers, records.decisions, task)
    return Dendrogram(merges.rules, merges.steps, measures.assign(used=pd.Series(used, dtype=bool)), cuts)


def compose(material: Material, options: SummaryOptions, seed: int, progress: bool) -> RuleSet:
    """The summary of the material. The held-out rows have one say: rules that do not beat a constant go."""
    pool, records, task = material.pool, material.records, material.pool.scale.task
    held_out = records.only(records.held_out)

    def fidelity(summary: RuleSet) -> float:
        return summary.agreement(held_out).fidelity

    cuts, offered = None, []
    if options.n_local or options.given:
        cuts = Cuts(
            merged_local_rules(pool, options, np.random.default_rng(seed), progress), material, options
        )
        offered = as_summary_rules(cuts.merges.rules, pool)
    selection = (
        cuts.selection()
        if cuts and not options.refine
        else _searched(material, options, offered, seed, progress)
    )

    dendrogram = None
    if cuts is not None:
        finish = partial(_rule_set, cuts.criterion, options)
        dendrogram = _dendrogram(
            cuts.merges, records, task, cuts.used, cuts.table(lambda cut: fidelity(finish(cut)))
        )
    elif selection.resampled is not None:
        merges = selection.resampled.merges
        dendrogram = _dendrogram(merges, records, task, [True] * len(merges.rules), merges.unscored_cuts())

    alternatives = _alternatives(selection, options, material)
    chosen = alternatives[len(selection.rules)]
    if chosen.agreement(held_out).loses:
        chosen = alternatives[0]
    frontier = pd.DataFrame(
        {
            "rules": size,
            "conditions": sum(rule.size for rule in summary.rules),
            "bic": selection.criterion.bic(selection.by_size[size]),
            "fidelity": fidelity(summary),
            "chosen": summary is chosen,
        }
        for size, summary in alternatives.items()
    )
    return replace(
        chosen,
        frontier=frontier,
        alternatives=list(alternatives.values()),
        dendrogram=dendrogram,
        n_local=0 if cuts is None else cuts.merges.n_leaves,
        refined=options.refine,
        reader=pool.space.reader,
    ).measured(records)
