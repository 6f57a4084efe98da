"""The labelled rows on which every rule is searched for, with each candidate condition as a bitset."""

from collections.abc import Iterable
from copy import copy
from functools import cached_property

import numpy as np

from eermstat.rules.blackbox import candidates
from eermstat.rules.blackbox.bitsets import Bits, count, pack, pick
from eermstat.rules.blackbox.black_box import OutcomeScale
from eermstat.rules.blackbox.space import Space
from eermstat.rules.blackbox.vocabulary import Conjunct, Vocabulary
from eermstat.rules.language.cells import Cells, Floats, Ints
from eermstat.rules.language.conditions import Condition, inequality

REAL_SAMPLE = 10_000
MOST_RESPONSES = 10  # the commonest classes, which the vocabulary is made to tell apart


class Pool:
    """Real rows, the first ``n_real``, and then perturbed copies of them, with the black box's answers.

    Where there is a score between two outcomes, ``margins`` may have each row's distance from the cut-off.
    """

    def __init__(
        self, space: Space, rows: Ints, values: Floats, scale: OutcomeScale, n_real: int, linear: bool
    ):
        self.space = space
        self.rows = rows
        self.values = values
        self.scale = scale
        self.n_real = n_real
        self.margins: Floats | None = None
        self.labels = scale.labels(values)
        self.cells = Cells(space.frame(rows))
        self.everything = pack(np.ones(len(rows), dtype=bool))
        self.summable = space.numeric if linear else ()
        self._bits: dict[Condition, Bits] = {}
        # A pool that is part of another takes the bitsets which that one has: here with its own rows' places.
        self._whole: tuple[dict[Condition, Bits], Ints] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Ints) -> "Pool":
        """The pool of some of the rows, in the order given."""
        pool = copy(self)
        pool.rows = self.rows[rows]
        pool.values = self.values[rows]
        pool.labels = self.labels[rows]
        pool.margins = None if self.margins is None else self.margins[rows]
        pool.n_real = 0
        pool.cells = self.cells.take(rows)
        pool.everything = pack(np.ones(len(rows), dtype=bool))
        pool._bits = {}
        pool._whole = (self._bits, rows) if self._whole is None else (self._whole[0], self._whole[1][rows])
        vars(pool).pop("vocabulary", None)
        return pool

    def with_margins(self, margins: Floats | None) -> "Pool":
        pool = copy(self)
        pool.margins = margins
        vars(pool).pop("vocabulary", None)
        return pool

    def rescaled(self, scale: OutcomeScale) -> "Pool":
        """The pool with its classes numbered as on a scale that may have more of them."""
        if scale == self.scale:
            return self
        pool = copy(self)
        pool.scale = scale
        pool.labels = np.array([scale.outcomes.index(outcome) for outcome in self.scale.outcomes])[
            self.labels
        ]
        pool.values = pool.labels.astype(float)
        vars(pool).pop("common", None)
        return pool

    def real(self) -> Cells:
        """The real rows, or a sample of them."""
        return self.cells.take(np.arange(min(self.n_real, REAL_SAMPLE)))

    def without_sums(self) -> "Pool":
        pool = self.with_margins(self.margins)
        pool.summable = ()
        return pool

    def _packed(self, condition: Condition) -> Bits:
        if condition in self._bits:
            return self._bits[condition]
        if self._whole is not None and condition in self._whole[0]:
            return pack(pick(self._whole[0][condition], self._whole[1]))
        return pack(condition.holds(self.cells))

    def bits(self, condition: Condition) -> Bits:
        if condition not in self._bits:
            self._bits[condition] = self._packed(condition)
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
        # The score tells of weak effects too, which seldom turn a decision on their own.
        told = (
            targets
            if self.margins is None
            else np.vstack([targets, self.margins - self.margins.mean()]) / 2**0.5
        )
        found = self.space.conditions(self.cells, told)
        for target in targets[:3]:
            for terms in candidates.directions(self.summable, self.cells, np.arange(len(self)), target > 0):
                found += candidates.bounds(inequality(terms, "<", 0), self.cells, targets, 3)
        distinct: dict[bytes, Condition] = {}
        for condition in sorted(found, key=lambda condition: condition.size):
            if 0 < count(self.bits(condition)) < len(self):
                distinct.setdefault(self.bits(condition).tobytes(), condition)
        vocabulary = self.index(list(distinct.values()))
        self._bits |= zip(vocabulary.conditions, vocabulary.bits)  # one copy serves both
        return vocabulary

    def index(self, conditions: list[Condition]) -> Vocabulary:
        bits = np.empty((len(conditions), len(self.everything)), np.uint64)
        for row, condition in zip(bits, conditions):
            row[:] = self._packed(condition)
        sizes = np.array([condition.size for condition in conditions], dtype=np.intp)
        return Vocabulary(conditions, sizes, bits)
