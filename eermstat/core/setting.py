"""Everything that defines a fit apart from its rows and its goal."""

from collections.abc import Sequence
from dataclasses import dataclass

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
