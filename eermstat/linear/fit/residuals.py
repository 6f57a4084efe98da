"""What a fit says of each of its own rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.core.objective.cox import CoxRows
from eermstat.core.objective.losses import TINY
from eermstat.core.objective.risks import RowLoss
from eermstat.linear.fit import survival

COLUMNS = ("fitted", "linear", "resid", "resid_deviance", "resid_pearson", "leverage")


def of_block(name: str, rows: RowLoss, mean_weight: float, block: Any) -> Matrix:
    """One of `COLUMNS` but the last. As in R, deviance and Pearson residuals carry the root of the row's weight."""
    batch, loss, origin = Batch.of(block), rows.loss, rows.origin
    centred = batch.z.dot(rows.coefs)
    linear = origin + centred + (0.0 if batch.offset is None else batch.offset)
    if name in ("fitted", "linear"):
        return (loss.mean(linear) if name == "fitted" else linear)[:, None]
    if isinstance(rows, CoxRows):
        return survival.residuals(name, rows, mean_weight, batch)[:, None]
    y, eta = loss.arguments(batch, centred, origin)
    values = y - loss.mean(eta)
    if name != "resid":
        squares = (
            loss.value(y, eta)
            if name == "resid_deviance"
            else values**2 / np.maximum(loss.variance(eta), TINY)
        )
        values = np.sign(values) * np.sqrt(mean_weight * batch.weigh(np.maximum(squares, 0)))
    return values[:, None]


def leverages(
    leverage: Callable[[Batch], Vector] | None, batch_of: Callable[[Any], Batch], block: Any
) -> Matrix:
    """NaN for a fit that has no ``leverage``."""
    batch = batch_of(block)
    return (np.full(len(batch), np.nan) if leverage is None else leverage(batch))[:, None]
