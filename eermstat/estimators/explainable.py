"""The estimators that wrap any learner: it is cross-fitted twice, and linear EERM is fitted on its predictions."""

from copy import copy
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, RegressorMixin
from sklearn.utils import get_tags, indexable
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from eermstat.errors import EERMError
from eermstat.estimators.arrays import as_classes, as_weights, read_groups
from eermstat.estimators.cross_fitting import CrossFit, CrossFitter, splits_of
from eermstat.estimators.formulas import FORMS, coefficients, family_of, model_of, read_ratings
from eermstat.estimators.learner import (
    is_a_classifier,
    is_a_regressor,
    learns_several_targets,
    outputs,
    regressor_like,
    seeded,
)
from eermstat.estimators.signal_model import regress_on
from eermstat.estimators.stacking import best_smoothing, guess_targets, logits, with_signal
from eermstat.estimators.storage import StoredEstimator, nearest_probabilities
from eermstat.inputs import arguments
from eermstat.inputs.frames import check_order
from eermstat.linear.model import Model
from eermstat.linear.options.forms import form_of
from eermstat.linear.path import Path

# The prior on a standardised column's effect on the log-odds keeps separated classes finite.
_PRIOR_SD = 5.0
_LEAST_CHANCE = 1e-15


class _Explainable(StoredEstimator, MetaEstimatorMixin, BaseEstimator):
    __metadata_request__fit = {"signal": True, "groups": True}
    _smoothing: float | None  # see `logits`
    _gain: float  # see `CrossFit.final_gain`

    def __init__(
        self,
        estimator: Any,
        *,
        lam: float | None = None,
        eta: float | None = None,
        explainability: float | None = None,
        risk_budget: float | None = None,
        keep: float | None = None,
        signal_r2: float | None = None,
        calibrate: bool | None = None,
        signal_model: Any = None,
        cv: Any = None,
        random_state: arguments.Seed = 0,
        progress: bool = True,
    ) -> None:
        self.estimator = estimator
        self.lam = lam
        self.eta = eta
        self.explainability = explainability
        self.risk_budget = risk_budget
        self.keep = keep
        self.signal_r2 = signal_r2
        self.calibrate = calibrate
        self.signal_model = signal_model
        self.cv = cv
        self.random_state = random_state
        self.progress = progress

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.estimator).input_tags
        tags.input_tags.sparse = inner.sparse
        tags.input_tags.allow_nan = inner.allow_nan
        return tags

    def fit(self, X: Any, y: Any, signal: Any = None, groups: Any = None, sample_weight: Any = None) -> Self:
        """Fit. ``X`` goes to the learner as it is; ``signal`` has columns of numbers or categories, and may have gaps.

        Rows with the same label in ``groups``, such as one person's, are held out together.
        """
        self._check_learner()
        form_of(["signal"], **self._form)  # refuses a wrong form before any training is paid for
        for beside in (signal, groups, sample_weight):
            check_order(beside, X, y)
        validate_data(self, X, y, skip_check_array=True)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        X, y = indexable(X, y)
        weights = as_weights(sample_weight, len(y))
        counted = np.ones(len(y), bool) if weights is None else weights > 0
        response = self._response(y, counted)
        groups = None if groups is None else read_groups(groups, len(y))
        signal = read_ratings(signal, len(y))
        rated = counted & signal.notna().all(axis=1).to_numpy()
        seed = arguments.small_seed(self.random_state)
        regress = regress_on(signal[rated], self.signal_model, seed)
        classes = getattr(self, "classes_", None)
        splits = splits_of(self.cv, response, groups, classes is not None, seed)
        fitter = CrossFitter(X, splits, weights, classes, self.progress)

        targets = self._targets(y, response)
        own = fitter.fit(seeded(self.estimator, seed), list(targets.T), counted, "the response")
        self._learn_scale(own, response)
        columns = own.columns(partial(logits, smoothing=self._smoothing))
        self.estimators_ = own.models
        self.guess_estimators_: list[Any] = []
        self._centre = np.average(columns, 0, weights)

        guesses = regress(columns[rated])
        guesser = seeded(regressor_like(own.models[0]), seed)
        together = self.signal_model is None and learns_several_targets(guesser)
        like = np.array([-1.0, 1.0]) if is_a_classifier(self.estimator) else targets[counted, -1]
        directions = guess_targets(with_signal(guesses, signal[rated]) if together else guesses, like)
        if directions.shape[1]:
            table = pd.DataFrame(directions, np.flatnonzero(rated)).reindex(range(len(y)))
            wanted = [table.to_numpy()] if together and table.shape[1] > 1 else list(table.to_numpy().T)
            guess = fitter.fit(guesser, wanted, rated, "the guess")
            self.guess_estimators_ = guess.models
            columns = np.hstack([columns, guess.columns()])
            if self.signal_model is not None:  # a line in that model's guess stands for the model
                signal = table.add_prefix("guess by signal_model ")

        self.n_refits_ = (len(splits) + 1) * len(self.estimators_ + self.guess_estimators_)
        self._units = self._units_of(columns[counted])
        self._rows = {"columns": columns / self._units, "y": response, "weights": weights, "groups": groups}
        self._ratings = signal
        return self._solve()

    def with_form(self, **form: Any) -> Self:
        """A copy at another point of the path, such as ``keep=0.8``, with no more training."""
        check_is_fitted(self, "results_")
        return copy(self).set_params(**dict.fromkeys(FORMS) | form)._solve()

    @property
    def path_(self) -> Path:
        """The whole trade-off, on the cross-fitted predictions."""
        check_is_fitted(self, "results_")
        return self._model().path(calibrate=self._is_calibrated, progress=self.progress, **self._penalty)

    def columns(self, X: Any) -> pd.DataFrame:
        """The learner's predictions for new rows, as the features that ``results_`` and ``path_`` take."""
        check_is_fitted(self, "estimators_")
        classes = getattr(self, "classes_", None)
        own = logits(np.hstack([outputs(model, X, classes) for model in self.estimators_]), self._smoothing)
        if self._is_calibrated:  # a bound on the variance would be broken by this
            own = own + (self._gain - 1) * (own - self._centre)
        columns = np.hstack([own, *(outputs(model, X) for model in self.guess_estimators_)])
        return self._named(columns / self._units).set_axis(X.index if hasattr(X, "iloc") else range(len(own)))

    def _named(self, columns: np.ndarray) -> pd.DataFrame:
        counts = {"learner": len(self._centre), "guess": columns.shape[1] - len(self._centre)}
        names = [
            kind if count == 1 else f"{kind}{i + 1}" for kind, count in counts.items() for i in range(count)
        ]
        return pd.DataFrame(columns, columns=names)

    def _model(self) -> Model:
        rows = self._rows
        family = family_of(len(self.classes_)) if hasattr(self, "classes_") else None
        names = self._named(rows["columns"]).columns.tolist()
        return model_of(
            rows["columns"],
            names,
            rows["y"],
            self._ratings,
            family,
            weights=rows["weights"],
            groups=rows["groups"],
        )

    def _solve(self) -> Self:
        self.results_ = res = self._model().fit(**self._form, **self._penalty, progress=self.progress)
        self._slopes, self._intercepts = coefficients(res)
        self._is_calibrated = form_of(["signal"], **self._form).calibrate
        self._link = "logit" if hasattr(self, "classes_") else "identity"
        self.lam_ = res.lam
        self.kept_ = res.kept
        self.risk_ = res.risk
        self.cond_var_ = res.cond_var
        self.entropy_ = min(res.entropy, res.eta)  # a bound that binds is met to rounding, on either side
        self.entropy_conf_int_ = res.entropy_bounds.conf_int
        return self

    def _linear(self, X: Any) -> np.ndarray:
        return self.columns(X).to_numpy() @ self._slopes.T + self._intercepts

    @property
    def _form(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in FORMS if getattr(self, name) is not None}


class ExplainableRegressor(RegressorMixin, _Explainable):
    """Any regressor, made easier to anticipate from a person's signal.

    The learner is trained on the response, and on the person's guess of its predictions. Linear EERM then weighs the
    two, on predictions for rows that neither was trained on. The signal is needed only to fit.

    Parameters
    ----------
    estimator : regressor
        A learner or a pipeline. It is copied for each training, and its settings are left as they are.
    lam, eta, explainability, risk_budget, keep, signal_r2, calibrate : optional
        As in the ``fit`` of `eermstat.eerm`, and with the same default.
    signal_model : regressor, optional
        How the person reasons from the signal. By default, least squares.
    cv : int, splitter or iterable of splits, default 3
        The folds for cross-fitting.
    random_state : int
        Seeds the folds, and any part of the learner that has no seed of its own.
    progress : bool

    Attributes
    ----------
    results_
        The linear fit on the columns ``learner`` and ``guess``, with its ``summary()`` and ``report()``.
    path_
        The whole trade-off. `with_form` moves to another point of it.
    lam_, kept_, risk_, cond_var_, entropy_, entropy_conf_int_
        Those of ``results_``, and so cross-validated.
    estimators_, guess_estimators_ : list
        The learners of the response and of the guess, trained on all rows.
    n_refits_ : int
        All trainings, those of the folds included.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = ExplainableRegressor(KNeighborsRegressor(20), eta=2.5).fit(X, y, signal=X[:, 2])
    >>> 2.4 < model.entropy_ <= 2.5, model.n_refits_
    (True, 8)
    """

    _penalty: dict[str, float] = {}

    def predict(self, X: Any) -> np.ndarray:
        """The predictions, for which no signal is needed."""
        return self._linear(X)[:, 0]

    def _check_learner(self) -> None:
        if not is_a_regressor(self.estimator):
            raise EERMError(
                f"estimator must be a scikit-learn regressor, not {self.estimator!r}. For a classifier, use "
                "ExplainableClassifier."
            )

    def _response(self, y: np.ndarray, counted: np.ndarray) -> np.ndarray:
        return check_array(y, ensure_2d=False, dtype=float, input_name="y")

    def _targets(self, y: np.ndarray, response: np.ndarray) -> np.ndarray:
        return response[:, None]

    def _learn_scale(self, own: CrossFit, response: np.ndarray) -> None:
        self._smoothing = None
        self._gain = 1.0

    def _units_of(self, columns: np.ndarray) -> np.ndarray:
        return np.ones(columns.shape[1])


class ExplainableClassifier(ClassifierMixin, _Explainable):
    """Any classifier, whose log-odds are made easier to anticipate from a person's signal.

    Parameters and attributes are those of `ExplainableRegressor`, and the linear fit is logistic or multinomial, so
    it calibrates the probabilities too. ``estimator`` is a classifier, or a regressor, which then learns each class's
    indicator. ``eta`` is on the scale of the log-odds.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = ExplainableClassifier(KNeighborsClassifier(), keep=0.9).fit(X, y, signal=X[:, 2] > 4.8)
    >>> model.predict_proba(X).shape
    (150, 3)
    """

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of ``classes_``, which is never 0 or 1."""
        linear = self._linear(X)
        if self._link == "identity":
            return nearest_probabilities(linear)
        linear = np.hstack([np.zeros_like(linear), linear]) if linear.shape[1] == 1 else linear
        return softmax(linear, axis=1).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    @property
    def _penalty(self) -> dict[str, float]:
        weights = self._rows["weights"]
        rows = len(self._rows["y"]) if weights is None else np.count_nonzero(weights)
        return {"l2": 1 / (rows * _PRIOR_SD**2)}

    def _check_learner(self) -> None:
        if not (is_a_classifier(self.estimator) or is_a_regressor(self.estimator)):
            raise EERMError(
                f"estimator must be a scikit-learn classifier or regressor, not {self.estimator!r}."
            )

    def _response(self, y: np.ndarray, counted: np.ndarray) -> np.ndarray:
        """Each row's place among the classes. A class of no weight is not there."""
        self.classes_ = as_classes(y[counted])[0]
        return np.searchsorted(self.classes_, y).clip(max=len(self.classes_) - 1)

    def _targets(self, y: np.ndarray, response: np.ndarray) -> np.ndarray:
        if is_a_classifier(self.estimator):
            return y[:, None]
        wanted = np.arange(len(self.classes_)) if len(self.classes_) > 2 else np.array([1])
        return (response[:, None] == wanted).astype(float)

    def _learn_scale(self, own: CrossFit, response: np.ndarray) -> None:
        self._smoothing = best_smoothing(own, response)
        self._gain = own.final_gain(np.eye(len(self.classes_))[response, -own.held_out.shape[1] :])

    def _units_of(self, columns: np.ndarray) -> np.ndarray:
        spread = columns.std(axis=0)
        return np.where(spread > 1e-9 * np.abs(columns).max(axis=0), spread, 1)
