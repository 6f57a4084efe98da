"""Calibrated fits: the path's point, rescaled to the least risk."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import eermstat as es

FORMULA = "y ~ a + b + c | u"
MODELS = {
    "squared": (FORMULA, {}, sm.families.Gaussian()),
    "binomial": ("I(1 * yes) ~ a + b + c | u", {"family": "binomial"}, sm.families.Binomial()),
    "poisson": ("n ~ a + b + g | u", {"family": "poisson"}, sm.families.Poisson()),
    "gamma": ("exp(y / 2) ~ a + b | u", {"family": "gamma"}, sm.families.Gamma(sm.families.links.Log())),
}


def words(res):
    return " ".join(str(res.summary()).split())


def regression_on_predictions(res, family):
    linear = sm.add_constant(res.predict(which="linear").to_numpy())
    return sm.GLM((res.resid + res.fittedvalues).round(12), linear, family).fit(tol=1e-14)


@pytest.mark.parametrize("name", MODELS)
def test_calibration_refits_the_scale_and_the_intercept(data, name):
    formula, options, family = MODELS[name]
    model = es.eerm(formula, data, **options)
    plain, res = model.fit(lam=1), model.fit(lam=1, calibrate=True)
    want = regression_on_predictions(plain, family)
    assert_allclose(plain.calibration_slope, want.params.iloc[1], 1e-6)
    assert_allclose(res.fittedvalues, want.fittedvalues, 1e-6)
    assert_allclose([res.calibration_slope, res.following], [1, plain.following])
    assert_allclose(res.leverage.sum(), res.df_effective)
    assert words(pickle.loads(pickle.dumps(res))) == words(res)


@pytest.mark.parametrize("name", [*MODELS, "huber", "quantile"])
def test_a_budget_counts_after_rescaling_and_buys_more_following(data, name):
    formula, options, _ = MODELS.get(name, (FORMULA, {"loss": name}, None))
    model = es.eerm(formula, data, **options)
    plain, res = model.fit(keep=0.9), model.fit(keep=0.9, calibrate=True, n_boot=2)
    assert_allclose([res.kept, res.risk, res.calibration_slope], [0.9, plain.risk, 1], 1e-6)
    assert res.following > plain.following and res.kkt.active
    assert "calibrated" in words(res) and "At the margin" not in words(res)


@pytest.mark.parametrize("target", [0.4, 0.47])
def test_signal_r2_is_the_optimum_that_a_general_solver_finds_from_many_starts(data, target):
    x, y = (data[["a", "b", "c"]] - data[["a", "b", "c"]].mean()).to_numpy(), data["y"] - data["y"].mean()
    follows = {"type": "ineq", "fun": lambda w: np.corrcoef(x @ w, data["u"])[0, 1] ** 2 - target}
    starts = np.random.default_rng(0).normal(size=(8, 3))
    found = [minimize(lambda w: np.mean((y - x @ w) ** 2), w, constraints=follows, tol=1e-13) for w in starts]
    want = min((each for each in found if each.success), key=lambda each: each.fun)
    res = es.eerm(FORMULA, data).fit(signal_r2=target)
    assert res.lam > 0
    assert_allclose([res.risk, res.signal_r2, *res.params[1:]], [want.fun, target, *want.x], 1e-5)


def test_a_target_out_of_reach_gets_the_highest_that_is_not(data):
    model = es.eerm(FORMULA, data)
    with pytest.raises(es.InfeasibleError, match="highest") as error:
        model.fit(signal_r2=0.99)
    highest = float(str(error.value).split("reaches is ")[1].split(". ")[0])
    far = model.fit(lam=np.inf, calibrate=True)
    assert model.fit(signal_r2=highest).signal_r2 <= far.signal_r2 < highest + 1e-4
    assert model.fit(signal_r2=0.01).lam == 0 and "follows the signal more closely" in words(far)
    x = data[["a", "b", "c"]] - data[["a", "b", "c"]].mean()
    left = sm.OLS(x, sm.add_constant(data["u"])).fit().resid.to_numpy()
    direction = np.linalg.solve(left.T @ left, x.T @ data["y"])
    assert_allclose(far.params[1:] / far.params["a"], direction / direction[0], 1e-7)


def test_a_signal_that_holds_a_feature_can_be_followed_exactly(data):
    res = es.eerm("y ~ a + b | a", data).fit(signal_r2=1)
    assert_allclose(res.params, [*sm.OLS(data["y"], sm.add_constant(data["a"])).fit().params, 0], atol=1e-10)


CASES = {
    "lam": ({"lam": 1.5}, {}),
    "far end": ({"lam": np.inf}, {}),
    "keep": ({"keep": 0.99}, {}),
    "ridge": ({"keep": 0.99, "l2": 0.5}, {}),
    "signal_r2": ({"signal_r2": 0.5}, {}),
    "poisson": ({"keep": 0.99}, {"family": "poisson"}),
}


@pytest.mark.parametrize("name", CASES)
def test_errors_are_those_of_the_infinitesimal_jackknife(make_data, name):
    (form, options), data, step = CASES[name], make_data(30, noise=0.5), 1e-5

    def fit(bump):
        formula = f"{'n' if options else 'y'} ~ a + b + c | u"
        model = es.eerm(formula, data.assign(k=data["k"] * (1 + bump)), weights="k", **options)
        return model.fit(**form, calibrate=True, cov_type="HC1", solver="exact")

    res = fit(0)
    assert res.lam > 0 and np.isfinite(res.lam) == (name != "far end")
    influence = np.array([(fit(step * row).params - res.params) / step for row in np.eye(len(data))])
    assert_allclose(res.cov_params(), influence.T @ influence * res.nobs / res.df_resid, 2e-3, 1e-6)


def test_the_path_and_cv_are_calibrated_at_each_point(data):
    model = es.eerm("yes ~ a + b + c | u", data, family="binomial")
    path = model.path([0, 1, np.inf], calibrate=True)
    assert_allclose(path.params.iloc[1], model.fit(lam=1, calibrate=True).params)
    assert_allclose(path.table["calibration_slope"], 1)
    assert_allclose(model.path([1]).table["calibration_slope"], model.fit(lam=1).calibration_slope)
    train, test = np.arange(150), np.arange(150, 200)
    want = model.update(". ~ .", data[:150]).fit(lam=1, calibrate=True).evaluate(data[150:])["risk"]
    assert_allclose(model.cv([(train, test)], lam=[1], calibrate=True).table["risk"], want)


def test_a_lassos_zeros_and_sign_bounds_survive_and_other_bounds_are_refused(data):
    model = es.eerm("y ~ a + b + c + k | u", data)
    res = model.fit(lam=1, l1=0.5, bounds={"b": (0, None)}, calibrate=True)
    assert (res.params[["b", "k"]] == 0).all()
    assert_allclose(res.calibration_slope, 1)
    with pytest.raises(es.InfeasibleError, match="breaks one of their bounds"):
        model.fit(lam=1, bounds={"a": (None, 0.5)}, calibrate=True)


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        (FORMULA, {"eta": 0, "calibrate": True}, "undoes the flattening"),
        (FORMULA, {"calibrate": "False"}, "True or False"),
        (FORMULA, {"signal_r2": 90}, "from 0 to 1"),
        (FORMULA, {"signal_r2": 0.5, "keep": 0.9}, "not several"),
        (f"{FORMULA} | v", {"signal_r2": 0.5}, "one user"),
    ],
)
def test_what_cannot_be_calibrated_is_named(data, formula, options, cause):
    with pytest.raises(es.EERMError, match=cause):
        es.eerm(formula, data).fit(**options)


def test_a_prediction_that_separates_the_classes_has_no_finite_scale():
    data = pd.DataFrame({"x": np.arange(20.0), "u": np.arange(20) % 3})
    model = es.eerm("I(x > 9) ~ x | u", data, family="binomial")
    assert model.fit().calibration_slope == np.inf
    with pytest.raises(es.DataError, match="no finite scale"):
        model.fit(calibrate=True)
