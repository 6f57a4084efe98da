"""The meat of the sandwich: the variance of the sum of psi, over rows that are independent, clustered or in time order.

A meat takes each batch's terms to a share, which merges with others by ``+``, and then the whole to a matrix.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from eermstat.core.data.columns import Columns, Index, Matrix
from eermstat.core.data.sample import Batch, Sample, Sums
from eermstat.core.geometry.maps import RowMap
from eermstat.core.inference.cluster_sums import ClusterSums

CELLS_AT_ONCE = 2**23  # of cluster sums that are made dense together


@dataclass(frozen=True)
class RowMeat:
    """The sum of psi psi'."""

    row_map: RowMap

    def of(self, terms: Columns, batch: Batch) -> Matrix:
        return self.row_map.rows(terms).gram()

    def total(self, merged: Matrix) -> Matrix:
        return self.row_map.gram(merged)


@dataclass(frozen=True)
class LaggedMeat:
    """Newey and West's sum, in which rows j apart have the weight 1 - j / (lags + 1).

    That is the sum of ss' / (lags + 1) over the sums s of every lags + 1 successive psi. A window that reaches past its
    batch is a cluster, which other batches complete.
    """

    row_map: RowMap
    lags: int

    def of(self, terms: Columns, batch: Batch) -> Sums:
        lags = self.lags
        rows = len(batch)
        parts = []
        step = max(lags + 1, CELLS_AT_ONCE // self.row_map.matrix.shape[1])
        for start in range(0, rows, step):
            some = terms if step >= rows else terms.rows(np.arange(start, min(start + step, rows)))
            parts.append(self._windows(some.dot(self.row_map.matrix), batch.start + start))
        return sum(parts[1:], parts[0])

    def _windows(self, psi: Matrix, start: int) -> Sums:
        lags = self.lags
        rows = psi.shape[1]
        running = np.pad(np.cumsum(psi, axis=1), [(0, 0), (0, lags)], "edge")
        running[:, lags + 1 :] -= running[:, : rows - 1].copy()  # now the window that ends at each row
        inner = running[:, lags:rows]
        edges = np.r_[: min(lags, rows), rows : rows + lags]
        return Sums((inner @ inner.T, [(start + edges, running[:, edges])]))

    def total(self, merged: Sums) -> Matrix:
        ends, sums = (np.concatenate(each, axis=-1) for each in zip(*merged[1]))
        ends, windows = np.unique(ends, return_inverse=True)
        whole = ClusterSums.of(Columns(sums), windows, len(ends)).table()
        return (merged[0] + whole @ whole.T) / (self.lags + 1)


@dataclass(frozen=True)
class Clustering:
    """One way to cluster. ``labels`` has the cluster of each of the sample's groups, and ``sign`` is its meat's."""

    labels: Index
    count: int
    sign: float = 1.0

    def chunks(self, width: int) -> Iterator["Clustering"]:
        """A few clusters at a time. The groups of the others have the label -1."""
        step = max(1, CELLS_AT_ONCE // width)
        for start in range(0, self.count, step):
            labels = self.labels - start
            count = min(step, self.count - start)
            yield Clustering(np.where((labels >= 0) & (labels < count), labels, -1), count, self.sign)

    def members(self) -> Any:
        """The sparse matrix that sums groups into clusters; None where they are the same."""
        if np.array_equal(self.labels, np.arange(self.count)):
            return None
        from scipy import sparse

        groups = np.flatnonzero(self.labels >= 0)
        shape = (len(self.labels), self.count)
        return sparse.csr_array((np.ones(len(groups)), (groups, self.labels[groups])), shape)


def clusterings(sample: Sample) -> list[Clustering]:
    """The groups; or for two-way clusters each way, less the groups in which they cross."""
    assert sample.n_groups is not None
    ways = [Clustering(labels, int(labels.max()) + 1) for labels in sample.ways]
    return [*ways, Clustering(np.arange(sample.n_groups), sample.n_groups, -1.0 if ways else 1.0)]


@dataclass(frozen=True)
class ClusterMeat:
    """psi is summed within each of ``n_groups`` groups. `psi` then gives its sums for any clusters of them."""

    row_map: RowMap
    n_groups: int

    def of(self, terms: Columns, batch: Batch) -> ClusterSums:
        assert batch.groups is not None
        return ClusterSums.of(self.row_map.rows(terms), batch.groups, self.n_groups)

    def psi(self, merged: ClusterSums, clustering: Clustering) -> Matrix:
        """A column for each cluster."""
        return self.row_map.vector(merged.table(clustering.members()).T).T
