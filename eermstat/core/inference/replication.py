"""Directions of the weights that have next to no replication: a few rows decide them, or a few clusters do.

Such a direction changes the predictions of those rows and of no others, as the weight of a rare level does. It is found
from the features' columns alone, so it does not depend on the loss, on lam, or on how a factor is coded.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from eermstat.core.data.columns import Columns, Index, Matrix, Vector, concatenate, stack
from eermstat.core.data.sample import Batch, Sample, Sums
from eermstat.core.geometry.canonical import Geometry
from eermstat.core.geometry.maps import RowMap, feature_map
from eermstat.core.inference.cluster_sums import ClusterSums
from eermstat.core.inference.leave_out.augmented import FULL_LEVERAGE
from eermstat.core.inference.meat import CELLS_AT_ONCE, Clustering, clusterings

FEW_CASES = 5  # the residuals of a level with no more cases than this say too little of its noise
# The leverages of so few cases sum to 1 or more, so one of them is above this.
RARE_LEVERAGE = 0.9 / FEW_CASES
LEAST_LEVERAGE = 0.01  # a row with less is not looked for among them
ROUNDING = 1e-6  # in a direction of unit length
NO_VARIANCE = 1e-9  # of numbers from 1 to 2


class Leading(NamedTuple):
    """Rows, or clusters' mean rows, of some leverage."""

    z: Columns  # their features
    shares: Vector  # of the sample's weight
    copies: Vector  # how many independent units each stands for
    leverage: Vector


@dataclass(frozen=True)
class Replication:
    """Each method gives orthonormal directions in the canonical coordinates of ``geometry``, as columns."""

    sample: Sample
    geometry: Geometry

    def few_rows(self) -> Matrix:
        """The directions that at most `FEW_CASES` cases decide."""
        return self._in_coordinates(self._decided_by(self._leading_rows, _few_of(self.sample.cases)))

    def one_cluster(self) -> Matrix:
        """The directions that one cluster decides, other than those of a single case.

        Give each cluster a number of its own, and weigh the rows by that. A direction that lies in one cluster is then
        an eigenvector of the Gram matrix, and the numbers have no variance along it.
        """
        grams = self._by_cluster[0]
        found = []
        for first, second in zip(grams[::2], grams[1::2]):
            means, directions = np.linalg.eigh(first)
            variances = np.einsum("ij,ij->j", second @ directions, directions) - means**2
            found.append(directions[:, (means > 0.5) & (variances < NO_VARIANCE)])
        directions = np.hstack(found)
        if directions.size:  # a single case has no cluster-mates to share its noise with
            lone = self._decided_by(self._leading_rows, 1)
            directions = directions - lone @ (lone.T @ directions)
        return self._in_coordinates(_orthonormal(directions))

    def few_clusters(self, way: Clustering) -> tuple[Matrix, float]:
        """The directions that are constant within each of at most `FEW_CASES` clusters, and 0 in all others.

        They come with the number of weights that the clusters' means decide: the sum of those means' leverages.
        """
        basis = self._whitened[1].matrix
        found = []
        total = 0.0
        for some in way.chunks(len(basis)):
            sums = self._by_cluster[1].table(some.members())
            shares = sums[0]  # the first column is the constant
            means = Columns(sums / np.where(shares > 0, shares, 1.0))
            leverage = shares * means.lengths(basis)
            kept = np.flatnonzero(leverage > LEAST_LEVERAGE)
            found.append(np.vstack([shares[kept], leverage[kept], means.dense[:, kept]]))
            total += leverage.sum()
        table = np.hstack(found)
        leading = Leading(Columns(table[2:]), table[0], np.ones(table.shape[1]), table[1])
        return self._in_coordinates(self._decided_by(leading, _few_of(way.count))), total

    def leading_clusters(self, way: Clustering) -> Matrix:
        """The directions that the few clusters of most leverage decide, as when two were treated for a while."""
        leverage = np.bincount(way.labels, self._by_cluster[2], way.count)
        nearest, included = _nearest(leverage[None], np.ones(way.count), _few_of(way.count))
        if leverage[nearest[included]].sum() < 1 - FULL_LEVERAGE:
            return np.zeros((self.geometry.size, 0))
        is_leading = np.isin(way.labels, nearest[included])
        index, row_map = self._whitened
        total = self.sample.weight

        def read(batch: Batch) -> Matrix:
            rows = batch.rows(np.flatnonzero(is_leading[batch.groups]))
            return row_map.rows(rows.z.take(index)).gram(_shares(rows, total))

        values, vectors = np.linalg.eigh(row_map.gram(self.sample.plain.sum(read)))
        return self._in_coordinates(vectors[:, values > 1 - FULL_LEVERAGE])

    @cached_property
    def _by_cluster(self) -> tuple[list[Matrix], ClusterSums, Vector]:
        """From one pass: the Gram matrices for `one_cluster`, and each group's sums of the features and leverages."""
        rng = np.random.default_rng(0)
        numbers = [
            rng.permutation(np.linspace(1, 2, way.count))[way.labels] for way in clusterings(self.sample)[:2]
        ]
        index, row_map = self._whitened
        total = self.sample.weight
        groups = self.sample.n_groups or 0

        def read(batch: Batch) -> Sums:
            assert batch.groups is not None
            z = batch.z.take(index)
            x = row_map.rows(z)
            shares = _shares(batch, total)
            powers = [each[batch.groups] ** power for each in numbers for power in (1, 2)]
            grams = np.array([x.gram(shares * each) for each in powers])
            leverage = Columns((shares * z.lengths(row_map.matrix))[None])
            sums = (ClusterSums.of(each, batch.groups, groups) for each in (stack([(z, shares)]), leverage))
            return Sums((grams, *sums))

        grams, sums, leverage = self.sample.plain.sum(read)
        return [row_map.gram(each) for each in grams], sums.complete(), leverage.table()[0]

    def _decided_by(self, leading: Leading, most: int) -> Matrix:
        """Around each row of high leverage, take the rows that it moves most, up to ``most`` cases.

        They alone decide a direction if their block of the hat matrix has the eigenvalue 1.
        """
        basis = self._whitened[1].matrix
        z, shares, copies, leverage = leading
        centres = np.flatnonzero((leverage > 0.9 / most) & (copies <= most))
        found = np.zeros((basis.shape[1], basis.shape[1]))
        step = max(1, CELLS_AT_ONCE // max(len(shares), most * len(found)))
        for start in range(0, len(centres), step):
            some = centres[start : start + step]
            closeness = np.abs(z.dot(basis @ z.rows(some).dot(basis)))
            closeness[np.arange(len(some)), some] = np.inf
            nearest, included = _nearest(closeness, copies, most)
            x = z.rows(nearest.ravel()).dot(basis).T.reshape(*nearest.shape, -1)
            x *= (np.sqrt(shares[nearest]) * included)[..., None]
            values, vectors = np.linalg.eigh(x @ x.swapaxes(1, 2))
            directions = (vectors.swapaxes(1, 2) @ x)[values > 1 - FULL_LEVERAGE]
            found += directions.T @ directions
        return _range_of(found)

    @cached_property
    def _leading_rows(self) -> Leading:
        index, row_map = self._whitened
        basis = row_map.matrix
        total = self.sample.weight

        def read(batch: Batch) -> Sums:
            z = batch.z.take(index)
            shares = _shares(batch, total)
            leverage = shares * z.lengths(basis)
            copies = np.ones(len(batch)) if batch.frequencies is None else batch.frequencies
            kept = np.flatnonzero(leverage > LEAST_LEVERAGE * copies)
            return Sums(([z.rows(kept)], [np.array([shares[kept], copies[kept], leverage[kept]])]))

        rows, figures = self.sample.plain.sum(read)
        shares, copies, leverage = np.hstack(figures)
        if not np.any(leverage > RARE_LEVERAGE):  # as is usual, and then the rows need not be kept
            none = np.zeros(0, dtype=np.intp)
            return Leading(rows[0].rows(none), shares[none], copies[none], leverage[none])
        return Leading(concatenate(rows), shares, copies, leverage)

    @property
    def _single(self) -> Geometry:
        return getattr(self.geometry, "single", self.geometry)

    @cached_property
    def _whitened(self) -> tuple[Index, RowMap]:
        """The features' columns of Z, and the map to coordinates in which the plain rows' Gram matrix is I."""
        index, row_map = feature_map(self._single)
        if not self.sample.projection.rank:
            return index, row_map
        return index, RowMap(self._with_constant @ self._whitening, row_map.by_row)

    @cached_property
    def _with_constant(self) -> Matrix:
        index, row_map = feature_map(self._single)
        return np.column_stack([index == 0, row_map.matrix])

    @cached_property
    def _whitening(self) -> Matrix:
        """Projecting a factor out spreads a rare level's column over other rows, so the search is on the plain ones."""
        index, row_map = feature_map(self._single)
        row_map = RowMap(self._with_constant, row_map.by_row)
        total = self.sample.weight
        gram = self.sample.plain.sum(
            lambda batch: row_map.rows(batch.z.take(index)).gram(_shares(batch, total))
        )
        values, vectors = np.linalg.eigh(row_map.gram(gram))
        real = values > ROUNDING**2 * values.max()
        return vectors[:, real] / np.sqrt(values[real])

    def _in_coordinates(self, directions: Matrix) -> Matrix:
        if not directions.size:
            return np.zeros((self.geometry.size, 0))
        if self.sample.projection.rank:
            directions = _orthonormal((self._whitening @ directions)[1:])
        if self._single is self.geometry:
            return directions
        maps = self.geometry.maps  # type: ignore[attr-defined]
        if maps.ndim == 2:
            return _orthonormal(maps.T @ directions)
        # Of a row's several predictors only the differences count, and those must lie along the directions.
        differences = maps[:, 1:] - maps[:, :1]
        outside = differences - np.tensordot(directions @ directions.T, differences, 1)
        outside = outside.reshape(-1, self.geometry.size)
        values, vectors = np.linalg.eigh(outside.T @ outside)
        return vectors[:, values < ROUNDING**2]


def _few_of(units: int) -> int:
    """In a tiny sample, any direction at all would have only a few units to decide it."""
    return min(FEW_CASES, (units + 1) // 2)


def _shares(batch: Batch, total: float) -> Vector:
    """Each row's share of the sample's ``total`` weight."""
    return batch.weigh(np.ones(len(batch)) * batch.units()) / total


def _nearest(closeness: Matrix, copies: Vector, most: int) -> tuple[Index, Matrix]:
    """For each row of ``closeness``, its greatest entries' places, and which of them fit within ``most`` cases.

    Entries that tie with one that does not fit are left out too, so that the order of the rows has no say.
    """
    count = min(most + 1, closeness.shape[1])
    nearest = np.argpartition(-closeness, count - 1, axis=1)[:, :count]
    order = np.argsort(-np.take_along_axis(closeness, nearest, 1), axis=1)
    nearest = np.take_along_axis(nearest, order, 1)
    values = np.take_along_axis(closeness, nearest, 1)
    fits = np.cumsum(copies[nearest], axis=1) <= most
    next_best = np.where(fits, 0.0, values).max(axis=1, keepdims=True)
    return nearest, fits & (values > next_best * (1 + ROUNDING))


def _orthonormal(directions: Matrix) -> Matrix:
    """A basis for the span of columns of at most unit length."""
    left, singular, _ = np.linalg.svd(directions, full_matrices=False)
    return left[:, singular > np.sqrt(ROUNDING)]


def _range_of(square: Matrix) -> Matrix:
    """A basis for the span of a sum of projections."""
    if not square.any():
        return square[:, :0]
    values, vectors = np.linalg.eigh(square)
    return vectors[:, values > ROUNDING]
