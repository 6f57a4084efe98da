"""The forms of a squared-loss fit: closed forms, invariances, and the edges."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import eermstat as es

FORMS = [{"lam": 2}, {"eta": -0.7}, {"explainability": 0.8}, {"risk_budget": 0.1}, {"lam": "e_star"}, {}]
FORMULA = "y ~ a + b + c + g | u + v"


@pytest.mark.parametrize("eta", [-30, -2, 0, 3])
@pytest.mark.parametrize("solver", [None, "SCS", "exact"])
def test_one_feature_has_the_papers_closed_form(data, eta, solver):
    cov = data[["a", "y", "u"]].cov(ddof=0)
    given_u = cov.at["a", "a"] - cov.at["a", "u"] ** 2 / cov.at["u", "u"]
    slope = min(cov.at["a", "y"] / cov.at["a", "a"], np.exp(eta) / np.sqrt(given_u))  # (28)
    res = es.eerm("y ~ a | u", data).fit(eta=eta, solver=solver)
    assert_allclose(res.params, [data["y"].mean() - slope * data["a"].mean(), slope], 1e-10)  # (29)
    assert_allclose(
        res.risk, cov.at["a", "a"] * slope**2 - 2 * cov.at["a", "y"] * slope + cov.at["y", "y"]
    )  # (30)
    assert_allclose(res.kkt.multiplier, (cov.at["a", "y"] / slope - cov.at["a", "a"]) / given_u, atol=1e-10)
    assert (res.eta, res.kkt.active, res.kkt.worst < 1e-12) == (eta, eta < res.entropy_bounds.knee, True)


def test_with_one_feature_the_best_e_star_halves_the_slope(data):
    model = es.eerm("y ~ a | u", data)
    res = model.fit(lam="e_star")
    assert_allclose([res.e_star, res.params["a"]], [0.75, model.fit(lam=0).params["a"] / 2])


@pytest.mark.parametrize("seed", range(5))
def test_all_forms_lie_on_one_path(make_data, seed):
    model = es.eerm(FORMULA, make_data(seed=seed), weights="k")
    primal, erm = model.fit(lam=10 ** np.random.default_rng(seed).uniform(-2, 3)), model.fit(lam=0)
    same = [
        {"eta": primal.entropy},
        {"explainability": primal.explainability},
        {"risk_budget": primal.risk / erm.risk - 1},
    ]
    for form in same:
        res = model.fit(**form)
        assert_allclose([*res.params, res.lam], [*primal.params, primal.lam], 1e-7)


def test_the_figures_are_what_the_rows_say(data):
    res = es.eerm("y ~ a + b + offset(c) | u + g", data, weights="k").fit(lam=1)
    rows = data.assign(total=res.fittedvalues, net=res.fittedvalues - data["c"])
    net, total = (smf.wls(f"{name} ~ u + g", rows, weights=data["k"]).fit() for name in ("net", "total"))
    assert_allclose(res.risk, np.average(res.resid**2, weights=data["k"]))
    assert_allclose([res.cond_var, res.signal_r2], [net.ssr / data["k"].sum(), net.rsquared])
    assert_allclose(res.signal_params, net.params)
    assert_allclose(res.df_effective, res.leverage.sum())
    assert_allclose(res.evaluate(data)[["risk", "cond_var"]], [res.risk, res.cond_var])
    assert f"{total.ssr / data['k'].sum():.3f}" in str(res.summary())


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(3))
def test_rescaling_changes_nothing_but_units(data, form, seed):
    names = ["y", "a", "b", "c", "u", "v", "k"]
    scale = pd.Series(10.0 ** np.random.default_rng(seed).choice([-9, -4, 5, 9], len(names)), names)
    scaled_form = {"eta": form["eta"] + np.log(scale["y"])} if "eta" in form else form
    res = es.eerm(FORMULA, data, weights="k").fit(**form)
    scaled = es.eerm(FORMULA, data.assign(**data[names] * scale), weights="k").fit(**scaled_form)
    units = scale["y"] / scale.reindex(res.params.index, fill_value=1)
    assert_allclose([scaled.params / units, scaled.bse / units], [res.params, res.bse], 1e-8)
    assert_allclose(
        [scaled.lam, scaled.e_star, scaled.entropy], [res.lam, res.e_star, res.entropy + np.log(scale["y"])]
    )
    assert scaled.kkt.worst < 1e-12


@pytest.mark.parametrize("form", FORMS)
def test_a_mean_of_1e9_moves_only_the_intercept(data, form):
    far = data.assign(**data[["y", "a", "u"]] + 1e9)
    near = far.assign(**far[["y", "a", "u"]] - 1e9)
    res, want = (es.eerm(FORMULA, each).fit(**form) for each in (far, near))
    assert_allclose([res.params[1:], res.bse[1:]], [want.params[1:], want.bse[1:]], 1e-9)
    assert_allclose(res.get_prediction(far).se_mean, want.get_prediction(near).se_mean, 1e-9)


def test_row_order_and_the_signals_parametrisation_do_not_matter(data):
    res = es.eerm("y ~ a + b | u + g", data).fit(eta=-1)
    other = es.eerm("y ~ a + b | 0 + g + I(3 * u - 7) + I(2 * u)", data.sample(frac=1, random_state=0)).fit(
        eta=-1
    )
    assert_allclose([other.params, other.bse], [res.params, res.bse], 1e-9)
    assert other.signal_params.isna().sum() == 1


@pytest.mark.parametrize("cov_type", ["HC1", "HC3", "nonrobust", "cluster"])
def test_factors_held_as_codes_equal_their_dummy_columns(make_data, cov_type):
    data = make_data(30_000).assign(other=lambda rows: rows["site"] % 9)
    dummies = pd.get_dummies(data[["many", "other"]].astype(str), drop_first=True, dtype=float)
    many, other = (" + ".join(dummies.filter(like=name)) for name in ("many", "other"))
    options = {"weights": "k", "groups": "site"}
    coded = es.eerm("y ~ many * a + b | factor(other) + u", data, **options).fit(eta=-1, cov_type=cov_type)
    dense = es.eerm(f"y ~ {many} + a + ({many}):a + b | {other} + u", data.join(dummies), **options).fit(
        eta=-1, cov_type=cov_type
    )
    assert_allclose(np.sort([coded.params, coded.bse]), np.sort([dense.params, dense.bse]), 1e-8)


@pytest.mark.parametrize("signal", ["a + b", "I(a + b) + I(a - b)", "a + b + u"])
@pytest.mark.parametrize("form", [{}, {"eta": -5}, {"explainability": 1}, {"lam": "e_star"}])
def test_a_signal_that_holds_the_features_needs_no_trade(data, signal, form):
    res = es.eerm(f"y ~ a + b | {signal}", data).fit(**form)
    assert (res.cond_var, res.entropy, res.lam, res.explainability) == (0, -np.inf, 0, 0)
    assert_allclose(res.params, smf.ols("y ~ a + b", data).fit().params)
    assert "nothing was traded" in " ".join(str(res.summary()).split())


def test_a_signal_that_is_nearly_a_feature_keeps_its_digits(data):
    near = es.eerm("y ~ a | I(a + 1e-7 * v)", data).fit(explainability=1, cov_type="HC1")
    erm = smf.ols("y ~ a", data).fit(cov_type="HC1")
    given = smf.ols("v ~ a", data).fit().ssr / len(data) * 1e-14
    assert_allclose(near.entropy_bounds.knee, np.log(given * erm.params["a"] ** 2) / 2, 1e-6)
    assert_allclose([near.params["a"], near.bse["a"]], np.array([erm.params["a"], erm.bse["a"]]) / np.e, 1e-5)


@pytest.mark.parametrize("form", [{}, {"explainability": 1}], ids=str)
@pytest.mark.parametrize("gap", [1e-1, 1e-3, 1e-7])
def test_default_errors_do_not_grow_as_a_signal_nears_a_feature(data, gap, form):
    model = es.eerm(f"y ~ a | I(a + {gap} * v)", data)
    assert_allclose(model.fit(**form).bse, model.fit(**form, cov_type="HC1").bse, 0.05)


@pytest.mark.parametrize("form", [{"risk_budget": 1e6}, {"lam": np.inf}, {"eta": -np.inf}, {"eta": -1e4}])
def test_the_far_end_keeps_what_the_signal_accounts_for(data, form):
    res, want = es.eerm("y ~ a + b | a", data).fit(**form), smf.ols("y ~ a", data).fit()
    assert_allclose(res.params, [*want.params, 0])
    assert (res.lam, res.entropy, res.e_star, res.kkt.ok) == (np.inf, -np.inf, 0, True)


def test_a_budget_of_zero_and_a_perfect_fit_give_erm(data):
    assert es.eerm(FORMULA, data).fit(risk_budget=0).lam == 0
    res = es.eerm("I(1 + 2 * a) ~ a + b | u", data).fit()
    assert_allclose([*res.params, res.risk, res.lam], [1, 2, 0, 0, 0], atol=1e-13)


def test_aliased_columns_get_nan_and_change_nothing(data):
    data = data.assign(twin=3 * data["a"] + 1e9, one=5.0, nested=data["many"] < "E")
    res, want = (
        es.eerm(f"y ~ a + many {more} + b | u", data).fit(lam=1) for more in ("+ twin + one + nested", "")
    )
    assert sorted(res.params.index[res.params.isna()]) == ["nested[T.True]", "one", "twin"]
    assert_allclose([res.params.dropna(), res.bse.dropna()], [want.params, want.bse], 1e-8)
    assert_allclose(res.predict(data), want.predict(data), 1e-8)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"lam": 1, "eta": 0}, "one of lam and eta"),
        ({"lam": -1}, "lam must be a number of at least 0"),
        ({"lam": "best"}, "'e_star'"),
        ({"lam": True}, "lam must be a number"),
        ({"eta": np.nan}, "eta must be a number"),
        ({"eta": "1"}, "eta must be a number"),
        ({"eta": [0, 1]}, "one for each user"),
        ({"risk_budget": -0.1}, "risk_budget"),
        ({"explainability": -1}, "explainability"),
        ({"cov_type": "HC9"}, "cov_type must be one of"),
        ({"cov_type": "cluster"}, "groups="),
        ({"solver": "nonesuch"}, "solver must be"),
        ({"solver": "OSQP", "eta": 0}, "OSQP"),
        ({"solver": "exact", "constraints": lambda w: [w["a"] <= 9]}, "exact"),
        ({"l2": -1}, "l2"),
        ({"n_boot": 1}, "n_boot"),
    ],
)
def test_bad_arguments_are_named(data, options, cause):
    with pytest.raises(es.EERMError, match=cause):
        es.eerm("y ~ a + b | u", data).fit(**options)


@pytest.mark.parametrize(
    ("formula", "change", "cause"),
    [
        ("y ~ a | u", lambda rows: rows.assign(y=0.1), "constant"),
        ("y ~ a | u", lambda rows: rows.assign(a=np.nan), "rows"),
        ("y ~ a | u", lambda rows: rows.assign(a=rows["a"] * 1e200), "overflow"),
        ("y ~ a + b + c | 1", lambda rows: rows.head(4), "4 rows for 4 coefficients"),
        ("y ~ a | poly(u, 4)", lambda rows: rows.head(5), "coarser signal"),
        ("g ~ a | u", lambda rows: rows, "3 levels"),
        ("cbind(n, n + 1) ~ a | u", lambda rows: rows, "binomial"),
    ],
)
def test_data_that_cannot_support_a_fit_is_refused_and_untouched(data, formula, change, cause):
    rows = change(data)
    before = rows.copy(deep=True)
    with pytest.raises(es.DataError, match=cause):
        es.eerm(formula, rows).fit()
    pd.testing.assert_frame_equal(rows, before)


def test_results_keep_the_index_and_outlive_changes_to_the_frame(data):
    data = data.set_axis([f"row {at % 150}" for at in range(len(data))])
    data.iloc[3, data.columns.get_loc("a")] = np.nan
    res = es.eerm("y ~ a + b | u", data).fit()
    predicted = res.predict(data.drop(columns=["u", "y"]))
    data.iloc[:, data.columns.get_loc("b")] = 0.0
    assert predicted.index.equals(data.index) and predicted.isna().sum() == 1
    pd.testing.assert_series_equal(res.fittedvalues, predicted.dropna(), check_names=False)


def test_update_changes_the_formula_and_keeps_the_rest(data):
    model = es.eerm("n ~ a | u", data, family="poisson", weights="k")
    want = es.eerm("n ~ a + b | v", data, family="poisson", weights="k").fit()
    assert_allclose(model.update(". ~ . + b | v").fit().params, want.params)


def test_tables_and_statsmodels_summary_col(data):
    from statsmodels.iolib.summary2 import summary_col

    res = es.eerm("y ~ a + b | u", data).fit()
    assert_allclose(res.tidy()[["estimate", "conf_low"]].T, [res.params, res.conf_int()[0]])
    assert res.glance().loc[0, ["nobs", "entropy"]].tolist() == [200, res.entropy]
    assert f"({res.bse['a']:.4f})" in str(summary_col([res, smf.ols("y ~ a", data).fit()], stars=True))
    assert len(str(res.summary()).splitlines()) <= 50
