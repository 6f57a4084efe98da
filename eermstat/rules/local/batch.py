"""Explanations for a batch of rows, from their neighbourhoods and the shared pool.

Each row's counterfactuals are found first. Its rule is then made to cover none of them, so that the reason
given and the advice never contradict each other.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.inputs.levels import Level
from eermstat.rules.blackbox.bitsets import count, pack
from eermstat.rules.blackbox.black_box import BlackBox
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.blackbox.possible_space import PossibleSpace
from eermstat.rules.blackbox.records import Records
from eermstat.rules.blackbox.space import Space
from eermstat.rules.blackbox.vocabulary import Conjunct, Vocabulary
from eermstat.rules.language.cells import Cells, Floats, Ints, Mask
from eermstat.rules.language.clause import tidy
from eermstat.rules.language.conditions import Condition
from eermstat.rules.language.decisions import agree
from eermstat.rules.language.outcomes import Band, Outcome
from eermstat.rules.local import anchors
from eermstat.rules.local.edit_moves import EditMoves
from eermstat.rules.local.explanation import Anchor, Counterfactual, Explanation
from eermstat.rules.local.local_rules import MAX_SIZE, find, find_excluding, met_by, precise
from eermstat.rules.local.moves import Change, Freedom, Moves
from eermstat.rules.local.neighbourhood import Asking, Neighbourhood, in_step
from eermstat.rules.local.scores import leads
from eermstat.rules.local.table_moves import TableLimits, TableMoves
from eermstat.rules.local.target import Target, in_band
from eermstat.rules.rule import Rule
from eermstat.rules.search.beam import Goal
from eermstat.rules.spaces.objects import ObjectSpace

RIDGE = 1e-3  # keeps the linear fit defined where a column never changed


@dataclass(frozen=True)
class ExplainOptions:
    """What is asked for each row. ``anchor`` is a target precision and a confidence."""

    moves: Callable[[Ints], Moves]
    target: Target
    counterfactuals: int
    anchor: tuple[float, float] | None
    budget: int
    seed: int


def moves_in(space: Space, freedom: Freedom) -> Callable[[Ints], Moves]:
    """What gives the moves from any row of the space."""
    if isinstance(space, PossibleSpace):
        return partial(TableMoves, TableLimits(space, freedom))
    assert isinstance(space, ObjectSpace)
    return partial(EditMoves, space, freedom)


def linear_weights(near: Neighbourhood) -> pd.Series:
    """Least squares on the neighbourhood, where nearer rows count for more, as in LIME."""
    names, x = near.moves.regressors(near.rows)
    y = near.values if near.pool.scale.task == "regression" else (near.labels == near.labels[0]) * 1.0
    kernel = np.exp(-((near.distance / (2 * near.distance.mean() or 1)) ** 2))
    x, y = x - kernel @ x / kernel.sum(), y - kernel @ y / kernel.sum()
    weights = np.linalg.solve((x.T * kernel) @ x + RIDGE * np.eye(len(names)), (x.T * kernel) @ y)
    return pd.Series(weights, index=names, name="weight")


class RowExplainer:
    """Rows that are explained together. Each gets what it would get alone."""

    def __init__(
        self, black_box: BlackBox, pool: Pool, records: Records, space: Space, options: ExplainOptions
    ):
        self.black_box, self.pool, self.records = black_box, pool, records
        self.space, self.options, self.scale = space, options, pool.scale

    def _ask(self, rows: Ints) -> Floats:
        answers, possible = np.tile([np.nan, np.inf], (len(rows), 1)), self.space.possible(rows)
        if possible.any():
            if self.options.target.margin and self.scale.task != "regression":
                decisions, answers[possible, 1] = leads(self.black_box, self.space.inputs(rows[possible]))
            else:
                decisions = self.black_box.ask(self.space, rows[possible])
            if self.scale.task != "regression":
                self.scale = self.scale.including(decisions)
            answers[possible, 0] = self.scale.values(decisions)
        return answers

    def _decision(self, near: Neighbourhood, place: int) -> Level:
        if self.scale.task == "regression":
            return float(near.values[place])
        return self.scale.outcomes[near.labels[place]]

    def _explore(self, near: Neighbourhood) -> Asking[list[int]]:
        reserved = near.budget * 3 // 4 if self.options.anchor else 0
        near.budget -= reserved
        yield from near.evolve()
        flips = yield from near.counterfactuals(self.options.counterfactuals)
        near.budget += reserved
        return flips

    def _has(self, outcome: Outcome, values: Floats) -> Mask:
        return in_band(values, outcome) if isinstance(outcome, Band) else values == self.scale.number(outcome)

    def _goal(self, near: Neighbourhood, outcome: Outcome, max_size: int = MAX_SIZE) -> Goal:
        """Precision for an outcome, on the pool and the neighbourhood together."""
        agreeing = [pack(self._has(outcome, values)) for values in (self.pool.values, near.values)]
        rows = np.append(self.pool.everything, pack(np.ones(len(near.rows), dtype=bool)))
        return precise(rows, np.concatenate(agreeing), max_size)

    def _vocabulary(
        self, met: Mask, extra: list[Condition], cells: Cells, place: int = 0
    ) -> tuple[Vocabulary, Mask]:
        """The pool's conditions that hold at ``place`` and some ``extra`` ones, and which neighbours meet them."""
        own = np.flatnonzero(met[:, place])
        shared, added = self.pool.vocabulary.only(own), self.pool.index(extra)
        met = np.concatenate([met[own], met_by(added, cells)])
        bits = np.concatenate([np.concatenate([shared.bits, added.bits]), pack(met)], axis=1)
        return Vocabulary([*shared.conditions, *extra], np.append(shared.sizes, added.sizes), bits), met

    def _counterfactual(
        self,
        near: Neighbourhood,
        place: int,
        changes: list[Change],
        shared: Vocabulary,
        met: Mask,
        cells: Cells,
        index: Any,
    ) -> Counterfactual:
        """The flip at ``place``. Its rule has what it gained, and conditions that it ``shared`` with the row.

        If no change names what it gained, the rule is of the pool's conditions, which are ``met`` by some neighbours.
        """
        gained = [change.gained for change in changes if change.gained]
        start = [Conjunct(c, np.append(pack(c.holds(self.pool.cells)), pack(c.holds(cells)))) for c in gained]
        toward = self.options.target.toward
        outcome = toward if isinstance(toward, Band) else self.scale.outcomes[near.labels[place]]
        goal = self._goal(near, outcome, max(MAX_SIZE, len(start) + 1))
        frame = cells.frame.iloc[[place]].set_axis(index)
        if start:
            conditions = find(shared, goal, start, width=1)
        else:
            own, met = self._vocabulary(met, [], cells, place)
            conditions = find_excluding(own, goal, met[:, :1])
        return Counterfactual(
            Rule(conditions, outcome),
            {change.name: (change.old, change.new) for change in changes},
            near.moves.consequences(cells.frame, frame),
            ", ".join(change.words for change in changes),
            near.moves.example(near.rows[place], frame),
            self._decision(near, place),
        )

    def _explain(
        self, near: Neighbourhood, flips: list[int], met: Mask, cells: Cells, index: pd.Index
    ) -> Asking[Explanation]:
        changes = {place: near.moves.changes(near.rows[place]) for place in flips}
        lost = [change.lost for place in flips for change in changes[place] if change.lost]
        in_pool = met
        vocabulary, met = self._vocabulary(met, list(dict.fromkeys(near.moves.particulars() + lost)), cells)
        counterfactuals = [
            self._counterfactual(
                near, at, changes[at], vocabulary.only(np.flatnonzero(met[:, at])), in_pool, cells, index
            )
            for at in flips
        ]
        outcome = self.scale.outcomes[near.labels[0]]
        goal = self._goal(near, outcome)

        def propose(precision: float | None) -> Rule:
            if count(goal.rows) == count(goal.planes[0]) and not flips:
                return Rule((), outcome)
            aim = goal if precision is None else anchors.widest(goal, precision)
            row = cells.take(np.arange(1))
            return Rule(
                tidy(c.as_met_by(row) for c in find_excluding(vocabulary, aim, met[:, flips])), outcome
            )

        anchor: Anchor | None = None
        if self.options.anchor:
            rule, anchor = yield from anchors.certify(near, self.space, propose, *self.options.anchor)
        else:
            rule = propose(None)
        covered = rule.holds(self.records.cells)
        return Explanation(
            row=near.moves.example(near.row, cells.frame.iloc[[0]].set_axis(index)),
            label=index[0],
            decision=self._decision(near, 0),
            rule=rule,
            n_rows=len(covered),
            n_covered=int(covered.sum()),
            n_right=int(agree(self.records.decisions[covered], outcome).sum()),
            counterfactuals=counterfactuals,
            arrived=self.options.target.holds(near.values[0]),
            weights=linear_weights(near),
            anchor=anchor,
            queries=self.options.budget - near.budget,
        )

    def explain(self, rows: Ints, index: pd.Index) -> list[Explanation]:
        options = self.options
        nears = [
            Neighbourhood(options.moves(row), self.pool, options.target, options.budget, options.seed)
            for row in rows
        ]
        flips = in_step([self._explore(near) for near in nears], self._ask)
        cells = Cells(self.space.frame(np.concatenate([near.rows for near in nears])))
        met = met_by(self.pool.vocabulary, cells)
        ends = np.cumsum([0] + [len(near.rows) for near in nears])
        searches = [
            self._explain(near, flips[i], met[:, a:b], Cells(cells.frame.iloc[a:b]), index[i : i + 1])
            for i, (near, a, b) in enumerate(zip(nears, ends, ends[1:]))
        ]
        return in_step(searches, self._ask)
