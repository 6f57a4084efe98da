"""How one user sees the rows.

The risk is a mean over all rows, and a user's conditional variance a mean over those that they rated. Both are
written as sums over all rows, divided by the sample's weight: in a user's, each row carries an *emphasis*, which is 0
if they did not rate it, and otherwise 1 over the share that they did rate. An exposure multiplies it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from eermstat.core.data.columns import Columns, Matrix, Vector, stack
from eermstat.core.data.sample import Batch, Sample, Sums


@dataclass(frozen=True)
class View:
    """The view of the ``user`` at this position, who rated that ``share`` of the weight.

    With no ``user`` it is the ordinary view, of every row as the risk has it.
    """

    user: int | None = None
    share: float = 1.0

    @property
    def is_ordinary(self) -> bool:
        return self.user is None

    def emphasis(self, batch: Batch) -> Any:
        """A vector; or the number 1."""
        if self.user is None:
            return 1.0
        rated = batch.rated_by(self.user)
        return batch.units() if rated is None else rated * (batch.units() / self.share)

    def __call__(self, batch: Batch) -> Columns:
        """The columns of Z, with each row times the square root of its emphasis."""
        z, emphasis = self._columns(batch), self.emphasis(batch)
        return stack([(z, np.sqrt(emphasis))]) if np.ndim(emphasis) else z

    def dot(self, batch: Batch, coefs: Matrix) -> Matrix:
        """``self(batch).dot(coefs)``, without a copy of the columns."""
        return self._columns(batch).dot(coefs) * np.sqrt(self.emphasis(batch))

    def _columns(self, batch: Batch) -> Columns:
        return batch.z if self.user is None else batch.columns_of(self.user)


class AllRows(View):
    """Every row by its exposure, before any factor of a signal was absorbed."""

    def emphasis(self, batch: Batch) -> Any:
        return batch.units()

    def _columns(self, batch: Batch) -> Columns:
        return batch.unswept or batch.z


ORDINARY = View()


class Surprise(NamedTuple):
    """For each user, over the rows that they rated: a mean square for each fit, those rows' weight, and their count."""

    cond_var: Matrix
    weight: Vector
    cases: Vector


def surprise_on(sample: Sample, surprises: Sequence[Matrix]) -> Surprise:
    """``surprises`` has, for each user, the coefficients on Z of r, with a column for each fit."""

    def read(batch: Batch) -> Sums:
        seen = [batch.seen_by(user) for user in range(len(surprises))]
        weights = [rows.weigh(np.ones(len(rows))) for rows in seen]
        squares = [np.square(rows.z.dot(r)) @ weight for rows, r, weight in zip(seen, surprises, weights)]
        squares = [each.reshape(len(each), -1).sum(axis=1) for each in squares]  # over a row's predictors
        return Sums(map(np.array, (squares, [each.sum() for each in weights], [rows.cases for rows in seen])))

    squares, weight, count = sample.sum(read)
    return Surprise(squares / np.where(weight > 0, weight, np.nan)[:, None], weight, count)


def pooled(parts: Sequence[Surprise]) -> Matrix:
    """The mean squares over the rated rows of all the parts, of which some may have none."""
    cond_var, weight, _ = (np.array(each) for each in zip(*parts))
    weight = weight[..., None]
    with np.errstate(invalid="ignore"):
        return np.sum(cond_var * weight, axis=0, where=weight > 0) / weight.sum(axis=0)
