"""The EERM programs as cvxpy objects, in the user's units, over well-scaled variables."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from eermstat.core.columns import Matrix
from eermstat.core.geometry import Geometry
from eermstat.core.goals import Budget, Dual, Goal, Primal
from eermstat.core.losses import Loss
from eermstat.core.matrices import root_of
from eermstat.core.quadratic import Quadratic, Units
from eermstat.core.sample import Batch, Sample
from eermstat.core.setting import Setting
from eermstat.core.terms import Weights


@dataclass(frozen=True)
class Parts:
    """The pieces that every program is made of. ``variable`` is v over its typical size."""

    geometry: Geometry
    units: Units
    variable: cp.Variable
    v: Any
    w: Weights
    penalty: Any
    constraints: dict[str, Any]
    surprises: tuple[Any, ...]  # for each user, a vector whose squared length is V

    @property
    def cond_var(self) -> list[Any]:
        return [cp.sum_squares(surprise) for surprise in self.surprises]

    def risk(self, model: Quadratic) -> Any:
        """A quadratic risk, whose size does not depend on the number of rows."""
        step = self.v - model.point
        return model.value + model.slope @ step + cp.sum_squares(root_of(model.curvature).T @ step)

    def row_risk(self, sample: Sample, loss: Loss) -> Any:
        """The risk as a sum over rows."""
        predictor, origin = self.geometry.predictor, self.geometry.origin

        def read(batch: Batch) -> list[Matrix]:
            zeros = np.zeros(len(batch))
            vectors = [*loss.arguments(batch, zeros, origin), batch.weigh(zeros + 1)]
            return [np.vstack([*vectors, batch.z.dot(predictor)])]

        rows = np.hstack(sample.sum(read))
        y, offset, weights = rows[:3]
        return (weights / sample.weight) @ loss.expression(y, rows[3:].T @ self.v + offset)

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
                objective, own = sum(self.cond_var), [cost <= goal.cap]
        constraints = [each for each in own if each is not None] + list(self.constraints.values())
        return cp.Problem(cp.Minimize(objective), constraints), own


def parts_of(setting: Setting, geometry: Geometry, units: Units) -> Parts:
    variable = cp.Variable(geometry.size, name="v")
    v = units.predictor * variable
    w = Weights(geometry.base + geometry.coefs @ v, setting.names, setting.layout.features != 0)
    penalty = sum((term.penalty(w) for term in setting.terms), cp.Constant(0.0))
    constraints = {name: each for term in setting.terms for name, each in term.constraints(w).items()}
    # A row of zeros keeps the vector from being empty where a signal accounts for every feature.
    roots = (np.vstack([signal.root, np.zeros(geometry.size)]) for signal in geometry.signals)
    return Parts(geometry, units, variable, v, w, penalty, constraints, tuple(root @ v for root in roots))
