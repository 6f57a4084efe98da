"""Cox's proportional hazards. The risk is the deviance of the partial likelihood, over the rows' weight.

A row's loss depends on every row that outlasted it, so this objective holds its rows in memory, in order of time. Sums
over the risk sets are worked out for all rows at once, and each batch then picks out its own.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.linalg.blas import dtrmm

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.data.sample import Batch, Sample
from eermstat.core.geometry.canonical import Geometry, last_columns
from eermstat.core.geometry.matrices import narrowed
from eermstat.core.geometry.outputs import Lifted, without_intercept
from eermstat.core.objective.concordance import concordance
from eermstat.core.objective.late_entry import LateEntryLikelihood, Spans
from eermstat.core.objective.losses import TINY, Expansion, Loss
from eermstat.core.objective.matched_sets import ConditionalLikelihood, MatchedSets
from eermstat.core.objective.quadratic import Quadratic
from eermstat.core.objective.risk_sets import Centres, PartialLikelihood, RiskSets
from eermstat.core.objective.risks import DAMPING, Coupling, RowLoss, SmoothObjective, objective_of
from eermstat.errors import DataError, EERMError

NO_INFORMATION = 1e-10  # for each event, in a direction of unit variance: a thousand times the damping
PILOT_EVENTS = 50  # for each weight: with fewer, a pilot's optimum is far from the whole's


class FollowUp(NamedTuple):
    """Some rows in memory. ``x`` has a row for each, of its features times some coefficients."""

    time: Vector
    event: Vector
    stratum: Vector
    weights: Vector
    copies: Vector
    offset: Vector
    positions: Index  # among the rows of the whole sample
    x: Matrix
    start: Vector  # after which each row is at risk; negative for a row that is from the first

    @classmethod
    def of(cls, coefs: Matrix, *samples: Sample) -> "FollowUp":
        return cls.joined([piece for sample in samples for piece in cls.pieces(coefs, sample)])

    @classmethod
    def joined(cls, pieces: list["FollowUp"]) -> "FollowUp":
        return cls(*map(np.concatenate, zip(*pieces)))

    @classmethod
    def pieces(cls, coefs: Matrix, sample: Sample) -> list["FollowUp"]:
        """One for each batch."""

        def read(batch: Batch) -> list[FollowUp]:
            time, event, stratum, start = batch.response.T
            ones = np.ones(len(batch))
            offset = 0 * ones if batch.offset is None else batch.offset
            x = batch.z.dot(coefs).T
            copies = ones if batch.frequencies is None else batch.frequencies
            return [
                cls(time, event > 0, stratum, batch.weigh(ones), copies, offset, batch.positions, x, start)
            ]

        return sample.sum(read)

    def risk_sets(self) -> RiskSets:
        return RiskSets.of(self.time, self.event, self.stratum, self.weights, self.copies, self.start)

    def likelihoods(self, sets: RiskSets, exact: bool = False) -> Callable[[Vector], PartialLikelihood]:
        """The likelihood at any linear predictor of the rows of ``sets``. Matched sets have an ``exact`` one."""
        if sets.entry is not None:
            return partial(LateEntryLikelihood, sets, spans=Spans(sets.entry, sets.moment, len(sets.times)))
        if exact and len(sets.tied):  # with one case in each set, Cox's is exact
            matched = MatchedSets.of(sets, self.copies[sets.rows].astype(np.intp))
            return partial(ConditionalLikelihood, sets, matched=matched)
        return partial(PartialLikelihood, sets)

    def concordance(self, eta: Vector) -> float:
        """A row that has not yet entered is taken out of the risk sets again, as a censored row of negative weight."""
        late = np.flatnonzero(self.start >= 0)
        entries = (
            self.start[late],
            np.zeros(len(late), bool),
            self.stratum[late],
            -self.weights[late],
            eta[late],
        )
        own = (self.time, self.event, self.stratum, self.weights, eta)
        return concordance(*map(np.concatenate, zip(own, entries)))

    def row_deviances(self, exact: bool) -> Matrix:
        """By column of ``x``, which is the linear predictor, and by row. A row in no risk set has none."""
        found = np.zeros(self.x.T.shape)
        if self.event.any():
            sets = self.risk_sets()
            likelihood = self.likelihoods(sets, exact)
            with np.errstate(all="ignore"):
                found[:, sets.rows] = [
                    likelihood((eta + self.offset)[sets.rows]).deviances for eta in self.x.T
                ]
        return found

    def deviances(self, exact: bool) -> Vector:
        """The weighted sums of `row_deviances`."""
        with np.errstate(invalid="ignore"):
            return self.row_deviances(exact) @ self.weights


@dataclass(frozen=True)
class Cox(Loss):
    """The linear predictor is the log of the hazard, relative to that of the mean training row.

    With ``exact``, all times are equal, and each stratum is a matched set: the model is the conditional logit.
    """

    exact: bool = False

    name = "cox"
    smooth = True
    shifts = False
    ordinary = False
    unit_dispersion = True

    def sources(self, features: int) -> Index:
        return np.arange(1, features)

    def common_move(self, train: Sample, directions: Matrix) -> Matrix:
        """Only ratios of hazards count, so it is the move of most of the events."""
        events = train.sum(lambda batch: [batch.z.dot(directions)[:, batch.response[:, 1] > 0]])
        return np.quantile(np.hstack(events), 0.5, axis=1, method="lower")[:, None]

    def fold_strata(self, sample: Sample) -> Vector:
        return np.concatenate(sample.sum(lambda batch: [batch.response[:, 1].copy()]))

    def mean(self, eta: Vector) -> Vector:
        with np.errstate(over="ignore"):
            return np.exp(eta)

    def slope(self, eta: Vector) -> Vector:
        return self.mean(eta)

    def risks(
        self, sample: Sample, origin: float, predictors: Matrix, trained_on: Sample | None = None
    ) -> Vector:
        """The risk of each column of ``predictors``, with the rows' own risk sets.

        A fold's are too small, so it is charged what it adds to the deviance of the rows ``trained_on``
        (Verweij and van Houwelingen, 1993).
        """
        if trained_on is None:
            return FollowUp.of(predictors, sample).deviances(self.exact) / sample.weight
        together = FollowUp.of(predictors, trained_on, sample)
        before = FollowUp.of(predictors, trained_on)
        return (together.deviances(self.exact) - before.deviances(self.exact)) / sample.weight

    def fold_losses(
        self, sample: Sample, origin: float, predictors: Matrix, trained_on: Sample
    ) -> Callable[[Batch], Matrix]:
        """A row's deviance among all the rows is what it adds to first order. The fold shares the rest evenly."""
        before = FollowUp.of(predictors, trained_on)
        fold = FollowUp.of(predictors, sample)
        together = FollowUp.joined([before, fold]).row_deviances(self.exact)
        of_training, own = np.split(together, [len(before.weights)], axis=1)
        losses = np.zeros((len(own), fold.positions.max() + 1))
        with np.errstate(invalid="ignore"):
            rest = of_training @ before.weights - before.deviances(self.exact)
            losses[:, fold.positions] = own + rest[:, None] / fold.weights.sum()
        return lambda batch: losses[:, batch.positions]


@dataclass(frozen=True, eq=False)
class CoxRows(RowLoss):
    """The score is the martingale residual, and the curvature the number of events that the fit expects of the row."""

    deviances: Vector  # both by position in the sample
    expected: Vector

    def __call__(self, batch: Batch) -> Expansion:
        expected = batch.own(self.expected)
        return Expansion(batch.own(self.deviances), batch.response[:, 1] - expected, expected)


class HeldRows(NamedTuple):
    """A sample's rows in memory. Those that are in a risk set come first, in the order of the ``sets``."""

    sets: RiskSets
    rows: FollowUp  # those that are in a risk set
    x: Matrix  # of all rows
    places: Index  # for each position in the sample, its row of ``x``

    @classmethod
    def of(cls, coefs: Matrix, sample: Sample) -> "HeldRows":
        pieces = FollowUp.pieces(coefs, sample)
        rows = FollowUp.joined([piece._replace(x=piece.x[:, :0]) for piece in pieces])
        if not rows.event.any():
            raise DataError(
                "a fold is fitted to rows that have no event. Use fewer folds, or spread the events."
            )
        sets = rows.risk_sets()
        order = np.append(rows.positions[sets.rows], np.delete(rows.positions, sets.rows))
        places = np.full(order.max() + 1, -1)
        places[order] = np.arange(len(order))
        x = np.empty((len(order), coefs.shape[1]))
        for piece in pieces:
            x[places[piece.positions]] = piece.x
        at_risk = FollowUp(*(part[sets.rows] for part in rows))._replace(x=x[: len(sets.rows)])
        return cls(sets, at_risk, x, places)


@dataclass(frozen=True)
class CoxObjective(SmoothObjective):
    loss: Cox
    geometry: Lifted
    held: Matrix | None = None  # see `unidentified`
    _centres: dict[bytes, Centres] = field(default_factory=dict, init=False, compare=False)

    @cached_property
    def _held(self) -> HeldRows:
        return HeldRows.of(self.geometry.predictor, self.sample)

    def likelihood(self, v: Vector) -> PartialLikelihood:
        rows = self._held.rows
        return self._likelihoods(rows.x @ v + rows.offset)

    @cached_property
    def _likelihoods(self) -> Callable[[Vector], PartialLikelihood]:
        sets, rows, *_ = self._held
        return rows.likelihoods(replace(sets, rows=np.arange(len(sets.rows))), self.loss.exact)

    @cached_property
    def pilot(self) -> "SmoothObjective | None":
        """Thinning would empty small strata."""
        pilot = super().pilot
        if pilot is None:
            return None
        _, event, stratum, _ = np.vstack(pilot.sample.sum(lambda batch: [batch.response])).T
        return pilot if event.sum() >= PILOT_EVENTS * (self.geometry.size + stratum.max()) else None

    @cached_property
    def start(self) -> Quadratic:
        return self.pilot.start if self.pilot else self._model_at_zero

    @cached_property
    def flat(self) -> Matrix:
        """Directions that are constant within each risk set, as a feature is that the strata decide."""
        pilot = cast("CoxObjective | None", self.pilot)
        if pilot is not None and not pilot.flat.size:
            return pilot.flat
        values, vectors = np.linalg.eigh(self._model_at_zero.curvature)
        return vectors[:, values < NO_INFORMATION * self._held.sets.deaths.sum() / self.sample.weight]

    def identified(self) -> "CoxObjective":
        if not len(self.geometry.coefs):  # the null model
            return self
        if not self.geometry.size or self.flat.shape[1] == self.geometry.size:
            raise DataError(
                "no feature differs among the rows that are at risk together, so Cox's model has nothing to estimate. "
                "Each is constant, or the strata decide it."
            )
        if not self.flat.size:
            return self
        aliased = last_columns(self.geometry, self.flat)
        geometry = without_intercept(self.geometry.single, aliased)
        return replace(self, geometry=geometry, held=self.geometry.predictor @ self.flat)

    @property
    def unidentified(self) -> Matrix:
        return super().unidentified if self.held is None else self.held

    def log_likelihood(self, v: Vector, mean_weight: float) -> float:
        return self.likelihood(v).log_likelihood(mean_weight)

    def model_at(self, v: Vector) -> Quadratic:
        return (
            self._model(v, self._held.rows.x, np.diag(self.geometry.gram)) if v.any() else self._model_at_zero
        )

    @cached_property
    def _model_at_zero(self) -> Quadratic:
        """Newton's method starts there, and the path often ends there."""
        return self._model(np.zeros(self.geometry.size), self._held.rows.x, np.diag(self.geometry.gram))

    def model_along(self, v: Vector, directions: Matrix) -> Quadratic:
        model = self._model(v, self._held.rows.x @ directions, directions.T * self.geometry.gram @ directions)
        return replace(model, point=np.zeros(directions.shape[1]))

    def slope_at(self, v: Vector) -> tuple[float, Vector]:
        return self._slope(self.likelihood(v), self._held.rows.x)

    def _model(self, v: Vector, x: Matrix, gram: Matrix) -> Quadratic:
        """Around v, in the weights of the columns ``x``, whose Gram matrix is ``gram``."""
        fit = self.likelihood(v)
        with np.errstate(all="ignore"):
            information = fit.information(x) + DAMPING * fit.sets.deaths.sum() * gram
        return Quadratic(v, *self._slope(fit, x), information / self.sample.weight)

    def _slope(self, fit: PartialLikelihood, x: Matrix) -> tuple[float, Vector]:
        shares = fit.sets.weights / self.sample.weight
        with np.errstate(all="ignore"):
            return float(shares @ fit.deviances), -2 * (shares * (fit.sets.event - fit.expected)) @ x

    def rows_at(self, v: Vector) -> CoxRows:
        fit = self.likelihood(v)
        places = self._places
        with np.errstate(all="ignore"):
            deviances = np.append(fit.deviances, 0.0)
            expected = np.append(fit.expected, 0.0)
        return CoxRows(self.loss, 0.0, self.geometry.predictor @ v, deviances[places], expected[places])

    def coupling(self, v: Vector) -> Coupling:
        centres = self._centres_at(v)
        places = self._places
        _, _, x, places_in_x = self._held

        def added(batch: Batch) -> Matrix:
            rows = batch.own(places)
            found = centres.summed(rows)
            at_event = centres.at_event(rows)
            at_event *= batch.response[:, 1:2]
            found -= at_event
            found[rows < 0] = 0.0
            return found.T

        return Coupling(lambda batch: x.take(batch.own(places_in_x), axis=0).T, added)

    def scores_along(self, v: Vector, directions: Matrix) -> Callable[[Batch], Matrix]:
        own = super().scores_along(v, directions)
        added = self.coupling(v).added
        return lambda batch: own(batch) + directions.T @ added(batch)

    def curvature_roots(self, v: Vector, directions: Matrix) -> Callable[[Batch], list[Matrix]]:
        parts = self._curvature_parts(v)

        def roots(batch: Batch) -> list[Matrix]:
            centred, scale = parts(batch)
            return [directions.T @ centred * scale]

        return roots

    def leverage(self, v: Vector, root: Matrix) -> Callable[[Batch], Vector]:
        parts = self._curvature_parts(v)
        triangle = narrowed(root).T  # a triangular product takes half the work

        def leverage(batch: Batch) -> Vector:
            centred, scale = parts(batch)
            turned = dtrmm(1.0, triangle, centred, overwrite_b=True)
            return batch.weigh(np.einsum("ij,ij->j", turned, turned) * scale**2)

        return leverage

    def _curvature_parts(self, v: Vector) -> Callable[[Batch], tuple[Matrix, Vector]]:
        """A column and a scale for each row, whose product is the root of its curvature.

        That curvature is taken as if the mean of x were the same in all of the row's risk sets.
        """
        centres = self._centres_at(v)
        places = self._places
        x = self._held.rows.x

        def parts(batch: Batch) -> tuple[Matrix, Vector]:
            rows = batch.own(places)
            centred = centres.summed(rows)
            centred /= np.maximum(centres.fit.expected[rows, None], TINY)
            np.subtract(x.take(rows, axis=0), centred, out=centred)
            return centred.T, (rows >= 0) * np.sqrt(np.maximum(centres.fit.variances[rows], TINY))

        return parts

    def expression(self, v: Any) -> Any:
        raise EERMError(
            "Cox's partial likelihood is not given as a cvxpy expression. Pass penalty= or constraints= to fit()."
        )

    def _centres_at(self, v: Vector) -> Centres:
        """The last are kept, since the errors of a fit ask several times."""
        found = self._centres.get(v.tobytes()) or self.likelihood(v).centres(self._held.rows.x)
        self._centres.clear()
        self._centres[v.tobytes()] = found
        return found

    @cached_property
    def _places(self) -> Index:
        """For each position in the sample, its place among the held rows; -1 for a row that is in no risk set."""
        places = self._held.places
        return np.where(places < len(self._held.sets.rows), places, -1)


@objective_of.register
def _(loss: Cox, sample: Sample, geometry: Geometry) -> CoxObjective:
    return CoxObjective(loss, sample, without_intercept(geometry))
