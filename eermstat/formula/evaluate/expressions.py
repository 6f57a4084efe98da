"""Bound expressions, and their evaluation on the rows of one frame.

An expression is plain data, and gives each row a value that depends on that row alone:

- ``("column", name)``
- ``("constant", value)``
- ``("chain", operators, operands)``
- ``("call", name, arguments, keywords)``, for one of our functions, with whatever it learned as constants
- ``("foreign", pickled function, arguments, keywords)``, for one of the caller's
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from eermstat.formula.evaluate.user_functions import call_foreign
from eermstat.formula.library.operators import OPERATORS
from eermstat.formula.library.vocabulary import LEARNED, ROW_WISE
from eermstat.formula.table.partitions import Partition
from eermstat.formula.table.undefined import Result
from eermstat.formula.table.values import Expression
from eermstat.inputs.values import gaps, numeric

_FUNCTIONS = ROW_WISE | LEARNED
_MAKE_GAPS = (LEARNED["numbers"], LEARNED["intervals"])


def columns_of(expression: Expression) -> list[str]:
    """The columns that an expression reads, with repeats."""
    if expression[0] in ("column", "constant"):
        return [expression[1]] if expression[0] == "column" else []
    keywords = () if expression[0] == "chain" else expression[3].values()
    return [name for part in (*expression[2], *keywords) for name in columns_of(part)]


def least_width(expression: Expression) -> int:
    """The columns that an expression makes at least, known without evaluating it."""
    name = expression[1] if expression[0] == "call" else None
    if name == "spline":
        return expression[3]["mixture"][1].shape[1]
    if name == "polynomial":
        return math.comb(len(expression[2]) + expression[3]["degree"][1], len(expression[2])) - 1
    return max(len(expression[3]["knots"][1]), 1) if name == "cubic" else 1


def evaluate(expression: Expression, source: Partition | None) -> Result:
    """The value of an expression, and the rows in which it is undefined."""
    kind = expression[0]
    if kind == "constant":
        return expression[1], None
    if kind == "column":
        assert source is not None
        return source.value(expression[1]), None
    if kind == "chain":
        result = evaluate(expression[2][0], source)
        for symbol, operand in zip(expression[1], expression[2][1:]):
            result = _apply(OPERATORS[symbol], [result, evaluate(operand, source)], {})
        return result
    arguments = [evaluate(argument, source) for argument in expression[2]]
    keywords = {name: evaluate(argument, source) for name, argument in expression[3].items()}
    function = partial(call_foreign, expression[1]) if kind == "foreign" else _FUNCTIONS[expression[1]]
    return _apply(function, arguments, keywords)


def _apply(function: Callable[..., Any], arguments: list[Result], keywords: dict[str, Result]) -> Result:
    with np.errstate(all="ignore"):
        result = function(
            *(value for value, _ in arguments), **{k: value for k, (value, _) in keywords.items()}
        )
    inputs = [*arguments, *keywords.values()]
    faults = [fault for _, fault in inputs if fault is not None]
    if faults and function is ROW_WISE["ifelse"]:
        test, yes, no = (False if fault is None else fault for _, fault in inputs)
        chosen = numeric(inputs[0][0])
        faults = [test | (np.abs(chosen) > 0) & yes | (chosen == 0) & no]
    elif _has_nan(result) and function not in _MAKE_GAPS:
        fresh = gaps(result)
        for value, _ in arguments if function in LEARNED.values() else inputs:
            fresh = fresh & ~gaps(value)
        faults.append(fresh)
    return result, reduce(np.logical_or, faults) if faults else None


def _has_nan(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f" and bool(np.isnan(value.min(initial=0)))
