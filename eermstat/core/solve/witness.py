"""The small programs through which cvxpy witnesses a closed form.

Compiling takes many times as long as solving, so each program is kept, with vectors as its parameters.
"""

import threading
from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from eermstat.core.data.columns import Index, Vector
from eermstat.core.solve.solvers import DEFAULT, SolverReport, run


class Answer(NamedTuple):
    z: Vector  # NaN if the solver gave none
    multiplier: float  # of the constraint, where it is a ball
    report: SolverReport


def least_squares(a: Vector, b: Vector, in_ball: bool, solver: str) -> Answer:
    """Minimise |a * z - b|^2, alone or subject to |z| <= 1."""
    return _kept("ball" if in_ball else "free", len(a)).solve(np.concatenate([a, b]), solver)


def nearest_in_cone(c: Vector, a: Vector, b: Vector, solver: str) -> Answer:
    """Minimise |z - c|^2 subject to |a * z| <= b'z."""
    program = _kept("cone", len(a))
    values = np.concatenate([a, b, c])
    return program.compiled.solve(values) if solver == DEFAULT else program.solve(values, solver)


@lru_cache(maxsize=48)
def _kept(kind: str, size: int) -> "KeptProgram":
    import cvxpy as cp

    z = cp.Variable(size)
    parameters = [cp.Parameter(size) for _ in range(3 if kind == "cone" else 2)]
    if kind == "cone":
        a, b, c = parameters
        problem = cp.Problem(cp.Minimize(cp.sum_squares(z) - 2 * c @ z), [cp.SOC(b @ z, cp.multiply(a, z))])
    else:
        a, b = parameters
        objective = cp.Minimize(cp.sum_squares(cp.multiply(a, z) - b))
        problem = cp.Problem(objective, [cp.norm(z) <= 1] if kind == "ball" else [])
    return KeptProgram(problem, z, parameters, kind == "ball", threading.Lock())


@dataclass(frozen=True)
class KeptProgram:
    """A cvxpy problem holds its parameters' values, so threads take turns with it."""

    problem: Any
    z: Any
    parameters: list[Any]
    is_ball: bool
    lock: threading.Lock

    def solve(self, values: Vector, solver: str) -> Answer:
        """``values`` are those of all parameters, in order."""
        with self.lock:
            self._assign(values)
            report = run(self.problem, solver)
            z = np.full(self.z.size, np.nan) if self.z.value is None else self.z.value
            multiplier = float(self.problem.constraints[0].dual_value or 0) if self.is_ball else 0.0
        return Answer(z, multiplier, report)

    @cached_property
    def compiled(self) -> "CompiledCone":
        """Each number of the conic form is a multiple of one parameter, so two compilations show which."""
        count = len(self.parameters) * self.z.size
        found = []
        with self.lock:
            for values in np.ones(count), 1.0 + np.arange(count):
                self._assign(values)
                found.append(self.problem.get_problem_data(DEFAULT, solver_opts={})[0])
        ones, places = (np.concatenate([data["c"], data["A"].data]) for data in found)
        return CompiledCone(found[0], ones, np.rint(places / ones).astype(int) - 1)

    def _assign(self, values: Vector) -> None:
        for parameter, value in zip(self.parameters, np.split(values, len(self.parameters))):
            parameter.value = value


@dataclass(frozen=True)
class CompiledCone:
    """What cvxpy has compiled for its default solver, which gets it with new numbers in a tenth of cvxpy's own time.

    The linear term and then the entries of the constraint's matrix are ``factors * values[places]``.
    """

    data: dict[str, Any]
    factors: Vector
    places: Index

    def solve(self, values: Vector) -> Answer:
        import clarabel

        data = self.data
        size = len(data["c"])
        numbers = self.factors * values[self.places]
        matrix = copy(data["A"])
        matrix.data = numbers[size:]
        settings = clarabel.DefaultSettings()
        settings.verbose = False
        settings.max_threads = 1
        cones = [clarabel.SecondOrderConeT(size + 1)]
        found = clarabel.DefaultSolver(data["P"], numbers[:size], matrix, data["b"], cones, settings).solve()
        status = "optimal" if str(found.status) == "Solved" else str(found.status)
        return Answer(np.array(found.x), np.nan, SolverReport(DEFAULT, status, found.iterations))
