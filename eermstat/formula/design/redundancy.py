"""Which factors of a term need all their levels, so that the design spans the model with no redundant column.

In ``1 + a``, the intercept covers one level of ``a``; in ``0 + a`` nothing does. patsy works this out for any
terms, in a module that it does not document. This file is our only use of it.
"""

from collections.abc import Set
from typing import Any

from patsy import Term
from patsy.redundancy import pick_contrasts_for_term


def codings(term: tuple[int, ...], numeric: Set[int], covered: set[Any]) -> list[dict[int, bool]]:
    """The sets of columns that a term adds. Each says, for the factors in it, whether all levels are needed.

    ``covered`` records what earlier terms with the same ``numeric`` variables span, and is brought up to date.

    Examples
    --------
    The intercept, and then the interaction of factors 1 and 2 without their main effects:

    >>> covered = set()
    >>> codings((), set(), covered)
    [{}]
    >>> [sorted(coding.items()) for coding in codings((1, 2), set(), covered)]
    [[(2, False)], [(1, False), (2, True)]]
    """
    return pick_contrasts_for_term(Term(term), numeric, covered)
