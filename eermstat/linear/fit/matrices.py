"""The design and its residuals on each signal, as whole tables. No fit needs them; programs of one's own may."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.data.columns import Columns, Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.core.solve.optimiser import Optimiser
from eermstat.formula import Design, Rows
from eermstat.inputs.memory import check_memory


def design_of(design: Design, rows: Rows) -> pd.DataFrame:
    return _table(design, rows, _columns(design, design.centre), None)


def residuals_of(design: Design, rows: Rows, optimiser: Optimiser) -> list[pd.DataFrame]:
    x = _columns(design, optimiser.geometry.layout.centre)
    found = []
    projection = optimiser.objective.sample.projection
    for at, user in enumerate(optimiser.geometry.signals):
        span = user.span
        guess = span.in_design(span.coefs @ (span.basis.T @ (user.factor @ x)), len(x))
        coefs = projection.surprises(at, x - guess)
        found.append(_table(design, rows, coefs, at).dropna())
    return found


def _columns(design: Design, centre: Vector) -> Matrix:
    """The coefficients on Z of each feature as the user holds it."""
    columns = design.features.columns
    coefs = np.zeros((design.width, len(columns)))
    coefs[columns, np.arange(len(columns))] = 1.0
    coefs[0] += centre[columns]
    return coefs


def _table(design: Design, rows: Rows, coefs: Matrix, user: int | None) -> pd.DataFrame:
    """``Z @ coefs``, with NaN in the rows that the ``user`` did not rate."""
    names = design.features.names
    check_memory(
        rows.count * len(names), f"a table of {rows.count:,} rows", "Build the program on a sample of them"
    )
    table = rows.collect(partial(_product, coefs, user), names)
    return table.compute() if rows.lazy else table


def _product(coefs: Matrix, user: int | None, block: Any) -> Matrix:
    batch = Batch.of(block)
    if user is None:
        return (Columns(batch.z.dense) if batch.levels else batch.z).dot(coefs).T
    return batch.signal_dot(user, coefs).T
