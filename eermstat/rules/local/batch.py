"""Explanations for a batch of rows, from their neighbourhoods and the shared pool.

Each row's counterfactuals are found first. Its rule is then made to cover none of them, so that the reason
given and the advice never contradict each other.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.inputs.levels import Level
from eermstat.rules.blackbox.bitsets import count, pack
from eermstat.rules.blackbox.black_box import BlackBox
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.blackbox.records import Records
from eermstat.rules.blackbox.space import Space
from eermstat.rules.blackbox.vocabulary import Conjunct, Vocabulary
from eermstat.rules.language.cells import Cells, Floats, Ints, Mask
from eermstat.rules.language.clause import tidy
from eermstat.rules.language.conditions import Condition
from eermstat.rules.language.decisions import agree
from eermstat.rules.language.outcomes import Band, Outcome
from eermstat.rules.language.spelling import spell_cell
from eermstat.rules.language.wording import Wording
from eermstat.rules.local import anchors
from eermstat.rules.local.explanation import Anchor, Counterfactual, Explanation
from eermstat.rules.local.local_rules import MAX_SIZE, find, find_excluding, met_by, peopled, precise
from eermstat.rules.local.moves import Change, Moves
from eermstat.rules.local.neighbourhood import Asking, Neighbourhood, Standard, in_step
from eermstat.rules.local.phrases import change_in_words, printed_name
from eermstat.rules.local.ranges import working_ranges
from eermstat.rules.local.target import Target, in_band
from eermstat.rules.rule import Rule
from eermstat.rules.search.beam import Goal

RIDGE = 1e-3  # keeps the linear fit defined where a column never changed
RANGE_QUERIES = 300  # kept from a row's search, or a quarter of its budget, for the ranges that work

Gauge = Callable[[BlackBox, Any], tuple[pd.Series, Floats]]  # gives decisions with their leads


@dataclass(frozen=True)
class ExplainOptions:
    """What is asked for each row. ``anchor`` is a target precision and a confidence.

    ``usable`` marks the pool's conditions that a rule may have.
    """

    target: Target
    gauge: Gauge | None
    counterfactuals: int
    anchor: tuple[float, float] | None
    usable: Mask
    wording: Wording
    seed: int


class RowPlan(NamedTuple):
    """One row's search: its ``own`` decision as a number, the queries that it may take, and those already spent."""

    moves: Moves
    own: float
    standards: Sequence[Standard]
    budget: int
    spent: int


class Flip(NamedTuple):
    """A counterfactual's place in the neighbourhood, and the range that works for each number that it changes."""

    place: int
    ranges: dict[str, tuple[Any, Any]]


def _linear_weights(near: Neighbourhood) -> pd.Series:
    """Least squares on the neighbourhood, where nearer rows count for more, as in LIME."""
    names, x = near.moves.regressors(near.rows)
    y = near.values if near.pool.scale.task.numeric else (near.labels == near.labels[0]) * 1.0
    kernel = np.exp(-((near.distance / (2 * near.distance.mean() or 1)) ** 2))
    x = x - kernel @ x / kernel.sum()
    y = y - kernel @ y / kernel.sum()
    weights = np.linalg.solve((x.T * kernel) @ x + RIDGE * np.eye(len(names)), (x.T * kernel) @ y)
    return pd.Series(weights, index=names, name="weight")


class RowExplainer:
    """Rows that are explained together. Each gets what it would get alone."""

    def __init__(
        self, black_box: BlackBox, pool: Pool, records: Records, space: Space, options: ExplainOptions
    ):
        self.black_box = black_box
        self.pool = pool
        self.records = records
        self.space = space
        self.options = options
        self.scale = options.target.scale
        self.real = pack(np.arange(len(pool)) < pool.n_real)

    def _values(self, decisions: pd.Series) -> Floats:
        if not self.scale.task.numeric:
            self.scale = self.scale.including(decisions)
        return self.scale.values(decisions)

    def _ask(self, rows: Ints) -> Floats:
        """Without a gauge, every lead is 1."""
        answers = np.tile([np.nan, 1.0], (len(rows), 1))
        possible = self.space.possible(rows)
        if possible.any():
            if self.options.gauge is None:
                decisions = self.black_box.ask(self.space, rows[possible])
            else:
                inputs = self.space.inputs(rows[possible])
                decisions, answers[possible, 1] = self.options.gauge(self.black_box, inputs)
            answers[possible, 0] = self._values(decisions)
        return answers

    def _decision(self, near: Neighbourhood, place: int) -> Level:
        if self.scale.task.numeric:
            return float(near.values[place])
        return self.scale.outcomes[near.labels[place]]

    def _explore(self, near: Neighbourhood, standards: Sequence[Standard]) -> Asking[list[Flip]]:
        for_anchor = near.budget * 3 // 4 if self.options.anchor else 0
        for_check = min(self.options.counterfactuals, near.budget - for_anchor) if self.options.gauge else 0
        near.budget -= for_anchor + for_check
        for_ranges = min(RANGE_QUERIES, near.budget // 4) if near.moves.numbers else 0
        near.budget -= for_ranges
        places = yield from near.counterfactuals(self.options.counterfactuals, standards)
        near.budget += for_ranges
        flips = []
        for place in places:
            lows, highs = yield from working_ranges(near, place)
            flips.append(Flip(place, near.moves.ranges(near.rows[place], lows, highs)))
        near.budget += for_anchor + for_check
        return flips

    def _checked(self, nears: Sequence[Neighbourhood], flips: list[list[Flip]]) -> list[list[Flip]]:
        """The flips that the black box itself decides as its scores said. A model may overrule its probabilities."""
        rows = [near.rows[flip.place] for near, own in zip(nears, flips) for flip in own]
        if self.options.gauge is None or not rows:
            return flips
        values = iter(self._values(self.black_box.ask(self.space, np.array(rows))))
        for near, own in zip(nears, flips):
            near.budget -= len(own)
        return [
            [flip for flip in own if next(values) == near.values[flip.place]]
            for near, own in zip(nears, flips)
        ]

    def _words(self, change: Change, flip: Flip) -> str:
        if change.words:
            return change.words
        words = change_in_words(change.old, change.new, flip.ranges.get(change.name), spell_cell)
        return f"{printed_name(change.name, self.options.wording)} {words}"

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
        own = np.flatnonzero(met[:, place] & self.options.usable)
        shared = self.pool.vocabulary.only(own)
        added = self.pool.index(extra)
        met = np.concatenate([met[own], met_by(added, cells)])
        bits = np.concatenate([np.concatenate([shared.bits, added.bits]), pack(met)], axis=1)
        return Vocabulary([*shared.conditions, *extra], np.append(shared.sizes, added.sizes), bits), met

    def _counterfactual(
        self,
        near: Neighbourhood,
        flip: Flip,
        changes: list[Change],
        shared: Vocabulary,
        met: Mask,
        cells: Cells,
        index: Any,
    ) -> Counterfactual:
        """A flip with its rule, which has what it gained, and conditions that it ``shared`` with the row.

        If no change names what it gained, the rule is of the pool's conditions, which are ``met`` by some neighbours.
        """
        place = flip.place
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
            ", ".join(self._words(change, flip) for change in changes),
            near.moves.example(near.rows[place], frame),
            self._decision(near, place),
            flip.ranges,
            near.standard.robust,
            self.options.wording,
        )

    def _explain(
        self, near: Neighbourhood, plan: RowPlan, found: list[Flip], met: Mask, cells: Cells, index: pd.Index
    ) -> Asking[Explanation]:
        flips = [flip.place for flip in found]
        changes = {place: near.moves.changes(near.rows[place]) for place in flips}
        lost = [change.lost for place in flips for change in changes[place] if change.lost]
        in_pool = met
        vocabulary, met = self._vocabulary(met, list(dict.fromkeys(near.moves.particulars() + lost)), cells)
        counterfactuals = [
            self._counterfactual(
                near, flip, changes[at], vocabulary.only(np.flatnonzero(met[:, at])), in_pool, cells, index
            )
            for flip, at in zip(found, flips)
        ]
        outcome = self.scale.outcomes[near.labels[0]]
        goal = self._goal(near, outcome)

        def propose(precision: float | None) -> Rule:
            if count(goal.rows) == count(goal.planes[0]) and not flips:
                return Rule((), outcome)
            real = np.pad(self.real, (0, len(goal.rows) - len(self.real)))
            aim = peopled(goal, real) if precision is None else anchors.widest(goal, precision)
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
            weights=_linear_weights(near),
            anchor=anchor,
            queries=plan.spent + plan.budget - near.budget,
            tabular=self.space.reader is None,
            wording=self.options.wording,
        )

    def explain(self, plans: Sequence[RowPlan], index: pd.Index) -> list[Explanation]:
        options = self.options
        nears = [
            Neighbourhood(plan.moves, plan.own, self.pool, options.target, plan.budget, options.seed)
            for plan in plans
        ]
        found = in_step([self._explore(near, plan.standards) for near, plan in zip(nears, plans)], self._ask)
        flips = self._checked(nears, found)
        cells = Cells(self.space.frame(np.concatenate([near.rows for near in nears])))
        met = met_by(self.pool.vocabulary, cells)
        ends = np.cumsum([0] + [len(near.rows) for near in nears])
        searches = [
            self._explain(
                near, plans[i], flips[i], met[:, a:b], Cells(cells.frame.iloc[a:b]), index[i : i + 1]
            )
            for i, (near, a, b) in enumerate(zip(nears, ends, ends[1:]))
        ]
        return in_step(searches, self._ask)
