"""``consult`` and ``strategies``, where a person knows something that the features do not hold."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eermstat as es

KINDS = {
    "squared": ("y", {}),
    "known": ("y", {"known": "factor(g) + k", "groups": "site"}),
    "absorbed": ("yes", {"known": "factor(ward)", "family": "binomial"}),
    "offset": ("n ~ offset(log(k)) +", {"family": "poisson", "weights": "k"}),
    "quantile": ("y", {"loss": "quantile", "quantile": 0.7}),
    "ordinal": ("rank", {"family": "ordinal"}),
    "multinomial": ("rank", {"family": "multinomial"}),
    "cox": ("Surv(exp(-y), k > 1) ~ strata(g) +", {}),
}


def judged(data, every=2):
    """c is no feature, but the person sees it."""
    rank = pd.cut(data.y, [-np.inf, 0, 2, np.inf], labels=False)
    u = (2 * data.c + 0.3 * data.u).where(data.index % every == 0)
    return data.assign(u=u, rank=rank, ward=data.index % 51)


def model_of(kind, data):
    response, options = KINDS[kind]
    return es.eerm(f"{response}{'' if '~' in response else ' ~'} a + b + many | u", data, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_it_gains_by_the_judgement_and_is_plain_erm_without_it(make_data, kind, tmp_path):
    model = model_of(kind, judged(make_data(1500 if kind == "absorbed" else 500)))
    erm = model.fit(lam=0)
    live = model.consult().fit()
    res = pickle.loads(pickle.dumps(live))
    new = judged(make_data(800, seed=1))
    assert res.evaluate(new)["risk"] < erm.evaluate(new)["risk"]
    assert res.evaluate(new)["nobs"] == 800 and 0.02 < res.judgement_share < 0.6

    unrated = new[new.u.isna()]
    ours, theirs = res.predict(unrated), erm.predict(unrated)
    scale = (ours / theirs).iloc[0] if kind == "cox" else 1  # a hazard ratio has no level of its own
    assert_allclose(ours, scale * theirs, rtol=1e-6)
    assert_allclose(res.predict(unrated.drop(columns="u")), ours)
    assert str(res.summary()) == str(live.summary()) and "The judgement adds" in str(res.summary())
    assert_allclose(live.predict(), res.predict(model.rows.data.dropna(subset="u")))


def test_the_second_stage_is_the_posterior_mode_on_cross_fitted_predictions(data):
    """With ten clusters, each fold is one of them."""
    data = judged(data).assign(ward=data.index // 20)
    x = np.column_stack([np.ones(200), data.a, data.b])
    e = np.zeros(200)
    for ward in range(10):
        e[data.ward == ward] = (
            x[data.ward == ward] @ np.linalg.lstsq(x[data.ward != ward], data.y[data.ward != ward])[0]
        )
    rated = data.u.notna()
    e = e[rated]
    z = data.u[rated] - np.polyval(np.polyfit(e, data.u[rated], 1), e)
    columns = np.column_stack([np.ones(100), e - e.mean(), z])
    rows = 33 + np.array([1, 1, 0]) * 100 * 33 / 133
    prior = np.diag(rows * np.mean(columns**2, axis=0))
    expected = np.linalg.solve(
        columns.T @ columns + prior, columns.T @ data.y[rated] + prior @ [e.mean(), 1, 0]
    )

    consulting = es.eerm("y ~ a + b | u", data, groups="ward").consult()
    res = consulting.fit(lam=0)
    assert list(res.params.index) == ["Intercept", "model", "u"]
    assert_allclose(res.params, expected, rtol=2e-3)
    assert_allclose(res.judgement_share, np.var(expected[2] * z) / np.var(columns @ expected), rtol=2e-3)
    assert_allclose(
        consulting.fit(eta=-1, solver="CLARABEL").params, consulting.fit(eta=-1).params, rtol=1e-6
    )


def test_a_judgement_of_noise_on_few_rows_costs_little(make_data):
    new = make_data(3000, seed=99).assign(u=np.random.default_rng(99).normal(size=3000))
    kept = []
    for seed in range(4):
        data = make_data(600, seed).assign(u=pd.Series(np.random.default_rng(seed + 9).normal(size=20)))
        model = es.eerm("y ~ a + b + c | u", data)
        gains = [new.y.var() - fit.evaluate(new)["risk"] for fit in (model.consult().fit(), model.fit(lam=0))]
        kept.append(gains[0] / gains[1])
    assert np.mean(kept) > 0.98


def test_paths_folds_and_pages_take_a_judgement_of_several_columns(make_data, tmp_path):
    data = judged(make_data(300)).assign(a=lambda d: d.a.mask(d.index % 7 == 0))
    data["word"] = pd.cut(data.c, [-9, -0.5, 0.5, 9], labels=["low", "mid", "high"]).where(data.index % 3 > 0)
    model = es.eerm("y ~ a * g + bs(b, df=4) | u + word + b", data, missing="impute")
    consulting = model.consult()
    lams = [0, 1, np.inf]
    path = consulting.path(lams)
    new = data.assign(u=data.u.where(data.word.isna()))  # no row has the whole judgement
    assert_allclose(path.evaluate(new).risk, model.fit(lam=0).risk)
    assert_allclose(path.params.loc[1], consulting.fit(lam=1).params)
    assert consulting.cv(3, lam=lams).table.cond_var.is_monotonic_decreasing
    res = consulting.fit()
    assert "The model consults" in res.report(tmp_path / "page.html").read_text()
    assert_allclose(res.predict(data, "terms").sum(axis=1), res.predict(data))
    assert_allclose(res.get_margeff(variables="u").margeff, res.params["u"])


def test_the_rows_order_and_partitions_change_nothing(data):
    data = judged(data)
    tables = [data, data.sample(frac=1, random_state=0), dd.from_pandas(data, npartitions=3)]
    first, *others = (es.eerm("y ~ a + b | u", table).consult().fit().tidy() for table in tables)
    for other in others:
        assert_allclose(other, first, rtol=1e-6)


def test_what_has_no_meaning_is_refused_by_name(data):
    model = es.eerm("y ~ a + b | u", data)
    rare = judged(data).assign(rank=lambda d: d["rank"].mask(d.index % 20 == 1, 3))
    for attempt, message in [
        (model.update(". ~ . | u | v").consult, "2 users"),
        (model.update(". ~ . | a").consult, "no judgement"),
        (model.update(". ~ 1").consult, "no features"),
        (es.eerm("rank ~ a | u", rare, family="multinomial").consult, "class 3"),
        (lambda: model.consult().fit(show=1), "show"),
        (lambda: model.consult().fit(l1=1), r"consult\(l1"),
        (lambda: model.strategies(lam=1), "lam"),
    ]:
        with pytest.raises(es.EERMError, match=message):
            attempt()


def test_strategies_are_the_fits_of_each_fold(make_data):
    data = judged(make_data(300))
    folds = [(np.arange(200), np.arange(200, 300))]
    formula = "y ~ a + b + g + many | u"
    found = pickle.loads(pickle.dumps(es.eerm(formula, data).strategies(folds)))
    table = found.table
    assert list(table.index) == ["plain ERM", "follow", "show 1", "show 2", "show 3", "consult"]
    trained = es.eerm(formula, data[:200])
    erm, two = (trained.fit(**form).evaluate(data[200:]) for form in ({"lam": 0}, {"show": 2}))
    null = np.mean((data.y[200:] - data.y[:200].mean()) ** 2)
    assert_allclose(table.loc["show 2", "held_out_kept"], (null - two.risk) / (null - erm.risk))
    assert_allclose(table.loc["show 2", "held_out_cond_var"], two.cond_var)
    assert (table.held_out_nobs == 100).all() and table.held_out_kept.idxmax() == "consult"
    assert table.loc["show 1", "shown"] == "a" and "show 3" in str(found)


@pytest.mark.parametrize("kind", ["known", "ordinal", "cox"])
def test_strategies_serve_other_responses(make_data, kind):
    table = model_of(kind, judged(make_data(300), every=1)).strategies(2).table
    assert table.held_out_kept.idxmax() == "consult" and table.surprise["show 2"] < 0.5


def test_strategies_say_why_one_is_left_out(data):
    found = es.eerm("y ~ a + b | u | v", data).strategies(2)
    assert list(found.table.index) == ["plain ERM", "follow", "show 1", "show 2"]
    assert "2 users" in found.flags[0]


def test_a_level_that_only_dropped_rows_hold_is_no_obstacle(make_data):
    data = judged(make_data(300))
    spoilt = data.assign(
        many=data["many"].astype(str).mask(data.index < 2, "gone"), a=data["a"].mask(data.index < 2)
    )
    fits = [model_of("squared", rows).consult().fit() for rows in (spoilt, spoilt[2:])]
    assert_allclose(fits[0].params, fits[1].params)


@pytest.mark.parametrize("name", ["U", "u "])
def test_a_judgement_under_another_spelling_is_not_taken_for_none(make_data, name):
    data = judged(make_data(200))
    res = model_of("squared", data).consult().fit()
    with pytest.raises(es.DataError, match=f"no column 'u', but has '{name}'"):
        res.predict(data.rename(columns={"u": name}))
    assert "100 (no judgement)" in str(res.summary())


def test_a_predictions_interval_allows_for_the_first_stage():
    """The person knows nothing, so the truth is the mean, and nearly all the error is that of the first stage."""
    weights, hits, ratios = np.linspace(-1, 1, 12), [], []

    def rows(rng, count):
        x = rng.normal(size=(count, len(weights)))
        y, u = x @ weights + rng.normal(size=count), rng.normal(size=count)
        return pd.DataFrame(x).add_prefix("x").assign(y=y, u=u), x @ weights

    for seed in range(25):
        rng = np.random.default_rng(seed)
        model, (new, truth) = es.eerm("y ~ . | u", rows(rng, 300)[0]), rows(rng, 40)
        new.loc[::2, "u"] = np.nan
        found = pickle.loads(pickle.dumps(model.consult().fit(lam=0))).get_prediction(new).summary_frame()
        hits.append((found["mean_ci_lower"] < truth) & (truth < found["mean_ci_upper"]))
        ratios.append(found["mean_se"] / model.fit(lam=0).get_prediction(new).se_mean)
    assert 0.92 < np.mean(hits) < 0.99 and np.mean(ratios) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("weighting", [{}, {"weights": "k"}, {"freq_weights": "k"}], ids=str)
def test_a_new_response_with_no_judgement_has_plain_erms_interval(weighting):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["a", "b", "u"])
    data = data.assign(y=data.a + data.b + 2 * data.u + rng.normal(size=3000) / 2)
    data = data.assign(u=data.u[:1000], k=np.where(data.index < 1000, 3, 1))
    model = es.eerm("y ~ a + b | u", data, **weighting)
    res = pickle.loads(pickle.dumps(model.consult().fit(cov_type="nonrobust")))
    own, plain = (
        np.ptp(each.get_prediction(data, weight=2).conf_int(obs=True).to_numpy(), axis=1)
        for each in (res, model.fit(lam=0, cov_type="nonrobust"))
    )
    assert_allclose(own[1000:], plain[1000:], 0.01)
    assert (own[:1000] < plain[:1000] / 2).all()


@pytest.mark.parametrize("kind", ["squared", "multinomial", "ordinal", "cox"])
def test_only_the_judgement_has_a_test(make_data, kind):
    res = model_of(kind, judged(make_data(400), 4)).consult().fit()
    for table in (res.tidy(), res.get_margeff().tidy(), res.wald_test_terms().table):
        is_judgement = table.index.get_level_values(-1).str.contains(r"(?:^|:)u$")
        assert is_judgement.any() and (table["erm_p_value"].notna() == is_judgement).all()
    assert res.tidy()["std_error"].notna().all()
    words = " ".join(str(res.summary()).split())
    assert "It alone has a test" in words and ("judged rows' baseline" in words) == (kind == "cox")


@pytest.mark.parametrize("kind", ["squared", "absorbed", "multinomial"])
def test_a_judgement_on_another_scale_is_refused(make_data, kind):
    data = judged(make_data(1500 if kind == "absorbed" else 300))
    data["u"] = 0.2 + 0.6 * (data.u - data.u.min()) / (data.u.max() - data.u.min())
    res = pickle.loads(pickle.dumps(model_of(kind, data).consult().fit()))
    new = data[:4].assign(u=[0.0, 1.0, 3.7, np.nan])
    assert res.predict(new).notna().all(axis=None)
    for use in (res.predict, res.evaluate, lambda rows: res.get_prediction(rows).summary_frame()):
        with pytest.raises(es.DataError, match="u is 45 in a row, but was rated from 0.2 to 0.8"):
            use(new.assign(u=[0.5, 45, 70, np.nan]))
    with pytest.raises(es.DataError, match="u is -3 in a row"):
        res.predict(new.assign(u=-3.0))
