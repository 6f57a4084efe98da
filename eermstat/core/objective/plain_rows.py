"""From a fit's coordinates to coefficients that predict any rows, and each user's guesses at those predictions.

A sample's `Projection` may have taken factors out of its columns. Plain rows have those factors' levels after their
columns, so a predictor gains a coefficient for each known level, and a guess one for each level that the user sees.
"""

from typing import Any

import numpy as np

from eermstat.core.data.columns import Matrix
from eermstat.core.objective.risks import Objective


def on_plain_rows(objective: Objective, v: Matrix, predictors: Matrix) -> tuple[Matrix, list[Matrix]]:
    """The ``predictors``, and each user's guesses, for the fits in the columns of ``v``."""
    projection = objective.sample.projection
    plain = projection.effects(predictors, objective.own_effects(v))
    guesses = []
    for at, user in enumerate(objective.geometry.signals):
        guess = user.guess @ v
        surprise = projection.surprises(at, predictors - guess)
        guesses.append(guess if len(surprise) == len(guess) else _padded(plain, len(surprise)) - surprise)
    return plain, guesses


def infinite_on_plain_rows(objective: Objective, v: Any, separating: Matrix | None) -> Matrix:
    """The directions in which a fit's coefficients are infinite: its own ``separating`` ones, and those of levels."""
    predictor = objective.geometry.predictor
    signs = objective.infinite_effects
    found = [objective.sample.projection.moves(predictor[..., :0])]
    if separating is not None:
        found[0] = np.nan_to_num(objective.linearised(v).sample.projection.moves(predictor @ separating))
    if signs is not None and signs.any():
        found.append(np.pad(np.transpose([signs > 0, signs < 0]), [(len(predictor), 0), (0, 0)]))
    return np.concatenate(found, axis=-1)


def surprises_of(predictors: Matrix, guesses: list[Matrix]) -> list[Matrix]:
    """For each user, the coefficients of what they cannot anticipate."""
    return [_padded(predictors, len(each)) - each for each in guesses]


def _padded(coefs: Matrix, length: int) -> Matrix:
    return np.concatenate([coefs, np.zeros((length - len(coefs), *coefs.shape[1:]))])
