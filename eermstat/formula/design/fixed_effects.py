"""Fixed effects: the factors in ``known``, whose levels have effects and no weights.

Results list them apart from the weights, whatever their size and the loss. A factor that is also written among the
features is no fixed effect, and neither is a column of True and False: those have weights like any other term.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from eermstat.formula.design.layout import Indicators, Recipe, reference_of
from eermstat.formula.evaluate.catalogue import Catalogue
from eermstat.formula.evaluate.variables import Variable
from eermstat.formula.limits import check_width

Term = tuple[int, ...]


class FactorTerm(NamedTuple):
    """A factor, or a crossing of ``factors`` whose levels are its cells in row-major order.

    Attributes
    ----------
    users : tuple or None
        Those whose signal has it; None if it is known.
    dummies : ndarray or None
        Each level's column of the design, with -1 for the reference level; None if the term has no columns.
    """

    name: str
    factors: Term
    shape: tuple[int, ...]
    users: tuple[int, ...] | None
    dummies: np.ndarray | None = None

    @classmethod
    def of(
        cls, term: Term, variables: Sequence[Variable], users: tuple[int, ...] | None = None
    ) -> "FactorTerm":
        """A term with a numeric variable has the size 0."""
        name = ":".join(variables[number].name for number in term)
        return cls(name, term, tuple(len(variables[number].levels or ()) for number in term), users)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def indicators(self) -> Indicators:
        return Indicators(self.factors, (), np.arange(self.size).reshape(self.shape), self.size)

    def recipes(self, variables: Sequence[Variable]) -> list[Recipe | None]:
        """For each level's dummy column; None for the reference level."""
        check_width(self.size, self.name)
        reference = reference_of(variables[self.factors[0]]) if len(self.factors) == 1 else 0
        cells = enumerate(product(*map(range, self.shape)))
        return [None if at == reference else tuple(sorted(zip(self.factors, cell))) for at, cell in cells]


def known_factors(catalogue: Catalogue, variables: Sequence[Variable]) -> list[FactorTerm]:
    """The known terms that have no weights, from the largest down."""

    def is_flag(term: Term) -> bool:
        return len(term) == 1 and isinstance((variables[term[0]].levels or [None])[0], bool)

    terms = [FactorTerm.of(term, variables) for term in catalogue.only_known() if not is_flag(term)]
    return sorted((term for term in terms if term.size), key=lambda term: -term.size)


def outermost(terms: Sequence[FactorTerm]) -> list[FactorTerm]:
    """Without those that are part of a crossing, as ``a`` is of ``a:b``, whose effects include theirs."""
    return [term for term in terms if not any(set(term.factors) < set(other.factors) for other in terms)]
