"""Errors near the far end of the path, where a budget is about to stop binding.

There the weights are no smooth function of the moments: a little more budget leaves them at zero, so the delta method
gives them no error at all, though the next sample may not. So the moments are drawn from their normal distribution,
and the budget is solved again on each draw.

Only one combination of the moments moves lam, so it is drawn at fixed quantiles, and the others are integrated out.
The draws are those on the side where the budget binds harder. Each stands for its mirror image too, which the far end
would cut off, so that an interval of so many standard errors reaches as far as the draws' percentiles do.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.geometry.construction import NEGLIGIBLE
from eermstat.core.geometry.matrices import root_of
from eermstat.core.inference.bread import Bread
from eermstat.core.inference.equations import LocalFit
from eermstat.core.solve.exact_path import ExactPath
from eermstat.core.solve.optimiser import Optimiser

NEAR = 4  # the far end is near when 1 / lam is within this many standard errors of 0
ALMOST_THERE = 1e3  # at this lam * S, over the risk's curvature, a fit is the far end to three digits
# A budget with more to spare than this many standard errors counts as having that much, so that no error is 0.
MOST_TO_SPARE = 1.0
DRAWS = 16


class Noise(NamedTuple):
    """The first-order errors of the mean psi and of lam: their covariances."""

    psi: Matrix
    across: Vector
    lam: float


def last_binding(optimiser: Optimiser) -> LocalFit:
    """A fit just short of the far end, where the estimating equations still have a term for S.

    V is 0 there, and so is V / T, so the path that follows without flattening arrives as the paper's does.
    """
    optimiser = optimiser.paper
    opacity = optimiser.geometry.opacity
    lam = ALMOST_THERE * optimiser.objective.units.curvature / opacity[opacity > 0].min()
    return LocalFit.of(optimiser, optimiser.at(lam, near=optimiser.limit))


def is_near(fit: LocalFit, noise: Noise) -> bool:
    return bool(NEAR**2 * noise.lam > fit.lam[0] ** 2)


def redrawn(fit: LocalFit, curvature: Matrix, noise: Noise, spare: float) -> Matrix:
    """The mean square distance of the draws' v from the fit's, whose budget has ``spare`` risk unspent."""
    lam = fit.lam[0]
    (basis, opacity, v) = _path_coordinates(fit, curvature)
    erm = v * (1 + lam * opacity)
    lost = lam * opacity / (1 + lam * opacity)
    # For each standard error by which lam falls: the move of plain ERM's coordinates, and that of the budget.
    along = -basis.T @ noise.across / np.sqrt(noise.lam)
    slope = 2 * (erm**2 * lost) @ (opacity / (1 + lam * opacity) ** 2) * np.sqrt(noise.lam)
    budget = np.square(erm * lost).sum()
    drift = 2 * (erm * lost**2) @ along - slope
    budget += min(max(spare, 0.0), MOST_TO_SPARE * slope)

    quantiles = ndtri(0.5 + (np.arange(DRAWS) + 0.5) / (2 * DRAWS))
    quantiles /= np.sqrt(np.mean(quantiles**2))
    paths = [ExactPath(erm + each * along, opacity, 0.0) for each in quantiles]
    lams = [path.lam_for_excess(budget + each * drift, lam) for path, each in zip(paths, quantiles)]
    shares = np.array([1 / (1 + path.stiffness(each)) for path, each in zip(paths, lams)])
    moves = shares * [path.erm for path in paths] - v
    others = basis.T @ noise.psi @ basis - np.outer(along, along)
    return basis @ (moves.T @ moves + shares.T @ shares * others) @ basis.T / DRAWS


def _path_coordinates(fit: LocalFit, curvature: Matrix) -> tuple[Matrix, Vector, Vector]:
    """Free directions in which the Hessian is the identity and S is diagonal; that diagonal; and the fit in them."""
    assert isinstance(fit.bread, Bread)
    opacity = fit.optimiser.geometry.opacity
    root = root_of(fit.bread.inverse(curvature, np.zeros(1)))
    _, singular, right = np.linalg.svd(np.sqrt(opacity)[:, None] * root)
    basis = root @ right.T
    own = singular**2 * (singular > NEGLIGIBLE * singular.max())
    return basis, own, basis.T @ (opacity * fit.solution.v) / np.where(own > 0, own, np.inf)
