"""Linear and logistic EERM as scikit-learn estimators. They write a formula for X and the signal, and call `eerm`."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from eermstat.estimators.arrays import as_classes, as_seen, as_weights
from eermstat.estimators.formulas import FORMS, coefficients, family_of, model_of, read_ratings
from eermstat.estimators.storage import StoredEstimator
from eermstat.inputs.frames import check_order
from eermstat.inputs.memory import check_memory

_COPIES = 3  # of a dense X, that a fit holds at once


class _Linear(StoredEstimator, BaseEstimator):
    __metadata_request__fit = {"signal": True}

    def __init__(
        self,
        lam: Any = None,
        *,
        eta: float | None = None,
        explainability: float | None = None,
        risk_budget: float | None = None,
        keep: float | None = None,
        signal_r2: float | None = None,
        calibrate: bool | None = None,
        l1: float = 0.0,
        l2: float = 0.0,
        fit_intercept: bool = True,
        solver: str | None = None,
    ) -> None:
        self.lam = lam
        self.eta = eta
        self.explainability = explainability
        self.risk_budget = risk_budget
        self.keep = keep
        self.signal_r2 = signal_r2
        self.calibrate = calibrate
        self.l1 = l1
        self.l2 = l2
        self.fit_intercept = fit_intercept
        self.solver = solver

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fit(
        self, X: Any, y: np.ndarray, signal: Any, sample_weight: Any, family: str | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fit, and return the `coefficients`."""
        names = list(getattr(self, "feature_names_in_", [f"x{column}" for column in range(X.shape[1])]))
        weights = as_weights(sample_weight, len(y))
        model = model_of(
            _dense(X), names, y, read_ratings(signal, len(y)), family, self.fit_intercept, weights=weights
        )
        options = {name: getattr(self, name) for name in (*FORMS, "l1", "l2", "solver")}
        self.results_ = res = model.fit(
            **{name: value for name, value in options.items() if value is not None}
        )
        self.lam_ = res.lam
        self.risk_ = res.risk
        self.cond_var_ = res.cond_var
        self.entropy_ = res.entropy
        return coefficients(res, self.fit_intercept)

    @property
    def kept_(self) -> float:
        """The share of plain ERM's gain that the fit keeps. It needs two more fits, so it is found on first use."""
        return self.results_.kept

    def _linear(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "coef_")
        return (
            validate_data(self, as_seen(X), reset=False, accept_sparse="csr") @ self.coef_.T + self.intercept_
        )


def _dense(X: Any) -> np.ndarray:
    if not issparse(X):
        return X
    what = f"a linear fit makes its sparse matrix dense, and {X.shape[0]:,} rows by {X.shape[1]:,} columns"
    advice = "ExplainableRegressor(Ridge()) and ExplainableClassifier(Ridge()) keep it sparse"
    check_memory(_COPIES * X.shape[0] * X.shape[1], what, advice)
    return X.toarray()


class EERMRegressor(RegressorMixin, _Linear):
    """Linear regression whose predictions a user can anticipate from a signal.

    The signal is needed only to fit, and may have gaps. With none, the user knows nothing.

    Parameters
    ----------
    lam, eta, explainability, risk_budget, keep, signal_r2, calibrate : optional
        As in the ``fit`` of `eermstat.eerm`, and with the same default.
    l1, l2 : float
        Penalties on the slopes.
    fit_intercept : bool
    solver : str, optional

    Attributes
    ----------
    coef_, intercept_
        An aliased column has a slope of 0.
    lam_, kept_, risk_, cond_var_, entropy_ : float
        On the training rows.
    results_
        The formula interface's results, with standard errors, the certificate and ``summary()``.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> round(EERMRegressor(eta=3.0).fit(X, y, signal=X[:, 2]).entropy_, 6)
    3.0
    """

    def fit(self, X: Any, y: Any, signal: Any = None, sample_weight: Any = None) -> "EERMRegressor":
        """Fit. ``signal`` has one or more columns, of numbers or categories."""
        check_order(signal, X, y)
        X, y = validate_data(
            self, as_seen(X), y, accept_sparse="csr", dtype=float, y_numeric=True, ensure_min_samples=2
        )
        (self.coef_,), (self.intercept_,) = self._fit(X, y.astype(float), signal, sample_weight)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The predictions, for which no signal is needed."""
        return self._linear(X)


class EERMClassifier(ClassifierMixin, _Linear):
    """Logistic regression, whose log-odds a user can anticipate from a signal; multinomial for more than two classes.

    Parameters and attributes are those of `EERMRegressor`. As in scikit-learn, ``coef_`` has one row for two classes,
    and otherwise one for each class, and these sum to zero. ``l1`` and ``l2`` treat every class alike.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> EERMClassifier(lam=0.1).fit(X[:, :5], y, signal=X[:, 0]).score(X[:, :5], y) > 0.9
    True
    """

    def fit(self, X: Any, y: Any, signal: Any = None, sample_weight: Any = None) -> "EERMClassifier":
        """Fit. ``signal`` has one or more columns, of numbers or categories."""
        check_order(signal, X, y)
        X, y = validate_data(self, as_seen(X), y, accept_sparse="csr", dtype=float)
        classes, label = as_classes(y)
        if (weights := as_weights(sample_weight, len(y))) is not None:  # a class of no weight is not there
            present = as_classes(label[weights > 0])[0]
            classes, label = classes[present], np.searchsorted(present, label)
        self.coef_, self.intercept_ = self._fit(X, label, signal, sample_weight, family_of(len(classes)))
        self.classes_ = classes
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """The log-odds of the second class; or, of more than two, a centred logit for each."""
        logits = self._linear(X)
        return logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of ``classes_``."""
        logits = self._linear(X)
        return expit(logits * [-1, 1]) if len(self.classes_) == 2 else softmax(logits, axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class."""
        logits = self.decision_function(X)
        return self.classes_[(logits > 0).astype(int) if logits.ndim == 1 else logits.argmax(axis=1)]
