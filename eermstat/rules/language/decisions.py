"""A black box's decisions: checked once, and recognised as classes, ranks or numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.levels import Level, plain_scalar
from eermstat.rules.language.cells import Cells, Ints, Mask, to_numbers
from eermstat.rules.language.outcomes import Band, Outcome


def _reordered(theirs: pd.Index, ours: pd.Index) -> bool:
    return len(theirs) == len(ours) and not theirs.equals(ours) and set(theirs) == set(ours)


def as_decisions(values: Any, rows: int | pd.Index, source: str = "decisions") -> pd.Series:
    """``values`` as one decision for each of ``rows``, a number or an index, matched by position."""
    n = rows if isinstance(rows, int) else len(rows)
    if isinstance(values, pd.Series) and isinstance(rows, pd.Index) and _reordered(values.index, rows):
        raise DataError(
            f"{source} has the rows' index in another order. Put it in the rows' order with "
            ".loc[rows.index], or use .to_numpy() to match by position."
        )
    if not pd.api.types.is_list_like(values):
        raise DataError(f"{source} must hold one decision for each row, but got {type(values).__name__}.")
    if not isinstance(values, pd.Series | pd.Categorical):
        values = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim != 1:
            raise DataError(
                f"{source} has shape {values.shape}, which looks like probabilities or scores for each "
                "class. Give one decision for each row: use predict, or predict_proba with threshold=."
            )
    if len(values) != n:
        raise DataError(f"{source} has {len(values)} decisions for {n} rows; give one for each row.")
    series = pd.Series(values).reset_index(drop=True).infer_objects()
    series = series.rename(series.name if isinstance(series.name, str) else "decision")
    bad = series.isna() | series.isin([np.inf, -np.inf]) if series.dtype.kind == "f" else series.isna()
    if bad.any():
        raise DataError(
            f"{source} is missing or infinite in {bad.sum()} of {n} rows (first at position "
            f"{bad.argmax()}); every row needs a decision."
        )
    return series


def ranks(decisions: pd.Series, levels: Sequence[Level]) -> Ints:
    """Each decision's position in ``levels``."""
    codes, seen = decisions.factorize()
    position = {level: rank for rank, level in enumerate(levels)}
    unknown = [plain_scalar(level) for level in seen if plain_scalar(level) not in position]
    if unknown:
        raise DataError(f"the decision {unknown[0]!r} is not among the ordered outcomes {list(levels)}.")
    return np.array([position[plain_scalar(level)] for level in seen], dtype=np.intp)[codes]


def agree(decisions: pd.Series, outcome: Outcome) -> Mask:
    """Where the decisions are ``outcome``, or lie in it."""
    if isinstance(outcome, Band):
        values = to_numbers(decisions)
        return (outcome.low <= values) & (values < outcome.high)
    return Cells(decisions.to_frame("decision")).among("decision", [plain_scalar(outcome)])
