"""The genetic neighbourhood of a row (as in LORE), and the least changes that alter its decision.

A row's search is a generator that yields the rows it wants decided, so that many searches advance in step
and share one call to the black box for each generation.
"""

from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.language.cells import Floats, Ints, Mask
from eermstat.rules.local.moves import Moves, spaced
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
COMBINED = 8  # the most single changes that are put together by their gains in score
PROBES = 12  # values that are tried at once, in closing in on a boundary
SWEEP = 64  # values that are then tried all the way back, in case the boundary is not the first
FEW_CHANGES = 4  # with no more, each change is made smaller; with more, several are undone at once
ROUNDS = 30  # of paring
RUNNERS_UP = 5  # flips that are tested along with the nearest, in case it fails


class Standard(NamedTuple):
    """What advice must meet: a ``margin``, and with ``region`` also where its numbers are a little off.

    ``relaxed`` allows more moves. ``robust`` is false for a standard that is only met for want of a better.
    """

    margin: float
    region: bool = False
    relaxed: bool = False
    robust: bool = True
    ceiling: float = np.inf  # the most that one near miss counts, either way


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
    """The rows near one row that the black box has decided. The first is the row itself, whose decision is ``own``.

    A *flip* is one of them that reaches the ``target`` by changes that are permitted, and has not failed the
    current ``standard``.
    """

    def __init__(self, moves: Moves, own: float, pool: Pool, target: Target, budget: int, seed: int) -> None:
        self.moves = moves
        self.row = moves.row
        self.pool = pool
        self.target = target
        self.budget = budget
        self.rng = np.random.default_rng(seed)
        self.standard = Standard(0.0)
        self.rows = self.row[None]
        self.values = np.array([own])
        self.labels = pool.scale.labels(self.values)
        self.distance = np.zeros(1)
        self.flipped = np.zeros(1, dtype=bool)
        self._clearances = np.array([-np.inf])
        self._around: dict[int, float] = {}  # for each flip that was tested, the clearance of its near misses
        self._asked = {self.row.tobytes()}
        self._probed: dict[bytes, set[int]] = {}  # for a row with one cell left open, the codes tried there

    def probe(self, rows: Ints) -> Asking[tuple[Floats, Floats]]:
        """The decisions and clearances of rows, or NaN where they cannot exist. They are paid for, but not kept."""
        values, leads = (yield rows).T
        self.budget -= int(np.count_nonzero(~np.isnan(values)))
        return values, self.target.clearance(self.values[0], values, leads)

    def ask(self, rows: Ints, share: float = 1.0) -> Asking[None]:
        """Have the new ones among ``rows`` decided, within a ``share`` of the budget."""
        rows = np.ascontiguousarray(rows, dtype=self.row.dtype)
        room = min(max(int(share * self.budget), 1), self.budget)
        new: list[int] = []
        for i, key in enumerate(map(bytes, rows)):
            if key not in self._asked and len(new) < room:
                self._asked.add(key)
                new.append(i)
        if new:
            values, clearances = yield from self.probe(rows[new])
            exists = ~np.isnan(values)
            self._record(rows[new][exists], values[exists], clearances[exists])

    def _record(self, rows: Ints, values: Floats, clearances: Floats) -> None:
        self.rows = np.concatenate([self.rows, rows])
        self.values = np.append(self.values, values)
        self.labels = self.pool.scale.labels(self.values)
        self.distance = np.append(self.distance, self.moves.distance(rows))
        self._clearances = np.append(self._clearances, clearances)
        self.flipped = np.append(self.flipped, self._flips(rows, values, clearances))

    def _flips(self, rows: Ints, values: Floats, clearances: Floats) -> Mask:
        flipped = self.target.reached(self.values[0], values) & (clearances >= self.standard.margin)
        if flipped.any():
            flipped[flipped] = (self.moves.permitted(rows[flipped]) == rows[flipped]).all(axis=1)
        return flipped

    def _adopt(self, standard: Standard) -> None:
        """Judge every row so far by another standard."""
        self.standard = standard
        self.moves = self.moves.relaxed() if standard.relaxed else self.moves
        self.flipped = self._flips(self.rows, self.values, self._clearances)
        for place, clearance in self._around.items() if standard.region else ():
            self.flipped[place] &= clearance >= standard.margin

    def _is_untested(self, place: int) -> bool:
        return self.standard.region and len(self.moves.numbers) > 0 and place not in self._around

    def _test(self, nearest: Sequence[int]) -> Asking[None]:
        """Drop those of these flips, and of the next with the same cells changed, that owe their margin to luck.

        A flip must still reach the target where its changes fall short or go too far, so it is in no narrow pocket.
        And on average it must keep its margin where all numbers are a little off, as a retrained tree's steps are.
        """
        flips = np.array([place for place in self._by_distance() if self._is_untested(place)])
        changed = self.rows[flips] != self.row
        alike = [
            flips[(changed == (self.rows[place] != self.row)).all(axis=1)][:RUNNERS_UP] for place in nearest
        ]
        places = np.array(list(dict.fromkeys([*nearest, *np.concatenate(alike).tolist()])))
        misses = self.moves.near_misses(self.rows[places])
        n = min(len(places), self.budget // len(misses))
        if not n:
            self.flipped[flips] = False
            return
        _, clearances = yield from self.probe(np.concatenate(misses[:, :n]))
        clearances = np.where(
            np.isnan(clearances), np.tile(self._clearances[places[:n]], len(misses)), clearances
        )
        clearances = clearances.reshape(-1, n).clip(-self.standard.ceiling, self.standard.ceiling)
        around = np.where((clearances[:2] >= 0).all(axis=0), clearances.mean(axis=0), -np.inf)
        self._around.update(zip(places.tolist(), around))
        self.flipped[places[:n]] = around >= self.standard.margin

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

    def _singles(self) -> Ints:
        """Changes of one cell. The cheap cells come first, in case the budget does not reach all."""
        singles = self._allowed(self.rng.permutation(self.moves.singles(self.pool.vocabulary.conditions)))
        return singles[np.argsort((singles != self.row) @ self.moves.costs, kind="stable")]

    def _combined(self) -> Ints:
        """The two single changes that gain most score for their distance, made together; then three, and so on."""
        changed = self.rows != self.row
        singles = np.flatnonzero(changed.sum(axis=1) == 1)
        if not len(singles):
            return self.rows[:0]
        gains = self._clearances[singles] - np.median(self._clearances[singles])
        ranked = singles[np.argsort(-gains / self.distance[singles], kind="stable")[: np.sum(gains > 0)]]
        best_of_each = np.sort(np.unique(changed[ranked].argmax(axis=1), return_index=True)[1])
        chosen = ranked[best_of_each[:COMBINED]]
        return self._allowed(self.row + np.cumsum(self.rows[chosen] - self.row, axis=0))

    def _venture(self) -> Asking[None]:
        """While there is no flip, try changes of many cells at once."""
        for effort in (2, 20):
            if not self.flipped.any():
                bold = self._allowed(self._mutated(np.tile(self.row, (effort * GUIDES // 2, 1)), 0.9))
                yield from self.ask(np.concatenate([self._guides(effort * GUIDES, True), bold]), 0.5)

    def _evolve(self) -> Asking[None]:
        """Breed two populations near the row: one that keeps its outcome, and one that changes it."""
        mutants = self._mutated(np.tile(self.row, (MUTANTS, 1)), self.rng.uniform(0.1, 0.5, (MUTANTS, 1)))
        yield from self.ask(self.moves.possible(mutants), 0.2)
        yield from self.ask(np.concatenate([self._guides(GUIDES), self._singles()]), 0.6)
        further = [self._combined()]
        if (dear := self.moves.costs > self.moves.costs.min()).any():
            further.append(self._allowed(np.where(dear, self.row, self._guides(4 * GUIDES))))
        yield from self.ask(np.concatenate(further), 0.3)
        yield from self._venture()
        for _ in range(GENERATIONS):
            keeping = self._offspring(self.labels == self.labels[0])
            changing = self._offspring(self.flipped)
            yield from self.ask(np.concatenate([self._allowed(changing), self.moves.possible(keeping)]), 0.25)

    def _by_distance(self) -> Ints:
        flips = np.flatnonzero(self.flipped)
        return flips[np.argsort(self.distance[flips], kind="stable")]

    def _nearest_flips(self, n: int) -> list[int]:
        """The nearest flips, leaving out any that changes all the cells that a nearer one does."""
        flips = self._by_distance()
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
        tried = self._probed.setdefault(line, set())
        between, opposite = self.moves.nearer(flip, cell)
        failed = max((i for i, code in enumerate(between.tolist()) if code in tried), default=-1)
        probes = spaced(between[failed + 1 :], PROBES)
        if not len(probes):
            probes = np.concatenate([spaced(between, SWEEP), spaced(opposite, SWEEP // 2)])
        fresh = [code for code in probes.tolist() if code not in tried]
        tried.update(fresh)
        return np.array(fresh, dtype=flip.dtype)

    def _retreats(self, flip: Ints, first: bool) -> Ints:
        """Versions of a flip with one change made smaller, and at ``first`` sight with changes undone."""
        changed = np.flatnonzero(flip != self.row)
        cells = np.arange(len(flip))
        undone = cells == changed[:, None]
        if len(changed) >= FEW_CHANGES:
            undone = np.concatenate([undone, self.rng.random((PROBES, len(flip))) < 0.4])
        versions = [np.where(undone, self.row, flip)[: None if first else 0]]
        for cell in changed.tolist() if len(changed) <= FEW_CHANGES or not first else ():
            versions.append(np.where(cells == cell, self._probes(flip, cell)[:, None], flip))
        return np.concatenate(versions)

    def _pare(self, n: int) -> Asking[list[int]]:
        """Up to ``n`` flips, from the nearest, each tested and then pared down until no retreat still flips."""
        seen: set[int] = set()
        pared: set[int] = set()
        for _ in range(ROUNDS):
            nearest = self._nearest_flips(n)
            if untested := [place for place in nearest if self._is_untested(place)]:
                yield from self._test(untested)
                nearest = [place for place in self._nearest_flips(n) if not self._is_untested(place)]
            fresh = [place for place in nearest if place not in pared]
            if not fresh and not untested:
                break
            retreats = [self._retreats(self.rows[place], place not in seen) for place in fresh]
            seen.update(fresh)
            pared.update(place for place, versions in zip(fresh, retreats) if not len(versions))
            if fresh:
                yield from self.ask(self.moves.permitted(np.concatenate(retreats)))
        self.flipped[
            [place for place in np.flatnonzero(self.flipped).tolist() if self._is_untested(place)]
        ] = False
        return self._nearest_flips(n)

    def counterfactuals(self, n: int, standards: Sequence[Standard]) -> Asking[list[int]]:
        """Up to ``n`` flips that meet the first standard that any is found to meet."""
        self.standard, *lower = standards
        yield from self._evolve()
        nearest = yield from self._pare(n)
        for standard in lower if n and not self.target.holds(self.values[0]) else ():
            if not nearest:
                self._adopt(standard)
                yield from self.ask(self._singles(), 0.5)
                yield from self._venture()
                nearest = yield from self._pare(n)
        changes = [(self.rows[place] != self.row).sum() for place in nearest]
        return [place for place, count in zip(nearest, changes) if count <= max(changes[0], 2)]
