import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.stats import entropy
from sklearn.tree import DecisionTreeRegressor

import eermstat as es


def test_conditional_variance_is_that_of_a_regression_on_the_signal():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"a": rng.normal(size=200), "g": rng.choice(list("pqrs"), 200), "h": rng.random(200) < 0.5}
    )
    data["p"] = data.a + (data.g == "q") + rng.normal(size=200)
    ols = smf.ols("p ~ a + g + h", data).fit()
    found = es.measure(data.p, data[["a", "g", "h"]].assign(twice=2e9 * data.a, constant=0.1))
    assert (found.cond_var, found.explained) == pytest.approx((ols.ssr / 200, ols.rsquared))
    assert found.corrected == pytest.approx(np.log(ols.scale) / 2) and found.unit == "nats"


def test_the_interval_for_numbers_covers_with_a_rich_signal():
    rng, hits = np.random.default_rng(0), []
    signal = pd.Categorical(np.arange(400) % 40)
    for _ in range(200):
        low, high = es.measure(signal.codes + rng.normal(0, 2, 400), signal).cond_var_conf_int
        hits.append(low < 4 < high)
    assert 0.9 <= np.mean(hits) <= 0.99


@pytest.mark.parametrize("shares", [[0.7, 0.2, 0.1], [0.5, 0.5], [0.995, 0.005]])
def test_the_interval_for_labels_covers(shares):
    rng, truth = np.random.default_rng(0), entropy(shares, base=2)
    signal = np.arange(300) % 5
    found = [
        es.measure((rng.choice(len(shares), 300, p=shares) + signal) % len(shares), signal)
        for _ in range(150)
    ]
    low, high = np.transpose([each.conf_int for each in found])
    assert np.mean((low <= truth) & (truth <= high)) >= 0.9 and np.mean(high - low) < 0.25


def test_labels_are_measured_in_bits():
    labels, signal = ["a", "a", "a", "a", "b", "c", "d", "d"], [0, 0, 0, 0, 1, 1, 1, 1]
    found = es.measure(labels, signal)
    assert (found.entropy, found.unit, found.explained) == (0.75, "bits", 1 - 0.75 / 1.75)
    assert es.measure([0, 1, 0, 1], None, discrete=False).cond_var == 0.25


@pytest.mark.parametrize("values", [3, 20, 21, 60])
def test_the_kind_follows_the_dtype_whatever_the_values(values):
    whole = np.arange(1260) % values
    for dtype in (float, "float32", "Float64"):
        found = es.measure(pd.Series(whole).astype(dtype), None)
        assert (
            found.cond_var == pytest.approx(whole.var())
            and "of numbers" in repr(found)
            and "nats" in repr(found)
        )
    for dtype in (int, "uint8", "Int64", "category", str):
        found = es.measure(pd.Series(whole).astype(dtype), None)
        assert (
            found.entropy == pytest.approx(np.log2(values))
            and "of labels" in repr(found)
            and "bits" in repr(found)
        )


def test_two_columns_of_probabilities_count_once():
    p = np.linspace(0.1, 0.9, 50)
    assert es.measure(np.column_stack([1 - p, p]), None).cond_var == pytest.approx(p.var())


def test_predictions_that_the_signal_fixes_have_no_entropy():
    u = np.linspace(0, 1, 50)
    assert es.measure(3 * u + 1, u).entropy == -np.inf


def test_a_flexible_signal_model_finds_curves_but_cannot_memorise():
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, 500)
    assert es.measure(u**2, u, signal_model=DecisionTreeRegressor()).explained > 0.99
    assert es.measure(rng.normal(size=500), u, signal_model=DecisionTreeRegressor()).cond_var > 1


@pytest.mark.parametrize(
    ("predictions", "options", "words"),
    [
        ([0.5, np.nan, 1], {}, "missing"),
        ([0.5, 1], {}, "3 rows"),
        (DecisionTreeRegressor(), {}, "model.predict"),
        (["a", "b", "a"], {"discrete": False}, "numbers"),
        ([0.5, 1, 2], {"alpha": 95}, "alpha"),
        ([0.5, 1, 2], {"bins": 2}, "bins for labels"),
    ],
)
def test_bad_input_is_refused(predictions, options, words):
    with pytest.raises(es.EERMError, match=words):
        es.measure(predictions, [1, 2, 2], **options)
