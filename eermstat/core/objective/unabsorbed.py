"""From fits on absorbed columns to coefficients that predict any plain rows.

A plain batch has the known factors' levels after its columns, and a user's view of it has those of every absorbed
factor. So a predictor gains a coefficient for each known level, and a guess one for each absorbed level.
"""

import numpy as np

from eermstat.core.data.columns import Matrix
from eermstat.core.objective.profiled import ProfiledObjective
from eermstat.core.objective.risks import Objective


def on_plain_rows(objective: Objective, v: Matrix, predictors: Matrix) -> tuple[Matrix, list[Matrix]]:
    """The ``predictors``, and each user's guesses, for the fits in the columns of ``v``."""
    guesses, absorption = [user.guess @ v for user in objective.geometry.signals], objective.sample.absorption
    if absorption is None:
        return predictors, guesses
    sweeps = absorption.sweeps
    plain = sweeps.unabsorbed(predictors, _effects(objective, v)) if sweeps.known else predictors
    surprises = [sweeps.surprises(user, predictors - guess) for user, guess in enumerate(guesses)]
    return plain, [padded(plain, len(each)) - each for each in surprises]


def surprises_of(predictors: Matrix, guesses: list[Matrix]) -> list[Matrix]:
    """For each user, the coefficients of what they cannot anticipate."""
    return [padded(predictors, len(each)) - each for each in guesses]


def padded(coefs: Matrix, length: int) -> Matrix:
    return np.concatenate([coefs, np.zeros((length - len(coefs), *coefs.shape[1:]))])


def _effects(objective: Objective, v: Matrix) -> Matrix:
    """Of the known levels, beside the absorbed columns. Under squared loss they are the response's own."""
    if isinstance(objective, ProfiledObjective):
        return np.column_stack([objective.effects_at(each) for each in v.T])
    plan, known = objective.sample.absorption.sweeps.plan, objective.sample.absorption.sweeps.known
    target = objective.geometry.layout.target(0.0)
    effects = target @ known.effects
    effects[known.regression.places[0]] += target @ plan.centre
    return effects[:, None]
