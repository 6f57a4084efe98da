"""Which rows are of one person. Tests that took them for independent would find what is not there."""

from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.rules.language.cells import Cells, Ints
from eermstat.rules.language.decisions import as_decisions

EXCESS = 2.0  # identical rows are one person if they are this many times as common as chance would make them
MOST_RECORDS = (
    50  # past this many twins a row, the columns may just be coarse, and the excess must be as large
)


def repeated_rows(cells: Cells) -> Ints:
    """A number for each row. Identical rows share one, unless the columns have so few values that many would."""
    n, pattern, chance = len(cells), np.zeros(len(cells), dtype=np.intp), 1.0
    for _, column in cells.frame.items():
        codes, levels = pd.factorize(column, use_na_sentinel=False)
        pattern = pd.factorize(pattern * len(levels) + codes)[0]
        chance *= np.mean(np.bincount(codes)[codes]) / n
    twins = np.mean(np.bincount(pattern)[pattern]) - 1
    by_chance = chance * (n - 1)
    return (
        pattern if twins > (EXCESS if twins <= MOST_RECORDS else MOST_RECORDS) * by_chance else np.arange(n)
    )


def people_of(groups: Any, cells: Cells) -> Ints:
    """Each row's person, numbered from 0: by a column's name, by a label for each row, or by `repeated_rows`."""
    if groups is None:
        return repeated_rows(cells)
    labels = cells.column(groups) if isinstance(groups, str) else groups
    if pd.api.types.is_list_like(labels) and (gaps := np.sum(pd.isna(np.asarray(labels, dtype=object)))):
        raise DataError(f"groups is missing in {gaps} rows; give each row its person, or a label of its own.")
    return as_decisions(labels, cells.frame.index, "groups").factorize()[0]
