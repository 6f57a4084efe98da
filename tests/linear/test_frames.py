"""Dask, Polars and Arrow give the numbers that pandas gives."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import eermstat as es

FORMULA = "~ poly(a, 2) + scale(b) + many + g | ns(u, 3)"


@pytest.fixture
def frames(make_data):
    """With gaps, an empty partition, and a level that only the last partition has."""
    data = make_data(900)
    data.loc[880:, "g"] = "rare"
    data.loc[::50, "b"] = np.nan
    pieces = [data[:0], data[:300], data[300:300], data[300:700], data[700:]]
    return data, dd.from_map(lambda at: pieces[at], range(5), meta=data[:0])


@pytest.mark.parametrize(
    ("response", "options", "fit"),
    [
        ("y", {"weights": "k"}, {"eta": -1}),
        ("y", {"groups": "site"}, {}),
        ("y", {}, {"lam": 1, "cov_type": "HC3", "l2": 0.1}),
        ("y", {}, {"cov_type": "bootstrap", "n_boot": 3}),
        ("yes", {"family": "binomial", "groups": "site"}, {"explainability": 0.5}),
    ],
)
def test_a_dask_fit_is_the_in_memory_one(frames, response, options, fit):
    want, res = (es.eerm(response + FORMULA, each, **options).fit(**fit) for each in frames)
    assert_allclose([res.params, res.bse], [want.params, want.bse], 1e-9)
    assert_allclose(res.entropy_bounds.conf_int, want.entropy_bounds.conf_int, 1e-9)
    for lazy, eager in [(res.resid, want.resid), (res.predict(frames[1]), want.predict(frames[0]))]:
        assert isinstance(lazy, dd.Series)
        pd.testing.assert_series_equal(lazy.compute(), eager, rtol=1e-9, check_index_type=False)


def test_a_dask_path_and_cross_validation_are_the_in_memory_ones(frames):
    want, model = (es.eerm("y" + FORMULA, each) for each in frames)
    assert_allclose(model.path().table, want.path().table, 1e-9, 1e-12)
    assert_allclose(model.cv(5).table[:-1], want.cv(5).table[:-1], 1e-9)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_polars_and_arrow_tables_fit_and_predict(data, convert):
    want, res = (es.eerm("y" + FORMULA, each).fit() for each in (data, convert(data)))
    assert_allclose(res.predict(convert(data)), want.predict(data), 1e-12)
