"""`Estimate`: fitted coefficients, and the one test of whether a figure that is made from them exists.

Every figure is a function of the coefficients, so it has a gradient in them. Along some directions the data give the
coefficients no value, and a number only stands in for one. A figure exists if it does not move along any of those.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eermstat.core.data.columns import Columns, Matrix, Vector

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
    scales : ndarray or float
        A typical size of what each coefficient multiplies, so that no figure's fate depends on the data's units.
    """

    values: Matrix
    infinite: Matrix
    undecided: Matrix
    unreplicated: Matrix
    scales: Any = 1.0

    @classmethod
    def of(
        cls,
        values: Matrix,
        infinite: Matrix | None = None,
        undecided: Matrix | None = None,
        unreplicated: Matrix | None = None,
        scales: Any = 1.0,
    ) -> "Estimate":
        none = np.zeros((*values.shape, 0))
        infinite, undecided, unreplicated = (
            none if each is None else each for each in (infinite, undecided, unreplicated)
        )
        return cls(values, infinite, undecided, unreplicated, scales)

    @property
    def is_finite(self) -> bool:
        return not self.infinite.size

    def is_infinite(self, gradients: Matrix, tolerance: Any = None) -> Any:
        """For each figure, whether it depends on how far out the infinite coefficients were put.

        The last axes of ``gradients`` have the shape of ``values``. A move of at most ``tolerance`` counts as none.
        """
        return self._moves_along(self.infinite, gradients, tolerance)

    def is_undecided(self, gradients: Matrix) -> Any:
        """For each figure, whether other coefficients that fit the rows alike would give it another value."""
        scaled = self.undecided * np.asarray(self.scales)[..., None]
        return self._moves_along(scaled, gradients / self.scales, None)

    @property
    def undecided_values(self) -> Any:
        """`is_undecided` for each of the ``values`` itself."""
        return np.linalg.norm(self.undecided, axis=-1) * self.scales > NO_PART

    def undecided_rows(self, z: Columns) -> Vector:
        """`is_undecided` for the prediction in each row, where ``values`` has a column for each output."""
        dense = z.dense / np.broadcast_to(self.scales, self.values.shape)[: len(z.dense), :1]
        return z.lengths(self.undecided[:, 0]) > NO_PART**2 * np.einsum("ij,ij->j", dense, dense)

    def estimable_within(self, positions: Sequence[int]) -> Matrix:
        """A basis, in rows, for the combinations of these ``values`` that the data decide. They must be a vector."""
        scales = np.broadcast_to(self.scales, self.values.shape)[positions]
        left, singular, _ = np.linalg.svd(self.undecided[positions] * scales[:, None])
        basis = np.zeros((len(positions), len(self.values)))
        basis[:, positions] = left.T * scales
        return basis[np.count_nonzero(singular > NO_PART) :]

    def is_unreplicated(self, gradients: Matrix, tolerance: Any = None) -> Any:
        """For each figure, whether it could not be estimated without some one cluster."""
        return self._moves_along(self.unreplicated, gradients, tolerance)

    def exists(self, gradients: Matrix, tolerance: Any = None) -> Any:
        """For each figure, whether the data give it a finite value. ``tolerance`` is that of `is_infinite`."""
        return ~(self.is_infinite(gradients, tolerance) | self.is_undecided(gradients))

    def jacobian(self, gradients: Matrix) -> Matrix:
        """The ``gradients``, with NaN for each figure that does not exist or has no test, as its error then has."""
        jacobian = gradients.copy()
        jacobian[~self.exists(gradients) | self.is_unreplicated(gradients)] = np.nan
        return jacobian

    def _moves_along(self, directions: Matrix, gradients: Matrix, tolerance: Any) -> Any:
        axes = self.values.ndim
        if not directions.size:
            return np.zeros(gradients.shape[: gradients.ndim - axes], dtype=bool)
        if tolerance is None:
            tolerance = NO_PART * np.sqrt(np.square(gradients).sum(axis=tuple(range(-axes, 0))))
        return np.linalg.norm(np.tensordot(gradients, directions, axes), axis=-1) > tolerance
