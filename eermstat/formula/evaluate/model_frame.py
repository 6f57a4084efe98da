"""R's model frame, for one partition: every variable evaluated, and one choice of rows for all of them.

A row is dropped if any variable, its weight or its group is missing, or if its weight or its exposure is zero. A gap in
a variable that only signals read may instead leave the row unrated, and one in a feature may be imputed.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from eermstat.formula.evaluate.groups import group_codes
from eermstat.formula.evaluate.variables import Variable
from eermstat.formula.table.partitions import Partition
from eermstat.formula.table.undefined import Evaluated, Mask, among, refuse_undefined
from eermstat.inputs.refusals import Refusals, blame, refuse_rows
from eermstat.inputs.screening import screen_totals
from eermstat.inputs.values import narrow, numbers_or_categories, numeric, take


@dataclass(frozen=True)
class ModelFrame:
    """The evaluated variables of one partition.

    Attributes
    ----------
    number : int
        The partition's place in the table.
    index, values
        The index, and each variable's value by its number. They cover all rows.
    used : ndarray or None
        The positions of the rows that are kept; None if all are.
    dropped : Counter
        How many are not, by reason.
    weights, groups, frequencies : ndarray or None
        For the used rows only. Groups are codes into ``group_labels``.
    refusals : Refusals
        In training rows, the variables that cannot be used, for `learn` to report with those that it finds.
    rated : tuple
        For each of the spec's ``signals``, the mask of the used rows that have it; None if all do.
    exposure : ndarray or None
        For the used rows only.
    gaps : Counter
        For each variable whose gaps drop no row, the used cases in which it has one.
    """

    number: int
    index: pd.Index
    values: dict[int, Any] = field(default_factory=dict)
    used: np.ndarray | None = None
    dropped: Counter[str] = field(default_factory=Counter)
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    group_labels: pd.Index | None = None
    refusals: Refusals = field(default_factory=Refusals)
    frequencies: np.ndarray | None = None
    rated: tuple[Mask, ...] = ()
    exposure: np.ndarray | None = None
    gaps: Counter[int] = field(default_factory=Counter)

    @property
    def count(self) -> int:
        return len(self.index if self.used is None else self.used)

    def head(self, size: int) -> "ModelFrame":
        """The values in the first used rows."""
        rows = slice(size) if self.used is None else self.used[:size]
        return ModelFrame(self.number, self.index[rows], {n: take(v, rows) for n, v in self.values.items()})

    def conform(self, variables: list[Variable], groups: pd.Index | None = None) -> "ModelFrame":
        """The frame with codes that mean the same in all partitions: into the learned levels, and ``groups``."""
        values = {
            number: variables[number].conform(value, self.used) for number, value in self.values.items()
        }
        codes = self.groups
        if codes is not None and groups is not None:
            same = groups is self.group_labels
            places = np.arange(len(groups)) if same else groups.get_indexer(self.group_labels)
            codes = narrow(places, len(groups))[codes]
        return replace(self, values=values, groups=codes, group_labels=None)


@dataclass(frozen=True)
class FrameSpec:
    """What a model frame is to hold.

    Attributes
    ----------
    variables : mapping
        By number. Those in ``weights`` multiply into the rows' weights.
    groups : tuple of str
        The columns of cluster labels. With two, a group is a pair of labels.
    frequency : int or None
        The one among ``weights`` that says how many cases a row stands for.
    missing : {"drop", "raise"}
    training : bool
        Whether a model will be fitted to the rows, which are then screened for a row of totals.
    signals : tuple
        For each user, the variables in which a gap leaves a row unrated, and does not drop it.
    exposure, response : int or None
        Their variables. A row of no exposure must have no events.
    imputed : collection of int
        The variables whose gaps are filled in, and so drop no row.
    """

    variables: Mapping[int, Variable]
    weights: tuple[int, ...] = ()
    groups: tuple[str, ...] = ()
    missing: str = "drop"
    training: bool = False
    frequency: int | None = None
    signals: tuple[tuple[int, ...], ...] = ()
    exposure: int | None = None
    response: int | None = None
    imputed: Collection[int] = ()

    def columns(self) -> list[str]:
        """The columns that the variables read."""
        return list(dict.fromkeys(name for v in self.variables.values() for name in v.expression.columns()))

    def evaluate(self, partition: Partition) -> ModelFrame:
        """Evaluate the variables, and choose the rows."""
        index = partition.frame.index
        if not len(index):
            return ModelFrame(partition.number, index)
        values, missing, undefined, refusals = {}, [], [], Refusals()
        allowed: dict[int, Mask] = {}  # the gaps that drop no row
        for number, variable in self.variables.items():
            with refusals.about(variable.name), blame(variable.name):
                value, invalid = variable.expression.evaluate(partition)
                values[number] = numeric(value) if number in self.weights else numbers_or_categories(value)
                absent, invalid = Evaluated(values[number], invalid).irregular_rows()
                if number in self.imputed or any(number in signal for signal in self.signals):
                    allowed[number] = absent
                else:
                    missing.append((variable.name, absent))
                undefined.append((variable.name, invalid))
        if any(number not in values for number in self.weights):
            refusals.raise_any()
        missing += [(name, partition.series(name).isna().to_numpy()) for name in self.groups]

        kept = self._complete_rows(missing, index)
        dropped = Counter({"missing values": 0 if kept is None else int((~kept).sum())})
        frequencies = self._frequencies(values, kept, index)
        weights = self._take_weights(values, kept, index)
        if weights is not None and (zero := among(weights == 0, kept)).any():
            dropped["zero weight"], kept = int(zero.sum()), among(~zero, kept)
        exposure = self._take_exposure(values, kept, index)
        if exposure is not None and (zero := among(exposure == 0, kept)).any():
            dropped["zero exposure"], kept = int(zero.sum()), among(~zero, kept)
        for name, rows in undefined:
            with refusals.about(name):
                refuse_undefined(name, rows, kept, index)
        if not self.training:
            refusals.raise_any()
        elif not refusals and (kept is None or kept[-1]):
            screen_totals(map(partition.value, self.columns()), index)

        used = None if kept is None else np.flatnonzero(kept)
        chosen = slice(None) if used is None else used
        codes, labels = group_codes({name: partition.series(name).iloc[chosen] for name in self.groups})
        weights, frequencies, exposure = (
            x if x is None else x[chosen] for x in (weights, frequencies, exposure)
        )
        frame = ModelFrame(partition.number, index, values, used, +dropped, weights, codes, labels, refusals)
        holes = {number: rows if rows is None else rows[chosen] for number, rows in allowed.items()}
        gaps = Counter({number: _cases(rows, frequencies) for number, rows in holes.items()})
        rated = tuple(_rated_rows(signal, holes, frame.count) for signal in self.signals)
        return replace(frame, rated=rated, frequencies=frequencies, exposure=exposure, gaps=+gaps)

    def _take_exposure(self, values: dict[int, Any], kept: Mask, index: pd.Index) -> np.ndarray | None:
        if self.exposure not in values:
            return None
        name = self.variables[self.exposure].name
        with blame(name):
            exposure = numeric(values.pop(self.exposure))
        problem = f"exposure must be finite and 0 or more, but {name!r} is not"
        refuse_rows(among((exposure < 0) | np.isinf(exposure), kept), index, problem)
        if isinstance(events := values.get(self.response), np.ndarray):  # type: ignore[arg-type]
            problem = f"the response is not 0, though the exposure {name!r} is,"
            refuse_rows(among((exposure == 0) & (events != 0), kept), index, problem, "Correct or drop them")
        return exposure

    def _complete_rows(self, missing: list[tuple[str, Mask]], index: pd.Index) -> Mask:
        kept = None
        for name, rows in missing:
            if rows is not None and rows.any():
                if self.missing == "raise":
                    refuse_rows(rows, index, f"{name!r} is missing", 'Fill the gaps, or pass missing="drop"')
                kept = among(~rows, kept)
        return kept

    def _frequencies(self, values: dict[int, Any], kept: Mask, index: pd.Index) -> np.ndarray | None:
        if self.frequency is None:
            return None
        counts, name = values[self.frequency].astype(float), self.variables[self.frequency].name
        problem = f"freq_weights must be whole numbers, but {name!r} is not"
        refuse_rows(among(counts != np.floor(counts), kept), index, problem, "Pass it as weights= instead")
        return counts

    def _take_weights(self, values: dict[int, Any], kept: Mask, index: pd.Index) -> np.ndarray | None:
        """Take the factors of the weights out of ``values``, and multiply them."""
        weights = None
        for number in self.weights:
            factor = values.pop(number)
            problem = f"weights must be finite and 0 or more, but {self.variables[number].name!r} is not"
            refuse_rows(among((factor < 0) | np.isinf(factor), kept), index, problem)
            weights = factor if weights is None else weights * factor
        return weights


def _cases(rows: Mask, frequencies: np.ndarray | None) -> int:
    if rows is None:
        return 0
    return int(rows.sum() if frequencies is None else frequencies[rows].sum())


def _rated_rows(signal: Sequence[int], gaps: Mapping[int, Mask], count: int) -> Mask:
    """The rows in which all of a signal's variables have a value. One that ``gaps`` lacks is not in the table."""
    if not set(signal) <= gaps.keys():
        return np.zeros(count, bool)
    holes = [rows for number in signal if (rows := gaps[number]) is not None and rows.any()]
    return ~np.logical_or.reduce(holes) if holes else None
