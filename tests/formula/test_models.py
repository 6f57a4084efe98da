"""Formulas through a fitted model: what the user sees of fits, predictions and pickles."""

import pickle
import subprocess
import sys
from contextlib import nullcontext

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


@pytest.mark.parametrize("rows", [100, 80_000])
@pytest.mark.parametrize("change", ["feature", "response", "weights", "one cell", "shuffle"])
def test_data_that_changes_after_the_fit_gives_the_fits_own_figures_or_an_error(rows, change):
    rng = np.random.default_rng(0)
    array = rng.uniform(1, 2, size=(rows, 3))
    is_optional = pd.__version__.startswith("2.")
    with pd.option_context("mode.copy_on_write", True) if is_optional else nullcontext():
        data = pd.DataFrame(array, columns=["x", "y", "w"], copy=False)
        expected = fit(es.eerm("y ~ x | 1", data.copy(), weights="w")).resid_pearson
        result = fit(es.eerm("y ~ x | 1", data, weights="w"))
        if change == "shuffle":
            rng.shuffle(array[:1000])
        elif change == "one cell":
            array[rows - 7, 0] += 1e-9
        else:
            array[:, ["feature", "response", "weights"].index(change)] *= 10
        if rows == 100:
            assert_series_equal(result.resid_pearson, expected, rtol=1e-12)
        else:
            with pytest.raises(es.DataError, match="data changed"):
                _ = result.resid_pearson
            for call in result.summary, result.model.fit:  # each checks its first pass alone
                with pytest.raises(es.DataError, match="data changed"):
                    call()


def test_a_call_of_the_dot_is_that_call_of_each_column(data):
    data = data[["y", "x", "z", "u"]].rename(columns={"z": "my z"})
    expected = fit(es.eerm("y ~ scale(x) + scale(`my z`) | u", data)).params
    assert_series_equal(fit(es.eerm("y ~ scale(.) | u", data)).params, expected)
    assert es.eerm("y ~ poly(., 1) - x | u", data).exog_names == ["Intercept", "poly(`my z`, 1)"]


@pytest.mark.parametrize("term", ["ifelse(flag, factor(g), 0)", "ifelse(flag, NA, cut(x, 2))"])
def test_ifelse_of_a_factor_is_refused_since_r_gives_its_codes(term, data):
    with pytest.raises(es.FormulaError, match="as.character"):
        es.eerm(f"y ~ {term} | u", data)
