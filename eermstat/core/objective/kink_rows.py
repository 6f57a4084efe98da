"""A kinked risk on a few rows that are held in memory, and the way to make a large sample that small.

Far from its kink a row's loss is linear. So the rows on each side can be merged into one, whose residual is their mean
(Portnoy and Koenker's preprocessing). The merged risk is nowhere above the true one, and equals it wherever no merged
row has crossed its kink. If they are equal at its optimum, that is the true optimum.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.quantiles import quantile
from eermstat.core.data.sample import Batch, Sums
from eermstat.core.objective.quadratic import Units
from eermstat.core.objective.risks import Objective
from eermstat.core.objective.robust import KinkedObjective

SAME = 1e-13  # relative: the rounding between equal rows
# A smaller share of a few rows is too few to count, so its reach is scaled down from this one's.
LEAST_COUNTED = 0.03


@dataclass(frozen=True)
class KinkRows:
    """The sum of max(below * r, above * r) over the columns of ``x``, with r = place - v @ x."""

    x: Matrix
    place: Vector
    below: Vector
    above: Vector

    def __call__(self, v: Vector) -> float:
        residual = self.place - v @ self.x
        return float(np.maximum(self.below * residual, self.above * residual).sum())

    def __add__(self, other: "KinkRows") -> "KinkRows":
        return KinkRows(
            *(np.concatenate(pair, axis=-1) for pair in zip(vars(self).values(), vars(other).values()))
        )

    def scaled(self, units: Units) -> "KinkRows":
        """For v in units of a typical predictor, and the risk in units of a typical one."""
        return KinkRows(
            self.x, self.place / units.predictor, self.below / units.gradient, self.above / units.gradient
        )

    def expression(self, v: Any) -> Any:
        """The same, for a cvxpy expression."""
        import cvxpy as cp

        residual = self.place - self.x.T @ v
        return (self.above - self.below) / 2 @ cp.abs(residual) + (self.above + self.below) / 2 @ residual

    def distinct(self) -> "KinkRows":
        """With rows that are the same merged, as most are when both features and response are discrete."""
        key = self.place + np.random.default_rng(0).random(len(self.x)) @ self.x
        _, first, which = np.unique(key, return_index=True, return_inverse=True)
        if len(first) == len(key) or not np.allclose(self.x[:, first[which]], self.x, SAME, SAME):
            return self
        slopes = (np.bincount(which, each) for each in (self.below, self.above))
        return KinkRows(self.x[:, first], self.place[first], *slopes)


def rows_near(objective: KinkedObjective, v: Vector, share: float = 1.0) -> KinkRows:
    """About this share of the rows, those nearest the kink at v; and one for each side, made of all the others.

    A row's distance is its residual over the length of its features: the least change in v that takes it across.
    """
    loss = objective.loss
    predictor = objective.geometry.predictor
    weight = objective.sample.weight
    rows = Objective.rows_at(objective, v)

    def residuals(batch: Batch) -> tuple[Vector, Vector, Vector]:
        y, eta = rows.arguments(batch)
        place, below, above = loss.kink(y)
        weights = batch.weigh(np.full(len(batch), 1 / weight))
        return place - eta, below * weights, above * weights

    def distances(batch: Batch, residual: Vector) -> Vector:
        return np.abs(residual) / np.sqrt(batch.z.lengths(predictor) + np.finfo(float).tiny)

    reach = np.inf
    if share < 1:
        few = objective.few.sample.sum(lambda batch: [distances(batch, residuals(batch)[0])])
        counted = max(share, LEAST_COUNTED)
        few = np.concatenate(few)
        off = few[few > few.mean() * np.finfo(float).eps * len(few)]
        reach = quantile(off, counted) * share / counted if len(off) else np.inf

    def read(batch: Batch) -> Sums:
        residual, below, above = residuals(batch)
        is_near = np.full(len(batch), True) if reach == np.inf else distances(batch, residual) <= reach
        near = np.flatnonzero(is_near)
        x = batch.z.rows(near).dot(predictor)
        kept = KinkRows(x, residual[near] + v @ x, below[near], above[near])
        sides = [below * (~is_near & (residual <= 0)), above * (~is_near & (residual > 0))]
        totals = [[*batch.z.sums(slope), slope @ residual, slope.sum()] for slope in sides]
        return Sums(([kept.distinct()], np.array(totals)))

    parts, sides = objective.sample.sum(read)
    sides = sides[sides[:, -1] != 0]
    slopes = sides[:, -1]
    x = (sides[:, :-2] @ predictor).T / sides[:, -1]
    merged = KinkRows(x, sides[:, -2] / slopes + v @ x, np.minimum(slopes, 0), np.maximum(slopes, 0))
    near = KinkRows(
        *(np.concatenate(each, axis=-1) for each in zip(*(vars(part).values() for part in parts)))
    )
    return (near.distinct() if len(parts) > 1 else near) + merged
