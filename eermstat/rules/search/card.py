"""The search for a card: grow one with joined rules and one without, choose, and give the rules whole points."""

from dataclasses import replace

import numpy as np

from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.language.conditions import Condition, Levels
from eermstat.rules.language.outcomes import Points
from eermstat.rules.rule import Rule
from eermstat.rules.search.beam import Premise
from eermstat.rules.search.brief import Brief, Selection
from eermstat.rules.search.card_criterion import CardCriterion, card_criterion
from eermstat.rules.search.card_grower import CardGrower, Draft
from eermstat.rules.search.prices import PriceList

JOINED_GAIN = 0.4  # the share of the loss by which a card with joined rules must beat one without
HALVINGS = 3  # behind the thresholds that a card is grown from: finer ones differ more between samples
RECORDS_PRICE = 0.25  # the share of each price that records alone pay, since their loss is mostly noise
EXACT = 0.002  # of the constant's loss
QUICK_ROWS = 8_000  # for the card that a list is set beside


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


def _without_sets(conditions: list[Condition]) -> list[Condition]:
    """All but the sets of levels: a rule for each level is as long, fits as well, and changes less with the sample."""
    return [condition for condition in conditions if not isinstance(condition, Levels) or condition.size == 1]


def _best_draft(brief: Brief, criterion: CardCriterion, prices: PriceList) -> tuple[CardGrower, Draft]:
    """A card, and what grew it. Joined rules are harder to read and come back less often, so they must gain much."""
    share = 1.0 if brief.has_copies else RECORDS_PRICE
    coarse = [condition for condition in prices.cheapest if prices.halvings[condition] <= HALVINGS]
    plain = replace(
        CardGrower.of(criterion, prices, _without_sets(coarse), brief.max_rules), price_share=share
    )
    joiner = replace(
        CardGrower.of(criterion, prices, coarse, brief.max_rules), price_share=share, joining=True
    )
    draft = plain.best()
    joined = joiner.best()
    # The loss of records is mostly noise, of which no share can be saved.
    is_better = joiner.clearly_beats(joined, draft, JOINED_GAIN if brief.has_copies else 0)
    return (joiner, joined) if is_better else (plain, draft)


def _on_large_pool(brief: Brief, grower: CardGrower, draft: Draft) -> Draft:
    """The card grown again with further copies, which leave less to chance, and then fitted to the first pool."""
    large = brief.large()
    if len(large) == len(brief.pool):
        return draft
    criterion = _criterion(replace(brief, pool=large), large)
    regrown = replace(grower, pool=large, target=criterion.target(large)).best()
    return grower.draft_of(regrown.premises)


def quick_card(brief: Brief) -> tuple[CardCriterion, list[Rule]]:
    """The rules of a card from a part of the pool, with single round conditions alone, and what scored them."""
    prices = PriceList(brief.pool)
    part = brief.pool.take(np.arange(min(len(brief.pool), QUICK_ROWS)))
    criterion = _criterion(brief, part)
    grower = CardGrower.of(criterion, prices, _without_sets(prices.cheapest), brief.max_rules)
    return criterion, card_rules(replace(grower, tried=1).grown(grower.empty), criterion, prices)


def search_card(brief: Brief) -> Selection:
    """The card of each number of rules, by leaving out the weakest again and again, and the best of them by BIC."""
    criterion = _criterion(brief, brief.pool)
    prices = PriceList(brief.pool)
    grower, draft = _best_draft(brief, criterion, prices)
    draft = _on_large_pool(brief, grower, draft)
    # A score that is itself a card shows even the rules that turn few decisions.
    is_exact = brief.pool.margins is not None and draft.model.loss < EXACT * grower.empty.model.loss
    tailored = {c: 0 for premise in draft.premises for c in premise if c not in grower.halvings}
    by_size: dict[int, list[Rule]] = {0: []}
    while draft.premises:
        by_size[len(draft.premises)] = card_rules(draft, criterion, prices)
        draft = draft.without_weakest()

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
