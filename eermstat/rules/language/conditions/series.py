"""Tests of one channel of a time series: its levels and extremes, and how fast it rises or falls."""

import math
from dataclasses import dataclass

import numpy as np

from eermstat.inputs.precision import widen
from eermstat.report.prose import counted
from eermstat.rules.language.cells import Cells, Floats
from eermstat.rules.language.conditions.base import NO_LABELS, Condition, Labels
from eermstat.rules.language.conditions.inequalities import COMPARE, NUMBER_WORDS
from eermstat.rules.language.conditions.measured import Measured
from eermstat.rules.language.rounding import as_in_decimals, roundest
from eermstat.rules.language.spelling import spell_name, spell_number
from eermstat.rules.language.tokens import Tokens
from eermstat.rules.language.traces import SERIES, stacked

STATISTICS = {"max": "highest", "min": "lowest", "mean": "average", "first": "first", "last": "last"}


def channel(cells: Cells, name: str) -> Floats:
    """A channel as rows by steps. A table of numbers alone is one channel, with a column for each step."""
    if name == SERIES and all(dtype.kind in "biuf" for dtype in cells.frame.dtypes):
        return widen(cells.frame.to_numpy())
    return cells.computed((stacked, name), lambda: stacked(cells.column(name)))


def _largest(values: Floats) -> Floats:
    return np.fmax.reduce(np.abs(values), axis=1, initial=0)


@dataclass(frozen=True, repr=False)
class SeriesLevel(Measured):
    """A bound on the "max", "min", "mean", "first" or "last" of a channel. Gaps are passed over.

    Examples
    --------
    >>> SeriesLevel("pressure", "max", ">", 7)
    <SeriesLevel max of pressure > 7>
    """

    column: str
    statistic: str
    op: str
    value: float

    @property
    def quantity(self) -> str:
        return f"{self.statistic} of {spell_name(self.column)}"

    def measure(self, cells: Cells) -> Floats:
        values = channel(cells, self.column)
        known = ~np.isnan(values)
        if self.statistic in ("max", "min"):
            return (np.fmax if self.statistic == "max" else np.fmin).reduce(values, axis=1)
        if self.statistic == "mean":
            means = np.nansum(values, axis=1) / np.where(known.any(axis=1), known.sum(axis=1), np.nan)
            return as_in_decimals(means, _largest(values))
        steps = known.argmax(axis=1) if self.statistic == "first" else -1 - known[:, ::-1].argmax(axis=1)
        return values[np.arange(len(values)), steps]

    @classmethod
    def parse(cls, tokens: Tokens) -> list[Condition]:
        statistic = tokens.take(*STATISTICS)
        if not (statistic and tokens.take("of")):
            return []
        return [cls(tokens.name(), statistic, tokens.need(*COMPARE), tokens.number())]

    def in_words(self, labels: Labels = NO_LABELS) -> str:
        subject = f"the {STATISTICS[self.statistic]} value of {labels.get(self.column, self.column)}"
        return f"{subject} {NUMBER_WORDS[self.op]} {spell_number(self.value)}"

    def __str__(self) -> str:
        return f"{self.quantity} {self.op} {spell_number(self.value)}"


@dataclass(frozen=True, repr=False)
class SeriesSwing(Measured):
    """With ``op`` ">=", a channel has a "rise" or a "fall" of ``value`` or more within some steps; with "<", none.

    Examples
    --------
    >>> SeriesSwing("pressure", "fall", 3, ">=", 4)
    <SeriesSwing pressure falls by 4 within 3>
    """

    column: str
    direction: str
    within: int
    op: str
    value: float

    @property
    def quantity(self) -> str:
        return f"{self.direction} of {spell_name(self.column)} within {self.within}"

    def measure(self, cells: Cells) -> Floats:
        from scipy.ndimage import maximum_filter1d

        values = channel(cells, self.column) * (1 if self.direction == "fall" else -1)
        lag = min(self.within, values.shape[1])
        peaks = maximum_filter1d(np.fmax(values, -np.inf), lag + 1, axis=1, mode="nearest", origin=lag // 2)
        return as_in_decimals(np.fmax.reduce(peaks - values, axis=1, initial=0), _largest(values))

    def _cut(self, low: float, high: float) -> tuple[str, float]:
        return "<", roundest(math.nextafter(low, high), high)

    @classmethod
    def parse(cls, tokens: Tokens) -> list[Condition]:
        """As in ``pressure falls by 4 within 3``, or ``pressure does not rise by 2 within 1``."""
        column = tokens.name()
        negated = tokens.take_phrase("does", "not")
        verb = tokens.take("rise", "fall") if negated else tokens.take("rises", "falls")
        if not verb:
            return []
        tokens.need("by")
        amount = tokens.number()
        tokens.need("within")
        within = tokens.whole_number(1)
        tokens.take("step", "steps")
        return [cls(column, verb.removesuffix("s"), within, "<" if negated else ">=", amount)]

    def in_words(self, labels: Labels = NO_LABELS) -> str:
        verb = f"{'never ' if self.upper else ''}{self.direction}s by {spell_number(self.value)} or more"
        return f"{labels.get(self.column, self.column)} {verb} within {counted(self.within, 'step')}"

    def __str__(self) -> str:
        verb = f"does not {self.direction}" if self.upper else f"{self.direction}s"
        return f"{spell_name(self.column)} {verb} by {spell_number(self.value)} within {self.within}"
