"""The whole path of a quadratic risk, from one factorisation.

In coordinates where both L and V are diagonal, the minimiser of L + lam * V is erm / (1 + lam * opacity). So a bound
on V, or a budget on L, is met by the root of one monotone function of lam.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.geometry.matrices import is_diagonal
from eermstat.core.objective.quadratic import Quadratic

ROOT_ERROR = 1e-13  # relative, in the sum that `_secular_root` matches: a few hundred roundings
MOST_STEPS = 200  # a safeguard: the steps converge quadratically
LOG_ERROR = 1e-12  # in log lam, where each value costs a whole fit
LOG_RANGE = 60  # beyond exp(60) times its natural unit, lam is as good as infinite


@dataclass(frozen=True)
class ExactPath:
    """L(v) = floor + |v - erm|^2 and V(v) = sum(opacity * v^2). ``lam`` is a number, inf, or a vector."""

    erm: Vector
    opacity: Vector
    floor: float

    def stiffness(self, lam: Any) -> Matrix:
        """lam * opacity, where inf times 0 is 0."""
        return np.where(self.opacity > 0, np.asarray(lam)[..., None], 0.0) * self.opacity

    def shrink(self, lam: Any) -> Matrix:
        """The minimiser of L + lam * V, (12)."""
        return self.erm / (1.0 + self.stiffness(lam))

    def cond_var(self, lam: Any) -> Any:
        return np.square(self.shrink(lam)) @ self.opacity

    def excess(self, lam: Any) -> Any:
        """L less its floor."""
        with np.errstate(divide="ignore"):
            return np.square(self.erm / (1.0 + 1.0 / self.stiffness(lam))).sum(axis=-1)

    def lam_for_bound(self, bound: float, start: float = 0.0) -> float:
        """The multiplier of the dual (13): the least lam with V <= bound."""
        c = self.erm[self.opacity > 0]
        s = self.opacity[self.opacity > 0]
        return _secular_root(c / np.sqrt(s), 1 / s, bound, start)

    def lam_for_excess(self, excess: float, start: float = np.inf) -> float:
        """The greatest lam with L <= floor + excess."""
        if self.cond_var(0.0) == 0:
            return 0.0
        c = self.erm[self.opacity > 0]
        s = self.opacity[self.opacity > 0]
        return _reciprocal(_secular_root(c * s, s, max(excess, 0.0), _reciprocal(start)))


def diagonalise(risk: Quadratic, opacity: Vector) -> tuple[ExactPath, Matrix]:
    """The path of any quadratic risk, and the map from the path's coordinates to v.

    The map is triangular by blocks, so that directions with no opacity keep exactly none.
    """
    if is_diagonal(risk.curvature):
        scale = 1 / np.sqrt(np.diag(risk.curvature))
        turn = np.diag(scale)
        opacity = opacity * scale**2
    else:
        turn = solve_triangular(np.linalg.cholesky(risk.curvature).T, np.eye(len(opacity)))
        opaque = opacity > 0
        block = np.sqrt(opacity[opaque, None]) * turn[np.ix_(opaque, opaque)]
        _, singular, right = np.linalg.svd(block)
        turn[:, opaque] = turn[:, opaque] @ right.T
        opacity = np.concatenate([opacity[~opaque], singular**2])
    descent = turn.T @ risk.slope / 2
    erm = turn.T @ (risk.curvature @ risk.point) - descent
    return ExactPath(erm, opacity, float(risk.value - descent @ descent)), turn


def _reciprocal(value: float) -> float:
    return 1 / value if value > 0 else np.inf


def _secular_root(a: Vector, d: Vector, target: float, start: float) -> float:
    """The least x >= 0 with sum((a / (x + d))^2) <= target.

    This is Newton's method on the KKT system, with the weights eliminated. The sum to the power -1/2 is concave
    in x, so after one step from anywhere the steps rise to the root and never pass it.
    """
    if np.square(a / d).sum() <= target:
        return 0.0
    if target == 0:
        return np.inf
    ceiling = float(np.linalg.norm(a) / np.sqrt(target))
    x = min(start, ceiling) if start > 0 else 0.0
    for _ in range(MOST_STEPS):
        terms = np.square(a / (x + d))
        total = terms.sum()
        step = (np.sqrt(total / target) - 1) / ((terms / total) @ (1 / (x + d)))
        x = max(x + step, 0.0)
        if abs(total / target - 1) < ROOT_ERROR:
            break
    return float(x)


def rising_root(function: Callable[[float], float]) -> float:
    """Where a rising function of log lam crosses zero; or the end of the range, if it does not."""
    from scipy.optimize import brentq

    low, high = -1.0, 1.0
    while function(low) > 0:
        if low < -LOG_RANGE:
            return low
        low, high = low - 2, low
    while function(high) < 0:
        if high > LOG_RANGE:
            return high
        low, high = high, high + 2
    return float(brentq(function, low, high, xtol=LOG_ERROR))
