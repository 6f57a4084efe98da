"""The EERM programs as cvxpy objects.

The one variable is v over its typical size, so it is near 1 whatever the data's units. The weights, the penalty and
the constraints are expressions in it, in the user's own units. In a wide design the variable is the standardised
weights instead, and v is an expression in it.
"""

from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.core.geometry.canonical import Geometry
from eermstat.core.geometry.matrices import root_of
from eermstat.core.objective.goals import Budget, Dual, Goal, Primal
from eermstat.core.objective.penalties import BROKEN, Lasso, Weights
from eermstat.core.objective.quadratic import Quadratic
from eermstat.core.objective.risks import Objective
from eermstat.core.objective.setting import Setting


@dataclass(frozen=True)
class Expressions:
    """The pieces that every program is made of, with ``v = unit * variable``."""

    unit: float
    variable: cp.Variable
    v: Any
    w: Weights
    penalty: Any
    constraints: dict[str, Any]
    surprises: tuple[Any, ...]  # for each user, a vector whose squared length is V
    geometry: Geometry

    @classmethod
    def of(cls, setting: Setting, objective: Objective) -> "Expressions":
        geometry = objective.geometry
        unit = objective.units.predictor
        if geometry.images is None:
            variable = cp.Variable(geometry.size, name="v")
            v = unit * variable
            params = geometry.coefs @ v
        else:
            variable = cp.Variable(len(setting.names), name="w")
            centred = cp.multiply(unit / geometry.features.spread, variable)
            v = geometry.images.T @ centred
            params = centred - (geometry.layout.features == 0) * (geometry.features.centre @ centred)
        w = Weights(geometry.base + params, setting.names, setting.is_slope)
        if setting.loss.exchangeable_classes and setting.is_slope.any():
            w = replace(w, of_every_class=_of_every_class(w.slopes, setting, unit / geometry.features.spread))
        penalty = sum((term.penalty(w) for term in setting.terms), cp.Constant(0.0))
        constraints = {name: each for term in setting.terms for name, each in term.constraints(w).items()}
        # A row of zeros keeps the vector from being empty where a signal accounts for every feature.
        roots = (np.vstack([signal.root, np.zeros(geometry.size)]) for signal in geometry.signals)
        return cls(unit, variable, v, w, penalty, constraints, tuple(root @ v for root in roots), geometry)

    @property
    def cond_var(self) -> list[Any]:
        return [cp.sum_squares(surprise) for surprise in self.surprises]

    def quadratic(self, model: Quadratic) -> Any:
        """A quadratic risk, whose size does not depend on the number of rows."""
        step = self.v - model.point
        return model.value + model.slope @ step + cp.sum_squares(root_of(model.curvature).T @ step)

    def pose(self, risk: Any, goal: Goal) -> tuple[cp.Problem, list[Any]]:
        """The problem, and the goal's own constraints: None for a user who has none."""
        cost = risk + self.penalty
        own: list[Any] = []
        match goal:
            case Primal():
                objective = cost + sum(lam * each for lam, each in zip(goal.lam, self.cond_var) if lam)
            case Dual():
                objective = cost
                for bound, surprise in zip(goal.bound, self.surprises):
                    own.append(cp.norm(surprise) <= np.sqrt(bound) if np.isfinite(bound) else None)
            case Budget():
                objective = sum(self.cond_var)
                own = [cost <= goal.cap]
        constraints = [each for each in own if each is not None] + list(self.constraints.values())
        return cp.Problem(cp.Minimize(objective), constraints), own

    def pose_cone(self, risk: Any, emphasis: Vector, reach: Vector | None) -> cp.Problem:
        """The least cost with sqrt(V) <= reach @ v, where V is summed over the users by their ``emphasis``."""
        surprise = cp.hstack([np.sqrt(each) * own for each, own in zip(emphasis, self.surprises)])
        cone = [] if reach is None else [cp.norm(surprise) <= reach @ self.v]
        return cp.Problem(cp.Minimize(risk + self.penalty), [*cone, *self.constraints.values()])

    def assign(self, v: Vector, params: Vector | None = None) -> None:
        """Give every expression its value at ``v``; in a wide design, at these of the weights that share it."""
        geometry = self.geometry
        if geometry.images is not None:
            predictor = geometry.predictor_of(v, geometry.params(v) if params is None else params)
            v = predictor[geometry.layout.features] * geometry.features.spread
        self.variable.value = v / self.unit

    def broken_at(self, v: Vector) -> bool:
        """Whether v breaks a constraint on the weights alone."""
        self.assign(v)
        return any(
            np.any(each.violation() > BROKEN * (1 + np.abs(each.args[-1].value)))
            for each in self.constraints.values()
            if {variable.id for variable in each.variables()} == {self.variable.id}
        )

    def holds_back(self, near: Vector, far: Vector) -> bool:
        """Whether a constraint breaks, or the penalty doubles, on the way from one v to another."""
        self.assign(near)
        before = self.penalty.value
        return self.broken_at(far) or not self.penalty.value <= 2 * abs(before)


def _of_every_class(slopes: Any, setting: Setting, sizes: Vector) -> Any:
    """The slopes of all classes, shifted so that their penalty is least: see `class_space`.

    ``sizes`` has a typical size for each weight. Under a ridge alone the shift is the mean, and needs no variable.
    """
    classes = setting.loss.exchangeable_classes
    features = slopes.size // (classes - 1)
    by_class = [slopes[start : start + features] for start in range(0, slopes.size, features)]
    shift = sum(by_class) / classes
    if any(isinstance(term, Lasso) for term in setting.terms):
        shift = cp.multiply(sizes[setting.is_slope][:features], cp.Variable(features, name="shift"))
    return cp.hstack([-shift, *(each - shift for each in by_class)])
