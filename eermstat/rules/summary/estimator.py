"""What scikit-learn asks of a fitted estimator, so that its metrics, inspections and pipelines take a summary."""

from typing import Any, Self

import numpy as np

from eermstat.errors import EERMError
from eermstat.inputs.levels import sort_levels
from eermstat.rules.summary.rule_set import RuleSet


class FittedRules(RuleSet):
    """A rule set as an estimator that stays as it is, like scikit-learn's ``FrozenEstimator``."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """The summary itself: its rules are already chosen."""
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, or for regression R-squared, as scikit-learn has them."""
        from sklearn.metrics import accuracy_score, r2_score

        metric = accuracy_score if self.levels else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {}

    def set_params(self, **params: Any) -> Self:
        if params:
            raise EERMError(f"a summary has no parameters to set; got {list(params)}.")
        return self

    @property
    def classes_(self) -> np.ndarray:
        if not self.levels:
            raise AttributeError("a summary of numbers has no classes_.")
        textual = any(isinstance(level, str) for level in self.levels)
        return np.array(sort_levels(self.levels), dtype=object if textual else None)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.columns or self.reader is not None:
            raise AttributeError("only a summary that was measured on a table knows its columns.")
        return np.array(self.columns, dtype=object)

    @property
    def n_features_in_(self) -> int:
        return len(self.feature_names_in_)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

        adds = not self.levels
        return Tags(
            estimator_type="regressor" if adds else "classifier",
            target_tags=TargetTags(required=False),
            classifier_tags=None if adds else ClassifierTags(),
            regressor_tags=RegressorTags() if adds else None,
            input_tags=InputTags(allow_nan=True, categorical=True, string=True),
        )
