"""Levels and rows that can be predicted exactly do not block a fit. Plain ERM is then the limit that does so."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import eermstat as es

FORMS = [
    {},
    {"keep": 0.9},
    {"keep": 0.8, "calibrate": False},
    {"lam": 0.5},
    {"eta": -1},
    {"eta": 9},
    {"explainability": 0.5},
    {"lam": "e_star"},
]
FAMILIES = {
    "logit": ("I(1 * yes)", sm.families.Binomial()),
    "probit": ("I(1 * yes)", sm.families.Binomial(sm.families.links.Probit())),
    "cloglog": ("I(1 * yes)", sm.families.Binomial(sm.families.links.CLogLog())),
    "poisson": ("n", sm.families.Poisson()),
}


@pytest.fixture
def rare(make_data):
    """Two levels of one row each, with opposite classes."""
    data = make_data(400)
    data.loc[0, ["g", "yes", "n"]] = "x", False, 0
    data.loc[1, ["g", "yes", "n"]] = "y", True, 0
    return data


def words(res):
    return " ".join(str(res.summary()).split())


@pytest.mark.parametrize("name", FAMILIES)
def test_the_other_weights_and_their_errors_are_those_of_the_other_rows(rare, name):
    response, family = FAMILIES[name]
    res = es.eerm(f"{response} ~ a + b + g | u", rare, family=family).fit(lam=0, cov_type="nonrobust")
    want = smf.glm(f"{response} ~ a + b + g", rare[2:], family=family).fit(tol=1e-14)
    assert_allclose(
        [res.params[want.params.index], res.bse[want.params.index]], [want.params, want.bse], 1e-6
    )
    assert_allclose(res.risk * 400, want.deviance, 1e-10)
    assert_allclose(res.resid[:2], 0, atol=1e-9)
    assert res.bse[["g[T.x]", "g[T.y]"]].isna().all()
    assert "the limit that predicts 2 rows exactly (g = x, g = y)" in words(res)
    assert words(pickle.loads(pickle.dumps(res))) == words(res)
    with pytest.raises(es.EERMError, match="stands for infinity"):
        res.t_test("g[T.x] = g[T.q]")


@pytest.mark.parametrize("signal", ["u", "u + g"])
@pytest.mark.parametrize("form", FORMS, ids=str)
def test_every_form_fits_as_asked(rare, form, signal):
    model = es.eerm(f"yes ~ a + b + g | {signal}", rare, family="binomial")
    res, without = model.fit(**form), model.update(". ~ .", rare[2:]).fit(**form)
    least = smf.logit("I(1 * yes) ~ a + b + g", rare[2:]).fit(disp=False).llf * -2 / 400
    null = res.risk / (1 - res.rsquared)
    assert_allclose(res.kept, (null - res.risk) / (null - least))
    assert_allclose(res.params[["a", "b"]], without.params[["a", "b"]], 0.05)
    assert_allclose(res.bse[["a", "b"]], without.bse[["a", "b"]], 0.1)
    assert_allclose([res.following, res.flattening], [without.following, without.flattening], atol=0.04)
    assert np.isnan(res.bse["g[T.x]"]) == ("g" in signal or res.lam == 0 or form in ({}, {"keep": 0.9}))


@pytest.mark.parametrize("signal", ["u", "u + g"])
def test_the_path_cv_and_the_bootstrap_follow(rare, signal):
    model = es.eerm(f"yes ~ a + b + g | {signal}", rare, family="binomial")
    table = model.path(n=8).table
    assert table["risk"].is_monotonic_increasing and table["cond_var"][1:].is_monotonic_decreasing
    assert table["lam"].iloc[0] == 0 and table["lam"].iloc[-1] == np.inf
    assert np.isfinite(model.cv(3, n=5).table["risk"]).all()
    drawn = model.fit(cov_type="bootstrap", n_boot=40)
    assert_allclose(drawn.bse[["a", "b"]], model.fit().bse[["a", "b"]], 0.35)


@pytest.mark.parametrize("signal", ["u", "u + g"])
def test_calibration_leaves_the_separated_rows_where_they_are(rare, signal):
    model = es.eerm(f"yes ~ a + b + g | {signal}", rare, family="binomial")
    res, without = (each.fit(lam=1, calibrate=True) for each in (model, model.update(". ~ .", rare[2:])))
    assert_allclose(
        [res.params[["a", "b"]], res.bse[["a", "b"]]], [without.params[-2:], without.bse[-2:]], 0.03
    )
    assert_allclose([res.calibration_slope, model.fit(lam=0).calibration_slope], 1)


@pytest.mark.parametrize("form", [{"calibrate": False}, {"lam": 0.1}], ids=str)
def test_a_rare_level_of_one_class_is_no_evidence_of_an_effect(make_data, form):
    data = make_data(400).assign(
        rare=lambda d: np.random.default_rng(0).uniform(size=400) < 0.1 + 0.1 * (d.a > 0)
    )
    data.loc[data.index[~data["rare"]][:3], "g"] = (
        "x"  # three such rows come about by chance more often than not
    )
    res = es.eerm("rare ~ a + g | u", data, family="binomial").fit(**form)
    assert res.pvalues["g[T.x]"] > 0.2
    assert f"{res.entropy_bounds.knee:.3f}"[:-1] in words(res).split("Plain ERM")[1]


def test_a_separated_reference_level_is_the_one_that_is_named(data):
    data = data.assign(yes=data["yes"] & (data["g"] != "p"))
    res = es.eerm("yes ~ a + g | u", data, family="binomial").fit(lam=0)
    assert f"predicts {(data['g'] == 'p').sum()} rows exactly (g = p)" in words(res)
    assert_allclose(
        res.params["a"], smf.logit("I(1 * yes) ~ a + g", data.query("g != 'p'")).fit(disp=0).params["a"]
    )


def test_a_number_can_separate_some_rows(data):
    data = data.assign(dose=np.maximum(data["c"], 0), yes=data["yes"] | (data["c"] > 0))
    res = es.eerm("yes ~ a + dose | u", data, family="binomial").fit(lam=0)
    want = smf.logit("I(1 * yes) ~ a", data.query("dose == 0")).fit(disp=False)
    assert_allclose(res.params[:2], want.params, 1e-7)
    assert f"predicts {(data['c'] > 0).sum()} rows exactly." in words(res)


@pytest.mark.parametrize("options", [{"family": "binomial"}, {"loss": "hinge"}])
def test_complete_separation_keeps_95_percent_by_default(data, options):
    model = es.eerm("I(a > 0) ~ a + b | u", data, **options)
    res = model.fit()
    assert_allclose([res.kept, res.rsquared], 0.95)
    assert ((res.predict() > 0.5) == (data["a"] > 0)).mean() > 0.97
    for form in ({"lam": 0}, {"risk_budget": 0.05}, {"explainability": 1}):
        with pytest.raises(es.DataError, match="perfect separation: a"):
            model.fit(**form)


@pytest.mark.parametrize("penalty", [{"l2": 0.01}, {"l1": 0.01}, {"l2": 1e-4}])
def test_any_penalty_rules_separation_out(penalty):
    data = sm.datasets.longley.load_pandas().data
    model = es.eerm("I(TOTEMP > median(TOTEMP)) ~ GNP | UNEMP", data, family="binomial")
    res = model.fit(lam=0, **penalty)
    sign, x = np.where(data["TOTEMP"] > data["TOTEMP"].median(), 1, -1), (data["GNP"] - 380_000) / 1e4

    def log_cost(w):
        cost = penalty.get("l1", 0) * abs(w[1] / 1e4) + penalty.get("l2", 0) * (w[1] / 1e4) ** 2
        return np.log(2 * np.logaddexp(0, -sign * (w[0] + w[1] * x)).mean() + cost)

    want = minimize(log_cost, [0, 5], method="Nelder-Mead", options={"xatol": 1e-8, "fatol": 1e-12})
    assert_allclose(res.params["GNP"], want.x[1] / 1e4, 1e-3)
    assert "limit" not in words(res) and model.fit(**penalty).kkt.ok


def test_a_level_is_found_to_be_infinite_though_one_step_took_it_past_rounding(data):
    """Under cloglog an event's loss vanishes so fast that the first step leaves the level's row with none."""
    rows = data.assign(rare=data.index == 0, event=(data.index % 8 == 0) * 1)
    family = sm.families.Binomial(sm.families.links.CLogLog())
    res = es.eerm("event ~ a + rare | u", rows, family=family).fit(lam=0)
    assert np.isnan(res.bse["rare[T.True]"])
    assert_allclose(
        res.params[["Intercept", "a"]], smf.glm("event ~ a", rows[1:], family=family).fit().params, 1e-5
    )
