"""Objectives: the mean of a loss over a sample, as a function L(v) of the canonical coordinates.

Engines know a risk only through `Objective`. So a model whose predictor has several outputs, or whose rows are
coupled, is a subclass here, registered with `objective_of` for its loss.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, singledispatch
from typing import Any, NamedTuple

import numpy as np

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.data.sample import Batch, Sample, Sums
from eermstat.core.geometry.canonical import Geometry
from eermstat.core.geometry.maps import RowMap, feature_map
from eermstat.core.objective.losses import Expansion, Loss, Squared
from eermstat.core.objective.quadratic import Quadratic, Units
from eermstat.errors import DataError

ALL_ALIKE = 1e-12  # a mean response this near an end of its range differs from it only by rounding
DAMPING = 1e-13  # of the mean curvature: keeps a model strictly convex where no row bends it
# A pilot sample has at least this many rows, and this many for each weight, so its optimum is near the whole's.
PILOT_ROWS = 10_000
PILOT_ROWS_PER_WEIGHT = 300
AT_NULL = 1e-11  # a point this near the null model, and with as small a gradient along it, is that model
LEAST_THINNING = 3  # a pilot with more than a third of the rows would save nothing


@dataclass(frozen=True, eq=False)
class RowLoss:
    """Each row's loss at one v, as a function of a batch. It holds only arrays, so it can go to other processes."""

    loss: Loss
    origin: float
    coefs: Vector  # of the linear predictor, on Z

    def arguments(self, batch: Batch) -> tuple[Vector, Vector]:
        return self.loss.arguments(batch, batch.z.dot(self.coefs), self.origin)

    def __call__(self, batch: Batch) -> Expansion:
        y, eta = self.arguments(batch)
        return self.loss.expand(y, eta) if self.loss.smooth else Expansion(self.loss.value(y, eta), 0.0, 0.0)


class Coupling(NamedTuple):
    """For a risk whose rows enter each other's losses. Both give a batch's rows, with a row for each coordinate."""

    features: Callable[[Batch], Matrix]  # x
    added: Callable[[Batch], Matrix]  # what a row adds to x * e through the losses of other rows


@dataclass(frozen=True)
class Objective:
    """The risk of any convex loss."""

    loss: Loss
    sample: Sample
    geometry: Geometry

    @property
    def exact(self) -> Quadratic | None:
        """The risk itself, if it is quadratic."""
        return None

    @cached_property
    def start(self) -> Quadratic:
        """A first model of the risk: that of least squares."""
        erm, risk = self.geometry.least_squares
        return Quadratic(erm, risk, np.zeros(self.geometry.size), np.diag(self.geometry.gram))

    @cached_property
    def units(self) -> Units:
        if not self.loss.shifts:
            return Units(1.0, 1.0)
        spread = float(np.sqrt(self.start.value + self.start.point @ self.start.point)) or 1.0
        return Units(float(self.loss.value(np.array([-spread, spread]), np.zeros(2)).mean()), spread)

    def rows_at(self, v: Vector) -> RowLoss:
        return RowLoss(self.loss, self.geometry.origin, self.geometry.predictor @ v)

    @property
    def ordinary(self) -> bool:
        """Whether a row's score and curvature are numbers. If not, only the five members below describe them."""
        return self.loss.ordinary

    @property
    def rank(self) -> int:
        """The greatest leverage that a row can have."""
        return 1

    @property
    def may_separate(self) -> bool:
        """Whether its least value can lie where some weights are infinite."""
        return False

    @property
    def has_nuisance(self) -> bool:
        """Whether more than one linear predictor fits the rows: thresholds, a baseline hazard or projected effects."""
        return not self.ordinary or bool(self.sample.projection.rank)

    def suits_sweep(self, penalised: bool) -> bool:
        """Whether one sweep can solve it for every size of a penalty. ``penalised`` says that no size is zero."""
        return self.exact is not None

    def scores_along(self, v: Vector, directions: Matrix) -> Callable[[Batch], Matrix]:
        """Each row's x * e at v, with a row for each column of ``directions``. Rows are not weighted."""
        rows = self.rows_at(v)
        coefs = self.geometry.predictor @ directions
        return lambda batch: rows(batch).score * batch.z.dot(coefs)

    def curvature_roots(self, v: Vector, directions: Matrix) -> Callable[[Batch], Iterable[Matrix]]:
        """Arrays a, shaped as in `scores_along`, such that a row's curvature at v is the sum of its a a'."""
        rows = self.rows_at(v)
        coefs = self.geometry.predictor @ directions
        return lambda batch: [np.sqrt(rows(batch).curvature) * batch.z.dot(coefs)]

    def leverage(self, v: Vector, root: Matrix) -> Callable[[Batch], Vector]:
        """How far each row's prediction follows its own response, where ``root @ root.T`` is J^-1 / m."""
        rows = self.rows_at(v)
        hat = self.geometry.predictor @ root
        projection = self.sample.projection

        def read(batch: Batch) -> Vector:
            curvature = rows(batch).curvature
            copies = 1 if batch.frequencies is None else batch.frequencies
            return batch.weigh(curvature * batch.z.lengths(hat)) + copies * projection.leverage(
                batch, curvature
            )

        return read

    def linearised(self, v: Vector, expected: bool = False) -> "Objective":
        """The same risk, on rows whose columns give its errors at v, by the ``expected`` curvature or the observed."""
        return self

    def own_effects(self, v: Matrix) -> Any:
        """The effects that the sample's projection took out, beside its columns, for the fits in the columns of v."""
        return self.sample.projection.effects_of(self.geometry.layout.target(0.0))

    @property
    def infinite_effects(self) -> Vector | None:
        """For each of those effects, its sign if it is infinite and otherwise 0; None where none can be."""
        return None

    def coupling(self, v: Vector) -> Coupling | None:
        """None where each row's loss is its own."""
        return None

    def identified(self) -> "Objective":
        """The objective with any feature aliased that the design alone does not show to be without information."""
        return self

    @property
    def unidentified(self) -> Matrix:
        """Coefficients on Z of the directions for which `identified` aliased a feature."""
        return np.zeros((len(self.geometry.predictor), 0))

    def log_likelihood(self, v: Vector, mean_weight: float) -> float:
        """With the weights as the user gave them. NaN for a loss that has none."""
        rows = self.rows_at(v)
        saturated = self.loss.saturated
        total = self.sample.sum(
            lambda batch: batch.weigh(saturated(batch.response) - rows(batch).value / 2).sum()
        )
        return mean_weight * float(total)

    def known_null(self) -> tuple[Vector, float] | None:
        """The null model's v and its risk, where they are known without a fit of their own."""
        return None

    def model_at(self, v: Vector) -> Quadratic:
        """A smooth risk to second order around v, from one pass. Outside its domain the value is not finite."""
        return self.model_of(v, self.rows_at(v))

    def model_along(self, v: Vector, directions: Matrix) -> Quadratic:
        """That model as a function of t, at ``v + directions @ t``."""
        return self.model_at(v).along(v, directions)

    def slope_at(self, v: Vector) -> tuple[float, Vector]:
        """The value and the slope of `model_at`, which cost far less than its curvature."""
        if not self.ordinary:
            model = self.model_at(v)
            return model.value, model.slope
        rows = self.rows_at(v)

        def read(batch: Batch) -> Sums:
            with np.errstate(all="ignore"):
                value, score, _ = rows(batch)
                return Sums((batch.weigh(value).sum(), batch.z.sums(batch.weigh(score))))

        value, score = self.sample.sum(read)
        return float(value / self.sample.weight), score @ self.geometry.predictor * (-2 / self.sample.weight)

    @cached_property
    def _feature_map(self) -> tuple[Index, RowMap]:
        return feature_map(self.geometry)

    def model_of(self, v: Vector, rows: RowLoss) -> Quadratic:
        """The sum of the expansions that ``rows`` gives at v."""
        index, row_map = self._feature_map

        def read(batch: Batch) -> Sums:
            with np.errstate(all="ignore"):
                value, score, curvature = rows(batch)
                x = row_map.rows(batch.z.take(index))
                return Sums(
                    (batch.weigh(value).sum(), x.sums(batch.weigh(score)), x.gram(batch.weigh(curvature)))
                )

        with np.errstate(all="ignore"):
            value, score, gram = (total / self.sample.weight for total in self.sample.sum(read))
            curvature = row_map.gram(gram)
            curvature += np.diag(DAMPING * curvature.trace() / len(curvature) * self.geometry.gram)
            return Quadratic(v, float(value), -2 * row_map.vector(score), curvature)

    def expression(self, v: Any) -> Any:
        """The risk as a cvxpy expression in ``v``, with a term for each row."""
        loss = self.loss
        predictor = self.geometry.predictor
        origin = self.geometry.origin

        def read(batch: Batch) -> list[Matrix]:
            zeros = np.zeros(len(batch))
            vectors = [*loss.arguments(batch, zeros, origin), batch.weigh(zeros + 1)]
            return [np.vstack([*vectors, batch.z.dot(predictor)])]

        rows = np.hstack(self.sample.sum(read))
        y, offset, weights = rows[:3]
        return (weights / self.sample.weight) @ loss.expression(y, rows[3:].T @ v + offset)


class LeastSquares(Objective):
    """L(v) = L0 + |v - erm|^2, which the moments give with no further pass over the rows."""

    @property
    def exact(self) -> Quadratic:
        return self.start

    def known_null(self) -> tuple[Vector, float]:
        null = self.geometry.null_directions
        v = null @ (self.start.point @ null)
        return v, float(self.start(v))


class SmoothObjective(Objective):
    """A risk with two derivatives, which Newton's method minimises through `model_at`."""

    @property
    def may_separate(self) -> bool:
        return self.loss.is_deviance

    def suits_sweep(self, penalised: bool) -> bool:
        return penalised

    @cached_property
    def start(self) -> Quadratic:
        """The model at the constant prediction."""
        if self.pilot is not None:
            return self.pilot.start
        geometry = self.geometry
        layout = self.geometry.layout
        mean = geometry.constant @ geometry.factor @ layout.plain(layout.response)
        all_zero = not self.loss.shifts and mean <= ALL_ALIKE * layout.centre[layout.response]
        if all_zero or (self.loss.classifies and mean >= 1 - ALL_ALIKE):
            raise DataError("the response is the same in all rows that a fold is fitted to. Use more folds.")
        level = self.loss.link(mean)
        target = level * geometry.constant - geometry.factor @ layout.plain(layout.offset)
        return self.model_at(geometry.basis.T @ target)

    @cached_property
    def units(self) -> Units:
        risk = self.start.value or 1.0
        return Units(risk, float(np.sqrt(risk / np.mean(np.diag(self.start.curvature)))))

    def known_null(self) -> tuple[Vector, float] | None:
        """It is the constant prediction from which Newton's method starts, unless there are offsets or known terms."""
        v = self.start.point
        null = self.geometry.null_directions
        if np.linalg.norm(v - null @ (v @ null)) > AT_NULL * self.units.predictor:
            return None
        if self.pilot is not None and not self.ordinary:
            return None
        value, slope = self.start.value, self.start.slope
        if self.pilot is not None:  # the start was measured on a share of the rows
            layout = self.geometry.layout
            is_constant = 0 in layout.features and not layout.known
            sample = self.sample.without_features() if is_constant else self.sample
            value, slope = replace(self, sample=sample).slope_at(v)
        return (v, value) if np.linalg.norm(slope @ null) <= AT_NULL * self.units.gradient else None

    @cached_property
    def pilot(self) -> "SmoothObjective | None":
        """The risk on a share of a large sample's rows, where the first Newton steps cost next to nothing."""
        every = self.sample.count // max(PILOT_ROWS, PILOT_ROWS_PER_WEIGHT * self.geometry.size)
        return (
            replace(self, sample=self.sample.held(every))
            if every >= LEAST_THINNING and self.geometry.size > 1
            else None
        )


@singledispatch
def objective_of(loss: Loss, sample: Sample, geometry: Geometry) -> Objective:
    """The objective that knows most about this kind of loss. One that is not registered must be smooth."""
    return SmoothObjective(loss, sample, geometry)


objective_of.register(Squared, LeastSquares)
