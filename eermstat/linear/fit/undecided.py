"""The directions in which a fit's coefficients could move without changing the fit to any training row.

Columns that others reproduce get no weight, as in R. That is one choice among many that fit alike, and which one
depends on the order of terms and the names of levels. A figure is *estimable* if it is the same for all of them.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.geometry.span import Span
from eermstat.core.objective.risks import Objective
from eermstat.core.solve.estimate import NO_PART, Estimate
from eermstat.formula import Design
from eermstat.linear.responses.outcome import Outcome

NOT_ESTIMABLE = (
    "the data cannot tell it from other terms, as when a factor is nested in another or a cell is empty"
)
# A figure that moves along any of many directions moves along a random mix of them too. So a few mixes are kept.
MIXES = 2
CLEAR_OF_ROUNDING = 100  # a move must be this many times what rounding in the columns can make


class Undecided(NamedTuple):
    """Each set of directions has a column for each.

    Attributes
    ----------
    rows : ndarray
        On plain rows. They change no training row's prediction.
    changes : ndarray
        Likewise, but they change the predictions of a stratum's rows all alike, which Cox's model does not see. Only
        a change in the inputs is tested against them.
    scales : ndarray
        A typical size of each column of plain rows.
    weights : ndarray
        Both kinds, on the weights: one for each aliased column.
    partly : ndarray
        Which of those belong to a term that has other columns left.
    weight_scales : ndarray
    """

    rows: Matrix
    changes: Matrix
    scales: Vector
    weights: Matrix
    partly: Vector
    weight_scales: Vector

    @classmethod
    def of(cls, outcome: Outcome, objective: Objective, listed: Vector) -> "Undecided | None":
        """None if every figure is estimable. ``listed`` says which of the objective's weights users see."""
        projection = objective.sample.projection
        of_levels = projection.null_vectors(MIXES)
        if not objective.geometry.aliased.any() and of_levels is None:
            return None
        geometry = getattr(objective.geometry, "single", objective.geometry)
        span = geometry.features
        width = len(geometry.layout.centre)
        squares = projection.plain_squares(np.einsum("ij,ij->j", geometry.factor, geometry.factor))
        scales = np.sqrt(np.where(squares > 0, squares, np.square(outcome.design.centre)))
        scales[scales == 0] = 1.0
        own = scales[span.columns]

        aliased = np.flatnonzero(geometry.aliased)
        null = _normalised(span, span.null_vectors(aliased), own)
        rows = np.nan_to_num(projection.moves(span.in_design(_mixed(null), width)))
        if of_levels is not None:
            rows[width:] += of_levels

        sources = outcome.loss.sources(len(own))
        flat_at = np.setdiff1d(sources[objective.geometry.aliased], aliased)
        flat = np.zeros((len(own), 0))
        if len(flat_at):  # one direction for each such column, as for the aliased ones
            flat = objective.unidentified[span.columns] * (span.columns > 0)[:, None]
            flat = _normalised(span, flat @ np.linalg.pinv(flat[flat_at]), own)
        changes = projection.moves(span.in_design(_mixed(flat), width))

        partly = _of_partial_terms(outcome.design, span.columns[np.append(aliased, flat_at)])
        weights = outcome.weight_directions(span.in_user_units(np.hstack([null, flat])))
        partly = np.tile(partly, weights.shape[1] // max(len(partly), 1))
        scales = np.pad(scales, (0, len(rows) - width), constant_values=1.0)
        return cls(rows, np.nan_to_num(changes), scales, weights[listed], partly, own[sources][listed])

    def on_rows(self, estimate: Estimate, changes: bool = False) -> Estimate:
        """An ``estimate`` on plain rows, with the directions of ``rows``, or of ``changes``, in each of its outputs."""
        outputs = np.eye(estimate.values.shape[1])
        directions = np.einsum("cd,op->copd", self.changes if changes else self.rows, outputs)
        directions = directions.reshape(*estimate.values.shape, -1)
        return replace(estimate, undecided=directions, scales=self.scales[:, None])

    def on_weights(self, params: Vector, reduced: bool) -> Estimate:
        """If ``reduced``, a term that earlier ones reproduce in whole counts as left out of the formula."""
        directions = self.weights[:, self.partly] if reduced else self.weights
        return Estimate.of(params, undecided=directions, scales=self.weight_scales)


def _normalised(span: Span, directions: Matrix, scales: Vector) -> Matrix:
    """Of unit length in columns of unit size; or shorter, where rounding in the columns is near the tolerance."""
    lengths = np.linalg.norm(directions * scales[:, None], axis=0)
    return directions / (lengths + CLEAR_OF_ROUNDING * span.noise(directions) / NO_PART)


def _mixed(directions: Matrix) -> Matrix:
    return directions @ np.random.default_rng(0).normal(size=(directions.shape[1], MIXES))


def _of_partial_terms(design: Design, aliased: Index) -> Vector:
    """Which of these columns belong to a term that has other columns left."""
    features = design.features
    partial = np.zeros(len(aliased), dtype=bool)
    for positions in features.terms.values():
        columns = features.columns[positions]
        if not np.isin(columns, aliased).all():
            partial |= np.isin(aliased, columns)
    return partial
