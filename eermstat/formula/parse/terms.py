"""R's term algebra: what ``+ - * / : ^ %in% .`` and the bars make of a formula's variables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from eermstat.formula.limits import MAX_ORDER, MAX_TERMS
from eermstat.formula.parse.syntax import SyntaxNode, name_node

Term = tuple[Any, ...]  # the keys of its variables, in the order written
Terms = dict[frozenset[Any], Term]

_MAX_PRODUCTS = 30 * MAX_TERMS


def split(tree: SyntaxNode) -> tuple[SyntaxNode, SyntaxNode, list[SyntaxNode]]:
    """The response, the features and the signals of a formula."""
    if not _is_chain(tree, "~"):
        raise tree.error("a formula has a response, a ~, features, a | and a signal, as in y ~ x1 + x2 | u")
    if len(tree.parts) > 2:
        raise tree.parts[2].error("a formula has only one ~")
    response, right = tree.parts
    features, *signals = right.parts if _is_chain(right, "|") else [right]
    return response, features, signals


def _is_chain(node: SyntaxNode, symbol: str) -> bool:
    return node.kind == "chain" and node.value[0] == symbol


def is_offset(node: SyntaxNode) -> bool:
    return node.kind == "call" and node.value == "offset"


def offsets_in(node: SyntaxNode) -> list[SyntaxNode]:
    """The calls of ``offset`` on one side of a formula."""
    if node.kind == "call":
        return [node] if is_offset(node) else []
    return [offset for part in node.parts for offset in offsets_in(part)]


@dataclass
class Side:
    """The features, or one signal, expanded into terms.

    ``variables`` has every variable that is written, even if it is then taken away.
    """

    node: SyntaxNode
    dot: Sequence[str]
    intercept: bool = True
    has_dot: bool = False
    variables: dict[Any, SyntaxNode] = field(default_factory=dict)
    terms: list[Term] = field(default_factory=list)
    offsets: list[SyntaxNode] = field(default_factory=list)

    def __post_init__(self) -> None:
        expanded = self._expand(self.node, True)
        offsets = {key: node for key, node in self.variables.items() if is_offset(node)}
        # As in R, (x + offset(t)) * g keeps the offset and makes no interaction of it.
        self.terms = [term for term in expanded.values() if offsets.keys().isdisjoint(term)]
        for key, node in offsets.items():
            alone = frozenset([key]) in expanded
            if len(node.parts) != 1 or not alone and any(key in term for term in expanded):
                raise node.error("an offset is one expression, added as a term: + offset(log(time))")
            self.offsets += [node] if alone else []

    def spelled_out(self) -> str:
        """The side as a plain sum of its terms."""
        terms = [":".join(self.variables[key].text for key in term) for term in self.terms]
        terms += [offset.text for offset in self.offsets]
        return " + ".join(terms if self.intercept else ["0", *terms]) or "1"

    def _expand(self, node: SyntaxNode, adding: bool) -> Terms:
        if node.kind in ("name", "call"):
            return self._variables([node], node)
        if node.kind == "dot":
            self.has_dot = True
            return self._variables(map(name_node, self.dot), node)
        if node.kind == "literal":
            if node.value not in (0, 1):
                raise node.error(_literal_advice(node))
            self.intercept = bool(node.value) == adding
            return {}
        if node.kind == "group":
            return self._expand(node.parts[0], adding)
        if node.kind == "prefix" and node.value != "!":
            terms = self._expand(node.parts[0], adding == (node.value == "+"))
            return terms if node.value == "+" else {}
        if _is_chain(node, "^"):
            return self._power(node, adding)
        if _is_chain(node, "|"):
            raise node.error(
                "random effects such as (1 | g) are not supported. Write factor(g) for fixed effects, pass "
                'groups="g" for clustered errors, or write I(a | b) for a logical or'
            )
        if node.kind == "prefix" or not set(node.value) <= {"+", "-", "*", "/", ":", "%in%"}:
            raise node.error(f"to compute this from the columns, write I({node.text})")
        return self._chain(node, adding)

    def _variables(self, nodes: Iterable[SyntaxNode], place: SyntaxNode) -> Terms:
        terms: Terms = {}
        for node in nodes:
            key = node.key()
            self.variables.setdefault(key, node)
            terms[frozenset([key])] = (key,)
            _check_size(terms, place)
        return terms

    def _chain(self, node: SyntaxNode, adding: bool) -> Terms:
        if node.value[0] not in "+-" and any(part.kind == "literal" for part in node.parts):
            raise node.error(f"{node.value[0]} joins terms here; for arithmetic write I({node.text})")
        terms = self._expand(node.parts[0], adding)
        for symbol, part in zip(node.value, node.parts[1:]):
            right = self._expand(part, adding != (symbol == "-"))
            if symbol == "-":
                for key in right:
                    terms.pop(key, None)
            elif symbol == "+":
                _add(terms, right)
            elif symbol == ":":
                terms = _interact(terms, right, node)
            elif symbol == "*":
                _add(terms, right | _interact(terms, right, node))
            elif symbol == "/":
                _add(terms, _interact(_all_in_one(terms), right, node))
            else:
                terms = _interact(terms, _all_in_one(right), node)
            _check_size(terms, node)
        return terms

    def _power(self, node: SyntaxNode, adding: bool) -> Terms:
        base, exponent = self._expand(node.parts[0], adding), node.parts[1]
        if len(base) < 2 and not any(leaf.kind == "dot" for leaf in node.leaves()):
            raise node.error(f"^ makes interactions of several terms; for a power write I({node.text})")
        order = exponent.value
        if exponent.kind != "literal" or not isinstance(order, int | float) or order < 1 or order % 1:
            raise exponent.error("the order of interactions is a whole number, 1 or more")
        terms, newest = dict(base), base
        while newest and (order := order - 1):
            newest = {key: term for key, term in _interact(newest, base, node).items() if key not in terms}
            terms |= newest
            _check_size(terms, node)
        return terms


def _literal_advice(node: SyntaxNode) -> str:
    if isinstance(node.value, str):
        return f"a column's name goes in backticks, not quotes: `{node.value}`"
    return f"the only numbers that are terms are 1 and 0; if this is a column, write `{node.text}`"


def _add(terms: Terms, more: Terms) -> None:
    for key, term in more.items():
        terms.setdefault(key, term)


def _all_in_one(terms: Terms) -> Terms:
    term = tuple(dict.fromkeys(key for term in terms.values() for key in term))
    return {frozenset(term): term}


def _interact(left: Terms, right: Terms, node: SyntaxNode) -> Terms:
    if len(left) * len(right) > _MAX_PRODUCTS:
        raise _too_many(node)
    terms: Terms = {}
    for left_keys, first in left.items():
        for right_keys, second in right.items():
            if (keys := left_keys | right_keys) not in terms:
                if len(keys) > MAX_ORDER:
                    raise node.error(
                        f"this makes a term of more than {MAX_ORDER} variables, which is the limit"
                    )
                terms[keys] = first + tuple(key for key in second if key not in left_keys)
        _check_size(terms, node)
    return terms


def _check_size(terms: Terms, node: SyntaxNode) -> None:
    if len(terms) > MAX_TERMS:
        raise _too_many(node)


def _too_many(node: SyntaxNode) -> Exception:
    return node.error(f"this makes too many terms: the limit is {MAX_TERMS:,}")
