"""Held-out rows of a level that the training rows lack.

A held-out row never has a say in its own level's effect. That effect is undecided, and counting it as 0 would give
those rows the effect of whichever level is the reference. Of all the weights that fit the training rows alike, a fold
takes those that predict the training mean for such a level as a whole. That does not depend on how levels are
labelled, and it leaves the slopes to be judged within them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from eermstat.core.data.columns import Columns, Index, Matrix, Vector
from eermstat.core.data.moments import Moments
from eermstat.core.data.projection import Projection
from eermstat.core.data.sample import Batch, Sample, Sums
from eermstat.core.geometry.canonical import Geometry
from eermstat.core.geometry.span import IN_SPAN

RIDGE = 1e-10  # of each direction's own weight: it settles the directions that move the test rows alike


@dataclass(frozen=True)
class Unseen:
    """What a fold's training rows leave undecided: for the features, and then for each user's signal.

    Attributes
    ----------
    directions : list of ndarray
        Coefficients on plain rows that only other rows feel.
    levels : list of ndarray
        The places of the levels that a projection found no rows for. Each is such a direction by itself.
    moments_of : function or None
        Gives a batch's moments. It is None if plain rows have more columns than the moments have.
    """

    directions: list[Matrix]
    levels: list[Index]
    moments_of: Callable[[Batch], Moments] | None

    @classmethod
    def of(
        cls,
        whole: Geometry,
        trained: Geometry,
        projection: Projection,
        moments_of: Callable[[Batch], Moments],
    ) -> "Unseen":
        features, *signals = _lost_directions(whole, trained)
        directions = [np.nan_to_num(projection.moves(features))]
        directions += [projection.surprises(user, each) for user, each in enumerate(signals)]
        levels = [projection.unseen(user) for user in (None, *range(len(signals)))]
        return cls(directions, levels, None if projection.depends_on_rows else moments_of)

    @property
    def exists(self) -> bool:
        return any(each.size for each in (*self.directions, *self.levels))

    def at_training_mean(
        self, train: Any, test: Any, predictors: Matrix, guesses: list[Matrix]
    ) -> tuple[Matrix, list[Matrix]]:
        """The predictors and guesses, moved along the undecided directions as near to that mean as they can be.

        ``train`` and ``test`` are samples of plain rows, or their moments.
        """
        if not self.exists:
            return predictors, guesses
        parts = [np.nan_to_num(each) for each in (predictors, *guesses)]
        mean = np.tensordot(_column_means(train), parts[0], 1)
        if self.moments_of is None:
            users = (None, *range(len(guesses)))
            moved = [
                _moved_on_rows(test, mean, *each) for each in zip(users, parts, self.directions, self.levels)
            ]
        else:
            test = test if isinstance(test, Moments) else test.sum(self.moments_of)
            seen = [test, *test.seen_by(len(guesses))]
            moved = [_moved(rows, mean, *each) for rows, *each in zip(seen, parts, self.directions)]
        return moved[0], moved[1:]


def _lost_directions(whole: Geometry, trained: Geometry) -> list[Matrix]:
    """For the features, and then each signal: the null vectors of the columns that only the fold has aliased."""
    whole, trained = (getattr(each, "single", each) for each in (whole, trained))
    width = len(whole.layout.centre)
    lost = np.flatnonzero(trained.aliased & ~whole.aliased)
    found = [
        trained.features.in_design(trained.features.null_vectors(lost), width) / whole.features.spread[lost]
    ]
    for user, span in zip(whole.signals, (each.span for each in trained.signals)):
        # A fold may show other inputs, so its signal's columns are matched by their place in Z.
        always = np.delete(user.span.columns, user.span.kept)
        lost = np.setdiff1d(np.flatnonzero(~np.isin(span.columns, always)), span.kept)
        sizes = np.linalg.norm(user.factor[:, span.columns[lost]], axis=0)
        found.append(span.in_design(span.null_vectors(lost), width) / np.where(sizes > 0, sizes, 1.0))
    return found


def _column_means(rows: Sample | Moments) -> Vector:
    if isinstance(rows, Moments):
        sums = rows.factor[:, 0] @ rows.factor
    else:
        sums = rows.sum(lambda batch: batch.z.sums(batch.weigh(np.ones(len(batch)) * batch.units())))
    return sums / sums[0]


def _moved(rows: Moments, mean: Matrix, coefs: Matrix, directions: Matrix) -> Matrix:
    """The least-squares step from ``coefs`` towards predicting the ``mean``."""
    if not directions.size or not rows.count:
        return coefs
    gaps = np.tensordot(rows.factor, coefs, 1) - np.multiply.outer(rows.factor[:, 0], mean)
    left, singular, right = np.linalg.svd(rows.factor @ directions, full_matrices=False)
    felt = singular > IN_SPAN
    return coefs - np.tensordot(directions @ (right[felt].T / singular[felt]) @ left[:, felt].T, gaps, 1)


def _moved_on_rows(
    rows: Sample, mean: Matrix, user: int | None, coefs: Matrix, directions: Matrix, levels: Index
) -> Matrix:
    """`_moved`, by sparse normal equations, since the ``levels`` may be very many."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    if not directions.size and not levels.size:
        return coefs
    flat = coefs.reshape(len(coefs), -1)

    def read(batch: Batch) -> Sums:
        seen = batch if user is None else batch.seen_by(user)
        x = sparse.hstack([sparse.csr_array(seen.z.dot(directions).T), _dummies(seen.z)[:, levels]], "csr")
        weighted = x.T * seen.weigh(np.ones(len(seen)) * seen.units())
        return Sums((weighted @ x, weighted @ (seen.z.dot(flat).T - mean.ravel())))

    gram, gaps = rows.sum(read)
    ridge = RIDGE * gram.diagonal() + (gram.diagonal() <= IN_SPAN**2 * rows.weight)
    steps = splu(sparse.csc_array(gram + sparse.diags_array(ridge))).solve(gaps)
    moved = flat - directions @ steps[: directions.shape[1]]
    moved[levels] -= steps[directions.shape[1] :]
    return moved.reshape(coefs.shape)


def _dummies(z: Columns) -> Any:
    """The rows as a sparse matrix, with zeros in place of the dense columns."""
    from scipy import sparse

    count = z.dense.shape[1]
    columns = np.array([place.start + part.codes for place, part in z.placed()], dtype=int).T.ravel()
    starts = len(z.indicators) * np.arange(count + 1)
    return sparse.csr_array((np.ones(len(columns)), columns, starts), (count, z.width))
