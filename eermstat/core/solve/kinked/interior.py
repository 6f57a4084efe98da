"""Mehrotra's interior-point method, for a kinked risk on a few rows with a quadratic term:

    minimise  v'Hv / 2 + q'v + sum(above * plus - below * minus)    subject to  v @ x + plus - minus = place,

with plus and minus not negative. Each row's multiplier lies between its two slopes, and is one of them unless the row
is on its kink. The rows' variables can be eliminated, so a step costs one weighted least-squares fit. Without H this
is the Frisch-Newton method of quantile regression. Once it is clear which rows are on their kinks, one linear solve
gives the exact optimum.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.objective.kink_rows import KinkRows
from eermstat.core.objective.robust import ON_KINK
from eermstat.core.solve.cones import ConeProgram, Cones
from eermstat.core.solve.definite import solve_definite
from eermstat.core.solve.engine import Candidate, Engine, LazyProof, Proof, Stalled, Task
from eermstat.core.solve.search import has_one_lam, meet
from eermstat.core.solve.solvers import SolverReport, is_named

INTERIOR_POINT = "interior point"
# It takes 10 to 30, and stops after a few that gain nothing.
MOST_STEPS = 150
PATIENCE = 3
# Errors in the gap and the gradient: from which it tries the exact solution, at which it stops, and at which it fails.
NEAR = 1e-7
EXACT = 1e-14
FAILED = 1e-9
DEPENDENT = 1e-11  # a smaller share of the greatest singular value is rounding
DOUBTS = (0, -1, 1, -2, 2, -3)  # changes to the number of rows that are taken to be on their kinks
TO_BOUNDARY = 0.9995  # the share of the way to the boundary that a step may go
# Beyond these a ridge decides nothing, or leaves no digits for the rest.
LEAST_RIDGE = 1e-8
WORST_RIDGE = 1e8


@np.errstate(all="ignore")  # the last steps can run out of digits, and the best point so far is then kept
def minimise(
    rows: KinkRows, hessian: Matrix, start: Vector, linear: Vector | float = 0.0
) -> tuple[Vector, Vector, int]:
    """The optimum, each row's multiplier, and the number of steps. Residuals and the sum of slopes should be near 1."""
    x = rows.x
    v = start
    width = rows.above - rows.below
    residual = rows.place - v @ x
    # ``parts`` are plus and minus; ``room`` is how far the multiplier is from the slopes above and below. They start
    # on the central path, where each of their products is the same.
    level = np.median(width) * (np.median(np.abs(residual)) + 1e-3)
    tilt = np.abs(width * residual) / (2 * level)
    narrow = width / (1 + tilt + np.hypot(1, tilt))
    room = np.where(residual > 0, [narrow, width - narrow], [width - narrow, narrow])
    parts = level / room
    signs = np.array([[1.0], [-1.0]])
    is_linear = not hessian.any()
    best = (v, room, width)
    least = np.inf
    idle = 0
    steps = 0
    while (steps := steps + 1) < MOST_STEPS:
        gradient = hessian @ v + linear
        imbalance = x @ (rows.above - room[0]) - gradient
        apart = rows.place - v @ x - parts[0] + parts[1]
        products = parts * room
        gap = products.sum()
        error = max(gap, np.abs(imbalance).max(initial=0) / max(1.0, np.abs(gradient).max(initial=0)))
        idle = idle + 1 if least < FAILED and error > least / 2 else 0
        ratio = parts / room
        stiffness = 1 / (ratio[0] + ratio[1])
        if error < least:
            best = (v, room, stiffness)
            least = error
        if least < EXACT or idle == PATIENCE or not np.isfinite(error):
            break
        if error < NEAR and (
            exact := _on_face(rows, hessian, linear, v, rows.above - room[0], stiffness > width)
        ):
            return *exact, steps
        stiff = x * stiffness
        system = stiff @ x.T + hessian
        wanted = -parts
        for is_corrector in (False, True):
            target = apart - wanted[0] + wanted[1]
            step = solve_definite(system.copy(), stiff @ target + imbalance) if len(v) else v
            to_room = -signs * (stiffness * (target - step @ x))
            to_parts = wanted - ratio * to_room
            primal, dual = (
                1 / max(-(to / now).min(), 1e-3) for to, now in ((to_parts, parts), (to_room, room))
            )
            primal, dual = (min(1.0, TO_BOUNDARY * each) for each in (primal, dual))
            if not is_linear:
                primal = dual = min(primal, dual)
            if not is_corrector:
                left = np.vdot(parts + primal * to_parts, room + dual * to_room) / gap
                wanted = (left**3 * gap / parts.size - products - to_parts * to_room) / room
        v = v + primal * step
        parts = parts + primal * to_parts
        room = room + dual * to_room
    # Some row is all but on its kink, or all but free to leave it. It is the first or the last of those that seem so.
    v, room, stiffness = best
    order = np.argsort(-stiffness / width)
    count = np.count_nonzero(stiffness > width)
    for change in DOUBTS:
        on = np.isin(np.arange(len(width)), order[: max(count + change, 0)])
        if exact := _on_face(rows, hessian, linear, v, rows.above - room[0], on):
            return *exact, steps
    if not least < FAILED:
        raise Stalled
    return v, rows.above - room[0], steps


def _on_face(
    rows: KinkRows, hessian: Matrix, linear: Vector | float, v: Vector, multipliers: Vector, on: Vector
) -> tuple[Vector, Vector] | None:
    """The nearest point at which the rows ``on`` lie exactly on their kinks, with its multipliers, if it is optimal."""
    multipliers = np.where(
        on, multipliers, np.where(2 * multipliers > rows.above + rows.below, rows.above, rows.below)
    )
    # Weighted so that each multiplier moves in proportion to its range.
    width = (rows.above - rows.below)[on]
    left, singular, right = np.linalg.svd(rows.x[:, on] * width, full_matrices=len(width) < len(v))
    rank = np.count_nonzero(singular > DEPENDENT * singular.max(initial=0))
    inverse = left[:, :rank] / singular[:rank] @ right[:rank] * width
    free = left[:, rank:]
    v = v + inverse @ (rows.place[on] - v @ rows.x[:, on])
    if free.size and hessian.any():
        imbalance = rows.x @ multipliers - hessian @ v - linear
        v = v + free @ np.linalg.lstsq(free.T @ hessian @ free, imbalance @ free, DEPENDENT)[0]
    gradient = hessian @ v + linear
    multipliers[on] += (gradient - rows.x @ multipliers) @ inverse
    multipliers = np.clip(multipliers, rows.below, rows.above)
    residual = rows.place - v @ rows.x
    gap = np.sum((np.where(residual > 0, rows.above, rows.below) - multipliers) * residual)
    imbalance = np.abs(rows.x @ multipliers - gradient).max(initial=0) / max(
        1.0, np.abs(gradient).max(initial=0)
    )
    return (v, multipliers) if max(gap, imbalance) < EXACT else None


def _rough_multipliers(rows: KinkRows, v: Vector) -> Vector:
    """Each row's slope at v; or, for a row that is on its kink, the middle of its two slopes."""
    residual = rows.place - v @ rows.x
    middle = (rows.above + rows.below) / 2
    return np.where(residual > ON_KINK, rows.above, np.where(residual < -ON_KINK, rows.below, middle))


class KinkPoint(NamedTuple):
    """The optimum at one lam, with the scaled program that gave it."""

    lam: Vector
    v: Vector
    risk: float
    penalty: float
    rows: KinkRows
    hessian: Matrix
    linear: Vector
    point: Vector
    multipliers: Vector


@dataclass(frozen=True)
class InteriorPoint(Engine):
    """A lasso is one more kinked row for each slope, and a ridge joins H."""

    def supports(self, task: Task) -> bool:
        net = self.setting.net
        geometry = self.objective.geometry
        if task.rows is None or net is None or net.limits or net.prior or is_named(task.solver):
            return False
        if (self.setting.terms and geometry.images is not None) or self._ridge.max(initial=0) > WORST_RIDGE:
            return False
        null = geometry.gram == 0  # where columns are aliased, only a ridge is sure to decide their weights
        return has_one_lam(task.goal) and bool(
            np.all(np.linalg.eigvalsh(self._ridge[null][:, null]) > LEAST_RIDGE)
        )

    def solve(self, task: Task) -> Candidate:
        assert task.rows is not None and self.setting.net is not None
        geometry = self.objective.geometry
        units = self.objective.units
        data = task.rows
        net = self.setting.net
        slopes = self._slopes
        unit = units.predictor
        rows = data.scaled(units)
        if net.l1:
            lengths = np.linalg.norm(slopes, axis=1)
            cost = net.l1 * lengths / units.gradient
            rows += KinkRows(slopes.T / lengths, np.zeros(len(cost)), -cost, cost)
        v = np.zeros(geometry.size) if task.guess is None else task.guess.v
        steps = 0
        multipliers = rows.above if task.guess is None else _rough_multipliers(rows, v / unit)
        fixed = self._ridge
        linear = np.zeros(geometry.size)
        if task.term is not None:
            fixed = fixed + task.term.curvature * (2 / units.curvature)
            linear = task.term.gradient(linear) / units.gradient

        def primal(lam: Vector) -> KinkPoint:
            nonlocal v, steps, multipliers
            free = (geometry.opacity == 0) | np.isfinite(lam).all()
            hessian = fixed + geometry.stiffness(np.nan_to_num(lam, posinf=0.0)) * (2 / units.curvature)
            hessian = hessian[np.ix_(free, free)]
            own = KinkRows(rows.x[free], rows.place, rows.below, rows.above)
            point = v[free] / unit
            on = (rows.below < multipliers) & (multipliers < rows.above)
            # Towards the end of a search, the same rows stay on their kinks.
            same_face = _on_face(own, hessian, linear[free], point, multipliers, on) if on.any() else None
            point, multipliers, count = (
                (*same_face, 0) if same_face else minimise(own, hessian, point, linear[free])
            )
            v = np.zeros(geometry.size)
            steps = steps + count
            v[free] = unit * point
            penalty = float(np.sum(net.l1 * np.abs(slopes @ v) + net.l2 * np.square(slopes @ v)))
            return KinkPoint(lam, v, data(v), penalty, own, hessian, linear[free], point, multipliers)

        found = meet(self.objective, task.goal, primal, task.guess and task.guess.lam)
        report = SolverReport(INTERIOR_POINT, iterations=steps)
        proof = LazyProof(partial(_proof, found))
        return Candidate(found.v, found.lam, found.risk, proof, report, penalty=found.penalty)

    @property
    def _slopes(self) -> Matrix:
        """The map from v to the weights that a penalty reaches."""
        geometry = self.objective.geometry
        return geometry.coefs[self.setting.is_slope & ~geometry.aliased]

    @property
    def _ridge(self) -> Matrix:
        assert self.setting.net is not None
        return self._slopes.T @ self._slopes * (2 * self.setting.net.l2 / self.objective.units.curvature)


def _proof(found: KinkPoint) -> Proof:
    """With a variable t for each row's loss, which is at least each of its two slopes times its residual."""
    rows = found.rows
    size = len(found.point)
    width = rows.above - rows.below
    slopes = np.array([rows.above, rows.below]) / width
    on_v = sparse.csr_array(np.vstack([-(rows.x * each).T for each in slopes]))
    on_t = sparse.vstack([-sparse.eye_array(len(width), format="csr")] * 2)
    curvature = sparse.csr_array(found.hessian)
    curvature.resize((size + len(width),) * 2)
    program = ConeProgram(
        curvature,
        np.concatenate([found.linear, width]),
        sparse.hstack([on_v, on_t], format="csr"),
        -(slopes * rows.place).ravel(),
        Cones(nonneg=slopes.size),
    )
    losses = (slopes * (rows.place - found.point @ rows.x)).max(axis=0)
    multipliers = [found.multipliers - rows.below, rows.above - found.multipliers]
    return Proof(program, np.concatenate([found.point, losses]), np.concatenate(multipliers))
