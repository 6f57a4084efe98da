"""Does a signal say more of a fit's predictions than random numbers would?

It is the F test of the predictions on the signal, in the rows that were really rated, with both taken net of the known
terms. Unequal weights, and a signal that is alike within clusters, leave fewer independent rows than there are. So
the test takes the effective number, by Moulton's (1986) variance.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import betaincc

from eermstat.core.data.batch import Batch
from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.data.sample import Sample, Sums
from eermstat.core.geometry.canonical import Geometry

Grouping = tuple[Callable[[Batch], Index], int]  # gives each row's cluster, and the number of clusters


def noise_p_value(
    geometry: Geometry, sample: Sample, v: Vector, at: int, maxlags: int | None = None
) -> float:
    """For the user at position ``at``; NaN if their signal has nothing beyond the known terms.

    With ``maxlags`` the rows are in time order, and each stretch of ``maxlags + 1`` counts as a cluster.
    """
    user = geometry.signals[at]
    if user.own_rank < 1:
        return np.nan
    projection = sample.projection
    prediction = np.nan_to_num(projection.effects(geometry.past_null(user, v)))
    surprise = projection.surprises(at, geometry.surprises(v)[..., at])
    groupings = _groupings(sample, maxlags)
    cases, products, own_products, *clusters = sample.plain.sum(
        partial(_rated_sums, prediction, surprise, at, groupings)
    )

    # Rows of these maps give the prediction and the guess, less their means in the rated rows.
    outputs = (len(products) - 1) // 2
    centring = np.eye(len(products))[1:]
    if user.span.holds(user.constant):
        centring[:, 0] = -products[0, 1:] / products[0, 0]
    of_prediction = centring[:outputs]
    of_guess = centring[outputs:]
    squares = np.trace(of_prediction @ products @ of_prediction.T)
    guess_squares = np.trace(of_guess @ products @ of_guess.T)
    if not (squares > 0 and guess_squares > 0):
        return 1.0 if squares > 0 else np.nan
    r2 = min(np.trace(of_prediction @ products @ of_guess.T) ** 2 / (squares * guess_squares), 1.0)

    # The variance of sum(weight * noise * prediction), for noise of variance 1 that is as clustered as the guess.
    variances = [independent := np.trace(of_prediction @ own_products @ of_prediction.T)]
    for sums, squared_weights in clusters:
        alike = _intraclass_correlation(of_guess @ sums, sums[0], squared_weights, guess_squares)
        variances.append((1 - alike) * independent + alike * np.square(of_prediction @ sums).sum())
    effective_share = min(squares * products[0, 0] / max(variances) / cases, 1.0)
    df = effective_share * (cases - user.rank + user.own_rank) - user.own_rank
    return float(betaincc(user.own_rank / 2, df / 2, r2)) if df >= 1 else 1.0


def _groupings(sample: Sample, maxlags: int | None) -> list[Grouping]:
    found: list[Grouping] = []
    if sample.n_groups is not None:
        for labels in sample.ways or [np.arange(sample.n_groups)]:
            found.append((partial(_cluster, labels), int(labels.max()) + 1))
    if maxlags:
        found.append((partial(_stretch, maxlags + 1), sample.count // (maxlags + 1) + 1))
    return found


def _cluster(labels: Index, batch: Batch) -> Index:
    return labels[batch.groups]


def _stretch(length: int, batch: Batch) -> Index:
    return batch.positions // length


def _rated_sums(
    prediction: Matrix, surprise: Matrix, user: int, groupings: list[Grouping], batch: Batch
) -> Sums:
    """Sums of the values (1, prediction, guess): their products by weight and by squared weight, and by cluster."""
    if not (rated := batch.is_rated(user) & (batch.say() > 0)).all():
        batch = batch.rows(np.flatnonzero(rated))
    predicted = np.atleast_2d(batch.z.dot(prediction))
    values = np.vstack([np.ones(len(batch)), predicted, predicted - batch.columns_of(user).dot(surprise)])
    weights = batch.weigh(values[0] * batch.units())
    squared_weights = weights * batch.each_weight * batch.units()
    clusters = []
    for cluster_of, count in groupings:
        labels = cluster_of(batch)
        sums = np.array([np.bincount(labels, weights * each, count) for each in values])
        clusters.append(Sums((sums, np.bincount(labels, squared_weights, count))))
    return Sums((batch.cases, values * weights @ values.T, values * squared_weights @ values.T, *clusters))


def _intraclass_correlation(sums: Matrix, weights: Vector, squared_weights: Vector, squares: float) -> float:
    """One less the variance within clusters over the whole variance, from a centred value's ``sums`` by cluster."""
    filled = weights > 0
    total = weights.sum()
    within_weight = total - np.sum(squared_weights[filled] / weights[filled])
    whole_weight = total - weights @ weights / total
    if min(within_weight, whole_weight) <= 1e-9 * total:  # clusters of one row, or only one cluster
        return 0.0
    within = squares - np.sum(sums[:, filled] ** 2 / weights[filled])
    return float(np.clip(1 - (within / within_weight) / (squares / whole_weight), 0, 1))
