"""With a trade, each model is the optimum of its textbook program, and its errors are those of that optimum."""

import pickle

import cvxpy as cp
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eermstat as es


def weights_of(res):
    return res.tidy()["estimate"].to_numpy()


def test_the_weighted_primal_is_a_general_optimisers(outcome, data):
    res = outcome.model(data, weights="k").fit(lam=0.7)
    w, k = weights_of(res), data["k"].to_numpy()
    assert_allclose(w, outcome.solve(res, data, 0.7, weights=data["k"]), atol=2e-6)
    assert res.cond_var == pytest.approx(outcome.cond_var(w, data, k, ["u"]))
    if outcome.family != "quasipoisson":
        assert res.llf == pytest.approx(outcome.llf(w, data, k, getattr(res, "theta", None)))


def test_a_ridge_and_a_bound_with_a_signal_on_all_rows_or_on_some(outcome, data):
    terms = {"l2": 0.05, "bounds": {outcome.name("b"): (-0.05, None)}}
    res = outcome.model(data).fit(lam=0.5, **terms)
    names = res.tidy().index
    slopes, ends = (
        names.str.fullmatch(r"(.:)?[abc]"),
        [(-0.05 if n == outcome.name("b") else None, None) for n in names],
    )

    def ridge(w):
        if outcome.family != "multinomial":
            return 0.05 * w[slopes] @ w[slopes]
        every_class = np.pad(w[slopes].reshape(-1, 3), [(1, 0), (0, 0)])
        return 0.05 * np.square(every_class - every_class.mean(axis=0)).sum()

    expected = outcome.solve(res, data, 0.5, ["u"], ridge, bounds=ends)
    assert_allclose(weights_of(res), expected, atol=2e-6)
    assert res.kkt.constraints[0].active
    partly = outcome.model(data, "a + b + c | some").fit(lam=0.5, **terms)
    plain = outcome.model(data).fit(lam=0, **terms)
    assert np.linalg.norm(weights_of(partly) - expected) < np.linalg.norm(weights_of(plain) - expected) / 3


def test_known_terms_join_the_signal_and_the_null_model(outcome, data):
    res = outcome.model(data, "a + b | u", known="c").fit(keep=0.8, calibrate=False)
    table = res.tidy()["estimate"]
    order = outcome.model(data).fit(lam=0).tidy().index
    assert_allclose(table[order], outcome.solve(res, data, res.lam, ["u", "c"]), atol=2e-6)
    if outcome.family != "negbin":  # whose null model has the whole model's theta
        null, whole = (outcome.model(data, right).fit(lam=0).risk for right in ("c | 1", "a + b + c | 1"))
        assert (null - res.risk) / (null - whole) == pytest.approx(0.8)


@pytest.mark.parametrize(
    "form", [{}, {"eta": -1.2}, {"explainability": 0.4}, {"risk_budget": 0.01}, {"lam": "e_star"}]
)
def test_every_form_lies_on_the_primal_path(outcome, data, form):
    model = outcome.model(data)
    form = {"keep": 0.9} if outcome.family == "cox" and "risk_budget" in form else form
    res = model.fit(**form, calibrate=False)
    assert 0 < res.lam < np.inf
    assert_allclose(weights_of(res), weights_of(model.fit(lam=res.lam)), atol=1e-8)
    assert res.following + res.flattening == pytest.approx(res.explainability)
    assert form or res.kept >= 0.95 - 1e-9


def test_the_lasso_and_ones_own_program_agree(outcome, data):
    model = outcome.model(data, "a + b + c + I(k / 50) | u")
    res = model.fit(lam=0.5, l1=0.1)
    assert 0 in weights_of(res)
    if outcome.family != "multinomial":  # whose lasso is not on the slopes as they are printed
        own = model.fit(lam=0.5, penalty=lambda w: 0.1 * cp.norm1(w.slopes))
        assert_allclose(weights_of(res), weights_of(own), atol=1e-6)
    if outcome.family != "cox":
        program = model.program(lam=0.5, l1=0.1)
        posed = program.solve(
            cp.Problem(cp.Minimize(program.risk + program.penalty + 0.5 * program.cond_var))
        )
        assert_allclose(weights_of(posed), weights_of(res), atol=1e-4)
        assert posed.risk == pytest.approx(res.risk, abs=1e-5)


@pytest.mark.parametrize("penalty", [{"l2": 0.2}, {"l1": 0.05, "l2": 0.05}])
def test_a_wide_fit_is_that_of_the_same_rows_repeated(outcome, make, penalty):
    noise = {f"x{j}": each for j, each in enumerate(np.random.default_rng(1).normal(5, 1, (45, 60)))}
    rows, new = np.split(np.arange(60), [40])
    data, right = make(60).assign(**noise), f"a + b + {' + '.join(noise)} | u"
    wide = outcome.model(data.iloc[rows], right, weights="f").fit(lam=0.5, **penalty)
    if outcome.family == "cox":
        # Repeated rows would be ties, so the tall fit's other rows are never at risk.
        rows = data.iloc[rows].assign(t=lambda d: d["t"] + 1)
        unseen = rows.assign(t=0, e=False)
        halved = {name: value / 2 for name, value in penalty.items()}
        tall = outcome.model(pd.concat([rows, unseen]), right, weights="f").fit(lam=0.25, **halved)
    else:
        tall = outcome.model(data.iloc[np.tile(rows, 2)], right, weights="f").fit(lam=0.5, **penalty)
    assert_allclose(weights_of(wide), weights_of(tall), atol=1e-6)
    assert_allclose(wide.predict(data.iloc[new]), tall.predict(data.iloc[new]), rtol=1e-5)
    assert_allclose(wide.evaluate(data.iloc[new]), tall.evaluate(data.iloc[new]), rtol=1e-5)


@pytest.mark.parametrize(
    "form",
    [{"lam": 1}, {"keep": 0.8}, {"eta": -1.5}, {"explainability": 0.5}, {"keep": 0.97, "calibrate": True}],
)
def test_errors_are_the_fits_response_to_each_clusters_weight(outcome, make, form):
    """The infinitesimal jackknife, by finite differences. Theta's share, and Efron's, are right only in the limit."""
    data = make(1200).assign(
        t=lambda d: d["t"] + np.random.default_rng(0).uniform(0, 0.1, len(d)), site=lambda d: d["site"] % 6
    )
    res, step = outcome.model(data, groups="site").fit(cov_type="cluster", **form), 1e-5
    moved = [
        weights_of(
            outcome.model(data.assign(k=1 + step * (data["site"] == site)), weights="k").fit(
                cov_type="HC1", **form
            )
        )
        for site in range(6)
    ]
    expected = np.linalg.norm((np.array(moved) - weights_of(res)) / step, axis=0)
    expected *= np.sqrt(6 / 5 * (res.nobs - 1) / res.df_resid)
    assert_allclose(res.tidy()["std_error"], expected, rtol=2e-3)


def test_the_cluster_jackknife_is_near_that_of_refitting(outcome, make):
    data = make(1200)
    res = outcome.model(data, groups="site").fit(lam=1)
    left_out = np.array(
        [weights_of(outcome.model(data[data["site"] != site]).fit(lam=1)) for site in range(12)]
    )
    ratio = res.tidy()["std_error"] / np.linalg.norm(left_out - weights_of(res), axis=0)
    assert ratio.between(0.9, 1.1).all()


def test_frequencies_are_repeated_rows(outcome, data):
    once = outcome.model(data, freq_weights="f").fit()
    repeated = outcome.model(data.loc[data.index.repeat(data["f"])]).fit()
    assert_allclose(once.tidy().iloc[:, :2], repeated.tidy().iloc[:, :2], rtol=1e-6)
    assert_allclose(once.evaluate(data), repeated.evaluate(data.loc[data.index.repeat(data["f"])]), rtol=1e-6)
    assert once.llf == pytest.approx(repeated.llf, nan_ok=True)


def test_units_origins_and_the_order_of_rows_change_nothing(outcome, data):
    res = outcome.model(data).fit()
    moved = data.assign(a=data["a"] + 1e8, b=data["b"] * 1e-9, u=data["u"] * 1e9, t=data["t"] * 1e-9)[::-1]
    other = outcome.model(moved).fit()
    assert_allclose(other.predict(moved)[::-1], res.predict(data), rtol=1e-6)
    name = outcome.name("c")
    assert_allclose(other.tidy().loc[name], res.tidy().loc[name], rtol=1e-5)


def test_path_and_cv_are_made_of_the_same_fits(outcome, data):
    model, lams, halves = outcome.model(data), [0, 1, np.inf], np.split(np.arange(len(data)), 2)
    path = model.path(lams)
    assert_allclose(path.params.iloc[1], weights_of(model.fit(lam=1)), atol=1e-8)
    assert_allclose(path.evaluate(data)[["risk", "cond_var"]], path.table[["risk", "cond_var"]], atol=1e-9)
    if outcome.family != "negbin":  # whose folds share the whole sample's theta
        train, test = (data.iloc[half] for half in halves)
        fold, table = outcome.model(train).fit(lam=1), model.cv([halves], lam=lams).table
        risk = 2 * fold.evaluate(data)["risk"] - fold.risk  # what the test rows add to the deviance
        assert_allclose(table.loc[1, ["risk", "cond_var"]], [risk, fold.evaluate(test)["cond_var"]])


def test_dask_gives_the_same_fit(outcome, data):
    lazy = dd.from_pandas(data, 3)
    if outcome.family == "cox":
        with pytest.raises(es.DataError, match="in memory"):
            outcome.model(lazy)
        return
    res, expected = outcome.model(lazy).fit(lam=1), outcome.model(data).fit(lam=1)
    assert_allclose(res.tidy().iloc[:, :2], expected.tidy().iloc[:, :2], rtol=1e-8)
    assert_allclose(res.predict(lazy).compute(), expected.predict(data))


def test_a_pickle_holds_every_figure(outcome, data):
    res = outcome.model(data).fit()
    stored = pickle.loads(pickle.dumps(res))
    assert type(stored) is type(res) and str(stored.summary()) == str(res.summary())
    assert stored.predict(data).equals(res.predict(data)) and stored.resid.equals(res.resid)
    assert_allclose(res.fittedvalues, res.predict(data))
    assert res.leverage.sum() == pytest.approx(res.df_effective, rel=0.1 if outcome.family == "cox" else 1e-6)


def test_with_few_rated_rows_the_default_errors_are_near_the_jackknifes(outcome, make):
    data = make(2000).assign(u=lambda d: d["u"][:25])
    res, naive = (outcome.model(data, "a + b | u").fit(lam=1, cov_type=kind) for kind in (None, "HC1"))
    moves = [
        weights_of(outcome.model(data.drop(row), "a + b | u").fit(lam=1)) for row in range(25)
    ] - weights_of(res)
    name = outcome.name("a")
    unrated = (
        outcome.model(make(2000), "a + b | u").fit(lam=1).tidy().loc[name, "std_error"]
    )  # about their share
    expected = np.hypot(np.linalg.norm(moves[:, res.tidy().index.get_loc(name)]), unrated)
    default, plain = (each.tidy().loc[name, "std_error"] / expected for each in (res, naive))
    assert plain < 1.01 * default and 0.9 < default < 1.3


@pytest.mark.parametrize("family", ["negbin", "quasipoisson"])
def test_an_absorbed_factor_gives_the_counts_fit_of_its_columns(make, family):
    data = make(900).assign(id=np.arange(900) % 60)
    absorbed = es.eerm("n ~ a + b | u", data, family=family, known="factor(id)").fit(lam=1)
    columns = es.eerm("n ~ a + b + factor(id) | u + factor(id)", data, family=family).fit(lam=1)
    assert "Intercept" not in absorbed.params
    assert_allclose(absorbed.params, columns.params[["a", "b"]], rtol=1e-6)
    assert_allclose(absorbed.bse, columns.bse[["a", "b"]], rtol=5e-3)
    assert getattr(absorbed, "theta", 0) == pytest.approx(getattr(columns, "theta", 0))


def test_an_absorbed_signal_is_that_of_its_columns(outcome, make, monkeypatch):
    data = make(900).assign(id=np.arange(900) % 210)
    res = outcome.model(data, "a + b + c | factor(id)").fit(lam=1)
    dummies = pd.get_dummies(data["id"], prefix="is", dtype=float)
    w = weights_of(res)
    assert res.cond_var == pytest.approx(outcome.cond_var(w, data.join(dummies), np.ones(900), list(dummies)))
    assert res.evaluate(data)["cond_var"] == pytest.approx(res.cond_var)
    monkeypatch.setattr("eermstat.formula.design.absorbing.LARGE_SIGNAL", np.inf)
    theirs = outcome.model(data, "a + b + c | factor(id)").fit(lam=1).signal_params
    pd.testing.assert_series_equal(res.signal_params, theirs, rtol=1e-6, atol=1e-9)


def test_errors_allow_for_a_target_on_the_signals_share(outcome, make):
    data = make(1200).assign(t=lambda d: d["t"] + d["k"] / 30, site=lambda d: d["site"] % 3)
    options = {"right": "a + b | u", "known": "c"}
    target = outcome.model(data, **options).fit(lam=1).signal_r2
    res, step = outcome.model(data, groups="site", **options).fit(signal_r2=target, cov_type="cluster"), 1e-5
    models = (
        outcome.model(data.assign(k=1 + step * (data["site"] == at)), weights="k", **options)
        for at in range(3)
    )
    moves = (np.array([weights_of(model.fit(signal_r2=target)) for model in models]) - weights_of(res)) / step
    expected = np.linalg.norm(moves, axis=0) * np.sqrt(3 / 2 * (res.nobs - 1) / res.df_resid)
    assert res.calibration_slope == pytest.approx(1)
    assert_allclose(res.tidy()["std_error"], expected, rtol=5e-3)
