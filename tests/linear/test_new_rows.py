"""What a fit says of rows that it has not seen: their entropy, and intervals for their responses."""

import pickle
import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

import eermstat as es


@pytest.mark.parametrize("lam", [0, 3])
@pytest.mark.parametrize("groups", [None, "unit"])
def test_the_entropy_is_that_of_each_row_under_the_fit_to_the_others(make_data, lam, groups):
    data = make_data(24).assign(unit=np.arange(24) // (4 if groups else 1))
    data[["b", "u"]] += 2 * np.random.default_rng(1).normal(size=(24, 2))[data["unit"]]

    def fit(rows):
        return es.eerm("y ~ a + b + c | u", rows, weights="k", groups=groups).fit(lam=lam)

    parts = [part for _, part in data.groupby("unit")]
    squares = [fit(data.drop(part.index)).evaluate(part)["cond_var"] for part in parts]
    want = np.average(squares, weights=[part["k"].sum() for part in parts])
    bounds = fit(data).entropy_bounds
    assert_allclose(bounds.corrected, np.log(want) / 2, atol=1e-5)
    assert_allclose(bounds.differential, np.log(2 * np.pi * np.e * fit(data).cond_var) / 2)


def wide_rows(rows, seed, count=60):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, count))
    mean = x[:, :4].sum(axis=1)
    data = pd.DataFrame(x).add_prefix("x").assign(u=x[:, 0] + rng.normal(size=rows))
    return data.assign(y=mean + rng.normal(size=rows))


@pytest.mark.parametrize(
    "rows, response, family, terms",
    [
        (100, "y", None, {}),
        (100, "y", None, {"l1": 0.01}),
        (55, "y", None, {"l2": 0.001}),
        (200, "I(y > 0)", "binomial", {}),
    ],
)
def test_the_closing_sentence_gives_the_error_that_new_rows_show(rows, response, family, terms):
    res = es.eerm(f"{response} ~ . | u", wide_rows(rows, 1), family=family).fit(lam=3, **terms)
    truth, (low, high) = res.evaluate(wide_rows(5000, 2))["entropy"], res.entropy_bounds.conf_int
    assert res.entropy < truth - 0.1 and low < truth < high
    said = re.search(
        r"is (\S+) on new rows \((\S+) on the training rows\)", " ".join(str(res.summary()).split())
    )
    assert_allclose(np.array(said.groups(), float), np.exp([res.entropy_bounds.corrected, res.entropy]), 0.01)


SPREADS = {
    "even": lambda d: np.ones(len(d)),
    "rising": lambda d: np.exp(0.6 * d["b"]),
    "least in the middle": lambda d: 0.4 + 0.7 * d["b"].abs(),
    "one level": lambda d: np.where(d["many"] == "C", 4, 1),
}


@pytest.mark.parametrize("name", SPREADS)
def test_intervals_for_new_responses_follow_the_noise(make_data, name):
    data = make_data(3000, noise=0)
    data["y"] += SPREADS[name](data) * np.random.default_rng(1).normal(size=len(data))
    res, new = es.eerm("y ~ a + b + c + many | u", data).fit(), make_data(2000, 2, noise=0)
    low, high = res.get_prediction(new).conf_int(obs=True).T.to_numpy()
    held = norm.cdf(high, new["y"], SPREADS[name](new)) - norm.cdf(low, new["y"], SPREADS[name](new))
    for parts in (pd.qcut(new["b"], 5), new["many"]):
        assert pd.Series(held).groupby(parts, observed=True).mean().between(0.92, 0.98).all()


def test_skewed_noise_gets_a_skewed_interval_that_is_stored_and_the_same_on_dask(make_data):
    data = make_data(2000, noise=0)
    data["y"] += np.random.default_rng(1).exponential(size=len(data)) * np.exp(data["a"] / 2)
    held, lazy = (es.eerm("y ~ a + b + c | u", rows).fit(lam=0) for rows in (data, dd.from_pandas(data, 3)))
    frame = held.get_prediction(data.head(50)).summary_frame()
    assert (frame["obs_ci_upper"] - frame["mean"] > 2 * (frame["mean"] - frame["obs_ci_lower"])).all()
    for other in (lazy, pickle.loads(pickle.dumps(held))):
        assert_allclose(other.get_prediction(data.head(50)).summary_frame(), frame, 1e-6)


@pytest.mark.parametrize("cov_type", ["HC3", "nonrobust"])
def test_frequencies_give_the_intervals_of_repeated_rows(data, cov_type):
    counted, repeated = (
        es.eerm("y ~ a + b | u", rows, weights="k", freq_weights=n).fit(cov_type=cov_type)
        for rows, n in [(data, "n"), (data.loc[data.index.repeat(data["n"])], None)]
    )
    assert_allclose(
        *(res.get_prediction(data.head(), 2).summary_frame() for res in (counted, repeated)), 1e-6
    )
    assert_allclose(*(res.get_prediction().summary_frame().iloc[-1] for res in (counted, repeated)), 1e-6)
