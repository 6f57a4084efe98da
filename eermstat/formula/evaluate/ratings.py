"""Which rows each user rated: those in which every variable of their signal has a value."""

from collections.abc import Mapping, Sequence

import numpy as np

from eermstat.formula.table.undefined import Mask


def rated_rows(
    signals: Sequence[Sequence[int]], gaps: Mapping[int, Mask], used: np.ndarray | None, count: int
) -> tuple[Mask, ...]:
    """For each signal, given by its variables, a mask over the ``count`` used rows; None if it has no gap there.

    A variable that ``gaps`` does not list is absent from the table.
    """

    def rated(numbers: Sequence[int]) -> Mask:
        if not set(numbers) <= gaps.keys():
            return np.zeros(count, bool)
        holes = [rows if used is None else rows[used] for n in numbers if (rows := gaps[n]) is not None]
        return ~np.logical_or.reduce(holes) if any(map(np.any, holes)) else None

    return tuple(map(rated, signals))
