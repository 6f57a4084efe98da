"""Which of the learned patches rules may name, once the black box has decided on copies too.

The copies tell a cause from its company. A stamp that only happens to be on most pictures of wolves does not move
the black box when it is painted out or pasted in, and is then no concept for a rule.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from eermstat.rules.language.cells import Floats, Ints, Mask
from eermstat.rules.spaces.lenses import Singles
from eermstat.rules.spaces.palette import TOGETHER, Palette
from eermstat.rules.spaces.patches import Patch, best_radius

# The share of a patch's association with an outcome that changing it must bring about. Any patch brings about some,
# by hiding what lies under it.
CAUSAL = 0.5
NEARLY = 0.95  # the share of another's association at which a patch tells as much


def _is_cause(present: Floats, target: Floats, real: Mask, trials: Ints, sources: Ints) -> bool:
    """Whether a concept moves the target from ``sources`` to their ``trials``, as it does between real pictures."""
    changed = present[trials] - present[sources]
    effect = float(changed @ (target[trials] - target[sources])) / max(float(changed @ changed), 1)
    centred = present[real] - present[real].mean()
    association = float(centred @ target[real]) / max(float(centred @ centred), 1e-9)
    return bool(effect > CAUSAL * max(association, 0))


def _is_absence(thing: int, present: Mapping[int, Mask], targets: Floats, palette: Palette) -> bool:
    """Whether a thing is only the plain background that is seen without another, which tells nearly as much."""

    def association(where: Mask) -> float:
        return float(np.abs(targets @ (where - where.mean())).max())

    return any(
        np.mean(where != present[thing]) >= TOGETHER
        and association(where) >= NEARLY * association(present[thing])
        and palette.contrast(other) > palette.contrast(thing)
        for other, where in present.items()
    )


def chosen_patches(
    palette: Palette, distances: Singles, targets: Floats, origins: Ints, alone: Ints
) -> dict[int, Patch]:
    """For each thing that moves the black box, its most telling patch, with the radius that suits the copies too.

    ``distances`` are from each row to each patch of the palette. ``origins`` has the row that each was
    made from, and ``alone`` the one thing that was changed in it, or -1. Only such a copy tests a thing, since
    one might otherwise get the credit for another.
    """
    real = origins == np.arange(len(origins))
    # The real pictures count as much as all the copies, some of which are half one thing and half another.
    weighted = np.repeat(np.arange(len(real)), np.where(real, max(np.sum(~real) // real.sum(), 1), 1))
    centred = targets[:, weighted] - targets[:, weighted].mean(axis=1, keepdims=True)
    chosen = {}
    present = {}
    for thing, places in enumerate(palette.things):
        balls = {place: best_radius(distances[weighted, place], centred) for place in places}
        place, ball = max(balls.items(), key=lambda item: item[1].evidence)
        near = distances[:, place] <= ball.radius
        trials = np.flatnonzero(alone == thing)
        if _is_cause(near.astype(float), targets[ball.target], real, trials, origins[trials]):
            chosen[thing] = replace(palette.reader.patches[place], radius=ball.radius)
            present[thing] = near[real]
    return {
        thing: chosen[thing] for thing in chosen if not _is_absence(thing, present, targets[:, real], palette)
    }
