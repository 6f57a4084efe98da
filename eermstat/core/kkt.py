"""The certificate: the KKT conditions (27), measured from the problem's data and not from the solver's word."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from eermstat.core.columns import Matrix, Vector
from eermstat.core.goals import Goal
from eermstat.core.matrices import invert
from eermstat.core.quadratic import Quadratic, Units
from eermstat.errors import SolverError

TOLERANCE = 1e-7
CONDITIONS = ("stationarity", "primal_feasibility", "dual_feasibility", "complementarity", "duality_gap")


class Constraint(NamedTuple):
    """One constraint at the solution.

    Its multiplier is the risk saved for each unit that it is relaxed; for ``left == right``, each unit that
    ``right`` is raised. For the entropy bound and the budget it is lam.
    """

    name: str
    slack: float
    multiplier: float
    active: bool
    kind: str  # "bound" for the entropy bound or the budget, or the user's "inequality" or "equality"


@dataclass(frozen=True, repr=False)
class KKT:
    """How far a fit is from each condition of optimality, relative to the problem's own scale.

    Attributes
    ----------
    stationarity, primal_feasibility, dual_feasibility, complementarity, duality_gap
        The residuals. `ok` holds when all are under 1e-7.
    multiplier
        lam, whichever program and solver were used; with several users, one for each.
    active
        Whether the entropy, or the risk budget, restricts the fit.
    constraints
        Each constraint's name, slack and multiplier; ``pandas.DataFrame(kkt.constraints)`` is a table.
    solver, status, iterations
        The solver's own account.
    """

    stationarity: float
    primal_feasibility: float
    dual_feasibility: float
    complementarity: float
    duality_gap: float
    multiplier: Any = np.nan
    active: Any = False
    constraints: tuple[Constraint, ...] = ()
    solver: str = "exact"
    status: str = "optimal"
    iterations: int = 0

    @property
    def worst(self) -> float:
        """The largest residual."""
        return float(np.max([getattr(self, name) for name in CONDITIONS]))

    @property
    def ok(self) -> bool:
        return self.worst < TOLERANCE

    def widened(self, **errors: float) -> "KKT":
        """The certificate, with further errors added to the residuals that they name."""
        return replace(self, **{name: getattr(self, name) + float(error) for name, error in errors.items()})

    def demand(self) -> None:
        if not self.ok:
            failed = [name for name in CONDITIONS if not getattr(self, name) < TOLERANCE]
            found = ", ".join(f"{name} {getattr(self, name):.1e}" for name in failed)
            raise SolverError(
                f"the answer from {self.solver} ({self.status}) cannot be certified: {found}, where at most "
                f"{TOLERANCE:g} is allowed. Try another solver, or a less extreme bound or penalty."
            )

    def __repr__(self) -> str:
        return f"<KKT ok={self.ok}, worst residual {self.worst:.1e}, {self.solver}: {self.status}>"


def certify(risk: Quadratic, opacity: Vector, goal: Goal, v: Vector, lam: float, units: Units) -> KKT:
    """The residuals of a candidate (v, lam), for one user with V = sum(opacity * v^2)."""
    cond_var, lams = np.array([opacity @ np.square(v)]), np.array([lam])
    residual = risk.gradient(v)
    overshoot = goal.overshoot(risk(v), cond_var, units.risk)
    hessian: Matrix = risk.curvature
    if np.isinf(lam):
        # The bound has become the equality v = 0 on these coordinates, and its multipliers are free.
        residual[opacity > 0] = 0.0
        overshoot = max(overshoot, np.linalg.norm(v[opacity > 0]) / units.predictor)
    else:
        residual += 2 * lam * opacity * v
        hessian = hessian + np.diag(max(lam, 0.0) * opacity)
    unspent = goal.unspent(risk(v), cond_var, lams) / units.risk
    # The Lagrangian is quadratic, so this is how far it lies above its minimum, the dual function.
    descent = residual @ invert(hessian) @ residual / 4
    return KKT(
        stationarity=float(np.linalg.norm(residual) / units.gradient),
        primal_feasibility=float(overshoot),
        dual_feasibility=max(-lam, 0.0) / units.curvature,
        complementarity=unspent,
        duality_gap=float(descent / units.risk + unspent),
    )
