"""Each kind of error against R's sandwich 3.0.2 (see sandwich.R), on Dask, and with rows that stand for several."""

import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import eermstat as es

ROWS = pd.read_csv(Path(__file__).with_name("sandwich_rows.csv"))
FROM_R = pd.read_csv(Path(__file__).with_name("sandwich_covariances.csv"), index_col=["fit", "kind"])
MODELS = {
    "squared": ("y", {}),
    "weighted": ("y", {"weights": "k"}),
    "binomial": ("yes", {"family": "binomial"}),
    "poisson": ("count", {"family": "poisson"}),
}
KINDS = {
    "HC3": (None, {}),
    "CR3": ("firm", {}),
    "cluster": ("firm", {"cov_type": "cluster"}),
    "HAC": (None, {"cov_type": "HAC", "maxlags": 5}),
    "two-way CR3": (["firm", "year"], {}),
    "two-way cluster": (["firm", "year"], {"cov_type": "cluster"}),
}


def fitted(rows, model, kind, form, features="a + b", **more):
    (response, options), (groups, errors) = MODELS[model], KINDS[kind]
    return es.eerm(f"{response} ~ {features} | k", rows, groups=groups, **options, **more).fit(
        **form, **errors
    )


@pytest.mark.parametrize("model, kind", FROM_R.index)
def test_plain_erm_has_the_covariance_of_r(model, kind):
    res, want = fitted(ROWS, model, kind, {"lam": 0}), FROM_R.loc[model, kind].to_numpy().reshape(3, 3)
    if (model, kind) == ("binomial", "two-way cluster"):  # R gives a negative variance
        assert np.diag(want).min() < 0 and (res.bse**2 > np.abs(np.diag(want))).all()
    else:
        assert_allclose(res.cov_params(), want, 1e-6)


@pytest.mark.parametrize("kind", ["HC3", "CR3", "HAC", "two-way CR3"])
def test_dask_partitions_give_the_same_errors(kind):
    parts = dd.from_pandas(ROWS).repartition(divisions=[0, 3, 5, 40, 89])  # two are shorter than the lags
    lazy, held = (fitted(rows, "weighted", kind, {}, "a + b + g") for rows in (parts, ROWS))
    assert_allclose(lazy.cov_params(), held.cov_params(), 1e-6)
    assert_allclose(lazy.entropy_bounds.conf_int, held.entropy_bounds.conf_int, 1e-6)


@pytest.mark.parametrize("model", ["weighted", "binomial"])
@pytest.mark.parametrize("cov_type", ["HC3", "CR3", "HC1", "cluster", "nonrobust"])
def test_a_row_with_a_frequency_is_that_many_rows(model, cov_type):
    (response, options), rows = MODELS[model], ROWS.assign(n=np.arange(len(ROWS)) % 4)
    counted, repeated = (
        es.eerm(f"{response} ~ a + b | k", data, groups="firm", freq_weights=n, **options).fit(
            cov_type=cov_type
        )
        for data, n in [(rows, "n"), (rows.loc[rows.index.repeat(rows["n"])], None)]
    )
    assert (counted.nobs, counted.df_resid) == (repeated.nobs, repeated.df_resid) == (133, 130)
    assert_allclose(counted.tidy(), repeated.tidy(), 1e-6)
    assert_allclose(counted.entropy_bounds.conf_int, repeated.entropy_bounds.conf_int, 1e-6)
    assert_allclose(counted.evaluate(rows), repeated.evaluate(rows.loc[rows.index.repeat(rows["n"])]))


def test_the_bootstrap_counts_frequencies_and_both_ways(make_data):
    rows = make_data(300).assign(times=lambda d: d["n"] + 4)
    model = es.eerm("y ~ a + b | u", rows, freq_weights="times")
    assert_allclose(model.fit(lam=1, cov_type="bootstrap").bse, model.fit(lam=1).bse, 0.15)
    rows["y"] += 5 * np.random.default_rng(0).normal(size=30)[np.arange(300) % 30]
    model = es.eerm("y ~ a | u", rows.assign(year=np.arange(300) % 30), groups=["site", "year"])
    assert_allclose(*(model.fit(lam=0, cov_type=each).bse["Intercept"] for each in ("bootstrap", "CR3")), 0.2)


def test_two_way_errors_are_never_negative():
    res = es.eerm("y ~ a + factor(year) | k", ROWS, groups=["firm", "year"]).fit(lam=0, cov_type="cluster")
    assert res.bse.dropna().gt(0).to_dict() == {"a": True}  # one cluster alone decides each year's effect
    assert (res.get_prediction().se_mean > 0).all()
    assert f"{ROWS['firm'].nunique()} and 9 groups" in str(pickle.loads(pickle.dumps(res)).summary())


@pytest.mark.parametrize(
    "rows, model, fit, df",
    [
        (ROWS, {"groups": "year"}, {}, 8),
        (
            ROWS.assign(firm=np.maximum(ROWS.index, 44)),
            {"groups": "firm"},
            {},
            12,
        ),  # half the rows are in one of 46
        (ROWS, {"groups": ["firm", "year"], "family": "poisson"}, {}, 8),
        (ROWS, {"groups": "year", "family": "poisson"}, {"cov_type": "cluster"}, np.inf),
        (ROWS, {"family": "poisson"}, {}, np.inf),
        (ROWS[:6], {"family": "poisson"}, {}, 4),
        (ROWS, {}, {"cov_type": "HAC", "maxlags": 5}, 12),
    ],
)
def test_intervals_have_the_degrees_of_freedom_that_the_manual_gives(rows, model, fit, df):
    res = pickle.loads(pickle.dumps(es.eerm("count ~ a | b", rows, **model).fit(lam=0, **fit)))
    assert_allclose((res.conf_int()[1] - res.params) / res.bse, stats.t.ppf(0.975, df))


def test_a_test_with_too_few_clusters_says_so():
    res = es.eerm("y ~ a + b + k + g | k", ROWS.assign(half=ROWS["firm"] % 2), groups="half").fit(lam=0)
    with pytest.raises(es.EERMError, match="3 restrictions needs more than 3 clusters, and there are 2"):
        res.wald_test("a = 0, b = 0, k = 0")
    table = res.wald_test_terms().table
    assert np.isnan(table.loc["g", "pvalue"]) and "clusters" in table.loc["g", "reason"]
    assert table.loc["a", "pvalue"] == pytest.approx(res.pvalues["a"])


@pytest.mark.parametrize(
    "model, fit, cause",
    [
        ({"freq_weights": "k"}, {}, "whole numbers.*weights="),
        ({"groups": ["firm", "year", "g"]}, {}, "two names"),
        ({"groups": ["firm", "yaer"]}, {}, "groups: .*yaer"),
        ({}, {"maxlags": 3}, "goes with cov_type='HAC'"),
        ({}, {"cov_type": "HAC", "maxlags": 90}, "maxlags"),
        ({"freq_weights": "count"}, {"cov_type": "HAC"}, "one row for each time"),
        ({}, {"cov_type": "CR3"}, "groups="),
    ],
)
def test_bad_arguments_name_their_cause(model, fit, cause):
    with pytest.raises(es.EERMError, match=cause):
        es.eerm("y ~ a | b", ROWS, **model).fit(**fit)
