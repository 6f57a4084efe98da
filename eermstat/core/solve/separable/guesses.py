"""The optima of one quadratic under many sizes of a penalty, all at once.

These are quick, and exact unless columns tie or depend on each other. So each is only a guess, which the active set
checks, and mends if it must.
"""

import numpy as np
from scipy.linalg import blas

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.geometry.matrices import root_of
from eermstat.core.solve.separable.active_set import NetProgram
from eermstat.core.solve.separable.hessians import WholeHessian

SINGULAR = 1e-10  # a pivot, or an eigenvalue, that is a smaller share of the largest is rounding
PIVOTS_PER_WEIGHT = 4  # a safeguard: few weights enter more than once
LATER = 1 - 1e-10  # keeps the event that has just happened from being found again


def lasso_guesses(program: NetProgram, sizes: Vector) -> Matrix:
    """With the program's lasso times each size. The path is straight between the sizes at which the face changes.

    This is the homotopy of Osborne, Presnell and Turlach. The tableau gives the free coordinates and the others'
    gradients as ``level - size * drift``, and a Gauss-Jordan pivot moves a coordinate from one kind to the other.
    """
    assert isinstance(program.hessian, WholeHessian)
    lasso, count = program.lasso, len(program.linear)
    tableau = np.empty((count, count + 1), order="F")
    tableau[:, :count], tableau[:, count] = program.hessian.matrix + np.diag(program.ridge), program.linear
    least = SINGULAR * tableau.diagonal()
    level, force = tableau[:, count], np.zeros(count + 1)  # the lasso's pull on the free coordinates
    free, walls = np.zeros(count), np.array([lasso, -lasso])
    walls[:, (lasso == 0) | (program.low == program.high)] = np.inf

    def pivot(at: int) -> bool:
        row, column, corner = tableau[at].copy(), tableau[:, at].copy(), tableau[at, at]
        if not free[at] and corner <= least[at]:
            return False
        blas.dger(-1 / corner, column, row, a=tableau, overwrite_a=True)
        tableau[at], tableau[:, at] = row / -corner, column / corner
        tableau[at, at], free[at] = 1 / corner, 1 - free[at]
        return True

    for at in np.flatnonzero((lasso == 0) & (program.low < program.high)).tolist():
        pivot(at)
    size, smallest, ends, lines = np.inf, sizes.min(), [], []
    with np.errstate(divide="ignore", invalid="ignore"):
        while size > smallest and len(ends) < PIVOTS_PER_WEIGHT * count:
            drift = tableau @ force
            events = level / (drift + walls)
            events = np.where(events < size * LATER, events, 0.0)
            side, at = divmod(int(events.argmax()), count)
            size = events[side, at]
            ends.append(size)
            lines.append((level * free, drift * free))
            if size <= 0:
                break
            if not pivot(at):
                walls[:, at] = np.inf
            elif free[at]:
                force[at], walls[:, at] = -walls[side, at], 0.0
            else:
                force[at], walls[:, at] = 0.0, (lasso[at], -lasso[at])
    chosen = np.array(lines)[np.searchsorted(-np.array(ends[:-1]), -sizes)]
    return chosen[:, 0] - sizes[:, None] * chosen[:, 1]


def ridge_guesses(program: NetProgram, sizes: Vector) -> Matrix:
    """With the program's ridge times each size, from one eigendecomposition as large as the Hessian's rank."""
    hessian, moves = program.hessian, program.low < program.high
    root = root_of(hessian.matrix) if isinstance(hessian, WholeHessian) else hessian.root
    held, loose = moves & (program.ridge > 0), moves & (program.ridge == 0)
    inverse, spread = np.linalg.pinv(root[loose], SINGULAR), program.ridge[held] ** -0.5
    # The loose coordinates make up for what they can of the others' predictions, and so drop out.
    share = root[held] @ inverse
    scaled = (root[held] - share @ root[loose]) * spread[:, None]
    linear = (program.linear[held] - share @ program.linear[loose]) * spread
    values, vectors = np.linalg.eigh(scaled.T @ scaled)
    real = values > SINGULAR * values.max(initial=0)
    values, vectors = values[real], vectors[:, real]
    x = np.zeros((len(sizes), len(root)))
    x[:, held] = (
        (linear @ scaled @ vectors / (values * (values + sizes[:, None]))) @ vectors.T @ scaled.T * -spread
    )
    x[:, loose] = -x[:, held] @ share - inverse.T @ (inverse @ program.linear[loose])
    return x
