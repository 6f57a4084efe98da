"""The log-likelihood of a fit, and the information criteria that follow from it.

For a family it is the saturated model's less half the deviance, over the dispersion. The conventions are statsmodels'.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import gammaln

from eermstat.core.data.columns import Vector
from eermstat.core.data.sample import Batch
from eermstat.core.inference.equations import LocalFit
from eermstat.core.objective.counts import NegativeBinomial
from eermstat.core.objective.links import FamilyWithLink
from eermstat.core.objective.losses import TINY, KinkedLoss, Loss, Quantile, Squared
from eermstat.core.objective.risks import RowLoss
from eermstat.errors import EERMError
from eermstat.inputs.frames import in_memory
from eermstat.linear.fit.record import Fit, Setup

# A function of the responses and of one case's weight, which gives one case's log-likelihood at the best mean.
Saturated = Callable[[Vector, Vector], Any]


def total_loss(fit: Fit) -> float:
    """With the weights as the user gave them."""
    setup = fit.setup
    return float(fit.point.risk * setup.mean_weight * setup.n_rows)


def deviance(fit: Fit) -> float:
    return total_loss(fit) if fit.setup.loss.is_deviance or isinstance(fit.setup.loss, Squared) else np.nan


def llf(fit: Fit) -> float:
    if fit.llf is None:
        raise EERMError("these stored results do not hold the log-likelihood. Fit the model again.")
    return fit.llf


def criteria(fit: Fit, llf: float) -> dict[str, float]:
    """AIC and BIC. The negative binomial's theta counts as a parameter, and Cox's BIC counts events."""
    df = fit.df_effective + isinstance(fit.setup.loss, NegativeBinomial)
    cases = fit.setup.nobs if fit.survival is None else fit.survival.events
    return {"aic": float(2 * df - 2 * llf), "bic": float(np.log(cases) * df - 2 * llf)}


def figures(fit: Fit) -> dict[str, float]:
    """For `Results.glance`."""
    found = np.nan if fit.llf is None else fit.llf
    return {"llf": found, "deviance": deviance(fit), **criteria(fit, found)}


def log_likelihood(fit: Fit, local: LocalFit) -> float:
    """NaN for a loss that has none."""
    setup, loss, sample = fit.setup, fit.setup.loss, local.optimiser.objective.sample.plain
    if not loss.ordinary or isinstance(loss, NegativeBinomial):
        return local.optimiser.objective.log_likelihood(local.shown.solution.v, setup.mean_weight)
    if loss.shifts:
        weighted = fit.design.weights is not None
        log_weights = sample.sum(partial(_summed, _log_weight, setup)) if weighted else 0.0
        return of_location(loss, total_loss(fit), setup.nobs, log_weights)
    family = (loss.family if isinstance(loss, FamilyWithLink) else loss.name).lower()
    if family == "binomial":
        saturated = sample.sum(partial(_binomial, setup, _repeats(fit)))
        return float(saturated - total_loss(fit) / 2)
    if family in ("poisson", "negativebinomial"):
        counts = NegativeBinomial(
            1 / alpha if (alpha := getattr(loss, "parameters", {}).get("alpha")) else np.inf
        )
        saturated = sample.sum(partial(_summed, lambda y, weight: weight * counts.saturated(y), setup))
        return float(saturated - total_loss(fit) / 2)
    if family in SATURATED:
        scale = dispersion(fit, local)
        saturated = sample.sum(
            partial(_summed, lambda y, weight: SATURATED[family](y, weight / scale), setup)
        )
        return float(saturated - total_loss(fit) / (2 * scale))
    return np.nan


def dispersion(fit: Fit, local: LocalFit) -> float:
    """The variance of a response of weight 1, over the family's variance function: Pearson's, unless it is fixed."""
    if fit.setup.loss.unit_dispersion:
        return 1.0
    rows = RowLoss(fit.setup.loss, fit.point.origin, fit.point.predictor)
    pearson = local.optimiser.objective.sample.plain.sum(partial(_pearson, rows))
    spare = fit.setup.nobs - fit.df_effective
    return float(fit.setup.mean_weight * pearson / spare) if spare > 0 else np.nan


def _pearson(rows: RowLoss, batch: Batch) -> float:
    y, eta = rows.arguments(batch)
    return batch.weigh((y - rows.loss.mean(eta)) ** 2 / np.maximum(rows.loss.variance(eta), TINY)).sum()


def of_location(loss: Loss, total: float, cases: int, log_weights: float) -> float:
    """At the best scale of normal noise; or of Laplace's, which is skewed for a quantile, as in R's ``rq``."""
    mean = total / cases
    with np.errstate(divide="ignore"):
        if isinstance(loss, Squared):
            return float(log_weights - cases * (np.log(2 * np.pi * mean) + 1)) / 2
        if isinstance(loss, KinkedLoss):
            pinball = mean if isinstance(loss, Quantile) else mean / 2
            return float(log_weights + cases * (np.log(loss.level * (1 - loss.level) / pinball) - 1))
    return np.nan


def _summed(saturated: Saturated, setup: Setup, batch: Batch) -> float:
    values = saturated(batch.response, setup.mean_weight * batch.each_weight * np.ones(len(batch)))
    return float(np.sum(values if batch.frequencies is None else values * batch.frequencies))


def _log_weight(y: Vector, weight: Vector) -> Vector:
    return np.log(weight)


def _repeats(fit: Fit) -> Vector | None:
    """Beside ``cbind(successes, failures)``, each row's own weight, which is no number of trials."""
    if not fit.design.response.trials or fit.design.weights is None:
        return None
    return in_memory(fit.training().rows.frame([fit.design.weights])).iloc[:, 0].to_numpy(float)


def _binomial(setup: Setup, repeats: Vector | None, batch: Batch) -> float:
    """A proportion's weight is its number of trials."""
    times = 1.0 if repeats is None else batch.own(repeats)

    def saturated(y: Vector, weight: Vector) -> Vector:
        trials = weight / times
        return times * (_stirling(trials) - _stirling(trials * y) - _stirling(trials * (1 - y)))

    return _summed(saturated, setup, batch)


def _stirling(count: Vector) -> Vector:
    """ln(count!) less count * ln(count)."""
    return gammaln(count + 1) - count * np.log(count + (count == 0))


SATURATED: dict[str, Saturated] = {
    "gamma": lambda y, shape: shape * (np.log(shape) - 1) - gammaln(shape) - np.log(y),
    "inversegaussian": lambda y, precision: np.log(precision / (2 * np.pi * y**3)) / 2,
}
