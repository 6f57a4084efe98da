"""Calibrated fits: a point of the path, with its scale and its null model refitted to the least risk.

Shrinking every weight lowers V whatever the signal, and leaves predictions too flat. A calibrated fit undoes that:

    v_c = argmin L  over  v_c = c * v + (the null model's directions),

where v is the path's point and c its calibration slope. It keeps v's direction, and so how closely it follows the
signal. Both steps are convex programs, and both are certified.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.moments import Moments
from eermstat.core.data.sample import Sample
from eermstat.core.geometry.canonical import Geometry
from eermstat.core.objective.goals import Goal, Primal
from eermstat.core.objective.penalties import WeightTerm
from eermstat.core.objective.quadratic import Quadratic, Units
from eermstat.core.objective.risks import Objective, RowLoss, SmoothObjective
from eermstat.core.solve.certificate import CONDITIONS, Solution, goal_constraints
from eermstat.core.solve.exact_path import rising_root
from eermstat.core.solve.forms import Form, LamCondition
from eermstat.core.solve.optimiser import Optimiser
from eermstat.core.solve.search import meet
from eermstat.core.solve.separation import NO_PART, Separation
from eermstat.core.solve.solvers import EXACT
from eermstat.errors import InfeasibleError

# The far end's direction is taken where the least opaque weight has shrunk by this factor. Only the exact path keeps
# the digits of so small a weight; the other engines stop sooner.
FAR_EXACT, FAR = 1e9, 1e5
NO_EFFECT = 1e-13  # a predictor this close to the null model's, as a share of a typical one, is that one
SOME_EFFECT = 1e-7  # at lam = inf, a smaller one is a solver's error


class Rescaled(NamedTuple):
    """The best fit along ``directions``: those of the null model, and last v's effect, of length 1."""

    slope: float
    directions: Matrix
    v: Vector
    refit: Solution  # in the coordinates of ``directions``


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
        return None if exact is None else self._projected(exact, self.directions.T @ exact.point)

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
        return self._projected(self.whole.model_at(self.anchor + self.directions @ v), v)

    def _projected(self, model: Quadratic, t: Vector) -> Quadratic:
        """The model along the directions, around t."""
        along = self.directions
        v = self.anchor + along @ t
        return Quadratic(t, model(v), along.T @ model.gradient(v), along.T @ model.curvature @ along)


def rescale(optimiser: Optimiser, solution: Solution) -> Rescaled | None:
    """The refit of a solution's scale, with no penalty. None for a solution that is a null model already."""
    objective, separating = optimiser.objective, solution.separating
    rest = effect(optimiser.geometry, solution.v, separating)
    length = float(np.linalg.norm(rest))
    if length <= NO_EFFECT * objective.units.predictor:
        return None
    directions = np.column_stack([_finite_null(optimiser.geometry, separating), rest / length])
    # Rows that are predicted exactly stay so: twice as far out, the refit cannot bring them back.
    anchor = np.zeros(len(rest)) if separating is None else 2 * separating @ (separating.T @ solution.v)
    geometry = _within(optimiser.geometry, directions)
    if objective.loss.smooth:
        parts = objective, anchor, directions, solution.v
        restricted: Objective = Restricted(objective.loss, objective.sample, geometry, *parts)
    else:
        restricted = replace(objective, geometry=geometry)
    refit = Optimiser(replace(optimiser.setting, terms=()), optimiser.moments, restricted).at(0.0)
    if refit.separating is not None:
        raise Separation("the fit predicts some responses without error")
    return Rescaled(float(refit.v[-1] / length), directions, anchor + directions @ refit.v, refit)


def effect(geometry: Geometry, v: Matrix, separating: Matrix | None = None) -> Matrix:
    """What v, or each of its columns, adds to a null model; without that model's rounding, as it may be tiny."""
    fixed, free = _finite_null(geometry, separating), geometry.opacity == 0
    fixed = fixed if separating is None else np.hstack([fixed, separating])
    if np.abs(fixed[~free]).max(initial=0) < SOME_EFFECT:  # as it is, unless a signal has no constant
        fixed = fixed * free[:, None]
    rest = (v.T * geometry.gram).T - fixed @ (fixed.T @ v)
    rest[free] *= np.linalg.norm(rest[free], axis=0) > SOME_EFFECT * np.linalg.norm(v[free], axis=0)
    return rest


def _finite_null(geometry: Geometry, separating: Matrix | None) -> Matrix:
    """The null model's directions, at right angles to the separating ones."""
    null = geometry.null_directions
    if separating is None:
        return null
    left, singular, _ = np.linalg.svd(null - separating @ (separating.T @ null), full_matrices=False)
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


def calibration_slope(optimiser: Optimiser, solution: Solution) -> float:
    """NaN for a constant prediction, and inf for one that separates the classes."""
    try:
        found = rescale(optimiser, solution)
    except Separation:
        return np.inf
    return np.nan if found is None else found.slope


def quadratic_slopes(geometry: Geometry, v: Matrix) -> Vector:
    """`calibration_slope` under squared loss, for each column of v at once: a regression through the origin."""
    effects = effect(geometry, v).T
    squares = np.square(effects).sum(axis=1)
    return effects @ geometry.least_squares[0] / np.where(squares > 0, squares, np.nan)


@dataclass(frozen=True, kw_only=True)
class CalibratedSolution(Solution):
    point: Solution  # of the uncalibrated path
    rescaled: Rescaled | None


@dataclass(frozen=True, kw_only=True)
class CalibratedOptimiser(Optimiser):
    """The path of ``plain``, with every point rescaled. A budget counts the risk after rescaling, with no penalty."""

    plain: Optimiser

    @classmethod
    def over(cls, plain: Optimiser) -> "CalibratedOptimiser":
        return cls(plain.setting, plain.moments, plain.objective, plain.solver, plain=plain)

    def on(self, sample: Sample, moments: Moments | None = None) -> "CalibratedOptimiser":
        return self.over(self.plain.on(sample, moments))

    def under(self, terms: tuple[WeightTerm, ...]) -> "CalibratedOptimiser":
        return self.over(self.plain.under(terms))

    @property
    def uncalibrated(self) -> Optimiser:
        return self.plain

    def bare(self) -> "CalibratedOptimiser":
        return self.over(self.plain.bare())

    @property
    def has_closed_form(self) -> bool:
        return False

    def model_of(self, solution: Solution) -> Quadratic:
        return self.pinned(super().model_of(solution), solution)

    def solve(self, goal: Goal, near: Solution | None = None, solver: str = EXACT) -> Solution:
        if isinstance(goal, Primal):
            return self._at(goal.lam, near, solver)
        visited = [near]

        def primal(lam: Vector) -> Solution:
            visited.append(found := self._at(lam, visited.pop(), EXACT))
            return found

        found = meet(self.objective, goal, primal)
        found = found if solver == EXACT else self._at(found.lam, found, solver)
        units, listed = (
            self.objective.units,
            goal_constraints(self.setting, goal, found.lam, found.risk, found.cond_var),
        )
        kkt = replace(
            found.kkt, active=listed[0].active, constraints=(*listed, *found.kkt.constraints)
        ).widened(
            primal_feasibility=goal.overshoot(found.risk, found.cond_var, units.risk),
            complementarity=goal.unspent(found.risk, found.cond_var, found.lam) / units.risk,
        )
        kkt.demand()
        return replace(found, kkt=kkt)

    def _at(self, lam: Vector, near: Solution | None, solver: str) -> CalibratedSolution:
        start = near.point if isinstance(near, CalibratedSolution) else None
        point = self.plain.solve(Primal(lam), start, solver)
        if np.isinf(lam).all() and self._vanishes(point):
            point = self.plain.solve(Primal(self.setting.everyone(self._far_lam)), point, solver)
        try:
            rescaled = rescale(self.plain, point)
        except Separation:
            raise Separation(
                "perfect separation: the fit predicts responses without error, so no finite scale calibrates "
                "it. Leave out calibrate and signal_r2."
            ) from None
        kkt = replace(point.kkt, multiplier=lam.item() if len(lam) == 1 else lam)
        figures: dict[str, Any] = vars(point) | {"lam": lam, "penalty": 0.0, "kkt": kkt}
        if rescaled is not None:
            refit, geometry = rescaled.refit, self.geometry
            v = rescaled.v + rescaled.slope * point.v * (geometry.gram == 0)
            params = self._params(point, rescaled.slope, v)
            self._demand_allowed(v, params)
            kkt = kkt.widened(**{name: getattr(refit.kkt, name) for name in CONDITIONS})
            figures |= {"v": v, "risk": refit.risk, "cond_var": geometry.cond_var(v), "params": params}
            figures |= {"kkt": kkt, "model": self.objective.exact}
        return CalibratedSolution(**figures, point=point, rescaled=rescaled)

    def _vanishes(self, limit: Solution) -> bool:
        """Whether the far end is a null model, so that only the direction in which the path arrives there is left."""
        left = np.linalg.norm(effect(self.geometry, limit.v, limit.separating))
        return bool(self.geometry.opacity.any() and left <= SOME_EFFECT * self.objective.units.predictor)

    @property
    def _far_lam(self) -> float:
        opacity, exact = self.geometry.opacity, self.setting.loss.smooth and not self.setting.terms
        return (FAR_EXACT if exact else FAR) * self.objective.units.curvature / opacity[opacity > 0].min()

    def _params(self, point: Solution, slope: float, v: Vector) -> Vector:
        """The slopes are multiples of the point's own, so that a lasso's zeros stay exact."""
        before, scaled = self.plain.params(point), self.geometry.params(v)
        scaled += slope * (before - self.geometry.params(point.v)) * (self.geometry.images is not None)
        return np.where(self.setting.is_slope & (before == 0), 0.0, scaled)

    def _demand_allowed(self, v: Vector, params: Vector) -> None:
        net = self.setting.net
        if (
            self.conic.expressions.broken_at(v)
            if net is None
            else net.bounds.broken_by(self.setting.names, params)
        ):
            raise InfeasibleError(
                "calibration rescales the weights, and that breaks one of their bounds or constraints. Only those "
                "that hold at any scale, such as signs and orders, go with calibrate and signal_r2."
            )


@dataclass(frozen=True)
class SignalR2(Form):
    """The least lam at which the signal accounts for this share of the predictions' variance T: V = (1 - share) T."""

    share: float

    def goal(self, optimiser: Optimiser) -> Goal:
        geometry, last = optimiser.geometry, optimiser.require_erm()

        def r2(solution: Solution) -> float:
            v = optimiser.settled(solution)[:, None]
            return float(
                np.nan_to_num(geometry.signal_r2(geometry.signals[0], v, geometry.cond_var(v)[0])[0])
            )

        def excess(log_lam: float) -> float:
            nonlocal last
            last = optimiser.at(optimiser.objective.units.curvature * np.exp(log_lam), near=last)
            return r2(last) - self.share

        if r2(last) >= self.share:
            return Primal(np.zeros(1))
        highest = max(r2(optimiser.limit or optimiser.at(np.inf)), r2(last))
        if highest < self.share:
            raise InfeasibleError(
                f"signal_r2 = {self.share:g} cannot be reached: the highest that the calibrated path reaches is "
                f"{np.floor(highest * 1e4) / 1e4:g}. Ask for less, or give the user a richer signal."
            )
        if highest == self.share:
            return Primal(np.full(1, np.inf))
        return Primal(np.full(1, optimiser.objective.units.curvature * np.exp(rising_root(excess))))

    def condition(self, optimiser: Optimiser, solution: Solution) -> LamCondition:
        return LamCondition(np.ones((1, 1)), {"cond_var": 1.0, "variance": self.share - 1})
