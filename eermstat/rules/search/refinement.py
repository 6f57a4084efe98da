"""The search for rules that vote or add up: add a rule, refit its neighbours, and drop the weakest.

Every set of rules is scored by BIC, and the best of each number is kept. New rules are grown afresh, or start
from rules that are offered.
"""

from collections.abc import Callable, Sequence

import numpy as np

from eermstat.rules.blackbox.bitsets import count, unpack
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.blackbox.vocabulary import Conjunct
from eermstat.rules.language.clause import tidy
from eermstat.rules.language.outcomes import Effect
from eermstat.rules.rule import Rule
from eermstat.rules.search.beam import grow, improve
from eermstat.rules.search.brief import Brief, Selection, omissions
from eermstat.rules.search.criterion import Aim
from eermstat.rules.search.sum_criterion import SumCriterion
from eermstat.rules.search.tailoring import Tailor, moved_threshold
from eermstat.rules.search.vote_criterion import VoteCriterion

PATIENCE = 3  # steps without a gain, before a pass stops
NEIGHBOURS = 5  # the rules that are refitted when another comes or goes
RERUN_ROWS = 7_000
DEFAULTS_TRIED = 4  # the commonest outcomes; of more than FEW_CLASSES, only the first
FEW_CLASSES = 6
TRIAL = 4  # the rules with which another default must first prove itself
RIVAL_SHARE = 0.95  # a rival default must come down to this share of BIC,
RIVAL_CONDITIONS = 4  # less the price of this many conditions


class SetSearch:
    """A local search over sets of rules, which remembers the best set of each number that it meets."""

    def __init__(self, criterion: VoteCriterion | SumCriterion, nodes: Sequence[Rule] = ()) -> None:
        self.criterion = criterion
        self.pool = criterion.pool
        self.nodes = nodes
        covers = [self.pool.cover(rule.conditions) for rule in nodes]
        self._covers = np.array(covers, dtype=np.uint64).reshape(-1, len(self.pool.everything))
        self.best: dict[int, tuple[float, list[Rule]]] = {}
        self.note([])

    def note(self, rules: list[Rule]) -> float:
        bic = self.criterion.bic(rules)
        if len(rules) not in self.best or bic < self.best[len(rules)][0]:
            self.best[len(rules)] = bic, rules
        return bic

    def lowest(self, limit: int) -> tuple[float, list[Rule]]:
        return min((found for size, found in sorted(self.best.items()) if size <= limit), key=lambda f: f[0])

    def _tailor(self, aim: Aim) -> Tailor:
        return Tailor(self.pool, aim.goal, aim.worth)

    def _improved(self, aim: Aim, terms: list[Conjunct]) -> Rule:
        terms = improve(terms, self.pool.vocabulary, aim.goal, tailor=self._tailor(aim))
        return Rule(tidy(term.condition for term in terms), aim.outcome)

    def _newcomers(self, rules: list[Rule]) -> list[Rule]:
        """For each outcome worth a rule: the best of the offered rules, and a rule grown afresh."""
        found = []
        for aim in self.criterion.aims(rules):
            starts = [grow(self.pool.vocabulary, aim.goal, width=4)]
            fit = [
                i
                for i, rule in enumerate(self.nodes)
                if 0 < rule.size <= aim.goal.max_size
                and (isinstance(aim.outcome, Effect) or rule.outcome == aim.outcome)
            ]
            if fit:
                values = aim.goal.score(*aim.goal.tally(self._covers[fit] & aim.goal.rows))
                starts += [
                    self.pool.conjuncts(self.nodes[fit[i]].conditions) for i in np.argsort(-values)[:2]
                ]
            if self.pool.summable:
                starts += self._tailor(aim).with_sum(starts[0])
            found += [self._improved(aim, terms) for terms in starts if terms]
        return [rule for rule in found if rule.conditions]

    def _closest(self, rules: list[Rule], changed: Rule) -> list[int]:
        """The rules most affected when ``changed`` comes or goes: those that share most of their rows."""
        own = self.pool.cover(changed.conditions)
        covers = [self.pool.cover(rule.conditions) for rule in rules]
        overlap = [-count(own & cover) / np.maximum(count(own | cover), 1) for cover in covers]
        return np.argsort(overlap, kind="stable")[:NEIGHBOURS].tolist()

    def settle(self, rules: list[Rule], changed: Rule | None = None, rounds: int = 1) -> list[Rule]:
        """Refit each rule in turn, or only those near ``changed``, to what the others leave."""
        bic = self.note(rules)
        for _ in range(rounds):
            before = bic
            for i in range(len(rules)) if changed is None else self._closest(rules, changed):
                for aim in self.criterion.aims(rules[:i] + rules[i + 1 :], rules[i]):
                    revised = self._improved(aim, self.pool.conjuncts(rules[i].conditions))
                    if set(revised.conditions) != set(rules[i].conditions):
                        trial = [*rules[:i], revised, *rules[i + 1 :]]
                        if (score := self.note(trial)) < bic:
                            rules = trial
                            bic = score
            if bic == before:
                break
        return rules

    def without_weakest(self, rules: list[Rule]) -> list[Rule]:
        return min(omissions(rules), key=self.note)

    def pruned(self, rules: list[Rule]) -> list[Rule]:
        """``rules`` without those that do not pay for themselves."""
        while rules and self.note(fewer := self.without_weakest(rules)) <= self.note(rules):
            rules = fewer
        return rules

    def widen(self, rules: list[Rule], limit: int) -> list[Rule]:
        """Add rules, up to ``limit`` or until several in a row have not paid."""
        lowest = self.note(rules)
        stale = 0
        while len(rules) < limit and stale < PATIENCE and (newcomers := self._newcomers(rules)):
            rules = min(([*rules, rule] for rule in newcomers), key=self.note)
            rules = self.settle(rules, rules[-1])
            stale = 0 if self.note(rules) < lowest else stale + 1
            lowest = min(lowest, self.note(rules))
        return rules

    def widened(self, limit: int) -> "SetSearch":
        self.widen(self.lowest(limit)[1], limit)
        return self

    def narrow(self, rules: list[Rule]) -> None:
        """Take rules away, letting the rest close the gap. After `widen`, this swaps poor early choices."""
        behind = 0
        while rules and behind < PATIENCE:
            fewer = self.without_weakest(rules)
            rules = self.settle(fewer, next((rule for rule in rules if rule not in fewer), None))
            behind = behind + 1 if self.note(rules) > self.best[len(rules)][0] else 0

    def rounded(self, rules: list[Rule]) -> list[Rule]:
        """The rules with each threshold at the roundest value that does about as well."""
        criterion = self.criterion
        for i in range(len(rules)):
            aim = criterion.aims(rules[:i] + rules[i + 1 :], rules[i])[0]
            for j, condition in enumerate(rules[i].conditions):
                before = rules[i].conditions[:j]
                after = rules[i].conditions[j + 1 :]
                rows = unpack(aim.goal.cover(self.pool.conjuncts(before + after)), len(self.pool))
                allowed = criterion.bic(rules) + criterion.rounding * np.log(criterion.n)
                for slack in (criterion.rounding / 4, criterion.rounding):
                    tolerance = slack * aim.goal.charge
                    for made in moved_threshold(
                        condition, self.pool.cells, rows, aim.worth, aim.goal.score, tolerance
                    ):
                        trial = [*rules[:i], Rule((*before, made, *after), aim.outcome), *rules[i + 1 :]]
                        rules = trial if criterion.bic(trial) <= allowed else rules
        return rules


def _selection(
    first: SetSearch, brief: Brief, criterion_on: Callable[[Pool, int], VoteCriterion | SumCriterion]
) -> Selection:
    """The best rules by BIC, after a ``first`` pass. ``criterion_on`` gives the criterion for a resample."""
    limit = brief.max_rules
    search = SetSearch(first.criterion, [*first.lowest(limit)[1], *brief.offered])
    search.best |= first.best
    for begin in (search.lowest(limit)[1], []):
        search.narrow(search.widen(begin, limit + 2))
    best = search.rounded(search.pruned(search.settle(search.lowest(limit)[1], rounds=5)))

    def rerun(part: Pool) -> list[Rule]:
        part = part.take(np.arange(min(len(part), RERUN_ROWS)))
        quick = SetSearch(criterion_on(part, max(min(brief.observations, len(part)), 2))).widened(limit)
        return list(quick.criterion.finish(quick.settle(quick.lowest(limit)[1], rounds=2)).rules)  # type: ignore[arg-type]

    by_size = {size: rules for size, (_, rules) in search.best.items()} | {len(best): best}
    return Selection(search.criterion, best, by_size, rerun)


def search_sum(brief: Brief) -> Selection:
    def criterion_on(pool: Pool, n: int) -> SumCriterion:
        return SumCriterion(pool, n, brief.max_size)

    first = SetSearch(criterion_on(brief.pool, brief.observations)).widened(brief.max_rules)
    return _selection(first, brief, criterion_on)


def search_vote(brief: Brief) -> Selection:
    """Readers expect the default to be False or 0, or else the most common outcome.

    Another is tried for a few rules, and is taken only if it does clearly better.
    """
    pool = brief.pool
    limit = brief.max_rules
    weights = brief.weights(pool)
    defaults = pool.common[: DEFAULTS_TRIED if len(pool.common) <= FEW_CLASSES else 1].tolist()
    if pool.scale.outcomes == [False, True]:
        defaults.sort()
    searches = {
        d: SetSearch(VoteCriterion(pool, brief.observations, brief.max_size, d, weights)) for d in defaults
    }
    default = defaults[0]
    trial = min(TRIAL, limit)
    early = searches[default].widened(limit).lowest(trial)[0]
    final = RIVAL_SHARE * searches[default].lowest(limit)[0] - RIVAL_CONDITIONS * np.log(brief.observations)
    for other in defaults[1:]:
        rival = searches[other]
        if rival.widened(trial).lowest(trial)[0] < early and rival.widened(limit).lowest(limit)[0] < final:
            default = other
            final = rival.lowest(limit)[0]
    return _selection(
        searches[default], brief, lambda part, n: VoteCriterion(part, n, brief.max_size, default, weights)
    )
