"""The kinds of condition, a file for each. `base.Condition` says what a new kind must provide."""

from eermstat.rules.language.conditions.base import NO_LABELS, Condition, Labels, SqlWriter
from eermstat.rules.language.conditions.events import EventCount, EventPlace, Order, OrderWithin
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
from eermstat.rules.language.conditions.series import SeriesLevel, SeriesSwing
from eermstat.rules.language.conditions.words import Has, HasAny, TextLength

__all__ = [
    "COMPARE",
    "NO_LABELS",
    "OPPOSITE",
    "Condition",
    "DateThreshold",
    "Family",
    "Has",
    "HasAny",
    "EventCount",
    "EventPlace",
    "Order",
    "OrderWithin",
    "SeriesLevel",
    "SeriesSwing",
    "Inequality",
    "Labels",
    "Levels",
    "Linear",
    "Missing",
    "SqlWriter",
    "Terms",
    "TextLength",
    "Threshold",
    "inequality",
    "upper_bound",
]
