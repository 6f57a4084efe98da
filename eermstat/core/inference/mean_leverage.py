"""HC3 for rows that have several predictors, or whose losses are coupled.

Leaving such a row out has no closed form as small as that of `leave_out`. So each of its residuals is divided by 1 less
its mean leverage: over its predictors for the score, and in each user's own regression for the surprise.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from eermstat.core.data.columns import Columns, Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.core.geometry.canonical import UserGeometry
from eermstat.core.geometry.matrices import narrowed
from eermstat.core.inference.equations import LocalFit
from eermstat.core.inference.stack import Evaluate

MOST_LEVERAGE = 0.75  # a residual that is enlarged more than this allows shows only how rough the mean is
NOTABLE = 0.1  # `hidden_noise` would add under 1% to the variance of a row with less leverage

Shares = Callable[[Batch], Vector]


def shares_of(fit: LocalFit) -> Shares:
    """The mean leverage of each of the cases that a row stands for."""
    objective = fit.optimiser.objective
    leverage, rank = objective.leverage(fit.solution.v, fit.hat_root), objective.rank
    return lambda batch: leverage(batch) / (rank if batch.frequencies is None else rank * batch.frequencies)


def enlarged(fit: LocalFit, shares: Shares) -> Callable[[Batch, Evaluate], tuple[Evaluate, Vector]]:
    """For a batch: its ``evaluate`` with larger surprises, and a factor for each psi."""
    users, surprises = fit.optimiser.geometry.signals, fit.surprises
    hats = [(at, users[at].view, _user_hat(fit, users[at], fit.lam[at])) for at in np.flatnonzero(fit.lam)]

    def adjust(batch: Batch, evaluate: Evaluate) -> tuple[Evaluate, Vector]:
        r, share = evaluate(surprises).copy(), evaluate(shares)
        for at, view, hat in hats:
            r[at] /= 1 - np.minimum(batch.each_weight * evaluate(view).lengths(hat), MOST_LEVERAGE)

        def adjusted(function: Any) -> Any:
            return r if function is surprises else evaluate(function)

        return adjusted, 1 / (1 - np.minimum(share, MOST_LEVERAGE))

    return adjust


def _user_hat(fit: LocalFit, user: UserGeometry, lam: float) -> Matrix:
    """Coefficients on Z of a vector whose squared length is a row's leverage in the user's share of the fit."""
    objective, predictor = fit.optimiser.objective, fit.optimiser.geometry.predictor
    held = ((predictor - user.guess) @ fit.hat_root).reshape(len(predictor), -1) * np.sqrt(
        lam / objective.rank
    )
    own = user.span.in_design(user.span.coefs, len(predictor)) / np.sqrt(objective.sample.weight)
    return narrowed(np.hstack([held, own]))


def may_hide_noise(shares: Shares) -> Callable[[Batch, Evaluate], bool]:
    return lambda batch, evaluate: bool(np.any(evaluate(shares) > NOTABLE))


def hidden_noise(fit: LocalFit) -> Matrix:
    """What to add to the meat's block for the weights, for rows that nearly decide a weight, as a rare level's do.

    Their residuals hide their noise, so they also get the model's own, times the square of their leverage.
    """
    objective, size, shares = fit.optimiser.objective, fit.optimiser.geometry.size, shares_of(fit)
    roots = objective.curvature_roots(fit.solution.v, np.eye(size))

    def read(block: Batch) -> Matrix:
        share = shares(block)
        if not len(notable := np.flatnonzero(share > NOTABLE)):
            return np.zeros((size, size))
        batch = block.rows(notable)
        weights = batch.weigh(batch.each_weight * np.minimum(share[notable], 1) ** 2)
        return sum((Columns(root).gram(weights) for root in roots(batch)), np.zeros((size, size)))

    return objective.sample.sum(read) / objective.sample.weight**2
