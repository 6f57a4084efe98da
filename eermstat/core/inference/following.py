"""The estimating equations of a fit that follows the signal without flattening.

With p a row's prediction less the null model's, and x° its features likewise, the weights solve

    mean of  x * e - lam * (x~ * r - kappa * x° * p)  =  0,    with kappa = V / T estimated too.

Allowing for kappa takes out the part of the second term that would only change the predictions' scale. With
m = Mv / T that is the projection P = I - v m', and the Jacobian is

    G + lam * P'(S - kappa * M) P  +  lam * (g m' - m g'),    with g = (S - kappa * M) v.

The symmetric part is the bread, from which leverages come too. The rest is an equation of its own, `tilt`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from eermstat.core.data.columns import Columns, Index, Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.core.data.user_columns import UserColumns
from eermstat.core.geometry.canonical import Geometry
from eermstat.core.geometry.maps import with_constant
from eermstat.core.inference.stack import CONSTANT, Equation, Evaluate, Loading, by_output
from eermstat.core.objective.quadratic import Quadratic
from eermstat.core.objective.risks import Coupling, Objective, RowLoss
from eermstat.core.solve.certificate import Solution
from eermstat.core.solve.following.certificate import FollowingSolution

CLEAR_OF_CHANCE = 10  # a signal_r2 of this many times what noise would give has a direction of its own
TURNS = 0.2  # lam * signal_r2, beside the risk's curvature, from which the signal decides the fit's direction
NO_PART = 1e-9  # of a column in a unit prediction: a smaller one is rounding


@dataclass(frozen=True)
class RatioTerms:
    """What the ratio V / T adds to the paper's equations, at one solution."""

    geometry: Geometry
    solution: FollowingSolution

    @classmethod
    def of(cls, geometry: Geometry, solution: Solution) -> "RatioTerms | None":
        """None for a solution of the paper's programs, or one that the two paths share."""
        return cls(geometry, solution) if isinstance(solution, FollowingSolution) else None

    @cached_property
    def share(self) -> float:
        """kappa."""
        return self.solution.ratio(self.solution.v)

    @property
    def rewards(self) -> Vector:
        """lam * kappa, for each user."""
        return self.share * self.solution.lam

    @cached_property
    def effect(self) -> Vector:
        """v without the directions that change neither V nor T."""
        turn, idle, *_ = self.solution.ratio.axes
        return turn[:, idle:] @ (self.solution.v @ turn[:, idle:])

    @cached_property
    def normal(self) -> Vector:
        """m."""
        gradient = self.solution.ratio.total @ self.effect
        return gradient / (gradient @ self.effect)

    @cached_property
    def gradient(self) -> Vector:
        """lam * g: what the risk's gradient balances, in the place of lam * Sv."""
        return self.solution.lam.mean() * self.solution.ratio.gradient(self.effect) / 2

    def projected(self, matrix: Matrix) -> Matrix:
        """``matrix @ P``."""
        return matrix - (matrix @ self.effect)[..., None] * self.normal

    @cached_property
    def stiffness(self) -> Matrix:
        """P'(S - kappa * M) P."""
        ratio = self.solution.ratio
        return self.projected(self.projected(ratio.unexplained - self.share * ratio.total).T)

    @cached_property
    def net_features(self) -> list[Matrix]:
        """For each user, the coefficients on Z of x°, with a column for each coordinate."""
        geometry = self.geometry
        counted = self.solution.ratio.counted
        directions = np.eye(geometry.size) if counted is None else counted
        return [geometry.past_null(user, directions) for user in geometry.signals]

    @property
    def views(self) -> list[UserColumns]:
        return [user.whole_view for user in self.geometry.signals]

    @cached_property
    def net_predictions(self) -> Callable[[Batch], Matrix]:
        """p, with a row for each user."""
        parts = [(view, each @ self.effect) for view, each in zip(self.views, self.net_features)]
        return lambda batch: np.array([view.dot(batch, coefs) for view, coefs in parts])

    @cached_property
    def predictions(self) -> Callable[[Batch], Columns]:
        """x'v for the `effect`, so that x less this times m is x P. It has a column for each of a row's predictors."""
        coefs = self.geometry.predictor @ self.effect
        return lambda batch: Columns(np.atleast_2d(batch.z.dot(coefs)))

    def chases_noise(self, objective: Objective) -> bool:
        """Whether lam turns the fit towards a signal that is so weak that one row could turn it elsewhere."""
        explained = 1 - self.share
        by_chance = max(user.own_rank / user.count for user in self.geometry.signals)
        force = self.solution.lam.mean() * explained / objective.units.curvature
        return bool(explained < CLEAR_OF_CHANCE * by_chance and force > TURNS)

    def null_leverage(self, at: int, objective: Objective) -> Callable[[Batch, Evaluate], Any]:
        """For a batch: a case's leverage in the regression on the null model that makes p."""
        geometry = self.geometry
        user = geometry.signals[at]
        span = user.null
        index = with_constant(span.columns)
        width = len(geometry.layout.centre)
        hat = span.in_design(span.coefs, width)[index] / np.sqrt(objective.sample.weight)
        view = user.whole_view
        projection = objective.sample.projection
        owner = at if view is user.view else None

        def read(batch: Batch, evaluate: Evaluate) -> Any:
            own = batch.each_weight * evaluate(view).take(index).lengths(hat)
            return own + projection.user_leverage(owner, batch)

        return read

    def weights(
        self,
        paper: Equation,
        objective: Objective,
        rows: RowLoss,
        model: Quadratic,
        coupling: Coupling | None,
    ) -> Equation:
        """The equation of the weights, from the ``paper``'s, whose first loadings are the features.

        All of psi is projected, and the part of x * e that this removes is then put back.
        """
        geometry = self.geometry
        effect = self.effect
        predictions = self.net_predictions
        rewards = self.rewards
        merged = [view.is_ordinary for view in self.views]
        loadings = []
        for net, view in zip(self.net_features, self.views):
            # In an ordinary view x° is x less a few columns, so most of it can share the paper's loadings.
            own = net - geometry.predictor if view.is_ordinary else net
            loadings += by_output(self.used(own), own, view)
        along = self.predictions
        balance = model.gradient(self.solution.v) @ effect / 2  # under a penalty, x * e has a mean
        papers = paper.multipliers

        def multipliers(evaluate: Evaluate) -> list[Vector]:
            rewarded = [np.atleast_2d(reward * p) for reward, p in zip(rewards, evaluate(predictions))]
            theirs = list(papers(evaluate))
            for of_user, is_merged in zip(rewarded, merged):
                for output, row in enumerate(of_user if is_merged else ()):
                    theirs[output] = theirs[output] + row
            scale = (evaluate(rows).score * evaluate(along).dense).sum(axis=0)
            scale += balance * evaluate(Batch.units) + (
                effect @ evaluate(coupling.added) if coupling else 0.0
            )
            return [scale, *(row for of_user in rewarded for row in of_user), *theirs]

        projected = [
            each._replace(matrix=self.projected(each.matrix)) for each in (*loadings, *paper.loadings)
        ]
        jacobian = {name: self.projected(each.T).T for name, each in paper.jacobian.items()}
        jacobian["tilt"] = np.array([self.gradient, -self.normal]).T * self._units(objective)
        return replace(
            paper,
            jacobian=jacobian,
            loadings=[Loading(CONSTANT, self.normal[None]), *projected],
            multipliers=multipliers,
            unseen=None if paper.unseen is None else self.projected(paper.unseen.T).T,
        )

    def tilt(self, objective: Objective) -> Equation:
        """Its parameters are m'dv and lam * g'dv. No row enters it."""
        slopes = np.array([self.normal, self.gradient]) / self._units(objective)[:, None]
        return Equation("tilt", 2, {"tilt": np.eye(2), "weights": -slopes})

    def _units(self, objective: Objective) -> Vector:
        """Of the two parameters of `tilt`."""
        return np.array([1.0, objective.units.curvature / (self.normal @ self.normal)])

    def used(self, coefs: Matrix) -> Index:
        """The features on which ``coefs`` has more than rounding. Factors are taken all or not at all."""
        layout = self.geometry.layout
        columns = layout.features
        vectors = self.geometry.factor[:, columns].T
        sizes = np.sqrt(np.vecdot(vectors, vectors))
        is_used = sizes * np.abs(coefs[columns]).reshape(len(columns), -1).max(axis=1) > NO_PART
        is_level = columns >= layout.dense
        return columns[is_used | (is_level & is_used[is_level].any())]
