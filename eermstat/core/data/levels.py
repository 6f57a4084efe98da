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
MOST_FOR_LEVERAGE = 1_000  # the same, where the inverse is needed only once, for the leverages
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


def row_effects(factors: Sequence[Indicator], effects: Matrix) -> Matrix:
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
        first = factors[0]
        others = _others(factors)
        size = sum(each.width for each in factors[1:])
        across = [(weights, first.codes, codes) for codes in others]
        among = [(weights, *pair) for pair in combinations(others, 2)]
        return cls(
            _places(factors),
            level_sums(factors, weights),
            Crossings(across, (first.width, size)) if across else None,
            Crossings(among, (size, size)) if among else None,
        )

    def __add__(self, other: "LevelWeights") -> "LevelWeights":
        across = self.across and self.across + other.across
        among = self.among and self.among + other.among
        return LevelWeights(self.places, self.totals + other.totals, across, among)


class LevelRegression:
    """The solved normal equations. A level of no weight has no effect."""

    def __init__(self, weights: LevelWeights) -> None:
        self.places = weights.places
        self.totals = weights.totals
        self._first = self.places[0]
        self._rest = slice(self._first.stop, None)
        self._reciprocals = 1 / np.where(self.totals > np.finfo(float).tiny, self.totals, np.inf)
        self._others = len(self.totals) - self._first.stop  # the number of the other factors' levels
        self._components: dict[tuple[int, int], int] = {}
        if weights.across is None:
            return
        from scipy import sparse

        across = weights.across.table()
        is_small = self._others <= MOST_INVERTED and self._first.stop * self._others <= MOST_DENSE
        self._across: Any = across.toarray() if is_small else across.tocsr()
        self._among = sparse.diags_array(self.totals[self._rest]).tocsr()
        if weights.among is not None:
            upper = weights.among.table().tocsr()
            self._among += upper + upper.T

    @property
    def weight(self) -> float:
        return float(self.totals[self._first].sum())

    def rank(self, factors: Sequence[int] | None = None) -> int:
        """The rank of the dummies of some ``factors``; by default, of all.

        It is exact for two factors, and for any number if all but the largest have few levels. Beyond that it may
        be too high: it misses a dependence among three large factors that no two of them show.
        """
        every = range(len(self.places))
        factors = every if factors is None else factors
        if len(factors) == len(every) and 0 < self._others <= MOST_INVERTED:
            return self._count(0) + self._schur_root.shape[1]
        return sum(self._added_rank(factor, factors[:at]) for at, factor in enumerate(factors))

    def solve(self, sums: Matrix, squares: Any) -> Matrix:
        """The effects whose weighted `level_sums` are ``sums``, which is a vector or has a row for each column.

        ``squares`` has each column's weighted sum of squares, which sets the scale of the rounding in its sums.
        """
        first = sums[..., self._first] * self._reciprocals[self._first]
        if not self._others:
            return first
        left = sums[..., self._rest] - first @ self._across
        if self._others <= MOST_INVERTED:
            rest = left @ self._schur_root @ self._schur_root.T
        else:
            rest = self._iterate(left, squares)
        first -= (self._across @ rest.T).T * self._reciprocals[self._first]
        return np.concatenate([first, rest], axis=-1)

    def null_vectors(self, count: int) -> Matrix | None:
        """Random effects that add up to 0 in every row, in ``count`` columns; None if only constants could.

        There are such effects where a level has no rows, or where factors are nested or disconnected.
        """
        if self.rank() == len(self.totals) - len(self.places) + 1:
            return None
        effects = np.random.default_rng(0).normal(size=(count, len(self.totals)))
        sums = effects * self.totals
        if self._others:
            first = effects[:, self._first]
            rest = effects[:, self._rest]
            sums[:, self._first] += (self._across @ rest.T).T
            sums[:, self._rest] = first @ self._across + (self._among @ rest.T).T
        return (effects - self.solve(sums, np.einsum("ij,ij->i", effects, sums))).T

    def centred(self, effects: Matrix) -> tuple[Matrix, Vector]:
        """The effects less each factor's mean, which a level of no weight is given; and the sum of those means."""
        means = [effects[..., at] @ self.totals[at] / self.weight for at in self.places]
        parts = [effects[..., at] - mean[..., None] for at, mean in zip(self.places, means)]
        return np.concatenate(parts, axis=-1) * (self.totals > 0), np.sum(means, axis=0)

    def leverage(self, factors: Sequence[Indicator], weights: Any) -> Vector:
        """The diagonal of the hat matrix. Where `is_exact` is false, it is that of independent factors."""
        if not self._others or not self.is_exact:
            rest = 1.0
            for at, factor in enumerate(factors):
                if self._added_rank(at, range(at)):  # a factor in which another is nested adds nothing
                    rest = rest * (1 - weights * self._reciprocals[self.places[at]].take(factor.codes))
            return np.asarray(1 - rest)
        codes = factors[0].codes
        own, mixed, inverse = self._hat_tables
        total = own.take(codes)
        others = _others(factors)
        for one in others:
            total += sum(inverse[one, other] for other in others) - 2 * mixed[codes, one]
        return weights * total

    @property
    def is_exact(self) -> bool:
        """Whether the factors beside the largest are small enough for the hat matrix to be worked out."""
        return self._others <= MOST_FOR_LEVERAGE and self._first.stop * self._others <= MOST_DENSE

    def _count(self, factor: int) -> int:
        """Of a factor's levels that have any weight."""
        return int(np.count_nonzero(self.totals[self.places[factor]]))

    def _added_rank(self, factor: int, earlier: Sequence[int]) -> int:
        """Each set of levels that rows link to an ``earlier`` factor's, and to no others, repeats one effect."""
        for other in earlier:
            if (other, factor) not in self._components:
                self._components[other, factor] = self._count_components(other, factor)
        return self._count(factor) - max((self._components[other, factor] for other in earlier), default=0)

    def _count_components(self, larger: int, smaller: int) -> int:
        """The connected components of the graph in which each row links its levels of two factors."""
        from scipy import sparse
        from scipy.sparse.csgraph import connected_components

        start = self._first.stop
        rows, columns = (
            slice(at.start - start, at.stop - start) for at in (self.places[larger], self.places[smaller])
        )
        links = sparse.csr_array(self._among[rows, columns] if larger else self._across[:, columns])
        links.eliminate_zeros()
        height, width = links.shape
        ends = np.append(links.indptr, np.full(width, links.nnz, links.indptr.dtype))
        graph = sparse.csr_array((links.data, links.indices + height, ends), (height + width,) * 2)
        empty = height + width - self._count(larger) - self._count(smaller)
        return int(connected_components(graph, directed=False, return_labels=False)) - empty

    @cached_property
    def _schur_root(self) -> Matrix:
        """R, such that RR' inverts the Schur complement. It has a column for each effect that the others add."""
        from scipy import sparse

        through = self._across.T @ (self._across * self._reciprocals[self._first, None])
        schur = self._among.toarray() - (through.toarray() if sparse.issparse(through) else through)
        scale = np.sqrt(self._reciprocals[self._rest])
        values, vectors = np.linalg.eigh(schur * np.outer(scale, scale))
        kept = values > REDUNDANT
        return scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])

    @cached_property
    def _hat_tables(self) -> tuple[Vector, Matrix, Matrix]:
        """Of the inverse of D'WD: the first factor's diagonal, minus its block with the others, and theirs."""
        from scipy import sparse

        inverse = self._schur_root @ self._schur_root.T
        shares = self._across * self._reciprocals[self._first, None]
        mixed = shares @ inverse
        products = shares.multiply(mixed) if sparse.issparse(shares) else shares * mixed
        return self._reciprocals[self._first] + products.sum(axis=1), mixed, inverse

    def _iterate(self, left: Matrix, squares: Any) -> Matrix:
        """Conjugate gradients on the Schur complement, scaled to a diagonal of at most 1."""
        from scipy.sparse.linalg import LinearOperator, cg

        across = self._across
        back = across.T
        reciprocals = self._reciprocals[self._first]
        scale = np.sqrt(self._reciprocals[self._rest])

        def schur(scaled: Vector) -> Vector:
            effects = scale * scaled
            return scale * (self._among @ effects - back @ (reciprocals * (across @ effects)))

        operator = LinearOperator(self._among.shape, schur, dtype=float)
        found = []
        for side, enough in zip(np.atleast_2d(left), PRECISION * np.sqrt(np.atleast_1d(squares))):
            scaled, unfinished = cg(operator, scale * side, rtol=0, atol=enough)
            if unfinished:
                raise SolverError(
                    "the effects of the large factors did not settle: too few rows link their levels."
                )
            found.append(scale * scaled)
        return np.reshape(found, left.shape)
