"""Each feature's regression on a user's signal: what they would guess its value to be."""

from typing import Any

import numpy as np

from eermstat.core.data.batch import Batch
from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.data.projection import Projection
from eermstat.core.geometry.canonical import Geometry
from eermstat.formula import Design, Rows, derived
from eermstat.linear.fit.record import FeatureGuesses


def feature_guesses(geometry: Geometry, projection: Projection, features: Index, at: int) -> FeatureGuesses:
    """Of the columns ``features`` of Z, for the user at position ``at``."""
    layout = geometry.layout
    user = geometry.signals[at]
    span = user.span
    width = len(layout.centre)
    # Centring changes no residual if the signal has a constant, and saves digits.
    centre = 0 * layout.centre[features] if span.holds(user.constant) else layout.centre[features]
    products = span.basis.T @ user.factor
    alpha = span.coefs @ (products[:, features] + np.outer(products[:, 0], centre))
    columns = np.union1d([0], span.columns)
    coefs = np.zeros((len(columns), len(features)))
    coefs[np.searchsorted(columns, span.columns)] = alpha
    coefs[0] += (0.0 if span.has_intercept else span.centre @ alpha) - centre
    if len(projection.surprises(at, np.zeros(width))) == width:
        return FeatureGuesses(columns, coefs)
    residuals = np.eye(width)[:, features]
    residuals[columns] -= coefs
    levels = -projection.surprises(at, residuals)[width:]
    return FeatureGuesses(np.append(columns, width + np.arange(len(levels))), np.vstack([coefs, levels]))


def addend_guesses(design: Design, rows: Rows) -> FeatureGuesses:
    """For a consulting model, whose features are sums over the inputs: the regression of each `derived.addends`."""
    known: Any = design.known.columns if design.known else []
    columns = np.unique([0, *design.signals[0].columns, *known]).astype(int)
    signal, weights = signal_rows(rows, columns)
    addends = np.hstack(list(derived.addends(design, rows).values()))
    root = np.sqrt(weights)[:, None]
    scales = np.linalg.norm(signal, axis=0).clip(np.finfo(float).tiny)
    return FeatureGuesses(
        columns, np.linalg.lstsq(root * signal / scales, root * addends)[0] / scales[:, None]
    )


def signal_rows(rows: Rows, columns: Index) -> tuple[Matrix, Vector]:
    """These columns of Z in every row, and the rows' weights."""

    def read(block: Any) -> list[Matrix]:
        batch = Batch.of(block)
        weights = batch.weigh(np.ones(len(batch)) * batch.units())
        return [np.vstack([weights, batch.z.dot(np.eye(batch.z.width)[:, columns])]).T]

    found = np.vstack(rows.reduce(read))
    return found[:, 1:], found[:, 0]
