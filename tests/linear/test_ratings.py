"""Signals on some rows, against solutions that are written out on raw rows."""

import pickle

import cvxpy as cp
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax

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


def completed_gram(data, signal, weights):
    """The mean products of (1, a, b, c, signal), from the Gaussian process that the rating's regression is."""
    share = weights / weights.sum()
    has = data[signal].notna().to_numpy()
    n = has.sum()
    x = design(data)
    both = np.column_stack([x, data.y])
    whitened = (both @ np.linalg.inv(np.linalg.cholesky(both.T * share @ both)).T)[:, 1:]
    d = np.append(whitened[:, :3].T * share @ data.y, 0)
    likely = np.outer(d, d) / (d @ d) + np.diag([0, 0, 0, 1])

    own = weights[has] * n / weights[has].sum()
    u = data[signal].to_numpy()[has]
    means = np.average(whitened[has], 0, own)
    a = np.sqrt(own)[:, None] * (whitened[has] - means)
    b = np.sqrt(own) * (u - np.average(u, 0, own))

    def kernel(tau):
        return np.eye(n) + a @ (likely + tau * np.eye(4)) @ a.T

    def misfit(tau):
        return b @ np.linalg.solve(kernel(tau), b)

    ratios = np.exp(np.arange(-10, 12, 0.25))
    evidence = [-np.linalg.slogdet(kernel(t))[1] / 2 - (n - 1) / 2 * np.log(misfit(t)) for t in ratios / 4]
    tau = np.exp(softmax(evidence + np.log(ratios / (1 + ratios) ** 2)) @ np.log(ratios / 4))
    cov = np.linalg.inv(a.T @ a + np.linalg.inv(likely + tau * np.eye(4)))
    filled = np.average(u, 0, own) + (whitened - means) @ cov @ a.T @ b
    filled[has] = u

    # The posterior variance of the unrated rows' values, less that of their mean, which the constant takes up.
    rest = (whitened - means)[~has]
    shared = misfit(tau) / (n - 1) * (rest @ cov @ rest.T + 1 / n)
    noise = misfit(tau) / (n - 1)
    z = np.column_stack([x, filled])
    gram = z.T * share @ z
    unrated = share[~has]
    gram[-1, -1] += unrated @ np.diag(shared) - unrated @ shared @ unrated + noise * unrated.sum()
    gram[-1, -1] -= noise * unrated.sum() * share[has].sum() / n
    return gram


def surprise_root(data, signal, weights):
    """R with |Rw|^2 the conditional variance."""
    gram = completed_gram(data, signal, weights)
    seen = gram[np.ix_([0, 4], [0, 4])]
    values, vectors = np.linalg.eigh(
        gram[:4, :4] - gram[:4, [0, 4]] @ np.linalg.solve(seen, gram[[0, 4], :4])
    )
    return np.sqrt(np.maximum(values, 0))[:, None] * vectors.T


def direct(data, lams, weights):
    x = design(data)
    roots = {name: surprise_root(data, name, weights) for name in lams}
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
    assert_allclose(res.params, w, rtol=1e-7)
    assert_allclose(res.cond_var, [np.sum((surprise_root(rated, name, weights) @ w) ** 2) for name in lams])
    assert res.nobs == 300 and np.atleast_1d(res.n_rated).tolist() == [40, 90][: len(lams)]
    assert_allclose(res.following + res.flattening, res.explainability)


@pytest.mark.parametrize(
    "form", [{"eta": -0.5}, {"explainability": 0.4}, {"risk_budget": 0.05}, {"lam": "e_star"}]
)
def test_every_form_lies_on_that_path(rated, form):
    res = es.eerm(FORMULA, rated).fit(**form)
    assert 0 < res.lam < np.inf and res.bse.gt(0).all()
    assert_allclose(res.params, direct(rated, {"u": res.lam}, np.ones(300)), rtol=1e-7)


@pytest.mark.parametrize(("response", "family"), [("yes", "binomial"), ("n", "poisson")])
def test_a_family_solves_the_textbook_program(rated, response, family):
    w, y = cp.Variable(4), rated[response].to_numpy(float)
    rated = rated.assign(y=y)
    eta = design(rated) @ w
    loss = (cp.logistic(eta) if family == "binomial" else cp.exp(eta)) - cp.multiply(y, eta)
    bound = cp.norm(surprise_root(rated, "u", np.ones(300)) @ w) <= np.exp(-1.0)
    cp.Problem(cp.Minimize(cp.sum(loss) / 300), [bound]).solve(cp.CLARABEL)
    res = es.eerm(f"{response} ~ a + b + c | u", rated, family=family).fit(eta=-1)
    assert res.kkt.active
    assert_allclose(res.params, w.value, atol=1e-4)


@pytest.mark.parametrize("form", [{"lam": 1.5}, {"explainability": 0.5}, {"keep": 0.95}])
def test_errors_are_the_infinitesimal_jackknife_once_the_prior_is_slight(make_data, form):
    """Each row stands for 1,000 cases, so that leverages vanish, and one more case is a small step."""
    data = make_data(36).assign(u=lambda d: d.u.where(d.index % 3 == 0), cases=1000)

    def fitted(more, **options):
        model = es.eerm(FORMULA, data.assign(cases=data.cases + more), freq_weights="cases")
        return model.fit(**form, solver="exact", **options)

    res = fitted(0, cov_type="HC1")
    slopes = np.array([fitted(1 * (data.index == row)).params - res.params for row in data.index])
    assert_allclose(res.bse, np.sqrt(1000 * np.square(slopes).sum(axis=0)), rtol=0.02)


def test_where_only_high_cases_are_rated_the_error_is_that_of_all_rows(make_data):
    data = make_data(2000)
    new = make_data(20_000, seed=1)
    score = 1.2 * data.a - 0.9 * data.b + 0.5 * data.c
    res = es.eerm(FORMULA, data.assign(u=data.u.where(score > score.quantile(0.8)))).fit(lam=0)
    low, high = res.entropy_bounds.conf_int
    assert low < res.evaluate(new)["entropy"] < high < low + 0.3


def test_a_fold_learns_nothing_from_the_ratings_of_its_test_rows(rated):
    folds = [(np.arange(200), np.arange(200, 300))]
    other = rated.assign(u=rated.u.where(rated.index < 200, 5 * rated.b))
    risks = [es.eerm(FORMULA, data).cv(folds, lam=[3.0]).table.risk for data in (rated, other)]
    assert_allclose(*risks, rtol=1e-10)


def test_users_who_share_a_rating_are_each_completed_as_if_alone(rated):
    both = es.eerm("y ~ a + b + c | u | u + v", rated)
    for signal, lam in [("u", [2, 0]), ("u + v", [0, 2])]:
        alone = es.eerm(f"y ~ a + b + c | {signal}", rated).fit(lam=2)
        assert_allclose(both.fit(lam=lam).tidy(), alone.tidy(), rtol=1e-6)


def test_the_completion_does_not_depend_on_the_order_of_classes(rated):
    thirds = pd.qcut(rated.y, 3, labels=False)
    fits = [
        es.eerm("kind ~ a + b + c | u", rated.assign(kind=kind), family="multinomial").fit(lam=0.5)
        for kind in (thirds, (thirds + 1) % 3)
    ]
    assert_allclose(*(fit.cond_var for fit in fits))
    assert_allclose(fits[0].predict()[0], fits[1].predict()[1], rtol=1e-6)


@pytest.mark.parametrize(("formula", "family"), [(FORMULA, None), ("n ~ a + b + c | u", "poisson")])
def test_an_absorbed_factor_is_completed_as_its_dummies_are(make_data, formula, family, monkeypatch):
    data = make_data(600).assign(ward=lambda d: d.index % 60, n=lambda d: d.n + 1)
    data["u"] = (data.u + data.ward % 7).where((data.index < 250) & (data.ward > 4))

    def figures():
        model = es.eerm(formula, data, family=family, known="factor(ward)")
        res = model.fit(lam=1)
        return len(model.design.absorbed), [*res.params, *res.bse, res.evaluate(data.fillna(0))["cond_var"]]

    absorbed = figures()
    monkeypatch.setattr("eermstat.formula.design.absorbing.LARGE_KNOWN", 100)
    dummies = figures()
    assert (absorbed[0], dummies[0]) == (1, 0)
    assert_allclose(absorbed[1], dummies[1], rtol=1e-6)


def test_a_bound_that_few_ratings_measure_gets_few_degrees_of_freedom(rated):
    model = es.eerm(FORMULA, rated)
    for form, df in [({"eta": -0.5}, 8), ({"lam": 1}, 296)]:
        table = model.fit(**form).tidy()
        assert_allclose((table.conf_high - table.estimate) / table.std_error, stats.t.ppf(0.975, df))


def test_a_rating_that_is_a_function_of_the_features_is_completed_exactly(make_data):
    data = make_data(200).assign(a=lambda d: 1e6 + d.a, copy=lambda d: 2 * d.a - d.b)
    whole = es.eerm("y ~ a + b + c | copy", data).fit(lam=3)
    part = es.eerm("y ~ a + b + c | copy", data.assign(copy=data["copy"][:30])).fit(lam=3)
    assert_allclose(part.params, whole.params, rtol=1e-6)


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
    truth = es.eerm(formula, make_data(300).assign(word=lambda d: d.many)).fit(lam=2)
    assert (abs(whole.params - truth.params) < whole.bse * 2).all()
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
    res = es.eerm(FORMULA, rated).fit(lam=1)
    surprises = res.predict() - design(rated, "u") @ res.signal_params
    assert_allclose(program.residuals @ res.params, surprises.dropna())
    worst = cp.norm_inf(program.residuals.to_numpy() @ program.w.all)
    res = program.solve(cp.Problem(cp.Minimize(program.risk), [worst <= 0.5]))
    assert_allclose(np.abs(program.residuals @ res.params).max(), 0.5, rtol=1e-6)
