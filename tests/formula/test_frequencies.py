"""What a formula learns from a row with a frequency is what it learns from that many rows."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eermstat as es

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.lognormal(size=700), "z": RNG.integers(9, size=700), "u": RNG.normal(size=700)})
DATA["y"] = np.log(DATA.x) + DATA.u + RNG.normal(size=700)
DATA["n"] = RNG.poisson(1 + 3 * (DATA.x > 1)) * (DATA.x < DATA.x.max())  # the greatest x stands for no case
REPEATED = DATA.loc[DATA.index.repeat(DATA.n)]
TERMS = [
    "scale(x) + standardize(z)",
    "bs(x, df=6)",
    "ns(x, df=4) + ns(z, df=3)",
    "poly(x, 3)",
    "cr(x, df=3, constraints='center')",
    "te(cr(x, df=3), cr(z, df=3), constraints='center')",
    "I(x / sd(x) - median(x)) + I(z / sum(z)) + I(x > quantile(x, 0.37)) + I((x / max(x))^2)",
]


@pytest.mark.parametrize("terms", TERMS)
def test_transforms_learn_from_the_cases(terms):
    formula = f"y ~ {terms} | u"
    expected = es.eerm(formula, REPEATED).fit(lam=1).params
    assert_allclose(es.eerm(formula, DATA, freq_weights="n").fit(lam=1).params, expected, 1e-7)


def test_partitions_share_out_the_cases():
    formula = "y ~ bs(x, df=6) + scale(z) | u"
    found = es.eerm(formula, dd.from_pandas(DATA, npartitions=3), freq_weights="n").fit(lam=1)
    assert_allclose(found.params, es.eerm(formula, REPEATED).fit(lam=1).params, 1e-7)


def test_a_gap_takes_the_median_of_the_cases():
    res = es.eerm("y ~ x | u", DATA, freq_weights="n", missing="impute").fit(lam=1)
    gap, median = res.predict(pd.DataFrame({"x": [np.nan, REPEATED.x.median()]}))
    assert gap == pytest.approx(median)


def test_huge_counts_are_never_written_out():
    res = es.eerm("y ~ I(x - median(x)) | u", DATA.assign(n=DATA.n * 10**9), freq_weights="n").fit(lam=0)
    at_median = res.predict(pd.DataFrame({"x": [REPEATED.x.median()]}))
    assert at_median.item() == pytest.approx(res.params["Intercept"], abs=1e-3)
