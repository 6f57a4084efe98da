"""An ordered list that comes out nearly the same on every run.

1. A pilot search on the whole pool settles the default and the price of a condition, and cuts thresholds to fit.
2. The search is repeated on halves of the pool, and the dendrogram clusters the rules that they give.
3. The list is built from the dendrogram's nodes, with a preference for those that come back.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eermstat.progress import track
from eermstat.rules.blackbox.bitsets import pack
from eermstat.rules.blackbox.labelling import Material
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.rule import Rule
from eermstat.rules.search.criterion import ListCriterion
from eermstat.rules.search.list_goal import PricedVocabulary, PriceList, coarse_conditions
from eermstat.rules.search.rule_list import ListSearch
from eermstat.rules.summary.options import SummaryOptions
from eermstat.rules.summary.resampling import Resampled, Selection, folds_of, halves

RESAMPLES = 12
CHARGE = 0.8  # for a plain condition, as a share of what BIC charges
RECORDS_CHARGE = 0.25  # on records alone, which have few rows to spare; BIC itself then stops the list
OBSERVATIONS = (
    10_000  # the most that a pool counts as: smaller gains than that detects differ from run to run
)
LEFT_OVER = 0.4  # the share of the constant's loss that a list is taken to leave, until the pilot shows it
NEARLY_EXACT = 0.1  # where it leaves less, the black box may itself be a short list, and is searched as one
RIVAL_SHARE = 0.3  # of the rows, from which a second outcome is tried as the default
CLEARLY = 0.9  # the share of the usual default's cost to which a rival must come down
BEYOND = 4  # the rules past max_rules that the frontier shows


def _defaults(pool: Pool) -> list[int]:
    """The outcomes to try as the default. Readers expect False or 0, or else the most common."""
    shares = np.bincount(pool.labels) / len(pool)
    defaults = [
        int(pool.common[0]),
        *(int(label) for label in pool.common[1:2] if shares[label] >= RIVAL_SHARE),
    ]
    return sorted(defaults) if pool.scale.outcomes == [False, True] else defaults


def _pilot(search: ListSearch, share: float, limit: int) -> tuple[ListSearch, list[Rule]]:
    """The list on the whole pool, with tailored conditions, and the search with the charge that suits it."""
    rules = search.grown(limit)
    search = replace(search, charge=share * search.criterion.charge_at(search.loss(rules)))
    return search, search.simplified(search.grown(limit)) if _is_nearly_exact(search, rules) else rules


def _is_nearly_exact(search: ListSearch, rules: list[Rule]) -> bool:
    return search.loss(rules) < NEARLY_EXACT * search.loss([])


def stable_list(
    material: Material,
    options: SummaryOptions,
    offered: Sequence[Rule],
    rng: np.random.Generator,
    progress: bool,
) -> Selection:
    """The list for the material's pool. The ``offered`` rules compete with those that the search finds."""
    halvings, large, limit = coarse_conditions(material.pool), material.large(), options.max_rules
    folds = folds_of(len(large), material.people, rng)
    order = np.lexsort([*PriceList(large, halvings).sorting_keys(), folds])
    pool, folds = large.take(order), folds[order]
    prices = PriceList(pool, halvings)
    conditions = prices.cheapest()
    vocabulary = PricedVocabulary.of(conditions, prices)

    pilots, share = [], CHARGE if material.people is None else RECORDS_CHARGE
    for default in _defaults(pool):
        criterion = ListCriterion(
            pool,
            min(material.observations, OBSERVATIONS),
            options.max_conditions,
            default,
            options.weights(large),
        )
        charge = share * criterion.charge_at(LEFT_OVER * criterion.loss([]))
        pilots.append(
            _pilot(ListSearch(criterion, prices, vocabulary, pool.everything, charge, True), share, limit)
        )
    (search, pilot), *rivals = pilots
    for rival, rules in rivals:
        clearly = 1 if _is_nearly_exact(rival, rules) else CLEARLY
        if replace(rival, charge=search.charge).cost(rules) < clearly * search.cost(pilot):
            search, pilot = rival, rules

    conditions = list(dict.fromkeys([*conditions, *(c for rule in pilot for c in rule.conditions)]))
    search = replace(search, vocabulary=PricedVocabulary.of(conditions, prices), tailoring=False)
    found, exact = [], _is_nearly_exact(search, pilot)
    for half in track(halves(RESAMPLES, rng), "resamples", progress):
        part = search.on(pack(np.isin(folds, half)))
        found.append(part.simplified(part.grown(limit)) if exact else part.grown(limit))
    resampled = Resampled(pool, material.pool.real(), found)

    nodes = [*resampled.merges.rules, *pilot, *offered]
    nodes = [rule for rule in dict.fromkeys(nodes) if 0 < rule.size <= options.max_conditions]
    steps = [([], True), *search.selections(nodes, resampled.preference(nodes), limit + BEYOND)]
    paid = [search.pruned(rules) for rules, paying in steps if paying and len(rules) <= limit]
    best = min(paid, key=search.criterion.bic)
    if exact:
        best = min(best, pilot, key=search.cost)
    by_size = {len(rules): rules for rules, _ in steps} | {len(best): best}
    return Selection(search.criterion, best, by_size, resampled)
