"""Held-out rows of a level that the training rows lack.

Its weight is then aliased, and counting it as 0 would give those rows the effect of whichever level is the reference.
Of all the weights that fit the training rows alike, a fold takes those that predict the training mean for such a
level as a whole. That does not depend on how levels are labelled, and it leaves the slopes to be judged within them.
"""

import numpy as np

from eermstat.core.data.columns import Matrix
from eermstat.core.data.moments import Moments
from eermstat.core.geometry.canonical import Geometry
from eermstat.core.geometry.span import IN_SPAN, Span


def lost_directions(whole: Geometry, trained: Geometry) -> list[Matrix]:
    """For the features, and then each signal: coefficients on Z that only rows outside the training ones feel."""
    whole, trained = (getattr(each, "single", each) for each in (whole, trained))
    lost = [np.flatnonzero(trained.aliased & ~whole.aliased)]
    lost += [np.setdiff1d(a.span.kept, b.span.kept) for a, b in zip(whole.signals, trained.signals)]
    spans = [trained.features, *(user.span for user in trained.signals)]
    sizes = [whole.features.spread, *(user.span.spread for user in whole.signals)]
    width = len(whole.layout.centre)
    return [_null_vectors(span, at, width) / size[at] for span, at, size in zip(spans, lost, sizes)]


def at_training_mean(
    train: Moments, test: Moments, lost: list[Matrix], predictors: Matrix, guesses: list[Matrix]
) -> tuple[Matrix, list[Matrix]]:
    """The predictors and guesses, moved along the ``lost`` directions as near to that mean as they can be."""
    ones = train.factor[:, 0]
    mean = np.tensordot(ones @ train.factor / (ones @ ones), predictors, 1)
    parts = zip([predictors, *guesses], lost, [test, *test.seen_by(len(guesses))])
    predictors, *guesses = (_moved(coefs, mean, null, rows) for coefs, null, rows in parts)
    return predictors, guesses


def _null_vectors(span: Span, aliased: Matrix, width: int) -> Matrix:
    """Each aliased column less its regression on the others."""
    null = -span.coefs @ (span.basis.T @ span.vectors[:, aliased])
    null[aliased, np.arange(len(aliased))] = 1.0
    return span.in_design(null, width)


def _moved(coefs: Matrix, mean: Matrix, null: Matrix, rows: Moments) -> Matrix:
    if not null.size or not rows.count:
        return coefs
    gaps = np.tensordot(rows.factor, coefs, 1) - np.multiply.outer(rows.factor[:, 0], mean)
    left, singular, right = np.linalg.svd(rows.factor @ null, full_matrices=False)
    felt = singular > IN_SPAN
    return coefs - np.tensordot(null @ (right[felt].T / singular[felt]) @ left[:, felt].T, gaps, 1)
