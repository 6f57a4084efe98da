"""The engine for a kinked loss on any number of rows.

1. A fit to a few of the rows gives a start.
2. Newton steps on the kernel's model of the risk come so near the optimum that few rows are still to cross the kink.
3. Another engine solves the program exactly on the rows near the kink, with the others merged.
4. If the merged risk is not the true one at that point, some merged row has crossed, so more rows are taken.

Each step is a pass over the rows, so it works on a cluster. Only the last two decide the answer.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.core.objective.kink_rows import KinkRows, rows_near
from eermstat.core.objective.quadratic import Quadratic
from eermstat.core.objective.robust import KinkedObjective
from eermstat.core.solve.engine import Candidate, Engine, Guess, Stalled, Task
from eermstat.core.solve.kinked.interior import minimise
from eermstat.core.solve.newton import MOST_BEND
from eermstat.core.solve.solvers import EXACT

# The rows that are first taken: so many for each weight, and so many times the root of their number. Newton steps
# leave about a tenth as many to cross.
NEAR_PER_WEIGHT = 30
NEAR_PER_ROOT = 2
GROWTH = 4
MOST_STEPS = 15
MOST_HALVINGS = 4
DAMPING = 0.02  # of the mean curvature: a rare level may have no row within the kernel
START_RIDGE = 1e-4  # holds the weights that a few rows do not decide
SAME_RISK = 1e-13  # relative: the rounding in a sum over the rows


@dataclass(frozen=True)
class NearKink(Engine):
    objective: KinkedObjective
    inner: Callable[[Task], Candidate]

    def supports(self, task: Task) -> bool:
        return task.model is None and task.rows is None

    def solve(self, task: Task) -> Candidate:
        objective = self.objective
        count = NEAR_PER_WEIGHT * objective.geometry.size + NEAR_PER_ROOT * np.sqrt(objective.sample.count)
        share = count / objective.sample.count
        if share * GROWTH < 1:
            guess = self._approach(task, count)
            while share * 2 < 1:
                found = self.inner(task._replace(rows=rows_near(objective, guess.v, share), guess=guess))
                risk = objective.risk_at(found.v)
                if risk - found.risk <= SAME_RISK * (risk + objective.units.risk):
                    return replace(found, true_risk=risk)
                share *= GROWTH
            task = task._replace(guess=guess)
        return self.inner(task._replace(rows=self._all_rows))

    @cached_property
    def _all_rows(self) -> KinkRows:
        return rows_near(self.objective, np.zeros(self.objective.geometry.size))

    @cached_property
    def _start(self) -> Vector:
        """Plain ERM on a few rows."""
        units = self.objective.units
        zeros = np.zeros(self.objective.geometry.size)
        rows = rows_near(self.objective.few, zeros).scaled(units)
        with suppress(Stalled):
            return units.predictor * minimise(rows, START_RIDGE * np.eye(len(zeros)), zeros)[0]
        return zeros

    def _approach(self, task: Task, count: float) -> Guess:
        """Newton steps, until one takes fewer than ``count`` rows across the kink, or gains nothing."""
        objective = self.objective
        guess = task.guess
        model = self._model_at(self._start if guess is None else guess.v)
        for _ in range(MOST_STEPS):
            guess = self.inner(task._replace(model=model, solver=EXACT, guess=guess)).guess
            step = guess.v - model.point
            bend = step @ model.curvature @ step
            mean = np.mean(np.diag(model.curvature))
            if 2 * np.sqrt(bend * mean) * objective.sample.count < count:
                break
            for share in 0.5 ** np.arange(MOST_HALVINGS):
                trial = self._model_at(model.point + share * step)
                if trial.value - model.value <= share * (model.slope @ step + MOST_BEND * bend):
                    break
            else:
                return guess._replace(v=model.point)
            model = trial
        assert guess is not None
        return guess

    def _model_at(self, v: Vector) -> Quadratic:
        model = self.objective.rough_model_at(v)
        damping = DAMPING * np.mean(np.diag(model.curvature)) * self.objective.geometry.gram
        return replace(model, curvature=model.curvature + np.diag(damping))
