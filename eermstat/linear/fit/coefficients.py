"""The table of a fit's weights, with their errors, tests and intervals."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from eermstat.core.data.columns import Vector
from eermstat.inputs.arguments import share
from eermstat.linear.fit.record import Fit
from eermstat.linear.fit.tables import beside_erm

NORMAL_DF = 1e18  # t on this many degrees of freedom is the normal, to every digit


def critical(df: Any, alpha: float) -> Any:
    """The two-sided critical value of t; of the normal, where ``df`` is inf."""
    return stdtrit(np.minimum(df, NORMAL_DF), 1 - share("alpha", alpha) / 2)


def standard_errors(fit: Fit) -> Vector:
    return np.sqrt(np.maximum(fit.variances, 0))


def degrees_of_freedom(fit: Fit) -> Vector:
    return fit.df_of(fit.leading.weights, standard_errors(fit))


def tidy(fit: Fit, alpha: float = 0.05) -> pd.DataFrame:
    """`tests`, beside plain ERM's."""
    return beside_erm(tests(fit, alpha), None if fit.erm is None else tests(fit.erm))


def tests(fit: Fit, alpha: float = 0.05) -> pd.DataFrame:
    """A row for each weight, in broom's columns. A weight that the program fixes exactly has no test."""
    index = pd.Index(fit.names, name="term")
    return wald_table(
        fit.point.params, standard_errors(fit), degrees_of_freedom(fit), alpha, index, fit.tested
    )


def wald_table(
    estimate: Vector, error: Vector, df: Vector, alpha: float, index: pd.Index, tested: Any = True
) -> pd.DataFrame:
    """Intervals of any estimates, and tests of those that are ``tested``, in broom's columns."""
    statistic = estimate / np.where((error > 0) & tested, error, np.nan)
    half = critical(df, alpha) * error
    columns = {
        "estimate": estimate,
        "std_error": error,
        "statistic": statistic,
        "p_value": 2 * stdtr(np.minimum(df, NORMAL_DF), -np.abs(statistic)),
        "conf_low": estimate - half,
        "conf_high": estimate + half,
    }
    return pd.DataFrame(columns, index)


def exponentiated(table: pd.DataFrame) -> pd.DataFrame:
    """Ratios in place of their logarithms. As in broom, the errors and tests stay on the link's scale."""
    with np.errstate(over="ignore"):
        names = table.columns.intersection(["estimate", "conf_low", "conf_high", "erm_estimate"])
        return table.assign(**{name: np.exp(table[name]) for name in names})


def conf_int(fit: Fit, alpha: float = 0.05) -> pd.DataFrame:
    """The intervals, with their ends in columns 0 and 1, as in statsmodels."""
    half = critical(degrees_of_freedom(fit), alpha) * standard_errors(fit)
    return pd.DataFrame(fit.point.params[:, None] + np.outer(half, [-1, 1]), fit.names, [0, 1])
