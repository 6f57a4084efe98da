"""Where advice must lead: to another outcome, or to a named one."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from eermstat.rules.blackbox.black_box import OutcomeScale
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.causal.arguments import numeric_outcome
from eermstat.rules.language.cells import Floats, Ints, Mask
from eermstat.rules.language.outcomes import Band


def in_band(values: Floats, band: Band) -> Mask:
    return (band.low <= values) & (values < band.high)


@dataclass(frozen=True)
class Target:
    """``toward`` is a class's number, a band of a numeric decision, or None for any outcome but the row's own."""

    scale: OutcomeScale
    toward: int | Band | None

    @classmethod
    def of(cls, toward: Any, scale: OutcomeScale, pool: Pool) -> "Target":
        """From what the user asked for: a class; or a value, "high", "low" or a range of a numeric decision."""
        if toward is None:
            return cls(scale, None)
        if not scale.task.numeric:
            return cls(scale, scale.number(toward))
        if isinstance(toward, Real):
            return cls(scale, scale.outcomes[scale.number(float(toward))])
        return cls(scale, numeric_outcome(toward, pd.Series(pool.values[: pool.n_real])))

    @property
    def has_direction(self) -> bool:
        """False for a numeric decision that may go to any other band, up or down."""
        return self.toward is not None or not self.scale.task.numeric

    def support(self, scores: Floats, own: float) -> Floats:
        """A score that rises towards the target, from each outcome's on the last axis."""
        if not isinstance(self.toward, Band):
            return scores @ self.reached(own, np.arange(scores.shape[-1], dtype=float))
        values = scores[..., 0]
        band = self.toward
        if np.isinf(band.low) or np.isinf(band.high):
            return values if np.isinf(band.high) else -values
        return -np.abs(values - values.clip(band.low, band.high))

    def _own_band(self, own: float) -> Band:
        return self.scale.outcomes[self.scale.number(float(own))]

    def reached(self, own: float, values: Floats) -> Mask:
        """Which decisions are wanted by a row whose ``own`` is given."""
        if isinstance(self.toward, Band):
            return in_band(values, self.toward) & (not self.holds(own))
        if self.scale.task.numeric:
            return ~in_band(values, self._own_band(own))
        return (values != own) & (self.toward is None or values == self.toward)

    def clearance(self, own: float, values: Floats, leads: Floats) -> Floats:
        """How far each decision lies past the boundary, or if negative short of it. NaN stays NaN.

        For classes that is the score's ``leads``, and for numbers the distance from the nearer end of the band.
        """
        if self.scale.task.numeric:
            band = self.toward if isinstance(self.toward, Band) else self._own_band(own)
            leads = np.minimum(np.abs(values - band.low), np.abs(values - band.high))
        return np.where(np.isnan(values), np.nan, np.where(self.reached(own, values), leads, -leads))

    def kinds(self, labels: Ints) -> Ints:
        """A number for each flip, shared by those that count as reaching the same outcome."""
        return labels if self.toward is None else np.zeros_like(labels)

    def holds(self, own: float) -> bool:
        """Whether a row with this decision has the wanted outcome already."""
        return bool(own in self.toward if isinstance(self.toward, Band) else own == self.toward)
