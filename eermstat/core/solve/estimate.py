"""`Estimate`: fitted coefficients, and the one test of whether a figure that is made from them exists.

Every figure is a function of the coefficients, so it has a gradient in them. Along some directions the data give the
coefficients no value, and a number only stands in for one. A figure exists if it does not move along any of those.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eermstat.core.data.columns import Matrix

NO_PART = 1e-6  # a figure's move along a unit direction is rounding below this share of its gradient's length


@dataclass(frozen=True)
class Estimate:
    """Coefficients in any coordinates: canonical ones from `Optimiser.estimate`, or on a design's columns.

    Each set of directions has the shape of ``values``, and a last axis that may be empty.

    Attributes
    ----------
    values : ndarray
    infinite : ndarray
        The directions in which the best coefficients are infinite, because some rows can be predicted exactly.
        ``values`` lies far out along them: see `separation`.
    undecided : ndarray
        The directions in which the coefficients could move without changing the fit to any row.
    unreplicated : ndarray
        The directions that one cluster alone decides. A figure that moves along them has a value, but no test.
    """

    values: Matrix
    infinite: Matrix
    undecided: Matrix
    unreplicated: Matrix

    @classmethod
    def of(
        cls,
        values: Matrix,
        infinite: Matrix | None = None,
        undecided: Matrix | None = None,
        unreplicated: Matrix | None = None,
    ) -> "Estimate":
        none = np.zeros((*values.shape, 0))
        return cls(values, *(none if each is None else each for each in (infinite, undecided, unreplicated)))

    @property
    def is_finite(self) -> bool:
        return not self.infinite.size

    def is_infinite(self, gradients: Matrix, tolerance: Any = None) -> Any:
        """For each figure, whether it depends on how far out the infinite coefficients were put.

        The last axes of ``gradients`` have the shape of ``values``. A move of at most ``tolerance`` counts as none.
        """
        return self._moves_along(self.infinite, gradients, tolerance)

    def is_undecided(self, gradients: Matrix, tolerance: Any = None) -> Any:
        """For each figure, whether other coefficients that fit the rows alike would give it another value."""
        return self._moves_along(self.undecided, gradients, tolerance)

    def is_unreplicated(self, gradients: Matrix, tolerance: Any = None) -> Any:
        """For each figure, whether it could not be estimated without some one cluster."""
        return self._moves_along(self.unreplicated, gradients, tolerance)

    def exists(self, gradients: Matrix, tolerance: Any = None) -> Any:
        """For each figure, whether the data give it a finite value."""
        return ~(self.is_infinite(gradients, tolerance) | self.is_undecided(gradients, tolerance))

    def jacobian(self, gradients: Matrix) -> Matrix:
        """The ``gradients``, with NaN for each figure that does not exist or has no test, as its error then has."""
        jacobian = gradients.copy()
        jacobian[~self.exists(gradients) | self.is_unreplicated(gradients)] = np.nan
        return jacobian

    def _moves_along(self, directions: Matrix, gradients: Matrix, tolerance: Any) -> Any:
        axes = self.values.ndim
        if tolerance is None:
            tolerance = NO_PART * np.sqrt(np.square(gradients).sum(axis=tuple(range(-axes, 0))))
        return np.linalg.norm(np.tensordot(gradients, directions, axes), axis=-1) > tolerance
