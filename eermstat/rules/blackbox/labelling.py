"""From data and a black box to what searches work on: labelled records, and a pool of perturbed copies."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs.arguments import Seed, generator
from eermstat.inputs.levels import Level
from eermstat.rules.blackbox.black_box import BlackBox, BlackBoxError, OutcomeScale
from eermstat.rules.blackbox.concept_space import Concepts, ConceptSpace, Remove
from eermstat.rules.blackbox.derived import Compute
from eermstat.rules.blackbox.people import people_of
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.blackbox.possible_space import PossibleSpace
from eermstat.rules.blackbox.records import Records
from eermstat.rules.blackbox.space import Space
from eermstat.rules.blackbox.table_space import TableSpace
from eermstat.rules.language.cells import Cells, Ints, are_texts, to_numbers
from eermstat.rules.language.decisions import as_decisions, choose_task

COPIES = 50_000
MORE_COPIES = 3  # times as many again for an ordered list, whose rules then depend less on chance
REAL_ROWS = 50_000  # the most real rows in a pool with copies; of records alone, twice as many
POOL_CELLS = 1_500_000  # a wide table gets a smaller pool
SMALLEST_POOL = 15_000
OBSERVATIONS = (10_000, 20_000)  # for BIC, a pool counts as five times its real rows, within this range
ASKED_TWICE = 200
SAME_NUMBER = 1e-4  # of the answers' size: single precision differs by less from one batch to another


def space_of(data: Any, concepts: Concepts | None = None, remove: Remove | None = None) -> Space:
    """The space of a table, or that of texts or objects."""
    objects = concepts is not None or isinstance(data, list | tuple | pd.Series) or are_texts(data)
    return ConceptSpace(data, concepts, remove) if objects else TableSpace(data)


def query_space(
    space: Space,
    derived: Mapping[str, Compute] | None = None,
    feasible: Compute | None = None,
    learn: bool = True,
) -> Space:
    """The part of a space that a black box may be asked about."""
    if isinstance(space, TableSpace):
        return PossibleSpace(space, derived, feasible, learn)
    if derived or feasible:
        raise EERMError(
            "derived and feasible are about the columns of a table, and data is texts or objects."
        )
    return space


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
    values = pool.values if pool.scale.task != "classification" else pool.labels == pool.common[0]
    centred = values - values.mean()
    by_person = np.bincount(people, centred)
    effect = by_person @ by_person / (centred @ centred) if centred.any() else 1
    return max(round(len(pool) / max(float(effect), 1)), len(np.unique(people)), 2)


def recorded(space: Space, decisions: Any, reading: Reading, rng: np.random.Generator) -> Material:
    """The material of records alone, where the black box cannot be asked."""
    decided = as_decisions(decisions, space.data.index)
    records = Records.split(Cells(space.data), decided, reading.holdout, reading.groups)
    scale, fitting = reading.scale(decided), records.fitting(2 * REAL_ROWS, rng)
    pool = Pool(
        space, space.rows[fitting], scale.values(decided)[fitting], scale, len(fitting), reading.linear
    )
    people = records.people[fitting]
    return Material(records, pool, lambda: pool, _effective_rows(pool, people), people)


class Labelling:
    """Asks a black box about the real rows, and then about copies of those that are not held out.

    It asks at most ``budget`` times, or with None as often as the pool needs.
    """

    def __init__(
        self,
        black_box: BlackBox,
        space: Space,
        reading: Reading,
        budget: int | None,
        seed: int,
        progress: bool,
    ) -> None:
        self.black_box, self.space, self.reading, self.progress = black_box, space, reading, progress
        self._rng = rng = np.random.default_rng(seed)
        n_rows = len(space.rows)
        asked = np.sort(rng.permutation(n_rows)[: None if budget is None else budget // 2])
        cells = Cells(space.data)
        groups = None if reading.groups is None else people_of(reading.groups, cells)[asked]
        decisions = black_box.ask(space, space.rows[asked], progress)
        reading.scale(decisions)  # decisions that cannot be read are refused before the pool is paid for
        self.records = Records.split(cells.take(asked), decisions, reading.holdout, groups)
        twice = ASKED_TWICE if budget is None else min(ASKED_TWICE, budget // 20)
        _check_repeatable(black_box, space, space.rows[asked], decisions, twice)

        room = max(POOL_CELLS // space.rows.shape[1], SMALLEST_POOL)
        fitting = self.records.fitting(min(REAL_ROWS, room), rng)
        self._real, self._decisions = space.rows[asked[fitting]], decisions
        n_copies = min(COPIES, room, COPIES if budget is None else budget - black_box.queries)
        copies = self._copies(n_copies if space.changeable else 1)
        self._answers = pd.concat(
            [decisions.iloc[fitting], black_box.ask(space, copies, progress)], ignore_index=True
        )
        self.pool = self._pool(np.concatenate([self._real, copies]), self._answers)
        # Texts and objects are dear to copy, and a cap on queries says that the black box is dear to ask.
        self._more = MORE_COPIES * n_copies if budget is None and space.reader is None else 0

    def _copies(self, n: int) -> Ints:
        """Perturbed copies, as nearly as many of each real row as of any other."""
        copies = self._real[self._rng.permutation(np.resize(self._rng.permutation(len(self._real)), n))]
        for _ in range(self.space.generations):
            copies = self.space.copies(copies, self._real, self._rng)
        return copies

    def _pool(self, rows: Ints, answers: pd.Series) -> Pool:
        scale = self.reading.scale(pd.concat([self._decisions, answers], ignore_index=True))
        return Pool(self.space, rows, scale.values(answers), scale, len(self._real), self.reading.linear)

    @cached_property
    def _large(self) -> tuple[Ints, pd.Series]:
        copies = self._copies(self._more)
        answers = pd.concat(
            [self._answers, self.black_box.ask(self.space, copies, self.progress)], ignore_index=True
        )
        return np.concatenate([self.pool.rows, copies]), answers

    def large(self) -> Pool:
        """The pool with further copies. The black box is asked about them once, when they are first needed."""
        return self._pool(*self._large) if self._more else self.pool

    def material(self) -> Material:
        observations = min(len(self.pool), int(np.clip(5 * self.pool.n_real, *OBSERVATIONS)))
        return Material(self.records, self.pool, self.large, max(observations, 2))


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
