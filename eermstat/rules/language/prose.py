"""Conditions and values in plain words, for pages that a lay reader sees. Nothing reads these texts back."""

import math
from collections.abc import Sequence

from eermstat.report.prose import value_in_words
from eermstat.rules.language.conditions import NO_LABELS, Condition, Labels
from eermstat.rules.language.outcomes import Band, Effect, Outcome, Points
from eermstat.rules.language.spelling import spell_number


def premise_in_words(conditions: Sequence[Condition], labels: Labels = NO_LABELS) -> list[str]:
    """A line for each condition."""
    lines = [condition.in_words(labels) for condition in conditions]
    return [*lines[:1], *(f"and {line}" for line in lines[1:])] or ["in every case"]


def outcome_in_words(outcome: Outcome | None) -> str:
    if isinstance(outcome, Points):
        return str(outcome).replace("-", "−")
    if isinstance(outcome, Effect):
        return f"{'subtract' if outcome.amount < 0 else 'add'} {spell_number(abs(outcome.amount))}"
    if not isinstance(outcome, Band):
        return value_in_words(outcome)
    ends = {"at least": outcome.low, "under": outcome.high}
    return "a value " + " and ".join(
        f"{side} {spell_number(end)}" for side, end in ends.items() if math.isfinite(end)
    )
