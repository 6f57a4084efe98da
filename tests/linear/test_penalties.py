"""The lasso, ridge and bounds without cvxpy: on wide data, and along paths over the size of the penalty."""

import pickle
import re
import tracemalloc

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet, LassoCV, LogisticRegression, Ridge
from sklearn.model_selection import KFold

import eermstat as es
from eermstat.core.solve.separable import sweep
from eermstat.core.solve.separable.active_set import NetProgram


def planted(rows, columns, seed=0):
    """Correlated features of which three matter, with responses y and yes, and the signal u."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1)) + 3).add_prefix("x")
    mean = x["x0"] - x["x1"] + 0.5 * (x["x2"] - 3)
    noise = rng.normal(size=(2, rows))
    return x, x.assign(y=mean + noise[0], yes=mean + rng.logistic(size=rows) > 0, u=mean + noise[1])


def formula(x, response="y", signal="u"):
    return f"{response} ~ {' + '.join(x)} | {signal}"


def stacked(x, data, lam):
    """The centred rows whose plain least squares is EERM at lam."""
    x, y, u = (np.array(each - each.mean()) for each in (x, data["y"], data[["u"]]))
    return np.vstack([x, np.sqrt(lam) * (x - u @ np.linalg.lstsq(u, x)[0])]), np.append(y, 0 * y)


@pytest.mark.parametrize(("l1", "l2"), [(0.2, 0), (0.01, 0), (0, 0.5), (0.01, 0.5)])
@pytest.mark.parametrize("columns", [10, 39, 40, 150])
def test_a_fit_is_scikit_learns_on_the_stacked_rows_and_predicts_new_rows(columns, l1, l2):
    (x, data), (new, _) = planted(40, columns), planted(5, columns, 1)
    res = es.eerm(formula(x), data).fit(lam=2, l1=l1, l2=l2)
    peer = (
        ElasticNet(l1 / 4 + l2 / 2, l1_ratio=l1 / (l1 + 2 * l2), tol=1e-14, max_iter=10**6)
        if l1
        else Ridge(40 * l2)
    )
    want = peer.set_params(fit_intercept=False).fit(*stacked(x, data, 2)).coef_
    assert res.kkt.solver == ("active set" if l1 else "exact")
    assert_allclose(res.params[1:], want, atol=1e-8)
    assert list(res.params[1:] == 0) == list(want == 0)
    assert_allclose(
        pickle.loads(pickle.dumps(res)).predict(new), data["y"].mean() + (new - x.mean()) @ want, 1e-6
    )


@pytest.mark.parametrize("form", [{}, {"eta": -2}, {"lam": np.inf}], ids=str)
@pytest.mark.parametrize("terms", [{"l1": 0.05}, {"l2": 0.3, "bounds": {"x1": (-0.05, 1)}}], ids=str)
@pytest.mark.parametrize(("columns", "family"), [(8, "gaussian"), (45, "gaussian"), (45, "binomial")])
def test_a_named_solver_gives_the_same_fit(columns, family, terms, form):
    x, data = planted(30, columns)
    model = es.eerm(formula(x, "yes", "I(x0 - x1)"), data, family=family)
    ours, named = (model.fit(**terms, **form, solver=solver) for solver in ("exact", "CLARABEL"))
    assert (ours.kkt.solver, named.kkt.solver) == ("active set", "CLARABEL")
    assert_allclose([*ours.params, 1 / ours.lam], [*named.params, 1 / named.lam], atol=1e-6)


def test_the_multipliers_of_bounds_are_cvxpys(data):
    model = es.eerm("y ~ a + b + c | u", data)
    terms = {
        "lam": 1,
        "l1": 0.1,
        "bounds": {"a": (0.1, 0.1), "b": (-0.1, 2), "c": (None, 0.05), "Intercept": (2, 3)},
    }
    ours, named = (
        pd.DataFrame(model.fit(**terms, solver=each).kkt.constraints) for each in (None, "CLARABEL")
    )
    pd.testing.assert_frame_equal(ours, named, atol=1e-8)


@pytest.mark.parametrize("terms", [{"l1": 0.2}, {"l2": 1.0}], ids=str)
def test_a_wide_fit_forms_no_square_matrix(terms):
    x, data = planted(20, 2000)
    model = es.eerm(formula(x), data)
    es.eerm("y ~ x0 | u", data).fit(**terms).summary()  # so that imports are not counted
    tracemalloc.start()
    res = model.fit(**terms)
    size, lines = len(pickle.dumps(res)), str(res.summary()).splitlines()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(peak, 10 * size) < 8 * 2000**2 / 2
    assert len(lines) < 100 or "l2" in terms


def test_the_degrees_of_freedom_are_the_traces_of_the_hat_matrices():
    x, data = planted(30, 60)
    model, (rows, _) = es.eerm(formula(x), data), stacked(x, data, 1.5)
    for terms in ({"l1": 0.1, "l2": 0}, {"l1": 0, "l2": 0.4}):
        res = model.fit(lam=1.5, **terms)
        left = rows[:, res.params[1:] != 0]
        hessian = left.T @ left + 30 * terms["l2"] * np.eye(left.shape[1])
        assert_allclose(res.df_effective, 1 + np.trace(np.linalg.solve(hessian, left[:30].T @ left[:30])))


def test_a_lassos_summary_lists_what_is_left_and_counts_the_zeros():
    x, data = planted(200, 30)
    res = es.eerm(formula(x), data).fit(lam=0, l1=0.4)
    text, left = str(res.summary()), res.params[1:][res.params[1:] != 0]
    assert {line.split()[0] for line in text.splitlines() if re.match(r"x\d+ +-?\d", line)} == set(left.index)
    assert f"{30 - len(left)} of 30 slopes" in " ".join(text.split())
    assert_allclose(res.df_effective, 1 + len(left))


@pytest.mark.parametrize("solver", [None, "SCS"])
@pytest.mark.parametrize("options", [{}, {"loss": "absolute"}, {"loss": "huber"}], ids=str)
@pytest.mark.parametrize("form", [{"explainability": 1}, {}, {"lam": "e_star"}], ids=str)
def test_a_lasso_that_leaves_no_slope_has_nothing_to_trade(data, options, form, solver):
    res = es.eerm("y ~ a + b | u", data[1:], **options).fit(**form, l1=10, solver=solver)
    assert (res.lam, res.explainability, res.cond_var, *res.params[1:]) == (0, 0, 0, 0, 0)
    assert "nothing was traded" in " ".join(str(res.summary()).split())


def test_a_wrong_answer_from_the_active_set_fails_the_certificate(data, monkeypatch):
    honest = NetProgram.minimise
    monkeypatch.setattr(NetProgram, "minimise", lambda self, x: (1.0001 * honest(self, x)[0], 1))
    monkeypatch.setattr(sweep, "lasso_guesses", lambda program, sizes: np.ones((len(sizes), 3)))
    model = es.eerm("y ~ a + b | u", data)
    for work in (lambda: model.fit(lam=1, l1=0.1), lambda: model.path(lam=1, l1=[0.1, 0.2])):
        with pytest.raises(es.SolverError, match="stationarity"):
            work()


MODELS = {
    "squared": (12, "y", {}, {}),
    "wide": (70, "y", {}, {}),
    "with bounds": (12, "y", {}, {"bounds": {"x1": (-0.2, 0.1)}}),
    "binomial": (12, "yes", {"family": "binomial"}, {}),
    "wide binomial": (70, "yes", {"family": "binomial"}, {}),
    "absolute": (5, "y", {"loss": "absolute"}, {}),
    "calibrated": (5, "y", {}, {"calibrate": True}),
}


@pytest.mark.parametrize("name", ["l1", "l2"])
@pytest.mark.parametrize("kind", MODELS)
def test_each_point_of_a_path_over_a_penalty_is_the_fit(kind, name):
    columns, response, options, terms = MODELS[kind]
    (x, data), (_, new) = planted(51, columns), planted(20, columns, 1)
    model = es.eerm(formula(x, response, "u + x0"), data, **options)
    path = model.path(lam=[0.7, np.inf], **{name: [0.02, 0.3, 0.1]}, **terms)
    held_out = path.evaluate(new)
    for at, row in path.table.iloc[[0, 2, 4]].iterrows():
        res = model.fit(lam=row["lam"], **{name: row[name]}, **terms)
        assert_allclose(path.params.loc[at], res.params, atol=1e-6)
        assert_allclose(held_out.loc[at, "risk"], res.evaluate(new)["risk"], 1e-5)
        figures = row.drop([name, "nonzero"])
        assert_allclose(figures, [getattr(res, figure) for figure in figures.index], 1e-5, 1e-7)


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("yes", "binomial")])
def test_an_automatic_grid_starts_where_the_first_slope_enters(response, family):
    x, data = planted(300, 10)
    model = es.eerm(formula(x, response), data, family=family)
    table = model.path(lam=1, l1="auto").table
    assert (
        len(table) == 100 and table["nonzero"][0] == 0 < table["nonzero"][1] and table["nonzero"].iloc[-1] > 8
    )
    assert_allclose(table["l1"][0], 2 * np.abs((x - x.mean()).T @ data[response]).max() / 300, 1e-6)
    ridge, plain = model.path(lam=0, l2="auto").params.iloc[[0, -1], 1:], model.fit(lam=0).params[1:]
    assert_allclose(np.linalg.norm(ridge, axis=1) / np.linalg.norm(plain), [0, 1], atol=0.02)


def test_a_logistic_lasso_path_is_scikit_learns():
    x, data = planted(300, 6)
    path = es.eerm(formula(x, "yes"), data, family="binomial").path(lam=0, l1="auto")
    peer = LogisticRegression(C=2 / (300 * path.table["l1"][30]), solver="saga", tol=1e-10, max_iter=10**4)
    peer.set_params(l1_ratio=1, **{"penalty": "elasticnet"} if peer.penalty == "l2" else {})
    assert_allclose(path.params.iloc[30, 1:], peer.fit(x - x.mean(), data["yes"]).coef_[0], atol=1e-6)


@pytest.mark.parametrize("columns", [15, 80])
def test_cross_validation_over_l1_is_lassocv(columns):
    x, data = planted(60, columns)
    sizes, folds = np.geomspace(2, 0.02, 12), KFold(4)
    cv = es.eerm(formula(x), data).cv(folds, lam=0, l1=sizes)
    peer = LassoCV(alphas=sizes / 2, cv=folds, tol=1e-13, max_iter=10**6).fit(x, data["y"])
    assert_allclose(cv.fold_risks, peer.mse_path_, 1e-6)
    assert_allclose(cv.l1_min, 2 * peer.alpha_)
    assert cv.l1_1se >= cv.l1_min and cv.l2_min is None and "l1_min" in repr(cv)


@pytest.mark.parametrize("columns", [6, 50])
def test_a_grid_is_each_size_at_each_lam_and_picks_the_best_pair(columns):
    x, data = planted(40, columns)
    model = es.eerm(formula(x), data)
    cv = model.cv(4, l2=[3, 0.3, 0.03], lam=[0, 0.1, 5])
    one = model.cv(4, l2=0.3, lam=[0, 0.1, 5]).table
    assert_allclose(cv.table.query("l2 == 0.3")[one.columns], one)
    assert tuple(cv.table.loc[cv.table["risk"].idxmin(), ["l2", "lam"]]) == (cv.l2_min, cv.lam_min)


def test_plots_run_along_the_penalty(data):
    model = es.eerm("y ~ a + b + c | u", data)
    cv, path = model.cv(3, l1="auto", n=3), model.path(l2="auto", n=3)
    axes = [cv.plot(), cv.plot("lam"), path.plot(), path.plot("e_star", lam=path.table["lam"][30])]
    assert [ax.get_xlabel() for ax in axes] == ["l1", "penalty λ", "l2", "l2"]
    assert "l1_min" in str(axes[0].get_legend().texts)


def test_each_fold_meets_a_bound_on_its_own_rows(data):
    train, test = np.arange(150), np.arange(150, 200)
    cv = es.eerm("y ~ a + b | u", data).cv([(train, test)], eta=[-1, -0.5])
    want = [
        es.eerm("y ~ a + b | u", data[:150]).fit(eta=eta).evaluate(data[150:])["risk"] for eta in (-1, -0.5)
    ]
    assert_allclose(cv.table["risk"], want)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"l1": "automatic"}, "'auto'"),
        ({"l1": [0.1, -1]}, "l1"),
        ({"l1": []}, "l1"),
        ({"l2": [1, np.inf]}, "finite"),
        ({"l1": "auto", "l2": [1, 2]}, "one number"),
        ({"l1": "auto", "eta": [0]}, "not of eta"),
        ({"l2": [0, 1]}, "no one fit"),
        ({"l1": "auto", "n": 1000}, "limit"),
    ],
)
def test_bad_grids_are_named(data, options, cause):
    with pytest.raises(es.EERMError, match=cause):
        es.eerm("y ~ a + I(2 * a) | u", data).path(**options)


def test_a_parameter_inside_an_atom_is_fixed_when_the_fit_is_made(data):
    model, knee = es.eerm("y ~ a + b | u", data), cp.Parameter(nonneg=True, value=0.1)
    res, want = (model.fit(lam=1, penalty=lambda w, m=m: cp.sum(cp.huber(w.slopes, m))) for m in (knee, 0.1))
    knee.value = 50
    assert_allclose([res.explainability, res.kept], [want.explainability, want.kept])


def test_a_penalty_with_a_variable_of_its_own_is_the_function_that_it_stands_for(data):
    pytest.importorskip("cvxpy", "1.7", reason="it cannot compile quad_over_lin of two variables")

    def penalty(w):
        scale = cp.Variable(nonneg=True)
        return cp.quad_over_lin(w["a"], scale) + scale / 100

    model = es.eerm("y ~ a + b | u", data)
    res, want = model.fit(penalty=penalty), model.fit(penalty=lambda w: 0.2 * cp.abs(w["a"]))
    assert_allclose([*res.params, res.e_star], [*want.params, want.e_star], 1e-5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"constraints": lambda w: [w["a"] == cp.Variable(integer=True)]}, "integer or boolean variable"),
        ({"penalty": lambda w: cp.norm(w.slopes), "solver": "OSQP"}, "OSQP cannot .* second-order"),
        ({"penalty": lambda w: cp.perspective(cp.square(w["a"]), cp.Variable(nonneg=True))}, "quad_over_lin"),
        ({"eta": -1, "solver": "OSQP"}, "OSQP cannot .* second-order"),
    ],
)
def test_what_a_solver_cannot_do_is_named(data, options, cause):
    with pytest.raises(es.EERMError, match=cause):
        es.eerm("y ~ a + b | u", data).fit(**options)
