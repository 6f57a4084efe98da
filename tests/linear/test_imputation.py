"""``missing="impute"``, against the same table filled in by hand."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eermstat as es


def with_gaps(data):
    rng = np.random.default_rng(3)
    return data.assign(
        a=data.a.mask(rng.random(len(data)) < 0.2),
        k=data.k.mask(rng.random(len(data)) < 0.3),
        g=data.g.mask(rng.random(len(data)) < 0.15),
    )


def by_hand(rows, training):
    filled = rows.fillna({**training[["a", "b", "k"]].median(), "g": "unknown"})
    return filled.assign(no_a=1.0 * rows.a.isna(), no_k=1.0 * rows.k.isna())


@pytest.mark.parametrize(
    ("features", "options"),
    [
        ("y ~ a + b + log(k) + g", {}),
        ("y ~ a * g + I(a^2) + b + bs(k, knots=1.5)", {}),
        ("yes ~ a + b:k + g", {"family": "binomial"}),
    ],
)
def test_a_gap_is_the_median_and_a_flag_or_a_level_of_its_own(make_data, features, options):
    data = with_gaps(make_data(300))
    new = with_gaps(make_data(60, seed=1)).assign(b=lambda d: d.b.mask(d.index < 9))
    res = es.eerm(f"{features} | u", data, missing="impute", **options).fit(lam=1)
    filled = es.eerm(f"{features} + no_a + no_k | u", by_hand(data, data), **options).fit(lam=1)
    assert res.nobs == 300 and {"is.na(a)", "is.na(k)", "g[T.<NA>]"} <= set(res.params.index)
    assert_allclose(res.params, filled.params, rtol=1e-6)
    assert_allclose(res.bse, filled.bse, rtol=1e-6)
    stored = pickle.loads(pickle.dumps(res))
    assert_allclose(stored.predict(new), filled.predict(by_hand(new, data)), rtol=1e-6)
    assert_allclose(stored.evaluate(new), filled.evaluate(by_hand(new, data)), rtol=1e-6)
    ours, theirs = (each.get_margeff(variables="a").margeff for each in (res, filled))
    assert_allclose(ours, theirs, rtol=1e-5)
    assert np.isfinite(res.get_margeff("mean").margeff).all()


def test_a_row_of_nothing_but_gaps_is_predicted_as_the_typical_row(data):
    res = es.eerm("y ~ a + g + yes | u", data, missing="impute").fit(lam=1)
    typical = pd.DataFrame({"a": [data.a.median()], "g": data.g.mode(), "yes": data.yes.mode()})
    for gap in (np.nan, None, pd.NA):
        assert_allclose(res.predict(pd.DataFrame({"a": [gap], "g": gap, "yes": gap})), res.predict(typical))


def test_a_lone_gap_gets_no_weight_of_its_own_which_would_be_infinite(data):
    data = data.assign(a=data.a.mask(data.index == 0), g=data.g.mask(data.index == 1))
    res = es.eerm("yes ~ a + g | u", data, family="binomial", missing="impute").fit(lam=0)
    assert res.nobs == 200 and list(res.params.index) == ["Intercept", "g[T.q]", "g[T.r]", "a"]
    assert res.bse.notna().all()


def test_a_user_who_sees_a_feature_sees_its_gaps_and_a_missing_response_still_drops_the_row(data):
    data = with_gaps(data).assign(y=data.y.mask(data.index < 7), u=data.u.where(data.index % 2 == 0))
    res = es.eerm("y ~ a + b + k | u + a", data, missing="impute").fit(lam=np.inf)
    assert (res.nobs, res.n_rated) == (193, 96)
    assert list(res.signal_params.index) == ["Intercept", "u", "a", "is.na(a)"]
    assert res.params["is.na(a)"] != 0 and res.params["is.na(k)"] == 0


def test_partitions_and_dates_are_imputed_as_one_table_is(data):
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(data.n.mask(data.index > 180), "D")
    data = with_gaps(data).assign(day=day).sort_values("g", ignore_index=True)
    formula = "y ~ a + g + as.numeric(day) | u"
    whole = es.eerm(formula, data, missing="impute").fit(lam=1)
    lazy = es.eerm(formula, dd.from_pandas(data, npartitions=8), missing="impute").fit(lam=1)
    assert whole.nobs == 200 and "is.na(as.numeric(day))" in whole.params
    assert_allclose(lazy.params, whole.params)


def test_imputing_hides_no_other_fault(data):
    with pytest.raises(es.DataError, match="'a' is missing in all 200 rows"):
        es.eerm("y ~ a + b | u", data.assign(a=np.nan), missing="impute")
    with pytest.raises(es.DataError, match="infinite or undefined"):
        es.eerm("y ~ log(a) | u", data, missing="impute")
    text = data.a.round(2).astype(str).mask(data.index < 9).mask(data.index == 20, "?")
    with pytest.raises(es.DataError, match="numbers stored as text"):
        es.eerm("y ~ a | u", data.assign(a=text), missing="impute")
