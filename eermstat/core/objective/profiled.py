"""A family's risk with known factors absorbed: L(v) is the least risk over the effects of their levels.

At each v, Newton's method finds those effects. By the envelope theorem the gradient is then the usual one, and the
curvature is that of the features less their regression on the levels, under the rows' own curvatures. That regression
also says how the effects move with v, so from one v to the next they start almost right.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from eermstat.core.data.absorption import AbsorbedSample, LevelFit
from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.levels import LevelRegression, LevelWeights, column_sums, level_sums, row_effects
from eermstat.core.data.sample import Batch, Sums
from eermstat.core.geometry.maps import feature_map
from eermstat.core.objective.losses import Loss
from eermstat.core.objective.quadratic import Quadratic
from eermstat.core.objective.risks import DAMPING, Objective, RowLoss, SmoothObjective
from eermstat.errors import DataError

INFINITE = 200.0  # stands for the infinite effect of a level whose responses are all 0, or all 1
# Both are falls in the risk that a further step would bring, as shares of the risk.
SETTLED = 1e-15  # the model allows for that step, so its slope is wrong by about as much
NEARLY = 1e-7  # the next step will settle it
FLATTEST = 1e-200  # a level's curvature, below which it gives no step
ROUNDING = 1e-12  # in a sum of losses
MOST_STEPS = 100
MOST_REMEMBERED = 16
LINKS = np.linspace(-30, 30, 601)  # a grid on which to invert any family's mean


@dataclass(frozen=True, eq=False)
class LevelRows(RowLoss):
    """Each row's loss, with the ``effects`` of its first ``factors``' levels added to the predictor.

    ``infinite`` has the sign of each level whose effect is infinite. Its rows are held there, whatever their features.
    """

    effects: Vector
    factors: int
    infinite: Vector

    def predictor(self, batch: Batch) -> Vector:
        return (batch.original or batch.z).dot(self.coefs) + row_effects(
            batch.levels[: self.factors], self.effects
        )

    def arguments(self, batch: Batch) -> tuple[Vector, Vector]:
        predictor = self.predictor(batch)
        if self.infinite.any():
            signs = np.sign(row_effects(batch.levels[: self.factors], self.infinite))
            predictor = np.where(signs, INFINITE * signs, predictor)
        return self.loss.arguments(batch, predictor, self.origin)


class Profile(NamedTuple):
    """At one v: the best effects, the model there, and the features' regression on the levels."""

    loss: Loss
    effects: Vector
    model: Quadratic
    features: LevelFit


@dataclass
class Profiles:
    """The last profile, from which the next starts, and the effects at some earlier v."""

    last: Profile | None = None
    effects: dict[tuple[str, bytes], Vector] = field(default_factory=dict)


@dataclass(frozen=True)
class ProfiledObjective(SmoothObjective):
    sample: AbsorbedSample
    base: AbsorbedSample | None = None  # the sample as it was before `linearised`
    found: Profiles = field(default_factory=Profiles)

    @cached_property
    def start(self) -> Quadratic:
        return self.model_at(np.zeros(self.geometry.size))

    @cached_property
    def pilot(self) -> None:  # type: ignore[override]
        return None  # a share of the rows would leave few in each level

    def rows_at(self, v: Vector) -> LevelRows:
        return self._rows(v, self.effects_at(v))

    def effects_at(self, v: Vector) -> Vector:
        known = self.found.effects.get(self._key(v))
        return self._profile(v).effects if known is None else known

    def own_effects(self, v: Matrix) -> Matrix:
        return np.column_stack([self.effects_at(each) for each in v.T])

    def model_at(self, v: Vector) -> Quadratic:
        return self._profile(v).model

    def linearised(self, v: Vector, expected: bool = False) -> "ProfiledObjective":
        rows = self.rows_at(v)
        base = self._base

        def information(batch: Batch) -> Vector:
            return batch.weigh(rows.loss.information(rows.arguments(batch)[1]))

        features = base.regressed(information) if expected else self._profile(v).features
        return replace(self, sample=base.reweighted(features), base=base)

    def scores_along(self, v: Vector, directions: Matrix) -> Callable[[Batch], Matrix]:
        rows = self.rows_at(v)
        coefs = self.geometry.predictor @ directions
        effects = -coefs.T @ self._profile(v).features.effects
        return lambda batch: rows(batch).score * replace(rows, coefs=coefs, effects=effects).predictor(batch)

    def expression(self, v: Any) -> Any:
        import cvxpy as cp

        predictor = self.geometry.predictor
        count = self._factors
        effects = cp.Variable(len(self.infinite_effects))
        starts = [at.start for at in self._base.projection.regression.places]

        def read(batch: Batch) -> list[Matrix]:
            zeros = np.zeros(len(batch))
            codes = [each.codes + start for each, start in zip(batch.levels, starts)]
            vectors = [*self.loss.arguments(batch, zeros, 0.0), batch.weigh(zeros + 1), *codes]
            return [np.vstack([*vectors, batch.z.dot(predictor)])]

        rows = np.hstack(self._base.sum(read))
        rows = rows[:, ~self.infinite_effects[rows[3 : 3 + count].astype(int)].any(axis=0)]
        y, offset, weights = rows[:3]
        codes = rows[3 : 3 + count].astype(int)
        x = rows[3 + count :]
        eta = x.T @ v + offset + sum(effects[each] for each in codes)
        return (weights / self.sample.weight) @ self.loss.expression(y, eta)

    @cached_property
    def infinite_effects(self) -> Vector:
        """For each level: -1 if all its responses are 0, 1 if they are all 1 and are classes, and else 0."""
        weight, response, _, short = self._level_totals
        return (weight > 0) * (1 * (self.loss.classifies & (short == 0)) - (response == 0))

    @property
    def _factors(self) -> int:
        return self.sample.projection.plan.known

    @property
    def _base(self) -> AbsorbedSample:
        return self.base or self.sample

    @cached_property
    def _level_totals(self) -> Matrix:
        """The weighted sums of 1, of y, of the offset, and of 1 - y."""
        count = self._factors

        def read(batch: Batch) -> Matrix:
            y = batch.response
            values = np.array([np.ones(len(y)), y, 0 * y if batch.offset is None else batch.offset, 1 - y])
            return level_sums(batch.levels[:count], batch.weigh(values))

        return self.sample.sum(read)

    @cached_property
    def _first_effects(self) -> Vector:
        """The link of the mean response in each level of the largest factor, drawn a little towards the whole's."""
        first = self._base.projection.regression.places[0]
        weight, response, offset, _ = self._level_totals[:, first]
        prior = weight.sum() / self.sample.count / 4
        means = (response + prior * response.sum() / weight.sum()) / (weight + prior)
        effects = INFINITE * self.infinite_effects
        effects[first] += np.interp(means, self.loss.mean(LINKS), LINKS) - offset / np.where(
            weight, weight, 1
        )
        return effects

    def _key(self, v: Vector) -> tuple[str, bytes]:
        return repr(self.loss), v.tobytes()

    def _rows(self, v: Vector, effects: Vector) -> LevelRows:
        return LevelRows(
            self.loss, 0.0, self.geometry.predictor @ v, effects, self._factors, self.infinite_effects
        )

    def _profile(self, v: Vector) -> Profile:
        """From the nearest effects that are known; or, since those of a far v may be no start at all, afresh."""
        last = self.found.last
        effects = self.found.effects.get(self._key(v))
        near = True
        if last and last.loss == self.loss and np.array_equal(last.model.point, v):
            return last
        if effects is None and last:
            step = v - last.model.point
            effects = last.effects - (self.geometry.predictor @ step) @ last.features.effects
            near = bool((step @ last.model.curvature @ step) ** 2 < SETTLED * last.model.value**2)
        with np.errstate(all="ignore"):
            profile = None if effects is None else self._search(v, effects, near)
            profile = profile or self._search(v, self._first_effects, False)
        if profile is None:
            return self._outside(v, self._first_effects if effects is None else effects)
        recent = list(self.found.effects.items())[-MOST_REMEMBERED:]
        self.found.last = profile
        self.found.effects = dict([*recent, (self._key(v), profile.effects)])
        return profile

    def _search(self, v: Vector, effects: Vector, whole: bool) -> Profile | None:
        """Newton's method on the effects. A pass is ``whole``, with the features' sums, if it may be the last."""
        best = np.inf
        base = effects
        step = np.zeros(len(effects))
        for _ in range(MOST_STEPS):
            value, scores, weights, *sums = self._base.sum(self._reader(self._rows(v, effects), whole))
            if np.isfinite(value) and value <= best + ROUNDING * (best + self.sample.weight):
                regression = LevelRegression(weights)
                unit = value + NEARLY * self.sample.weight
                if np.abs(scores[weights.totals < FLATTEST]).sum() > ROUNDING * unit:
                    return None  # a level is so far off that its loss is straight
                step = regression.solve(scores, unit)
                best = value
                base = effects
                fall = step @ scores
                step = step * (self.infinite_effects == 0)
                if whole and fall < SETTLED * unit:
                    return self._finished(v, base + np.arcsinh(step), value - fall, step, regression, *sums)
                whole = fall < NEARLY * unit
            elif step.any():
                step = step / max(2, np.sqrt(np.abs(step).max()))
                whole = False
            else:
                return None
            effects = base + np.arcsinh(step)  # which is the step itself, unless that is long
        return None

    def _reader(self, rows: LevelRows, whole: bool) -> Callable[[Batch], Sums]:
        index, row_map = feature_map(self.geometry)

        def read(batch: Batch) -> Sums:
            with np.errstate(all="ignore"):
                value, score, curvature = map(batch.weigh, rows(batch))
                levels = batch.levels[: rows.factors]
                sums = [value.sum(), level_sums(levels, score), LevelWeights.of(levels, curvature)]
                if whole:
                    z = batch.z.take(index)
                    x = row_map.rows(z)
                    sums += [x.sums(score), x.gram(curvature), *column_sums(levels, z, curvature)]
                return Sums(sums)

        return read

    def _finished(
        self, v: Vector, effects: Vector, value: float, step: Vector, regression: LevelRegression, *sums: Any
    ) -> Profile:
        score, gram, across, squares = sums
        geometry = self.geometry
        weight = self.sample.weight
        index, row_map = feature_map(geometry)
        table = np.zeros((len(geometry.predictor), len(effects)))
        to_v = row_map.matrix[1:]
        table[index[1:]] = slopes = regression.solve(across, squares)
        gradient = -2 * (row_map.vector(score) - across @ step @ to_v) / weight
        shared = to_v.T @ (across @ slopes.T) @ to_v
        curvature = (row_map.gram(gram) - (shared + shared.T) / 2) / weight
        curvature += np.diag(DAMPING * np.trace(curvature) / max(len(v), 1) * geometry.gram)
        features = LevelFit(tuple(range(self._factors)), regression, table)
        return Profile(self.loss, effects, Quadratic(v.copy(), value / weight, gradient, curvature), features)

    def _outside(self, v: Vector, effects: Vector) -> Profile:
        """Where the loss overflows or the effects do not settle: a line search turns back, and nothing is certified."""
        unknown = Quadratic(v, np.inf, np.full(len(v), np.nan), np.full((len(v), len(v)), np.nan))
        known = self._base.projection.known
        assert known is not None
        return Profile(self.loss, effects, unknown, known)


def profiled(objective: Objective) -> Objective:
    """The objective, with the effects of its sample's known factors minimised out if they do not simply subtract."""
    sample = objective.sample
    if (
        not isinstance(sample, AbsorbedSample)
        or not sample.projection.known
        or sample.projection.plan.takes_response
    ):
        return objective
    found = ProfiledObjective(objective.loss, sample, objective.geometry)
    regression = sample.projection.regression
    if any(np.all(found.infinite_effects[at] | (regression.totals[at] == 0)) for at in regression.places):
        raise DataError(
            "the response varies within no level of a known factor, so there is nothing to predict."
        )
    return found
