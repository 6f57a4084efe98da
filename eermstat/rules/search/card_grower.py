"""How a card's rules are chosen, before they have whole points.

Rules are added one at a time. A card is scored by the logarithm of its model's loss, plus prices that settle near ties
alike on any sample: for a threshold that is less round, and for a rule of several conditions. A rule is swapped
only for a clear gain, since smaller gains differ from one sample to the next.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from eermstat.rules.blackbox.bitsets import count, unpack
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.language.cells import Floats, Mask
from eermstat.rules.language.clause import tidy
from eermstat.rules.language.conditions import OPPOSITE, Condition, Inequality
from eermstat.rules.search.additive_model import AdditiveModel, CardTarget
from eermstat.rules.search.beam import Premise, best_places
from eermstat.rules.search.card_criterion import CardCriterion
from eermstat.rules.search.card_moves import contrasts, score_statistics
from eermstat.rules.search.prices import PriceList
from eermstat.rules.search.tailoring import moved_threshold

# Prices and gains are shares of the loss. They were set on the data of `benchmarks.rules_summaries tuning`.
HALVING_PRICE = 0.003  # for each halving of the rows that it takes to come to a threshold
TAILORED_HALVINGS = 5  # what a threshold counts as that was cut for one rule
JOINT_PRICE = 0.015  # for each condition of a rule past its first
WIDTH_PRICE = 0.01  # times a joined rule's share of the rows, so that of equal rules the narrowest wins
CLEAR_GAIN = 0.02  # the least for which a rule gives way to another
JOINED_SWAP_GAIN = 0.005  # where rules are joined, the first ones are often poor, and so give way for less
OVERSHOOT = 3  # the conditions, and the rules, by which a card grows past its size before it is cut back
PASSES = 3  # of moving its thresholds
FLOOR = 2e-4  # of the constant's loss: less is as good as none
MOST_JOINED = 3  # conditions in one rule
SAMPLE = 12_000  # the rows on which changes are screened
JOINS = 12  # the new joined rules that are screened at each step
TRIED = 3  # the changes of each kind that are then fitted on all rows


def _size(premise: Premise) -> int:
    return sum(condition.size for condition in premise)


def _tidied(conditions: Sequence[Condition]) -> Premise:
    return tidy(sorted(conditions, key=lambda condition: condition.columns))


def _shorter(premise: Premise) -> list[Premise]:
    """A rule of several conditions, less each one in turn."""
    return [premise[:at] + premise[at + 1 :] for at in range(len(premise))] if len(premise) > 1 else []


class Draft(NamedTuple):
    """The premises of a card, and their fitted model."""

    premises: Sequence[Premise]
    model: AdditiveModel

    @property
    def size(self) -> int:
        return sum(map(_size, self.premises))

    def without(self, place: int) -> "Draft":
        premises = [*self.premises[:place], *self.premises[place + 1 :]]
        return Draft(premises, self.model.without_rule(place).fitted())

    def without_weakest(self) -> "Draft":
        return self.without(int(self.model.wald().argmin()))


@dataclass(frozen=True)
class CardGrower:
    """Grows a card on a pool, from the conditions in ``halvings``, to at most ``max_size`` conditions in all.

    With ``joining``, a rule may have several conditions. All prices are multiplied by ``price_share``. Of each
    kind of change, the ``tried`` most promising are fitted.
    """

    pool: Pool
    target: CardTarget
    halvings: dict[Condition, int]
    opposites: dict[Condition, Condition]
    observations: int
    max_size: int
    max_rules: int
    joining: bool = False
    price_share: float = 1.0
    tried: int = TRIED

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

    def _sampled(self, premises: Sequence[Premise]) -> np.ndarray:
        """Which of the rows that screen changes meet each premise."""
        bits = np.array([self.pool.cover(premise) for premise in premises], np.uint64)
        bits = bits.reshape(len(premises), len(self.pool.everything))
        return unpack(bits, min(SAMPLE, len(self.pool))).astype(np.float32)

    @cached_property
    def _singles(self) -> list[Premise]:
        return [(condition,) for condition in self.conditions]

    @cached_property
    def _met(self) -> np.ndarray:
        return self._sampled(self._singles)

    @cached_property
    def _sizes(self) -> Floats:
        return np.array([_size(single) for single in self._singles], float)

    @cached_property
    def _prices(self) -> Floats:
        return np.array([self._price(single) for single in self._singles])

    @cached_property
    def _bounds(self) -> dict[Hashable, list[Condition]]:
        """The bounds on each side of each column."""
        found: dict[Hashable, list[Condition]] = {}
        for condition in self.halvings:
            if isinstance(condition, Inequality):
                found.setdefault(condition.subject, []).append(condition)
        return found

    @cached_property
    def empty(self) -> Draft:
        return self.draft_of([])

    def _price(self, premise: Premise) -> float:
        halvings = sum(self.halvings.get(condition, TAILORED_HALVINGS) for condition in premise)
        width = count(self.pool.cover(premise)) / len(self.pool) if len(premise) > 1 else 0
        price = HALVING_PRICE * halvings + JOINT_PRICE * (len(premise) - 1) + WIDTH_PRICE * width
        return float(self.price_share * price)

    def _loss(self, draft: Draft) -> float:
        return draft.model.loss + FLOOR * self.empty.model.loss + 1e-12

    def _cost(self, draft: Draft) -> float:
        return np.log(self._loss(draft)) + sum(map(self._price, draft.premises))

    def _charge(self, draft: Draft) -> float:
        """The loss that a further condition must save, for BIC to prefer it."""
        return (
            np.log(self.observations)
            / self.observations
            * (0.5 if self.target.logistic else self._loss(draft))
        )

    def _pays(self, larger: Draft, smaller: Draft, least: int = 0) -> bool:
        """Whether BIC prefers the larger card, which is charged for at ``least`` so many conditions more."""
        gain = self._loss(smaller) - self._loss(larger)
        return gain > self._charge(smaller) * max(larger.size - smaller.size, least)

    def _covered(self, premise: Premise) -> Mask:
        return unpack(self.pool.cover(premise), len(self.pool))

    def draft_of(self, premises: Sequence[Premise]) -> Draft:
        return Draft(premises, AdditiveModel.of(self.target, map(self._covered, premises)))

    def _with(self, draft: Draft, conditions: Sequence[Condition], place: int | None = None) -> Draft:
        """The card with a new rule, and without the one at ``place`` if there is one."""
        premise = _tidied(conditions)
        larger = Draft([*draft.premises, premise], draft.model.with_rule(self._covered(premise)).fitted())
        return larger if place is None or place == len(draft.premises) else larger.without(place)

    def _sides(self, condition: Condition) -> list[Condition]:
        return [condition, *([self.opposites[condition]] if condition in self.opposites else [])]

    def _opposite(self, condition: Condition) -> Condition | None:
        """Also of a bound that was cut to fit."""
        if condition not in self.opposites and isinstance(condition, Inequality):
            return condition.but(op=OPPOSITE[condition.op])
        return self.opposites.get(condition)

    def _edits(self, premise: Premise) -> Iterator[Premise]:
        """A rule of several conditions, with one of them left out, reversed, or at another threshold."""
        for at, rest in enumerate(_shorter(premise)):
            yield rest
            for other in [*self._sides(premise[at]), *self._bounds.get(premise[at].subject, ())]:
                yield (*rest[:at], other, *rest[at:])

    def _narrowed(self, draft: Draft) -> Iterator[Premise]:
        """The most promising rules that add a condition to one of the card's rules, or to a part of one."""
        parents: list[Premise] = []
        for premise in draft.premises:
            parents += [premise, *_shorter(premise)]
            parents += [(side,) for condition in premise for side in self._sides(condition)]
        parents = [parent for parent in dict.fromkeys(parents) if len(parent) < MOST_JOINED]
        if not parents or not self.joining:
            return
        gains = contrasts(draft.model, self._sampled(parents), self._met) / self._loss(draft)
        merits = (gains - self._prices) / self._sizes
        for (i,) in best_places(merits.max(axis=1), JOINS):
            for side in self._sides(self.conditions[merits[i].argmax()]):
                yield _tidied([*parents[i], side])

    def _screened(self, draft: Draft) -> tuple[list[Premise], Floats, Floats]:
        """New rules, with about how much each would lower the card's cost, and how much it would add to its size.

        Both tables have a column for each new rule. In row j it takes the place of rule j; in the last it is added.
        """
        offered = [*(edit for own in draft.premises for edit in self._edits(own)), *self._narrowed(draft)]
        joins = [join for join in dict.fromkeys(offered) if len(join) > 1 and join not in draft.premises]
        prices = np.append(self._prices, [self._price(join) for join in joins])
        sizes = np.append(self._sizes, [_size(join) for join in joins])
        freed_prices = np.array([*map(self._price, draft.premises), 0])[:, None]
        freed_sizes = np.array([*map(_size, draft.premises), 0])[:, None]

        gains = score_statistics(draft.model, self._met, self._sampled(joins))
        growth = sizes - freed_sizes
        merits = gains / self._loss(draft) + freed_prices - prices
        merits[gains < self._charge(draft) * growth / 2] = -np.inf  # far from paying
        present = {side for own in draft.premises if len(own) == 1 for side in self._sides(own[0])}
        merits[:, np.flatnonzero([condition in present for condition in self.conditions])] = -np.inf
        return self._singles + joins, merits, growth

    def _changed(self, draft: Draft, beyond: int) -> Draft | None:
        """The card with a rule swapped if that clearly helps, or else enlarged by what gains most for its size."""
        premises, merits, growth = self._screened(draft)
        cost = self._cost(draft)
        enough = JOINED_SWAP_GAIN if self.joining else CLEAR_GAIN

        def fitted(allowed: Mask, n: int) -> list[Draft]:
            places = best_places(np.where(allowed, merits / growth.clip(1), -np.inf), n)
            return [self._with(draft, premises[i], place) for place, i in places]

        swapped = min(
            fitted((growth <= 0) & (merits > enough / 2), self.tried), key=self._cost, default=draft
        )
        if self._cost(swapped) < cost - enough and not self._pays(draft, swapped):
            return swapped
        fits = (growth > 0) & (growth <= self.max_size + beyond - draft.size)
        is_added = np.arange(len(merits))[:, None] == len(draft.premises)
        larger = fitted(fits & ~is_added, 1)
        if len(draft.premises) < self.max_rules + beyond:
            larger += fitted(fits & is_added, self.tried)
        paying = [one for one in larger if self._pays(one, draft)]
        if not paying:
            return None
        return self._pruned(
            max(paying, key=lambda one: (cost - self._cost(one)) / max(one.size - draft.size, 1))
        )

    def grown(self, draft: Draft, beyond: int = 0) -> Draft:
        """Swap and add rules while that pays, up to ``beyond`` conditions and rules past the card's size."""
        if not self.conditions or not len(self.target.means):
            return draft
        for _ in range(5 * self.max_size):
            if (changed := self._changed(draft, beyond)) is None:
                break
            draft = changed
        return draft

    def _pruned(self, draft: Draft) -> Draft:
        """The card without rules that others have made needless."""
        while draft.premises and not self._pays(draft, fewer := draft.without_weakest()):
            draft = fewer
        return draft

    def _cut_back(self, draft: Draft) -> Draft:
        """The card within its size, less the rules and conditions that do least."""
        while len(draft.premises) > self.max_rules:
            draft = min(map(draft.without, range(len(draft.premises))), key=self._cost)
        excess = draft.size - self.max_size
        if excess <= 0:
            return draft
        savings = np.minimum([_size(premise) for premise in draft.premises], excess)
        smaller = [draft.without(place) for (place,) in best_places(-draft.model.wald() / savings, TRIED)]
        for place, premise in enumerate(draft.premises):
            smaller += [self._with(draft, rest, place) for rest in _shorter(premise)]
        cost = self._cost(draft)
        best = min(smaller, key=lambda one: (self._cost(one) - cost) / min(draft.size - one.size, excess))
        return self._cut_back(self._pruned(best))

    def _plainer(self, draft: Draft, place: int) -> Iterator[Draft]:
        """The card with a rule of several conditions cut into a rule for each, or with one of them left out."""
        premise = draft.premises[place]
        split = draft
        for condition in premise:
            if not any((side,) in draft.premises for side in self._sides(condition)):
                split = self._with(split, [condition])
        yield split.without(place)
        for rest in _shorter(premise):
            yield self._with(draft, rest, place)

    def _shortened(self, draft: Draft) -> Draft:
        """The card in which conditions are joined only where that pays."""
        for place, premise in enumerate(draft.premises):
            for plainer in self._plainer(draft, place) if len(premise) > 1 else ():
                if len(plainer.premises) <= self.max_rules and not self._pays(draft, plainer, least=1):
                    return self._shortened(plainer)
        return draft

    def _unnested(self, draft: Draft) -> Draft:
        """The card with no exception that takes back most of another rule's points.

        "A: 4, and A and B: -3" is the same as "A: 1, and A and not B: 3", whose first rule can often go.
        """
        for premise in [premise for premise in draft.premises if len(premise) > 1]:
            points = dict(zip(draft.premises, draft.model.coefficients))
            for (first, *others), each in list(points.items()):
                if not others and (opposite := self._opposite(first)):
                    points[(opposite,)] = -each
            for condition, rest in zip(premise, _shorter(premise)):
                takes_back = rest in points and abs(points[rest] + points[premise]) < abs(points[rest]) / 2
                if takes_back and (other := self._opposite(condition)):
                    trial = self._with(draft, [*rest, other], draft.premises.index(premise))
                    draft = draft if self._pays(draft, trial, least=1) else trial
                    break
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
                slack = self.price_share * HALVING_PRICE * self._loss(draft)
                worth = draft.model.worth(place)
                for moved in moved_threshold(
                    bound, self.pool.cells, self._covered(rest), worth, lambda n, total: total, slack
                ):
                    if moved != bound:
                        trial = self._with(draft, [*rest, moved], place)
                        if self._cost(trial) < self._cost(draft):
                            draft = trial
                            premise = trial.premises[-1]
        return draft

    def _finished(self, draft: Draft) -> Draft:
        """The card with its thresholds moved until they settle, and without what that makes needless."""
        for _ in range(PASSES):
            before = draft
            draft = self._pruned(self._shortened(self._unnested(self._tailored(draft))))
            if draft is before:
                break
        return draft

    def best(self) -> Draft:
        """A full card has no room to try a joined rule, so one that may join grows past its size and is cut back."""
        if not self.joining:
            return self.grown(self._finished(self.grown(self.empty)))
        larger = self._finished(self.grown(self.empty, OVERSHOOT))
        return self._finished(self.grown(self._cut_back(larger)))

    def clearly_beats(self, draft: Draft, other: Draft, share: float) -> bool:
        """Whether the ``draft`` saves that ``share`` of the other's loss, and more than chance would."""
        return self._loss(draft) < (1 - share) * self._loss(other) and self._pays(draft, other, least=1)
