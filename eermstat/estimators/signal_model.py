"""The user's best guess of a model's predictions: their regression on the signal.

`regress_on` takes a signal, and gives a function from predictions to guesses. Its ``rank`` counts its parameters.
"""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_predict

from eermstat.errors import DataError, EERMError
from eermstat.estimators.learner import final_step, is_a_regressor, seeded

MAX_COLUMNS = 1_000
_ALIASED = 1e-11  # a direction this short, with columns scaled to 1, is rounding error


class SignalProjection:
    """Least squares on an intercept, the numeric columns and each category's indicators."""

    linear = True

    def __init__(self, signal: pd.DataFrame) -> None:
        # The widest category is absorbed as group means, so that it never becomes a matrix.
        widest = max(_categories(signal), key=lambda name: len(signal[name].cat.categories), default=None)
        self.groups = np.zeros(len(signal), np.intp) if widest is None else pd.factorize(signal[widest])[0]
        self.sizes = np.bincount(self.groups)
        rest = _numbers(signal if widest is None else signal.drop(columns=widest))
        rest = rest - rest[0]
        rest /= np.where(rest.any(axis=0), np.abs(rest).max(axis=0), 1)
        basis, lengths, _ = np.linalg.svd(rest - self._means(rest), full_matrices=False)
        self.basis = basis[:, lengths > _ALIASED * np.sqrt(len(signal))]
        self.rank = len(self.sizes) + self.basis.shape[1]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        means = self._means(values)
        return means + self.basis @ (self.basis.T @ (values - means))

    def _means(self, values: np.ndarray) -> np.ndarray:
        sums = np.array([np.bincount(self.groups, column) for column in values.T])
        return (sums.reshape(-1, len(self.sizes)) / self.sizes).T[self.groups]


class SignalRegression:
    """Any regressor. A flexible one would memorise the predictions, so it predicts rows it has not seen."""

    def __init__(self, signal: pd.DataFrame, model: Any, seed: Any) -> None:
        self.signal, self.model = _numbers(signal), seeded(model, seed)
        self.folds = list(KFold(5, shuffle=True, random_state=seed).split(self.signal))
        probe = clone(self.model).fit(self.signal, self.signal[:, 0])
        self.linear = hasattr(final_step(probe), "coef_")
        self.rank = np.size(final_step(probe).coef_) + 1 if self.linear else 0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if self.linear:
            fits = [clone(self.model).fit(self.signal, column).predict(self.signal) for column in values.T]
        else:
            fits = [cross_val_predict(self.model, self.signal, column, cv=self.folds) for column in values.T]
        return np.column_stack(fits)


SignalModel = SignalProjection | SignalRegression


def regress_on(signal: pd.DataFrame, model: Any, seed: Any) -> SignalModel:
    """A function from columns of values to their fits on ``signal``, which has floats and categories."""
    if model is not None and not is_a_regressor(model):
        raise EERMError(
            f"signal_model must be a scikit-learn regressor, or None for least squares, not {model!r}."
        )
    least_squares = model is None or not signal.shape[1]
    regression = SignalProjection(signal) if least_squares else SignalRegression(signal, model, seed)
    if regression.rank >= len(signal):
        raise DataError(
            f"the signal's model has {regression.rank:,} parameters for n_samples={len(signal)}, so it would "
            "anticipate anything. Use a coarser signal, or more rows."
        )
    return regression


def _categories(signal: pd.DataFrame) -> list[str]:
    return [name for name, dtype in signal.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)]


def _numbers(signal: pd.DataFrame) -> np.ndarray:
    width = signal.shape[1] + sum(len(signal[name].cat.categories) - 2 for name in _categories(signal))
    if width > MAX_COLUMNS:
        raise DataError(
            f"the signal makes {width:,} columns, and the limit is {MAX_COLUMNS:,}; merge rare levels."
        )
    return (pd.get_dummies(signal, drop_first=True) if _categories(signal) else signal).to_numpy(float)
