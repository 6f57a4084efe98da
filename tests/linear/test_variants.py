"""Families, losses, penalties, constraints and several users."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge

import eermstat as es
from eermstat.core.objective.risks import Objective

book = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("textbook.py"))))
X = ["a", "b", "c"]
FORMULA = "y ~ a + b + c | u"


@pytest.mark.parametrize("seed", range(32))
def test_variants_reach_the_textbook_optimum_at_any_scale_and_with_either_solver(seed):
    case = book.draw(seed)
    scales = 10.0 ** np.random.default_rng(seed).integers(-6, 7, 4)
    want = book.textbook(case)
    for res in (book.ours(case, solver="SCS"), book.ours(case, scales)):
        assert res.kkt.worst < 1e-8
        assert_allclose(book.objective(case, res), want, 1e-6)


links = sm.families.links


@pytest.mark.filterwarnings(
    "ignore:The .* link function does not respect", "ignore::RuntimeWarning:statsmodels"
)
@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("I(1 * yes)", sm.families.Binomial()),
        ("I(1 * yes)", sm.families.Binomial(links.Probit())),
        ("I(1 * yes)", sm.families.Binomial(links.CLogLog())),
        ("I(1 * yes)", sm.families.Binomial(links.LogLog())),
        ("n", sm.families.Poisson()),
        ("I(n + 9)", sm.families.Poisson(links.Sqrt())),
        ("I(n + 9)", sm.families.Poisson(links.Identity())),
        ("n", sm.families.NegativeBinomial(alpha=0.5)),
        ("n", sm.families.Tweedie(var_power=1.5)),
        ("I(y + 9)", sm.families.Gamma(links.Log())),
        ("I(y + 9)", sm.families.Gamma()),
        ("I(y + 9)", sm.families.InverseGaussian()),
    ],
)
def test_families_agree_with_statsmodels(data, response, family):
    peer = smf.glm(f"{response} ~ a + b + g", data, family=family, var_weights=data["k"])
    want, model = (
        peer.fit(tol=1e-13),
        es.eerm(f"{response} ~ a + b + g | u", data, family=family, weights="k"),
    )
    res = model.fit(lam=0, cov_type="nonrobust")
    assert_allclose([res.params, res.bse], [want.params, want.bse], 1e-5)
    assert_allclose(res.risk, want.deviance / data["k"].sum())
    assert_allclose(res.rsquared, 1 - want.deviance / want.null_deviance, 1e-6)
    assert_allclose(
        [res.resid_deviance, res.resid_pearson], [want.resid_deviance, want.resid_pearson], atol=1e-5
    )
    frames = (each.get_prediction(data.head()).summary_frame()[["mean", "mean_se"]] for each in (res, want))
    assert_allclose(*frames, 1e-5)
    assert_allclose(family.link(res.predict(data)), res.predict(data, which="linear"))
    scores = peer.score_obs(res.params.to_numpy(), scale=1)
    bread = np.linalg.inv(peer.hessian(res.params.to_numpy(), scale=1, observed=True))
    assert_allclose(
        model.fit(lam=0, cov_type="HC1").cov_params(), bread @ scores.T @ scores @ bread * 200 / 195, 1e-4
    )


@pytest.mark.parametrize("link", [links.Sqrt(), links.Identity()], ids=["sqrt", "identity"])
@pytest.mark.filterwarnings("ignore:The .* link function does not respect")
def test_an_optimum_on_the_edge_of_the_link_is_refused_in_few_passes(link, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 300)
    data = pd.DataFrame({"x": x, "u": rng.normal(size=300), "n": rng.poisson(np.exp(1 + 4 * x)) * (x > 0)})
    passes = []
    model_at = Objective.model_at
    monkeypatch.setattr(Objective, "model_at", lambda *arguments: passes.append(1) or model_at(*arguments))
    with pytest.raises(es.DataError, match="edge of the link's domain"):
        es.eerm("n ~ x | u", data, family=sm.families.Poisson(link)).fit()
    assert 0 < len(passes) < 500


def test_successes_and_failures_count_as_trials(data):
    data = data.assign(miss=data["site"] % 4 + 1)
    res = es.eerm("cbind(n, miss) ~ a + b | u", data, family="binomial").fit(lam=0, cov_type="nonrobust")
    want = smf.glm("n + miss ~ a + b", data, family=sm.families.Binomial()).fit(tol=1e-14)
    assert_allclose([res.params, res.bse, res.pvalues], [want.params, want.bse, want.pvalues], 1e-5)


def test_a_large_glm_ends_where_a_small_one_would(make_data):
    data = make_data(100_000)
    res = es.eerm("yes ~ a + b + many | u", data, family="binomial").fit(lam=0)
    assert_allclose(res.params, smf.logit("I(1 * yes) ~ a + b + many", data).fit(disp=False).params, 1e-8)


def test_l1_and_l2_are_scikit_learns_after_the_change_of_convention(data):
    l1, l2, rows = 0.9, 0.2, len(data)
    model = es.eerm("y ~ a + b + c + k | u", data)
    features = data[[*X, "k"]]
    net = ElasticNet(l1 / 2 + l2, l1_ratio=l1 / (l1 + 2 * l2), tol=1e-14).fit(features, data["y"])
    res = model.fit(lam=0, l1=l1, l2=l2)
    assert_allclose(res.params, [net.intercept_, *net.coef_], 1e-9)
    assert res.params["k"] == 0 and res.bse.isna().all() and "lasso" in str(res.summary())
    ridge = Ridge(rows * l2).fit(features, data["y"])
    assert_allclose(model.fit(lam=0, l2=l2).params, [ridge.intercept_, *ridge.coef_], 1e-9)
    logit = LogisticRegression(C=1 / (rows * l2), solver="newton-cholesky", tol=1e-12).fit(
        data[X], data["yes"]
    )
    res = es.eerm("yes ~ a + b + c | u", data, family="binomial").fit(lam=0, l2=l2)
    assert_allclose(res.params, [*logit.intercept_, *logit.coef_[0]], 1e-8)


def test_a_penalty_of_zero_is_the_plain_fit(data):
    model = es.eerm(FORMULA, data)
    res, want = model.fit(eta=0, l1=0, l2=0, bounds={"a": (None, None)}), model.fit(eta=0)
    assert res.params.equals(want.params) and res.bse.equals(want.bse)
    slack = model.fit(eta=0, bounds={"a": (-9, 9)}, penalty=lambda w: 0 * cp.sum_squares(w.slopes))
    assert_allclose([slack.params, slack.bse], [want.params, want.bse], 1e-9)


@pytest.mark.parametrize("scale", [1e-9, 1e-6, 1e6, 1e9])
def test_penalties_are_in_the_users_units(data, scale):
    """A column's scale makes its penalty vanish, or makes it lose the column."""
    scaled = data.assign(a=data["a"] * scale)
    res = es.eerm(FORMULA, scaled).fit(lam=1, l1=0.1, l2=0.1)

    def rest(w):
        return 0.1 * cp.norm1(w[["b", "c"]]) + 0.1 * cp.sum_squares(w[["b", "c"]])

    want = es.eerm(FORMULA, data).fit(lam=1, penalty=rest, bounds={"a": (0, 0)} if scale < 1 else None)
    assert_allclose(res.params * [1, scale, 1, 1], want.params, 1e-5)


def test_quantile_loss_is_statsmodels_and_has_bootstrap_errors(data):
    res = es.eerm("y ~ a + b | u", data, loss="quantile", quantile=0.25).fit(
        lam=0, n_boot=30, cov_type="bootstrap"
    )
    want = smf.quantreg("y ~ a + b", data).fit(0.25, p_tol=1e-10, max_iter=5000)
    assert_allclose(res.params, want.params, 1e-5)
    assert res.cov_type == "bootstrap"
    assert_allclose(res.bse, want.bse, 0.6)


def test_huber_loss_resists_outliers_in_any_units(data):
    dirty = data.assign(y=data["y"] + 50 * (data.index < 4))
    res, scaled = (
        es.eerm(FORMULA, dirty.assign(y=dirty["y"] * by), loss="huber").fit(lam=0) for by in (1, 1e6)
    )
    assert_allclose(res.params, [1, 1.2, -0.9, 0.5], atol=0.3)
    assert_allclose([scaled.params / 1e6, scaled.bse / 1e6], [res.params, res.bse], 1e-7)


def test_multipliers_are_the_marginal_cost_of_each_constraint(data):
    model, step = es.eerm("y ~ a + b + c | u | v", data), 1e-6

    def fit(first=0.0, second=0.0, third=0.0):
        return model.fit(eta=np.log([0.5 + first, 0.7 + second]) / 2, bounds={"c": (0.5 - third, 5)})

    res = fit()
    table = pd.DataFrame(res.kkt.constraints).set_index("name")
    assert list(table.index) == ["cond_var | u", "cond_var | v", "c >= 0.5", "c <= 5"]
    savings = [(res.risk - fit(*shift).risk) / step for shift in step * np.eye(3)]
    assert_allclose(table["multiplier"], [*savings, 0], 1e-4, 1e-8)
    assert_allclose([*res.lam, table.at["c <= 5", "slack"]], [*savings[:2], 4.5], 1e-4, 1e-8)
    assert res.params["c"] == 0.5 and "c >= 0.5 is active" in res.no_errors_reason
    assert_allclose(model.fit(lam=res.lam, bounds={"c": (0.5, 5)}).params, res.params, 1e-8)


@pytest.mark.parametrize("solver", [None, "SCS"])
@pytest.mark.parametrize(
    "form", [{"eta": -0.5}, {"risk_budget": 0.2}, {"lam": "e_star"}, {"risk_budget": 99}]
)
def test_the_multiplier_is_the_primals_lam(data, solver, form):
    model = es.eerm(FORMULA, data)
    res = model.fit(**form, l1=0.05, solver=solver)
    assert_allclose(model.fit(lam=res.kkt.multiplier, l1=0.05).params, res.params, 1e-8)


@pytest.mark.parametrize("penalty", [{"l2": 0.5}, {"l1": 0.2}])
def test_more_columns_than_rows_needs_a_penalty(penalty):
    rng = np.random.default_rng(1)
    x = pd.DataFrame(rng.normal(size=(20, 40))).add_prefix("x")
    data = x.assign(y=x["x0"] - x["x1"] + rng.normal(size=20), u=rng.normal(size=20))
    model = es.eerm("y ~ . | u", data)
    peer = Ridge(20 * 0.5) if "l2" in penalty else ElasticNet(0.1, l1_ratio=1, tol=1e-14, max_iter=10**5)
    assert_allclose(model.fit(lam=0, **penalty).params[1:], peer.fit(x, data["y"]).coef_, 1e-7)
    res = model.fit(explainability=1, **penalty)
    assert_allclose(
        [res.explainability, *res.predict(x + 1)], [1, *(res.params.iloc[0] + (x + 1) @ res.params[1:])]
    )
    assert "no standard errors" in " ".join(str(res.summary()).split())
    with pytest.raises(es.DataError, match="20 rows for 41"):
        model.fit()


def test_aliasing_is_judged_under_the_penalty(data):
    model = es.eerm("y ~ a + twin + b | u", data.assign(twin=data["a"]))
    ridge = model.fit(lam=1, l2=0.1)
    assert_allclose(ridge.params["a"], ridge.params["twin"])
    for terms in ({"l1": 0.1}, {"bounds": {"b": (-0.2, None)}}):
        res, want = model.fit(lam=1, **terms), es.eerm("y ~ a + b | u", data).fit(lam=1, **terms)
        assert_allclose(res.params.dropna(), want.params, 1e-8)


def test_atoms_that_need_exponential_cones_are_certified(data):
    res = es.eerm(FORMULA, data).fit(lam=0, penalty=lambda w: cp.exp(w["a"]))
    gradient = -2 * data[X].T @ res.resid / len(data) + [np.exp(res.params["a"]), 0, 0]
    assert_allclose(gradient, 0, atol=1e-4)


def test_a_bound_out_of_reach_reports_the_lowest_entropy(data):
    lowest = np.log(smf.ols("a ~ u", data).fit().ssr / len(data)) / 2
    with pytest.raises(es.InfeasibleError, match=f"lowest entropy given u is {lowest:.4f}"[:-1]):
        es.eerm("y ~ a | u", data).fit(eta=-3, bounds={"a": (1, None)})


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"constraints": lambda w: [w["a"] >= 1, w["a"] <= 0]}, es.InfeasibleError, "constraints"),
        ({"constraints": lambda w: [w["a"] >= 1, w["a"] <= 0], "eta": 0}, es.InfeasibleError, "constraints"),
        ({"bounds": {"a": (1, 0)}}, es.InfeasibleError, "bounds"),
        ({"bounds": {"aa": (0, 1)}}, es.EERMError, "no coefficient 'aa'. The nearest are 'a'"),
        ({"bounds": {"a": 0}}, es.EERMError, "pair"),
        ({"constraints": lambda w: [w["z"] >= 0]}, es.EERMError, "no coefficient 'z'"),
        ({"constraints": lambda w: [cp.square(w["a"]) >= 1]}, es.EERMError, "not convex"),
        ({"constraints": lambda w: [True]}, es.EERMError, "list of cvxpy constraints"),
        ({"penalty": lambda w: -cp.abs(w["a"])}, es.EERMError, "not convex"),
        ({"penalty": lambda w: cp.abs(w.slopes)}, es.EERMError, "one cvxpy expression"),
        ({"constraints": lambda w: [0 <= w["a"] <= 1]}, es.EERMError, "constraints raised"),
        ({"constraints": lambda w: [w["a"] <= np.inf]}, es.EERMError, "infinite"),
        ({"penalty": 3}, es.EERMError, "function"),
    ],
)
def test_bad_terms_are_named(data, options, error, cause):
    with pytest.raises(error, match=cause):
        es.eerm(FORMULA, data).fit(**options)


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("n ~ a | u", {"family": "binomial"}, "between 0 and 1"),
        ("y ~ a | u", {"family": "poisson"}, "zero or more"),
        ("n ~ a | u", {"family": "gamma"}, "above zero"),
        ("n ~ a | u", {"loss": "hinge"}, "0 or 1"),
        ("n ~ a | u", {"family": "cauchy"}, "family must be one of"),
        ("n ~ a | u", {"family": "poisson", "loss": "huber"}, "not both"),
        ("y ~ a | u", {"quantile": 0.3}, "loss='quantile'"),
        ("y ~ a | u", {"loss": "quantile", "quantile": 1}, "between 0 and 1"),
        ("y ~ a | u", {"family": sm.families.Gaussian(links.Log())}, "not convex"),
        ("yes ~ a | u", {"family": sm.families.Binomial(links.Cauchy())}, "not convex"),
        ("I(a > 0) ~ a + b | u", {"family": "binomial"}, "perfect separation: a"),
        ("I(a > 0) ~ a + b | u", {"loss": "hinge"}, "perfect separation: a"),
    ],
)
def test_bad_families_and_responses_are_named(data, formula, options, cause):
    with pytest.raises(es.EERMError, match=cause):
        es.eerm(formula, data, **options).fit(lam=0)


def test_separated_data_has_a_fit_when_a_bound_or_a_penalty_holds_it(data):
    model = es.eerm("I(a > 0) ~ a + b | u", data, family="binomial")
    res = model.fit(eta=1)
    assert_allclose([res.entropy, res.explainability, res.e_star], [1, np.nan, np.nan])
    assert "separated" in str(res.summary()) and model.path(n=5).table["lam"].min() > 0
    assert model.fit(lam=0, l2=1e-6).kkt.ok and model.fit(lam=0, bounds={"a": (None, 30)}).params["a"] == 30
    with pytest.raises(es.DataError, match="separation"):
        model.update(". ~ . | a").fit(lam=1)


def test_program_gives_the_fit_and_variants_of_it(data):
    model = es.eerm(FORMULA, data)
    program, want = model.program(eta=-0.5), model.fit(eta=-0.5)
    assert_allclose(program.problem.solve(), want.risk, 1e-6)
    assert_allclose([*program.w.value, program.cond_var.value], [*want.params, want.cond_var], 1e-3)
    assert_allclose(program.solve().bse, want.bse)
    own = cp.Problem(cp.Minimize(program.risk), [*program.constraints, program.w["a"] <= program.w["c"]])
    res, same = program.solve(own), model.fit(eta=-0.5, constraints=lambda w: [w["a"] <= w["c"]])
    assert_allclose([*res.params, res.lam, res.risk], [*same.params, same.lam, same.risk], 1e-8)
    assert res.kkt.worst < 1e-10 and res.bse.isna().all() and "own" in str(res.summary())
    with pytest.raises(es.EERMError, match="not convex"):
        program.solve(cp.Problem(cp.Maximize(program.risk)))


@pytest.mark.parametrize(
    ("response", "family"), [("yes", "binomial"), ("n", "poisson"), ("exp(y / 2)", "gamma")]
)
def test_a_familys_program_is_its_true_deviance(data, response, family):
    model = es.eerm(f"{response} ~ a + b | u", data, family=family)
    program = model.program(lam=0)
    res = program.solve(cp.Problem(cp.Minimize(program.risk + 0.5 * program.cond_var)))
    assert_allclose(res.params, model.fit(lam=0.5).params, 1e-4)


def test_own_terms_are_fixed_when_the_fit_is_made(data):
    model, size = es.eerm(FORMULA, data), cp.Parameter(nonneg=True, value=0.01)
    options = {"lam": 1, "cov_type": "bootstrap", "n_boot": 4}
    res, want = (
        model.fit(penalty=lambda w: size * cp.sum_squares(w.slopes), **options),
        model.fit(l2=0.01, **options),
    )
    size.value = 100
    size = None
    assert_allclose(
        [*res.bse, res.explainability, res.e_star], [*want.bse, want.explainability, want.e_star], 1e-7
    )


@pytest.mark.parametrize(
    ("model", "terms"),
    [
        ({}, {"l1": 0.1}),
        ({"loss": "huber"}, {"l2": 0.1}),
        ({}, {"constraints": lambda w: [cp.norm1(w.slopes) <= 1]}),
    ],
)
def test_a_budget_is_met_when_the_terms_of_a_penalty_differ_vastly_in_size(make_data, model, terms):
    data = make_data(40)
    model = es.eerm(FORMULA, data.assign(a=data["a"] / 1e6, b=data["b"] * 1e6), **model)
    res, erm = model.fit(risk_budget=0.05, **terms), model.fit(lam=0, **terms)
    assert_allclose(res.risk + res.penalty, 1.05 * (erm.risk + erm.penalty), 1e-7)


@pytest.mark.parametrize("low", [1e4, 1e8])
def test_a_bound_far_from_the_data_is_met(data, low):
    res, want = (
        es.eerm("y ~ a + b | u", data).fit(lam=0, bounds={"b": (low, None)}),
        smf.ols(f"I(y - {low} * b) ~ a", data),
    )
    assert_allclose(res.params, [*want.fit().params, low])


def test_users_with_equivalent_signals_are_one_user(data):
    two, one = (es.eerm(FORMULA + more, data).fit(explainability=1) for more in (" | I((u - 32) / 1.8)", ""))
    assert_allclose([*two.params, *two.bse, two.lam.sum()], [*one.params, *one.bse, one.lam], 1e-7)


def test_a_perfect_fit_leaves_no_budget_under_any_loss(data):
    res = es.eerm("I(3 * a + b) ~ a + b | u", data, loss="huber").fit()
    assert_allclose([*res.params, res.lam], [0, 3, 1, 0], atol=1e-9)


def test_an_inverse_link_has_no_mean_below_zero(data):
    res = es.eerm("I(y + 9) ~ a + b | u", data, family=sm.families.Gamma()).fit(lam=0)
    edge = -res.params["Intercept"] / res.params["a"]
    frame = res.get_prediction(pd.DataFrame({"a": [0.99 * edge, 2 * edge], "b": 0})).summary_frame()
    assert 0 < frame.at[0, "mean_ci_lower"] < frame.at[0, "mean"] < frame.at[0, "mean_ci_upper"] == np.inf
    assert np.isnan(frame.at[1, "mean"])


def test_a_barrier_penalty_has_a_fit_but_no_far_end(data):
    model, terms = es.eerm("y ~ a + b | u", data), {"penalty": lambda w: -cp.log(w["a"])}
    res, erm = model.fit(risk_budget=0.05, **terms), model.fit(lam=0, **terms)
    assert_allclose(res.risk + res.penalty, 1.05 * (erm.risk + erm.penalty), 1e-6)
    assert np.isnan(res.e_star) and "holds" in str(res.summary())


@pytest.mark.parametrize("eta", [5, -1])
def test_an_own_program_is_not_mistaken_for_a_point_of_the_plain_path(data, eta):
    model = es.eerm(FORMULA, data)
    program = model.program(eta=eta)
    res = program.solve(
        cp.Problem(cp.Minimize(program.risk + cp.norm1(program.w.slopes)), program.constraints)
    )
    assert_allclose(res.explainability, model.fit(lam=0).entropy - model.fit(eta=eta, l1=1).entropy)
    text = " ".join(str(res.summary()).split())
    assert "nothing was traded" not in text and "Gaussian risk curve" not in text
