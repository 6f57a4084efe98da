"""CR3, the cluster jackknife: how the fit moves when each cluster is left out.

Without cluster g the fit moves by d = (J - J_g)^-1 psi_g, where J_g is the cluster's share of the stacked system's
Hessian. Conjugate gradients solve this for all clusters at once, with J^-1 as the preconditioner. A step is one pass
over the rows, whatever the clusters' sizes and wherever their rows lie, and small clusters need only one or two.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from eermstat.core.data.columns import Columns, Index, Matrix, Vector, stack
from eermstat.core.data.sample import Batch, Sample, Sums
from eermstat.core.geometry.matrices import times
from eermstat.core.inference.cluster_sums import ClusterSums
from eermstat.core.inference.leave_out import FULL_LEVERAGE
from eermstat.core.inference.stack import evaluator
from eermstat.core.inference.stacked import StackedRows

PRECISION = 1e-8  # of a cluster's move, as a share of a typical one
MOST_STEPS = 200  # a safeguard: a cluster needs no more steps than it has rows


@dataclass(frozen=True)
class ClusterHessians:
    """Multiplies each of ``count`` clusters' own vector by its J_g.

    ``labels`` gives the cluster of each of the sample's groups, and is negative for a group of none.
    """

    rows: StackedRows
    sample: Sample
    labels: Index
    count: int

    def along(self, moves: Matrix) -> Callable[[Batch], tuple[Batch, Any, list[Vector]]]:
        """For a batch: its rows in these clusters, their ``evaluate``, and each strand times its cluster's move."""
        rows, labels, tables = self.rows, self.labels, [each @ moves for each in self.rows.maps]
        every = bool(labels.min() >= 0)

        def read(batch: Batch) -> tuple[Batch, Any, list[Vector]]:
            batch = batch if every else batch.rows(np.flatnonzero(labels[batch.groups] >= 0))
            evaluate, clusters = evaluator(batch), labels[batch.groups]
            changes = [z.keyed(table, clusters) for z, table in zip(rows.pieces(evaluate), tables)]
            return batch, evaluate, [strand.of(changes) for strand in rows.strands]

        return read

    def __call__(self, moves: Matrix) -> Matrix:
        rows, labels, count, along = self.rows, self.labels, self.count, self.along(moves)

        def read(block: Batch) -> Sums:
            batch, evaluate, changes = along(block)
            forces = [
                batch.weigh(each.weight(evaluate) * change) for each, change in zip(rows.strands, changes)
            ]
            found = []
            for at, z in enumerate(rows.pieces(evaluate)):
                shares = (
                    each.signs[at] * force for each, force in zip(rows.strands, forces) if at in each.signs
                )
                found.append(stack([(z, sum(shares, np.zeros(1)))]))
            clusters = labels[batch.groups]
            if rows.roots is not None:
                bends = (a * batch.weigh(Columns(a).keyed(moves, clusters)) for a in rows.roots(batch))
                found.append(Columns(reduce(add, bends)))
            return Sums(ClusterSums.of(each, clusters, count) for each in found)

        tables = [each.table() for each in self.sample.sum(read)]
        total = reduce(add, (each.T @ table for each, table in zip(rows.maps, tables)))
        if rows.roots is not None:
            total[: len(tables[-1])] += tables[-1]
        return total


def without_each(psi: Matrix, inverse: Matrix, hessians: Callable[[Matrix], Matrix]) -> Matrix:
    """J d for each cluster's move d. ``psi`` and the result have a column for each cluster.

    A direction that one cluster alone decides, such as its own fixed effect, does not move.
    """
    found, residual = np.zeros_like(psi), psi.copy()
    move, force = times(inverse, psi), psi.copy()  # force = J @ move
    squares = _inner(residual, move)
    enough = PRECISION**2 * squares.mean()
    active = squares > enough
    for _ in range(MOST_STEPS):
        if not active.any():
            break
        left = force - hessians(move)
        bend = _inner(move, left)
        active &= bend > FULL_LEVERAGE * _inner(move, force)
        length = active * squares / np.where(active, bend, 1.0)
        found += length * force
        residual -= length * left
        step, before = times(inverse, residual), squares
        squares = _inner(residual, step)
        shrinkage = active * squares / np.where(active, before, 1.0)
        # The last residual is added to the result, which shrinks its error about as much as a step does.
        active &= squares * np.minimum(shrinkage, 1) > enough
        move, force = step + shrinkage * move, residual + shrinkage * force
    return found + residual


def _inner(left: Matrix, right: Matrix) -> Vector:
    return np.einsum("ij,ij->j", left, right)
