"""Fold a summary's rules into parameterised ones, where BIC says that it pays."""

from dataclasses import replace
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.rules.blackbox.black_box import OutcomeScale
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.blackbox.records import Records
from eermstat.rules.blackbox.table_space import TableSpace
from eermstat.rules.language.conditions import Family
from eermstat.rules.rule import Rule, generalize
from eermstat.rules.search.criterion import Criterion
from eermstat.rules.summary.options import MAX_RULES, class_weights
from eermstat.rules.summary.rule_set import RuleSet, measured, records_of
from eermstat.rules.summary.searching import METHODS

Bundle = tuple[Rule, ...]


def _criterion(summary: RuleSet, records: Records) -> Criterion:
    """The score of rules on the summary's own rows, without those that were held out."""
    space = TableSpace(summary.data)
    fitting = np.flatnonzero(~records.held_out)
    scale = OutcomeScale(summary.task, list(summary.levels))
    pool = Pool(
        space, space.rows[fitting], scale.values(records.decisions)[fitting], scale, len(fitting), False
    )
    ways = summary.task.combinations
    method = METHODS[summary.combine if summary.combine in ways else ways[0]]
    default = scale.number(summary.default) if summary.levels else 0
    return method.criterion(pool, len(pool), 0, default, class_weights(summary.class_weight, pool))


def _joined(bundles: list[Bundle], join: list[Bundle]) -> list[Bundle]:
    """The bundles with those of ``join`` made one, in the place of the first."""
    return [sum(join, ()) if bundle == join[0] else bundle for bundle in bundles if bundle not in join[1:]]


def _joins(bundles: list[Bundle]) -> list[list[Bundle]]:
    """Bundles to try together: pairs with one outcome, and all of those that bound the same things."""
    plain = [b for b in bundles if not any(isinstance(c, Family) for c in b[0].conditions)]
    alike: dict[object, list[Bundle]] = {}
    for bundle in plain:
        subjects = frozenset(condition.subject for condition in bundle[0].conditions)
        alike.setdefault((bundle[0].outcome, subjects), []).append(bundle)
    pairs = [[a, b] for a, b in combinations(plain, 2) if a[0].outcome == b[0].outcome]
    return pairs + [several for several in alike.values() if len(several) > 2]


def fold(summary: RuleSet) -> RuleSet:
    if len(summary) > MAX_RULES:
        raise EERMError(f"the summary has {len(summary)} rules, and the limit for generalize is {MAX_RULES}.")
    if (records := records_of(summary)) is None or summary.reader is not None:
        raise EERMError(
            "only a summary that holds its table of rows can be generalised; see rules.generalize."
        )
    criterion = _criterion(summary, records)
    rule_of = cache(lambda bundle: bundle[0] if len(bundle) == 1 else generalize(bundle))

    def score(bundles: list[Bundle]) -> float:
        return criterion.bic([rule_of(bundle) for bundle in bundles])

    bundles: list[Bundle] = [(criterion.bare(rule),) for rule in summary.rules]
    while True:
        joins = [
            j for j in _joins(bundles) if any(isinstance(c, Family) for c in rule_of(sum(j, ())).conditions)
        ]
        options = [_joined(bundles, join) for join in joins]
        best = min([bundles, *options], key=score)
        if best is bundles:
            break
        bundles = best
    if len(bundles) == len(summary):
        return summary
    folded = criterion.finish([rule_of(bundle) for bundle in bundles])
    fields: dict[str, Any] = vars(folded) | {
        "combine": folded.name,
        "limits": summary.limits and vars(folded).get("limits"),
    }
    unsearched = replace(summary, recurrence=(), frontier=pd.DataFrame(), alternatives=(), dendrogram=None)
    return measured(replace(unsearched, card_fidelity=np.nan, **fields), records)
