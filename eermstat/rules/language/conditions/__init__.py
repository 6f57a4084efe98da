"""The kinds of condition, a file for each. `base.Condition` says what a new kind must provide."""

from eermstat.rules.language.conditions.base import NO_LABELS, Condition, Labels, SqlWriter
from eermstat.rules.language.conditions.family import Family
from eermstat.rules.language.conditions.inequalities import (
    COMPARE,
    OPPOSITE,
    DateThreshold,
    Inequality,
    Linear,
    Terms,
    Threshold,
    inequality,
    upper_bound,
)
from eermstat.rules.language.conditions.levels import Levels, Missing
from eermstat.rules.language.conditions.words import Has

__all__ = [
    "COMPARE",
    "NO_LABELS",
    "OPPOSITE",
    "Condition",
    "DateThreshold",
    "Family",
    "Has",
    "Inequality",
    "Labels",
    "Levels",
    "Linear",
    "Missing",
    "SqlWriter",
    "Terms",
    "Threshold",
    "inequality",
    "upper_bound",
]
