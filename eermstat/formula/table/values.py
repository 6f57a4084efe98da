"""Constants of a formula, as plain data."""

from typing import Any

import numpy as np

from eermstat.inputs.levels import plain_level
from eermstat.inputs.values import Factor, is_time

Expression = tuple[Any, ...]  # what evaluates to a value; see the expressions module


def constant(result: Any) -> Any:
    """What reads no column, as builtins; dates stay as they are."""
    if isinstance(result, Factor):
        result = result.spread(np.array(result.levels, object), np.nan)
    if isinstance(result, np.datetime64 | np.timedelta64) or is_time(result):
        return np.asarray(result)
    if isinstance(result, np.ndarray):
        return constant(result.tolist())
    if isinstance(result, list | tuple | range):
        return [constant(item) for item in result]
    return None if result is None else plain_level(result)
