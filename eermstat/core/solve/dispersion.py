"""The negative binomial's theta, by maximum likelihood together with the unpenalised weights, as in R's ``glm.nb``.

It is then held fixed, for any lam or penalty. Estimated afresh at each point it would count the shrinkage as noise, no
two points' risks would be on one scale, and the program would not be convex.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.core.data.sample import Batch, Sample
from eermstat.core.objective.counts import NegativeBinomial
from eermstat.core.objective.risks import RowLoss
from eermstat.core.solve.certificate import Solution
from eermstat.core.solve.optimiser import Optimiser
from eermstat.errors import EERMError, SolverError

# These three are shares of the variance of a typical row.
PRECISION = 1e-9
PILOT_PRECISION = 1e-3
NO_EXCESS = 1e-6  # a smaller excess over Poisson's variance is none
# Where theta is under this many typical means, a pilot cannot have found the excess by chance.
CLEAR_EXCESS = 10
ROWS_PER_WEIGHT = 3  # with fewer, an unpenalised fit takes up much of the noise
MOST_ROUNDS = 200
LONGEST_STEP = 1.0  # in ln(theta), where the likelihood need not be concave


def with_dispersion(optimiser: Optimiser) -> Optimiser:
    """The optimiser under the estimated theta, which is inf for counts that vary no more than Poisson's.

    Any other family has nothing to estimate.
    """
    if not isinstance(optimiser.setting.loss, NegativeBinomial):
        return optimiser
    fitted = _estimate(theta_source(optimiser), PRECISION)[0]
    return _under(optimiser, _theta_of(fitted)) if optimiser.setting.terms else fitted


def family_with_theta(optimiser: Optimiser) -> NegativeBinomial | None:
    """The optimiser's family, if it has a finite theta that was estimated."""
    family = optimiser.setting.loss
    return family if isinstance(family, NegativeBinomial) and np.isfinite(family.theta) else None


def theta_source(optimiser: Optimiser) -> Optimiser:
    """The model that gives theta: this one with no penalty or constraint; or the null model, if rows are few for it."""
    setting = optimiser.setting
    sample = optimiser.objective.sample
    if not setting.terms:
        return optimiser
    if sample.count - sample.projection.rank < ROWS_PER_WEIGHT * len(setting.names):
        return optimiser.null if optimiser.null.geometry.size else optimiser
    return Optimiser.of(replace(setting, terms=()), sample, optimiser.moments)


def _theta_of(optimiser: Optimiser) -> float:
    assert isinstance(optimiser.setting.loss, NegativeBinomial)
    return optimiser.setting.loss.theta


def _estimate(optimiser: Optimiser, precision: float) -> tuple[Optimiser, Solution]:
    """Plain ERM at the present theta, then a Newton step in theta, and so on. The two hardly interact."""
    erm, theta, level = _start(optimiser)
    for _ in range(MOST_ROUNDS):
        if level / theta < NO_EXCESS:
            fitted = _under(optimiser, np.inf)
            return fitted, fitted.require_erm()
        fitted = _under(optimiser, theta)
        erm = fitted.at(0.0, near=replace(erm, model=fitted.objective.model_at(erm.v)))
        step = _step(fitted.objective.sample, fitted.objective.rows_at(erm.v), theta)
        if abs(step) * level / (level + theta) < precision:
            vars(fitted)["erm"] = erm  # which spares it finding that again
            return fitted, erm
        theta = float(theta * np.exp(step))
    raise SolverError("the negative binomial's dispersion did not settle. Use family='quasipoisson'.")


def _start(optimiser: Optimiser) -> tuple[Solution, float, float]:
    """Weights, theta and a typical mean: a pilot's if it shows overdispersion, and else from Poisson's residuals."""
    pilot = getattr(optimiser.objective, "pilot", None)
    fitted = _under(optimiser, np.inf)
    if pilot is not None:
        with suppress(EERMError):  # a rare level may separate a share of the rows
            found, erm = _estimate(replace(optimiser, objective=pilot), PILOT_PRECISION)
            _, squares, total = pilot.sample.sum(partial(_excess, found.objective.rows_at(erm.v)))
            if (theta := _theta_of(found)) < CLEAR_EXCESS * squares / total:
                return erm, theta, squares / total
    erm = fitted.require_erm()
    excess, squares, total = fitted.objective.sample.sum(partial(_excess, fitted.objective.rows_at(erm.v)))
    return erm, squares / excess if excess > 0 else np.inf, squares / total


def _under(optimiser: Optimiser, theta: float) -> Optimiser:
    loss = NegativeBinomial(theta)
    return replace(
        optimiser,
        setting=replace(optimiser.setting, loss=loss),
        objective=replace(optimiser.objective, loss=loss),
    )


def _excess(rows: RowLoss, batch: Batch) -> Vector:
    """Sums of (y - mu)^2 - y, which is twice the score of 1 / theta at zero, of mu^2, and of mu."""
    y, eta = rows.arguments(batch)
    mean = np.exp(eta)
    return np.array([batch.weigh(each).sum() for each in ((y - mean) ** 2 - y, mean**2, mean)])


def theta_sums(sample: Sample, rows: RowLoss, theta: float) -> Vector:
    """The means over the rows of `NegativeBinomial.theta_score`."""
    family = NegativeBinomial(theta)

    def read(batch: Batch) -> Vector:
        return np.array([batch.weigh(each).sum() for each in family.theta_score(*rows.arguments(batch))])

    return sample.sum(read) / sample.weight


def _step(sample: Sample, rows: RowLoss, theta: float) -> float:
    """Newton's, in ln(theta), with the means held."""
    score, information = theta_sums(sample, rows, theta)
    return float(score / max(information - score, abs(score) / LONGEST_STEP)) if score else 0.0
