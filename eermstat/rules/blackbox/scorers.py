"""How to get one score for each row from a model, whichever library it comes from.

The libraries are recognised by their methods, so none of them is imported.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

Predictor = Callable[[Any], Any]


def _library(model: Any) -> str:
    return type(model).__module__.partition(".")[0]


def is_booster(model: Any) -> bool:
    """Whether this is a native model of LightGBM, XGBoost or CatBoost, which gives scores and no classes."""
    native = type(model).__name__ in ("Booster", "CatBoost")
    return native and _library(model) in ("lightgbm", "xgboost", "catboost")


def classes_of(model: Any) -> list[Any]:
    """A classifier's classes, in the order of its probabilities; none for any other model."""
    classes = getattr(model, "classes_", None)
    return [] if classes is None else list(classes)


def predictor(model: Any) -> Predictor:
    """The call that gives the model's own answers. A booster's are probabilities if it classifies."""
    if is_booster(model) and _library(model) == "xgboost":
        return model.inplace_predict  # its predict takes only a DMatrix
    if is_booster(model) and classes_of(model):
        return partial(model.predict, prediction_type="Probability")  # CatBoost's default is the log-odds
    return getattr(model, "predict", model)


def scorer(model: Any) -> Predictor:
    """The call whose answers a threshold cuts: probabilities if the model has them, or else its scores."""
    for method in ("predict_proba", "decision_function"):
        if hasattr(model, method):
            return getattr(model, method)
    return predictor(model)
