"""The engine for every variant: penalties, constraints, several bounds, and losses that are not smooth."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.linalg import null_space

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.objective.goals import Budget, Dual, Goal, Primal
from eermstat.core.objective.kink_rows import KinkRows
from eermstat.core.objective.quadratic import Quadratic
from eermstat.core.solve.certificate import TOLERANCE, certify
from eermstat.core.solve.conic.compiled import Compiled, compile_problem
from eermstat.core.solve.conic.expressions import Expressions
from eermstat.core.solve.engine import Candidate, Constraint, Engine, Proof, Task
from eermstat.core.solve.search import meet
from eermstat.core.solve.solvers import EXACT, SolverReport
from eermstat.errors import InfeasibleError, SolverError

INSIDE = 1e-13  # takes a variable off the edge of its domain
NO_SURPRISE = 1e-9  # a smaller typical error, as a share of a typical prediction, is a solver's zero


@dataclass
class Steps:
    """What the steps of a search share: the user's terms with any kinked ``rows``, and the last step's solution."""

    rows: KinkRows | None = None
    compiled: Compiled | None = None
    last: Proof | None = None


@dataclass(frozen=True)
class Conic(Engine):
    solver: str
    _steps: Steps = field(default_factory=Steps, init=False, compare=False)

    @cached_property
    def expressions(self) -> Expressions:
        return Expressions.of(self.setting, self.objective)

    def risk(self, model: Quadratic | None) -> Any:
        """The model as a cvxpy expression; for None, the true risk."""
        return self._row_risk if model is None else self.expressions.quadratic(model)

    @cached_property
    def _row_risk(self) -> Any:
        return self.objective.expression(self.expressions.v)

    def supports(self, task: Task) -> bool:
        return True

    def solve(self, task: Task) -> Candidate:
        if self._is_step(task):
            with suppress(SolverError):  # the whole problem is scaled with its risk, which can help
                return self._step(task)
        risk = self.risk(task.model) if task.rows is None else task.rows.expression(self.expressions.v)
        if task.term is not None:
            risk = risk + self.expressions.quadratic(task.term)
        return replace(self._meet(risk, task.goal), model=task.model)

    def answer(
        self, problem: cp.Problem, risk: Any, unit: float | None, listed: Mapping[str, Any]
    ) -> Candidate:
        """Solve any problem in this engine's variable, whose objective is of size ``unit``. lam is left as NaN."""
        compiled = compile_problem(problem, self.expressions.variable, unit)
        with np.errstate(all="ignore"):
            proof, report = compiled.solve(self.solver)
        return replace(self._candidate(compiled, proof, report, listed), risk=float(risk.value))

    def _is_step(self, task: Task) -> bool:
        """Whether it has a quadratic part and a finite lam, and needs no witness, as the steps of every search do.

        A wide design's quadratic would be far larger in the variable, which is then the weights.
        """
        has_quadratic = (
            (task.model is not None and task.term is None) if task.rows is None else task.term is not None
        )
        is_primal = isinstance(task.goal, Primal) and bool(np.isfinite(task.goal.lam).all())
        return has_quadratic and is_primal and task.solver == EXACT and self.objective.geometry.images is None

    def _step(self, task: Task) -> Candidate:
        """Steps differ only in their quadratic, so they share one compilation, and each starts from the last."""
        quadratic = task.term or task.model
        assert quadratic is not None and isinstance(task.goal, Primal)
        lam = task.goal.lam
        steps = self._steps
        if steps.compiled is None or steps.rows is not task.rows:
            steps.compiled = self._without_quadratic(task.rows)
            steps.rows = task.rows
            steps.last = None
        unit = self.expressions.unit
        hessian = 2 * unit**2 * (quadratic.curvature + self.objective.geometry.stiffness(lam))
        compiled = steps.compiled.plus(hessian, unit * quadratic.gradient(np.zeros(len(hessian))))
        with np.errstate(all="ignore"):
            steps.last, report = compiled.solve_from(steps.last, self.solver)
        found = self._candidate(compiled, steps.last, report, self.expressions.constraints)
        risk = quadratic(found.v) + (0.0 if task.rows is None else task.rows(found.v))
        return replace(found, lam=lam, risk=float(risk), model=task.model)

    def _without_quadratic(self, rows: KinkRows | None) -> Compiled:
        expressions = self.expressions
        variable = expressions.variable
        # Zeros keep every coordinate in the problem.
        risk = np.zeros(variable.size) @ variable if rows is None else rows.expression(expressions.v)
        problem = cp.Problem(cp.Minimize(risk + expressions.penalty), list(expressions.constraints.values()))
        return compile_problem(problem, variable, self.objective.units.risk)

    def _candidate(
        self, compiled: Compiled, proof: Proof, report: SolverReport, listed: Mapping[str, Any]
    ) -> Candidate:
        """From the values that a solved problem has left in its expressions. lam and the risk are left as NaN."""
        expressions = self.expressions
        geometry = self.objective.geometry
        with np.errstate(all="ignore"):
            if not np.isfinite(expressions.penalty.value):  # as x^2 / s is not, where both have reached 0
                for own in set(expressions.penalty.variables()) - {expressions.variable}:
                    own.value = own.value + INSIDE
            penalty = float(expressions.penalty.value)
        null = np.flatnonzero(geometry.gram == 0)
        return Candidate(
            expressions.v.value,
            self.setting.everyone(np.nan),
            np.nan,
            proof,
            report,
            penalty=np.inf
            if np.isnan(penalty)
            else penalty,  # outside its domain, as -log(w) is just below 0
            constraints=tuple(_elements(listed)),
            flat=np.eye(geometry.size)[:, null] @ compiled.flat(proof, null)
            if len(null)
            else np.zeros((0, 0)),
            params=None if geometry.images is None else expressions.w.value,
        )

    def _meet(self, risk: Any, goal: Goal) -> Candidate:
        if isinstance(goal, Primal):
            if np.isinf(goal.lam).all():
                return self._limit(risk)
            return replace(self._least_cost(self.expressions.pose(risk, goal)[0], risk), lam=goal.lam)
        assert isinstance(goal, Dual | Budget)
        try:
            found = self._dual(risk, goal) if isinstance(goal, Dual) else self._budget(risk, goal)
            certify(self.setting, self.objective, goal, found)
        except (InfeasibleError, SolverError):
            if isinstance(goal, Dual):
                self._demand_feasible(goal)
                if len(goal.bound) > 1:
                    raise
            return self._search(risk, goal)
        return found

    def _least_cost(self, problem: cp.Problem, risk: Any) -> Candidate:
        return self.answer(problem, risk, self.objective.units.risk, self.expressions.constraints)

    def _dual(self, risk: Any, goal: Dual) -> Candidate:
        if not goal.bound.any():
            return self._limit(risk)
        problem, bounds = self.expressions.pose(risk, goal)
        return replace(self._least_cost(problem, risk), lam=lam_of(goal, bounds))

    def _budget(self, risk: Any, goal: Budget) -> Candidate:
        limit = self._limit(risk)
        if limit.risk + limit.penalty <= goal.cap:
            return limit
        problem, (budget,) = self.expressions.pose(risk, goal)
        found = self.answer(problem, risk, self.expressions.unit**2, self.expressions.constraints)
        if not _price(budget) > 0:
            raise SolverError(f"{self.solver} gave the budget no multiplier.")
        lam = 1 / _price(budget)
        listed = tuple(row._replace(multiplier=row.multiplier * lam) for row in found.constraints)
        return replace(found, lam=self.setting.everyone(lam), constraints=listed)

    def _search(self, risk: Any, goal: Dual | Budget) -> Candidate:
        """Meet a bound or a budget by a scalar search over the primal, which solvers find far easier.

        A penalty inside the budget's constraint cannot be scaled well if its parts differ vastly in size.
        """
        return meet(self.objective, goal, lambda lam: self._meet(risk, Primal(lam)))

    def _limit(self, risk: Any) -> Candidate:
        """The least cost among the weights with the least V."""
        expressions = self.expressions
        opaque = np.flatnonzero(self.objective.geometry.opacity)
        target = self._least_opaque
        pinned = [expressions.v[opaque] == target[opaque]] if len(opaque) else []
        problem = cp.Problem(
            cp.Minimize(risk + expressions.penalty), [*pinned, *expressions.constraints.values()]
        )
        found = self._least_cost(problem, risk)
        found.v[opaque] = target[opaque]
        return replace(found, lam=self.setting.everyone(np.inf))

    @cached_property
    def _least_opaque(self) -> Vector:
        return self._least(sum(self.expressions.cond_var))

    def _least(self, cond_var: Any) -> Vector:
        """A v that minimises ``cond_var`` under the user's constraints; what is within rounding of zero is zero."""
        expressions = self.expressions
        geometry = self.objective.geometry
        if not expressions.constraints:
            return np.zeros(geometry.size)
        problem = cp.Problem(
            cp.Minimize(cond_var), [*expressions.constraints.values(), *expressions.penalty.domain]
        )
        proof, _ = compile_problem(problem, expressions.variable, expressions.unit**2).solve(self.solver)
        if not proof.residuals().worst < TOLERANCE:
            raise SolverError(f"{self.solver} did not find the lowest entropy that the constraints allow.")
        v = expressions.v.value
        return v if cond_var.value > (NO_SURPRISE * expressions.unit) ** 2 else v * (geometry.opacity == 0)

    def _demand_feasible(self, goal: Dual) -> None:
        """Raise if the constraints contradict each other, or leave some user's bound out of reach."""
        for at, (user, bound) in enumerate(zip(self.setting.users, goal.bound)):
            least = self.objective.geometry.cond_var(self._least(self.expressions.cond_var[at]))[at]
            if least > max(bound, (NO_SURPRISE * self.expressions.unit) ** 2):
                with np.errstate(divide="ignore"):
                    asked, lowest = np.log([bound, least]) / 2
                raise InfeasibleError(
                    f"the bound eta = {asked:.6g} cannot be met: under the constraints, the lowest entropy given "
                    f"{user} is {lowest:.6g}. Raise the bound, or relax a constraint."
                ) from None

    @cached_property
    def smooth_terms(self) -> tuple[Matrix, Matrix] | None:
        """The directions that the equalities leave free, and half the penalty's Hessian along them.

        None unless the penalty is quadratic.
        """
        expressions = self.expressions
        equalities = [
            each for each in expressions.constraints.values() if isinstance(each, cp.constraints.Equality)
        ]
        anchor = cp.sum(expressions.variable)  # keeps every coordinate in the problem
        problem = cp.Problem(cp.Minimize(expressions.penalty + anchor), equalities)
        compiled = compile_problem(problem, expressions.variable, 1.0)
        program = compiled.program
        if len(program.b) > program.cones.zero:
            return None
        free = null_space(program.A.toarray()) if len(program.b) else np.eye(len(program.q))
        return free[compiled.anchors], free.T @ (program.P @ free) / (2 * expressions.unit**2)


def _price(constraint: Any) -> float:
    return 0.0 if constraint is None else float(np.sum(constraint.dual_value))


def lam_of(goal: Dual, bounds: list[Any]) -> Vector:
    """Each bound is on the square root of V, so its multiplier is 2 * sqrt(V) * lam."""
    return np.array([_price(each) for each in bounds]) / (2 * np.sqrt(goal.bound))


def _elements(constraints: Mapping[str, Any]) -> Iterator[Constraint]:
    """A row for each element of each constraint."""
    for name, constraint in constraints.items():
        if isinstance(constraint, cp.constraints.Equality | cp.constraints.Inequality):
            slacks = -np.ravel(constraint.expr.value)
            duals = np.ravel(constraint.dual_value)
        else:
            size = max(np.abs(part.value).max() for part in constraint.dual_variables)
            slacks = np.array([np.nan])
            duals = np.array([size])
        kind = "equality" if isinstance(constraint, cp.constraints.Equality) else "inequality"
        for at, (slack, dual) in enumerate(zip(slacks, duals)):
            label = name if len(slacks) == 1 else f"{name}[{at}]"
            active = kind == "equality" or bool(dual != 0)
            yield Constraint(label, 0.0 if active else float(slack), float(dual), active, kind)
