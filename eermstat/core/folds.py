"""Cross-validation: the path of some rows, assessed on others."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import numpy as np

from eermstat.core.bootstrap import spread
from eermstat.core.columns import Matrix, Vector
from eermstat.core.moments import Moments
from eermstat.core.problem import Problem
from eermstat.core.sample import Batch, Sample, Sums
from eermstat.core.trace import assess, trace


@dataclass(frozen=True)
class Split:
    """Training and test rows; with their moments, where one pass has given those of every fold."""

    train: Sample
    test: Sample
    moments: tuple[Moments, Moments] | None = None


def split(sample: Sample, train: Vector, test: Vector, clustered: bool = False) -> Split:
    """``train`` and ``test`` count how often each row, or each cluster, is used."""
    training, testing = (sample.emphasised(partial(spread, used, clustered)) for used in (train, test))
    return Split(training, testing)


def folds_of(problem: Problem, fold: Vector, clustered: bool) -> Iterator[Split]:
    """The splits that hold out each value of ``fold`` in turn."""
    sample, basis, count = problem.sample, problem.moments.basis, int(fold.max()) + 1
    if problem.setting.loss.method != "moments":
        yield from (split(sample, fold != each, fold == each, clustered) for each in range(count))
        return

    def read(batch: Batch) -> Sums:
        mine = spread(fold, clustered, batch)
        return Sums(Moments.of(batch.rows(np.flatnonzero(mine == each)), basis) for each in range(count))

    parts = sample.sum(read)
    whole = reduce(add, parts)
    for at, part in enumerate(parts):
        # Subtraction is quicker, but would leave rounding where a fold holds all of a column.
        alone = np.any(np.diag(part.gram) > 0.99 * np.diag(whole.gram))
        rest = reduce(add, [*parts[:at], *parts[at + 1 :]]) if alone else whole - part
        yield Split(sample, sample, (rest, part))


def held_out(problem: Problem, lams: Vector, rows: Split) -> tuple[float, Vector, Matrix]:
    """The test rows' weight, and there the risk and each user's V along the path that the training rows give.

    Both are inf at lam = 0 if the training rows are separated.
    """
    trained = problem.on(rows.train, rows.moments[0] if rows.moments else None)
    exists = (lams > 0) | (trained.setting.loss.shifts or trained.erm is not None)
    geometry, v = trained.geometry, trace(trained, lams[exists]).v
    predictors = geometry.predictor @ v
    surprises = np.hstack([predictors - user.guess @ v for user in geometry.signals])
    if rows.moments is None:
        weight = rows.test.weight
        means = assess(rows.test, problem.setting.loss, geometry.origin, predictors, surprises)
    else:
        errors = geometry.layout.target(geometry.origin)[:, None] - predictors
        weight = rows.moments[1].weight
        means = np.square(rows.moments[1].factor @ np.hstack([errors, surprises])).sum(axis=0)
    found = np.full((1 + len(geometry.signals), len(lams)), np.inf)
    found[:, exists] = means.reshape(len(found), -1)
    return weight, found[0], found[1:]
