"""The functions that a formula knows, by name."""

from collections.abc import Callable
from typing import Any

import numpy as np

from eermstat.formula import functions, operators
from eermstat.formula.values import categorical, gaps, logical, numeric
from dataclasses import replace

ROW_WISE: dict[str, Callable[..., Any]] = {
    **{n: functions.elementwise(getattr(np, n)) for n in "log10 log2 log1p exp sqrt abs".split()},
    "I": lambda x: x,
    "-": functions.elementwise(np.negative),
    "log": functions.log,
    "ifelse": functions.ifelse,
    "as.numeric": numeric,
    "factor": lambda x: replace(categorical(x), kind="sorted"),
    "C": lambda x: replace(categorical(x), kind="sorted"),
    "success share": functions.success_share,
    "trial count": functions.trial_count,
}
