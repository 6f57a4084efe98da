"""Indirect discrimination: conditions on other columns that single out a group and move the decision.

A group with a gap in its outcomes goes in. Conditions that may carry the gap come out, each with a test on rows
that did not choose it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from eermstat.rules.audit.groups import Group, compare, crossed
from eermstat.rules.blackbox.candidates import split_gains, totals
from eermstat.rules.causal.arguments import names
from eermstat.rules.causal.intervention import SAMPLES, sign_test, switched
from eermstat.rules.language.cells import Cells, Floats, Ints, Mask
from eermstat.rules.language.conditions import Condition, Levels
from eermstat.rules.language.decisions import agree
from eermstat.rules.language.outcomes import Outcome
from eermstat.rules.questions.evidence import Evidence, candidates

MAX_PROXIES = 5
SEARCH_ROWS = 20_000
MAX_CODES = 5_000
CHARGE = 2.0  # for each level that a proxy lists, on the scale of a chi-squared statistic
LEAST_SCORE = 4  # on that scale, about the 5% point
COLUMNS = [
    *("group", "outcome", "context", "proxy", "n", "in_group", "in_others", "group_share", "confidence"),
    *("effect", "explained", "p_value"),
]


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
    residual = marked - (np.bincount(strata, marked) / np.maximum(np.bincount(strata), 1))[strata]
    return residual / (residual.std() or 1)


def _suspects(
    cells: Cells, members: Mask, agrees: Mask, strata: Ints, concepts: bool, in_turn: bool
) -> Iterator[Condition]:
    """The conditions that go most with both membership and the outcome, one for each column.

    With ``in_turn`` each must add to those before it, so that a column is not blamed for its company.
    """
    target = _residual(agrees, strata)
    conditions = [*candidates(cells, target, concepts), *(() if concepts else _level_sets(cells, target))]
    covers = {condition: np.flatnonzero(condition.holds(cells)) for condition in conditions}
    for _ in range(MAX_PROXIES):
        group, outcome, scores = _residual(members, strata), _residual(agrees, strata), {}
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
            c: rows for c, rows in covers.items() if (c != best if concepts else c.columns != best.columns)
        }
        strata = crossed(strata, best.holds(cells)) if in_turn else strata


def proxies(
    evidence: Evidence,
    open_to: Cells,
    group: Group,
    outcome: Outcome,
    within: Mask,
    strata: Ints,
    concepts: bool,
    rng: np.random.Generator,
) -> list[dict[str, Any]]:
    """Proxies among the columns ``open_to`` suspicion, chosen on half the rows and tested on the rest.

    A proxy must go with the group, and must move the decision the way that the group's gap points: under
    intervention if the black box can be asked, and otherwise among rows of the same group.
    """
    agrees, members = agree(evidence.decisions, outcome), group.members
    rows = rng.permutation(np.flatnonzero(within))
    search, test = np.split(rows, [min(len(rows) // 2, SEARCH_ROWS)])
    gap = compare(members[rows], agrees[rows], strata[rows])[0]
    if len(search) < 2 or not open_to.frame.shape[1] or not abs(gap) > 0:
        return []
    worse = agrees if gap > 0 else ~agrees
    searched, ask = Cells(open_to.frame.iloc[search]), evidence.ask
    found = []
    for proxy in _suspects(searched, members[search], worse[search], strata[search], concepts, ask is None):
        meets = proxy.holds(open_to)
        spread = compare(members[rows], meets[rows], strata[rows])[0]
        tie, p_tie = compare(members[test], meets[test], strata[test])
        if ask is None:
            alike = crossed(strata, members)
            if np.isnan(compare(meets[rows], agrees[rows], alike[rows])[0]):  # it picks out the group exactly
                alike = strata
            effect = compare(meets[rows], agrees[rows], alike[rows])[0]
            push, p_push = compare(meets[test], agrees[test], alike[test])
            strata = crossed(strata, meets)
        else:
            sides = within & meets, within & ~meets
            met, failed = switched(ask, evidence.inputs, test[:SAMPLES], proxy.columns, sides, rng)
            changes = agree(met, outcome).astype(float) - agree(failed, outcome)
            effect, push, p_push = changes.mean(), changes.mean(), sign_test(changes)
        shares = pd.Series(meets[rows]).groupby(members[rows]).mean()
        found.append(
            {
                "proxy": str(proxy),
                "n": int(meets[rows].sum()),
                "in_group": shares[True],
                "in_others": shares[False],
                "group_share": members[within & meets].mean(),
                "confidence": agrees[within & meets].mean(),
                "effect": effect,
                "explained": spread * effect / gap + 0.0,
                "p_value": max(p_tie, p_push) if tie > 0 and push * gap > 0 else 1.0,
            }
        )
    return found
