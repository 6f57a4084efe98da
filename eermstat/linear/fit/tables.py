"""How a table of estimates is printed: the EERM estimate with its interval, and plain ERM's with its test.

A reader takes a p-value to say whether an input matters. That of an EERM weight does not: following the signal can
hide a real effect, and can give a weight to an input that has none. So the test that is printed is plain ERM's.
"""

import numpy as np
import pandas as pd

from eermstat.report import Table

READ_ERM_P = "To ask whether an input matters, read ERM P, which is plain ERM's."
OWN_TESTS = ["statistic", "p_value", "p_adjusted"]


def beside_erm(table: pd.DataFrame, erm: pd.DataFrame | None) -> pd.DataFrame:
    """A table in broom's columns, with the estimates and p-values of the same table for plain ERM, if it exists."""
    names = [name for name in ("estimate", "p_value", "p_adjusted") if name in table]
    return table.assign(**{f"erm_{name}": np.nan if erm is None else erm[name].to_numpy() for name in names})


def printed(
    title: str, name: str, table: pd.DataFrame, erm: pd.DataFrame | None, df: float, alpha: float
) -> Table:
    """For a summary. ``erm`` is the same table for plain ERM, and is ``table`` itself if the fit is plain ERM."""
    letter = "t" if np.isfinite(df) else "z"
    is_plain_erm = erm is table
    columns = {name: table["estimate"]}
    if table["std_error"].notna().any():
        columns["std err"] = table["std_error"]
        if is_plain_erm:
            columns |= {letter: table["statistic"], f"P>|{letter}|": table["p_value"]}
        columns |= {f"[{alpha / 2:g}": table["conf_low"], f"{1 - alpha / 2:g}]": table["conf_high"]}
    if erm is not None and not is_plain_erm:
        columns[f"ERM {name}"] = erm["estimate"]
        if erm["std_error"].notna().any():
            columns |= {f"ERM {letter}": erm["statistic"], "ERM P": erm["p_value"]}
    formats = {letter: ".2f", f"ERM {letter}": ".2f", f"P>|{letter}|": "p", "ERM P": "p"}
    frame = pd.DataFrame(
        {header: values.to_numpy() for header, values in columns.items()}, table.index.rename(None)
    )
    return Table(title, frame, formats={key: spec for key, spec in formats.items() if key in columns})


class ContrastTable(pd.DataFrame):
    """A frame that holds the tests of the EERM estimates, but prints only plain ERM's."""

    @property
    def _constructor(self) -> type:
        return ContrastTable

    def __repr__(self) -> str:
        return self._shown().to_string(max_rows=pd.get_option("display.max_rows"))

    def _repr_html_(self) -> str | None:
        return self._shown()._repr_html_()

    def _shown(self) -> pd.DataFrame:
        """Columns that were picked out are all shown."""
        frame = pd.DataFrame(self)
        return frame.drop(columns=OWN_TESTS) if {*OWN_TESTS, "erm_p_value"} <= set(frame) else frame
