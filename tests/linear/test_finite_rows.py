"""Where plain ERM predicts some rows exactly, each figure is that of the predictions which a fit returns."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eermstat as es

RARE = 40  # the first rows: they are the level "z", and have no event
MODELS = {
    "binomial": ("yes", {"family": "binomial"}),
    "poisson": ("n", {"family": "poisson", "weights": "k"}),
    "fixed effects": ("yes", {"family": "binomial", "known": "many"}),
    "absorbed effects": ("n", {"family": "poisson", "known": "factor(person)"}),
    "cox": ("Surv(time, yes)", {}),
    "ordinal": ("rank", {"family": "ordinal"}),
}


@pytest.fixture(scope="module")
def data(make_data):
    data = make_data(400).assign(person=np.arange(400) % 55)
    data = data.assign(time=np.exp(-data["y"] / 2), rank=np.digitize(data["y"], [0, 2]), n=data["n"] + 1)
    data.loc[: RARE - 1, ["g", "yes", "n", "rank"]] = "z", False, 0, 0
    return data


def model_of(name, data, signal="u"):
    response, options = MODELS[name]
    return es.eerm(f"{response} ~ a + b + g | {signal}", data, **options)


def surprise_of(predictions, rows, name):
    """The typical error and the signal's share, by regression."""
    known = {"fixed effects": rows["many"], "absorbed effects": rows["person"]}.get(name, 0 * rows["person"])
    null = pd.get_dummies(known, dtype=float).to_numpy()
    weights = rows["k"].to_numpy() if name == "poisson" else np.ones(len(rows))
    root = np.sqrt(weights / weights.sum())
    squares = [
        np.linalg.lstsq(columns * root[:, None], predictions * root)[1].item()
        for columns in (np.column_stack([null, rows["u"]]), null)
    ]
    return np.sqrt(squares[0]), 1 - squares[0] / squares[1]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("form", [{"lam": 0}, {"keep": 0.98}], ids=str)
def test_the_surprise_is_that_of_the_finite_predictions(data, name, form):
    res = model_of(name, data).fit(**form)
    rest = data[RARE:]
    error, share = surprise_of(res.predict(rest, "linear").to_numpy(), rest, name)
    assert_allclose([res.typical_error, res.signal_r2], [error, share], 1e-6)
    assert res.evaluate(data)["cond_var"] == pytest.approx(res.cond_var)
    assert res.entropy_bounds.corrected == pytest.approx(res.entropy, abs=0.2)
    assert res.explainability == pytest.approx(res.model.fit(lam=0).entropy - res.entropy, abs=1e-9)
    assert "rows whose predictions are finite" in " ".join(str(res.summary()).split())


@pytest.mark.parametrize("signal", ["u", "u + g"])
def test_a_target_for_the_signals_share_gives_the_fit_to_the_other_rows(data, signal):
    models = [model_of("binomial", rows, signal) for rows in (data, data[RARE:])]
    assert models[0].signal_ceiling == pytest.approx(models[1].signal_ceiling)
    target = (models[1].fit(lam=0).signal_r2 + models[1].signal_ceiling) / 2
    res, without = (model.fit(signal_r2=target) for model in models)
    assert_allclose(res.params[without.params.index], without.params, 1e-5)
    assert_allclose(res.bse[without.params.index], without.bse, 0.03)
    assert_allclose([res.signal_r2, res.following], [target, without.following], 1e-5)
    assert models[0].fit(signal_r2=0.9 * models[1].fit(lam=0).signal_r2).lam == 0


def test_a_fit_with_finite_weights_is_measured_on_all_rows(data):
    model = model_of("binomial", data)
    res = model.fit(lam=1)
    error, share = surprise_of(res.predict(which="linear").to_numpy(), data, "binomial")
    assert_allclose([res.typical_error, res.signal_r2], [error, share], 1e-9)
    assert "this fit's is for all rows" in " ".join(str(res.summary()).split())
    path = model.path([0, 1]).table
    for name in ("cond_var", "signal_r2", "explainability", "following"):
        assert_allclose(path[name], [getattr(model.fit(lam=0), name), getattr(res, name)], 1e-6, 1e-9)


def test_folds_pages_and_dask_follow(data, tmp_path):
    model = model_of("binomial", data)
    res = model.fit()
    compared = es.compare({"default": res, "plain": model.fit(lam=0)}, folds=3)
    assert compared.table["held_out_cond_var"].between(res.cond_var / 2, 3).all()
    assert res.report(tmp_path / "page.html")
    lazy = model_of("binomial", dd.from_pandas(data, npartitions=2)).fit()
    assert_allclose([lazy.cond_var, *lazy.bse], [res.cond_var, *res.bse], 1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_a_row_that_contradicts_a_certain_prediction_makes_the_risk_infinite(data, name):
    res = pickle.loads(pickle.dumps(model_of(name, data).fit(lam=0)))
    agreeing = res.evaluate(data)
    assert_allclose(agreeing[["risk", "n_contradicted", "risk_of_rest"]], [res.risk, 0, res.risk])
    new = data.copy()
    new.loc[:1, ["yes", "n", "rank"]] = True, 1, 1
    found = res.evaluate(new)
    blamed = RARE if name == "cox" else 2
    assert found["risk"] == found.get("log_loss", np.inf) == np.inf and found["n_contradicted"] == blamed
    assert found["risk_of_rest"] == pytest.approx(res.evaluate(data[blamed:])["risk"])
    assert np.isinf(es.compare([res], new).table.filter(like="risk").to_numpy()).any()


@pytest.mark.parametrize("known", ["g", "factor(person)"])
def test_so_does_one_that_contradicts_a_known_level(data, known):
    data = data.assign(yes=data["yes"] & (data["person"] > 0))
    res = es.eerm("yes ~ a + b | u", data, family="binomial", known=known).fit()
    found = res.evaluate(data.assign(yes=data["yes"] | (data.index == 0)))
    assert (found["risk"], found["n_contradicted"]) == (np.inf, 1)
    assert found["risk_of_rest"] == pytest.approx(res.evaluate(data[1:])["risk"])


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
@pytest.mark.parametrize("lone", [0, 1.5, 9])
def test_a_fold_that_lacks_a_class_is_judged_on_the_other_classes(make_data, family, lone):
    data = make_data(240)
    data["rank"] = 1.0 + np.digitize(data["y"], [0, 2])
    rows = np.arange(240)
    without = es.eerm("rank ~ a + b | u", data[1:], family=family)
    want = without.cv([(rows[79:-1], rows[:79])], lam=[0.1]).table["risk"].item()
    data.loc[0, "rank"] = lone
    model = es.eerm("rank ~ a + b | u", data, family=family)
    assert model.cv([(rows[80:], rows[:80])], lam=[0.1]).table["risk"].item() == pytest.approx(want, rel=2e-3)
    assert model.cv(3, lam=[0, 1]).n_splits == 3 and str(es.compare([model.fit(lam=1)], folds=3))
