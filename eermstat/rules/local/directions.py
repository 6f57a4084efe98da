"""Which way each column moves the score, and for how many rows.

Some real rows are asked about twice for each column: with a lower and a higher value, or with each of its commonest
levels. Everything else stays, but for the columns that are computed from it.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.report.prose import percent, value_in_words
from eermstat.rules.blackbox.black_box import BlackBox, OutcomeScale
from eermstat.rules.blackbox.space import BLOCK
from eermstat.rules.language.cells import Floats, Ints
from eermstat.rules.language.prose import outcome_in_words
from eermstat.rules.language.wording import Wording
from eermstat.rules.local.limits import TableLimits
from eermstat.rules.local.scores import outcome_scores
from eermstat.rules.local.target import Target

REACH = 0.15  # the share of a column's coarse values by which it is lowered, and raised
LEVELS = 4  # the commonest of a column with no order
CLEAR = 0.75  # of all the movement that a column causes: so much one way makes that its usual way
ROUNDING = 1e-9  # a smaller share of the largest movement is the arithmetic's
COLUMNS = ["column", "change", "outcome", "raises", "lowers", "effect", "n", "statement"]


class _Trial(NamedTuple):
    """One column's ``scores``, by version, row and outcome. Its versions are ``levels``, or else lower and higher."""

    scores: Floats
    levels: Ints | None


def _versions(limits: TableLimits, rows: Ints, j: int) -> tuple[Ints, Ints | None]:
    """The rows with other values of one column, and the levels that those are, if they are the same for all."""
    coarse = limits.targets[j].coarse
    levels = None
    if limits.features[j].graded or len(limits.features[j].ascending) > 2:
        reach = max(REACH, 1 / max(len(coarse), 1))
        codes = np.array([limits.shifted(rows[:, j], j, sign, reach) for sign in (-1, 1)])
    else:
        counts = np.bincount(limits.space.rows[:, j])[coarse]
        levels = coarse[np.sort(np.argsort(-counts, kind="stable")[:LEVELS])]
        codes = levels[:, None]
    versions = np.tile(rows, (len(codes), 1, 1))
    versions[:, :, j] = codes
    return versions, levels


def queries_for_each_row(limits: TableLimits) -> int:
    return sum(
        2 if feature.graded else min(len(own.coarse), LEVELS) + 1
        for feature, own in zip(limits.features, limits.targets)
    )


class Directions:
    """The answers for ``n`` real rows."""

    def __init__(
        self, black_box: BlackBox, scale: OutcomeScale, limits: TableLimits, n: int, seed: int
    ) -> None:
        space = limits.space
        self.scale = scale
        self.features = limits.features
        rows = np.random.default_rng(seed).permutation(space.rows)[:n]
        versions, levels = zip(*(_versions(limits, rows, j) for j in range(len(self.features))))
        changed = np.concatenate(np.concatenate(versions))
        homes = space.rows[changed[:, -1]]
        exists = space.possible(changed) & (space.exclusions.undo(changed, homes) == changed).all(axis=1)
        scores = np.full((len(changed), 1 if scale.task.numeric else len(scale.outcomes)), np.nan)
        places = np.flatnonzero(exists)
        for block in (places[start : start + BLOCK] for start in range(0, len(places), BLOCK)):
            scores[block] = outcome_scores(black_box, space.inputs(changed[block]), scale)
        by_column = np.split(
            scores.reshape(-1, len(rows), scores.shape[1]), np.cumsum(list(map(len, versions)))[:-1]
        )
        for own, tried in zip(by_column, versions):
            own[:, (tried == tried[:1]).all(axis=(0, 2))] = np.nan  # a gap, which cannot be raised or lowered
        self._trials = list(map(_Trial, by_column, levels))

    def _contrast(self, j: int, scores: Floats) -> tuple[Floats, str]:
        """The rise in each row's score under a column's change, and that change in words.

        Levels with no order are changed from the one with the lowest scores to the one with the highest.
        """
        feature = self.features[j]
        levels = self._trials[j].levels
        if len(scores) < 2:
            return np.empty(0), ""
        if levels is None:
            start = 0
            end = 1
            change = "later" if feature.dated else "higher"
        else:
            start, end = 0, 1
            if not len(feature.ascending):
                centred = pd.DataFrame(scores) - pd.DataFrame(scores).mean()
                start, end = np.argsort(centred.mean(axis=1).fillna(0).to_numpy(), kind="stable")[[0, -1]]
            old, new = (value_in_words(feature.value(levels[at])) for at in (start, end))
            change = f"{new} in place of {old}"
        rises = scores[end] - scores[start]
        rises = rises[np.isfinite(rises)]
        return np.where(
            np.abs(rises) > ROUNDING * np.abs(scores[np.isfinite(scores)]).max(initial=0), rises, 0
        ), change

    def usual_ways(self, target: Target, own: float) -> Floats:
        """For each column: 1 if a higher value usually leads towards the target, -1 if a lower one does, else 0."""
        ways = np.zeros(len(self.features))
        for j, (feature, trial) in enumerate(zip(self.features, self._trials)):
            if len(feature.ascending):
                rises, _ = self._contrast(j, target.support(trial.scores, own))
                balance = rises.sum() / (np.abs(rises).sum() or 1)
                ways[j] = np.sign(balance) * (abs(balance) >= 2 * CLEAR - 1)
        return ways

    def _lines(self, number: int, wording: Wording) -> Iterator[tuple[Any, ...]]:
        outcome = None if self.scale.task.numeric else self.scale.outcomes[number]
        score = (
            "the decision"
            if outcome is None
            else f"the score for {outcome_in_words(wording.outcome(outcome))}"
        )
        for j, feature in enumerate(self.features):
            rises, change = self._contrast(j, self._trials[j].scores[..., number])
            label = wording.column(feature.name)
            if not len(rises):
                yield (
                    feature.name,
                    change,
                    outcome,
                    np.nan,
                    np.nan,
                    np.nan,
                    0,
                    f"{label} cannot be changed alone.",
                )
                continue
            shares = {"raises": float(np.mean(rises > 0)), "lowers": float(np.mean(rises < 0))}
            (verb, most), (other_verb, fewer) = sorted(shares.items(), key=lambda item: -item[1])
            subject = f"A {change} {label}" if self._trials[j].levels is None else f"For {label}, {change}"
            said = f"{subject} {verb} {score} for {percent(most)} of rows"
            said += f", and {other_verb} it for {percent(fewer)}." if fewer else "."
            said = said if most else f"{subject} moves {score} for no row."
            yield feature.name, change, outcome, *shares.values(), rises.mean(), len(rises), said

    def table(self, numbers: list[int], wording: Wording) -> pd.DataFrame:
        """The table of `Explainer.directions`, for the outcomes with these numbers."""
        tables = [pd.DataFrame(self._lines(number, wording), columns=COLUMNS) for number in numbers]
        ordered = [
            table.sort_values("effect", key=lambda effect: -effect.abs(), kind="stable") for table in tables
        ]
        return pd.concat(ordered, ignore_index=True)
