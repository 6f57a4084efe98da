"""Narrow floats as the decimals that their owner sees.

A ``float32`` that prints as 0.1 is 0.100000001490..., which is not equal to the 0.1 of a formula or a rule, and
lies beyond a break at 0.1. So it is read as the shortest decimal that stands for it, which is how it prints.
"""

import numpy as np

_CHUNK = 8_192  # numbers at a time, so that the intermediate arrays stay in the cache
_SMALL = 2.0**23  # below this, neighbours are less than 1 apart, and nothing is scaled down
_MOST_UP, _MOST_DOWN = 1e21, 1e9  # up to these, scaling nine digits by a power of ten rounds only once

# For each value of a float32's sign and exponent bits: k, where 10^k <= the gap between neighbours < 10^(k + 1).
_PLACE = np.floor((np.arange(512) % 256 - 150) * np.log10(2))
_UP, _DOWN = 10 ** np.maximum(-_PLACE - 1, 0), 10 ** np.maximum(_PLACE + 1, 0)


def widen(x: np.ndarray) -> np.ndarray:
    """Numbers of any shape as float64, with those of a narrower float as they print.

    Examples
    --------
    >>> widen(np.float32([0.1, 16.35, 3e10])).tolist()
    [0.1, 16.35, 30000000000.0]
    """
    if x.dtype.kind != "f" or x.itemsize >= 8:
        return x.astype(float, copy=False)
    if x.dtype != np.float32:
        return _as_printed(x)
    flat, result = x.ravel(), np.empty(x.size)
    with np.errstate(all="ignore"):
        for start in range(0, x.size, _CHUNK):
            _shortest(flat[start : start + _CHUNK], result[start : start + _CHUNK])
    return result.reshape(x.shape)


def _shortest(x: np.ndarray, result: np.ndarray) -> None:
    """At most one multiple of 10^(k + 1) rounds to each x. If none does, the nearest multiple of 10^k is it."""
    exponent = (x.view(np.uint32) >> 23).astype(np.intp)
    up, exact = _UP.take(exponent, mode="clip"), x.astype(float)
    is_small = np.abs(x).max() < _SMALL
    down = 1.0 if is_small else _DOWN.take(exponent)
    units = exact * up if is_small else exact * up / down
    coarse, fine = np.rint(units), np.rint(units * 10)
    if not is_small:
        coarse, fine = coarse * down, fine * down
    fits = (coarse / up).astype(np.float32) == x
    fine += fits * (coarse * 10 - fine)  # quicker than np.where, and exact in whole numbers
    np.divide(fine, up * 10, out=result)
    if not is_small or up.max() > _MOST_UP:
        extreme = ((up > _MOST_UP) | (down > _MOST_DOWN)) & (x != 0)
        result[extreme] = _as_printed(x[extreme])


def _as_printed(x: np.ndarray) -> np.ndarray:
    distinct, place = np.unique(x, return_inverse=True)
    return distinct.astype(str).astype(float)[place].reshape(x.shape)
