"""Separation: a direction along which the risk falls for ever, so that no finite weights are best."""

import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.core.data.sample import Batch
from eermstat.core.geometry.canonical import Geometry
from eermstat.core.objective.risks import Objective
from eermstat.core.objective.setting import Setting
from eermstat.errors import DataError

FAR = (
    50  # Newton steps ahead, where a direction is tested; each lowers a separated row's loss by a factor of e
)
NO_RISE = 1e-3  # in a row's loss over that distance, from the part of the step that is still converging
NO_VARIANCE = 1e-12  # on the link's scale
MOST_NAMED, NOTABLE = 5, 0.05  # the columns to blame: those with this share of the largest one's movement


class Separation(DataError):
    """The risk has no minimum."""


def recedes(objective: Objective, lam: Vector, near: Vector, far: Vector) -> bool:
    """Whether neither a priced conditional variance nor any row's loss rises on the way from one v to another."""
    cond_var = objective.geometry.cond_var
    if np.any((cond_var(far) > 2 * cond_var(near) + NO_VARIANCE)[lam > 0]):
        return False
    before, after = objective.rows_at(near), objective.rows_at(far)

    def rising(batch: Batch) -> int:
        with np.errstate(all="ignore"):
            return int(np.count_nonzero(~(after(batch).value <= before(batch).value + NO_RISE)))

    return objective.sample.sum(rising) == 0


def separation_along(setting: Setting, geometry: Geometry, direction: Vector) -> Separation:
    """The error that names the columns whose weights grow along ``direction``."""
    sizes = np.abs(geometry.coefs @ direction) * geometry.features.spread * setting.is_slope
    blamed = [at for at in np.argsort(-sizes)[:MOST_NAMED] if sizes[at] >= NOTABLE * sizes.max()]
    return Separation(
        f"perfect separation: {', '.join(setting.names[at] for at in blamed)} predicts some or all of the responses "
        "without error, so no finite weights are best. Drop or merge such columns, add l2, or bound the entropy with "
        "lam or eta."
    )
