"""The engine for a quadratic risk with no penalty or constraint of the user's own.

For a given kappa, choose coordinates z in which L = floor + |z - c|^2 and V - kappa * T = sum(d * z^2). The least
risk with V <= kappa * T is at

    z = c / (1 + lam * d),

where lam makes that sum zero and keeps every 1 + lam * d positive. There is one quadratic constraint, so this is the
global optimum. Any other goal is met by a search over kappa.

cvxpy is the witness. With the negative part of the sum replaced by its tangent, the constraint is a second-order cone.
For a signal of one column that part is a single term, and the cone is the whole problem.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.objective.goals import Primal, RatioBound
from eermstat.core.objective.quadratic import Quadratic
from eermstat.core.solve.engine import Candidate, Engine, Proof, Task
from eermstat.core.solve.following.ratio import VarianceRatio
from eermstat.core.solve.following.stopping import (
    FollowingCandidate,
    Position,
    demand_reachable,
    miss,
    nearest_root,
    stays_at_erm,
)
from eermstat.core.solve.solvers import EXACT, SolverReport, or_default
from eermstat.core.solve.witness import nearest_in_cone

# The search runs over a depth, at which kappa is exp(-2 * depth) of the way from the ceiling to plain ERM. The fit that
# stands for the ceiling itself is so deep that its weights are the ceiling's to five digits, and its kappa to ten.
DEEPEST = math.log(1e5)
LEAST_GAP = 1e-13
FIRST_STEP = 0.1
LONGEST_STEP = 1.0
MET = 1e-11  # a goal that is missed by a smaller share is met
# Relative, in the sum that lam makes zero.
LAM_ERROR = 1e-14
MOST_STEPS = 100
# If plain ERM has no part along the direction that follows best, it is given this share, or no lam would move it there.
NUDGE = 1e-10
SIGNS = np.array([[1.0], [-1.0]])


class Turned(NamedTuple):
    """The optimum at one kappa. In the coordinates ``vectors``, plain ERM is c, the fit z, and S - kappa * M is d."""

    at: Position
    c: Vector
    d: Vector
    z: Vector
    vectors: Matrix | None  # None for the path's own axes


@dataclass(frozen=True)
class FollowingPath:
    """L = floor + |x - erm|^2 and ``v = rest + turn @ x``. S and M are matrices in x, or their diagonals."""

    erm: Vector
    floor: float
    unexplained: Matrix
    total: Matrix
    turn: Matrix
    rest: Vector  # the best weights in the directions that change neither V nor T

    @classmethod
    def of(cls, risk: Quadratic, ratio: VarianceRatio) -> "FollowingPath":
        turn, idle, unexplained, total = ratio.axes
        curvature = risk.curvature
        if (curvature != np.eye(len(curvature))).any():
            # Triangular, so that the idle directions stay idle.
            inverse = lapack.dtrtri(np.linalg.cholesky(turn.T @ curvature @ turn).T)[0]
            turn = turn @ inverse
            own = inverse[idle:, idle:]
            unexplained, total = (
                (own.T * each if each.ndim == 1 else own.T @ each) @ own for each in (unexplained, total)
            )
        descent = risk.slope @ turn / 2
        erm = (curvature @ risk.point) @ turn - descent
        floor = float(risk.value - descent @ descent)
        return cls(erm[idle:], floor, unexplained, total, turn[:, idle:], turn[:, :idle] @ erm[:idle])

    def v(self, found: Turned) -> Vector:
        return self.rest + self.turn @ (found.z if found.vectors is None else found.vectors @ found.z)

    def at(self, share: float, near: float = 0.0) -> Turned:
        """The least risk with V <= share * T, whose lam may be ``near`` this."""
        d = self.unexplained - share * self.total
        vectors = None
        c = self.erm
        if d.ndim == 2:
            d, vectors, _ = lapack.dsyevd(d)
            c = c @ vectors
        lam, z = _on_constraint(c, d, near)
        x = z if vectors is None else vectors @ z
        cond_var = (x * x) @ self.unexplained if vectors is None else x @ self.unexplained @ x
        move = z - c
        cost = self.floor + move @ move
        return Turned(Position(lam, float(cost), float(cond_var), share), c, d, z, vectors)


def _on_constraint(c: Vector, d: Vector, start: float) -> tuple[float, Vector]:
    """The least lam at which z = c / (1 + lam * d) has sum(d * z^2) <= 0, and that z.

    The sum is P - N, its positive terms less its negative ones. Newton's method runs on P^-1/2 - N^-1/2, which is
    nearly linear in lam, and bisects where a step would leave the bracket.
    """
    squares = c * c
    if d @ squares <= 0:
        return 0.0, c
    first = int(d.argmin())
    size = math.sqrt(c @ c)
    if abs(c[first]) < NUDGE * size:
        c = c.copy()
        c[first] = math.copysign(NUDGE * size, c[first])
        squares = c * c
    parts = np.maximum(SIGNS * (d * squares), 0)
    low = 0.0
    high = 1 / max(-float(d[first]), LEAST_GAP**2)
    lam = start if start < high else 0.0
    for _ in range(MOST_STEPS):
        shrinkage = 1 / (1 + lam * d)
        squared = shrinkage * shrinkage
        positive, negative = parts.dot(squared).tolist()
        if abs(positive - negative) <= LAM_ERROR * positive or high - low <= LAM_ERROR * high:
            break
        low, high = (lam, high) if positive > negative else (low, lam)
        rise, fall = parts.dot(squared * shrinkage * d).tolist()
        negative = negative or LEAST_GAP**4
        lam -= (positive**-0.5 - negative**-0.5) / (rise * positive**-1.5 - fall * negative**-1.5)
        lam = lam if low < lam < high else (low + high) / 2
    z = c * shrinkage
    if shrinkage[first] > 1 / math.sqrt(NUDGE):  # 1 + lam * d has lost its digits, and the constraint has not
        z[first] *= math.sqrt(1 + (positive - negative) / (parts[1, first] * squared[first]))
    return lam, z


@dataclass(frozen=True)
class ClosedForm(Engine):
    ratio: VarianceRatio
    paper: Callable[[Task], Candidate]  # solves the paper's programs, whose ends this path shares

    def supports(self, task: Task) -> bool:
        return task.model is not None and not self.setting.terms

    def solve(self, task: Task) -> Candidate:
        assert task.model is not None
        goal = task.goal
        ratio = self.ratio
        path = FollowingPath.of(task.model, ratio)
        v = path.rest + path.turn @ path.erm
        erm = Position(0.0, path.floor, ratio.cond_var(v), ratio(v))
        if stays_at_erm(goal, erm, ratio.lowest):
            return self.paper(task._replace(goal=Primal(self.setting.everyone(0.0))))
        demand_reachable(goal, ratio.lowest)
        span = erm.share - ratio.lowest
        deepest = min(DEEPEST, math.log(span / LEAST_GAP) / 2)

        def depth_of(share: float) -> float:
            gap = min(max(share - ratio.lowest, LEAST_GAP**2), span)
            return min(math.log(span / gap) / 2, deepest)

        last = 0.0 if task.guess is None else float(task.guess.lam[0])

        @cache
        def at(depth: float) -> Turned:
            nonlocal last
            found = path.at(ratio.lowest + span * math.exp(-2 * depth), last)
            last = found.at.lam
            return found

        def missed(depth: float) -> float:
            return miss(goal, at(depth).at if depth else erm, path.floor)

        if isinstance(goal, RatioBound):
            depth = depth_of(goal.unexplained)
        elif isinstance(goal, Primal) and np.isinf(goal.lam).all():
            depth = deepest
        else:
            start = depth_of(ratio(task.guess.v)) if task.guess is not None and last else 0.0
            # Near plain ERM, lam and the root of the risk that is spent grow in proportion to the depth.
            step = min(abs(missed(start)) * start, FIRST_STEP) or FIRST_STEP
            depth = nearest_root(missed, start, (max(step, MET), LONGEST_STEP), (0.0, deepest), MET)
        if depth == deepest and not ratio.lowest:
            return self.paper(task._replace(goal=Primal(self.setting.everyone(np.inf))))
        return self._candidate(task, path.v(at(depth)), at(depth), depth == deepest)

    def _candidate(self, task: Task, v: Vector, found: Turned, at_ceiling: bool) -> Candidate:
        """The proof is for L + lam * V, less the tangent of lam * kappa * T."""
        assert task.model is not None
        risk = task.model
        ratio = self.ratio
        lam = found.at.lam
        tangent = 2 * lam * found.at.share * (ratio.total @ v)
        curvature = risk.curvature + lam * ratio.unexplained
        slope = risk.gradient(np.zeros(len(v))) - tangent
        return FollowingCandidate(
            v,
            lam * ratio.emphasis,
            risk(v),
            Proof.of_minimum(curvature, slope, v, self.objective.units),
            SolverReport() if task.solver == EXACT else _witnessed(found, or_default(task.solver)),
            risk,
            term_gradient=2 * lam * (ratio.unexplained @ v) - tangent,
            at_ceiling=at_ceiling,
        )


def _witnessed(found: Turned, solver: str) -> SolverReport:
    """The report of a solver that finds the same z, from plain ERM and the cone alone."""
    size = np.linalg.norm(found.c)
    d = found.d / np.abs(found.d).max()
    tangent = np.maximum(-d, 0) * found.z
    tangent /= math.sqrt(tangent @ found.z) or 1.0
    z, _, report = nearest_in_cone(found.c / size, np.sqrt(np.maximum(d, 0)), tangent, solver)
    return report.witnessed(float(np.linalg.norm(z - found.z / size)))
