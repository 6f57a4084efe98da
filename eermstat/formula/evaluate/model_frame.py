"""The variables of one partition, evaluated, with one choice of rows for all of them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.formula.evaluate.expressions import columns_of, evaluate
from eermstat.formula.table.partitions import Partition
from eermstat.formula.table.undefined import Mask, among, irregular_rows, refuse, refuse_undefined
from eermstat.formula.table.variables import Variable
from eermstat.inputs.screening import blame, screen_totals
from eermstat.inputs.values import Factor, is_time, narrow, numeric, recode, take


class FrameSpec(NamedTuple):
    """What to read: variables by number, of which ``weights`` multiply into the weights."""

    variables: Mapping[int, Variable]
    weights: tuple[int, ...] = ()
    groups: str | None = None
    missing: str = "drop"
    screen: bool = False


@dataclass(frozen=True)
class ModelFrame:
    """``values`` cover all rows, and ``weights`` and ``groups`` those in ``used``, where None means all."""

    number: int
    index: pd.Index
    values: dict[int, Any] = field(default_factory=dict)
    used: np.ndarray | None = None
    dropped: Counter[str] = field(default_factory=Counter)
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    group_labels: pd.Index | None = None

    @property
    def count(self) -> int:
        return len(self.index if self.used is None else self.used)

    def head(self, size: int) -> "ModelFrame":
        """The values in the first used rows."""
        rows = slice(size) if self.used is None else self.used[:size]
        values = {number: take(value, rows) for number, value in self.values.items()}
        return ModelFrame(self.number, self.index[rows], values)


def model_frame(request: FrameSpec, source: Partition) -> ModelFrame:
    """Evaluate the variables, and choose the rows with no gap and a weight above zero."""
    index = source.frame.index
    if not len(index):
        return ModelFrame(source.number, index)
    values, absent, undefined = {}, [], []
    for number, variable in request.variables.items():
        with blame(variable.name):
            value, faults = evaluate(variable.expression, source)
            values[number] = numeric(value) if is_time(value) or number in request.weights else value
        missing, faults = irregular_rows(values[number], faults)
        absent.append((variable.name, missing))
        undefined.append((variable.name, faults))
    if request.groups is not None:
        absent.append((request.groups, source.series(request.groups).isna().to_numpy()))

    keep = _complete_rows(absent, index, request.missing)
    dropped = Counter({"missing values": 0 if keep is None else int((~keep).sum())})
    weights = None
    for number in request.weights:
        name, factor = request.variables[number].name, values.pop(number)
        wrong = (factor < 0) | np.isinf(factor)
        refuse(wrong, keep, index, f"weights must be finite and 0 or more, but {name!r} is not")
        weights = factor if weights is None else weights * factor
    if weights is not None and (zero := among(weights == 0, keep)).any():
        dropped["zero weight"] = int(zero.sum())
        keep = among(~zero, keep)
    for name, rows in undefined:
        refuse_undefined(name, rows, keep, index)

    used = None if keep is None else np.flatnonzero(keep)
    chosen = slice(None) if used is None else used
    if request.screen and (keep is None or keep[-1]):
        names = (name for variable in request.variables.values() for name in columns_of(variable.expression))
        screen_totals(map(source.value, dict.fromkeys(names)), index)
    codes = labels = None
    if request.groups is not None:
        with blame(request.groups):
            codes, labels = source.series(request.groups).iloc[chosen].factorize()
    weights = None if weights is None else weights[chosen]
    return ModelFrame(source.number, index, values, used, +dropped, weights, codes, labels)


def _complete_rows(absent: list[tuple[str, Mask]], index: pd.Index, missing: str) -> Mask:
    keep = None
    for name, rows in absent:
        if rows is not None and rows.any():
            if missing == "raise":
                refuse(rows, None, index, f"{name!r} is missing", 'Fill the gaps, or pass missing="drop"')
            keep = among(~rows, keep)
    return keep


def conform(variables: Mapping[int, Variable], groups: pd.Index | None, frame: ModelFrame) -> ModelFrame:
    """The frame with plain arrays for values: numbers, or codes into the variables' learned levels."""
    values = {}
    for number, value in frame.values.items():
        with blame(variables[number].name):
            values[number] = as_learned(variables[number], value, frame.used)
    codes = frame.groups
    if codes is not None and groups is not None:
        same = groups is frame.group_labels
        places = np.arange(len(groups)) if same else groups.get_indexer(frame.group_labels)
        codes = narrow(places, len(groups))[codes]
    return replace(frame, values=values, groups=codes, group_labels=None)


def as_learned(variable: Variable, value: Any, used: np.ndarray | None) -> np.ndarray:
    """A value as the kind of thing that the variable was when it was learned."""
    if variable.levels is None:
        value = numeric(value) if isinstance(value, Factor) else value
        return value[0] if value.ndim > 1 and variable.width == 1 else value
    return recode(value, variable.levels, used)
