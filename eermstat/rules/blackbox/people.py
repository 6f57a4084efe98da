"""Which rows are of one person. Tests that took them for independent would find what is not there."""

from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.screening import screen_labels
from eermstat.rules.language.cells import Cells, Ints
from eermstat.rules.language.decisions import as_decisions

EXCESS = 2.0  # identical rows are one person if they are this many times as common as chance would make them
MANY_TWINS = 50  # past this many a row, the columns may just be coarse, and the excess must be as large
FEWEST_PEOPLE = 20  # fewer distinct rows are kinds of case


def _joined(pattern: Ints, codes: Ints) -> Ints:
    return pd.factorize(pattern * (codes.max(initial=0) + 1) + codes)[0]


def _match_chance(codes: Ints) -> float:
    """The chance that two rows drawn at random have the same code."""
    return float(np.sum((np.bincount(codes) / max(len(codes), 1)) ** 2))


def repeated_rows(cells: Cells) -> Ints:
    """A number for each row. Identical rows share one, unless the columns have so few values that many would.

    Chance is that of independent columns. Those with two values count as one, since dummies are not independent.
    """
    n, chance = len(cells), 1.0
    pattern, flags = np.zeros((2, n), dtype=np.intp)
    for _, column in cells.frame.items():
        codes, levels = pd.factorize(column, use_na_sentinel=False)
        if len(levels) <= 2:
            flags = _joined(flags, codes)
        else:
            pattern, chance = _joined(pattern, codes), chance * _match_chance(codes)
    pattern, by_chance = _joined(pattern, flags), chance * _match_chance(flags) * (n - 1)
    twins = n * _match_chance(pattern) - 1
    excess = EXCESS if twins <= MANY_TWINS else MANY_TWINS
    repeated = twins > excess * by_chance and pattern.max(initial=0) + 1 >= FEWEST_PEOPLE
    return pattern if repeated else np.arange(n)


def people_of(groups: Any, cells: Cells) -> Ints:
    """Each row's person, numbered from 0: by a column's name, by a label for each row, or by `repeated_rows`."""
    if groups is None:
        return repeated_rows(cells)
    labels = cells.column(groups) if isinstance(groups, str) else groups
    if pd.api.types.is_list_like(labels) and (gaps := np.sum(pd.isna(np.asarray(labels, dtype=object)))):
        raise DataError(f"groups is missing in {gaps} rows; give each row its person, or a label of its own.")
    people, distinct = as_decisions(labels, cells.frame.index, "groups").factorize()
    screen_labels("groups", distinct)
    return people
