"""Likelihoods and influence, against statsmodels and against fits that really leave a row out."""

import pickle

import dask.dataframe as dd
import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import eermstat as es
from eermstat.formula.design import absorbing

LINKS = sm.families.links
FAMILIES = [
    ("yes", sm.families.Binomial()),
    ("yes", sm.families.Binomial(LINKS.CLogLog())),
    ("n", sm.families.Poisson()),
    ("over", sm.families.NegativeBinomial(alpha=0.4)),
    ("amount", sm.families.Gamma(LINKS.Log())),
    ("amount", sm.families.InverseGaussian(LINKS.InversePower())),
]
FIGURES = ["llf", "deviance", "aic", "bic"]


def figures(res):
    return [getattr(res, name) for name in FIGURES]


@pytest.mark.filterwarnings("ignore:The InversePower link")
@pytest.mark.parametrize(("response", "family"), FAMILIES)
def test_a_family_has_the_likelihood_of_statsmodels(cases, response, family):
    for weights in ({}, {"freq_weights": "f"}, {"weights": "f"}):
        res = es.eerm(f"{response} ~ a + g | u", cases, family=family, **weights).fit(lam=0)
        given = {name.replace("weights", "var_weights").replace("_var", ""): cases.f for name in weights}
        theirs = smf.glm(f"{response} ~ a + g", cases, family=family, **given).fit(tol=1e-13)
        assert_allclose(figures(res), [theirs.llf, theirs.deviance, theirs.aic, theirs.bic_llf], 1e-7)


def test_least_squares_counts_every_weight_and_stores_its_figures(cases):
    model = es.eerm("y ~ a + b + g | u", cases, weights="k")
    theirs, res = smf.wls("y ~ a + b + g", cases, weights=cases.k).fit(), model.fit(lam=2)
    assert_allclose(figures(model.fit(lam=0)), [theirs.llf, theirs.ssr, theirs.aic, theirs.bic])
    llf = stats.norm.logpdf(res.resid, scale=np.sqrt(np.mean(cases.k * res.resid**2) / cases.k)).sum()
    assert res.df_effective < 4
    assert_allclose([res.llf, res.aic], [llf, 2 * len(res.params) - 2 * llf])
    assert_allclose(pickle.loads(pickle.dumps(res)).glance()[FIGURES].iloc[0], figures(res))


def test_trials_exposure_and_calibration_have_their_own_densities(cases):
    data = cases.assign(s=np.minimum(cases.n, cases.visits + 1), t=cases.visits + 1)
    for rows in (data, dd.from_pandas(data, 3)):
        res = es.eerm("cbind(s, t - s) ~ a | u", rows, family="binomial", weights="k").fit(calibrate=True)
        assert_allclose(res.llf, data.k @ stats.binom.logpmf(data.s, data.t, res.predict(data)))
    res = es.eerm("n ~ a | u", cases, family="poisson", exposure="k").fit()
    assert_allclose(res.llf, stats.poisson.logpmf(cases.n, res.fittedvalues).sum())
    assert_allclose(res.deviance, np.sum(res.resid_deviance**2))
    res = es.eerm("y ~ a | u", cases, loss="absolute").fit()
    assert_allclose(res.llf, stats.laplace.logpdf(res.resid, scale=res.risk).sum())


def test_each_model_counts_its_parameters_or_has_no_likelihood(cases, models):
    extra = {"negbin": (4, 400), "multinomial": (6, 400), "ordinal": (5, 400), "cox": (2, cases.event.sum())}
    for name in ("huber", "hinge", "quasipoisson", *extra):
        res = es.eerm(f"{models[name][0]} ~ a + b | u", cases, **models[name][1]).fit(lam=0)
        count, size = extra.get(name, (np.nan, 1))
        assert np.isnan(res.llf) == (name not in extra)
        assert_allclose([res.aic, res.bic], np.array([2, np.log(size)]) * count - 2 * res.llf)


@pytest.mark.parametrize(("response", "family"), [("y", None), ("n", "poisson"), ("amount", "gamma")])
def test_absorbed_factors_count_as_their_columns(absorbed_and_not, response, family):
    ours, theirs = (each.fit(lam=1) for each in absorbed_and_not(f"{response} ~ a + b | u", family=family))
    assert_allclose(figures(ours), figures(theirs), 1e-7)
    ours, theirs = ours.get_influence(), theirs.get_influence()
    assert_allclose(ours.dfbeta, theirs.dfbeta[["a", "b"]], 1e-4, 1e-8)
    assert_allclose(ours.cooks_distance[0], theirs.cooks_distance[0], 1e-4, 1e-9)


def test_plain_influence_is_statsmodels(cases):
    peers = [
        smf.ols("y ~ a + g", cases).fit(),
        smf.glm("n ~ a + g", cases, family=sm.families.Poisson()).fit(tol=1e-13),
    ]
    for response, family, peer in zip(("y", "n"), (None, "poisson"), peers):
        res = es.eerm(f"{response} ~ a + g | u", cases, family=family).fit(lam=0, cov_type="nonrobust")
        ours, theirs = res.get_influence(), peer.get_influence()
        assert_allclose(ours.cooks_distance, theirs.cooks_distance, 1e-6, 1e-12)
    assert_allclose(ours.summary_frame(), theirs.summary_frame()[list(ours.summary_frame())], 1e-5, 1e-9)


def changes(model, data, rows, **form):
    whole = model.fit(**form).tidy()["estimate"]
    return np.array(
        [whole - model.update(". ~ .", data.drop(row)).fit(**form).tidy()["estimate"] for row in rows]
    )


def test_dfbeta_is_exact_for_squared_loss_at_any_lam(cases):
    model = es.eerm("y ~ a + b + g + offset(c) | u | v", cases, weights="k")
    found = model.fit(lam=[1, 3]).get_influence().dfbeta
    assert_allclose(found.head(3), changes(model, cases, range(3), lam=[1, 3]), 1e-7)
    lazy = model.update(". ~ .", dd.from_pandas(cases, 3)).fit(lam=[1, 3]).get_influence()
    assert_allclose(lazy.dfbeta.compute(), found, 1e-7)
    assert lazy.summary_frame().compute().shape == (400, 7)


@pytest.mark.parametrize(
    ("name", "form"),
    [(name, {}) for name in ("binomial", "huber", "multinomial", "ordinal", "cox")]
    + [("squared", {"calibrate": True}), ("binomial", {"calibrate": True}), ("squared", {"l1": 0.3})],
)
def test_dfbeta_is_close_to_a_refit(cases, models, name, form):
    data = cases.assign(u=cases.u.where(cases.index % 3 > 0))
    options = models[name][1] | ({"delta": 1.0} if name == "huber" else {})
    model = es.eerm(f"{models[name][0]} ~ a + b + c | u", data, **options)
    found, want = (
        model.fit(lam=0.5, **form).get_influence().dfbeta.head(4),
        changes(model, data, range(4), lam=0.5, **form),
    )
    assert np.linalg.norm(found - want) < 0.06 * np.linalg.norm(want)


def test_a_frequency_loses_one_case_and_a_lone_row_has_no_distance(cases, repeated):
    counted = es.eerm("n ~ a + g | u", cases, family="poisson", freq_weights="f").fit(lam=1).get_influence()
    rows = es.eerm("n ~ a + g | u", repeated, family="poisson").fit(lam=1).get_influence()
    assert_allclose(counted.cooks_distance[0].repeat(cases.f), rows.cooks_distance[0], 1e-5)
    lone = es.eerm("y ~ a + g | u", cases.assign(g=["z", *cases.g[1:]])).fit(lam=0)
    assert list(np.flatnonzero(lone.get_influence().cooks_distance[0].isna())) == [0]
    with pytest.raises(es.EERMError, match="training rows"):
        pickle.loads(pickle.dumps(lone)).get_influence()


def test_calibration_does_not_stretch_an_infinite_weight(cases):
    data = cases.assign(yes=cases.yes * (cases.g != "r"))
    res = es.eerm("yes ~ a + b + g | u", data, family="binomial", known="g").fit(lam=1, calibrate=True)
    assert_allclose(res.df_effective, res.leverage.sum() + 1, 1e-6)


def test_a_signals_absorbed_factor_changes_no_influence(cases, monkeypatch):
    def distances():
        res = es.eerm("kind ~ a | factor(person)", cases, family="multinomial").fit(lam=1)
        return res.get_influence().cooks_distance[0], bool(res.model.design.absorbed)

    columns, _ = distances()
    monkeypatch.setattr(absorbing, "LARGE_SIGNAL", 20)
    found, absorbed = distances()
    assert absorbed and np.allclose(found, columns, 1e-5)


def test_dfbeta_allows_for_an_exposure_and_for_absorbed_levels(cases):
    model = es.eerm("n ~ a + b | u", cases, family="poisson", exposure="k", known="factor(person)")
    for form in ({"lam": 1}, {"lam": 1, "calibrate": True}):
        found, want = (
            model.fit(**form).get_influence().dfbeta.head(3),
            changes(model, cases, range(3), **form),
        )
        assert np.linalg.norm(found - want) < 0.15 * np.linalg.norm(want)
