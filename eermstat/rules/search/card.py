"""The search for the rules of a card.

Rules are added one at a time, and each may later be swapped, narrowed or dropped. A card is scored by the logarithm of
its model's loss, plus prices that settle near ties alike on any sample: for a threshold that is less round, and for
a rule of several conditions.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from eermstat.rules.blackbox.bitsets import unpack
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.language.cells import Floats, Mask
from eermstat.rules.language.clause import tidy
from eermstat.rules.language.conditions import Condition
from eermstat.rules.language.outcomes import Points
from eermstat.rules.rule import Rule
from eermstat.rules.search.additive_model import AdditiveModel, CardTarget
from eermstat.rules.search.brief import Brief, Selection
from eermstat.rules.search.card_criterion import CardCriterion, card_criterion
from eermstat.rules.search.card_moves import Statistics, best_places, score_statistics
from eermstat.rules.search.prices import PriceList
from eermstat.rules.search.tailoring import moved_threshold

# Prices are shares of the loss. They were set on the data of `benchmarks.rules_summaries tuning`.
HALVING_PRICE = 0.003  # for each halving of the rows that it takes to come to a threshold
TAILORED_HALVINGS = 16  # what a threshold counts as that was cut for one rule
JOINT_PRICE = 0.01  # for each condition of a rule past its first
SWAP_GAIN = 0.001  # the least for which one rule gives way to another
FLOOR = 1e-3  # of the constant's loss: less is as good as none
EXACT = 0.002  # of the constant's loss
MOST_JOINED = 3  # conditions in one rule
SAMPLE = 12_000  # the rows on which changes are screened
TRIED = 3  # the changes of each kind that are then fitted on all rows
QUICK_ROWS = 12_000  # for the card that a list is set beside
ROUNDS = 3  # of growing the card and moving its thresholds

Premise = tuple[Condition, ...]


class Draft(NamedTuple):
    """The premises of a card, and their fitted model."""

    premises: Sequence[Premise]
    model: AdditiveModel

    @property
    def size(self) -> int:
        return sum(condition.size for premise in self.premises for condition in premise)


@dataclass(frozen=True)
class CardGrower:
    """Grows a card on a pool, from the conditions in ``halvings``, to at most ``max_size`` conditions in all."""

    pool: Pool
    target: CardTarget
    halvings: dict[Condition, int]
    opposites: dict[Condition, Condition]
    observations: int
    max_size: int
    max_rules: int

    @classmethod
    def of(
        cls, criterion: CardCriterion, prices: PriceList, conditions: Sequence[Condition], max_rules: int
    ) -> Self:
        halvings = {condition: prices.halvings[condition] for condition in conditions}
        opposites = {
            condition: other for condition in halvings if (other := prices.opposite(condition)) in halvings
        }
        pool = criterion.pool
        return cls(
            pool, criterion.target(pool), halvings, opposites, criterion.n, criterion.max_size, max_rules
        )

    @cached_property
    def conditions(self) -> list[Condition]:
        """One of each pair of opposites."""
        kept: dict[Condition, None] = {}
        for condition in self.halvings:
            if self.opposites.get(condition) not in kept:
                kept[condition] = None
        return list(kept)

    @cached_property
    def _met(self) -> np.ndarray:
        bits = np.array([self.pool.bits(condition) for condition in self.conditions])
        return unpack(bits, min(SAMPLE, len(self.pool))).astype(np.float32)

    @cached_property
    def _sizes(self) -> Floats:
        return np.array([condition.size for condition in self.conditions], float)

    @cached_property
    def _prices(self) -> Floats:
        return np.array([self._price((condition,)) for condition in self.conditions])

    @cached_property
    def empty(self) -> Draft:
        return Draft([], AdditiveModel.of(self.target))

    def _price(self, premise: Premise) -> float:
        halvings = sum(self.halvings.get(condition, TAILORED_HALVINGS) for condition in premise)
        return HALVING_PRICE * halvings + JOINT_PRICE * (len(premise) - 1)

    def _loss(self, draft: Draft) -> float:
        return draft.model.loss + FLOOR * self.empty.model.loss + 1e-12

    def _cost(self, draft: Draft) -> float:
        return np.log(self._loss(draft)) + sum(map(self._price, draft.premises))

    def _pays(self, larger: Draft, smaller: Draft, least: int = 0) -> bool:
        """Whether BIC prefers the larger card, which is charged for at ``least`` so many conditions more."""
        gain = self._loss(smaller) - self._loss(larger)
        deviance = 2 * gain if self.target.logistic else gain / self._loss(smaller)
        return self.observations * deviance > np.log(self.observations) * max(
            larger.size - smaller.size, least
        )

    def _covered(self, premise: Premise) -> Mask:
        return unpack(self.pool.cover(premise), len(self.pool))

    def _with(self, draft: Draft, premise: Sequence[Condition]) -> Draft:
        premise = tidy(sorted(premise, key=lambda condition: condition.columns))
        return Draft([*draft.premises, premise], draft.model.with_rule(self._covered(premise)).fitted())

    def without(self, draft: Draft, place: int) -> Draft:
        premises = [*draft.premises[:place], *draft.premises[place + 1 :]]
        return Draft(premises, draft.model.without_rule(place).fitted())

    def _sides(self, condition: Condition) -> list[Condition]:
        return [condition, *([self.opposites[condition]] if condition in self.opposites else [])]

    def _larger(self, draft: Draft, statistics: Statistics) -> Iterator[Draft]:
        """The most promising cards with a new rule, or with a rule narrowed."""
        loss = self._loss(draft)
        barred = np.where(self._sizes > self.max_size - draft.size, np.inf, 0)
        added = (statistics.added / loss - self._prices) / self._sizes - barred
        for (i,) in best_places(added, TRIED):
            yield self._with(draft, [self.conditions[i]])
        gains = np.array([statistics.inside, statistics.outside])
        for place, premise in enumerate(draft.premises):
            if len(premise) >= MOST_JOINED:
                gains[0, place] = -np.inf
            if len(premise) > 1 or premise[0] not in self.opposites:
                gains[1, place] = -np.inf
        joined = (gains / loss - self._prices - JOINT_PRICE) / self._sizes - barred
        for outside, place, i in best_places(joined, 1):
            if joined[outside, place, i] < added.max() / 2:
                break
            parent = [self.opposites[draft.premises[place][0]]] if outside else draft.premises[place]
            for side in self._sides(self.conditions[i]):
                both = self._with(draft, [*parent, side])
                yield both
                yield self.without(both, place)

    def _swaps(self, draft: Draft, statistics: Statistics) -> Iterator[Draft]:
        """The most promising cards with one condition in place of a rule."""
        prices = np.array([self._price(premise) for premise in draft.premises])[:, None]
        sizes = np.array([sum(c.size for c in premise) for premise in draft.premises])[:, None]
        merits = statistics.swapped / self._loss(draft) + prices - self._prices
        merits[(self._sizes > sizes) | (merits < -SWAP_GAIN)] = -np.inf
        present = {
            side for premise in draft.premises if len(premise) == 1 for side in self._sides(premise[0])
        }
        merits[:, [condition in present for condition in self.conditions]] = -np.inf
        for place, i in best_places(merits, TRIED):
            yield self.without(self._with(draft, [self.conditions[i]]), place)

    def _pruned(self, draft: Draft) -> Draft:
        """The card without rules that others have made needless."""
        while draft.premises:
            fewer = self.without(draft, int(draft.model.wald().argmin()))
            if self._pays(draft, fewer):
                break
            draft = fewer
        return draft

    def _plainer(self, draft: Draft, place: int) -> Iterator[Draft]:
        """The card with a rule of several conditions cut into a rule for each, or with one of them left out."""
        premise = draft.premises[place]
        split = draft
        for condition in premise:
            if not any((side,) in draft.premises for side in self._sides(condition)):
                split = self._with(split, [condition])
        yield self.without(split, place)
        for at in range(len(premise)):
            yield self.without(self._with(draft, premise[:at] + premise[at + 1 :]), place)

    def _shortened(self, draft: Draft) -> Draft:
        """The card in which conditions are joined only where that pays."""
        for place, premise in enumerate(draft.premises):
            for plainer in self._plainer(draft, place) if len(premise) > 1 else ():
                if len(plainer.premises) <= self.max_rules and not self._pays(draft, plainer, least=1):
                    return self._shortened(plainer)
        return draft

    def grown(self, draft: Draft) -> Draft:
        """Swap a rule where that helps, and else make the addition that gains most for its size, while one pays."""
        if not self.conditions or not len(self.target.means):
            return draft
        for _ in range(5 * self.max_size):
            statistics = score_statistics(draft.model, self._met)
            cost = self._cost(draft)
            swapped = min(self._swaps(draft, statistics), key=self._cost, default=draft)
            if self._cost(swapped) < cost - SWAP_GAIN:
                draft = swapped
                continue
            options = [
                ((cost - self._cost(larger)) / max(larger.size - draft.size, 1), larger)
                for larger in self._larger(draft, statistics)
                if larger.size <= self.max_size
                and len(larger.premises) <= self.max_rules
                and self._pays(larger, draft)
            ]
            if not options:
                break
            draft = self._pruned(max(options, key=lambda option: option[0])[1])
        return draft

    def _tailored(self, draft: Draft) -> Draft:
        """The card with each threshold moved to the roundest of its best values, where that is worth its price."""
        for premise in list(draft.premises):
            for at in range(len(premise)):
                if at >= len(premise):  # two of its bounds have become one
                    break
                place = draft.premises.index(premise)
                bound = premise[at]
                rest = premise[:at] + premise[at + 1 :]
                slack = HALVING_PRICE * self._loss(draft)
                worth = draft.model.worth(place)
                for moved in moved_threshold(
                    bound, self.pool.cells, self._covered(rest), worth, lambda n, total: total, slack
                ):
                    if moved != bound:
                        trial = self.without(self._with(draft, [*rest, moved]), place)
                        if self._cost(trial) < self._cost(draft):
                            draft = trial
                            premise = trial.premises[-1]
        return draft

    def best(self) -> Draft:
        draft = self.empty
        for _ in range(ROUNDS):
            grown = self.grown(draft)
            draft = self._pruned(self._shortened(self._tailored(grown)))
            if draft.premises == grown.premises:
                break
        return draft


def _plainest(premise: Premise, points: int, prices: PriceList) -> Rule:
    """The rule, or its opposite with opposite points: the one that has no "not", or else the one that adds."""
    other = prices.opposite(premise[0]) if len(premise) == 1 else None
    if other is not None and (other.negated, points > 0) < (premise[0].negated, points < 0):
        return Rule((other,), Points(-points))
    return Rule(premise, Points(points))


def card_rules(draft: Draft, criterion: CardCriterion, prices: PriceList) -> list[Rule]:
    """The draft with whole points. Rules on one column stand together, and the column of most points is first."""
    if not draft.premises:
        return []
    points = criterion.whole_points(draft.model).tolist()
    columns = [
        tuple(name for condition in premise for name in condition.columns) for premise in draft.premises
    ]
    totals = {own: sum(abs(p) for p, other in zip(points, columns) if other == own) for own in columns}
    order = sorted(range(len(points)), key=lambda i: (-totals[columns[i]], columns[i], -abs(points[i])))
    return [_plainest(draft.premises[i], points[i], prices) for i in order]


def _criterion(brief: Brief, pool: Pool) -> CardCriterion:
    return card_criterion(
        pool, min(brief.observations, len(pool)), brief.max_size, 0, brief.weights(brief.pool)
    )


def quick_card(brief: Brief) -> tuple[CardCriterion, list[Rule]]:
    """The rules of a card from a part of the pool, with round thresholds alone, and what scored them."""
    prices = PriceList(brief.pool)
    part = brief.pool.take(np.arange(min(len(brief.pool), QUICK_ROWS)))
    criterion = _criterion(brief, part)
    grower = CardGrower.of(criterion, prices, prices.cheapest, brief.max_rules)
    return criterion, card_rules(grower.grown(grower.empty), criterion, prices)


def search_card(brief: Brief) -> Selection:
    """The card of each number of rules, by leaving out the weakest again and again, and the best of them by BIC."""
    criterion = _criterion(brief, brief.pool)
    prices = PriceList(brief.pool)
    grower = CardGrower.of(criterion, prices, prices.cheapest, brief.max_rules)
    draft = grower.best()
    # A score that is itself a card shows even the rules that turn few decisions.
    is_exact = brief.pool.margins is not None and draft.model.loss < EXACT * grower.empty.model.loss
    tailored = {c: 0 for premise in draft.premises for c in premise if c not in grower.halvings}
    by_size: dict[int, list[Rule]] = {0: []}
    while draft.premises:
        by_size[len(draft.premises)] = card_rules(draft, criterion, prices)
        draft = grower.without(draft, int(draft.model.wald().argmin()))

    def rerun(part: Pool) -> list[Rule]:
        again = replace(
            grower,
            pool=part,
            target=criterion.target(part),
            halvings=grower.halvings | tailored,
            observations=brief.observations_in(part),
        )
        found = again.grown(again.empty)
        return [
            Rule(premise, Points(np.sign(c))) for premise, c in zip(found.premises, found.model.coefficients)
        ]

    best = by_size[max(by_size)] if is_exact else min(by_size.values(), key=criterion.bic)
    return Selection(criterion, best, by_size, rerun)
