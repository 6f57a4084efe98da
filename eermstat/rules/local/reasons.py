"""Adverse-action reasons: how much each column holds a row back, against the rows that were accepted.

The row is turned into an accepted one, a column at a time and in random order. A column's *contribution* is the
mean rise in the score at its step, over many accepted rows: its Shapley value. So the contributions add up to
the gap in score, a column that the black box never reads has none, and for a score that is a sum of terms
f_j(x_j) it is the mean of f_j among the accepted, less the row's own.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.rules.blackbox.black_box import BlackBox, OutcomeScale
from eermstat.rules.blackbox.derived import recompute
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.blackbox.possible_space import PossibleSpace
from eermstat.rules.blackbox.space import BLOCK
from eermstat.rules.language.cells import Floats, Ints, Mask
from eermstat.rules.local.scores import log_odds, outcome_scores
from eermstat.rules.local.target import Target

COLUMNS = ["row", "rank", "column", "value", "contribution"]
PEERS = 48  # accepted rows that each row is compared with, where the queries allow
FEWEST_PEERS = 2
CANDIDATES = 4_000  # accepted rows from which those are chosen
# Walks of this many steps in all are planned together, and share the rows that they have in common.
STEPS_AT_ONCE = 10 * BLOCK
COMMON_LEVELS = 20  # of a column, whose shares the peers must match
PAIRS = 50  # of rows, on which a probability and its log-odds are compared for additivity
SHARED_QUERIES = 4 * PAIRS  # asked once, for all rows
ROUNDING = 1e-9  # a contribution below this share of the largest is the arithmetic's
# If this share of a column's gain comes from higher values, or from lower, that is the way to go.
ONE_SIDED = 0.8


def _profile(space: PossibleSpace, codes: Ints) -> Floats:
    """Standardised descriptions of rows: each number with its rank and square, and each common level."""
    parts = []
    for feature, column in zip(space.table.features, np.ascontiguousarray(codes.T)):
        if feature.graded:
            numbers = feature.numbers[column]
            known = np.isfinite(numbers)
            rank = pd.Series(np.where(known, numbers, np.nan)).rank(pct=True).to_numpy(na_value=0.5) - 0.5
            middle = np.median(numbers[known]) if known.any() else 0.0
            parts += [np.where(known, numbers, middle), rank, rank**2, ~known]
        else:
            common = np.argsort(-np.bincount(column), kind="stable")[:COMMON_LEVELS]
            parts += [column == code for code in common]
    profile = np.array(parts, dtype=float).T
    profile -= profile.mean(axis=0)
    spread = np.sqrt(np.einsum("ij,ij->j", profile, profile) / len(profile))
    profile /= np.where(spread > 0, spread, 1)
    return profile


def _representatives(profile: Floats, n: int) -> Ints:
    """``n`` rows whose mean profile is close to that of all, by herding (Welling, 2009).

    Its error falls as 1/n, where that of a random sample falls as the root of that.
    """
    if len(profile) <= n:
        return np.arange(len(profile))
    cost = (profile**2).sum(axis=1)
    chosen = []
    for _ in range(n):
        chosen.append(int(cost.argmin()))
        cost += 2 * profile @ profile[chosen[-1]]
    return np.array(chosen)


class RowReasons(NamedTuple):
    """One row's reasons, from the first, as (column, value, contribution), and the queries that they took.

    For each free column: whether it is ``involved`` in one, and the way (1, -1, or 0 if unclear) that would help.
    """

    lines: list[tuple[str, Any, float]]
    involved: Mask
    ways: Floats
    queries: int


class Reasons:
    """Finds reasons among the black box's own inputs, so a ratio that was learned can be one.

    A one-hot group moves as a whole, and a column that the user declared as derived is recomputed. A walk that
    passes through a row which ``feasible=`` forbids is left out.
    """

    def __init__(self, black_box: BlackBox, pool: Pool, space: PossibleSpace, scale: OutcomeScale, seed: int):
        self.black_box = black_box
        self.space = space
        self.scale = scale
        self.seed = seed
        self.real = space.records[pool.rows[: pool.n_real, -1]]
        self.decided = pool.values[: pool.n_real]
        self.declared = [one for one in space.derived if one.declared]
        self.has_conditions = bool(self.declared or space.feasible)  # that depend on where a walk started
        self.parts = [*space.parts, *(one.column for one in space.derived if not one.declared)]
        self.part_of = np.full(len(space.places), len(self.parts))  # a declared column's turn never comes
        for number, part in enumerate(self.parts):
            self.part_of[space.members(part)] = number
        self.first_column = [space.members(part)[0] for part in self.parts]
        sources = {one.column: space.sources(one.column) for one in space.derived}
        self.made_of = {name: [part in own for part in space.parts] for name, own in sources.items()}
        self.least_queries = FEWEST_PEERS * (len(self.parts) + 1)  # for one row
        self._comparisons: dict[Any, tuple[Ints, Ints]] = {}

    def _scores(self, space: PossibleSpace, codes: Ints, starts: Ints, origins: Ints) -> Floats:
        """Each outcome's score, for rows that were made from ``starts[origins]``; NaN if ``feasible=`` forbids one."""
        frame = space.table.frame(codes)
        feasible = np.ones(len(frame), dtype=bool)
        if self.has_conditions:
            changed = codes != starts[origins]
            recompute(self.declared, frame, dict(zip(space.places, changed.T)))
            feasible = space.is_feasible(frame) | ~changed.any(axis=1)
        if feasible.all():
            return outcome_scores(self.black_box, frame, self.scale)
        scores = np.full((len(frame), 1 if self.scale.task.numeric else len(self.scale.outcomes)), np.nan)
        scores[feasible] = outcome_scores(self.black_box, frame[feasible].reset_index(drop=True), self.scale)
        return scores

    @cached_property
    def in_log_odds(self) -> bool:
        """Whether the score is a probability, whose columns add up better in its log-odds.

        Where they add up, two rows that swap some cells keep the sum of their scores.
        """
        rng = np.random.default_rng(self.seed)
        a, b = self.real[rng.integers(len(self.real), size=(2, PAIRS))]
        swap = np.pad(rng.random((PAIRS, len(self.parts))) < 0.5, ((0, 0), (0, 1)))[:, self.part_of]
        rows = np.concatenate([a, b, np.where(swap, b, a), np.where(swap, a, b)])
        scores = self._scores(self.space, rows, rows, np.arange(len(rows)) % (2 * PAIRS))
        scores = scores[:, np.nanstd(scores, axis=0).argmax()].reshape(4, PAIRS)
        scores = scores[:, ~np.isnan(scores).any(axis=0)]

        def interaction(values: Floats) -> float:
            return float(np.std(values[0] + values[1] - values[2] - values[3]) / (values.std() or 1))

        is_chance = ((scores >= 0) & (scores <= 1)).all() and len(np.unique(scores)) > 2
        return bool(
            is_chance and not self.scale.task.numeric and interaction(log_odds(scores)) < interaction(scores)
        )

    def has_peers(self, target: Target, own: float) -> bool:
        """Whether any real row has the outcome that a row with this decision wants."""
        return bool(target.reached(own, self.decided).any())

    def _comparison(self, target: Target, own: float) -> tuple[Ints, Ints]:
        """For rows with this decision: accepted rows, and the step at which each column takes their value."""
        key = target.toward, own if target.toward is None else None
        if key not in self._comparisons:
            if not self.has_peers(target, own):
                raise DataError(
                    "no row of the explainer's data has the outcome wanted, so there is none to compare."
                )
            accepted = self.real[target.reached(own, self.decided)][:CANDIDATES]
            peers = accepted[_representatives(_profile(self.space, accepted), PEERS)]
            rng = np.random.default_rng(self.seed)
            turns = rng.permuted(np.tile(np.arange(len(self.parts)), (len(peers), 1)), axis=1)
            # Each second order reverses the one before, so that the errors from interactions cancel.
            turns[1::2] = len(self.parts) - 1 - turns[: len(peers) // 2 * 2 : 2]
            self._comparisons[key] = peers, turns
        return self._comparisons[key]

    def _walks(self, rows: Ints, peers: Ints, turns: Ints) -> Ints:
        """For each row, peer and step of the walk between them, a number for the row that is reached.

        Equal rows have the same number, as where a step changes nothing, or walks end at the same peer. They are
        known by a hash that is a sum over the parts, so that a running sum gives it at every step.
        """
        n = len(self.parts)
        rng = np.random.default_rng(0)
        weights = rng.integers(2**63, size=(len(self.part_of), 1)) * (self.part_of[:, None] == np.arange(n))
        starts = rows @ weights
        changes = np.take_along_axis(peers @ weights - starts[:, None], turns.argsort()[None], axis=2)
        first = rng.integers(2**63, size=len(rows)) if self.has_conditions else starts.sum(axis=1)
        hashes = np.pad(changes, ((0, 0), (0, 0), (1, 0))).cumsum(axis=2) + first[:, None, None]
        return pd.factorize(hashes.ravel())[0].reshape(hashes.shape)

    def _along(self, space: PossibleSpace, rows: Ints, peers: Ints, turns: Ints, walks: Ints) -> Floats:
        """The scores of the rows that `_walks` has numbered."""
        places = np.empty(walks.max() + 1, dtype=np.intp)
        places[walks.ravel()] = np.arange(walks.size)
        ends = np.vstack([rows, peers]).T.astype(np.intp, order="C")
        scores = []
        for start in range(0, len(places), BLOCK):
            row, peer, step = np.unravel_index(places[start : start + BLOCK], walks.shape)
            sources = [*(row + (turns.T.take(peer, axis=1) < step) * (len(rows) + peer - row)), row]
            codes = np.empty((len(ends), len(row)), dtype=np.intp)
            for column, part, out in zip(ends, self.part_of, codes):
                column.take(sources[part], out=out, mode="clip")  # which spares a buffer
            scores.append(self._scores(space, codes.T, rows, row))
        return np.concatenate(scores)

    def _ranked(self, space: PossibleSpace, codes: Ints, peers: Ints, steps: Floats, top: int) -> RowReasons:
        """``steps`` has the rise in the score for each peer and part."""
        row = space.records[codes[-1]]
        if not len(steps):
            return RowReasons([], np.zeros(len(space.parts), dtype=bool), np.zeros(len(space.parts)), 0)
        mean = steps.mean(axis=0)
        error = steps.std(axis=0) / np.sqrt(len(steps))
        # A contribution within its standard error of zero might in truth favour the row.
        clear = (mean > ROUNDING * np.abs(mean).max()) & ((mean > error) | (mean == mean.max()))
        lines = []
        involved = np.zeros(len(space.parts), dtype=bool)
        ways = np.zeros(len(space.parts))
        order = np.argsort(-mean, kind="stable")
        for number in order[clear[order]][:top].tolist():
            j = self.first_column[number]
            feature = space.table.features[j]
            if number >= len(space.parts):
                involved |= self.made_of[feature.name]
                lines.append((feature.name, feature.value(row[j]), mean[number]))
                continue
            involved[number] = True
            if isinstance(self.parts[number], str):
                apart = feature.numbers[peers[:, j]] - feature.numbers[row[j]]
                above = max(float((apart > 0) @ steps[:, number]), 0)
                below = max(float((apart < 0) @ steps[:, number]), 0)
                ways[number] = (above > ONE_SIDED * (above + below)) - (below > ONE_SIDED * (above + below))
            free = space.free.features[number]
            lines.append((free.name, free.value(codes[number]), mean[number]))
        return RowReasons(lines, involved, ways, 0)

    def find(
        self, space: PossibleSpace, rows: Ints, owns: Floats, target: Target, top: int, budget: int
    ) -> Iterator[tuple[int, RowReasons]]:
        """The ``top`` reasons of rows of a ``space``, whose decisions are ``owns``, within a budget for each.

        Each comes with its row's place. Many rows share each call to the black box, and a query
        that several need counts for each of them.
        """
        n_peers = min(PEERS, budget // (len(self.parts) + 1))
        most = max(STEPS_AT_ONCE // (n_peers * len(self.parts)), 1)
        kinds = owns if target.toward is None else np.zeros(len(owns))
        for kind in np.unique(kinds):
            alike = np.flatnonzero(kinds == kind)
            peers, turns = (one[:n_peers] for one in self._comparison(target, owns[alike[0]]))
            for some in np.split(alike, range(most, len(alike), most)):
                records = space.records[rows[some, -1]]
                walks = self._walks(records, peers, turns)
                support = target.support(self._along(space, records, peers, turns, walks), owns[alike[0]])
                along = (log_odds(support) if self.in_log_odds else support)[walks]
                steps = np.take_along_axis(np.diff(along), turns[None], axis=2)
                for at, own, walked in zip(some.tolist(), steps, walks):
                    kept = ~np.isnan(own).any(axis=1)
                    queries = int(np.isfinite(support[pd.unique(walked.ravel())]).sum())
                    yield (
                        at,
                        self._ranked(space, rows[at], peers[kept], own[kept], top)._replace(queries=queries),
                    )

    def table(self, labels: Sequence[Any], found: Sequence[RowReasons]) -> pd.DataFrame:
        """The table of `Explainer.reasons`, for rows with these labels."""
        lines = [
            (label, rank, *line)
            for label, own in zip(labels, found)
            for rank, line in enumerate(own.lines, 1)
        ]
        rows, ranks, columns, values, contributions = zip(*lines) if lines else [()] * len(COLUMNS)
        cells = [
            pd.Series(rows, dtype=object).infer_objects(),
            np.array(ranks, dtype=int),
            pd.Series(columns, dtype=object).infer_objects(),
            pd.Series(values, dtype=object),
            np.array(contributions, dtype=float),
        ]
        table = pd.DataFrame(dict(zip(COLUMNS, cells)))
        table.attrs["unit"] = "log-odds" if lines and self.in_log_odds else "score"
        return table
