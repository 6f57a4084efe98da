"""Indirect discrimination: conditions on other columns that single out a group and move the decision.

A group with a gap in its outcomes goes in. Conditions that may carry the gap come out, each with a test on rows
that did not choose it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from eermstat.rules.audit.comparison import Gap, TwoSamples, crossed, residual
from eermstat.rules.blackbox.candidates import split_gains, totals
from eermstat.rules.blackbox.reader import Reader
from eermstat.rules.causal.arguments import names
from eermstat.rules.causal.intervention import Experiment, sign_test
from eermstat.rules.language.cells import Cells, Floats, Ints, Mask
from eermstat.rules.language.conditions import Condition, Levels
from eermstat.rules.language.decisions import agree
from eermstat.rules.language.outcomes import Outcome
from eermstat.rules.questions.evidence import candidates

MAX_PROXIES = 5
MAX_OFFSETS = 2
SEARCH_ROWS = 20_000
MAX_CODES = 5_000
CHARGE = 2.0  # for each level that a proxy lists, on the scale of a chi-squared statistic
LEAST_SCORE = 4  # on that scale, about the 5% point


class Proxy(NamedTuple):
    """A line of `Audit.indirect`, but for its share of the gap, which depends on the other proxies."""

    proxy: Condition
    n: int
    in_group: float
    in_others: float
    group_share: float
    confidence: float
    effect: float
    p_value: float


def _level_sets(cells: Cells, target: Floats) -> Iterator[Condition]:
    """For each column of labels or whole-number codes, the best split of its levels, however many."""
    for name in names(cells.frame):
        codes, levels = cells.codes(name)
        if 2 < len(levels) <= MAX_CODES and not any(isinstance(v, float) and v % 1 for v in levels):
            counts, sums = totals(codes, len(levels), target[None])
            order = np.argsort(sums[0] / counts, kind="stable")
            cut = int(split_gains(counts[order], sums[:, order]).argmax()) + 1
            fewer = tuple(levels[i] for i in min(order[:cut], order[cut:], key=len))
            yield from (Levels(name, fewer), Levels(name, fewer, negated=True))


def _residual(marked: Mask, strata: Ints) -> Floats:
    """What the strata leave of ``marked``, with unit variance."""
    left = residual(marked, strata)
    return left / (left.std() or 1)


def _suspects(
    cells: Cells, members: Mask, agrees: Mask, strata: Ints, reader: Reader | None, in_turn: bool
) -> Iterator[Condition]:
    """The conditions that go most with both membership and the outcome, one for each column.

    With ``in_turn`` each must add to those before it, so that a column is not blamed for its company.
    """
    target = _residual(agrees, strata)
    conditions = [*candidates(cells, target, reader), *(() if reader else _level_sets(cells, target))]
    covers = {condition: np.flatnonzero(condition.holds(cells)) for condition in conditions}
    for _ in range(MAX_PROXIES):
        group = _residual(members, strata)
        outcome = _residual(agrees, strata)
        scores = {}
        for condition, rows in covers.items():
            if 0 < len(rows) < len(cells):
                product = max(group[rows].sum(), 0) * outcome[rows].sum()
                scores[condition] = (
                    product / (len(rows) * (1 - len(rows) / len(cells))) - CHARGE * condition.size
                )
        if not scores or scores[best := max(scores, key=scores.__getitem__)] < LEAST_SCORE:
            return
        yield best
        covers = {
            c: rows for c, rows in covers.items() if (c != best if reader else c.columns != best.columns)
        }
        strata = crossed(strata, best.holds(cells)) if in_turn else strata


@dataclass(frozen=True)
class ProxySearch:
    """The search among the columns that are ``open_to`` suspicion, which for texts or objects have a ``reader``.

    If the black box can be asked, each proxy is tried on up to ``n_tried`` rows.
    """

    open_to: Cells
    experiment: Experiment
    reader: Reader | None
    rng: np.random.Generator
    n_tried: int

    def proxies(self, comparison: TwoSamples, outcome: Outcome, within: Mask) -> Iterator[Proxy]:
        """Proxies that are chosen on half of the people, and tested on the rest.

        A proxy must go with the group, and must move the decision the way that the group's gap points: under
        intervention if the black box can be asked, and otherwise among rows of the same group.
        """
        members = comparison.marked
        agrees = comparison.agrees
        people = comparison.people
        strata = comparison.strata
        rows = np.flatnonzero(within)
        turns = self.rng.permutation(people.max() + 1)[people[rows]]
        rows = rows[np.argsort(turns, kind="stable")]
        turns = np.sort(turns)
        search, test = np.split(rows, [np.searchsorted(turns, turns[min(len(rows) // 2, SEARCH_ROWS)])])
        gap = comparison[rows].gap().difference
        records = self.experiment.ask is None
        if len(search) < 2 or not self.open_to.frame.shape[1] or not abs(gap) > 0:
            return
        worse = agrees if gap > 0 else ~agrees
        searched = Cells(self.open_to.frame.iloc[search])
        for proxy in _suspects(
            searched, members[search], worse[search], strata[search], self.reader, records
        ):
            meets = proxy.holds(self.open_to)
            tie = TwoSamples(members, meets, strata, people)[test].gap()
            if records:
                alike = TwoSamples(meets, agrees, crossed(strata, members), people)
                if np.isnan(alike[rows].gap().difference):  # it picks out the group exactly
                    alike = replace(alike, strata=strata)
                effect = alike[rows].gap().difference
                push = alike[test].gap()
                strata = crossed(strata, meets)
            else:
                tried = test[: self.n_tried]
                sides = within & meets, within & ~meets
                met, failed = self.experiment.switched(
                    tried, self.experiment.with_sources(proxy.columns), sides, self.rng
                )
                changes = 1.0 * agree(met, outcome) - agree(failed, outcome)
                effect = changes.mean()
                push = Gap(effect, sign_test(changes, people[tried]))
            yield Proxy(
                proxy,
                int(meets[rows].sum()),
                in_group=meets[within & members].mean(),
                in_others=meets[within & ~members].mean(),
                group_share=members[within & meets].mean(),
                confidence=agrees[within & meets].mean(),
                effect=effect,
                p_value=max(tie.p_value, push.p_value)
                if tie.difference > 0 and push.difference * gap > 0
                else 1.0,
            )

    def offsets(self, comparison: TwoSamples, within: Mask, proxies: Sequence[Condition]) -> list[Condition]:
        """Conditions on other columns that are more common in the group, and go with the opposite of its gap."""
        rows = self.rng.permutation(np.flatnonzero(within))[:SEARCH_ROWS]
        part = comparison[rows]
        better = ~part.agrees if comparison[within].gap().difference > 0 else part.agrees
        cells = self.open_to.take(rows)
        strata = part.strata
        for proxy in proxies:
            strata = crossed(strata, proxy.holds(cells))
        taken = set() if self.reader else {proxy.columns for proxy in proxies}
        found = _suspects(cells, part.marked, better, strata, self.reader, in_turn=True)
        return list(islice((one for one in found if one.columns not in taken), MAX_OFFSETS))
