"""The method of Pedreschi et al., section 3.3: find local rules, merge them, and cut the dendrogram by BIC."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.progress import track
from eermstat.rules.blackbox.candidates import spread
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.language.clause import tidy
from eermstat.rules.local.local_rules import pool_rule
from eermstat.rules.rule import Rule
from eermstat.rules.search.brief import Brief, Selection
from eermstat.rules.search.criterion import ClassCriterion, Criterion
from eermstat.rules.summary.dendrogram import Merges, agglomerate, members
from eermstat.rules.summary.options import MAX_LOCAL, MAX_RULES, SummaryOptions
from eermstat.rules.summary.searching import METHODS

CUTS = 60  # the most that are scored


def _with_pool_outcome(rule: Rule, pool: Pool) -> Rule:
    """A rule from elsewhere, with the pool's own class, or the band of values in which its rows lie."""
    outcome = rule.outcome
    if not pool.scale.classes:
        covered = pool.values[rule.holds(pool.cells)]
        outcome = float(covered.mean()) if len(covered) else 0.0
    return Rule(tidy(rule.conditions), pool.scale.outcomes[pool.scale.number(outcome)])  # type: ignore[arg-type]


def merged_local_rules(
    pool: Pool, options: SummaryOptions, rng: np.random.Generator, progress: bool
) -> Merges:
    """The dendrogram of the rules that were given, or else of the local rules of some real rows."""
    found = {_with_pool_outcome(rule, pool): None for rule in options.rules}
    rows = spread(pool.labels[: pool.n_real], 0 if found else options.n_local, rng)
    for row in track(rows, "local rules", progress):
        found[pool_rule(pool, row)] = None
        if len(found) > MAX_LOCAL:
            raise EERMError(f"the rows give more than {MAX_LOCAL:,} distinct local rules; lower n_local.")
    return agglomerate(list(found), pool.real())


def _scored_steps(n_merges: int) -> list[int]:
    """The numbers of merges after which a cut is scored: all, or sparser towards the leaves."""
    last = np.geomspace(1, n_merges + 1, CUTS).round().astype(int) - 1
    return sorted((n_merges - np.union1d(last, np.arange(min(CUTS // 2, n_merges + 1)))).tolist())


class Cuts:
    """The cuts of a dendrogram, as sets of rules.

    A cut uses only rules that beat the default on their own. Others restate it, or have merged too widely.
    """

    def __init__(self, merges: Merges, brief: Brief, combine: str) -> None:
        pool = brief.pool
        self.merges = merges
        self.criterion: Criterion = METHODS[combine].criterion(
            pool, brief.observations, brief.max_size, pool.common[0], brief.weights(pool)
        )
        self.nodes = nodes = [self.criterion.bare(rule) for rule in merges.rules]
        constant = self.criterion.deviance([])
        self.used = [
            bool(0 < node.size <= brief.max_size and self.criterion.deviance([node]) < constant)
            for node in nodes
        ]
        self.rules: dict[int, list[Rule]] = {}
        for step in _scored_steps(len(merges.steps)):
            cut = [nodes[node] for node in members(merges.steps, merges.n_leaves, step) if self.used[node]]
            if isinstance(self.criterion, ClassCriterion):
                cut.sort(key=self.criterion.accuracy, reverse=True)
            if len(cut) <= MAX_RULES:
                self.rules[step] = cut
        self.bic = {step: self.criterion.bic(cut) for step, cut in self.rules.items()}
        within = [step for step, cut in self.rules.items() if len(cut) <= brief.max_rules]
        self.chosen = min(within, key=self.bic.__getitem__, default=None)

    def selection(self) -> Selection:
        """The cut of the lowest BIC within ``max_rules``, and the best cut of each number of rules."""
        by_size: dict[int, list[Rule]] = {0: []}
        for step in sorted(self.bic, key=self.bic.__getitem__):
            by_size.setdefault(len(self.rules[step]), self.rules[step])
        best = [] if self.chosen is None else self.rules[self.chosen]
        return Selection(self.criterion, best, by_size | {len(best): best})

    def table(self, fidelity: Callable[[list[Rule]], float]) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "rules": len(cut),
                "conditions": sum(rule.size for rule in cut),
                "bic": self.bic[step],
                "fidelity": fidelity(cut),
                "steps": step,
                "height": self.merges.steps[:step, 2].max(initial=0),
                "chosen": step == self.chosen,
            }
            for step, cut in self.rules.items()
        )
