"""Canonical coordinates v: a linear change of the weights after which G is the identity and S is diagonal.

A `Geometry` holds the maps to and from them, and `construction` builds it. In these coordinates

    V(v) = sum(opacity * v^2),

where a direction's opacity, from 0 to 1 for each user, is the share of its variance that the signal leaves
unexplained. Directions of no opacity come first. Every program is posed in v, whatever the loss.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.data.user_columns import UserColumns, WholeColumns
from eermstat.core.geometry.span import FACTOR_ERROR, ROUNDING, Span, span

SOLVE_ERROR = 1e-13  # of a least-squares solution in these coordinates, relative to the response
MOVES = 1e-4  # a weight that a flat direction of unit length moves less than this is not part of it


class UserEffects(NamedTuple):
    """The effects that a `Projection` has taken out of one user's columns, beyond the constant."""

    rank: int = 0
    known: int = 0  # how many of them are of known factors
    own: bool = False  # whether any factor of their signal is among them


@dataclass(frozen=True)
class Layout:
    """Where each part lies among the columns of Z, from which ``centre`` has been subtracted. Column 0 is 1."""

    centre: Vector
    dense: int
    features: Index
    signals: tuple[Index, ...]
    response: int
    offset: int | None = None
    known: tuple[int, ...] = ()  # the columns of the terms that users are shown, which the null model has too
    fixed: tuple[int, ...] = ()  # those of the fixed effects, with any constant that they carry
    own_views: bool = False  # whether no user sees the rows as the risk does, as under an exposure
    sizes: Vector | None = None  # of each column before a projection, which set the scale of its rounding
    effects: Sequence[UserEffects] = ()  # for each user, unless nothing was taken out

    def effects_of(self, user: int) -> UserEffects:
        return self.effects[user] if self.effects else UserEffects()

    def span(self, factor: Matrix, columns: Any, wide: bool = False) -> Span:
        return span(factor, np.asarray(columns, dtype=int), self.centre, wide, self.sizes)

    @cached_property
    def is_slope(self) -> Vector:
        """Which features are neither the intercept nor known."""
        return self._other_than([0, *self.known])

    @cached_property
    def is_listed(self) -> Vector:
        """Which features are not those of fixed effects."""
        return self._other_than(list(self.fixed))

    def _other_than(self, columns: list[int]) -> Vector:
        is_other = np.ones(len(self.centre), dtype=bool)
        is_other[columns] = False
        return is_other[self.features]

    def plain(self, column: int | None) -> Vector:
        """The coefficients on Z that give a column as the user holds it, and zeros for no column."""
        coefs = np.zeros(len(self.centre))
        if column is not None:
            coefs[column] = 1.0
            coefs[0] += self.centre[column]
        return coefs

    def target(self, origin: float) -> Vector:
        """The coefficients on Z of the response, less the offset and ``origin``."""
        coefs = self.plain(self.response) - self.plain(self.offset)
        coefs[0] -= origin
        return coefs


@dataclass(frozen=True)
class UserGeometry:
    """One user's signal, and linear maps from v. Vectors lie in the space of the ``factor`` of their own rows."""

    span: Span
    coefs: Matrix  # alpha, on the signal's centred columns
    guess: Matrix  # the user's guess at the prediction, on Z
    root: Matrix  # a vector whose squared length is V
    basis: Matrix  # the predictions that each coordinate makes
    factor: Matrix
    view: UserColumns
    whole: Matrix  # like ``basis``, but with any factor of their signal still in the columns
    whole_view: UserColumns  # the rows that it is made from
    null: Span  # beside it, the constant if their signal has one, and the known terms
    count: int  # of the rows
    levels: int  # the effects that were projected out of those rows, beyond the constant
    known_levels: int  # of these, the known

    @property
    def constant(self) -> Vector:
        return self.factor[:, 0]

    @property
    def rank(self) -> int:
        return len(self.span.kept) + self.levels

    @property
    def own_rank(self) -> int:
        """What the signal adds to the constant and the known terms."""
        return max(self.rank - len(self.null.kept) - self.known_levels, 0)


@dataclass(frozen=True)
class Geometry:
    """The linear predictor is ``origin + Z @ predictor @ v``, and the weights are ``base + coefs @ v``.

    ``origin`` is near the mean response where the loss allows it, so that a large mean costs no digits.
    """

    layout: Layout
    factor: Matrix
    features: Span
    signals: tuple[UserGeometry, ...]
    origin: float
    predictor: Matrix
    coefs: Matrix
    aliased: Vector
    basis: Matrix  # the predictions that each coordinate makes, in the factor's space
    gram: Vector  # the diagonal of G: 1, or 0 where only a penalty decides
    opacity: Vector  # the diagonal of S, summed over users
    # With more columns than rows, v gives only the training rows' predictions, and many weights share each v. This
    # has a row for each weight: the v of a unit weight on its centred column.
    images: Matrix | None = None

    @property
    def size(self) -> int:
        return len(self.gram)

    @property
    def base(self) -> Vector:
        return self.origin * (self.layout.features == 0)

    @cached_property
    def amplification(self) -> float:
        """By what factor the terms of a prediction can exceed their sum: a condition number of the design."""
        maps = [self.predictor, *(signal.guess for signal in self.signals)]
        squares = np.square(self.factor).sum(axis=0)
        return float(np.sqrt(max((squares @ np.square(each)).max(initial=1) for each in maps)))

    def params(self, v: Vector) -> Vector:
        """The weights in the user's units; zero where aliased."""
        return self.base + v @ self.coefs.T

    def predictor_of(self, v: Matrix, params: Matrix) -> Matrix:
        """The coefficients on Z that predict any rows. ``v`` has a column for each fit, and ``params`` a row."""
        predictor = self.predictor @ v
        if self.images is not None:
            unseen = (params - self.params(v.T)).T
            predictor[self.layout.features] += unseen
            predictor[0] += self.features.centre @ unseen
        return predictor

    def coordinates(self, params: Matrix) -> Matrix:
        """For weights in rows, their v in columns."""
        kept = ~self.aliased
        spread = self.features.spread[kept]
        return np.linalg.solve(self.coefs[kept] * spread[:, None], ((params - self.base)[:, kept] * spread).T)

    @property
    def constant(self) -> Vector:
        """The column of ones, in the factor's space."""
        return self.factor[:, 0]

    @cached_property
    def null_directions(self) -> Matrix:
        """Orthonormal columns that span the null model's share of v."""
        return self.basis.T @ self.null_span.basis

    @cached_property
    def null_span(self) -> Span:
        user = self.signals[0]
        columns = self.null_columns
        is_theirs = user.factor is self.factor and user.null.columns.tolist() == columns.tolist()
        return user.null if is_theirs else self.layout.span(self.factor, columns)

    @property
    def null_columns(self) -> Index:
        """The null model's columns of Z: the constant, where the features can give one, and the known terms."""
        constant = [0] if self.features.holds(self.constant) else []
        return np.array([*constant, *self.layout.known], dtype=int)

    def surprises(self, v: Vector) -> Matrix:
        """For each user, the coefficients on Z of r: what they cannot anticipate of a training row's prediction."""
        opaque = v * (self.opacity > 0)
        each = np.array([self.predictor @ opaque - user.guess @ opaque for user in self.signals])
        return each.transpose(*range(1, each.ndim), 0)

    def variance(self, user: UserGeometry, v: Matrix) -> Vector:
        """The variance of the predictions in a user's rows, net of the known terms, for each column of v.

        It is taken about zero if their signal has no constant.
        """
        variance = np.square(self.variance_root(user, v)).sum(axis=0)
        return np.where(variance > np.square(FACTOR_ERROR * v).sum(axis=0), variance, 0.0)

    def variance_root(self, user: UserGeometry, v: Matrix) -> Matrix:
        """For each column of v, a vector whose squared length is its `variance`."""
        predictions = user.whole @ v
        null = user.null.basis
        return predictions - null @ (null.T @ predictions)

    def past_null(self, user: UserGeometry, v: Matrix) -> Matrix:
        """The coefficients on Z of the part of a prediction whose mean square is its `variance`."""
        if not user.span.holds(user.constant):
            return self.predictor @ v
        null = self.null_directions
        # The null directions are orthonormal in the rows that the risk sees, but not in those of a user's own.
        is_own = user.whole is not self.basis
        shares = np.linalg.lstsq(user.whole @ null, user.whole @ v)[0] if is_own else null.T @ v
        coefs = self.predictor @ (v - null @ shares)
        factor = self.factor if isinstance(user.whole_view, WholeColumns) else user.factor
        coefs[0] -= factor[:, 0] @ factor @ coefs
        return coefs

    def signal_r2(self, user: UserGeometry, v: Matrix, cond_var: Vector) -> Vector:
        """1 - V / `variance`, for each column of v; NaN for a constant prediction."""
        variance = self.variance(user, v)
        return np.maximum(1 - cond_var / np.where(variance > 0, variance, np.nan), 0)

    def cond_var(self, v: Matrix) -> Matrix:
        """V for each user, (17); ``v`` may have one column for each of several fits."""
        return np.array([np.square(signal.root @ v).sum(axis=0) for signal in self.signals])

    def penalty_gradients(self, v: Vector) -> Matrix:
        """Sv for each user, as columns: half the gradient of V."""
        if len(self.signals) == 1:
            return (self.opacity * v)[:, None]
        return np.column_stack([signal.root.T @ (signal.root @ v) for signal in self.signals])

    def stiffness(self, lam: Vector) -> Matrix:
        """The sum of lam * S over users."""
        if len(set(lam.tolist())) == 1:
            return np.diag(lam[0] * self.opacity)
        return np.sum([each * user.root.T @ user.root for each, user in zip(lam, self.signals)], axis=0)

    @cached_property
    def least_squares(self) -> tuple[Vector, float]:
        """Plain ERM under squared loss, and its risk. What is mere rounding in either is exactly zero."""
        layout = self.layout
        target = self.factor @ layout.target(self.origin)
        erm = self.basis.T @ target
        size = sum(
            np.linalg.norm(self.factor @ layout.plain(each)) for each in (layout.response, layout.offset)
        )
        noise = ROUNDING * size + SOLVE_ERROR * np.linalg.norm(target)
        residual = float(np.linalg.norm(target - self.basis @ erm))
        if np.linalg.norm(erm[self.opacity > 0]) <= noise:
            erm[self.opacity > 0] = 0.0
        return erm, residual**2 if residual > noise else 0.0


def last_columns(geometry: Geometry, flat: Matrix) -> list[int]:
    """For each flat direction a column that pins it down, as late in the formula as can be."""
    moves = geometry.features.spread[:, None] * (geometry.coefs @ flat)
    chosen: list[int] = []
    for at in reversed(np.flatnonzero(geometry.layout.features).tolist()):
        if np.linalg.norm(moves[at]) > MOVES:
            chosen.append(at)
            moves -= np.outer(moves @ moves[at], moves[at]) / (moves[at] @ moves[at])
    return chosen
