"""One-hot groups: columns of 0 and 1 that together spell one category, as ``pd.get_dummies`` writes them.

A table goes in, and its groups come out. A query changes a group as a whole, so that nobody gets two
contracts or none, and advice names it as one column.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os.path import commonprefix

import numpy as np
import pandas as pd

from eermstat.inputs.names import unused
from eermstat.rules.language.cells import NUMERIC, Cells, Floats, Mask

SEPARATORS = "_=.:[ -"
OTHER = "(other)"  # the level of a row in which no column is 1, as after ``drop_first=True``
SEVERAL = "(several)"  # and of a new row in which more than one is
LEAST_OVERLAP = 3  # rows in which chance would have set two of a group's columns, where some rows have none


@dataclass(frozen=True)
class OneHot:
    """The ``columns`` of the data that stand for the ``levels`` of one category called ``name``."""

    name: str
    columns: tuple[str, ...]
    levels: tuple[str, ...]
    complete: bool  # whether every row has one of them

    def read(self, cells: Cells) -> pd.Series:
        """Each row's level."""
        hot, n = np.column_stack([cells.numbers(name) == 1 for name in self.columns]), len(self.columns)
        codes = np.select([hot.sum(axis=1) == 0, hot.sum(axis=1) > 1], [n, n + 1], hot.argmax(axis=1))
        levels = [*self.levels, unused(OTHER, self.levels), unused(SEVERAL, self.levels)]
        return pd.Series(pd.Categorical.from_codes(codes, levels), name=self.name)

    def answers_to(self, name: str) -> bool:
        """Whether a user who names this means the group: by its name, a column's, or the columns' prefix."""
        return name in (self.name, *self.columns) or all(name in _prefixes(own) for own in self.columns)

    def __str__(self) -> str:
        return f"{self.name} is one of {', '.join(self.levels)}{'' if self.complete else f', {OTHER}'}"


def _prefixes(name: str) -> list[str]:
    """Each start of the name that a separator follows, from the shortest."""
    return [name[:end] for end, letter in enumerate(name) if end and letter in SEPARATORS]


def _by_name(names: Sequence[str], together: Floats, n: int) -> Iterator[list[int]]:
    """Columns that share a prefix and are never 1 together. Some rows may have none of them."""
    sharing: dict[str, list[int]] = {}
    for j, name in enumerate(names):
        for prefix in _prefixes(name):
            sharing.setdefault(prefix, []).append(j)
    for prefix in sorted(sharing, key=len):
        members = sharing[prefix]
        counts = together[members, members]
        exclusive = together[np.ix_(members, members)].sum() == counts.sum()
        by_chance = (counts.sum() ** 2 - counts @ counts) / (2 * n)
        if len(members) > 1 and exclusive and (counts.sum() == n or by_chance >= LEAST_OVERLAP):
            yield members


def _by_values(free: Mask, together: Floats, n: int) -> Iterator[list[int]]:
    """Among the ``free`` columns, whatever their names, those of which every row has exactly one."""
    for first in range(len(free)):
        members, open_to = [], free & (np.arange(len(free)) >= first)
        while free[first] and open_to.any():
            members.append(int(open_to.argmax()))
            open_to &= together[members[-1]] == 0
            open_to[members[-1]] = False
        if len(members) > 1 and together[members, members].sum() == n:
            yield members


def _named(columns: list[str], taken: set[str], complete: bool) -> OneHot:
    shared = [prefix for prefix in _prefixes(columns[0]) if all(prefix in _prefixes(c) for c in columns)]
    stem = shared[-1] if shared else commonprefix(columns)
    if doubled := re.fullmatch(r"(.+)_\1", stem):  # the levels repeat the name, as in term_term_36
        stem = doubled[1]
    levels = [name[len(stem) + bool(shared) :] for name in columns]
    if not (shared or len(stem) > 2) or not all(levels) or len(set(levels)) < len(levels):
        stem, levels = "/".join(columns), columns
    return OneHot(unused(stem, taken), tuple(columns), tuple(levels), complete)


def is_flag(column: pd.Series) -> bool:
    """Whether a column holds nothing but 0 and 1, or False and True."""
    if pd.api.types.infer_dtype(column) not in (*NUMERIC, "boolean"):
        return False
    return bool(np.isin(column.to_numpy(dtype=float, na_value=np.nan), (0, 1)).all())


def dummies_of(name: str, cells: Cells) -> list[str]:
    """The columns of 0 and 1 that have this prefix. With ``drop_first=True``, two levels leave only one."""
    return [
        str(label)
        for label, column in cells.frame.items()
        if name in _prefixes(str(label)) and is_flag(column)
    ]


def one_hot_groups(cells: Cells, skipped: set[str]) -> list[OneHot]:
    """The groups among the columns that are not ``skipped``, found by their names and then by their values."""
    taken, n = set(map(str, cells.frame.columns)), len(cells)
    names = [
        str(name) for name, column in cells.frame.items() if str(name) not in skipped and is_flag(column)
    ]
    hot = np.array([cells.column(name).to_numpy(dtype=bool) for name in names], dtype=np.float32).reshape(
        -1, n
    )
    together = (hot @ hot.T).astype(float)
    free = np.diag(together) < n
    groups = []
    for search in (_by_name(names, together, n), _by_values(free, together, n)):
        for members in search:
            if free[members].all():
                free[members] = False
                groups.append(
                    _named([names[j] for j in members], taken, together[members, members].sum() == n)
                )
                taken.add(groups[-1].name)
    return groups
