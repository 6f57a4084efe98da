"""Reads a frame by a formula's design. A tree takes each variable whole, and not as dummy columns."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.formula import Design, Rows


class TreeRows(NamedTuple):
    """Rows with no gaps, as frames of floats and categories."""

    features: pd.DataFrame
    signal: pd.DataFrame
    response: pd.Series
    weights: np.ndarray | None


def inputs(design: Design, data: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The features and the signal in all rows, with NaN in the gaps."""
    return design.variables(data, design.features), design.variables(data, design.signals[0])


def read_rows(design: Design, rows: Rows) -> TreeRows:
    """The rows that the formula uses."""
    weights = () if design.weights is None else (design.weights,)
    columns = (*design.features.variables, *design.signals[0].variables, *design.response.variables, *weights)
    data = rows.frame(list(dict.fromkeys(columns)))
    ((number, _),) = design.recipes[design.response.column]
    response = design.variables(data, replace(design.features, evaluated=(number,))).iloc[:, 0]
    return TreeRows(
        *inputs(design, data), response, data[design.weights].to_numpy(float) if weights else None
    )


def encode(features: pd.DataFrame) -> tuple[np.ndarray, dict[int, list[Any]]]:
    """A frame of floats and categories as a matrix, with codes for the categories; and their levels."""
    matrix, levels = np.empty(features.shape, order="F"), {}
    for place, (_, column) in enumerate(features.items()):
        if isinstance(column.dtype, pd.CategoricalDtype):
            levels[place], column = column.cat.categories.tolist(), column.cat.codes
        matrix[:, place] = column.to_numpy()
    return matrix, levels
