"""The bread of the sandwich: J = G + lam * S, half the Hessian of the Lagrangian.

A small change psi in the estimating equations moves the weights by J^-1 psi. Under equality constraints they move only
along the directions that those leave free.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.geometry.canonical import Geometry
from eermstat.core.geometry.matrices import invert, padded
from eermstat.core.solve.certificate import Solution
from eermstat.core.solve.optimiser import Optimiser

RANK_TOLERANCE = 1e-10  # of directions that come from a compiled program, whose entries are near 1
NOT_QUADRATIC = "a penalty that is not quadratic, such as the lasso, gives an estimate that is not normal"


@dataclass(frozen=True)
class Bread:
    geometry: Geometry
    free: Matrix | None = None  # the directions that equality constraints leave; None for all
    penalty: Matrix | None = None  # half the penalty's Hessian along them
    stiffness: Matrix | None = None  # what stands for S, where the fit follows without flattening

    @property
    def size(self) -> int:
        """k, the number of weights that are estimated."""
        return self.geometry.size if self.free is None else self.free.shape[1]

    def inverse(self, curvature: Matrix, lam: Vector) -> Matrix:
        """The inverse of J = curvature + lam * S. At lam = inf only what the signals account for can move."""
        geometry = self.geometry
        at_far_end = np.isinf(lam).all()
        stiffness: Matrix | float = 0.0
        if not at_far_end:
            stiffness = geometry.stiffness(lam) if self.stiffness is None else lam.mean() * self.stiffness
        hessian = curvature + stiffness
        if self.free is None:
            moving = int(np.sum(geometry.opacity == 0)) if at_far_end else geometry.size
            return padded(invert(hessian[:moving, :moving]), geometry.size, geometry.size)
        assert self.penalty is not None
        hessian = self.free.T @ hessian @ self.free + self.penalty
        free = self.free
        if at_far_end and geometry.opacity.any():
            moving = null_space(free[geometry.opacity > 0], rcond=RANK_TOLERANCE)
            hessian = moving.T @ hessian @ moving
            free = free @ moving * (geometry.opacity == 0)[:, None]
        return free @ invert(hessian) @ free.T


def bread_of(optimiser: Optimiser, solution: Solution) -> Bread | str:
    """The bread; or, where the weights are no smooth function of the data, the reason."""
    if corner := _corner(solution):
        return f"the constraint {corner} is active, and an estimate on a boundary is not normal"
    if np.isinf(solution.lam).all() and solution.cond_var.any():
        return "the fit has the lowest entropy that the constraints allow, which is a boundary"
    if optimiser.geometry.images is not None:
        return "there are no more rows than coefficients"
    net = optimiser.setting.net
    return NOT_QUADRATIC if net and net.l1 else face_of(optimiser, solution)


def face_of(optimiser: Optimiser, solution: Solution) -> Bread | str:
    """The bread for as long as the same weights stay at zero, or on their bounds.

    That gives the degrees of freedom and the leverages of a lasso, though not its standard errors.
    """
    if not optimiser.setting.terms:
        return Bread(optimiser.geometry)
    if optimiser.engines.active_set is not None:
        return Bread(optimiser.geometry, *optimiser.engines.active_set.face(optimiser.params(solution)))
    if optimiser.geometry.images is not None or _corner(solution):
        return "the directions in which the weights are free to move are not known"
    smooth = optimiser.engines.conic.smooth_terms
    return NOT_QUADRATIC if smooth is None else Bread(optimiser.geometry, *smooth)


def _corner(solution: Solution) -> str | None:
    """The name of an inequality that is active."""
    return next(
        (row.name for row in solution.kkt.constraints if row.active and row.kind == "inequality"), None
    )
