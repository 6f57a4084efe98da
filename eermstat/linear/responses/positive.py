"""A response with a positive mean: counts, and the amounts of the gamma family and its kin."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.objective.counts import NegativeBinomial
from eermstat.linear.responses.outcome import FittedRisk, Outcome

# By family: one case's log-likelihood where its mean is its response, given its weight over the dispersion.
SATURATED = {
    "gamma": lambda y, shape: shape * (np.log(shape) - 1) - special.gammaln(shape) - np.log(y),
    "InverseGaussian": lambda y, precision: np.log(precision / (2 * np.pi * y**3)) / 2,
}
SATURATED["Gamma"] = SATURATED["gamma"]


class PositiveOutcome(Outcome):
    """A family whose dispersion is estimated."""

    def band(self, mean: Vector, half: Vector) -> tuple[Vector, Vector]:
        return mean * np.exp(-half / mean), mean * np.exp(half / mean)

    def log_likelihood(self, fitted: FittedRisk) -> float:
        saturated = SATURATED.get(getattr(self.loss, "family", self.loss.name))
        if saturated is None:
            return np.nan
        scale = self.dispersion(fitted)
        return fitted.total(lambda y, weight: saturated(y, weight / scale)) - fitted.total_loss / (2 * scale)


class CountOutcome(PositiveOutcome):
    """Poisson's family, or a negative binomial whose dispersion was given."""

    @property
    def theta(self) -> float:
        """The variance is mu + mu^2 / theta."""
        alpha = getattr(self.loss, "parameters", {}).get("alpha")
        return 1 / alpha if alpha else np.inf

    def log_likelihood(self, fitted: FittedRisk) -> float:
        counts = NegativeBinomial(self.theta)
        return fitted.total(lambda y, weight: weight * counts.saturated(y)) - fitted.total_loss / 2

    def cdf_step(self, y: Matrix, mean: Matrix, place: int) -> tuple[Vector, Vector]:
        return self._cdf(y[0] - 1, mean[0]), self._cdf(y[0], mean[0])

    def _cdf(self, count: Vector, mean: Vector) -> Vector:
        if np.isinf(self.theta):
            chance = special.pdtr(np.abs(count), mean)
        else:
            chance = special.betainc(self.theta, np.abs(count) + 1, 1 / (1 + mean / self.theta))
        return np.where(count < 0, 0.0, chance)


class NegativeBinomialOutcome(CountOutcome):
    """Counts whose `theta` is estimated."""

    loss: NegativeBinomial
    extra_parameters = 1

    @property
    def theta(self) -> float:
        return self.loss.theta

    def facts(self) -> Iterator[tuple[str, Any]]:
        yield from super().facts()
        yield (
            "Theta",
            self.theta if np.isfinite(self.theta) else "inf: the counts vary no more than Poisson's",
        )
