"""Formulas through a fitted model: what the user sees of fits, predictions and pickles."""

import pickle
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_series_equal

import eermstat as es


def fit(model):
    return model.fit(lam=1.0, solver="exact")


def test_six_hundred_terms_are_fitted():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(900, 600))).add_prefix("x")
    weights = rng.normal(size=600)
    model = es.eerm(f"y ~ {' + '.join(data.columns)} | x0", data.assign(y=data @ weights + 1))
    assert_allclose(model.fit(lam=0, solver="exact").params, [1, *weights], atol=1e-9)


def test_the_summary_tells_what_the_formula_did(data):
    data["y"] = np.where(data.y > 0, "sick", "healthy")
    data.loc[:6, "x"] = np.nan
    data = data.rename(columns={"u": "hunch", "z": "sampling"})
    text = str(fit(es.eerm("y ~ . - x + scale(x) | 1 + hunch", data, weights="sampling")).summary())
    words = " ".join(text.split())
    assert "sick" in words
    assert "hunch, sampling" in words or "sampling, hunch" in words
    assert "missing" in words


def test_predictions_keep_gaps_and_the_index_and_pass_the_knots(data):
    result = fit(es.eerm("y ~ g + ns(x, 3) | u", data))
    new = pd.DataFrame({"g": ["a", None, "a", "a"], "x": [10, 0, 20, 30]}, index=[5, 5, 2, 1])
    predicted = result.predict(new)
    assert predicted.index.equals(new.index)
    assert predicted.isna().tolist() == [False, True, False, False]
    assert predicted.iloc[2] == pytest.approx((predicted.iloc[0] + predicted.iloc[3]) / 2)
    with pytest.raises(es.DataError, match="'zebra'"):
        result.predict(new.assign(g="zebra"))


def test_nullable_types_and_partitions_give_the_same_fit(data):
    data.loc[3, "x"] = np.nan
    formula = "y ~ poly(x, 2) * flag + g | bs(z, df=4) + factor(u)"
    expected = fit(es.eerm(formula, data))
    for other in (data.convert_dtypes(), dd.from_pandas(data, npartitions=3)):
        result = fit(es.eerm(formula, other))
        assert_series_equal(result.params, expected.params, rtol=1e-9)
        assert_series_equal(result.bse, expected.bse, rtol=1e-9)


def test_a_pickle_predicts_and_prints_the_same_in_a_new_process(data, tmp_path):
    power = 2  # noqa: F841
    squash = lambda x: np.tanh(x)  # noqa: E731, F841
    result = fit(es.eerm("y ~ scale(x) * g + I(z^power) + squash(x) + bs(z, df=4, degree=1) | u", data))
    (tmp_path / "in").write_bytes(pickle.dumps((result, data[:5])))
    script = (
        "import pickle; result, new = pickle.load(open('in', 'rb'));"
        "pickle.dump((result.predict(new), str(result.summary())), open('out', 'wb'))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    predicted, summary = pickle.loads((tmp_path / "out").read_bytes())
    assert_allclose(predicted, result.fittedvalues[:5])
    assert summary == str(result.summary())
