"""The small programs through which cvxpy witnesses a closed form.

Compiling takes several times as long as solving, so each program is kept, with vectors as its parameters.
"""

import threading
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.core.solve.solvers import SolverReport, run


class _Kept(NamedTuple):
    problem: Any
    z: Any
    parameters: list[Any]
    lock: threading.Lock


@lru_cache(maxsize=48)
def _program(kind: str, size: int) -> _Kept:
    import cvxpy as cp

    z = cp.Variable(size)
    a, b, c = (cp.Parameter(size) for _ in range(3))
    if kind == "cone":
        problem = cp.Problem(cp.Minimize(cp.sum_squares(z) - 2 * c @ z), [cp.SOC(b @ z, cp.multiply(a, z))])
        return _Kept(problem, z, [a, b, c], threading.Lock())
    objective = cp.Minimize(cp.sum_squares(cp.multiply(a, z) - b))
    return _Kept(
        cp.Problem(objective, [cp.norm(z) <= 1] if kind == "ball" else []), z, [a, b], threading.Lock()
    )


def _solve(kind: str, values: list[Vector], solver: str) -> tuple[Vector, float, SolverReport]:
    """z, which is NaN if the solver gave none; the ball's multiplier; and the solver's report."""
    program = _program(kind, len(values[0]))
    with program.lock:
        for parameter, value in zip(program.parameters, values):
            parameter.value = value
        report = run(program.problem, solver)
        z = np.full(len(values[0]), np.nan) if program.z.value is None else program.z.value
        price = float(program.problem.constraints[0].dual_value or 0) if kind == "ball" else 0.0
    return z, price, report


def least_squares(a: Vector, b: Vector, in_ball: bool, solver: str) -> tuple[Vector, float, SolverReport]:
    """Minimise |a * z - b|^2, alone or subject to |z| <= 1. Returns z, the multiplier and the solver's report."""
    return _solve("ball" if in_ball else "free", [a, b], solver)


def nearest_in_cone(c: Vector, a: Vector, b: Vector, solver: str) -> tuple[Vector, SolverReport]:
    """Minimise |z - c|^2 subject to |a * z| <= b'z."""
    z, _, report = _solve("cone", [a, b, c], solver)
    return z, report
