"""The difference between two fits in a held-out measure, with its error by the jackknife.

Both are measured on the same rows, and a case or a cluster is left out of both at once. So a row that is hard for
both fits adds nothing to the error.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eermstat.core.data.columns import Index, Vector
from eermstat.linear.analysis.held_out import HeldOut
from eermstat.linear.analysis.scores import ratio

PARTS = (
    40  # a measure that is no mean is computed anew for each part that is left out, so cases go in this many
)


class PairedDifference(NamedTuple):
    baseline: float
    value: float
    error: float
    df: int
    cases: int


def paired(name: str, first: HeldOut, second: HeldOut, ways: Sequence[Index], seed: int) -> PairedDifference:
    """On the rows that both use. Of two ``ways`` of clustering, the one that gives the larger error counts."""
    both = first.counts_in(name) & second.counts_in(name)
    fits = [each if both.all() else each.rows(both) for each in (first, second)]
    cases, errors = fits[0].cases, []
    for way in ways or [None]:  # type: ignore[list-item]
        units = np.arange(len(cases)) if way is None else np.unique(way[both], return_inverse=True)[1]
        sizes = cases if way is None else np.ones(units.max(initial=-1) + 1)
        if sizes.sum() < 2:
            errors.append((np.nan, 1))
        elif name in first.shares:
            errors.append(_error(*_without_each(name, fits, units, sizes)))
        else:
            errors.append(_error(*_without_parts(name, fits, units, sizes, seed)))
    return PairedDifference(fits[0].value(name), fits[1].value(name), *max(errors), int(cases.sum()))


def _error(differences: Vector, counts: Vector) -> tuple[float, int]:
    """The jackknife's standard error, and its degrees of freedom."""
    total = counts.sum()
    with np.errstate(invalid="ignore"):
        squares = counts @ (differences - counts @ differences / total) ** 2
    return float(np.sqrt(squares * (total - 1) / total)), int(total) - 1


def _without_each(name: str, fits: Sequence[HeldOut], units: Index, sizes: Vector) -> tuple[Vector, Vector]:
    """The difference without one of the ``sizes`` equal members of each unit."""
    found = []
    with np.errstate(invalid="ignore"):
        for fit in fits:
            sums = np.array([np.bincount(units, each) for each in fit.shares[name]])
            found.append(ratio(name, sums.sum(axis=1, keepdims=True) - sums / sizes))
        return found[1] - found[0], sizes


def _without_parts(
    name: str, fits: Sequence[HeldOut], units: Index, sizes: Vector, seed: int
) -> tuple[Vector, Vector]:
    """The difference without each of a few parts, among which the members are dealt at random."""
    rng, left, parts = np.random.default_rng(seed), sizes.astype(np.int64), int(min(PARTS, sizes.sum()))
    dealt = rng.permutation(len(sizes)) % parts
    found = []
    for part in range(parts):
        out = dealt == part if sizes.max() == 1 else rng.binomial(left, 1 / (parts - part))
        left, kept = left - out, (1 - out / sizes)[units]
        found.append(fits[1].value(name, kept) - fits[0].value(name, kept))
    return np.array(found), np.ones(parts)
