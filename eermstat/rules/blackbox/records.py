"""The real rows with their decisions, and the hold-out on which whatever is searched for is measured."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs.arguments import number
from eermstat.rules.blackbox.people import people_of, repeated_rows
from eermstat.rules.language.cells import NUMERIC, Cells, Ints, Mask

MOST_HELD_OUT = 0.9
NEARLY_ALL = 0.9
FEWEST_TEXTS = 50  # distinct ones, from which texts that are the same are copies, and not common cases


@dataclass(frozen=True)
class Records:
    """The real rows, their decisions, which of them are kept from the search, and each one's person."""

    cells: Cells
    decisions: pd.Series
    held_out: Mask
    people: Ints

    @classmethod
    def split(cls, cells: Cells, decisions: pd.Series, share: float, groups: Any = None) -> Self:
        """The records, with a ``share`` of them held out. A group, or the copies of a row, stay on one side."""
        people = linked_rows(cells, groups)
        held_out = hold_out(cells, share, people)
        if groups is not None and share > 0 and not held_out.any():
            raise EERMError(
                f"every group has more than {share:.0%} of the rows, so none can be held out. Raise holdout, "
                "give finer groups, or pass holdout=0."
            )
        return cls(cells, decisions, held_out, people)

    def fitting(self, limit: int, rng: np.random.Generator) -> Ints:
        """Up to ``limit`` of the rows that are not held out."""
        return rng.permutation(np.flatnonzero(~self.held_out))[:limit]

    def only(self, rows: Mask) -> "Records":
        kept = np.flatnonzero(rows)
        return Records(
            self.cells.take(kept), self.decisions.iloc[kept], self.held_out[kept], self.people[kept]
        )


def linked_rows(cells: Cells, groups: Any = None) -> Ints:
    """A number for each row, which it shares with its copies, with its group, and with their copies."""
    copies = repeated_rows(cells)
    if cells.frame.shape[1] == 1 and pd.api.types.infer_dtype(cells.frame.iloc[:, 0]) == "string":
        texts, distinct = pd.factorize(cells.frame.iloc[:, 0], use_na_sentinel=False)
        copies = texts if len(distinct) >= FEWEST_TEXTS else copies
    if groups is None:
        return copies
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    n, people = len(cells), people_of(groups, cells)
    links = coo_array((np.ones(n), (people, n + copies)), shape=(2 * n, 2 * n))
    linked = pd.factorize(connected_components(links, directed=False)[1][people])[0]
    # Where rows of different people are so often alike that they chain most of them together, none is a copy.
    chained = np.bincount(linked).max() > max(n / 10, 2 * np.bincount(people).max())
    return people if chained else linked


def hold_out(cells: Cells, share: float, people: Ints) -> Mask:
    """Whole people, up to a ``share`` of the rows, chosen by a hash of what their rows hold.

    So every run on the same data is measured on the same rows, whatever their order and their dtypes,
    and a run on nearly the same data on nearly the same rows.
    """
    if not 0 <= number("holdout", share) <= MOST_HELD_OUT:
        raise EERMError(f"holdout must be a share of the rows from 0 to {MOST_HELD_OUT}; got {share!r}.")
    content = _row_hashes(cells)
    repeat = pd.Series(content).groupby(content).cumcount().to_numpy(np.uint64)
    # The sum of a person's hashes, unlike their least, does not depend on how many rows the person has.
    lots = np.zeros(people.max() + 1, np.uint64)
    np.add.at(lots, people, pd.util.hash_array(content + repeat))
    order = np.argsort(lots, kind="stable")
    sizes = np.bincount(people)[order]
    room = int(share * len(cells))
    sizes[sizes > room] = 0
    return np.isin(people, order[(sizes > 0) & (sizes.cumsum() <= room)])


def _row_hashes(cells: Cells) -> np.ndarray:
    """A hash of what each row means.

    A level goes by its place among the levels by count, so that neither its label nor a few rows more or less
    matter; but by its label if rows could then not be told apart. Where the numbers tell nearly all rows apart,
    they alone decide, since two levels of nearly one count can change places.
    """
    by_label: dict[str, np.ndarray] = {}
    by_count: dict[str, np.ndarray] = {}
    numbers: dict[str, np.ndarray] = {}
    for name in map(str, cells.frame.columns):
        if pd.api.types.infer_dtype(cells.column(name)) in (*NUMERIC, "boolean") or cells.is_date(name):
            by_label[name] = by_count[name] = numbers[name] = np.nan_to_num(
                cells.numbers(name) + 0.0, nan=np.inf
            )
        else:
            codes, levels = cells.codes(name)
            by_label[name] = pd.util.hash_array(np.array(["", *map(repr, levels)], object))[codes + 1]
            by_count[name] = np.unique(-np.bincount(codes + 1), return_inverse=True)[1][codes + 1]
    labelled = _hashed(by_label)
    if numbers and (numbered := _hashed(numbers)).nunique() >= NEARLY_ALL * labelled.nunique():
        return numbered.to_numpy()
    counted = _hashed(by_count)
    return (counted if counted.nunique() == labelled.nunique() else labelled).to_numpy()


def _hashed(columns: dict[str, np.ndarray]) -> pd.Series:
    return pd.util.hash_pandas_object(pd.DataFrame(columns), index=False)
