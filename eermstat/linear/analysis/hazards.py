"""What only a Cox fit with its rows can give: bands for survival curves, and the test of proportional hazards."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.core.objective.cox import CoxObjective, FollowUp
from eermstat.core.objective.risk_sets import SAME_TIME, PartialLikelihood
from eermstat.errors import EERMError
from eermstat.inputs import frames
from eermstat.inputs.memory import check_memory
from eermstat.linear.fit.coefficients import critical
from eermstat.linear.fit.prediction import predictions
from eermstat.linear.fit.record import Fit
from eermstat.linear.responses.survival import SurvivalFigures, strata_of

SINGULAR = 1e-9  # of the greatest eigenvalue of an information matrix that is scaled to a unit diagonal


def curves_of(fit: Fit) -> SurvivalFigures:
    """The figures of a fit that has a baseline hazard."""
    if fit.survival is None:
        raise EERMError("survival curves are for Cox's model, whose response is Surv(time, event).")
    if fit.design.response.matched:
        raise EERMError(
            "all times are equal, so this is the conditional logit, which has no hazard over time."
        )
    return fit.survival


def bands(fit: Fit, new: Any, times: Any, alpha: float) -> pd.DataFrame:
    """See `CoxResults.survival_bands`."""
    figures = curves_of(fit)
    if fit.spread is None:
        raise EERMError(f"this fit has no standard errors, and so no bands: {fit.obstacle}.")
    new = frames.in_memory(new)
    strata = strata_of(fit.design, new)
    curves = figures.curves(predictions(fit, new, linear=True), strata, times)
    check_memory(8 * curves.size, "these survival curves", "Pass fewer rows, or a few times=")
    spread = fit.spread
    rows = fit.design.rows(new).collect(
        lambda block: Batch.of(block).z.dot(spread).T, list(range(spread.shape[1])), pad=True
    )
    variances, means = _baseline_errors(fit, spread)
    relative = np.zeros(curves.shape)  # the variance of the log cumulative hazard
    for stratum in np.unique(strata[strata >= 0]):
        moments = figures.last_moments(stratum, curves.columns.to_numpy())
        own = rows.to_numpy()[strata == stratum]
        centres = means[moments]
        apart = np.square(own).sum(axis=1)[:, None] - 2 * own @ centres.T + np.square(centres).sum(axis=1)
        relative[strata == stratum] = variances[moments] + np.maximum(apart, 0)
    lasting = curves.to_numpy()
    error = -np.log(np.maximum(lasting, np.finfo(float).tiny)) * np.sqrt(relative)  # of the cumulative hazard
    half = critical(fit.df_tests, alpha) * error
    with np.errstate(over="ignore", divide="ignore"):
        columns = {
            "survival": lasting,
            "std_error": lasting * np.abs(error),
            "conf_low": lasting * np.exp(-half),
            "conf_high": np.exp(np.minimum(np.log(lasting) + half, 0)),
        }
    index = pd.MultiIndex.from_product([curves.index.to_flat_index(), curves.columns], names=["row", "time"])
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)


def _baseline_errors(fit: Fit, spread: Matrix) -> tuple[Vector, Matrix]:
    """For the cumulative hazard at each moment: the variance of its log with the weights held, and the mean of
    ``Z @ spread`` in the risk sets up to then, by which it moves with the weights (Tsiatis, 1981)."""
    likelihood, x = _likelihood(fit, spread)
    return likelihood.baseline_variances() / fit.setup.mean_weight, likelihood.baseline_means(x)


def proportional_hazards_test(fit: Fit) -> pd.DataFrame:
    """See `CoxResults.proportional_hazards_test`."""
    curves_of(fit)
    if fit.erm is None:
        raise EERMError(
            "the test is made at plain ERM's weights, and there are none: the features order the times."
        )
    design = fit.design
    columns = design.columns_of(design.features)[1:]
    unit = np.eye(design.width)[:, columns]
    likelihood, x = _likelihood(fit.erm, unit)
    sets = likelihood.sets
    clock = _kaplan_meier(FollowUp.of(unit[:, :0], fit.training().optimiser.objective.sample), sets.times)
    clock -= clock @ sets.deaths / sets.deaths.sum()
    scores, information = _with_time(likelihood, x, clock)
    scores *= np.sqrt(fit.setup.mean_weight)

    # Weights that are aliased or infinite are neither tested nor allowed for.
    usable = np.diag(information)[: len(columns)] > SINGULAR * sets.deaths.sum() * x.var(axis=0)
    estimated = np.isfinite(fit.erm.point.params) & ~np.isin(fit.names, fit.erm.infinite_weights)
    places = len(columns) - len(fit.names) + np.arange(len(fit.names))  # fixed effects come first
    usable[places] &= estimated
    terms = {term: places[at] for term, at in fit.terms.items()} | {"GLOBAL": places}
    weights = np.flatnonzero(usable)
    held = _score_test(scores, information, weights)
    rows = {}
    for term, at in terms.items():
        rows[term] = (
            _score_test(scores, information, np.append(weights, len(columns) + at[usable[at]])) - held
        )
    table = pd.DataFrame.from_dict(rows, "index", columns=["statistic", "df"]).astype({"df": int})
    table["statistic"] = table["statistic"].where(table["df"] > 0)
    return table.assign(p_value=chdtrc(table["df"], table["statistic"])).rename_axis("term")


def _likelihood(fit: Fit, coefs: Matrix) -> tuple[PartialLikelihood, Matrix]:
    """The partial likelihood at a fit, and its rows times ``coefs``."""
    objective = cast(CoxObjective, fit.training().optimiser.objective)
    rows = FollowUp.of(np.column_stack([fit.point.predictor, coefs]), objective.sample)
    sets = rows.risk_sets()
    likelihood = rows.likelihoods(sets)((rows.x[:, 0] + rows.offset)[sets.rows])
    return likelihood, rows.x[sets.rows, 1:]


def _kaplan_meier(rows: FollowUp, times: Vector) -> Vector:
    """The chance of an event before each of the ``times``, in all strata together and with no features."""
    pooled = rows._replace(stratum=0 * rows.stratum, weights=rows.copies * 1.0)
    sets = pooled.risk_sets()
    at_risk = pooled.likelihoods(sets)(np.zeros(len(sets.rows))).at_risk
    lasting = np.append(1.0, np.cumprod(1 - sets.deaths / at_risk))
    return 1 - lasting[np.searchsorted(sets.times, times * (1 - SAME_TIME))]


def _with_time(likelihood: PartialLikelihood, x: Matrix, clock: Vector) -> tuple[Vector, Matrix]:
    """The score and the information for the columns of ``x``, and then for those times the ``clock`` of each moment."""
    sets = likelihood.sets
    shift = clock.min()  # the sums need factors that are not negative
    scores = []
    blocks = []
    for power in range(3):
        emphasis = (clock - shift) ** power
        scaled = replace(likelihood, emphasis=emphasis)
        scores.append((sets.weights * (sets.event * emphasis[sets.moment] - scaled.expected)) @ x)
        blocks.append(scaled.information(x))
    across = blocks[1] + shift * blocks[0]
    own = blocks[2] + 2 * shift * blocks[1] + shift**2 * blocks[0]
    return np.append(scores[0], scores[1] + shift * scores[0]), np.block([[blocks[0], across], [across, own]])


def _score_test(scores: Vector, information: Matrix, at: Vector) -> Vector:
    """The statistic for these places, and its degrees of freedom."""
    scale = np.sqrt(np.maximum(np.diag(information)[at], np.finfo(float).tiny))
    values, vectors = np.linalg.eigh(information[np.ix_(at, at)] / np.outer(scale, scale))
    kept = values > SINGULAR * values.max(initial=0)
    return np.array([np.sum(((scores[at] / scale) @ vectors[:, kept]) ** 2 / values[kept]), kept.sum()])
