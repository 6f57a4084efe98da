"""The search for an ordered list: rules go in one at a time, each the best that can be added anywhere.

A new rule either gives an outcome to rows that the list gets wrong, or is an exception placed above other rules.
Earlier rules are left as they are. Refitting them would gain little, and would let the chance behind the last
rules change the first ones too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from eermstat.rules.blackbox.bitsets import Bits, count
from eermstat.rules.blackbox.vocabulary import Conjunct
from eermstat.rules.language.cells import Floats
from eermstat.rules.language.clause import tidy
from eermstat.rules.rule import Rule
from eermstat.rules.search.beam import grow, improve
from eermstat.rules.search.criterion import ListCriterion
from eermstat.rules.search.list_goal import ListGoal, PricedVocabulary, PriceList
from eermstat.rules.search.tailoring import Tailor

BEAM = 6
RULE_PRICE = 5.0  # for a rule itself, beside its conditions: rules that mend little seldom come back
OUTCOMES_TRIED = 3  # at each step: those with the most errors
SLACK = 1.0  # the conditions' worth that a rounder threshold may lose


@dataclass(frozen=True)
class ListSearch:
    """A search on some ``rows`` of the criterion's pool. A plain condition must mend ``charge`` of the loss.

    With ``tailoring``, conditions are also cut to fit each rule.
    """

    criterion: ListCriterion
    prices: PriceList
    vocabulary: PricedVocabulary
    rows: Bits
    charge: float
    tailoring: bool = False

    def loss(self, rules: Sequence[Rule]) -> float:
        return self.criterion.loss(rules, self.rows)

    def price(self, rule: Rule) -> float:
        return self.charge * (RULE_PRICE + self.prices.of(rule.conditions))

    def cost(self, rules: Sequence[Rule]) -> float:
        """What the search makes small: the loss, and the price of the rules."""
        return self.loss(rules) + sum(map(self.price, rules))

    def _goal(self, rules: Sequence[Rule], place: int, label: int) -> ListGoal | None:
        """The goal of a rule for ``label`` that goes in at ``place``, unless it has nothing to mend."""
        gains = self.criterion.gains(rules, place, label, self.rows)
        if max(gains, default=0) <= 0:
            return None
        planes = list(gains.values())
        return ListGoal(
            np.bitwise_or.reduce(planes),
            planes,
            lambda n, total: total,
            self.charge,
            self.criterion.max_size,
            worths=list(gains),
            prices=self.prices,
        )

    def _improved(self, terms: list[Conjunct], goal: ListGoal, label: int, tailoring: bool) -> Rule:
        tailor = Tailor(self.criterion.pool, goal, goal.row_worths(), SLACK) if tailoring else None
        starts = [terms, *(tailor.with_sum(terms) if tailor and self.criterion.pool.summable else ())]
        best = max((improve(start, self.vocabulary, goal, tailor=tailor) for start in starts), key=goal.value)
        conditions = sorted((term.condition for term in best), key=lambda condition: condition.columns)
        return Rule(tidy(conditions), self.criterion.pool.scale.outcomes[label])

    def _newcomers(self, rules: list[Rule]) -> Iterator[list[Rule]]:
        """The list with its best new rule for each outcome, as found for the top and for the bottom."""
        for label in self.criterion.most_missed(rules, self.rows)[:OUTCOMES_TRIED]:
            mixed = any(self.criterion.label(rule) != label for rule in rules)
            for place in (len(rules), 0)[: 1 + mixed]:
                if (goal := self._goal(rules, place, label)) and (
                    terms := grow(self.vocabulary, goal, width=BEAM)
                ):
                    yield self._placed(rules, self._improved(terms, goal, label, tailoring=False))

    def _placed(self, rules: list[Rule], rule: Rule) -> list[Rule]:
        """The list with ``rule`` in its best place, and of equal places the lowest."""
        return min(([*rules[:i], rule, *rules[i:]] for i in range(len(rules), -1, -1)), key=self.loss)

    def _refitted(self, rules: list[Rule], place: int) -> list[Rule]:
        """The list with one rule edited to suit the others."""
        others, label = rules[:place] + rules[place + 1 :], self.criterion.label(rules[place])
        if (goal := self._goal(others, place, label)) is None:
            return rules
        rule = self._improved(
            self.criterion.pool.conjuncts(rules[place].conditions), goal, label, self.tailoring
        )
        return [*others[:place], rule, *others[place:]] if rule.conditions else rules

    def grown(self, limit: int) -> list[Rule]:
        """Add rules while they pay for themselves, up to ``limit``."""
        rules: list[Rule] = []
        while len(rules) < limit and (longer := min(self._newcomers(rules), key=self.cost, default=None)):
            if self.tailoring:
                longer = self._refitted(longer, next((i for i, r in enumerate(longer) if r not in rules), 0))
            if self.cost(longer) >= self.cost(rules):
                break
            rules = longer
        return self.pruned(rules)

    def pruned(self, rules: list[Rule]) -> list[Rule]:
        """The list without those rules that later ones have made needless."""
        while (fewer := min([rules, *_omissions(rules)], key=self.cost)) is not rules:
            rules = fewer
        return rules

    def _settled(self, rules: list[Rule]) -> list[Rule]:
        for place in range(len(rules)):
            rules = self._refitted(rules, place)
        return rules

    def simplified(self, rules: list[Rule]) -> list[Rule]:
        """Refit every rule, and drop any whose work the others can take over.

        Where the black box is itself a short list, this undoes a wide early rule that later ones patched up.
        """
        rules = self._settled(rules)
        rough = replace(self, tailoring=False)
        while (fewer := min([rules, *map(rough._settled, _omissions(rules))], key=self.cost)) is not rules:
            rules = self._settled(fewer)
        return rules

    def selections(
        self, offered: Sequence[Rule], preference: Floats, limit: int
    ) -> Iterator[tuple[list[Rule], bool]]:
        """Ever longer lists of the ``offered`` rules, and whether each has paid for all of its rules.

        The next rule is the one whose net gain, times its ``preference``, is the largest.
        """
        pool = self.criterion.pool
        covers = np.array([pool.cover(rule.conditions) for rule in offered])
        labels = np.array([self.criterion.label(rule) for rule in offered])
        prices = np.array([self.price(rule) for rule in offered])
        rules: list[Rule] = []
        paying = True
        while len(offered) and len(rules) < limit:
            gains = np.zeros(len(offered))
            for label in np.unique(labels):
                own = labels == label
                # Among rules for its own outcome, a rule's place makes no difference.
                places = [i for i, rule in enumerate(rules) if self.criterion.label(rule) != label]
                for goal in filter(
                    None, (self._goal(rules, place, label) for place in [*places, len(rules)])
                ):
                    gains[own] = np.maximum(gains[own], goal.tally(covers[own])[1])
            paying = paying and bool((gains > prices).any())
            merit = (gains - paying * prices) * preference
            if merit.max() <= 0:
                return
            rules = self._placed(rules, offered[int(merit.argmax())])
            yield rules, paying

    def on(self, rows: Bits) -> "ListSearch":
        """The same search on a part of its rows."""
        return replace(self, rows=rows, charge=self.charge * float(count(rows) / count(self.rows)))


def _omissions(rules: list[Rule]) -> list[list[Rule]]:
    return [rules[:i] + rules[i + 1 :] for i in range(len(rules))]
