"""The protected groups of an audit, and fair comparisons between them and everyone else."""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.errors import DataError, EERMError
from eermstat.rules.causal.arguments import columns_of, is_condition, names, select
from eermstat.rules.causal.confounders import Confounders
from eermstat.rules.language.cells import NUMERIC, Cells, Floats, Ints, Mask
from eermstat.rules.language.conditions import Levels, Threshold
from eermstat.rules.language.decisions import as_decisions
from eermstat.rules.language.measures import fisher
from eermstat.rules.language.rounding import roundest
from eermstat.rules.language.typos import check_levels
from eermstat.rules.rule import Rule, as_rule

MAX_GROUPS = 100
FEW_NUMBERS = 12
STRATUM = 40  # rows with about the same legitimate risk


class Group(NamedTuple):
    """A row whose protected value is missing is neither among the ``members`` nor among the ``others``.

    ``mirror`` names the others, where they are the column's one other level.
    """

    name: str
    columns: list[str]
    members: Mask
    others: Mask
    mirror: str | None = None

    @classmethod
    def of(cls, rule: Rule, cells: Cells) -> "Group":
        members, columns = rule.holds(cells), columns_of([rule])
        known = np.all([np.ones(len(cells), dtype=bool), *(~cells.missing(name) for name in columns)], axis=0)
        if not members.any() or not (known & ~members).any():
            raise DataError(
                f"{members.sum()} of {known.sum()} rows are in the protected group '{rule.premise}'; "
                "an audit needs rows inside it and outside it."
            )
        check_levels(rule.conditions, cells)
        return cls(rule.premise, columns, members, known & ~members)

    def facing(self, agrees: Mask) -> "Group":
        """Of two levels, the one that gets the outcome more often. Their tests are one and the same."""
        if self.mirror is None or agrees[self.members].mean() >= agrees[self.others].mean():
            return self
        return Group(self.mirror, self.columns, self.others, self.members, self.name)


def _quarters(name: str, values: Floats) -> list[Rule]:
    finite = values[np.isfinite(values)]
    windows = np.quantile(finite, np.arange(1, 4)[:, None] / 4 + [-0.02, 0.02], method="nearest")
    edges = sorted({roundest(*ends) for ends in windows} - {finite.max()}) or [
        finite[finite < finite.max()].max()
    ]
    return [
        Rule(tuple(Threshold(name, op, end) for op, end in zip((">", "<="), ends) if math.isfinite(end)))
        for ends in pairwise([-math.inf, *edges, math.inf])
    ]


def _of_column(name: str, cells: Cells) -> list[Group]:
    levels = cells.codes(name)[1]
    if len(levels) > FEW_NUMBERS and pd.api.types.infer_dtype(cells.column(name)) in NUMERIC:
        rules = [rule for rule in _quarters(name, cells.numbers(name)) if rule.holds(cells).any()]
    elif 1 < len(levels) <= MAX_GROUPS:
        rules = [Rule((Levels(name, (level,)),)) for level in sorted(levels, key=str)]
    else:
        raise DataError(
            f"the protected column {name!r} has {len(levels)} levels; an audit takes 2 to {MAX_GROUPS}."
        )
    groups = [Group.of(rule, cells) for rule in rules]
    return [groups[0]._replace(mirror=groups[1].name)] if len(groups) == 2 else groups


def protected_groups(protected: Any, cells: Cells) -> Iterator[Group]:
    """The groups named by columns, conditions, a mapping of columns to levels, or values beside the data."""
    protected = protected.to_pandas() if hasattr(protected, "to_pandas") else protected
    if isinstance(protected, pd.Series | pd.DataFrame | np.ndarray | pd.Categorical):
        unnamed = getattr(protected, "ndim", 1) == 1 and getattr(protected, "name", None) is None
        beside = Cells(pd.DataFrame({"protected": protected} if unnamed else protected))
        if len(beside) != len(cells):
            raise DataError(
                f"protected has {len(beside)} values for {len(cells)} rows; give one for each row."
            )
        if isinstance(protected, pd.Series | pd.DataFrame):  # refuses the rows' index in another order
            as_decisions(pd.Series(0, beside.frame.index), cells.frame.index, "protected")
        yield from protected_groups(names(beside.frame), beside)
    elif isinstance(protected, Mapping):
        for name, levels in protected.items():
            listed = tuple(levels) if pd.api.types.is_list_like(levels) else (levels,)
            yield Group.of(Rule((Levels(str(name), listed),)), cells)
    elif pd.api.types.is_list_like(protected):
        if not 0 < len(protected) <= MAX_GROUPS:
            raise EERMError(
                f"protected must list from 1 to {MAX_GROUPS} columns or groups, but lists {len(protected)}. "
                "Pass a value for each row as a Series."
            )
        for one in protected:
            yield from protected_groups(one, cells)
    elif str(protected) in names(cells.frame) or not is_condition(str(protected)):
        yield from _of_column(str(protected), cells)
    else:
        yield Group.of(as_rule(protected), cells)


class Stratifier:
    """Sorts rows into strata that are alike in the legitimate columns; with none, all rows are one."""

    def __init__(self, cells: Cells, legitimate: list[str], rng: np.random.Generator) -> None:
        self.exact = np.zeros(len(cells), dtype=np.intp)
        for name in names(select(cells, legitimate).frame):
            self.exact = crossed(self.exact, cells.codes(name)[0] + 1)
        coarse = self.exact.max() > len(cells) / 10
        self.model = Confounders(cells, legitimate, rng) if coarse else None
        self._bins: dict[tuple[bytes, int], Ints] = {}

    def _binned(self, marked: Mask, bins: int) -> Ints:
        if self.model is not None and (key := (marked.tobytes(), bins)) not in self._bins:
            score = self.model.predict(marked.astype(float), np.ones(len(marked), dtype=bool))
            self._bins[key] = np.searchsorted(np.quantile(score, np.arange(1, bins) / bins), score)
        return self._bins[marked.tobytes(), bins]

    def strata(self, group: Group, agrees: Mask) -> Ints:
        """The columns' own values if these repeat; or else what they foretell of outcome and membership."""
        if self.model is None:
            return self.exact
        return crossed(self._binned(agrees, max(len(agrees) // STRATUM, 2)), self._binned(group.members, 5))


def crossed(strata: Ints, codes: Ints | Mask) -> Ints:
    return np.unique(strata * (codes.max() + 1) + codes, return_inverse=True)[1]


def compare(marked: Mask, agrees: Mask, strata: Ints) -> tuple[float, float]:
    """Mantel and Haenszel's difference in risk within strata, and a two-sided test of it.

    The test is Fisher's for one stratum. Where no stratum holds both sides there is no difference to give.
    """
    n, a, b, both = (np.bincount(strata, x) for x in (np.ones(len(strata)), marked, agrees, marked & agrees))
    n = np.maximum(n, 1)
    excess, weights = (both - a * b / n).sum(), a * (n - a) / n
    if not weights.any():
        return np.nan, 1.0
    if np.ptp(strata) == 0:
        return excess / weights.sum(), fisher(marked, agrees)
    variance = (weights * b * (n - b) / n / np.maximum(n - 1, 1)).sum()
    z = max(abs(excess) - 0.5, 0) / math.sqrt(variance) if variance else 0.0
    return excess / weights.sum(), math.erfc(z / math.sqrt(2))
