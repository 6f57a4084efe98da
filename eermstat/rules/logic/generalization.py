"""The least affine generalisation: rules ``A x <= b_i`` become ``A x <= b``, for some mix of the ``b_i``."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from itertools import count, islice
from string import ascii_lowercase
from typing import NamedTuple, TypeGuard

from eermstat.errors import EERMError
from eermstat.rules.language.clause import Clause
from eermstat.rules.language.conditions import Condition, DateThreshold, Inequality, Levels
from eermstat.rules.language.conditions.family import Bound, Family
from eermstat.rules.language.exact import Halfspace, Weights, WorkLimit, decimal, feasible, supremum
from eermstat.rules.logic.implication import ONE, atoms, between, is_number, linked, required, satisfiable

MAX_RULES = 200
ZERO = Fraction(0)


class Reach(NamedTuple):
    """How far a rule extends in one direction, whether it attains that, and whether it lets gaps through."""

    extent: Fraction
    attained: bool
    missing: bool


def _reach(rule: Clause, direction: Weights) -> Reach | None:
    facts = atoms(rule.conditions)
    budget = WorkLimit()
    present = required(facts)
    for fact in list(facts):
        if isinstance(fact, Levels) and not fact.negated and fact.levels and all(map(is_number, fact.levels)):
            facts += between(fact.column, decimal(fact.levels[0]), decimal(fact.levels[-1]))  # type: ignore[arg-type]
    known = present | set(direction)
    binding = [f for f in facts if isinstance(f, Halfspace) and known.issuperset(f.weights)]
    system = [f for f in linked(binding, direction, budget) if isinstance(f, Halfspace)]
    extent = supremum(direction, system, budget)
    if not isinstance(extent, Fraction):
        return None
    attained = feasible([*system, Halfspace(direction, extent, strict=True).opposite()], budget)
    return Reach(extent, attained, not present.issuperset(direction))


def _is_numeric(condition: Condition) -> TypeGuard[Inequality]:
    """Whether the condition bounds a table's numbers. No other can move with a parameter, so it only widens."""
    return (
        isinstance(condition, Inequality) and condition.tabular and not isinstance(condition, DateThreshold)
    )


def _sides(rules: Sequence[Clause]) -> dict[Inequality, list[Reach]]:
    """Each left-hand side that every rule bounds, in its own words or as a consequence of them."""
    sides = {}
    seen = set()
    for condition in (c for rule in rules for c in rule.conditions if _is_numeric(c)):
        direction = atoms([condition])[0].weights  # type: ignore[union-attr]
        length = sum(map(abs, direction.values())) or ONE
        key = frozenset((name, factor / length) for name, factor in direction.items())
        if key not in seen:
            seen.add(key)
            reaches = list(iter((_reach(rule, direction) for rule in rules).__next__, None))
            if len(reaches) == len(rules):
                sides[condition] = reaches
    return sides


def _outermost(points: list[tuple[Reach, ...]]) -> list[tuple[Reach, ...]]:
    """The points that no other one exceeds in every direction."""
    distinct = list({tuple(reach[:2] for reach in point): point for point in points}.values())
    return [
        point
        for point in distinct
        if not any(o is not point and all(a[:2] <= b[:2] for a, b in zip(point, o)) for o in distinct)
    ]


def _corners(points: list[list[Fraction]]) -> list[list[Fraction]]:
    """The points that no mix of the others exceeds: each is alone the furthest in some direction."""
    kept = list(map(list, dict.fromkeys(map(tuple, points))))
    positive = [Halfspace({j: -ONE}, ZERO) for j in range(len(points[0]))]
    for point in list(kept):
        gaps = [{j: b - a for j, (a, b) in enumerate(zip(point, o))} for o in kept if o is not point]
        if not feasible(positive + [Halfspace(gap, ZERO, strict=True) for gap in gaps], WorkLimit()):
            kept.remove(point)
    return kept


def _family(sides: Sequence[Inequality], corners: Sequence[Sequence[Fraction]], taken: set[str]) -> Family:
    """One parameter is the first threshold itself. Several are the shares of the corners in the mix."""
    n = len(corners) - 1
    if n == 1:
        start, end = sorted(corners, key=lambda corner: corner[0])
        slopes = [((b - a) / (end[0] - start[0]),) for a, b in zip(start, end)]
        values = [a - slope * start[0] for a, (slope,) in zip(start, slopes)]
        limits = [Bound((), ">=", start[0], (-ONE,)), Bound((), "<=", end[0], (-ONE,))]
    else:
        values = list(corners[0])
        slopes = [tuple(corner[j] - value for corner in corners[1:]) for j, value in enumerate(values)]  # type: ignore[misc]
        limits = [Bound((), ">=", ZERO, tuple(-ONE * (i == k) for k in range(n))) for i in range(n)]
        limits.append(Bound((), "<=", ONE, (-ONE,) * n))
    names = (f"{letter}{round or ''}" for round in count() for letter in ascii_lowercase)
    bounds = [Bound(s.terms, s.op, value, slope, s.missing) for s, value, slope in zip(sides, values, slopes)]
    return Family(tuple(islice((name for name in names if name not in taken), n)), (*bounds, *limits))


def _fixed(side: Inequality, value: Fraction) -> Inequality:
    """``side`` at ``value``, rounded outwards where no float is that number."""
    nearest = float(value)
    if decimal(nearest) < value if side.upper else decimal(nearest) > value:
        nearest = math.nextafter(nearest, math.inf if side.upper else -math.inf)
    return side.but(value=nearest)


def _numeric(rules: Sequence[Clause]) -> list[Condition]:
    reaches = _sides(rules)
    if not reaches:
        return []
    points = _outermost(list(zip(*reaches.values())))
    sides = [
        side.but(
            op=side.op[0] + "=" * any(p[j].attained for p in points), missing=any(r.missing for r in own)
        )
        for j, (side, own) in enumerate(reaches.items())
    ]
    corners = _corners([[reach.extent for reach in point] for point in points])
    thresholds = {s: [c[j] if s.upper else -c[j] for c in corners] for j, s in enumerate(sides)}
    moving = {side: values for side, values in thresholds.items() if len(set(values)) > 1}
    conditions: list[Condition] = [
        _fixed(s, values[0]) for s, values in thresholds.items() if s not in moving
    ]
    if moving:
        taken = {name for rule in rules for condition in rule.conditions for name in condition.columns}
        conditions.append(family := _family(list(moving), list(zip(*moving.values())), taken))
        _ = family.faces  # one that is too hard to decide is refused now, and not when it is used
    return conditions


def least_generalization(given: Sequence[Clause]) -> Clause:
    """The rule that covers whatever a rule covers whose thresholds lie between those of the ``given``."""
    if not 0 < len(given) <= MAX_RULES:
        raise EERMError(f"generalize takes from 1 to {MAX_RULES} rules, but got {len(given)}.")
    for rule in given:
        if rule.outcome != given[0].outcome:
            raise EERMError(f"rules for {given[0].outcome!r} and {rule.outcome!r} cannot be generalised.")
        if any(isinstance(condition, Family) for condition in rule.conditions):
            raise EERMError(
                f"the rule '{rule}' has parameters already; pass the rules that it was made from."
            )
    possible = [rule for rule in given if satisfiable(rule.conditions)]
    if not possible:
        return Clause(given[0].conditions, given[0].outcome)
    others = [c for c in reduce(Clause.merge, possible).conditions if not _is_numeric(c)]
    return Clause((*others, *_numeric(possible)), given[0].outcome)
