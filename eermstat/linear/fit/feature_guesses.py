"""Each feature's regression on a user's signal: what they would guess its value to be."""

import numpy as np

from eermstat.core.data.columns import Index
from eermstat.core.data.projection import Projection
from eermstat.core.geometry.canonical import Geometry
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
