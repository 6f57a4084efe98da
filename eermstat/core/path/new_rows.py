"""The entropy of a fitted predictor, with its signal weights, on rows that neither was fitted to.

The training V flatters both: the signal's weights fit those rows, and the predictor was chosen to be easy on them. So
each row's surprise is taken from the fit to the other rows. Where that has no closed form, the rows are cross-fitted.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.core.inference.bootstrap import share_of
from eermstat.core.inference.bread import Bread
from eermstat.core.inference.entropy import entropy
from eermstat.core.inference.equations import LocalFit
from eermstat.core.inference.jackknife import surprises_without_cluster
from eermstat.core.inference.leave_out import FULL_LEVERAGE, left_out
from eermstat.core.inference.meat import clusterings
from eermstat.core.inference.row_sums import ErrorKind, RowPass
from eermstat.core.inference.stack import Evaluate, Stack, evaluator, mean_of
from eermstat.core.inference.stacked import StackedSystem
from eermstat.core.objective.goals import Primal
from eermstat.core.path.folds import Fold, folds_of
from eermstat.errors import EERMError

FAINT_LAM = 1e-6  # stands in for a lam of 0, so that the user's own weights are in the stacked system
FOLDS = 10
AMPLE = (
    100  # with this many rows for each weight, the flattery is about 2%, and its average over rows will do
)
MOST_MOVES = 2**24  # clusters times weights; more clusters than this allows are so small that rows will do
MOST_LEVERAGE = 0.9  # on average, for the width of the interval: a penalty keeps even a wide fit below 1
LEVEL = 0.95

# For a batch, with a row for each user: r in that user's view, and NaN where no other row could predict it.
Surprises = Callable[[Batch], Matrix]


class NewRowEntropy(NamedTuple):
    estimate: float
    low: float
    high: float


def new_row_entropies(fit: LocalFit, errors: ErrorKind, refits: bool = True) -> list[NewRowEntropy]:
    """For each user. Without ``refits`` the program is not known, so only the average flattery is allowed for."""
    sample, users = fit.optimiser.objective.sample, fit.optimiser.geometry.signals
    if (
        fit.solution.separating is not None and not fit.solution.lam.all()
    ):  # leave out what stands for infinity
        fit, refits = (
            LocalFit(fit.optimiser, replace(fit.solution, v=fit.optimiser.settled(fit.solution))),
            False,
        )
    training = fit.optimiser.geometry.cond_var(fit.solution.v)
    if not training.any() and all(user.count > fit.optimiser.geometry.size + user.rank for user in users):
        return [NewRowEntropy(-np.inf, -np.inf, -np.inf)] * len(users)
    clusters = min(way.count for way in clusterings(sample)) if errors.clustered else np.inf
    ways = _ways_to_leave_out(fit, errors.clustered, clusters) if refits else []
    found = np.array([_mean_squares(fit, each, errors) for each in ways or [_on_average(fit)]])
    entropies = []
    for at, user in enumerate(users):
        new, variance, shared = found[np.argmax(found[:, 0, at]), :, at]
        leverage = min((fit.optimiser.geometry.size + user.rank) / user.count, MOST_LEVERAGE)
        units = min(user.count, clusters)
        half = 0.0
        if new > 0:
            variance = max(variance, 0) / new**2 + _dependence(new, shared, training[at], leverage) / units
            half = stdtrit(max(units - 1, 1), (1 + LEVEL) / 2) * np.sqrt(variance) / 2
        entropies.append(
            NewRowEntropy(*(entropy(new * fit.stretch**2) + np.array([0, -half, half])).tolist())
        )
    return entropies


def _ways_to_leave_out(fit: LocalFit, clustered: bool, clusters: float) -> list[Surprises]:
    """With clusters there are two, since a signal may be a cluster's own, and the less flattering one counts."""
    objective, geometry = fit.optimiser.objective, fit.optimiser.geometry
    smooth = isinstance(fit.face, Bread) and fit.model is not None and geometry.images is None
    # Under a kinked loss, one Newton step says little about the fit without a whole cluster.
    smooth = smooth and (objective.loss.smooth or not clustered)
    if smooth and objective.ordinary and np.isfinite(fit.solution.lam).all():
        system = StackedSystem(fit, least=FAINT_LAM)
        by_row = partial(_without_row, left_out(system), fit.surprises)
        way = clusterings(objective.sample)[0] if clustered else None
        if way is None or way.count * len(system.inverse) > MOST_MOVES:
            return [by_row]
        return [by_row, surprises_without_cluster(system, way.labels, way.count)]
    if any(min(user.count, clusters) < AMPLE * (geometry.size + user.rank) for user in geometry.signals):
        with suppress(EERMError):  # a fold may have no fit
            return [_cross_fitted(fit, clustered)]
    return []


def _without_row(adjust: Callable[..., Evaluate], surprises: Surprises, batch: Batch) -> Matrix:
    evaluate = evaluator(batch)
    r = adjust(batch, evaluate)(surprises)
    return np.where(r == 0, np.nan, r)


def _cross_fitted(fit: LocalFit, clustered: bool) -> Surprises:
    optimiser, sample, views = fit.optimiser, fit.optimiser.objective.sample, fit.views
    units = clusterings(sample)[0].labels if clustered else np.arange(sample.count)
    fold: Index = np.random.default_rng(0).permutation(units.max() + 1)[units] % FOLDS
    projection = sample.projection

    def fitted(rows: Fold) -> list[Matrix]:
        trained = optimiser.on(rows.train, rows.moments[0] if rows.moments else None)
        solution = trained.solve(Primal(fit.solution.lam))
        v = trained.settled(solution)
        predictor = (
            trained.predictor(solution) if solution.separating is None else trained.geometry.predictor @ v
        )
        return [predictor - user.guess @ v for user in trained.geometry.signals]

    coefs = [fitted(rows) for rows in folds_of(optimiser, fold, clustered)]

    def surprises(batch: Batch) -> Matrix:
        found, mine = (
            np.zeros((len(views), *coefs[0][0].shape[1:], len(batch))),
            share_of(fold, clustered, batch),
        )
        for at, users in enumerate(coefs):
            held = batch.rows(which := np.flatnonzero(mine == at))
            found[..., which] = [view.dot(held, each) for view, each in zip(views, users)]
        for user in range(len(views)):  # a row is still part of its own level's mean
            rest = 1 - projection.user_leverage(user, batch)
            found[user] /= np.where(rest > FULL_LEVERAGE, rest, np.inf)
        return found

    return surprises


def _on_average(fit: LocalFit) -> Surprises:
    """Every row is given the mean leverage: that of the signal's weights, and of the directions that lam holds."""
    geometry, surprises = fit.optimiser.geometry, fit.surprises
    held = fit.lam.max() * geometry.opacity / fit.optimiser.objective.units.curvature
    used = np.array([(user.rank + np.sum(held / (1 + held))) / user.count for user in geometry.signals])
    growth = 1 / np.where(used < 1, 1 - used, np.nan)
    return lambda batch: (growth * surprises(batch).T).T


def _mean_squares(fit: LocalFit, new: Surprises, errors: ErrorKind) -> tuple[Vector, Vector, Vector]:
    """For each user: the mean square of the new surprises, its variance, and their mean product with the fit's own."""
    views, users, own = fit.views, len(fit.views), fit.surprises

    def products(evaluate: Evaluate, other: Surprises) -> Matrix:
        each = evaluate(new) * evaluate(other)
        return each if each.ndim == 2 else each.sum(axis=1)

    def values(evaluate: Evaluate) -> Matrix:
        squares = products(evaluate, new)
        known = ~np.isnan(squares)
        counted = [mask * evaluate(view.emphasis) for mask, view in zip(known, views)]
        return np.vstack([np.where(known, squares, 0), counted, np.where(known, products(evaluate, own), 0)])

    stack = Stack([mean_of("squares", values, np.zeros(3 * users))])
    sums = RowPass(fit, stack, replace(errors, jackknife=False, of_weights=False)).sums(values)
    squares, counts, shared = sums.totals.reshape(3, users) / fit.optimiser.objective.sample.weight
    counts = np.where(counts > 0, counts, np.nan)
    slopes = (
        np.hstack([np.eye(users), -np.diag(squares / counts), np.zeros((users, users))]) / counts[:, None]
    )
    return squares / counts, np.einsum("ij,jk,ik->i", slopes, sums.meat, slopes), shared / counts


def _dependence(new: float, shared: float, training: float, leverage: float) -> float:
    """What the fit's own variation adds to the variance of ln V, times the number of rows.

    Each row is in the fits that judge the others, so the surprises are not independent. With leverage h, and d the
    share of a new surprise that fitting its row removes, the pairs of rows add 4 * d^2 / (h * (1 - h)). Where lam alone
    makes the leverage, d is h, and 1 / (1 - h) is how much the surprises grow. The greater of the two figures counts.
    """
    growth = np.sqrt(new / training) if training > 0 else 1.0
    return 4 * max(
        (1 - shared / new) ** 2 / (leverage * (1 - leverage)), min(growth - 1, 1 / (1 - MOST_LEVERAGE))
    )
