"""The two kinds of column on which linear EERM is fitted: the learner's own prediction, and its version of the guess.

Under squared loss the best of all functions is (f + lam * m) / (1 + lam), where f(x) = E[y | x], and m(x) = E[g | x]
for the person's guess g. So every point of the path is a linear combination of f and m.
"""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

from eermstat.estimators.cross_fitting import CrossFit

_SMOOTHINGS = (1e-6, 1e-3, 1e-2, 0.05, 0.25, 100.0)
_MOST_ROWS = 20_000  # that choose among them
_MOST_NUMBERS = 5  # of a signal, that are learned beside the guess
# A direction of the guesses with less than this share of the first one's spread is rounding error.
_DISTINCT = 1e-6


def logits(outputs: np.ndarray, smoothing: float | None) -> np.ndarray:
    """Each class's log-odds against the first, from a column of probabilities for each; other outputs as they are.

    The inverse hyperbolic sine is a logarithm above ``smoothing``, and a straight line below it. So a forest's
    probability of exactly 0, or a regressor's of less, has finite log-odds.
    """
    if smoothing is None:
        return outputs
    if outputs.shape[1] == 1:
        outputs = np.hstack([1 - outputs, outputs])
    logs = np.arcsinh(outputs / smoothing) * max(smoothing, 1)
    return logs[:, 1:] - logs[:, :1]


def best_smoothing(fit: CrossFit, label: np.ndarray) -> float:
    """The smoothing whose held-out `logits`, once calibrated, have the least log loss."""
    rows = np.random.default_rng(0).permutation(len(label))[:_MOST_ROWS]
    label = label[rows]
    weights = None if fit.weights is None else fit.weights[rows] / fit.weights.mean()

    def loss(smoothing: float) -> float:
        columns = scale(fit.columns(partial(logits, smoothing=smoothing))[rows].round(9))
        calibration = LogisticRegression(C=25, solver="newton-cholesky").fit(columns, label, weights)
        return log_loss(label, calibration.predict_proba(columns), sample_weight=weights)

    return min(_SMOOTHINGS, key=loss)


def with_signal(guesses: np.ndarray, signal: pd.DataFrame) -> np.ndarray:
    """The guesses beside the signal's own numbers, if it has a few.

    Along the path, a guess from several columns turns towards those that the features predict best. A learner that
    takes several targets in one training can follow that turn.
    """
    numbers = signal.select_dtypes("number").to_numpy()
    if signal.shape[1] < 2 or not 0 < numbers.shape[1] <= _MOST_NUMBERS:
        return guesses
    return np.hstack([guesses, scale(numbers) * guesses.std(axis=0).max()])


def guess_targets(guesses: np.ndarray, like: np.ndarray) -> np.ndarray:
    """The guesses' independent directions, each in the units of ``like``, for which the learner was set up."""
    centred = guesses - guesses.mean(axis=0)
    directions, lengths, signs = np.linalg.svd(centred, full_matrices=False)
    kept = lengths > max(_DISTINCT * lengths[0], 1e-12 * np.linalg.norm(guesses))
    upright = np.where(signs.sum(axis=1) < 0, -1, 1)  # so that a higher guess is a higher target
    targets = (directions * upright)[:, kept] * np.sqrt(len(guesses)) * like.std() + like.mean()
    if like.min() >= 0:  # a learner of counts or amounts may refuse anything lower
        targets += np.maximum(like.min() - targets.min(axis=0, initial=np.inf), 0)
    return targets
