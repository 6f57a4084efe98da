"""The negative binomial's theta, by maximum likelihood together with plain ERM's weights, as in R's ``glm.nb``.

It is then held fixed along the path. Estimated afresh at each point it would count the shrinkage as noise, no two
points' risks would be on one scale, and the program would not be convex.
"""

from dataclasses import replace

import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.core.data.sample import Batch, Sample
from eermstat.core.objective.counts import NegativeBinomial
from eermstat.core.objective.risks import RowLoss
from eermstat.core.solve.optimiser import Optimiser
from eermstat.errors import SolverError

# Both are shares of the variance of a typical row.
PRECISION = 1e-9
NO_EXCESS = 1e-6  # a smaller excess over Poisson's variance is lost in the rounding of theta's score
MOST_ROUNDS = 200
LONGEST_STEP = 1.0  # in ln(theta), where the likelihood need not be concave


def with_dispersion(optimiser: Optimiser) -> Optimiser:
    """The optimiser under the estimated theta, which is inf for counts that vary no more than Poisson's.

    Any other family has nothing to estimate.
    """
    if not isinstance(optimiser.setting.loss, NegativeBinomial):
        return optimiser
    poisson = _under(optimiser, np.inf)
    sample, erm = poisson.objective.sample, poisson.require_erm()
    rows = poisson.objective.rows_at(erm.v)
    excess, squares, total = sample.sum(lambda batch: _excess(rows, batch))
    level, theta = squares / total, squares / excess if excess > 0 else np.inf
    for _ in range(MOST_ROUNDS):
        if level / theta < NO_EXCESS:
            return poisson
        step, fitted = _step(sample, rows, theta), _under(optimiser, theta)
        if rows.loss == fitted.setting.loss and abs(step) * level / (level + theta) < PRECISION:
            return fitted
        fitted = _under(optimiser, theta := float(theta * np.exp(step)))
        erm = fitted.at(0.0, near=replace(erm, model=fitted.objective.model_at(erm.v)))
        rows = fitted.objective.rows_at(erm.v)
    raise SolverError("the negative binomial's dispersion did not settle. Use family='quasipoisson'.")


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
