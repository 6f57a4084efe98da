"""An estimator's arrays as a model of `eerm`, and that model's weights as an estimator's coefficients."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from eermstat.inputs.frames import as_table
from eermstat.inputs.names import quote, unused
from eermstat.inputs.schema import read_signal
from eermstat.linear import eerm
from eermstat.linear.model import Model
from eermstat.linear.results import Results

FORMS = ("lam", "eta", "explainability", "risk_budget", "keep", "signal_r2", "calibrate")


def read_ratings(signal: Any, rows: int) -> pd.DataFrame:
    """A signal as floats and categories. A row with any gap is one that the user did not rate, and has only gaps."""
    table = as_table(signal, rows)
    rated = np.flatnonzero(~pd.isna(table.to_numpy()).any(axis=1))
    if len(rated) in (0, rows):
        return read_signal(table)
    return read_signal(table.iloc[rated].reset_index(drop=True)).set_axis(rated).reindex(range(rows))


def family_of(classes: int) -> str:
    return "binomial" if classes == 2 else "multinomial"


def model_of(
    features: np.ndarray,
    names: Sequence[str],
    y: np.ndarray,
    signal: pd.DataFrame,
    family: str | None = None,
    intercept: bool = True,
    **columns: np.ndarray | None,
) -> Model:
    """The model ``y ~ . | signal``, under the user's names. ``columns`` are its ``weights`` and ``groups``."""
    names = list(names)
    values = list(features.T)

    def add(name: str, column: Any) -> str:
        names.append(unused(name, names))
        values.append(column.copy())
        return names[-1]

    known = [quote(add(name, column.array)) for name, column in signal.items()]
    formula = f"{add('y', y)} ~ {'.' if intercept else '0 + .'} | {' + '.join(known) or 1}"
    roles: dict[str, Any] = {role: add(role, each) for role, each in columns.items() if each is not None}
    frame = pd.DataFrame(dict(enumerate(values)), pd.RangeIndex(len(y)), copy=False)
    frame.columns = pd.Index(names, dtype=object)
    model = eerm(formula, frame, family=family, **roles)
    model.errors_wait = True
    return model


def coefficients(results: Results, intercept: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """The slopes, with a row for each predictor, and each predictor's intercept. An aliased column's slope is 0.

    With more than two classes there is a predictor for each class, and they sum to zero.
    """
    fit = results.record
    table = fit.point.params.reshape(-1, len(fit.design.features.names))
    table = np.where(np.isnan(table), 0.0, table)
    if len(table) > 1:
        table = np.pad(table, [(1, 0), (0, 0)]) - table.sum(axis=0) / (len(table) + 1)
    return (table[:, 1:], table[:, 0]) if intercept else (table, np.zeros(len(table)))
