"""The log-likelihood of a fit, and the information criteria that follow from it."""

import numpy as np

from eermstat.core.inference.equations import LocalFit
from eermstat.core.objective.risks import RowLoss
from eermstat.errors import EERMError
from eermstat.formula import Rows
from eermstat.linear.fit.record import Fit
from eermstat.linear.responses.outcome import FittedRisk


def total_loss(fit: Fit) -> float:
    """The sum of the rows' losses, with the weights as the user gave them."""
    return float(fit.point.risk * fit.setup.mean_weight * fit.setup.n_rows)


def fitted_risk(fit: Fit, local: LocalFit, rows: Rows) -> FittedRisk:
    row_loss = RowLoss(fit.setup.loss, fit.point.origin, fit.point.predictor)
    v = local.solution.v
    return FittedRisk(local.optimiser.objective, v, rows, row_loss, total_loss(fit), fit.df_effective)


def deviance(fit: Fit) -> float:
    return fit.outcome.deviance(total_loss(fit))


def llf(fit: Fit) -> float:
    if fit.llf is None:
        raise EERMError("these stored results do not hold the log-likelihood. Fit the model again.")
    return fit.llf


def criteria(fit: Fit, llf: float) -> dict[str, float]:
    """AIC and BIC. The negative binomial's theta counts as a parameter, and Cox's BIC counts events."""
    df = _estimated_weights(fit) + fit.outcome.extra_parameters
    cases = fit.setup.nobs if fit.survival is None else fit.survival.events
    return {"aic": float(2 * df - 2 * llf), "bic": float(np.log(cases) * df - 2 * llf)}


def _estimated_weights(fit: Fit) -> float:
    """A weight counts for less than one only as far as a ridge penalty shrinks it.

    Counting lam's shrinkage too would make a column of noise nearly free, and so let it lower the criteria.
    """
    if fit.is_plain_erm or np.isnan(fit.df_effective):
        return fit.df_effective
    if fit.erm is None or np.isnan(fit.erm.df_effective):
        return fit.setup.nobs - fit.setup.df_resid
    return fit.erm.df_effective + fit.erm.setup.df_resid - fit.setup.df_resid


def figures(fit: Fit) -> dict[str, float]:
    """For `Results.glance`."""
    found = np.nan if fit.llf is None else fit.llf
    return {"llf": found, "deviance": deviance(fit), **criteria(fit, found)}
