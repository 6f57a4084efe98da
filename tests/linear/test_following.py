"""Following without flattening: the default, keep=, signal_r2= and calibrate=."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import eermstat as es

FORMULA = "y ~ a + b + c | u"
RANKS = "cut(y, c(-99, 0, 2, 99))"
MODELS = {
    "squared": (FORMULA, {}),
    "no constant": ("y ~ 0 + a + b | u", {}),
    "known terms": ("y ~ a + b | u", {"known": "c + factor(many)"}),
    "two users": ("y ~ a + b + c | u | v + g", {}),
    "binomial": ("yes ~ a + b + c | u + v", {"family": "binomial"}),
    "poisson": ("n ~ a + b + offset(c / 5) | u", {"family": "poisson", "weights": "k"}),
    "negbin": ("n ~ a + b | u", {"family": "negbin"}),
    "multinomial": (f"{RANKS} ~ a + b + c | u", {"family": "multinomial"}),
    "ordinal": (f"{RANKS} ~ a + b + c | u", {"family": "ordinal"}),
    "cox": ("Surv(exp(-y), k > 1) ~ a + b + c | u", {}),
    "huber": ("y ~ a + b | u", {"loss": "huber"}),
    "quantile": ("y ~ a + b | u", {"loss": "quantile", "quantile": 0.3}),
    "hinge": ("yes ~ a + b | u", {"loss": "hinge"}),
}


def words(res):
    return " ".join(str(res.summary()).split())


def log_surprise(res):
    return np.log(1 - np.mean(res.signal_r2)) / 2


@pytest.mark.parametrize("name", MODELS)
def test_keep_spends_its_share_on_following_alone(data, name):
    formula, options = MODELS[name]
    model = es.eerm(formula, data, **options)
    res, flattened = model.fit(keep=0.9), model.fit(keep=0.9, calibrate=False)
    assert_allclose([res.kept, flattened.kept, res.calibration_slope], [0.9, 0.9, 1], 1e-6)
    assert log_surprise(res) < log_surprise(flattened) and flattened.calibration_slope > 1.05
    assert_allclose(model.fit(signal_r2=np.mean(res.signal_r2)).params, res.params, 1e-5, 1e-7)
    assert_allclose(model.fit(lam=res.lam, calibrate=True).params, res.params, 1e-5, 1e-7)


@pytest.mark.parametrize("name", MODELS)
def test_the_default_is_the_best_point_of_the_path_at_its_price(make_data, name):
    formula, options = MODELS[name]
    model = es.eerm(formula, make_data(noise=3), **options)
    erm, res = model.fit(lam=0), model.fit()
    gain = erm.risk / (1 - erm.rsquared) - erm.risk
    price = min(erm.risk, gain)

    def objective(fit):
        return log_surprise(fit) + fit.risk / price

    assert erm.risk <= res.risk <= erm.risk + 0.05 * price * (1 + 1e-7)
    others = [model.fit(keep=1 - share * price / gain) for share in (0.002, 0.015, 0.05)]
    assert objective(res) <= min(map(objective, [erm, *others])) + 1e-7
    assert_allclose(res.calibration_slope, 1, 1e-6)


@pytest.mark.parametrize(("response", "family"), [("y", None), ("yes", "binomial")])
def test_the_default_spends_next_to_nothing_on_noise(make_data, response, family):
    data, rng = make_data(300), np.random.default_rng(1)
    models = (
        es.eerm(f"{response} ~ a + b + c + g | z", data.assign(z=rng.normal(size=300)), family=family)
        for _ in range(15)
    )
    assert min(model.fit(solver="exact").kept for model in models) > 0.999


@pytest.mark.parametrize("formula", ["y ~ a + b | 1", "y ~ a | u", "y ~ a + b | a + b"])
@pytest.mark.parametrize("form", [{}, {"keep": 0.5}, {"keep": 0.5, "l1": 0.01}], ids=str)
def test_where_nothing_could_follow_better_the_fit_is_plain_erm(data, formula, form):
    model = es.eerm(formula, data)
    res = model.fit(**form)
    assert res.lam == 0
    assert_allclose(res.params, model.fit(lam=0, l1=form.get("l1", 0)).params)


def test_the_calibration_slope_is_that_of_a_regression_on_the_predictions(data):
    model = es.eerm("I(1 * yes) ~ a + b + c | u", data, family="binomial")
    for res in model.fit(lam=1), model.fit():
        linear = sm.add_constant(res.predict(which="linear").to_numpy())
        want = sm.GLM(1 * data["yes"], linear, sm.families.Binomial()).fit(tol=1e-14)
        assert_allclose(res.calibration_slope, want.params.iloc[1], 1e-6)
        assert_allclose(res.leverage.sum(), res.df_effective)
        assert words(pickle.loads(pickle.dumps(res))) == words(res)


TERMS = {
    "lasso": ({"l1": 0.3}, lambda w: 0.3 * cp.norm1(w), lambda w: []),
    "ridge and bounds": (
        {"l2": 0.2, "bounds": {"a": (None, 0.7)}},
        lambda w: 0.2 * cp.sum_squares(w),
        lambda w: [w[0] <= 0.7],
    ),
    "own": ({"constraints": lambda w: [w["b"] + w["c"] >= 0]}, lambda w: 0, lambda w: [w[1] + w[2] >= 0]),
}
LOSSES = {
    "squared": (lambda y, eta: cp.square(y - eta), "y", {}),
    "absolute": (lambda y, eta: cp.abs(y - eta), "y", {"loss": "absolute"}),
    "binomial": (lambda y, eta: 2 * (cp.logistic(eta) - cp.multiply(y, eta)), "yes", {"family": "binomial"}),
}


@pytest.mark.parametrize(
    ("loss", "terms"),
    [*(("squared", each) for each in TERMS), ("absolute", "lasso"), ("binomial", "ridge and bounds")],
)
def test_penalties_and_constraints_give_the_optimum_of_the_textbook_cone_program(data, loss, terms):
    (rows, response, options), (given, penalty, constraints) = LOSSES[loss], TERMS[terms]
    model = es.eerm(f"{response} ~ a + b + c | u", data, **options)
    target = 0.97 * model.signal_ceiling
    res = model.fit(signal_r2=target, **given)
    x = (data[["a", "b", "c"]] - data[["a", "b", "c"]].mean()).to_numpy()
    guess = (data["u"] - data["u"].mean()).to_numpy()
    w, level = cp.Variable(3), cp.Variable()
    follows = guess @ x @ w / np.linalg.norm(guess) >= np.sqrt(target) * cp.norm(x @ w)
    cost = cp.mean(rows(1.0 * data[response].to_numpy(), level + x @ w)) + penalty(w)
    want = cp.Problem(cp.Minimize(cost), [follows, *constraints(w)]).solve(cp.CLARABEL)
    assert res.lam > 0
    assert_allclose([res.risk + res.record.point.penalty, res.signal_r2], [want, target], 1e-6)
    assert_allclose(res.params[1:], w.value, atol=1e-3)


def test_a_lassos_zeros_are_exact_and_need_no_cvxpy(data):
    res = es.eerm("y ~ a + b + c + k | u", data).fit(l1=0.5, solver="exact")
    assert res.params["k"] == 0 and res.following > 0.01


def test_a_target_out_of_reach_gets_the_highest_that_is_not(data):
    model = es.eerm(FORMULA, data)
    for options in {}, {"bounds": {"a": (None, 0)}}:
        with pytest.raises(es.InfeasibleError, match="highest") as error:
            model.fit(signal_r2=model.signal_ceiling + (-0.01 if options else 0.01), **options)
        highest = float(str(error.value).split("have is ")[1].split(". ")[0])
        assert_allclose(model.fit(signal_r2=highest, **options).signal_r2, highest)
    assert model.fit(signal_r2=0.01).lam == 0
    assert "follows the signal more closely" in words(model.fit(keep=0.1))


def test_each_user_has_a_ceiling(data):
    want = [sm.OLS(data[each], sm.add_constant(data[["a", "b"]])).fit().rsquared for each in "uv"]
    ceilings = es.eerm("y ~ a + b | u | v", data).signal_ceiling
    assert list(ceilings.index) == ["u", "v"]
    assert_allclose(ceilings, want)


def test_users_may_each_have_their_own_lam(data):
    both, one = es.eerm("y ~ a + b + c | u | v", data), es.eerm(FORMULA, data)
    assert_allclose(both.fit(lam=[2, 0], calibrate=True).params, one.fit(lam=2, calibrate=True).params, 1e-6)


def test_a_signal_that_holds_a_feature_can_be_followed_exactly(data):
    res = es.eerm("y ~ a + b | a", data).fit(signal_r2=1)
    assert_allclose(res.params, [*sm.OLS(data["y"], sm.add_constant(data["a"])).fit().params, 0], atol=1e-10)


CASES = {
    "lam": ("y", {"lam": 1.5, "calibrate": True}, {}),
    "ceiling": ("y", {"keep": 0.1}, {}),
    "keep": ("y", {"keep": 0.99}, {}),
    "the default, at its price": ("I(y + 3 * v - 3 * b + 3 * c)", {}, {}),
    "the default, at its cap": ("I(y + b)", {}, {}),
    "ridge": ("y", {"keep": 0.99, "l2": 0.5}, {}),
    "signal_r2": ("y", {"signal_r2": 0.5}, {}),
    "poisson": ("n", {"keep": 0.99}, {"family": "poisson"}),
    "ordinal": (RANKS, {"keep": 0.95}, {"family": "ordinal"}),
}


@pytest.mark.parametrize("name", CASES)
def test_errors_are_those_of_the_infinitesimal_jackknife(make_data, name):
    (response, form, options), data, step = CASES[name], make_data(30, noise=0.8), 1e-5

    signal = "I(a + v / 5)" if name.endswith("cap") else "u"

    def fit(bump):
        model = es.eerm(
            f"{response} ~ a + b + c | {signal}",
            data.assign(k=data["k"] * (1 + bump)),
            weights="k",
            **options,
        )
        return model.fit(**form, cov_type="HC1", solver="exact")

    res = fit(0)
    assert res.lam > 0 and np.isfinite(res.lam) == (name != "ceiling")
    assert res.kkt.active == (name not in ("ceiling", "the default, at its price"))
    influence = np.array([(fit(step * row).params - res.params) / step for row in np.eye(len(data))])
    assert_allclose(
        res.cov_params().loc[res.params.index, res.params.index],
        influence.T @ influence * res.nobs / res.df_resid,
        2e-3,
        1e-5,
    )


@pytest.mark.parametrize(
    ("signal", "form"),
    [("u", {}), ("k", {}), ("a + v", {}), ("a + v", {"keep": 0.9}), ("u", {"keep": 0.1})],
    ids=str,
)
@pytest.mark.parametrize("size", [1, 4], ids=["rows", "clusters"])
def test_default_errors_are_nearly_those_of_refitting_without_each(make_data, form, signal, size):
    data = make_data(40, noise=2).assign(unit=np.arange(40) // size)
    data.loc[0, ["a", "u", "y"]] = 4, 3, 3  # a row of high leverage

    def fit(rows, **options):
        model = es.eerm(f"y ~ a + b + c | {signal}", rows, groups="unit" if size > 1 else None)
        return model.fit(**form, **options, solver="exact")

    res = fit(data)
    moves = [
        fit(data[data["unit"] != each], cov_type="HC1").params - res.params for each in range(40 // size)
    ]
    assert_allclose(res.bse, np.linalg.norm(moves, axis=0), 0.25)


def test_a_path_and_cv_can_follow_without_flattening(data):
    model = es.eerm("yes ~ a + b + c | u", data, family="binomial")
    path = model.path([0, 1, np.inf], calibrate=True)
    assert_allclose(path.params.iloc[1], model.fit(lam=1, calibrate=True).params)
    assert_allclose(path.table["calibration_slope"], 1, 1e-6)
    assert_allclose(path.table["signal_r2"].iloc[-1], model.signal_ceiling)
    assert_allclose(model.path([1]).table["calibration_slope"], model.fit(lam=1).calibration_slope)
    folds, trained = [(np.arange(150), np.arange(150, 200))], model.update(". ~ .", data[:150])
    for form in {"lam": 1, "calibrate": True}, {"keep": 0.9}:
        assert_allclose(
            model.cv(folds, **form).table["risk"], trained.fit(**form).evaluate(data[150:])["risk"]
        )


def test_a_path_stops_at_the_values_of_any_form(data):
    model = es.eerm(FORMULA, data)
    assert_allclose(model.path(keep=[1, 0.9, 0.8]).table["kept"], [1, 0.9, 0.8])
    for form in {"keep": 0.9}, {"keep": 0.9, "calibrate": False}, {"signal_r2": 0.45}, {"risk_budget": 0.1}:
        assert_allclose(model.path(**form).params.iloc[0], model.fit(**form).params)
    with pytest.raises(es.EERMError, match="no argument cov_type"):
        model.path(cov_type="HC1")


@pytest.mark.parametrize("form", [{}, {"signal_r2": 0.31}, {"keep": 0.9, "l1": 0.1}], ids=str)
@pytest.mark.parametrize("signal", ["u", "u + v", "u | v"])
def test_the_program_is_a_cone_program_whose_optimum_is_the_fit(data, form, signal):
    model = es.eerm(f"y ~ a + b + c | {signal}", data)
    program, want = model.program(**form), model.fit(**form)
    program.problem.solve(cp.CLARABEL)
    assert_allclose(program.w.value, want.params, atol=1e-3)
    assert_allclose(program.solve().bse, want.bse)


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        (FORMULA, {"eta": 0, "calibrate": True}, "rules out the flattening"),
        (FORMULA, {"calibrate": "False"}, "True or False"),
        (FORMULA, {"signal_r2": 90}, "from 0 to 1"),
        (FORMULA, {"signal_r2": 0.5, "keep": 0.9}, "not several"),
        (MODELS["cox"][0], {"risk_budget": 0.05}, "keep=0.95"),
    ],
)
def test_what_cannot_be_asked_is_named(data, formula, options, cause):
    with pytest.raises(es.EERMError, match=cause):
        es.eerm(formula, data).fit(**options)


def test_completely_separated_classes_are_fitted_by_flattening():
    data = pd.DataFrame({"x": np.arange(20.0), "u": np.arange(20) % 3})
    model = es.eerm("I(x > 9) ~ x | u", data, family="binomial")
    res = model.fit()
    assert res.calibration_slope == np.inf and "calibrated" not in words(res)
    assert_allclose(res.params, model.fit(calibrate=False).params)
    with pytest.raises(es.DataError, match="no finite scale"):
        model.fit(calibrate=True)


def test_a_level_of_one_class_cannot_buy_signal_r2(data):
    data["rare"] = data["yes"] & (data["u"] > 2.5)
    res, rest = (
        es.eerm("yes ~ a + b + rare | u", data, family="binomial").fit(signal_r2=0.35),
        data[~data["rare"]],
    )
    want = es.eerm("yes ~ a + b | u", rest, family="binomial").fit(signal_r2=0.35)
    assert res.lam > 0 and np.isnan(res.bse["rare[T.True]"])
    assert_allclose(res.params[["a", "b"]], want.params[["a", "b"]], 1e-6)
    assert_allclose(np.corrcoef(res.predict(rest, which="linear"), rest["u"])[0, 1] ** 2, 0.35)


def test_where_bolder_predictions_cost_nothing_only_flattening_gives_a_fit(data):
    """Hinge loss is 0 for a level of one class at any large weight, and the signal holds that level."""
    data["rare"] = data["yes"] & (data["u"] > 2.5)
    model = es.eerm("yes ~ a + b + rare | u + rare", data, loss="hinge")
    res = model.fit()
    assert not res.record.setup.calibrated
    assert_allclose(res.cond_var, model.fit(calibrate=False).cond_var)
    with pytest.raises(es.DataError, match="no finite weights are best"):
        model.fit(lam=1, calibrate=True)


def test_the_error_on_new_rows_stays_true_where_the_fit_chases_noise():
    rng = np.random.default_rng(0)
    tables = []
    for rows in 500, 3000:
        a, b = rng.normal(size=(2, rows))
        g = rng.choice([f"d{each}" for each in range(24)], rows)
        tables.append(pd.DataFrame({"a": a, "b": b, "g": g, "y": a + b + rng.normal(size=rows)}))
    model = es.eerm("y ~ a + b | g", tables[0])
    for lam in 10, 220, np.inf:
        res = model.fit(lam=lam, calibrate=True)
        assert_allclose(res.entropy_bounds.corrected, res.evaluate(tables[1])["entropy"], atol=0.25)
