"""Adverse-action reasons: how much each column holds a row back, against the rows that were accepted.

The row is turned into an accepted one, a column at a time and in random order. A column's *contribution* is the
mean rise in the score at its step, over many accepted rows: its Shapley value. So the contributions add up to
the gap in score, a column that the black box never reads has none, and for a score that is a sum of terms
f_j(x_j) it is the mean of f_j among the accepted, less the row's own.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError, EERMError
from eermstat.progress import track
from eermstat.rules.blackbox.black_box import BlackBox
from eermstat.rules.blackbox.derived import recompute
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.blackbox.possible_space import PossibleSpace
from eermstat.rules.language.cells import Floats, Ints
from eermstat.rules.local.scores import support
from eermstat.rules.local.target import Target

COLUMNS = ["row", "rank", "column", "value", "contribution"]
PEERS = 100  # accepted rows that each row is compared with, where the queries allow
CANDIDATES = 4_000  # accepted rows from which those are chosen
COMMON_LEVELS = 20  # of a column, whose shares the peers must match
PAIRS = 50  # of rows, on which a probability and its log-odds are compared for additivity
ROUNDING = 1e-9  # a contribution below this share of the largest is the arithmetic's


def _profile(space: PossibleSpace, codes: Ints) -> Floats:
    """Standardised descriptions of rows: each number with its rank and square, and each common level."""
    parts = []
    for feature, column in zip(space.table.features, codes.T):
        if feature.graded:
            numbers = pd.Series(feature.numbers[column]).replace([np.inf, -np.inf], np.nan)
            rank = numbers.rank(pct=True).fillna(0.5) - 0.5
            parts += [numbers.fillna(numbers.median()).fillna(0), rank, rank**2, numbers.isna()]
        else:
            parts += [
                column == code for code in np.argsort(-np.bincount(column), kind="stable")[:COMMON_LEVELS]
            ]
    profile = np.array(parts, dtype=float).T
    profile -= profile.mean(axis=0)
    return profile / np.where((spread := profile.std(axis=0)) > 0, spread, 1)


def _representatives(profile: Floats, n: int) -> Ints:
    """``n`` rows whose mean profile is close to that of all, by herding (Welling, 2009).

    Its error falls as 1/n, where that of a random sample falls as the root of that.
    """
    if len(profile) <= n:
        return np.arange(len(profile))
    cost, chosen = (profile**2).sum(axis=1), []
    for _ in range(n):
        chosen.append(int(cost.argmin()))
        cost += 2 * profile @ profile[chosen[-1]]
    return np.array(chosen)


def _log_odds(chance: Floats) -> Floats:
    chance = chance.clip(1e-15, 1 - 1e-15)
    return np.log(chance) - np.log1p(-chance)


class Reasons:
    """Finds reasons among the black box's own inputs, so a ratio that was learned can be one.

    A one-hot group moves as a whole, and a column that the user declared as derived is recomputed.
    """

    def __init__(self, black_box: BlackBox, pool: Pool, space: Any, target: Target, budget: int, seed: int):
        if not isinstance(space, PossibleSpace):
            raise DataError(
                "reasons compares the columns of a table; for texts or objects, see explain's weights."
            )
        if pool.scale.task == "regression" and target.toward is None:
            raise EERMError(
                'reasons for a numeric decision need toward="high", "low" or a range (low, high).'
            )
        self.black_box, self.pool, self.space, self.target, self.seed = black_box, pool, space, target, seed
        self.real = space.records[pool.rows[: pool.n_real, -1]]
        self.declared = [one for one in space.derived if one.declared]
        self.parts = [*space.parts, *(one.column for one in space.derived if not one.declared)]
        self.part_of = np.full(len(space.places), len(self.parts))  # a declared column's turn never comes
        for number, part in enumerate(self.parts):
            self.part_of[space.members(part)] = number
        self.n_peers = min(PEERS, (budget - 4 * PAIRS - 1) // (len(self.parts) + 1))
        if self.n_peers < 2:
            raise EERMError(
                f"reasons needs {4 * PAIRS + 3 + 2 * len(self.parts)} queries a row; {budget} are left."
            )
        self._comparisons: dict[Any, tuple[Ints, Ints]] = {}
        self._scale: Callable[[Floats], Floats] | None = None

    def _scores(self, codes: Ints, start: Ints, own: float) -> Floats:
        """The score for the target, of rows that were made from those at ``start``."""
        frame = self.space.table.frame(codes)
        recompute(self.declared, frame, dict(zip(self.space.places, (codes != start).T)))
        return support(self.black_box, frame, self.target, own)

    def _additive_scale(self) -> Callable[[Floats], Floats]:
        """A probability's log-odds, if the columns add up better there than in the score itself.

        Where they add up, two rows that swap some cells keep the sum of their scores.
        """
        rng, own = np.random.default_rng(self.seed), float(self.pool.values[0])
        a, b = self.real[rng.integers(len(self.real), size=(2, PAIRS))]
        swap = np.pad(rng.random((PAIRS, len(self.parts))) < 0.5, ((0, 0), (0, 1)))[:, self.part_of]
        rows = np.concatenate([a, b, np.where(swap, b, a), np.where(swap, a, b)])
        scores = self._scores(rows, np.concatenate([a, b, a, b]), own).reshape(4, PAIRS)

        def interaction(values: Floats) -> float:
            return float(np.std(values[0] + values[1] - values[2] - values[3]) / (values.std() or 1))

        is_chance = ((scores >= 0) & (scores <= 1)).all() and len(np.unique(scores)) > 2
        return (
            _log_odds if is_chance and interaction(_log_odds(scores)) < interaction(scores) else np.positive
        )

    def _comparison(self, own: float) -> tuple[Ints, Ints]:
        """For rows with this decision: accepted rows, and the step at which each column takes their value."""
        key = None if self.target.toward is not None else own
        if key not in self._comparisons:
            rng, n_real = np.random.default_rng(self.seed), self.pool.n_real
            accepted = self.real[self.target.reached(own, self.pool.values[:n_real])][:CANDIDATES]
            if not len(accepted):
                raise DataError(
                    "no row of the explainer's data has the outcome wanted, so there is none to compare."
                )
            peers = accepted[_representatives(_profile(self.space, accepted), self.n_peers)]
            turns = rng.permuted(np.tile(np.arange(len(self.parts)), (len(peers), 1)), axis=1)
            self._comparisons[key] = peers, turns
        return self._comparisons[key]

    def _steps(self, row: Ints, own: float) -> Floats:
        """For each accepted row and each column, the rise in the score when the column takes that row's value."""
        (peers, turns), n = self._comparison(own), len(self.parts)
        self._scale = scale = self._scale or self._additive_scale()
        turn_of = np.pad(turns, ((0, 0), (0, 1)), constant_values=n)[:, self.part_of]
        walks = np.where(turn_of[:, None] < np.arange(n + 1)[:, None], peers[:, None], row).reshape(
            -1, len(row)
        )
        new = np.append(
            True, (walks[1:] != walks[:-1]).any(axis=1)
        )  # a step that changes nothing is not asked
        scores = scale(self._scores(walks[new], row, own))[new.cumsum() - 1].reshape(len(peers), n + 1)
        return np.take_along_axis(np.diff(scores, axis=1), turns, axis=1)

    def _lines(self, codes: Ints, label: Any, own: float, top: int) -> list[tuple[Any, ...]]:
        """The lines of the table for one row, whose decision is ``own``."""
        if self.target.holds(own):
            return []
        row = self.space.records[codes[-1]]
        steps = self._steps(row, own)
        mean, error = steps.mean(axis=0), steps.std(axis=0) / np.sqrt(len(steps))
        # A contribution within its standard error of zero might in truth favour the row.
        clear = (mean > ROUNDING * np.abs(mean).max()) & ((mean > error) | (mean == mean.max()))
        ranked = [j for j in np.argsort(-mean, kind="stable") if clear[j]][:top]
        return [(label, rank, *self._cell(j, codes, row), mean[j]) for rank, j in enumerate(ranked, 1)]

    def table(self, rows: Ints, index: pd.Index, top: int, progress: bool) -> pd.DataFrame:
        """The ``top`` reasons of each row."""
        lines = []
        if len(rows):
            decisions = self.black_box.ask(self.space, rows)
            values = self.target.scale.values(decisions)
            for codes, label, own in track(zip(rows, index, values), "reasons", progress, len(rows)):
                lines += self._lines(codes, label, own, top)
        table = pd.DataFrame(lines, columns=COLUMNS, dtype=object)
        table = (
            table.infer_objects().assign(value=table["value"]).astype({"rank": int, "contribution": float})
        )
        table.attrs["unit"] = "log-odds" if self._scale is _log_odds else "score"
        return table

    def _cell(self, number: int, codes: Ints, row: Ints) -> tuple[str, Any]:
        """A part's name, and its value in the row."""
        if number < len(self.space.parts):
            feature, code = self.space.free.features[number], codes[number]
        else:
            (j,) = self.space.members(self.parts[number])
            feature, code = self.space.table.features[j], row[j]
        return feature.name, feature.value(code)
