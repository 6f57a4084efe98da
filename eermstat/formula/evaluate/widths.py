"""How many columns a variable will make, read from its syntax, so that too many are refused before any is learned."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from eermstat.formula.evaluate.matching import match, signature
from eermstat.formula.library.vocabulary import LEARNERS
from eermstat.formula.limits import MAX_BASIS
from eermstat.formula.parse.syntax import SyntaxNode

_SPLINES = ("bs", "ns", "cr", "cc")


def least_width(node: SyntaxNode, setting: Callable[[SyntaxNode], Any]) -> int:
    """The columns of a variable at least. A factor counts as one, since its levels are not yet known.

    ``setting`` gives the value of an argument, or None if it reads a column.
    """
    inner = [least_width(part, setting) for part in node.parts]
    if node.is_call("cbind"):
        return sum(inner)
    if node.is_call("te"):
        return max(math.prod(inner) - 1, 1)
    if node.kind != "call" or node.value not in ("poly", "polym", *_SPLINES):
        return max(inner, default=1)
    loose, named = match(node, LEARNERS[node.value])
    if node.value in _SPLINES:
        named |= dict(zip(signature(LEARNERS[node.value]).defaults, loose))
        knots = setting(named["knots"])
        width = setting(named["df"]) if knots is None else np.size(knots)
    else:
        columns = sum(setting(part) is None for part in loose)
        degree = setting(named.get("degree", loose[-1])) or 1
        width = math.comb(columns + degree, columns) - 1 if isinstance(degree, int) and degree > 0 else 1
    # A setting that is out of range gets its own error when the function learns.
    return width if isinstance(width, int) and 1 <= width <= MAX_BASIS else 1
