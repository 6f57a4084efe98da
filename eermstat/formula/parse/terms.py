"""R's term algebra: what ``+ - * / : ^ %in% .`` and the bars make of a formula's variables.

A *variable* is a column or a call, such as ``log(x)``, and a *term* is a product of variables. So ``a * log(x)``
goes in, and the terms ``a``, ``log(x)`` and ``a:log(x)`` come out.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from eermstat.formula.limits import MAX_CHARACTERS, MAX_ORDER, MAX_TERMS
from eermstat.formula.parse.syntax import SyntaxNode, name_node, parse
from eermstat.inputs.names import quote

Term = tuple[Any, ...]  # the keys of its variables, in the order written
Terms = dict[frozenset[Any], Term]  # by the set of their variables, since a:b and b:a are one term

_MAX_PRODUCTS = 30 * MAX_TERMS  # of one crossing; many products coincide, so this is well above MAX_TERMS


def split(tree: SyntaxNode) -> tuple[SyntaxNode, SyntaxNode, list[SyntaxNode]]:
    """The response, the features and the signals of a formula."""
    if not tree.is_chain("~"):
        raise tree.error("a formula has a response, a ~, features, a | and a signal, as in y ~ x1 + x2 | u")
    if len(tree.parts) > 2:
        raise tree.parts[2].error("a formula has only one ~")
    response, right = tree.parts
    features, *signals = right.parts if right.is_chain("|") else [right]
    return response, features, signals


def calls_in(node: SyntaxNode, *names: str) -> list[SyntaxNode]:
    """The calls of these functions among the variables of one side of a formula."""
    if node.kind == "call":
        return [node] if node.value in names else []
    return [call for part in node.parts for call in calls_in(part, *names)]


class Side:
    """The features, or one signal, expanded into ``terms``. ``dot`` has the columns that ``.`` stands for.

    ``variables`` has every variable that is written, even if it is then taken away.
    """

    def __init__(self, node: SyntaxNode, dot: Sequence[str] = ()) -> None:
        self.node, self._dot = node, dot
        self.intercept, self.has_dot = True, False
        self.variables: dict[Any, SyntaxNode] = {}
        self._from_dot: dict[
            frozenset[Any], list[frozenset[Any]]
        ] = {}  # so that - x takes scale(x) from scale(.)
        self.offsets: list[SyntaxNode] = []
        expanded = self._expand(node, True)
        offsets = {key: node for key, node in self.variables.items() if node.is_call("offset")}
        # As in R, (x + offset(t)) * g keeps the offset and makes no interaction of it.
        self.terms = [term for term in expanded.values() if offsets.keys().isdisjoint(term)]
        self.clusters = [node for node in self.used_variables() if node.is_call("cluster")]
        for cluster in self.clusters:
            alone = [term for term in self.terms if cluster.key() in term] == [(cluster.key(),)]
            if not alone or [part.kind for part in cluster.parts] != ["name"]:
                raise cluster.error("a cluster is one column, added as a term: + cluster(id)")
            self.terms.remove((cluster.key(),))
        for key, offset in offsets.items():
            alone = frozenset([key]) in expanded
            if len(offset.parts) != 1 or not alone and any(key in term for term in expanded):
                raise offset.error("an offset is one expression, added as a term: + offset(log(time))")
            if alone:
                self.offsets.append(offset)

    def used_variables(self) -> list[SyntaxNode]:
        """The variables that are in a term."""
        return [self.variables[key] for key in dict.fromkeys(key for term in self.terms for key in term)]

    def spelled_out(self) -> str:
        """The side as a plain sum of its terms."""
        terms = [":".join(self.variables[key].text for key in term) for term in self.terms]
        terms += [special.text for special in (*self.offsets, *self.clusters)]
        return " + ".join(terms if self.intercept else ["0", *terms]) or "1"

    def _expand(self, node: SyntaxNode, adding: bool) -> Terms:
        """The terms of a node. ``adding`` is False under a minus, where 1 takes the intercept away."""
        if node.kind == "call" and node.dots() and not node.is_call("offset"):
            return self._for_each_column(node)
        if node.kind in ("name", "call"):
            return self._variables([node], node)
        if node.kind == "dot":
            self.has_dot = True
            return self._variables(map(name_node, self._dot), node)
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
        if node.is_chain("^"):
            return self._power(node, adding)
        if node.is_chain("|"):
            raise node.error(
                "random effects such as (1 | g) are not supported. Write factor(g) for fixed effects, pass "
                'groups="g" for clustered errors, or write I(a | b) for a logical or'
            )
        if node.kind == "prefix" or not set(node.value) <= {"+", "-", "*", "/", ":", "%in%"}:
            raise node.error(f"to compute this from the columns, write I({node.text})")
        return self._chain(node, adding)

    def _for_each_column(self, call: SyntaxNode) -> Terms:
        """``scale(.)``: the same call on each column that the dot stands for."""
        self.has_dot = True
        if len(call.text) * len(self._dot) > MAX_CHARACTERS:
            raise call.error(f"for each column, this would pass the limit of {MAX_CHARACTERS:,} characters")
        calls = [parse(call.with_dots(quote(name))) for name in self._dot]
        for name, each in zip(self._dot, calls):
            self._from_dot.setdefault(frozenset([name]), []).append(frozenset([each.key()]))
        return self._variables(calls, call)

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
                calls = [call for key in right for call in self._from_dot.get(key, ())]
                for key in [*right, *calls]:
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
        """``(a + b + c)^2``: the terms, and their interactions up to that order."""
        base, exponent = self._expand(node.parts[0], adding), node.parts[1]
        if len(base) < 2 and not node.dots():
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
    """The one term that has all these variables, within which ``/`` and ``%in%`` nest."""
    term = tuple(dict.fromkeys(key for term in terms.values() for key in term))
    return {frozenset(term): term}


def _interact(left: Terms, right: Terms, node: SyntaxNode) -> Terms:
    """``left:right``: the product of each term on the left with each on the right."""
    _check_size(left, node, len(left) * len(right))
    terms: Terms = {}
    for left_keys, first in left.items():
        for right_keys, second in right.items():
            if (keys := left_keys | right_keys) not in terms:
                if len(keys) > MAX_ORDER:
                    raise node.error(f"this makes a term of more than {MAX_ORDER} variables, the limit")
                terms[keys] = first + tuple(key for key in second if key not in left_keys)
        _check_size(terms, node)
    return terms


def _check_size(terms: Terms, node: SyntaxNode, products: int = 0) -> None:
    if len(terms) > MAX_TERMS or products > _MAX_PRODUCTS:
        raise node.error(f"this makes too many terms: the limit is {MAX_TERMS:,}")
