"""Each row's block of the augmented system's hat matrix, H, and the residuals (I - H)^-1 e of leaving it out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.products import product
from eermstat.core.data.sample import Batch
from eermstat.core.geometry.matrices import folded, times
from eermstat.core.inference.leave_out.augmented import FULL_LEVERAGE, AugmentedSystem, AugmentedTable
from eermstat.core.inference.stack import Evaluate


@dataclass(frozen=True)
class HatBlocks:
    """Gives I - H for each row of a batch: a small matrix, with the rows of the batch along a last axis.

    Attributes
    ----------
    triangles
        For each piece, the inverse Hessian on its own columns, folded below the diagonal.
    forms
        For each piece, the inverse Hessian between its columns and those of each later piece.
    signs
        With which each augmented row holds each piece.
    """

    table: AugmentedTable
    triangles: list[Matrix]
    forms: list[list[Matrix]]
    signs: Matrix

    @classmethod
    def of(cls, system: AugmentedSystem) -> "HatBlocks":
        table = system.table
        halves = [times(system.inverse, each.T) for each in table.maps]
        forms = [[each @ half for half in halves[at:]] for at, each in enumerate(table.maps)]
        triangles = [folded(own) for own, *_ in forms]
        signs = np.array([[row.signs.get(at, 0.0) for at in range(len(forms))] for row in table.rows])
        return cls(table, triangles, [later for _, *later in forms], signs)

    def __call__(self, batch: Batch, evaluate: Evaluate) -> Matrix:
        pieces = self.table.pieces(evaluate)
        of_pieces = np.empty((len(pieces), len(pieces), len(batch)))
        for a, (piece, triangle, forms) in enumerate(zip(pieces, self.triangles, self.forms)):
            of_pieces[a, a] = piece.quadratic(triangle)
            for b, values in enumerate(piece.paired_with(forms, pieces[a + 1 :]) if forms else (), a + 1):
                of_pieces[a, b] = of_pieces[b, a] = values
        half = product(self.signs, of_pieces.reshape(len(pieces), -1))
        block = self.signs @ half.reshape(len(half), len(pieces), len(batch))
        for at, row in enumerate(self.table.rows):
            block[at] *= -batch.each_weight * row.weight(evaluate)
            block[at, at] += 1 - row.projected(batch, evaluate)
        return block


def solve_rows(block: Matrix, given: Sequence[Vector], first: int = 0) -> list[Vector]:
    """Solve ``block @ x = given`` for every row at once, by Gaussian elimination. This overwrites ``block``.

    The unknowns are eliminated in turn, from the one at the place ``first``.

    A pivot is 0 where the row alone decides a weight. The other rows then say nothing of that unknown, so it keeps its
    given value, or is exactly 0 if that value is mere rounding.
    """
    order = [*range(first, len(block)), *range(first)]
    sides = list(given)
    steps = []
    for done, at in enumerate(order, 1):
        later = order[done:]
        pivot = block[at, at]
        is_alone = pivot <= FULL_LEVERAGE
        pivot[is_alone] = np.inf
        steps.append((at, later, is_alone))
        sides[at] = sides[at] / pivot
        for right in later:
            block[at, right] /= pivot
        for below in later:
            sides[below] = sides[below] - block[below, at] * sides[at]
            for right in later:
                block[below, right] -= block[below, at] * block[at, right]
    for at, later, is_alone in reversed(steps):
        for right in later:
            sides[at] -= block[at, right] * sides[right]
        if is_alone.any():
            sizes = np.abs(given[at])
            sides[at] += given[at] * (is_alone & (sizes > FULL_LEVERAGE * sizes.max()))
    return sides
