"""What leaving out one case would do to the weights, with lam held as it is.

It is the case's psi, made of its residuals under the fit to all the others, through J^-1. That is exact for squared
loss, and one Newton step for any other.
"""

from collections.abc import Callable

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.core.geometry.matrices import root_of
from eermstat.core.inference import calibrated, equations
from eermstat.core.inference.bread import Bread
from eermstat.core.inference.equations import LocalFit
from eermstat.core.inference.leave_out import FULL_LEVERAGE, left_out
from eermstat.core.inference.stack import Stack, evaluator
from eermstat.core.inference.stacked import StackedSystem
from eermstat.core.objective.losses import TINY


def deletions(fit: LocalFit) -> Callable[[Batch], tuple[Matrix, Vector]]:
    """For each row of a batch: v less v without one of its cases, and the rise in the total loss's quadratic model.

    Both are NaN for a case of leverage 1, without which some weight has no estimate.
    """
    assert fit.model is not None and fit.shown.model is not None and fit.response is not None
    assert isinstance(fit.face, Bread)
    objective, curvature, rows = fit.objective, fit.shown.model.curvature, fit.rows
    total = objective.sample.weight
    projection = objective.sample.projection
    inverse = fit.face.inverse(fit.model.curvature, fit.solution.lam)
    stack, to_v = _stack(fit, inverse)
    to_v = stack.to_psi(objective.geometry.layout.dense) @ to_v.T / total
    leverage = objective.leverage(fit.solution.v, root_of(inverse / total))
    residuals, rank = left_out(StackedSystem(fit)) if objective.ordinary else None, objective.rank

    def read(batch: Batch) -> tuple[Matrix, Vector]:
        evaluate, copies = evaluator(batch), 1 if batch.frequencies is None else batch.frequencies
        rest = 1 - leverage(batch) / (rank * copies)
        scale = batch.each_weight * np.where(rest > FULL_LEVERAGE, 1.0, np.nan)
        if residuals is None:  # as for HC3, the row's predictors share its leverage evenly
            scale = scale / rest
        else:
            evaluate = residuals(batch, evaluate)
        change = stack.terms(evaluate, stack.multipliers(evaluate), scale).dot(to_v)
        rise = total * np.einsum("ij,ij->j", curvature @ change, change)
        if projection.rank:  # the effects of the row's own levels move too
            _, score, bend = evaluate(rows)
            rise += scale * score**2 / np.maximum(bend, TINY) * projection.leverage(batch, bend)
        return change, rise

    return read


def _stack(fit: LocalFit, inverse: Matrix) -> tuple[Stack, Matrix]:
    """The equations that define the shown weights, and the map to those from their psi."""
    own = equations.weights(fit, None)
    if fit.rescaled is None or fit.shown.model is None:
        return Stack([own]), inverse
    stack = Stack(
        [own, calibrated.scale(fit.optimiser.objective, fit.solution, fit.rescaled, fit.shown.model)]
    )
    direct = np.pad(inverse, [(0, 0), (0, stack.size - len(inverse))])
    return stack, fit.stretch * direct + fit.rescaled.directions @ stack.influence("scale", inverse)
