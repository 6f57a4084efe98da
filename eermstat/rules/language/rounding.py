"""Round numbers for thresholds. A threshold is rounded before it is ever scored, so what prints is exact."""

import math

import numpy as np


def roundest(low: float, high: float) -> float:
    """The number from ``low`` to ``high`` that is a multiple of the coarsest of ..., 10, 5, 1, 0.5, ..."""
    if low <= 0 <= high:
        return 0.0
    top = math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(top, max(top - 16, -300), -1):
        for unit in (10, 5):
            middle = (low / 2 + high / 2) / 10.0 ** (power - 1) / unit
            for multiple in (math.ceil(middle - 0.5), math.floor(middle), math.ceil(middle)):
                if low <= (value := float(f"{multiple * unit}e{power - 1}")) <= high:
                    return value
    return float(low)


def round_cut(low: float, high: float) -> tuple[str, float]:
    """The roundest upper bound that keeps ``low`` and shuts out ``high``."""
    value = roundest(low, high)
    return "<" if value == high else "<=", value


def as_in_decimals(total: np.ndarray, largest: np.ndarray) -> np.ndarray:
    """Sums or differences with 14 digits of their ``largest`` parts, so that 0.1 + 0.2 meets "<= 0.3"."""
    with np.errstate(all="ignore"):
        digits = 13 - np.floor(np.log10(largest))
        unit = 10.0**digits
        return np.where((digits >= 0) & (digits <= 22), np.round(total * unit) / unit, total)


def significant(value: float, digits: int) -> float:
    return float(f"{value:.{digits - 1}e}")
