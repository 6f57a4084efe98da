"""The genetic neighbourhood of a row, and the least changes that alter its decision.

A row's search is a generator that yields the rows it wants decided, so that many searches advance in step
and share one call to the black box for each generation.
"""

from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

import numpy as np

from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.blackbox.space import Freedom, Space
from eermstat.rules.language.cells import Floats, Ints, Mask

T = TypeVar("T")
Asking = Generator[Ints, Floats, T]

MUTANTS = 96
POPULATION = 32
GENERATIONS = 3
GUIDES = 32
PROBES = 8


def in_step(searches: Sequence[Asking[T]], ask: Callable[[Ints], Floats]) -> list[T]:
    """Run the searches together, answering all that they ask in each round with one call."""
    results: dict[int, T] = {}
    answers: dict[int, Floats | None] = dict.fromkeys(range(len(searches)))
    while answers:
        questions = {}
        for i, answer in answers.items():
            try:
                questions[i] = searches[i].send(answer)  # type: ignore[arg-type]
            except StopIteration as finished:
                results[i] = finished.value
        asked = list(questions.values())
        ends = np.cumsum([len(rows) for rows in asked])[:-1]
        answers = dict(zip(questions, np.split(ask(np.concatenate(asked)), ends))) if asked else {}
    return [results[i] for i in range(len(searches))]


class Neighbourhood:
    """The rows near ``row`` that the black box has decided. The first is the row itself."""

    def __init__(
        self,
        space: Space,
        pool: Pool,
        row: Ints,
        freedom: Freedom,
        toward: int | None,
        budget: int,
        seed: int,
    ) -> None:
        self.space, self.pool, self.row, self.freedom, self.toward = space, pool, row, freedom, toward
        self.budget, self.rng = budget, np.random.default_rng(seed)
        self.rows, self.values = np.empty((0, len(row)), dtype=row.dtype), np.empty(0)
        self.labels, self.distance = np.empty(0, dtype=np.intp), np.empty(0)
        self.flipped = np.empty(0, dtype=bool)
        self._places: dict[bytes, int] = {}

    def ask(self, rows: Ints, share: float = 1.0) -> Asking[Ints]:
        """Have new rows decided, within a ``share`` of the budget. Returns their places, or 0 if unasked."""
        rows, room = rows.astype(self.row.dtype, copy=False), len(self.rows) + max(share * self.budget, 1)
        keys, new = [row.tobytes() for row in rows], []
        for i, key in enumerate(keys):
            if key not in self._places and self.budget and len(self._places) + 1 <= room:
                self._places[key], self.budget = len(self._places), self.budget - 1
                new.append(i)
        if new:
            self._record(rows[new], (yield rows[new]))
        return np.array([self._places.get(key, 0) for key in keys], dtype=np.intp)

    def _record(self, rows: Ints, values: Floats) -> None:
        self.rows, self.values = np.concatenate([self.rows, rows]), np.append(self.values, values)
        self.labels = self.pool.scale.labels(self.values)
        # The number of changes comes first, and their extent settles ties.
        distance = (rows != self.row).sum(axis=1) + self.space.gaps(self.row, rows).sum(axis=1) / 2
        self.distance = np.append(self.distance, distance)
        permitted = (self._permitted(rows) == rows).all(axis=1)
        self.flipped = np.append(self.flipped, permitted & self._wanted(self.labels[-len(rows) :]))

    def _permitted(self, rows: Ints) -> Ints:
        return self.space.permitted(self.row, rows, self.freedom)

    def _wanted(self, labels: Ints) -> Mask:
        return (labels != self.labels[0]) & (True if self.toward is None else labels == self.toward)

    def _mutated(self, rows: Ints, rate: Floats | float) -> Ints:
        mutants = np.where(self.rng.random(rows.shape) < rate, self.space.redrawn(len(rows), self.rng), rows)
        return self.space.permitted(self.row, mutants, Freedom())

    def _guides(self, n: int, reachable: bool = False) -> Ints:
        """Rows of the pool with a wanted outcome, as far as the row may move towards them.

        They are the nearest, or with ``reachable`` those that lose least to what may not be changed.
        """
        wanted = self.pool.rows[np.flatnonzero(self._wanted(self.pool.labels))[: 30 * n]]
        moved = self._permitted(wanted)
        return moved[np.argsort(self.space.gaps(moved if reachable else self.row, wanted).sum(axis=1))[:n]]

    def _offspring(self, fit: Mask) -> Ints:
        """Children of the fittest: the rows nearest to the row, other than itself, among ``fit``."""
        members = np.flatnonzero(fit[1:]) + 1
        fittest = self.rows[members[np.argsort(self.distance[members], kind="stable")[:POPULATION]]]
        parents = np.concatenate([fittest, np.tile(self.row, (len(fittest) // 3 + 1, 1))])
        pairs = parents[self.rng.integers(len(parents), size=(2, POPULATION))]
        crossed = np.where(self.rng.random(pairs.shape[1:]) < 0.5, pairs[0], pairs[1])
        return self._mutated(crossed, 1 / len(self.row))

    def evolve(self) -> Asking[None]:
        """Breed two populations near the row: one that keeps its outcome, and one that changes it."""
        mutants = self._mutated(np.tile(self.row, (MUTANTS, 1)), self.rng.uniform(0.1, 0.5, (MUTANTS, 1)))
        yield from self.ask(np.concatenate([self.row[None], mutants]), 0.2)
        singles = self._permitted(
            self.rng.permutation(self.space.singles(self.row, self.pool.vocabulary.conditions))
        )
        yield from self.ask(np.concatenate([self._guides(GUIDES), singles]), 0.6)
        for effort in (2, 20):
            if not self.flipped.any():
                bold = self._permitted(self._mutated(np.tile(self.row, (effort * GUIDES // 2, 1)), 0.9))
                yield from self.ask(np.concatenate([self._guides(effort * GUIDES, True), bold]), 0.5)
        for _ in range(GENERATIONS):
            keeping, changing = self._offspring(self.labels == self.labels[0]), self._offspring(self.flipped)
            yield from self.ask(np.concatenate([self._permitted(changing), keeping]), 0.25)

    def _nearest_flips(self, n: int) -> list[int]:
        """The nearest flips, leaving out any that changes all the cells that a nearer one does."""
        flips = np.flatnonzero(self.flipped)
        flips = flips[np.argsort(self.distance[flips], kind="stable")]
        chosen: list[int] = []
        while len(flips) and len(chosen) < n:
            chosen.append(int(flips[0]))
            changed = self.rows[flips] != self.row
            flips = flips[~changed[:, changed[0]].all(axis=1) | (self.labels[flips] != self.labels[flips[0]])]
        return chosen

    def _retreats(self, other: Ints) -> Ints:
        """Versions of ``other`` with changes undone, or with one of them made smaller."""
        changed = np.flatnonzero(other != self.row)
        undone = np.eye(len(other), dtype=bool)[changed]
        if len(changed) > 3:
            undone = np.concatenate([undone, self.rng.random((PROBES, len(other))) < 0.4])
        versions = [np.where(undone, self.row, other)]
        for cell in changed.tolist() if len(changed) <= 4 else ():
            codes = self.space.between(self.row, other, cell)
            if len(codes) > PROBES:
                # Ever closer to the flip, so that repeated retreats end right beside the boundary.
                codes = codes[-np.unique(np.geomspace(1, len(codes), PROBES).round().astype(int))]
            versions.append(np.where(np.arange(len(other)) == cell, codes[:, None], other))
        return np.concatenate(versions)

    def counterfactuals(self, n: int) -> Asking[list[int]]:
        """Up to ``n`` flips, from the nearest, each pared down until no retreat still flips."""
        pared: set[int] = set()
        for _ in range(12):
            fresh = [place for place in self._nearest_flips(n) if place not in pared]
            if not fresh:
                break
            pared.update(fresh)
            yield from self.ask(np.concatenate([self._retreats(self.rows[place]) for place in fresh]))
        nearest = self._nearest_flips(n)
        changes = [(self.rows[place] != self.row).sum() for place in nearest]
        return [place for place, count in zip(nearest, changes) if count <= changes[0] + (changes[0] == 1)]
