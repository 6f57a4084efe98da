"""The scores behind a black box's decisions, which margins, reasons and directions need."""

from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.rules.blackbox.black_box import BlackBox, OutcomeScale
from eermstat.rules.language.cells import Floats

TIE = 1e-6  # between two probabilities


def has_chances(black_box: BlackBox) -> bool:
    return hasattr(black_box.model, "predict_proba") and hasattr(black_box.model, "classes_")


def _chances(black_box: BlackBox, inputs: Any) -> Floats:
    """The probability of each of the model's classes."""
    return np.asarray(black_box.query(black_box.model.predict_proba, inputs))


def log_odds(chance: Any) -> Floats:
    chance = np.clip(chance, 1e-15, 1 - 1e-15)
    return np.log(chance) - np.log1p(-chance)


def leads(black_box: BlackBox, inputs: Any, in_log_odds: bool = False) -> tuple[pd.Series, Floats]:
    """The decisions that the scores make, and how far each score is from the threshold.

    Among classes, the likeliest is decided, by half its lead over the next.
    """
    if black_box.threshold is not None:
        scores = black_box.scores(inputs)
        if in_log_odds:
            return black_box.decide(scores), np.abs(log_odds(scores) - log_odds(black_box.threshold))
        return black_box.decide(scores), np.abs(scores - black_box.threshold)
    chances = _chances(black_box, inputs)
    likeliest = pd.Series(np.asarray(black_box.model.classes_)[chances.argmax(axis=1)])
    second, first = np.sort(np.pad(chances, ((0, 0), (1, 0))), axis=1)[:, -2:].T
    return likeliest, log_odds(first / (first + second)) if in_log_odds else (first - second) / 2


def checked_leads(black_box: BlackBox, inputs: Any) -> tuple[pd.Series, Floats]:
    """`leads` for a margin that the user gave, which is refused if the decisions do not follow a score."""
    if black_box.threshold is not None:
        return leads(black_box, inputs)
    if not has_chances(black_box):
        raise EERMError(
            "margin needs a score, and this black box gives decisions alone. Pass a model with predict_proba, "
            "or a scoring function and threshold=."
        )
    before = black_box.queries
    likeliest, ahead = leads(black_box, inputs)
    black_box.queries = before  # the same rows are counted when they are decided
    decisions = black_box(inputs)
    if ((decisions.to_numpy() != likeliest.to_numpy()) & (ahead > TIE)).any():
        raise EERMError(
            "margin needs to know the threshold, as this model does not decide for the likeliest class. "
            "Pass threshold=."
        )
    return decisions, ahead


def _scored_classes(black_box: BlackBox) -> pd.Series:
    """The classes below and above the threshold, or those that have probabilities; else none."""
    if black_box.threshold is not None:
        return black_box.decide(np.array([-np.inf, np.inf]))
    return pd.Series(black_box.model.classes_ if has_chances(black_box) else [], dtype=object)


def with_scored_classes(black_box: BlackBox, scale: OutcomeScale) -> OutcomeScale:
    """The scale with every class that has a score, even one that was never decided."""
    return scale if scale.task.numeric else scale.including(_scored_classes(black_box))


def outcome_scores(black_box: BlackBox, inputs: Any, scale: OutcomeScale) -> Floats:
    """A column for each class of a scale `with_scored_classes`, which is high where that class is decided.

    With decisions alone it is 1 or 0. A numeric decision is its own single column.
    """
    if scale.task.numeric:
        return scale.values(black_box(inputs))[:, None]
    numbers = np.arange(len(scale.outcomes))
    classes = _scored_classes(black_box)
    if classes.empty:
        decisions = black_box(inputs)
        return (scale.including(decisions).values(decisions)[:, None] == numbers).astype(float)
    if black_box.threshold is None:
        scores = _chances(black_box, inputs)
    else:
        above = black_box.scores(inputs)
        scores = np.column_stack([1 - above, above])  # a probability stays one
    placed = np.zeros((len(scores), len(numbers)))
    placed[:, scale.values(classes).astype(int)] = scores
    return placed
