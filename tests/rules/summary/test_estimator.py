import numpy as np
import pytest
from sklearn.base import is_classifier, is_regressor
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import get_scorer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from eermstat import rules


def test_scikit_learn_takes_a_summary_for_a_fitted_classifier(summary, people, planted):
    data = people(200, seed=3)
    check_is_fitted(summary)
    assert is_classifier(summary) and summary.classes_.tolist() == ["grant", "refuse"]
    assert get_scorer("balanced_accuracy")(summary, data, planted(data)) == 1
    assert cross_val_score(summary, data, planted(data), cv=2).tolist() == [1, 1]
    assert make_pipeline(FunctionTransformer(), summary).score(data, planted(data)) == 1
    importance = permutation_importance(summary, data, planted(data), n_repeats=1, random_state=0)
    assert (importance.importances_mean > 0).tolist() == [
        name != "noise" for name in summary.feature_names_in_
    ]


def test_an_array_gets_the_names_of_the_columns_also_after_loading(summary, people):
    assert rules.from_json(summary.to_json()).predict(people().to_numpy()).equals(summary.predict(people()))


def test_a_summary_of_numbers_is_a_regressor(people):
    summary, data = rules.RuleSummary(["score > 0 -> add 2"], 1), people(50)
    assert is_regressor(summary) and not hasattr(summary, "classes_")
    curve = partial_dependence(summary, data, ["score"], grid_resolution=2)["average"]
    assert np.ravel(curve) == pytest.approx([1, 3])
