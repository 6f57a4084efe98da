"""Losses. Each is a function of the response ``y`` and the linear predictor ``eta``, row by row.

To add one, define `Loss.expand` and `Loss.expression`, or else `KinkedLoss.kink`, and list it in `LOSSES`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.data.sample import Batch, Sample

TINY = 1e-300  # stands in for a variance that has underflowed to zero


class Expansion(NamedTuple):
    """loss(eta + d) is about value - 2 * score * d + curvature * d^2. For squared loss, score is the residual."""

    value: Vector
    score: Any
    curvature: Any


@dataclass(frozen=True)
class Loss:
    """A convex loss. Its fields are its parameters."""

    name: ClassVar[str]
    smooth: ClassVar[bool] = False  # whether `expand` is defined
    shifts: ClassVar[bool] = True  # whether it depends on y - eta alone
    ordinary: ClassVar[bool] = True  # whether a row has one predictor, and a loss that no other row affects
    classifies: ClassVar[bool] = False
    unit_dispersion: ClassVar[bool] = False  # whether the mean alone fixes the variance
    lowest: ClassVar[float] = -np.inf  # below it, eta gives no mean
    # The kinds of standard error that it can have. The first is the default.
    cov_types: ClassVar[tuple[str, ...]] = ("HC3", "CR3", "HAC", "HC1", "nonrobust", "cluster", "bootstrap")
    requirement: ClassVar[str] = ""  # what `allows` asks of the response

    @property
    def is_deviance(self) -> bool:
        """Whether it is that of a family, or of Cox's model."""
        return self.smooth and not self.shifts

    def value(self, y: Vector, eta: Vector) -> Vector:
        return self.expand(y, eta).value

    def expand(self, y: Vector, eta: Vector) -> Expansion:
        raise NotImplementedError

    def expression(self, y: Vector, eta: Any) -> Any:
        """`value`, as a cvxpy expression."""
        raise NotImplementedError

    def sources(self, features: int) -> Index:
        """For each of the model's weights, the position of its feature. The intercept, if there is one, is first."""
        return np.arange(features)

    def weight_names(self, features: Sequence[str]) -> list[str]:
        return [features[at] for at in self.sources(len(features))]

    def saturated(self, y: Vector) -> Any:
        """Each row's log-likelihood where its deviance is zero; NaN where none is defined."""
        return np.nan

    def common_move(self, train: Sample, directions: Matrix) -> Any:
        """The part of each direction's move of the linear predictor that all rows can share at no cost."""
        return 0.0

    def fold_strata(self, sample: Sample) -> Vector | None:
        """A label for each row, if every fold's fit needs some rows of each label: the class, or the event."""
        return None

    @property
    def exchangeable_classes(self) -> int:
        """The number of classes, if each has slopes of its own that are printed against a reference; else 0."""
        return 0

    def absent_classes(self, sample: Sample) -> Index:
        """Of a response with several classes, those that no row of the sample has."""
        return np.zeros(0, dtype=int)

    def allows(self, y: Vector) -> Vector:
        return np.ones(len(y), dtype=bool)

    @property
    def takes_exposure(self) -> bool:
        """Whether exp(eta) is a mean or a hazard, which grows in proportion to the exposure."""
        return False

    @property
    def fits_level_by_level(self) -> bool:
        """Whether a known factor's effects can be found level by level, which needs smooth, unbounded rows."""
        return False

    def mean(self, eta: Vector) -> Vector:
        """The prediction on the response's scale."""
        return eta

    def link(self, mean: float) -> float:
        """The inverse of `mean`."""
        return mean

    def slope(self, eta: Vector) -> Vector:
        """The size of the derivative of `mean`."""
        return np.ones(len(eta))

    def variance(self, eta: Vector) -> Vector:
        """The variance of a response, up to the dispersion."""
        return np.ones(len(eta))

    def information(self, eta: Vector) -> Vector:
        """The expected curvature: slope^2 / variance."""
        return self.slope(eta) ** 2 / np.maximum(self.variance(eta), TINY)

    def arguments(self, batch: Batch, predictor: Vector, origin: float) -> tuple[Vector, Vector]:
        """``y`` and ``eta`` for some rows, given the linear predictor less its origin and offset."""
        y = batch.response
        offset = batch.offset
        if self.shifts:
            return (y if offset is None else y - offset) - origin, predictor
        return y, predictor if offset is None else predictor + offset

    def row_losses(self, batch: Batch, origin: float, predictors: Matrix) -> Matrix:
        """By fit and row. The last axis of the coefficients ``predictors`` runs over the fits."""
        with np.errstate(all="ignore"):
            return np.array(
                [self.value(*self.arguments(batch, eta, origin)) for eta in batch.z.dot(predictors)]
            )

    def fold_losses(
        self, sample: Sample, origin: float, predictors: Matrix, trained_on: Sample
    ) -> Callable[[Batch], Matrix]:
        """The `row_losses` of a fold's batches, whose mean is its `risks`."""
        return partial(self.row_losses, origin=origin, predictors=predictors)

    def risks(
        self, sample: Sample, origin: float, predictors: Matrix, trained_on: Sample | None = None
    ) -> Vector:
        """Each fit's mean of `row_losses`. For a fold, ``trained_on`` is the other rows."""

        def read(batch: Batch) -> Vector:
            return self.row_losses(batch, origin, predictors) @ batch.weigh(np.ones(len(batch)))

        return sample.sum(read) / sample.weight


@dataclass(frozen=True)
class Squared(Loss):
    name = "squared"
    smooth = True

    @property
    def fits_level_by_level(self) -> bool:
        return True

    def expand(self, y: Vector, eta: Vector) -> Expansion:
        residual = y - eta
        return Expansion(residual * residual, residual, 1.0)


@dataclass(frozen=True)
class Huber(Loss):
    """r^2 where |r| <= delta, and 2 * delta * |r| - delta^2 beyond, with r = y - eta."""

    name = "huber"
    smooth = True
    delta: float

    def expand(self, y: Vector, eta: Vector) -> Expansion:
        residual = y - eta
        clipped = np.clip(residual, -self.delta, self.delta)
        return Expansion(clipped * (2 * residual - clipped), clipped, 1.0 * (clipped == residual))

    def expression(self, y: Vector, eta: Any) -> Any:
        import cvxpy as cp

        return self.delta**2 * cp.huber((y - eta) / self.delta, 1)


@dataclass(frozen=True)
class KinkedLoss(Loss):
    """Two straight lines that meet at zero: max(below * r, above * r), where r is the kink's place less eta."""

    cov_types: ClassVar[tuple[str, ...]] = ("kernel", "HC1", "cluster", "CR3", "HAC", "bootstrap")

    def kink(self, y: Vector) -> tuple[Vector, Any, Any]:
        """Its place, and the slopes below and above."""
        raise NotImplementedError

    @property
    def level(self) -> float:
        """The share of the rows that a fit leaves below the kink, which sets the width of a kernel there."""
        return 0.5

    def value(self, y: Vector, eta: Vector) -> Vector:
        place, below, above = self.kink(y)
        residual = place - eta
        return np.maximum(below * residual, above * residual)

    def expression(self, y: Vector, eta: Any) -> Any:
        import cvxpy as cp

        place, below, above = self.kink(y)
        return cp.multiply((above - below) / 2, cp.abs(place - eta)) + cp.multiply(
            (above + below) / 2, place - eta
        )


@dataclass(frozen=True)
class Absolute(KinkedLoss):
    name = "absolute"

    def kink(self, y: Vector) -> tuple[Vector, Any, Any]:
        return y, -1.0, 1.0


@dataclass(frozen=True)
class Quantile(KinkedLoss):
    """The pinball loss max(q * r, (q - 1) * r), with r = y - eta."""

    name = "quantile"
    quantile: float = 0.5

    def kink(self, y: Vector) -> tuple[Vector, Any, Any]:
        return y, self.quantile - 1, self.quantile

    @property
    def level(self) -> float:
        return self.quantile


@dataclass(frozen=True)
class Hinge(KinkedLoss):
    """max(0, 1 - s * eta), with s = 2y - 1. It predicts class 1 where ``eta`` is positive."""

    name = "hinge"
    cov_types = ("bootstrap",)
    shifts = False
    classifies = True
    requirement = "0 or 1 (or a boolean, or text with two levels)"

    def kink(self, y: Vector) -> tuple[Vector, Any, Any]:
        return 2 * y - 1, y - 1, y

    def allows(self, y: Vector) -> Vector:
        return (y == 0) | (y == 1)

    def mean(self, eta: Vector) -> Vector:
        return np.heaviside(eta, 0.0)


LOSSES: dict[str, type[Loss]] = {loss.name: loss for loss in (Squared, Huber, Absolute, Quantile, Hinge)}
