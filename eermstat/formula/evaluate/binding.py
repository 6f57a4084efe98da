"""From a variable's syntax to its expression: names are looked up, and transforms learn from the data."""

import inspect
import math
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from functools import cache, partial
from itertools import repeat
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from patsy import contrasts

from eermstat.formula.evaluate.expressions import columns_of, evaluate
from eermstat.formula.evaluate.scope import ABSENT, Scope
from eermstat.formula.evaluate.user_functions import check_row_wise
from eermstat.formula.library.vocabulary import LEARNERS, ROW_WISE, SUMMARIES, SYNONYMS
from eermstat.formula.parse.syntax import SyntaxNode, name_node
from eermstat.formula.table.partitions import Partition, Partitions
from eermstat.formula.table.training import TrainingValues
from eermstat.formula.table.values import Expression, constant
from eermstat.inputs.frames import Header
from eermstat.inputs.screening import blame
from eermstat.inputs.values import Factor

_OURS = ROW_WISE | SUMMARIES | LEARNERS
_TAKE_LISTS = {"C", "quantile", *LEARNERS}
_CONSTANTS = {"T": True, "F": False, "pi": math.pi}
_CONTRASTS: dict[str, dict[str, Any]] = {
    **{name: {"contrast": name} for name in ("Treatment", "Sum", "Helmert", "Poly", "Diff")},
    **{name: {"contrast": name.title()} for name in ("treatment", "sum", "helmert", "poly")},
    "SAS": {"contrast": "Treatment", "base": 0},
}

Arguments = tuple[list[SyntaxNode], dict[str, SyntaxNode]]


class Binder:
    """A bare name is a column, or else a scalar of the caller's. A call is ours, or else the caller's."""

    def __init__(self, header: Header, scope: Scope, sources: Callable[[Iterable[str]], Partitions]) -> None:
        self._header, self._scope, self._sources = header, scope, sources

    def variable(self, node: SyntaxNode) -> Expression:
        """The expression for something that must have a value in each row."""
        expression = self._bind(node)
        if expression[0] == "constant":
            raise self._not_a_column(node)
        return expression

    def _not_a_column(self, node: SyntaxNode) -> Exception:
        for leaf in node.leaves():
            if leaf.kind == "name" and leaf.value not in self._header.labels:
                return leaf.error(self._header.lacks(leaf.value))
        return node.error(
            "this is the same for all rows, where something with a value for each row is needed"
        )

    def _bind(self, node: SyntaxNode, lists: bool = False) -> Expression:
        """With ``lists`` the node is a setting, such as knots, for which the caller's list will do."""
        if node.kind == "name":
            return self._name(node, lists)
        if node.kind == "literal":
            return ("constant", node.value)
        if node.kind == "group":
            return self._bind(node.parts[0], lists)
        if node.kind == "dot" or node.kind == "chain" and "~" in node.value:
            raise node.error("a dot and a ~ have no meaning inside a function")
        if node.kind == "chain":
            tables = [False, *(symbol == "%in%" for symbol in node.value)]
            operands = [self._bind(part, table) for part, table in zip(node.parts, tables)]
            return self._fold(
                node, ("chain", node.value, operands), [o for o, t in zip(operands, tables) if not t]
            )
        return self._call(node)

    def _name(self, node: SyntaxNode, lists: bool) -> Expression:
        if node.value in self._header.labels:
            self._header.label(node.value)
            return ("column", node.value)
        found = self._scope.find(node.value)
        if isinstance(found, str | int | float | np.number | np.bool_):
            return ("constant", constant(found))
        if lists and isinstance(found, list | tuple | range | np.ndarray):
            return ("constant", constant(found))
        if node.value in _CONSTANTS:
            return ("constant", _CONSTANTS[node.value])
        hidden = isinstance(found, list | np.ndarray | pd.Series)
        note = ". A formula does not see the caller's arrays: add this one to the frame" if hidden else ""
        raise node.error(self._header.lacks(node.value) + note)

    def _fold(self, node: SyntaxNode, expression: Expression, row_wise: list[Expression]) -> Expression:
        """Compute now what reads no column. ``row_wise`` are the arguments that meet columns row by row."""
        if not columns_of(expression):
            with blame(node.text):
                return ("constant", constant(evaluate(expression, None)[0]))
        if any(part[0] == "constant" and isinstance(part[1], list) for part in row_wise):
            raise node.error(
                "several constants cannot be matched with a column row by row; did you mean %in%?"
            )
        return expression

    def _call(self, node: SyntaxNode) -> Expression:
        theirs = ABSENT if node.kind == "prefix" else self._scope.find(node.value)
        if node.value in _OURS and not self._scope.defines(theirs):
            return self._ours(node, node.value, {})
        column, _, method = node.value.rpartition(".")
        is_method = column in self._header.labels and hasattr(pd.Series, method)
        if is_method and not inspect.ismodule(self._scope.find(column)):
            theirs = getattr(pd.Series, method)
            node = node._replace(parts=(name_node(column), *node.parts), keywords=(None, *node.keywords))
        if not callable(theirs):
            raise node._replace(end=node.start + len(node.text.partition("(")[0])).error(_unknown(node.value))
        for known, (name, settings) in SYNONYMS.items():
            if theirs is known:
                return self._ours(node, name, settings)
        return self._theirs(node, theirs)

    def _ours(self, node: SyntaxNode, name: str, implied: dict[str, Any]) -> Expression:
        function = _OURS[name]
        nodes, named = _match(node, function)
        lists = name in _TAKE_LISTS
        arguments = [
            self._contrast(part) if name == "C" and i == 1 else self._bind(part, lists and i > 0)
            for i, part in enumerate(nodes)
        ]
        keywords = {key: self._bind(part, lists) for key, part in named.items()}
        if lists or name in SUMMARIES:
            # Data come first, and then settings; only poly's degree may stand among several columns.
            data = len(nodes) if _parameters(function)[2] else 1
            for i, (part, bound) in enumerate(
                zip([*nodes, *named.values()], [*arguments, *keywords.values()])
            ):
                if i >= data and bound[0] != "constant":
                    raise part.error(f"this argument of {name} is a setting, and cannot be a column")
                if i < data and bound[0] == "constant" and not (i and name.startswith("poly")):
                    raise self._not_a_column(part)
        if name in ROW_WISE:
            return self._fold(node, ("call", name, arguments, keywords), [] if lists else arguments)
        rows = [bound for bound in arguments if bound[0] != "constant"]
        sources = self._sources(column for bound in rows for column in columns_of(bound))
        with blame(node.text), np.errstate(all="ignore"):
            given = [
                bound[1]
                if bound[0] == "constant"
                else TrainingValues(part.text, partial(evaluate, bound), sources)
                for part, bound in zip(nodes, arguments)
            ]
            result = function(*given, **implied | {key: bound[1] for key, bound in keywords.items()})
        if name in SUMMARIES:
            return ("constant", constant(result))
        return ("call", result[0], rows, {key: ("constant", value) for key, value in result[1].items()})

    def _theirs(self, node: SyntaxNode, function: Callable[..., Any]) -> Expression:
        bound = [(key, self._bind(part)) for key, part in zip(node.keywords, node.parts)]
        arguments = [expression for key, expression in bound if key is None]
        keywords = {key: expression for key, expression in bound if key is not None}
        if _is_numpy_ufunc(function, len(arguments)) and not keywords:
            name = ("constant", function.__name__)
            return self._fold(node, ("call", "ufunc", [name, *arguments], {}), arguments)
        try:
            expression = ("foreign", cloudpickle.dumps(function), arguments, keywords)
        except Exception as error:
            raise node.error(f"this function cannot be stored with the model: {error}") from error
        if columns := list(dict.fromkeys(columns_of(expression))):
            with blame(node.text):
                check_row_wise(partial(_value, expression), columns, self._sources(columns))
        return self._fold(node, expression, [])

    def _contrast(self, node: SyntaxNode) -> Expression:
        """The second argument of ``C``: the name of a coding, perhaps with settings, or a matrix."""
        name = node.value if node.kind in ("name", "call", "literal") else None
        coding = _CONTRASTS.get(str(name).rpartition(".")[2])
        theirs = self._scope.find(node.value) if node.kind == "name" and coding is None else None
        if type(theirs).__name__ in _CONTRASTS:
            settings = {key: constant(value) for key, value in vars(theirs).items()}
            return ("constant", {"contrast": type(theirs).__name__, **settings})
        if coding is None:
            matrix = self._bind(node, True)
            if matrix[0] != "constant" or matrix[1] is not None and np.ndim(np.array(matrix[1], object)) != 2:
                raise node.error(
                    "contrasts are Treatment, Sum, Helmert, Poly, Diff, their contr. twins or a matrix"
                )
            return ("constant", matrix[1] and {"contrast": "matrix", "matrix": matrix[1]})
        if node.kind == "call":
            template = (
                _r_contrast if str(name).startswith("contr.") else getattr(contrasts, coding["contrast"])
            )
            nodes, named = _match(node, template)
            for key, part in (dict(zip(_parameters(template)[0], nodes)) | named).items():
                if (bound := self._bind(part, True))[0] != "constant":
                    raise part.error("this setting must be a constant")
                coding = coding | ({} if key == "n" else {key: bound[1]})
        return ("constant", coding)


def _r_contrast(n: Any = None, base: Any = None) -> None:
    """The arguments of R's contr. functions."""


def _is_numpy_ufunc(function: Any, arguments: int) -> bool:
    row_wise = isinstance(function, np.ufunc) and function.signature is None and function.nout == 1
    return row_wise and function.nin == arguments and function is getattr(np, function.__name__, None)


def _value(expression: Expression, source: Partition) -> np.ndarray | Factor:
    return evaluate(expression, source)[0]


def _unknown(name: str) -> str:
    if name == "offset":
        return "an offset is added as a term of its own: + offset(log(time))"
    if name in ("lag", "lead", "diff", "cumsum", "rank", "ave", "rev", "sort", "seq_along", "length"):
        return (
            f"{name} depends on other rows, which a prediction may not have; compute the column in the frame"
        )
    near = get_close_matches(name[:100], _OURS, n=2)
    return f"there is no function {name!r}" + (f"; did you mean {' or '.join(near)}?" if near else "")


@cache
def _parameters(function: Callable[..., Any]) -> tuple[dict[str, Any], list[str], bool]:
    """The positional parameters with their defaults; all names; and whether there is a ``*more``."""
    found = inspect.signature(function).parameters.values()
    ordered = {p.name: p.default for p in found if p.kind is p.POSITIONAL_OR_KEYWORD}
    names = [*ordered, *(p.name for p in found if p.kind is p.KEYWORD_ONLY)]
    return ordered, names, any(p.kind is p.VAR_POSITIONAL for p in found)


def _match(node: SyntaxNode, function: Callable[..., Any]) -> Arguments:
    """Match arguments as R does: by name, by the start of a name, and the rest by position."""
    ordered, names, open_ended = _parameters(function)
    named: dict[str, SyntaxNode] = {}
    loose = []
    for keyword, part in zip(node.keywords or repeat(None), node.parts):
        if keyword is None:
            loose.append(part)
            continue
        word = keyword.replace(".", "_")
        fits = [word] if word in names else [name for name in names if name.startswith(word)]
        if not fits or fits[0] in named:
            raise part.error(f"{node.value} has no further argument {keyword!r}; it takes {_spelled(names)}")
        named[fits[0]] = part
    positional = []
    for name, default in ordered.items():
        if name in named or loose:
            positional.append(named.pop(name) if name in named else loose.pop(0))
        elif default is inspect.Parameter.empty:
            raise node.error(f"{node.value} needs its argument {_spelled([name])}")
        else:
            positional.append(node._replace(kind="literal", value=default, parts=()))
    if loose and not open_ended:
        advice = f"; for the larger or smaller in each row, write p{node.value}" * (
            node.value in ("min", "max")
        )
        raise loose[0].error(f"{node.value} takes {_spelled(names)}, and no more{advice}")
    return positional + loose, named


def _spelled(names: list[str]) -> str:
    return ", ".join(name.rstrip("_").replace("_", ".") for name in names) or "nothing by name"
