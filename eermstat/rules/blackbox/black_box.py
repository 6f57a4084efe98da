"""The black box: asked in blocks, its answers checked and counted."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs.levels import Level
from eermstat.rules.blackbox.space import Space
from eermstat.rules.language.cells import Floats, Ints, to_numbers
from eermstat.rules.language.decisions import as_decisions, ordered_levels, ranks
from eermstat.rules.language.outcomes import Band, Outcome
from eermstat.rules.language.rounding import round_cut

BLOCK = 20_000  # the most rows in one call
BANDS = 5  # into which local rules cut a numeric decision


class BlackBoxError(EERMError):
    """The black box raised, or the cap on queries is spent."""


class BlackBox:
    """A function, or anything with ``predict``, that must give one decision for each input."""

    def __init__(self, model: Any, takes_arrays: bool = False) -> None:
        self.takes_arrays, self.model = takes_arrays, model
        self.predict = getattr(model, "predict", model)
        self.queries = 0
        if not callable(self.predict):
            raise BlackBoxError(
                f"the black box must be a function or have a predict method, but got {type(model).__name__}. "
                "With decisions alone, use rules.summarize(data, decisions)."
            )

    def __call__(self, inputs: Any) -> pd.Series:
        n = len(inputs)
        self.queries += n
        try:
            answer = self.predict(np.array(inputs) if self.takes_arrays else inputs)
        except Exception as error:
            raise BlackBoxError(
                f"the black box raised {type(error).__name__} on a batch of {n} inputs: {error}. It must "
                "take a batch shaped like the data, in which values from different rows are combined."
            ) from error
        index = getattr(inputs, "index", None)
        return as_decisions(
            answer, index if isinstance(index, pd.RangeIndex) else n, "the black box's answer"
        )

    def ask(self, space: Space, rows: Ints) -> pd.Series:
        blocks = [self(space.inputs(rows[start : start + BLOCK])) for start in range(0, len(rows), BLOCK)]
        return pd.concat(blocks, ignore_index=True)


@dataclass(frozen=True)
class OutcomeScale:
    """The outcomes of local rules, numbered: the classes, or for regression a few bands of values."""

    task: str
    outcomes: list[Any]

    @classmethod
    def learn(cls, decisions: pd.Series, task: str, order: Sequence[Level] | None) -> "OutcomeScale":
        if task != "regression":
            return cls(task, ordered_levels(decisions, task, order))
        distinct, counts = np.unique(to_numbers(decisions), return_counts=True)
        share = counts.cumsum()[:-1] / counts.sum()
        windows = np.searchsorted(share, (np.arange(1, BANDS)[:, None] + [-0.2, 0.2]) / BANDS)
        edges = set()
        for first, last in windows.clip(max=len(share) - 1) if len(share) else ():
            # A band includes its lower edge, so the edge must lie above the last value of the band below.
            above = np.array([(distinct[first] + distinct[first + 1]) / 2, distinct[last + 1]])
            edges.add(round_cut(above, 0, 0)[1])
        return cls(task, [Band(*ends) for ends in pairwise([-np.inf, *sorted(edges), np.inf])])

    def including(self, decisions: pd.Series) -> "OutcomeScale":
        """The scale with any class that it had not met."""
        new = [level for level in ordered_levels(decisions, "classification") if level not in self.outcomes]
        return OutcomeScale(self.task, self.outcomes + new)

    def values(self, decisions: pd.Series) -> Floats:
        """The decisions as numbers: themselves, or the numbers of their classes."""
        if self.task == "regression":
            return to_numbers(decisions)
        return ranks(decisions, self.outcomes).astype(float)

    def labels(self, values: Floats) -> Ints:
        """The number of each value's outcome."""
        if self.task == "regression":
            return np.searchsorted([band.high for band in self.outcomes], values, side="right")
        return values.astype(np.intp)

    def number(self, outcome: Outcome) -> int:
        """The number of a class, or of the band that holds a value."""
        if self.task == "regression" and isinstance(outcome, int | float):
            return int(self.labels(np.array([outcome]))[0])
        for number, known in enumerate(self.outcomes):
            if known == outcome or str(known) == str(outcome):
                return number
        raise EERMError(f"the outcome {outcome!r} is none of the black box's: {self.outcomes}.")
