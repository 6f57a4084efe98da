"""How far each row's score lies from the cut-off between two outcomes."""

import numpy as np

from eermstat.rules.language.cells import Floats, Mask

SUREST = 0.005  # forests give probabilities of 0 and 1, which count as this near to them


def are_probabilities(scores: Floats) -> bool:
    return bool(((scores >= 0) & (scores <= 1)).all())


def log_odds(probabilities: Floats, surest: float = 0.0) -> Floats:
    kept = probabilities.clip(surest, 1 - surest)
    return np.log(kept) - np.log1p(-kept)


def margins(scores: Floats, second: Mask) -> Floats | None:
    """Distances from the cut-off in standard deviations, positive in the rows of the ``second`` outcome.

    Probabilities are taken as log-odds. There are none unless some cut-off of the scores gives the decisions.
    """
    if second.all() or not second.any():
        return None
    sign = 1 if scores[second].min() > scores[~second].max() else -1
    ends = sign * np.array([(sign * scores[~second]).max(), (sign * scores[second]).min()])
    if not sign * ends[0] < sign * ends[1]:
        return None
    cut = ends.mean(keepdims=True)
    if are_probabilities(scores):
        surest = min(SUREST, cut[0] / 10, (1 - cut[0]) / 10)
        scores = log_odds(scores, surest)
        cut = log_odds(cut)
    return sign * (scores - cut) / scores.std()
