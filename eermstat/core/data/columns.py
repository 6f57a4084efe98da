"""Some rows of the design matrix Z, with the products that a fit needs of them.

A factor stays as one code for each row, and never becomes dummy columns, so that its products cost one pass over the
rows however many levels it has.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eermstat.core.data import products

Vector = NDArray[Any]
Matrix = NDArray[Any]
Index = NDArray[Any]

COLUMNS_AT_ONCE = 64  # keeps a product with the rows of a block small enough for the cache


class Indicator(NamedTuple):
    """The dummy columns of a factor. A row has ``values``, or 1, in column ``codes``; the code ``width`` is none."""

    codes: Index
    values: Vector | None
    width: int

    def times(self, by: Vector | None) -> Vector | None:
        """Each row's value times ``by``, where None stands for ones."""
        if by is None or self.values is None:
            return self.values if by is None else by
        return self.values * by

    @property
    def some_code(self) -> Index:
        """The codes, with a real column in place of none. `where_present` undoes that."""
        return np.minimum(self.codes, self.width - 1)

    def where_present(self, found: Vector) -> Vector:
        """What was ``found`` at `some_code`, times each row's value."""
        return found * self.times(self.codes < self.width)

    def sums(self, by: Vector | None) -> Vector:
        return np.bincount(self.codes, self.times(by), self.width + 1)[:-1]

    def cross(self, other: "Indicator") -> Matrix:
        """The cross-products with the dummy columns of another factor."""
        shape = (self.width + 1, other.width + 1)
        cells = np.bincount(
            self.codes * shape[1] + other.codes, self.times(other.values), shape[0] * shape[1]
        )
        return cells.reshape(shape)[:-1, :-1]


@dataclass(frozen=True)
class Columns:
    """Dense columns, each a row of ``dense``, followed by the columns of the ``indicators``."""

    dense: Matrix
    indicators: tuple[Indicator, ...] = ()

    @property
    def width(self) -> int:
        return len(self.dense) + sum(part.width for part in self.indicators)

    def placed(self) -> Iterator[tuple[slice, Indicator]]:
        """Each indicator, with the place of its columns."""
        start = len(self.dense)
        for part in self.indicators:
            yield slice(start, start + part.width), part
            start += part.width

    def take(self, index: Index) -> "Columns":
        """The columns at a sorted ``index``, which takes each indicator whole or not at all."""
        count = index.searchsorted(len(self.dense))
        dense = self.dense[:count] if index[count - 1] == count - 1 else self.dense[index[:count]]
        if count == len(index):
            return Columns(dense)
        return Columns(dense, tuple(part for place, part in self.placed() if place.start in index))

    def rows(self, which: Index) -> "Columns":
        parts = (
            Indicator(codes[which], None if values is None else values[which], width)
            for codes, values, width in self.indicators
        )
        return Columns(self.dense.take(which, axis=1), tuple(parts))

    def expanded(self) -> Matrix:
        """``Z.T``, with each factor as dummy columns."""
        dummies = (
            (np.arange(part.width)[:, None] == part.codes) * (1.0 if part.values is None else part.values)
            for part in self.indicators
        )
        return np.vstack([self.dense, *dummies])

    def dot(self, coefs: Matrix) -> Matrix:
        """``(Z @ coefs).T``: a vector for a vector, and otherwise one row for each column of ``coefs``."""
        result = products.product(coefs[: len(self.dense)].T, self.dense)
        for place, part in self.placed():
            table = np.concatenate([coefs[place], np.zeros_like(coefs[:1])]).T
            picked = table.take(part.codes, axis=-1)
            result += picked if part.values is None else picked * part.values
        return result

    def lengths(self, coefs: Matrix) -> Vector:
        """The squared length of each row of ``Z @ coefs``, a few columns at a time."""
        total = np.zeros(self.dense.shape[1])
        for start in range(0, coefs.shape[1], COLUMNS_AT_ONCE):
            product = self.dot(coefs[:, start : start + COLUMNS_AT_ONCE])
            total += products.paired(product, product)
        return total

    def keyed(self, table: Matrix, keys: Index) -> Vector:
        """Each row times its own column of ``table``, which its key names."""
        total = np.einsum("ij,ij->j", table[: len(self.dense)].take(keys, axis=1), self.dense)
        for place, part in self.placed():
            total += part.where_present(table[place][part.some_code, keys])
        return total

    def quadratic(self, triangle: Matrix) -> Vector:
        """``z @ triangle @ z`` for each row z, where the matrix is zero above its diagonal."""
        count = len(self.dense)
        total = products.quadratic(triangle[:count, :count], self.dense)
        for place, part in self.placed():
            total += part.where_present(self.keyed(triangle[place].T, part.some_code))
        return total

    def paired_with(self, forms: Sequence[Matrix], others: Sequence["Columns"]) -> Iterator[Vector]:
        """For each of the ``others`` and its form: ``z @ form @ x``, for each row z here and the same row x there."""
        heads = [form[:, : len(other.dense)] for form, other in zip(forms, others)]
        images = self.dot(np.concatenate(heads, axis=1))
        for form, other in zip(forms, others):
            total = products.paired(images[: len(other.dense)], other.dense)
            images = images[len(other.dense) :]
            for place, part in other.placed():
                total += part.where_present(self.keyed(form[:, place], part.some_code))
            yield total

    def sums(self, by: Vector) -> Vector:
        """``Z.T @ by``."""
        return np.concatenate([self.dense @ by, *(part.sums(by) for part in self.indicators)])

    def gram(self, weights: Vector | None = None) -> Matrix:
        """``Z.T @ diag(weights) @ Z``."""
        if weights is not None:
            return stack([(self, np.sqrt(weights))]).gram()
        if not self.indicators:
            return products.gram(self.dense)
        count = len(self.dense)
        parts = list(self.placed())
        gram = np.zeros((self.width, self.width))
        gram[:count, :count] = products.gram(self.dense)
        for number, (place, part) in enumerate(parts):
            gram[:count, place] = [part.sums(column) for column in self.dense]
            gram[place, :count] = gram[:count, place].T
            np.fill_diagonal(gram[place, place], part.sums(part.values))
            for earlier, other in parts[:number]:
                gram[earlier, place] = other.cross(part)
                gram[place, earlier] = gram[earlier, place].T
        return gram


def concatenate(parts: Sequence[Columns]) -> Columns:
    """The rows of all parts, which have the same columns."""
    if len(parts) == 1:
        return parts[0]
    indicators = []
    for pieces in zip(*(part.indicators for part in parts)):
        codes, values, widths = zip(*pieces)
        joined = None if values[0] is None else np.concatenate(values)
        indicators.append(Indicator(np.concatenate(codes), joined, widths[0]))
    return Columns(np.hstack([part.dense for part in parts]), tuple(indicators))


def stack(pieces: Sequence[tuple[Columns, Vector | None]]) -> Columns:
    """Pieces side by side, each with its rows scaled: all their dense columns, then all their indicators."""
    dense = np.empty((sum(len(piece.dense) for piece, _ in pieces), pieces[0][0].dense.shape[1]))
    start = 0
    parts = []
    for piece, by in pieces:
        np.multiply(piece.dense, 1.0 if by is None else by, out=dense[start : start + len(piece.dense)])
        start += len(piece.dense)
        # One number may stand for all rows, but an indicator holds a value for each.
        for part in piece.indicators:
            parts.append(
                part if by is None else part._replace(values=part.times(np.broadcast_to(by, len(part.codes))))
            )
    return Columns(dense, tuple(parts))
