"""Where a path stops: at values of lam, where forms put it, or at sizes of a penalty as well."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import cycle
from typing import NamedTuple

import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.core.inference.bread import Bread
from eermstat.core.objective.penalties import Lasso, Ridge
from eermstat.core.path.points import PathPoints, lams_meeting, points_of
from eermstat.core.solve.engine import Stalled
from eermstat.core.solve.forms import Form
from eermstat.core.solve.optimiser import Optimiser
from eermstat.core.solve.separable.class_space import space_of
from eermstat.core.solve.separable.sweep import Sweep
from eermstat.core.solve.slope import quadratic_slopes

TERMS = {"l1": Lasso, "l2": Ridge}
# l1 falls from where the first slope enters to this share of it; as in glmnet, less far if columns outnumber rows.
L1_RANGE = 1e-3
WIDE_L1_RANGE = 1e-2
L2_TOP = 10  # times the curvature of all columns together
L2_BOTTOM = 1e-3  # times the least curvature of any column
CLEAR = 1 + 1e-7  # keeps the greatest l1 clear of rounding, where the first slope is about to enter
NO_SLOPES = 100  # an l1 this many times a typical gradient leaves none


@dataclass(frozen=True)
class PenaltyGrid:
    """The ``sizes`` of "l1" or of "l2"."""

    name: str
    sizes: Vector

    @classmethod
    def covering(cls, optimiser: Optimiser, name: str, count: int) -> "PenaltyGrid":
        """From a size that leaves next to nothing of the slopes, down to one that takes next to nothing."""
        geometry = optimiser.geometry
        units = optimiser.objective.units
        space = space_of(optimiser.setting, geometry, optimiser.setting.is_slope & ~geometry.aliased)
        if name == "l2":
            curvatures = units.curvature * space.scale**2
            return cls(name, np.geomspace(L2_TOP * curvatures.sum(), L2_BOTTOM * curvatures.min(), count))
        lasso = Lasso(NO_SLOPES * units.gradient * space.scale.max())
        empty = optimiser.under((lasso,))
        null = empty.require_erm()
        slopes = space.directions[: len(space.scale)] @ empty.model_of(null).gradient(null.v) * space.scale
        top = CLEAR * float(np.abs(slopes).max()) or lasso.l1
        return cls(name, top * np.geomspace(1, L1_RANGE if geometry.images is None else WIDE_L1_RANGE, count))

    def at(self, optimiser: Optimiser, size: float) -> Optimiser:
        """The same programs, in the same coordinates, with this size of the penalty."""
        kind = TERMS[self.name]
        others = tuple(term for term in optimiser.setting.terms if not isinstance(term, kind))
        return optimiser.under((kind(size), *others) if size else others)


def points_over(
    optimiser: Optimiser, grid: PenaltyGrid, lams: Vector, watch: Callable[[Vector], Iterable[float]] = iter
) -> PathPoints:
    """A point for each size at the first lam, then for each size at the second, and so on.

    Only under squared loss do they have further figures, which for any other would take more fits at every point.
    """
    points = PathPoints.joined([_across(optimiser, grid, lam) for lam in watch(lams)])
    engine = optimiser.engines.active_set
    risk = optimiser.objective.exact
    if engine is None or risk is None or optimiser.calibrated:
        return replace(points, figures=dict)

    def figures() -> dict[str, Vector]:
        engines = [replace(engine, setting=grid.at(optimiser, size).setting) for size in grid.sizes]
        faces = (
            Bread(optimiser.geometry, *each.face(row)) for each, row in zip(cycle(engines), points.params)
        )
        df = [
            np.sum(face.inverse(risk.curvature, optimiser.setting.everyone(lam)) * risk.curvature)
            for face, lam in zip(faces, points.lam)
        ]
        return {
            "calibration_slope": quadratic_slopes(optimiser.geometry, points.v),
            "df_effective": np.array(df) + optimiser.objective.sample.projection.rank,
        }

    return replace(points, figures=figures)


def _across(optimiser: Optimiser, grid: PenaltyGrid, lam: float) -> PathPoints:
    objective = optimiser.objective
    engine = optimiser.engines.active_set
    quick = objective.suits_sweep(penalised=bool(grid.sizes.all()))
    if quick and engine is not None and engine.is_usable and not optimiser.calibrated:
        with suppress(Stalled):
            v, params, risk, penalty = Sweep(
                engine, grid.name, grid.sizes, optimiser.setting.everyone(lam)
            ).run()
            lams = np.full(len(risk), lam)
            cond_var = optimiser.geometry.cond_var(v)
            return PathPoints(
                lams, v, v, params, np.zeros(params.shape, dtype=bool), risk, risk + penalty, cond_var
            )
    parts: dict[int, PathPoints] = {}
    last = None
    for at in np.argsort(-grid.sizes).tolist():
        sized = grid.at(optimiser, grid.sizes[at])
        last = sized.at(lam, near=last)
        parts[at] = PathPoints.of(sized, [last])
    return PathPoints.joined([parts[at] for at in sorted(parts)])


class Targets(NamedTuple):
    """The ``values`` of one argument of a fit, such as ``eta`` or ``keep``, and the form that each asks for."""

    name: str
    values: Vector
    forms: list[Form]


@dataclass(frozen=True)
class Stops:
    """The points of a path: its ``lams``, at each size of a ``penalty``; or those that meet the ``targets``."""

    lams: Vector
    penalty: PenaltyGrid | None = None
    targets: Targets | None = None

    @property
    def columns(self) -> dict[str, Vector]:
        """What tells the points apart, in their order."""
        if self.penalty is None:
            return {"lam": self.lams} | (
                {} if self.targets is None else {self.targets.name: self.targets.values}
            )
        sizes = self.penalty.sizes
        return {self.penalty.name: np.tile(sizes, len(self.lams)), "lam": np.repeat(self.lams, len(sizes))}

    def on(self, optimiser: Optimiser) -> "Stops":
        """For other rows, where other lams meet the targets."""
        return (
            self if self.targets is None else replace(self, lams=lams_meeting(optimiser, self.targets.forms))
        )

    def points(self, optimiser: Optimiser, watch: Callable[[Vector], Iterable[float]] = iter) -> PathPoints:
        if self.penalty is None:
            return points_of(optimiser, self.lams, watch)
        return points_over(optimiser, self.penalty, self.lams, watch)
