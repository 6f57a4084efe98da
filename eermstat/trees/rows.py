"""The rows of a formula as a tree takes them: each variable whole, and not as dummy columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.formula import Design, Rows


class CodedTable(NamedTuple):
    """Named columns as one matrix. Those with ``levels``, which are listed by position, hold a category's codes."""

    names: list[str]
    matrix: np.ndarray
    levels: dict[int, list[Any]]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "CodedTable":
        """From a frame of floats and categories."""
        matrix = np.empty(frame.shape, order="F")
        levels = {}
        for place, (_, column) in enumerate(frame.items()):
            if isinstance(column.dtype, pd.CategoricalDtype):
                levels[place] = column.array.categories.tolist()
                matrix[:, place] = column.array.codes
            else:
                matrix[:, place] = column.to_numpy()
        return cls(list(frame.columns), matrix, levels)

    def frame(self, index: pd.Index) -> pd.DataFrame:
        """As a frame of floats and categories."""
        columns: list[Any] = list(self.matrix.T)
        for place, levels in self.levels.items():
            columns[place] = pd.Categorical.from_codes(columns[place].astype(np.intp), pd.Index(levels))
        return pd.DataFrame(dict(zip(self.names, columns)), index)

    def gaps(self, places: Any = slice(None)) -> np.ndarray:
        """Which rows have a gap in any of the columns at these ``places``."""
        gaps = np.zeros(len(self.matrix), bool)
        for place in np.arange(len(self.names))[places]:
            column = self.matrix[:, place]
            gaps |= column < 0 if place in self.levels else np.isnan(column)
        return gaps

    def take(self, rows: np.ndarray) -> "CodedTable":
        return self._replace(matrix=self.matrix[rows])


class TreeRows(NamedTuple):
    """A copy of the rows that a formula uses."""

    features: CodedTable
    signal: CodedTable
    response: CodedTable
    weights: np.ndarray | None
    labels: pd.Index  # the user's index


def inputs(design: Design, data: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The features and the signal in all rows, with NaN in the gaps."""
    return design.variables(data, design.features), design.variables(data, design.signals[0])


def read_rows(design: Design, rows: Rows) -> TreeRows:
    """Gather the variables that the formula has already evaluated."""
    values, weights, index = rows.values()

    def table(numbers: Sequence[int]) -> CodedTable:
        columns: dict[str, np.ndarray] = {}
        levels = {}
        for number in numbers:
            variable = design.evaluated[number]
            if variable.levels is not None:
                levels[variable.name] = list(variable.levels)
            columns.update(zip(variable.column_names, np.atleast_2d(values[number])))
        matrix = np.array(list(columns.values()), float).reshape(len(columns), len(index)).T
        by_place = {place: levels[name] for place, name in enumerate(columns) if name in levels}
        return CodedTable(list(columns), matrix, by_place)

    ((response, _),) = design.recipes[design.response.column]
    return TreeRows(
        table(design.features.evaluated),
        table(design.signals[0].evaluated),
        table([response]),
        None if weights is None else weights.astype(float),
        index,
    )
