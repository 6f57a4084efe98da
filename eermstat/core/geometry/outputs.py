"""The geometry of a model with several predictors, or with no intercept, from that of one linear predictor.

Each predictor of such a model is a linear predictor in the same features. So its own coordinates are a linear function
of the model's v, and that function, ``maps``, is all that is new: every matrix of the one-predictor geometry is
multiplied by it. V, summed over the predictors, is again sum(opacity * v^2), and no row is read twice.

Maps on Z gain a middle axis, for the predictors: ``z.dot(predictor @ v)`` has a row for each.
"""

from dataclasses import dataclass, fields, replace

import numpy as np
from scipy.linalg import block_diag, helmert, null_space

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.geometry.canonical import Geometry, UserGeometry

INDEPENDENT = 1e-9  # of conditions of unit length: a smaller singular value is rounding


@dataclass(frozen=True)
class Lifted(Geometry):
    """``maps @ v`` has, in a column for each predictor, its coordinates in the geometry ``single``.

    ``layout.features`` and ``features`` have an entry for each weight: that of the feature which it multiplies.
    """

    single: Geometry
    maps: Matrix

    @property
    def amplification(self) -> float:  # type: ignore[override]
        return self.single.amplification

    @property
    def null_directions(self) -> Matrix:
        null = self.single.null_directions
        beyond = self.maps - np.tensordot(null @ null.T, self.maps, 1)
        return _allowed_by(beyond.reshape(-1, self.size))

    def variance(self, user: UserGeometry, v: Matrix) -> Vector:
        single = self.single.signals[[each is user for each in self.signals].index(True)]
        each = np.tensordot(self.maps, v, 1).reshape(self.single.size, -1)
        return self.single.variance(single, each).reshape(-1, v.shape[1]).sum(axis=0)


def for_classes(single: Geometry, classes: int) -> Lifted:
    """A centred logit for each class. The weights are those of each class against the first, class by class.

    With orthonormal contrasts of the logits, every coordinate of ``single`` simply appears ``classes - 1`` times.
    """
    contrasts = helmert(classes).T
    maps = np.einsum("ij,kc->ikjc", np.eye(single.size), contrasts).reshape(single.size, classes, -1)
    coefs = np.vstack([np.kron(single.coefs, row - contrasts[0]) for row in contrasts[1:]])
    sources = np.tile(np.arange(len(single.coefs)), classes - 1)
    opacity, gram = np.repeat(single.opacity, classes - 1), np.repeat(single.gram, classes - 1)
    roots = [np.kron(user.root, np.eye(classes - 1)) for user in single.signals]
    return _lift(single, maps, coefs, sources, gram, opacity, roots)


def without_intercept(single: Geometry, aliased: Index | tuple[()] = ()) -> Lifted:
    """One predictor, of mean zero. The weights are the slopes; those at the positions ``aliased`` are held at zero."""
    held = single.coefs[1 + np.asarray(aliased, dtype=int)]
    conditions = np.vstack([single.basis.T @ single.constant, held / np.linalg.norm(held, axis=1)[:, None]])
    turn, gram, opacity = _restricted(single, conditions)
    roots = [user.root @ turn * (opacity > 0) for user in single.signals]
    lifted = _lift(
        single, turn, single.coefs[1:] @ turn, np.arange(1, len(single.coefs)), gram, opacity, roots
    )
    lifted.aliased[list(aliased)], lifted.coefs[list(aliased)] = True, 0.0
    return lifted


def with_cuts(single: Geometry, cuts: int) -> Lifted:
    """A predictor of mean zero, and then the cuts, which are constants. The weights are slopes, then thresholds."""
    slopes, level = without_intercept(single), single.basis.T @ single.constant * (single.opacity == 0)
    place = [int(np.count_nonzero(slopes.gram == 0))] * cuts  # after any directions that change no prediction
    own = place[0] + np.arange(cuts)

    def widened(values: Matrix, fill: float = 0.0) -> Matrix:
        return np.insert(values, place, fill, axis=-1)

    maps = np.zeros((single.size, 1 + cuts, slopes.size + cuts))
    maps[:, 0], maps[:, 1 + np.arange(cuts), own] = widened(slopes.maps), level[:, None]
    thresholds = np.eye(maps.shape[-1])[own] - single.coefs[0] @ maps[:, 0]
    lifted = _lift(
        single,
        maps,
        np.vstack([widened(slopes.coefs), thresholds]),
        np.append(np.arange(1, len(single.coefs)), [0] * cuts),
        widened(slopes.gram, 1.0),
        widened(slopes.opacity),
        [widened(user.root) for user in slopes.signals],
    )
    for on_z in (lifted.predictor, *(user.guess for user in lifted.signals)):  # constants, with no rounding
        on_z[:, 1:] = 0.0
        on_z[0, 1 + np.arange(cuts), own] = 1.0
    return lifted


def _lift(
    single: Geometry,
    maps: Matrix,
    coefs: Matrix,
    sources: Index,
    gram: Vector,
    opacity: Vector,
    roots: list[Matrix],
) -> Lifted:
    """``coefs`` gives the weights, and ``sources`` the position of each one's feature."""

    def mapped(owner: object, *names: str) -> dict[str, Matrix]:
        return {name: np.tensordot(getattr(owner, name), maps, 1) for name in names}

    span = single.features
    by_weight = {name: getattr(span, name)[..., sources] for name in ("columns", "centre", "vectors", "size")}
    changed = mapped(single, "predictor", "basis") | {
        "layout": replace(single.layout, features=span.columns[sources]),
        "features": replace(span, **by_weight),
        "signals": tuple(
            replace(user, root=root, **mapped(user, "coefs", "guess", "basis"))
            for user, root in zip(single.signals, roots)
        ),
        "coefs": coefs,
        "aliased": single.aliased[sources],
        "gram": gram,
        "opacity": opacity,
    }
    same = {each.name: getattr(single, each.name) for each in fields(Geometry)}
    return Lifted(**same | changed, single=single, maps=maps)


def _restricted(single: Geometry, conditions: Matrix) -> tuple[Matrix, Vector, Vector]:
    """Canonical coordinates for the v with ``conditions @ v = 0``: the map from them, their G and their S."""
    idle = np.count_nonzero(single.gram == 0)
    opacity, conditions = single.opacity[idle:], conditions[:, idle:]
    count = np.count_nonzero(opacity == 0)
    free = _allowed_by(conditions[:, :count])
    if np.abs(conditions[:, count:]).max(initial=0) < INDEPENDENT:
        turn, opaque = block_diag(free, np.eye(len(opacity) - count)), opacity[count:]
    else:
        free = np.pad(free, [(0, len(opacity) - count), (0, 0)])
        rest = _allowed_by(np.vstack([conditions, free.T]))
        _, singular, right = np.linalg.svd(np.sqrt(opacity)[:, None] * rest, full_matrices=False)
        turn, opaque = np.hstack([free, rest @ right[::-1].T]), singular[::-1] ** 2
    gram = np.append(np.zeros(idle), np.ones(turn.shape[1]))
    return block_diag(np.eye(idle), turn), gram, np.append(np.zeros(idle + free.shape[1]), opaque)


def _allowed_by(conditions: Matrix) -> Matrix:
    """An orthonormal basis of the null space, where the conditions that matter are of about unit length."""
    scale = np.linalg.norm(conditions, 2) if conditions.size else 0.0
    return null_space(conditions, INDEPENDENT / scale) if scale > INDEPENDENT else np.eye(conditions.shape[1])
