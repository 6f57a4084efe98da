"""The rows of a frame as a tree takes them, by way of a formula's design."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.formula import Design, Rows
from eermstat.inputs.frames import as_frame, is_dask


class Cases(NamedTuple):
    """Rows with no gaps, as frames of floats and categories."""

    features: pd.DataFrame
    signal: pd.DataFrame
    response: pd.Series
    weights: np.ndarray | None


def in_memory(data: Any) -> pd.DataFrame:
    frame = as_frame(data)
    return frame.compute() if is_dask(frame) else frame


def inputs(design: Design, data: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The features and the signal in all rows, with NaN in the gaps."""
    return design.variables(data, design.features), design.variables(data, design.signals[0])


def cases(design: Design, rows: Rows) -> Cases:
    """The used rows."""
    weights = () if design.weights is None else (design.weights,)
    columns = (*design.features.variables, *design.signals[0].variables, *design.response.variables, *weights)
    data = rows.frame(list(dict.fromkeys(columns)))
    ((number, _),) = design.recipes[design.response.column]
    response = design.variables(data, replace(design.features, evaluated=(number,))).iloc[:, 0]
    return Cases(*inputs(design, data), response, data[design.weights].to_numpy(float) if weights else None)
