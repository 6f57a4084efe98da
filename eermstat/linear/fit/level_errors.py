"""The errors of absorbed levels' effects."""

import numpy as np

from eermstat.core.data.absorption import AbsorbedSample
from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.core.inference.equations import LocalFit
from eermstat.core.objective.profiled import INFINITE
from eermstat.formula import Design


def plain_spread(fit: LocalFit, spread: Matrix, modelled: bool) -> Matrix:
    """``spread`` for plain rows, with a further column for the error in each known factor's effects.

    An effect's variance is the noise over its level's information: the pooled noise, unless it is ``modelled`` by a
    family that fixes it.
    """
    sample = fit.optimiser.objective.sample
    rows = fit.rows
    if not isinstance(sample, AbsorbedSample) or not sample.projection.rank:
        return spread

    def read(batch: Batch) -> Vector:
        _, score, curvature = rows(batch)
        return np.array(
            [batch.weigh(each).sum() for each in (batch.each_weight * score**2, curvature + 0 * score)]
        )

    squares, information = sample.sum(read)
    regression = sample.projection.regression
    noise = squares / information * sample.cases / (sample.cases - fit.estimated)
    if modelled and rows.loss.unit_dispersion:
        noise = 1 / fit.optimiser.setting.mean_weight
    totals = np.where(regression.totals > np.exp(-INFINITE / 2), regression.totals, np.nan)
    own = np.zeros((len(spread) + len(totals), len(regression.places)))
    for factor, at in enumerate(regression.places):
        repeated = bool(factor) / regression.weight  # the constant, which the first factor has already
        own[len(spread) :][at, factor] = np.sqrt(noise * np.maximum(1 / totals[at] - repeated, 0))
    return np.hstack([sample.projection.moves(spread), own])


def error_roots(design: Design, spread: Matrix | None, gradients: Matrix) -> Matrix:
    if spread is None:
        return np.full((*gradients.shape[:2], 1), np.nan)
    spread = np.nan_to_num(spread).reshape(*gradients.shape[2:], -1)
    fixed = design.absorbed_known
    shared = spread.shape[-1] - len(fixed)
    roots = [np.tensordot(gradients, spread[..., :shared], 2)]
    start = design.width
    # The spread's last columns have the error of each absorbed level's own effect, and those are independent.
    for at, term in enumerate(fixed):
        levels = slice(start, start := start + term.size)
        slopes = gradients[:, :, levels, 0]
        errors = spread[levels, 0, shared + at]
        if at:  # the first factor has the constant, so a later one's errors have a mean of zero
            precision = np.divide(1, errors**2, out=np.zeros(term.size), where=errors > 0)
            slopes = slopes - slopes.sum(axis=-1, keepdims=True) * precision / precision.sum()
        roots.append(slopes * errors)
    return np.concatenate(roots, axis=-1)
