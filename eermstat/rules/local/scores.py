"""The scores behind a black box's decisions, which margins and reasons need."""

from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.rules.blackbox.black_box import BlackBox
from eermstat.rules.language.cells import Floats
from eermstat.rules.language.outcomes import Band
from eermstat.rules.local.target import Target

TIE = 1e-6  # between two probabilities


def _has_chances(black_box: BlackBox) -> bool:
    return hasattr(black_box.model, "predict_proba") and hasattr(black_box.model, "classes_")


def _chances(black_box: BlackBox, inputs: Any) -> Floats:
    """The probability of each of the model's classes."""
    return np.asarray(black_box.query(black_box.model.predict_proba, inputs))


def leads(black_box: BlackBox, inputs: Any) -> tuple[pd.Series, Floats]:
    """The decisions, and how far each one's score is from the threshold: half its lead over the next class."""
    if black_box.threshold is not None:
        scores = black_box.scores(inputs)
        return black_box.decide(scores), np.abs(scores - black_box.threshold)
    if not _has_chances(black_box):
        raise EERMError(
            "margin needs a score, and this black box gives decisions alone. Pass a model with predict_proba, "
            "or a scoring function and threshold=."
        )
    chances = _chances(black_box, inputs)
    black_box.queries -= len(inputs)  # the same rows are counted when they are decided
    decisions, (second, first) = black_box(inputs), np.sort(chances, axis=1)[:, -2:].T
    likeliest = np.asarray(black_box.model.classes_)[chances.argmax(axis=1)]
    if ((decisions.to_numpy() != likeliest) & (first - second > TIE)).any():
        raise EERMError(
            "margin needs to know the threshold, as this model does not decide for the likeliest class. "
            "Pass threshold=."
        )
    return decisions, (first - second) / 2


def support(black_box: BlackBox, inputs: Any, target: Target, own: float) -> Floats:
    """A score that rises towards the target. With decisions alone, it is 1 where that is reached."""
    if isinstance(target.toward, Band):
        values, band = target.scale.values(black_box(inputs)), target.toward
        if np.isinf(band.low) or np.isinf(band.high):
            return values if np.isinf(band.high) else -values
        return -np.abs(values - values.clip(band.low, band.high))
    if black_box.threshold is not None:
        above = black_box.decide(np.array([np.inf]))
        rises = target.reached(own, target.scale.including(above).values(above))[0]
        return black_box.scores(inputs) if rises else 1 - black_box.scores(inputs)  # a probability stays one
    if not _has_chances(black_box):
        decisions = black_box(inputs)
        return target.reached(own, target.scale.including(decisions).values(decisions)).astype(float)
    classes = pd.Series(black_box.model.classes_)
    return _chances(black_box, inputs) @ target.reached(own, target.scale.including(classes).values(classes))
