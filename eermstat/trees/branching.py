"""The root of a tree, which sends each row to the branch for its signal.

A category, or a number with few values, gets a branch for each value. Any other number is cut into bins. With several
columns, each combination that the training rows have is a branch.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError, EERMError
from eermstat.inputs.arguments import is_whole
from eermstat.inputs.levels import listing, plain_level
from eermstat.rules import Levels, Threshold
from eermstat.trees.growth.thresholds import between
from eermstat.trees.rows import CodedTable

MOST_VALUES = 10  # a numeric signal with more is cut into bins
BINS = 4
FEW_BRANCHES = 20  # a signal with more must average two rows to a branch


@dataclass(frozen=True, eq=False)
class Branching:
    """The branches of a root. The signals that it reads have no gaps.

    Each column in ``names`` has either ``levels``, or ``edges`` between bins. ``cells`` has a row for each branch,
    which holds the number of that branch's level or bin in each column.
    """

    names: list[str]
    levels: dict[str, list[Any]]
    edges: dict[str, list[float]]
    cells: np.ndarray

    @classmethod
    def learn(cls, signal: CodedTable, bins: Any = None) -> tuple["Branching", np.ndarray]:
        """The branching, and the branch of each row."""
        numeric = [name for place, name in enumerate(signal.names) if place not in signal.levels]
        chosen = bins if isinstance(bins, Mapping) else dict.fromkeys(numeric, bins)
        if unknown := [name for name in chosen if name not in numeric]:
            raise EERMError(f"bins names {unknown[0]!r}, but the signal's numeric columns are {numeric}.")
        levels = {signal.names[place]: each for place, each in signal.levels.items()}
        edges = {}
        for name, column in zip(signal.names, signal.matrix.T):
            if name not in numeric:
                continue
            if (cuts := _edges(column, chosen.get(name))) is None:
                levels[name] = [plain_level(value) for value in np.unique(column).tolist()]
            else:
                edges[name] = cuts
        names = list(signal.names)
        cells, branch = _distinct_rows(cls(names, levels, edges, np.empty(0))._codes(signal))
        if len(cells) > max(len(branch) / 2, FEW_BRANCHES):
            raise DataError(
                f"the signal ({listing(names)}) takes {len(cells):,} values in {len(branch):,} rows, so "
                "it nearly identifies them and leaves nothing to learn. Use fewer columns, levels or bins."
            )
        return cls(names, levels, edges, cells), branch

    def __len__(self) -> int:
        return len(self.cells)

    def branch(self, signal: CodedTable) -> np.ndarray:
        """The branch of each row."""
        cells, places = _distinct_rows(self._codes(signal))
        known = {cell: branch for branch, cell in enumerate(map(tuple, self.cells.tolist()))}
        if unseen := [cell for cell in cells.tolist() if tuple(cell) not in known]:
            raise DataError(
                f"the tree has no branch for the signal {self.describe(unseen[0])}, which no training row "
                "had. Leave such rows out, or refit with them or with a coarser signal."
            )
        return np.array([known[tuple(cell)] for cell in cells.tolist()], np.intp)[places]

    def look_up(self, values: np.ndarray) -> np.ndarray | None:
        """`branch` for a signal of one column of numbers or flags; None unless every row has a branch."""
        if len(self.names) != 1 or values.dtype not in (float, int, bool) or not np.isfinite(values).all():
            return None
        (name,) = self.names
        marks = np.array(self.edges[name] if name in self.edges else self.levels[name])
        if marks.dtype.kind not in ("b" if values.dtype == bool else "fi"):
            return None
        codes = marks.searchsorted(values)
        if name in self.levels and not np.array_equal(marks.take(codes, mode="clip"), values):
            return None
        branches = np.full(len(marks) + 1, -1)
        branches[self.cells[:, 0]] = np.arange(len(self))
        branch = branches[codes]
        return branch if (branch >= 0).all() else None

    def conditions(self, cell: Any) -> list[Any]:
        """The rule conditions that pick out one cell."""
        found: list[Any] = []
        for name, code in zip(self.names, cell):
            if name in self.levels:
                found.append(Levels(name, (self.levels[name][code],)))
                continue
            ends = (-np.inf, *self.edges[name], np.inf)[code : code + 2]
            found += [Threshold(name, op, end) for op, end in zip((">", "<="), ends) if np.isfinite(end)]
        return found

    def describe(self, cell: Any) -> str:
        return " and ".join(map(str, self.conditions(cell))) or "all rows"

    def _codes(self, signal: CodedTable) -> np.ndarray:
        """For each column, the number of each row's level or bin."""
        codes = np.empty(signal.matrix.T.shape, np.intp)
        for place, (row, name, column) in enumerate(zip(codes, self.names, signal.matrix.T)):
            if name in self.edges:
                row[:] = np.searchsorted(self.edges[name], column)
            elif place in signal.levels:
                row[:] = column
            else:
                row[:] = pd.Index(self.levels[name], dtype=float).get_indexer(column)
                if (row < 0).any():
                    unseen = listing([plain_level(value) for value in pd.unique(column[row < 0])[:7]])
                    raise DataError(
                        f"the signal {name!r} has a value that the fit did not see: {unseen}. The tree has "
                        f"branches for {listing(self.levels[name], MOST_VALUES)}; to cover every number, "
                        "refit with bins=."
                    )
        return codes


def _distinct_rows(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct combinations of the columns' codes, in order, and each row's place among them."""
    cells = np.zeros((1, 0), np.intp)
    places = np.zeros(codes.shape[1], np.intp)
    for column in codes:
        size = column.max(initial=0) + 1
        places, pairs = pd.factorize(places * size + column, sort=True)
        cells = np.column_stack([cells[pairs // size], pairs % size])
    return cells, places


def _edges(values: np.ndarray, bins: Any) -> list[float] | None:
    """Where to cut a numeric signal; None if each value is to have its own branch."""
    if bins is None or (is_whole(bins) and bins >= 1):
        distinct, sizes = np.unique(values, return_counts=True)
        count = int(bins or BINS)
        if len(distinct) <= (MOST_VALUES if bins is None else count):
            return None if bins is None else [between(*pair) for pair in pairwise(distinct.tolist())]
        quantiles = (sizes.cumsum() * count).searchsorted(np.arange(1, count) * len(values))
        tops = sorted(set(np.minimum(quantiles, len(distinct) - 2).tolist()))
        return [between(*distinct[top : top + 2].tolist()) for top in tops]
    cuts = np.asarray(bins)
    if cuts.ndim != 1 or cuts.dtype.kind not in "fiu" or not (np.diff(cuts.astype(float)) > 0).all():
        raise EERMError(
            f"bins must be a count, a rising list of edges, or a dict of these by column, not {bins!r}."
        )
    return cuts[np.isfinite(cuts)].astype(float).tolist()
