"""Reasons against regressions made by hand: each is a weight times the part of its feature that the signal misses."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import eermstat as es


def unforeseen(values, signal, data, new):
    """The values in ``new``, less their regression in ``data`` on a signal. ``values`` is a function of rows."""
    return values(new) - smf.ols(f"target ~ {signal}", data.assign(target=values(data))).fit().predict(new)


def test_a_reason_is_an_inputs_share_and_the_largest_come_first(data, make_data):
    res = es.eerm("y ~ a + b + I(b^2) + c + g + u:c | u", data).fit(lam=0.5)
    new, w = make_data(6, seed=1).set_axis(list("zyxwvt")), res.params
    parts = {
        "a": lambda d: w["a"] * d.a,
        "b": lambda d: w["b"] * d.b + w["I(b^2)"] * d.b**2,
        "c": lambda d: w["c"] * d.c + w.filter(like=":").item() * d.c * d.u,
        "g": lambda d: w["g[T.q]"] * (d.g == "q") + w["g[T.r]"] * (d.g == "r"),
    }
    want = pd.DataFrame({name: unforeseen(part, "u", data, new) for name, part in parts.items()})
    found = pickle.loads(pickle.dumps(res)).reasons(new)
    assert list(found) == ["row", "rank", "column", "value", "contribution"] and len(found) == 18
    for row, rank, column, value, contribution in found.itertuples(index=False):
        assert column == want.loc[row].abs().nlargest(rank).index[-1] and value == new.at[row, column]
        assert contribution == pytest.approx(want.at[row, column])


@pytest.mark.parametrize(
    ("formula", "signal", "options"),
    [
        ("y ~ a * b + g", "0 + u", {}),
        ("y ~ 0 + a + b + many", "u + g", {}),
        ("y ~ a + b", "u + C(site)", {"known": "factor(site)"}),
        ("y ~ a + b", "u + C(site)", {}),
        ("yes ~ a + b + g", "u + many", {"family": "binomial", "known": "many"}),
        ("yes ~ a + b", "u", {"loss": "hinge", "missing": "drop"}),
        ("cut(y, 3) ~ a + b", "u", {"family": "ordinal"}),
        ("Surv(k, yes) ~ a + b + strata(g)", "u", {}),
        ("g ~ a + b", "u", {"family": "multinomial"}),
    ],
)
def test_all_the_reasons_add_up_to_the_prediction_less_the_guess(data, formula, signal, options):
    data = data.assign(a=data["a"] + 5)
    res = es.eerm(f"{formula} | {signal}", data, **options).fit(lam=0.1, n_boot=2)
    found, linear = res.reasons(top=None), res.predict(which="linear")
    for label, some in found.groupby("class") if "class" in found else [(None, found)]:
        own = linear if label is None else linear[label]
        want = unforeseen(lambda rows: own, signal, data, data)  # noqa: B023
        assert_allclose(some.groupby("row")["contribution"].sum(), want, atol=1e-8)


def test_each_user_has_reasons_for_the_rows_that_they_rated(data):
    res = es.eerm("y ~ a + b | u | v", data).fit(lam=1)
    new = data.head(4).assign(u=[np.nan, 1, 1, 1], a=[0, 0, np.nan, 0])
    found = res.reasons(new, top=1)
    assert found.groupby("user")["row"].agg(list).to_dict() == {"u": [1, 3], "v": [0, 1, 3]}
    pd.testing.assert_frame_equal(res.reasons(dd.from_pandas(new, 2), top=1), found)
    with pytest.raises(es.DataError, match="no row has"):
        res.reasons(new[["a", "b"]])
    assert es.eerm("y ~ a | a", data).fit().reasons().empty


@pytest.mark.parametrize(
    ("response", "options"),
    [("y", {}), ("yes", {"family": "binomial", "known": "many"}), ("cut(y, 3)", {"family": "multinomial"})],
)
def test_a_consulting_model_gives_its_reasons_by_input(make_data, response, options):
    data = make_data(600)
    data = data.assign(u=(data["y"] + 2 * data["u"]).mask(data.index % 3 == 0))
    res = es.eerm(f"{response} ~ a + b + I(b^2) + g | u", data, **options).consult().fit()
    rated = data.dropna()
    found = pickle.loads(pickle.dumps(res)).reasons(data, top=None)
    assert_allclose(res.reasons(top=None)["contribution"], found["contribution"], atol=1e-9)
    linear = res.predict(rated, "linear")
    if "class" in found:
        found, linear = found[found["class"] == linear.columns[-1]], linear.iloc[:, -1]
    table = found.pivot(index="row", columns="column", values="contribution")
    assert list(table.index) == list(rated.index) and set(table) == {"a", "b", "g", "u"}
    slope = res.predict(rated.assign(a=rated["a"] + 1), "linear") - res.predict(rated, "linear")
    signal = "u + many" if "known" in options else "u"
    want = np.asarray(slope).flat[-1] * unforeseen(lambda rows: rows["a"], signal, rated, rated)
    if "known" not in options:
        assert_allclose(table["a"], want, atol=1e-8)
        guess = res.signal_params.iloc[-2] + res.signal_params.iloc[-1] * rated["u"]
        assert_allclose(table.sum(axis=1), linear - guess, atol=1e-8)
    assert table["u"].abs().max() < 0.25 * table["a"].abs().max() and table["a"].corr(want) > 0.95
