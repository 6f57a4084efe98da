"""Where on the path a goal stops. Both engines search for that point in the same way."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.core.objective.goals import Budget, Goal, PricedBudget, Primal, RatioBound
from eermstat.core.solve.engine import Candidate
from eermstat.errors import InfeasibleError

NOTHING_TO_FOLLOW = 1e-11  # plain ERM is at the ceiling already if its ratio is this near
PLACE_ERROR = 1e-14  # at which a search stops, if rounding keeps its function from the tolerance
AT_CEILING = 1e-9  # a share that is asked for may lie this far beyond the ceiling
# Until a search has passed its root, a step goes a little beyond the secant's root, and grows by this factor at most.
BEYOND = 1.02
GROWTH = 4


class Position(NamedTuple):
    """What a goal needs to know of a point of the path. ``cost`` is the risk with its penalty."""

    lam: float
    cost: float
    cond_var: float
    share: float  # kappa


@dataclass(frozen=True, kw_only=True)
class FollowingCandidate(Candidate):
    """Its proof is for the cost plus a convex term, which stands for lam * (V - kappa * T).

    ``term_gradient`` is that term's gradient at v.
    """

    term_gradient: Vector
    at_ceiling: bool


def miss(goal: Goal, at: Position, least: float) -> float:
    """Negative before the goal's point and positive after it. ``least`` is plain ERM's cost."""
    if isinstance(goal, Primal):
        return at.lam / goal.lam.mean() - 1
    if isinstance(goal, RatioBound):
        return float(np.sqrt(goal.unexplained) - np.sqrt(at.share))
    assert isinstance(goal, Budget)
    overspent = (max(at.cost - least, 0.0) / (goal.cap - least)) ** 0.5 - 1
    # The price is worth paying until d ln(kappa) / 2 = -d cost / price, and d cost = -lam * T * d kappa.
    return (
        max(overspent, 2 * at.lam * at.cond_var / goal.price - 1)
        if isinstance(goal, PricedBudget)
        else overspent
    )


def stays_at_erm(goal: Goal, erm: Position, lowest: float) -> bool:
    """Whether plain ERM meets the goal, or nothing follows the signal more closely."""
    if isinstance(goal, RatioBound):
        return erm.share <= goal.unexplained + AT_CEILING
    spent = isinstance(goal, Budget) and erm.cost >= goal.cap
    return spent or not erm.cond_var or erm.share - lowest < NOTHING_TO_FOLLOW


def demand_reachable(goal: Goal, lowest: float) -> None:
    if isinstance(goal, RatioBound) and goal.unexplained < lowest - AT_CEILING:
        highest = np.floor(max(1 - lowest, 0) * 1e4) / 1e4
        raise InfeasibleError(
            f"signal_r2 = {1 - goal.unexplained:g} cannot be reached: the highest that the weights can have is "
            f"{highest:g}. Ask for less, or show the user some inputs with show=3."
        )


def nearest_root(
    function: Callable[[float], float],
    start: float,
    steps: tuple[float, float],
    ends: tuple[float, float],
    tolerance: float,
) -> float:
    """The first root from ``start``, upwards if the function is negative there; or the end, if there is none.

    ``steps`` are the first step and the longest. A value within ``tolerance`` of zero counts as zero. The function is
    called again at points that it has seen.
    """
    from scipy.optimize import brentq

    def met(place: float) -> float:
        value = function(place)
        return 0.0 if abs(value) < tolerance else value

    step, longest = steps
    here = min(max(start, ends[0]), ends[1])
    side = -np.sign(met(here))
    while side:
        there = min(max(here + side * step, ends[0]), ends[1])
        if there == here:
            break
        if side * met(there) >= 0:
            return float(brentq(met, here, there, xtol=PLACE_ERROR))
        gained = met(here) / met(there) - 1
        step = min(step * (BEYOND / gained if gained * GROWTH > BEYOND else GROWTH), longest)
        here = there
    return here
