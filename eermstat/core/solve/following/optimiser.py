"""The way into the path that follows without flattening."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.core.data.moments import Moments
from eermstat.core.data.sample import Sample
from eermstat.core.objective.goals import Budget, Goal, Primal, RatioBound
from eermstat.core.solve.certificate import Solution
from eermstat.core.solve.engine import Candidate
from eermstat.core.solve.engines import Engines
from eermstat.core.solve.following.certificate import FollowingSolution, certify_following
from eermstat.core.solve.following.engines import FollowingEngines
from eermstat.core.solve.following.gauss_newton import Runaway
from eermstat.core.solve.following.ratio import VarianceRatio
from eermstat.core.solve.optimiser import Optimiser
from eermstat.core.solve.solvers import EXACT

NO_RATE = 1e-12  # a direction that is this near the best one is as good


@dataclass(frozen=True)
class FollowingOptimiser(Optimiser):
    """Its goals have V / T in the place of V. Plain ERM, the null model and `limit` are those of the paper's path.

    Where the classes are completely separated, only shrinking keeps the weights finite, so the path is the paper's.
    """

    emphasis: Vector | None = None  # each user's share of lam, if they differ

    @classmethod
    def beside(cls, paper: Optimiser) -> "FollowingOptimiser":
        """It shares the fits that ``paper`` has made, and will make. Infinite weights stay so along this path."""
        paper = paper.on_finite_rows
        found = cls(paper.setting, paper.moments, paper.objective, paper.solver)
        vars(found)["paper"] = paper
        return found

    @cached_property
    def paper(self) -> Optimiser:
        return Optimiser(self.setting, self.moments, self.objective, self.solver)

    def on(self, sample: Sample, moments: Moments | None = None) -> "FollowingOptimiser":
        return self.beside(super().on(sample, moments))

    @cached_property
    def erm(self) -> Solution | None:
        return self.paper.erm

    @cached_property
    def limit(self) -> Solution | None:
        return self.paper.limit

    @cached_property
    def null(self) -> Optimiser:
        return self.paper.null

    @cached_property
    def _known_null(self) -> tuple[Vector, float] | None:
        return self.paper._known_null

    @cached_property
    def engines(self) -> Engines:
        if self.erm is None:
            return self.paper.engines
        return FollowingEngines(self.setting, self.objective, self.solver, self.ratio, self.paper.engines)

    @property
    def calibrated(self) -> bool:
        return self.erm is not None

    @cached_property
    def ratio(self) -> VarianceRatio:
        emphasis = self.setting.everyone(1.0) if self.emphasis is None else self.emphasis
        return VarianceRatio.of(self.geometry, emphasis, self.estimate(self.require_erm()).infinite)

    @property
    def rates(self) -> Vector:
        """Here lam acts on how much more opaque a direction is than the best one."""
        if self.erm is None:
            return super().rates
        rates = np.append(super().rates, self.ratio(self.erm.v)) - self.ratio.lowest
        return rates[rates > NO_RATE]

    def solve(self, goal: Goal, near: Solution | None = None, solver: str = EXACT) -> Solution:
        if (isinstance(goal, Primal) and not goal.lam.any()) or self.erm is None:
            return self.paper.solve(goal, near, solver)
        if isinstance(goal, Primal) and self.emphasis is None and (goal.lam != goal.lam[0]).any():
            return replace(self, emphasis=goal.lam / goal.lam.mean()).solve(goal, near, solver)
        try:
            return super().solve(goal, near or self.erm, solver)
        except Runaway:
            if not isinstance(goal, Budget):
                raise
            # As under complete separation, only flattening gives a fit.
            return self.paper.solve(goal, None, solver)

    def _starts_from(self, near: Solution) -> bool:
        """Infinite weights that V does not count stay infinite along this path."""
        infinite = self.estimate(near).infinite
        return super()._starts_from(near) or bool(np.all(self.geometry.cond_var(infinite) < NO_RATE))

    def is_calibrated(self, solution: Solution) -> bool:
        is_shared = not solution.lam.any() or bool(np.isinf(solution.lam).all())
        return self.calibrated and (is_shared or isinstance(solution, FollowingSolution))

    def pose(self, risk: Any, goal: Goal) -> tuple[Any, list[Any]]:
        """The cone program that the goal's solution solves: with its kappa, and with the user's guess held fixed."""
        solution = self.solve(goal)
        if not self.is_calibrated(solution):
            return super().pose(risk, goal)
        ratio = self.ratio
        v = solution.v
        if not (solution.lam.any() or isinstance(goal, RatioBound)) or not ratio.variance(v):
            return super().pose(risk, Primal(solution.lam))
        share = goal.unexplained if isinstance(goal, RatioBound) else ratio(v)
        return self.engines.conic.expressions.pose_cone(risk, ratio.emphasis, ratio.cone(v, share)), []

    def _certified(self, goal: Goal, found: Candidate) -> Solution:
        return certify_following(self.setting, self.objective, self.ratio, goal, found)
