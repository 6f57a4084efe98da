"""Exclusions: levels or ranges of two columns that never meet in the data, though by chance they should.

Each column is cut into bins, and its *sets* are a level, all levels but one, or the values below or above an
edge. Sets of a and of b rows, out of n, share no row by chance with probability C(n - a, b) / C(n, b). Where
that is too small for any of the pairs tried, no query puts the two together. A stray row or two is
allowed for, where chance would put hundreds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from eermstat.rules.blackbox.table_space import Feature
from eermstat.rules.language.cells import Floats, Ints, Mask
from eermstat.rules.language.conditions import OPPOSITE
from eermstat.rules.language.rounding import round_cut
from eermstat.rules.language.spelling import spell_cell, spell_name

RANGES = 32  # the bins of an ordered column
MAX_LEVELS = 100  # the commonest levels of any other
FEW_LEVELS = 12  # where a partner has no more, the ends of each level's range are edges too
FALSE_ALARM = 0.01  # the chance of any exclusion among independent columns
LEAST_ROWS = 3  # rows that chance would put where an exclusion adds to those before it
SAMPLE = 5_000  # rows on which pairs are screened
MAX_TRIED = 2_000  # of a wide table's pairs, the most correlated
MAX_PAIRS = 200  # the clearest, which are kept
STRAYS = 0.01  # of the rows that chance would put in two sets: so many may be there, and the sets still "never" meet


@dataclass(frozen=True, eq=False)
class Binning:
    """A column's bins. ``codes`` are its levels, or if it is ``ordered`` the greatest value of each range.

    One more bin holds an ordered column's gaps, or the levels that are rare or new.
    """

    feature: Feature
    codes: Ints
    ordered: bool

    @classmethod
    def learn(cls, feature: Feature, column: Ints, edges: Sequence[int] = ()) -> "Binning":
        if len(feature.ascending) <= 2:
            counts = np.bincount(column)
            return cls(feature, np.argsort(-counts, kind="stable")[: min(MAX_LEVELS, len(counts))], False)
        shares = np.bincount(column, minlength=feature.known)[feature.ascending].cumsum()
        places = np.searchsorted(shares, np.linspace(0, shares[-1], RANGES + 1))
        # The greatest value has a bin of its own, as the least has, since ends often mean "none" or "all".
        places = np.unique([*places, len(shares) - 2, *edges])
        return cls(feature, feature.ascending[places] if len(shares) > RANGES else feature.ascending, True)

    def __len__(self) -> int:
        return len(self.codes) + 1

    def bins(self, feature: Feature) -> Ints:
        """The bin of each value of ``feature``, which is this column with any values of new rows."""
        if self.ordered:
            found = np.searchsorted(feature.numbers[self.codes[:-1]], feature.numbers)
            return np.where(np.isnan(feature.numbers), len(self.codes), found)
        found = np.full(len(feature.values), len(self.codes))
        found[self.codes] = np.arange(len(self.codes))
        return found

    @cached_property
    def sets(self) -> Floats:
        """A row for each set, with 1 for the bins in it."""
        n = len(self.codes)
        if not self.ordered:
            return np.pad(np.concatenate([np.eye(n), 1 - np.eye(n)]), ((0, 0), (0, 1)))
        sets = np.pad(np.concatenate([np.tri(n), 1 - np.tri(n)]), ((0, 0), (0, 1)))
        sets[-1, -1] = 1  # nothing lies above the last edge, so that row is free for the gaps
        return sets

    def spell(self, number: int) -> str:
        """A set as a condition."""
        second_half, place = divmod(number, len(self.codes))
        feature = self.feature
        name = spell_name(feature.name)
        code = self.codes[place]
        if not self.ordered:
            return f"{name} {'!=' if second_half else '='} {spell_cell(feature.value(code))}"
        if place == len(self.codes) - 1:
            return f"{name} is {'' if second_half else 'not '}missing"
        op = "<="
        edge = feature.value(code)
        if feature.graded and not feature.dated:  # a round number, and not the last row's own
            numbers = feature.numbers[feature.ascending]
            op, edge = round_cut(feature.numbers[code], numbers[numbers > feature.numbers[code]][0])
        return f"{name} {OPPOSITE[op] if second_half else op} {spell_cell(edge)}"


class Exclusion(NamedTuple):
    """For the columns at ``first`` and ``second``: the pairs of bins that never meet, and the same in words."""

    first: int
    second: int
    forbidden: Mask
    text: str


def _counts(first: Ints, second: Ints, shape: tuple[int, int]) -> Floats:
    return np.bincount(first * shape[1] + second, minlength=shape[0] * shape[1]).reshape(shape).astype(float)


def _surprise(counts: Floats, a: Binning, b: Binning) -> Floats:
    """For each pair of sets that never meet, minus the log of the chance of that; for the others, 0."""
    from scipy.special import gammaln

    n = counts.sum()
    joint = a.sets @ counts @ b.sets.T
    sizes_a = a.sets @ counts.sum(axis=1)
    sizes_b = b.sets @ counts.sum(axis=0)
    i, j = np.nonzero(joint <= STRAYS * np.outer(sizes_a, sizes_b) / n)
    in_a = sizes_a[i] - joint[i, j]
    in_b = sizes_b[j] - joint[i, j]
    surprise = np.zeros(joint.shape)
    surprise[i, j] = (
        gammaln(n + 1) + gammaln(n - in_a - in_b + 1) - gammaln(n - in_a + 1) - gammaln(n - in_b + 1)
    )
    return surprise


def _cover(counts: Floats, clear: Mask, a: Binning, b: Binning) -> tuple[Mask, list[str]]:
    """Of the ``clear`` pairs of sets, few that cover most of the rows which chance would put there."""
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    forbidden = np.zeros(counts.shape, dtype=bool)
    texts = []
    while (gain := clear * (a.sets @ (expected * ~forbidden) @ b.sets.T)).max() >= LEAST_ROWS:
        i, j = np.unravel_index(gain.round(6).argmax(), gain.shape)
        forbidden |= np.outer(a.sets[i], b.sets[j]) > 0
        texts.append(f"{a.spell(int(i))} and {b.spell(int(j))}")
    return forbidden, texts


def _suspects(binnings: list[Binning], rows: Ints, least: float) -> list[tuple[int, int]]:
    """The pairs of columns that have an exclusion in a sample of the rows, from the clearest."""
    sample = rows[:: max(len(rows) // SAMPLE, 1)]
    bins = [binning.bins(binning.feature)[column] for binning, column in zip(binnings, sample.T)]
    pairs = list(combinations(range(len(bins)), 2))
    if len(pairs) > MAX_TRIED:
        with np.errstate(all="ignore"):
            correlation = np.nan_to_num(np.abs(np.corrcoef(bins)))
        pairs = sorted(pairs, key=lambda pair: -correlation[pair])[:MAX_TRIED]
    surprise = {}
    for i, j in pairs:
        a, b = binnings[i], binnings[j]
        surprise[i, j] = _surprise(_counts(bins[i], bins[j], (len(a), len(b))), a, b).max()
    # What is clear in all the rows is less so in the sample.
    suspects = [pair for pair in pairs if surprise[pair] > least * max(len(sample) / len(rows), 0.5)]
    return sorted(suspects, key=lambda pair: -surprise[pair])[:MAX_PAIRS]


def _ends(feature: Feature, column: Ints, levels: Ints) -> Iterator[int]:
    """Places among an ordered column's values at which the range of a partner's level begins or ends."""
    place = np.full(feature.known, -1)
    place[feature.ascending] = np.arange(len(feature.ascending))
    for level in np.unique(levels):
        if len(own := (places := place[column[levels == level]])[places >= 0]):
            yield from (max(own.min() - 1, 0), own.max())


def learn_exclusions(features: Sequence[Feature], rows: Ints) -> tuple[list[Binning], list[Exclusion]]:
    """The bins of each column and the exclusions among them, from ``rows`` of codes that are independent."""
    binnings = [Binning.learn(feature, column) for feature, column in zip(features, rows.T)]
    sizes = np.array([len(binning) for binning in binnings], dtype=float)
    least = np.log(max(sizes.sum() ** 2 - sizes @ sizes, 2) / 2 / FALSE_ALARM)
    suspects = _suspects(binnings, rows, least)
    edges: dict[int, list[int]] = {}
    for pair in suspects:
        for i, j in (pair, pair[::-1]):
            if binnings[i].ordered and features[j].known <= FEW_LEVELS:
                edges.setdefault(i, []).extend(_ends(features[i], rows[:, i], rows[:, j]))
    for i, ends in edges.items():
        binnings[i] = Binning.learn(features[i], rows[:, i], ends)
    found = []
    for i, j in suspects:
        a, b = binnings[i], binnings[j]
        counts = _counts(a.bins(a.feature)[rows[:, i]], b.bins(b.feature)[rows[:, j]], (len(a), len(b)))
        forbidden, texts = _cover(counts, _surprise(counts, a, b) > least, a, b)
        if texts:
            start = "hardly ever " if counts[forbidden].any() else "never "
            found.append(Exclusion(i, j, forbidden, start + ", nor ".join(texts)))
    return binnings, found


class ExclusionTable:
    """Exclusions laid out for whole arrays of rows. A row's *home* is the row that it was made from."""

    def __init__(self, binnings: list[Binning], exclusions: list[Exclusion], features: Sequence[Feature]):
        self.binnings = binnings
        self.exclusions = exclusions
        self.features = features
        self.bins = [binning.bins(feature) for binning, feature in zip(binnings, features)]
        self._flat_bins = np.concatenate([[], *self.bins]).astype(np.int32)
        self._offsets = np.cumsum([0, *map(len, self.bins[:-1])])
        self._first, self._second, self._widths, sizes = (
            np.array(
                [(e.first, e.second, e.forbidden.shape[1], e.forbidden.size) for e in exclusions], np.int32
            )
            .reshape(-1, 4)
            .T
        )
        self._starts = sizes.cumsum(dtype=np.int32) - sizes
        self._forbidden = np.concatenate([np.zeros(0, bool), *(e.forbidden.ravel() for e in exclusions)])

    def _clashes(self, rows: Ints, homes: Ints) -> tuple[Ints, Ints]:
        """Each row and exclusion that it breaks. Two cells that are both the home's own break none."""
        bins = self._flat_bins[rows[:, : len(self.bins)] + self._offsets]
        moved = rows != homes
        broken = self._forbidden[self._starts + bins[:, self._first] * self._widths + bins[:, self._second]]
        at, which = np.nonzero(broken & (moved[:, self._first] | moved[:, self._second]))
        return at, which

    def undo(self, rows: Ints, homes: Ints) -> Ints:
        """The rows, with the home's own cells wherever two clash."""
        rows = rows.copy()
        homes = np.broadcast_to(homes, rows.shape)
        active = np.arange(len(rows))
        while len(active) and self.exclusions:
            at, which = self._clashes(rows[active], homes[active])
            for columns in (self._first[which], self._second[which]):
                rows[active[at], columns] = homes[active[at], columns]
            active = active[np.unique(at)]
        return rows

    def _nearest(self, column: int, code: int, choices: Ints) -> Ints:
        """The ``choices`` for a column, from the nearest to ``code``; of levels, from the commonest."""
        numbers = self.features[column].numbers
        ordered = self.binnings[column].ordered
        apart = np.abs(numbers[choices] - numbers[code]) if ordered else self.bins[column][choices]
        return choices[np.argsort(apart, kind="stable")]

    def follow(self, rows: Ints, home: Ints, choices: Sequence[Ints]) -> Ints:
        """The rows, where a cell that clashes with a changed one has moved to the nearest of its ``choices``.

        To gain voice mail, a customer must also gain a message or more.
        """
        if not self.exclusions:
            return rows
        at, which = self._clashes(rows, home)
        followed = rows.copy()
        for number in np.unique(which):
            first, second, forbidden, _ = self.exclusions[number]
            for leader, follower, table in ((first, second, forbidden), (second, first, forbidden.T)):
                behind = (clashing := at[which == number])[followed[clashing, follower] == home[follower]]
                if len(behind) and len(choices[follower]):
                    options = self._nearest(follower, home[follower], choices[follower])
                    barred = table[self.bins[leader][rows[behind, leader]]][:, self.bins[follower][options]]
                    followed[behind, follower] = options[barred.argmin(axis=1)]
        return followed
