"""Regression on the dummy columns D of a few large factors, which are never made.

The normal equations are D'WD a = D'Wz. The largest factor's block of D'WD is diagonal, so it is eliminated exactly.
What is left, the Schur complement, is inverted if the other factors are small, and solved by conjugate gradients if
not. Either way the rows are read once, for the weights of the levels and of their crossings.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, combinations
from typing import Any, NamedTuple

import numpy as np

from eermstat.core.data.columns import Columns, Index, Indicator, Matrix, Vector
from eermstat.core.data.sample import Sums
from eermstat.errors import SolverError

MOST_INVERTED = 300  # levels of the smaller factors, together
MOST_DENSE = 2**24  # cells of a table of crossings that is held whole
REDUNDANT = 1e-11  # an eigenvalue of the scaled Schur complement below this is rounding
PRECISION = 1e-13  # of the conjugate gradients' residual, relative to the column


class Crossings(NamedTuple):
    """Entries of D'WD that pair two factors, in pieces of (values, rows, columns). Entries that repeat add up."""

    pieces: list[tuple[Vector, Index, Index]]
    shape: tuple[int, int]
    merged: int = 0  # their number when repeats were last added up

    def __add__(self, other: Any) -> "Crossings":
        both = Crossings(self.pieces + other.pieces, self.shape, self.merged + other.merged)
        if sum(len(values) for values, _, _ in both.pieces) < max(MOST_DENSE, 2 * both.merged):
            return both
        table = both.table().tocsr().tocoo()
        return Crossings([(table.data, table.row, table.col)], self.shape, table.nnz)

    def table(self) -> Any:
        from scipy import sparse

        values, rows, columns = map(np.concatenate, zip(*self.pieces))
        return sparse.coo_array((values, (rows, columns)), self.shape)


def level_sums(factors: Sequence[Indicator], values: Matrix) -> Matrix:
    """``values @ D``: for a vector, or for each row of a matrix, its sum in every level."""
    sums = [np.concatenate([each.sums(row) for each in factors]) for row in np.atleast_2d(values)]
    return np.reshape(sums, (*values.shape[:-1], sum(each.width for each in factors)))


def column_sums(factors: Sequence[Indicator], z: Columns, weights: Vector | None) -> Sums:
    """The weighted `level_sums` of all columns but the constant, and their weighted sums of squares."""
    weighted = z.dense[1:] if weights is None else z.dense[1:] * weights
    return Sums((level_sums(factors, weighted), np.einsum("ij,ij->i", weighted, z.dense[1:])))


def spread(factors: Sequence[Indicator], effects: Matrix) -> Matrix:
    """``effects @ D.T``: each row's sum of its levels' effects."""
    first, *rest = (effects[..., at].take(each.codes, axis=-1) for at, each in zip(_places(factors), factors))
    for part in rest:
        first += part
    return first


def _places(factors: Sequence[Indicator]) -> list[slice]:
    ends = accumulate(each.width for each in factors)
    return [slice(end - each.width, end) for each, end in zip(factors, ends)]


def _others(factors: Sequence[Indicator]) -> list[Index]:
    """For each factor but the first, the rows' positions among all those factors' levels."""
    return [each.codes + at.start for at, each in zip(_places(factors[1:]), factors[1:])]


@dataclass(frozen=True, eq=False)
class LevelWeights:
    """D'WD for factors of which the first is the largest. It merges with that of other rows by ``+``."""

    places: list[slice]  # of each factor's levels
    totals: Vector  # the diagonal
    across: Crossings | None  # the first factor with the others
    among: Crossings | None  # the others with each other, above the diagonal

    @classmethod
    def of(cls, factors: Sequence[Indicator], weights: Vector) -> "LevelWeights":
        first, others, size = factors[0], _others(factors), sum(each.width for each in factors[1:])
        across = [(weights, first.codes, codes) for codes in others]
        among = [(weights, *pair) for pair in combinations(others, 2)]
        return cls(
            _places(factors),
            level_sums(factors, weights),
            Crossings(across, (first.width, size)) if across else None,
            Crossings(among, (size, size)) if among else None,
        )

    def __add__(self, other: "LevelWeights") -> "LevelWeights":
        across, among = (a and a + b for a, b in [(self.across, other.across), (self.among, other.among)])
        return LevelWeights(self.places, self.totals + other.totals, across, among)


class LevelRegression:
    """The solved normal equations. A level of no weight has no effect."""

    def __init__(self, weights: LevelWeights) -> None:
        self.places, self.totals = weights.places, weights.totals
        self._first, self._rest = self.places[0], slice(self.places[0].stop, None)
        self._inverses = 1 / np.where(self.totals > np.finfo(float).tiny, self.totals, np.inf)
        self._across: Any = None
        self._inverse: Matrix | None = None
        if weights.across is None:
            return
        from scipy import sparse

        (levels, size), across = weights.across.shape, weights.across.table()
        self._across = (
            across.toarray() if size <= MOST_INVERTED and levels * size <= MOST_DENSE else across.tocsr()
        )
        self._own = sparse.diags_array(self.totals[self._rest]).tocsr()
        if weights.among is not None:
            self._own += (among := weights.among.table().tocsr()) + among.T
        if size <= MOST_INVERTED:
            through = self._across.T @ (self._across * self._inverses[self._first, None])
            scale = np.outer(*[np.sqrt(self._inverses[self._rest])] * 2)
            schur = self._own.toarray() - (through.toarray() if sparse.issparse(through) else through)
            values, vectors = np.linalg.eigh(schur * scale)
            self._inverse = vectors / np.where(values > REDUNDANT, values, np.inf) @ vectors.T * scale

    @property
    def weight(self) -> float:
        return float(self.totals[self._first].sum())

    @property
    def counts(self) -> list[int]:
        """For each factor, its levels that have any weight."""
        return [int(np.count_nonzero(self.totals[at])) for at in self.places]

    def rank(self) -> int:
        """As fixest counts it: every further factor repeats only the constant."""
        return 1 + sum(count - 1 for count in self.counts)

    def solve(self, sums: Matrix, squares: Any) -> Matrix:
        """The effects whose weighted `level_sums` are ``sums``, which is a vector or has a row for each column.

        ``squares`` has each column's weighted sum of squares, which sets the scale of the rounding in its sums.
        """
        first = sums[..., self._first] * self._inverses[self._first]
        if self._across is None:
            return first
        left = sums[..., self._rest] - first @ self._across
        rest = self._iterate(left, squares) if self._inverse is None else left @ self._inverse
        first -= (self._across @ rest.T).T * self._inverses[self._first]
        return np.concatenate([first, rest], axis=-1)

    def centred(self, effects: Matrix) -> tuple[Matrix, Vector]:
        """The effects less each factor's mean, which a level of no weight is given; and the sum of those means."""
        means = [effects[..., at] @ self.totals[at] / self.weight for at in self.places]
        parts = [effects[..., at] - mean[..., None] for at, mean in zip(self.places, means)]
        return np.concatenate(parts, axis=-1) * (self.totals > 0), np.sum(means, axis=0)

    def leverage(self, factors: Sequence[Indicator], weights: Any) -> Vector:
        """The diagonal of the hat matrix. Among several large factors it is that of independent ones."""
        if not isinstance(self._across, np.ndarray):
            parts = (
                1 - weights * self._inverses[at].take(each.codes) for at, each in zip(self.places, factors)
            )
            return 1 - np.prod(list(parts), axis=0)
        assert self._inverse is not None
        codes, others, (own, mixed) = factors[0].codes, _others(factors), self._hat_tables
        parts = (sum(self._inverse[one, other] for other in others) - 2 * mixed[codes, one] for one in others)
        return weights * (own.take(codes) + sum(parts))

    @cached_property
    def _hat_tables(self) -> tuple[Vector, Matrix]:
        shares = self._across * self._inverses[self._first, None]
        mixed = shares @ self._inverse
        return self._inverses[self._first] + np.einsum("ij,ij->i", mixed, shares), mixed

    def _iterate(self, left: Matrix, squares: Any) -> Matrix:
        from scipy.sparse.linalg import LinearOperator, cg

        across, own, inverses = self._across, self._own, self._inverses[self._first]
        scale, back = np.sqrt(self._inverses[self._rest]), self._across.T

        def schur(scaled: Vector) -> Vector:
            effects = scale * scaled
            return scale * (own @ effects - back @ (inverses * (across @ effects)))

        operator, found = LinearOperator(own.shape, schur, dtype=float), []
        for side, enough in zip(np.atleast_2d(left), PRECISION * np.sqrt(np.atleast_1d(squares))):
            scaled, unfinished = cg(operator, scale * side, rtol=0, atol=enough)
            if unfinished:
                raise SolverError(
                    "the effects of the large factors did not settle: too few rows link their levels."
                )
            found.append(scale * scaled)
        return np.reshape(found, left.shape)
