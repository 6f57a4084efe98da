"""`Scorer`: the risk and the conditional variance of fits on rows that they were not fitted to.

``evaluate``, ``cv`` and ``compare`` all score through it: row by row, summed over a sample, or from its moments.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.moments import Moments
from eermstat.core.data.sample import Batch, Sample, Sums
from eermstat.core.objective.losses import Loss
from eermstat.core.objective.plain_rows import surprises_of
from eermstat.core.path.separated import CONTRADICTED, contradicted
from eermstat.core.solve.separation import stays


class SurpriseSums(NamedTuple):
    """For each user, over the rows that they rated: a mean square for each fit, those rows' weight, and their count."""

    cond_var: Matrix
    weight: Vector
    cases: Vector


@dataclass(frozen=True)
class Scorer:
    """Some fits, as coefficients on plain rows. The last axis of every array runs over the fits.

    Attributes
    ----------
    coefs : ndarray
        Of the linear predictor, less ``origin`` and any offset.
    surprises : list of ndarray
        For each user, the coefficients of the prediction less their guess.
    settled : ndarray
        ``coefs`` without the arbitrary part of any infinite weights. The surprises are those of this predictor.
    farther : ndarray or None
        ``coefs`` with twice that part, if there is one.
    set_aside : ndarray or None
        The `moves_of_rows` whose predictions are infinite, if those rows have no say in a conditional variance.
    """

    loss: Loss
    origin: float
    coefs: Matrix
    surprises: Sequence[Matrix]
    settled: Matrix
    farther: Matrix | None = None
    set_aside: Matrix | None = None

    @classmethod
    def of(cls, loss: Loss, origin: float, coefs: Matrix, guesses: list[Matrix]) -> "Scorer":
        """From each user's ``guesses``, which are coefficients too."""
        return cls(loss, origin, coefs, surprises_of(coefs, guesses), coefs)

    def losses(self, batch: Batch) -> Matrix:
        """By fit and row."""
        return self.loss.row_losses(batch, self.origin, self.coefs)

    def counts(self, batch: Batch, user: int) -> Vector:
        """Which rows count in a user's conditional variance."""
        rated = batch.is_rated(user)
        return rated if self.set_aside is None else rated & stays(self.set_aside, batch)

    def is_finite(self, batch: Batch) -> Vector:
        """Which rows no fit predicts with certainty. It needs `farther`."""
        assert self.farther is not None
        return stays(self.farther - self.coefs, batch)

    def agrees(self, batch: Batch) -> Vector:
        """Which rows have a response that no fit holds to be impossible. It needs `farther`."""
        assert self.farther is not None
        with np.errstate(invalid="ignore"):
            rise = self.loss.row_losses(batch, self.origin, self.farther) - self.losses(batch)
            return np.all(rise < CONTRADICTED, axis=0)

    def surprise(self, batch: Batch, user: int) -> Matrix:
        """The prediction less the user's guess, by fit, output and row. It is 0 in rows that do not count."""
        found = batch.columns_of(user).dot(self.surprises[user])
        found = found if found.ndim == 3 else found[:, None]
        return np.where(self.counts(batch, user), found, 0.0)

    def risk(self, sample: Sample, trained_on: Sample | None = None) -> Vector:
        """Each fit's risk; inf if a row contradicts a prediction of which it is certain."""
        risks = self.loss.risks(sample, self.origin, self.coefs, trained_on)
        if self.farther is not None:
            farther = self.loss.risks(sample, self.origin, self.farther, trained_on)
            risks[contradicted(risks, farther, sample)] = np.inf
        return risks

    def cond_var(self, sample: Sample) -> SurpriseSums:
        users = range(len(self.surprises))

        def read(batch: Batch) -> Sums:
            weights = batch.weigh(np.ones(len(batch)) * batch.units())
            cases = np.ones(len(batch), int) if batch.frequencies is None else batch.frequencies.astype(int)
            squares = [np.square(self.surprise(batch, user)).sum(axis=1) @ weights for user in users]
            rated = np.array([self.counts(batch, user) for user in users])
            return Sums((np.array(squares), rated @ weights, rated @ cases))

        squares, weight, cases = sample.sum(read)
        return SurpriseSums(squares / np.where(weight > 0, weight, np.nan)[:, None], weight, cases)

    def from_moments(self, moments: Moments, target: Vector) -> tuple[Vector, SurpriseSums]:
        """`risk` and `cond_var` under squared loss. ``target`` picks the response, less the origin and offset."""
        risks = np.square(moments.factor @ (target[:, None] - self.settled)).sum(axis=0)
        seen = moments.seen_by(len(self.surprises))
        cond_var = [
            np.square(rows.factor @ coefs).sum(axis=0) if rows.count else np.full(len(risks), np.nan)
            for rows, coefs in zip(seen, self.surprises)
        ]
        weights = np.array([rows.weight for rows in seen])
        return risks, SurpriseSums(np.array(cond_var), weights, np.array([rows.count for rows in seen]))


def pooled(parts: Sequence[SurpriseSums]) -> Matrix:
    """The mean squares over the rated rows of all the parts, of which some may have none."""
    cond_var, weight, _ = (np.array(each) for each in zip(*parts))
    weight = weight[..., None]
    with np.errstate(invalid="ignore"):
        return np.sum(cond_var * weight, axis=0, where=weight > 0) / weight.sum(axis=0)
