"""The part of a disparity that the recorded columns do not explain: all that records alone can show.

Membership g and the outcome y are each predicted from the other columns. The gap that is left is

    sum (g - E g)(y - E y) / sum (g - E g)^2,

which is zero if either prediction is right and the group makes no difference (Robinson, 1988). It may be
discrimination, or a cause that nobody recorded. The E-value (VanderWeele and Ding, 2017) says how strong
that cause would have to be.
"""

import math
from typing import NamedTuple

import numpy as np

from eermstat.rules.audit.comparison import TwoSamples, design_effect
from eermstat.rules.causal.confounders import Confounders
from eermstat.rules.language.cells import Mask
from eermstat.rules.language.measures import Z95

LEAST_OVERLAP = 5  # the sum of the variances of membership, below which the columns all but decide it


class Remainder(NamedTuple):
    """The gap that is left, its 95% interval and test, and the E-values of it and of the interval's nearer end."""

    difference: float = np.nan
    difference_low: float = np.nan
    difference_high: float = np.nan
    p_value: float = 1.0
    e_value: float = np.nan
    e_value_low: float = np.nan


def e_value(risk: float, difference: float) -> float:
    """How many times as common in the group a hidden cause must be, and how many times it must raise the risk."""
    low, high = sorted([risk, risk - difference])
    ratio = high / low if low > 0 else math.inf if high > 0 else 1.0
    return ratio + math.sqrt(ratio * (ratio - 1))


def remainder(model: Confounders, comparison: TwoSamples, compared: Mask, within: Mask) -> Remainder:
    """The gap that is left ``within`` some rows. The predictions are learned from all that are ``compared``."""
    part = comparison[within]
    risk = model.predict(comparison.agrees.astype(float), compared)[within]
    g = part.marked - model.predict(comparison.marked.astype(float), compared)[within]
    y = part.agrees - risk
    if g @ g < LEAST_OVERLAP or not part.marked.any():
        return Remainder()
    # A small group may by luck show no surprise, so the variance that the model expects is a floor.
    variance = float(np.max([np.sum((g * y) ** 2), g**2 @ (risk * (1 - risk))])) * design_effect(
        g, y, part.people
    )
    difference = float(g @ y / (g @ g))
    se = math.sqrt(variance) / float(g @ g)
    p_value = math.erfc(abs(difference) / se / math.sqrt(2)) if se else 1.0
    # The gap is that of the members who have a counterpart, so their risk is weighted alike.
    own = float(np.average(part.agrees[part.marked], weights=g[part.marked] + 1e-12))
    nearer = np.sign(difference) * max(abs(difference) - Z95 * se, 0)
    ends = difference - Z95 * se, difference + Z95 * se
    return Remainder(difference, *ends, p_value, e_value(own, difference), e_value(own, nearer))
