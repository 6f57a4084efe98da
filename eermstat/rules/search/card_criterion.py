"""How well whole points follow the black box, once the totals have their best cut-offs or their best scale."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from eermstat.rules.blackbox.bitsets import unpack
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.language.card import ClassCard, NumberCard
from eermstat.rules.language.cells import Floats, Ints
from eermstat.rules.language.rounding import significant
from eermstat.rules.rule import Rule
from eermstat.rules.search.additive_model import AdditiveModel, CardTarget, weighted_counts
from eermstat.rules.search.criterion import ClassCriterion, Criterion
from eermstat.rules.search.sum_criterion import SumCriterion

MOST_POINTS = 20  # for one rule
DWARFED = 0.1  # of the largest coefficient: one that is smaller would be rounded too roughly beside it
FINEST = 4  # the most points that such a rule is tried with
POINT_PRICE = 0.002  # the share of the loss that each point more on the largest rule must save
NUDGE_GAIN = 0.004  # the share of the loss that moving one rule by a point must save
FLOOR = 1e-3  # of the constant's loss: less is as good as none
SCORE_WEIGHT = 0.25  # of the fit to the score, beside the fit to the decisions
NORMAL_QUARTILES = 1.35  # the standard deviations between them
SOFTNESS = 0.4  # the margin, in standard deviations, at which a decision counts as 73% sure


class Tally(NamedTuple):
    """Groups of rows that must get the same total: each one's pattern of rules, its value, and its weight."""

    patterns: Ints
    values: np.ndarray
    weights: Floats


class CardCriterion(Criterion):
    """Rules with whole points."""

    @abstractmethod
    def target(self, pool: Pool) -> CardTarget:
        """What the model behind the card follows, on this pool or a part of it."""

    @abstractmethod
    def tally(self, patterns: Ints) -> Tally:
        """The pool's rows in as few groups as the loss allows."""

    @abstractmethod
    def tallied_loss(self, totals: Ints, tally: Tally) -> float:
        """The least loss that any reading of the patterns' ``totals`` has."""

    def _totals(self, rules: Sequence[Rule]) -> tuple[Ints, Tally]:
        """Each total from the lowest to the highest in the pool, and the rows by their totals."""
        totals = np.zeros(len(self.pool), np.intp)
        for rule in rules:
            totals += int(rule.outcome.amount) * unpack(self.pool.cover(rule.conditions), len(self.pool))  # type: ignore[union-attr]
        return np.arange(totals.min(), totals.max() + 1), self.tally(totals - totals.min())

    def whole_points(self, model: AdditiveModel) -> Ints:
        """The model's coefficients as small whole numbers, none of them 0.

        They are rounded on the scale that does best, and then moved by single points while that clearly helps.
        """
        tally = self.tally(model.patterns)
        signs = np.where(model.coefficients < 0, -1, 1)
        shares = np.abs(model.coefficients) / max(np.abs(model.coefficients).max(), 1e-300)
        floor = FLOOR * self.tallied_loss(np.zeros(len(model.design), np.intp), tally) + 1e-12

        curvature = np.linalg.inv(model.covariance())

        def misfit(points: Ints) -> float:
            """About the model's loss with these points, at their best scale, in the place of its coefficients."""
            scale = points @ curvature @ model.coefficients / (points @ curvature @ points)
            gap = model.coefficients - scale * points
            return model.loss + float(gap @ curvature @ gap) / 2

        def cost(sizes: Ints) -> float:
            totals = (model.design @ (signs * sizes)).astype(np.intp)
            cost = np.log(self.tallied_loss(totals, tally) + floor) + POINT_PRICE * sizes.max()
            # Many sets of points give nearly the same decisions. A score tells which of them is right.
            return (
                cost
                if self.pool.margins is None
                else cost + SCORE_WEIGHT * np.log(misfit(signs * sizes) + 1e-5)
            )

        scales = np.arange(1, MOST_POINTS + 0.1, 0.5)
        if shares.min() < DWARFED:
            # A knock-out rule dwarfs the others, and is then held to the most points that a rule can have.
            scales = np.append(
                scales, np.geomspace(MOST_POINTS, FINEST / max(shares.min(), 1e-6), len(scales))
            )
        rounded = (np.rint(shares * scale).clip(1, MOST_POINTS).astype(np.intp) for scale in scales)
        sizes = min(rounded, key=cost)
        steps = np.vstack([np.eye(len(sizes), dtype=np.intp), -np.eye(len(sizes), dtype=np.intp)])
        # On few rows, a small gain is chance.
        enough = NUDGE_GAIN + 20 / self.n
        while cost(nudged := min((sizes + steps).clip(1, MOST_POINTS), key=cost)) < cost(sizes) - enough:
            sizes = nudged
        return signs * sizes // np.gcd.reduce(sizes)


class ClassCardCriterion(CardCriterion, ClassCriterion):
    """Higher totals give later classes. Each cut between two classes has the cut-off with the fewest errors."""

    def target(self, pool: Pool) -> CardTarget:
        from scipy.special import expit

        weights = self._weights[pool.labels]
        if pool.margins is None:
            return CardTarget.of_ranks(pool.labels, weights)
        # A row that is near the black box's cut-off says less about the rules than one that is far from it.
        return CardTarget.of_probabilities(expit(pool.margins / self._softness), weights)

    @cached_property
    def _softness(self) -> float:
        """Extreme scores inflate the standard deviation, and would leave ordinary rows in doubt.

        So it is also held to what the quartiles suggest, and to either outcome's median margin.
        """
        margins = self.pool.margins
        assert margins is not None
        spread = np.ptp(np.quantile(margins, [0.25, 0.75])) / NORMAL_QUARTILES
        medians = [np.median(side) for side in (margins[margins > 0], -margins[margins < 0]) if len(side)]
        return float(min([SOFTNESS, SOFTNESS * spread or np.inf, *medians]))

    def tally(self, patterns: Ints) -> Tally:
        n_classes = len(self._weights)
        weights = weighted_counts(patterns * n_classes + self.pool.labels, self._weights[self.pool.labels])
        groups = np.flatnonzero(weights)
        return Tally(groups // n_classes, groups % n_classes, weights[groups])

    def _errors_by_cutoff(self, totals: Ints, tally: Tally) -> Floats:
        """For each cut-off from the lowest total to past the highest (a row), the errors across each cut."""
        n_classes = len(self._weights)
        places = (totals - totals.min() + 1)[tally.patterns]
        table = np.bincount(
            places * n_classes + tally.values, tally.weights, (np.ptp(totals) + 2) * n_classes
        )
        up_to = table.reshape(-1, n_classes).cumsum(axis=0).cumsum(axis=1)
        wrongly_below = up_to[:, -1:] - up_to[:, :-1]
        wrongly_above = up_to[-1, :-1] - up_to[:, :-1]
        return (wrongly_below + wrongly_above).round(9)

    def tallied_loss(self, totals: Ints, tally: Tally) -> float:
        return float(self._errors_by_cutoff(totals, tally).min(axis=0).sum())

    def loss(self, rules: Sequence[Rule]) -> float:
        return self.tallied_loss(*self._totals(rules))

    def finish(self, rules: Sequence[Rule]) -> ClassCard:
        totals, tally = self._totals(rules)
        starts = np.maximum.accumulate(self._errors_by_cutoff(totals, tally).argmin(axis=0))
        outcomes = self.pool.scale.outcomes
        cutoffs = {
            int(totals[at]): outcomes[cut + 1] for cut, at in enumerate(starts) if 0 < at < len(totals)
        }
        return ClassCard(rules, outcomes[np.count_nonzero(starts == 0)], cutoffs)


class NumberCardCriterion(CardCriterion, SumCriterion):
    """The number is a straight line in the total, fitted by least squares."""

    def target(self, pool: Pool) -> CardTarget:
        return CardTarget.of_numbers(pool.values)

    def tally(self, patterns: Ints) -> Tally:
        counts = np.bincount(patterns)
        groups = np.flatnonzero(counts)
        return Tally(
            groups, np.bincount(patterns, self._y)[groups] / counts[groups], counts[groups] / len(patterns)
        )

    def _line(self, totals: Ints, tally: Tally) -> tuple[float, float, float]:
        """The mean total, the slope in standard units, and the share of the variance that the line explains."""
        mean = float(tally.weights @ totals[tally.patterns])
        centred = totals[tally.patterns] - mean
        covariance = tally.weights @ (centred * tally.values)
        slope = covariance / max(tally.weights @ centred**2, 1e-12)
        return mean, slope, slope * covariance

    def tallied_loss(self, totals: Ints, tally: Tally) -> float:
        return max(1 - self._line(totals, tally)[2], 0.0)

    def deviance(self, rules: Sequence[Rule]) -> float:
        return np.log(self.tallied_loss(*self._totals(rules)) + self.FLOOR)

    def bare(self, rule: Rule) -> Rule:
        return rule

    def finish(self, rules: Sequence[Rule]) -> NumberCard:  # type: ignore[override]
        if not rules:
            return NumberCard([], float(self._mean), 1.0)
        mean, slope, _ = self._line(*self._totals(rules))
        per_point = significant(slope * self._unit, 3)
        default = round(float(self._mean - per_point * mean), self._digits) + 0.0
        amounts = np.array([per_point * rule.outcome.amount for rule in rules])  # type: ignore[union-attr]
        return NumberCard(rules, default, per_point, self._limits(amounts, default))


def card_criterion(pool: Pool, n: int, max_size: int, default: int, weights: Floats | None) -> CardCriterion:
    kind = NumberCardCriterion if pool.scale.task.numeric else ClassCardCriterion
    return kind(pool, n, max_size, default, weights)
