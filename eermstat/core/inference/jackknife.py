"""CR3, the cluster jackknife: how the fit moves when each cluster is left out.

Without cluster g the fit moves by d = (J - J_g)^-1 psi_g, where J_g is the cluster's share of the stacked system's
Hessian. Conjugate gradients solve this for all clusters at once, with J^-1 as the preconditioner. A step is one pass
over the rows, whatever the clusters' sizes and wherever their rows lie, and small clusters need only one or two.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from eermstat.core.data.columns import Columns, Index, Matrix, Vector, stack
from eermstat.core.data.sample import Batch, Sample, Sums
from eermstat.core.geometry.matrices import times
from eermstat.core.inference.cluster_sums import ClusterSums
from eermstat.core.inference.leave_out import FULL_LEVERAGE
from eermstat.core.inference.stack import Evaluate, evaluator
from eermstat.core.inference.stacked import StackedRows, StackedSystem, signed_sum

# Of a cluster's move, as a share of a typical one. On many rows a pass is dear, and five digits of an error are ample.
PRECISION, LARGE_PRECISION, LARGE = 1e-9, 1e-5, 200_000
MOST_STEPS = 200  # a safeguard: a cluster needs no more steps than it has rows


@dataclass(frozen=True)
class ClusteredRows:
    """The stacked rows of ``count`` clusters. Vectors in the coordinates (v, alpha) have a column for each cluster.

    ``labels`` gives the cluster of each of the sample's groups, and is negative for a group of none.
    """

    rows: StackedRows
    sample: Sample
    labels: Index
    count: int

    def along(self, moves: Matrix) -> Callable[[Batch, Evaluate], list[Vector]]:
        """For a batch: how far each strand's prediction goes with its cluster's move."""
        rows, labels, tables = self.rows, self.labels, [each @ moves for each in self.rows.maps]

        def read(batch: Batch, evaluate: Evaluate) -> list[Vector]:
            clusters = labels[batch.groups]
            changes = [z.keyed(table, clusters) for z, table in zip(rows.pieces(evaluate), tables)]
            return [strand.of(changes) for strand in rows.strands]

        return read

    def hessians_times(self, moves: Matrix) -> Matrix:
        """Each cluster's J_g times its own move."""
        strands, roots, along = self.rows.strands, self.rows.roots, self.along(moves)

        def forces(batch: Batch, evaluate: Evaluate) -> list[Vector]:
            return [each.weight(evaluate) * change for each, change in zip(strands, along(batch, evaluate))]

        total = self.sums(forces) if strands else np.zeros_like(moves)
        if roots is not None:
            labels = self.labels

            def bends(batch: Batch) -> list[Columns]:
                each = (a * batch.weigh(Columns(a).keyed(moves, labels[batch.groups])) for a in roots(batch))
                return [Columns(reduce(add, each))]

            (table,) = self._tables(bends)
            total[: len(table)] += table
        return total

    def sums(self, forces: Callable[[Batch, Evaluate], list[Vector]]) -> Matrix:
        """The sum of each cluster's strands, each times its entry of ``forces`` and its row's weight."""
        rows = self.rows

        def terms(batch: Batch) -> list[Columns]:
            evaluate = evaluator(batch)
            pairs, found = list(zip(rows.strands, forces(batch, evaluate))), []
            for at, z in enumerate(rows.pieces(evaluate)):
                shares = [(each.signs[at], force) for each, force in pairs if at in each.signs]
                found.append(stack([(z, batch.weigh(signed_sum(shares or [(1, np.zeros(1))])))]))
            return found

        return reduce(add, (each.T @ table for each, table in zip(rows.maps, self._tables(terms))))

    def _tables(self, terms: Callable[[Batch], list[Columns]]) -> list[Matrix]:
        labels, count, every = self.labels, self.count, self.labels.min() >= 0

        def read(batch: Batch) -> Sums:
            batch = batch if every else batch.rows(np.flatnonzero(labels[batch.groups] >= 0))
            return Sums(ClusterSums.of(each, labels[batch.groups], count) for each in terms(batch))

        return [each.table() for each in self.sample.sum(read)]


def surprises_without_cluster(system: StackedSystem, labels: Index, count: int) -> Callable[[Batch], Matrix]:
    """For a batch: each user's r under the fit to the other clusters. Every user must have a strand."""
    clusters = ClusteredRows(system.rows, system.fit.optimiser.objective.sample, labels, count)
    residuals, surprises = system.residuals, system.fit.surprises
    psi = clusters.sums(lambda batch, evaluate: residuals(evaluate))
    if (system.lam > system.fit.lam).any():  # a lam that only stands in for 0 pulls at alpha alone
        rows, size, lam = system.fit.rows, system.fit.optimiser.geometry.size, system.fit.lam[:, None]
        psi[:size] = clusters.sums(
            lambda batch, evaluate: [evaluate(rows).score, *(-lam * evaluate(surprises))]
        )[:size]
    along = clusters.along(system.inverse @ without_each(psi, system.inverse, clusters))
    return lambda batch: surprises(batch) - along(batch, evaluator(batch))[1:]


def without_each(psi: Matrix, inverse: Matrix, clusters: ClusteredRows) -> Matrix:
    """J d for each cluster's move d. ``psi`` and the result have a column for each cluster.

    A direction that one cluster alone decides, such as its own fixed effect, does not move.
    """
    found, residual = np.zeros_like(psi), psi.copy()
    move, force = times(inverse, psi), psi.copy()  # force = J @ move
    squares = _inner(residual, move)
    enough = (LARGE_PRECISION if clusters.sample.count > LARGE else PRECISION) ** 2 * squares.mean()
    active, usual = squares > enough, np.ones(len(squares))
    for _ in range(MOST_STEPS):
        if not active.any():
            break
        left = force - clusters.hessians_times(move)
        bend = _inner(move, left)
        active &= bend > FULL_LEVERAGE * _inner(move, force)
        length = active * squares / np.where(active, bend, 1.0)
        found, usual = found + length * force, np.where(active, np.clip(length, 1, 2), usual)
        residual -= length * left
        step, before = times(inverse, residual), squares
        squares = _inner(residual, step)
        shrinkage = active * squares / np.where(active, before, 1.0)
        # The last residual gets a step of the usual length, which shrinks the error about as much as a true one.
        active &= squares * np.minimum(shrinkage, 1) > enough
        move, force = step + shrinkage * move, residual + shrinkage * force
    return found + usual * residual


def _inner(left: Matrix, right: Matrix) -> Vector:
    return np.einsum("ij,ij->j", left, right)
