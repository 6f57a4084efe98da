"""The table of a fit's weights, with their errors, tests and intervals."""

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from eermstat.inputs.arguments import share
from eermstat.linear.fit.record import Fit

NORMAL_DF = 1e18  # t on this many degrees of freedom is the normal, to every digit


def critical(df: float, alpha: float) -> float:
    """The two-sided critical value of t; of the normal, where ``df`` is inf."""
    return float(stdtrit(min(df, NORMAL_DF), 1 - share("alpha", alpha) / 2))


def standard_errors(fit: Fit) -> pd.Series:
    return fit.named(np.sqrt(np.maximum(fit.variances, 0)))


def tidy(fit: Fit, alpha: float = 0.05) -> pd.DataFrame:
    """`tests`, beside plain ERM's p-values: a weight can be significant only because the signal holds its feature."""
    return tests(fit, alpha).assign(
        erm_p_value=np.nan if fit.erm is None else tests(fit.erm)["p_value"].to_numpy()
    )


def tests(fit: Fit, alpha: float = 0.05) -> pd.DataFrame:
    """A row for each weight, in broom's columns. A weight that the program fixes exactly has no test."""
    estimate, error = fit.point.params, standard_errors(fit).to_numpy()
    statistic, half = estimate / np.where(error > 0, error, np.nan), critical(fit.df_tests, alpha) * error
    columns = {
        "estimate": estimate,
        "std_error": error,
        "statistic": statistic,
        "p_value": 2 * stdtr(min(fit.df_tests, NORMAL_DF), -np.abs(statistic)),
        "conf_low": estimate - half,
        "conf_high": estimate + half,
    }
    return pd.DataFrame(columns, pd.Index(fit.names, name="term"))


def conf_int(fit: Fit, alpha: float = 0.05) -> pd.DataFrame:
    """The intervals, with their ends in columns 0 and 1, as in statsmodels."""
    half = critical(fit.df_tests, alpha) * np.sqrt(np.maximum(fit.variances, 0))
    return pd.DataFrame(fit.point.params[:, None] + np.outer(half, [-1, 1]), fit.names, [0, 1])
