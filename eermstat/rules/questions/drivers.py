"""The combinations of conditions that are most tied to an outcome, whether or not they are rules of a summary.

They are searched for on most of the rows, and tested on the rest.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.arguments import Seed, generator, whole_number
from eermstat.rules.blackbox.bitsets import Bits, count, pack, unpack
from eermstat.rules.blackbox.reader import Reader
from eermstat.rules.blackbox.records import Records
from eermstat.rules.blackbox.vocabulary import Conjunct, Vocabulary
from eermstat.rules.causal.arguments import response
from eermstat.rules.language.cells import Cells, Floats, Mask
from eermstat.rules.language.clause import tidy
from eermstat.rules.language.conditions import Condition
from eermstat.rules.language.decisions import agree
from eermstat.rules.language.measures import entropy
from eermstat.rules.language.tasks import CLASSIFICATION
from eermstat.rules.questions.evidence import candidates, gather, outcomes
from eermstat.rules.rule import Rule
from eermstat.rules.search.beam import Goal, extensions, grow, improve
from eermstat.rules.search.tailoring import moved_threshold
from eermstat.rules.summary.fidelity import listing, measure
from eermstat.rules.summary.rule_set import RuleSet

TESTED = 0.3  # the share of the rows that is kept from the search
CHOICE_CHARGE = 6  # in deviance, beyond BIC's charge: a condition is the best of hundreds
SEARCH_ROWS = 50_000
ALIKE = 0.7  # the Jaccard similarity at which two combinations are one finding


def _goal(agrees: Mask, rows: Bits, max_size: int) -> Goal:
    """The likelihood-ratio statistic of the outcome inside against outside, with BIC's charge."""
    from scipy.special import xlogy

    plane = pack(agrees)
    everyone = float(count(rows))
    hits = float(count(rows & plane))

    def fit(n: Any, total: Any) -> Floats:
        return xlogy(total, total) + xlogy(n - total, n - total) - xlogy(n, n)

    def score(n: np.ndarray, total: np.ndarray) -> Floats:
        gain = 2 * (fit(n, total) + fit(everyone - n, hits - total) - fit(everyone, hits))
        return np.where(total * everyone > n * hits, gain, 0.0)

    return Goal(rows, [plane], score, np.log(max(everyone, 2)) + CHOICE_CHARGE, max_size)


def _search(
    cells: Cells, agrees: Mask, reader: Reader | None, max_size: int, top: int
) -> list[list[Conjunct]]:
    """Distinct combinations, best first. Later rounds search where the earlier finds do not reach."""
    conditions = [c for c in candidates(cells, agrees.astype(float), reader) if c.size <= max_size]
    if not conditions:
        return []
    bits = np.array([pack(condition.holds(cells)) for condition in conditions])
    vocabulary = Vocabulary(conditions, np.array([condition.size for condition in conditions]), bits)
    goal = _goal(agrees, pack(np.ones(len(cells), dtype=bool)), max_size)

    def polished(terms: list[Conjunct], aim: Goal, fixed: int = 0) -> list[Conjunct]:
        def tailor(rest: Sequence[Conjunct], like: Condition) -> list[Conjunct]:
            rows = unpack(aim.cover(rest), len(cells))
            made = moved_threshold(like, cells, rows, agrees.astype(float), aim.score, 1.0)
            return [Conjunct(condition, pack(condition.holds(cells))) for condition in made]

        return improve(terms, vocabulary, aim, fixed, tailor)

    found = []
    left = goal
    for _ in range(top):
        terms = polished(grow(vocabulary, left, width=4), left)
        if not terms or left.value(terms) <= 0:
            break
        found.append(terms)
        left = _goal(agrees, left.rows & ~left.cover(terms), max_size)
    starts: dict[tuple[str, ...], Conjunct] = {}
    values = extensions([], vocabulary, goal)[0]
    for i in np.argsort(-values, kind="stable")[: np.count_nonzero(values > 0)]:
        starts.setdefault(conditions[i].columns if not reader else (str(conditions[i]),), vocabulary[i])
    for term in list(starts.values())[:top]:
        found += [[term], polished([term], goal, fixed=1)]
    kept: list[list[Conjunct]] = []
    for terms in sorted(found, key=goal.value, reverse=True):
        mine = goal.cover(terms)
        others = map(goal.cover, kept)
        if goal.value(terms) > 0 and all(count(mine & o) < ALIKE * count(mine | o) for o in others):
            kept.append(terms)
    return kept[:top]


def _explained(rule: Rule, cells: Cells, decisions: pd.Series) -> float:
    """The share of the outcome's entropy that is gone once it is known whether the combination holds."""
    table = np.bincount(2 * rule.holds(cells) + (response(rule, decisions) > 0), minlength=4).reshape(2, 2)
    return 1 - (entropy(*table.ravel()) - entropy(*table.sum(axis=1))) / entropy(*table.sum(axis=0))


def drivers(
    summary: RuleSet, outcome: Any, data: Any, decisions: Any, top: int, max_size: int, random_state: Seed
) -> pd.DataFrame:
    top = whole_number("top", top, 1, 100)
    max_size = whole_number("max_conditions", max_size, 1, 50)
    evidence = gather(summary, data, decisions)
    cells = evidence.cells if summary.data is None else evidence.inputs
    if len(cells) < 10:
        raise DataError(f"drivers needs at least 10 rows, but the data has {len(cells)}.")
    rng = generator(random_state)
    records = Records.split(cells, evidence.decisions, TESTED)
    rows = records.fitting(SEARCH_ROWS, rng)
    searched = Cells(cells.frame.iloc[rows])
    reader = summary.reader
    rules = [
        Rule(tidy(term.condition for term in terms), target)
        for target in outcomes(summary, evidence.decisions, outcome)
        for terms in _search(searched, agree(evidence.decisions, target)[rows], reader, max_size, top)
    ]
    table = listing(rules).join(
        measure(rules, [rule.holds(cells) for rule in rules], records, CLASSIFICATION)
    )
    table.insert(3, "explained", [_explained(rule, cells, evidence.decisions) for rule in rules])
    return table.sort_values("explained", ascending=False, kind="stable").set_axis(table.index)
