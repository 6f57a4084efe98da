"""The engine for penalties, constraints and kinked losses.

It replaces the ratio by a convex model, `VarianceRatio.model_at`. The cost plus lam times that model is a program that
the paper's engines solve, and a search finds the lam that meets the goal. It then models the ratio at the answer, and
repeats until the answer no longer moves. Anderson's acceleration makes that a few steps.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import lru_cache

import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.core.objective.goals import Goal, Primal
from eermstat.core.objective.quadratic import Quadratic
from eermstat.core.solve.engine import Candidate, Engine, Task
from eermstat.core.solve.following.ratio import VarianceRatio
from eermstat.core.solve.following.stopping import (
    AT_CEILING,
    FollowingCandidate,
    Position,
    demand_reachable,
    miss,
    nearest_root,
    stays_at_erm,
)
from eermstat.core.solve.solvers import EXACT
from eermstat.errors import DataError

# The search runs over the logarithm of the model's stiffness, as a multiple of the risk's curvature. The greatest
# stiffness stands for the ceiling.
SOFTEST = math.log(1e-14)
STIFFEST = math.log(1e6)
FIRST_STEP = 0.5
LONGEST_STEP = 2.0
# Moves are shares of a typical predictor. It stops at the first; or at the second, once the steps gain nothing more.
PRECISION = 1e-11
ROUNDING = 1e-8
ROUGH = 1e-3  # a search may miss its goal by this share of the last move
MOST_STEPS = 80
PATIENCE = 2
# Near the ceiling a lasso may leave nothing. A variance of this share of plain ERM's is on its way there.
VANISHED = 1e-8
RUNAWAY = 1e3  # one of this many times plain ERM's grows at no cost in risk, and would never stop
# Those two are measured by plain ERM's variance, up to this multiple of a typical one.
MOST_VARIANCE = 100
RUNS_AWAY = (
    "some rows can be predicted ever more boldly at no cost in risk, and that always follows the signal better, so no "
    "finite weights are best. Add l2, or leave out calibrate and signal_r2."
)
# The ratio does not change with the weights' scale, and nor need a kinked risk, so steps can drift along it for ever.
# After so many that gain nothing, the scale is held by this share of lam, or of the risk's curvature if that is less.
STALLED = 8
HOLD = 1e-4
MEMORY = 5  # the steps from which Anderson's method extrapolates
LEAST_SHARE = 1 / 16  # of a step, which is halved whenever one overshoots


class Runaway(DataError):
    """The ratio falls for ever, as the weights grow."""


@dataclass(frozen=True)
class GaussNewton(Engine):
    ratio: VarianceRatio
    paper: Callable[[Task], Candidate]

    def supports(self, task: Task) -> bool:
        return True

    def solve(self, task: Task) -> Candidate:
        ratio = self.ratio
        erm = self._paper_at(task._replace(solver=EXACT), 0.0)
        position = self._position(erm, 0.0)
        if stays_at_erm(task.goal, position, ratio.lowest):
            return self._paper_at(task, 0.0)
        demand_reachable(task.goal, ratio.lowest if ratio.variance(erm.v) else 1.0)
        start = task.guess if task.guess is not None and ratio.variance(task.guess.v) else erm.guess
        if not ratio.variance(start.v):
            return self._paper_at(task, 0.0)
        # A kinked loss can leave plain ERM's weights anywhere along a direction of no risk.
        usual = min(ratio.variance(erm.v), MOST_VARIANCE * self.objective.units.predictor**2)
        found, model = self._fixed_point(task._replace(solver=EXACT, guess=start), position.cost, usual)
        if ratio.variance(found.v) <= VANISHED * usual:
            demand_reachable(task.goal, ratio(erm.v))
            return self._paper_at(task, np.inf)
        if found.at_ceiling:
            demand_reachable(task.goal, ratio(found.v))
            if ratio(found.v) < AT_CEILING:
                return self._paper_at(task, np.inf)
        if task.solver == EXACT:
            return found
        return self._under(_near(task, found), model, found.lam.mean(), found.at_ceiling)

    def _fixed_point(self, task: Task, least: float, usual: float) -> tuple[FollowingCandidate, Quadratic]:
        """The answer that lies nearest to the point at which the ratio was modelled, and that model."""
        assert task.guess is not None
        ratio = self.ratio
        unit = self.objective.units.predictor
        measure = ratio.unexplained + ratio.total  # a kinked loss may leave the intercept undecided
        v = task.guess.v
        steps = Anderson()
        move = np.inf
        shortest = np.inf
        slope = 0.0
        idle = 0
        hold = 0.0
        for _ in range(MOST_STEPS):
            model = ratio.model_at(v, hold)
            found, slope = self._meet(task, model, least, move, slope)
            task = _near(task, found)
            step = found.v - v
            move = math.sqrt(max(step @ measure @ step, 0.0)) / unit
            move = max(move, abs(self._miss(task.goal, found, least)) * (not found.at_ceiling))
            idle = 0 if move < shortest / 2 else idle + 1
            if move < shortest:
                best = (found, model)
                shortest = move
            if ratio.variance(found.v) > RUNAWAY * usual:
                raise Runaway(RUNS_AWAY)
            if ratio.variance(found.v) <= VANISHED * usual:
                return found, model
            if shortest < self._enough(task, found) or (shortest < ROUNDING and idle >= PATIENCE):
                break
            if idle >= STALLED:
                hold = HOLD / max(1.0, found.lam.mean() / self.objective.units.curvature)
            v = steps.next(v, step)
        return best

    def _enough(self, task: Task, found: Candidate) -> float:
        """A model of the risk is only good to the square of the step from its point, so no more is asked of it."""
        if task.model is None or self.objective.exact is not None:
            return PRECISION
        step = (found.v - task.model.point) / self.objective.units.predictor
        return max(PRECISION, ROUGH * float(step @ (step * self.objective.geometry.gram)))

    def _meet(
        self, task: Task, model: Quadratic, least: float, move: float, slope: float
    ) -> tuple[FollowingCandidate, float]:
        """Meet the goal with one model of the ratio: roughly, while the last ``move`` was long.

        ``slope`` is that of the goal's `miss` in log lam, if the last search found it. This one's is returned.
        """
        assert task.guess is not None
        goal = task.goal
        unit = self.objective.units.curvature / (self.ratio.steepness(model.point) or 1.0)
        if isinstance(goal, Primal):
            stiffest = unit * math.exp(STIFFEST)
            return self._under(
                task, model, min(goal.lam.mean(), stiffest), goal.lam.mean() >= stiffest
            ), slope
        misses: dict[float, float] = {}

        @lru_cache(maxsize=2)  # a wide program is as large as the data
        def at(place: float) -> FollowingCandidate:
            nonlocal task
            found = self._under(task, model, unit * math.exp(place), place == STIFFEST)
            task = _near(task, found)
            return found

        def missed(place: float) -> float:
            if place not in misses:
                misses[place] = self._miss(goal, at(place), least)
            return misses[place]

        lam = task.guess.lam.mean()
        start = min(max(math.log(lam / unit), SOFTEST), STIFFEST) if lam else 0.0
        step = min(abs(missed(start)) / slope, LONGEST_STEP) if slope > 0 else FIRST_STEP
        tolerance = max(ROUGH * min(move, 1.0), PRECISION / 10)
        place = nearest_root(
            missed, start, (max(step, PRECISION), LONGEST_STEP), (SOFTEST, STIFFEST), tolerance
        )
        if abs(place - start) > ROUNDING:
            slope = (misses[place] - misses[start]) / (place - start)
        return at(place), slope

    def _under(self, task: Task, model: Quadratic, lam: float, at_ceiling: bool) -> FollowingCandidate:
        """The least cost plus lam times the ``model``."""
        term = Quadratic(model.point, 0.0, lam * model.slope, lam * model.curvature)
        posed = task._replace(term=term) if task.model is None else task._replace(model=task.model + term)
        found = replace(self._paper_at(posed, 0.0), lam=lam * self.ratio.emphasis)
        if risk := task.model or task.rows:
            found = replace(found, risk=float(risk(found.v)), model=task.model)
        return FollowingCandidate(
            **{each.name: getattr(found, each.name) for each in fields(Candidate)},
            term_gradient=term.gradient(found.v),
            at_ceiling=bool(at_ceiling),
        )

    def _paper_at(self, task: Task, lam: float) -> Candidate:
        return self.paper(task._replace(goal=Primal(self.setting.everyone(lam))))

    def _miss(self, goal: Goal, found: Candidate, least: float) -> float:
        return miss(goal, self._position(found, found.lam.mean()), least)

    def _position(self, found: Candidate, lam: float) -> Position:
        return Position(lam, found.risk + found.penalty, self.ratio.cond_var(found.v), self.ratio(found.v))


def _near(task: Task, found: Candidate) -> Task:
    """The task, to start from ``found``."""
    task = task._replace(guess=found.guess)
    return task if found.measured is None else task._replace(near=found.measured, separating=found.separating)


class Anderson:
    """Extrapolates a fixed-point iteration from its last few steps. After one that grows it starts afresh."""

    def __init__(self) -> None:
        self._points: list[Vector] = []
        self._steps: list[Vector] = []
        self._share = 1.0

    def next(self, point: Vector, step: Vector) -> Vector:
        """Where to go from ``point``, at which the plain iteration would take this ``step``."""
        if self._steps and step @ step > self._steps[-1] @ self._steps[-1]:
            if step @ self._steps[-1] < 0:
                self._share = max(self._share / 2, LEAST_SHARE)
            self._points = []
            self._steps = []
        self._points = [*self._points[-MEMORY:], point]
        self._steps = [*self._steps[-MEMORY:], step]
        changes = np.diff(self._steps, axis=0)
        mix = np.linalg.lstsq(changes.T, step, rcond=1e-8)[0]
        move = self._share * step - mix @ (np.diff(self._points, axis=0) + self._share * changes)
        # A move against the step leads to a point that the iteration runs away from, which is no minimum.
        return point + (move if move @ step > 0 else self._share * step)
