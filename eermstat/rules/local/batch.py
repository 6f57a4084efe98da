"""Explanations for a batch of rows, from their neighbourhoods and the shared pool."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from eermstat.inputs.levels import Level
from eermstat.rules.blackbox.bitsets import count, pack
from eermstat.rules.blackbox.black_box import BlackBox
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.blackbox.records import Records
from eermstat.rules.blackbox.space import Freedom, Space
from eermstat.rules.blackbox.vocabulary import Conjunct, Vocabulary
from eermstat.rules.language.cells import Cells, Floats, Ints, Mask
from eermstat.rules.language.decisions import agree
from eermstat.rules.local import anchors
from eermstat.rules.local.explanation import Anchor, Counterfactual, Explanation
from eermstat.rules.local.local_rules import MAX_SIZE, find, met_by, precise
from eermstat.rules.local.neighbourhood import Asking, Neighbourhood, in_step
from eermstat.rules.rule import Rule
from eermstat.rules.search.beam import Goal


@dataclass(frozen=True)
class ExplainOptions:
    """What is asked for each row. ``anchor`` is a target precision and a confidence."""

    freedom: Freedom
    toward: int | None
    counterfactuals: int
    anchor: tuple[float, float] | None
    budget: int
    seed: int


def linear_weights(near: Neighbourhood) -> pd.Series:
    """Least squares on the neighbourhood, where nearer rows count for more, as in LIME."""
    names, x = near.space.regressors(near.row, near.rows)
    y = near.values if near.pool.scale.task == "regression" else (near.labels == near.labels[0]) * 1.0
    kernel = np.exp(-((near.distance / (2 * near.distance.mean() or 1)) ** 2))
    x, y = x - kernel @ x / kernel.sum(), y - kernel @ y / kernel.sum()
    weights = np.linalg.solve((x.T * kernel) @ x + 1e-3 * np.eye(len(names)), (x.T * kernel) @ y)
    return pd.Series(weights, index=names, name="weight")


class RowExplainer:
    """Rows that are explained together. Each gets what it would get alone."""

    def __init__(
        self, black_box: BlackBox, pool: Pool, records: Records, space: Space, request: ExplainOptions
    ):
        self.black_box, self.pool, self.records = black_box, pool, records
        self.space, self.request, self.scale = space, request, pool.scale

    def _ask(self, rows: Ints) -> Floats:
        decisions = self.black_box.ask(self.space, rows)
        if self.scale.task != "regression":
            self.scale = self.scale.including(decisions)
        return self.scale.values(decisions)

    def _decision(self, near: Neighbourhood, place: int) -> Level:
        if self.scale.task == "regression":
            return float(near.values[place])
        return self.scale.outcomes[near.labels[place]]

    def _explore(self, near: Neighbourhood) -> Asking[list[int]]:
        reserved = near.budget * 3 // 4 if self.request.anchor else 0
        near.budget -= reserved
        yield from near.evolve()
        flips = yield from near.counterfactuals(self.request.counterfactuals)
        near.budget += reserved
        return flips

    def _goal(self, near: Neighbourhood, place: int, max_size: int = MAX_SIZE) -> Goal:
        """Precision for the outcome at ``place``, on the pool and the neighbourhood together."""
        label = near.labels[place]
        rows = np.append(self.pool.everything, pack(np.ones(len(near.rows), dtype=bool)))
        return precise(rows, np.append(pack(self.pool.labels == label), pack(near.labels == label)), max_size)

    def _vocabulary(self, near: Neighbourhood, met: Mask) -> tuple[Vocabulary, Mask]:
        """The conditions that the row meets, over the pool and the neighbourhood."""
        own = np.flatnonzero(met[:, 0])
        shared, met = self.pool.vocabulary.only(own), met[own]
        conditions, sizes, bits = list(shared.conditions), shared.sizes, shared.bits
        if particulars := self.space.particulars(near.row):
            extra = self.pool.index(particulars)
            met = np.concatenate([met, met_by(extra, Cells(self.space.frame(near.rows)))])
            conditions, sizes = conditions + particulars, np.append(sizes, extra.sizes)
            bits = np.concatenate([bits, extra.bits])
        return Vocabulary(conditions, sizes, np.concatenate([bits, pack(met)], axis=1)), met

    def _counterfactual(
        self, near: Neighbourhood, place: int, vocabulary: Vocabulary, cells: Cells, index: pd.Index
    ) -> Counterfactual:
        changes = self.space.changes(near.row, near.rows[place])
        start = [
            Conjunct(
                condition, np.append(pack(condition.holds(self.pool.cells)), pack(condition.holds(cells)))
            )
            for *_, condition in changes
        ]
        goal = self._goal(near, place, max(MAX_SIZE, len(start) + 1))
        rule = Rule(find(vocabulary, goal, start, width=1), self.scale.outcomes[near.labels[place]])
        example = self.space.example(near.rows[place], index)
        return Counterfactual(rule, {c[0]: c[1:3] for c in changes}, example, self._decision(near, place))

    def _explain(
        self, near: Neighbourhood, flips: list[int], met: Mask, cells: Cells, index: pd.Index
    ) -> Asking[Explanation]:
        vocabulary, met = self._vocabulary(near, met)
        goal, outcome = self._goal(near, 0), self.scale.outcomes[near.labels[0]]
        counterfactuals = [
            self._counterfactual(near, place, vocabulary.only(np.flatnonzero(met[:, place])), cells, index)
            for place in flips
        ]

        def propose(precision: float | None) -> Rule:
            if count(goal.rows) == count(goal.planes[0]):
                return Rule((), outcome)
            aim = goal if precision is None else anchors.widest(goal, precision)
            return Rule(find(vocabulary, aim, width=4), outcome)

        anchor: Anchor | None = None
        if self.request.anchor:
            rule, anchor = yield from anchors.certify(near, propose, *self.request.anchor)
        else:
            rule = propose(None)
        covered = rule.holds(self.records.cells)
        right = agree(self.records.decisions[covered], outcome)
        confidence = float(right.mean()) if len(right) else np.nan
        decision, queries = self._decision(near, 0), self.request.budget - near.budget
        weights = linear_weights(near)
        return Explanation(
            rule, decision, float(covered.mean()), confidence, counterfactuals, weights, anchor, queries
        )

    def explain(self, rows: Ints, index: pd.Index) -> list[Explanation]:
        request = self.request
        around = partial(Neighbourhood, self.space, self.pool)
        nears = [around(row, request.freedom, request.toward, request.budget, request.seed) for row in rows]
        flips = in_step([self._explore(near) for near in nears], self._ask)
        cells = Cells(self.space.frame(np.concatenate([near.rows for near in nears])))
        met = met_by(self.pool.vocabulary, cells)
        ends = np.cumsum([0] + [len(near.rows) for near in nears])
        searches = [
            self._explain(near, flips[i], met[:, a:b], Cells(cells.frame.iloc[a:b]), index[i : i + 1])
            for i, (near, a, b) in enumerate(zip(nears, ends, ends[1:]))
        ]
        return in_step(searches, self._ask)
