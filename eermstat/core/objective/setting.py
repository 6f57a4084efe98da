"""Everything that defines a fit apart from its rows and its goal."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.core.geometry.canonical import Layout
from eermstat.core.geometry.showing import Showing
from eermstat.core.objective.losses import Loss
from eermstat.core.objective.penalties import ElasticNet, WeightTerm


@dataclass(frozen=True)
class Setting:
    layout: Layout
    loss: Loss
    names: Sequence[str]  # of the coefficients
    users: Sequence[str]  # each signal, as written
    mean_weight: float = 1.0  # of the weights as given, which may count trials
    terms: tuple[WeightTerm, ...] = ()
    shown: tuple[Hashable, ...] = ()  # the inputs that have joined every signal of the layout
    showing: Showing | None = None  # and how they did

    @property
    def is_slope(self) -> Vector:
        """Which coefficients a penalty reaches."""
        return self.layout.is_slope[self.loss.sources(len(self.layout.features))]

    @property
    def is_listed(self) -> Vector:
        """Which coefficients users see as weights: all but those of the fixed effects."""
        return self.layout.is_listed[self.loss.sources(len(self.layout.features))]

    @property
    def listed_names(self) -> list[str]:
        return [name for name, listed in zip(self.names, self.is_listed) if listed]

    @cached_property
    def net(self) -> ElasticNet | None:
        """The terms, unless some are the user's own."""
        return ElasticNet.of(self.terms)

    def everyone(self, value: float) -> Vector:
        """The same value for each user."""
        return np.full(len(self.users), value)
