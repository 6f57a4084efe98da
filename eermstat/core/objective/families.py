"""Generalised linear models: the loss is the unit deviance."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, xlogy

from eermstat.core.data.columns import Vector
from eermstat.core.objective.losses import Expansion, Loss


@dataclass(frozen=True)
class GLMFamily(Loss):
    """The unit deviance of an exponential family; with the log link, unless a subclass has another."""

    smooth = True
    shifts = False
    unit_dispersion = True

    @property
    def takes_exposure(self) -> bool:
        return True

    @property
    def fits_level_by_level(self) -> bool:
        return bool(np.isinf(self.lowest))

    def link(self, mean: float) -> float:
        return float(np.log(mean))

    def mean(self, eta: Vector) -> Vector:
        return np.exp(eta)

    def slope(self, eta: Vector) -> Vector:
        return np.exp(eta)

    def variance(self, eta: Vector) -> Vector:
        return self.slope(eta)  # as under every canonical link


@dataclass(frozen=True)
class Binomial(GLMFamily):
    """2 * (ln(1 + exp(eta)) - y * eta), less its least value."""

    name = "binomial"
    classifies = True
    requirement = "between 0 and 1 (write cbind(successes, failures) for counts)"

    @property
    def takes_exposure(self) -> bool:
        return False

    def expand(self, y: Vector, eta: Vector) -> Expansion:
        # In terms of the less likely outcome, so that no probability is rounded to 1.
        odds = np.exp(-np.abs(eta))
        common = 1 / (1 + odds)
        rare = odds * common
        surprise = y - ~np.signbit(eta)
        value = np.log1p(odds) - surprise * eta + self._saturated(y)
        return Expansion(2 * value, surprise + np.copysign(rare, eta), rare * common)

    def expression(self, y: Vector, eta: Any) -> Any:
        import cvxpy as cp

        return 2 * (cp.logistic(eta) - cp.multiply(y, eta) + self._saturated(y))

    @staticmethod
    def _saturated(y: Vector) -> Any:
        return 0.0 if ((y == 0) | (y == 1)).all() else xlogy(y, y) + xlogy(1 - y, 1 - y)

    def allows(self, y: Vector) -> Vector:
        return (y >= 0) & (y <= 1)

    def link(self, mean: float) -> float:
        return float(np.log(mean / (1 - mean)))

    def mean(self, eta: Vector) -> Vector:
        return expit(eta)

    def slope(self, eta: Vector) -> Vector:
        return expit(eta) * expit(-eta)


@dataclass(frozen=True)
class Poisson(GLMFamily):
    """2 * (y * ln(y / mu) - (y - mu)), with mu = exp(eta)."""

    name = "poisson"
    requirement = "zero or more"

    def expand(self, y: Vector, eta: Vector) -> Expansion:
        mean = np.exp(eta)
        return Expansion(2 * (y * (np.log(y + (y == 0)) - eta) - (y - mean)), y - mean, mean)

    def expression(self, y: Vector, eta: Any) -> Any:
        import cvxpy as cp

        level = y.mean()  # keeps the exponential cone near 1
        return 2 * (level * cp.exp(eta - np.log(level)) - cp.multiply(y, eta) + xlogy(y, y) - y)

    def allows(self, y: Vector) -> Vector:
        return y >= 0


@dataclass(frozen=True)
class Gamma(GLMFamily):
    """2 * (y / mu - 1 - ln(y / mu)), with mu = exp(eta)."""

    name = "gamma"
    unit_dispersion = False
    requirement = "above zero"

    def expand(self, y: Vector, eta: Vector) -> Expansion:
        log_ratio = np.log(y) - eta
        excess = np.expm1(log_ratio)
        return Expansion(2 * (excess - log_ratio), excess, np.exp(log_ratio))

    def expression(self, y: Vector, eta: Any) -> Any:
        import cvxpy as cp

        return 2 * (cp.exp(np.log(y) - eta) - 1 - np.log(y) + eta)

    def allows(self, y: Vector) -> Vector:
        return y > 0

    def variance(self, eta: Vector) -> Vector:
        return np.exp(2 * eta)


FAMILIES: dict[str, type[GLMFamily]] = {family.name: family for family in (Binomial, Poisson, Gamma)}
