"""The risk of a `ClassLoss`, whose rows have several predictors each."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, cast

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch, Sample, Sums
from eermstat.core.geometry.canonical import Geometry
from eermstat.core.geometry.maps import feature_map
from eermstat.core.geometry.matrices import narrowed
from eermstat.core.geometry.outputs import Lifted, for_classes, with_cuts
from eermstat.core.objective.classes import ClassLoss, Multinomial, Ordinal
from eermstat.core.objective.quadratic import Quadratic
from eermstat.core.objective.risks import DAMPING, SmoothObjective, objective_of

PILOT_CLASS_ROWS = 10  # for each feature: with fewer in some class, a pilot's optimum is far from the whole's


class ClassObjective(SmoothObjective):
    loss: ClassLoss
    geometry: Lifted

    @property
    def rank(self) -> int:
        return self.loss.rank

    @cached_property
    def totals(self) -> Vector:
        """The weight of each class."""
        count = len(self.loss.classes)
        return self.sample.sum(
            lambda batch: np.bincount(batch.response.astype(np.intp), batch.weights, count)
        )

    @cached_property
    def pilot(self) -> "SmoothObjective | None":
        pilot = cast("ClassObjective | None", super().pilot)
        return pilot if pilot and pilot.totals.min() >= PILOT_CLASS_ROWS * self.geometry.single.size else None

    @cached_property
    def start(self) -> Quadratic:
        """The model at the fit that gives every row the classes' shares."""
        if self.pilot is not None:
            return self.pilot.start
        geometry = self.geometry
        offset = geometry.constant @ geometry.factor @ geometry.layout.plain(geometry.layout.offset)
        levels = self.loss.constant_fit(self.totals / self.totals.sum(), offset)
        return self.model_at(levels @ np.tensordot(geometry.constant, geometry.basis, 1))

    def model_at(self, v: Vector) -> Quadratic:
        index, row_map = feature_map(self.geometry.single)
        rows = self.rows_at(v)
        loss = self.loss
        maps = self.geometry.maps.swapaxes(0, 1)

        def read(batch: Batch) -> Sums:
            with np.errstate(all="ignore"):
                y, eta = rows.arguments(batch)
                value, score, _ = loss.expand(y, eta)
                x = row_map.rows(batch.z.take(index))
                weights = batch.weigh(np.ones(len(batch)))
                grams = [bend.of(x).gram(weights[bend.place] * bend.curvature) for bend in loss.bends(y, eta)]
                return Sums(
                    (weights @ value, np.array([x.sums(weights * each) for each in score]), np.array(grams))
                )

        with np.errstate(all="ignore"):
            value, scores, grams = (total / self.sample.weight for total in self.sample.sum(read))
            outputs, width, size = maps.shape
            blocks = np.zeros((outputs, width, outputs, width))
            for (first, second), gram in zip(loss.pairs, map(row_map.gram, grams)):
                for one, other in ((first, second), (second, first)):
                    blocks[one, :, one] += gram
                    blocks[one, :, other] -= gram
            maps = maps.reshape(-1, size)
            curvature = maps.T @ blocks.reshape(len(maps), -1) @ maps
            curvature += np.diag(DAMPING * np.mean(np.diag(curvature)) * self.geometry.gram)
            slope = -2 * row_map.vector(scores).ravel() @ maps
            return Quadratic(v, float(value), slope, (curvature + curvature.T) / 2)

    def scores_along(self, v: Vector, directions: Matrix) -> Callable[[Batch], Matrix]:
        rows = self.rows_at(v)
        coefs = (self.geometry.predictor @ directions).swapaxes(0, 1)
        return lambda batch: sum(e * batch.z.dot(each) for e, each in zip(rows(batch).score, coefs))  # type: ignore[return-value]

    def curvature_roots(self, v: Vector, directions: Matrix) -> Callable[[Batch], Iterator[Matrix]]:
        rows = self.rows_at(v)
        loss = self.loss
        coefs = self.geometry.predictor @ directions

        def roots(batch: Batch) -> Iterator[Matrix]:
            for bend in loss.bends(*rows.arguments(batch)):
                root = np.zeros((directions.shape[1], len(batch)))
                along = bend.of(batch.z).dot(coefs[:, bend.first] - coefs[:, bend.second])
                root[:, bend.place] = np.sqrt(bend.curvature) * along
                yield root

        return roots

    def leverage(self, v: Vector, root: Matrix) -> Callable[[Batch], Vector]:
        rows = self.rows_at(v)
        loss = self.loss
        coefs = self.geometry.predictor @ root
        hats = [narrowed(coefs[:, first] - coefs[:, second]) for first, second in loss.pairs]

        def leverage(batch: Batch) -> Vector:
            total = np.zeros(len(batch))
            for bend, hat in zip(loss.bends(*rows.arguments(batch)), hats):
                total[bend.place] += bend.curvature * bend.of(batch.z).lengths(hat)
            return batch.weigh(total)

        return leverage

    def expression(self, v: Any) -> Any:
        import cvxpy as cp

        loss = self.loss
        predictor = self.geometry.predictor
        outputs = len(self.loss.classes)

        def read(batch: Batch) -> list[Any]:
            y, shift = loss.arguments(batch, np.zeros((outputs, len(batch))), 0.0)
            return [(y, shift, batch.weigh(np.ones(len(batch))), batch.z.dot(predictor))]

        y, shift, weights, x = (np.concatenate(part, axis=-1) for part in zip(*self.sample.sum(read)))
        eta = cp.vstack([x[:, at].T @ v for at in range(outputs)]) + shift
        return (weights / self.sample.weight) @ loss.expression(y, eta)


@objective_of.register
def _(loss: Multinomial, sample: Sample, geometry: Geometry) -> ClassObjective:
    return ClassObjective(loss, sample, for_classes(geometry, len(loss.classes)))


@objective_of.register
def _(loss: Ordinal, sample: Sample, geometry: Geometry) -> ClassObjective:
    return ClassObjective(loss, sample, with_cuts(geometry, len(loss.classes) - 1))
