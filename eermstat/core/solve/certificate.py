"""The certificate: the KKT conditions (27), measured from the problem's data and not from the solver's word.

Every engine's candidate is judged here, in three parts whose errors add up:

1. Its point and multipliers must solve its program, in conic form.
2. The goal's bound or budget must hold in the terms in which it was asked, and be used up where lam is positive.
3. If the program held only a model of the risk, the true risk must have the model's value and gradient at the point.
   If it held a lower bound on the risk, the two must be equal there.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.objective.goals import Budget, Dual, Goal, Primal
from eermstat.core.objective.quadratic import Quadratic
from eermstat.core.objective.risks import Objective
from eermstat.core.objective.setting import Setting
from eermstat.core.solve.cones import Residuals
from eermstat.core.solve.engine import Candidate, Constraint, Guess
from eermstat.errors import SolverError

TOLERANCE = 1e-7  # what an interior-point solver reaches on the cones that cannot be polished
CONDITIONS = Residuals._fields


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
        What solved the program, and its own account.
    polish
        How far the solver's answer lay from the certified one, relative to their size. NaN if no solver was asked.
    """

    stationarity: float
    primal_feasibility: float
    dual_feasibility: float
    complementarity: float
    duality_gap: float
    multiplier: Any
    active: Any
    constraints: tuple[Constraint, ...]
    solver: str
    status: str
    iterations: int
    polish: float = np.nan

    @property
    def worst(self) -> float:
        """The largest residual."""
        return float(np.array([getattr(self, name) for name in CONDITIONS]).max())

    @property
    def ok(self) -> bool:
        return all(getattr(self, name) < TOLERANCE for name in CONDITIONS)

    def widened(self, **errors: float) -> "KKT":
        """The certificate, with further errors added to the residuals that they name."""
        return KKT(
            **vars(self) | {name: getattr(self, name) + float(error) for name, error in errors.items()}
        )

    def demand(self) -> None:
        """Raise unless the certificate holds."""
        if not self.ok:
            failed = [name for name in CONDITIONS if not getattr(self, name) < TOLERANCE]
            found = ", ".join(f"{name} {getattr(self, name):.1e}" for name in failed)
            raise SolverError(
                f"the answer from {self.solver} ({self.status}) cannot be certified: {found}, where at most "
                f"{TOLERANCE:g} is allowed. Try another solver, or a less extreme bound or penalty."
            )

    def __repr__(self) -> str:
        return f"<KKT ok={self.ok}, worst residual {self.worst:.1e}, {self.solver}: {self.status}>"


@dataclass(frozen=True)
class Solution:
    """A certified point of the path. ``lam`` and ``cond_var`` have one entry for each user."""

    v: Vector
    lam: Vector
    risk: float
    penalty: float
    cond_var: Vector
    kkt: KKT
    model: Quadratic | None  # of the risk near v, where an engine has made one
    flat: Matrix  # as in `Candidate`
    separating: Matrix | None = None  # likewise
    params: Vector | None = None  # likewise

    @property
    def guess(self) -> Guess:
        return Guess(self.v, self.lam, self.params)

    @property
    def cost(self) -> float:
        """The risk with its penalty: what the path trades against V."""
        return self.risk + self.penalty


def certify(setting: Setting, objective: Objective, goal: Goal | None, found: Candidate) -> Solution:
    """The candidate as a solution, or `SolverError`. ``goal`` is None for a program of the user's own."""
    units = objective.units
    lam = found.lam
    cond_var = objective.geometry.cond_var(found.v)
    risk = found.risk if found.measured is None else found.measured.value
    risk = risk if found.true_risk is None else found.true_risk
    cost = risk + found.penalty
    active = (lam > 0) & np.isfinite(lam) if isinstance(goal, Budget) else lam > 0
    kkt = KKT(
        *found.proof.residuals(),
        multiplier=lam.item() if len(lam) == 1 else lam,
        active=active.item() if len(lam) == 1 else active,
        constraints=(*goal_constraints(setting, goal, lam, cost, cond_var), *found.constraints),
        **found.report._asdict(),
    )
    if isinstance(goal, Primal | Dual | Budget):
        unspent = goal.unspent(cost, cond_var, lam) / units.risk
        kkt = kkt.widened(
            primal_feasibility=goal.overshoot(cost, cond_var, units.risk),
            dual_feasibility=max(0.0, -lam.min()) / units.curvature,
            complementarity=unspent,
            duality_gap=unspent,
        )
    if found.measured is not None and found.model is not None:
        error = np.linalg.norm(found.measured.slope - found.model.gradient(found.v)) / units.gradient
        step = np.linalg.norm(found.v - found.model.point) / units.predictor
        kkt = kkt.widened(stationarity=error, duality_gap=abs(risk - found.risk) / units.risk + error * step)
    if np.isinf(found.penalty):  # the weights lie outside its domain
        kkt = kkt.widened(primal_feasibility=np.inf)
    if found.true_risk is not None:
        kkt = kkt.widened(duality_gap=abs(risk - found.risk) / max(units.risk, risk))
    kkt.demand()
    return Solution(
        found.v,
        lam,
        risk,
        found.penalty,
        cond_var,
        kkt,
        found.measured or found.model,
        found.flat,
        found.separating,
        found.params,
    )


def goal_constraints(
    setting: Setting, goal: Goal | None, lam: Vector, cost: float, cond_var: Vector
) -> list[Constraint]:
    """The goal's bound for each user, or its budget."""
    if isinstance(goal, Dual):
        return [
            Constraint(f"cond_var | {user}", 0.0 if price else float(slack), price, price > 0, "bound")
            for user, slack, price in zip(setting.users, goal.bound - cond_var, lam.tolist())
        ]
    if isinstance(goal, Budget):
        binds = bool(0 < lam[0] < np.inf)
        return [Constraint("risk budget", 0.0 if binds else goal.cap - cost, float(lam[0]), binds, "bound")]
    return []
