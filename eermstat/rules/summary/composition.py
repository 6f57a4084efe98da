"""From local rules to a summary: merge them, cut the dendrogram by BIC, refine the cut, and test it."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs.arguments import whole_number
from eermstat.progress import track
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.blackbox.records import Records
from eermstat.rules.language.cells import Cells, Floats
from eermstat.rules.language.clause import tidy
from eermstat.rules.language.outcomes import Effect
from eermstat.rules.local.local_rules import pool_rule, spread
from eermstat.rules.rule import Rule, as_rule
from eermstat.rules.search.criterion import Criterion, SumCriterion, VoteCriterion
from eermstat.rules.search.refinement import SetSearch
from eermstat.rules.summary.dendrogram import Dendrogram, agglomerate, members
from eermstat.rules.summary.fidelity import describe, fidelity
from eermstat.rules.summary.rule_set import RuleSet

MAX_RULES = 100
MAX_LOCAL = 5_000
USUAL_RULES = 15
CUTS = 60
JACCARD_ROWS = 10_000
TRIAL = 4
SUMS_MARGIN = 0.02  # in deviance for each observation: about 0.005 of fidelity, or 2% of the squared error


def _given(rules: Iterable[Rule | str] | str, pool: Pool) -> list[Rule]:
    """Rules from elsewhere, with the pool's own outcomes."""
    lines = [line for line in rules.splitlines() if line.strip()] if isinstance(rules, str) else list(rules)
    whole_number("the number of rules given", len(lines), 1, MAX_LOCAL)
    given = []
    for rule in map(as_rule, lines):
        if rule.outcome is None:
            raise EERMError(f"the rule '{rule}' has no outcome; end it with '-> outcome'.")
        if pool.scale.task == "regression":
            covered = pool.values[rule.holds(pool.cells)]
            number = pool.scale.number(float(covered.mean()) if len(covered) else 0.0)
        else:
            number = pool.scale.number(rule.outcome)
        given.append(Rule(tidy(rule.conditions), pool.scale.outcomes[number]))
    return given


def _search(pool: Pool, nodes: list[Rule], n: int, max_size: int, limit: int) -> SetSearch:
    """A search that has had its first pass, with the default that serves best.

    Readers expect the default to be False or 0, or else the most common outcome. Another is tried for a few
    rules, and is taken only if it does clearly better.
    """
    if pool.scale.task == "regression":
        return SetSearch(SumCriterion(pool, n, max_size), nodes).widened(limit)
    defaults = pool.common[: 4 if len(pool.common) < 7 else 1].tolist()
    if pool.scale.outcomes == [False, True]:
        defaults.sort()
    best, *rivals = (SetSearch(VoteCriterion(pool, n, max_size, default), nodes) for default in defaults)
    trial = min(TRIAL, limit)
    early, final = best.widened(limit).lowest(trial)[0], 0.95 * best.lowest(limit)[0] - 4 * np.log(n)
    for rival in rivals:
        if rival.widened(trial).lowest(trial)[0] < early and rival.widened(limit).lowest(limit)[0] < final:
            best, final = rival, rival.lowest(limit)[0]
    return best


def _scored_steps(n_merges: int) -> list[int]:
    """The numbers of merges after which a cut is scored: all, or sparser towards the leaves."""
    last = np.geomspace(1, n_merges + 1, CUTS).round().astype(int) - 1
    return sorted((n_merges - np.union1d(last, np.arange(min(CUTS // 2, n_merges + 1)))).tolist())


class _Judge:
    """Scores sets of rules on the held-out rows. Nothing that it finds bears on which rules are chosen."""

    def __init__(self, criterion: Criterion, records: Records) -> None:
        self.criterion, self.scale = criterion, criterion.pool.scale
        self.cells = Cells(records.cells.frame[records.held_out])
        self.decisions = records.decisions[records.held_out]

    def row(self, rules: Sequence[Rule]) -> dict[str, float]:
        levels = [] if self.scale.task == "regression" else self.scale.outcomes
        predicted = RuleSet(*self.criterion.finish(rules), self.scale.task).predict(self.cells)
        return {
            "rules": len(rules),
            "conditions": sum(rule.size for rule in rules),
            "bic": self.criterion.bic(rules),
            "fidelity": fidelity(predicted, self.decisions, self.scale.task, levels),
        }


def _best_cut(
    nodes: list[Rule], merges: Floats, judge: _Judge, limit: int
) -> tuple[pd.DataFrame, list[bool], list[Rule]]:
    """The table of cuts, whether each node is used in them, and the rules of the best cut within ``limit``.

    A cut uses only rules that beat the default on their own. Others restate it, or have merged too widely.
    """
    criterion, n_local = judge.criterion, len(nodes) - len(merges)
    if judge.scale.task == "regression":
        nodes = [Rule(node.conditions, Effect(0.0)) for node in nodes]
    bare = criterion.deviance([])
    used = [bool(0 < node.size <= criterion.max_size and criterion.deviance([node]) < bare) for node in nodes]
    standing = {
        step: [nodes[node] for node in members(merges, n_local, step) if used[node]]
        for step in _scored_steps(len(merges))
    }
    standing = {step: cut for step, cut in standing.items() if len(cut) <= MAX_RULES}
    heights = [merges[:step, 2].max(initial=0) for step in standing]
    cuts = pd.DataFrame(map(judge.row, standing.values())).assign(steps=list(standing), height=heights)
    best = int(cuts["bic"].where(cuts["rules"] <= max(limit, cuts["rules"].min())).argmin())
    return cuts.assign(chosen=cuts.index == best), used, list(standing.values())[best]


def _compose(
    pool: Pool,
    records: Records,
    *,
    max_rules: int | None,
    max_conditions: int,
    rules: Iterable[Rule | str] | str | None,
    n_local: int,
    observations: int,
    rng: np.random.Generator,
    progress: bool,
) -> RuleSet:
    """Summarise the pool. For BIC it counts as ``observations`` rows."""
    task = pool.scale.task
    usual = USUAL_RULES + (0 if task == "regression" else 2 * max(len(pool.common) - 2, 0))
    limit = min(usual, MAX_RULES) if max_rules is None else whole_number("max_rules", max_rules, 1, MAX_RULES)
    max_size = whole_number("max_conditions", max_conditions, 1, 50)
    if rules is None:
        chosen = spread(pool.labels[: pool.n_real], whole_number("n_local", n_local, 1, MAX_LOCAL), rng)
        found = [pool_rule(pool, row) for row in track(chosen, "local rules", progress)]
    else:
        found = _given(rules, pool)
    local = list({(frozenset(rule.conditions), rule.outcome): rule for rule in found}.values())
    real = Cells(pool.cells.frame.iloc[: min(pool.n_real, JACCARD_ROWS)])
    nodes, merges = agglomerate(local, real)

    search = _search(pool, nodes, observations, max_size, limit)
    judge = _Judge(search.criterion, records)

    cuts, used, cut = _best_cut(nodes, merges, judge, limit)
    refined = search.pruned(search.settle(search.pruned(cut)))
    for begin in track([search.lowest(limit)[1], refined], "refining", progress):
        search.narrow(search.widen(begin, limit + 2))
    best = search.rounded(search.pruned(search.settle(search.lowest(limit)[1], rounds=5)))

    sizes = {size: found for size, (_, found) in sorted(search.best.items())} | {len(best): best}
    frontier = pd.DataFrame([judge.row(found) for found in sizes.values()])
    measures = [describe(node, node.holds(records.cells), records.decisions, task) for node in nodes]
    return RuleSet(
        *search.criterion.finish(best),
        task,
        [] if task == "regression" else pool.scale.outcomes,
        frontier=frontier.assign(chosen=frontier["rules"] == len(best)),
        dendrogram=Dendrogram(nodes, merges, pd.DataFrame(measures).assign(used=used), cuts),
        n_local=len(local),
        reader=pool.space.reader,
    ).measured(records)


def compose(pool: Pool, records: Records, *, observations: int, **options: Any) -> RuleSet:
    """The summary of the pool. Sums are harder to read, so they must do clearly better than rules without."""
    if len(pool.summable) < 2:
        return _compose(pool, records, observations=observations, **options)
    if options["rules"] is not None and not isinstance(options["rules"], str):
        options["rules"] = list(options["rules"])
    plain = Pool(pool.space, pool.rows, pool.values, pool.scale, pool.n_real, linear=False)
    both = [_compose(each, records, observations=observations, **deepcopy(options)) for each in (plain, pool)]
    without, with_sums = (summary.frontier.query("chosen")["bic"].item() for summary in both)
    return both[int(with_sums < without - SUMS_MARGIN * observations)]
