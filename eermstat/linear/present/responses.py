"""The left side of a formula without its code: the number behind ``log(price)``, and ``status == 2`` in words."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from eermstat.formula import Design
from eermstat.report.prose import value_in_words

_INVERSES: dict[str, Callable[[Any], Any]] = {
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda value: 10.0**value,
    "log1p": np.expm1,
    "sqrt": lambda value: np.maximum(value, 0) ** 2,
}
_COMPARISONS = {
    "==": "is",
    "!=": "is not",
    ">": "is over",
    ">=": "is at least",
    "<": "is under",
    "<=": "is at most",
}


class Original(NamedTuple):
    """The number that was transformed into the response: its name, the transform in words, and its ``inverse``."""

    name: str
    transform: str
    inverse: Callable[[Any], Any]


def response_variable(design: Design) -> Any:
    ((number, _),) = design.recipes[design.response.column]
    return design.evaluated[number]


def original_of(design: Design) -> Original | None:
    """None unless the response is a logarithm or a square root."""
    call = _without_brackets(response_variable(design).expression)
    if call.kind == "call" and call.head == "ufunc":  # np.log(y), whose first argument is the function's name
        call = replace(call, head=call.arguments[0].head, arguments=call.arguments[1:])
    if call.kind != "call" or call.head not in _INVERSES:
        return None
    inner = call.arguments[0]
    others = [*call.arguments[1:], *call.keywords.values()]
    bases = [each for each in others if each.head is not None]
    if not all(base.is_constant for base in bases):
        return None
    stretch = np.log(bases[0].head) if bases else 1.0
    shift = 0.0
    if inner.kind == "chain" and tuple(inner.head) == ("+",):
        column, added = sorted(inner.arguments, key=lambda each: each.is_constant)
        if column.kind == "column" and added.is_constant:
            inner = column
            shift = added.head
    written = design.response.label.partition("(")[2].removesuffix(")")
    name = inner.head if inner.kind == "column" else written.rpartition(",")[0] if bases else written
    transform = "square root" if call.head == "sqrt" else "logarithm"
    return Original(name, transform, lambda value: _INVERSES[call.head](stretch * value) - shift)


def comparison_in_words(variable: Any) -> str | None:
    """Such as "status is 2", if the variable compares a column with a value."""
    chain = _without_brackets(variable.expression)
    if chain.kind != "chain" or len(chain.head) > 1 or chain.head[0] not in _COMPARISONS:
        return None
    column, value = chain.arguments
    if column.kind != "column" or not value.is_constant:
        return None
    return f"{column.head} {_COMPARISONS[chain.head[0]]} {value_in_words(value.head)}"


def _without_brackets(expression: Any) -> Any:
    return expression.arguments[0] if expression.kind == "call" and expression.head == "I" else expression
