"""One loss on one sample, with its penalties and constraints, ready to be solved for any goal."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from eermstat.core import newton, spectral
from eermstat.core.columns import Matrix, Vector
from eermstat.core.geometry import Geometry, canonical
from eermstat.core.goals import Budget, Dual, Goal, Primal
from eermstat.core.kkt import Constraint
from eermstat.core.moments import Moments
from eermstat.core.quadratic import Quadratic, Units
from eermstat.core.sample import Sample
from eermstat.core.setting import Setting
from eermstat.core.solution import Solution
from eermstat.core.solvers import DEFAULT, EXACT
from eermstat.errors import DataError, EERMError, InfeasibleError, SolverError

if TYPE_CHECKING:
    from eermstat.core.conic import Conic

PILOT_ROWS = 30_000


class Separation(DataError):
    """The risk falls for ever along some direction, so there is no optimum."""


@dataclass(frozen=True)
class Problem:
    setting: Setting
    sample: Sample
    moments: Moments
    geometry: Geometry
    solver: str = EXACT  # for programs that have no exact solution, this means the default

    @classmethod
    def of(cls, setting: Setting, sample: Sample, moments: Moments, solver: str = EXACT) -> "Problem":
        """Judge aliasing on plain ERM: a column that others reproduce stays if the penalty decides its weight."""

        def keeping(unaliased: Collection[int]) -> Problem:
            geometry = canonical(moments.factor, setting.layout, setting.loss.shifts, unaliased)
            return cls(setting, sample, moments, geometry, solver)

        problem = keeping(range(len(setting.names)) if setting.terms else ())
        if problem.geometry.gram.all() or problem.erm is None or not problem.erm.flat.size:
            return problem
        undecided = _last_columns(problem.geometry, problem.erm.flat)
        fewer = keeping(np.setdiff1d(np.arange(len(setting.names)), undecided).tolist())
        try:
            if fewer.erm is not None and fewer.erm.cost <= problem.erm.cost + 1e-9 * problem.units.risk:
                return fewer
        except InfeasibleError:
            pass
        names = ", ".join(setting.names[at] for at in undecided[:5])
        raise DataError(
            f"the solution is not unique: other columns reproduce {names}, and the penalty and constraints do not "
            "decide between them. Remove such columns, or add l2."
        )

    def on(self, sample: Sample, moments: Moments | None = None) -> "Problem":
        """The same problem on other rows of the same design."""
        moments = moments or sample.sum(partial(Moments.of, basis=self.moments.basis))
        return Problem.of(self.setting, sample, moments, self.solver)

    def bare(self) -> "Problem":
        """Without what it has worked out so far, to be sent to another process."""
        return replace(self)

    @cached_property
    def erm(self) -> Solution | None:
        """The fit at lam = 0, where there is one."""
        with suppress(Separation):
            return self.solve(Primal(self.setting.everyone(0.0)))
        return None

    @cached_property
    def limit(self) -> Solution | None:
        """The fit at lam = inf, where one can be certified. A penalty such as -log(w) leaves none."""
        with suppress(Separation, InfeasibleError, SolverError):
            return self.solve(Primal(self.setting.everyone(np.inf)))
        return None

    def require_erm(self) -> Solution:
        return self.erm or self.solve(Primal(self.setting.everyone(0.0)))  # which says why there is none

    def params(self, solution: Solution) -> Vector:
        """The weights in the user's units. Those within the certificate's precision of a corner are exactly on it."""
        params = self.geometry.params(solution.v)
        precision = np.clip(1e3 * solution.kkt.worst, 1e-12, 1e-7) * self.units.predictor
        for term in self.setting.terms:
            for at, corner in term.corners(self.conic.parts.w):
                if abs(params[at] - corner) <= precision * np.linalg.norm(self.geometry.coefs[at]):
                    params[at] = corner
        return params

    @property
    def has_closed_form(self) -> bool:
        return self.setting.loss.method == "moments" and not self.setting.terms

    def is_spectral(self, goal: Goal) -> bool:
        """Whether the goal lies on the exact path."""
        if self.setting.terms or self.setting.loss.method == "rows":
            return False
        if isinstance(goal, Dual):
            return len(goal.bound) == 1
        return isinstance(goal, Budget) or bool(np.all(goal.lam == goal.lam[0]))

    def solve(self, goal: Goal, near: Solution | None = None, solver: str = EXACT) -> Solution:
        """The certified solution. ``solver`` is for the exact path, which needs none; `conic` has its own."""
        step = partial(self._solve_model, goal=goal, solver=solver)
        match self.setting.loss.method:
            case "moments":
                solution = step(self.start)
            case "newton":
                solution = self._newton(step, near)
            case "rows":
                solution = self.conic.solve(self._row_risk, goal)
                if self.setting.loss.classifies and solution.cost + np.sum(solution.lam) < 1e-9:
                    raise self._separation(solution.v)
        solution = self._annotated(solution, goal)
        solution.kkt.demand()
        return solution

    def _solve_model(self, model: Quadratic, goal: Goal, solver: str) -> Solution:
        if not self.is_spectral(goal):
            return replace(self.conic.solve(self.conic.parts.risk(model), goal), model=model)
        found = spectral.solve(model, self.geometry.opacity, goal, self.units, solver)
        return replace(
            found, lam=self.setting.everyone(found.lam[0]), cond_var=self.geometry.cond_var(found.v)
        )

    def _annotated(self, solution: Solution, goal: Goal) -> Solution:
        """List the goal's own constraints in the certificate, checked in the terms in which they were asked."""
        lam, listed = solution.lam, []
        active = lam > 0
        if isinstance(goal, Dual):
            for user, slack, price in zip(self.setting.users, goal.bound - solution.cond_var, lam.tolist()):
                listed.append(
                    Constraint(
                        f"cond_var | {user}", 0.0 if price else float(slack), price, price > 0, "bound"
                    )
                )
        if isinstance(goal, Budget):
            active &= np.isfinite(lam)
            slack = 0.0 if active[0] else goal.cap - solution.cost
            listed.append(Constraint("risk budget", slack, float(lam[0]), bool(active[0]), "bound"))
        overshoot = goal.overshoot(solution.cost, solution.cond_var, self.units.risk)
        kkt = replace(
            solution.kkt,
            primal_feasibility=max(solution.kkt.primal_feasibility, overshoot),
            multiplier=lam.item() if len(lam) == 1 else lam,
            active=active.item() if len(lam) == 1 else active,
            constraints=(*listed, *solution.kkt.constraints),
        )
        return replace(solution, kkt=kkt)

    @cached_property
    def conic(self) -> "Conic":
        from eermstat.core.conic import Conic
        from eermstat.core.program import parts_of

        parts = parts_of(self.setting, self.geometry, self.units)
        return Conic(self.setting, parts, DEFAULT if self.solver == EXACT else self.solver)

    @cached_property
    def _row_risk(self) -> Any:
        return self.conic.parts.row_risk(self.sample, self.setting.loss)

    def risk_expression(self) -> Any:
        """The true risk, for cvxpy."""
        return self.conic.parts.risk(self.start) if self.setting.loss.method == "moments" else self._row_risk

    def model_at(self, v: Vector) -> Quadratic:
        return newton.model_at(self.sample, self.geometry, self.setting.loss, v)

    @cached_property
    def start(self) -> Quadratic:
        """For squared loss the risk itself; for a family, its model at the constant prediction."""
        geometry, layout, loss = self.geometry, self.setting.layout, self.setting.loss
        if loss.method != "newton":
            erm, risk = geometry.least_squares
            return Quadratic(erm, risk, np.zeros(geometry.size), np.diag(geometry.gram))
        if self._pilot is not None:
            return self._pilot.start
        constant = geometry.factor @ layout.plain(0)
        level = loss.link(constant @ geometry.factor @ layout.plain(layout.response))  # type: ignore[attr-defined]
        target = level * constant - geometry.factor @ layout.plain(layout.offset)
        return self.model_at(geometry.basis.T @ target)

    @cached_property
    def units(self) -> Units:
        loss, start = self.setting.loss, self.start
        if loss.method == "newton":
            risk = start.value or 1.0
            return Units(risk, float(np.sqrt(risk / np.mean(np.diag(start.curvature)))))
        spread = float(np.sqrt(start.value + start.point @ start.point)) or 1.0
        if not loss.shifts:
            return Units(1.0, 1.0)
        return Units(float(loss.value(np.array([-spread, spread]), np.zeros(2)).mean()), spread)

    @cached_property
    def _pilot(self) -> "Problem | None":
        """A share of the rows of a large sample, on which the first Newton steps cost next to nothing."""
        every = self.sample.count // max(PILOT_ROWS, 300 * self.geometry.size)
        return replace(self, sample=self.sample.held(every)) if every >= 3 else None

    def _newton(self, step: Any, near: Solution | None) -> Solution:
        model = self.start if near is None or near.model is None else near.model
        try:
            if near is None and self._pilot is not None:
                model = self.model_at(self._rehearse(self._pilot, step))
            return newton.minimise(model, self.model_at, step, self.units, self._check_separation)
        except np.linalg.LinAlgError as error:
            raise SolverError(
                "the risk has no curvature in some direction, so the fit is not unique."
            ) from error

    def _rehearse(self, pilot: "Problem", step: Any) -> Vector:
        try:
            return newton.minimise(self.start, pilot.model_at, step, self.units, lambda *_: None, 10, 1e-5).v
        except (EERMError, np.linalg.LinAlgError):  # a rare level may separate a share of the rows
            return self.start.point

    def _check_separation(self, solution: Solution, step: Vector) -> None:
        geometry, near, far = self.geometry, solution.v, solution.v + 50 * step
        priced = solution.lam > 0
        if np.any(geometry.cond_var(far)[priced] > 2 * solution.cond_var[priced] + 1e-12):
            return
        if self.setting.terms and self.conic.holds_back(near, far):
            return
        if newton.recedes(self.sample, geometry, self.setting.loss, near, far):
            raise self._separation(step)

    def _separation(self, direction: Vector) -> Separation:
        geometry = self.geometry
        sizes = (
            np.abs(geometry.coefs @ direction) * geometry.features.spread * (geometry.layout.features != 0)
        )
        names = [self.setting.names[at] for at in np.argsort(-sizes)[:5] if sizes[at] >= 0.05 * sizes.max()]
        return Separation(
            f"perfect separation: {', '.join(names)} predicts some or all of the responses without error, so no "
            "finite weights are best. Drop or merge such columns, add l2, or bound the entropy with lam or eta."
        )


def _last_columns(geometry: Geometry, flat: Any) -> list[int]:
    """For each flat direction a column that pins it down, as late in the formula as can be."""
    moves: Matrix = geometry.features.spread[:, None] * (geometry.coefs @ flat)
    chosen: list[int] = []
    for at in reversed(np.flatnonzero(geometry.layout.features).tolist()):
        if np.linalg.norm(moves[at]) > 1e-4:
            chosen.append(at)
            moves -= np.outer(moves @ moves[at], moves[at]) / (moves[at] @ moves[at])
    return chosen
