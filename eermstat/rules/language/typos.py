"""Mistyped outcomes and levels, which match no row and so would give a plausible but wrong number.

A valid label can be absent from some rows. So it is refused only where the rows hold it in another case or
spacing, or, with ``strict``, where the answer would mean nothing without it.
"""

from collections.abc import Iterable

import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.levels import Level, plain_scalar
from eermstat.rules.language.cells import Cells
from eermstat.rules.language.conditions import Condition
from eermstat.rules.language.outcomes import Band, Effect, Outcome


def _folded(level: Level) -> str:
    return "".join(str(level).casefold().split())


def check_labels(labels: Iterable[Level], column: pd.Series, where: str, strict: bool) -> None:
    """Refuse a label that ``column`` neither holds nor declares as a category."""
    held = (
        column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column.dropna().unique()
    )
    known = [False, True] if column.dtype.kind == "b" else [plain_scalar(level) for level in held]
    cells = Cells(pd.DataFrame({"known": pd.Series(known, dtype=object)}))
    exact = set(known)
    for label in labels:
        if label in exact or cells.among("known", [label]).any():
            continue
        near = [level for level in known if _folded(level) == _folded(label)]
        if near or strict:
            hint = f"Did you mean {near[0]!r}? If not" if near else "If it is no typo"
            raise DataError(
                f"{label!r} is none of {where}: {known[:10]}. {hint}, declare it in a pd.Categorical."
            )


def check_outcome(outcome: Outcome | None, decisions: pd.Series, strict: bool = False) -> None:
    if not isinstance(outcome, Effect | Band | None):
        check_labels([outcome], decisions, "the decisions", strict)


def check_levels(conditions: Iterable[Condition], cells: Cells, strict: bool = False) -> None:
    for condition in conditions:
        for name, levels in condition.named_levels.items():
            check_labels(levels, cells.column(name), f"the levels of {name!r}", strict)
