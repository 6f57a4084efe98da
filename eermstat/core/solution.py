"""What every engine returns."""

from dataclasses import dataclass, field

import numpy as np

from eermstat.core.columns import Matrix, Vector
from eermstat.core.kkt import KKT
from eermstat.core.quadratic import Quadratic


@dataclass(frozen=True)
class Solution:
    """A point of the path, in canonical coordinates. ``lam`` and ``cond_var`` have one entry for each user."""

    v: Vector
    lam: Vector
    risk: float
    cond_var: Vector
    kkt: KKT
    model: Quadratic | None = None  # of the risk near v, where the loss is smooth
    penalty: float = 0.0
    # Where features are aliased, the directions in which v could move at no cost.
    flat: Matrix = field(default_factory=lambda: np.zeros((0, 0)))

    @property
    def cost(self) -> float:
        """The risk with its penalty: what the path trades against V."""
        return self.risk + self.penalty
