"""kappa(v) = V / T, which is 1 - signal_r2. With several users, V and T are sums over them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.geometry.canonical import Geometry
from eermstat.core.objective.quadratic import Quadratic

NO_VARIANCE = 1e-10  # a smaller entry of M, whose entries are near 1, is rounding
CONSTANT = 1e-20  # a prediction whose variance is a smaller share of |v|^2 is the null model's
LEAST_EMPHASIS = 1e-9  # stands in for a user's lam of 0, so that S keeps its rank


class Axes(NamedTuple):
    """Orthonormal coordinates, ``v = turn @ x``. The first ``idle`` of them change neither V nor T.

    ``unexplained`` and ``total`` are S and M on the others; or their diagonals, where both are diagonal.
    """

    turn: Matrix
    idle: int
    unexplained: Matrix
    total: Matrix


@dataclass(frozen=True)
class VarianceRatio:
    """``unexplained`` is S and ``total`` is M, each summed over the users by their ``emphasis``, whose mean is 1.

    T is the variance of the predictions of ``counted @ v``, or of v itself where ``counted`` is None.
    """

    unexplained: Matrix
    total: Matrix
    emphasis: Vector
    free: int  # the number of directions, which come first, that the signals account for exactly
    counted: Matrix | None = None

    @classmethod
    def of(cls, geometry: Geometry, emphasis: Vector, infinite: Matrix) -> "VarianceRatio":
        """T leaves out the directions in which plain ERM's weights are ``infinite``.

        Moving along them costs no risk, so they could make T anything at all.
        """
        emphasis = np.maximum(emphasis, LEAST_EMPHASIS)
        every = np.eye(geometry.size)
        roots = [geometry.variance_root(user, every) for user in geometry.signals]
        root = np.vstack([np.sqrt(each) * own for each, own in zip(emphasis, roots)])
        counted = None
        if infinite.size:
            left, singular, right = np.linalg.svd(root @ infinite, full_matrices=False)
            seen = singular**2 > NO_VARIANCE
            counted = every - infinite @ (right[seen].T / singular[seen]) @ (left[:, seen].T @ root)
            root = root @ counted
        free = int(np.count_nonzero(geometry.opacity == 0))
        return cls(geometry.stiffness(emphasis), root.T @ root, emphasis, free, counted)

    def cond_var(self, v: Vector) -> float:
        return float(v @ self.unexplained @ v)

    def variance(self, v: Vector) -> float:
        """T, which is exactly 0 for a null model."""
        variance = float(v @ self.total @ v)
        return variance if variance > CONSTANT * (v @ v) else 0.0

    def __call__(self, v: Vector) -> float:
        """A null model follows nothing, so its ratio is 1."""
        variance = self.variance(v)
        return self.cond_var(v) / variance if variance else 1.0

    def gradient(self, v: Vector) -> Vector:
        """2 * (S - kappa * M) v: the ratio's gradient times T."""
        normal = self.total @ v
        gradient = self.unexplained @ v - self(v) * normal
        # It has no part along v. A large lam would magnify the rounding there into a change of scale.
        return 2 * (gradient - normal * (gradient @ v) / (normal @ v or 1.0))

    def steepness(self, v: Vector) -> float:
        """The size of S - kappa * M, on which lam acts. It is small for a weak signal."""
        return float(np.abs(self.unexplained - self(v) * self.total).max())

    def cone(self, v: Vector, share: float) -> Vector | None:
        """The b with which sqrt(V(w)) <= b'w ensures V(w) <= share * T(w), and is the same thing near v.

        b'w is a multiple of the covariance of w's predictions with the user's guess at v's. None if any w will do.
        """
        if share >= 1 and self.counted is None:
            return None
        explained, odds = (
            (self.total - self.unexplained, share / (1 - share)) if share < 1 else (self.total, share)
        )
        return explained @ v * np.sqrt(odds / (v @ explained @ v))

    def model_at(self, v: Vector, hold: float = 0.0) -> Quadratic:
        """A convex quadratic with the value and the gradient of T(v) * kappa at v.

        It is Gauss and Newton's model of |surprise|^2 / Cov(prediction, guess)^2, with the user's guess held as it is
        at v. That falls as kappa does, and for a signal of one column the guess never changes. It is flat along v, but
        for ``hold`` times the variance of the change in scale.
        """
        share = self(v)
        # Where T leaves out a direction that V counts, the guess can be the prediction itself.
        explained = self.total - self.unexplained if share < 1 else self.total
        normal = explained @ v
        normal /= normal @ v
        surprise = self.unexplained @ v
        across = np.outer(surprise - self.cond_var(v) / 2 * normal, normal)
        curvature = (self.unexplained - across - across.T) * (1 - share if share < 1 else 1.0)
        if hold:
            curvature += hold * self.variance(v) * np.outer(normal, normal)
        return Quadratic(v, self.cond_var(v), self.gradient(v), curvature)

    @cached_property
    def axes(self) -> Axes:
        free = self.free
        variances, vectors = np.linalg.eigh(self.total[:free, :free])
        idle = int(np.count_nonzero(variances < NO_VARIANCE))
        turn = np.eye(len(self.total))
        turn[:free, :free] = vectors
        total = self.total.copy()
        total[:free] = vectors.T @ total[:free]
        total[:, :free] = total[:, :free] @ vectors
        total = total[idle:, idle:]
        unexplained = self.unexplained[idle:, idle:]
        if _off_diagonal(total) < NO_VARIANCE / 100 and not _off_diagonal(unexplained):
            return Axes(turn, idle, unexplained.diagonal(), total.diagonal())
        return Axes(turn, idle, unexplained, total)

    @cached_property
    def lowest(self) -> float:
        """The least ratio of any weights: 1 less the signal's ceiling. It is inf if no prediction can vary."""
        _, idle, unexplained, total = self.axes
        if idle < self.free:
            return 0.0
        if not total.size or total.max() < NO_VARIANCE:
            return np.inf
        if total.ndim == 1:
            return float(np.min(unexplained[total > NO_VARIANCE] / total[total > NO_VARIANCE]))
        share = max(eigh(unexplained, unexplained + total, eigvals_only=True)[0], 0.0)
        return float(share / (1 - share))


def _off_diagonal(matrix: Matrix) -> float:
    return float(np.abs(matrix - np.diag(matrix.diagonal())).max(initial=0))


def signal_ceilings(geometry: Geometry) -> Vector:
    """For each user, the highest signal_r2 that any weights can have; NaN if no prediction can vary."""
    ceilings = np.full(len(geometry.signals), np.nan)
    for at, user in enumerate(geometry.signals):
        root = geometry.variance_root(user, np.eye(geometry.size))
        variances, vectors = np.linalg.eigh(root.T @ root)
        varies = variances > NO_VARIANCE
        if varies.any():
            surprise = user.root @ (vectors[:, varies] / np.sqrt(variances[varies]))
            lowest = np.linalg.eigvalsh(surprise.T @ surprise)[0]
            ceilings[at] = np.clip(round(1 - lowest, 14), 0, 1)
    return ceilings
