"""Functions as earlier releases computed them, for the designs that those stored. No new formula can call them.

A stored model's weights belong to the columns that it was fitted on, so it goes on computing those.
`eermstat.formula.design.migrations` puts these names into its expressions.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.formula.library import dates, texts
from eermstat.formula.library.operators import OPERATORS
from eermstat.inputs.times import instants, is_time, is_zoned, wall_clock
from eermstat.inputs.values import Factor, Value, logical, numeric, read

_UPPER = "A-ZÀ-ÖØ-Þ"
_LOWER = "a-zß-öø-ÿ"
_LATIN_CLASSES = {
    "digit": "0-9",
    "space": r"\s",
    "punct": r"!-/:-@\[-`{-~",
    "upper": _UPPER,
    "lower": _LOWER,
    "alpha": _UPPER + _LOWER,
    "alnum": "0-9" + _UPPER + _LOWER,
}


def column_in_version_1(column: pd.Series) -> Value:
    """Narrow floats in binary, and times by the wall clock."""
    if column.dtype.kind != "f":
        return wall_clock(read(column))
    return (
        column.to_numpy() if isinstance(column.dtype, np.dtype) else column.to_numpy(float, na_value=np.nan)
    )


def _python_pattern(pattern: str, ignore_case: bool, fixed: bool) -> re.Pattern[str]:
    if fixed:
        return re.compile(re.escape(pattern))
    spelled_out = re.sub(r"\[:(\w+):\]", lambda name: _LATIN_CLASSES[name[1]], pattern)
    return re.compile(spelled_out, re.IGNORECASE if ignore_case else 0)


def _grepl(
    pattern: str, x: Any, ignore_case: bool = False, perl: bool = False, fixed: bool = False
) -> Factor:
    x = texts.as_character(x)
    search = _python_pattern(pattern, ignore_case, fixed).search
    return logical(x.spread(np.array([bool(search(str(text))) for text in x.levels], bool), False))


def _substitute(count: int, pattern: str, new: str, x: Any, ignore_case: bool, fixed: bool = False) -> Factor:
    return texts.as_character(x).renamed(
        partial(_python_pattern(pattern, ignore_case, fixed).sub, new, count=count)
    )


def _by_the_clock(function: Callable[..., Any]) -> Callable[..., Any]:
    """A difference in which a time with a zone, beside one without, is read by the wall clock."""

    def difference(left: Any, right: Any, **options: Any) -> Any:
        if is_zoned(left) or is_zoned(right):
            times = [dates.as_time(x) if isinstance(x, str | Factor) else x for x in (left, right)]
            if all(is_time(x) and x.dtype.kind == "M" for x in times):
                left, right = dates.aligned(*times)
        return function(left, right, **options)

    return difference


RETIRED: dict[str, Callable[..., Any]] = {
    "round in version 1": lambda x, digits=0: np.round(numeric(x), int(digits)),
    "as.Date in version 1": lambda x, format=None: instants(dates.as_time(x, format=format)),
    "grepl in version 2": _grepl,
    "sub in version 2": partial(_substitute, 1),
    "gsub in version 2": partial(_substitute, 0),
    "toupper in version 2": texts.textwise(str.upper),
    "tolower in version 2": texts.textwise(str.lower),
    "format in version 2": lambda x, format: dates.formatted(wall_clock(x), re.sub("%[zZ]", "", format)),
    "difftime in version 2": _by_the_clock(dates.difftime),
    "- in version 2": _by_the_clock(OPERATORS["-"]),
}
