"""Linear and logistic EERM as scikit-learn estimators. They write a formula for X and the signal, and call `eerm`."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from eermstat.estimators.arrays import as_classes, as_seen, as_weights
from eermstat.estimators.storage import StoredEstimator
from eermstat.inputs.frames import check_order
from eermstat.inputs.memory import check_memory
from eermstat.inputs.names import quote, unused
from eermstat.inputs.schema import read_signal
from eermstat.linear import eerm

_FORMS = ("lam", "eta", "explainability", "risk_budget", "keep")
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
        self.l1 = l1
        self.l2 = l2
        self.fit_intercept = fit_intercept
        self.solver = solver

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fit(
        self,
        X: Any,
        y: np.ndarray,
        signal: Any,
        sample_weight: Any,
        **model: Any,
    ) -> tuple[np.ndarray, Any]:
        """Fit by a formula that keeps the user's names. Return the slopes and the intercept, by class if several."""
        names = list(getattr(self, "feature_names_in_", [f"x{column}" for column in range(X.shape[1])]))
        frame = pd.DataFrame(_dense(X), columns=names, copy=False)

        def add(name: str, values: Any) -> str:
            frame[name := unused(name, frame.columns)] = values
            return name

        known = [quote(add(name, column)) for name, column in read_signal(signal, len(y)).items()]
        weights = as_weights(sample_weight, len(y))
        formula = f"{add('y', y)} ~ {'.' if self.fit_intercept else '0 + .'} | {' + '.join(known) or 1}"
        options = {name: getattr(self, name) for name in (*_FORMS, "l1", "l2", "solver")}
        weighted = None if weights is None else add("weight", weights)
        self.results_ = res = eerm(formula, frame, weights=weighted, **model).fit(**options)
        self.lam_, self.risk_, self.cond_var_, self.entropy_ = res.lam, res.risk, res.cond_var, res.entropy
        params = res.params.fillna(0.0).to_numpy()
        return params[-X.shape[1] :].copy(), params[0] * self.fit_intercept + 0.0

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

    The signal is needed only to fit. With none, the user knows nothing and the whole variance counts.

    Parameters
    ----------
    lam, eta, explainability, risk_budget, keep : float, optional
        One of them, as in the ``fit`` of `eermstat.eerm`. With none, it spends at most 5% of the risk and of the gain.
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
        self.coef_, self.intercept_ = self._fit(X, y.astype(float), signal, sample_weight)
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
        family = "binomial" if len(classes) == 2 else "multinomial"
        slopes, intercept = self._fit(X, label, signal, sample_weight, family=family)
        table = np.column_stack([np.atleast_1d(intercept), np.atleast_2d(slopes.T)])
        if len(classes) > 2:
            table = np.pad(table, [(1, 0), (0, 0)]) - table.sum(axis=0) / len(classes)
        self.classes_, self.coef_, self.intercept_ = classes, table[:, 1:], table[:, 0]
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
