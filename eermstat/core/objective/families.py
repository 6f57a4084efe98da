"""Generalised linear models: the loss is the unit deviance."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit, xlogy

from eermstat.core.data.columns import Vector
from eermstat.core.objective.losses import Expansion, Loss
from eermstat.errors import EERMError


@dataclass(frozen=True)
class GLMFamily(Loss):
    """The unit deviance of an exponential family; with the log link, unless a subclass has another."""

    smooth = True
    shifts = False
    unit_dispersion = True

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

    def expand(self, y: Vector, eta: Vector) -> Expansion:
        # In terms of the less likely outcome, so that no probability is rounded to 1.
        size, likely = np.abs(eta), 1.0 * (eta > 0)
        odds = np.exp(-size)
        rare = odds / (1 + odds)
        observed = np.abs(y - likely)
        value = np.log1p(odds) + observed * size + self._saturated(y)
        return Expansion(2 * value, (1 - 2 * likely) * (observed - rare), rare * (1 - rare))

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


# The pairs whose deviance is convex in eta for every response; for Tweedie, with a power from 1 to 2.
CONVEX_LINKS = {
    "Gaussian": ("Identity",),
    "Binomial": ("Logit", "Probit", "CLogLog", "LogLog"),
    "Poisson": ("Log", "Identity", "Sqrt"),
    "Gamma": ("Log", "InversePower"),
    "NegativeBinomial": ("Log",),
    "InverseGaussian": ("InverseSquared", "InversePower"),
    "Tweedie": ("Log",),
}


@dataclass(frozen=True)
class Statsmodels(GLMFamily):
    """Any other pair of `CONVEX_LINKS`, evaluated by statsmodels and described by plain values."""

    family: str
    link_name: str
    parameters: dict[str, float]

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"{self.family} ({self.link_name} link)"

    @property
    def classifies(self) -> bool:  # type: ignore[override]
        return self.family == "Binomial"

    @property
    def unit_dispersion(self) -> bool:  # type: ignore[override]
        return self.family in ("Binomial", "Poisson", "NegativeBinomial")

    @property
    def requirement(self) -> str:  # type: ignore[override]
        return self._like.requirement

    @property
    def lowest(self) -> float:  # type: ignore[override]
        return 0.0 if self.link_name in ("Identity", "Sqrt", "InversePower", "InverseSquared") else -np.inf

    @property
    def _like(self) -> GLMFamily:
        """The family with the same range of responses."""
        if self.family in ("Gamma", "InverseGaussian") or self.parameters.get("var_power") == 2:
            return Gamma()
        return Binomial() if self.classifies else Poisson()

    @cached_property
    def _family(self) -> Any:
        from statsmodels.genmod import families

        return getattr(families, self.family)(
            link=getattr(families.links, self.link_name)(), **self.parameters
        )

    def expand(self, y: Vector, eta: Vector) -> Expansion:
        family, mean = self._family, self.mean(eta)
        slope, variance = family.link.inverse_deriv(eta), family.variance(mean)
        bend = family.link.inverse_deriv2(eta) - slope**2 * family.variance.deriv(mean) / variance
        value = family.resid_dev(y, mean) ** 2
        value = np.where(eta >= self.lowest, value, np.inf)
        curvature = np.maximum((slope**2 - (y - mean) * bend) / variance, 0)
        return Expansion(value, (y - mean) * slope / variance, curvature)

    def expression(self, y: Vector, eta: Any) -> Any:
        raise EERMError(
            f"cvxpy has no expression for the deviance of {self.name}. Pass penalty= or constraints= to fit(), "
            "or use the binomial, poisson or gamma family."
        )

    def allows(self, y: Vector) -> Vector:
        return self._like.allows(y)

    def link(self, mean: float) -> float:
        return float(self._family.link(mean))

    def mean(self, eta: Vector) -> Vector:
        with np.errstate(all="ignore"):
            return np.where(eta >= self.lowest, self._family.link.inverse(eta), np.nan)

    def slope(self, eta: Vector) -> Vector:
        return np.abs(self._family.link.inverse_deriv(np.where(eta > self.lowest, eta, np.nan)))

    def variance(self, eta: Vector) -> Vector:
        return self._family.variance(self.mean(eta))


FAMILIES: dict[str, type[GLMFamily]] = {family.name: family for family in (Binomial, Poisson, Gamma)}
