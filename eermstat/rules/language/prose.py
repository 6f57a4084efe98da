"""Conditions and values in plain words, for pages that a lay reader sees. Nothing reads these texts back."""

import math
from collections.abc import Sequence

from eermstat.report.prose import joined, value_in_words
from eermstat.rules.language.conditions import (
    Condition,
    DateThreshold,
    Has,
    Inequality,
    Levels,
    Missing,
    Threshold,
)
from eermstat.rules.language.dates import spell_time
from eermstat.rules.language.outcomes import Band, Effect, Outcome
from eermstat.rules.language.spelling import spell_number

_COMPARISONS = {"<": "is under", "<=": "is at most", ">": "is over", ">=": "is at least"}
_TIMES = {"<": "is before", "<=": "is no later than", ">": "is after", ">=": "is no earlier than"}


def condition_in_words(condition: Condition) -> str:
    """One condition as a clause.

    Examples
    --------
    >>> condition_in_words(Levels("job", ("clerk", "none"), negated=True))
    'job is neither “clerk” nor “none”'
    """
    match condition:
        case Missing():
            return f"{condition.column} is {'known' if condition.negated else 'missing'}"
        case Has():
            verb = "does not contain" if condition.negated else "contains"
            return f"the {condition.column} {verb} “{condition.concept}”"
        case Levels():
            levels = list(map(value_in_words, condition.levels))
            negation = {1: "not {}", 2: "neither {} nor {}"}.get(
                len(levels), "none of " + ", ".join(["{}"] * len(levels))
            )
            clause = f"{condition.column} is {negation.format(*levels) if condition.negated else joined(levels, 'or')}"
        case DateThreshold():
            clause = f"{condition.column} {_TIMES[condition.op]} {spell_time(condition.value, condition.utc)}"
        case Inequality():
            clause = f"{_total(condition)} {_COMPARISONS[condition.op]} {spell_number(condition.value)}"
        case _:
            return str(condition)
    return f"{clause}, or is missing" if condition.missing else clause


def premise_in_words(conditions: Sequence[Condition]) -> list[str]:
    """A line for each condition."""
    lines = list(map(condition_in_words, conditions))
    return [*lines[:1], *(f"and {line}" for line in lines[1:])] or ["in every case"]


def outcome_in_words(outcome: Outcome | None) -> str:
    if isinstance(outcome, Effect):
        return f"{'subtract' if outcome.amount < 0 else 'add'} {spell_number(abs(outcome.amount))}"
    if not isinstance(outcome, Band):
        return value_in_words(outcome)
    ends = {"at least": outcome.low, "under": outcome.high}
    return "a value " + " and ".join(
        f"{side} {spell_number(end)}" for side, end in ends.items() if math.isfinite(end)
    )


def _total(condition: Inequality) -> str:
    if isinstance(condition, Threshold):
        return condition.column
    parts = [
        ("− " if factor < 0 else "+ ")
        + ("" if abs(factor) == 1 else f"{spell_number(abs(factor))} × ")
        + name
        for name, factor in condition.terms
    ]
    return " ".join(parts).removeprefix("+ ")
