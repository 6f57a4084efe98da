"""Losses for a response that is one of several classes, with an order or without.

``y`` holds each row's class, from 0, and ``eta`` has a row for each of the model's predictors, as does the score. The
loss is the deviance, -2 ln P(y). It depends only on differences between predictors, and so does its curvature:

    loss(eta + d)  is about  value - 2 * score'd + sum over pairs of  c * (d[first] - d[second])^2,   with c >= 0.

So each `Bend` acts like a model with one predictor, and is summed over the rows in the same way.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logit

from eermstat.core.data.columns import Columns, Index, Matrix, Vector
from eermstat.core.data.sample import Batch, Sample
from eermstat.core.objective.losses import Expansion, Loss


class Bend(NamedTuple):
    """The ``curvature`` in the difference of two predictors. It is zero outside ``rows``; None stands for all."""

    first: int
    second: int
    rows: Index | None
    curvature: Vector

    def of(self, z: Columns) -> Columns:
        return z if self.rows is None else z.rows(self.rows)

    @property
    def place(self) -> Any:
        return slice(None) if self.rows is None else self.rows


@dataclass(frozen=True)
class ClassLoss(Loss):
    """There are as many predictors as ``classes``. `mean` gives a row of probabilities for each class."""

    smooth = True
    shifts = False
    ordinary = False
    unit_dispersion = True
    classes: tuple[Any, ...]

    @property
    def rank(self) -> int:
        """The greatest leverage that a row can have."""
        raise NotImplementedError

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The predictors of each of the `bends`, in order."""
        count = len(self.classes)
        return [bend[:2] for bend in self.bends(np.zeros(0, dtype=np.intp), np.zeros((count, 0)))]

    def bends(self, y: Vector, eta: Matrix) -> Iterator[Bend]:
        raise NotImplementedError

    def constant_fit(self, shares: Vector, offset: float) -> Vector:
        """The predictors that give each class this probability, in a row with this offset."""
        raise NotImplementedError

    def slopes(self, eta: Matrix) -> Matrix:
        """The derivative of `mean`, by class, predictor and row."""
        raise NotImplementedError

    def fold_strata(self, sample: Sample) -> Vector:
        return np.concatenate(sample.sum(lambda batch: [batch.response.copy()]))

    def absent_classes(self, sample: Sample) -> Index:
        count = len(self.classes)
        rows = sample.sum(lambda batch: np.bincount(batch.response.astype(np.intp), minlength=count))
        return np.flatnonzero(rows == 0)

    def saturated(self, y: Vector) -> float:
        return 0.0

    def arguments(self, batch: Batch, predictor: Matrix, origin: float) -> tuple[Vector, Matrix]:
        return batch.response.astype(np.intp), self.shifted(predictor, batch.offset)

    def shifted(self, predictor: Matrix, offset: Vector | None) -> Matrix:
        """``eta``, given the predictors without the offset."""
        return predictor


@dataclass(frozen=True)
class Multinomial(ClassLoss):
    """P(class k) is proportional to exp(eta[k]). The predictors are the centred logits, whose sum is zero."""

    name = "multinomial"

    @property
    def rank(self) -> int:
        return len(self.classes) - 1

    @property
    def exchangeable_classes(self) -> int:
        return len(self.classes)

    def sources(self, features: int) -> Index:
        return np.tile(np.arange(features), self.rank)

    def weight_names(self, features: Sequence[str]) -> list[str]:
        return [f"{label}:{name}" for label in self.classes[1:] for name in features]

    def expand(self, y: Vector, eta: Matrix) -> Expansion:
        observed = y == np.arange(len(eta))[:, None]
        logits = eta - eta.max(axis=0)
        odds = np.exp(logits)
        total = odds.sum(axis=0)
        value = np.log(total) - np.einsum("ij,ij->j", logits, observed)
        return Expansion(2 * value, observed - odds / total, None)

    def bends(self, y: Vector, eta: Matrix) -> Iterator[Bend]:
        """diag(p) - pp' is the sum over pairs of classes of p[k] * p[l] * (e[k] - e[l])(e[k] - e[l])'."""
        chances = self.mean(eta)
        for first, second in combinations(range(len(eta)), 2):
            yield Bend(first, second, None, chances[first] * chances[second])

    def expression(self, y: Vector, eta: Any) -> Any:
        import cvxpy as cp

        observed = y == np.arange(len(self.classes))[:, None]
        return 2 * (cp.log_sum_exp(eta, axis=0) - cp.sum(cp.multiply(observed, eta), axis=0))

    def mean(self, eta: Matrix) -> Matrix:
        odds = np.exp(eta - eta.max(axis=0))
        return odds / odds.sum(axis=0)

    def slopes(self, eta: Matrix) -> Matrix:
        chances = self.mean(eta)
        return chances[:, None] * (np.eye(len(eta))[:, :, None] - chances)

    def constant_fit(self, shares: Vector, offset: float) -> Vector:
        return np.log(shares) - np.log(shares).mean()


@dataclass(frozen=True)
class Ordinal(ClassLoss):
    """Proportional odds: P(y <= k) = expit(eta[k + 1] - eta[0]), with the linear predictor first and then the cuts.

    With ``upper`` and ``lower`` the two cuts around a row's class, less its linear predictor,

        P(y) = expit(upper) * expit(-lower) * (1 - exp(lower - upper)).

    Each factor is log-concave, and none is a difference of probabilities, which would lose digits in the tails.
    """

    name = "ordinal"

    @property
    def rank(self) -> int:
        return 1  # the cuts are shared by whole classes, so a row can decide only its linear predictor

    def sources(self, features: int) -> Index:
        return np.append(np.arange(1, features), np.zeros(len(self.classes) - 1, dtype=int))

    def weight_names(self, features: Sequence[str]) -> list[str]:
        return [*features[1:], *(f"{lower}|{upper}" for lower, upper in pairwise(self.classes))]

    def shifted(self, predictor: Matrix, offset: Vector | None) -> Matrix:
        return predictor if offset is None else np.vstack([predictor[0] + offset, predictor[1:]])

    def expand(self, y: Vector, eta: Matrix) -> Expansion:
        lower, upper = self._bracketing_cuts(y, eta)
        rows = np.arange(len(y))
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            value = -log_expit(upper) - log_expit(-lower) - np.log(-np.expm1(lower - upper))
            apart = 1 / np.expm1(upper - lower)
        above = expit(-upper)
        below = expit(lower)
        score = np.zeros((len(eta) + 1, len(y)))
        score[y + 1, rows] = above + apart
        score[y, rows] = -below - apart
        score[0] = below - above
        return Expansion(2 * value, score[:-1], None)

    def bends(self, y: Vector, eta: Matrix) -> Iterator[Bend]:
        for cut in range(1, len(eta)):
            rows = np.flatnonzero((y == cut - 1) | (y == cut))
            distance = eta[cut, rows] - eta[0, rows]
            yield Bend(cut, 0, rows, expit(distance) * expit(-distance))
        for cut in range(1, len(eta) - 1):
            rows = np.flatnonzero(y == cut)
            yield Bend(cut + 1, cut, rows, (2 * np.sinh((eta[cut + 1, rows] - eta[cut, rows]) / 2)) ** -2.0)

    def expression(self, y: Vector, eta: Any) -> Any:
        import cvxpy as cp

        last = len(self.classes) - 1
        rows = np.arange(len(y))
        lower = eta[np.maximum(y, 1), rows] - eta[0]
        upper = eta[np.minimum(y + 1, last), rows] - eta[0]
        value = cp.multiply(y < last, cp.logistic(-upper)) + cp.multiply(y > 0, cp.logistic(lower))
        for cut in range(1, last):
            value -= (y == cut) * cp.log(1 - cp.exp(eta[cut, 0] - eta[cut + 1, 0]))
        return 2 * value

    def mean(self, eta: Matrix) -> Matrix:
        edges = self._edges(eta)
        lower = edges[:-1]
        upper = edges[1:]
        return expit(upper) * expit(-lower) * -np.expm1(lower - upper)

    def slopes(self, eta: Matrix) -> Matrix:
        edges = self._edges(eta)
        cuts = np.arange(1, len(eta))
        density = expit(edges) * expit(-edges)
        slopes = np.zeros((len(eta), *eta.shape))
        slopes[:, 0] = density[:-1] - density[1:]
        slopes[cuts - 1, cuts] = density[cuts]
        slopes[cuts, cuts] = -density[cuts]
        return slopes

    def constant_fit(self, shares: Vector, offset: float) -> Vector:
        return np.append(0.0, logit(np.cumsum(shares)[:-1]) + offset)

    @staticmethod
    def _edges(eta: Matrix) -> Matrix:
        """The cuts less the linear predictor, between -inf and inf."""
        end = np.full(eta.shape[1], np.inf)
        return np.vstack([-end, eta[1:] - eta[0], end])

    def _bracketing_cuts(self, y: Vector, eta: Matrix) -> tuple[Vector, Vector]:
        edges = self._edges(eta)
        rows = np.arange(len(y))
        return edges[y, rows], edges[y + 1, rows]
