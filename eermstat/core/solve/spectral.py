"""The engine for a quadratic risk with one lam, and no penalty or constraint of the user's own.

cvxpy gets the program in the coordinates of `ExactPath`, scaled so that objective, bound and solution are all near 1.
Newton's method on the KKT system then starts from the solver's answer, and the distance that it covers is the polish.
With ``solver="exact"`` the same steps start from lam = 0, and cvxpy is never imported.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.core.objective.goals import Budget, Dual, Goal, Primal
from eermstat.core.objective.quadratic import Quadratic
from eermstat.core.solve.cones import Cones
from eermstat.core.solve.engine import Candidate, Engine, LazyProof, Proof, Task
from eermstat.core.solve.exact_path import ExactPath, diagonalise
from eermstat.core.solve.solvers import EXACT, SolverReport, or_default
from eermstat.core.solve.witness import least_squares

LOOSE = 4  # a bound this many times what could bind is cut to that, so that the ball stays near 1


class Spectral(Engine):
    def supports(self, task: Task) -> bool:
        if task.model is None or self.setting.terms:
            return False
        if isinstance(task.goal, Dual):
            return len(task.goal.bound) == 1
        return not isinstance(task.goal, Primal) or len(set(task.goal.lam.tolist())) == 1

    def solve(self, task: Task) -> Candidate:
        assert task.model is not None
        if task.solver == EXACT and isinstance(task.goal, Primal) and not task.goal.lam.any():
            return self._candidate(task.model, task.model.minimum(), 0.0, SolverReport())
        path, turn = diagonalise(task.model, self.objective.geometry.opacity)
        if task.solver == EXACT:
            lam = _lam(path, task.goal, 0.0)
            report = SolverReport()
        else:
            lam, report = _through_cvxpy(path, task.goal, or_default(task.solver))
        return self._candidate(task.model, turn @ path.shrink(lam), lam, report)

    def _candidate(self, risk: Quadratic, v: Vector, lam: float, report: SolverReport) -> Candidate:
        proof = LazyProof(partial(self.proof, risk, v, lam))
        return Candidate(v, self.setting.everyone(lam), risk(v), proof, report, risk)

    def proof(self, risk: Quadratic, v: Vector, lam: float) -> Proof:
        """The primal at ``lam``, from the risk as it was given. At lam = inf, equalities hold the opaque v at 0."""
        opacity = self.objective.geometry.opacity
        units = self.objective.units
        slope = risk.gradient(np.zeros(len(v)))
        if lam < np.inf:
            return Proof.of_minimum(risk.curvature + np.diag(lam * opacity), slope, v, units)
        zeros = np.flatnonzero(opacity)
        free = Proof.of_minimum(risk.curvature, slope, v, units).program
        program = replace(free, A=np.eye(len(v))[zeros], b=np.zeros(len(zeros)), cones=Cones(len(zeros)))
        return Proof(program, v / units.predictor, -risk.gradient(v)[zeros] / units.gradient)


def _lam(path: ExactPath, goal: Goal, start: float) -> float:
    """The goal's multiplier, by Newton steps from ``start``."""
    if isinstance(goal, Primal):
        return float(goal.lam[0])
    if isinstance(goal, Dual):
        return path.lam_for_bound(goal.bound[0], start)
    assert isinstance(goal, Budget)
    return path.lam_for_excess(goal.cap - path.floor, start)


def _through_cvxpy(path: ExactPath, goal: Goal, solver: str) -> tuple[float, SolverReport]:
    """lam, polished from the solver's own, and the solver's report."""
    a, b, radius, image = _unit_form(path, goal)
    if not a.any():  # nothing is left to choose, and the program says so
        a, b, image = np.ones(1), np.zeros(1), lambda v: np.zeros(1)
    scale = np.linalg.norm(b) or 1.0
    z, price, report = least_squares(a / scale, b / scale, not isinstance(goal, Primal), solver)
    start = price * scale**2 / (2 * radius**2) if radius else 0.0
    lam = _lam(path, goal, 1 / start if start and isinstance(goal, Budget) else start)
    polished = image(path.shrink(lam)[path.opacity > 0])
    return lam, report.witnessed(float(np.linalg.norm(a * z - polished) / scale))


def _unit_form(path: ExactPath, goal: Goal) -> tuple[Vector, Vector, float, Callable[[Vector], Vector]]:
    """a and b of `least_squares`; the radius of the goal's ball; and the map from the opaque v to a * z."""
    opaque = path.opacity > 0
    c = path.erm[opaque]
    root = np.sqrt(path.opacity[opaque])
    if isinstance(goal, Dual):  # z = sqrt(s) * v / radius
        radius = np.sqrt(min(goal.bound[0], LOOSE * path.cond_var(0.0)))
        return radius / root, c, radius, lambda v: v
    if isinstance(goal, Budget):  # z = (c - v) / radius
        radius = np.sqrt(np.clip(goal.cap - path.floor, 0, LOOSE * c @ c))
        return radius * root, c * root, radius, lambda v: root * (c - v)
    assert isinstance(goal, Primal)
    scale = np.sqrt(1 + path.stiffness(goal.lam[0])[opaque])  # z = v * sqrt(1 + lam * s) / |b|
    return np.full(len(c), np.linalg.norm(c / scale)), c / scale, 0.0, lambda v: v * scale
