"""Sums of columns within clusters, whose rows may lie in any batch or partition."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eermstat.core.data.columns import Columns, Index, Matrix, concatenate


@dataclass(frozen=True)
class ClusterSums:
    """The sums for ``count`` clusters, which merge with those of other rows by ``+``.

    Rows wait until they are as many as the clusters, so that the work stays linear when clusters are many.
    """

    count: int
    waiting: tuple[tuple[Columns, Index], ...] = ()
    dense: Matrix | None = None  # a row for each dense column, and a column for each cluster
    sparse: Any = None  # likewise for the indicators' columns, if there are any

    @classmethod
    def of(cls, columns: Columns, clusters: Index, count: int) -> "ClusterSums":
        return cls(count, ((columns, clusters),))._settled(count)

    def __add__(self, other: "ClusterSums") -> "ClusterSums":
        dense, sparse = (
            theirs if ours is None else ours if theirs is None else ours + theirs
            for ours, theirs in [(self.dense, other.dense), (self.sparse, other.sparse)]
        )
        return ClusterSums(self.count, self.waiting + other.waiting, dense, sparse)._settled(self.count)

    def table(self, members: Any = None) -> Matrix:
        """A column for each cluster; or for each column of ``members``, a sparse matrix that adds clusters up."""
        total = self.complete()
        parts = [each if members is None else each @ members for each in total._parts()]
        return parts[0] if len(parts) == 1 else np.vstack([parts[0], parts[1].toarray()])  # type: ignore

    def complete(self) -> "ClusterSums":
        return self._settled(0)

    def _parts(self) -> list[Any]:
        return [self.dense] if self.sparse is None else [self.dense, self.sparse]

    def _settled(self, least: int) -> "ClusterSums":
        if not self.waiting or sum(len(clusters) for _, clusters in self.waiting) < least:
            return self
        pieces, keys = zip(*self.waiting)
        columns = concatenate(pieces)
        clusters = np.concatenate(keys)
        count = self.count
        dense = np.zeros((len(columns.dense), count))
        for sums, column in zip(dense, columns.dense):
            np.add.at(sums, clusters, column)
        own = ClusterSums(count, (), dense, _indicator_sums(columns, clusters, count))
        return own + ClusterSums(count, (), self.dense, self.sparse)


def _indicator_sums(columns: Columns, clusters: Index, count: int) -> Any:
    if not columns.indicators:
        return None
    from scipy import sparse

    parts = [
        sparse.csr_array(
            (np.ones(len(codes)) if values is None else values, (codes, clusters)), (width + 1, count)
        )
        for codes, values, width in columns.indicators
    ]
    return sparse.vstack([part[:-1] for part in parts], format="csr")
