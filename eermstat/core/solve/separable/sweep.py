"""The fits at one lam for many sizes of l1, or of l2, with one certificate for them all.

For a quadratic risk `guesses` gives them at once. For any other smooth risk each starts where the last two point, and
Newton steps keep their curvature for as long as it serves, so that most passes over the rows find only a gradient.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.objective.quadratic import Quadratic
from eermstat.core.solve.certificate import TOLERANCE
from eermstat.core.solve.engine import Stalled
from eermstat.core.solve.separable.active_set import NetProgram
from eermstat.core.solve.separable.engine import ROUNDING, ActiveSet
from eermstat.core.solve.separable.guesses import lasso_guesses, ridge_guesses
from eermstat.core.solve.separable.proof import proof_of

PRECISION = TOLERANCE / 10  # of the slopes, summed over the coordinates as the certificate sums them
NEAR = 1e-4  # a guess that is further out is a worse start than the fit before it
SLOW = 0.1  # a step that leaves this share of the error asks for a new curvature
MOST_STEPS = 30
FLAT = 1e-6  # of a typical curvature


class Swept(NamedTuple):
    """A fit for each size: ``v`` has a column for each, and ``params`` a row."""

    v: Matrix
    params: Matrix
    risk: Vector
    penalty: Vector


@dataclass(frozen=True)
class Sweep:
    """``name`` is "l1" or "l2", whose ``sizes`` take the place of the engine's own."""

    engine: ActiveSet
    name: str
    sizes: Vector
    lam: Vector

    @np.errstate(all="ignore")  # a step that overflows is caught by its error
    def run(self) -> Swept:
        """Raises `Stalled` where the fits need the care that the engines give to one at a time."""
        engine = self.engine
        objective = self.engine.objective
        if np.isinf(self.lam).all() and engine.pinned is None:
            raise Stalled
        program = engine.program(objective.start, self.lam)
        if objective.exact is None:
            x, risk, program = self._follow(program)
        else:
            x = self._solve(program)
            risk = objective.exact(self._v(x))
        programs = self._sized(program, self.sizes[:, None])
        if not proof_of(programs, x).residuals().worst < TOLERANCE:
            raise Stalled
        v = self._v(x)
        opaque = objective.geometry.opacity > 0
        v[np.ix_(np.linalg.norm(v[:, opaque], axis=1) < ROUNDING * objective.units.predictor, opaque)] = 0.0
        return Swept(v.T, engine.params(x), risk, engine.penalty(programs, x))

    def _v(self, x: Matrix) -> Matrix:
        v = self.engine.objective.units.predictor * x @ self.engine.space.directions
        return v * (self.engine.objective.geometry.opacity == 0) if np.isinf(self.lam).all() else v

    def _sized(self, program: NetProgram, size: Matrix | float) -> NetProgram:
        lasso, ridge = self.engine.unit_terms
        return (
            replace(program, lasso=size * lasso)
            if self.name == "l1"
            else replace(program, ridge=size * ridge)
        )

    def _solve(self, program: NetProgram) -> Matrix:
        x = np.full((len(self.sizes), len(program.linear)), np.nan)
        if not (np.isfinite([program.low, program.high]) & (program.low < program.high)).any():
            if self.name == "l1":
                x = lasso_guesses(self._sized(program, 1.0), self.sizes)
            elif not program.lasso.any():
                x = ridge_guesses(self._sized(program, 1.0), self.sizes)
        programs = self._sized(program, self.sizes[:, None])
        x = np.clip(x, program.low, program.high)
        errors = np.abs(programs.descent(x, programs.gradient(x))).sum(axis=1)
        last = np.zeros(len(program.linear))
        for at in np.argsort(-self.sizes):
            if not errors[at] < PRECISION / len(x):
                x[at] = self._sized(program, self.sizes[at]).minimise(x[at] if errors[at] < NEAR else last)[0]
            last = x[at]
        return x

    def _follow(self, program: NetProgram) -> tuple[Matrix, Vector, NetProgram]:
        """The points, their risks, and a program with the true gradient at each, in the rows of its linear term."""
        engine = self.engine
        objective = self.engine.objective
        order = np.argsort(-self.sizes)
        stiffness = 2 * objective.geometry.stiffness(np.nan_to_num(self.lam, posinf=0.0))
        points, slopes = np.zeros((2, len(order), len(program.linear)))
        risks = np.zeros(len(order))
        x = self._sized(program, self.sizes[order[0]]).minimise(points[0])[0]
        for rank, at in enumerate(order):
            before = np.inf
            sized = self._sized(program, self.sizes[at])
            if len(last := order[max(rank - 2, 0) : rank]):
                x = self._ahead(sized, self.sizes[at], self.sizes[last], points[last], slopes[last])
            for _ in range(MOST_STEPS):
                v = self._v(x)
                risks[at], slope = objective.slope_at(v)
                slopes[at] = engine.space.directions @ (slope + stiffness @ v) / objective.units.gradient
                error = np.abs(sized.descent(x, slopes[at] + sized.ridge * x)).sum()
                if error < PRECISION:
                    break
                if not np.isfinite(error):
                    raise Stalled
                if error > SLOW * before:
                    program = engine.program(self._bent(v), self.lam)
                    sized = self._sized(program, self.sizes[at])
                before = error
                x = replace(sized, linear=slopes[at] - sized.hessian.times(x)).minimise(x)[0]
            else:
                raise Stalled
            points[at] = x
        return points, risks, replace(program, linear=slopes - program.hessian.times(points))

    def _bent(self, v: Vector) -> Quadratic:
        """The risk's model at v. If it has flattened out, rows are separated, and a small gradient proves little."""
        objective = self.engine.objective
        model = objective.model_at(v)
        null = objective.geometry.null_directions
        if np.any(np.linalg.eigvalsh(null.T @ model.curvature @ null) < FLAT * objective.units.curvature):
            raise Stalled
        return model

    def _ahead(
        self, program: NetProgram, size: float, sizes: Vector, points: Matrix, slopes: Matrix
    ) -> Vector:
        """The optimum if the model's error goes on as it did between the last points, and for no longer."""
        linear = slopes - program.hessian.times(points)
        share = min((sizes[-1] - size) / (sizes[0] - sizes[-1]), 1.0) if sizes[0] > sizes[-1] else 0.0
        return replace(program, linear=linear[-1] + share * (linear[-1] - linear[0])).minimise(points[-1])[0]
