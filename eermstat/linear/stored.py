"""What a pickle of results holds: versioned state, made of builtins and numpy arrays.

Pickles name `restore`, so it must stay here. A change to what `Fit` puts under these names needs a new version,
a migration in `restore`, and a sample file under tests/.
"""

from types import SimpleNamespace
from typing import Any

import pandas as pd

from eermstat.errors import EERMError
from eermstat.formula import Design
from eermstat.linear.residuals import COLUMNS

VERSION = 1
_OF_EACH_FIT = ("setup", "point", "obstacle", "cov", "variances", "spread", "df_effective", "users")
_OF_THE_RESULT = ("kkt", "lam_is_estimated", "knee", "ends", "null_risk", "curve")


class Stored(SimpleNamespace):
    """Stands in for a `Fit` that no longer has its rows."""

    def __getattr__(self, name: str) -> Any:
        if name not in ("problem", "rows"):
            raise AttributeError(name)
        raise EERMError(
            "this needs the training rows, which stored results do not hold. Fit the model again."
        )

    def column(self, name: str) -> pd.Series:
        if self.by_row is None:
            raise EERMError("these results hold nothing about single rows. Use predict(data) on the data.")
        index = self.by_row["index"]
        levels = [pd.Index(values, dtype, name=label) for values, dtype, label in index]
        return pd.Series(
            self.by_row[name], levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels), name=name
        )


def state_of(fit: Any, by_row: bool = True) -> dict[str, Any]:
    if isinstance(fit, Stored):
        return fit.state | ({} if by_row else {"by_row": None})
    state = {name: getattr(fit, name) for name in (*_OF_EACH_FIT, *_OF_THE_RESULT)}
    erm = None if fit.erm is None else {name: getattr(fit.erm, name) for name in _OF_EACH_FIT}
    rows = _by_row(fit) if by_row and not fit.rows.lazy else None
    return state | {"version": VERSION, "design": fit.design.state(), "erm": erm, "by_row": rows}


def _by_row(fit: Any) -> dict[str, Any]:
    columns = {name: fit.column(name) for name in COLUMNS}
    index = columns["fitted"].index
    levels = [index.get_level_values(at) for at in range(index.nlevels)]
    plain = [(level.to_numpy(), str(level.dtype), level.name) for level in levels]
    return {name: column.to_numpy() for name, column in columns.items()} | {"index": plain}


def stand_in(state: dict[str, Any]) -> Stored:
    if state["version"] > VERSION:
        raise EERMError(f"these results are in format {state['version']}; upgrade eermstat to open them.")
    design = Design.restore(state["design"])
    model = SimpleNamespace(
        formula=design.text, endog_names=design.response.name, exog_names=design.features.names
    )
    shared = {"design": design, "model": model, "knee": state["knee"], "ends": state["ends"]}
    erm = state["erm"] and Stored(**state["erm"], **shared)
    return Stored(**state | shared | {"erm": erm, "state": state})


def restore(state: dict[str, Any]) -> Any:
    from eermstat.linear.results import Results

    return Results(stand_in(state))
