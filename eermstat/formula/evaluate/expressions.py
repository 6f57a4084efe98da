"""Expressions, whose names are all looked up and whose transforms have learned, and their values in rows.

An expression gives each row a value that depends on that row alone. So it can be computed on any partition and
on new data, and it is stored as plain tuples.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, Literal

import numpy as np

from eermstat.formula.evaluate.user_functions import call_user_function
from eermstat.formula.library.operators import OPERATORS
from eermstat.formula.library.retired import RETIRED, column_in_version_1
from eermstat.formula.library.vocabulary import LEARNED, ROW_WISE
from eermstat.formula.table.partitions import Partition
from eermstat.formula.table.undefined import Evaluated
from eermstat.inputs.levels import plain_level
from eermstat.inputs.precision import widen
from eermstat.inputs.times import is_time, is_zoned
from eermstat.inputs.values import Factor, gaps, numeric

_FUNCTIONS = ROW_WISE | LEARNED | RETIRED
_OPERATORS = OPERATORS | RETIRED
# Their NaN is a gap, as in R, and not undefined.
_MAKE_GAPS = (LEARNED["numbers"], LEARNED["intervals"], _FUNCTIONS["on rater's scale"])


@dataclass(frozen=True)
class Expression:
    """A tree, in which the ``kind`` of each node says what its ``head`` is.

    - "column": the column's name.
    - "constant": the value.
    - "chain": the operators that stand between the ``arguments``.
    - "call": the name of one of the library's functions. What it learned is among the ``keywords``.
    - "foreign": a function of the user's, pickled.
    """

    kind: Literal["column", "constant", "chain", "call", "foreign"]
    head: Any
    arguments: Sequence["Expression"] = ()
    keywords: Mapping[str, "Expression"] = field(default_factory=dict)

    @property
    def is_constant(self) -> bool:
        return self.kind == "constant"

    def columns(self) -> list[str]:
        """The columns that it reads, in order."""
        below = (name for part in (*self.arguments, *self.keywords.values()) for name in part.columns())
        return [self.head] if self.kind == "column" else list(dict.fromkeys(below))

    def evaluate(self, partition: Partition | None) -> Evaluated:
        """Its value in a partition, which may be None if it reads no column."""
        if self.kind == "constant":
            return Evaluated(self.head)
        if self.kind == "column":
            assert partition is not None
            if "version" in self.keywords:
                return Evaluated(column_in_version_1(partition.series(self.head)))
            return Evaluated(partition.value(self.head))
        if self.kind == "chain":
            result = self.arguments[0].evaluate(partition)
            for symbol, operand in zip(self.head, self.arguments[1:]):
                result = _apply(_OPERATORS[symbol], [result, operand.evaluate(partition)], {})
            return result
        arguments = [argument.evaluate(partition) for argument in self.arguments]
        keywords = {name: argument.evaluate(partition) for name, argument in self.keywords.items()}
        function = partial(call_user_function, self.head) if self.kind == "foreign" else _FUNCTIONS[self.head]
        return _apply(function, arguments, keywords)

    def state(self) -> tuple[Any, ...]:
        keywords = {name: argument.state() for name, argument in self.keywords.items()}
        return self.kind, self.head, [argument.state() for argument in self.arguments], keywords

    @classmethod
    def restore(cls, kind: Any, head: Any, arguments: Any = (), keywords: Any = ()) -> "Expression":
        named = {name: cls.restore(*argument) for name, argument in dict(keywords).items()}
        return cls(kind, head, [cls.restore(*argument) for argument in arguments], named)


def constant(result: Any) -> Expression:
    """The expression for a result that reads no column."""
    return Expression("constant", builtin(result))


def builtin(result: Any) -> Any:
    """A result as a builtin or a list of them, which can be stored. Dates stay numpy's."""
    if isinstance(result, Factor):
        result = result.spread(np.array(result.levels, object), np.nan)
    if is_zoned(result):  # a Timestamp prints with its offset from UTC, and is read back from that
        return builtin(result[0] if len(result) == 1 else list(result))
    if isinstance(result, np.datetime64 | np.timedelta64) or is_time(result):
        return np.asarray(result)
    if isinstance(result, np.ndarray):
        result = (widen(result) if result.dtype.kind == "f" else result).tolist()
    if isinstance(result, list | tuple | range):
        return [builtin(item) for item in result]
    return None if result is None else plain_level(result)


def _apply(function: Any, arguments: list[Evaluated], named: dict[str, Evaluated]) -> Evaluated:
    """Call a function. Its result is undefined where an argument is, and where it makes a NaN from no gap."""
    with np.errstate(all="ignore"):
        result = function(*(a.value for a in arguments), **{name: a.value for name, a in named.items()})
    inputs = [*arguments, *named.values()]
    undefined = [rows for _, rows in inputs if rows is not None]
    if undefined and function is ROW_WISE["ifelse"]:
        # Only the branch that a row takes counts, so that ifelse(x > 0, log(x), 0) is defined everywhere.
        test, yes, no = (False if rows is None else rows for _, rows in inputs)
        chosen = numeric(inputs[0].value)
        undefined = [test | (np.abs(chosen) > 0) & yes | (chosen == 0) & no]
    elif _has_nan(result) and function not in _MAKE_GAPS:
        fresh = gaps(result)
        for value, _ in arguments if function in LEARNED.values() else inputs:
            fresh = fresh & ~gaps(value)
        undefined.append(fresh)
    return Evaluated(result, reduce(np.logical_or, undefined) if undefined else None)


def _has_nan(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f" and bool(np.isnan(value.min(initial=0)))
