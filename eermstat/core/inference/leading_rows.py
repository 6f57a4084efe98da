"""The rows of high leverage, and how far the fit moves without each.

Where a few such rows make up much of a figure's jackknife variance, that variance is itself uncertain, and the figure's
interval needs fewer degrees of freedom. See `degrees.with_leading_rows`.
"""

import numpy as np

from eermstat.core.data.columns import Matrix
from eermstat.core.data.sample import Batch
from eermstat.core.inference.equations import LocalFit, without_known
from eermstat.core.inference.leave_out.augmented import AugmentedSystem
from eermstat.core.inference.leave_out.rows import LeaveOut

# A leverage is high if it passes both this, and this many times the mean.
HIGH_LEVERAGE = 0.1
TIMES_THE_MEAN = 3


def leading_moves(fit: LocalFit) -> Matrix:
    """A column for each row of high leverage: the move in v, scaled so that its fourth power counts the row's cases.

    A row counts for nothing at the threshold, and more as its leverage rises. Leverages and moves are net of any
    fixed effects, whether those have columns or were projected out. The loss must have one predictor.
    """
    assert fit.model is not None
    sample = fit.objective.sample
    root = without_known(fit, fit.hat_root)
    hat = fit.objective.geometry.predictor @ root
    mean = np.sum(fit.model.curvature @ root * root) * sample.weight / sample.cases
    threshold = max(HIGH_LEVERAGE, TIMES_THE_MEAN * mean)
    losses = fit.rows
    moves = LeaveOut.of(AugmentedSystem(fit)).moves()

    def read(batch: Batch) -> list[Matrix]:
        leverage = batch.each_weight * losses(batch).curvature * batch.z.lengths(hat)
        high = np.flatnonzero(leverage > threshold)
        if not len(high):
            return []
        copies = 1 if batch.frequencies is None else batch.frequencies[high]
        return [moves(batch.rows(high)) * (copies * (1 - (threshold / leverage[high]) ** 2)) ** 0.25]

    return without_known(fit, np.hstack([root[:, :0], *sample.sum(read)]))
