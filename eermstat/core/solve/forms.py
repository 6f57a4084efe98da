"""Forms: the ways in which a user chooses a point of the path.

Each form turns what was asked for into a goal. Where the data have a say in lam, it also gives the condition that
decides lam, so that standard errors can allow for that choice.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.objective.goals import NO_RISK, Budget, Dual, Goal, PricedBudget, Primal, RatioBound
from eermstat.core.solve.certificate import Solution
from eermstat.core.solve.exact_path import rising_root
from eermstat.core.solve.optimiser import Optimiser

INFINITE_LAM = 1e100  # beyond this, lam * V could overflow, and the fit is the far end to every digit
FAR_NATS = 100  # a bound this far below the problem's scale is zero, and one as far above it is none
MOST_NATS = 350  # exp(2 * eta) is finite up to here
DEFAULT_SHARE = 0.05
SOLVER_RISK = 1e-11  # the share of a typical risk that a numerical engine cannot tell from zero


class LamCondition(NamedTuple):
    """The equations that decide lam, to first order: sum(slopes[name] * change in that statistic) = 0.

    There is an equation for each column of ``moves``, which says whose lam moves with it. A slope is a number, or has
    a row for each equation and a column for each user. The names are "lam" and those of `equations.STATISTICS`.
    """

    moves: Matrix
    slopes: Mapping[str, Any]


class Form(ABC):
    # Whether the condition holds only when the bound clearly binds. A bound that binds by chance pins the size of
    # the weights, which would make noise look significant. The other forms shrink noise in proportion.
    guarded = False
    needs_erm = True  # to state its goal

    @abstractmethod
    def goal(self, optimiser: Optimiser) -> Goal: ...

    def condition(self, optimiser: Optimiser, solution: Solution) -> LamCondition | None:
        """For a solution with a positive, finite lam. None where the data have no say in it."""
        return None


@dataclass(frozen=True)
class Lam(Form):
    """lam is given."""

    lam: Vector
    needs_erm = False

    def goal(self, optimiser: Optimiser) -> Goal:
        return Primal(self.lam if self.lam.min() < INFINITE_LAM else optimiser.setting.everyone(np.inf))


@dataclass(frozen=True)
class Eta(Form):
    """V <= exp(2 * eta), for each user."""

    eta: Vector
    guarded = True
    needs_erm = False

    def goal(self, optimiser: Optimiser) -> Goal:
        return _bounded(optimiser, self.eta)

    def condition(self, optimiser: Optimiser, solution: Solution) -> LamCondition:
        moves = np.eye(len(self.eta))[:, solution.lam > 0]
        return LamCondition(moves, {"cond_var": moves.T})


@dataclass(frozen=True)
class Explainability(Form):
    """V <= V0 * exp(-2 * nats), for each user, with V0 plain ERM's."""

    nats: Vector

    def goal(self, optimiser: Optimiser) -> Goal:
        optimiser.require_erm()
        cond_var = optimiser.knee
        if not (self.nats * (cond_var > 0)).any():
            return Primal(optimiser.setting.everyone(0.0))
        return _bounded(optimiser, np.log(np.where(cond_var > 0, cond_var, np.inf)) / 2 - self.nats)

    def condition(self, optimiser: Optimiser, solution: Solution) -> LamCondition:
        moves = np.eye(len(self.nats))[:, solution.lam > 0]
        return LamCondition(moves, {"cond_var": moves.T, "erm_cond_var": -moves.T * np.exp(-2 * self.nats)})


def _bounded(optimiser: Optimiser, eta: Vector) -> Dual:
    nats = eta - np.log(optimiser.objective.units.predictor)
    bound = np.exp(2 * np.clip(eta, -MOST_NATS, MOST_NATS))
    return Dual(np.where(nats > FAR_NATS, np.inf, bound * (nats >= -FAR_NATS)))


class Allowance(Form):
    """The least V with L <= L0 + a * |L0| + b * (Lnull - L0), with L0 plain ERM's risk and Lnull the null model's."""

    @abstractmethod
    def shares(self, optimiser: Optimiser) -> tuple[float, float]:
        """a and b."""

    def goal(self, optimiser: Optimiser) -> Goal:
        of_risk, of_gain = self.shares(optimiser)
        erm = optimiser.erm if of_gain else optimiser.require_erm()
        least = optimiser.least_cost
        base = optimiser.null_risk - least if of_gain else abs(least)
        exact = optimiser.has_closed_form and not of_gain
        nothing_to_spend = base <= (0 if exact else SOLVER_RISK * optimiser.objective.units.risk)
        if not (of_risk or of_gain) or nothing_to_spend or (erm is not None and not erm.cond_var.any()):
            return Primal(optimiser.setting.everyone(0.0))
        if np.isinf(of_risk) or (of_gain == 1 and _reaches_null(optimiser)):
            return Primal(optimiser.setting.everyone(np.inf))
        return Budget(least + (of_risk + of_gain) * base)

    def condition(self, optimiser: Optimiser, solution: Solution) -> LamCondition:
        of_risk, of_gain = self.shares(optimiser)
        slopes = {"risk": 1.0}
        if optimiser.erm is not None:
            slopes["erm_risk"] = of_gain - 1 - of_risk * np.sign(optimiser.least_cost)
        if of_gain:
            slopes["null_risk"] = -of_gain
        return LamCondition(np.ones((len(solution.lam), 1)), slopes)


def _reaches_null(optimiser: Optimiser) -> bool:
    """Whether the far end is as good as the null model. It often is that model, and rounding must not decide."""
    rounding = SOLVER_RISK * optimiser.objective.units.risk
    return optimiser.limit is not None and optimiser.limit.cost <= optimiser.null_risk + rounding


@dataclass(frozen=True)
class RiskBudget(Allowance):
    """L <= (1 + share) * L0."""

    share: float

    def shares(self, optimiser: Optimiser) -> tuple[float, float]:
        return self.share, 0.0


@dataclass(frozen=True)
class Keep(Allowance):
    """Keep this share of plain ERM's gain over the null model: Lnull - L >= share * (Lnull - L0)."""

    share: float

    def shares(self, optimiser: Optimiser) -> tuple[float, float]:
        return 0.0, 1 - self.share


class DefaultBudget(Allowance):
    """Give up at most 5% of plain ERM's risk, and at most 5% of its gain.

    Either cap alone is a bad default. 5% of the risk is more than all that a weak model explains, and 5% of the gain
    multiplies the risk of a strong one. Separated classes have no risk to take a share of, so there the gain decides.
    """

    def shares(self, optimiser: Optimiser) -> tuple[float, float]:
        least = optimiser.least_cost
        strong = optimiser.erm is not None and abs(least) <= optimiser.null_risk - least
        return (DEFAULT_SHARE, 0.0) if strong else (0.0, DEFAULT_SHARE)


class DefaultForm(DefaultBudget):
    """Within that budget, spend 1% of the accuracy only for 1% less surprise: minimise ln(V / T) / 2 + L / D.

    D is the lesser of plain ERM's risk and its gain. A signal that has nothing to offer thus costs nothing.

    The objective falls along the path until 2 * lam * V = D. It could fall again only where V falls faster than lam
    rises, which takes several times the budget. So within the budget it has one minimum.
    """

    def goal(self, optimiser: Optimiser) -> Goal:
        budget = super().goal(optimiser)
        if not isinstance(budget, Budget):
            return budget
        return PricedBudget(budget.cap, (budget.cap - optimiser.least_cost) / DEFAULT_SHARE)

    def condition(self, optimiser: Optimiser, solution: Solution) -> LamCondition:
        """Short of the budget 2 * lam * V = D, and this is the derivative of its logarithm."""
        if np.any(solution.kkt.active):
            return super().condition(optimiser, solution)
        of_risk, of_gain = self.shares(optimiser)
        users = np.ones((1, len(solution.lam)))
        cond_var = solution.cond_var.sum()
        budget = DEFAULT_SHARE * 2 * solution.lam[0] * cond_var
        slopes = {
            "lam": 1 / solution.lam[0],
            "cond_var": users / cond_var,
            "erm_risk": (of_gain - of_risk * np.sign(optimiser.least_cost)) / budget,
        }
        return LamCondition(users.T, slopes | ({"null_risk": -of_gain / budget} if of_gain else {}))


@dataclass(frozen=True)
class SignalR2(Form):
    """The least risk at which the signal accounts for this share of the predictions' variance: V <= (1 - share) T."""

    share: float

    def goal(self, optimiser: Optimiser) -> Goal:
        optimiser.require_erm()
        return RatioBound(1 - self.share)

    def condition(self, optimiser: Optimiser, solution: Solution) -> LamCondition:
        users = np.ones((1, len(solution.lam)))
        return LamCondition(users.T, {"cond_var": users, "variance": (self.share - 1) * users})


class BestEStar(Form):
    """The lam with the greatest E*, (32).

    With L0, V0 at plain ERM and Linf at the far end, and since dL/dV = -lam, E* peaks where

        lam * (Linf - L0) * (V0 - V)^2 = V0 * (Linf - L)^2.

    The left side rises with lam and the right side falls, so there is one root.
    """

    def goal(self, optimiser: Optimiser) -> Goal:
        erm = optimiser.require_erm()
        limit = optimiser.limit or optimiser.at(np.inf)
        span = limit.cost - erm.cost
        start = optimiser.knee.sum()
        if span <= NO_RISK * optimiser.objective.units.risk or not start:
            return Primal(optimiser.setting.everyone(0.0))
        last = erm

        def imbalance(log_lam: float) -> float:
            nonlocal last
            last = optimiser.at(span / start * np.exp(log_lam), near=last)
            return float(
                np.exp(log_lam / 2) * (1 - last.cond_var.sum() / start) - (limit.cost - last.cost) / span
            )

        return Primal(optimiser.setting.everyone(span / start * np.exp(rising_root(imbalance))))

    def condition(self, optimiser: Optimiser, solution: Solution) -> LamCondition:
        """The derivative of the logarithm of that equation."""
        erm = optimiser.require_erm()
        limit = optimiser.limit
        assert limit is not None
        start = optimiser.knee.sum()
        ones = np.ones((1, len(solution.lam)))
        fall = start - solution.cond_var.sum()
        span = limit.cost - erm.cost
        rest = limit.cost - solution.cost
        slopes = {
            "lam": 1 / solution.lam[0],
            "cond_var": -2 / fall * ones,
            "erm_cond_var": (2 / fall - 1 / start) * ones,
            "risk": 2 / rest,
            "erm_risk": -1 / span,
            "limit_risk": 1 / span - 2 / rest,
        }
        return LamCondition(ones.T, slopes)
