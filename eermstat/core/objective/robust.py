"""The objectives of the robust losses: Huber's, and those with a kink.

A kinked loss has no curvature in any one sample, but its expectation does: the density of the residuals at the kink.
A kernel estimates that (Powell's method), which gives these losses a quadratic model like any other. Newton steps on
the model come near the optimum, and the same model is the bread of their standard errors.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.core.data.quantiles import gathered, quantile
from eermstat.core.data.sample import Batch, Sums
from eermstat.core.objective.losses import Expansion, Hinge, Huber, KinkedLoss
from eermstat.core.objective.quadratic import Quadratic, Units
from eermstat.core.objective.risks import Objective, RowLoss, SmoothObjective, objective_of

FEW_ROWS, FEW_ROWS_PER_WEIGHT = 1000, 30  # enough for a scale, or for a first fit
WILD = 100  # a spread of this many median deviations is that of a few outliers, and not the problem's scale
ON_KINK = 1e-9  # a residual this small, beside a typical predictor, is zero
# The kernel is set by the rows within Hall and Sheather's bandwidth: at least so many for each weight, up to a share.
KERNEL_ROWS_PER_WEIGHT = 10
WIDEST = 0.9
WIDENING = 1.3  # Epanechnikov's kernel must be this much wider than a flat one to average as many rows
LEAST_CURVATURE = 1e-6  # of Huber's model, in a direction where every row lies on the loss's straight part


class RobustObjective(Objective):
    """Its scale is that of most rows, however far out a few are."""

    @cached_property
    def few(self) -> Any:
        """The same risk on a few of the rows, in memory."""
        every = self.sample.count // max(FEW_ROWS, FEW_ROWS_PER_WEIGHT * self.geometry.size)
        return replace(self, sample=self.sample.held(every)) if every > 1 else self

    @cached_property
    def units(self) -> Units:
        erm, risk = self.geometry.least_squares
        rows = Objective.rows_at(self, np.zeros(len(erm)))
        y = np.concatenate(self.few.sample.sum(lambda batch: [rows.arguments(batch)[0]]))
        deviation = np.median(np.abs(y - np.median(y) * bool(self.geometry.origin)))
        spread = min(float(np.sqrt(risk + erm @ erm)), WILD * deviation or np.inf) or 1.0
        return Units(float(self.loss.value(np.array([-spread, spread]), np.zeros(2)).mean()), spread)


class HuberObjective(RobustObjective, SmoothObjective):
    @cached_property
    def start(self) -> Quadratic:
        """The model at least squares."""
        return self.model_at(self.geometry.least_squares[0]) if self.pilot is None else self.pilot.start

    def model_at(self, v: Vector) -> Quadratic:
        model = super().model_at(v)
        real = self.geometry.gram > 0
        values, vectors = np.linalg.eigh(model.curvature[np.ix_(real, real)])
        lacking = np.maximum(LEAST_CURVATURE * min(self.units.curvature, 1.0) - values, 0)
        model.curvature[np.ix_(real, real)] += vectors * lacking @ vectors.T
        return model


class Kernel(NamedTuple):
    """Epanechnikov's, of half-width ``width``, and the ``density`` that it finds at the kink.

    A fit passes through about one row for each weight, whatever the density there. So of the rows within ``zero`` of
    the kink, the share ``forced`` says nothing of it, and is given the density and the score of a typical row.
    """

    width: float
    density: float
    zero: float
    forced: float


class Distances(NamedTuple):
    """At one fit: the risk, how many cases are on the kink, and how far the other rows are, with their weights."""

    risk: float
    on_kink: int
    off_kink: Vector
    weights: Vector | None


@dataclass(frozen=True, eq=False)
class KernelRows(RowLoss):
    loss: KinkedLoss
    kernel: Kernel

    def __call__(self, batch: Batch) -> Expansion:
        y, eta = self.arguments(batch)
        place, below, above = self.loss.kink(y)
        kernel = self.kernel
        residual = place - eta
        slope = np.where(residual > 0, above, below)
        value = slope * residual
        density = np.maximum(1 - np.square(residual / kernel.width), 0) * (0.75 / kernel.width)
        if len(on := np.flatnonzero(np.abs(residual) <= kernel.zero)):
            low, high = (np.broadcast_to(each, slope.shape)[on] for each in (below, above))
            slope[on] = kernel.forced * np.sqrt(-low * high) + (1 - kernel.forced) * (low + high) / 2
            density[on] += kernel.forced * (kernel.density - density[on])
        return Expansion(value, slope / 2, density * ((above - below) / 2))


@dataclass(frozen=True)
class KinkedObjective(RobustObjective):
    loss: KinkedLoss
    _surveys: dict[bytes, tuple[float, Kernel]] = field(default_factory=dict, init=False, repr=False)

    def risk_at(self, v: Vector) -> float:
        return self._survey(v)[0]

    def rows_at(self, v: Vector) -> KernelRows:
        return KernelRows(self.loss, self.geometry.origin, self.geometry.predictor @ v, self._survey(v)[1])

    def rough_model_at(self, v: Vector) -> Quadratic:
        """`model_at` in one pass and not two, with the kernel's width taken from a few rows."""
        kernel = self._kernel(self.few.distances(v))
        return self.model_of(
            v, KernelRows(self.loss, self.geometry.origin, self.geometry.predictor @ v, kernel)
        )

    def distances(self, v: Vector) -> Distances:
        rows = Objective.rows_at(self, v)
        loss = self.loss
        count = self.sample.count
        zero = ON_KINK * self.units.predictor

        def read(batch: Batch) -> Sums:
            y, eta = rows.arguments(batch)
            distance = np.abs(loss.kink(y)[0] - eta)
            on_kink = batch.rows(np.flatnonzero(distance <= zero)).cases
            return Sums((batch.weigh(loss.value(y, eta)).sum(), on_kink, gathered(batch, distance, count)))

        total, on_kink, parts = self.sample.sum(read)
        distance, *weights = np.hstack(parts)
        off = distance > zero
        return Distances(
            total / self.sample.weight, on_kink, distance[off], weights[0][off] if weights else None
        )

    def _survey(self, v: Vector) -> tuple[float, Kernel]:
        if (key := v.tobytes()) not in self._surveys:
            found = self.distances(v)
            self._surveys[key] = float(found.risk), self._kernel(found)
        return self._surveys[key]

    def _kernel(self, found: Distances) -> Kernel:
        """The width is that which holds a set share of the rows, so it follows the noise whatever its shape."""
        size = self.geometry.size
        zero = ON_KINK * self.units.predictor
        if not len(found.off_kink):
            return Kernel(zero, 1 / zero, zero, 0.0)
        share = 2 * _hall_sheather(self.sample.cases, self.loss.level)
        share = min(max(share, KERNEL_ROWS_PER_WEIGHT * size / self.sample.cases), WIDEST)
        reach = quantile(found.off_kink, share, found.weights)
        forced = min(1.0, size / max(found.on_kink, 1))
        return Kernel(WIDENING * reach, share / (2 * reach), zero, forced)


class HingeObjective(KinkedObjective):
    @cached_property
    def units(self) -> Units:
        """The margin of 1 sets the scale."""
        return Units(1.0, 1.0)


def _hall_sheather(rows: float, level: float) -> float:
    """The half-width, in probability, that makes a 95% interval for this quantile most accurate."""
    normal = NormalDist()
    at = normal.inv_cdf(level)
    return float((1.5 * (normal.inv_cdf(0.975) * normal.pdf(at)) ** 2 / (2 * at**2 + 1) / rows) ** (1 / 3))


objective_of.register(Huber, HuberObjective)
objective_of.register(KinkedLoss, KinkedObjective)
objective_of.register(Hinge, HingeObjective)
