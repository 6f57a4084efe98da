"""``es.summary_col``: the weights of several fits, with a column for each."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs import arguments
from eermstat.linear.results import Results
from eermstat.report import Note, Summary, Table
from eermstat.report.cells import format_value

NOTE = (
    "Each weight has its {level:g}% interval. A p-value says whether the input matters, so beside an EERM weight it "
    "is that of plain ERM's."
)


def summary_col(results: Sequence[Any] | Mapping[str, Any], alpha: float = 0.05) -> Summary:
    """A regression table: each weight with its interval, and plain ERM's weight with its test.

    statsmodels' function of this name takes our results too, but its stars test the EERM weights, and so do not say
    whether an input matters.

    Parameters
    ----------
    results : list of results, or dict of them by name
        From `eerm`, or from statsmodels.

    Examples
    --------
    >>> import eermstat as es
    >>> from sklearn.datasets import load_diabetes
    >>> data = load_diabetes(as_frame=True, scaled=False).frame
    >>> model = es.eerm("target ~ bmi + bp | bmi", data)
    >>> "ERM 8.519, p < 1e-16" in str(es.summary_col({"plain": model.fit(lam=0), "traded": model.fit(lam=1)}))
    True
    """
    alpha = arguments.share("alpha", alpha)
    if not isinstance(results, Mapping):
        listed = results if isinstance(results, Sequence) else [results]
        results = {f"({at + 1})": each for at, each in enumerate(listed)}
    if not results or not all(hasattr(each, "conf_int") for each in results.values()):
        raise EERMError(
            "summary_col takes a list or a dict of results, from es.eerm(...).fit() or from statsmodels."
        )
    cells = pd.concat({str(name): _cells(each, alpha) for name, each in results.items()}, axis=1, sort=False)
    cells.index = ["" if line else term for term, line in cells.index]
    cells.loc["Rows"] = [f"{int(each.nobs):,}" for each in results.values()]
    return Summary(
        "Fits side by side", [Table("", cells, wraps=False), Note(NOTE.format(level=100 * (1 - alpha)))]
    )


def _cells(res: Any, alpha: float) -> pd.Series:
    """Three lines for each weight: its estimate, its interval and its test."""
    is_traded = isinstance(res, Results) and not res.record.is_plain_erm
    table = res.tidy(alpha) if isinstance(res, Results) else _tidy(res, alpha)
    cells = {}
    for term, row in table.iterrows():
        test = (
            [f"ERM {format_value(row.erm_estimate)}"] if is_traded and not np.isnan(row.erm_estimate) else []
        )
        if p_value := format_value(row.erm_p_value, "p"):
            test.append(f"p < {p_value[1:]}" if p_value.startswith("<") else f"p = {p_value}")
        cells[term, 0] = format_value(row.estimate)
        cells[term, 1] = "" if np.isnan(row.conf_low) else format_value((row.conf_low, row.conf_high))
        cells[term, 2] = ", ".join(test)
    return pd.Series(cells)


def _tidy(res: Any, alpha: float) -> pd.DataFrame:
    """Of statsmodels' results."""
    low, high = np.asarray(res.conf_int(alpha)).T
    columns = {"estimate": res.params, "conf_low": low, "conf_high": high, "erm_p_value": res.pvalues}
    return pd.DataFrame({name: np.asarray(values) for name, values in columns.items()}, res.model.exog_names)
