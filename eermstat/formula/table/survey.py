"""What each partition shows of a variable, and the levels that all partitions have between them."""

from collections.abc import Sequence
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

    @classmethod
    def of(cls, value: Value, used: np.ndarray | None) -> "Survey":
        if not isinstance(value, Factor):
            return cls("numeric", len(value) if value.ndim > 1 else 1)
        # A logical always has both levels, as in R. Text was read for these very rows, so its levels all occur.
        complete = value.kind == "logical" or value.kind == "text" and used is None
        present = value.levels if complete else value.present(used)
        declared = value.levels if value.kind == "declared" else ()
        # One level past the limit is enough to refuse the variable.
        return cls(value.kind, 1, declared, present[: MAX_LEVELS + 1], value.coding)


def merge_levels(surveys: Sequence[Survey]) -> list[Level]:
    """The levels that occur: sorted, or in their declared order, joined over partitions as Dask joins it."""
    present = {level for survey in surveys for level in survey.present}
    declared = dict.fromkeys(level for survey in surveys for level in survey.declared)
    return [level for level in declared if level in present] if declared else sort_levels(present)
