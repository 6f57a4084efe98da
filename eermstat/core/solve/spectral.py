"""The engine for a quadratic risk with one lam, and no penalty or constraint of the user's own.

cvxpy gets the program in the coordinates of `ExactPath`, scaled so that objective, bound and solution are all near 1.
Newton's method on the KKT system then starts from the solver's answer, and the distance that it covers is the polish.
With ``solver="exact"`` the same steps start from lam = 0, and cvxpy is never imported.
"""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.core.objective.goals import Budget, Dual, Goal, Primal
from eermstat.core.objective.quadratic import Quadratic
from eermstat.core.solve.cones import ConeProgram, Cones
from eermstat.core.solve.engine import Candidate, Engine, Proof, Task
from eermstat.core.solve.exact_path import ExactPath, diagonalise
from eermstat.core.solve.solvers import EXACT, SolverReport, or_default, run

LOOSE = 4  # a bound this many times what could bind is cut to that, so that the ball stays near 1


class Spectral(Engine):
    def supports(self, task: Task) -> bool:
        if task.model is None or self.setting.terms:
            return False
        if isinstance(task.goal, Dual):
            return len(task.goal.bound) == 1
        return isinstance(task.goal, Budget) or bool(np.all(task.goal.lam == task.goal.lam[0]))

    def solve(self, task: Task) -> Candidate:
        assert task.model is not None
        path, turn = diagonalise(task.model, self.objective.geometry.opacity)
        if task.solver == EXACT:
            lam, report = _lam(path, task.goal, 0.0), SolverReport()
        else:
            lam, report = _through_cvxpy(path, task.goal, or_default(task.solver))
        v = turn @ path.shrink(lam)
        proof = self.proof(task.model, v, lam)
        return Candidate(v, self.setting.everyone(lam), task.model(v), proof, report, task.model)

    def proof(self, risk: Quadratic, v: Vector, lam: float) -> Proof:
        """The primal at ``lam``, from the risk as it was given. At lam = inf, equalities hold the opaque v at 0."""
        opacity, units = self.objective.geometry.opacity, self.objective.units
        held = np.flatnonzero((opacity > 0) & np.isinf(lam))
        hessian = risk.curvature if np.isinf(lam) else risk.curvature + np.diag(lam * opacity)
        rows = np.zeros((len(held), len(v)))
        rows[np.arange(len(held)), held] = 1.0
        linear = risk.gradient(np.zeros(len(v))) / units.gradient
        program = ConeProgram(
            hessian * (2 / units.curvature), linear, rows, np.zeros(len(held)), Cones(len(held))
        )
        return Proof(program, v / units.predictor, -risk.gradient(v)[held] / units.gradient)


def _lam(path: ExactPath, goal: Goal, start: float) -> float:
    """The goal's multiplier, by Newton steps from ``start``."""
    if isinstance(goal, Primal):
        return float(goal.lam[0])
    if isinstance(goal, Dual):
        return path.lam_for_bound(goal.bound[0], start)
    return path.lam_for_excess(goal.cap - path.floor, start)


class _UnitProgram(NamedTuple):
    """Minimise |a * z - b|^2, alone or subject to |z| <= 1. Each of the three programs has this form."""

    problem: Any
    z: Any
    a: Any
    b: Any
    lock: threading.Lock


@lru_cache(maxsize=32)
def _unit_program(size: int, bounded: bool) -> _UnitProgram:
    """Compiling takes several times as long as solving, so programs are kept, with vectors as parameters."""
    import cvxpy as cp

    z, a, b = cp.Variable(size), cp.Parameter(size), cp.Parameter(size)
    objective = cp.Minimize(cp.sum_squares(cp.multiply(a, z) - b))
    return _UnitProgram(
        cp.Problem(objective, [cp.norm(z) <= 1] if bounded else []), z, a, b, threading.Lock()
    )


def _through_cvxpy(path: ExactPath, goal: Goal, solver: str) -> tuple[float, SolverReport]:
    """lam, polished from the solver's own, and the solver's report."""
    a, b, radius, image = _unit_form(path, goal)
    if not a.any():  # nothing is left to choose, and the program says so
        a, b, image = np.ones(1), np.zeros(1), lambda v: np.zeros(1)
    scale = np.linalg.norm(b) or 1.0
    program = _unit_program(len(a), not isinstance(goal, Primal))
    with program.lock:
        program.a.value, program.b.value = a / scale, b / scale
        report = run(program.problem, solver)
        z = np.nan if program.z.value is None else program.z.value
        price = sum(float(each.dual_value or 0) for each in program.problem.constraints)
    start = price * scale**2 / (2 * radius**2) if radius else 0.0
    lam = _lam(path, goal, 1 / start if start and isinstance(goal, Budget) else start)
    polished = image(path.shrink(lam)[path.opacity > 0])
    return lam, report.witnessed(float(np.linalg.norm(a * z - polished) / scale))


def _unit_form(path: ExactPath, goal: Goal) -> tuple[Vector, Vector, float, Callable[[Vector], Vector]]:
    """a and b of the unit program; the radius of the goal's ball; and the map from the opaque v to a * z."""
    opaque = path.opacity > 0
    c, root = path.erm[opaque], np.sqrt(path.opacity[opaque])
    if isinstance(goal, Dual):  # z = sqrt(s) * v / radius
        radius = np.sqrt(min(goal.bound[0], LOOSE * path.cond_var(0.0)))
        return radius / root, c, radius, lambda v: v
    if isinstance(goal, Budget):  # z = (c - v) / radius
        radius = np.sqrt(np.clip(goal.cap - path.floor, 0, LOOSE * c @ c))
        return radius * root, c * root, radius, lambda v: root * (c - v)
    stretch = np.sqrt(1 + path.stiffness(goal.lam[0])[opaque])  # z = v * sqrt(1 + lam * s) / |b|
    return np.full(len(c), np.linalg.norm(c / stretch)), c / stretch, 0.0, lambda v: v * stretch
