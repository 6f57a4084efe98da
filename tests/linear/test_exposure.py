"""``exposure=``: a tariff is the same from policies, from cells, and from rates with weights."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.genmod.families import Poisson

import eermstat as es

FORMULA = "claims ~ area + age | band"


@pytest.fixture(scope="module")
def policies():
    rng = np.random.default_rng(3)
    age, area = rng.integers(6, size=3000), rng.choice(list("abcd"), 3000)
    years = rng.uniform(0.05, 1, 3000) * (1 + age)
    claims = rng.poisson(years * np.exp(-0.5 - 0.2 * age + 0.5 * (area == "c")))
    return pd.DataFrame({"claims": claims, "years": years, "age": age, "area": area, "band": age // 3})


def tariff(data, **options):
    return es.eerm(FORMULA, data, family="poisson", exposure="years", **options)


@pytest.mark.parametrize("form", [{"lam": 0.5}, {"eta": -2}, {"keep": 0.9}])
def test_cells_and_policies_give_the_same_weights(policies, form):
    cells = policies.groupby(["area", "age", "band"], as_index=False).sum()
    rows, pooled = tariff(policies).fit(**form), tariff(cells).fit(**form)
    assert 0 < rows.lam < np.inf
    assert_allclose(rows.params, pooled.params, rtol=1e-8)
    assert_allclose([rows.cond_var, rows.following], [pooled.cond_var, pooled.following], rtol=1e-7)


@pytest.mark.parametrize("cov_type", ["HC3", "HC1", "nonrobust", "CR3", "cluster"])
@pytest.mark.parametrize("form", [{"lam": 0.5}, {"explainability": 0.3}, {"keep": 0.9, "l2": 0.01}])
def test_a_rate_with_weights_is_the_same_fit(policies, form, cov_type):
    data = policies[:600].assign(broker=lambda d: d.index % 40, band=lambda d: d.band.where(d.index % 3 > 0))
    groups = "broker" if cov_type in ("CR3", "cluster") else None
    ours = tariff(data, groups=groups).fit(**form, cov_type=cov_type)
    rate = es.eerm(
        "I(claims / years) ~ area + age | band", data, family="poisson", weights="years", groups=groups
    )
    theirs = rate.fit(**form, cov_type=cov_type)
    assert_allclose(ours.tidy(), theirs.tidy(), rtol=1e-6, atol=1e-12)
    assert_allclose(ours.entropy_bounds.conf_int, theirs.entropy_bounds.conf_int, rtol=1e-6)
    assert_allclose(
        ours.evaluate(policies)[["risk", "cond_var"]], theirs.evaluate(policies)[["risk", "cond_var"]]
    )


def test_cross_validation_weighs_folds_by_exposure(policies):
    rate = es.eerm("I(claims / years) ~ area + age | band", policies, family="poisson", weights="years")
    assert_allclose(tariff(policies).cv(3, lam=[0, 1]).table, rate.cv(3, lam=[0, 1]).table, rtol=1e-7)


def test_plain_erm_and_its_predictions_are_statsmodels(policies):
    theirs = smf.glm("claims ~ area + age", policies, family=Poisson(), exposure=policies.years).fit(
        tol=1e-12
    )
    res = pickle.loads(pickle.dumps(tariff(policies).fit(lam=0, cov_type="nonrobust")))
    assert_allclose(res.bse, theirs.bse, rtol=1e-6)
    assert_allclose(res.predict(policies), theirs.fittedvalues, rtol=1e-8)
    assert_allclose(res.resid_deviance, theirs.resid_deviance, atol=1e-8)
    assert_allclose(res.risk, theirs.deviance / policies.years.sum())


def test_rows_of_no_exposure_are_dropped_unless_they_have_events(policies):
    idle = policies.assign(years=policies.years.where((policies.claims > 0) | (policies.index > 20), 0))
    assert tariff(idle).rows.dropped == {"zero exposure": (idle.years == 0).sum()}
    with pytest.raises(es.DataError, match="not 0, though the exposure 'years' is"):
        tariff(idle.assign(claims=1 + idle.claims))
    with pytest.raises(es.DataError, match="0 or more"):
        tariff(policies.assign(years=-policies.years))


def test_misuses_are_refused(policies):
    with pytest.raises(es.DataError, match="log link"):
        es.eerm(FORMULA, policies, exposure="years")
    with pytest.raises(es.EERMError, match="take it out of the formula"):
        es.eerm("claims ~ age + offset(log(years)) | band", policies, family="poisson", exposure="years")
