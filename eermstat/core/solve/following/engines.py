"""The engines of the path that follows without flattening."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.core.objective.goals import Goal
from eermstat.core.solve.engine import Candidate, Engine, Task
from eermstat.core.solve.engines import Engines
from eermstat.core.solve.following.closed_form import ClosedForm
from eermstat.core.solve.following.gauss_newton import RUNS_AWAY, GaussNewton, Runaway
from eermstat.core.solve.following.ratio import VarianceRatio
from eermstat.core.solve.separation import Escape
from eermstat.errors import SolverError

if TYPE_CHECKING:
    from eermstat.core.solve.conic.engine import Conic

REWARDED = 1e-3  # a direction of no risk with this much of the predictions' variance raises T for nothing


@dataclass(frozen=True)
class FollowingEngines(Engines):
    ratio: VarianceRatio
    paper: Engines  # those of the paper's programs, on the same objective

    def solve(self, task: Task) -> Candidate:
        """The optimum of a quadratic model can lie where the model is poor, so that Newton's steps go round.

        The ratio is then modelled first, which leaves convex programs in the true risk.
        """
        try:
            return super().solve(task)
        except SolverError:
            if not self.newton.supports(task):
                raise
            return GaussNewton(self.setting, self.objective, self.ratio, self.paper.solve).solve(task)

    def _inner(self) -> Iterator[Engine]:
        yield ClosedForm(self.setting, self.objective, self.ratio, self.paper.solve)
        yield GaussNewton(self.setting, self.objective, self.ratio, self.paper.solve)

    @cached_property
    def conic(self) -> "Conic":
        return self.paper.conic

    def _escape(self, goal: Goal, found: Candidate, step: Vector) -> Escape | None:
        limit = super()._escape(goal, found, step)
        if limit is not None and np.abs(self.ratio.total @ limit.separating).max() > REWARDED:
            raise Runaway(RUNS_AWAY)
        return limit
