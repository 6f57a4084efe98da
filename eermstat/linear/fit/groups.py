"""A column's rows in groups that a reader can name: its levels, or its fifths."""

from decimal import ROUND_CEILING, Decimal
from itertools import pairwise

import numpy as np
import pandas as pd

from eermstat.core.data.columns import Index, Vector
from eermstat.formula import Design
from eermstat.inputs.levels import plain_level
from eermstat.inputs.values import numeric, read
from eermstat.report.prose import value_in_words

PARTS = 5
MOST_TEXTS = 50  # a column of more different texts is free text, unless the formula makes it a factor
TIMES = ("date", "datetime", "datetime64", "timedelta", "timedelta64")
Grouped = tuple[Index, list[str]]  # each row's group, and the groups' names, of which the last is for gaps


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
    if is_number:
        column = pd.Series(numeric(value), copy=False)
    if is_factor or not (is_number or is_time) or _has_few_values(column):
        codes, distinct = pd.factorize(column, sort=True)
        if len(distinct) > MOST_TEXTS and not is_factor:
            return None
        names = [str(plain_level(each)) for each in distinct]
        return np.where(codes < 0, len(names), codes), [*names, "missing"]
    x = (column.rank(method="dense") if is_time else column).to_numpy(float)
    edges, above = _fifths(x, frequencies)
    codes = np.zeros(len(x), np.int8)
    for edge in edges:
        codes += x > edge
    codes[np.isnan(x)] = len(edges) + 1
    if is_time:
        words = [value_in_words(column.iloc[np.argmax(x == edge)]) for edge in edges]
    else:
        words = list(map(_shortest, edges, above))
    between = [f"over {low} and up to {high}" for low, high in pairwise(words)]
    return codes.astype(np.intp), [f"up to {words[0]}", *between, f"over {words[-1]}", "missing"]


def _has_few_values(column: pd.Series) -> bool:
    return column.iloc[:100].nunique() <= PARTS and column.nunique() <= PARTS


def _fifths(x: Vector, frequencies: Vector | None) -> tuple[Vector, Vector]:
    """The distinct values at which the fifths end, and for each the next value that occurs, or inf."""
    present = np.count_nonzero(~np.isnan(x))
    if frequencies is None:
        places = -(-present * np.arange(1, PARTS) // PARTS) - 1
        edges = np.unique(np.partition(x, places)[places])  # NaN counts as the greatest
    else:
        order = np.argsort(x)[:present]
        cases = np.cumsum(frequencies[order])
        edges = np.unique(x[order[np.searchsorted(PARTS * cases, cases[-1] * np.arange(1, PARTS))]])
    return edges, np.array([np.where(x > edge, x, np.inf).min() for edge in edges])


def _shortest(edge: float, above: float) -> str:
    """The number with fewest digits, and at least three, from ``edge`` to below ``above``. It splits the rows alike."""
    exact = Decimal(repr(float(edge)))
    for digits in range(3, 18):
        short = exact.quantize(Decimal(1).scaleb(exact.adjusted() - digits + 1), ROUND_CEILING)
        if float(short) < above:
            break
    return f"{float(short) + 0.0:.15g}"
