"""The geometry of a model with several predictors, or with no intercept, from that of one linear predictor.

Each predictor of such a model is a linear predictor in the same features. So its own coordinates are a linear function
of the model's v, and that function, ``maps``, is all that is new: every matrix of the one-predictor geometry is
multiplied by it. V, summed over the predictors, is again sum(opacity * v^2), and no row is read twice.

Maps on Z gain a middle axis, for the predictors: ``z.dot(predictor @ v)`` has a row for each.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag, helmert, null_space

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.geometry.canonical import Geometry, UserGeometry
from eermstat.core.geometry.span import Span

INDEPENDENT = 1e-9  # of conditions of unit length: a smaller singular value is rounding


@dataclass(frozen=True)
class LiftedSpan(Span):
    """The features' span, with a column for each weight. Each intercept takes up the centres of some of them."""

    uncentring: Matrix  # a row for each intercept, with its sign for each weight whose centre it takes up

    def in_user_units(self, coefs: Matrix) -> Matrix:
        coefs = coefs.copy()
        coefs[self.columns == 0] += self.uncentring * self.centre @ coefs
        return coefs


@dataclass(frozen=True, kw_only=True)
class Lifted(Geometry):
    """``maps @ v`` has, in a column for each predictor, its coordinates in the geometry ``single``.

    ``layout.features`` and ``features`` have an entry for each weight: that of the feature which it multiplies.
    """

    single: Geometry
    maps: Matrix
    shares: Matrix  # for each slope, by how much it enters each predictor

    @property
    def amplification(self) -> float:  # type: ignore[override]
        return self.single.amplification

    @cached_property
    def null_directions(self) -> Matrix:
        null = self.single.null_directions
        beyond = self.maps - np.tensordot(null @ null.T, self.maps, 1)
        return _allowed_by(beyond.reshape(int(np.prod(beyond.shape[:-1])), self.size))

    def predictor_of(self, v: Matrix, params: Matrix) -> Matrix:
        predictor = self.predictor @ v
        if self.images is not None:  # add the slopes that change no training row's prediction
            columns = self.layout.features
            unseen = np.zeros(predictor.shape)
            for at in np.flatnonzero(columns):
                unseen[columns[at]] += np.multiply.outer(
                    self.shares[at], params[..., at] - self.coefs[at] @ v
                )
            unseen[0] = -np.tensordot(self.constant @ self.factor, unseen, 1)
            predictor += unseen
        return predictor

    def variance_root(self, user: UserGeometry, v: Matrix) -> Matrix:
        each = np.tensordot(self.maps, v, 1).reshape(self.single.size, -1)
        return self.single.variance_root(self._own(user), each).reshape(-1, v.shape[1])

    def past_null(self, user: UserGeometry, v: Matrix) -> Matrix:
        each = np.tensordot(self.maps, v, 1)
        coefs = self.single.past_null(self._own(user), each.reshape(len(each), -1))
        return coefs.reshape(-1, *each.shape[1:])

    def _own(self, user: UserGeometry) -> UserGeometry:
        """The same user in the geometry ``single``."""
        return self.single.signals[[each is user for each in self.signals].index(True)]


class LiftedCoordinates(NamedTuple):
    """Those of a lifted model: the map from them, and the diagonal of G and S, and each user's root, in them."""

    maps: Matrix
    gram: Vector
    opacity: Vector
    roots: list[Matrix]


class LiftedWeights(NamedTuple):
    """A lifted model's weights: the position of each one's feature, and the rest as in the classes above."""

    sources: Index
    coefs: Matrix
    shares: Matrix
    uncentring: Matrix
    images: Matrix | None


def for_classes(single: Geometry, classes: int) -> Lifted:
    """A centred logit for each class. The weights are those of each class against the first, class by class.

    With orthonormal contrasts of the logits, every coordinate of ``single`` simply appears ``classes - 1`` times.
    """
    contrasts = helmert(classes).T
    others = np.eye(classes - 1)
    features = len(single.coefs)
    size = single.size * (classes - 1)
    coordinates = LiftedCoordinates(
        np.einsum("ij,kc->ikjc", np.eye(single.size), contrasts).reshape(single.size, classes, size),
        np.repeat(single.gram, classes - 1),
        np.repeat(single.opacity, classes - 1),
        [np.kron(user.root, others) for user in single.signals],
    )
    weights = LiftedWeights(
        np.tile(np.arange(features), classes - 1),
        np.vstack([np.kron(single.coefs, row - contrasts[0]) for row in contrasts[1:]]),
        np.repeat(np.eye(classes)[1:] - 1 / classes, features, axis=0),
        -np.repeat(others, features, axis=1)[: (classes - 1) * single.features.has_intercept],
        None if single.images is None else np.vstack([np.kron(single.images, row) for row in contrasts[1:]]),
    )
    return _lift(single, coordinates, weights)


def without_intercept(single: Geometry, aliased: Sequence[int] = ()) -> Lifted:
    """One predictor, of mean zero. The weights are the slopes; those at the positions ``aliased`` are held at zero."""
    held = single.coefs[1:][list(aliased)]
    slopes = len(single.coefs) - 1
    conditions = np.vstack([single.basis.T @ single.constant, held / np.linalg.norm(held, axis=1)[:, None]])
    turn, gram, opacity = _restricted(single, conditions)
    coordinates = LiftedCoordinates(
        turn, gram, opacity, [user.root @ turn * (opacity > 0) for user in single.signals]
    )
    images = None if single.images is None else single.images[1:] @ turn
    weights = LiftedWeights(
        1 + np.arange(slopes), single.coefs[1:] @ turn, np.ones(slopes), np.zeros((0, slopes)), images
    )
    lifted = _lift(single, coordinates, weights)
    lifted.aliased[list(aliased)], lifted.coefs[list(aliased)] = True, 0.0
    return lifted


def with_cuts(single: Geometry, cuts: int) -> Lifted:
    """A predictor of mean zero, and then the cuts, which are constants. The weights are slopes, then thresholds."""
    slopes = without_intercept(single)
    level = single.basis.T @ single.constant * (single.opacity == 0)
    first = int(np.count_nonzero(slopes.gram == 0))
    count = len(slopes.coefs)
    own = first + np.arange(cuts)  # after any directions that change no prediction

    def widened(values: Matrix, fill: Any = 0.0) -> Matrix:
        return np.insert(values, [first] * cuts, fill, axis=-1)

    maps = np.zeros((single.size, 1 + cuts, slopes.size + cuts))
    maps[:, 0], maps[:, 1 + np.arange(cuts), own] = widened(slopes.maps), level[:, None]
    roots = [widened(user.root) for user in slopes.signals]
    units = np.eye(maps.shape[-1])[own]
    images = None
    if single.images is not None and slopes.images is not None:
        images = np.vstack([widened(slopes.images, -(single.images[1:] @ level)[:, None]), units])
    weights = LiftedWeights(
        np.append(1 + np.arange(count), [0] * cuts),
        np.vstack([widened(slopes.coefs), units - single.coefs[0] @ maps[:, 0]]),
        np.tile(np.eye(1 + cuts)[0], (count, 1)),
        np.ones((cuts, count + cuts)),
        images,
    )
    lifted = _lift(
        single, LiftedCoordinates(maps, widened(slopes.gram, 1.0), widened(slopes.opacity), roots), weights
    )
    for on_z in (lifted.predictor, *(user.guess for user in lifted.signals)):  # constants, with no rounding
        on_z[:, 1:] = 0.0
        on_z[0, 1 + np.arange(cuts), own] = 1.0
    return lifted


def _lift(single: Geometry, coordinates: LiftedCoordinates, weights: LiftedWeights) -> Lifted:
    def mapped(owner: object, *names: str) -> dict[str, Any]:
        return {name: np.tensordot(getattr(owner, name), coordinates.maps, 1) for name in names}

    def whole(record: Any) -> dict[str, Any]:
        return {each.name: getattr(record, each.name) for each in fields(record)}

    span = single.features
    sources = weights.sources
    by_weight = {name: getattr(span, name)[..., sources] for name in ("columns", "centre", "vectors", "size")}
    changed: dict[str, Any] = mapped(single, "predictor", "basis")
    changed |= {
        "layout": replace(single.layout, features=span.columns[sources]),
        "features": LiftedSpan(**whole(span) | by_weight, uncentring=weights.uncentring),
        "signals": tuple(
            replace(user, root=root, **mapped(user, "coefs", "guess", "basis"))
            for user, root in zip(single.signals, coordinates.roots)
        ),
        "coefs": weights.coefs,
        "aliased": single.aliased[sources],
        "gram": coordinates.gram,
        "opacity": coordinates.opacity,
        "images": weights.images,
    }
    return Lifted(**whole(single) | changed, single=single, maps=coordinates.maps, shares=weights.shares)


def _restricted(single: Geometry, conditions: Matrix) -> tuple[Matrix, Vector, Vector]:
    """Canonical coordinates for the v with ``conditions @ v = 0``: the map from them, their G and their S."""
    idle = int(np.count_nonzero(single.gram == 0))
    opacity = single.opacity[idle:]
    conditions = conditions[:, idle:]
    count = int(np.count_nonzero(opacity == 0))
    free = _allowed_by(conditions[:, :count])
    if np.abs(conditions[:, count:]).max(initial=0) < INDEPENDENT:
        turn = block_diag(free, np.eye(len(opacity) - count))
        opaque = opacity[count:]
    else:
        free = np.pad(free, [(0, len(opacity) - count), (0, 0)])
        rest = _allowed_by(np.vstack([conditions, free.T]))
        _, singular, right = np.linalg.svd(np.sqrt(opacity)[:, None] * rest, full_matrices=False)
        turn = np.hstack([free, rest @ right[::-1].T])
        opaque = singular[::-1] ** 2
    gram = np.append(np.zeros(idle), np.ones(turn.shape[1]))
    return block_diag(np.eye(idle), turn), gram, np.append(np.zeros(idle + free.shape[1]), opaque)


def _allowed_by(conditions: Matrix) -> Matrix:
    """An orthonormal basis of the null space, where the conditions that matter are of about unit length."""
    scale = np.linalg.norm(conditions, 2) if conditions.size else 0.0
    return null_space(conditions, INDEPENDENT / scale) if scale > INDEPENDENT else np.eye(conditions.shape[1])
