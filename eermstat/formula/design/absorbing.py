"""Which factors are absorbed: kept as one code for each row, with no column and no coefficient for each level."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eermstat.errors import DataError
from eermstat.formula.design.layout import Indicators
from eermstat.formula.evaluate.catalogue import Catalogue
from eermstat.formula.evaluate.variables import Variable
from eermstat.formula.limits import MAX_ABSORBED_LEVELS

LARGE_KNOWN = 50  # a known factor of more levels is absorbed
BESIDE_LARGE = 10  # and then so is any other of more than this, whose columns would be dense
LARGE_SIGNAL = 200  # fewer levels are as quick as columns
TIMES_FEATURES = 5  # a signal's factor must outnumber the features by this, since absorbing makes them dense

Term = tuple[int, ...]


class AbsorbedTerm(NamedTuple):
    """A factor, or a crossing of ``factors``. ``users`` are those whose signal has it; None if it is known."""

    name: str
    factors: Term
    shape: tuple[int, ...]
    users: tuple[int, ...] | None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def indicators(self) -> Indicators:
        return Indicators(self.factors, (), np.arange(self.size).reshape(self.shape), self.size)


def candidates(catalogue: Catalogue, absorb: str | None) -> dict[Term, tuple[int, ...] | None]:
    """The terms that are absorbed if they prove to be large factors, each with its users.

    ``absorb`` is "all", "signals" or None. In a signal that is a main effect whose variable has no other part.
    """
    formula = catalogue.formula
    known = (
        catalogue.terms(formula.known) if formula.known and absorb == "all" and not catalogue.survival else []
    )
    found: dict[Term, tuple[int, ...] | None] = dict.fromkeys(filter(None, known))
    signals = list(map(catalogue.terms, formula.signals)) if absorb else []
    taken = {number for term in catalogue.terms(formula.features) for number in term}
    taken |= {
        number for terms in signals for term in terms if len(term) > 1 or () not in terms for number in term
    }
    for user, terms in enumerate(signals):
        for term in terms:
            if term and taken.isdisjoint(term):
                found[term] = (*(found.get(term) or ()), user)
    return found


def absorbed_terms(
    catalogue: Catalogue, variables: Sequence[Variable], absorb: str | None
) -> list[AbsorbedTerm]:
    """The known ones come first, from the largest down."""
    terms = [
        AbsorbedTerm(":".join(variables[v].name for v in term), term, shape, users)
        for term, users in candidates(catalogue, absorb).items()
        if all(shape := tuple(len(variables[v].levels or ()) for v in term))
    ]
    known = sorted((term for term in terms if term.users is None), key=lambda term: -term.size)
    known = [term for term in known if term.size > BESIDE_LARGE and known[0].size > LARGE_KNOWN]
    features = set(catalogue.terms(catalogue.formula.features)) - {term.factors for term in known}
    width = sum(
        math.prod(len(variables[v].levels or ()) or variables[v].width for v in term) for term in features
    )
    least = max(LARGE_SIGNAL, TIMES_FEATURES * width)
    own = [
        term
        for term in terms
        if term.users and term.size > least and variables[term.factors[0]].coding is None
    ]
    if known and known[0].size > MAX_ABSORBED_LEVELS:
        raise DataError(
            f"{known[0].name} has {known[0].size:,} combinations of levels, and the limit is {MAX_ABSORBED_LEVELS:,}. "
            "Make a column that labels the combinations that occur, and use that"
        )
    return known + own
