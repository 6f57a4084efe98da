"""The real rows with their decisions, and the hold-out on which whatever is searched for is measured."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.rules.language.cells import Cells, Ints, Mask


@dataclass(frozen=True)
class Records:
    """The real rows, their decisions, and which of them are kept away from the search."""

    cells: Cells
    decisions: pd.Series
    held_out: Mask

    def fitting(self, limit: int, rng: np.random.Generator) -> Ints:
        """Up to ``limit`` of the rows that are not held out."""
        return rng.permutation(np.flatnonzero(~self.held_out))[:limit]


def hold_out(n: int, share: float, rng: np.random.Generator) -> Mask:
    if not isinstance(share, int | float) or not 0 <= share <= 0.9:
        raise EERMError(f"holdout must be a share of the rows from 0 to 0.9, but got {share!r}.")
    return rng.permutation(n) < int(share * n)
