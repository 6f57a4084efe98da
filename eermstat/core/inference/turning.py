"""Errors of a budget that follows without flattening, where the fit is far from linear in the moments.

Such a fit is plain ERM turned towards the signal. The angle grows until the budget is spent, and then stops; and it
changes sides where plain ERM's predictions have nothing in common with the signal. The delta method sees only how the
angle changes at this sample, which can be far less than it does one standard error away.

So plain ERM is moved to both ends of its own interval, and the fit is found again at each. That is done in the plane
which holds plain ERM and the fit, where it has a closed form. If the fit moves farther than the delta method says, its
variance in that direction is raised to match.
"""

from dataclasses import dataclass

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.geometry.matrices import invert
from eermstat.core.inference.bread import Bread
from eermstat.core.inference.equations import LocalFit
from eermstat.core.objective.goals import Budget, PricedBudget
from eermstat.core.objective.losses import TINY

# In standard errors: the two ends of an interval, and a step that is small enough to show the delta method's slope.
STEPS = np.array([-2, 2, 1e-4])
REACH = (
    5  # the fits at those ends lie within this many standard errors of the angle, unless they change sides
)
GRID = np.linspace(-1, 1, 101)[1:-1]


@dataclass(frozen=True)
class Plane:
    """Coordinates in which the risk is the squared distance from plain ERM, and the fit lies on the first axis.

    ``unexplained`` and ``total`` are S and M there. ``budget`` and ``price`` are shares of plain ERM's squared length.
    """

    unexplained: Matrix
    total: Matrix
    budget: float
    price: float

    def fits(self, erms: Matrix, spread: float) -> Matrix:
        """The fit for each column of ``erms``. It is most exact for those whose angle is within ``spread`` or so."""
        last = self._least_followed()
        near = REACH * spread * GRID
        angles = np.union1d(last + np.pi / 2 * (GRID - 1), near[(last - np.pi < near) & (near < last)])
        drawn = last - (last - np.arctan2(erms[1], erms[0])) % np.pi
        found = np.interp(drawn, angles + self._turn(angles), angles)
        direction = np.array([np.cos(found), np.sin(found)])
        return direction * (direction * erms).sum(axis=0)

    def _turn(self, angles: Vector) -> Vector:
        """For a fit at each angle: how far beyond it plain ERM lies."""
        direction = np.array([np.cos(angles), np.sin(angles)])
        slope = _log_slope(self.unexplained, direction) - _log_slope(self.total, direction)
        # A turn spends the share sin(turn)^2 of the squared length, and at the margin that must buy its price.
        turn = np.arcsin(np.sqrt(min(self.budget, 1)))
        if self.price < np.inf:
            turn = np.minimum(turn, np.arcsin(np.minimum(self.price * np.abs(slope), 1)) / 2)
        return np.sign(slope) * turn

    def _least_followed(self) -> float:
        """The angle, from 0 to pi, at which V / T is greatest."""
        shares, directions = np.linalg.eig(np.linalg.solve(self.total + self.unexplained, self.unexplained))
        x, y = directions[:, shares.real.argmax()].real
        return float(np.arctan2(y, x) % np.pi)


def _log_slope(form: Matrix, direction: Matrix) -> Vector:
    """The derivative of ln(x' form x) / 2 in the angle of x."""
    image = form @ direction
    value = (direction * image).sum(axis=0)
    return (direction[0] * image[1] - direction[1] * image[0]) / np.maximum(value, np.finfo(float).eps)


def beyond_linear(fit: LocalFit, goal: Budget, meat: Matrix) -> Matrix:
    """What to add to the covariance of v. ``meat`` is the covariance of the weights' mean psi.

    Equalities on the weights may leave no such plane, so under them nothing is added.
    """
    assert fit.ratio_terms is not None and isinstance(fit.bread, Bread)
    if fit.bread.size < len(meat):
        return np.zeros_like(meat)
    axes, erm = _axes(fit)
    gain = erm @ erm
    ratio = fit.ratio_terms.solution.ratio
    unexplained, total = (axes.T @ form @ axes for form in (ratio.unexplained, ratio.total))
    # The risk's quadratic model is made to spend the same share of its budget as the fit does.
    least = fit.optimiser.least_cost
    budget = erm[1] ** 2 * (goal.cap - least) / max(fit.solution.cost - least, TINY)
    price = goal.price if isinstance(goal, PricedBudget) else np.inf
    plane = Plane(unexplained, total, budget / gain, price / gain)

    # Only along the fit is psi free of the noise in S, so that direction's noise stands for both.
    noise = np.sqrt(abs(axes[:, 0] @ meat @ axes[:, 0]))
    spread = noise / np.sqrt(gain)
    across = np.array([-erm[1], erm[0]]) * spread
    moved = plane.fits(erm[:, None] + np.outer(across, [0, *STEPS]), spread)[1]
    *ends, linear = np.square((moved[1:] - moved[0]) / STEPS)
    return max(max(ends) - linear, 0) * np.outer(axes[:, 1], axes[:, 1])


def _axes(fit: LocalFit) -> tuple[Matrix, Vector]:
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
    return np.column_stack([to_fit, to_erm]) / lengths, lengths
