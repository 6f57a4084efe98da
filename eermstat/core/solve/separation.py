"""Separation: directions along which the risk falls for ever, as when every row of some level has the same class.

No finite weights are best then. The fit is the limit in which those rows are predicted exactly, and the other weights
are those of the other rows. A point stands for that limit: it lies so far along the separating directions that those
rows' loss is below rounding, and the certificate judges it like any other. If every row is separated, nothing is left
to estimate, and `Separation` is raised.

Outside the solver, ask an `Estimate` whether a figure depends on where that point was put.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch, Sample, Sums
from eermstat.core.geometry.canonical import Geometry
from eermstat.core.objective.goals import Budget, Dual, Goal
from eermstat.core.objective.losses import Loss
from eermstat.core.objective.quadratic import Quadratic
from eermstat.core.objective.risks import Objective
from eermstat.core.objective.setting import Setting
from eermstat.core.solve.engine import Candidate
from eermstat.core.solve.estimate import NO_PART
from eermstat.errors import DataError

LEFT_OVER = 1e-12  # the separated rows' total loss, at the point that stands for the limit
FAR = 50  # a direction is tested this many Newton steps ahead
NO_RISE = 1e-3  # a row's loss may rise by this much on the way there, from the error in the direction
NO_CURVATURE = 1e-9  # as a share of a typical curvature: above rounding, and far below what one row gives
UNMOVED = 1e-3  # a direction of unit length moves a typical row's predictor by 1, so a smaller move is none
NO_LOSS = 1e-9  # a row with less loss is predicted exactly
MOST_NAMED = 5  # columns, in an error message
NOTABLE = 0.05  # a column is named if it moves by this share of the greatest move


class Separation(DataError):
    """Every row can be predicted without error, and nothing bounds the weights."""


class Escape(NamedTuple):
    """The risk's model at a point that stands for the limit, and orthonormal columns that span the way there."""

    model: Quadratic
    separating: Matrix


def escape(
    setting: Setting,
    objective: Objective,
    holds_back: Callable[[Vector, Vector], bool],
    goal: Goal,
    found: Candidate,
    step: Vector,
) -> Escape | None:
    """The limit that a long, flat Newton step leads to; None if the steps would end at finite weights.

    ``holds_back`` says whether a constraint or a penalty of the user's own stands between two points.
    """
    assert found.model is not None
    # What is left of the separated rows' loss is about the step's curvature, and each such step divides it by e.
    left = objective.sample.cases * step @ found.model.curvature @ step
    steps = np.log(max(left / LEFT_OVER, 1.0))
    geometry = objective.geometry
    model = objective.model_at(found.v + steps * step)
    if not np.isfinite(model.curvature).all():
        return None
    priced = (found.lam > 0) | isinstance(goal, Budget)
    separating = _unresisted(setting, geometry, model.curvature / objective.units.curvature, priced)
    direction = separating @ (separating.T @ step)
    if np.linalg.norm(direction) < np.linalg.norm(step) / 2:
        return None
    if isinstance(goal, Dual) and np.any((geometry.cond_var(model.point) > goal.bound)[~priced]):
        return None
    far = found.v + FAR * direction
    if holds_back(found.v, far) or _some_loss_rises(objective, found.v, far):
        return None
    separated = separated_rows(objective, model.point, separating)
    # Some of Cox's rows have no loss at any weights, and nor have those of a level whose own effect is infinite.
    faultless = objective.has_nuisance and model.value < NO_LOSS
    if faultless or objective.sample.sum(lambda batch: np.count_nonzero(~separated(batch))) == 0:
        raise separation_along(setting, geometry, direction)
    return Escape(model, separating)


def _unresisted(setting: Setting, geometry: Geometry, curvature: Matrix, priced: Vector) -> Matrix:
    """The directions that change predictions, and in which the risk, the priced users' V and any penalty are flat."""
    stiffness = curvature + geometry.stiffness(1.0 * priced) + np.diag(geometry.gram == 0)
    if any(term.bounds_slopes for term in setting.terms):
        slopes = geometry.coefs[setting.is_slope & ~geometry.aliased]
        slopes = slopes / np.linalg.norm(slopes, axis=1)[:, None]
        stiffness += slopes.T @ slopes
    values, directions = np.linalg.eigh(stiffness)
    return directions[:, values < NO_CURVATURE]


def _some_loss_rises(objective: Objective, near: Vector, far: Vector) -> bool:
    before = objective.rows_at(near)
    after = objective.rows_at(far)

    def rising(batch: Batch) -> int:
        with np.errstate(all="ignore"):
            return int(np.count_nonzero(~(after(batch).value <= before(batch).value + NO_RISE)))

    return objective.sample.sum(rising) > 0


def flat_direction(objective: Objective, model: Quadratic) -> Vector | None:
    """A direction that changes predictions, and in which this model of the risk has no curvature, if there is one."""
    curvature = model.curvature / objective.units.curvature + np.diag(objective.geometry.gram == 0)
    if not lapack.dpotrf(curvature - NO_CURVATURE * np.eye(len(curvature)))[1]:
        return None
    return np.linalg.eigh(curvature)[1][:, 0]


def pinned(model: Quadratic, separating: Matrix | None, stiffness: float) -> Quadratic:
    """The model with curvature added along the separating directions, so that no step moves along them."""
    if separating is None:
        return model
    return replace(model, curvature=model.curvature + stiffness * separating @ separating.T)


def separated_rows(objective: Objective, v: Vector, separating: Matrix) -> Callable[[Batch], Vector]:
    """Which rows of a batch have no loss at v, and owe that to the separating directions."""
    there = objective.rows_at(v)
    back = objective.rows_at(v - 2 * separating @ (separating.T @ v))

    def separated(batch: Batch) -> Vector:
        with np.errstate(all="ignore"):
            return (there(batch).value < NO_LOSS) & ~(back(batch).value < NO_LOSS)

    return separated


def moves_of_rows(loss: Loss, train: Sample, directions: Matrix) -> Matrix:
    """Coefficients on plain rows of the moves along ``directions`` that change a prediction, in columns.

    Of a row's several predictors only the differences count, and in Cox's model only those between rows.
    """
    if directions.ndim == 3:
        return (directions[:, 1:] - directions[:, :1]).reshape(len(directions), -1)
    moves = directions.copy()
    moves[0] -= np.ravel(loss.common_move(train, directions))
    return moves


def stays(moves: Matrix, batch: Batch) -> Vector:
    """Which plain rows none of the `moves_of_rows` change."""
    return np.abs(batch.z.dot(moves)).max(axis=0) < UNMOVED


def attention_on_rest(sample: Sample, moves: Matrix, least: int) -> Vector | None:
    """A `Sample.attention` for the rows that stay; None if those are fewer than ``least`` cases."""

    def read(batch: Batch) -> Sums:
        rest = batch.rows(np.flatnonzero(stays(moves, batch)))
        weight = rest.weigh(np.ones(len(rest)) * rest.units()).sum()
        return Sums(([rest.positions], weight, rest.cases, [batch.positions.max(initial=0)]))

    positions, weight, cases, ends = sample.plain.sum(read)
    if cases < least:
        return None
    attention = np.zeros(max(ends) + 1)
    attention[np.concatenate(positions)] = sample.weight / weight
    return attention


def settled(geometry: Geometry, v: Vector, separating: Matrix) -> Vector:
    """v without the arbitrary size of its infinite weights.

    It is moved along the separating directions to the least V. Along any that leave V as it is, it is then moved to
    the least variance of the predictions.
    """
    null = geometry.null_directions
    for measure in (np.diag(np.sqrt(geometry.opacity)), np.diag(geometry.gram) - null @ null.T):
        left, singular, right = np.linalg.svd(measure @ separating, full_matrices=False)
        seen = singular > NO_PART
        v = v - separating @ right[seen].T @ (left[:, seen].T @ (measure @ v) / singular[seen])
        separating = separating @ right[~seen].T
    return v


def separation_along(setting: Setting, geometry: Geometry, direction: Vector) -> Separation:
    """The error that names the columns whose weights grow along ``direction``."""
    sizes = np.abs(geometry.coefs @ direction) * geometry.features.spread * (geometry.layout.features != 0)
    blamed = [at for at in np.argsort(-sizes)[:MOST_NAMED] if sizes[at] >= NOTABLE * sizes.max()]
    return Separation(
        f"perfect separation: {', '.join(setting.names[at] for at in blamed)} predicts every response without error, "
        "so no finite weights are best. Add l1 or l2. Unless the signal holds those columns, the default form, keep, "
        "eta or a positive lam also gives a fit."
    )
