"""What every question starts from: lists of columns, a column's levels or ranges, and the outcome asked about."""

import math
import re
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs.arguments import number
from eermstat.rules.blackbox.candidates import plateau
from eermstat.rules.language.cells import NUMERIC, Cells, Floats, to_numbers
from eermstat.rules.language.clause import Clause
from eermstat.rules.language.conditions import Levels, upper_bound
from eermstat.rules.language.dates import roundest_time
from eermstat.rules.language.decisions import agree
from eermstat.rules.language.outcomes import Band, Effect
from eermstat.rules.language.rounding import roundest

FEW_NUMBERS = 12  # a column with more is cut into quarters

Ask = Callable[[pd.DataFrame], Any]


def listed(given: Any) -> list[Any]:
    """Several things, one, or None, as a list."""
    return list(given) if pd.api.types.is_list_like(given) else [] if given is None else [given]


def names(given: Any) -> list[str]:
    return list(dict.fromkeys(map(str, listed(given))))


def is_condition(text: str) -> bool:
    """Whether text that names no column was meant as a condition, and not as a misspelt name."""
    return re.search(r"[<>=≤≥≠]|\s(in|is|has|lacks)\b", text) is not None


def columns_of(rules: Iterable[Clause]) -> list[str]:
    return names(name for rule in rules for condition in rule.conditions for name in condition.columns)


def select(cells: Cells, columns: Iterable[str]) -> Cells:
    return Cells(cells.frame[[cells.column(name).name for name in columns]])


def response(rule: Clause, decisions: pd.Series) -> Floats:
    """What the rule is about, as a number for each row: the decision itself, or 1 where it is the outcome."""
    if rule.outcome is None:
        raise EERMError(f"the rule '{rule}' has no outcome to measure; end it with '-> outcome'.")
    if isinstance(rule.outcome, Effect):
        return to_numbers(decisions)
    return agree(decisions, rule.outcome).astype(float)


def _quarter(decisions: pd.Series, end: str) -> Band:
    """About the highest or the lowest quarter of numeric decisions."""
    distinct, counts = np.unique(to_numbers(decisions), return_counts=True)
    if len(distinct) < 2:
        return Band(-np.inf, np.inf)
    first, last = plateau(
        -np.abs(counts.cumsum()[:-1] / counts.sum() - (0.75 if end == "high" else 0.25)), 0.03
    )
    edge = roundest(distinct[first : first + 2].mean(), distinct[last + 1])
    return Band(edge, np.inf) if end == "high" else Band(-np.inf, edge)


def numeric_outcome(asked: Any, decisions: pd.Series) -> Band:
    """The band of numeric decisions that is meant by "high", "low" or a range ``(low, high)``."""
    if isinstance(asked, tuple) and len(asked) == 2:
        ends = (default if end is None else end for end, default in zip(asked, (-np.inf, np.inf)))
        asked = Band(*(number("each end of a range", end, finite=False) for end in ends))
    if isinstance(asked, Band) and asked.low < asked.high:
        return asked
    if asked not in ("high", "low"):
        raise EERMError(f'a numeric outcome is "high", "low" or a range (low, high), but got {asked}.')
    return _quarter(decisions, asked)


def _quarter_ranges(name: str, cells: Cells) -> list[Clause]:
    finite = (values := cells.numbers(name))[np.isfinite(values)]
    windows = np.quantile(finite, np.arange(1, 4)[:, None] / 4 + [-0.02, 0.02], method="nearest")
    rounded = roundest_time if cells.is_date(name) else roundest
    edges = sorted({rounded(*ends) for ends in windows} - {finite.max()}) or [
        finite[finite < finite.max()].max()
    ]
    bound = upper_bound(name, cells)
    return [
        Clause(tuple(bound.but(op=op, value=end) for op, end in zip((">", "<="), ends) if math.isfinite(end)))
        for ends in pairwise([-math.inf, *edges, math.inf])
    ]


def ranges_or_levels(name: str, cells: Cells) -> list[Clause]:
    """A column's values as conditions that do not overlap: its levels, or about the quarters of numbers or dates."""
    levels = cells.codes(name)[1]
    graded = cells.is_date(name) or pd.api.types.infer_dtype(cells.column(name)) in NUMERIC
    if len(levels) > FEW_NUMBERS and graded:
        return [rule for rule in _quarter_ranges(name, cells) if rule.holds(cells).any()]
    return [Clause((Levels(name, (level,)),)) for level in sorted(levels, key=str)]
