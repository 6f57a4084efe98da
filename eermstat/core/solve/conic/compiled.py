"""Any cvxpy problem in, and the proof of its optimum out.

The problem is compiled to conic form and scaled. The solver gets that scaled program, its answer is polished, and the
result is handed back to the problem's own variables and constraints.
"""

from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.objective.own_penalties import refuse_perspective
from eermstat.core.solve.certificate import TOLERANCE
from eermstat.core.solve.cones import ConeProgram, Cones
from eermstat.core.solve.conic.cvxpy_internals import Compilation
from eermstat.core.solve.conic.scaling import equilibrate
from eermstat.core.solve.engine import Proof, Stalled
from eermstat.core.solve.solvers import ACCURACY, SolverReport, run
from eermstat.errors import EERMError, InfeasibleError, SolverError

POLISHED = 3e-11  # a residual that is at rounding level
# Whether to tighten the solver's tolerances, what to multiply the objective by, and the residual at which to stop.
# Nearly always the first answer polishes to rounding level. Where penalties differ by many orders of magnitude,
# no one scale suits the solver, but another often does.
ATTEMPTS = [(False, 1.0, POLISHED), *((True, boost, TOLERANCE) for boost in (1.0, 1e3, 1e-3, 1e6))]
# A mean over many rows has tiny multipliers, which the solver's absolute tolerances would swamp. So the objective is
# multiplied by the number of constraints over this.
FEW_CONSTRAINTS = 100


@dataclass(frozen=True)
class Compiled:
    """A cvxpy problem beside its scaled conic form."""

    compilation: Compilation
    program: ConeProgram
    anchors: Index  # where the canonical coordinates lie among the variables
    to_multipliers: Any
    to_variables: Vector
    unit: float  # of the scaled objective

    def plus(self, hessian: Matrix, linear: Vector) -> "Compiled":
        """With ``a @ hessian @ a / 2 + linear @ a`` added to the objective, where a is the anchors' variable."""
        program = self.program.quickest
        anchors = self.anchors
        scale = self.to_variables[anchors]
        added = hessian * np.outer(scale, scale / self.unit)
        if sparse.issparse(program.P):
            places = (np.repeat(anchors, len(anchors)), np.tile(anchors, len(anchors)))
            P = program.P + sparse.csr_array((added.ravel(), places), program.P.shape)
        else:
            P = program.P.copy()
            P[np.ix_(anchors, anchors)] += added
        q = program.q + np.bincount(anchors, linear * scale / self.unit, len(program.q))
        return replace(self, program=replace(program, P=P, q=q))

    def solve_from(self, near: Proof | None, solver: str) -> tuple[Proof, SolverReport]:
        """As `solve`, but no solver is asked if the polish gets there from a ``near`` program's solution."""
        if near is not None:
            proof = Proof(self.program, *self.program.polish(near.x, near.z, patient=False))
            if proof.residuals().worst < POLISHED:
                self._assign(proof)
                return proof, SolverReport()
        proof, report = self.solve(solver)
        if not proof.residuals().worst < TOLERANCE / 10:
            raise Stalled
        return proof, report

    def solve(self, solver: str) -> tuple[Proof, SolverReport]:
        """The best answer of a few attempts. The problem's values and dual values are set to it."""
        found = []
        failures = []
        for strict, boost, enough in ATTEMPTS:
            try:
                proof, report = self._attempt(solver, strict, boost)
                found.append((proof.residuals().worst, proof, report))
            except SolverError as error:
                failures.append(error)
            if any(worst < enough for worst, _, _ in found):
                break
        if not found:
            raise failures[0]
        _, proof, report = min(found, key=lambda each: each[0])
        self._assign(proof)
        return proof, report

    def _assign(self, proof: Proof) -> None:
        self.compilation.assign(self.to_variables * proof.x, self.to_multipliers @ proof.z)

    def _attempt(self, solver: str, strict: bool, boost: float) -> tuple[Proof, SolverReport]:
        program = self.program
        raw, raw_z, report = _ask(
            program.as_sparse(), solver, strict, boost * max(1.0, len(program.b) / FEW_CONSTRAINTS)
        )
        x, z = program.quickest.polish(raw, raw_z)
        moved = np.linalg.norm((x - raw)[self.anchors]) / max(1.0, float(np.linalg.norm(x[self.anchors])))
        # Where the optimum is flat, a point far from the polished one may still meet the conditions.
        flat = bool(moved > ACCURACY) and program.residuals(raw, raw_z).worst < ACCURACY**2
        return Proof(program, x, z), report.witnessed(float(moved), flat)

    def flat(self, proof: Proof, coordinates: Index) -> Matrix:
        """The directions, within these canonical coordinates, in which the solution could move at no cost."""
        return self.program.as_sparse().flat(proof.x, proof.z, self.anchors[coordinates])


def compile_problem(problem: cp.Problem, anchor: cp.Variable, unit: float | None) -> Compiled:
    """``anchor`` is the variable whose values are near 1, and ``unit`` the typical size of the objective."""
    refuse_perspective(problem)
    if problem.is_mixed_integer():
        raise EERMError(
            "an integer or boolean variable makes the problem non-convex, so the KKT conditions would prove nothing. "
            "Fit each of its values in turn, or use l1 to choose columns."
        )
    if not problem.is_dcp():
        raise EERMError(
            "the problem is not convex by cvxpy's rules, so the KKT conditions would prove nothing."
        )
    try:
        compilation = Compilation(
            problem, *problem.get_problem_data(cp.CLARABEL, ignore_dpp=True, solver_opts={})
        )
    except ValueError as error:
        raise EERMError(f"cvxpy cannot compile the penalty or the constraints: {error}") from error
    data = compilation.data
    dims = data["dims"]
    count = len(data["c"])
    if dims.psd or getattr(dims, "pnd", None):
        raise EERMError("semidefinite and n-dimensional power cones cannot be certified; use other atoms.")
    cones = Cones(dims.zero, dims.nonneg, tuple(dims.soc), dims.exp, tuple(dims.p3d))
    P = sparse.csr_array(data.get("P", (count, count)), dtype=float)
    raw = ConeProgram(P, data["c"], sparse.csr_array(data["A"]), np.atleast_1d(data["b"]), cones)
    anchors = compilation.columns_of(anchor)
    program, to_multipliers, to_variables, unit = equilibrate(raw, anchors, unit)
    return Compiled(compilation, program, anchors, to_multipliers, to_variables, unit)


def _ask(
    program: ConeProgram, solver: str, strict: bool, boost: float
) -> tuple[Vector, Vector, SolverReport]:
    """Pose the scaled program to cvxpy, which can pass it to any solver, with its objective times ``boost``."""
    cones = program.cones
    x = cp.Variable(len(program.q))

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
    report = run(cp.Problem(cp.Minimize(boost * objective), constraints), solver, strict)
    if x.value is None:
        # A very steep objective can pass for infeasibility, so the constraints are asked about alone.
        if run(cp.Problem(cp.Minimize(0), constraints), solver).status.startswith(cp.INFEASIBLE):
            raise InfeasibleError("no weights satisfy all of the constraints. Drop or relax one of them.")
        raise SolverError(f"{solver} found no optimum: the penalty is unbounded below, or extremely large.")
    duals = [np.zeros(0)]
    for constraint in constraints:
        parts = [np.ravel(part.value) for part in constraint.dual_variables]
        duals.append(
            np.concatenate(parts) if isinstance(constraint, cp.SOC) else np.column_stack(parts).ravel()
        )
    return np.asarray(x.value), np.concatenate(duals) / boost, report
