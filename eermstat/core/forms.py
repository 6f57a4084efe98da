"""The ways to choose a point of the path. Each gives a convex program, and the equation that decides its lam."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eermstat.core.columns import Matrix, Vector
from eermstat.core.goals import Budget, Dual, Goal, Primal
from eermstat.core.path import best_lam
from eermstat.core.problem import Problem
from eermstat.core.solution import Solution


@dataclass(frozen=True)
class Equation:
    """How the data decide lam, to first order: these coefficients, times the change in each quantity, sum to zero.

    There is one equation for each column of ``moves``, which says whose lam moves with it. ``cond_var`` and
    ``erm_cond_var`` have a row for each equation and a column for each user.
    """

    moves: Matrix
    cond_var: Matrix
    erm_cond_var: Any = 0.0
    lam: float = 0.0
    risk: float = 0.0
    erm_risk: float = 0.0
    limit_risk: float = 0.0


class Form:
    # Whether the equation holds only when the bound clearly binds. A bound that binds by chance pins the size of
    # the weights, which would make noise look significant. The other forms shrink noise in proportion.
    guarded = False
    needs_erm = True  # to state its goal

    def goal(self, problem: Problem) -> Goal:
        raise NotImplementedError

    def equation(self, problem: Problem, solution: Solution) -> Equation | None:
        """For a solution with a positive, finite lam. None where the data have no say in it."""
        return None


@dataclass(frozen=True)
class Lam(Form):
    lam: Vector
    needs_erm = False

    def goal(self, problem: Problem) -> Goal:
        return Primal(self.lam if self.lam.min() < 1e100 else problem.setting.everyone(np.inf))


@dataclass(frozen=True)
class Eta(Form):
    eta: Vector
    guarded = True
    needs_erm = False

    def goal(self, problem: Problem) -> Goal:
        return _bounded(problem, self.eta)

    def equation(self, problem: Problem, solution: Solution) -> Equation:
        moves = np.eye(len(self.eta))[:, solution.lam > 0]
        return Equation(moves, moves.T)


@dataclass(frozen=True)
class Explainability(Form):
    nats: Vector

    def goal(self, problem: Problem) -> Goal:
        cond_var = problem.require_erm().cond_var
        if not (self.nats * (cond_var > 0)).any():
            return Primal(problem.setting.everyone(0.0))
        return _bounded(problem, np.log(np.where(cond_var > 0, cond_var, np.inf)) / 2 - self.nats)

    def equation(self, problem: Problem, solution: Solution) -> Equation:
        moves = np.eye(len(self.nats))[:, solution.lam > 0]
        return Equation(moves, moves.T, erm_cond_var=-moves.T * np.exp(-2 * self.nats))


def _bounded(problem: Problem, eta: Vector) -> Dual:
    """A bound more than 100 nats below the problem's scale is zero, and one as far above it is none."""
    nats = eta - np.log(problem.units.predictor)
    return Dual(np.select([nats < -100, nats > 100], [0.0, np.inf], np.exp(2 * np.clip(eta, -350, 350))))


@dataclass(frozen=True)
class RiskBudget(Form):
    share: float

    def goal(self, problem: Problem) -> Goal:
        erm = problem.require_erm()
        perfect = abs(erm.cost) <= (0 if problem.has_closed_form else 1e-11 * problem.units.risk)
        if self.share == 0 or perfect or not erm.cond_var.any():
            return Primal(problem.setting.everyone(0.0))
        if np.isinf(self.share):
            return Primal(problem.setting.everyone(np.inf))
        return Budget(erm.cost + self.share * abs(erm.cost))

    def equation(self, problem: Problem, solution: Solution) -> Equation:
        users = len(solution.lam)
        return Equation(np.ones((users, 1)), np.zeros((1, users)), risk=1.0, erm_risk=-1 - self.share)


class BestEStar(Form):
    def goal(self, problem: Problem) -> Goal:
        erm = problem.require_erm()
        limit = problem.limit or problem.solve(Primal(problem.setting.everyone(np.inf)))
        span = limit.cost - erm.cost
        if span <= 1e-14 * problem.units.risk or not erm.cond_var.any():
            return Primal(problem.setting.everyone(0.0))
        visited = [erm]

        def point(lam: float) -> tuple[float, float]:
            visited.append(problem.solve(Primal(problem.setting.everyone(lam)), near=visited.pop()))
            return visited[-1].cost - erm.cost, visited[-1].cond_var.sum()

        return Primal(problem.setting.everyone(best_lam(point, span, erm.cond_var.sum())))

    def equation(self, problem: Problem, solution: Solution) -> Equation:
        """The logarithmic derivative of lam * (Linf - L0) * (V0 - V)^2 = V0 * (Linf - L)^2."""
        erm, limit = problem.require_erm(), problem.limit
        assert limit is not None
        start, ones = erm.cond_var.sum(), np.ones((1, len(solution.lam)))
        fall, span, rest = start - solution.cond_var.sum(), limit.cost - erm.cost, limit.cost - solution.cost
        return Equation(
            ones.T,
            cond_var=-2 / fall * ones,
            erm_cond_var=(2 / fall - 1 / start) * ones,
            lam=1 / solution.lam[0],
            risk=2 / rest,
            erm_risk=-1 / span,
            limit_risk=1 / span - 2 / rest,
        )
