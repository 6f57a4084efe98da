"""Whether any row could meet some conditions, and so whether one rule implies another.

A column may hold any real number, any label or text, or nothing: no data is consulted.
"""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction

import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs.levels import Level
from eermstat.rules.language.cells import Cells, numeral
from eermstat.rules.language.clause import Clause
from eermstat.rules.language.conditions import Condition, Levels, Missing
from eermstat.rules.language.conditions.base import Atom, Not
from eermstat.rules.language.exact import Halfspace, WorkLimit, decimal, feasible, supremum
from eermstat.rules.language.outcomes import Band

ONE = Fraction(1)


def atoms(conditions: Iterable[Condition]) -> list[Atom]:
    """The same conjunction with exact numbers and no parameters."""
    return [atom for condition in conditions for atom in condition.atoms()]


def required(conjunction: Iterable[Atom]) -> set[str]:
    """The columns that must have a value."""
    return {name for atom in conjunction if not atom.allows_gap for name in atom.columns}


def linked(conjunction: Sequence[Atom], columns: Iterable[str], budget: WorkLimit) -> list[Atom]:
    """The atoms that read ``columns``, or are tied to them through sums."""
    reached = set(columns)
    while True:
        budget.spend(len(conjunction))
        found = [atom for atom in conjunction if not reached.isdisjoint(atom.columns)]
        further = {name for atom in found for name in atom.columns} - reached
        if not further:
            return found
        reached |= further


def is_number(level: Level) -> bool:
    return not isinstance(level, str) and math.isfinite(level)


def between(column: str, low: Fraction, high: Fraction) -> list[Halfspace]:
    return [Halfspace({column: -ONE}, -low), Halfspace({column: ONE}, high)]


def _opaque(tests: Iterable[Condition]) -> list[Condition]:
    """The tests of a text or an object that must hold. All that is known of them is their own `implies`."""
    return [test for test in tests if not isinstance(test, Levels | Not)]


def _values(column: str, tests: Sequence[Condition], budget: WorkLimit) -> list[Level] | None:
    """The values that pass every test of one column, or None if there are infinitely many."""
    listed = [test.levels for test in tests if isinstance(test, Levels) and not test.negated]
    if not listed:
        failed = [test.condition for test in tests if isinstance(test, Not)]
        budget.spend(len(tests) * len(failed))
        return [] if any(test.implies(other) for test in _opaque(tests) for other in failed) else None
    fewest = min(listed, key=len)
    values = list(dict.fromkeys([*fewest, *map(numeral, fewest)]))
    budget.spend(len(tests) * (500 + 5 * len(values)))
    passed = Clause(tuple(tests)).holds(Cells(pd.DataFrame({column: pd.Series(values, dtype=object)})))
    return [value for value, passes in zip(values, passed) if passes]


def _solvable(
    halfspaces: list[Halfspace],
    choices: list[tuple[str, list[Fraction]]],
    barred: dict[str, set[Fraction]],
    budget: WorkLimit,
) -> bool:
    """Whether a point of the halfspaces takes one of the ``choices`` and none of the ``barred`` values."""
    pending = [(halfspaces, 0)]
    while pending:
        system, fixed = pending.pop()
        if not feasible(system, budget):
            continue
        if fixed < len(choices):
            column, values = choices[fixed]
            pending += [(system + between(column, value, value), fixed + 1) for value in values]
            continue
        # Finitely many hyperplanes can only cover a convex set if one of them contains it.
        ends = {
            name: [sign * supremum({name: sign * ONE}, system, budget) for sign in (1, -1)] for name in barred
        }
        if not any(high == low and high in barred[name] for name, (high, low) in ends.items()):
            return True
    return False


def _possible(conjunction: Sequence[Atom], budget: WorkLimit) -> bool:
    # A gap passes every atom of a column that is not required, so leaving it empty is never a loss.
    present = required(conjunction)
    live = [atom for atom in conjunction if present.issuperset(atom.columns)]
    if any(isinstance(atom, Missing) and not atom.negated for atom in live):
        return False
    halfspaces = [atom for atom in live if isinstance(atom, Halfspace)]
    numeric = {name for halfspace in halfspaces for name in halfspace.weights}
    tests: dict[str, list[Condition]] = {}
    for atom in live:
        if not isinstance(atom, Halfspace | Missing):
            tests.setdefault(atom.columns[0], []).append(atom)
    choices = []
    barred = {}
    for column, own in tests.items():
        values = _values(column, own, budget)
        if values == []:
            return False
        if column not in numeric:
            continue
        values = values and [value for value in values if numeral(value) == value]
        if values == []:
            return False
        if not all(map(is_number, values or ())) or _opaque(own):
            raise EERMError(f"column {column!r} is compared both with a number and with text.")
        if values is None:
            listed = (numeral(level) for test in own if isinstance(test, Levels) for level in test.levels)
            barred[column] = {decimal(level) for level in listed if is_number(level)}  # type: ignore[arg-type]
        else:
            choices.append((column, [decimal(value) for value in values]))  # type: ignore[arg-type]
    return not halfspaces or _solvable(halfspaces, choices, barred, budget)


def satisfiable(conditions: Iterable[Condition]) -> bool:
    """Whether some row could meet every condition."""
    rest = atoms(conditions)
    budget = WorkLimit()
    while rest:
        part = linked(rest, rest[0].columns, budget) or rest[:1]
        if not _possible(part, budget):
            return False
        settled = set(map(id, part))
        rest = [atom for atom in rest if id(atom) not in settled]
    return True


def entails(given: Sequence[Condition], wanted: Iterable[Condition]) -> bool:
    """Whether every row that meets ``given`` meets ``wanted``: none meets the one and fails the other."""
    known = set(given)
    facts = atoms(given)
    budget = WorkLimit()
    for atom in atoms(condition for condition in wanted if condition not in known):
        if _possible([*linked(facts, atom.columns, budget), atom.opposite()], budget):
            return not satisfiable(given)
    return True


def implies(rule: Clause, other: Clause) -> bool:
    mine = rule.outcome
    theirs = other.outcome
    if isinstance(mine, Band) and isinstance(theirs, Band):
        agreed = theirs.low <= mine.low and mine.high <= theirs.high
    else:
        agreed = mine is None or theirs is None or mine == theirs
    return agreed and entails(rule.conditions, other.conditions)
