"""EERM in scikit-learn's interface: linear models, trees, and any other learner."""

from eermstat.estimators.explainable import ExplainableClassifier, ExplainableRegressor
from eermstat.estimators.linear import EERMClassifier, EERMRegressor
from eermstat.estimators.measures import Measurement, measure
from eermstat.estimators.tree import EERMTreeClassifier

__all__ = [
    "EERMClassifier",
    "EERMRegressor",
    "EERMTreeClassifier",
    "ExplainableClassifier",
    "ExplainableRegressor",
    "Measurement",
    "measure",
]
