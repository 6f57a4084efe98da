"""The distinct variables of a formula, and the part that each plays."""

import math
import re
from collections.abc import Hashable
from typing import Any

from eermstat.formula.design.layout import check_width
from eermstat.formula.evaluate.binding import Binder
from eermstat.formula.evaluate.expressions import least_width
from eermstat.formula.parse.formula import Formula
from eermstat.formula.parse.syntax import SyntaxNode
from eermstat.formula.parse.terms import Side
from eermstat.formula.table.values import Expression
from eermstat.formula.table.variables import Variable


def _spelling(node: SyntaxNode) -> str:
    """A variable's name: as the user wrote it, on one line, and with no backticks round a lone column."""
    if node.kind == "name" and not node.text.startswith("Q("):
        return node.value
    return re.sub(r"\s*\n\s*", " ", node.text)


class Catalogue:
    """``response``, ``offset`` and the factors of ``weights`` are places in ``variables``."""

    def __init__(self, formula: Formula, binder: Binder, weights: Hashable | None) -> None:
        self.variables: list[Variable] = []
        self._numbers: dict[Any, int] = {}
        self._binder = binder
        node = formula.response
        self.trials = node.kind == "call" and node.value == "cbind"
        self.weights: tuple[int, ...] = ()
        if self.trials:
            if len(node.parts) != 2:
                raise node.error("a binomial response is written cbind(successes, failures)")
            counts = tuple(map(binder.variable, node.parts))
            self.response = self._add(_spelling(node), ("call", "success share", counts, {}))
            self.weights += (self._add(_spelling(node), ("call", "trial count", counts, {})),)
        else:
            self.response = self._number(node.key(), node)
        for side in (formula.features, *formula.signals):
            for key in (key for term in side.terms for key in term):
                self._number(key, side.variables[key])
            for key, node in side.variables.items():
                if key not in self._numbers and node.kind == "name":
                    binder.variable(node)  # a misspelt name after a minus would leave the real column in
            widths = [least_width(variable.expression) for variable in self.variables]
            check_width(sum(math.prod(widths[v] for v in term) for term in self.terms(side)), "these terms")
        self.offset = self._offset(formula.features.offsets)
        if weights is not None:
            self.weights += (self._add(str(weights), ("column", str(weights))),)

    def terms(self, side: Side) -> list[tuple[int, ...]]:
        terms = [tuple(self._numbers[key] for key in term) for term in side.terms]
        return [(), *terms] if side.intercept else terms

    def _add(self, name: str, expression: Expression) -> int:
        self.variables.append(Variable(name, expression))
        return len(self.variables) - 1

    def _number(self, key: Any, node: SyntaxNode) -> int:
        if key not in self._numbers:
            self._numbers[key] = self._add(_spelling(node), self._binder.variable(node))
        return self._numbers[key]

    def _offset(self, nodes: list[SyntaxNode]) -> int | None:
        if not nodes:
            return None
        if len(nodes) == 1 and nodes[0].parts[0].key() in self._numbers:
            return self._numbers[nodes[0].parts[0].key()]
        parts = tuple(self._binder.variable(node.parts[0]) for node in nodes)
        return self._add(" + ".join(map(_spelling, nodes)), ("chain", ("+",) * (len(parts) - 1), parts))
