"""Copies of windows of time series, and advice on them. Each channel stays within the range that it has in the data."""

from collections.abc import Iterator, Sequence
from copy import copy
from itertools import pairwise
from random import Random
from typing import Any, Self

import numpy as np

from eermstat.errors import DataError
from eermstat.rules.language.cells import Floats, Ints, Mask
from eermstat.rules.language.rounding import significant
from eermstat.rules.language.spelling import spell_name, spell_number
from eermstat.rules.spaces.objects import Edit, ObjectSpace, known_name
from eermstat.rules.spaces.series_reader import SeriesReader

POOL_VALUES = 20_000_000  # large windows get fewer copies
STEEPEST = 0.25  # the largest share of a window over which a copy's new rise or fall is spread
SIZES = (0.25, 0.5, 1, 2, 4)  # of the shifts that advice tries, in standard deviations
STRETCHES = 6  # into which advice cuts a window


def _ramp(n_steps: int, start: int, length: int) -> Floats:
    """0 up to ``start``, and 1 from ``length`` steps later."""
    return np.clip((np.arange(n_steps) - start) / length, 0, 1)


def _mean(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else 0.0


class SeriesSpace(ObjectSpace[SeriesReader]):
    """A channel that holds only whole numbers does so in every copy."""

    batch = 1_000
    # For each channel, in the real windows:
    low: Floats
    high: Floats
    spread: Floats
    whole: Mask

    def __init__(self, data: Any, channels: Sequence[str] | None = None) -> None:
        super().__init__(SeriesReader.of(data, channels), data)
        self.reader.frame(self.objects)  # refuses ragged windows
        if all(np.isnan(window).all() for window in self.objects):
            raise DataError("every value of every window is missing.")
        self.room = POOL_VALUES // self.objects[0].size

    def prepared(self, rows: Ints, labels: Ints, rng: np.random.Generator) -> Self:
        values = np.concatenate(self.inputs(rows))
        space = copy(self)
        space.low = np.fmin.reduce(values)
        space.high = np.fmax.reduce(values)
        space.spread = np.sqrt([_mean((column - _mean(column)) ** 2) for column in values.T])
        space.whole = ~(values % 1 > 0).any(axis=0)
        return space

    def subject(self, name: str) -> str:
        return known_name(name, self.reader.channels, "channel")

    def _kept_in_range(self, changed: Floats, original: Floats, j: int) -> Floats:
        changed = np.clip(changed, np.fmin(self.low[j], original), np.fmax(self.high[j], original))
        return changed.round() if self.whole[j] else changed

    def _varied_channel(self, own: Floats, other: Floats, spread: float, random: Random) -> Floats:
        action = random.randrange(5)
        if action == 0:
            return other
        start = random.randrange(len(own) - 1)
        if action == 1:  # it goes on from where it is, as the donor does
            return np.concatenate([own[:start], other[start:] + np.nan_to_num(own[start] - other[start])])
        if action == 2:  # a rise or a fall
            length = random.randint(1, 1 + int(STEEPEST * len(own)))
            return own + random.gauss(0, spread) * _ramp(len(own), start, length)
        if action == 3:
            return own + random.gauss(0, spread / 2)
        return own + random.uniform(-0.5, 0.5) * (own - _mean(own))

    def varied(self, origin: int, donor: int, random: Random) -> Floats:
        window = self.objects[origin].copy()
        n_channels = window.shape[1]
        other = self.objects[donor] if len(self.objects[donor]) == len(window) else window
        for j in random.sample(range(n_channels), random.randint(1, n_channels)):
            changed = self._varied_channel(window[:, j], other[:, j], self.spread[j], random)
            window[:, j] = self._kept_in_range(changed, window[:, j], j)
        return window

    def _amounts(self, j: int) -> list[float]:
        amounts = (significant(size * self.spread[j], 1) for size in SIZES)
        return sorted({round(amount) if self.whole[j] else amount for amount in amounts} - {0})

    def _changes(self, values: Floats, j: int) -> Iterator[tuple[int, str, str, Floats, int]]:
        """For one channel: the place, the name, the words, the new values and the direction of each change."""
        name = spell_name(self.reader.channels[j])
        for amount in self._amounts(j):
            yield 0, name, f"raise {name} by {spell_number(amount)} throughout", values + amount, 1
            yield 0, name, f"lower {name} by {spell_number(amount)} throughout", values - amount, -1
        for share in (0.25, 0.5, 0.75):
            words = f"shrink the swings of {name} about its mean by {share:.0%}"
            words += " (in whole numbers)" if self.whole[j] else ""
            yield 0, name, words, values - share * (values - _mean(values)), 0
        levels = np.linspace(np.fmin.reduce(values), np.fmax.reduce(values), 12)[1:-1]
        for level in sorted({significant(level, 2) for level in levels if np.isfinite(level)}):
            level = round(level) if self.whole[j] else level
            yield 0, name, f"keep {name} at {spell_number(level)} or less", np.minimum(values, level), -1
            yield 0, name, f"keep {name} at {spell_number(level)} or more", np.maximum(values, level), 1
        edges = np.unique(np.linspace(0, len(values), STRETCHES + 1).round().astype(int))
        for place, (start, end) in enumerate(pairwise(edges.tolist()), 1):
            steps = f"in steps {start + 1} to {end}" if end > start + 1 else f"at step {end}"
            inside = (np.arange(len(values)) >= start) & (np.arange(len(values)) < end)
            for amount in self._amounts(j):
                for verb, sign in (("raise", 1), ("lower", -1)):
                    words = f"{verb} {name} by {spell_number(amount)} {steps}"
                    yield place, f"{name} {steps}", words, values + sign * amount * inside, sign

    def possible_edits(self, origin: int) -> list[Edit]:
        """An edit's ``how`` is a channel and its new values. ``old`` and ``new`` are the means of what changes."""
        edits = []
        for j, values in enumerate(self.objects[origin].T):
            for place, name, words, changed, direction in self._changes(values, j):
                changed = changed.round() if self.whole[j] else changed
                moved = np.abs(changed - values) > 0
                if moved.any() and np.array_equal(
                    changed, self._kept_in_range(changed, values, j), equal_nan=True
                ):
                    extent = float(np.sqrt(_mean((changed - values) ** 2)) / (self.spread[j] or 1))
                    means = _mean(values[moved]), _mean(changed[moved])
                    place += j * (STRETCHES + 1)
                    edits.append(
                        Edit(
                            place,
                            self.reader.channels[j],
                            name,
                            *means,
                            words,
                            (j, changed),
                            direction,
                            extent,
                        )
                    )
        return edits

    def edited(self, item: Floats, edits: Sequence[Edit]) -> Floats:
        window = item.copy()
        for j, changed in (edit.how for edit in edits):
            window[:, j] = changed + (window[:, j] - item[:, j])
        return window
