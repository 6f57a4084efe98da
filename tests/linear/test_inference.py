"""Standard errors against statsmodels, and against the fit's own derivatives in each row's weight."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import eermstat as es

FORMULA = "y ~ a + b + g"


def fitted(data, fit, formula="y ~ a + b + c | u", **model):
    return es.eerm(formula, data, **model).fit(**fit)


def jackknife(data, fit, **model):
    """The infinitesimal jackknife, which knows nothing of estimating equations: it only refits."""
    step = 1e-6
    bumps = np.vstack([np.zeros(len(data)), step * np.eye(len(data))])
    base, *bumped = (
        fitted(data.assign(k=data["k"] * (1 + bump)), fit, weights="k", **model).params for bump in bumps
    )
    return (np.array(bumped) - base.to_numpy()) / step


CASES = {
    "lam": ({"lam": 1.5}, {}),
    "lam=inf": ({"lam": np.inf}, {"formula": "y ~ a + b + c | a"}),
    "eta": ({"eta": -1}, {}),
    "explainability": ({"explainability": 0.5}, {}),
    "budget": ({"risk_budget": 0.2}, {}),
    "e_star": ({"lam": "e_star"}, {}),
    "no constants": ({"eta": -2}, {"formula": "y ~ 0 + a + b | 0 + u"}),
    "poisson": ({"explainability": 0.5}, {"family": "poisson", "formula": "n ~ a + b + offset(c / 5) | u"}),
    "gamma": ({"lam": "e_star"}, {"family": "gamma", "formula": "exp(y / 2) ~ a + b | u"}),
    "huber": ({"risk_budget": 0.2}, {"loss": "huber", "delta": 1.0}),
    "ridge": ({"explainability": 0.4, "l2": 0.3}, {}),
    "equality": ({"risk_budget": 0.2, "constraints": lambda w: [w["a"] + w["b"] == 1]}, {}),
    "two bounds": ({"eta": [-1, -0.9]}, {"formula": "y ~ a + b + c | a | b"}),
}


@pytest.mark.parametrize("name", CASES)
def test_errors_are_those_of_the_infinitesimal_jackknife(make_data, name):
    (fit, model), data = CASES[name], make_data(24, noise=0.5)
    influence, res = (
        jackknife(data, fit, **model),
        fitted(data, fit | {"cov_type": "HC1"}, weights="k", **model),
    )
    assert_allclose(res.cov_params(), influence.T @ influence * res.nobs / res.df_resid, 1e-3, 1e-7)
    clustered = fitted(data, fit | {"cov_type": "cluster"}, weights="k", groups="site", **model)
    sums = pd.DataFrame(influence).groupby(data["site"]).sum().to_numpy()
    factor = len(sums) / (len(sums) - 1) * (res.nobs - 1) / res.df_resid
    assert_allclose(clustered.cov_params(), sums.T @ sums * factor, 1e-3, 1e-7)


def test_the_primal_is_least_squares_on_the_stacked_system(data):
    lam, rows = 2.0, len(data)
    x, u = sm.add_constant(data[["a", "b", "c"]]).to_numpy(), sm.add_constant(data["u"]).to_numpy()
    stacked = sm.OLS(
        np.r_[data["y"], np.zeros(rows)], np.block([[x, 0 * u], [lam**0.5 * x, -(lam**0.5) * u]])
    )
    want = stacked.fit(
        cov_type="cluster", cov_kwds={"groups": np.tile(np.arange(rows), 2), "use_correction": False}
    )
    res = fitted(data, {"lam": lam, "cov_type": "HC1"})
    assert_allclose([*res.params, *res.signal_params], want.params, 1e-10)
    assert_allclose(res.cov_params(), want.cov_params()[:4, :4] * rows / (rows - 4), 1e-9)


@pytest.mark.parametrize("cov_type", ["HC1", "HC3", "nonrobust", "cluster"])
def test_f_test_is_statsmodels_f_or_else_chi_square(data, cov_type):
    hypothesis = "a = 1, g[T.q] = 0"
    options = {"cov_kwds": {"groups": data["site"]}} if cov_type == "cluster" else {}
    found = fitted(data, {"lam": 0, "cov_type": cov_type}, f"{FORMULA} | u", groups="site").f_test(hypothesis)
    want = smf.ols(FORMULA, data).fit(cov_type=cov_type, use_t=True, **options).f_test(hypothesis)
    for name in ("fvalue", "pvalue", "df_num", "df_denom"):
        assert_allclose(getattr(found, name), getattr(want, name), 1e-8)
    if cov_type == "nonrobust":
        found = fitted(data, {"lam": 0, "cov_type": cov_type}, "n ~ a + b + g | u", family="poisson").f_test(
            hypothesis
        )
        want = smf.poisson("n ~ a + b + g", data).fit(disp=0).wald_test(hypothesis, scalar=True)
        assert found.distribution == "chi2"
        assert_allclose([found.statistic, found.pvalue], [want.statistic, want.pvalue], 1e-6)


@pytest.mark.parametrize("cov_type", ["HC1", "HC3", "nonrobust", "cluster"])
def test_plain_erm_has_statsmodels_tests_and_intervals(data, cov_type):
    res = fitted(data, {"lam": 0, "cov_type": cov_type}, f"{FORMULA} | u", weights="k", groups="site")
    options = {"cov_kwds": {"groups": data["site"]}} if cov_type == "cluster" else {}
    root = np.sqrt(data["k"].to_numpy())
    weighted = smf.wls(FORMULA, data, weights=data["k"])
    design = pd.DataFrame(weighted.exog * root[:, None], columns=weighted.exog_names)
    want = sm.OLS(data["y"] * root, design).fit(cov_type=cov_type, use_t=True, **options)
    for name in ("params", "bse", "tvalues", "pvalues"):
        assert_allclose(getattr(res, name), getattr(want, name), 1e-8)
    assert_allclose(res.conf_int(0.1), want.conf_int(0.1), 1e-8)
    assert_allclose(res.t_test("a = -2 * b").pvalue, want.t_test("a = -2 * b").pvalue, 1e-8)
    assert_allclose(
        res.wald_test("a = 1, g[T.q] = 0").pvalue, want.wald_test("a = 1, g[T.q] = 0", scalar=True).pvalue
    )
    assert_allclose(res.leverage, want.get_influence().hat_matrix_diag, 1e-8)
    assert_allclose(res.rsquared, weighted.fit().rsquared)


def test_term_tests_and_prediction_intervals_are_statsmodels(data):
    res, want = (
        fitted(data, {"lam": 0, "cov_type": "nonrobust"}, f"{FORMULA} | u"),
        smf.ols(FORMULA, data).fit(),
    )
    pd.testing.assert_frame_equal(
        res.wald_test_terms().table.drop(columns=["erm_estimate", "erm_p_value", "erm_pvalue"]),
        want.wald_test_terms(scalar=True).table,
        check_dtype=False,
    )
    new = data.head(7)
    pd.testing.assert_frame_equal(
        res.get_prediction(new).summary_frame(0.2),
        want.get_prediction(new).summary_frame(0.2),
        check_index_type=False,
    )


def test_the_interval_for_a_new_response_is_plain_erms(data):
    shrunk, erm = (fitted(data, {"lam": lam}).get_prediction(data.head()) for lam in (5, 0))
    assert_allclose(shrunk.conf_int(obs=True), erm.conf_int(obs=True))
    x = np.column_stack([np.ones(5), data.head()[["a", "b", "c"]]])
    assert_allclose(shrunk.se_mean**2, np.diag(x @ fitted(data, {"lam": 5}).cov_params().to_numpy() @ x.T))


@pytest.mark.parametrize("fit", [{"lam": 1}, {"eta": -0.5}, {"risk_budget": 0.1}])
@pytest.mark.parametrize("groups", [None, "site"])
def test_the_bootstrap_agrees_with_the_sandwich(make_data, fit, groups):
    model = es.eerm("y ~ a + b + c | u", make_data(600), groups=groups)
    assert_allclose(model.fit(**fit, cov_type="bootstrap", n_boot=300).bse, model.fit(**fit).bse, 0.15)


def test_the_bootstrap_depends_on_its_seed_alone(data):
    model, before = es.eerm("y ~ a + b | u", data), np.random.get_state()[1].copy()  # noqa: NPY002
    first, again, other = (
        model.fit(cov_type="bootstrap", n_boot=20, random_state=seed, n_jobs=jobs).bse
        for seed, jobs in [(1, None), (1, 2), (2, None)]
    )
    assert_allclose(first, again, 1e-12)
    assert not np.allclose(first, other)
    assert np.array_equal(before, np.random.get_state()[1])  # noqa: NPY002


def test_a_bound_that_binds_by_chance_leaves_lam_fixed(data):
    noise = data.assign(y=np.random.default_rng(5).normal(size=len(data)))
    res = fitted(noise, {"eta": -6})
    assert res.kkt.active
    assert_allclose(res.bse, fitted(noise, {"lam": res.lam}).bse)
    assert "treat lam as fixed" in " ".join(str(res.summary()).split())


def test_tests_do_not_depend_on_units(data):
    scaled = data.assign(a=data["a"] * 1e9, b=data["b"] * 1e-9)
    one, other = (fitted(each, {"lam": 1}).wald_test("a = 0, b = 0") for each in (data, scaled))
    assert_allclose(one.statistic, other.statistic, 1e-9)
    assert other.df_num == 2


def test_hypotheses_that_cannot_be_tested_say_why(data):
    res = fitted(data, {"lam": np.inf}, "y ~ a + b + I(2 * b) | a")
    assert res.params["b"] == 0 and np.isnan([res.pvalues["b"], res.t_test("b = 0").pvalue.item()]).all()
    for hypothesis, cause in [
        ("b = 0", "fixes exactly"),
        ("I(2 * b) = 0", "aliased"),
        ("z = 0", "cannot read"),
        ("a = 0, a = 1", "contradict"),
    ]:
        with pytest.raises(es.EERMError, match=cause):
            res.wald_test(hypothesis)


def test_options_of_tests_are_statsmodels(data):
    res = fitted(data, {"lam": 0, "cov_type": "nonrobust"}, "yes ~ a + b | u", family="binomial")
    want = smf.glm("I(1 * yes) ~ a + b", data, family=sm.families.Binomial()).fit(tol=1e-13)
    for options in [{"invcov": np.array([[2, 0.5], [0.5, 3]])}, {"cov_p": np.eye(3)}, {"use_f": True}]:
        ours, theirs = (each.wald_test("a = 1, b = -1", scalar=True, **options) for each in (res, want))
        assert_allclose([ours.statistic, ours.pvalue], [theirs.statistic, theirs.pvalue], 1e-6)
    assert_allclose(res.t_test("a = 1", use_t=True).pvalue, want.t_test("a = 1", use_t=True).pvalue, 1e-6)


def test_a_number_in_a_hypothesis_is_not_a_column(data):
    res = fitted(data.rename(columns={"a": "1"}), {"lam": 0}, "y ~ `1` + c | u")
    (_, one, c), (_, one_error, c_error) = res.params, res.bse
    assert_allclose(res.t_test(["c = 1", "`1` = 10"]).tvalue, [(c - 1) / c_error, (one - 10) / one_error])


def test_tables_carry_plain_erms_p_values(data):
    data["idle"] = data["a"] + 0.5 * np.random.default_rng(1).normal(size=len(data))
    res, erm = (fitted(data, {"lam": lam}, "y ~ a + idle + g | idle") for lam in (5, 0))
    assert_allclose(res.tidy()["erm_p_value"], erm.pvalues)
    assert_allclose(res.wald_test_terms().table["erm_pvalue"], erm.wald_test_terms().table["pvalue"])
    assert "erm_p_value" in str(res.wald_test_terms())
    assert res.pvalues["idle"] < 1e-6 and erm.pvalues["idle"] > 0.05
