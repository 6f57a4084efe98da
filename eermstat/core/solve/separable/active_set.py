"""An active-set method for a quadratic with an elastic net and bounds:

    minimise  x'Hx / 2 + linear'x + sum(lasso * |x| + ridge * x^2 / 2)    subject to  low <= x <= high.

A coordinate is at a corner when it is on a bound, or at zero under the lasso. With those held and the others' signs
fixed, the objective is quadratic on that face, and one linear solve minimises it. Each step does that, stopping at
corners on the way; at a face's minimum, the corners that most want to move are released together. The objective
falls at every step, so the method ends, with exact zeros. From a nearby solution it takes one or two steps, and
for ridge alone it is the closed form.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.solve.engine import Stalled
from eermstat.core.solve.separable.hessians import Hessian

# A slope is zero below the first share of the largest linear term, taken as at most 1, or below the second share of it.
SETTLED = 5e-13
ROUNDING = 4e-15
MOST_REFINEMENTS = 4  # of one face's solution, after which what is left of its slope is rounding too
# A safeguard: a cold start takes far fewer.
STEPS_PER_WEIGHT = 20
SPARE_STEPS = 200
LEAST_RELEASED = 10  # corners at a time; or as many as are free already, so that the face can double
SHARES = (1.0, 0.5, 0.2, 0.05)  # of a step, tried with every coordinate that passes a corner left on it


@dataclass(frozen=True)
class NetProgram:
    """``lasso`` and ``ridge`` may have a row for each of several programs, whose points are then rows too."""

    hessian: Hessian
    linear: Vector
    lasso: Vector
    ridge: Vector
    low: Vector
    high: Vector

    @cached_property
    def tolerance(self) -> float:
        largest = float(np.abs(self.linear).max(initial=0))
        return max(SETTLED * min(largest, 1.0), ROUNDING * largest)

    def gradient(self, x: Matrix) -> Matrix:
        """Of the smooth part."""
        return self.hessian.times(x) + self.linear + self.ridge * x

    def slopes(self, x: Matrix, gradient: Matrix) -> tuple[Matrix, Matrix]:
        """The objective's derivatives from the left and from the right, whatever the bounds."""
        lasso = self.lasso
        return gradient + np.where(x > 0, lasso, -lasso), gradient + np.where(x < 0, -lasso, lasso)

    def descent(self, x: Matrix, gradient: Matrix) -> Matrix:
        """How fast, and which way, each coordinate could lower the objective. All are zero at the optimum."""
        left, right = self.slopes(x, gradient)
        return -np.minimum(right, 0) * (x < self.high) - np.maximum(left, 0) * (x > self.low)

    def is_free(self, x: Matrix) -> Matrix:
        return (x > self.low) & (x < self.high) & ((x != 0) | (self.lasso == 0))

    def minimise(self, start: Vector) -> tuple[Vector, int]:
        """The optimum, and the number of steps to it."""
        x = np.clip(start, self.low, self.high)
        gradient = self.gradient(x)
        refinements = 1
        for steps in range(SPARE_STEPS + STEPS_PER_WEIGHT * len(x)):
            descent = self.descent(x, gradient)
            free = self.is_free(x)
            size = np.abs(descent)
            unsettled = size.max(where=free, initial=0)
            released = np.zeros(0, dtype=int)
            if refinements or unsettled <= self.tolerance:  # the last step was not cut short
                noise = max(self.tolerance, 2 * unsettled if steps else 0.0)
                released = self._most_eager(size * ~free, noise, int(np.count_nonzero(free)))
            if not len(released) and (unsettled <= self.tolerance or refinements > MOST_REFINEMENTS):
                return x, steps
            face, step = self._newton_step(np.flatnonzero(free), released, descent)
            x, gradient, whole = self._advance(x, gradient, face, step, descent[face])
            refinements = 0 if not whole else 1 if np.count_nonzero(free) < len(face) else refinements + 1
        raise Stalled

    def _most_eager(self, size: Vector, noise: float, free: int) -> Index:
        """The corners to release. Without a ridge, no more can be free together than the Hessian's rank."""
        eager = np.flatnonzero(size > noise)
        most = max(free, LEAST_RELEASED)
        if len(size) > self.hessian.rank and not self.ridge.any():
            most = max(1, min(most, (self.hessian.rank - free + 1) // 2))
        return eager if len(eager) <= most else eager[np.argsort(-size[eager], kind="stable")[:most]]

    def _newton_step(self, free: Index, released: Index, descent: Vector) -> tuple[Index, Vector]:
        """The step to the face's minimum. A released coordinate that would move the wrong way stays held."""
        while len(face := np.concatenate([free, released])):
            step = self.hessian.solve(face, self.ridge[face], descent[face])
            onward = step[len(free) :] * descent[released] > 0
            if onward.all():
                return face, step
            released = released[onward]
        raise Stalled

    def _advance(
        self, x: Vector, gradient: Vector, face: Index, step: Vector, descent: Vector
    ) -> tuple[Vector, Vector, bool]:
        """The next point, its gradient, and whether the whole step could be taken."""
        here = x[face]
        low = self.low[face]
        high = self.high[face]
        sign = np.where(here != 0, here, descent) * (self.lasso[face] > 0)
        low, high = np.where(sign > 0, np.maximum(low, 0), low), np.where(sign < 0, np.minimum(high, 0), high)
        moved = x.copy()
        target = here + step
        blocked = np.flatnonzero((target < low) | (target > high))
        if not len(blocked):
            moved[face] = target
            return moved, self.gradient(moved), True
        corners = np.where(step < 0, low, high)[blocked]
        shares = (corners - here[blocked]) / step[blocked]
        first = int(np.argmin(shares))
        least_fall = (descent @ step) * shares[first] * (1 - shares[first] / 2)
        for share in SHARES:
            if np.count_nonzero(shares < share) < 2:
                break
            moved[face] = np.clip(here + share * step, low, high)
            after = self.gradient(moved)
            if (moved[face] - here) @ (descent - (after - gradient)[face] / 2) > least_fall:
                return moved, after, False
        moved[face] = np.clip(here + shares[first] * step, low, high)
        moved[face[blocked[first]]] = corners[first]
        return moved, self.gradient(moved), False
