"""The changes to a card that are worth a fit, by their score statistics on a sample of the rows.

The rows are the pool's first. A matrix ``met`` has a line for each condition or rule, and says which rows meet it.
"""

import numpy as np

from eermstat.rules.language.cells import Floats
from eermstat.rules.search.additive_model import AdditiveModel

RIDGE = 1e-6  # the least curvature that a condition is taken to have


def contrasts(model: AdditiveModel, parents: np.ndarray, met: np.ndarray) -> Floats:
    """For each parent (a row), about how much the loss falls if each condition (a column) parts its rows in two."""
    weighted = np.vstack([parents * each.astype(np.float32) for each in model.working(slice(met.shape[1]))])
    residual, curvature = np.split((weighted @ met.T).astype(float), 2)
    all_residual, all_curvature = np.split(weighted.sum(axis=1, keepdims=True, dtype=float), 2)
    share = (curvature / (all_curvature + RIDGE)).clip(0, 1)
    return (residual - share * all_residual) ** 2 / (np.abs(curvature) * (1 - share) + RIDGE) / 2


def score_statistics(model: AdditiveModel, *met: np.ndarray) -> Floats:
    """About how much the loss falls with each new rule (a column).

    In row j it takes the place of rule j, and in the last row it is added to them all.
    """
    rows = slice(met[0].shape[1])
    residuals, curvatures = model.working(rows)
    design = np.column_stack([np.ones(len(model.design)), model.design]).astype(np.float32)
    design = design[model.patterns[rows]]
    weighted = np.column_stack(
        [residuals.astype(np.float32), design * curvatures[:, None].astype(np.float32)]
    )
    products = np.vstack([block @ weighted for block in met]).T.astype(float)
    residual = products[0]
    curvature = products[1:]  # with the constant, and then with each rule
    own_products = (weighted.T @ design).astype(float)
    hessian = own_products[1:]

    inverse = np.linalg.inv(hessian + (RIDGE + 1e-5 * hessian[0, 0]) * np.eye(len(hessian)))
    projection = inverse @ curvature
    variance = np.maximum(curvature[0] - (curvature * projection).sum(axis=0), 0) + RIDGE
    coefficient = (residual - own_products[0] @ projection) / variance
    added = coefficient**2 * variance / 2
    left = model.coefficients[:, None] - projection[1:] * coefficient
    needed = left**2 / (np.diag(inverse)[1:, None] + projection[1:] ** 2 / variance) / 2
    return np.vstack([added - needed, added])
