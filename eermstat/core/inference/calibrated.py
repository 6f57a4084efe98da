"""Errors and leverages of a calibrated fit, v_c = c * v + (null model), where v is a point of the path.

With B the directions of the refit and t its coordinates, the stack gains the equation  mean of B'x * e(v_c) = 0.
An error in v passes on as c times itself, and the refit then takes out the part that lies along B:

    d v_c = c * d v + B d t,     B'HB d t + (c B'H + [0, ..., 1]' g') d v = psi,

where H is half the risk's Hessian at v_c, and g half its gradient over the length of v's effect.
"""

import numpy as np

from eermstat.core.data.columns import Matrix
from eermstat.core.geometry.matrices import invert
from eermstat.core.inference.stack import Equation, mean_of
from eermstat.core.objective.quadratic import Quadratic
from eermstat.core.objective.risks import Objective
from eermstat.core.solve.calibration import Rescaled, effect
from eermstat.core.solve.certificate import Solution


def scale(objective: Objective, point: Solution, rescaled: Rescaled, model: Quadratic) -> Equation:
    """For the path's ``point``, with the risk's ``model`` at the rescaled fit."""
    slope, directions, v, _ = rescaled
    across = slope * directions.T @ model.curvature
    length = np.linalg.norm(effect(objective.geometry, point.v, point.separating))
    across[-1] += model.gradient(v) / (2 * length)
    along = objective.scores_along(v, directions)
    found = mean_of("scale", lambda evaluate: evaluate(along), np.zeros(directions.shape[1]))
    jacobian = {"scale": directions.T @ model.curvature @ directions, "weights": across}
    return Equation(found.name, found.size, jacobian, found.loadings, found.multipliers, scored=directions)


def response(rescaled: Rescaled, model: Quadratic, inverse: Matrix) -> Matrix:
    """What stands for J^-1 in leverages: the refit's own inverse, plus c times the path's ``inverse`` away from B."""
    slope, directions = rescaled.slope, rescaled.directions
    own = directions @ invert(directions.T @ model.curvature @ directions) @ directions.T
    away = np.eye(len(own)) - own @ model.curvature
    return own + slope * away @ inverse @ away.T
