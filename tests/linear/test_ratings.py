"""Signals on some rows, against solutions that are written out on raw rows."""

import pickle

import cvxpy as cp
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import eermstat as es

FORMULA = "y ~ a + b + c | u"


@pytest.fixture
def rated(make_data):
    """u is on 40 rows of 300, and v on 90, of which 20 also have u."""
    data = make_data(300)
    order = np.random.default_rng(1).permutation(300)
    return data.assign(u=data.u.where(order < 40), v=data.v.where((order >= 20) & (order < 110)))


def design(data, columns="abc"):
    return np.column_stack([np.ones(len(data)), data[list(columns)]])


def surprise_root(data, signal, weights):
    """R with |Rw|^2 the conditional variance."""
    has = data[signal].notna().to_numpy()
    root = np.sqrt(weights[has] / weights[has].sum())[:, None]
    x, u = root * design(data[has]), root * design(data[has], signal)
    return x - u @ np.linalg.lstsq(u, x)[0]


def direct(data, lams, weights):
    x, roots = design(data), {name: surprise_root(data, name, weights) for name in lams}
    share = weights / weights.sum()
    hessian = x.T * share @ x + sum(lam * roots[name].T @ roots[name] for name, lam in lams.items())
    return np.linalg.solve(hessian, x.T * share @ data.y)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("lams", [{"u": 2.0}, {"u": 2.0, "v": 0.5}])
def test_the_fit_is_the_direct_solution(rated, lams, weighted):
    weights = rated.k.to_numpy() if weighted else np.ones(len(rated))
    model = es.eerm(f"y ~ a + b + c | {' | '.join(lams)}", rated, weights="k" if weighted else None)
    res = model.fit(lam=list(lams.values()))
    w = direct(rated, lams, weights)
    assert_allclose(res.params, w, rtol=1e-10)
    assert_allclose(res.cond_var, [np.sum((surprise_root(rated, name, weights) @ w) ** 2) for name in lams])
    assert res.nobs == 300 and np.atleast_1d(res.n_rated).tolist() == [40, 90][: len(lams)]
    assert_allclose(res.following + res.flattening, res.explainability)


@pytest.mark.parametrize(
    "form", [{"eta": -0.5}, {"explainability": 0.4}, {"keep": 0.9}, {"lam": "e_star"}, {}]
)
def test_every_form_lies_on_that_path(rated, form):
    res = es.eerm(FORMULA, rated).fit(**form)
    assert 0 < res.lam < np.inf and res.bse.gt(0).all()
    assert_allclose(res.params, direct(rated, {"u": res.lam}, np.ones(300)), rtol=1e-8)


@pytest.mark.parametrize(("response", "family"), [("yes", "binomial"), ("n", "poisson")])
def test_a_family_solves_the_textbook_program(rated, response, family):
    w, y = cp.Variable(4), rated[response].to_numpy(float)
    eta = design(rated) @ w
    loss = (cp.logistic(eta) if family == "binomial" else cp.exp(eta)) - cp.multiply(y, eta)
    bound = cp.norm(surprise_root(rated, "u", np.ones(300)) @ w) <= np.exp(-1.0)
    cp.Problem(cp.Minimize(cp.sum(loss) / 300), [bound]).solve(cp.CLARABEL)
    res = es.eerm(f"{response} ~ a + b + c | u", rated, family=family).fit(eta=-1)
    assert res.kkt.active
    assert_allclose(res.params, w.value, atol=1e-4)


@pytest.mark.parametrize("form", [{"lam": 1.5}, {"explainability": 0.5}, {"keep": 0.8}])
def test_errors_are_the_infinitesimal_jackknife(make_data, form):
    data = make_data(60).assign(u=lambda d: d.u.where(d.index % 3 == 0))

    def moved(row, step):
        weights = 1 + step * (data.index == row)
        return es.eerm(FORMULA, data.assign(k=weights), weights="k").fit(**form, solver="exact").params

    slopes = np.array([(moved(row, 1e-4) - moved(row, -1e-4)) / 2e-4 for row in data.index])
    res = es.eerm(FORMULA, data).fit(**form, cov_type="HC1")
    assert_allclose(res.cov_params() * 56 / 60, slopes.T @ slopes, rtol=1e-5, atol=1e-9)


def test_a_bound_that_few_ratings_measure_gets_few_degrees_of_freedom(rated):
    model = es.eerm(FORMULA, rated)
    for form, df in [({"eta": -0.5}, 8), ({"lam": 1}, 296)]:
        table = model.fit(**form).tidy()
        assert_allclose((table.conf_high - table.estimate) / table.std_error, stats.t.ppf(0.975, df))


def test_a_feature_in_the_signal_stays_free_with_fewer_rated_rows_than_features(make_data):
    data = make_data(200).assign(a=lambda d: 1e6 + d.a, copy=lambda d: (2 * d.a).where(d.index < 5))
    res = es.eerm("y ~ a + b + c + many | copy", data).fit(lam=np.inf)
    assert res.cond_var == 0 and res.params["a"] > 0.5


def test_drop_and_raise_treat_a_gap_in_the_signal_like_any_other(rated):
    dropped = es.eerm(FORMULA, rated, missing="drop").fit(lam=1)
    assert_allclose(dropped.params, es.eerm(FORMULA, rated.dropna(subset="u")).fit(lam=1).params)
    with pytest.raises(es.DataError, match="'u' is missing"):
        es.eerm(FORMULA, rated, missing="raise")
    assert es.eerm("y ~ a + u | u", rated).nobs == 40


def test_too_few_ratings_are_refused(rated):
    with pytest.raises(es.DataError, match="missing in all 300 rows"):
        es.eerm(FORMULA, rated.assign(u=np.nan))
    with pytest.raises(es.DataError, match="2 columns for 2 rated rows"):
        es.eerm(FORMULA, rated.assign(u=rated.a.where(rated.index < 2))).fit()


@pytest.mark.parametrize("signal", ["word", "word:v + many", "bs(u, df=4)"])
def test_any_kind_of_signal_on_partitions_that_have_none_of_it(make_data, signal):
    data = make_data(300)
    data = data.assign(word=data.many.where(data.index >= 150), u=data.u.where(data.index >= 150))
    formula = f"y ~ a + b + c | {signal}"
    whole = es.eerm(formula, data).fit(lam=2)
    part = es.eerm(formula, data[150:]).program(lam=2).residuals.to_numpy()
    x = design(data)
    assert_allclose(
        whole.params, np.linalg.solve(x.T @ x / 300 + 2 * part.T @ part / 150, x.T @ data.y / 300)
    )
    lazy = es.eerm(formula, dd.from_pandas(data, npartitions=3)).fit(lam=2)
    assert_allclose(lazy.tidy(), whole.tidy(), rtol=1e-7)


def test_evaluate_takes_each_figure_from_the_rows_that_have_it(rated, make_data):
    res = es.eerm(FORMULA, rated).fit(lam=1)
    new = make_data(100, seed=5).assign(
        u=lambda d: d.u.where(d.index < 30), y=lambda d: d.y.where(d.index >= 10)
    )
    predicted = res.predict(new)
    risk = ((new.y - predicted) ** 2).mean()
    cond_var = ((predicted - design(new, "u") @ res.signal_params) ** 2).mean()
    names = ["nobs", "risk", "n_rated", "cond_var"]
    assert_allclose(res.evaluate(new)[names], [90, risk, 30, cond_var])
    assert_allclose(res.evaluate(new.drop(columns="y"))[names], [0, np.nan, 30, cond_var])
    assert_allclose(res.evaluate(new.drop(columns="u"))[names], [90, risk, 0, np.nan])
    row = es.compare([res], new).table.iloc[0]
    assert_allclose(row[[f"held_out_{name}" for name in names]].astype(float), [90, risk, 30, cond_var])
    assert np.isnan(es.compare([res], new.drop(columns="u")).table["held_out_entropy"].iloc[0])
    with pytest.raises(es.DataError, match="no rows to evaluate"):
        res.evaluate(new.drop(columns=["y", "u"]))


@pytest.mark.parametrize(("formula", "family"), [(FORMULA, None), ("n ~ a + b + c | u", "poisson")])
def test_cross_validation_pools_the_rated_rows_of_all_folds(rated, formula, family):
    rated = rated.sort_values("u", key=pd.isna, ignore_index=True)
    tests = [np.r_[0:25, 100:150], np.r_[25:40, 150:200], np.r_[200:300]]  # the last has no rating
    folds = [(np.setdiff1d(rated.index, test), test) for test in tests]
    fits = [es.eerm(formula, rated.iloc[train], family=family).fit(lam=1) for train, _ in folds]
    found = pd.DataFrame([fit.evaluate(rated.iloc[test]) for fit, test in zip(fits, tests)])
    table = es.eerm(formula, rated, family=family).cv(folds, lam=[1.0]).table
    assert_allclose(table.cond_var, np.average(found.cond_var[:2], weights=[25, 15]))
    assert_allclose(table.risk, np.average(found.risk, weights=found.nobs))


def test_folds_from_moments_are_the_folds_from_rows(rated):
    small = rated[:100]
    model, alone = es.eerm(FORMULA, small), [(np.delete(np.arange(100), at), [at]) for at in range(100)]
    columns = ["risk", "cond_var"]
    assert_allclose(model.cv(100, lam=[0, 1]).table[columns], model.cv(alone, lam=[0, 1]).table[columns])


def test_the_summary_counts_each_users_rows_also_after_pickling(rated):
    res = es.eerm(FORMULA + " | v", rated).fit()
    assert "40 by u, 90 by v" in str(res.summary())
    assert str(pickle.loads(pickle.dumps(res)).summary()) == str(res.summary())
    assert "Rows rated" not in str(es.eerm("y ~ a | b", rated).fit().summary())
    assert max(len(line.get_xdata()) for line in res.plot("predictions").lines) == 40


def test_the_program_gives_the_design_and_its_residuals(rated):
    program = es.eerm(FORMULA, rated).program(lam=1)
    assert_allclose(program.design, design(rated))
    assert program.residuals.index.equals(rated.u.dropna().index)
    assert_allclose(program.residuals / np.sqrt(40), surprise_root(rated, "u", np.ones(300)), atol=1e-12)
    worst = cp.norm_inf(program.residuals.to_numpy() @ program.w.all)
    res = program.solve(cp.Problem(cp.Minimize(program.risk), [worst <= 0.5]))
    assert_allclose(np.abs(program.residuals @ res.params).max(), 0.5, rtol=1e-6)
