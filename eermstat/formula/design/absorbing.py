"""Which factors are absorbed: kept as one code for each row, with no column for each level.

That is only a faster route to the answers that their dummies would give.
"""

import math
from collections.abc import Sequence

from eermstat.errors import DataError
from eermstat.formula.design.fixed_effects import FactorTerm, Term
from eermstat.formula.evaluate.catalogue import Catalogue
from eermstat.formula.evaluate.variables import Variable

MAX_ABSORBED_LEVELS = 5_000_000
LARGE_KNOWN = 50  # a known factor of more levels is absorbed
BESIDE_LARGE = 10  # and then so is any other of more than this, whose columns would be dense
LARGE_SIGNAL = 200  # fewer levels are as quick as columns
TIMES_FEATURES = 5  # a signal's factor must outnumber the features by this, since absorbing makes them dense


def level_limits(catalogue: Catalogue, absorb: str | None) -> dict[int, int]:
    """The most levels that each variable may have which is absorbed if it proves to be a large factor.

    ``absorb`` says where the loss lets factors be absorbed: "all", "signals" or None.
    """
    known = catalogue.only_known() if _takes_known(catalogue, absorb) else []
    terms = [*known, *_signal_candidates(catalogue, absorb)]
    return {number: MAX_ABSORBED_LEVELS for term in terms for number in term}


def absorbed_terms(
    catalogue: Catalogue,
    variables: Sequence[Variable],
    fixed_effects: Sequence[FactorTerm],
    absorb: str | None,
) -> list[FactorTerm]:
    """Those of the ``fixed_effects`` that are absorbed, from the largest down; and then those of the signals."""
    known = []
    if fixed_effects and _takes_known(catalogue, absorb) and fixed_effects[0].size > LARGE_KNOWN:
        known = [term for term in fixed_effects if term.size > BESIDE_LARGE]
    if known and known[0].size > MAX_ABSORBED_LEVELS:
        raise DataError(
            f"{known[0].name} has {known[0].size:,} combinations of levels, and the limit is {MAX_ABSORBED_LEVELS:,}. "
            "Make a column that labels the combinations that occur, and use that"
        )
    features = set(catalogue.terms(catalogue.formula.features)) - {term.factors for term in known}
    width = sum(
        math.prod(len(variables[v].levels or ()) or variables[v].width for v in term) for term in features
    )
    least = max(LARGE_SIGNAL, TIMES_FEATURES * width)
    own = [
        FactorTerm.of(term, variables, users) for term, users in _signal_candidates(catalogue, absorb).items()
    ]
    return known + [term for term in own if term.size > least and variables[term.factors[0]].coding is None]


def _takes_known(catalogue: Catalogue, absorb: str | None) -> bool:
    return absorb == "all" and not catalogue.survival


def _signal_candidates(catalogue: Catalogue, absorb: str | None) -> dict[Term, tuple[int, ...]]:
    """The signals' main effects that have no gaps, and are in no feature or interaction, each with its users."""
    formula = catalogue.formula
    signals = list(map(catalogue.terms, formula.signals)) if absorb else []
    taken = {number for term in catalogue.terms(formula.features) for number in term} | catalogue.gappy
    for terms in signals:
        has_intercept = () in terms
        taken.update(number for term in terms if len(term) > 1 or not has_intercept for number in term)
    found: dict[Term, tuple[int, ...]] = {}
    for user, terms in enumerate(signals):
        for term in terms:
            if term and taken.isdisjoint(term):
                found[term] = (*found.get(term, ()), user)
    return found
