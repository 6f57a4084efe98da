"""From a variable's syntax to its `Expression`: names are looked up, and transforms learn from the data.

A bare name is a column, or else a scalar of the caller's. A call is a function of the library, or else one of the
caller's. Whatever reads no column is computed at once, so that the expression holds its value and not its name.
"""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from patsy import contrasts

from eermstat.formula.evaluate.expressions import Expression, builtin, constant
from eermstat.formula.evaluate.labels import check_labels
from eermstat.formula.evaluate.matching import match, signature
from eermstat.formula.evaluate.scope import ABSENT, Scope
from eermstat.formula.evaluate.user_functions import check_row_wise
from eermstat.formula.evaluate.widths import least_width
from eermstat.formula.library.vocabulary import LEARNERS, ROW_WISE, SUMMARIES, SYNONYMS
from eermstat.formula.parse.syntax import SyntaxNode, name_node
from eermstat.formula.table.partitions import Partitions
from eermstat.formula.table.training import TrainingValues
from eermstat.inputs.frames import Header
from eermstat.inputs.refusals import blame
from eermstat.inputs.times import zone_of

_LIBRARY = ROW_WISE | SUMMARIES | LEARNERS
_TAKE_SETTINGS = {"C", *SUMMARIES, *LEARNERS}  # their first argument is data, and the rest are constants
_CONSTANTS = {"T": True, "F": False, "pi": math.pi}
_CONTRASTS: dict[str, dict[str, Any]] = {
    **{name: {"contrast": name} for name in ("Treatment", "Sum", "Helmert", "Poly", "Diff")},
    **{name: {"contrast": name.title(), "from_r": True} for name in ("treatment", "sum", "helmert", "poly")},
    "SAS": {"contrast": "Treatment", "base": 0},
}
_MAKE_FACTORS = ("factor", "C", "reorder", "interaction", "gap level", "intervals")
_NEED_OTHER_ROWS = ("lag", "lead", "diff", "cumsum", "rank", "ave", "rev", "sort", "seq_along", "length")


@dataclass(frozen=True)
class Binder:
    """Makes expressions. ``partitions`` gives the table's partitions, from which the named columns can be read.

    ``derived`` has the expressions that some names stand for, in place of a column. ``frequency`` names the
    column that says how many cases each row stands for.
    """

    header: Header
    scope: Scope
    partitions: Callable[[Iterable[str]], Partitions]
    derived: Mapping[str, Expression] = field(default_factory=dict)
    frequency: str | None = None

    def variable(self, node: SyntaxNode) -> Expression:
        """The expression for something that must have a value in each row."""
        expression = self._bind(node)
        if expression.is_constant:
            raise self._not_a_column(node)
        with blame(node.text):
            check_labels(expression, self.partitions)
        return expression

    def least_width(self, node: SyntaxNode) -> int:
        """How many columns a variable makes at least. This learns nothing."""

        def setting(part: SyntaxNode) -> Any:
            return (
                None
                if any(name in self.header.labels for name in part.names())
                else self._bind(part, True).head
            )

        overridden = node.kind == "call" and self.scope.defines(self.scope.find(node.value))
        return 1 if overridden or not node.parts else least_width(node, setting)

    def _not_a_column(self, node: SyntaxNode) -> Exception:
        for leaf in node.leaves():
            if leaf.kind == "name" and leaf.value not in self.header.labels:
                return leaf.error(self.header.lacks(leaf.value))
        return node.error("this is the same for all rows, where a value for each row is needed")

    def _bind(self, node: SyntaxNode, setting: bool = False) -> Expression:
        """The expression for any node. A ``setting``, such as knots, may also be a list of the caller's."""
        if node.kind == "name":
            return self._name(node, setting)
        if node.kind == "literal":
            return Expression("constant", node.value)
        if node.kind == "group":
            return self._bind(node.parts[0], setting)
        if node.kind == "dot" or node.is_chain("~"):
            raise node.error("a dot and a ~ have no meaning here")
        if node.kind != "chain":
            return self._call(node)
        is_list = [False, *(symbol == "%in%" for symbol in node.value)]
        operands = list(map(self._bind, node.parts, is_list))
        for operand, listed, part in zip(operands, is_list, node.parts):
            if listed and not operand.is_constant:
                raise part.error("%in% needs constants on its right, such as c(1, 2)")
        row_wise = [operand for operand, listed in zip(operands, is_list) if not listed]
        return _fold(node, Expression("chain", node.value, operands), row_wise)

    def _name(self, node: SyntaxNode, setting: bool) -> Expression:
        if node.value in self.derived:
            return self.derived[node.value]
        if node.value in self.header.labels:
            self.header.label(node.value)  # refuses a name that two columns have
            column, zone = Expression("column", node.value), zone_of(self.header.dtypes[node.value])
            if zone is None:
                return column
            # New rows are put in the zone of these, so that one instant has one hour and one prediction.
            return Expression("call", "in zone", [column], {"zone": Expression("constant", zone)})
        found = self.scope.find(node.value)
        is_scalar = isinstance(found, str | int | float | np.number | np.bool_)
        if is_scalar or setting and isinstance(found, list | tuple | range | np.ndarray):
            return constant(found)
        if node.value in _CONSTANTS:
            return constant(_CONSTANTS[node.value])
        hidden = isinstance(found, list | np.ndarray | pd.Series)
        note = ". A formula does not see the caller's arrays: add this one to the frame" if hidden else ""
        raise node.error(self.header.lacks(node.value) + note)

    def _call(self, node: SyntaxNode) -> Expression:
        function = ABSENT if node.kind == "prefix" else self.scope.find(node.value)
        if node.value in _LIBRARY and not self.scope.defines(function):
            return self._library_call(node, node.value, {})
        column, _, method = node.value.rpartition(".")
        is_method = column in self.header.labels and hasattr(pd.Series, method)
        if is_method and not inspect.ismodule(self.scope.find(column)):
            function = getattr(pd.Series, method)
            node = node._replace(parts=(name_node(column), *node.parts), keywords=(None, *node.keywords))
        if not callable(function):
            raise node._replace(end=node.start + len(node.text.partition("(")[0])).error(_unknown(node.value))
        for known, (name, implied) in SYNONYMS.items():
            if function is known:
                return self._library_call(node, name, implied)
        return self._user_call(node, function)

    def _library_call(self, node: SyntaxNode, name: str, implied: dict[str, Any]) -> Expression:
        function, has_settings = _LIBRARY[name], name in _TAKE_SETTINGS
        nodes, named = match(node, function)
        arguments = [
            self._contrast(part) if name == "C" and i == 1 else self._bind(part, has_settings and i > 0)
            for i, part in enumerate(nodes)
        ]
        keywords = {key: self._bind(part, has_settings) for key, part in named.items()}
        if has_settings:
            # Data come first, and then settings; only poly's degree may stand among several columns.
            data = len(nodes) if signature(function).open_ended else 1
            written = [*nodes, *named.values()]
            for i, (part, bound) in enumerate(zip(written, [*arguments, *keywords.values()])):
                if i >= data and not bound.is_constant:
                    raise part.error(f"this argument of {name} is a setting, and cannot be a column")
                if i < data and bound.is_constant and not (i and name.startswith("poly")):
                    raise self._not_a_column(part)
        if name == "ifelse":
            _check_branches(node, *arguments[1:])
        call = Expression("call", name, arguments, keywords)
        if name in ROW_WISE:
            return _fold(node, call, [] if has_settings else arguments)
        partitions = self.partitions([*call.columns(), *([] if self.frequency is None else [self.frequency])])
        with blame(node.text), np.errstate(all="ignore"):
            if name in SUMMARIES:  # its argument is not part of the variable's expression
                check_labels(call, self.partitions)
            given = [
                bound.head
                if bound.is_constant
                else TrainingValues(part.text, bound.evaluate, partitions, self.frequency)
                for part, bound in zip(nodes, arguments)
            ]
            result = function(*given, **implied | {key: bound.head for key, bound in keywords.items()})
        if name in SUMMARIES:
            return constant(result)
        learned = {key: Expression("constant", value) for key, value in result.settings.items()}
        return Expression("call", result.function, [a for a in arguments if not a.is_constant], learned)

    def _user_call(self, node: SyntaxNode, function: Callable[..., Any]) -> Expression:
        bound = list(zip(node.keywords, map(self._bind, node.parts)))
        arguments = [expression for key, expression in bound if key is None]
        keywords = {key: expression for key, expression in bound if key is not None}
        if _is_numpy_ufunc(function, len(arguments)) and not keywords:
            call = Expression("call", "ufunc", [constant(function.__name__), *arguments])
            return _fold(node, call, arguments)
        try:
            expression = Expression("foreign", cloudpickle.dumps(function), arguments, keywords)
        except Exception as error:
            raise node.error(f"this function cannot be stored with the model: {error}") from error
        if columns := expression.columns():
            with blame(node.text):
                check_row_wise(expression.evaluate, columns, self.partitions(columns))
        return _fold(node, expression, [])

    def _contrast(self, node: SyntaxNode) -> Expression:
        """The second argument of ``C``: the name of a coding, perhaps with settings, or a matrix."""
        name = str(node.value) if node.kind in ("name", "call", "literal") else ""
        coding = _CONTRASTS.get(name.rpartition(".")[2])
        found = self.scope.find(name) if node.kind == "name" and coding is None else None
        if type(found).__name__ in _CONTRASTS:  # one of patsy's objects, made by the caller
            coding = {"contrast": type(found).__name__} | {k: builtin(v) for k, v in vars(found).items()}
        elif coding is None:
            matrix = self._bind(node, True)
            if not matrix.is_constant or matrix.head is not None and np.array(matrix.head, object).ndim != 2:
                raise node.error("contrasts are Treatment, Sum, Helmert, Poly, Diff, contr.* or a matrix")
            coding = matrix.head and {"contrast": "matrix", "matrix": matrix.head}
        elif node.kind == "call":
            template = _r_contrast if name.startswith("contr.") else getattr(contrasts, coding["contrast"])
            nodes, named = match(node, template)
            for key, part in (dict(zip(signature(template).defaults, nodes)) | named).items():
                if not (bound := self._bind(part, True)).is_constant:
                    raise part.error("this setting must be a constant")
                coding = coding if key == "n" else coding | {key: bound.head}
        return Expression("constant", coding)


def _fold(node: SyntaxNode, expression: Expression, row_wise: list[Expression]) -> Expression:
    """Compute now what reads no column. ``row_wise`` are the arguments that meet columns row by row."""
    if not expression.columns():
        with blame(node.text):
            return constant(expression.evaluate(None).value)
    if any(part.is_constant and isinstance(part.head, list) for part in row_wise):
        raise node.error("several constants cannot be matched with a column row by row; did you mean %in%?")
    return expression


def _check_branches(node: SyntaxNode, yes: Expression, no: Expression) -> None:
    """Refuse an ``ifelse`` of a factor and anything but text, of which R makes level numbers."""
    for branch, other in ((yes, no), (no, yes)):
        is_factor = branch.kind == "call" and branch.head in _MAKE_FACTORS
        gives_numbers = is_factor and branch.head == "intervals" and branch.keywords["labels"].head is False
        if is_factor and not gives_numbers and not (other.is_constant and isinstance(other.head, str)):
            raise node.error(
                "in R, ifelse turns a factor into its level numbers. Say which is meant, with "
                "as.character(...) or as.numeric(...) round the factor"
            )


def _r_contrast(n: Any = None, base: Any = None) -> None:
    """The parameters of R's contr. functions, to match arguments against."""


def _is_numpy_ufunc(function: Any, arguments: int) -> bool:
    """Whether this is one of numpy's row-wise functions, which is stored by name and needs no check."""
    row_wise = isinstance(function, np.ufunc) and function.signature is None and function.nout == 1
    return row_wise and function.nin == arguments and function is getattr(np, function.__name__, None)


def _unknown(name: str) -> str:
    if name == "offset":
        return "an offset is added as a term of its own: + offset(log(time))"
    if name in _NEED_OTHER_ROWS:
        return f"{name} depends on other rows, which new data may lack; compute the column in the frame"
    near = get_close_matches(name[:100], _LIBRARY, n=2)
    return f"there is no function {name!r}" + (f"; did you mean {' or '.join(near)}?" if near else "")
