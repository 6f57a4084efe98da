"""From the factor of a sample's moments to its `Geometry`: the rotation that makes S diagonal, and each user's maps."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy.linalg import lapack

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.data.moments import FewRows, Moments
from eermstat.core.data.user_columns import ORDINARY, UserColumns, WholeColumns
from eermstat.core.geometry.canonical import Geometry, Layout, UserGeometry
from eermstat.core.geometry.span import FACTOR_ERROR, Span

NEGLIGIBLE = 1e-12  # a smaller share of a weight's row of `coefs` is rounding from the SVD


def canonical(moments: Moments, layout: Layout, shifts: bool, unaliased: Collection[int] = ()) -> Geometry:
    """The geometry of a sample's moments.

    ``shifts`` says that the loss depends on the residual alone, so that the response may be centred.
    Features at the positions ``unaliased`` stay in the model even if others reproduce them. If those are more than
    the rows, the geometry is wide: it has no coordinates for the directions that change no prediction.
    """
    width = len(layout.centre)
    factor = moments.factor
    wide = len(unaliased) > len(factor) and isinstance(moments, FewRows)
    features = layout.span(factor, layout.features, wide)
    seen = moments.seen_by(len(layout.signals))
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
        basis = np.pad(basis, [(0, 0), (len(extra), 0)])
        opacity = np.pad(opacity, (len(extra), 0))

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
        *levels, pooled = layout.effects_of(at)
        whole = basis if pooled else own
        null = layout.span(factor if pooled else rows.factor, shown)
        view = ORDINARY if rows is moments and not layout.own_views else UserColumns(at)
        guess = user.in_design(alpha, width)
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
                WholeColumns() if pooled else view,
                null,
                rows.count,
                *levels,
            )
        )

    centred = shifts and all(part.has_intercept for part in [features, *users])
    origin = float(layout.target(0.0)[0]) if centred else 0.0
    predictor = features.in_design(coefs, width)
    coefs = features.in_user_units(coefs)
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


def _rotate(features: Span, users: list[Span]) -> tuple[Matrix, Matrix, Vector]:
    """Turn the features' basis until S is diagonal. Only directions that meet a signal need an SVD."""
    shared = np.vstack([user.basis.T @ features.basis for user in users])
    count = min(shared.shape)
    basis, coefs = (_reflect(each, shared.T) for each in (features.basis, features.coefs))
    near = basis[:, :count]
    parts = [user.basis.T @ near for user in users]
    residuals = np.vstack([near - user.basis @ part for user, part in zip(users, parts)])
    _, singular, right = np.linalg.svd(residuals, full_matrices=False)
    singular = singular[::-1]
    right = right[::-1].T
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
    """`_rotate` for users with columns of their own, on which the features' basis is no longer orthonormal."""
    on_z = features.in_design(features.coefs, seen[0].factor.shape[1])
    bases = [rows.factor @ on_z for rows in seen]
    parts = [user.basis.T @ own for user, own in zip(users, bases)]
    residuals = np.vstack([own - user.basis @ part for user, own, part in zip(users, bases, parts)])
    _, singular, right = np.linalg.svd(residuals, full_matrices=len(residuals) < on_z.shape[1])
    singular = np.pad(singular, (0, len(right) - len(singular)))[::-1]
    right = right[::-1].T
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
    null = np.linalg.qr(features.null_vectors(extra) * spread)[0]
    return np.hstack([null, coefs * spread - null @ (null.T @ (coefs * spread))]) / spread
