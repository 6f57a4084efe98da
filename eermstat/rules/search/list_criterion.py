"""The criterion of an ordered list, which works on bitsets alone."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import Self

import numpy as np

from eermstat.rules.blackbox.bitsets import Bits, count
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.language.cells import Floats
from eermstat.rules.language.combination import FirstMatch
from eermstat.rules.rule import Rule
from eermstat.rules.search.criterion import ClassCriterion

FEW_COSTS = 8
REMEMBERED = 200  # rules whose rows are kept


class ListCriterion(ClassCriterion):
    """Rules in order, of which the first that applies decides."""

    def __init__(
        self, pool: Pool, n: int, max_size: int, default: int, weights: Floats | None = None
    ) -> None:
        super().__init__(pool, n, max_size, default, weights)
        self._class_weights = weights
        if len(np.unique(self._costs)) > FEW_COSTS:
            # The search takes time for each distinct cost, so many are rounded to powers of two.
            positive = self._costs > 0
            self._costs[positive] = 2 ** np.log2(self._costs[positive]).round()
        self._amounts = np.setdiff1d(self._costs, [0.0])
        self._errors_by_label: dict[int, Bits] = {}
        self._cover = lru_cache(REMEMBERED)(pool.cover)

    def on(self, pool: Pool) -> Self:
        """The same criterion on other rows, whose classes are numbered alike."""
        return type(self)(pool, self.n, self.max_size, self.default, self._class_weights)

    def right(self, label: int) -> Bits:
        """The rows in which predicting ``label`` costs nothing."""
        return self.pool.everything & ~np.bitwise_or.reduce(self._errors(label))

    def _errors(self, label: int) -> Bits:
        """For each amount that an error can cost, the rows in which predicting ``label`` costs that."""
        if label not in self._errors_by_label:
            planes = np.zeros((len(self._amounts), len(self.pool.everything)), np.uint64)
            for cost, rows in zip(self._costs[label], self._kinds):
                planes[self._amounts == cost] |= rows
            self._errors_by_label[label] = planes
        return self._errors_by_label[label]

    def _mistakes(self, rules: Sequence[Rule], rows: Bits) -> Bits:
        """`_errors` of the whole list, within ``rows``."""
        planes = self._errors(self.default)
        for rule in reversed(rules):
            planes = planes ^ ((planes ^ self._errors(self.label(rule))) & self._cover(rule.conditions))
        return planes & rows

    def loss(self, rules: Sequence[Rule]) -> float:
        return float(self._amounts @ count(self._mistakes(rules, self.pool.everything)))

    def most_missed(self, rules: Sequence[Rule]) -> list[int]:
        """The classes that the list gets wrong, from the one whose errors cost the most."""
        planes = self._mistakes(rules, self.pool.everything)
        by_kind = [self._amounts @ count(planes & own) for own in self._kinds]
        missed = np.bincount(self.pool.scale.labels(np.arange(len(by_kind), dtype=float)), by_kind)
        return np.argsort(-missed, kind="stable")[: np.count_nonzero(missed)].tolist()

    def gains(self, rules: Sequence[Rule], place: int, label: int) -> dict[float, Bits]:
        """The rows whose loss would fall by each amount, if a rule for ``label`` at ``place`` covered them."""
        rows = self.pool.everything
        for rule in rules[:place]:
            rows = rows & ~self._cover(rule.conditions)
        gains: dict[float, Bits] = {}
        for before, were in self._by_amount(self._mistakes(rules[place:], rows), rows):
            for after, are in self._by_amount(self._errors(label) & were, were):
                if before != after:
                    gains[before - after] = gains.get(before - after, np.uint64(0)) | are
        return gains if len(gains) <= FEW_COSTS else _coarsened(gains)

    def _by_amount(self, planes: Bits, rows: Bits) -> list[tuple[float, Bits]]:
        """Each cost that occurs among ``rows``, 0 included, with its rows."""
        pairs = [*zip(self._amounts.tolist(), planes), (0.0, rows & ~np.bitwise_or.reduce(planes))]
        return [(amount, plane) for amount, plane in pairs if plane.any()]

    def finish(self, rules: Sequence[Rule]) -> FirstMatch:
        """Neighbours with one outcome can stand in any order, so the widest comes first."""
        runs = (
            sorted(run, key=lambda r: -count(self._cover(r.conditions)))
            for _, run in groupby(rules, self.label)
        )
        return FirstMatch([rule for run in runs for rule in run], self.pool.scale.outcomes[self.default])


def _coarsened(gains: dict[float, Bits]) -> dict[float, Bits]:
    """The same rows under a few mean gains: one for each sign and each factor of four."""
    largest = max(map(abs, gains))

    def band(gain: float) -> tuple[bool, int]:
        return gain > 0, min(int(np.log2(largest / abs(gain)) / 2), FEW_COSTS // 2 - 1)

    coarse = {}
    for _, alike in groupby(sorted(gains), band):
        amounts = list(alike)
        planes = np.array([gains[gain] for gain in amounts])
        coarse[float(np.average(amounts, weights=count(planes)))] = np.bitwise_or.reduce(planes)
    return coarse
