"""Whether a bound on the entropy clearly binds, or may bind by chance.

A bound that binds by chance pins the size of the weights, so errors that allowed for it would make noise look
significant. The test is on the gain in risk from lifting the bound: m * (L - L0) / L0 must pass the 99% point of
chi-square on the number of slopes that a bound can shrink. Uneven noise or clusters inflate that statistic, so its
robust counterpart must pass the 95% point too.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from eermstat.core.data.columns import Vector
from eermstat.core.inference.bread import Bread
from eermstat.core.inference.equations import LocalFit, linear
from eermstat.core.inference.stack import Equation, Evaluate, mean_of

LEVEL = 0.01
ROBUST_LEVEL = 0.05


@dataclass(frozen=True)
class BindingTest:
    """``noise`` has the gain's variance. ``dispersion`` gives two values for each row, whose sums' ratio is L0."""

    gain: float
    slopes: int
    noise: Equation
    dispersion: Callable[[Evaluate], tuple[Vector, Vector]]

    @classmethod
    def of(cls, fit: LocalFit) -> "BindingTest | None":
        """None where plain ERM does not exist, so that the bound binds beyond doubt."""
        geometry = fit.optimiser.geometry
        rows = fit.rows
        ordinary = fit.optimiser.objective.ordinary
        slopes = max(int(np.count_nonzero(geometry.opacity)), 1)
        if ordinary and fit.model is not None and isinstance(fit.bread, Bread):
            # One Newton step leads to plain ERM: exactly so for squared loss.
            force = fit.penalty_gradients @ fit.lam
            step = fit.bread.inverse(fit.model.curvature, np.zeros(1)) @ force
            shift = linear(geometry.predictor @ step)

            def score(evaluate: Evaluate) -> Vector:
                return evaluate(rows).score - evaluate(rows).curvature * evaluate(shift)

            noise = mean_of(
                "gain", lambda evaluate: evaluate(shift) * score(evaluate), 0.0, scored=step[:, None]
            )
            return cls(float(step @ force), slopes, noise, lambda e: (score(e) ** 2, e(rows).curvature))
        if fit.optimiser.erm is None:
            return None
        erm = fit.erm.rows
        gain = fit.solution.risk - fit.erm.solution.risk
        noise = mean_of("gain", lambda evaluate: (evaluate(rows).value - evaluate(erm).value) / 2, gain / 2)
        if not ordinary:  # a likelihood, whose dispersion is 1
            return cls(gain, slopes, noise, lambda evaluate: (np.ones(1), np.ones(1)))
        return cls(gain, slopes, noise, lambda evaluate: (evaluate(erm).value, np.ones(1)))

    def passes(self, count: int, dispersion: Vector, variance: float) -> bool:
        squares, weight = dispersion
        clear = count * self.gain * weight >= chdtri(self.slopes, LEVEL) * squares
        return bool(clear and self.gain**2 > chdtri(self.slopes, ROBUST_LEVEL) * variance)
