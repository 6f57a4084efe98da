"""The changes to a card that are worth a fit, by their score statistics on a sample of the rows.

One product of matrices gives the statistic of every condition: as a new rule, in place of any rule, and as a further
condition of any rule.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from eermstat.rules.language.cells import Floats
from eermstat.rules.search.additive_model import AdditiveModel

RIDGE = 1e-6  # the least curvature that a condition is taken to have


class Statistics(NamedTuple):
    """About how much the loss falls with each condition (a column).

    ``added`` is for a new rule. The others have a row for each rule: the condition takes its place, narrows it,
    or narrows its complement.
    """

    added: Floats
    swapped: Floats
    inside: Floats
    outside: Floats


def _contrast(residual: Floats, curvature: Floats, all_residual: Floats, all_curvature: Floats) -> Floats:
    """The score statistic of a part of some rows against the rest of them."""
    share = (curvature / (all_curvature[:, None] + RIDGE)).clip(0, 1)
    return (residual - share * all_residual[:, None]) ** 2 / (np.abs(curvature) * (1 - share) + RIDGE) / 2


def score_statistics(model: AdditiveModel, met: np.ndarray) -> Statistics:
    """``met`` says which conditions (its rows) the first rows of the pool (its columns) meet."""
    rows = slice(met.shape[1])
    residuals, curvatures = model.working(rows)
    design = np.column_stack([np.ones(len(model.design)), model.design]).astype(np.float32)[
        model.patterns[rows]
    ]
    weighted = np.hstack([design * each[:, None].astype(np.float32) for each in (residuals, curvatures)])
    # Row j is within rule j, and row 0 within all rows.
    residual, curvature = np.split((met @ weighted).T.astype(float), 2)
    own_residual, hessian = np.split((weighted.T @ design).astype(float), 2)
    own_residual = own_residual[:, 0]
    own_curvature = hessian[0]

    inverse = np.linalg.inv(hessian + (RIDGE + 1e-5 * hessian[0, 0]) * np.eye(len(hessian)))
    projection = inverse @ curvature
    variance = np.maximum(curvature[0] - (curvature * projection).sum(axis=0), 0) + RIDGE
    coefficient = (residual[0] - own_residual @ projection) / variance
    added = coefficient**2 * variance / 2
    left = model.coefficients[:, None] - projection[1:] * coefficient
    needed = left**2 / (np.diag(inverse)[1:, None] + projection[1:] ** 2 / variance) / 2

    inside = (residual, curvature, own_residual, own_curvature)
    return Statistics(
        added,
        added - needed,
        _contrast(*(each[1:] for each in inside)),
        _contrast(*(each[0] - each[1:] for each in inside)),
    )


def best_places(merits: Floats, n: int) -> Iterator[Sequence[int]]:
    """The indices of the ``n`` highest merits, as far as they are finite."""
    for flat in np.argsort(-merits, axis=None, kind="stable")[:n]:
        if np.isfinite(merits.flat[flat]):
            yield [int(index) for index in np.unravel_index(flat, merits.shape)]
