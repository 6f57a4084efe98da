"""The optima of one quadratic under many sizes of a penalty, all at once.

These are quick, and exact unless columns tie or depend on each other. So each is only a guess, which the active set
checks, and mends if it must.
"""

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.geometry.matrices import root_of
from eermstat.core.solve.separable.active_set import NetProgram
from eermstat.core.solve.separable.hessians import WholeHessian

SINGULAR = 1e-10  # a pivot, or an eigenvalue, that is a smaller share of the largest is rounding
PIVOTS_PER_WEIGHT = 4  # a safeguard: few weights enter more than once
LATER = 1 - 1e-10  # keeps the event that has just happened from being found again


class SweptHessian:
    """The Hessian under Goodnight's sweep operator, which solves for the ``free`` coordinates.

    Each sweep is a change of rank one. Those are kept in place of the matrix, so a wide one is never formed.
    """

    def __init__(self, program: NetProgram, most: int) -> None:
        self.program = program
        self.count = 0
        self.free = np.zeros(len(program.linear))
        self.changes = np.empty((most, len(self.free)))
        self.pivots = np.empty(most)

    def sweep(self, at: int, sides: Matrix) -> bool:
        """Free a coordinate, or hold it again, and update the right-hand ``sides``; unless others reproduce it."""
        changes = self.changes[: self.count]
        was_free = self.free[at]
        own = self.program.hessian.row(at)
        row = own - (changes[:, at] / self.pivots[: self.count]) @ changes
        pivot = row[at] + self.program.ridge[at] - 2 * was_free
        if not was_free and pivot <= SINGULAR * own[at]:
            return False
        row[at] = pivot + 2 * was_free - 1
        sides -= sides[:, at, None] / pivot * row
        self.changes[self.count], self.pivots[self.count], self.free[at] = row, pivot, 1 - was_free
        self.count += 1
        return True


def lasso_guesses(program: NetProgram, sizes: Vector) -> Matrix:
    """With the program's lasso times each size; NaN for sizes that it does not reach.

    This is the homotopy of Osborne, Presnell and Turlach: the path is straight between the sizes at which a coordinate
    reaches zero or leaves it. ``level + size * drift`` is minus each free coordinate, and each other's gradient.
    """
    lasso = program.lasso
    count = len(program.linear)
    moves = program.low < program.high
    most = PIVOTS_PER_WEIGHT * program.hessian.rank
    swept = SweptHessian(program, most + 1)
    sides = np.array([program.linear, np.zeros(count)])
    (level, drift), force = sides, np.zeros(count)
    walls = np.where((lasso > 0) & moves, [lasso, -lasso], np.inf)  # the forces with which each could enter
    for at in np.flatnonzero((lasso == 0) & moves).tolist():
        swept.sweep(at, sides)
    x = np.full((len(sizes), count), np.nan)
    order = np.argsort(sizes).tolist()
    size = np.inf
    with np.errstate(divide="ignore", invalid="ignore"):
        while order and swept.count < most:
            events = level / -(drift + walls)
            events = np.where(events < size * LATER, events, 0.0)
            side, at = divmod(int(events.argmax()), count)
            size = max(events[side, at], 0.0)
            while order and sizes[order[-1]] >= size:
                reached = order.pop()
                x[reached] = (level + sizes[reached] * drift) * -swept.free
            if not order:
                break
            if swept.free[at]:
                swept.sweep(at, sides)
                drift[at] -= force[at]
                walls[:, at] = lasso[at], -lasso[at]
            else:
                force[at] = walls[side, at]
                drift[at] += force[at]
                walls[:, at] = 0.0 if swept.sweep(at, sides) else np.inf
    return x


def ridge_guesses(program: NetProgram, sizes: Vector) -> Matrix:
    """With the program's ridge times each size, from one eigendecomposition as large as the Hessian's rank."""
    hessian = program.hessian
    moves = program.low < program.high
    root = root_of(hessian.matrix) if isinstance(hessian, WholeHessian) else hessian.root
    ridged = moves & (program.ridge > 0)
    loose = moves & (program.ridge == 0)
    inverse = np.linalg.pinv(root[loose], SINGULAR)
    spread = program.ridge[ridged] ** -0.5
    # The loose coordinates make up for what they can of the others' predictions, and so drop out.
    share = root[ridged] @ inverse
    scaled = (root[ridged] - share @ root[loose]) * spread[:, None]
    linear = (program.linear[ridged] - share @ program.linear[loose]) * spread
    values, vectors = np.linalg.eigh(scaled.T @ scaled)
    real = values > SINGULAR * values.max(initial=0)
    values = values[real]
    vectors = vectors[:, real]
    x = np.zeros((len(sizes), len(root)))
    x[:, ridged] = (
        (linear @ scaled @ vectors / (values * (values + sizes[:, None]))) @ vectors.T @ scaled.T * -spread
    )
    x[:, loose] = -x[:, ridged] @ share - inverse.T @ (inverse @ program.linear[loose])
    return x
