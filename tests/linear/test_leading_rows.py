"""Fewer degrees of freedom for a figure whose error rests on a few rows of high leverage."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import eermstat as es
from eermstat.formula.design import absorbing

FORMULA = "y ~ a + arm | u"


def skewed(seed=2, rows=100):
    """The feature a is lognormal, and the noise grows with it. The arms are balanced."""
    rng = np.random.default_rng(seed)
    a = rng.lognormal(size=rows)
    arm = np.where(np.arange(rows) % 2, "new", "old")
    y = 1 + a + rng.normal(size=rows) * (0.5 + 0.5 * a)
    return pd.DataFrame(
        {"y": y, "a": a, "arm": arm, "u": a + rng.normal(size=rows), "site": np.arange(rows) % 7}
    )


def test_they_are_satterthwaites_from_refits_without_each_row():
    data = skewed()
    res, plain = es.eerm(FORMULA, data).fit(lam=0), smf.ols("y ~ a + arm", data).fit(cov_type="HC3")
    assert_allclose(res.bse, plain.bse[res.bse.index])
    leverage = plain.get_influence().hat_matrix_diag
    high = np.flatnonzero(leverage > 0.1)
    moves = pd.DataFrame([smf.ols("y ~ a + arm", data.drop(row)).fit().params - plain.params for row in high])
    doubt = (1 - (0.1 / leverage[high]) ** 2) @ (moves / plain.bse) ** 4 / 2
    df = 1 / (1 / 97 + np.maximum(doubt - 0.005, 0))[res.bse.index]
    assert 4 < df["a"] < 15 and df["arm[T.old]"] == pytest.approx(97)
    assert_allclose(res.conf_int()[1] - res.params, stats.t.ppf(0.975, df) * res.bse)
    words = " ".join(str(res.summary()).split())
    assert f"a, so t has fewer degrees of freedom there: down to {df.min():.0f}." in words
    assert "high leverage" not in str(es.eerm(FORMULA, data.assign(a=np.log(data.a))).fit().summary())


def test_intervals_cover_where_t_on_all_the_rows_does_not():
    hits = []
    for seed in range(400):
        res = es.eerm(FORMULA, skewed(seed)).fit(lam=0, solver="exact")
        low, high = res.conf_int().loc["a"]
        hits.append([low < 1 < high, abs(res.params["a"] - 1) < stats.t.ppf(0.975, 97) * res.bse["a"]])
    default, on_all_rows = np.mean(hits, axis=0)
    assert default > 0.92 > on_all_rows


@pytest.mark.parametrize("form", [{}, {"lam": 0}, {"lam": 1}], ids=str)
def test_every_table_agrees(form):
    data = skewed()
    res = pickle.loads(pickle.dumps(es.eerm(FORMULA, data).fit(**form)))
    ends = res.conf_int()
    assert_allclose(res.t_test(np.eye(3)).conf_int(), ends)
    assert_allclose(res.t_test("a = 0").conf_int()[0], ends.loc["a"])
    assert_allclose(res.wald_test("a = 0").pvalue, res.pvalues["a"])
    assert_allclose(res.wald_test_terms().table["pvalue"]["a"], res.pvalues["a"])
    assert_allclose(res.get_margeff(data=data).conf_int(), ends.iloc[1:], 1e-6)
    assert_allclose(res.contrasts("arm")["p_value"], res.pvalues["arm[T.old]"])
    origin = pd.DataFrame({"a": [0, 1e9], "arm": "new"})
    assert_allclose(
        res.get_prediction(origin).conf_int().to_numpy() / [[1], [1e9]], ends.loc[["Intercept", "a"]], 1e-6
    )


def test_they_do_not_depend_on_the_route(monkeypatch):
    data = skewed(3).assign(copies=np.arange(100) % 2 + 1)

    def intervals(rows, **options):
        res = es.eerm(FORMULA, rows, known="factor(site)", **options).fit(lam=1)
        assert "high leverage" in " ".join(str(res.summary()).split())
        return np.vstack([res.conf_int(), res.get_prediction(data).conf_int()])

    usual = intervals(data.loc[data.index.repeat(data["copies"])])
    assert_allclose(intervals(data, freq_weights="copies"), usual, 1e-6)
    monkeypatch.setattr(absorbing, "LARGE_KNOWN", 2)
    assert_allclose(intervals(data, freq_weights="copies"), usual, 1e-6)
