"""Held-out rows of a level that the training rows separate.

Its weight is infinite, and an arbitrary large number stands for that (see `solve.separation`). No held-out figure may
depend on that number. Where no lam bounds the weight, as for a known term or one that the signal holds too, the level's
rows say nothing about lam, and are left out. Where only lam = 0 leaves it unbounded, that fit is charged its limit,
which is infinite if a row contradicts it.
"""

from functools import partial
from typing import Any

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch, Sample
from eermstat.core.objective.losses import Loss
from eermstat.core.objective.plain_rows import infinite_on_plain_rows
from eermstat.core.solve.optimiser import Optimiser
from eermstat.core.solve.separation import moves_of_rows, stays

CONTRADICTED = 0.1  # a rise in the rows' total loss, twice as far out. One contradicting row adds tens.


def always_separating(trained: Optimiser, slopes_bounded: bool = False) -> Matrix | None:
    """Coefficients on plain rows of the directions in which the weights are infinite at every lam."""
    setting = trained.setting
    if not trained.objective.may_separate:
        return None
    owner = trained
    fit = None if slopes_bounded or any(term.bounds_slopes for term in setting.terms) else owner.limit
    if fit is None and trained.geometry.layout.known:
        owner = trained.null
        fit = trained.null.erm
    v, separating = (None, None) if fit is None else (fit.v, fit.separating)
    directions = infinite_on_plain_rows(owner.objective, v, separating)
    return directions if directions.size else None


def unmoved(rows: Sample, directions: Matrix, loss: Loss, train: Sample) -> Sample:
    """The ``rows`` whose predictions the ``directions`` leave as they are. Both samples are shares of a fold."""
    return rows.emphasised(partial(_unmoved, rows.emphasis, moves_of_rows(loss, train, directions)))


def _unmoved(emphasis: Any, moves: Matrix, batch: Batch) -> Vector:
    return emphasis(batch) * stays(moves, batch)


def contradicted(risks: Vector, farther: Vector, rows: Sample) -> Vector:
    """Which of the ``risks`` grow for ever, given those at points that lie ``farther`` towards the limit."""
    with np.errstate(invalid="ignore"):
        return ~((farther - risks) * rows.count < CONTRADICTED)
