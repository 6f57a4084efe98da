"""Counts that vary more, or less, than Poisson's: the quasi-Poisson and negative binomial families."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaln, digamma, expit, gammaln, polygamma, xlogy

from eermstat.core.data.columns import Vector
from eermstat.core.objective.families import Poisson
from eermstat.core.objective.links import negative_binomial
from eermstat.core.objective.losses import Expansion

SERIES_FROM = 100  # from here, four terms of Stirling's series are exact to rounding


@dataclass(frozen=True)
class QuasiPoisson(Poisson):
    """Poisson's deviance, with a variance that is only proportional to the mean."""

    name = "quasipoisson"
    unit_dispersion = False


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """The variance is mu + mu^2 / theta, so that ``theta = inf`` is Poisson's. `solve.dispersion` estimates it."""

    name = "negbin"
    theta: float = np.inf

    def expand(self, y: Vector, eta: Vector) -> Expansion:
        return super().expand(y, eta) if np.isinf(self.theta) else negative_binomial(y, eta, self.theta)

    def expression(self, y: Vector, eta: Any) -> Any:
        import cvxpy as cp

        if np.isinf(theta := self.theta):
            return super().expression(y, eta)
        excess = cp.logistic(eta - np.log(theta)) - np.log1p(y / theta)
        return 2 * (xlogy(y, y) - cp.multiply(y, eta) + cp.multiply(y + theta, excess))

    def variance(self, eta: Vector) -> Vector:
        mean = np.exp(eta)
        return mean + mean**2 / self.theta

    def saturated(self, y: Vector) -> Vector:
        """Each row's log-likelihood where its mean is y. At any other mean it is half the deviance less."""
        if np.isinf(theta := self.theta):
            return xlogy(y, y) - y - gammaln(y + 1)
        ways = -betaln(theta, y + 1) - np.log(theta + y)
        return ways + xlogy(y, y / theta) - (y + theta) * np.log1p(y / theta)

    def theta_score(self, y: Vector, eta: Vector) -> tuple[Vector, Vector]:
        """The derivative of each row's log-likelihood in ln(theta); and minus the second in theta, times theta^2."""
        theta = self.theta
        mean = np.exp(eta)
        counts, which = np.unique(y, return_inverse=True)  # the gamma function's derivatives are slow
        first, second = (each[1:] - each[0] for each in _past_stirling(np.append(0, counts) + theta))
        gap = (y - mean) / (mean + theta)
        log_ratio = np.where(
            gap > -0.5, np.log1p(np.maximum(gap, -0.5)), np.log((y + theta) / (mean + theta))
        )
        return theta * (first[which] + log_ratio - gap), -(theta**2) * (second[which] + gap**2 / (y + theta))

    def drift(self, y: Vector, eta: Vector) -> tuple[Vector, Vector]:
        """The derivatives in ln(theta) of each row's deviance and score."""
        theta = self.theta
        odds = eta - np.log(self.theta)
        score = y * expit(-odds) - theta * expit(odds)
        return 2 * (score + theta * (np.logaddexp(0, odds) - np.log1p(y / theta))), score * expit(odds)


def _past_stirling(x: Vector) -> tuple[Vector, Vector]:
    """digamma(x) - ln(x), and its derivative. Near Poisson's limit theta's score is all in these small remainders."""
    r = 1 / np.maximum(x, SERIES_FROM)
    first = -r / 2 - r**2 / 12 + r**4 / 120 - r**6 / 252
    second = r**2 / 2 + r**3 / 6 - r**5 / 30 + r**7 / 42
    near = x < SERIES_FROM
    return np.where(near, digamma(x) - np.log(x), first), np.where(near, polygamma(1, x) - 1 / x, second)
