"""Summaries, plots, the report page and rules, for every kind of fit."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eermstat as es

KINDS = ["weights", "trade_off", "path", "e_star", "predictions", "residuals", "qq", "scale", "leverage"]
FITS = {
    "plain": ("y ~ a + b + g | u", {}, {"eta": -1}),
    "far end": ("y ~ a + b | g", {}, {"lam": np.inf}),
    "no features": ("y ~ 1 | u", {}, {}),
    "logistic": ("yes ~ a + b | u + v", {"family": "binomial", "groups": "site"}, {}),
    "two users": ("y ~ a + b | u | v", {}, {"lam": [1, 2]}),
}


def words(summary):
    return " ".join(str(summary).split())


@pytest.mark.parametrize("name", FITS)
def test_every_fit_has_its_plots_and_its_page(data, name, tmp_path):
    formula, model, fit = FITS[name]
    res = es.eerm(formula, data, **model).fit(**fit)
    _, axes = plt.subplots(len(KINDS))
    assert [res.plot(kind, ax=ax) for kind, ax in zip(KINDS, axes)] == list(axes)
    assert f"On the {len(data)} rows" in res.report(tmp_path / "fit.html").read_text()


def test_plots_show_the_fits_own_numbers(data, make_data):
    model, new = es.eerm("y ~ a + b | u", data), make_data(seed=1)
    res = model.fit(eta=-1)

    def drawn(ax):
        return np.concatenate([np.ravel(line.get_xydata()) for line in ax.lines])

    assert np.isclose(drawn(res.plot("weights")), res.params["a"] * data["a"].std(ddof=0)).any()
    assert np.isclose(drawn(res.plot("weights", standardise=False)), res.params["a"]).any()
    assert np.isclose(drawn(res.plot("risk_curve", new=new)), model.fit(lam=0).evaluate(new)["risk"]).any()
    cv = model.cv()
    assert np.isclose(drawn(cv.plot()), cv.table["risk"].min()).any()
    assert np.isclose(drawn(res.risk_curve.plot()), model.fit(lam=0).risk).any()


def test_the_summary_says_what_was_done(data):
    data = data.assign(a=data["a"].mask(data.index < 3), sick=np.where(data["yes"], "ill", "well"))
    res = es.eerm("sick ~ . | 0 + u", data[["sick", "a", "b", "u", "k"]], family="binomial", weights="k").fit(
        eta=-1
    )
    text = words(res.summary())
    erm = res.model.fit(lam=0)
    for part in [
        "197",
        "3 (missing values)",
        "1 where sick is well",
        "Left out of .: u, k",
        "has no constant",
        "entropy <= -1",
    ]:
        assert part in text
    error, erm_error = (np.exp(each.entropy_bounds.corrected) for each in (res, erm))
    assert (
        f"is {error:.3g} on new rows, against {erm_error:.3g} for ERM, at {res.risk / erm.risk:.3g} times"
        in text
    )
    assert f"adds {2 * res.lam * res.cond_var:.3g} to the risk" in text


def test_odd_names_come_out_as_typed(data, tmp_path):
    names = {"y": "lämpötila", "a": "<script>", "b": "a_b & 50%", "c": "$x$", "u": "a|b"}
    res = es.eerm("lämpötila ~ `<script>` + `a_b & 50%` + `$x$` | `a|b`", data.rename(columns=names)).fit()
    assert all(name in str(res.summary()) for name in names.values())
    assert (
        "&lt;script&gt;" in res.summary().as_html()
        and "&lt;script&gt;" in res.report(tmp_path / "fit.html").read_text()
    )
    assert_allclose(res.t_test("a_b & 50% = 0").tvalue.item(), res.tvalues["a_b & 50%"])


def test_rules_describe_a_fit_in_the_datas_own_columns(make_data):
    data = make_data(600)
    stepped = es.eerm("y ~ I(a > 0.5) | u", data).fit()
    summary = stepped.rules(progress=False)
    assert {
        column for rule in summary.rules for condition in rule.conditions for column in condition.columns
    } == {"a"}
    assert summary.fidelity(data, stepped.predict(data)) > 0.98
    labelled = data.assign(state=np.where(data["yes"], "up", "down"))
    logistic = es.eerm("state ~ exp(a) | u", labelled, family="binomial").fit()
    predicted = pd.Series(np.where(logistic.predict(data) > 0.5, "up", "down"))
    assert (logistic.rules(progress=False).predict(data) == predicted).mean() > 0.98
