"""The labelled rows on which every rule is searched for, with each candidate condition as a bitset."""

from collections.abc import Iterable
from copy import copy
from functools import cached_property

import numpy as np

from eermstat.rules.blackbox import candidates
from eermstat.rules.blackbox.bitsets import Bits, count, pack
from eermstat.rules.blackbox.black_box import OutcomeScale
from eermstat.rules.blackbox.space import Space
from eermstat.rules.blackbox.vocabulary import Conjunct, Vocabulary
from eermstat.rules.language.cells import Cells, Floats, Ints
from eermstat.rules.language.conditions import Condition, inequality

REAL_SAMPLE = 10_000
MOST_RESPONSES = 10  # the commonest classes, which the vocabulary is made to tell apart


class Pool:
    """Real rows, the first ``n_real``, and then perturbed copies of them, with the black box's answers."""

    def __init__(
        self, space: Space, rows: Ints, values: Floats, scale: OutcomeScale, n_real: int, linear: bool
    ):
        self.space, self.rows, self.values, self.scale, self.n_real = space, rows, values, scale, n_real
        self.labels = scale.labels(values)
        self.cells = Cells(space.frame(rows))
        self.everything = pack(np.ones(len(rows), dtype=bool))
        self.summable = space.numeric if linear else ()
        self._bits: dict[Condition, Bits] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Ints) -> "Pool":
        """The pool of some of the rows, in the order given."""
        pool = copy(self)
        pool.rows, pool.values, pool.labels = self.rows[rows], self.values[rows], self.labels[rows]
        pool.n_real, pool.cells = 0, self.cells.take(rows)
        pool.everything, pool._bits = pack(np.ones(len(rows), dtype=bool)), {}
        vars(pool).pop("vocabulary", None)
        return pool

    def real(self) -> Cells:
        """The real rows, or a sample of them."""
        return self.cells.take(np.arange(min(self.n_real, REAL_SAMPLE)))

    def without_sums(self) -> "Pool":
        return Pool(self.space, self.rows, self.values, self.scale, self.n_real, linear=False)

    def bits(self, condition: Condition) -> Bits:
        if condition not in self._bits:
            self._bits[condition] = pack(condition.holds(self.cells))
        return self._bits[condition]

    def conjuncts(self, conditions: Iterable[Condition]) -> list[Conjunct]:
        return [Conjunct(condition, self.bits(condition)) for condition in conditions]

    def cover(self, conditions: Iterable[Condition]) -> Bits:
        covered = self.everything
        for condition in conditions:
            covered = covered & self.bits(condition)
        return covered

    @cached_property
    def common(self) -> Ints:
        """The outcomes that occur, from the most common."""
        counts = np.bincount(self.labels)
        return np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """Conditions that each select different rows, the simplest first."""
        targets = self.scale.responses(self.values, MOST_RESPONSES)
        targets = targets - targets.mean(axis=1, keepdims=True)
        targets /= np.sqrt((targets**2).mean(axis=1).sum()) or 1
        found = self.space.conditions(self.cells, targets)
        for target in targets[:3]:
            for terms in candidates.directions(self.summable, self.cells, np.arange(len(self)), target > 0):
                found += candidates.bounds(inequality(terms, "<", 0), self.cells, targets, 3)
        distinct: dict[bytes, Condition] = {}
        for condition in sorted(found, key=lambda condition: condition.size):
            if 0 < count(self.bits(condition)) < len(self):
                distinct.setdefault(self.bits(condition).tobytes(), condition)
        return self.index(list(distinct.values()))

    def index(self, conditions: list[Condition]) -> Vocabulary:
        bits = np.array([pack(condition.holds(self.cells)) for condition in conditions], dtype=np.uint64)
        sizes = np.array([condition.size for condition in conditions], dtype=np.intp)
        return Vocabulary(conditions, sizes, bits.reshape(-1, len(self.everything)))
