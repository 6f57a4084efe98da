"""A gap in rates, split into the shares of some conditions and a rest, which add up to it (Gelbach, 2016).

The outcome is regressed on membership and on all the conditions at once. A condition's share is its coefficient
times how much more common it is in the group. Conditions that overlap are therefore not counted twice, and their
order does not matter.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eermstat.rules.audit.comparison import TwoSamples, residual
from eermstat.rules.language.cells import Mask
from eermstat.rules.language.measures import Z95

# Membership is scaled by this. Least squares of least norm then gives the gap to a condition that is the group itself.
MEMBERSHIP_SCALE = 1e-3


class Share(NamedTuple):
    """A part of a difference in rates, and its 95% interval."""

    difference: float
    difference_low: float
    difference_high: float


def split_gap(comparison: TwoSamples, conditions: Sequence[Mask]) -> list[Share]:
    """The share of each condition, and last the rest."""
    group = residual(comparison.marked, comparison.strata)
    outcome = residual(comparison.agrees, comparison.strata)
    met = np.column_stack([residual(rows, comparison.strata) for rows in conditions])
    design = np.column_stack([met, MEMBERSHIP_SCALE * group])
    inverse = np.linalg.pinv(design, rcond=1e-9)
    coefficients = inverse @ outcome
    effects = coefficients[:-1]
    contrast = group / (group @ group)  # its product with a column is the group's excess in that column
    excess = contrast @ met
    gap = contrast @ outcome

    # Each row's influence on each share: through the effect, and through the excess.
    on_effects = inverse[:-1].T * (outcome - design @ coefficients)[:, None]
    on_excess = contrast[:, None] * (met - np.outer(group, excess))
    on_shares = on_effects * excess + on_excess * effects
    on_rest = contrast * (outcome - gap * group) - on_shares.sum(axis=1)
    errors = [np.linalg.norm(np.bincount(comparison.people, one)) for one in [*on_shares.T, on_rest]]
    shares = np.append(effects * excess, gap - effects @ excess).tolist()
    return [Share(share, share - Z95 * error, share + Z95 * error) for share, error in zip(shares, errors)]
