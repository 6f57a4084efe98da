"""The range that works: how much further each changed number may go, with the decision still the one that is wanted."""

import numpy as np

from eermstat.rules.language.cells import Ints, Mask
from eermstat.rules.local.moves import spaced
from eermstat.rules.local.neighbourhood import Asking, Neighbourhood

SWEEP = 24  # values beyond a target that are tried, for each number
DRAWS = 16  # points within all the ranges at once that are then tried
HALVINGS = 3  # of ranges in which one of those fails, before only the targets are stated
CLEARANCE = 0.3  # of the margin. A sweep that keeps so much is unlikely to step over a value that fails


def _work(near: Neighbourhood, place: int, rows: Ints, margin: float) -> Asking[tuple[Mask, Mask]]:
    """Which rows get the outcome of the flip at ``place``, and which can exist. Those past the budget fail."""
    works = np.zeros(len(rows), dtype=bool)
    exists = np.ones(len(rows), dtype=bool)
    if n := min(len(rows), near.budget):
        values, clearances = yield from near.probe(rows[:n])
        exists[:n] = ~np.isnan(values)
        kinds = near.target.kinds(near.pool.scale.labels(np.nan_to_num(values)))
        same = kinds == near.target.kinds(near.labels)[place]
        works[:n] = same & near.target.reached(near.values[0], values) & (clearances >= margin)
    return works, exists


def working_ranges(near: Neighbourhood, place: int) -> Asking[tuple[Ints, Ints]]:
    """Two versions of the flip at ``place``: with each changed number at the low end of its range, and at the high."""
    moves = near.moves
    flip = near.rows[place]
    lines = [(cell, sign) for cell in moves.numbers if flip[cell] != near.row[cell] for sign in (-1, 1)]
    sweeps = [spaced(moves.further(flip, cell, sign), SWEEP) for cell, sign in lines]
    if not any(map(len, sweeps)):
        return flip, flip
    cells = np.arange(len(flip))
    rows = np.concatenate(
        [np.where(cells == cell, codes[:, None], flip) for (cell, _), codes in zip(lines, sweeps)]
    )
    works, _ = yield from _work(near, place, rows, CLEARANCE * near.standard.margin)
    works &= (moves.relaxed().permitted(rows) == rows).all(axis=1)
    by_line = np.split(works, np.cumsum([len(codes) for codes in sweeps])[:-1])
    reaches = np.array([np.append(line, False).argmin() for line in by_line])

    for _ in range(HALVINGS):
        ends = {-1: flip.copy(), 1: flip.copy()}
        for (cell, sign), codes, reach in zip(lines, sweeps, reaches):
            if reach:
                ends[sign][cell] = codes[reach - 1]
        if not reaches.any():
            break
        works, exists = yield from _work(near, place, moves.inside(ends[-1], ends[1], DRAWS, near.rng), 0.0)
        if (works | ~exists).all():
            return ends[-1], ends[1]
        reaches //= 2
    return flip, flip
