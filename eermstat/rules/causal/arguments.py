"""What every question starts from: lists of columns, and a rule's outcome as a number for each row."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd

from eermstat.errors import EERMError
from eermstat.rules.language.cells import Cells, Floats, to_numbers
from eermstat.rules.language.clause import Clause
from eermstat.rules.language.decisions import agree
from eermstat.rules.language.outcomes import Effect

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
