"""How one user sees the rows.

The risk is a mean over all rows, and a user's conditional variance a mean over those that they rated. Both are
written as sums over all rows, divided by the sample's weight: in a user's, each row carries an *emphasis*, which is 0
if they did not rate it, and otherwise 1 over the share that they did rate. An exposure multiplies it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eermstat.core.data.columns import Columns, Matrix, stack
from eermstat.core.data.sample import Batch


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
    """Every row by its exposure, with any factor of a signal still in its columns."""

    def emphasis(self, batch: Batch) -> Any:
        return batch.units()

    def _columns(self, batch: Batch) -> Columns:
        return batch.original or batch.z


ORDINARY = View()
