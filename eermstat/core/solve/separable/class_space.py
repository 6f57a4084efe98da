"""The coordinates of a penalised multinomial model, in which the reference class has slopes like any other.

Adding one number to a feature's slope in every class changes no prediction. The printed weights use that freedom to
give the reference class zeros. A penalty on those would draw each class towards the reference, so it is put on the
slopes of all the classes instead, at whatever shift makes it least. So do glmnet and scikit-learn.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.geometry.canonical import Geometry
from eermstat.core.objective.penalties import ElasticNet
from eermstat.core.objective.setting import Setting
from eermstat.core.solve.separable.space import WeightSpace

ROUNDING = 1e-12


@dataclass(frozen=True)
class ClassSpace(WeightSpace):
    """The coordinates of the ``printed`` slopes, then the reference class's own, and then the rest."""

    printed: WeightSpace
    classes: int

    @classmethod
    def extending(cls, printed: WeightSpace, classes: int) -> "ClassSpace":
        count = len(printed.touched)
        features = count // (classes - 1)
        # Raising the reference's slope is the same as lowering that of every other class.
        by_weight = printed.directions[:count] * printed.scale[:, None]
        reference = -by_weight.reshape(classes - 1, features, printed.geometry.size).sum(axis=0)
        scale = printed.scale[:features]
        directions = np.insert(printed.directions, count, reference / scale[:, None], axis=0)
        touched = np.append(printed.touched, printed.touched[:features])
        scale = np.append(printed.scale, scale)
        return cls(printed.geometry, touched, scale, directions, printed.condition, printed, classes)

    def params(self, x: Matrix) -> Matrix:
        count = len(self.printed.touched)
        slopes = x[..., : len(self.scale)] / self.scale
        differences = slopes[..., :count] - np.tile(slopes[..., count:], self.classes - 1)
        rest = x[..., len(self.scale) :]
        params = self.printed.params(np.concatenate([differences * self.printed.scale, rest], axis=-1))
        params[..., self.printed.touched] = differences
        return params

    def own(self, params: Vector, net: ElasticNet) -> Vector:
        slopes = np.pad(params[self.printed.touched].reshape(self.classes - 1, -1), [(0, 1), (0, 0)])
        return (slopes - least_shift(slopes, net.l1, net.l2)).ravel()

    def fixed_by(self, fixed: Index) -> Matrix:
        return null_space(np.delete(self.directions, fixed, axis=0), np.sqrt(ROUNDING)).T


def least_shift(slopes: Matrix, l1: float, l2: float) -> Vector:
    """For each column, the c that minimises sum(l1 * |slopes - c| + l2 * (slopes - c)^2).

    It is one of the slopes, or the stationary point between two. Of those that tie, it makes the most zeros.
    """
    candidates = slopes
    if l2:
        balance = np.arange(-len(slopes), len(slopes) + 1, 2)[:, None]  # slopes above c, less those below
        candidates = np.vstack([slopes, slopes.mean(axis=0) + balance * l1 / (2 * l2 * len(slopes))])
    gaps = slopes - candidates[:, None]
    costs = np.sum(l1 * np.abs(gaps) + l2 * gaps**2, axis=1)
    is_least = costs <= costs.min(axis=0) * (1 + ROUNDING)
    best = np.argmax(is_least * (1 + np.count_nonzero(gaps == 0, axis=1)), axis=0)
    return candidates[best, np.arange(slopes.shape[1])]


def space_of(setting: Setting, geometry: Geometry, is_touched: Vector) -> WeightSpace:
    """For a penalty on the weights that are touched."""
    space = WeightSpace.of(geometry, is_touched)
    classes = setting.loss.exchangeable_classes
    return ClassSpace.extending(space, classes) if classes else space
