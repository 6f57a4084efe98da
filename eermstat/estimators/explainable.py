"""The estimators that wrap any scikit-learn regressor. They check the arguments, and ``alternation`` does the work."""

from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, RegressorMixin
from sklearn.model_selection import GroupKFold, KFold, check_cv
from sklearn.utils import get_tags, indexable
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from eermstat.errors import EERMError
from eermstat.estimators.alternation import Alternation, FixedPoint
from eermstat.estimators.arrays import as_classes, read_groups
from eermstat.estimators.bounds import MAX_LAM, meet_entropy, meet_risk
from eermstat.estimators.learner import Learner, LearnerFit, is_a_regressor, seeded
from eermstat.estimators.signal_model import regress_on
from eermstat.estimators.storage import StoredEstimator
from eermstat.inputs import arguments
from eermstat.inputs.frames import check_order
from eermstat.inputs.schema import read_signal

_RANGES = {"lam": (0, MAX_LAM), "eta": (-300, np.inf), "explainability": (0, 100)}
_RANGES |= {"risk_budget": (0, 1e100), "keep": (0, 1)}
_DEFAULT_SHARE = 0.05  # of the plain risk, and of its gain
_PERFECT = 1e-12  # of the null risk: a plain risk this small is rounding error


class _Explainable(StoredEstimator, MetaEstimatorMixin, BaseEstimator):
    __metadata_request__fit = {"signal": True, "groups": True}

    def __init__(
        self,
        estimator: Any,
        *,
        lam: float | None = None,
        eta: float | None = None,
        explainability: float | None = None,
        risk_budget: float | None = None,
        keep: float | None = None,
        signal_model: Any = None,
        cv: Any = None,
        max_iter: int = 100,
        random_state: arguments.Seed = 0,
        progress: bool = True,
    ) -> None:
        self.estimator = estimator
        self.lam = lam
        self.eta = eta
        self.explainability = explainability
        self.risk_budget = risk_budget
        self.keep = keep
        self.signal_model = signal_model
        self.cv = cv
        self.max_iter = max_iter
        self.random_state = random_state
        self.progress = progress

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.estimator).input_tags
        tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags

    def fit(self, X: Any, y: Any, signal: Any = None, groups: Any = None) -> Self:
        """Fit. ``X`` goes to the learner as it is; ``signal`` has columns of numbers or categories.

        Rows with the same label in ``groups``, such as one person's, are held out together.
        """
        form, value = self._goal()
        check_order(signal, X, y)
        check_order(groups, X, y)
        validate_data(self, X, y, skip_check_array=True)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        X, target = indexable(X, self._target(y))
        seed = arguments.small_seed(self.random_state)
        regress = regress_on(read_signal(signal, len(y)), self.signal_model, seed)
        folds = _folds((3 if form == "lam" else 5) if self.cv is None else self.cv, y, groups, seed)
        learner = Learner(seeded(self.estimator, seed), X, target)
        alternation = Alternation(learner, regress, folds, self._finish, self.max_iter, self.progress)
        solution, self.kept_ = _solve(alternation, form, value)

        self.estimators_, self.scale_, self.offset_ = alternation.final(solution)
        self.lam_, self.risk_ = solution.lam, solution.risk
        self.entropy_, self.entropy_conf_int_ = solution.measurement.corrected, solution.measurement.conf_int
        self.cond_var_, self.cross_fitted_ = float(np.exp(2 * self.entropy_)), alternation.cross_fit
        self.history_ = pd.DataFrame(alternation.history)
        self.n_iter_, self.n_refits_ = len(self.history_), learner.refits
        return self

    def _target(self, y: np.ndarray) -> np.ndarray:
        return check_array(y, ensure_2d=False, dtype=float, input_name="y")[:, None]

    def _finish(self, output: np.ndarray) -> np.ndarray:
        return output

    def _predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "estimators_")
        return self._finish(LearnerFit(self.estimators_, self.scale_, self.offset_).predict(X))

    def _goal(self) -> tuple[str, float]:
        if not is_a_regressor(self.estimator):
            raise EERMError(
                f"estimator must be a scikit-learn regressor, not {self.estimator!r}. To classify, give "
                "ExplainableClassifier the regressor of the same family: it fits the probabilities."
            )
        arguments.whole_number("max_iter", self.max_iter, 1)
        given = [name for name in _RANGES if getattr(self, name) is not None]
        if len(given) > 1:
            raise EERMError(f"give one of {', '.join(_RANGES)}, not {' and '.join(given)}.")
        if not given:
            return "default", _DEFAULT_SHARE
        form, (low, high) = given[0], _RANGES[given[0]]
        if (value := arguments.number(form, getattr(self, form), low, finite=False)) > high:
            raise EERMError(f"{form} must be at most {high:g}; got {value!r}.")
        return form, value


def _solve(alternation: Alternation, form: str, value: float) -> tuple[FixedPoint, float]:
    """The solution that a form asks for, and the share of the plain learner's gain that it keeps."""
    if form == "lam":
        return alternation.solve(value), np.nan
    erm, null_risk = alternation.solve(0.0), alternation.null_risk()
    gain = max(null_risk - erm.risk, 0.0)
    if form in ("eta", "explainability"):
        eta = value if form == "eta" else erm.measurement.corrected - value
        solution = meet_entropy(alternation.solve, eta, erm)
    else:
        smaller = min(erm.risk, gain) if erm.risk > _PERFECT * null_risk else gain
        slack = {"keep": (1 - value) * gain, "risk_budget": value * erm.risk, "default": value * smaller}[
            form
        ]
        solution = meet_risk(alternation.solve, slack, erm)
    return solution, (null_risk - solution.risk) / gain if gain else np.nan


def _folds(cv: Any, y: np.ndarray, groups: Any, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    if groups is not None:
        groups = read_groups(groups, len(y))
    if arguments.is_whole(cv):
        cv = (KFold if groups is None else GroupKFold)(cv, shuffle=True)
    splitter = copy(check_cv(cv))
    if getattr(splitter, "random_state", seed) is None:
        splitter.random_state = seed
    if groups is None and get_routing_for_object(splitter).consumes("split", ["groups"]):
        raise EERMError(
            f"cv={cv!r} needs each row's group: call fit(X, y, signal=..., groups=...). In a Pipeline or a "
            "search, first call sklearn.set_config(enable_metadata_routing=True)."
        )
    folds = list(splitter.split(y, y, groups))
    if not np.array_equal(np.sort(np.concatenate([test for _, test in folds])), np.arange(len(y))):
        raise EERMError("cv must hold each row out exactly once, as KFold does.")
    return folds


class ExplainableRegressor(RegressorMixin, _Explainable):
    """Any regressor, made to minimise squared error + lam * the variance of its predictions given a signal.

    The signal is needed only to fit. With none, the user knows nothing and the whole variance counts.
    With no form given, it finds the least entropy that costs at most 5% of the risk, and 5% of the gain.

    Parameters
    ----------
    estimator : regressor
        A learner or a pipeline that minimises squared error. It is cloned for each refit.
    lam : float, optional
        The price of conditional variance.
    eta : float, optional
        In place of ``lam``: the most that the held-out entropy may be, in nats.
    explainability : float, optional
        In place of ``lam``: how many nats the held-out entropy must lie below the plain learner's.
    risk_budget : float, optional
        In place of ``lam``: the share by which the held-out risk may exceed the plain learner's.
    keep : float, optional
        In place of ``lam``: the share to keep of the plain learner's held-out gain over the mean.
    signal_model : regressor, optional
        How the user reasons from the signal. By default, least squares.
    cv : int, splitter or iterable of splits, optional
        The folds on which risk and entropy are measured: by default 5 to meet a bound, and 3 with ``lam``.
    max_iter : int
        The most steps at one ``lam``. A fit that has not settled by then raises `SolverError`.
    random_state : int
        Seeds the folds, and any part of the learner that has no seed of its own.
    progress : bool

    Attributes
    ----------
    lam_ : float
    risk_, cond_var_, entropy_, entropy_conf_int_
        Cross-validated, at ``lam_``.
    kept_ : float
        The share of the plain learner's held-out gain that is left. NaN if it has no gain, or ``lam`` was given.
    history_ : DataFrame
        For each step: ``lam``, ``risk``, ``cond_var``, ``objective`` and the fixed point's ``residual``.
    n_iter_, n_refits_ : int
        The steps, and all fits of the learner, those of the folds included.
    cross_fitted_ : bool
        Whether the learner memorises its targets, so that every step used held-out predictions.
    estimators_, scale_, offset_
        The prediction is ``offset_[0] + scale_[0] * estimators_[0].predict(X)``.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = ExplainableRegressor(KNeighborsRegressor(20), eta=2.5).fit(X, y, signal=X[:, 2])
    >>> 2.4 < model.entropy_ <= 2.5
    True
    """

    def predict(self, X: Any) -> np.ndarray:
        """The predictions, for which no signal is needed."""
        return self._predict(X)[:, 0]


class ExplainableClassifier(ClassifierMixin, _Explainable):
    """Class probabilities from any regressor, minimising Brier loss + lam * their variance given a signal.

    Parameters and attributes are those of `ExplainableRegressor`, and ``estimator`` is a *regressor*. With
    two classes it fits the second's probability. With more it fits each, and losses and variances are summed.
    ``eta`` is on the scale of probabilities, so it is negative.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> X, y = load_iris(return_X_y=True)
    >>> model = ExplainableClassifier(KNeighborsRegressor(), lam=1).fit(X, y, signal=X[:, 2] > 4.8)
    >>> model.predict_proba(X).shape
    (150, 3)
    """

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of ``classes_``."""
        shares = self._predict(X)
        return np.hstack([1 - shares, shares]) if shares.shape[1] == 1 else shares

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _target(self, y: np.ndarray) -> np.ndarray:
        self.classes_, label = as_classes(y)
        wanted = np.arange(len(self.classes_)) if len(self.classes_) > 2 else np.array([1])
        return (label[:, None] == wanted).astype(float)

    def _finish(self, output: np.ndarray) -> np.ndarray:
        """The nearest probabilities."""
        if output.shape[1] == 1:
            return output.clip(0, 1)
        excess = (np.sort(output, axis=1)[:, ::-1].cumsum(axis=1) - 1) / np.arange(1, output.shape[1] + 1)
        return (output - excess.max(axis=1, keepdims=True)).clip(0, 1)
