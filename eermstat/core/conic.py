"""The engine for every variant: penalties, constraints, several bounds, and losses that are not smooth."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.linalg import null_space

from eermstat.core.columns import Matrix, Vector
from eermstat.core.compiled import compile_problem
from eermstat.core.entropy import entropy
from eermstat.core.goals import Budget, Dual, Goal, Primal
from eermstat.core.kkt import Constraint
from eermstat.core.path import rising_root
from eermstat.core.program import Parts
from eermstat.core.setting import Setting
from eermstat.core.solution import Solution
from eermstat.errors import InfeasibleError, SolverError


@dataclass(frozen=True)
class Conic:
    setting: Setting
    parts: Parts
    solver: str

    def solve(self, risk: Any, goal: Goal) -> Solution:
        """The solution for ``risk``, a cvxpy expression in this engine's variable."""
        if isinstance(goal, Primal):
            if np.isinf(goal.lam).all():
                return self._limit(risk)
            return self.certified(self.parts.pose(risk, goal)[0], risk, self.parts.units.risk, goal.lam)
        try:
            found = self._dual(risk, goal) if isinstance(goal, Dual) else self._budget(risk, goal)
            overshoot = goal.overshoot(found.cost, found.cond_var, self.parts.units.risk)
            found.kkt.widened(primal_feasibility=overshoot).demand()
        except (InfeasibleError, SolverError):
            if isinstance(goal, Dual):
                self._demand_feasible(goal)
                if len(goal.bound) > 1:
                    raise
            return self._search(risk, goal)
        return found

    def certified(self, problem: cp.Problem, risk: Any, unit: float | None, lam: Vector) -> Solution:
        """Solve any problem in this engine's variable."""
        parts, geometry = self.parts, self.parts.geometry
        compiled = compile_problem(problem, parts.variable, unit)
        kkt, x, z = compiled.solve(self.solver)
        v = parts.v.value
        null = np.flatnonzero(geometry.gram == 0)
        flat = np.eye(geometry.size)[:, null] @ compiled.flat(x, z, null) if len(null) else np.zeros((0, 0))
        kkt = replace(kkt, constraints=tuple(_listed(parts.constraints)))
        return Solution(
            v,
            lam,
            float(risk.value),
            geometry.cond_var(v),
            kkt,
            penalty=float(parts.penalty.value),
            flat=flat,
        )

    def _dual(self, risk: Any, goal: Dual) -> Solution:
        if not goal.bound.any():
            return self._limit(risk)
        problem, bounds = self.parts.pose(risk, goal)
        found = self.certified(problem, risk, self.parts.units.risk, self.setting.everyone(0.0))
        return replace(found, lam=lam_of(goal, bounds))

    def _budget(self, risk: Any, goal: Budget) -> Solution:
        limit = self._limit(risk)
        if limit.cost <= goal.cap:
            return limit
        problem, (budget,) = self.parts.pose(risk, goal)
        found = self.certified(problem, risk, self.parts.units.predictor**2, self.setting.everyone(0.0))
        if not price_of(budget) > 0:
            raise SolverError(f"{self.solver} gave the budget no multiplier.")
        lam = 1 / price_of(budget)
        listed = tuple(row._replace(multiplier=row.multiplier * lam) for row in found.kkt.constraints)
        return replace(found, lam=self.setting.everyone(lam), kkt=replace(found.kkt, constraints=listed))

    def _search(self, risk: Any, goal: Dual | Budget) -> Solution:
        """Meet a bound or a budget by a scalar search over the primal, which solvers find far easier.

        A penalty inside the budget's constraint cannot be scaled well if its parts differ vastly in size.
        """
        units = self.parts.units

        @cache
        def at(log_lam: float) -> Solution:
            return self.solve(risk, Primal(self.setting.everyone(units.curvature * np.exp(log_lam))))

        def beyond(log_lam: float) -> float:
            found = at(log_lam)
            return found.cost - goal.cap if isinstance(goal, Budget) else goal.bound[0] - found.cond_var[0]

        # A Newton model can lie above the cap everywhere, and then its own minimum is the step to take.
        found = at(-np.inf if beyond(-np.inf) >= 0 else rising_root(beyond, 1e-12))
        unspent = goal.unspent(found.cost, found.cond_var, found.lam) / units.risk if found.lam.any() else 0.0
        return replace(found, kkt=found.kkt.widened(complementarity=unspent, duality_gap=unspent))

    def _limit(self, risk: Any) -> Solution:
        parts, opaque = self.parts, np.flatnonzero(self.parts.geometry.opacity)
        target = self._least_opaque
        pinned = [parts.v[opaque] == target[opaque]] if len(opaque) else []
        problem = cp.Problem(cp.Minimize(risk + parts.penalty), [*pinned, *parts.constraints.values()])
        found = self.certified(problem, risk, parts.units.risk, self.setting.everyone(np.inf))
        found.v[opaque] = target[opaque]
        return replace(found, cond_var=parts.geometry.cond_var(found.v))

    @cached_property
    def _least_opaque(self) -> Vector:
        return self._least(sum(self.parts.cond_var))

    def _least(self, cond_var: Any) -> Vector:
        """A v that minimises ``cond_var`` under the user's constraints; what is within rounding of zero is zero."""
        parts, unit = self.parts, self.parts.units.predictor
        if not parts.constraints:
            return np.zeros(parts.geometry.size)
        problem = cp.Problem(cp.Minimize(cond_var), [*parts.constraints.values(), *parts.penalty.domain])
        compile_problem(problem, parts.variable, unit**2).solve(self.solver)[0].demand()
        v = parts.v.value
        return v if cond_var.value > 1e-18 * unit**2 else v * (parts.geometry.opacity == 0)

    def _demand_feasible(self, goal: Dual) -> None:
        """Raise if the constraints contradict each other, or leave some user's bound out of reach."""
        for at, (user, bound) in enumerate(zip(self.setting.users, goal.bound)):
            least = self.parts.geometry.cond_var(self._least(self.parts.cond_var[at]))[at]
            if least > max(bound, 1e-18 * self.parts.units.predictor**2):
                raise InfeasibleError(
                    f"the bound eta = {entropy(bound):.6g} cannot be met: under the constraints, the lowest "
                    f"entropy given {user} is {entropy(least):.6g}. Raise the bound, or relax a constraint."
                ) from None

    def holds_back(self, near: Vector, far: Vector) -> bool:
        """Whether a constraint or the penalty stands in the way from one v to another."""
        parts = self.parts
        penalties = []
        for v in (near, far):
            parts.variable.value = v / parts.units.predictor
            penalties.append(parts.penalty.value)
        broken = (
            np.any(each.violation() > 1e-6 * (1 + np.abs(each.args[-1].value)))
            for each in parts.constraints.values()
            if {variable.id for variable in each.variables()} == {parts.variable.id}
        )
        return any(broken) or not penalties[1] <= 2 * abs(penalties[0])

    @cached_property
    def smooth_terms(self) -> tuple[Matrix, Matrix] | None:
        """The directions N that the equalities leave free, and half the penalty's Hessian along them.

        None unless the penalty is quadratic.
        """
        parts = self.parts
        equalities = [
            each for each in parts.constraints.values() if isinstance(each, cp.constraints.Equality)
        ]
        anchor = cp.sum(parts.variable)  # keeps every coordinate in the problem
        problem = cp.Problem(cp.Minimize(parts.penalty + anchor), equalities)
        compiled = compile_problem(problem, parts.variable, 1.0)
        program = compiled.program
        if len(program.b) > program.cones.zero:
            return None
        free = null_space(program.A.toarray()) if len(program.b) else np.eye(len(program.q))
        hessian = free.T @ (program.P @ free) / (2 * parts.units.predictor**2)
        return free[compiled.anchors], hessian


def price_of(constraint: Any) -> float:
    return 0.0 if constraint is None else float(np.sum(constraint.dual_value))


def lam_of(goal: Dual, bounds: list[Any]) -> Vector:
    """Each bound is on the square root of V, so its multiplier is 2 * sqrt(V) * lam."""
    return np.array([price_of(each) for each in bounds]) / (2 * np.sqrt(goal.bound))


def _listed(constraints: dict[str, Any]) -> Iterator[Constraint]:
    """A row for each element of each constraint."""
    for name, constraint in constraints.items():
        if isinstance(constraint, cp.constraints.Equality | cp.constraints.Inequality):
            slacks, duals = -np.ravel(constraint.expr.value), np.ravel(constraint.dual_value)
        else:
            size = max(np.abs(part.value).max() for part in constraint.dual_variables)
            slacks, duals = np.array([np.nan]), np.array([size])
        kind = "equality" if isinstance(constraint, cp.constraints.Equality) else "inequality"
        for at, (slack, dual) in enumerate(zip(slacks, duals)):
            label = name if len(slacks) == 1 else f"{name}[{at}]"
            active = kind == "equality" or bool(dual != 0)
            yield Constraint(label, 0.0 if active else float(slack), float(dual), active, kind)
