"""The entropy of a fitted predictor, with its signal weights, on rows that neither was fitted to.

The training V flatters both: the signal's weights fit those rows, and the predictor was chosen to be easy on them. So
each row's surprise is taken from the fit to the other rows. `LeaveOut` gives that with no refit wherever the fit is a
smooth function of its rows. Otherwise the rows are cross-fitted.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.core.inference.completed import lacking_variance, with_completion
from eermstat.core.inference.entropy import entropy
from eermstat.core.inference.equations import LocalFit
from eermstat.core.inference.leave_out.augmented import FULL_LEVERAGE, AugmentedSystem
from eermstat.core.inference.leave_out.clusters import LeaveClusterOut
from eermstat.core.inference.leave_out.rows import Kept, LeaveOut
from eermstat.core.inference.meat import clusterings
from eermstat.core.inference.row_sums import ErrorKind, RowPass
from eermstat.core.inference.stack import Evaluate, Stack, mean_of
from eermstat.core.objective.goals import Primal
from eermstat.core.solve.estimate import NO_PART
from eermstat.errors import EERMError

FAINT_LAM = 1e-6  # stands in for a lam of 0, so that the user's own weights are in the augmented system
FOLDS = 10
# With this many rows for each weight the flattery is about 2%, and its mean over the rows spares the cross-fitting.
AMPLE = 100
# The most clusters times weights. Any more clusters are so small a share of the rows that leaving out rows will do.
MOST_MOVES = 2**24
MOST_LEVERAGE = 0.9  # on average, for the width of the interval: a penalty keeps even a wide fit below 1
LEVEL = 0.95

# For a batch, with a row for each user: r in that user's view, and NaN where no other row could predict it.
Surprises = Callable[[Batch], Matrix]


class NewRowEntropy(NamedTuple):
    estimate: float
    low: float
    high: float


def new_row_entropies(
    fit: LocalFit, errors: ErrorKind, refits: bool, left_out: Mapping[int, Kept]
) -> list[NewRowEntropy]:
    """For each user. Without ``refits`` the program is not known, so only the mean flattery is allowed for.

    ``left_out`` is what the jackknife kept of its own pass, if anything.
    """
    geometry = fit.optimiser.geometry
    users = geometry.signals
    if geometry.cond_var(fit.estimate.infinite).sum() > NO_PART**2:  # V would be arbitrary
        fit = LocalFit(fit.optimiser, replace(fit.solution, v=fit.optimiser.settled(fit.solution)))
        refits = False
    training = geometry.cond_var(fit.solution.v)
    if not training.any() and all(user.count > geometry.size + user.rank for user in users):
        return [NewRowEntropy(-np.inf, -np.inf, -np.inf)] * len(users)
    clusters = min(way.count for way in clusterings(fit.objective.sample)) if errors.clustered else np.inf
    ways = _ways_to_leave_out(fit, errors.clustered, clusters, left_out) if refits else []
    found = np.array([_mean_squares(fit, each, errors) for each in ways or [_on_average(fit)]])
    entropies = []
    for at, user in enumerate(users):
        new, variance, shared = found[np.argmax(found[:, 0, at]), :, at]
        leverage = min((geometry.size + user.rank) / user.count, MOST_LEVERAGE)
        units = min(fit.objective.sample.n_rated(at), clusters)
        half = 0.0
        if new > 0:
            variance = max(variance, 0) / new**2 + _dependence(new, shared, training[at], leverage) / units
            half = float(stdtrit(max(units - 1, 1), (1 + LEVEL) / 2) * np.sqrt(variance) / 2)
        centre = float(entropy(new))
        entropies.append(NewRowEntropy(centre, centre - half, centre + half))
    return entropies


def _ways_to_leave_out(
    fit: LocalFit, clustered: bool, clusters: float, left_out: Mapping[int, Kept]
) -> list[Surprises]:
    """With clusters there are two, since a signal may be a cluster's own, and the less flattering one counts."""
    geometry = fit.optimiser.geometry
    system = AugmentedSystem(fit, least=FAINT_LAM)
    if system.describes(clustered):
        by_row = LeaveOut.of(system, left_out).surprises()
        way = clusterings(fit.objective.sample)[0] if clustered else None
        if way is None or way.count * len(system.inverse) > MOST_MOVES:
            return [by_row]
        return [by_row, LeaveClusterOut(system, way.labels, way.count).surprises()]
    if any(min(user.count, clusters) < AMPLE * (geometry.size + user.rank) for user in geometry.signals):
        with suppress(EERMError):  # a fold may have no fit
            return [_cross_fitted(fit, clustered)]
    return []


def _cross_fitted(fit: LocalFit, clustered: bool) -> Surprises:
    """From refits without each fold. A row whose cases lie in several folds gets their root mean square."""
    optimiser = fit.optimiser
    sample = optimiser.objective.sample
    views = fit.views
    projection = sample.projection
    held_out = dealt(fit, clustered)

    def fitted(shares: Vector) -> list[Matrix]:
        trained = optimiser.on(sample.emphasised(partial(Batch.own, values=1 - shares)))
        solution = trained.solve(Primal(fit.solution.lam))
        v = trained.settled(solution)
        predictor = trained.predictor(solution) - trained.geometry.predictor @ (solution.v - v)
        return [predictor - user.guess @ v for user in trained.geometry.signals]

    folds = [(shares, fitted(shares)) for shares in held_out if shares.any()]

    def surprises(batch: Batch) -> Matrix:
        means = squares = np.zeros(1)
        for shares, coefs in folds:
            r = np.array([view.dot(batch, each) for view, each in zip(views, coefs)])
            means = means + batch.own(shares) * r
            squares = squares + batch.own(shares) * r**2
        found = np.copysign(np.sqrt(squares), means)
        for user in range(len(views)):  # a row is still part of its own level's mean
            rest = 1 - projection.user_leverage(user, batch)
            found[user] /= np.where(rest > FULL_LEVERAGE, rest, np.inf)
        return found

    return surprises


def dealt(fit: LocalFit, clustered: bool) -> Matrix:
    """For each fold, the share of each row's cases that it holds out.

    Cases, or clusters, are sorted by their response and then by their surprise, and dealt out in turn. So the folds
    do not depend on the order of the rows, and each has its share of every class.
    """
    sample = fit.optimiser.objective.sample
    surprises = fit.surprises

    def read(batch: Batch) -> list[Matrix]:
        rows = len(batch)
        copies = np.ones(rows) if batch.frequencies is None else batch.frequencies
        groups = batch.groups if clustered else np.zeros(rows)
        response = batch.response.reshape(rows, -1)[:, 0]
        return [np.array([copies, groups, response, surprises(batch).reshape(-1, rows)[0]])]

    copies, groups, *keys = np.hstack(sample.sum(lambda batch: read(batch) if len(batch) else []))
    units = np.arange(len(copies))
    cases = copies
    if clustered:
        units = clusterings(sample)[0].labels[groups.astype(int)]
        keys = [np.bincount(units, copies * each) for each in keys]
        cases = np.ones(len(keys[0]))
    # Single precision, so that values which differ only by rounding tie.
    order = np.lexsort([(each - each.min()).astype(np.float32) for each in reversed(keys)])
    ends = np.empty(len(cases))
    ends[order] = np.cumsum(cases[order])
    folds = np.arange(FOLDS)[:, None]
    counts = (ends + folds) // FOLDS - (ends - cases + folds) // FOLDS
    return (counts / cases)[:, units]


def _on_average(fit: LocalFit) -> Surprises:
    """Every row is given the mean leverage: that of the signal's weights, and of the directions that lam holds."""
    geometry = fit.optimiser.geometry
    surprises = fit.surprises
    stiffness = fit.lam.max() * geometry.opacity / fit.objective.units.curvature
    held = np.sum(stiffness / (1 + stiffness))
    leverage = np.array([(user.rank + held) / user.count for user in geometry.signals])
    growth = 1 / np.where(leverage < 1, 1 - leverage, np.nan)
    return lambda batch: (growth * surprises(batch).T).T


def _mean_squares(fit: LocalFit, new: Surprises, errors: ErrorKind) -> tuple[Vector, Vector, Vector]:
    """For each user: the mean square of the new surprises, its variance, and their mean product with the fit's own."""
    users = len(fit.views)
    own = fit.surprises

    def products(evaluate: Evaluate, other: Surprises) -> Matrix:
        each = evaluate(new) * evaluate(other)
        return each if each.ndim == 2 else each.sum(axis=1)

    def values(evaluate: Evaluate) -> Matrix:
        squares = products(evaluate, new)
        known = ~np.isnan(squares)
        counted = known * evaluate(Batch.say)
        return np.vstack([np.where(known, squares, 0), counted, np.where(known, products(evaluate, own), 0)])

    stack = Stack(
        [with_completion(mean_of("squares", values, np.zeros(3 * users)), fit.objective, fit.solution.v)]
    )
    sums = RowPass(fit, stack, replace(errors, jackknife=False, of_weights=False)).sums(values)
    squares, counts, shared = sums.totals.reshape(3, users) / fit.objective.sample.weight
    counts = np.where(counts > 0, counts, np.nan)
    lacking = counts * lacking_variance(fit.objective, fit.solution.v)
    squares += lacking
    shared += lacking
    # The gradient of squares / counts in the three sums, for the delta method.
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
    of_pairs = (1 - shared / new) ** 2 / (leverage * (1 - leverage))
    return 4 * max(of_pairs, min(growth - 1, 1 / (1 - MOST_LEVERAGE)))
