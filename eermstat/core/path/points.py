"""Many points of one path, and their risk on rows that they were not fitted to."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.inference.equations import LocalFit
from eermstat.core.solve.certificate import Solution
from eermstat.core.solve.exact_path import diagonalise
from eermstat.core.solve.forms import Form
from eermstat.core.solve.optimiser import Optimiser
from eermstat.core.solve.slope import calibration_slope, quadratic_slopes

REACH = 100  # a grid runs from where 1/100 of the most opaque direction is lost to where 1/100 of the least is left
FAINT = 1e-6  # a direction with a smaller share of the greatest opacity does not widen the grid


@dataclass(frozen=True)
class PathPoints:
    """``params`` has a row for each point; ``v`` and ``cond_var`` have a column."""

    lam: Vector
    v: Matrix
    settled: Matrix  # see `Optimiser.settled`
    params: Matrix
    infinite: Matrix  # which of the params stand for infinity
    risk: Vector
    cost: Vector
    cond_var: Matrix
    # Further columns for a table, which cost as much again as the points, and which `folds` never needs.
    figures: Callable[[], dict[str, Vector]] = dict

    @classmethod
    def of(cls, optimiser: Optimiser, found: Sequence[Solution]) -> "PathPoints":
        v, risk, cost, cond_var = (
            np.array([getattr(each, name) for each in found]).T for name in ("v", "risk", "cost", "cond_var")
        )

        def figures() -> dict[str, Vector]:
            return {
                "calibration_slope": np.array([calibration_slope(optimiser, each) for each in found]),
                "df_effective": np.array([LocalFit.of(optimiser, each).df_effective for each in found]),
            }

        lam = _lams(found)
        settled = np.transpose([optimiser.settled(each) for each in found])
        params = np.array([optimiser.params(each) for each in found])
        infinite = np.array(
            [optimiser.estimate(each).is_infinite(optimiser.geometry.coefs) for each in found]
        )
        return cls(lam, v, settled, params, infinite, risk, cost, cond_var, figures)

    @classmethod
    def joined(cls, parts: Sequence["PathPoints"]) -> "PathPoints":
        def figures() -> dict[str, Vector]:
            each = [part.figures() for part in parts]
            return {name: np.concatenate([own[name] for own in each]) for name in each[0]}

        by_row = "params", "infinite"
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts], axis=0 if name in by_row else -1)
            for name in ("lam", "v", "settled", *by_row, "risk", "cost", "cond_var")
        }
        return cls(**arrays, figures=figures)


def grid(optimiser: Optimiser, count: int) -> Vector:
    """A geometric sequence over which every direction goes from free to lost, and each end that has a fit."""
    rates = optimiser.rates
    most, least = (rates.max(), max(rates.min(), FAINT * rates.max())) if len(rates) else (1.0, 1.0)
    first = [0.0] if optimiser.erm else []
    last = [np.inf] if optimiser.limit else []
    middle = np.geomspace(1 / (REACH * most), REACH / least, count - len(first) - len(last))
    return np.concatenate([first, optimiser.objective.units.curvature * middle, last])


def points_of(
    optimiser: Optimiser, lams: Vector, watch: Callable[[Vector], Iterable[float]] = iter
) -> PathPoints:
    """Every user has the same lam. ``watch`` wraps the loop over ``lams``, where there is one."""
    geometry = optimiser.geometry
    if optimiser.has_closed_form:
        path, _ = diagonalise(optimiser.objective.start, geometry.opacity)
        v = path.shrink(lams).T
        risk = path.floor + path.excess(lams)

        def figures() -> dict[str, Vector]:
            df = (1 / (1 + path.stiffness(lams))).sum(axis=1) + optimiser.objective.sample.projection.rank
            return {"calibration_slope": quadratic_slopes(geometry, v), "df_effective": df}

        params = geometry.params(v.T)
        return PathPoints(
            lams, v, v, params, np.zeros(params.shape, dtype=bool), risk, risk, geometry.cond_var(v), figures
        )
    found: list[Solution] = []
    for lam in watch(lams):
        found.append(optimiser.at(lam, near=found[-1] if found else None))
    return PathPoints.of(optimiser, found)


def lams_meeting(optimiser: Optimiser, forms: Iterable[Form]) -> Vector:
    """The lam that each form chooses."""
    found: list[Solution] = []
    for form in forms:
        found.append(optimiser.solve(form.goal(optimiser), found[-1] if found else None))
    return _lams(found)


def _lams(found: Sequence[Solution]) -> Vector:
    return np.array([np.ravel(each.kkt.multiplier)[0] for each in found])
