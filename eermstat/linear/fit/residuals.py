"""What a fit says of each of its own rows."""

from typing import Any

import numpy as np

from eermstat.core.data.columns import Matrix
from eermstat.core.data.sample import Batch
from eermstat.core.inference.sandwich import leverage
from eermstat.core.objective.risks import RowLoss

COLUMNS = ("fitted", "linear", "resid", "resid_deviance", "resid_pearson", "leverage")


def of_block(name: str, rows: RowLoss, mean_weight: float, hat: Matrix | None, block: Any) -> Matrix:
    """One of `COLUMNS`. As in R, deviance and Pearson residuals carry the square root of the row's weight."""
    batch, loss, origin = Batch.of(block), rows.loss, rows.origin
    centred = batch.z.dot(rows.coefs)
    linear = origin + centred + (0.0 if batch.offset is None else batch.offset)
    if name in ("fitted", "linear"):
        return (loss.mean(linear) if name == "fitted" else linear)[:, None]
    y, eta = loss.arguments(batch, centred, origin)
    values = y - loss.mean(eta)
    if name == "leverage":
        values = np.nan * y if hat is None else leverage(batch, hat, loss.expand(y, eta).curvature)
    elif name != "resid":
        squares = loss.value(y, eta) if name == "resid_deviance" else values**2 / loss.variance(eta)
        values = np.sign(values) * np.sqrt(mean_weight * batch.weigh(np.maximum(squares, 0)))
    return values[:, None]
