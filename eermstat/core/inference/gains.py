"""What a fit keeps of plain ERM's accuracy, and where its explainability comes from.

With T the variance of the predictions and R^2 = 1 - V / T the share that the signal accounts for, V = T * (1 - R^2).
So the entropy falls in two ways: the predictions get flatter, which any signal buys, even noise; or they follow the
signal more closely. Subscript 0 is plain ERM.
"""

from typing import Any

import numpy as np

from eermstat.core.inference.entropy import explainability

NO_GAIN = 1e-11  # a smaller share of the null model's risk is within an engine's error


def kept(cost: Any, erm_cost: Any, null_risk: float) -> Any:
    """(Lnull - L) / (Lnull - L0); NaN where plain ERM gains nothing over the null model."""
    gain = null_risk - erm_cost
    left = np.where(np.abs(null_risk - cost) > NO_GAIN * gain, null_risk - cost, 0.0)
    return left / np.where(gain > NO_GAIN * null_risk, gain, np.nan)


def flattening(variance: Any, erm_variance: Any) -> Any:
    """ln(T0 / T) / 2."""
    return explainability(variance, erm_variance)


def following(cond_var: Any, variance: Any, erm_cond_var: Any, erm_variance: Any) -> Any:
    """ln((1 - R0^2) / (1 - R^2)) / 2. A constant prediction follows nothing, so there it is 0."""
    with np.errstate(invalid="ignore"):
        rest = explainability(cond_var, erm_cond_var) - flattening(variance, erm_variance)
    return np.where((variance == 0) & np.isfinite(erm_variance), 0.0, rest)
