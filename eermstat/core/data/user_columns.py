"""The columns whose mean squares are a user's conditional variance, where they are not the risk's own.

They differ if a large factor of the user's signal was taken out of them, or if rows differ in their `Batch.say`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eermstat.core.data.batch import Batch
from eermstat.core.data.columns import Columns, Matrix, Vector, stack


@dataclass(frozen=True)
class UserColumns:
    """Those of the ``user`` at this position, with each row times the root of its say; or else the risk's."""

    user: int | None = None

    @property
    def is_ordinary(self) -> bool:
        return self.user is None and type(self) is UserColumns

    def __call__(self, batch: Batch) -> Columns:
        z = self._unscaled(batch)
        say = self._say(batch)
        return stack([(z, np.sqrt(say))]) if isinstance(say, np.ndarray) else z

    def dot(self, batch: Batch, coefs: Matrix) -> Matrix:
        """``self(batch).dot(coefs)``, without a copy of the columns."""
        found = self._unscaled(batch).dot(coefs)
        say = self._say(batch)
        return found * np.sqrt(say) if isinstance(say, np.ndarray) else found

    def _say(self, batch: Batch) -> Any:
        return 1.0 if self.is_ordinary else batch.say()

    def scale(self, batch: Batch) -> Vector:
        """What each row is multiplied by: the column of ones, as this user sees it."""
        return self.dot(batch, np.eye(self._unscaled(batch).width, 1)[:, 0])

    def _unscaled(self, batch: Batch) -> Columns:
        return batch.z if self.user is None else batch.columns_of(self.user)


class WholeColumns(UserColumns):
    """With any factor of the signal still in them."""

    def _say(self, batch: Batch) -> Any:
        return batch.units()

    def _unscaled(self, batch: Batch) -> Columns:
        return batch.original or batch.z


ORDINARY = UserColumns()
