"""The one search for a summary's rules. How the rules combine decides what scores them and how they are grown."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.language.cells import Floats
from eermstat.rules.search.brief import Brief, Selection
from eermstat.rules.search.card import search_card
from eermstat.rules.search.card_criterion import card_criterion
from eermstat.rules.search.criterion import Criterion
from eermstat.rules.search.list_criterion import ListCriterion
from eermstat.rules.search.refinement import search_sum, search_vote
from eermstat.rules.search.rule_list import search_list
from eermstat.rules.search.sum_criterion import SumCriterion
from eermstat.rules.search.vote_criterion import VoteCriterion

SUMS_MARGIN = 0.02  # in deviance for each observation: about 0.005 of fidelity, or 2% of the squared error


class Method(NamedTuple):
    """``criterion`` takes a pool, its observations, the largest size, the default's number and the class weights."""

    criterion: Callable[[Pool, int, int, int, Floats | None], Criterion]
    search: Callable[[Brief], Selection]


METHODS = {
    "first": Method(ListCriterion, search_list),
    "vote": Method(VoteCriterion, search_vote),
    "sum": Method(SumCriterion, search_sum),
    "points": Method(card_criterion, search_card),
}


def search_rules(combine: str, brief: Brief) -> Selection:
    """The best rules. Sums of columns are harder to read, so they must do clearly better than rules without."""
    search = METHODS[combine].search
    found = search(brief)
    if len(brief.pool.summable) < 2:
        return found
    plain = search(replace(brief, pool=brief.pool.without_sums(), large=lambda: brief.large().without_sums()))
    gain = plain.criterion.bic(plain.rules) - found.criterion.bic(found.rules)
    return found if gain > SUMS_MARGIN * found.criterion.n else plain
