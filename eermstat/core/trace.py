"""Many points of one path, and their risk on rows that they were not fitted to."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from eermstat.core.bread import bread_of, effective_df, local_model
from eermstat.core.columns import Matrix, Vector
from eermstat.core.goals import Primal
from eermstat.core.losses import Loss
from eermstat.core.problem import Problem
from eermstat.core.sample import Batch, Sample
from eermstat.core.solution import Solution


@dataclass(frozen=True)
class Trace:
    """``params`` has a row for each point; ``v`` and ``cond_var`` have a column."""

    lam: Vector
    v: Matrix
    params: Matrix
    risk: Vector
    cost: Vector
    cond_var: Matrix
    df_effective: Vector


def grid(problem: Problem, count: int) -> Vector:
    """A geometric sequence over which every direction goes from free to lost, and each end that has a fit."""
    opacity = problem.geometry.opacity[problem.geometry.opacity > 0]
    most, least = (opacity.max(), max(opacity.min(), 1e-6 * opacity.max())) if len(opacity) else (1.0, 1.0)
    first, last = [0.0] if problem.erm else [], [np.inf] if problem.limit else []
    middle = np.geomspace(0.01 / most, 100 / least, count - len(first) - len(last))
    return np.concatenate([first, problem.units.curvature * middle, last])


def trace(problem: Problem, lams: Vector, watch: Callable[[Vector], Iterable[float]] = iter) -> Trace:
    """Every user has the same lam. ``watch`` wraps the loop over ``lams``, where there is one."""
    geometry = problem.geometry
    if problem.has_closed_form:
        path, _ = problem.start.diagonalise(geometry.opacity)
        v, risk = path.shrink(lams).T, path.floor + path.excess(lams)
        df_effective = (1 / (1 + path.stiffness(lams))).sum(axis=1)
        return Trace(lams, v, geometry.params(v.T), risk, risk, geometry.cond_var(v), df_effective)
    found: list[Solution] = []
    df = []
    for lam in watch(lams):
        found.append(problem.solve(Primal(problem.setting.everyone(lam)), near=found[-1] if found else None))
        df.append(effective_df(bread_of(problem, found[-1]), local_model(problem, found[-1]), found[-1].lam))
    v, risk, cost, cond_var = (
        np.array([getattr(each, name) for each in found]).T for name in ("v", "risk", "cost", "cond_var")
    )
    return Trace(
        lams, v, np.array([problem.params(each) for each in found]), risk, cost, cond_var, np.array(df)
    )


def assess(sample: Sample, loss: Loss, origin: float, predictors: Matrix, surprises: Matrix) -> Vector:
    """On any rows, the risk of each column of ``predictors``, then the mean square of each of ``surprises``."""

    def read(batch: Batch) -> Vector:
        with np.errstate(all="ignore"):
            losses = [loss.value(*loss.arguments(batch, eta, origin)) for eta in batch.z.dot(predictors)]
        return np.vstack([losses, np.square(batch.z.dot(surprises))]) @ batch.weigh(np.ones(len(batch)))

    return sample.sum(read) / sample.weight
