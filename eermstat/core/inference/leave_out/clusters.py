"""The cluster jackknife: how the fit moves when each cluster is left out.

Without cluster g the fit moves by d = (J - J_g)^-1 psi_g, where J_g is the cluster's share of the augmented system's
Hessian. Conjugate gradients solve this for all clusters at once, with J^-1 as the preconditioner. A step is one pass
over the rows, whatever the clusters' sizes and wherever their rows lie, and small clusters need only one or two.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add

import numpy as np

from eermstat.core.data.columns import Columns, Index, Matrix, Vector, stack
from eermstat.core.data.sample import Batch, Sums
from eermstat.core.geometry.matrices import times
from eermstat.core.inference.cluster_sums import ClusterSums
from eermstat.core.inference.leave_out.augmented import (
    FULL_LEVERAGE,
    AugmentedRow,
    AugmentedSystem,
    signed_sum,
)
from eermstat.core.inference.leave_out.cells import LevelCells
from eermstat.core.inference.stack import Evaluate, evaluator

PRECISION = 1e-9  # of a cluster's move, as a share of a typical one
# On more rows than this a pass is slow, and five digits of an error are ample.
LARGE = 200_000
LARGE_PRECISION = 1e-5
MOST_STEPS = 200  # a safeguard: a cluster needs no more steps than it has rows

Forces = Callable[[Batch, Evaluate], list[Vector]]  # a vector for each augmented row


@dataclass(frozen=True)
class LeaveClusterOut:
    """For ``count`` clusters. Vectors in the coordinates (v, alpha) have a column for each.

    ``labels`` gives the cluster of each of the sample's groups, and is negative for a group of none.
    """

    system: AugmentedSystem
    labels: Index
    count: int

    def enlarged(self, psi: Matrix) -> Matrix:
        """J d for each cluster's move d: its ``psi``, enlarged to what leaving it out would change.

        A direction that one cluster alone decides, such as its own fixed effect, does not move.
        """
        inverse = self._inverse
        found = np.zeros_like(psi)
        residual = psi.copy()
        move = times(inverse, psi)  # the direction of search
        force = psi.copy()  # J @ move
        squares = _inner(residual, move)
        precision = LARGE_PRECISION if self.system.fit.objective.sample.count > LARGE else PRECISION
        enough = precision**2 * squares.mean()
        active = squares > enough
        usual_length = np.ones(len(squares))
        for _ in range(MOST_STEPS):
            if not active.any():
                break
            of_others = force - self._hessians_times(move)
            curvature = _inner(move, of_others)
            active &= curvature > FULL_LEVERAGE * _inner(move, force)
            length = active * squares / np.where(active, curvature, 1.0)
            found += length * force
            usual_length = np.where(active, np.clip(length, 1, 2), usual_length)
            residual -= length * of_others
            step = times(inverse, residual)
            before = squares
            squares = _inner(residual, step)
            shrinkage = active * squares / np.where(active, before, 1.0)
            # The last residual gets a step of the usual length, which shrinks the error about as much as a true one.
            active &= squares * np.minimum(shrinkage, 1) > enough
            move = step + shrinkage * move
            force = residual + shrinkage * force
        return found + usual_length * residual

    def refitted(self, psi: Matrix) -> Matrix:
        """Each cluster's ``psi``, allowing for how the effects that were projected out move without it."""
        if not any(self._cells):
            return psi
        forces = self.system.forces(self.system.fit.lam)
        return psi + self._sums(self._weighted(self._effects(lambda batch, evaluate: forces(evaluate))))

    def moves(self, jackknife: bool) -> tuple[Matrix, Callable[[Batch], Vector]]:
        """v less its value without each cluster, at a fixed lam; and for a batch, the scores that are then left.

        Without ``jackknife`` the moves are those of first order, and the scores the fit's own.
        """
        fit = self.system.fit
        size = fit.objective.geometry.size
        losses = fit.rows
        if not jackknife:
            forces = self.system.forces(fit.lam)
            psi = self._sums(lambda batch, evaluate: forces(evaluate))
            return (self.system.inverse @ psi)[:size], lambda batch: losses(batch).score
        moves = self._inverse @ self.enlarged(self._psi(fit.lam))
        changes = self._weighted(self._changes(moves))
        return moves[:size], lambda batch: losses(batch).score + changes(batch, evaluator(batch))[0]

    def surprises(self) -> Callable[[Batch], Matrix]:
        """For a batch: each user's r under the fit to the other clusters. Every user must have augmented rows."""
        system = self.system
        fit = system.fit
        size = fit.objective.geometry.size
        psi = self._psi(np.maximum(fit.lam, system.lam))
        if (system.lam > fit.lam).any():  # a lam that only stands in for 0 moves alpha, and not v
            psi[:size] = self._psi(fit.lam)[:size]
        changes = self._changes(self._inverse @ self.enlarged(psi))
        if any(self._cells):
            forces = system.forces(np.maximum(fit.lam, system.lam))
            left_out = _added(lambda batch, evaluate: forces(evaluate), self._weighted(changes))
            changes = _added(changes, self._effects(left_out))
        surprises = fit.surprises
        first_user = int(system.has_risk_row)

        def read(batch: Batch) -> Matrix:
            r = surprises(batch)
            return r - np.reshape(
                changes(batch, evaluator(batch))[first_user:][: r.size // len(batch)], r.shape
            )

        return read

    def _psi(self, lam: Vector) -> Matrix:
        """Each cluster's psi, if the users' weights are ``lam``."""
        forces = self.system.forces(lam)
        psi = self._sums(self._with_effects(lambda batch, evaluate: forces(evaluate)))
        if not self.system.has_risk_row:
            fit = self.system.fit
            size = fit.objective.geometry.size
            scores = fit.objective.scores_along(fit.solution.v, np.eye(size))
            psi[:size] += self._tables(lambda batch: [Columns(batch.weigh(scores(batch)))])[0]
        return psi

    def _changes(self, moves: Matrix) -> Forces:
        """For a batch: how far each augmented row's prediction goes with its cluster's move."""
        table = self.system.table
        labels = self.labels
        coefs = [each @ moves for each in table.maps]

        def read(batch: Batch, evaluate: Evaluate) -> list[Vector]:
            clusters = labels[batch.groups]
            changes = [z.keyed(each, clusters) for z, each in zip(table.pieces(evaluate), coefs)]
            return [np.broadcast_to(row.of(changes), len(batch)) for row in table.rows]

        return read

    def _hessians_times(self, moves: Matrix) -> Matrix:
        """Each cluster's J_g times its own move."""
        rows = self.system.table.rows
        roots = self.system.table.roots
        labels = self.labels
        forces = self._with_effects(self._weighted(self._changes(moves)))

        def of_risk(batch: Batch) -> list[Columns]:
            assert roots is not None
            each = (a * batch.weigh(Columns(a).keyed(moves, labels[batch.groups])) for a in roots(batch))
            return [Columns(reduce(add, each))]

        total = self._sums(forces) if rows else np.zeros_like(moves)
        if roots is not None:
            (sums,) = self._tables(of_risk)
            total[: len(sums)] += sums
        return total

    def _weighted(self, changes: Forces) -> Forces:
        rows = self.system.table.rows
        return lambda batch, evaluate: [
            row.weight(evaluate) * each for row, each in zip(rows, changes(batch, evaluate))
        ]

    @property
    def _inverse(self) -> Matrix:
        return self.system.inverse_beside_effects if any(self._cells) else self.system.inverse

    @cached_property
    def _cells(self) -> list[list[LevelCells]]:
        """For each augmented row, those of its factors."""
        sample = self.system.fit.objective.sample
        return [
            LevelCells.of(sample, row.factors, self.labels, self.count, partial(_say, row))
            for row in self.system.table.rows
        ]

    def _effects(self, forces: Forces) -> Forces:
        """How far each augmented row's prediction goes with its effects, when a cluster's ``forces`` are taken away."""
        rows = self.system.table.rows
        moves = [
            [each.moves(partial(_score, forces, at, row)) for each in cells]
            for at, (row, cells) in enumerate(zip(rows, self._cells))
        ]

        def read(batch: Batch, evaluate: Evaluate) -> list[Vector]:
            totals = (sum((move(batch) for move in own), np.zeros(len(batch))) for own in moves)
            return [row.view.scale(batch) * total for row, total in zip(rows, totals)]

        return read

    def _with_effects(self, forces: Forces) -> Forces:
        return _added(forces, self._weighted(self._effects(forces))) if any(self._cells) else forces

    def _sums(self, forces: Forces) -> Matrix:
        """The sum of each cluster's augmented rows, each times its entry of ``forces`` and its row's weight."""
        table = self.system.table

        def terms(batch: Batch) -> Iterable[Columns]:
            evaluate = evaluator(batch)
            pairs = list(zip(table.rows, forces(batch, evaluate)))
            for at, z in enumerate(table.pieces(evaluate)):
                shares = [(row.signs[at], force) for row, force in pairs if at in row.signs]
                yield stack([(z, batch.weigh(signed_sum(shares or [(1, np.zeros(1))])))])

        return reduce(add, (each.T @ sums for each, sums in zip(table.maps, self._tables(terms))))

    def _tables(self, terms: Callable[[Batch], Iterable[Columns]]) -> list[Matrix]:
        """For each set of columns that ``terms`` gives, their sums within the clusters."""
        labels = self.labels
        count = self.count
        has_all_rows = labels.min() >= 0

        def read(batch: Batch) -> Sums:
            if not has_all_rows:
                batch = batch.rows(np.flatnonzero(labels[batch.groups] >= 0))
            return Sums(ClusterSums.of(each, labels[batch.groups], count) for each in terms(batch))

        return [each.table() for each in self.system.fit.objective.sample.sum(read)]


def _added(first: Forces, second: Forces) -> Forces:
    return lambda batch, evaluate: list(map(add, first(batch, evaluate), second(batch, evaluate)))


def _say(row: AugmentedRow, batch: Batch) -> Vector:
    """Each row's weight in the regression on its levels."""
    return batch.weigh(row.weight(evaluator(batch)) * row.view.scale(batch) ** 2 * np.ones(len(batch)))


def _score(forces: Forces, at: int, row: AugmentedRow, batch: Batch) -> Vector:
    return batch.weigh(forces(batch, evaluator(batch))[at] * row.view.scale(batch))


def _inner(left: Matrix, right: Matrix) -> Vector:
    return np.einsum("ij,ij->j", left, right)
