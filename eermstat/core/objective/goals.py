"""What a program asks for. All goals lie on one path, and lam is the multiplier of each.

The first three are the paper's convex programs. On the path of `solve.following`, V / T takes the place of V.

Here the risk includes any penalty, and vectors have one entry for each user.
"""

from dataclasses import dataclass

import numpy as np

from eermstat.core.data.columns import Vector

NO_RISK = 1e-14  # a cap below this share of a typical risk is rounding


@dataclass(frozen=True)
class Primal:
    """Minimise L + lam * V, (12). At lam = inf: the least L among the weights with the least V."""

    lam: Vector

    def overshoot(self, risk: float, cond_var: Vector, unit: float) -> float:
        """By what share the program's own constraint is broken."""
        return 0.0

    def unspent(self, risk: float, cond_var: Vector, lam: Vector) -> float:
        """Multiplier times slack, in units of risk."""
        return 0.0


@dataclass(frozen=True)
class Dual:
    """Minimise L subject to V <= bound, (13)."""

    bound: Vector

    def overshoot(self, risk: float, cond_var: Vector, unit: float) -> float:
        over = cond_var > self.bound
        return float(np.max(1 - self.bound[over] / cond_var[over], initial=0))

    def unspent(self, risk: float, cond_var: Vector, lam: Vector) -> float:
        priced = (lam != 0) & (self.bound != cond_var)
        return float(np.abs(lam[priced] * (self.bound - cond_var)[priced]).sum())


@dataclass(frozen=True)
class Budget:
    """Minimise V, summed over users, subject to L <= cap. Its own multiplier is 1 / lam."""

    cap: float

    def overshoot(self, risk: float, cond_var: Vector, unit: float) -> float:
        return max(risk - self.cap, 0.0) / (abs(self.cap) + NO_RISK * unit)

    def unspent(self, risk: float, cond_var: Vector, lam: Vector) -> float:
        binds = lam.any() and np.isfinite(lam).all() and cond_var.any()
        return abs(self.cap - risk) if binds else 0.0


@dataclass(frozen=True)
class PricedBudget(Budget):
    """Minimise ln(V / T) / 2 + L / price, subject to L <= cap."""

    price: float


@dataclass(frozen=True)
class RatioBound:
    """Minimise L subject to V <= unexplained * T."""

    unexplained: float


Goal = Primal | Dual | Budget | RatioBound
