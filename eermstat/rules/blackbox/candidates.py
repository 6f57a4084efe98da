"""Candidate conditions: for a column and the targets to tell apart, the thresholds and levels worth trying.

A target is a number for each row, such as 1 where the black box refuses, centred and scaled to unit variance.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, pairwise

import numpy as np

from eermstat.inputs.levels import Level
from eermstat.rules.language.cells import Cells, Floats, Ints, Mask
from eermstat.rules.language.conditions import (
    OPPOSITE,
    Condition,
    Inequality,
    Levels,
    Missing,
    Terms,
)
from eermstat.rules.language.rounding import significant

MAX_LEVELS = 50  # of a column, that are tried one by one
MAX_SET = 6  # levels in one condition
MAX_TERMS = 4  # columns in one sum
JUMP = 12  # the sum of squares, a chi-squared under no change, from which a cut marks a change
MIDDLE = 0.6  # the share of a part of the rows within which it is halved
PRIOR_ROWS = 20  # added to a level's rows, so that a rare level does not look telling by chance
RELEVANCE_ROWS = 5_000
DIRECTION_ROWS = 6_000
RIDGE = 1e-4  # keeps a logistic fit finite where a sum parts the rows exactly

Score = Callable[[np.ndarray, np.ndarray], Floats]


def totals(codes: Ints, size: int, targets: Floats) -> tuple[Ints, Floats]:
    """The rows with each code, and the sum of each target over them. Negative codes are left out."""
    sums = [np.bincount(codes + 1, target, size + 1)[1:] for target in targets]
    return np.bincount(codes + 1, minlength=size + 1)[1:], np.array(sums)


def ranked(values: Floats) -> tuple[Floats, Ints]:
    """The distinct finite values, and each row's place among them (-1 if it has none)."""
    finite = np.isfinite(values)
    codes = np.full(len(values), -1)
    distinct, codes[finite] = np.unique(values[finite], return_inverse=True)
    return distinct, codes


def spread(labels: Ints, n: int, rng: np.random.Generator) -> Ints:
    """Up to ``n`` rows, drawn as evenly from the outcomes as their numbers allow."""
    shuffled = rng.permutation(len(labels))
    turn = np.empty(len(labels))
    for label in np.unique(labels):
        own = labels[shuffled] == label
        turn[own] = np.arange(own.sum())
    return shuffled[np.argsort(turn, kind="stable")[:n]]


def plateau(scores: Floats, tolerance: float) -> tuple[int, int]:
    """The run of positions around the best score that are within ``tolerance`` of it."""
    best = int(scores.argmax())
    poor = np.flatnonzero(scores < scores[best] - tolerance)
    return int(poor[poor < best].max(initial=-1)) + 1, int(poor[poor > best].min(initial=len(scores))) - 1


def split_gains(counts: Ints, sums: Floats) -> Floats:
    """The sum of squares that a cut after each value explains."""
    left, total = counts.cumsum()[:-1], counts.sum()
    excess = sums.cumsum(axis=1)[:, :-1] - sums.sum(axis=1, keepdims=True) * left / total
    return (excess**2).sum(axis=0) * total / (left * (total - left))


def _jumps(counts: Ints, sums: Floats, depth: int, offset: int = 0) -> Iterator[tuple[int, int]]:
    """Where targets of unit variance change along a column, by repeated splitting."""
    if depth and len(counts) > 1 and (gains := split_gains(counts, sums)).max() > JUMP:
        first, last = plateau(gains, max(3.0, 0.005 * gains.max()))
        yield first + offset, last + offset
        cut = int(gains.argmax()) + 1
        yield from _jumps(counts[:cut], sums[:, :cut], depth - 1, offset)
        yield from _jumps(counts[cut:], sums[:, cut:], depth - 1, offset + cut)


def _quantile_windows(counts: Ints, n_cuts: int) -> Iterator[tuple[int, int]]:
    """Places for cuts, evenly through the rows and then, for skewed columns, through the values."""
    for mass, n in ((counts, n_cuts), (np.ones(len(counts)), n_cuts // 3)):
        share = mass.cumsum()[:-1] / mass.sum()
        for step in range(1, n + 1):
            ends = np.searchsorted(share, [(step - 0.3) / (n + 1), (step + 0.3) / (n + 1)])
            first, last = ends.clip(max=len(share) - 1)
            yield first, last


def _sides(cut: Inequality, gaps: bool) -> list[Condition]:
    """A bound and its opposite; where the column has gaps, each also with ``or missing``."""
    return [
        cut.but(op=op, missing=missing)
        for missing in (False, True)[: 1 + gaps]
        for op in (cut.op, OPPOSITE[cut.op])
    ]


def bounds(like: Inequality, cells: Cells, targets: Floats, n_cuts: int) -> list[Condition]:
    """Round bounds on the column or the sum that ``like`` bounds, from above and from below."""
    values = like.total(cells)
    distinct, codes = ranked(values)
    if len(distinct) < 2:
        return []
    counts, sums = totals(codes, len(distinct), targets)
    windows = [*_jumps(counts, sums, 3 if n_cuts > 8 else 2), *_quantile_windows(counts, n_cuts)]
    if len(distinct) <= n_cuts:
        windows = [(i, i) for i in range(len(distinct) - 1)]
    cuts = dict.fromkeys(like.between(distinct[first], distinct[last + 1]) for first, last in windows)
    gaps = bool(np.isnan(values).any())
    return [side for cut in cuts for side in _sides(cut, gaps)]


def coarse_bounds(like: Inequality, cells: Cells, halvings: int) -> dict[Condition, int]:
    """Round bounds that halve the rows again and again, each with the number of halvings that it took.

    Each part is cut at the roundest value near its middle, so that other samples give the same bounds, and no two
    are nearly alike. Shares are taken on the arcsine scale, which is finer in the tails, where rare outcomes lie.
    A column of few values, such as a count, has a bound between each two, and none of those counts as the finest.
    """
    values = like.total(cells)
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    # Place k is that of a cut just below distinct[k].
    places = np.arcsin(np.sqrt(np.append(0, counts.cumsum()) / max(counts.sum(), 1))) / (np.pi / 2)
    cuts: dict[Inequality, int] = {}
    ends = [0, len(distinct)]
    for depth in range(1, halvings + 1):
        for start, stop in pairwise(sorted(ends)):
            width = places[stop] - places[start]
            if stop - start < 2 or width < MIDDLE / 2 ** (depth - 1):
                continue
            distances = np.abs(places[start + 1 : stop] - (places[start] + width / 2))
            near = start + 1 + np.flatnonzero(distances <= max(MIDDLE * width / 2, distances.min()))
            cut = like.between(distinct[near[0] - 1], distinct[near[-1]])
            ends.append(int(np.searchsorted(distinct, cut.value, "right" if cut.op == "<=" else "left")))
            cuts[cut] = depth
    if len(distinct) <= 2**halvings:
        depths = dict(zip(ends[2:], cuts.values()))
        cuts = {
            like.between(low, high): min(depths.get(place, halvings), halvings - 1)
            for place, (low, high) in enumerate(pairwise(distinct), 1)
        }
    gaps = bool(np.isnan(values).any())
    return {side: depth for cut, depth in cuts.items() for side in _sides(cut, gaps)}


def level_sets(name: str, levels: Sequence[Level], worth: Floats, gaps: bool) -> list[Condition]:
    """The few levels of most ``worth``, and of least, each as a set to be in or out of."""
    order = np.argsort(worth, kind="stable")
    sizes = range(1, min(MAX_SET, max(len(levels) // 2, 1)) + 1)
    return [
        Levels(name, tuple(levels[i] for i in ends[:size]), negated, missing)
        for missing in (False, True)[: 1 + gaps]
        for negated in (False, True)[: 1 + (len(levels) > 2)]
        for ends in (order, order[::-1])
        for size in sizes
    ]


def memberships(name: str, cells: Cells, targets: Floats) -> list[Condition]:
    """Each common level, its complement, and the sets of levels that lean towards each target."""
    codes, levels = cells.codes(name)
    gaps = bool((codes < 0).any())
    if len(levels) < 2:
        return []
    counts, sums = totals(codes, len(levels), targets)
    telling = np.argsort(-(sums**2).sum(axis=0) / (counts + PRIOR_ROWS), kind="stable")[:MAX_LEVELS]
    single = [
        Levels(name, (levels[i],), negated, missing)
        for missing in (False, True)[: 1 + gaps]
        for negated in (False, True)[: 1 + (len(levels) > 2)]
        for i in telling
    ]
    return [*single, *(found for worth in sums[:5] for found in level_sets(name, levels, worth, gaps))]


def absences(name: str, cells: Cells) -> list[Condition]:
    gaps = cells.missing(name)
    return [Missing(name), Missing(name, negated=True)] if gaps.any() and not gaps.all() else []


def relevance(values: Floats, targets: Floats) -> float:
    """How much of the targets the best single cut of a column explains."""
    distinct, codes = ranked(values[:RELEVANCE_ROWS])
    return (
        split_gains(*totals(codes, len(distinct), targets[:, :RELEVANCE_ROWS])).max()
        if len(distinct) > 1
        else 0.0
    )


def _boundary(x: Floats, side: Mask) -> Floats:
    """Slopes of a logistic fit on standardised columns, penalised just enough to stay finite."""
    design = np.column_stack([np.ones(len(x)), x])
    weights = np.zeros(design.shape[1])
    for _ in range(15):
        p = 0.5 + 0.5 * np.tanh(design @ weights / 2)
        curvature = (design.T * (p * (1 - p))) @ design + RIDGE * np.eye(len(weights))
        step = np.linalg.solve(curvature, design.T @ (side - p) - RIDGE * weights)
        weights += step
        if np.abs(step).max() < 1e-3 * np.abs(weights).max():
            break
    return weights[1:]


def directions(names: Sequence[str], cells: Cells, rows: Ints, side: Mask) -> list[Terms]:
    """Sums of a few columns, with round coefficients, that part the ``rows`` on ``side`` from the others."""
    if len(names) < 2:
        return []
    x = np.column_stack([cells.numbers(name)[rows[:DIRECTION_ROWS]] for name in names])
    complete = np.isfinite(x).all(axis=1)
    x, side = x[complete], side[:DIRECTION_ROWS][complete]
    if min(side.sum(), (~side).sum()) < 10:
        return []
    scale = x.std(axis=0)
    x = (x - x.mean(axis=0)) / np.where(scale > 0, scale, 1)
    strength = np.abs(_boundary(x, side)) * (scale > 0)
    order = [j for j in np.argsort(-strength)[:MAX_TERMS] if strength[j] > 0.05 * strength.max()]
    found = []
    for chosen in [*combinations(order[:3], 2), *(order[:k] for k in range(3, len(order) + 1))]:
        columns = sorted(chosen)
        slopes = _boundary(x[:, columns], side) / scale[columns]
        for unit in np.abs(slopes) * np.sign(slopes[0]) if slopes.all() else ():
            if abs(unit) in (np.abs(slopes).min(), np.abs(slopes).max()):
                for digits in (1, 2):
                    found.append(
                        tuple((names[j], significant(s / unit, digits)) for j, s in zip(columns, slopes))
                    )
    return list(dict.fromkeys(found))


def best_bound(
    like: Inequality, values: Floats, worth: Floats, score: Score, tolerance: float
) -> list[Condition]:
    """``like`` with the roundest threshold that scores within ``tolerance`` of the best on these rows."""
    distinct, codes = ranked(values)
    if len(distinct) < 2:
        return []
    counts, (sums,) = totals(codes, len(distinct), worth[None])
    n, total = counts.cumsum()[:-1], sums.cumsum()[:-1]
    if not like.upper:
        n, total = counts.sum() - n, sums.sum() - total
    always = np.isinf(values) & ((values < 0) == like.upper) | np.isnan(values) & like.missing
    first, last = plateau(score(n + always.sum(), total + worth[always].sum()), tolerance)
    return [like.between(distinct[first], distinct[last + 1])]
