"""The other pairs of a family and a link that statsmodels names, where the deviance is convex.

All is computed from the logarithm of the mean, and nothing is clipped. A clipped mean would cap the loss of a
surprising row, and so give the optimum of another function.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import erfcx, exprel, log_ndtr, ndtri, xlogy

from eermstat.core.data.columns import Vector
from eermstat.core.objective.families import Binomial, Gamma, GLMFamily, Poisson
from eermstat.core.objective.losses import Expansion
from eermstat.errors import EERMError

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
VARIANCE_POWERS = {"Poisson": 1.0, "Gamma": 2.0, "InverseGaussian": 3.0}  # the variance is mu^power
LINK_POWERS = {"Identity": 1.0, "Sqrt": 2.0, "InversePower": -1.0, "InverseSquared": -0.5}  # mu is eta^power
MOST_EXPONENT = 700  # exp of more would overflow, and a loss of exp(700) already rules a point out


class LogChance(NamedTuple):
    """The logarithm of one outcome's probability, with its first two derivatives in eta."""

    value: Vector
    slope: Vector
    bend: Vector

    def mirrored(self) -> "LogChance":
        """As a function of -eta."""
        return self._replace(slope=-self.slope)


def _normal(eta: Vector) -> LogChance:
    """Of Phi(eta)."""
    with np.errstate(over="ignore"):
        ratio = np.sqrt(2 / np.pi) / erfcx(-eta / np.sqrt(2))
    return LogChance(log_ndtr(eta), ratio, -ratio * (ratio + eta))


def _probit(eta: Vector) -> tuple[LogChance, LogChance]:
    return _normal(eta), _normal(-eta).mirrored()


def _cloglog(eta: Vector) -> tuple[LogChance, LogChance]:
    """Of 1 - exp(-t) and of exp(-t), with t = exp(eta)."""
    t = np.exp(np.minimum(eta, MOST_EXPONENT))
    with np.errstate(over="ignore", divide="ignore"):
        ratio = 1 / exprel(t)
        value = np.where(eta < 0, eta + np.log(exprel(-t)), np.log1p(-np.exp(-t)))
    return LogChance(value, ratio, -ratio * (ratio + t - 1)), LogChance(-t, -t, -t)


def _loglog(eta: Vector) -> tuple[LogChance, LogChance]:
    failure, success = _cloglog(-eta)
    return success.mirrored(), failure.mirrored()


# For each binomial link: the chances of success and of failure, and the link itself.
BINOMIAL_LINKS: dict[
    str, tuple[Callable[[Vector], tuple[LogChance, LogChance]], Callable[[float], float]]
] = {
    "Probit": (_probit, ndtri),
    "CLogLog": (_cloglog, lambda mean: np.log(-np.log1p(-mean))),
    "LogLog": (_loglog, lambda mean: -np.log(-np.log(mean))),
}


def _power_deviance(y: Vector, log_mean: Vector, power: float) -> Expansion:
    """Twice the integral of (y - t) / t^power from mu to y, expanded in ln mu."""
    base = y + (y == 0)
    gap = log_mean - np.log(base)
    up = np.exp((2 - power) * log_mean)
    down = y * np.exp(np.where(y == 0, 0.0, (1 - power) * log_mean))
    value = base ** (2 - power) * gap * (exprel((2 - power) * gap) - exprel((1 - power) * gap))
    if power < 2:
        value = np.where(y == 0, up / (2 - power), value)
    return Expansion(2 * value, down - up, (2 - power) * up + (power - 1) * down)


def negative_binomial(y: Vector, eta: Vector, theta: float) -> Expansion:
    """2 * (y * ln(y / mu) - (y + theta) * ln((y + theta) / (mu + theta))), with mu = exp(eta)."""
    odds = eta - np.log(theta)
    # Arranged so that no large terms cancel, however large the counts or theta.
    above = np.maximum(odds, 0)
    small = np.exp(-np.abs(odds))
    soft = np.log1p(small)
    lesser = small / (1 + small)
    share = np.where(odds > 0, 1 - lesser, lesser)
    rest = np.where(odds > 0, lesser, 1 - lesser)
    value = y * (soft + (above - odds) - np.log1p(theta / (y + (y == 0))))
    value += theta * (soft + above - np.log1p(y / theta))
    return Expansion(2 * value, y * rest - theta * share, (y + theta) * share * rest)


@dataclass(frozen=True)
class FamilyWithLink(GLMFamily):
    """A pair from `CONVEX_LINKS`, under statsmodels' names. ``parameters`` has any ``alpha`` or ``var_power``."""

    family: str
    link_name: str
    parameters: dict[str, float]

    @property
    def takes_exposure(self) -> bool:
        return self.link_name in ("Log", "CLogLog")

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"{self.family} ({self.link_name} link)"

    @property
    def unit_dispersion(self) -> bool:  # type: ignore[override]
        return self.family in ("Binomial", "Poisson", "NegativeBinomial")

    @property
    def requirement(self) -> str:  # type: ignore[override]
        return self._like.requirement

    @property
    def lowest(self) -> float:  # type: ignore[override]
        return 0.0 if self.link_name in LINK_POWERS else -np.inf

    @property
    def _power(self) -> float:
        return self.parameters.get("var_power", VARIANCE_POWERS.get(self.family, 1.0))

    @property
    def _like(self) -> GLMFamily:
        """The family with the same range of responses."""
        return Gamma() if self._power >= 2 else Poisson()

    def _log_mean(self, eta: Vector) -> LogChance:
        """ln mu, with its derivatives. NaN where a power link gives no mean."""
        if self.link_name not in LINK_POWERS:
            return LogChance(eta, np.ones(1), np.zeros(1))
        power = LINK_POWERS[self.link_name]
        eta = np.where(eta >= 0, eta, np.nan)
        with np.errstate(divide="ignore"):
            return LogChance(power * np.log(eta), power / eta, -power / eta**2)

    def expand(self, y: Vector, eta: Vector) -> Expansion:
        if self.family == "NegativeBinomial":
            return negative_binomial(y, eta, 1 / self.parameters["alpha"])
        log_mean = self._log_mean(eta)
        value, score, curvature = _power_deviance(y, log_mean.value, self._power)
        curvature = np.maximum(curvature * log_mean.slope**2 - score * log_mean.bend, 0)
        return Expansion(np.where(eta >= self.lowest, value, np.inf), score * log_mean.slope, curvature)

    def expression(self, y: Vector, eta: Any) -> Any:
        raise EERMError(
            f"cvxpy has no expression for the deviance of {self.name}. Pass penalty= or constraints= to fit(), "
            "or use the binomial, poisson or gamma family."
        )

    def allows(self, y: Vector) -> Vector:
        return self._like.allows(y)

    def link(self, mean: float) -> float:
        return (
            mean ** (1 / LINK_POWERS[self.link_name])
            if self.link_name in LINK_POWERS
            else float(np.log(mean))
        )

    def mean(self, eta: Vector) -> Vector:
        return np.exp(self._log_mean(eta).value)

    def slope(self, eta: Vector) -> Vector:
        log_mean = self._log_mean(eta)
        return np.exp(log_mean.value) * np.abs(log_mean.slope)

    def variance(self, eta: Vector) -> Vector:
        mean = self.mean(eta)
        return mean**self._power + self.parameters.get("alpha", 0.0) * mean**2


@dataclass(frozen=True)
class BinomialWithLink(FamilyWithLink):
    """The binomial family with a link from `BINOMIAL_LINKS`."""

    classifies = True

    @property
    def _like(self) -> GLMFamily:
        return Binomial()

    def _chances(self, eta: Vector) -> tuple[LogChance, LogChance]:
        """Of success and of failure."""
        return BINOMIAL_LINKS[self.link_name][0](eta)

    def _log_mean(self, eta: Vector) -> LogChance:
        return self._chances(eta)[0]

    def expand(self, y: Vector, eta: Vector) -> Expansion:
        value, score, bend = (y * one + (1 - y) * other for one, other in zip(*self._chances(eta)))
        return Expansion(2 * (xlogy(y, y) + xlogy(1 - y, 1 - y) - value), score, np.maximum(-bend, 0))

    def link(self, mean: float) -> float:
        return float(BINOMIAL_LINKS[self.link_name][1](mean))

    def variance(self, eta: Vector) -> Vector:
        success, failure = self._chances(eta)
        return np.exp(success.value + failure.value)
