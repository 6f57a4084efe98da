"""The errors of the effects that a `Projection` took out, which predictions and contrasts need.

Beside columns that are residuals on the levels, a level's effect is the mean of its own rows' scores. So its variance
comes from those rows, by the same rules as that of a dummy's weight. Levels are taken to be independent of each other,
but for what they share with the weights.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.levels import level_sums
from eermstat.core.data.sample import Batch
from eermstat.core.inference.assumed_noise import classical_dispersion, hc1_factor, pooled_noise
from eermstat.core.inference.equations import LocalFit
from eermstat.core.inference.leave_out.augmented import AugmentedSystem
from eermstat.core.inference.leave_out.cells import LevelCells
from eermstat.core.inference.leave_out.clusters import LeaveClusterOut
from eermstat.core.inference.leave_out.rows import LeaveOut
from eermstat.core.inference.meat import clusterings
from eermstat.core.inference.replication import FEW_CASES
from eermstat.core.inference.row_sums import ErrorKind
from eermstat.core.inference.stack import evaluator
from eermstat.core.objective.risks import RowLoss

NO_INFORMATION = 1e-40  # a level with less has no rows, or an infinite effect


def plain_spread(fit: LocalFit, root: Matrix, cov_type: str, errors: ErrorKind) -> Matrix:
    """Coefficients on plain rows of a vector whose length is a prediction's error. RR' is the covariance of v.

    It has the columns of the ``root`` R, and then one for each factor that was taken out, with its levels' own errors.
    """
    sample = fit.objective.sample
    spread = sample.projection.spread(fit.objective.geometry.predictor @ root)
    factors = sample.projection.factors()
    if not factors:
        return spread

    information = partial(_information, fit.rows, cov_type == "nonrobust")

    def read(batch: Batch) -> Matrix:
        copies = np.ones(len(batch)) if batch.frequencies is None else batch.frequencies
        return level_sums(batch.levels[: len(factors)], np.array([information(batch), copies]))

    totals, cases = sample.sum(read)
    totals = np.where(totals > NO_INFORMATION, totals, np.nan)
    shared = np.zeros((len(totals), root.shape[1]))
    unreplicated = np.zeros(len(totals), dtype=bool)
    if errors.clustered:
        variances, shared, unreplicated = _by_cluster(fit, root, errors, information, totals)
    elif cov_type == "nonrobust":
        variances = _classical(fit, totals)
    else:
        variances, shared = _by_row(fit, root, errors.jackknife, totals)
    if errors.jackknife:
        unreplicated = unreplicated | (cases <= FEW_CASES)
    if np.any(unreplicated):
        variances = np.maximum(variances, unreplicated * pooled_noise(fit) / totals)
    variances = np.maximum(variances - np.square(shared).sum(axis=1), 0)

    factor_of = np.repeat(np.arange(len(factors)), list(factors.values()))
    later = factor_of > 0
    variances[later] *= 1 - totals[later] / np.nansum(totals[~later])  # the first factor has the constant
    own = np.zeros((len(spread), len(factors)))
    levels = np.arange(len(spread) - len(totals), len(spread))
    own[levels, factor_of] = np.sqrt(variances)
    spread[levels] += shared
    return np.hstack([spread, own])


def _information(rows: RowLoss, expected: bool, batch: Batch) -> Vector:
    if expected:
        return batch.weigh(rows.loss.information(rows.arguments(batch)[1]) * np.ones(len(batch)))
    return batch.weigh(rows(batch).curvature * np.ones(len(batch)))


def _by_row(fit: LocalFit, root: Matrix, jackknife: bool, totals: Vector) -> tuple[Vector, Matrix]:
    """Each effect's variance; and its covariance with the coordinates in which the ``root`` makes v's the identity."""
    count = len(fit.objective.sample.projection.factors())
    losses = fit.rows
    leave_out = LeaveOut.of(AugmentedSystem(fit))
    residuals = leave_out.residuals()
    moves = leave_out.moves(jackknife)
    factor = 1.0 if jackknife else hc1_factor(fit)
    whiten = np.linalg.pinv(root)

    def read(batch: Batch) -> Matrix:
        evaluate = evaluator(batch)
        score = (residuals(batch, evaluate).evaluate if jackknife else evaluate)(losses).score
        terms = np.vstack([batch.each_weight * score, whiten @ moves(batch)])
        return level_sums(batch.levels[:count], terms * batch.weigh(score))

    sums = factor * fit.objective.sample.sum(read) / totals
    return sums[0] / totals, np.nan_to_num(sums[1:].T)


def _classical(fit: LocalFit, totals: Vector) -> Vector:
    """As in `assumed_noise.classical`: plain ERM's squared scores give way to the dispersion times the information."""
    count = len(fit.objective.sample.projection.factors())
    information = partial(_information, fit.erm.rows, True)
    expected = fit.objective.sample.sum(lambda batch: level_sums(batch.levels[:count], information(batch)))
    excess = hc1_factor(fit) * (_squares(fit, fit.rows) - _squares(fit, fit.erm.rows))
    return (classical_dispersion(fit) * expected + excess) / totals**2


def _squares(fit: LocalFit, losses: RowLoss) -> Vector:
    """Each level's sum of its cases' squared scores."""
    count = len(fit.objective.sample.projection.factors())
    return fit.objective.sample.sum(
        lambda batch: level_sums(
            batch.levels[:count], batch.weigh(batch.each_weight * losses(batch).score ** 2)
        )
    )


def _by_cluster(
    fit: LocalFit, root: Matrix, errors: ErrorKind, information: Callable[[Batch], Vector], totals: Vector
) -> tuple[Vector, Matrix, Vector]:
    """As `_by_row`; and whether each level lies in one cluster, whose scores then show nothing of its error."""
    sample = fit.objective.sample
    factors = sample.projection.factors()
    variances = np.zeros(len(totals))
    shared = np.zeros((len(totals), root.shape[1]))
    alone = np.zeros(len(totals), dtype=bool)
    places = dict(zip(factors, np.split(np.arange(len(totals)), np.cumsum(list(factors.values())))))
    for nested in () if sample.ways else sample.nesting.factors:
        alone[places.pop(nested)] = True
    for way in clusterings(sample) if places else ():
        moves, scores = LeaveClusterOut(AugmentedSystem(fit), way.labels, way.count).moves(errors.jackknife)
        whitened = np.linalg.pinv(root) @ moves
        scale = way.sign * errors.factor(fit, way.count)
        for factor, at in places.items():
            cells = LevelCells(sample, factor, way.labels, way.count, information)
            sums = cells.sums(partial(_weighted, scores))
            own = sums.multiply(
                cells.reciprocals if errors.jackknife else np.nan_to_num(1 / totals[at, None])
            )
            own = own.tocsr()[:, :-1]
            variances[at] += scale * np.ravel(own.power(2).sum(axis=1))
            shared[at] += scale * (own @ whitened.T)
            alone[at] |= np.diff(cells.reciprocals.indptr) == 1
    return np.where(np.isnan(totals), np.nan, variances), shared, alone


def _weighted(values: Callable[[Batch], Vector], batch: Batch) -> Vector:
    return batch.weigh(values(batch))
