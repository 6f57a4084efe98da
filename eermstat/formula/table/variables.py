"""A variable's kind and levels over all partitions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from eermstat.errors import DataError
from eermstat.formula.table.values import Expression
from eermstat.inputs.levels import Level, listing, sort_levels
from eermstat.inputs.names import quote
from eermstat.inputs.screening import MAX_LEVELS, check_level_count, screen_text
from eermstat.inputs.values import Factor, Value


class Variable(NamedTuple):
    """A column, or an expression of columns. It has ``levels`` if it is categorical."""

    name: str
    expression: Expression
    levels: tuple[Level, ...] | None = None
    width: int = 1
    coding: Any = None


class Survey(NamedTuple):
    """What one partition shows of a variable. ``kind`` is "numeric", or that of its factor."""

    kind: str
    width: int = 1
    levels: Sequence[Level] = ()
    present: Sequence[Level] = ()
    coding: Any = None


def survey(value: Value, used: np.ndarray | None) -> Survey:
    if not isinstance(value, Factor):
        return Survey("numeric", len(value) if value.ndim > 1 else 1)
    complete = value.kind == "logical" or value.kind == "text" and used is None
    present = value.levels if complete else value.present(used)
    # One level past the limit is enough to refuse the variable.
    return Survey(
        value.kind,
        1,
        value.levels if value.kind == "declared" else (),
        present[: MAX_LEVELS + 1],
        value.coding,
    )


def merge_levels(shapes: Sequence[Survey]) -> list[Level]:
    """The levels that occur, sorted, or in their declared order, joined over partitions as Dask joins it."""
    present = {level for shape in shapes for level in shape.present}
    declared = dict.fromkeys(level for shape in shapes for level in shape.levels)
    return [level for level in declared if level in present] if declared else sort_levels(present)


def settle(variable: Variable, shapes: Sequence[Survey], rows: int) -> Variable:
    """The variable with its width or its levels, given its shape in each partition that has used rows."""
    numbers = [shape for shape in shapes if shape.kind == "numeric"]
    if len(numbers) == len(shapes):
        return variable._replace(width=shapes[0].width)
    levels = merge_levels(shapes)
    if numbers:
        raise DataError(
            f"{variable.name!r} holds numbers in some partitions, and {listing(levels)} in others"
        )
    if shapes[0].kind == "text":
        name, is_column = variable.name, variable.expression[0] == "column"
        screen_text(f"{'column ' * is_column}{name!r}", levels, rows, quote(name) if is_column else name)
    check_level_count(variable.name, levels)
    return variable._replace(levels=tuple(levels), coding=shapes[0].coding)
