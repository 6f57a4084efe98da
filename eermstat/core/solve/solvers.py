"""Calls to cvxpy's solvers.

A solver is a witness. Newton steps polish its answer to rounding level, and if they must move it further than the
solver's accuracy explains, then one of the two is wrong and the fit raises.
"""

from typing import Any, NamedTuple

from eermstat.errors import EERMError, SolverError

DEFAULT = "CLARABEL"
EXACT = "exact"  # ask no solver of cvxpy's unless one is needed
AUTO = "auto"  # the same, but the default solver witnesses a fit that has no penalty or constraint
# Solvers stop at a gap of about 1e-8 in the objective, which leaves its square root, 1e-4, in the point.
ACCURACY = 1e-3

WITHOUT_CONES = {"OSQP", "HIGHS", "SCIPY", "GLPK", "PIQP", "PROXQP", "DAQP"}
_OPTIONS: dict[str, dict[str, Any]] = {
    "CLARABEL": {"max_threads": 1},
    "SCS": {"eps_abs": 1e-9, "eps_rel": 1e-9},
    "OSQP": {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iter": 100_000},
}
_STRICT = {"CLARABEL": {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}}


class SolverReport(NamedTuple):
    """What ran, in its own words, and how far the polish then moved its answer."""

    solver: str = EXACT
    status: str = "optimal"
    iterations: int = 0
    polish: float = float("nan")

    def witnessed(self, polish: float, flat: bool = False) -> "SolverReport":
        """The report, if the solver agrees with the polished answer. On a ``flat`` optimum they may lie apart."""
        if not (polish <= ACCURACY or flat):
            raise SolverError(
                f"the answer from {self.solver} ({self.status}) lies {polish:.1e} of its size from the point that "
                f"meets the KKT conditions, where the solver's accuracy allows {ACCURACY:g}. Try another solver."
            )
        return self._replace(polish=float(polish))


def is_named(solver: str) -> bool:
    """Whether the user asked for one of cvxpy's solvers."""
    return solver not in (EXACT, AUTO)


def or_default(solver: str) -> str:
    return solver if is_named(solver) else DEFAULT


def solver_name(solver: str | None) -> str:
    """The solver's name as cvxpy spells it."""
    name = str(AUTO if solver is None else solver).upper()
    if name == DEFAULT:
        return name
    if not is_named(name.lower()):
        return name.lower()
    import cvxpy as cp

    if name not in cp.installed_solvers():
        raise EERMError(
            f"solver must be 'exact' or one of {', '.join(cp.installed_solvers())}; got {solver!r}."
        )
    return name


def run(problem: Any, solver: str, strict: bool = False) -> SolverReport:
    """Solve a cvxpy problem; if ``strict``, to tighter tolerances than the solver's own."""
    import cvxpy as cp

    options = _OPTIONS.get(solver, {}) | (_STRICT.get(solver, {}) if strict else {})
    try:
        # `Problem.solve` in its steps, without its warning of an inaccurate answer: the certificate judges that.
        data, chain, inverse = problem.get_problem_data(solver, solver_opts=dict(options))
        solution = chain.invert(chain.solve_via_data(problem, data, solver_opts=dict(options)), inverse)
        if solution.status in cp.settings.ERROR:
            raise cp.SolverError(f"its status is {solution.status}.")
        problem.unpack(solution)
    except cp.SolverError as error:
        cones = not problem.is_qp() or any(isinstance(each, cp.SOC) for each in problem.constraints)
        if solver in WITHOUT_CONES and cones:
            raise EERMError(
                f"{solver} cannot take the second-order or other cones that this fit needs, as does any bound on the "
                f"entropy, risk budget or norm. Use {DEFAULT} or SCS."
            ) from error
        raise SolverError(f"{solver} did not solve this program: {error}") from error
    return SolverReport(solver, problem.status, int(solution.attr.get(cp.settings.NUM_ITERS) or 0))
