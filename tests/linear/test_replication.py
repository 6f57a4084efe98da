"""Errors of weights that a few rows, or one cluster, decide."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.stats import ttest_ind

import eermstat as es


def with_level(data, size, label="z"):
    """The first ``size`` rows are a level of their own, and have much the same residual."""
    data = data.copy()
    data.loc[: size - 1, "g"] = label
    data.loc[: size - 1, "y"] = 3 + 1.2 * data["a"] - 0.9 * data["b"] + 0.01 * np.arange(len(data))
    return data


@pytest.mark.parametrize("label", ["z", "a"], ids=["last level", "reference level"])
@pytest.mark.parametrize("size", [2, 3, 5])
def test_a_rare_level_whose_residuals_happen_to_agree_gets_the_classical_error(data, size, label):
    data = with_level(data, size, label)
    res = es.eerm("y ~ a + b + g | u", data).fit(lam=0)
    plain = smf.ols("y ~ a + b + g", data)
    rare = "g[T.z]" if label == "z" else "g[T.q]"
    assert plain.fit(cov_type="HC3").bse[rare] < 0.4 * res.bse[rare]
    assert res.bse[rare] == pytest.approx(plain.fit().bse[rare], rel=0.01)
    assert_allclose(res.bse[["a", "b"]], plain.fit(cov_type="HC3").bse[["a", "b"]], 1e-9)


def test_a_rare_level_with_more_noise_than_the_rest_keeps_its_own_error(data):
    data = with_level(data, 3)
    data.loc[:2, "y"] += [-9, 0, 9]
    want = smf.ols("y ~ a + b + g", data).fit(cov_type="HC3").bse
    assert_allclose(es.eerm("y ~ a + b + g | u", data).fit(lam=0).bse[want.index], want, 1e-9)


def test_a_slope_in_a_tiny_sample_keeps_its_robust_error():
    rows = pd.DataFrame({"x": np.arange(6.0), "y": [0, 1, 5, 0, 4, 5]})
    want = smf.ols("y ~ x", rows).fit(cov_type="HC3").bse
    assert_allclose(es.eerm("y ~ x | 1", rows).fit(lam=0).bse, want)


def test_a_rare_cell_is_found_under_any_coding_and_beside_fixed_effects(data):
    data = with_level(data, 2)
    errors = [
        es.eerm(f"y ~ a + b + {term} | u", data, known="many").fit(lam=0).contrasts("g")["std_error"]["z - p"]
        for term in ("g", "C(g, Sum)")
    ]
    want = smf.ols("y ~ a + b + g + many", data).fit().bse["g[T.z]"]
    assert_allclose(errors, want, 0.02)


@pytest.mark.parametrize("size", [2, 3])
def test_a_level_of_a_few_rows_is_rejected_no_more_often_than_by_the_exact_test(size):
    level = np.arange(60) < size
    for y in np.random.default_rng(size).normal(size=(20, 60)):
        res = es.eerm("y ~ level | 1", pd.DataFrame({"y": y, "level": 1.0 * level})).fit(
            lam=0, solver="exact"
        )
        assert res.pvalues["level"] >= 0.95 * ttest_ind(y[level], y[~level]).pvalue


@pytest.mark.parametrize("family", ["ordinal", "multinomial", "cox"])
def test_a_rare_level_has_at_least_the_models_own_error(data, family):
    data = data.assign(rank=np.digitize(data["y"], [0, 2]), time=np.exp(-data["y"]), event=True)
    data.loc[:2, "g"] = "z"
    data.loc[:2, ["a", "time"]] = 0.0, data["time"].median()
    data.loc[:2, "rank"] = [0, 1, 2] if family == "multinomial" else 1
    formula = f"{'Surv(time, event)' if family == 'cox' else 'rank'} ~ a + g | u"
    model = es.eerm(formula, data, family=family)
    default, classical = (model.fit(lam=0, cov_type=each).bse for each in ("HC3", "nonrobust"))
    assert np.all((default / classical).filter(like="T.z") > 0.97)


@pytest.mark.parametrize("options", [{}, {"lam": 0}, {"lam": 0, "cov_type": "cluster"}], ids=str)
def test_two_sites_cannot_be_compared_with_clustered_errors(data, options):
    data["site"] = np.where(data.index < 100, "north", "south")
    res = es.eerm("c ~ site | u", data, groups="site").fit(**options)
    assert res.params.notna().all() and res.bse.isna().all() and res.pvalues.isna().all()
    assert res.contrasts("site")["p_value"].isna().all()
    assert "one cluster alone decides" in " ".join(str(pickle.loads(pickle.dumps(res)).summary()).split())
    with pytest.raises(es.EERMError, match="one cluster alone decides"):
        res.t_test("site[T.south] = 0")


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("known", [None, "factor(site) + factor(year)"])
def test_one_treated_cluster_has_no_test_and_the_other_weights_keep_theirs(data, known, scale):
    data = data.assign(site=data.index // 10, year=data.index % 10)
    data["treated"] = scale * ((data["site"] == 3) & (data["year"] > 4))
    res = es.eerm("y ~ a + treated | u", data, groups="site", known=known).fit(lam=0)
    assert np.isnan(res.bse["treated"]) and res.bse.drop("treated").notna().all()
    assert res.get_margeff().tidy()["std_error"].isna().to_dict() == {"a": False, "treated": True}
    assert "one cluster" in res.wald_test_terms().table.loc["treated", "reason"]


@pytest.mark.parametrize("treated", [2, 3])
def test_a_few_treated_clusters_that_happen_to_agree_get_the_error_of_the_clusters_means(data, treated):
    data["site"] = data.index // 10
    data["arm"] = 1.0 * (data["site"] < treated)
    data["y"] += np.random.default_rng(0).normal(size=20)[data["site"]]
    data["y"] -= data["arm"] * data.groupby("site")["y"].transform("mean")
    want = smf.ols("y ~ arm", data.groupby("site")[["y", "arm"]].mean()).fit()
    res = es.eerm("y ~ arm | u", data, groups="site").fit(lam=0)
    assert res.bse["arm"] == pytest.approx(want.bse["arm"], rel=0.02)


def test_two_clusters_that_were_treated_for_a_while_get_the_classical_error(data):
    data = data.assign(site=data.index // 10, year=data.index % 10)
    data["treated"] = 1.0 * ((data["site"] < 2) & (data["year"] > 4))
    data.loc[10:19, "y"] = data["y"][:10].to_numpy()  # so that the two agree
    res = es.eerm("y ~ treated | u", data, groups="site", known="factor(site) + factor(year)").fit(lam=0)
    want = smf.ols("y ~ treated + C(site) + C(year)", data).fit()
    assert res.bse["treated"] == pytest.approx(want.bse["treated"], rel=0.03)


def test_a_clusters_own_effect_leaves_its_rows_predictions_an_interval(data):
    data["site"] = data.index // 20
    res = es.eerm("y ~ a + b + factor(site) | u", data, groups="site").fit(lam=0)
    want = smf.ols("y ~ a + b + C(site)", data).fit().get_prediction().se_mean
    assert_allclose(res.get_prediction().se_mean, want, 0.25)


@pytest.mark.parametrize("cov_type", [None, "nonrobust"])
def test_a_saturated_table_has_the_errors_of_its_family(cov_type):
    table = pd.DataFrame({"s": [120, 150], "n": 1000, "arm": ["a", "b"]})
    odds = es.eerm("cbind(s, n - s) ~ arm | 1", table, family="binomial").fit(lam=0, cov_type=cov_type)
    error = np.sqrt(1 / 120 + 1 / 880 + 1 / 150 + 1 / 850)
    assert_allclose([odds.params["arm[T.b]"], odds.bse["arm[T.b]"]], [np.log(150 / 850 * 880 / 120), error])
    assert not odds.use_t and str(odds.summary())
    rates = es.eerm("s ~ arm | 1", table, family="poisson", exposure="n").fit(cov_type=cov_type, lam=0)
    assert_allclose(
        [rates.params["arm[T.b]"], rates.bse["arm[T.b]"]], [np.log(1.25), np.sqrt(1 / 120 + 1 / 150)]
    )
    assert str(
        es.eerm("cbind(s, n - s) ~ arm | 1", table, family="binomial").fit(cov_type=cov_type).summary()
    )
    with pytest.raises(es.DataError, match="more rows than coefficients"):
        es.eerm("s ~ arm | 1", table).fit()


@pytest.mark.parametrize("level", [0.5, 0.8])
def test_clustered_errors_of_a_quantile_are_its_sandwich(level):
    """Each row is there twice, as a cluster, so the errors are those of the rows taken once."""
    rng = np.random.default_rng(0)
    once = pd.DataFrame(rng.normal(size=(3001, 2)), columns=["x", "y"]).assign(id=np.arange(3001))
    model = es.eerm("y ~ x | 1", pd.concat([once, once]), loss="quantile", quantile=level, groups="id")
    density = np.exp(-({0.5: 0, 0.8: 0.8416}[level] ** 2) / 2) / np.sqrt(2 * np.pi)
    want = np.sqrt(level * (1 - level) / 3001) / density
    assert_allclose(model.fit(lam=0, cov_type="cluster").bse, want, 0.12)
    assert_allclose(model.fit(lam=0, cov_type="HC1").bse, want / np.sqrt(2), 0.12)
