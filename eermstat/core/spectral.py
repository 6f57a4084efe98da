"""The engine for a quadratic risk with one user and no penalty or constraint of the user's own.

cvxpy gets the program in canonical coordinates, scaled so that objective, bound and solution are all near 1.
Newton's method on the KKT system then takes its multiplier to rounding level. ``solver="exact"`` starts the same
steps from lam = 0.
"""

import threading
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from eermstat.core.columns import Vector
from eermstat.core.goals import Budget, Dual, Goal, Primal
from eermstat.core.kkt import certify
from eermstat.core.path import Canonical
from eermstat.core.quadratic import Quadratic, Units
from eermstat.core.solution import Solution
from eermstat.core.solvers import EXACT, run


def solve(risk: Quadratic, opacity: Vector, goal: Goal, units: Units, solver: str) -> Solution:
    path, turn = risk.diagonalise(opacity)
    start, account = (0.0, {}) if solver == EXACT else ask_cvxpy(path, goal, solver)
    match goal:
        case Primal():
            lam = float(goal.lam[0])
        case Dual():
            lam = path.lam_for_bound(goal.bound[0], start)
        case Budget():
            lam = path.lam_for_excess(goal.cap - path.floor, start)
    v = turn @ path.shrink(lam)
    kkt = replace(certify(risk, opacity, goal, v, lam, units), **account)
    return Solution(v, np.array([lam]), risk(v), np.array([opacity @ np.square(v)]), kkt, risk)


@dataclass(frozen=True)
class _Program:
    """Minimise |a * z - b|^2, alone or subject to |z| <= 1. Each of the three programs has this form."""

    problem: Any
    a: Any
    b: Any
    lock: threading.Lock


@lru_cache(maxsize=32)
def _program(size: int, bounded: bool) -> _Program:
    """Compiling takes several times as long as solving, so programs are kept, with vectors as parameters."""
    import cvxpy as cp

    z, a, b = cp.Variable(size), cp.Parameter(size), cp.Parameter(size)
    objective = cp.Minimize(cp.sum_squares(cp.multiply(a, z) - b))
    return _Program(cp.Problem(objective, [cp.norm(z) <= 1] if bounded else []), a, b, threading.Lock())


def ask_cvxpy(path: Canonical, goal: Goal, solver: str) -> tuple[float, dict[str, Any]]:
    """The solver's own lam, and its account."""
    opaque = path.opacity > 0
    c, root = path.erm[opaque], np.sqrt(path.opacity[opaque])
    match goal:
        case Primal():  # z = v * sqrt(1 + lam * s) / |b|
            b = c / np.sqrt(1 + path.stiffness(goal.lam[0])[opaque])
            a = np.full(len(c), np.linalg.norm(b))
        case Dual():  # z = sqrt(s) * v / radius
            radius = np.sqrt(min(goal.bound[0], 4 * path.cond_var(0.0)))
            a, b = radius / root, c
        case Budget():  # z = (c - v) / radius
            radius = np.sqrt(np.clip(goal.cap - path.floor, 0, 4 * c @ c))
            a, b = radius * root, c * root
    if not a.any():  # nothing is left to choose, and the program says so
        a, b = np.ones(1), np.zeros(1)
    scale = np.linalg.norm(b) or 1.0
    program = _program(len(a), not isinstance(goal, Primal))
    with program.lock:
        program.a.value, program.b.value = a / scale, b / scale
        account = run(program.problem, solver)
        duals = [each.dual_value for each in program.problem.constraints]
    if not duals or not duals[0] or not radius:
        return 0.0, account
    multiplier = float(duals[0]) * scale**2 / (2 * radius**2)
    return (multiplier if isinstance(goal, Dual) else 1 / multiplier), account
