"""A column's rows in groups that a reader can name: its levels, or its fifths."""

import math
from collections.abc import Callable, Iterator
from decimal import ROUND_CEILING, Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.data.quantiles import order_statistics
from eermstat.formula import Design
from eermstat.inputs.levels import plain_level
from eermstat.inputs.values import narrow, numeric, read
from eermstat.report.prose import value_in_words

PARTS = 5
MOST_TEXTS = 50  # a column of more different texts is free text, unless the formula makes it a factor
TIMES = ("date", "datetime", "datetime64", "timedelta", "timedelta64")
MISSING = "missing"
MOST_CELLS = 2_000  # of a crossing of several groupings


class Grouped(NamedTuple):
    """Each row's group, out of ``size``. The last group is for gaps. A name is worked out only if it is asked for."""

    codes: Index
    size: int
    name: Callable[[int], str]


def factor_columns(design: Design) -> set[str]:
    """The columns whose own values are the levels of a factor, as in ``g`` or ``factor(stage)``."""
    found = set()
    for variable in design.evaluated:
        expression = variable.expression
        if expression.kind == "call" and expression.head in ("factor", "C"):
            expression = expression.arguments[0]
        if variable.levels is not None and expression.kind == "column":
            found.add(expression.head)
    return found


def grouped(column: pd.Series, frequencies: Vector | None, is_factor: bool) -> Grouped | None:
    """None for free text."""
    is_time = pd.api.types.infer_dtype(column) in TIMES
    value = None if is_time else read(column)
    is_number = isinstance(value, np.ndarray) and value.dtype.kind in "fiu"
    values = np.ascontiguousarray(numeric(value)) if is_number else column
    if is_factor or not (is_number or is_time) or _has_few_values(values):
        codes, distinct = pd.factorize(values, sort=True)
        if len(distinct) > MOST_TEXTS and not is_factor:
            return None
        names = [*(str(plain_level(each)) for each in distinct), MISSING]
        return Grouped(
            narrow(np.where(codes < 0, len(distinct), codes), len(names)), len(names), names.__getitem__
        )
    if is_time:
        ranks = column.rank(method="dense").to_numpy(float)
        return _fifths(ranks, frequencies, lambda edge: value_in_words(column.iloc[np.argmax(ranks == edge)]))
    return _fifths(values, frequencies, lambda edge: _shortest(edge, _next_above(edge, values)))


def sums_by_group(groupings: list[Grouped], addends: Matrix) -> Iterator[Matrix]:
    """For each grouping, the sum of the rows of ``addends`` in each of its groups.

    Several groupings are crossed, so that they share one reading of the rows. Their sums are that table's margins.
    """
    from scipy.sparse import csc_array

    ones = np.ones(len(addends))
    starts = np.arange(len(addends) + 1, dtype=np.int32)
    left = groupings[::-1]
    while left:
        cells = np.zeros(len(addends), dtype=np.int32)
        shape: list[int] = []
        while left and (not shape or math.prod(shape) * left[-1].size <= MOST_CELLS):
            codes, size, _ = left.pop()
            cells *= size
            cells += codes
            shape.append(size)
        table = csc_array((ones, cells, starts), (math.prod(shape), len(addends))) @ addends
        for size in shape:
            table = table.reshape(size, -1, addends.shape[1])
            yield table.sum(axis=1)
            table = table.sum(axis=0)


def _has_few_values(values: Any) -> bool:
    head = getattr(values, "iloc", values)[:100]
    return all(np.count_nonzero(pd.notna(pd.unique(each))) <= PARTS for each in (head, values))


def _fifths(x: Vector, frequencies: Vector | None, in_words: Callable[[float], str]) -> Grouped:
    gaps = np.flatnonzero(np.isnan(x))
    present = len(x) - len(gaps)
    if frequencies is None:
        ranks = -(-present * np.arange(1, PARTS) // PARTS) - 1
        ends = order_statistics(np.delete(x, gaps) if len(gaps) else x, ranks)
    else:
        order = np.argsort(x)[:present]
        cases = np.cumsum(frequencies[order])
        ends = x[order[np.searchsorted(PARTS * cases, cases[-1] * np.arange(1, PARTS))]]
    edges = np.unique(ends)
    codes = (x > edges[:, None]).view(np.int8).sum(axis=0, dtype=np.int8)
    codes[gaps] = len(edges) + 1

    def name(code: int) -> str:
        if code > len(edges):
            return MISSING
        over = [f"over {in_words(edges[code - 1])}"] if code else []
        up_to = [f"up to {in_words(edges[code])}"] if code < len(edges) else []
        return " and ".join(over + up_to)

    return Grouped(codes, len(edges) + 2, name)


def _next_above(edge: float, x: Vector) -> float:
    return float(np.where(x > edge, x, np.inf).min())


def _shortest(edge: float, above: float) -> str:
    """The number with fewest digits, and at least three, from ``edge`` to below ``above``. It splits the rows alike."""
    exact = Decimal(repr(float(edge)))
    for digits in range(3, 18):
        short = exact.quantize(Decimal(1).scaleb(exact.adjusted() - digits + 1), ROUND_CEILING)
        if float(short) < above:
            break
    return f"{float(short) + 0.0:.15g}"
