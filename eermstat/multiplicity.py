"""Adjusting p-values for the number of tests, as rules and contrasts both do."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """Holm's adjustment, which bounds the chance of any false finding however the tests are related.

    As in R's ``p.adjust``, a NaN is a test that was not made: it stays NaN, and does not count.

    Examples
    --------
    >>> holm([0.01, 0.02, float("nan"), float("nan")]).tolist()
    [0.02, 0.02, nan, nan]
    """
    raw = np.asarray(p_values, dtype=float)
    tested = np.argsort(raw)[: np.count_nonzero(~np.isnan(raw))]  # NaN sorts last
    adjusted = np.full(len(raw), np.nan)
    adjusted[tested] = np.maximum.accumulate(raw[tested] * np.arange(len(tested), 0, -1))
    return np.minimum(adjusted, 1)
