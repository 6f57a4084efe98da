"""``show=``, against the same inputs written into the signal, and against a search on raw rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eermstat as es

FEATURES = "a + I(a^2) + b + c + g + b:g + many"


def residual_variance(values, columns):
    x = np.column_stack([np.ones(len(values)), columns.astype(float)])
    return np.var(values - x @ np.linalg.lstsq(x, values)[0])


@pytest.mark.parametrize(
    ("response", "options", "form"),
    [
        ("y", {}, {}),
        ("y", {"weights": "k", "known": "factor(n > 1)"}, {"eta": -2}),
        ("yes", {"family": "binomial"}, {"keep": 0.95}),
        ("cut(y, c(-9, 0, 2, 9))", {"family": "multinomial"}, {"lam": 1}),
        ("Surv(exp(y), k > 1)", {}, {"lam": 1, "l2": 0.01}),
    ],
)
def test_named_inputs_are_those_terms_in_the_signal(make_data, response, options, form):
    data = make_data(300).assign(u=lambda d: d.u.where(d.index % 3 > 0))
    new = make_data(50, seed=1)
    model = es.eerm(f"{response} ~ {FEATURES} | u", data, **options)
    written = model.update(". ~ . | u + g + a + I(a^2)")
    res = model.fit(show=["a", "g"], **form)
    expected = written.fit(**form)
    assert res.shown == ["a", "g"]
    assert_allclose(res.params, expected.params, rtol=1e-5, atol=1e-7)
    assert_allclose(res.bse, expected.bse, rtol=1e-5)
    assert_allclose(res.signal_params, expected.signal_params[res.signal_params.index], rtol=1e-5, atol=1e-7)
    stored = pickle.loads(pickle.dumps(res))
    assert_allclose(stored.evaluate(new), expected.evaluate(new), rtol=1e-5)
    assert stored.shown == ["a", "g"] and "Shown:" in str(stored.summary())


def test_paths_and_folds_know_the_shown_inputs(data, make_data):
    model = es.eerm(f"y ~ {FEATURES} | u", data)
    written = model.update(". ~ . | u + b + g + b:g")
    new = make_data(50, seed=1)
    lams = [0, 1, 5]
    assert_allclose(model.path(lams, show=["b", "g"]).evaluate(new), written.path(lams).evaluate(new))
    assert_allclose(model.cv(4, lam=lams, show=["b", "g"]).table, written.cv(4, lam=lams).table)


def test_a_number_chooses_the_input_that_lowers_plain_erms_variance_most_each_time(data):
    data = data.assign(y=data.y + 2 * (data.many < "D"))
    model = es.eerm("y ~ a + b + c + g + many | v", data)
    erm = model.fit(lam=0)
    shown = []
    for _ in range(3):
        left = {
            name: residual_variance(erm.fittedvalues, pd.get_dummies(data[["v", *shown, name]]))
            for name in {"a", "b", "c", "g", "many"} - set(shown)
        }
        shown.append(min(left, key=left.get))
    res = model.fit(show=3, lam=0)
    assert res.shown == shown and "many" in shown
    assert_allclose(res.cond_var, left[shown[-1]])
    assert_allclose(res.rsquared, erm.rsquared)  # the null model is not shown them
    advice = pickle.loads(pickle.dumps(model.fit())).record.to_show
    assert list(advice.inputs) == shown
    assert_allclose(advice.surprise, res.typical_error / erm.typical_error)


def test_each_fold_chooses_its_own_inputs(data):
    data = data.assign(y=np.where(data.index < 100, data.c, 9 * data.b) + 0.1 * data.y)
    model = es.eerm("y ~ a + b + c | 1", data)
    folds = [(np.arange(100), np.arange(100, 200))]
    own = es.eerm("y ~ a + b + c | 1", data[:100]).fit(show=1, lam=2)
    assert (own.shown, model.fit(show=1).shown) == (["c"], ["b"])
    expected = own.evaluate(data[100:])[["risk", "cond_var"]]
    assert_allclose(model.cv(folds, lam=[2], show=1).table.loc[0, ["risk", "cond_var"]], expected)


def test_no_more_is_shown_than_helps_and_a_stranger_is_refused(data):
    model = es.eerm("y ~ a + b | a", data)
    assert model.fit(show=3).shown == ["b"] and model.fit(show=0).shown == []
    for show, message in [(["c"], "'c', which is not an input"), (-1, "show"), (0.5, "show"), (True, "show")]:
        with pytest.raises(es.EERMError, match=message):
            model.fit(show=show)
