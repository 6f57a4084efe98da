"""From a labelled pool to a summary: find the rules, see which of them come back, and measure them."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from eermstat.rules.blackbox.labelling import Material
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.blackbox.records import Records
from eermstat.rules.language.tasks import DecisionTask
from eermstat.rules.rule import Rule
from eermstat.rules.search.brief import Brief, Selection
from eermstat.rules.search.card import quick_card
from eermstat.rules.search.criterion import Criterion
from eermstat.rules.summary.dendrogram import Dendrogram, Merges, agglomerate
from eermstat.rules.summary.fidelity import describe_all
from eermstat.rules.summary.merging import Cuts, merged_local_rules
from eermstat.rules.summary.options import MAX_CONDITIONS, SummaryOptions
from eermstat.rules.summary.resampling import Resampled
from eermstat.rules.summary.rule_set import RuleSet, agreement, measured
from eermstat.rules.summary.searching import search_rules

FEWEST_ERRORS = 5  # on held-out rows: no card can be shown to beat a list that makes fewer


def _rule_set(criterion: Criterion, options: SummaryOptions, found: list[Rule]) -> RuleSet:
    """Rules that a search found, as they are printed."""
    scale = criterion.pool.scale
    combination = criterion.finish(found)
    return RuleSet(
        **vars(combination),
        task=scale.task,
        levels=scale.classes,
        combine=combination.name,
        class_weight=options.judged_by or options.class_weight,
    )


def _constant(summary: RuleSet, options: SummaryOptions, pool: Pool) -> RuleSet:
    """The summary with no rules. Its class is the best for the real rows, whatever default suited the rules."""
    if not summary.levels:
        return summary
    weights = None if options.class_weight == "balanced" else options.weights(pool)
    values = pool.values[: pool.n_real].astype(np.intp)
    rows = np.bincount(values, None if weights is None else weights[pool.labels[: pool.n_real]])
    costs = pool.scale.costs()[:, : len(rows)] @ rows
    return replace(summary, default=pool.scale.outcomes[int(costs.argmin())])


def _alternatives(
    selection: Selection, resampled: Resampled | None, options: SummaryOptions, pool: Pool
) -> dict[int, RuleSet]:
    """The summary of each number of rules."""
    found = {
        size: _rule_set(selection.criterion, options, rules)
        for size, rules in sorted(selection.by_size.items())
    }
    if resampled is not None:
        recurrence = cache(resampled.recurrence)
        found = {
            size: replace(one, recurrence=list(map(recurrence, one.rules))) for size, one in found.items()
        }
    return found | {0: _constant(found[0], options, pool)}


def _dendrogram(
    merges: Merges, records: Records, task: DecisionTask, used: list[bool], cuts: pd.DataFrame
) -> Dendrogram:
    covers = (rule.holds(records.cells) for rule in merges.rules)
    measures = describe_all(merges.rules, covers, records.decisions, task)
    return Dendrogram(merges.rules, merges.steps, measures.assign(used=pd.Series(used, dtype=bool)), cuts)


def _better_card(summary: RuleSet, brief: Brief, options: SummaryOptions, held_out: Records) -> float:
    """The held-out fidelity of a card with no more conditions than the list, if it is clearly higher; else NaN."""
    size = min(sum(rule.size for rule in summary.rules), MAX_CONDITIONS)
    ours = agreement(summary, held_out)
    if not size or np.count_nonzero(ours.losses.rules) < FEWEST_ERRORS:
        return np.nan
    criterion, rules = quick_card(replace(brief, max_rules=size, max_size=size))
    theirs = agreement(_rule_set(criterion, options, rules), held_out)
    return theirs.fidelity if theirs.against(ours).interval()[0] > 0 else np.nan


def compose(material: Material, options: SummaryOptions, seed: int, progress: bool) -> RuleSet:
    """The summary of the material. The held-out rows have one say: rules that do not beat a constant go."""
    pool = material.pool
    records = material.records
    held_out = records.only(records.held_out)
    options = options.resolved(pool)
    brief = options.brief(material)

    cuts = None
    if options.n_local or options.rules:
        cuts = Cuts(
            merged_local_rules(pool, options, np.random.default_rng(seed), progress), brief, options.combine
        )
        brief = replace(brief, offered=cuts.nodes)
    selection = cuts.selection() if cuts and not options.refine else search_rules(options.combine, brief)
    resampled = selection.rerun and Resampled.of(pool, material.people, selection.rerun, seed, progress)

    dendrogram = None
    if cuts is not None:
        table = cuts.table(lambda cut: agreement(_rule_set(cuts.criterion, options, cut), held_out).fidelity)
        dendrogram = _dendrogram(cuts.merges, records, pool.scale.task, cuts.used, table)
    elif resampled is not None and not options.is_card:
        leaves = [selection.criterion.bare(rule) for rules in resampled.found for rule in rules]
        merges = agglomerate(leaves, pool.real())
        dendrogram = _dendrogram(
            merges, records, pool.scale.task, [True] * len(merges.rules), merges.unscored_cuts()
        )

    alternatives = _alternatives(selection, resampled, options, pool)
    chosen = alternatives[len(selection.rules)]
    if agreement(chosen, held_out).loses:
        chosen = alternatives[0]
    frontier = pd.DataFrame(
        {
            "rules": size,
            "conditions": sum(rule.size for rule in summary.rules),
            "bic": selection.criterion.bic(selection.by_size[size]),
            "fidelity": agreement(summary, held_out).fidelity,
            "chosen": summary is chosen,
        }
        for size, summary in alternatives.items()
    )
    rivalled = options.combine == "first" and pool.scale.has_order
    found = replace(
        chosen,
        frontier=frontier,
        alternatives=list(alternatives.values()),
        dendrogram=dendrogram,
        card_fidelity=_better_card(chosen, brief, options, held_out) if rivalled else np.nan,
        n_local=0 if cuts is None else cuts.merges.n_leaves,
        refined=options.refine,
        reader=pool.space.reader,
    )
    return measured(found, records)
