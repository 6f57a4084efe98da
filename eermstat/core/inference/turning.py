"""Errors of a budget that follows without flattening, where the fit is far from linear in the moments.

Such a fit is plain ERM turned towards the signal. The angle grows until the budget is spent, and then stops; and it
changes sides where plain ERM's predictions have nothing in common with the signal. The delta method sees only how the
angle changes at this sample, which can be far less than it does one standard error away.

So plain ERM is moved to both ends of its own interval, and the fit is found again at each. That is done in the plane
which holds plain ERM and the fit, where it has a closed form. If the fit moves farther than the delta method says, its
variance in that direction is raised to match.
"""

import math
from dataclasses import dataclass

import numpy as np

from eermstat.core.data.columns import Matrix
from eermstat.core.geometry.matrices import invert
from eermstat.core.inference.bread import Bread
from eermstat.core.inference.equations import LocalFit
from eermstat.core.objective.goals import Budget, PricedBudget
from eermstat.core.objective.losses import TINY

END = 2  # of plain ERM's interval, in standard errors
SMALL_STEP = 1e-3  # in standard errors: it shows the delta method's slope
ANGLE_ERROR = 1e-16
NO_VARIANCE = 1e-16  # stands in for a V or a T of 0


@dataclass(frozen=True)
class Plane:
    """Coordinates in which the risk is the squared distance from plain ERM, and the fit lies on the first axis.

    ``unexplained`` and ``total`` are S and M there. ``budget`` and ``price`` are shares of plain ERM's squared length.
    """

    unexplained: list[list[float]]
    total: list[list[float]]
    budget: float
    price: float

    def fit(self, x: float, y: float) -> float:
        """The second coordinate of the fit, if plain ERM is at (x, y)."""
        from scipy.optimize import brentq

        start = math.atan2(y, x)
        side = math.copysign(1, self._slope(start))

        def overshoot(turn: float) -> float:
            """A turn spends the share sin(turn)^2 of the squared length, which at the margin must buy its price."""
            return math.sin(2 * turn) / self.price - side * self._slope(start - side * turn)

        turn = math.asin(math.sqrt(min(self.budget, 1)))
        if overshoot(turn) > 0:
            turn = brentq(overshoot, 0, turn, xtol=ANGLE_ERROR)
        return math.hypot(x, y) * math.cos(turn) * math.sin(start - side * turn)

    def _slope(self, angle: float) -> float:
        """The derivative of ln(V / T) / 2 in the angle of the weights."""
        x = math.cos(angle)
        y = math.sin(angle)
        of_unexplained, of_total = (
            (x * y * (d - a) + b * (x * x - y * y)) / max(a * x * x + 2 * b * x * y + d * y * y, NO_VARIANCE)
            for (a, b), (_, d) in (self.unexplained, self.total)
        )
        return of_unexplained - of_total


def beyond_linear(fit: LocalFit, goal: Budget, meat: Matrix) -> Matrix:
    """What to add to the covariance of v. ``meat`` is the covariance of the weights' mean psi.

    Equalities on the weights may leave no such plane, so under them nothing is added.
    """
    assert fit.ratio_terms is not None and isinstance(fit.bread, Bread)
    if fit.bread.size < len(meat):
        return np.zeros_like(meat)
    axes, (x, y) = _axes(fit)
    gain = x * x + y * y
    ratio = fit.ratio_terms.solution.ratio
    unexplained, total = ((axes.T @ form @ axes).tolist() for form in (ratio.unexplained, ratio.total))
    # The risk's quadratic model is made to spend the same share of its budget as the fit does.
    least = fit.optimiser.least_cost
    budget = y * y * (goal.cap - least) / max(fit.solution.cost - least, TINY)
    price = goal.price if isinstance(goal, PricedBudget) else np.inf
    plane = Plane(unexplained, total, budget / gain, price / gain)

    # Only along the fit is psi free of the noise in S, so that direction's noise stands for both.
    spread = math.sqrt(abs(axes[:, 0] @ meat @ axes[:, 0]) / gain)
    here = plane.fit(x, y)
    linear, *ends = (
        ((plane.fit(x - step * spread * y, y + step * spread * x) - here) / step) ** 2
        for step in (SMALL_STEP, -END, END)
    )
    return max(max(ends) - linear, 0) * np.outer(axes[:, 1], axes[:, 1])


def _axes(fit: LocalFit) -> tuple[Matrix, list[float]]:
    """The `Plane`'s axes, as directions of v: from the null model to the fit, and from there to plain ERM.

    They come with plain ERM's coordinates.
    """
    terms = fit.ratio_terms
    assert terms is not None and fit.model is not None and isinstance(fit.bread, Bread)
    inverse = fit.bread.inverse(fit.model.curvature, np.zeros(1))
    hessian = invert(inverse)
    turn, idle, *_ = terms.solution.ratio.axes
    null = turn[:, :idle]
    to_fit = terms.effect - null @ np.linalg.solve(null.T @ hessian @ null, null.T @ hessian @ terms.effect)
    to_erm = inverse @ terms.gradient
    lengths = np.sqrt([to_fit @ hessian @ to_fit, to_erm @ terms.gradient])
    return np.column_stack([to_fit, to_erm]) / lengths, lengths.tolist()
