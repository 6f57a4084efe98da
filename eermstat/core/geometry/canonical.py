"""Canonical coordinates v: a linear change of the weights after which G is the identity and S is diagonal.

The factor of the moments goes in, and a `Geometry` comes out. In it

    V(v) = sum(opacity * v^2),

where a direction's opacity, from 0 to 1 for each user, is the share of its variance that the signal leaves
unexplained. (It can pass 1 for a user who rated only some rows, since S is then a mean over those.) Directions of no
opacity come first. Every program is posed in v, whatever the loss.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.data.moments import FewRows, Moments
from eermstat.core.data.views import ORDINARY, AllRows, View
from eermstat.core.geometry.span import FACTOR_ERROR, ROUNDING, Span, span
from eermstat.errors import DataError

SOLVE_ERROR = 1e-13  # of a least-squares solution in these coordinates, relative to the response
NEGLIGIBLE = 1e-12  # a smaller share of a weight's row of `coefs` is rounding from the SVD
MOVES = 1e-4  # a weight that a flat direction of unit length moves less than this is not part of it


class AbsorbedColumns(NamedTuple):
    """What a geometry must know of absorbed factors."""

    sizes: Vector  # of each column: what is left of it within rounding of this is nothing
    levels: Sequence[
        tuple[int, int]
    ]  # for each user, the absorbed effects in their rows, and the known among them
    own: Sequence[bool]  # for each user, whether their signal has such a factor of its own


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
    own_views: bool = False  # whether no user sees the rows as the risk does, as under an exposure
    swept: AbsorbedColumns | None = None

    def span(self, factor: Matrix, columns: Any, wide: bool = False) -> Span:
        sizes = self.swept.sizes if self.swept else None
        return span(factor, np.asarray(columns, dtype=int), self.centre, wide, sizes)

    @cached_property
    def is_slope(self) -> Vector:
        """Which features are neither the intercept nor known."""
        return ~np.isin(self.features, [0, *self.known])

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
    view: View
    whole: Matrix  # like ``basis``, but before any factor of their signal was absorbed
    whole_view: View  # the rows that it is made from
    null: Matrix  # beside it, an orthonormal basis for the constant and the known terms
    count: int  # of the rows that they rated
    levels: int  # the absorbed effects in those rows, beyond the constant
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
        return max(self.rank - self.null.shape[1] - self.known_levels, 0)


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

    @property
    def null_directions(self) -> Matrix:
        """Orthonormal columns that span the null model's share of v."""
        return self.basis.T @ self.layout.span(self.factor, self.null_columns).basis

    @property
    def null_columns(self) -> Index:
        """The null model's columns of Z: the constant, where the features can give one, and the known terms."""
        constant = [0] if self.features.holds(self.constant) else []
        return np.array([*constant, *self.layout.known], dtype=int)

    def surprises(self, v: Vector) -> Matrix:
        """For each user, the coefficients on Z of r: what they cannot anticipate of a training row's prediction."""
        opaque = v * (self.opacity > 0)
        return np.stack([self.predictor @ opaque - user.guess @ opaque for user in self.signals], axis=-1)

    def variance(self, user: UserGeometry, v: Matrix) -> Vector:
        """The variance of the predictions in a user's rows, net of the known terms, for each column of v.

        It is taken about zero if their signal has no constant.
        """
        predictions = user.whole @ v
        predictions = predictions - user.null @ (user.null.T @ predictions)
        variance = np.square(predictions).sum(axis=0)
        return np.where(variance > np.square(FACTOR_ERROR * v).sum(axis=0), variance, 0.0)

    def past_null(self, user: UserGeometry, v: Matrix) -> Matrix:
        """The coefficients on Z of the part of a prediction whose mean square is its `variance`."""
        if not user.span.holds(user.constant):
            return self.predictor @ v
        null = self.null_directions
        coefs = self.predictor @ (v - null @ np.linalg.lstsq(user.whole @ null, user.whole @ v)[0])
        factor = self.factor if isinstance(user.whole_view, AllRows) else user.factor
        coefs[0] -= factor[:, 0] @ factor @ coefs
        return coefs

    def signal_r2(self, user: UserGeometry, v: Matrix, cond_var: Vector) -> Vector:
        """1 - V / `variance`, for each column of v; NaN for a constant prediction."""
        variance = self.variance(user, v)
        return np.maximum(1 - cond_var / np.where(variance > 0, variance, np.nan), 0)

    def cond_var(self, v: Matrix) -> Matrix:
        """V for each user, (17); ``v`` may have one column for each of several fits."""
        return np.array([np.square(signal.root @ v).sum(axis=0) for signal in self.signals])

    def pulls(self, v: Vector) -> Matrix:
        """Sv for each user, as columns: half the gradient of V."""
        if len(self.signals) == 1:
            return (self.opacity * v)[:, None]
        return np.column_stack([signal.root.T @ (signal.root @ v) for signal in self.signals])

    def stiffness(self, lam: Vector) -> Matrix:
        """The sum of lam * S over users."""
        if np.all(lam == lam[0]):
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


def canonical(moments: Moments, layout: Layout, shifts: bool, unaliased: Collection[int] = ()) -> Geometry:
    """The geometry of a sample's moments.

    ``shifts`` says that the loss depends on the residual alone, so that the response may be centred.
    Features at the positions ``unaliased`` stay in the model even if others reproduce them. If those are more than
    the rows, the geometry is wide: it has no coordinates for the directions that change no prediction.
    """
    width, factor = len(layout.centre), moments.factor
    wide = len(unaliased) > len(factor) and isinstance(moments, FewRows)
    features = layout.span(factor, layout.features, wide)
    seen = moments.seen_by(len(layout.signals))
    if not all(rows.weight > 0 for rows in seen):
        raise DataError("a user rated none of the rows that the fit is made from. Use fewer, larger folds.")
    users = [layout.span(rows.factor, columns) for rows, columns in zip(seen, layout.signals)]
    apart = any(rows is not moments for rows in seen)
    basis, coefs, opacity = _rotate_apart(features, users, seen) if apart else _rotate(features, users)

    extra = np.array(sorted(set(unaliased).difference(features.kept.tolist())), dtype=int)
    aliased = np.ones(len(layout.features), dtype=bool)
    aliased[features.kept] = aliased[extra] = False
    extra = extra[:0] if wide else extra
    gram = np.concatenate([np.zeros(len(extra)), np.ones(len(opacity))])
    if len(extra):
        coefs = _with_null_space(features, coefs, extra)
        basis, opacity = np.pad(basis, [(0, 0), (len(extra), 0)]), np.pad(opacity, (len(extra), 0))

    signals = []
    for at, (user, rows) in enumerate(zip(users, seen)):
        own = basis if rows is moments else rows.factor @ features.in_design(coefs, width) * gram
        shared = user.basis.T @ own
        alpha = user.coefs @ shared
        if len(users) == 1:
            root = np.diag(np.sqrt(opacity))[opacity > 0]
        else:
            root = np.asarray(np.linalg.qr((own - user.basis @ shared) * (opacity > 0), mode="r"))
            root[:, np.linalg.norm(root, axis=0) <= FACTOR_ERROR] = 0.0
        shown = [*([0] if user.holds(rows.factor[:, 0]) else []), *layout.known]
        # A user's own factor has taken its part of the variance out of their columns, so that comes from all rows.
        levels, pooled = (layout.swept.levels[at], layout.swept.own[at]) if layout.swept else ((0, 0), False)
        whole, null = basis if pooled else own, layout.span(factor if pooled else rows.factor, shown).basis
        view = (
            ORDINARY if rows is moments and not layout.own_views else View(at, rows.weight / moments.weight)
        )
        guess = user.in_design(alpha, width)
        if layout.known and rows is not moments:
            guess += _unrated_known(features, coefs, user, rows, layout)
        signals.append(
            UserGeometry(
                user,
                alpha,
                guess,
                root,
                own,
                rows.factor,
                view,
                whole,
                AllRows() if pooled else view,
                null,
                rows.count,
                *levels,
            )
        )

    centred = shifts and all(part.has_intercept for part in [features, *users])
    origin = float(layout.target(0.0)[0]) if centred else 0.0
    predictor, coefs = features.in_design(coefs, width), features.in_user_units(coefs)
    images = features.vectors.T @ basis if wide else None
    return Geometry(
        layout,
        factor,
        features,
        tuple(signals),
        origin,
        predictor,
        coefs,
        aliased,
        basis,
        gram,
        opacity,
        images,
    )


def last_columns(geometry: Geometry, flat: Matrix) -> list[int]:
    """For each flat direction a column that pins it down, as late in the formula as can be."""
    moves = geometry.features.spread[:, None] * (geometry.coefs @ flat)
    chosen: list[int] = []
    for at in reversed(np.flatnonzero(geometry.layout.features).tolist()):
        if np.linalg.norm(moves[at]) > MOVES:
            chosen.append(at)
            moves -= np.outer(moves @ moves[at], moves[at]) / (moves[at] @ moves[at])
    return chosen


def _unrated_known(features: Span, coefs: Matrix, user: Span, rows: Moments, layout: Layout) -> Matrix:
    """What a user's rated rows cannot tell of the known terms' effects, as of a level in which they rated no row.

    They are shown those effects, so this joins their guess. It is zero in every row that they rated.
    """
    shown = features.in_design(coefs * np.isin(features.columns, layout.known)[:, None], len(layout.centre))
    return shown - user.in_design(user.coefs @ (user.basis.T @ (rows.factor @ shown)), len(layout.centre))


def _rotate(features: Span, users: list[Span]) -> tuple[Matrix, Matrix, Vector]:
    """Turn the features' basis until S is diagonal. Only directions that meet a signal need an SVD."""
    shared = np.vstack([user.basis.T @ features.basis for user in users])
    count = min(shared.shape)
    basis, coefs = (_reflect(each, shared.T) for each in (features.basis, features.coefs))
    near = basis[:, :count]
    parts = [user.basis.T @ near for user in users]
    residuals = np.vstack([near - user.basis @ part for user, part in zip(users, parts)])
    _, singular, right = np.linalg.svd(residuals, full_matrices=False)
    singular, right = singular[::-1], right[::-1].T
    for each in (basis, coefs):
        each[:, :count] = each[:, :count] @ right

    noise = FACTOR_ERROR + features.noise(coefs[:, :count])
    noise += sum(user.noise(user.coefs @ part @ right) for user, part in zip(users, parts))
    free = np.flatnonzero(singular <= noise).max(initial=-1) + 1
    opacity = np.concatenate(
        [np.zeros(free), singular[free:] ** 2, np.full(basis.shape[1] - count, len(users))]
    )
    return basis, _tidied(coefs, free), opacity


def _rotate_apart(
    features: Span, users: list[Span], seen: Sequence[Moments]
) -> tuple[Matrix, Matrix, Vector]:
    """`_rotate` for users with rows of their own, on which the features' basis is no longer orthonormal."""
    on_z = features.in_design(features.coefs, seen[0].factor.shape[1])
    bases = [rows.factor @ on_z for rows in seen]
    parts = [user.basis.T @ own for user, own in zip(users, bases)]
    residuals = np.vstack([own - user.basis @ part for user, own, part in zip(users, bases, parts)])
    _, singular, right = np.linalg.svd(residuals, full_matrices=len(residuals) < on_z.shape[1])
    singular, right = np.pad(singular, (0, len(right) - len(singular)))[::-1], right[::-1].T
    coefs = features.coefs @ right

    noise = FACTOR_ERROR * singular.max(initial=1) + features.noise(coefs)
    noise += sum(user.noise(user.coefs @ part @ right) for user, part in zip(users, parts))
    free = np.flatnonzero(singular <= noise).max(initial=-1) + 1
    return (
        features.basis @ right,
        _tidied(coefs, free),
        np.concatenate([np.zeros(free), singular[free:] ** 2]),
    )


def _tidied(coefs: Matrix, free: int) -> Matrix:
    """A weight that vanishes as lam grows must reach zero, and not rounding noise with a t value."""
    coefs[:, :free] *= np.abs(coefs[:, :free]) > NEGLIGIBLE * np.linalg.norm(coefs, axis=1)[:, None]
    return coefs


def _reflect(matrix: Matrix, towards: Matrix) -> Matrix:
    """``matrix @ Q``, where Q is orthogonal and its first columns span ``towards``; without forming Q."""
    if not towards.size:
        return matrix.copy()
    reflectors, scales = lapack.dgeqrf(towards)[:2]
    return lapack.dormqr("R", "N", reflectors[:, : len(scales)], scales, matrix, 64 * len(matrix))[0]


def _with_null_space(features: Span, coefs: Matrix, extra: Index) -> Matrix:
    """Prepend the directions that change no prediction, and make the others orthogonal to them."""
    spread = features.spread[:, None]
    null = -features.coefs @ (features.basis.T @ features.vectors[:, extra])
    null[extra, np.arange(len(extra))] = 1.0
    null = np.linalg.qr(null * spread)[0]
    return np.hstack([null, coefs * spread - null @ (null.T @ (coefs * spread))]) / spread
