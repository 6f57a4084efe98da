"""Meet a bound or a budget with an engine that solves only the primal.

Along the path the risk rises with lam and V falls, so either goal is the root of one rising function of log lam.
"""

from collections.abc import Callable
from functools import cache
from typing import Protocol, TypeVar

import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.core.objective.goals import Budget, Dual, Goal, Primal
from eermstat.core.objective.risks import Objective
from eermstat.core.solve.exact_path import LOG_ERROR, LOG_RANGE

MET = 1e-13  # the goal is met when it is missed by this share
JUMP = 1e-8  # if the best lam still misses by more than this, the function jumps there
# Steps in log lam: the first from a good guess, the first from none, and the longest.
NEAR_STEP = 0.02
FIRST_STEP = 1.0
LONG_STEP = 3.0


class Priced(Protocol):
    @property
    def v(self) -> Vector: ...

    @property
    def risk(self) -> float: ...

    @property
    def penalty(self) -> float: ...


P = TypeVar("P", bound=Priced)


def has_one_lam(goal: Goal) -> bool:
    """Whether `meet` can take this goal. Bounds for several users need a multiplier each."""
    return not isinstance(goal, Dual) or len(goal.bound) == 1


def meet(objective: Objective, goal: Goal, primal: Callable[[Vector], P], guess: Vector | None = None) -> P:
    """What ``primal`` gives at the lam that meets the goal, or at the end of the path that comes nearest."""
    from scipy.optimize import brentq

    if isinstance(goal, Primal):
        return primal(goal.lam)
    assert isinstance(goal, Dual | Budget)
    geometry = objective.geometry
    units = objective.units

    @cache
    def at(log_lam: float) -> P:
        return primal(np.full(len(geometry.signals), units.curvature * np.exp(log_lam)))

    def beyond(log_lam: float) -> float:
        found = at(log_lam)
        if isinstance(goal, Budget):
            miss = (found.risk + found.penalty - goal.cap) / (abs(goal.cap) or units.risk)
        else:
            error, allowed = np.sqrt([geometry.cond_var(found.v)[0], goal.bound[0]])
            miss = 1.0 if np.isinf(allowed) else (allowed - error) / (allowed + error or 1.0)
        return 0.0 if abs(miss) < MET else float(miss)

    def is_answer(end: float) -> bool:
        return beyond(end) >= 0 if end < 0 else beyond(end) <= 0

    if isinstance(goal, Dual) and not goal.bound[0]:
        return at(np.inf)
    with np.errstate(divide="ignore"):
        here = np.nan if guess is None else float(np.log(guess[0] / units.curvature))
    if np.isinf(here) and is_answer(here):
        return at(here)
    here, step = (here, NEAR_STEP) if np.isfinite(here) else (0.0, FIRST_STEP)
    side = -1.0 if beyond(here) > 0 else 1.0
    # If an interval of lam meets the goal, a bound takes the least lam and a budget the greatest.
    if beyond(here) == 0:
        end = np.inf if isinstance(goal, Budget) else -np.inf
        return at(end if step == FIRST_STEP and is_answer(end) else here)
    while side * beyond(here + side * step) < 0:
        here += side * step
        if abs(here) > LOG_RANGE or (step >= FIRST_STEP and is_answer(side * np.inf)):
            return at(side * np.inf)
        step = min(4 * step, LONG_STEP)
    root = brentq(beyond, here, here + side * step, xtol=LOG_ERROR)
    # If plain ERM is not unique, any positive lam picks the optimum with the least V, so V jumps at lam = 0.
    # A bound inside that jump has no root, and the fit just past the jump meets it with room to spare.
    jumps = isinstance(goal, Dual) and abs(beyond(root)) > JUMP
    return at(root + 1.0 if jumps else root)
