"""Errors where a budget is about to stop binding, or has stopped."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eermstat as es


def rows(gap, seed, count=500):
    """The far end costs ``gap`` times what a budget of 5% allows, so b's true weight is what is left of its slope."""
    a, b, noise = np.random.default_rng(seed).normal(size=(3, count))
    data = pd.DataFrame({"a": a, "b": b, "y": 2 * a + np.sqrt(0.05 * gap) * b + noise})
    return data, np.sqrt(0.05) * max(np.sqrt(gap) - 1, 0)


def test_intervals_cover_where_half_the_fits_are_at_the_far_end():
    hits, at_the_end = [], []
    for seed in range(200):
        data, truth = rows(1.2, seed)
        res = es.eerm("y ~ a + b | a", data).fit(solver="exact")
        low, high = res.conf_int().loc["b"]
        hits.append(low <= truth <= high)
        at_the_end.append(res.lam == np.inf)
    assert np.mean(at_the_end) > 0.25 and np.mean(hits) > 0.92


@pytest.mark.parametrize("cov_type", ["HC3", "HC1", "nonrobust", "HAC", "bootstrap"])
@pytest.mark.parametrize("response, family", [("y", None), ("I(y > 0)", "binomial")])
def test_no_error_is_zero_unless_the_user_asks_for_the_far_end(cov_type, response, family):
    model = es.eerm(f"{response} ~ a + b | a", rows(0, 0)[0], family=family)
    res = model.fit(cov_type=cov_type, n_boot=20)
    assert (res.lam, res.params["b"], res.pvalues["b"]) == (np.inf, 0, 1)
    assert 0.02 < res.bse["b"] / model.fit(lam=0).bse["b"] < 2
    assert "a budget that binds on other rows" in " ".join(str(res.summary()).split())
    assert model.fit(lam=np.inf).bse["b"] == 0


def test_the_error_is_the_width_of_a_refitted_interval_and_every_table_agrees():
    data, _ = rows(1.5, 3, 2000)
    model, rng = es.eerm("y ~ a + b | a", data), np.random.default_rng(0)
    res = model.fit()
    draws = [
        es.eerm("y ~ a + b | a", data.assign(k=rng.exponential(size=len(data))), weights="k").fit(
            solver="exact"
        )
        for _ in range(150)
    ]
    reach = np.quantile([each.params["b"] for each in draws], 0.84) - res.params["b"]
    assert res.bse["b"] == pytest.approx(reach, rel=0.25)
    assert_allclose(res.conf_int(res.pvalues["b"]).loc["b"].abs().min(), 0, atol=1e-9)
    origin = res.get_prediction(pd.DataFrame({"a": [0], "b": [0]})).conf_int()
    assert_allclose(origin.iloc[0], res.conf_int().loc["Intercept"])


def test_the_errors_do_not_depend_on_the_order_or_units_of_the_rows(make_data):
    data = make_data(60)
    one, other = (
        es.eerm("y ~ a + b + c + g | a + b", each).fit(risk_budget=0.3)
        for each in (data, data[::-1].assign(c=data["c"] * 1e6))
    )
    assert_allclose(one.tvalues, other.tvalues, 1e-6)
    assert_allclose(one.bse["a"], other.bse["a"], 1e-6)


def test_keeping_none_of_the_gain_is_asking_for_the_far_end(data):
    res = es.eerm("y ~ a + b | u", data).fit(keep=0, calibrate=False)
    assert (res.lam, res.entropy, res.params["a"], res.bse["a"]) == (np.inf, -np.inf, 0, 0)
