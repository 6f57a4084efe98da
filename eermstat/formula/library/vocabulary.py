"""The functions that a formula knows, by name.

Stored designs call the row-wise ones by these names and with these arguments, so to change either, retire the
old function and migrate to it (`retired`).
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from eermstat.formula.library import (
    combinations,
    dates,
    factors,
    functions,
    operators,
    polynomials,
    splines,
    summaries,
    survival,
    texts,
)
from eermstat.formula.library.functions import elementwise
from eermstat.inputs.times import in_zone
from eermstat.inputs.values import categorical, gaps, logical, numeric

Functions = dict[str, Callable[..., Any]]

_AS_IN_NUMPY = "log10 log2 log1p exp expm1 sqrt abs sign floor trunc sin cos tan sinh cosh tanh"
_SPECIAL = {"plogis": "expit", "qlogis": "logit", "pnorm": "ndtr", "qnorm": "ndtri", "lgamma": "gammaln"}

# Each row's result depends on that row alone.
ROW_WISE: Functions = {
    **{name: elementwise(getattr(np, name)) for name in _AS_IN_NUMPY.split()},
    **{name: elementwise(getattr(np, name)) for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
    **{name: elementwise(getattr(special, theirs)) for name, theirs in _SPECIAL.items()},
    **{name: partial(dates.part, part) for name, part in dates.PARTS.items()},
    "I": lambda x: x,
    "+": numeric,
    "-": elementwise(np.negative),
    "!": lambda x: logical(numeric(x) == 0, gaps(x)),
    "ceiling": elementwise(np.ceil),
    "log": functions.log,
    "round": functions.round_,
    "signif": functions.signif,
    "pmin": functions.pmin,
    "pmax": functions.pmax,
    "ifelse": functions.ifelse,
    "is.na": lambda x: logical(gaps(x)),
    "as.logical": functions.as_logical,
    "xor": lambda x, y: logical((numeric(x) != 0) != (numeric(y) != 0), gaps(x) | gaps(y)),
    "as.character": texts.as_character,
    "toupper": texts.letterwise(str.upper),
    "tolower": texts.letterwise(str.lower),
    "trimws": texts.textwise(lambda text: text.strip(" \t\r\n")),
    "nchar": texts.nchar,
    "substr": texts.substr,
    "substring": texts.substring,
    "paste": texts.paste,
    "paste0": texts.paste0,
    "grepl": texts.grepl,
    "sub": partial(texts.substitute, 1),
    "gsub": partial(texts.substitute, 0),
    "startsWith": texts.starts_with,
    "endsWith": texts.ends_with,
    "as.Date": dates.as_date,
    "as.POSIXct": dates.as_time,
    "difftime": dates.difftime,
    "wday": dates.weekday_number,
    "weekdays": dates.weekdays,
    "months": dates.months,
    "quarters": dates.quarters,
    "cbind": functions.cbind,
    "C": factors.coded,
    "c": functions.combine,
    "list": lambda *items: list(items),
    "seq": operators.sequence,
}

# Each takes training values, and gives a constant.
SUMMARIES: Functions = {
    "mean": summaries.mean,
    "sum": summaries.total,
    "var": summaries.variance,
    "sd": summaries.deviation,
    "min": summaries.minimum,
    "max": summaries.maximum,
    "range": summaries.extent,
    "median": summaries.median,
    "quantile": summaries.quantile,
    "IQR": summaries.interquartile_range,
}

# Each takes training values, and gives a Transform that names one of the LEARNED functions.
LEARNERS: Functions = {
    **dict.fromkeys(["factor", "ordered", "droplevels"], factors.learn_factor),
    **dict.fromkeys(["as.factor", "as.ordered"], factors.learn_as_factor),
    **dict.fromkeys(["as.numeric", "as.double"], partial(factors.learn_numbers, False)),
    **dict.fromkeys(["poly", "polym"], polynomials.learn_poly),
    "as.integer": partial(factors.learn_numbers, True),
    "relevel": factors.learn_relevel,
    "interaction": factors.learn_interaction,
    "strata": survival.learn_strata,
    "as.event": survival.learn_event,
    "addNA": factors.learn_gap_level,
    "format": dates.learn_format,
    "cut": factors.learn_cut,
    "scale": summaries.learn_scale,
    "standardize": summaries.learn_standardize,
    "center": summaries.learn_center,
    "bs": splines.learn_bs,
    "ns": splines.learn_ns,
    "cr": partial(splines.learn_cubic, False),
    "cc": partial(splines.learn_cubic, True),
    "te": splines.learn_tensor,
}

# Row-wise too, but called only by expressions that this package builds, and never by name in a formula.
LEARNED: Functions = {
    "factor": factors.factor,
    "numbers": factors.numbers,
    "reorder": factors.reorder,
    "interaction": factors.interaction,
    "gap level": factors.gap_level,
    "intervals": factors.intervals,
    "rescale": summaries.rescale,
    "polynomial": polynomials.polynomial,
    "spline": splines.spline,
    "cubic": splines.cubic,
    "tensor": splines.tensor,
    "ufunc": functions.ufunc,
    "in zone": in_zone,
    "formatted": dates.formatted,
    "classes": categorical,
    "duration": survival.duration,
    "entry": survival.entry,
    "event": survival.event,
    "observed": survival.observed,
    "combination": numeric,
    "basis column": combinations.basis_column,
    "near rated": combinations.near_rated,
    "lookup": combinations.lookup,
    "on rater's scale": combinations.on_raters_scale,
    "success share": functions.success_share,
    "trial count": functions.trial_count,
}

# Functions of numpy and methods of pandas that are ours under another name, with the settings they imply.
SYNONYMS: dict[Any, tuple[str, dict[str, Any]]] = {np.where: ("ifelse", {})}
for _theirs in ("mean", "sum", "var", "std", "min", "max", "median", "quantile"):
    _ours = "sd" if _theirs == "std" else _theirs
    _numpy = (_ours, {"ddof": 0} if _ours in ("var", "sd") else {})
    SYNONYMS[getattr(pd.Series, _theirs)] = (_ours, {})
    SYNONYMS[getattr(np, _theirs)] = SYNONYMS[getattr(np, "nan" + _theirs)] = _numpy
