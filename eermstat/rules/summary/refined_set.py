"""Rules that vote or add up, found by a search that refits each rule to the others."""

from collections.abc import Sequence

import numpy as np

from eermstat.progress import track
from eermstat.rules.blackbox.labelling import Material
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.language.cells import Floats
from eermstat.rules.rule import Rule
from eermstat.rules.search.criterion import SumCriterion, VoteCriterion
from eermstat.rules.search.refinement import SetSearch
from eermstat.rules.summary.options import SummaryOptions
from eermstat.rules.summary.resampling import Resampled, Selection, folds_of, halves

RESAMPLES = 4
RESAMPLE_ROWS = 10_000
DEFAULTS_TRIED = 4  # the commonest outcomes; of more than FEW_CLASSES, only the first
FEW_CLASSES = 6
TRIAL = 4  # the rules with which another default must first prove itself
CLEARLY = 0.95, 4  # a rival default must come down to this share of BIC, less this many conditions' price


def _with_best_default(pool: Pool, n: int, options: SummaryOptions, weights: Floats | None) -> SetSearch:
    """A search that has had its first pass, with the default that serves best.

    Readers expect the default to be False or 0, or else the most common outcome. Another is tried for a few
    rules, and is taken only if it does clearly better.
    """
    limit, max_size = options.max_rules, options.max_conditions
    if options.combine == "sum":
        return SetSearch(SumCriterion(pool, n, max_size), []).widened(limit)
    defaults = pool.common[: DEFAULTS_TRIED if len(pool.common) <= FEW_CLASSES else 1].tolist()
    if pool.scale.outcomes == [False, True]:
        defaults.sort()
    best, *rivals = (
        SetSearch(VoteCriterion(pool, n, max_size, default, weights), []) for default in defaults
    )
    trial, (share, conditions) = min(TRIAL, limit), CLEARLY
    early, final = (
        best.widened(limit).lowest(trial)[0],
        share * best.lowest(limit)[0] - conditions * np.log(n),
    )
    for rival in rivals:
        if rival.widened(trial).lowest(trial)[0] < early and rival.widened(limit).lowest(limit)[0] < final:
            best, final = rival, rival.lowest(limit)[0]
    return best


def refined_set(
    material: Material,
    options: SummaryOptions,
    offered: Sequence[Rule],
    rng: np.random.Generator,
    progress: bool,
) -> Selection:
    """The best rules by BIC. New ones also start from those of the resamples, and from the ``offered``."""
    pool, limit, weights = material.pool, options.max_rules, options.weights(material.pool)
    first = _with_best_default(pool, material.observations, options, weights)
    folds = folds_of(len(pool), material.people, rng)
    found: list[list[Rule]] = []
    for half in track(halves(RESAMPLES, rng), "resamples", progress):
        part = pool.take(rng.permutation(np.flatnonzero(np.isin(folds, half)))[:RESAMPLE_ROWS])
        n = max(min(material.observations, len(part)), 2)
        if not len(part):
            found.append([])
            continue
        criterion = (
            VoteCriterion(part, n, options.max_conditions, first.criterion.default, weights)
            if isinstance(first.criterion, VoteCriterion)
            else SumCriterion(part, n, options.max_conditions)
        )
        quick = SetSearch(criterion, []).widened(limit)
        found.append(quick.settle(quick.lowest(limit)[1], rounds=2))
    resampled = Resampled(pool, pool.real(), found)

    search = SetSearch(first.criterion, [*resampled.merges.rules, *offered])
    search.best |= first.best
    for begin in track([search.lowest(limit)[1], []], "refining", progress):
        search.narrow(search.widen(begin, limit + 2))
    best = search.rounded(search.pruned(search.settle(search.lowest(limit)[1], rounds=5)))
    by_size = {size: rules for size, (_, rules) in search.best.items()} | {len(best): best}
    return Selection(search.criterion, best, by_size, resampled)
