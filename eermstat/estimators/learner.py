"""The user's learner: how it is copied, trained and asked, and which regressor of its kind learns a person's guess."""

import inspect
import sys
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone, is_classifier, is_regressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from eermstat.errors import EERMError
from eermstat.estimators.storage import StoredEstimator

BINS = 8  # into which a number is cut, for a classifier to learn it

# What a classifier's regressor of the same family must not inherit.
_ABOUT_CLASSES = {
    *("loss", "objective", "criterion", "loss_function", "eval_metric", "scoring", "base_score", "init"),
    *("class_weight", "class_weights", "scale_pos_weight", "is_unbalance", "num_class", "oob_score"),
}


def is_a_regressor(model: Any) -> bool:
    return hasattr(model, "__sklearn_tags__") and is_regressor(model)


def is_a_classifier(model: Any) -> bool:
    return hasattr(model, "__sklearn_tags__") and is_classifier(model)


def final_step(model: Any) -> Any:
    return final_step(model[-1]) if isinstance(model, Pipeline) else model


def learns_several_targets(model: Any) -> bool:
    return get_tags(final_step(model)).target_tags.multi_output


def seeded(model: Any, seed: int) -> Any:
    """A copy that draws the same numbers in every training, and none from the global generator."""
    unset = [name for name, value in model.get_params().items() if value is None]
    unseeded = [name for name in unset if name.endswith("random_state")]
    return clone(model).set_params(**dict.fromkeys(unseeded, seed))


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """Some rows of a frame, an array, a sparse matrix or a list, in the same type."""
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    return X.take(rows) if hasattr(X, "take") and not isinstance(X, np.ndarray) else X[rows]


def trained(template: Any, X: Any, y: np.ndarray, weights: np.ndarray | None) -> Any:
    """A copy of the learner, trained."""
    options = {} if weights is None else {_weight_parameter(template): weights}
    with config_context(enable_metadata_routing=False):
        return clone(template).fit(X, y, **options)


def _weight_parameter(model: Any) -> str:
    """The name by which ``fit`` hands the rows' weights to the last step."""
    if isinstance(model, Pipeline):
        return f"{model.steps[-1][0]}__{_weight_parameter(model[-1])}"
    if has_fit_parameter(model, "sample_weight"):
        return "sample_weight"
    for name in ("estimator", "regressor"):  # a search, or a transformed target, passes its options on
        if getattr(model, name, None) is not None:
            return _weight_parameter(getattr(model, name))
    raise EERMError(f"{type(model).__name__} takes no sample_weight. Leave it out, or use another learner.")


def outputs(model: Any, X: Any, classes: np.ndarray | None = None) -> np.ndarray:
    """A regressor's predictions, as columns; or a classifier's probabilities or scores, with one for each class."""
    if not is_a_classifier(model):
        predictions = np.asarray(model.predict(X), float)
        return predictions.reshape(len(predictions), -1)
    assert classes is not None
    found = np.asarray(
        model.predict_proba(X) if hasattr(model, "predict_proba") else model.decision_function(X)
    )
    if found.ndim == 1:
        found = np.column_stack([-found, found]) / 2
    # For a class that it has not met.
    table = np.full((len(found), len(classes)), min(float(found.min()), 0.0))
    table[:, np.searchsorted(classes, model.classes_)] = found
    return table


def regressor_like(fitted: Any) -> Any:
    """An untrained regressor that learns as this trained learner does, and from the same inputs."""
    if not is_a_classifier(fitted):
        return clone(fitted)
    if isinstance(fitted, Pipeline):
        return Pipeline([*clone(fitted).steps[:-1], (fitted.steps[-1][0], regressor_like(fitted[-1]))])
    if hasattr(fitted, "best_estimator_"):
        return regressor_like(fitted.best_estimator_)
    if (sibling := _sibling(fitted)) is not None:
        return sibling
    return Ridge() if hasattr(fitted, "coef_") else BinnedRegressor(clone(fitted))


def _sibling(classifier: Any) -> Any:
    """The regressor that a library has beside a classifier, as LGBMRegressor is beside LGBMClassifier; or None."""
    kind = type(classifier)
    name = kind.__name__.replace("Classifier", "Regressor").replace("SVC", "SVR")
    homes = [sys.modules.get(module) for module in (kind.__module__, kind.__module__.rpartition(".")[0])]
    found = next((getattr(home, name) for home in homes if hasattr(home, name)), kind)
    settings = clone(classifier).get_params(deep=False)
    holds_learners = len(classifier.get_params(deep=True)) > len(settings)
    if found is kind or holds_learners:
        return None
    accepted = inspect.signature(found).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values())
    shared = (set(settings) if takes_any else set(settings) & set(accepted)) - _ABOUT_CLASSES
    return found(**{setting: settings[setting] for setting in shared})


class BinnedRegressor(StoredEstimator, RegressorMixin, BaseEstimator):
    """Regression by any classifier: it learns which bin the target lies in, and the bins' means are then averaged."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        distinct = np.unique(y)
        edges = distinct[1:] if len(distinct) <= BINS else np.quantile(y, np.arange(1, BINS) / BINS)
        bins = np.unique(np.digitize(y, edges), return_inverse=True)[1]
        self.means_ = np.bincount(bins, y) / np.bincount(bins)
        self.estimator_ = trained(self.estimator, X, bins, sample_weight)
        return self

    def predict(self, X: Any) -> np.ndarray:
        if hasattr(self.estimator_, "predict_proba"):
            return self.estimator_.predict_proba(X) @ self.means_
        return self.means_[self.estimator_.predict(X)]
