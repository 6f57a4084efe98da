"""Errors that assume one level of noise for all rows: the classical ones, and a floor under the robust ones.

Robust errors read each row's noise from its residual. That fails in a direction which a few rows or clusters decide,
since the fit takes up their noise. There the variance is at least what the noise of all the rows would give.
"""

from dataclasses import replace

import numpy as np

from eermstat.core.data.columns import Columns, Matrix, Vector
from eermstat.core.data.sample import Batch, Sums
from eermstat.core.geometry.maps import feature_map
from eermstat.core.geometry.matrices import root_of
from eermstat.core.inference.bread import Bread
from eermstat.core.inference.equations import LocalFit
from eermstat.core.inference.meat import Clustering
from eermstat.core.objective.losses import TINY

SAME_DIRECTION = 1e-12  # a smaller eigenvalue, beside the greatest, comes from a direction given twice
NO_INFORMATION = 1e-8  # a smaller share of the curvature is left to the residuals only by rounding


def classical(fit: LocalFit) -> tuple[Matrix, Matrix]:
    """What to add to HC1's meat when the noise is as the model assumes, and the curvature to use with it.

    With plain ERM's score e, the sum of e^2 xx' gives way to dispersion times information, as in R's ``vcov``.
    """
    return _with_expected_information(fit) if fit.objective.ordinary else _with_observed_information(fit)


def knows_its_noise(fit: LocalFit) -> bool:
    """Whether the family fixes the dispersion, so that a fit with no residual degrees of freedom has errors."""
    return fit.objective.loss.unit_dispersion and fit.objective.ordinary


def estimates_its_noise(fit: LocalFit) -> bool:
    """Whether a row has one score, whose dispersion the family leaves to the residuals, so that tests take t."""
    return fit.objective.ordinary and not fit.objective.loss.unit_dispersion


def with_noise(cov: Matrix, fit: LocalFit, directions: Matrix, noise: float, added: bool = False) -> Matrix:
    """The covariance of v, with at least the variance along ``directions`` that a `pooled_noise` gives.

    That variance may be ``added`` instead. Figures that do not move along the directions keep their errors.
    """
    assert fit.model is not None
    curvature = fit.model.curvature
    values, vectors = np.linalg.eigh(directions.T @ curvature @ directions)
    real = values > SAME_DIRECTION * values.max(initial=0.0)
    directions = directions @ vectors[:, real] / np.sqrt(values[real])
    coordinates = directions.T @ curvature  # of v, along the directions
    shrinkage = coordinates @ fit.inverse @ coordinates.T
    shortfall = noise / fit.objective.sample.weight * shrinkage @ shrinkage.T
    if not added:
        shortfall -= coordinates @ cov @ coordinates.T
    values, vectors = np.linalg.eigh(shortfall)
    root = directions @ vectors * np.sqrt(np.maximum(values, 0))
    return cov + root @ root.T


def cluster_noise(fit: LocalFit, way: Clustering, used: float) -> float:
    """Like `pooled_noise`, from the sums of the scores within clusters. The fit has ``used`` that many of them up."""
    if way.count - used < 1 - NO_INFORMATION:
        return 0.0
    objective = fit.objective
    if not objective.ordinary:
        return pooled_noise(fit)
    losses = fit.erm.rows if fit.optimiser.erm else fit.rows
    labels = way.labels
    count = way.count

    def read(batch: Batch) -> Sums:
        _, score, curvature = losses(batch)
        sums = np.bincount(labels[batch.groups], batch.weigh(score), count)
        return Sums((sums, batch.weigh(curvature * np.ones(len(batch))).sum()))

    sums, information = objective.sample.sum(read)
    return float(sums @ sums / information * count / (count - used))


def pooled_noise(fit: LocalFit) -> float:
    """The variance of a row's score for each unit of its curvature. Under squared loss it is the noise's variance."""
    objective = fit.objective
    sample = objective.sample
    if not objective.ordinary:  # a likelihood, whose scores vary as much as their curvature says
        return (
            sample.sum(lambda batch: batch.weigh(batch.each_weight * np.ones(len(batch))).sum())
            / sample.weight
        )
    assert fit.model is not None and isinstance(fit.face, Bread)
    losses = fit.erm.rows if fit.optimiser.erm else fit.rows
    root = root_of(fit.face.inverse(fit.model.curvature, np.zeros(1)) / sample.weight)
    leverage = objective.leverage(fit.solution.v, root)

    def read(batch: Batch) -> Vector:
        _, score, curvature = losses(batch)
        copies = 1 if batch.frequencies is None else batch.frequencies
        rest = np.maximum(1 - leverage(batch) / copies, 0)
        figures = batch.each_weight * score**2, curvature * rest, curvature * np.ones(len(batch))
        return np.array([batch.weigh(each).sum() for each in figures])

    squares, information, whole = sample.sum(read)
    if information < NO_INFORMATION * whole and knows_its_noise(fit):
        return 1 / fit.optimiser.setting.mean_weight
    return float(squares / max(information, TINY))


def classical_dispersion(fit: LocalFit) -> float:
    """Pearson's, at plain ERM, unless the family fixes it. The rows' weights have a mean of 1."""
    setting = fit.optimiser.setting
    if setting.loss.unit_dispersion:
        return 1 / setting.mean_weight
    rows = fit.erm.rows

    def read(batch: Batch) -> float:
        y, eta = rows.arguments(batch)
        return batch.weigh(
            rows.loss.expand(y, eta).score ** 2 / np.maximum(rows.loss.information(eta), TINY)
        ).sum()

    sample = fit.objective.sample
    return sample.sum(read) / (sample.cases - fit.estimated)


def hc1_factor(fit: LocalFit) -> float:
    cases = fit.objective.sample.cases
    return cases / (cases - fit.estimated) if cases > fit.estimated else 1.0


def _with_expected_information(fit: LocalFit) -> tuple[Matrix, Matrix]:
    assert fit.model is not None
    setting = fit.optimiser.setting
    sample = fit.objective.sample
    index, row_map = feature_map(fit.optimiser.geometry)
    loss = setting.loss
    erm = fit.erm.rows
    own = fit.rows

    def read(batch: Batch) -> Sums:
        x = row_map.rows(batch.z.take(index))
        y, eta = erm.arguments(batch)
        score = loss.expand(y, eta).score
        information = loss.information(eta)
        grams = [x.gram(batch.weigh(batch.each_weight * score**2)), x.gram(batch.weigh(information))]
        if not loss.shifts:  # a family takes the expected curvature, as R does
            grams.append(x.gram(batch.weigh(loss.information(own.arguments(batch)[1]))))
        return Sums(grams)

    observed, expected, *at_fit = (row_map.gram(gram) / sample.weight for gram in sample.sum(read))
    change = (classical_dispersion(fit) * expected - observed * hc1_factor(fit)) / sample.weight
    model = replace(fit.model, curvature=at_fit[0]) if at_fit else fit.model
    return change, fit.optimiser.pinned(model, fit.solution).curvature


def _with_observed_information(fit: LocalFit) -> tuple[Matrix, Matrix]:
    """For classes and survival times, as in R."""
    assert fit.model is not None
    objective = fit.objective
    sample = objective.sample
    scores = objective.scores_along(fit.erm.solution.v, np.eye(objective.geometry.size))
    observed = sample.sum(
        lambda batch: Columns(scores(batch)).gram(batch.weigh(batch.each_weight * np.ones(len(batch))))
    )
    expected = objective.model_at(fit.erm.solution.v).curvature / fit.optimiser.setting.mean_weight
    change = expected - observed / sample.weight * hc1_factor(fit)
    return change / sample.weight, fit.model.curvature
