"""The exact path of a quadratic risk: one factorisation gives every lam, and each bound is a scalar root."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from eermstat.core.columns import Matrix, Vector


@dataclass(frozen=True)
class Canonical:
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
        c, s = self.erm[self.opacity > 0], self.opacity[self.opacity > 0]
        return _secular_root(c / np.sqrt(s), 1 / s, bound, start)

    def lam_for_excess(self, excess: float, start: float = np.inf) -> float:
        """The greatest lam with L <= floor + excess."""
        if self.cond_var(0.0) == 0:
            return 0.0
        c, s = self.erm[self.opacity > 0], self.opacity[self.opacity > 0]
        return _reciprocal(_secular_root(c * s, s, max(excess, 0.0), _reciprocal(start)))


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
    for _ in range(200):
        terms = np.square(a / (x + d))
        total = terms.sum()
        step = (np.sqrt(total / target) - 1) / ((terms / total) @ (1 / (x + d)))
        x = max(x + step, 0.0)
        if abs(total / target - 1) < 1e-13:
            break
    return float(x)


def best_lam(point: Callable[[float], tuple[float, float]], span: float, erm_cond_var: float) -> float:
    """The lam with the greatest E*.

    ``point(lam)`` gives the excess risk and V, and ``span`` is the excess at the far end of the path.
    Since dL/dV = -lam, E* peaks where lam * span * (V0 - V)^2 = V0 * (span - excess)^2. The left side rises
    with lam and the right side falls, so there is one root.
    """
    unit = span / erm_cond_var

    def imbalance(log_lam: float) -> float:
        excess, cond_var = point(unit * np.exp(log_lam))
        return float(np.exp(log_lam / 2) * (1 - cond_var / erm_cond_var) - (1 - excess / span))

    return float(unit * np.exp(rising_root(imbalance, 1e-11)))


def rising_root(function: Callable[[float], float], tolerance: float) -> float:
    """Where a rising function of log lam crosses zero; or the end of the range, if it does not."""
    from scipy.optimize import brentq

    low, high = -1.0, 1.0
    while function(low) > 0:
        if low < -60:
            return low
        low, high = low - 2, low
    while function(high) < 0:
        if high > 60:
            return high
        low, high = high, high + 2
    return float(brentq(function, low, high, xtol=tolerance))
