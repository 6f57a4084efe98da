"""The calibration slope: the factor c that gives the least risk to  c * v + (the null model's directions).

It is above 1 where predictions lie too near their mean.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.geometry.canonical import Geometry
from eermstat.core.objective.quadratic import Quadratic, Units
from eermstat.core.objective.risks import Objective, RowLoss, SmoothObjective
from eermstat.core.solve.certificate import Solution
from eermstat.core.solve.estimate import NO_PART
from eermstat.core.solve.optimiser import Optimiser

NO_EFFECT = 1e-13  # a predictor this close to the null model's, as a share of a typical one, is that one
SOME_EFFECT = 1e-7  # at lam = inf, a smaller one is a solver's error


@dataclass(frozen=True)
class Restricted(SmoothObjective):
    """A smooth risk as a function of t, where v = anchor + directions @ t. The search starts nearest to ``origin``."""

    whole: Objective
    anchor: Vector
    directions: Matrix
    origin: Vector

    @property
    def exact(self) -> Quadratic | None:
        exact = self.whole.exact
        if exact is None:
            return None
        t = self.directions.T @ exact.point
        return replace(exact.along(self.anchor + self.directions @ t, self.directions), point=t)

    @cached_property
    def start(self) -> Quadratic:
        return self.model_at(self.directions.T @ self.origin)

    @cached_property
    def units(self) -> Units:
        return self.whole.units

    @cached_property
    def pilot(self) -> None:
        return None

    def rows_at(self, v: Vector) -> RowLoss:
        return self.whole.rows_at(self.anchor + self.directions @ v)

    def model_at(self, v: Vector) -> Quadratic:
        return replace(self.whole.model_along(self.anchor + self.directions @ v, self.directions), point=v)


def calibration_slope(optimiser: Optimiser, solution: Solution) -> float:
    """NaN for a constant prediction, and inf for one that separates the classes."""
    objective = optimiser.objective
    infinite = optimiser.estimate(solution).infinite
    rest = _effect(optimiser.geometry, solution.v, infinite)
    length = float(np.linalg.norm(rest))
    if length <= NO_EFFECT * objective.units.predictor:
        return np.nan
    directions = np.column_stack([_finite_null(optimiser.geometry, infinite), rest / length])
    # Rows that are predicted exactly stay so: twice as far out, the refit cannot bring them back.
    anchor = 2 * infinite @ (infinite.T @ solution.v)
    geometry = _within(optimiser.geometry, directions)
    if objective.loss.smooth:
        parts = objective, anchor, directions, solution.v
        restricted: Objective = Restricted(objective.loss, objective.sample, geometry, *parts)
    else:
        restricted = replace(objective, geometry=geometry)
    refit = Optimiser(replace(optimiser.setting, terms=()), optimiser.moments, restricted)
    if refit.erm is None or not refit.estimate(refit.erm).is_finite:
        return np.inf
    return float(refit.erm.v[-1] / length)


def _effect(geometry: Geometry, v: Matrix, infinite: Matrix) -> Matrix:
    """What v, or each of its columns, adds to a null model; without that model's rounding, as it may be tiny."""
    fixed = _finite_null(geometry, infinite)
    free = geometry.opacity == 0
    fixed = np.hstack([fixed, infinite])
    if np.abs(fixed[~free]).max(initial=0) < SOME_EFFECT:  # as it is, unless a signal has no constant
        fixed = fixed * free[:, None]
    rest = (v.T * geometry.gram).T - fixed @ (fixed.T @ v)
    rest[free] *= np.linalg.norm(rest[free], axis=0) > SOME_EFFECT * np.linalg.norm(v[free], axis=0)
    return rest


def _finite_null(geometry: Geometry, infinite: Matrix) -> Matrix:
    """The null model's directions, at right angles to the infinite ones."""
    null = geometry.null_directions
    if not infinite.size:
        return null
    left, singular, _ = np.linalg.svd(null - infinite @ (infinite.T @ null), full_matrices=False)
    return left[:, singular > NO_PART]


def _within(geometry: Geometry, directions: Matrix) -> Geometry:
    """The geometry of the coordinates t, where v = directions @ t, and in which nothing is opaque."""
    size = directions.shape[1]
    return replace(
        geometry,
        signals=tuple(replace(user, root=np.zeros((0, size))) for user in geometry.signals),
        predictor=geometry.predictor @ directions,
        coefs=geometry.coefs @ directions,
        basis=geometry.basis @ directions,
        gram=np.ones(size),
        opacity=np.zeros(size),
        images=None,
    )


def quadratic_slopes(geometry: Geometry, v: Matrix) -> Vector:
    """`calibration_slope` under squared loss, for each column of v at once: a regression through the origin."""
    effects = _effect(geometry, v, np.zeros((len(v), 0))).T
    squares = np.square(effects).sum(axis=1)
    return effects @ geometry.least_squares[0] / np.where(squares > 0, squares, np.nan)
