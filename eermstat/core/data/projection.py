"""`Projection`: how a sample's fixed effects are taken out of its other columns.

By the theorem of Frisch, Waugh and Lovell, a fit on columns from which some factors have been regressed out has the
same weights and residuals as a fit on those columns beside the factors' dummies. So there are two routes. On the dense
one, which is this class, the dummies stay among the columns, and the geometry deals with them. On the other a subclass
takes the factors out first. The rest of a fit asks a `Projection` for what it needs, and never which kind it is.

*Plain rows* are rows as the design makes them, with nothing taken out.
"""

from typing import Any

import numpy as np

from eermstat.core.data.batch import Batch
from eermstat.core.data.columns import Index, Matrix, Vector


class Projection:
    """Takes nothing out. It holds no rows, so that it can be sent to other processes."""

    @property
    def rank(self) -> int:
        """The number of effects that were taken out, and that the rows can tell apart."""
        return 0

    @property
    def depends_on_rows(self) -> bool:
        """Whether other rows would have other columns, so that their moments cannot be added or subtracted."""
        return False

    def factors(self, user: int | None = None) -> dict[int, int]:
        """Those of a batch's ``levels`` that come out of the risk's columns, or a ``user``'s, each with its size."""
        return {}

    def residualise(self, batch: Batch) -> Batch:
        """Plain rows, as the fit sees them."""
        return batch

    def leverage(self, batch: Batch, curvature: Any) -> Any:
        """What the effects add to the leverage of one case of each row, whose loss has this ``curvature``."""
        return 0.0

    def user_leverage(self, user: int | None, batch: Batch) -> Any:
        """What they add to its leverage in the regression on a user's signal; for None, on the known terms."""
        return 0.0

    def effects(self, coefs: Matrix, own: Any = 0.0) -> Matrix:
        """The coefficients on plain rows that predict ``z @ coefs``, plus the levels' ``own`` effects.

        They are ``coefs``, followed by an effect for each level. That of a level with no rows is NaN.
        """
        return coefs

    def effects_of(self, combination: Vector) -> Any:
        """The levels' effects in the regression of a combination of the plain columns on them."""
        return 0.0

    def moves(self, directions: Matrix) -> Matrix:
        """How the coefficients on plain rows change when a fit's own move in these ``directions``."""
        return directions

    def spread(self, root: Matrix) -> Matrix:
        """Coefficients on plain rows of a vector whose length is a prediction's error, given those on a fit's own."""
        return self.moves(root)

    def surprises(self, user: int, coefs: Matrix) -> Matrix:
        """The coefficients on `Batch.columns_of` plain rows that give a user's own columns times ``coefs``."""
        return coefs

    def unseen(self, user: int | None = None) -> Index:
        """Where the levels with no rows lie among the `effects`; for a ``user``, among their `surprises`."""
        return np.zeros(0, dtype=int)

    def null_vectors(self, count: int) -> Matrix | None:
        """Random effects for the known levels that change no row's prediction; None if the rows decide them all."""
        return None

    def plain_means(self, means: Vector) -> Vector:
        """The means of the plain rows' columns, given the ``means`` of those that the fit sees."""
        return means

    def plain_squares(self, squares: Vector) -> Vector:
        """Likewise their mean squares, for the columns that are not levels."""
        return squares
