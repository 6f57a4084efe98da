"""Many points of one path, and their risk on rows that they were not fitted to."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch, Sample
from eermstat.core.inference.equations import LocalFit
from eermstat.core.objective.cox import Cox
from eermstat.core.objective.losses import Loss
from eermstat.core.solve.calibration import calibration_slope, quadratic_slopes
from eermstat.core.solve.certificate import Solution
from eermstat.core.solve.exact_path import diagonalise
from eermstat.core.solve.optimiser import Optimiser

REACH = 100  # a grid runs from where 1/100 of the most opaque direction is lost to where 1/100 of the least is left
FAINT = 1e-6  # a direction with a smaller share of the greatest opacity does not stretch the grid


@dataclass(frozen=True)
class PathPoints:
    """``params`` has a row for each point; ``v`` and ``cond_var`` have a column."""

    lam: Vector
    v: Matrix
    settled: Matrix  # see `Optimiser.settled`
    params: Matrix
    risk: Vector
    cost: Vector
    cond_var: Matrix
    df_effective: Vector
    slopes: Callable[
        [], Vector
    ]  # the calibration slopes, which cost as much again, and which `folds` never needs


def grid(optimiser: Optimiser, count: int) -> Vector:
    """A geometric sequence over which every direction goes from free to lost, and each end that has a fit."""
    opacity = optimiser.geometry.opacity[optimiser.geometry.opacity > 0]
    most, least = (opacity.max(), max(opacity.min(), FAINT * opacity.max())) if len(opacity) else (1.0, 1.0)
    first, last = [0.0] if optimiser.erm else [], [np.inf] if optimiser.limit else []
    middle = np.geomspace(1 / (REACH * most), REACH / least, count - len(first) - len(last))
    return np.concatenate([first, optimiser.objective.units.curvature * middle, last])


def points_of(
    optimiser: Optimiser, lams: Vector, watch: Callable[[Vector], Iterable[float]] = iter
) -> PathPoints:
    """Every user has the same lam. ``watch`` wraps the loop over ``lams``, where there is one."""
    geometry = optimiser.geometry
    if optimiser.has_closed_form:
        path, _ = diagonalise(optimiser.objective.start, geometry.opacity)
        v, risk = path.shrink(lams).T, path.floor + path.excess(lams)
        df_effective = (1 / (1 + path.stiffness(lams))).sum(axis=1) + optimiser.objective.sample.absorbed
        slopes = partial(quadratic_slopes, geometry, v)
        return PathPoints(
            lams, v, v, geometry.params(v.T), risk, risk, geometry.cond_var(v), df_effective, slopes
        )
    found: list[Solution] = []
    df = []
    for lam in watch(lams):
        found.append(optimiser.at(lam, near=found[-1] if found else None))
        df.append(LocalFit.of(optimiser, found[-1]).df_effective)
    v, risk, cost, cond_var = (
        np.array([getattr(each, name) for each in found]).T for name in ("v", "risk", "cost", "cond_var")
    )
    return PathPoints(
        lams,
        v,
        np.transpose([optimiser.settled(each) for each in found]),
        np.array([optimiser.params(each) for each in found]),
        risk,
        cost,
        cond_var,
        np.array(df),
        lambda: np.array([calibration_slope(optimiser, each) for each in found]),
    )


def assess(
    sample: Sample, loss: Loss, origin: float, predictors: Matrix, trained_on: Sample | None = None
) -> Vector:
    """On any rows, the risk of each column of ``predictors``. For a fold, ``trained_on`` is the other rows."""
    if isinstance(loss, Cox):
        return loss.assess(sample, predictors, trained_on)

    def read(batch: Batch) -> Vector:
        with np.errstate(all="ignore"):
            losses = [loss.value(*loss.arguments(batch, eta, origin)) for eta in batch.z.dot(predictors)]
        return np.array(losses) @ batch.weigh(np.ones(len(batch)))

    return sample.sum(read) / sample.weight
