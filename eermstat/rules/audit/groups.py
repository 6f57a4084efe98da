"""The protected groups of an audit, and whom each is compared with.

What the user passed as ``protected`` and ``reference`` goes in. For each column or condition named, the ways
in which it sorts the rows come out.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.errors import DataError, EERMError
from eermstat.inputs.frames import to_pandas
from eermstat.rules.causal.arguments import columns_of, is_condition, listed, names, ranges_or_levels
from eermstat.rules.causal.intervention import pieces
from eermstat.rules.language.cells import Cells, Mask
from eermstat.rules.language.clause import Clause
from eermstat.rules.language.conditions import Levels
from eermstat.rules.language.decisions import as_decisions
from eermstat.rules.language.parser import as_clause
from eermstat.rules.language.typos import check_levels

MAX_GROUPS = 100
OTHERS = "the others"
FEWEST_SHOWN = 5  # rows in a group whose rates are printed; those of fewer would give away people's decisions


class Cohort(NamedTuple):
    """Some rows, and what they are called."""

    name: str
    rows: Mask


class Trait(NamedTuple):
    """One part of what makes a group: its ``columns``, who ``has`` it and who ``lacks`` it.

    It is switched in the rows where that alone moves a person in or out of the group: those of ``decisive``.
    """

    columns: list[str]
    has: Mask
    lacks: Mask
    decisive: Mask


class Group(NamedTuple):
    """The ``members`` and the ``others`` that they are compared with. A row with a gap may be neither.

    If it is ``reversible``, these are a column's only two levels, and either may be shown as the group.
    """

    members: Cohort
    others: Cohort
    traits: list[Trait]
    reversible: bool = False

    @property
    def columns(self) -> list[str]:
        return [name for trait in self.traits for name in trait.columns]

    def facing(self, agrees: Mask) -> "Group":
        """Of two levels, the one that gets the outcome more often. Their tests are one and the same."""
        if not self.reversible or agrees[self.members.rows].mean() >= agrees[self.others.rows].mean():
            return self
        return self._replace(members=self.others, others=self.members)


class Attribute(NamedTuple):
    """A protected column or condition: all its ``sides``, the ``reference`` among them, and the groups to test."""

    name: str
    sides: list[Cohort]
    reference: Cohort | None
    groups: list[Group]
    cells: Cells  # where its columns are: in the data, or beside it

    @property
    def columns(self) -> list[str]:
        return self.groups[0].columns

    @property
    def compared(self) -> Mask:
        """The rows that are on some side."""
        return np.any([side.rows for side in self.sides], axis=0)


def _reference(given: Any, columns: list[str], cells: Cells) -> Cohort | None:
    """The reference group for these columns, if ``given`` names one: by a level, a mapping or a condition."""
    if isinstance(given, Mapping):
        conditions = [
            Levels(str(name), tuple(listed(v))) for name, v in given.items() if str(name) in columns
        ]
    else:
        conditions = [Levels(name, tuple(listed(given))) for name in columns]
        conditions = [condition for condition in conditions if condition.holds(cells).any()]
    rule = Clause(tuple(conditions))
    if not conditions and isinstance(given, str) and is_condition(given):
        rule = Clause(tuple(c for c in as_clause(given).conditions if set(c.columns) <= set(columns)))
    if not rule.conditions:
        return None
    check_levels(rule.conditions, cells, strict=True)
    return Cohort(rule.premise, rule.holds(cells))


def _group(rule: Clause, reference: Cohort | None, cells: Cells) -> Group:
    members = rule.holds(cells)
    columns = columns_of([rule])
    known = np.all([np.ones(len(cells), dtype=bool), *(~cells.missing(name) for name in columns)], axis=0)
    others = (
        Cohort(OTHERS, known & ~members)
        if reference is None
        else Cohort(reference.name, reference.rows & ~members)
    )
    if not members.any() or not others.rows.any():
        raise DataError(
            f"{members.sum()} of {known.sum()} rows are in the protected group '{rule.premise}', and "
            f"{others.rows.sum()} in {others.name}; an audit needs rows on both sides."
        )
    check_levels(rule.conditions, cells)
    parts = pieces(rule)
    if len(parts) == 1:
        traits = [Trait(columns, members, others.rows, members | others.rows)]
    else:
        met = np.array([part.holds(cells) for part in parts])
        traits = [
            Trait(columns_of([part]), has, known & ~has, known & np.delete(met, i, axis=0).all(axis=0))
            for i, (part, has) in enumerate(zip(parts, met))
        ]
    return Group(Cohort(rule.premise, members), others, traits)


def _of_column(name: str, given: Any, cells: Cells) -> Attribute:
    rules = ranges_or_levels(name, cells)
    reference = _reference(given, [name], cells)
    if not 1 < len(rules) <= MAX_GROUPS:
        raise DataError(
            f"the protected column {name!r} has {len(rules)} levels; an audit takes 2 to {MAX_GROUPS}."
        )
    if reference is not None:
        groups = [
            _group(rule, reference, cells) for rule in rules if (rule.holds(cells) & ~reference.rows).any()
        ]
        if not groups:
            raise DataError(f"the reference '{reference.name}' leaves no other group of {name!r} to compare.")
        return Attribute(name, [*(group.members for group in groups), reference], reference, groups, cells)
    groups = [_group(rule, None, cells) for rule in rules]
    sides = [group.members for group in groups]
    if len(sides) == 2:
        groups = [groups[0]._replace(others=sides[1], reversible=True)]
    return Attribute(name, sides, None, groups, cells)


def _of_rule(rule: Clause, given: Any, cells: Cells) -> Attribute:
    reference = _reference(given, columns_of([rule]), cells)
    group = _group(rule, reference, cells)
    return Attribute(rule.premise, [group.members, group.others], reference and group.others, [group], cells)


def _attributes(protected: Any, reference: Any, cells: Cells) -> Iterator[Attribute]:
    protected = to_pandas(protected)
    if isinstance(protected, pd.Series | pd.DataFrame | np.ndarray | pd.Categorical):
        unnamed = getattr(protected, "ndim", 1) == 1 and getattr(protected, "name", None) is None
        beside = Cells(pd.DataFrame({"protected": protected} if unnamed else protected))
        if len(beside) != len(cells):
            raise DataError(
                f"protected has {len(beside)} values for {len(cells)} rows; give one for each row."
            )
        if isinstance(protected, pd.Series | pd.DataFrame):  # refuses the rows' index in another order
            as_decisions(pd.Series(0, beside.frame.index), cells.frame.index, "protected")
        yield from _attributes(names(beside.frame), reference, beside)
    elif isinstance(protected, Mapping):
        for name, levels in protected.items():
            yield _of_rule(Clause((Levels(str(name), tuple(listed(levels))),)), reference, cells)
    elif pd.api.types.is_list_like(protected):
        if not 0 < len(protected) <= MAX_GROUPS:
            raise EERMError(
                f"protected must list from 1 to {MAX_GROUPS} columns or groups, but lists {len(protected)}. "
                "Pass a value for each row as a Series."
            )
        for one in protected:
            yield from _attributes(one, reference, cells)
    elif str(protected) in names(cells.frame) or not is_condition(str(protected)):
        yield _of_column(str(protected), reference, cells)
    else:
        yield _of_rule(as_clause(protected), reference, cells)


def protected_attributes(protected: Any, reference: Any, cells: Cells) -> list[Attribute]:
    """From columns, conditions, a mapping of columns to levels, or values beside the data."""
    if protected is None:
        raise EERMError('an audit needs protected=, such as "race" or "age > 60".')
    named = _attributes(protected, reference, cells)
    found = list({tuple(side.name for side in one.sides): one for one in named}.values())
    if reference is not None and all(one.reference is None for one in found):
        raise DataError(
            f"reference={reference!r} is no level of a protected column, nor a condition on one. The groups are "
            f"{[side.name for one in found for side in one.sides][:10]}."
        )
    return found
