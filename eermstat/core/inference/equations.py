"""The estimating equations of a fit: for its weights, for lam, and for the statistics that decide lam.

With e a row's score (its residual, under squared loss), x~ its features less their regression on the signal, and
r = x~'w what the user cannot anticipate of its prediction, the weights solve

    mean of  x * e - lam * x~ * r  =  0.

The second term is there because S is estimated too; the usual ridge formula lacks it, and is too narrow.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.core.data.user_columns import UserColumns
from eermstat.core.geometry.matrices import root_of
from eermstat.core.inference.bread import Bread, bread_of, face_of
from eermstat.core.inference.completed import with_completion
from eermstat.core.inference.following import RatioTerms
from eermstat.core.inference.stack import (
    CONSTANT,
    CoupledLoading,
    Equation,
    Evaluate,
    Loading,
    by_output,
    mean_of,
)
from eermstat.core.objective.quadratic import Quadratic
from eermstat.core.objective.risks import Coupling, Objective, RowLoss
from eermstat.core.solve.certificate import Solution
from eermstat.core.solve.estimate import Estimate
from eermstat.core.solve.forms import LamCondition
from eermstat.core.solve.optimiser import Optimiser


def linear(coefs: Matrix) -> Callable[[Batch], Matrix]:
    """The function that gives ``Z @ coefs`` for a batch."""
    return lambda batch: batch.z.dot(coefs)


@dataclass(frozen=True)
class LocalFit:
    """A solution, with the derivatives there that its errors need: the Hessian, and each row's score and surprise."""

    optimiser: Optimiser
    solution: Solution

    @classmethod
    def of(cls, optimiser: Optimiser, solution: Solution, expected: bool = False) -> "LocalFit":
        """``expected`` asks for errors from the expected curvature."""
        return cls(optimiser.linearised(solution, expected), solution)

    @property
    def estimate(self) -> Estimate:
        return self.optimiser.estimate(self.solution)

    @cached_property
    def ratio_terms(self) -> RatioTerms | None:
        return RatioTerms.of(self.optimiser.geometry, self.solution)

    @cached_property
    def response(self) -> Matrix | None:
        """J^-1: how the weights answer a change in psi, while the same ones stay free."""
        if self.model is None or isinstance(self.face, str):
            return None
        return self.inverse

    @property
    def df_effective(self) -> float:
        """The trace of J^-1 G: the effective number of weights."""
        model = self.model
        return (
            np.nan
            if self.response is None or model is None
            else float(np.sum(self.response * model.curvature))
            + self.optimiser.objective.sample.projection.rank
        )

    @property
    def objective(self) -> Objective:
        return self.optimiser.objective

    @cached_property
    def model(self) -> Quadratic | None:
        return self.optimiser.model_of(self.solution)

    @cached_property
    def bread(self) -> Bread | str:
        return self._stiffened(bread_of(self.optimiser, self.solution))

    @cached_property
    def face(self) -> Bread | str:
        """The bread; or for a lasso, or on a bound, that of the weights that are free."""
        return (
            self.bread
            if isinstance(self.bread, Bread)
            else self._stiffened(face_of(self.optimiser, self.solution))
        )

    def _stiffened(self, bread: Bread | str) -> Bread | str:
        terms = self.ratio_terms
        return bread if terms is None or isinstance(bread, str) else replace(bread, stiffness=terms.stiffness)

    @cached_property
    def rows(self) -> RowLoss:
        return self.objective.rows_at(self.solution.v)

    @cached_property
    def coupling(self) -> Coupling | None:
        return self.objective.coupling(self.solution.v)

    @cached_property
    def surprises(self) -> Callable[[Batch], Matrix]:
        """r, with a row for each user, in that user's view."""
        coefs = self.optimiser.geometry.surprises(self.solution.v)
        views = self.views
        if all(view.is_ordinary for view in views):
            return linear(coefs)
        return lambda batch: np.array([view.dot(batch, coefs[..., at]) for at, view in enumerate(views)])

    @property
    def views(self) -> list[UserColumns]:
        return [user.view for user in self.optimiser.geometry.signals]

    @cached_property
    def squared_surprises(self) -> Callable[[Evaluate], Matrix]:
        """r^2, summed over a row's predictors. Its mean is V."""
        surprises = self.surprises
        if self.optimiser.geometry.predictor.ndim == 2:
            return lambda evaluate: evaluate(surprises) ** 2
        return lambda evaluate: np.square(evaluate(surprises)).sum(axis=1)

    @cached_property
    def penalty_gradients(self) -> Matrix:
        """Sv, with a column for each user."""
        return self.optimiser.geometry.penalty_gradients(self.solution.v)

    @cached_property
    def lam(self) -> Vector:
        """lam, with 0 for inf: there the term for S lies where J^-1 is zero."""
        return np.where(np.isfinite(self.solution.lam), self.solution.lam, 0.0)

    @property
    def estimated(self) -> int:
        """k, the number of weights that the rows decide."""
        return (
            0
            if isinstance(self.bread, str)
            else self.bread.size + self.optimiser.objective.sample.projection.rank
        )

    @cached_property
    def inverse(self) -> Matrix:
        """J^-1, while the same weights stay free."""
        assert self.model is not None and isinstance(self.face, Bread)
        return self.face.inverse(self.model.curvature, self.solution.lam)

    @cached_property
    def hat_root(self) -> Matrix:
        """R, with RR' = J^-1 / m."""
        return root_of(self.inverse / self.objective.sample.weight)

    @cached_property
    def mean_leverage(self) -> Callable[[Batch], Vector]:
        """The leverage of each of the cases that a row stands for, as a mean over its predictors."""
        leverage = self.objective.leverage(self.solution.v, self.hat_root)
        rank = self.objective.rank
        return lambda batch: (
            leverage(batch) / (rank if batch.frequencies is None else rank * batch.frequencies)
        )

    @cached_property
    def erm(self) -> "LocalFit":
        return LocalFit(self.optimiser, self.optimiser.require_erm())


def of_weights(fit: LocalFit, condition: LamCondition | None) -> list[Equation]:
    """The equation of the weights, and any other that it cannot do without."""
    own = weights(fit, condition)
    terms = fit.ratio_terms
    if terms is None:
        return [own]
    assert fit.model is not None
    objective = fit.optimiser.objective
    return [terms.weights(own, objective, fit.rows, fit.model, fit.coupling), terms.tilt(objective)]


def net_of_known(fit: LocalFit, statistic: Equation) -> Equation:
    """With its `Equation.scored` directions `without_known`."""
    if statistic.scored is None or fit.model is None:
        return statistic
    return replace(statistic, scored=without_known(fit, statistic.scored))


def without_known(fit: LocalFit, directions: Matrix) -> Matrix:
    """If there are fixed effects, the known terms are made to follow, as effects that were projected out do."""
    geometry = fit.objective.geometry
    if not (geometry.layout.fixed or fit.objective.sample.projection.rank):
        return directions
    assert fit.model is not None
    null = geometry.null_directions
    forces = null.T @ fit.model.curvature
    return directions - null @ np.linalg.lstsq(forces @ null, forces @ directions)[0]


def weights(fit: LocalFit, condition: LamCondition | None) -> Equation:
    geometry = fit.optimiser.geometry
    rows = fit.rows
    surprises = fit.surprises
    lam = fit.lam
    loadings: list[Loading | CoupledLoading] = (
        [CoupledLoading(fit.coupling, np.eye(geometry.size))]
        if fit.coupling
        else [*by_output(geometry.layout.features, geometry.predictor)]
    )
    views = fit.views
    priced = [at for at in np.flatnonzero(lam) if views[at].is_ordinary]
    apart = [at for at in np.flatnonzero(lam) if not views[at].is_ordinary]
    for at in priced:
        loadings += by_output(geometry.layout.signals[at], geometry.signals[at].guess)
    for at in apart:  # their x~ is made from their own view of x
        columns = np.union1d(geometry.layout.features, geometry.layout.signals[at])
        loadings += by_output(columns, geometry.signals[at].guess - geometry.predictor, views[at])
    if fit.optimiser.setting.terms:  # a penalty or an equality leaves psi a mean, which is taken out
        assert fit.model is not None
        loadings.append(
            Loading(CONSTANT, (fit.model.gradient(fit.solution.v) / 2 + fit.penalty_gradients @ lam)[None])
        )

    def multipliers(evaluate: Evaluate) -> list[Vector]:
        of_users = [lam[at] * evaluate(surprises)[at] for at in priced]
        units = evaluate(Batch.units)
        parts = [evaluate(rows).score - sum(of_users), *of_users]
        parts += [lam[at] * evaluate(surprises)[at] for at in apart]
        return [*(row for part in parts for row in np.atleast_2d(part)), np.ones(1) * units]

    jacobian = {} if condition is None else {"lam": fit.penalty_gradients @ condition.moves}
    equation = Equation("weights", geometry.size, jacobian, loadings, multipliers)
    if not lam.any():
        return equation
    return with_completion(
        equation, fit.objective, fit.solution.v, lambda at: -lam[at] * np.eye(geometry.size)
    )


def lam(condition: LamCondition) -> Equation:
    """The condition that decides lam. It ties the statistics together, and no row enters it directly."""
    jacobian = {name: np.atleast_2d(slope) for name, slope in condition.slopes.items()}
    return Equation("lam", condition.moves.shape[1], jacobian)


def cond_var(fit: LocalFit) -> Equation:
    equation = mean_of("cond_var", fit.squared_surprises, fit.solution.cond_var, 2 * fit.penalty_gradients.T)
    return with_completion(equation, fit.objective, fit.solution.v)


def risk(fit: LocalFit) -> Equation:
    """The risk with its penalty. At the optimum, its gradient is minus that of the term for the signal."""
    balanced = fit.penalty_gradients @ fit.lam if fit.ratio_terms is None else fit.ratio_terms.gradient
    return _mean_loss("risk", fit.rows, fit.solution.risk, -2 * balanced)


def erm_risk(fit: LocalFit) -> Equation:
    """Plain ERM's risk. It is a minimum, so to first order errors in plain ERM's weights do not move it."""
    return _mean_loss(
        "erm_risk", fit.erm.rows, fit.erm.solution.risk, scored=_short_of(fit, fit.erm.solution)
    )


def variance(fit: LocalFit) -> Equation:
    """T, for each user, of a fit that follows without flattening."""
    terms = fit.ratio_terms
    geometry = fit.optimiser.geometry
    assert terms is not None
    predictions = terms.net_predictions
    counted = terms.solution.ratio.counted
    directions = np.eye(geometry.size) if counted is None else counted
    roots = [geometry.variance_root(user, directions) for user in geometry.signals]
    gradients = np.array([2 * (root @ terms.effect) @ root for root in roots])

    def squares(evaluate: Evaluate) -> Matrix:
        each = np.square(evaluate(predictions))
        return each if each.ndim == 2 else each.sum(axis=1)

    return mean_of("variance", squares, gradients @ terms.effect / 2, gradients)


def limit_risk(fit: LocalFit) -> Equation:
    limit = fit.optimiser.limit
    assert limit is not None
    return _mean_loss(
        "limit_risk", fit.optimiser.objective.rows_at(limit.v), limit.risk, scored=_short_of(fit, limit)
    )


def null_risk(fit: LocalFit) -> Equation:
    v = fit.optimiser.settled(fit.solution)[:, None]
    null = fit.optimiser.geometry.null_directions
    scored = 2 * (v - null @ (null.T @ v))
    return _mean_loss("null_risk", fit.optimiser.null_rows, fit.optimiser.null_risk, scored=scored)


def erm_cond_var(fit: LocalFit) -> Equation:
    """Plain ERM's V. A row adds r^2 to it directly, and 2 * (Sv)' J^-1 x * e by moving plain ERM's weights."""
    erm = fit.erm
    assert erm.model is not None and isinstance(erm.bread, Bread)
    settled = LocalFit(fit.optimiser, replace(erm.solution, v=fit.optimiser.settled(erm.solution)))
    direction = erm.bread.inverse(erm.model.curvature, erm.solution.lam) @ settled.penalty_gradients
    squares = settled.squared_surprises
    along = fit.optimiser.objective.scores_along(erm.solution.v, direction)
    balance = erm.model.gradient(erm.solution.v) @ direction  # under a penalty, x * e has a mean

    def values(evaluate: Evaluate) -> Matrix:
        return squares(evaluate) + 2 * evaluate(along) + balance[:, None] * evaluate(Batch.units)

    equation = mean_of(
        "erm_cond_var", values, fit.objective.geometry.cond_var(settled.solution.v), scored=2 * direction
    )
    return with_completion(equation, fit.objective, settled.solution.v)


def _mean_loss(
    name: str, rows: RowLoss, mean: float, gradient: Vector | None = None, scored: Matrix | None = None
) -> Equation:
    return replace(
        mean_of(name, lambda evaluate: evaluate(rows).value, mean, gradient, scored=scored), loss=rows
    )


def _short_of(fit: LocalFit, other: Solution) -> Matrix:
    """A row's loss at another solution exceeds that at the fit by about x * e in this direction."""
    return 2 * (fit.optimiser.settled(fit.solution) - fit.optimiser.settled(other))[:, None]


# What a `LamCondition` may name.
STATISTICS = {
    each.__name__: each for each in (cond_var, risk, erm_risk, erm_cond_var, limit_risk, null_risk, variance)
}
