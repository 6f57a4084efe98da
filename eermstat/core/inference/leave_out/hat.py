"""Each row's block of the augmented system's hat matrix, H, and the residuals (I - H)^-1 e of leaving it out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations_with_replacement
from operator import add
from typing import Any

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.core.geometry.matrices import times
from eermstat.core.inference.leave_out.augmented import (
    FULL_LEVERAGE,
    AugmentedSystem,
    AugmentedTable,
    signed_sum,
)
from eermstat.core.inference.stack import Evaluate

Block = list[list[Vector]]  # a small matrix for every row of a batch: each entry is a vector over the rows


@dataclass(frozen=True)
class HatBlocks:
    """Gives I - H for each row of a batch."""

    table: AugmentedTable
    forms: dict[tuple[int, int], Matrix]  # for each pair of pieces, the inverse Hessian on their columns

    @classmethod
    def of(cls, system: AugmentedSystem) -> "HatBlocks":
        maps = system.table.maps
        halves = [times(system.inverse, each.T) for each in maps]
        pairs = combinations_with_replacement(range(len(maps)), 2)
        return cls(system.table, {(a, b): maps[a] @ halves[b] for a, b in pairs})

    def __call__(self, batch: Batch, evaluate: Evaluate) -> Block:
        pieces = self.table.pieces(evaluate)
        rows = self.table.rows
        products: dict[tuple[int, int], Vector] = {}
        for a, piece in enumerate(pieces):
            pairs = [(a, b) for b in range(a, len(pieces))]
            products.update(zip(pairs, piece.paired_with([self.forms[pair] for pair in pairs], pieces[a:])))
        weights = [-row.weight(evaluate) * batch.each_weight for row in rows]
        block: list[list[Any]] = [[None] * len(rows) for _ in rows]
        for s, t in combinations_with_replacement(range(len(rows)), 2):
            signs = [(a, b, x * y) for a, x in rows[s].signs.items() for b, y in rows[t].signs.items()]
            product = signed_sum([(sign, products[min(a, b), max(a, b)]) for a, b, sign in signs])
            block[s][t] = weights[s] * product
            block[t][s] = weights[t] * product if s != t else 1 + block[s][t]
        for s, row in enumerate(rows):
            block[s][s] = block[s][s] - row.projected(batch, evaluate)
        return block


def solve_rows(block: Block, given: Sequence[Vector], first: int = 0) -> list[Vector]:
    """Solve ``block @ x = given`` for every row at once, by Gaussian elimination. This overwrites ``block``.

    The unknowns are eliminated in turn, from the one at the place ``first``.

    A pivot is 0 where the row alone decides a weight. The other rows then say nothing of that unknown, so it keeps its
    given value, or is exactly 0 if that value is mere rounding.
    """
    size = len(block)
    block = [row[first:] + row[:first] for row in block[first:] + block[:first]]
    given = [*given[first:], *given[:first]]
    sides = list(given)
    inverses = []
    for at, row in enumerate(block):
        inverses.append(1 / np.where(row[at] > FULL_LEVERAGE, row[at], np.inf))
        for below in range(at + 1, size):
            share = block[below][at] * inverses[at]
            sides[below] = sides[below] - share * sides[at]
            for right in range(at + 1, size):
                block[below][right] = block[below][right] - share * row[right]
    for at in reversed(range(size)):
        known = (-block[at][right] * sides[right] for right in range(at + 1, size))
        sides[at] = reduce(add, known, sides[at]) * inverses[at]
        if not inverses[at].all():
            sizes = np.abs(given[at])
            sides[at] += given[at] * ((inverses[at] == 0) & (sizes > FULL_LEVERAGE * sizes.max()))
    return sides[size - first :] + sides[: size - first]
