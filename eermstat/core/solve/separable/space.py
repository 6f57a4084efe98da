"""Coordinates x in which each weight that a penalty or a bound touches is a coordinate of its own.

Canonical coordinates mix the weights, so a lasso is not separable in them. Here the touched weights are only scaled,
and the rest of the space, such as the intercept, has an orthonormal basis. So a column's units and mean do not matter.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack, orth, qr

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.geometry.canonical import Geometry
from eermstat.core.geometry.span import IN_SPAN
from eermstat.core.objective.penalties import ElasticNet


@dataclass(frozen=True)
class WeightSpace:
    """``v = x @ directions``. The first coordinates of x are the weights ``touched``, less their base, times ``scale``.

    ``condition`` is the greatest factor by which the other columns inflate the error of one of those.
    """

    geometry: Geometry
    touched: Index
    scale: Vector
    directions: Matrix
    condition: float

    @classmethod
    def of(cls, geometry: Geometry, is_touched: Vector) -> "WeightSpace":
        touched = np.flatnonzero(is_touched)
        if geometry.images is not None:
            directions = geometry.images[touched]
            condition = 1.0
            others = geometry.images[~is_touched] / geometry.features.spread[~is_touched, None]
            others = orth(others.T, IN_SPAN).T if len(others) else others
            directions = directions - directions @ others.T @ others
            scale = geometry.features.spread[touched]
        else:
            rows = geometry.coefs[touched]
            lengths = np.linalg.norm(rows, axis=1)
            basis, upper = qr((rows / lengths[:, None]).T, check_finite=False)
            inverse = lapack.dtrtri(upper[: len(touched)])[0] if len(touched) else np.zeros((0, 0))
            directions = inverse @ basis.T[: len(touched)] / lengths[:, None]
            others = basis.T[len(touched) :]
            scale = np.linalg.norm(directions, axis=1)
            condition = float(np.max(scale * lengths, initial=1.0))
        return cls(geometry, touched, scale, np.vstack([directions / scale[:, None], others]), condition)

    @property
    def size(self) -> int:
        return len(self.directions)

    @cached_property
    def base(self) -> Vector:
        return self.geometry.base[self.touched]

    def padded(self, values: Vector, fill: float = 0.0) -> Vector:
        """A value for each coordinate, from one for each touched weight."""
        return np.concatenate([values, np.full(self.size - len(values), fill)])

    def params(self, x: Matrix) -> Matrix:
        """The weights in the user's units, for x or for each of its rows."""
        geometry = self.geometry
        own = self.base + x[..., : len(self.touched)] / self.scale
        params = geometry.params(x @ self.directions)
        if geometry.images is not None:  # v gave other weights with the same predictions: move to these
            spread = geometry.features.spread
            others = np.delete(np.arange(len(geometry.base)), self.touched)
            change = np.zeros(params.shape)
            change[..., self.touched] = own - params[..., self.touched]
            images = geometry.images[others].T / spread[others]
            change[..., others] = (
                -change @ geometry.images @ np.linalg.pinv(images, IN_SPAN).T / spread[others]
            )
            params += geometry.features.in_user_units(np.atleast_2d(change).T).T.reshape(params.shape)
        params[..., self.touched] = own
        return params

    def own(self, params: Vector, net: ElasticNet) -> Vector:
        """The values that the ``net`` acts on, one for each touched coordinate."""
        return params[self.touched]

    def fixed_by(self, fixed: Index) -> Matrix:
        """Rows whose products with v cannot change while the touched coordinates ``fixed`` stay as they are."""
        return self.geometry.coefs[self.touched[fixed]] * self.scale[fixed, None]

    def point(self, v: Vector, params: Vector | None, net: ElasticNet) -> Vector:
        """The x of a solution. In a wide design v alone does not give the weights, which then start at zero."""
        if params is None and self.geometry.images is None:
            params = self.geometry.params(v)
        own = (
            np.zeros(len(self.scale)) if params is None else (self.own(params, net) - self.base) * self.scale
        )
        rest = self.directions[len(own) :] @ (v - own @ self.directions[: len(own)])
        return np.concatenate([own, rest])
