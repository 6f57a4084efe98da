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
from eermstat.core.data.levels import spread
from eermstat.core.data.moments import Moments
from eermstat.core.data.sample import Batch, Sample, Sums
from eermstat.core.inference.bootstrap import share_of
from eermstat.core.objective.profiled import ProfiledObjective, profiled
from eermstat.core.objective.risks import Objective, objective_of
from eermstat.core.objective.unabsorbed import on_plain_rows
from eermstat.core.path.scoring import Scorer, Surprise
from eermstat.core.path.separated import always_separating, unmoved
from eermstat.core.path.stops import Stops
from eermstat.core.path.unseen import at_training_mean, lost_directions
from eermstat.core.solve.optimiser import Optimiser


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
    sample, moments_of, count = optimiser.objective.sample, optimiser.moments.like, int(fold.max()) + 1
    if optimiser.objective.exact is None or sample.absorption:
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


def held_out(optimiser: Optimiser, stops: Stops, rows: Fold) -> tuple[float, Vector, Surprise] | None:
    """The test rows' weight, and there the risk and each user's V along the path that the training rows give.

    Both are inf at lam = 0 if the training rows are separated. None if no test row can be predicted.
    """
    trained = optimiser.on(rows.train, rows.moments[0] if rows.moments else None)
    stops = stops.on(trained)
    exists = stops.columns["lam"] > 0
    if stops.penalty is not None or trained.setting.loss.shifts or exists.all() or trained.erm is not None:
        exists[:] = True
    else:
        stops = replace(stops, lams=stops.lams[exists])
    objective, rows = predictable(
        trained, rows, stops.penalty is not None and bool(stops.penalty.sizes.all())
    )
    if not rows.test.count:
        return None
    geometry = trained.geometry
    points = stops.points(trained)
    predictors = geometry.predictor_of(points.v, points.params)
    scorer = fold_scorer(optimiser, trained, objective, rows, points.v, points.settled, predictors)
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
    objective: Objective,
    rows: Fold,
    v: Matrix,
    settled: Matrix,
    predictors: Matrix,
) -> Scorer:
    """The training rows' fits, with effects for absorbed levels and for levels that those rows lack.

    ``objective`` and ``rows`` are those of `predictable`.
    """
    lost = [] if rows.train.absorption else lost_directions(whole.geometry, trained.geometry)
    lacks_levels, moments_of = any(each.size for each in lost), whole.moments.like

    def completed(v: Matrix, coefs: Matrix, finite: Sample | None = None) -> tuple[Matrix, list[Matrix]]:
        """An unseen level gets the mean over the ``finite`` training rows."""
        coefs, guesses = on_plain_rows(objective, v, coefs)
        if not lacks_levels:
            return coefs, guesses
        moments = rows.moments[1] if rows.moments else rows.test.sum(moments_of)
        over = finite.sum(moments_of) if finite is not None and finite.count else trained.moments
        return at_training_mean(over, moments, lost, coefs, guesses)

    arbitrary = trained.geometry.predictor @ (v - settled)
    coefs, guesses = completed(settled, predictors - arbitrary)
    scorer = Scorer.of(trained.setting.loss, trained.geometry.origin, coefs, guesses)
    if not arbitrary.any():
        return scorer
    finite = unmoved(rows.train, arbitrary, trained.setting.loss, rows.train) if lacks_levels else None
    farther = completed(2 * v - settled, predictors + arbitrary, finite)[0]
    return replace(scorer, coefs=completed(v, predictors, finite)[0], farther=farther)


def predictable(optimiser: Optimiser, rows: Fold, slopes_bounded: bool = False) -> tuple[Objective, Fold]:
    """The objective whose known effects are to predict the test rows, and the fold with those that it can predict.

    A level that the training rows lack, or predict exactly, has no effect to go by, so its rows are left out. Where
    absorbed levels make that most rows, as when folds keep each person together, the test rows give their own effects.
    """
    trained, test = optimiser.objective, rows.test
    if not trained.sample.absorbed:
        if (separating := always_separating(optimiser, slopes_bounded)) is None:
            return trained, rows
        train, test = (unmoved(each, separating, trained.loss, rows.train) for each in (rows.train, test))
        return trained, Fold(train, test)
    absorption = trained.sample.absorption
    unknown = absorption.sweeps.known.regression.totals == 0
    unknown = unknown | (trained.endless != 0) if isinstance(trained, ProfiledObjective) else unknown
    seen = test.emphasised(partial(_seen, test.emphasis, 1.0 * unknown, absorption.sweeps.plan.known))
    if 2 * seen.count >= test.count:
        return trained, replace(rows, test=seen)
    return profiled(objective_of(trained.loss, absorption.of(test), trained.geometry)), rows


def _seen(emphasis: Any, unknown: Vector, factors: int, batch: Batch) -> Vector:
    return emphasis(batch) * (spread(batch.levels[:factors], unknown) == 0)
