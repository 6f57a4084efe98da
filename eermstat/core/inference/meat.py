"""The meat of the sandwich: the sum of psi psi' over rows, or over clusters with psi summed within each."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eermstat.core.data.columns import Columns, Index, Matrix
from eermstat.core.geometry.projection import Projection

CELLS_AT_ONCE = 2**20  # of cluster sums that are made dense for one product


@dataclass(frozen=True)
class ClusterSums:
    """Sparse matrices with a row for each cluster, still to be added up.

    Pieces merge only with pieces of a like size, so that the work stays near linear when clusters are many.
    """

    pieces: tuple[Any, ...]

    @classmethod
    def of(cls, scores: Columns, groups: Index, n_groups: int) -> "ClusterSums":
        from scipy import sparse

        present, local = np.unique(groups, return_inverse=True)
        dense = np.column_stack([np.bincount(local, column) for column in scores.dense])
        parts = [sparse.csr_array(dense)]
        for codes, values, width in scores.indicators:
            values = np.ones(len(codes)) if values is None else values
            parts.append(
                sparse.csr_array((values, (local, codes)), shape=(len(present), width + 1))[:, :width]
            )
        sums = sparse.hstack(parts, format="coo")
        return cls((sparse.csr_array((sums.data, (present[sums.row], sums.col)), (n_groups, scores.width)),))

    def __add__(self, other: "ClusterSums") -> "ClusterSums":
        pieces = [*self.pieces, *other.pieces]
        while len(pieces) > 1 and 2 * pieces[-1].nnz >= pieces[-2].nnz:
            pieces.append(pieces.pop() + pieces.pop())
        return ClusterSums(tuple(pieces))

    def gram(self) -> Matrix:
        total = sum(self.pieces[1:], self.pieces[0])
        step = max(1, CELLS_AT_ONCE // total.shape[1])
        chunks = (total[start : start + step].toarray() for start in range(0, total.shape[0], step))
        return sum(chunk.T @ chunk for chunk in chunks)  # type: ignore[return-value]


@dataclass(frozen=True)
class Meat:
    """Scores are summed in the coordinates of ``projection``, and within ``n_groups`` clusters unless that is None."""

    projection: Projection
    n_groups: int | None

    def of(self, scores: Columns, groups: Any) -> Any:
        """One batch's share, which merges with others by ``+``."""
        view = self.projection.rows(scores)
        return view.gram() if self.n_groups is None else ClusterSums.of(view, groups, self.n_groups)

    def total(self, merged: Any) -> Matrix:
        """The meat, from the sum of all batches' shares."""
        return self.projection.gram(merged if self.n_groups is None else merged.gram())
