"""Everything that defines a fit apart from its rows and its goal."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eermstat.core.columns import Vector
from eermstat.core.geometry import Layout
from eermstat.core.losses import Loss
from eermstat.core.terms import Term


@dataclass(frozen=True)
class Setting:
    layout: Layout
    loss: Loss
    names: Sequence[str]  # of the coefficients
    users: Sequence[str]  # each signal, as written
    mean_weight: float = (
        1.0  # of the rows' weights as given, which count trials where the dispersion is known
    )
    terms: tuple[Term, ...] = ()

    def everyone(self, value: float) -> Vector:
        """The same value for each user."""
        return np.full(len(self.users), value)
