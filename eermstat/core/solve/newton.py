"""The engine for a smooth risk: let another engine solve its quadratic model, move there, and model it again.

This is the proximal Newton method. The penalties, the constraints and the goal are all in the inner program, so every
variant that an inner engine solves for squared loss is solved for a family too.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.core.objective.goals import Goal
from eermstat.core.objective.quadratic import Quadratic, Units
from eermstat.core.objective.risks import Objective, SmoothObjective
from eermstat.core.solve.engine import Candidate, Engine, Task
from eermstat.core.solve.separation import Escape, flat_direction, pinned, separation_along
from eermstat.core.solve.solvers import EXACT
from eermstat.errors import DataError, EERMError, SolverError

# Lengths and errors are in the objective's own units.
# Stop where the model's gradient is this near the risk's.
MOST_STEPS = 200
PRECISION = 1e-11
# A pilot's optimum is itself only this near the whole sample's.
PILOT_STEPS = 10
PILOT_PRECISION = 1e-5
# A shorter step is within the certificate's tolerance, and leaves the curvature as good for standard errors.
NO_STEP = 7e-8
# A model's error is of the order of the step squared. A longer step with as small an error means that the risk has
# flattened out, and not that the steps have converged.
CONVERGED_STEP = 30
# A step this long, with this little curvature, may be one of an endless series.
LONG_STEP = 1e-4
FLAT = 1e-7
MOST_BEND = 1.8  # Armijo's condition, asking for a tenth of the fall that the gradient promises
MOST_HALVINGS = 100
# If a feature orders all survival times, the least risk is 0, but steps stall below this share of a typical risk.
NEARLY_NONE = 0.01


@dataclass(frozen=True)
class Newton(Engine):
    inner: Callable[[Task], Candidate]
    # Tests whether a long step with no curvature shows separation.
    escape: Callable[[Goal, Candidate, Vector], Escape | None]

    def supports(self, task: Task) -> bool:
        return task.model is None and isinstance(self.objective, SmoothObjective)

    def solve(self, task: Task) -> Candidate:
        try:
            return self._minimise(
                task, self.objective, task.near or self._first_model(task), MOST_STEPS, PRECISION
            )
        except np.linalg.LinAlgError as error:
            raise SolverError(
                "the risk has no curvature in some direction, so the fit is not unique."
            ) from error

    def _first_model(self, task: Task) -> Quadratic:
        objective = self.objective
        assert isinstance(objective, SmoothObjective)
        if objective.pilot is None:
            return objective.start
        try:
            v = self._near_optimum(task._replace(solver=EXACT), objective.pilot)
        except (EERMError, np.linalg.LinAlgError):  # a rare level may separate a share of the rows
            v = objective.start.point
        return objective.model_at(v)

    def _near_optimum(self, task: Task, pilot: Objective) -> Vector:
        """One step from the pilot's optimum, on all rows.

        The pilot also shows how far the risk departs from its model over that step, and to allow for it saves a pass.
        """
        near = self._minimise(task, pilot, self.objective.start, PILOT_STEPS, PILOT_PRECISION)
        assert near.measured is not None
        task = task._replace(guess=near.guess)
        model = self.objective.model_at(near.v)
        departure = pilot.model_at(self._step(task, model).v) - near.measured
        return self._step(task, departure + model).v

    def _minimise(
        self, task: Task, risk: Objective, model: Quadratic, steps: int, precision: float
    ) -> Candidate:
        units = self.objective.units
        separating = task.separating

        felt = self.objective.geometry.gram > 0  # a step along aliased columns changes no prediction

        def model_at(v: Vector) -> Quadratic:
            return pinned(risk.model_at(v), separating, units.curvature)

        is_fresh = False  # whether the model is of this very risk, which a first one need not be
        for _ in range(steps):
            found = self._step(task._replace(solver=EXACT), model)
            task = task._replace(guess=found.guess)
            step = found.v - model.point
            length = np.linalg.norm(step * felt) / units.predictor
            bend = step @ model.curvature @ step
            if length < NO_STEP and is_fresh:
                # The rows were measured so near this point that another pass would show only rounding.
                trial = Quadratic(found.v, model(found.v), model.gradient(found.v), model.curvature)
            else:
                trial = model_at(found.v)
            with np.errstate(all="ignore"):
                error = np.linalg.norm(trial.slope - model.gradient(found.v)) / units.gradient
            # Where a penalty alone holds separated classes, the cost is tiny, and the errors must be so too.
            enough = precision * min(abs(trial.value + found.penalty) / units.risk, 1.0)
            converged = length < NO_STEP or (error < enough and length < CONVERGED_STEP * np.sqrt(precision))
            limit = None
            if risk is self.objective and not risk.loss.shifts:
                if converged and separating is None:
                    limit = self._passed_limit(task.goal, found, trial)
                elif not converged and length > LONG_STEP and bend < FLAT * units.risk * length**2:
                    limit = self.escape(task.goal, found, step)
            if converged and limit is None:
                if task.solver != EXACT and risk is self.objective and np.isnan(found.report.polish):
                    found = self._step(task, model)  # only the last step needs a witness
                return replace(found, measured=trial, separating=separating)
            if limit is not None:
                model = pinned(*limit, units.curvature)
                separating = limit.separating
                is_fresh = False
            elif better := _line_search(model_at, model, trial, units):
                model = better
                is_fresh = True
            else:
                raise self._failure("no Newton step lowers the risk.", model)
        raise self._failure(f"the fit did not converge in {steps} Newton steps.", model)

    def _passed_limit(self, goal: Goal, found: Candidate, model: Quadratic) -> Escape | None:
        """One step can take separated rows to where their loss is below rounding, so that no later step shows them."""
        objective = self.objective
        if objective.has_nuisance or not objective.may_separate:
            return None
        direction = flat_direction(objective, model)
        if direction is None:
            return None
        return self.escape(goal, found, direction) or self.escape(goal, found, -direction)

    def _step(self, task: Task, model: Quadratic) -> Candidate:
        if task.term is None:
            return self.inner(task._replace(model=model))
        found = self.inner(task._replace(model=model + task.term, term=None))
        return replace(found, model=model, risk=model(found.v))

    def _failure(self, message: str, model: Quadratic) -> EERMError:
        """Where a link gives no mean for some predictors, steps stall at that edge."""
        loss = self.setting.loss
        if not loss.ordinary and model.value < NEARLY_NONE * self.objective.units.risk:
            return separation_along(self.setting, self.objective.geometry, model.point)
        if np.isinf(loss.lowest):
            return SolverError(message)
        return DataError(
            f"under {loss.name} the best fit puts some rows on the edge of the link's domain, where it is not "
            "smooth and cannot be certified. Use the log link."
        )


def _line_search(
    model_at: Callable[[Vector], Quadratic], model: Quadratic, trial: Quadratic, units: Units
) -> Quadratic | None:
    """Halve the step d until the risk changes by at most slope'd + MOST_BEND * d'Hd, scaled by the step's share.

    That is Armijo's condition for the whole objective, whatever convex penalty or constraint comes with the risk.
    There is no step from the edge of the risk's domain, if it leads outside.
    """
    slack = PRECISION * units.risk
    step = trial.point - model.point
    allowed = model.slope @ step + MOST_BEND * step @ model.curvature @ step
    for halvings in range(1, MOST_HALVINGS):
        if trial.value - model.value <= allowed * 2.0 ** (1 - halvings) + slack:
            return trial
        length = np.linalg.norm(trial.point - model.point) / units.predictor
        if length < NO_STEP and not np.isfinite(trial.value):
            return None
        trial = model_at(model.point + step * 2.0**-halvings)
    return None
