"""Calls to cvxpy's solvers. Their answers are starting points, which are then polished and certified."""

import warnings
from typing import Any

from eermstat.errors import EERMError, SolverError

DEFAULT = "CLARABEL"
EXACT = "exact"

_OPTIONS: dict[str, dict[str, Any]] = {
    "CLARABEL": {"max_threads": 1},
    "SCS": {"eps_abs": 1e-9, "eps_rel": 1e-9},
    "OSQP": {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iter": 100_000},
}
_STRICT = {"CLARABEL": {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}}


def solver_name(solver: str | None) -> str:
    """The solver's name as cvxpy spells it."""
    name = DEFAULT if solver is None else str(solver).upper()
    if name == DEFAULT:
        return name
    if name == EXACT.upper():
        return EXACT
    import cvxpy as cp

    if name not in cp.installed_solvers():
        raise EERMError(
            f"solver must be 'exact' or one of {', '.join(cp.installed_solvers())}; got {solver!r}."
        )
    return name


def run(problem: Any, solver: str, strict: bool = False) -> dict[str, Any]:
    """Solve a cvxpy problem, and return the solver's account, as fields of the certificate."""
    import cvxpy as cp

    options = _OPTIONS.get(solver, {}) | (_STRICT.get(solver, {}) if strict else {})
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            problem.solve(solver=solver, warm_start=False, **options)
    except cp.SolverError as error:
        raise SolverError(f"{solver} did not solve this program: {error}") from error
    return {
        "solver": solver,
        "status": problem.status,
        "iterations": int(problem.solver_stats.num_iters or 0),
    }
