"""The search for an ordered list: add a rule for what it gets wrong, while one pays for its conditions.

A rule stays as it was found, unless the black box is itself nearly a list. Refitting the earlier rules to the later
ones gains little, and would let the chance behind the last rules change the first ones too.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eermstat.rules.blackbox.bitsets import Bits, count
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.blackbox.vocabulary import Conjunct
from eermstat.rules.language.clause import tidy
from eermstat.rules.language.conditions import Condition
from eermstat.rules.rule import Rule
from eermstat.rules.search.beam import grow, improve
from eermstat.rules.search.brief import Brief, Selection, omissions
from eermstat.rules.search.list_criterion import ListCriterion
from eermstat.rules.search.list_goal import ListGoal, PricedVocabulary
from eermstat.rules.search.prices import PriceList
from eermstat.rules.search.tailoring import Tailor

BEAM = 10
EXACT_BEAM = 6  # an exact search needs no rivals to find a centre among
ROUGH_BEAM = 3  # for resamples
BREADTH = 0.25  # the weight of a rule's support beside its gain
RULE_SHARE = 0.0017  # of the rows: the price of a rule itself, since rules that mend less seldom come back
RULE_PRICES = (5.0, 14.0)  # the least and the most that this may be, in plain conditions
OUTCOMES_TRIED = 3  # at each step: those with the most errors
SLACK = 3.0  # the conditions' worth that a rounder threshold may lose, or else half a real row's
CHARGE = 0.8  # for a plain condition, as a share of what BIC charges
RECORDS_CHARGE = 0.25  # on records alone, which have few rows to spare; BIC itself then stops the list
OBSERVATIONS = 10_000  # the most that a pool counts as: smaller gains than that detects differ between runs
LEFT_OVER = 0.4  # the share of the constant's loss that a list is taken to leave
NEARLY_EXACT = 0.1  # where it leaves less, the black box may itself be a short list, and is searched as one
EXACT_LEFT_OVER = 0.01  # what such a list is taken to leave
RIVAL_SHARE = 0.3  # of the rows, from which a second outcome is tried as the default
CLEARLY = 0.9  # the share of the usual default's cost to which a rival must come down
BEYOND = 4  # the rules that the frontier shows past those that pay


@dataclass(frozen=True)
class ListSearch:
    """A search on the criterion's pool, in which a plain condition must mend ``charge`` of the loss.

    With ``tailoring``, conditions are also cut to fit each rule. An ``exact`` search takes the rule that mends
    most, and any other a wide and central one.
    """

    criterion: ListCriterion
    prices: PriceList
    vocabulary: PricedVocabulary
    charge: float
    offered: Sequence[Rule] = ()
    tailoring: bool = True
    exact: bool = False
    slack: float = SLACK
    beam: int = BEAM

    @cached_property
    def _rule_price(self) -> float:
        least, most = RULE_PRICES
        return (
            least
            if self.exact
            else min(max(RULE_SHARE * len(self.criterion.pool) / self.charge, least), most)
        )

    def cost(self, rules: Sequence[Rule]) -> float:
        """What the search makes small: the loss, and the price of the rules."""
        price = sum(self._rule_price + self.prices.of(rule.conditions) for rule in rules)
        return self.criterion.loss(rules) + self.charge * price

    def is_nearly_exact(self, rules: Sequence[Rule]) -> bool:
        return self.criterion.loss(rules) < NEARLY_EXACT * self.criterion.loss([])

    def _goal(self, rules: Sequence[Rule], place: int, label: int) -> ListGoal | None:
        """The goal of a rule for ``label`` that goes in at ``place``, unless it has nothing to mend."""
        gains = self.criterion.gains(rules, place, label)
        worths = np.array(list(gains))
        planes = np.array(list(gains.values()))
        if not (worths > 0).any():
            return None
        mended = planes[worths > 0]
        return ListGoal(
            np.bitwise_or.reduce(planes),
            list(planes),
            lambda n, total: total,
            self.charge,
            self.criterion.max_size,
            worths=worths,
            right=self.criterion.right(label) | np.bitwise_or.reduce(mended),
            unit=float(np.average(worths[worths > 0], weights=count(mended))),
            breadth=0.0 if self.exact else BREADTH,
            prices=self.prices,
        )

    def _rule(self, conditions: Iterable[Condition], label: int) -> Rule:
        ordered = sorted(conditions, key=lambda condition: condition.columns)
        return Rule(tidy(ordered), self.criterion.pool.scale.outcomes[label])

    @cached_property
    def _offered_covers(self) -> Bits:
        return np.array([self.criterion.pool.cover(rule.conditions) for rule in self.offered])

    def _starts(self, goal: ListGoal, label: int) -> list[list[Conjunct]]:
        """A rule grown afresh, and the best of those offered for the outcome."""
        starts = [grow(self.vocabulary, goal, width=self.beam)]
        if own := [i for i, rule in enumerate(self.offered) if self.criterion.label(rule) == label]:
            best = own[int(goal.tally(self._offered_covers[own])[1].argmax())]
            starts.append(self.criterion.pool.conjuncts(self.offered[best].conditions))
        return [terms for terms in starts if terms]

    def _newcomers(self, rules: list[Rule], label: int) -> Iterator[list[Rule]]:
        """The list with a new rule for ``label``, as found for the bottom and for the top."""
        mixed = any(self.criterion.label(rule) != label for rule in rules)
        for place in (len(rules), 0) if mixed else (len(rules),):
            if (goal := self._goal(rules, place, label)) and (starts := self._starts(goal, label)):
                best = max((improve(terms, self.vocabulary, goal) for terms in starts), key=goal.value)
                found = (
                    [term.condition for term in best] if self.exact else goal.central(best, self.vocabulary)
                )
                yield self._placed(rules, self._rule(found, label))

    def _placed(self, rules: list[Rule], rule: Rule) -> list[Rule]:
        """The list with ``rule`` in its best place, and of equal places the lowest."""
        lists = ([*rules[:i], rule, *rules[i:]] for i in range(len(rules), -1, -1))
        return min(lists, key=self.criterion.loss)

    def _refitted(self, rules: list[Rule], place: int) -> list[Rule]:
        """The list with one rule edited to suit the others."""
        others = rules[:place] + rules[place + 1 :]
        label = self.criterion.label(rules[place])
        if (goal := self._goal(others, place, label)) is None:
            return rules
        pool = self.criterion.pool
        terms = pool.conjuncts(rules[place].conditions)
        tailor = Tailor(pool, goal, goal.row_worths(len(pool)), self.slack) if self.tailoring else None
        starts = [terms, *(tailor.with_sum(terms) if tailor and pool.summable else ())]
        # Other conditions would lead from the central rule back to the best one.
        vocabulary = self.vocabulary if self.exact else pool.index([])
        best = max((improve(start, vocabulary, goal, tailor=tailor) for start in starts), key=goal.value)
        rule = self._rule((term.condition for term in best), label)
        return [*others[:place], rule, *others[place:]] if rule.conditions else rules

    def longer(self, rules: list[Rule]) -> list[Rule] | None:
        """The list with the best rule that can be added, if any can.

        Exceptions, which give the default, wait until no other rule pays, since they would change those that follow.
        """
        labels = self.criterion.most_missed(rules)[:OUTCOMES_TRIED]
        default = self.criterion.default
        lists = [found for label in labels if label != default for found in self._newcomers(rules, label)]
        if default in labels and (self.exact or min([rules, *lists], key=self.cost) is rules):
            lists += self._newcomers(rules, default)
        longer = min(lists, key=self.cost, default=None)
        if longer is None or not self.tailoring:
            return longer
        return self._refitted(longer, next((i for i, rule in enumerate(longer) if rule not in rules), 0))

    def growth(self, limit: int) -> Iterator[list[Rule]]:
        """The empty list, and each longer one while its new rule pays for itself, up to ``limit`` rules."""
        rules: list[Rule] = []
        yield rules
        while len(rules) < limit and (longer := self.longer(rules)) and self.cost(longer) < self.cost(rules):
            rules = longer
            yield rules

    def pruned(self, rules: list[Rule]) -> list[Rule]:
        """The list without rules that others have made needless."""
        while (fewer := min([rules, *omissions(rules)], key=self.cost)) is not rules:
            rules = fewer
        return rules

    def grown(self, limit: int) -> list[Rule]:
        """The finished list of up to ``limit`` rules."""
        *_, longest = self.growth(limit)
        rules = self.pruned(longest)
        return self._simplified(rules) if self.exact else rules

    def _settled(self, rules: list[Rule]) -> list[Rule]:
        for place in range(len(rules)):
            rules = self._refitted(rules, place)
        return rules

    def _simplified(self, rules: list[Rule]) -> list[Rule]:
        """Refit every rule, and drop any whose work the others can take over.

        Where the black box is itself a short list, this undoes a wide early rule that later ones patched up.
        """
        rules = self._settled(rules)
        rough = replace(self, tailoring=False)
        while (fewer := min([rules, *map(rough._settled, omissions(rules))], key=self.cost)) is not rules:
            rules = self._settled(fewer)
        return rules

    def on(self, part: Pool, found: Sequence[Rule]) -> "ListSearch":
        """A rougher search on fewer rows. It cuts no conditions to fit, but has those of the rules ``found``."""
        pool = self.prices.sorted(part.rescaled(self.criterion.pool.scale))
        tailored = (condition for rule in found for condition in rule.conditions)
        conditions = list(dict.fromkeys([*self.vocabulary.conditions, *tailored]))
        return replace(
            self,
            criterion=self.criterion.on(pool),
            vocabulary=PricedVocabulary.of(pool, conditions, self.prices),
            charge=self.charge * len(pool) / len(self.criterion.pool),
            offered=(),
            tailoring=False,
            beam=ROUGH_BEAM,
        )


def _defaults(pool: Pool) -> list[int]:
    """The outcomes to try as the default. Readers expect False or 0, or else the most common."""
    shares = np.bincount(pool.labels) / len(pool)
    defaults = [
        int(pool.common[0]),
        *(int(label) for label in pool.common[1:2] if shares[label] >= RIVAL_SHARE),
    ]
    return sorted(defaults) if pool.scale.outcomes == [False, True] else defaults


def _best_list(search: ListSearch, share: float, limit: int) -> tuple[ListSearch, list[Rule]]:
    """A list, and the search that found it. One that is nearly exact is found again, for exactness and not breadth."""
    for rules in search.growth(limit):
        if search.is_nearly_exact(rules):
            charge = share * search.criterion.charge_at(EXACT_LEFT_OVER * search.criterion.loss([]))
            exact = replace(search, charge=charge, exact=True, slack=1.0, beam=EXACT_BEAM)
            return exact, exact.grown(limit)
    return search, search.pruned(rules)


def _negations(rules: Sequence[Rule]) -> int:
    return sum(condition.negated for rule in rules for condition in rule.conditions)


def _is_better(rival: ListSearch, rules: list[Rule], cost: float, negations: int) -> bool:
    """Whether a list with an unusual default beats the usual one's ``cost``, or equals it with fewer ``negations``."""
    own = rival.cost(rules)
    clearly = 1 if rival.is_nearly_exact(rules) else CLEARLY
    return own < clearly * cost or (own <= cost * (1 + 1e-9) and _negations(rules) < negations)


def _on_large_pool(brief: Brief) -> tuple[ListSearch, list[Rule]]:
    """The list with the default that serves best, and its search, moved to the first pool to free the large one."""
    prices = PriceList(brief.pool)
    large = brief.large()
    weights = brief.weights(large)
    pool = prices.sorted(large)
    del large  # the unsorted rows would double the memory
    vocabulary = PricedVocabulary.of(pool, prices.cheapest, prices)
    share = CHARGE if brief.has_copies else RECORDS_CHARGE
    offered = [rule for rule in dict.fromkeys(brief.offered) if 0 < rule.size <= brief.max_size]
    found = []
    for default in _defaults(pool):
        criterion = ListCriterion(
            pool, min(brief.observations, OBSERVATIONS), brief.max_size, default, weights
        )
        charge = share * criterion.charge_at(LEFT_OVER * criterion.loss([]))
        slack = max(SLACK, len(pool) / brief.pool.n_real / 2 / charge)
        search = ListSearch(criterion, prices, vocabulary, charge, offered, slack=slack)
        found.append(_best_list(search, share, brief.max_rules))
    (search, rules), *rivals = found
    for rival, theirs in rivals:
        priced_alike = replace(rival, charge=search.charge, exact=search.exact)
        if _is_better(priced_alike, theirs, search.cost(rules), _negations(rules)):
            search = rival
            rules = theirs
    return search.on(brief.pool, rules), rules


def search_list(brief: Brief) -> Selection:
    search, rules = _on_large_pool(brief)
    by_size = _shorter_and_longer(search, rules)
    best = min((by_size[size] for size in range(len(rules) + 1)), key=search.criterion.bic)

    def rerun(part: Pool) -> list[Rule]:
        return search.on(part, rules).grown(brief.max_rules)

    return Selection(search.criterion, best, by_size, rerun)


def _shorter_and_longer(search: ListSearch, rules: list[Rule]) -> dict[int, list[Rule]]:
    """The list less its least useful rules, and with a few more that do not pay."""
    by_size = {len(rules): rules}
    for size in reversed(range(len(rules))):
        by_size[size] = min(omissions(by_size[size + 1]), key=search.criterion.loss)
    for size in range(len(rules), len(rules) + BEYOND):
        longer = search.longer(by_size[size])
        if longer is None or search.criterion.loss(longer) >= search.criterion.loss(by_size[size]):
            break
        by_size[size + 1] = longer
    return by_size
