"""Predictions averaged over rows in which an input has been changed, with their errors by the delta method.

Marginal effects, contrasts and effect curves are all such averages. Each is asked for by a *probe*, which makes the
changed rows. A pass sums the figure and its gradient in the coefficients, and `Fit.spread` turns that into an error.
As in statsmodels and Stata, the rows that are averaged over count as fixed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from eermstat.core.data.columns import Columns, Matrix, Vector
from eermstat.core.data.sample import Batch, Sums
from eermstat.core.solve.estimate import NO_PART, Estimate
from eermstat.errors import DataError
from eermstat.formula import Rows, Scenario, over_scenarios
from eermstat.linear.fit.effects import error_roots
from eermstat.linear.fit.record import Fit
from eermstat.linear.responses.classes import CELLS_AT_ONCE
from eermstat.linear.responses.outcome import Outcome

BEND_STEP = 1e-5  # of a typical linear predictor, for the second derivative of the inverse link
UNBOUNDED = 1e-4  # a figure that moves by this share of its size with an infinite weight has no value
NEGLIGIBLE = 1e-9  # of a probability or a mean count, in rows that are predicted exactly


class Probe(NamedTuple):
    """The prediction in ``after``, less that in any ``before``, times ``factor``.

    With ``tangent`` it is the change to first order, at the rows as they were: a derivative.
    """

    after: Scenario
    before: Scenario | None = None
    factor: Any = 1.0
    tangent: bool = False


Prober = Callable[[Scenario], Probe]


@dataclass(frozen=True)
class Gauge:
    """What is measured in each row: the "mean", its "log", or the "linear" predictor. It has a value for each class."""

    outcome: Outcome
    which: str
    origin: float
    coefs: Matrix  # a column for each of a row's predictors
    unit: float
    offsets: bool = True

    @classmethod
    def of(cls, fit: Fit, which: str, offsets: bool = True) -> "Gauge":
        point = fit.point
        coefs = np.nan_to_num(point.by_output)  # a level with no rows has NaN
        return cls(fit.outcome, which, point.origin, coefs, point.unit, offsets)

    @property
    def classes(self) -> list[Any] | None:
        """The labels of its values, if it has several. The log-odds of a class are against the first."""
        return self.outcome.linear_classes if self.which == "linear" else self.outcome.classes

    def batch(self, scenario: Scenario, whole: bool = True) -> Batch:
        """With an exposure, a row stands for that many units, and its prediction is for one of them."""
        batch = Batch.of(scenario.block(whole))
        offset = batch.offset if self.offsets else None
        if offset is not None and batch.exposure is not None:
            offset = offset - np.log(batch.exposure)
        return replace(batch, offset=offset, weights=scenario.weights, exposure=None)

    def predictors(self, batch: Batch) -> Matrix:
        """Without the origin."""
        eta = batch.z.dot(self.coefs[: batch.z.width])
        eta[0] += 0.0 if batch.offset is None else batch.offset
        return eta

    def values(self, eta: Matrix) -> Matrix:
        eta = eta + self.origin
        if self.which == "linear":
            return self.outcome.linear_map @ eta
        mean = self.outcome.mean(eta)
        if self.which == "log" and not (mean > 0).all():
            raise DataError(
                "some predictions are not above zero, so they have no logarithm. Use 'dydx' or 'dyex'."
            )
        return np.log(mean) if self.which == "log" else mean

    def slopes(self, eta: Matrix) -> Matrix:
        """The derivative of `values`, by value, predictor and row."""
        if self.which == "linear":
            fixed = self.outcome.linear_map
            return np.broadcast_to(fixed[..., None], (*fixed.shape, eta.shape[1]))
        slopes = self.outcome.mean_slopes(eta + self.origin)
        return slopes / np.exp(self.values(eta))[:, None] if self.which == "log" else slopes


class Averages(NamedTuple):
    """For each probe: ``values`` by class, their ``gradients`` in the coefficients, and the mean change in Z."""

    values: Matrix
    gradients: Matrix
    shifts: Matrix

    def between(self, later: Any, earlier: Any) -> "Averages":
        return Averages(*(each[later] - each[earlier] for each in self))


class Sides(NamedTuple):
    """A probe's rows as batches, beside those from which it started."""

    base: Batch
    after: Batch
    before: Batch | None
    factor: Any
    tangent: bool

    @property
    def weights(self) -> Vector:
        return self.base.weigh(np.ones(len(self.base)))


def rows_of(fit: Fit, data: Any) -> Rows:
    """The rows to average over: those of ``data``, or else the training rows."""
    if data is None:
        return fit.training("Pass the rows to average over as data=, or fit the model again.").rows
    if not (rows := fit.design.rows(data, need="weights")).count:
        raise DataError("there are no rows to average over: each has a gap in a feature.")
    return rows


@dataclass(frozen=True)
class Averager:
    """Averages over one in ``every`` of the rows, in each of which ``start`` has first set what is to be fixed."""

    fit: Fit
    gauge: Gauge
    rows: Rows | Scenario
    start: Callable[[Scenario], Scenario] = lambda scenario: scenario
    every: int = 1

    def over_rows(self, probers: Sequence[Prober]) -> Averages:
        """The mean of each row's figure."""
        *totals, weight = self._sum(partial(_totals, self.gauge), probers)
        return Averages(*(total / weight for total in totals))

    def at_mean_row(self, probers: Sequence[Prober]) -> Averages:
        """The figure in one row, whose columns and offset are the means of all. Each probe must have two ends."""
        *totals, tangents, weight = self._sum(partial(_column_totals, len(self.gauge.coefs)), probers)
        found = []
        for *rows, factor, tangent in zip(*(total / weight for total in totals), tangents):
            base, after, before = (Batch(Columns(z[:-1, None]), z, z[-1:], np.ones(1), None, 0) for z in rows)
            found.append(_totals(self.gauge, Sides(base, after, before, factor, bool(tangent))))
        return Averages(*map(np.array, zip(*found)))

    def by_row(self, probers: Sequence[Prober]) -> Matrix:
        """Each row's own figure, by row, probe and class."""
        parts = self._pass(partial(_row_figures, self.gauge, self.start, probers))
        return np.concatenate(parts, axis=-1).transpose(2, 0, 1)

    def slope_gradients(self) -> Matrix:
        """For each class, the gradient in the coefficients of its mean slope in the first predictor."""
        gradients, weight = self._pass(partial(_slope_totals, self.gauge, self.start))
        return gradients / weight

    def _sum(self, totals: Callable[[Sides], Sequence[Any]], probers: Sequence[Prober]) -> Sums:
        return self._pass(partial(_sum_over, self.gauge, self.start, totals, probers))

    def _pass(self, function: Callable[[Scenario], Any]) -> Any:
        if isinstance(self.rows, Scenario):
            return function(self.rows)
        most = CELLS_AT_ONCE // self.gauge.coefs.shape[1] ** 2
        return over_scenarios(self.fit.design, self.rows, function, self.every, most)


def _sides(gauge: Gauge, scenario: Scenario, base: Batch, prober: Prober) -> Sides:
    after, before, factor, tangent = prober(replace(scenario, changed=frozenset()))
    ends = (each and gauge.batch(each, whole=not tangent) for each in (after, before))
    return Sides(base, *ends, factor, tangent)  # type: ignore[call-arg, arg-type]


def _sum_over(gauge: Gauge, start: Any, totals: Any, probers: Sequence[Prober], scenario: Scenario) -> Sums:
    base = gauge.batch(scenario := start(scenario))
    found = (totals(_sides(gauge, scenario, base, prober)) for prober in probers)
    return Sums((*map(np.array, zip(*found)), scenario.weights.sum()))


def _row_figures(gauge: Gauge, start: Any, probers: Sequence[Prober], scenario: Scenario) -> list[Matrix]:
    base = gauge.batch(scenario := start(scenario))
    return [np.array([_figures(gauge, _sides(gauge, scenario, base, prober))[0] for prober in probers])]


def _figures(gauge: Gauge, sides: Sides) -> tuple[Matrix, list[tuple[Batch, Matrix]]]:
    """Each row's figure; and its derivative in the predictors of each batch that it depends on."""
    base, after, before, factor, tangent = sides
    ends = [(batch, sign * factor) for batch, sign in ((after, 1), (before, -1)) if batch is not None]
    etas = [gauge.predictors(batch) for batch, _ in ends]
    if not tangent:
        values: Any = sum(by * gauge.values(eta) for (_, by), eta in zip(ends, etas))
        return values, [(batch, by * gauge.slopes(eta)) for (batch, by), eta in zip(ends, etas)]
    eta = gauge.predictors(base)
    move = factor * (etas[0] - etas[1])
    slopes = gauge.slopes(eta)
    bend = _change_in_slopes(gauge, eta, move)
    return np.einsum("kpn,pn->kn", slopes, move), [
        (base, bend),
        *((batch, by * slopes) for batch, by in ends),
    ]


def _change_in_slopes(gauge: Gauge, eta: Matrix, move: Matrix) -> Matrix:
    """To first order, when the predictors ``move``."""
    step = BEND_STEP * gauge.unit
    length = np.abs(move).max(axis=0)
    along = step * move / np.where(length > 0, length, 1)
    return (gauge.slopes(eta + along) - gauge.slopes(eta - along)) * (length / (2 * step))


def _slope_totals(gauge: Gauge, start: Any, scenario: Scenario) -> Sums:
    batch = gauge.batch(scenario := start(scenario))
    eta = gauge.predictors(batch)
    move = np.zeros(eta.shape)
    move[0] = 1.0
    changes = _change_in_slopes(gauge, eta, move) * scenario.weights
    gradients = np.array([[batch.z.sums(each) for each in by_predictor] for by_predictor in changes])
    return Sums((gradients.swapaxes(1, 2), scenario.weights.sum()))


def _totals(gauge: Gauge, sides: Sides) -> tuple[Vector, Matrix, Vector]:
    """The weighted sums of the figures, of their gradients, and of the changes in Z."""
    values, parts = _figures(gauge, sides)
    weights = sides.weights
    gradient = np.zeros((len(values), *gauge.coefs.shape))
    for batch, slopes in parts:
        for value, predictor in np.ndindex(slopes.shape[:2]):
            gradient[value, : batch.z.width, predictor] += batch.z.sums(weights * slopes[value, predictor])
    shift = sides.after.z.sums(weights) - (0.0 if sides.before is None else sides.before.z.sums(weights))
    return values @ weights, gradient, shift


def _column_totals(width: int, sides: Sides) -> tuple[Any, ...]:
    """The weighted sums of each batch's columns, with its offset last."""
    weights = sides.weights
    totals = [
        np.append(batch.z.sums(weights), 0.0 if batch.offset is None else batch.offset @ weights)
        for batch in sides[:3]
        if batch is not None
    ]
    return *totals, np.sum(sides.factor * weights), int(sides.tangent)


def estimates(fit: Fit, found: Averages, changes: bool = True) -> tuple[Matrix, Matrix]:
    """The values, by probe and class; and for each a vector, whose products with the others are their covariances.

    A value that is not estimable, or depends on an infinite weight, is NaN. Of ``changes``, one that a single cluster
    decides has no error.
    """
    values = found.values.copy()
    roots = error_roots(fit.design, fit.spread, found.gradients)
    values[not_estimable(fit, found, changes)] = np.nan
    sizes = np.abs(values) + np.nan_to_num(np.linalg.norm(roots, axis=-1))
    values[fit.estimate.is_infinite(found.gradients, UNBOUNDED * sizes + NEGLIGIBLE * (not changes))] = np.nan
    roots[np.isnan(values)] = np.nan
    if changes:
        roots[_rests_on_one_cluster(fit.estimate, found.shifts)] = np.nan
    return values, roots


def degrees_of_freedom(fit: Fit, found: Averages, roots: Matrix) -> Matrix:
    """By probe and class, for the values whose errors have these ``roots``."""
    return fit.df_of(np.tensordot(found.gradients, fit.leading.columns, 2), np.linalg.norm(roots, axis=-1))


def not_estimable(fit: Fit, found: Averages, changes: bool = True) -> Matrix:
    """By probe and class: whether other coefficients that fit the rows alike would give another value."""
    if fit.undecided is None:
        return np.zeros(found.values.shape, dtype=bool)
    undecided = fit.estimate.is_undecided(found.gradients)
    if not changes:
        return undecided
    estimate = fit.undecided.on_rows(fit.estimate, changes=True)
    return undecided | estimate.is_undecided(_in_each_output(estimate, found.shifts)).any(axis=1)[:, None]


def with_product_errors(averager: Averager, roots: Matrix, find: Callable[[Averager], Averages]) -> Matrix:
    """The ``roots`` of the changes that ``find`` gives, widened for the middle ranks of an ordinal response.

    A middle rank gains about as many rows from below as it loses above. So its change is the change in the linear
    predictor times a slope near zero, and both are estimates. The delta method misses the product of their errors,
    whose variance is added here (Goodman, 1960).
    """
    fit = averager.fit
    if averager.gauge.classes is None or fit.outcome.linear_classes is not None:
        return roots
    linear = find(replace(averager, gauge=Gauge.of(fit, "linear")))
    of_change = error_roots(fit.design, fit.spread, linear.gradients)[:, 0]
    of_slope = error_roots(fit.design, fit.spread, averager.slope_gradients()[None])[0]
    added = np.outer(np.square(of_change).sum(axis=-1), np.square(of_slope).sum(axis=-1))
    added += np.square(of_change @ of_slope.T)
    added[:, [0, -1]] = 0.0
    variances = np.square(roots).sum(axis=-1)
    return roots * np.sqrt(1 + added / np.where(variances > 0, variances, np.inf))[..., None]


def reaches_limit(fit: Fit, found: Averages) -> Vector:
    """Which changes of level lead to, or from, rows that are predicted exactly. Their errors would be too small."""
    return fit.estimate.is_infinite(_in_each_output(fit.estimate, found.shifts), UNBOUNDED).any(axis=1)


def _rests_on_one_cluster(estimate: Estimate, shifts: Matrix) -> Vector:
    """Which changes in Z have an effect that one cluster alone decides."""
    gradients = _in_each_output(estimate, shifts)
    terms = np.tensordot(np.abs(gradients), np.abs(estimate.unreplicated), 2).sum(axis=-1)
    return estimate.is_unreplicated(gradients, NO_PART * terms).any(axis=1)


def _in_each_output(estimate: Estimate, shifts: Matrix) -> Matrix:
    """The gradients of the changes that ``shifts`` in Z make in the linear predictors, by probe and output."""
    return np.einsum("pc,ko->pkco", shifts, np.eye(estimate.values.shape[1]))
