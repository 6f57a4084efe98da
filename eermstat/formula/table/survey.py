"""What each partition shows of a variable, and the levels that all partitions have between them."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from eermstat.inputs.levels import Level, sort_levels
from eermstat.inputs.screening import MAX_LEVELS
from eermstat.inputs.values import Factor, Value


class Survey(NamedTuple):
    """A variable in one partition: "numeric" with its ``width``, or the kind of its factor with its levels."""

    kind: str
    width: int = 1
    declared: Sequence[Level] = ()
    present: Sequence[Level] = ()
    coding: Any = None
    counts: Sequence[int] = ()  # of the levels that are present, for text

    @classmethod
    def of(cls, value: Value, used: np.ndarray | None, most: int = MAX_LEVELS) -> "Survey":
        if not isinstance(value, Factor):
            return cls("numeric", len(value) if value.ndim > 1 else 1)
        # One level past the limit is enough to refuse the variable.
        if value.kind == "text":
            counts = dict(islice(value.counts(used).items(), most + 1))
            return cls("text", present=list(counts), counts=list(counts.values()))
        present = value.levels if value.kind == "logical" else value.present(used)  # as in R, both truths
        declared = value.levels if value.kind == "declared" else ()
        return cls(value.kind, 1, declared, present[: most + 1], value.coding)


def merge_levels(surveys: Sequence[Survey]) -> list[Level]:
    """The levels that occur: sorted, or in their declared order, joined over partitions as Dask joins it."""
    present = {level for survey in surveys for level in survey.present}
    declared = dict.fromkeys(level for survey in surveys for level in survey.declared)
    return [level for level in declared if level in present] if declared else sort_levels(present)
