"""Solve any cvxpy problem with a certificate: compile it, scale it, solve, polish, and hand the answer back."""

import warnings
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from eermstat.core.columns import Index, Matrix, Vector
from eermstat.core.cones import ConeProgram, Cones
from eermstat.core.kkt import KKT, TOLERANCE
from eermstat.core.scaling import equilibrate
from eermstat.core.solvers import run
from eermstat.errors import EERMError, InfeasibleError, SolverError

# Whether to tighten the solver's tolerances, what to multiply the objective by, and the residual at which to stop.
# Nearly always the first answer polishes to rounding level. Where penalties differ by many orders of magnitude,
# no one scale suits the solver, but another often does.
_ATTEMPTS = [(False, 1.0, 3e-11), *((True, boost, TOLERANCE) for boost in (1.0, 1e3, 1e-3, 1e6))]


@dataclass(frozen=True)
class Compiled:
    """A cvxpy problem beside its scaled conic form."""

    problem: cp.Problem
    program: ConeProgram
    anchors: Index  # where the canonical coordinates lie among the variables
    to_multipliers: Any
    to_variables: Vector
    chain: Any
    inverse_data: Any

    def solve(self, solver: str) -> tuple[KKT, Vector, Vector]:
        """The certificate, and the point that it is for. The problem's values and dual values are set too."""
        found, failures = [], []
        for strict, boost, enough in _ATTEMPTS:
            try:
                found.append(self._attempt(solver, strict, boost))
            except SolverError as error:
                failures.append(error)
            if any(kkt.worst < enough for kkt, _, _ in found):
                break
        if not found:
            raise failures[0]
        kkt, x, z = min(found, key=lambda each: each[0].worst)
        answer = SimpleNamespace(x=self.to_variables * x, z=self.to_multipliers @ z, status="Solved")
        answer.obj_val = answer.solve_time = answer.iterations = 0
        self.problem.unpack_results(answer, self.chain, self.inverse_data)
        return kkt, x, z

    def _attempt(self, solver: str, strict: bool, boost: float) -> tuple[KKT, Vector, Vector]:
        # A mean over many rows has tiny multipliers, which the solver's absolute tolerances would swamp.
        x, z, account = _ask(self.program, solver, strict, boost * max(1.0, len(self.program.b) / 100))
        x, z = self.program.polish(x, z)
        return replace(self.program.certify(x, z), **account), x, z

    def flat(self, x: Vector, z: Vector, coordinates: Index) -> Matrix:
        return self.program.flat(x, z, self.anchors[coordinates])


def compile_problem(problem: cp.Problem, anchor: cp.Variable, unit: float | None) -> Compiled:
    """``anchor`` is the variable whose values are near 1, and ``unit`` the typical size of the objective."""
    if not problem.is_dcp() or problem.is_mixed_integer():
        raise EERMError(
            "the problem is not convex by cvxpy's rules, so the KKT conditions would prove nothing."
        )
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*(too many subexpressions|not DPP)")
            data, chain, inverse_data = problem.get_problem_data(cp.CLARABEL, ignore_dpp=True, solver_opts={})
    except ValueError as error:
        raise EERMError(f"cvxpy cannot compile the penalty or the constraints: {error}") from error
    dims, count = data["dims"], len(data["c"])
    if dims.psd or getattr(dims, "pnd", None):
        raise EERMError("semidefinite and n-dimensional power cones cannot be certified; use other atoms.")
    cones = Cones(dims.zero, dims.nonneg, tuple(dims.soc), dims.exp, tuple(dims.p3d))
    P = sparse.csr_array(data.get("P", (count, count)), dtype=float)
    raw = ConeProgram(P, data["c"], sparse.csr_array(data["A"]), np.atleast_1d(data["b"]), cones)
    start = data["param_prob"].var_id_to_col.get(anchor.id)
    anchors = np.arange(0) if start is None else start + np.arange(anchor.size)
    program, to_multipliers, to_variables = equilibrate(raw, anchors, unit)
    return Compiled(problem, program, anchors, to_multipliers, to_variables, chain, inverse_data)


def _ask(
    program: ConeProgram, solver: str, strict: bool, boost: float
) -> tuple[Vector, Vector, dict[str, Any]]:
    """Pose the scaled program to cvxpy, which can pass it to any solver, with its objective times ``boost``."""
    cones, x = program.cones, cp.Variable(len(program.q))

    def slack(rows: Any) -> Any:
        return program.b[rows] - program.A[rows] @ x

    constraints: list[Any] = []
    if cones.zero:
        constraints.append(-slack(slice(cones.zero)) == 0)
    if cones.nonneg:
        constraints.append(slack(cones.orthant) >= 0)
    for ball in cones.balls():
        constraints.append(cp.SOC(slack([ball.start])[0], slack(slice(ball.start + 1, ball.stop))))
    triples = np.arange(len(program.b))[cones.triples].reshape(-1, 3)
    if cones.exp:
        constraints.append(cp.ExpCone(*map(slack, triples[: cones.exp].T)))
    if cones.power:
        first, second, third = map(slack, triples[cones.exp :].T)
        constraints.append(cp.PowCone3D(first, second, third, np.array(cones.power)))
    objective = program.q @ x
    if program.P.nnz:
        objective += cp.quad_form(x, program.P, assume_PSD=True) / 2
    account = run(cp.Problem(cp.Minimize(boost * objective), constraints), solver, strict)
    if x.value is None:
        # A very steep objective can pass for infeasibility, so the constraints are asked about alone.
        if run(cp.Problem(cp.Minimize(0), constraints), solver)["status"].startswith(cp.INFEASIBLE):
            raise InfeasibleError("no weights satisfy all of the constraints. Drop or relax one of them.")
        raise SolverError(f"{solver} found no optimum: the penalty is unbounded below, or extremely large.")
    duals = [np.zeros(0)]
    for constraint in constraints:
        parts = [np.ravel(part.value) for part in constraint.dual_variables]
        duals.append(
            np.concatenate(parts) if isinstance(constraint, cp.SOC) else np.column_stack(parts).ravel()
        )
    return np.asarray(x.value), np.concatenate(duals) / boost, account
