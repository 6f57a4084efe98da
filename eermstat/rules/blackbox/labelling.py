"""From data and a black box to what searches work on: labelled records, and a pool of perturbed copies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.inputs.arguments import Seed, generator
from eermstat.inputs.levels import Level
from eermstat.progress import waiting
from eermstat.rules.blackbox.black_box import BlackBox, BlackBoxError, OutcomeScale
from eermstat.rules.blackbox.margins import margins
from eermstat.rules.blackbox.memory import Memory
from eermstat.rules.blackbox.people import people_of
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.blackbox.records import Records
from eermstat.rules.blackbox.space import Space
from eermstat.rules.language.cells import Cells, Floats, Ints, to_numbers
from eermstat.rules.language.decisions import as_decisions
from eermstat.rules.language.tasks import choose_task

COPIES = 50_000
MORE_COPIES = 3  # times as many again for a list or a card, whose rules then depend less on chance
REAL_ROWS = 50_000  # the most real rows in a pool with copies; of records alone, twice as many
POOL_CELLS = 1_500_000  # a wide table gets a smaller pool
SMALLEST_POOL = 15_000
OBSERVATIONS = (10_000, 20_000)  # for BIC, a pool counts as five times its real rows, within this range
DRAWS = 5  # of copies: a copy that was asked before costs nothing, so another takes its turn
ASKED_TWICE = 200
SAME_NUMBER = 1e-4  # of the answers' size: single precision differs by less from one batch to another


def run_seed(random_state: Seed) -> int:
    return int(generator(random_state).integers(2**63))


@dataclass(frozen=True)
class Reading:
    """How the user asks for the decisions to be read, and for the rows to be split."""

    task: str | None = None
    order: Sequence[Level] | None = None
    linear: bool = False
    holdout: float = 0.2
    groups: Any = None

    def scale(self, decisions: pd.Series) -> OutcomeScale:
        task = "ordinal" if self.task is None and self.order is not None else self.task
        return OutcomeScale.learn(decisions, choose_task(decisions, task), self.order)


@dataclass(frozen=True)
class Material:
    """What a summary is made from. ``large`` gives the pool with further copies, where there can be any.

    The pool counts as ``observations`` independent rows. Without copies, ``people`` has its rows' people.
    """

    records: Records
    pool: Pool
    large: Callable[[], Pool]
    observations: int
    people: Ints | None = None


def _effective_rows(pool: Pool, people: Ints) -> int:
    """The rows over their design effect: the variance of a total by people, against that by rows."""
    values = pool.scale.responses(pool.values, 1)[0]
    centred = values - values.mean()
    by_person = np.bincount(people, centred)
    effect = by_person @ by_person / (centred @ centred) if centred.any() else 1
    return max(round(len(pool) / max(float(effect), 1)), len(np.unique(people)), 2)


def recorded(space: Space, decisions: Any, reading: Reading, rng: np.random.Generator) -> Material:
    """The material of records alone, where the black box cannot be asked."""
    decided = as_decisions(decisions, space.data.index)
    records = Records.split(Cells(space.data), decided, reading.holdout, reading.groups)
    scale = reading.scale(decided)
    fitting = records.fitting(2 * REAL_ROWS, rng)
    values = scale.values(decided)[fitting]
    space = space.prepared(space.rows[fitting], scale.labels(values), rng)
    records = replace(records, cells=Cells(space.seen(np.arange(len(decided)))))
    pool = Pool(space, space.rows[fitting], values, scale, len(fitting), reading.linear)
    people = records.people[fitting]
    return Material(records, pool, lambda: pool, _effective_rows(pool, people), people)


class _Asked(NamedTuple):
    """Real rows and then copies, their answers, and the space that has learned from them."""

    space: Space
    rows: Ints
    answers: pd.Series


class Labelling:
    """Asks a black box about the real rows, and then about copies of those that are not held out.

    No row is asked twice, but for a check that the answers repeat. Under the user's ``cap`` on queries, the first
    `pool` takes about half, and `material` may spend more. Without one, the space's own budget applies.
    """

    def __init__(
        self, black_box: BlackBox, space: Space, reading: Reading, cap: int | None, seed: int, progress: bool
    ) -> None:
        self.black_box = black_box
        self.reading = reading
        self.progress = progress
        self._rng = np.random.default_rng(seed)
        self._memory = Memory()
        self._scores = Memory()
        self._capped = cap is not None
        budget = cap or space.budget

        asked = np.sort(self._rng.permutation(len(space.rows))[: budget and budget // 2])
        self._decisions = self._ask(space, space.rows[asked])
        # Decisions that cannot be read are refused before the pool is paid for.
        reading.scale(self._decisions)
        groups = None if reading.groups is None else people_of(reading.groups, Cells(space.data))[asked]
        records = Records.split(Cells(space.data).take(asked), self._decisions, reading.holdout, groups)
        twice = ASKED_TWICE if budget is None else min(ASKED_TWICE, budget // 40)
        with black_box.forgetting():
            _check_repeatable(black_box, space, space.rows[asked], self._decisions, twice)

        room = max(POOL_CELLS // space.rows.shape[1], SMALLEST_POOL)
        fitting = records.fitting(min(REAL_ROWS, room), self._rng)
        self._real = space.rows[asked[fitting]]
        self._n_copies = min(COPIES, room, space.room) if space.changeable else 0
        limit = budget if cap is None else max(cap // 2, black_box.queries + cap // 10)
        answers = self._decisions.iloc[fitting]
        with waiting("learning concepts", progress):
            space = space.prepared(self._real, self._labels(answers), self._rng)
        _, rows, answers = self._with_copies(_Asked(space, self._real, answers), self._n_copies, limit)
        with waiting("reading the copies", progress):
            self._first = _Asked(space.refined(rows, self._labels(answers)), rows, answers)
        self._large: _Asked | None = None
        self.pool = self._pool(self._first)
        self.records = replace(records, cells=Cells(self.pool.space.seen(asked)))
        self.asked = asked  # the places of the records among the space's rows

    def _score(self, space: Space, rows: Ints) -> Floats:
        def ask(new: Ints) -> pd.Series:
            return self.black_box.ask(space, rows[new], self.progress, scores=True)

        return self._scores.recall(space.keys(rows), ask).to_numpy()

    def _ask(self, space: Space, rows: Ints) -> pd.Series:
        if self.black_box.threshold is not None:
            return self.black_box.decide(self._score(space, rows))
        return self._memory.recall(
            space.keys(rows), lambda new: self.black_box.ask(space, rows[new], self.progress)
        )

    def _scale(self, answers: pd.Series) -> OutcomeScale:
        return self.reading.scale(pd.concat([self._decisions, answers], ignore_index=True))

    def _labels(self, answers: pd.Series) -> Ints:
        scale = self._scale(answers)
        return scale.labels(scale.values(answers))

    def _copies(self, space: Space, n: int) -> Ints:
        """Perturbed copies, as nearly as many of each real row as of any other."""
        copies = self._real[self._rng.permutation(np.resize(self._rng.permutation(len(self._real)), n))]
        for _ in range(space.generations):
            copies = space.copies(copies, self._real, self._rng)
        return copies

    def _with_copies(self, asked: _Asked, n_copies: int, limit: int | None) -> _Asked:
        """``asked`` with up to ``n_copies`` in all, as long as the black box's queries stay within ``limit``."""
        space, rows, answers = asked
        stop = np.inf if limit is None else limit
        for _ in range(DRAWS):
            n = int(min(len(self._real) + n_copies - len(rows), stop - self.black_box.queries))
            if n > 0:
                copies = self._copies(space, n)
                rows = np.concatenate([rows, copies])
                answers = pd.concat([answers, self._ask(space, copies)], ignore_index=True)
        return _Asked(space, rows, answers)

    def _pool(self, asked: _Asked) -> Pool:
        scale = self._scale(asked.answers)
        values = scale.values(asked.answers)
        return Pool(asked.space, asked.rows, values, scale, len(self._real), self.reading.linear)

    def _large_pool(self, limit: int | None = None) -> Pool:
        """The pool with further copies. The black box is asked about them once, when they are first needed."""
        if self._large is None:
            # A kind of input that has a budget is dear to copy, too.
            times = 1 + MORE_COPIES if self.pool.space.budget is None else 1
            large = self._with_copies(self._first, times * self._n_copies, limit)
            is_narrow = limit is None and times > 1 and np.abs(large.rows).max() < 2**15
            self._large = large._replace(rows=large.rows.astype(np.int16)) if is_narrow else large
        return self._pool(self._large)

    def material(self, spare: int = 0, scored: bool = False) -> Material:
        """What a summary is made from. Under a cap, the first call spends up to ``spare`` queries on copies.

        The pool has the scores that a threshold has cut. With ``scored`` it asks for others too, if queries are free.
        """
        pool = self._large_pool(self.black_box.queries + spare) if self._capped else self.pool
        is_final = self._capped or pool.space.budget is not None
        box = self.black_box
        has_scores = box.threshold is not None or scored and box.has_score and not is_final
        if has_scores:
            pool = self._with_margins(pool)

        def large() -> Pool:
            if is_final:
                return pool
            return self._with_margins(self._large_pool()) if has_scores and scored else self._large_pool()

        observations = min(len(pool), int(np.clip(5 * pool.n_real, *OBSERVATIONS)))
        return Material(self.records, pool, large, max(observations, 2))

    def _with_margins(self, pool: Pool) -> Pool:
        if len(pool.scale.classes) != 2:
            return pool
        return pool.with_margins(margins(self._score(pool.space, pool.rows), pool.labels == 1))


def _check_repeatable(black_box: BlackBox, space: Space, rows: Ints, decisions: pd.Series, most: int) -> None:
    """Ask about some rows again, in other company: those with the lowest answers, and those with the highest."""
    numeric = decisions.dtype.kind == "f"
    answers = to_numbers(decisions) if numeric else decisions.factorize()[0]
    order = np.argsort(answers, kind="stable")
    for end in (order[: most // 2], order[::-1][: most // 2]) if most > 1 else ():
        end = end if numeric else end[answers[end] == answers[end[0]]]
        before, again = decisions.iloc[end], black_box.ask(space, rows[end])
        if numeric:
            same = np.abs(to_numbers(again) - answers[end]) <= SAME_NUMBER * np.abs(answers).max()
        else:
            same = again.to_numpy(dtype=object) == before.to_numpy(dtype=object)
        if not same.all():
            first = int(same.argmin())
            raise BlackBoxError(
                f"asked again about {len(end)} rows, the black box changed {(~same).sum()} of its answers, "
                f"such as {before.iloc[first]} to {again.iloc[first]}. It must decide each row on its own, and "
                "the same way each time: fix its seed, turn off dropout, and replace any ranking within the "
                "batch by a fixed threshold."
            )
