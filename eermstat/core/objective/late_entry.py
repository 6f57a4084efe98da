"""The partial likelihood where rows enter late, so that each is at risk over its own span of moments.

A sum over a risk set could be that over the rows which have not yet left, less that over the rows which have not yet
entered. But hazards can differ by many powers of ten, and the difference would then be rounding. So each span is cut
in two at the roundest binary number in it. Its halves are the end of one aligned block of moments and the start of the
next, and running sums within such blocks serve all spans at once, with no subtraction.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.objective.risk_sets import PartialLikelihood


@dataclass(frozen=True)
class Spans:
    """For each row, the moments from ``first`` to ``last``, out of ``count``."""

    first: Index
    last: Index
    count: int

    def by_moment(self, weights: Vector, x: Matrix) -> Matrix:
        """For each moment, the weighted sum of ``x`` over the rows whose spans hold it."""
        from scipy.sparse import csr_array

        total = np.zeros((self.count, x.shape[1]))
        for block, rows, ends, backwards in self._halves():
            starting = csr_array((weights[rows], (ends, rows)), (self.count, len(x))) @ x
            total += _running(starting, block, backwards)
        return total

    def by_row(self, values: Matrix) -> Matrix:
        """For each row, the sum of the moments' ``values`` over its span."""
        total = np.zeros((len(self.first), *values.shape[1:]))
        for block, rows, ends, backwards in self._halves():
            total[rows] += _running(values, block, not backwards)[ends]
        return total

    def _halves(self) -> Iterator[tuple[int, Index, Index, bool]]:
        """A length of block; the rows that are cut at it; one end of their spans; and whether that is the last."""
        for level, rows in self._levels:
            block = 2 ** max(level - 1, 0)
            yield block, rows, self.first[rows], False
            if level:  # at level 0 a span is one moment
                yield block, rows, self.last[rows], True

    @cached_property
    def _levels(self) -> list[tuple[int, Index]]:
        """The rows, by the highest bit in which the two ends of their spans differ."""
        levels = np.frexp(self.first ^ self.last)[1]
        return [(int(level), np.flatnonzero(levels == level)) for level in np.unique(levels)]


def _running(values: Matrix, block: int, backwards: bool) -> Matrix:
    """Running sums that start afresh in each block of rows."""
    padded = np.concatenate([values, np.zeros((-len(values) % block, *values.shape[1:]))])
    blocks = padded.reshape(-1, block, *values.shape[1:])[:, :: -1 if backwards else 1]
    np.cumsum(blocks, axis=1, out=blocks)
    return padded[: len(values)]


@dataclass(frozen=True, kw_only=True)
class LateEntryLikelihood(PartialLikelihood):
    spans: Spans

    @cached_property
    def tops(self) -> Vector:
        """Each stratum's greatest, since a row's span may reach any of its moments."""
        runs = self.sets.by_stratum
        greatest = np.maximum.reduceat(self.eta, self.sets.by_moment.starts[runs.starts])
        return np.repeat(greatest, runs.lengths)

    def over_risk_sets(self, hazards: Vector, x: Matrix | None = None) -> Matrix:
        if x is None:
            return self.spans.by_moment(hazards, np.ones((len(hazards), 1)))[:, 0]
        return self.spans.by_moment(hazards, x)

    def over_follow_up(self, values: Matrix) -> tuple[Matrix, Index]:
        return self.spans.by_row(values), np.arange(len(self.eta))
