"""A card as a person reads it: the rules on one column together, as bands of which exactly one applies."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from eermstat.report.prose import joined, value_in_words
from eermstat.rules.language.card import Card
from eermstat.rules.language.conditions import Condition, DateThreshold, Levels, Threshold
from eermstat.rules.language.dates import spell_time
from eermstat.rules.language.spelling import spell_number

NUMBER_WORDS = {"<": "under {}", ">": "over {}", "<=": "{} or less", ">=": "{} or more"}
TIME_WORDS = {"<": "before {}", ">": "after {}", "<=": "{} or earlier", ">=": "{} or later"}


class Item(NamedTuple):
    """A question on a card, and the points of each answer. With no column, the question is whether a rule holds."""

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


def _number_bands(scored: Sequence[tuple[Threshold, int]]) -> list[tuple[str, int]]:
    by_cut = {_cut(bound): bound for bound, _ in scored}
    cuts = sorted(by_cut)
    ends = [None, *(by_cut[cut] for cut in cuts), None]
    bands = []
    for band in range(len(cuts) + 1):
        points = sum(p for bound, p in scored if (band <= cuts.index(_cut(bound))) == bound.upper)
        bands.append((_band_in_words(ends[band], ends[band + 1]), points))
    return bands


def _level_bands(scored: Sequence[tuple[Levels, int]]) -> list[tuple[str, int]]:
    by_points: dict[int, list[str]] = {}
    for level in dict.fromkeys(level for test, _ in scored for level in test.levels):
        points = sum(p for test, p in scored if (level in test.levels) != test.negated)
        by_points.setdefault(points, []).append(value_in_words(level))
    bands = [(joined(levels, "or"), points) for points, levels in sorted(by_points.items(), reverse=True)]
    return [*bands, ("any other", sum(p for test, p in scored if test.negated))]


def card_items(card: Card) -> list[Item]:
    """The card's questions, from the one whose answers differ most."""
    by_column: dict[tuple[Any, ...], list[tuple[Any, int]]] = {}
    items = []
    for rule, points in zip(card.rules, card.points):
        if len(rule.conditions) == 1 and isinstance(only := rule.conditions[0], Threshold | Levels):
            by_column.setdefault((only.column, type(only), getattr(only, "utc", False)), []).append(
                (only, points)
            )
        else:
            items.append(Item(None, rule.conditions, [("yes", points), ("no", 0)]))
    for (column, kind, _), scored in by_column.items():
        answers = _level_bands(scored) if kind is Levels else _number_bands(scored)
        if any(condition.missing for condition, _ in scored):
            answers.append(("missing", sum(p for condition, p in scored if condition.missing)))
        items.append(Item(column, [condition for condition, _ in scored], answers))
    return sorted(items, key=lambda item: min(p for _, p in item.answers) - max(p for _, p in item.answers))
