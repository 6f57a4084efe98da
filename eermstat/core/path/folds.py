"""Cross-validation: the path of some rows, assessed on others.

For squared loss one pass gives the moments of every fold, and all else is algebra. Other losses read the rows again.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.moments import Moments
from eermstat.core.data.sample import Batch, Sample, Sums
from eermstat.core.inference.bootstrap import share_of
from eermstat.core.objective.plain_rows import on_plain_rows
from eermstat.core.path.scoring import Scorer, SurpriseSums
from eermstat.core.path.separated import always_separating, unmoved
from eermstat.core.path.stops import Stops
from eermstat.core.path.unseen import Unseen
from eermstat.core.solve.optimiser import Optimiser

FAINT = 1e-3  # of a row's own weight


@dataclass(frozen=True)
class Fold:
    """Training and test rows; with their moments, where one pass has given those of every fold."""

    train: Sample
    test: Sample
    moments: tuple[Moments, Moments] | None = None


def split(sample: Sample, train: Vector, test: Vector, clustered: bool = False) -> Fold:
    """``train`` and ``test`` count how often each row, or each cluster, is used."""
    training, testing = (partial(share_of, used, clustered) for used in (train, test))
    return Fold(sample.emphasised(training), sample.plain.emphasised(testing))


def folds_of(optimiser: Optimiser, fold: Vector, clustered: bool) -> Iterator[Fold]:
    """The splits that hold out each value of ``fold`` in turn."""
    sample = optimiser.objective.sample
    moments_of = optimiser.moments.like
    count = int(fold.max()) + 1
    if optimiser.objective.exact is None or sample.depends_on_rows:
        yield from (split(sample, fold != each, fold == each, clustered) for each in range(count))
        return

    def read(batch: Batch) -> Sums:
        mine = share_of(fold, clustered, batch)
        return Sums(moments_of(batch.rows(np.flatnonzero(mine == each))) for each in range(count))

    parts = sample.sum(read)
    whole = reduce(add, parts)
    for at, part in enumerate(parts):
        rest = reduce(add, [*parts[:at], *parts[at + 1 :]]) if part.dominates(whole) else whole - part
        yield Fold(sample, sample, (rest, part))


def with_every_class(whole: Optimiser, rows: Fold) -> Fold:
    """If the training rows lack a class, its rows cannot be judged, and join them with next to no weight.

    The fit then has weights for every class, and gives that one next to no chance.
    """
    absent = whole.setting.loss.absent_classes(rows.train)
    if not len(absent):
        return rows
    sample = whole.objective.sample
    train = partial(_reweighted, rows.train.plain.emphasis, absent, FAINT)
    test = partial(_reweighted, rows.test.emphasis, absent, 0.0)
    return Fold(sample.emphasised(train), sample.plain.emphasised(test))


def _reweighted(emphasis: Any, classes: Vector, weight: float, batch: Batch) -> Vector:
    return np.where(np.isin(batch.response, classes), weight, emphasis(batch))


def held_out(optimiser: Optimiser, stops: Stops, rows: Fold) -> tuple[float, Vector, SurpriseSums] | None:
    """The test rows' weight, and there the risk and each user's V along the path that the training rows give.

    Both are inf at lam = 0 if the training rows are separated. None if no test row can be predicted.
    """
    rows = with_every_class(optimiser, rows)
    trained = optimiser.on(rows.train, rows.moments[0] if rows.moments else None)
    stops = stops.on(trained)
    exists = stops.columns["lam"] > 0
    if stops.penalty is not None or trained.has_closed_form or exists.all() or trained.erm is not None:
        exists[:] = True
    else:
        stops = replace(stops, lams=stops.lams[exists])
    rows = predictable(trained, rows, stops.penalty is not None and bool(stops.penalty.sizes.all()))
    if not rows.test.count:
        return None
    geometry = trained.geometry
    points = stops.points(trained)
    predictors = geometry.predictor_of(points.v, points.params)
    scorer = fold_scorer(optimiser, trained, rows, points.v, points.settled, predictors)
    if rows.moments is None:
        weight = rows.test.weight
        risks = scorer.risk(rows.test, trained_on=rows.train)
        surprise = scorer.cond_var(rows.test)
    else:
        weight = rows.moments[1].weight
        risks, surprise = scorer.from_moments(rows.moments[1], geometry.layout.target(geometry.origin))
    found = np.full((1 + len(geometry.signals), len(exists)), np.inf)
    found[:, exists] = np.vstack([risks, surprise.cond_var])
    return weight, found[0], surprise._replace(cond_var=found[1:])


def fold_scorer(
    whole: Optimiser,
    trained: Optimiser,
    rows: Fold,
    v: Matrix,
    settled: Matrix,
    predictors: Matrix,
) -> Scorer:
    """The training rows' fits, with effects for the levels that those rows lack. ``rows`` is from `predictable`."""
    loss = trained.setting.loss
    unseen = Unseen.of(
        whole.geometry, trained.geometry, trained.objective.sample.projection, whole.moments.like
    )
    train, test = rows.moments or (rows.train.plain, rows.test)

    def completed(v: Matrix, coefs: Matrix, over: Sample | Moments) -> tuple[Matrix, list[Matrix]]:
        return unseen.at_training_mean(over, test, *on_plain_rows(trained.objective, v, coefs))

    arbitrary = trained.geometry.predictor @ (v - settled)
    scorer = Scorer.of(loss, trained.geometry.origin, *completed(settled, predictors - arbitrary, train))
    if not arbitrary.any():
        return scorer
    if unseen.exists:  # the mean is then over the rows whose predictions are finite
        near = on_plain_rows(trained.objective, settled, predictors - arbitrary)[0]
        far = on_plain_rows(trained.objective, v, predictors)[0]
        finite = unmoved(rows.train.plain, np.nan_to_num(far - near), loss, rows.train)
        train = finite if finite.count else train
    farther = completed(2 * v - settled, predictors + arbitrary, train)[0]
    return replace(scorer, coefs=completed(v, predictors, train)[0], farther=farther)


def predictable(trained: Optimiser, rows: Fold, slopes_bounded: bool = False) -> Fold:
    """The fold without the rows of levels that the training rows predict exactly, whatever lam is."""
    separating = always_separating(trained, slopes_bounded)
    if separating is None:
        return rows
    loss = trained.setting.loss
    train, test = (unmoved(each.plain, separating, loss, rows.train) for each in (rows.train, rows.test))
    return Fold(train, test)
