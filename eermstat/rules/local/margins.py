"""The default margin: how far past the threshold advice must lie, if it is to survive the model's next training.

A model that has fitted noise is rough, and its next version is rough elsewhere. So near the boundary, the score at
a point is compared with the mean of two scores on either side of it. That difference is about as large as the one
between two trainings. A smooth model has none, and gets the standard error of a regression on as many rows.
"""

from dataclasses import dataclass

import numpy as np

from eermstat.rules.blackbox.black_box import BlackBox
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.language.cells import Floats, Ints, Mask
from eermstat.rules.local.limits import TableLimits
from eermstat.rules.local.scores import has_chances, leads

SURVEYED = 4  # rows of the pool that are scored, for each of the nearest to the boundary that is examined
QUERIES = SURVEYED + 6  # for each row that is examined
REACH = 0.15  # the share of a column's coarse values that lie between a point and each of its two sides
SWAPPED = 0.25  # the share of the cells in each of two changes, whose effects should add up
DEVIATIONS = 1.2  # in a margin
SMOOTH_ERROR = 2.0  # a regression's standard error, in the score's spread times the root of columns over rows
MOST_NOISE = 0.2  # that root counts as no more, since a model of many columns is penalised
SURE = 3.9  # log-odds of 98%; a forest's 100% is no surer than that, though its log-odds are infinite
LEAST_SPREAD = 1.3  # of log-odds
ATTAINABLE = 0.6  # a margin is at most this quantile of the leads of the rows that have the wanted outcome
REGION = 0.6  # with decisions alone each lead is 1, so this margin asks that four near misses in five hold


@dataclass(frozen=True)
class Roughness:
    """How much the score would move in a new training, with the decisions and leads of some rows.

    The leads are ``in_log_odds`` where the score is a probability. A black box that is not ``scored`` gives
    decisions alone, or decides otherwise than its probabilities say.
    """

    scored: bool
    in_log_odds: bool
    deviation: float
    rough: bool
    values: Floats
    leads: Floats

    @property
    def ceiling(self) -> float:
        """The greatest lead that means anything."""
        return SURE if self.in_log_odds else np.inf

    def margin(self, clearances: Floats) -> float:
        """The margin for a target by which the surveyed rows have these ``clearances``."""
        if not self.scored:
            return REGION
        reached = clearances[clearances > 0]
        return min(DEVIATIONS * self.deviation, np.quantile(reached, ATTAINABLE) if len(reached) else np.inf)


def _root_mean_square(values: Floats) -> float:
    return float(np.sqrt(np.mean(values[np.isfinite(values)] ** 2))) if np.isfinite(values).any() else 0.0


def _versions(limits: TableLimits, rows: Ints, rng: np.random.Generator) -> list[Ints]:
    """The rows with all numbers moved one way, and the other; then with one change, another, and both."""
    versions = [rows.copy(), rows.copy()]
    for j in limits.graded:
        signs = rng.choice([-1, 1], len(rows))
        one, other = (limits.shifted(rows[:, j], j, sign * signs, REACH) for sign in (1, -1))
        both_move = (one != rows[:, j]) & (other != rows[:, j])
        versions[0][both_move, j] = one[both_move]
        versions[1][both_move, j] = other[both_move]
    donors = limits.space.rows[rng.integers(len(limits.space.rows), size=len(rows))]
    lots = rng.random(rows.shape)
    lots[:, -1] = 0.5  # the origin stays
    first: Mask = lots < SWAPPED
    second: Mask = lots > 1 - SWAPPED
    return versions + [np.where(taken, donors, rows) for taken in (first, second, first | second)]


def _unevenness(scores: Floats) -> float:
    """How far the scores of some rows, and then of their `_versions`, are from lying on a plane."""
    centre, one, other, first, second, both = scores
    bends = _root_mean_square((one + other) / 2 - centre)
    interactions = _root_mean_square(both - first - second + centre)
    return max(bends, interactions)


def measure_roughness(black_box: BlackBox, pool: Pool, limits: TableLimits, n: int, seed: int) -> Roughness:
    """From ``n`` rows near the boundary."""
    rng = np.random.default_rng(seed)
    space = limits.space
    numeric = pool.scale.task.numeric
    surveyed = rng.permutation(len(pool))[: SURVEYED * n]
    rows = pool.rows[surveyed]
    values = pool.values[surveyed]
    unscored = Roughness(False, False, 0.0, True, values, np.ones(len(values)))
    if not (numeric or black_box.threshold is not None or has_chances(black_box)):
        return unscored
    in_log_odds = not numeric and _gives_chances(black_box, space.inputs(rows[:n]))

    def scores(changed: Ints, own: Floats) -> Floats:
        """Positive where the decision is ``own``, and NaN for a row that cannot exist."""
        found = np.full(len(changed), np.nan)
        exists = space.possible(changed) & (
            space.exclusions.undo(changed, space.rows[changed[:, -1]]) == changed
        ).all(1)
        if exists.any() and numeric:
            found[exists] = pool.scale.values(black_box.ask(space, changed[exists]))
        elif exists.any():
            decisions, ahead = leads(black_box, space.inputs(changed[exists]), in_log_odds)
            found[exists] = np.where(
                pool.scale.including(decisions).values(decisions) == own[exists], ahead, -ahead
            )
        return found

    centre = values if numeric else scores(rows, values)
    if not numeric and (centre < 0).any():
        return unscored
    near = np.arange(min(n, len(rows))) if numeric else np.argsort(centre, kind="stable")[:n]
    versions = _versions(limits, rows[near], rng)
    around = scores(np.concatenate(versions), np.tile(values[near], len(versions))).reshape(len(versions), -1)
    tried = np.vstack([centre[near], around])
    ceiling = SURE if in_log_odds else np.inf
    # A ceiling would itself bend a score that is smooth and steep.
    unevenness = min(_unevenness(tried), _unevenness(tried.clip(-ceiling, ceiling)))
    centre = centre.clip(-ceiling, ceiling)
    spread = float(np.nanstd(centre if numeric else np.where(values == values[0], centre, -centre)))
    spread = max(spread, LEAST_SPREAD) if in_log_odds else spread
    error = SMOOTH_ERROR * spread * min(np.sqrt(len(limits.features) / len(space.rows)), MOST_NOISE)
    return Roughness(True, in_log_odds, max(unevenness, error), unevenness > error, values, centre)


def _gives_chances(black_box: BlackBox, inputs: object) -> bool:
    if black_box.threshold is None:
        return True
    scores = black_box.scores(inputs)
    return 0 < black_box.threshold < 1 and bool(((scores >= 0) & (scores <= 1)).all())
