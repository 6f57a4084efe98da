"""Anchors (Ribeiro and others, 2018): rules whose precision is shown, on fresh samples, to reach a target.

The pool suggests a rule. New rows that it covers are then put to the black box, and an exact binomial bound
says whether the target is met.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from eermstat.rules.blackbox.bitsets import unpack
from eermstat.rules.blackbox.space import Space
from eermstat.rules.language.cells import Cells, Floats, Ints
from eermstat.rules.language.measures import wilson
from eermstat.rules.local.explanation import Anchor
from eermstat.rules.local.neighbourhood import Asking, Neighbourhood
from eermstat.rules.rule import Rule
from eermstat.rules.search.beam import Goal

MAX_SIZE = 10
MARGINS = (0.3, 0.7, 1.0)  # each attempt aims this much further from the target towards certainty
SAMPLES = 1_000
MAX_SAMPLES = 50_000
SHORTFALL = 100  # in a rule's score, the cost of missing precision
BREADTH = 0.1  # and the worth of log coverage
DRAWS = 20  # attempts to draw enough covered rows
DONORS = 5_000  # real rows that lend them cells


def _lower_bound(hits: int, n: int, error: float) -> float:
    """Clopper and Pearson's exact lower limit for a proportion."""
    from scipy.special import betaincinv

    return float(betaincinv(hits, n - hits + 1, error)) if hits else 0.0


def widest(goal: Goal, precision: float) -> Goal:
    """The goal of covering most, among rules whose precision on the pool is safely above ``precision``."""

    def score(n: np.ndarray, hits: np.ndarray) -> Floats:
        return SHORTFALL * np.minimum(wilson(hits, n)[0] - precision, 0) + BREADTH * np.log(n + 1.0)

    return replace(goal, score=score, max_size=MAX_SIZE)


def _covered_samples(near: Neighbourhood, space: Space, rule: Rule, n: int) -> Ints:
    """Independent perturbations, of the row and the pool's rows under the rule, that it still covers."""
    pool = near.pool
    sources = np.concatenate([near.row[None], pool.rows[unpack(pool.cover(rule.conditions), len(pool))]])
    kept = sources[:0]
    for _ in range(DRAWS):
        if len(kept) < n:
            picked = sources[near.rng.integers(len(sources), size=2 * n)]
            drawn = space.copies(picked, pool.rows[: min(pool.n_real, DONORS)], near.rng)
            kept = np.concatenate([kept, drawn[rule.holds(Cells(space.frame(drawn)))]])
    return kept[:n]


def certify(
    near: Neighbourhood, space: Space, propose: Callable[[float], Rule], target: float, confidence: float
) -> Asking[tuple[Rule, Anchor]]:
    """Test ever stricter rules until one passes. The chance of error is shared among the attempts."""
    error = (1 - confidence) / len(MARGINS)
    flawless = np.log(error) / np.log(target)  # the fewest samples that could pass
    for attempt, margin in enumerate(MARGINS):
        rule = propose(target + margin * (1 - target))
        n = int(min(max(SAMPLES, 10 * flawless), near.budget // (len(MARGINS) - attempt), MAX_SAMPLES))
        samples = _covered_samples(near, space, rule, n)
        near.budget -= len(samples)
        labels = near.pool.scale.labels((yield samples)[:, 0]) if len(samples) else np.empty(0)
        hits = int((labels == near.labels[0]).sum())
        n = len(samples)
        bound = _lower_bound(hits, n, error)
        anchor = Anchor(bound >= target, target, confidence, hits / n if n else np.nan, bound, n)
        if anchor.met:
            break
    return rule, anchor
