"""The genetic neighbourhood of a row (as in LORE), and the least changes that alter its decision.

A row's search is a generator that yields the rows it wants decided, so that many searches advance in step
and share one call to the black box for each generation.
"""

from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

import numpy as np

from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.language.cells import Floats, Ints, Mask
from eermstat.rules.local.moves import Moves
from eermstat.rules.local.target import Target

T = TypeVar("T")
# An answer has a row for each question: the decision as a number, or NaN if no such person can exist, and
# how far the score is from deciding otherwise.
Asking = Generator[Ints, Floats, T]

MUTANTS = 96  # the first generation
POPULATION = 32
GENERATIONS = 3
GUIDES = 32  # rows of the pool that show the way to a wanted outcome
GUIDE_CHOICE = 30  # each is the best of this many
PROBES = 12  # values that are tried at once, in closing in on a boundary
SWEEP = 64  # values that are then tried all the way back, in case the boundary is not the first
FEW_CHANGES = 4  # with no more, each change is made smaller; with more, several are undone at once
ROUNDS = 30  # of paring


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


def _spaced(codes: Ints, n: int) -> Ints:
    """Up to ``n`` of the codes, evenly spaced, with the first and the last."""
    return codes if len(codes) <= n else codes[np.arange(n) * (len(codes) - 1) // (n - 1)]


class Neighbourhood:
    """The rows near one row that the black box has decided. The first is the row itself.

    A *flip* is one of them that reaches the ``target`` by changes that are permitted.
    """

    def __init__(self, moves: Moves, pool: Pool, target: Target, budget: int, seed: int) -> None:
        self.moves, self.row, self.pool, self.target = moves, moves.row, pool, target
        self.budget, self.rng = budget, np.random.default_rng(seed)
        self.rows, self.values = np.empty((0, len(self.row)), dtype=self.row.dtype), np.empty(0)
        self.labels, self.distance = np.empty(0, dtype=np.intp), np.empty(0)
        self.flipped = np.empty(0, dtype=bool)
        self._clearances, self._staircase = np.empty(0), False
        self._asked: set[bytes] = set()
        self._untested: dict[bytes, int] = {}  # the places of flips that `_off_the_edge` had no room for
        self._probed: dict[bytes, set[int]] = {}  # for a row with one cell left open, the codes tried there

    def ask(self, rows: Ints, share: float = 1.0) -> Asking[None]:
        """Have the new ones among ``rows`` decided, within a ``share`` of the budget."""
        rows, room = (
            rows.astype(self.row.dtype, copy=False),
            min(max(int(share * self.budget), 1), self.budget),
        )
        new: list[int] = []
        again, known = [], len(self.rows)
        for i, key in enumerate(map(bytes, np.ascontiguousarray(rows))):
            if key not in self._asked and len(new) < room:
                self._asked.add(key)
                new.append(i)
            elif key in self._untested:
                again.append(self._untested.pop(key))
        if new:
            answers = yield rows[new]
            exists = ~np.isnan(answers[:, 0])
            self._record(rows[new][exists], *answers[exists].T)
        if self._staircase:
            self.flipped[again] = True
            yield from self._off_the_edge(np.array([*again, *range(known, len(self.rows))], dtype=np.intp))

    def _has_steps(self) -> bool:
        """Whether the score is a staircase: along some number it changes, and yet is flat in places."""
        changed = self.rows != self.row
        alone = changed.sum(axis=1) <= 1
        lines = (alone & (changed[:, cell] | ~changed.any(axis=1)) for cell in self.moves.numbers)
        return any(1 < len(np.unique(self._clearances[line])) < line.sum() for line in lines)

    def _off_the_edge(self, places: Ints) -> Asking[None]:
        """Keep as flips only those that do not owe their margin to one step of a staircase.

        A retrained tree puts its steps a little elsewhere. So the margin must also hold where the changes fall
        short, and the other numbers are a little off.
        """
        flips = places[self.flipped[places]]
        self.flipped[flips] = False
        flips = flips[np.argsort(self.distance[flips], kind="stable")]
        self._untested.update((self.rows[place].tobytes(), place) for place in flips[PROBES:].tolist())
        flips = flips[:PROBES]
        misses = self.moves.near_misses(self.rows[flips])
        if n := min(len(flips), self.budget // max(len(misses), 1)):
            values, leads = (yield np.concatenate(misses[:, :n])).T
            self.budget -= int(np.count_nonzero(~np.isnan(values)))
            short = self.target.clearance(self.values[0], values, leads) < self.target.margin
            self.flipped[flips[:n]] = ~short.reshape(-1, n).any(axis=0)

    def _record(self, rows: Ints, values: Floats, leads: Floats) -> None:
        self.budget -= len(rows)
        self.rows, self.values = np.concatenate([self.rows, rows]), np.append(self.values, values)
        self.labels = self.pool.scale.labels(self.values)
        self.distance = np.append(self.distance, self.moves.distance(rows))
        clearances = self.target.clearance(self.values[0], values, leads)
        self._clearances = np.append(self._clearances, clearances)
        flipped = self.target.reached(self.values[0], values) & (clearances >= self.target.margin)
        if flipped.any():
            flipped[flipped] = (self.moves.permitted(rows[flipped]) == rows[flipped]).all(axis=1)
        self.flipped = np.append(self.flipped, flipped)

    def _allowed(self, rows: Ints) -> Ints:
        return self.moves.permitted(self.moves.possible(rows))

    def _mutated(self, rows: Ints, rate: Floats | float) -> Ints:
        return np.where(self.rng.random(rows.shape) < rate, self.moves.redrawn(len(rows), self.rng), rows)

    def _guides(self, n: int, reachable: bool = False) -> Ints:
        """Rows of the pool with a wanted outcome, as far as the row may move towards them.

        They are the nearest, or with ``reachable`` those that lose least to what may not be changed.
        """
        reached = self.target.reached(self.values[0], self.pool.values)
        wanted = self.pool.rows[np.flatnonzero(reached)[: GUIDE_CHOICE * n]]
        start = self._allowed(wanted) if reachable else self.row
        return self._allowed(wanted[np.argsort(self.moves.gaps(start, wanted).sum(axis=1))[:n]])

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
        yield from self.ask(np.concatenate([self.row[None], self.moves.possible(mutants)]), 0.2)
        singles = self._allowed(self.rng.permutation(self.moves.singles(self.pool.vocabulary.conditions)))
        yield from self.ask(np.concatenate([self._guides(GUIDES), singles]), 0.6)
        if self.target.margin and self._has_steps():
            self._staircase = True
            yield from self._off_the_edge(np.arange(len(self.rows)))
        if (dear := self.moves.costs > self.moves.costs.min()).any():
            yield from self.ask(self._allowed(np.where(dear, self.row, self._guides(4 * GUIDES))), 0.3)
        for effort in (2, 20):
            if not self.flipped.any():
                bold = self._allowed(self._mutated(np.tile(self.row, (effort * GUIDES // 2, 1)), 0.9))
                yield from self.ask(np.concatenate([self._guides(effort * GUIDES, True), bold]), 0.5)
        for _ in range(GENERATIONS):
            keeping, changing = self._offspring(self.labels == self.labels[0]), self._offspring(self.flipped)
            yield from self.ask(np.concatenate([self._allowed(changing), self.moves.possible(keeping)]), 0.25)

    def _nearest_flips(self, n: int) -> list[int]:
        """The nearest flips, leaving out any that changes all the cells that a nearer one does."""
        flips = np.flatnonzero(self.flipped)
        flips = flips[np.argsort(self.distance[flips], kind="stable")]
        chosen: list[int] = []
        while len(flips) and len(chosen) < n:
            chosen.append(int(flips[0]))
            changed = self.rows[flips] != self.row
            outcomes = self.target.kinds(self.labels[flips])
            flips = flips[~changed[:, changed[0]].all(axis=1) | (outcomes != outcomes[0])]
        return chosen

    def _probes(self, flip: Ints, cell: int) -> Ints:
        """Smaller changes of one cell that are still to be tried, with the flip's other cells as they are.

        They lie between the flip and the last value that failed. Once those two are neighbours, they are a
        sweep of all that is nearer.
        """
        line = np.where(np.arange(len(flip)) == cell, -1, flip).tobytes()
        tried, (between, opposite) = self._probed.setdefault(line, set()), self.moves.nearer(flip, cell)
        failed = np.flatnonzero(np.isin(between, list(tried))).max(initial=-1)
        probes = _spaced(between[failed + 1 :], PROBES)
        if not len(probes):
            probes = np.concatenate([_spaced(between, SWEEP), _spaced(opposite, SWEEP // 2)])
        fresh = [code for code in probes.tolist() if code not in tried]
        tried.update(fresh)
        return np.array(fresh, dtype=flip.dtype)

    def _retreats(self, flip: Ints, first: bool) -> Ints:
        """Versions of a flip with one change made smaller, and at ``first`` sight with changes undone."""
        changed, cells = np.flatnonzero(flip != self.row), np.arange(len(flip))
        undone = cells == changed[:, None]
        if len(changed) >= FEW_CHANGES:
            undone = np.concatenate([undone, self.rng.random((PROBES, len(flip))) < 0.4])
        versions = [np.where(undone, self.row, flip)[: None if first else 0]]
        for cell in changed.tolist() if len(changed) <= FEW_CHANGES or not first else ():
            versions.append(np.where(cells == cell, self._probes(flip, cell)[:, None], flip))
        return np.concatenate(versions)

    def counterfactuals(self, n: int) -> Asking[list[int]]:
        """Up to ``n`` flips, from the nearest, each pared down until no retreat still flips."""
        seen: set[int] = set()
        pared: set[int] = set()
        for _ in range(ROUNDS):
            fresh = [place for place in self._nearest_flips(n) if place not in pared]
            if not fresh:
                break
            retreats = [self._retreats(self.rows[place], place not in seen) for place in fresh]
            seen.update(fresh)
            pared.update(place for place, versions in zip(fresh, retreats) if not len(versions))
            yield from self.ask(self.moves.permitted(np.concatenate(retreats)))
        nearest = self._nearest_flips(n)
        changes = [(self.rows[place] != self.row).sum() for place in nearest]
        return [place for place, count in zip(nearest, changes) if count <= max(changes[0], 2)]
