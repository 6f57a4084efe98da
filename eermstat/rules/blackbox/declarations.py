"""What a model says about itself: its columns, its classes, its scores and its own cut-off.

The libraries are recognised by the names of their modules, so none of them is imported.
"""

import json
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from eermstat.rules.blackbox.pipelines import PipelineClassifier

Predictor = Callable[[Any], Any]

_UNNAMED = re.compile(r"(Column_)?\d+")  # what LightGBM and CatBoost call the columns of an array


def _library(model: Any) -> str:
    return type(model).__module__.partition(".")[0]


def last_step(model: Any) -> Any:
    """The estimator that decides, inside any pipelines and searches."""
    if hasattr(model, "steps"):
        return last_step(model.steps[-1][1])
    return last_step(model.best_estimator_) if hasattr(model, "best_estimator_") else model


def declared_columns(model: Any) -> list[str]:
    """The names of the columns that a model, or a method of one, was trained on; none if it has no names."""
    model = getattr(model, "__self__", model)
    for attribute in ("feature_names_in_", "feature_names_", "feature_names", "feature_name"):
        names = getattr(model, attribute, None)
        if names is not None:
            names = list(map(str, names() if callable(names) else names))
            return [] if all(map(_UNNAMED.fullmatch, names)) else names
    return []


def declared_classes(model: Any) -> list[Any]:
    """A classifier's classes, in the order of its probabilities; none for any other model."""
    classes = getattr(model, "classes_", None)
    return [] if classes is None else np.asarray(classes, object).tolist()


@dataclass(frozen=True)
class Score:
    """A model's number for each row. It is high for the class at place ``positive`` among two.

    ``cut_off`` is the score from which the model itself decides for that class, if it says so.
    """

    method: Predictor
    is_probability: bool = False
    positive: int = 1
    cut_off: float | None = None


def declared_score(model: Any) -> Score:
    """The score that a threshold cuts: the one that the model itself cuts, or else its probability if it has one."""
    last = last_step(model)
    wanted = getattr(last, "response_method", "auto")
    methods = ("predict_proba", "decision_function") if wanted == "auto" else (wanted,)
    name = next((name for name in methods if hasattr(model, name)), None)
    if name is None:
        return Score(getattr(model, "predict", model))
    cut_off, label = _own_cut_off(last)
    positive = 1 if label is None else declared_classes(model).index(label)
    return Score(getattr(model, name), name == "predict_proba", positive, cut_off)


def _own_cut_off(model: Any) -> tuple[float | None, Any]:
    """The cut-off that a classifier was given or has tuned, and the class that it is for, if it names one."""
    if hasattr(model, "best_threshold_"):  # scikit-learn keeps the class in a private scorer alone
        return float(model.best_threshold_), model._curve_scorer._get_pos_label()
    if hasattr(model, "response_method") and hasattr(model, "pos_label"):
        by_probability = model.response_method != "decision_function" and hasattr(model, "predict_proba")
        usual = 0.5 if by_probability else 0.0
        return (usual if model.threshold == "auto" else float(model.threshold)), model.pos_label
    if isinstance(model, PipelineClassifier) and len(model.classes_) == 2:
        return 0.5, None
    if hasattr(model, "get_probability_threshold") and len(declared_classes(model)) == 2:
        return model.get_probability_threshold(), None
    return None, None


@dataclass(frozen=True)
class Regressor:
    """A native booster that gives numbers, with scikit-learn's method for them."""

    predict: Predictor


@dataclass(frozen=True)
class Classifier:
    """A native booster that gives a probability for each class, with scikit-learn's methods."""

    predict_proba: Predictor
    classes_: list[Any]

    def predict(self, rows: Any) -> np.ndarray:
        return np.array(self.classes_)[np.argmax(self.predict_proba(rows), axis=1)]


def as_estimator(model: Any) -> Any:
    """A native booster or a ``transformers`` pipeline with scikit-learn's methods; any other model as it is."""
    match _library(model), type(model).__name__:
        case "transformers", name if name.endswith("ClassificationPipeline"):
            return PipelineClassifier(model)
        case "lightgbm", "Booster" if model.num_model_per_iteration() > 1:
            return Classifier(model.predict, list(range(model.num_model_per_iteration())))
        case "xgboost", "Booster":
            learner = json.loads(model.save_config())["learner"]
            predict = partial(_xgboost_predict, model)
            if learner["objective"]["name"] == "multi:softprob":
                return Classifier(predict, list(range(int(learner["learner_model_param"]["num_class"]))))
            return Regressor(predict)
        case "catboost", "CatBoost" if declared_classes(model):  # its predict gives log-odds by default
            return Classifier(partial(model.predict, prediction_type="Probability"), declared_classes(model))
    return model


def _xgboost_predict(booster: Any, rows: Any) -> np.ndarray:
    matrix = sys.modules["xgboost"].DMatrix(rows, enable_categorical=True)
    return booster.predict(matrix, validate_features=matrix.feature_names is not None)
