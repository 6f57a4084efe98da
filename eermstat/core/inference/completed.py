"""What completed moments add to an estimating equation.

An equation depends on the ratings through forms a'Sb, with a and b in the coordinates v. A completed row gives the
product of its two surprises, and three things are added:

- An unrated row adds the covariance s of the noise in them, which its posterior mean lacks.
- A rated row moves the regression that completes the others. With n the part of its surprise that is its rating's
  residual, and k how far that moves the unrated rows' sum, it adds k_a n_b + n_a k_b, and a multiple of n_a n_b - s.
- What the prior decides, and no rating does, varies with no row. Its posterior variance joins the meat.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from eermstat.core.data.batch import Batch
from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.geometry.completion import CompletedSignal
from eermstat.core.inference.stack import CONSTANT, Equation, Evaluate, Loading
from eermstat.core.objective.risks import Objective

# A rating that decides more than this of its own fitted value shows too little of its noise.
MOST_LEVERAGE = 0.9


def with_completion(
    equation: Equation, objective: Objective, v: Vector, left: Callable[[int], Matrix] | None = None
) -> Equation:
    """For an equation whose mean psi holds ``left(user).T @ S @ v`` for each user's S.

    By default it holds each user's V, at that user's position.
    """
    geometry = objective.geometry
    loadings = list(equation.loadings)
    unseen = []
    readers = []
    for completed in objective.sample.completed:
        user = completed.signal.user
        surprises = (geometry.predictor - geometry.signals[user].guess) * (geometry.opacity > 0)
        by_output = surprises.reshape(len(surprises), -1, geometry.size).swapaxes(0, 1)
        a = by_output @ (left(user) if left else np.outer(v, np.eye(equation.size)[user]))
        b = by_output @ v
        loadings += _loadings(completed, a, b)
        readers.append(_multipliers(completed, b))
        unseen.append(_prior_spread(completed, a, b))
    if not readers:
        return equation
    count = len(equation.loadings)
    own = equation.multipliers

    def multipliers(evaluate: Evaluate) -> list[Vector]:
        return [*list(own(evaluate))[:count], *(row for read in readers for row in evaluate(read))]

    return replace(equation, loadings=loadings, multipliers=multipliers, unseen=np.hstack(unseen))


def lacking_variance(objective: Objective, v: Vector) -> Vector:
    """For each user, the part of V that their completed rows' surprises do not show."""
    surprises = objective.geometry.surprises(v)
    found = np.zeros(surprises.shape[-1])
    for completed in objective.sample.completed:
        user = completed.signal.user
        found[user] = np.square(completed.lacking @ surprises[..., user]).sum()
    return found


def _loadings(completed: CompletedSignal, a: Matrix, b: Matrix) -> list[Loading]:
    """``a`` and ``b`` hold coefficients on Z for each output. The order is that of `_multipliers`."""
    model = completed.model
    every = np.arange(len(model.residuals))
    loadings = []
    for each in a:
        residual = model.residuals @ each[model.columns]
        moved = model.carried(each) + model.n_noisy / model.n_rated * residual
        loadings += [Loading(every, moved, completed.within), Loading(every, residual, completed.within)]
    for rows in (model.noise, completed.scatter):
        loadings.append(Loading(CONSTANT, np.einsum("oqk,oq->k", rows @ a, b @ rows.T)[None]))
    return loadings


def _multipliers(completed: CompletedSignal, b: Matrix) -> Callable[[Batch], list[Any]]:
    model = completed.model
    residuals = model.residuals @ b.T[model.columns]
    carried = model.carried(b.T)
    of_unrated = model.n_noisy / max(model.n_rows - model.n_rated, np.finfo(float).tiny)

    def read(batch: Batch) -> list[Any]:
        rated = batch.is_rated(completed.signal.user)
        units = batch.units() * np.ones(len(batch))
        left_out = rated * units / (1 - np.minimum(completed.leverage(batch), MOST_LEVERAGE))
        z = completed.within(batch)
        pairs = zip(z.dot(residuals) * left_out, z.dot(carried) * left_out)
        noise = units * np.where(rated, -model.n_noisy / model.n_rated, of_unrated)
        return [*(row for pair in pairs for row in pair), noise, units]

    return read


def _prior_spread(completed: CompletedSignal, a: Matrix, b: Matrix) -> Matrix:
    """A root of the covariance that the prior's share of the coefficients' error gives to the forms."""
    model = completed.model
    reach = model.posterior.prior_root.T @ model.unrated_gram @ model.whitening / model.n_rows
    spread = np.einsum("ojk,oq->kjq", reach @ a, b @ model.noise.T)
    spread += np.einsum("oj,oqk->kjq", b @ reach.T, model.noise @ a)
    return spread.reshape(len(spread), -1)
