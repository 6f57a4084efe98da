"""The certificate of a fit that follows the signal.

An engine proves that its point minimises the cost plus some convex term. Here that term must be shown to have the
gradient of lam * (V - kappa * T), with kappa measured at the point, and the goal must be met. Those are the KKT
conditions of the cone program in which the user's guess is held fixed, at the guess that is best for this very point.
"""

from dataclasses import dataclass, replace

import numpy as np

from eermstat.core.objective.goals import Budget, Goal, PricedBudget, Primal, RatioBound
from eermstat.core.objective.risks import Objective
from eermstat.core.objective.setting import Setting
from eermstat.core.solve.certificate import TOLERANCE, Solution, certify
from eermstat.core.solve.engine import Candidate, Constraint
from eermstat.core.solve.following.ratio import VarianceRatio
from eermstat.core.solve.following.stopping import AT_CEILING, FollowingCandidate

# Constraints can lower the ceiling. A fit is there if lam is this many times the curvature of the risk.
FAR_LAM = 1e4


@dataclass(frozen=True, kw_only=True)
class FollowingSolution(Solution):
    """At the ceiling ``lam`` is large but finite, so that the fit has derivatives; ``kkt.multiplier`` is inf."""

    ratio: VarianceRatio


def certify_following(
    setting: Setting, objective: Objective, ratio: VarianceRatio, goal: Goal, found: Candidate
) -> Solution:
    """The candidate as a solution, or `SolverError`."""
    units = objective.units
    v = found.v
    share = ratio(v)
    lam = found.lam.mean()
    at_ceiling = isinstance(found, FollowingCandidate) and found.at_ceiling
    errors = {"primal_feasibility": 0.0, "complementarity": 0.0}
    if isinstance(found, FollowingCandidate):
        if at_ceiling:
            errors["complementarity"] = float(
                share - ratio.lowest > AT_CEILING and lam * ratio.steepness(v) < FAR_LAM * units.curvature
            )
        else:
            lam = _required_lam(goal, found, ratio, units.risk)
            found = replace(found, lam=lam * ratio.emphasis)
        errors |= _optimality(objective, ratio, found, is_global=not setting.terms)
    elif not lam and not isinstance(goal, RatioBound) and not _spent(goal, found, units.risk):
        errors["complementarity"] = max(share - ratio.lowest, 0.0) * bool(
            ratio.variance(v) and ratio.cond_var(v)
        )
    listed = []
    if isinstance(goal, RatioBound):
        slack = goal.unexplained - share
        binds = bool(lam)
        errors["primal_feasibility"] = max(-slack, 0.0)
        errors["complementarity"] += abs(slack) * binds
        listed = [Constraint("signal R2", 0.0 if binds else slack, float(lam), binds, "bound")]
    if isinstance(goal, Budget) and _spent(goal, found, units.risk) and not at_ceiling:
        solution = certify(setting, objective, Budget(goal.cap), found)
    else:
        solution = certify(setting, objective, Primal(found.lam), found)
        if isinstance(goal, Budget):
            errors["primal_feasibility"] = goal.overshoot(solution.cost, solution.cond_var, units.risk)
            if not (isinstance(goal, PricedBudget) or at_ceiling):
                errors["complementarity"] += (
                    goal.unspent(solution.cost, solution.cond_var, found.lam) / units.risk
                )
            listed = [Constraint("risk budget", goal.cap - solution.cost, 0.0, False, "bound")]
            solution = replace(solution, kkt=replace(solution.kkt, active=_for_each(setting, False)))
    kkt = replace(solution.kkt.widened(**errors), constraints=(*listed, *solution.kkt.constraints))
    kkt.demand()
    if at_ceiling:
        kkt = replace(kkt, multiplier=_for_each(setting, np.inf))
    solution = replace(solution, kkt=kkt)
    return FollowingSolution(**vars(solution), ratio=ratio) if 0 < lam < np.inf else solution


def _for_each(setting: Setting, value: float) -> object:
    return value if len(setting.users) == 1 else np.full(len(setting.users), value)


def _spent(goal: Goal, found: Candidate, unit: float) -> bool:
    """Whether the goal leaves no more risk to spend."""
    if not isinstance(goal, Budget):
        return isinstance(goal, Primal) and not goal.lam.any()
    return goal.cap - found.risk - found.penalty < TOLERANCE * unit / 10


def _required_lam(goal: Goal, found: Candidate, ratio: VarianceRatio, unit: float) -> float:
    """The multiplier with which the point must be stationary."""
    lam = float(found.lam.mean())
    if isinstance(goal, Primal):
        return float(goal.lam.mean())
    if isinstance(goal, PricedBudget):
        worth = goal.price / (2 * ratio.cond_var(found.v))
        return min(lam, worth) if _spent(goal, found, unit) else worth
    return lam


def _optimality(
    objective: Objective, ratio: VarianceRatio, found: FollowingCandidate, is_global: bool
) -> dict[str, float]:
    """The errors in the term's gradient; and for a quadratic risk, how far the Lagrangian is from convex."""
    units = objective.units
    v = found.v
    lam = found.lam.mean()
    stiffness = max(1.0, lam * ratio.steepness(v) / units.curvature)
    error = (found.term_gradient - lam * ratio.gradient(v)) / units.gradient
    # A large lam magnifies the rounding in the ratio's gradient, but not along v, where that gradient is zero.
    along = abs(error @ v) / max(float(np.linalg.norm(v)), units.predictor)
    errors = {"stationarity": float(np.linalg.norm(error) / stiffness + along)}
    if is_global and objective.exact is not None:
        _, _, unexplained, total = ratio.axes
        bend = lam * (unexplained - ratio(v) * total)
        least = (bend if bend.ndim == 1 else np.linalg.eigvalsh(bend)).min()
        errors["dual_feasibility"] = max(-1 - least, 0.0) / stiffness
    return errors
