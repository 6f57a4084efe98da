"""A card as a person reads it: the rules on one column together, as bands of which exactly one applies."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from eermstat.report.prose import joined, value_in_words
from eermstat.rules.language.card import Card
from eermstat.rules.language.conditions import Condition, DateThreshold, Levels, Missing, Threshold
from eermstat.rules.language.dates import spell_time
from eermstat.rules.language.spelling import spell_number

NUMBER_WORDS = {"<": "under {}", ">": "over {}", "<=": "{} or less", ">=": "{} or more"}
TIME_WORDS = {"<": "before {}", ">": "after {}", "<=": "{} or earlier", ">=": "{} or later"}


class Item(NamedTuple):
    """A question on a card, and the points of each answer. With no column, it is whether the conditions hold."""

    column: str | None
    conditions: Sequence[Condition]
    answers: list[tuple[str, int]]


def _cut(bound: Threshold) -> tuple[float, bool]:
    """Where a bound parts the line: at its value, and whether that value falls below the cut."""
    return bound.value, bound.op in ("<=", ">")


def _band_in_words(low: Threshold | None, high: Threshold | None) -> str:
    ends = [end for end in (low, high) if end is not None]
    words = TIME_WORDS if isinstance(ends[0], DateThreshold) else NUMBER_WORDS
    texts = [
        spell_time(e.value, e.utc) if isinstance(e, DateThreshold) else spell_number(e.value) for e in ends
    ]
    value_is_below = [_cut(end)[1] for end in ends]
    if low is None:
        return words["<=" if value_is_below[0] else "<"].format(texts[0])
    if high is None:
        return words[">" if value_is_below[0] else ">="].format(texts[0])
    if low.value == high.value:
        return texts[0]
    start = words[">"].format(texts[0]) if value_is_below[0] else texts[0]
    return f"{start} to {texts[1] if value_is_below[1] else words['<'].format(texts[1])}"


def _number_bands(scored: Sequence[tuple[Sequence[Threshold], int]]) -> list[tuple[str, int]]:
    by_cut = {_cut(bound): bound for bounds, _ in scored for bound in bounds}
    cuts = sorted(by_cut)
    ends = [None, *(by_cut[cut] for cut in cuts), None]

    def holds(bounds: Sequence[Threshold], band: int) -> bool:
        return all((band <= cuts.index(_cut(bound))) == bound.upper for bound in bounds)

    return [
        (_band_in_words(ends[band], ends[band + 1]), sum(p for bounds, p in scored if holds(bounds, band)))
        for band in range(len(cuts) + 1)
    ]


def _level_bands(scored: Sequence[tuple[Levels, int]]) -> list[tuple[str, int]]:
    by_points: dict[int, list[str]] = {}
    for level in dict.fromkeys(level for test, _ in scored for level in test.levels):
        points = sum(p for test, p in scored if (level in test.levels) != test.negated)
        by_points.setdefault(points, []).append(value_in_words(level))
    bands = [(joined(levels, "or"), points) for points, levels in sorted(by_points.items(), reverse=True)]
    return [*bands, ("any other", sum(p for test, p in scored if test.negated))]


def _scale_of(conditions: Sequence[Any]) -> tuple[Any, ...] | None:
    """The column and the kind of its bands, for a rule that is a set of levels or bounds on one column; else None."""
    banded = Threshold if len(conditions) > 1 else (Threshold, Levels)
    if not all(isinstance(each, banded) for each in conditions):
        return None
    scales = {(each.column, type(each), getattr(each, "utc", False)) for each in conditions}
    return scales.pop() if len(scales) == 1 else None


def _bands(column: str, scored: Sequence[tuple[Any, int]], absences: Sequence[tuple[Missing, int]]) -> Item:
    """The item for the rules on one column, and for those that ask whether it is missing."""
    is_levels = isinstance(scored[0][0][0], Levels)
    answers = _level_bands([(only, p) for (only,), p in scored]) if is_levels else _number_bands(scored)
    answers = [(band, p + sum(q for test, q in absences if test.negated)) for band, p in answers]
    missing = [p for conditions, p in scored if all(each.missing for each in conditions)]
    missing += [p for test, p in absences if not test.negated]
    if missing:
        answers.append(("missing", sum(missing)))
    return Item(column, (), answers)


def card_items(card: Card) -> list[Item]:
    """The card's questions, from the one whose answers differ most."""
    by_scale: dict[Any, list[tuple[Any, int]]] = {}
    for rule, points in zip(card.rules, card.points):
        by_scale.setdefault(_scale_of(rule.conditions), []).append((rule.conditions, points))
    others = by_scale.pop(None, [])
    items = []
    for (column, *_), scored in by_scale.items():
        tests = [(Missing(column),), (Missing(column, negated=True),)]
        absences = [(conditions[0], p) for conditions, p in others if conditions in tests]
        others = [(conditions, p) for conditions, p in others if conditions not in tests]
        items.append(_bands(column, scored, absences))
    items = [Item(None, conditions, [("yes", p), ("no", 0)]) for conditions, p in others] + items
    return sorted(items, key=lambda item: min(p for _, p in item.answers) - max(p for _, p in item.answers))
