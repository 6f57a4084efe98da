"""Paths, cross-validation, the Gaussian curve and comparisons."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold, LeaveOneGroupOut, LeaveOneOut, StratifiedKFold

import eermstat as es

FORMULA = "y ~ a + b + c + g | u"
VARIANTS = [
    (FORMULA, {"weights": "k"}, {}),
    ("n ~ a + b + offset(c / 5) | u", {"family": "poisson"}, {}),
    ("y ~ a + b + c | u | v", {}, {}),
    (FORMULA, {}, {"l1": 0.1}),
]


@pytest.mark.parametrize(("formula", "options", "terms"), VARIANTS)
def test_the_path_is_the_fits_along_it(data, formula, options, terms):
    model = es.eerm(formula, data, **options)
    path = model.path(n=6, **terms)
    assert path.table["risk"].is_monotonic_increasing and path.table["cond_var"].is_monotonic_decreasing
    for at in (0, 2, 5):
        res = model.fit(lam=path.table.at[at, "lam"], **terms)
        assert_allclose(path.params.loc[at], res.params, 1e-7, 1e-10)
        want = res.glance().loc[0].drop("eta", errors="ignore").filter(path.table.columns)
        assert_allclose(path.table.loc[at, want.index], want.astype(float), 1e-7, 1e-10)
        assert_allclose(path.evaluate(data.head(50)).loc[at, "risk"], res.evaluate(data.head(50))["risk"])


def test_the_best_e_star_tops_the_path(data):
    model = es.eerm(FORMULA, data)
    assert 0 < model.fit(lam="e_star").e_star - model.path(n=2000).table["e_star"].max() < 1e-5


@pytest.mark.parametrize(("formula", "options", "terms"), VARIANTS)
def test_cross_validation_is_refitting_on_each_split(data, formula, options, terms):
    splitter, lams = KFold(3, shuffle=True, random_state=0), [0, 2.0]
    table = es.eerm(formula, data, **options).cv(splitter, lam=lams, **terms).table
    for at, lam in enumerate(lams):
        scores, sizes = [], []
        for train, test in splitter.split(data):
            res = es.eerm(formula, data.iloc[train], **options).fit(lam=lam, **terms)
            scores.append(res.evaluate(data.iloc[test]).filter(regex="risk|cond_var"))
            sizes.append(data["k"].iloc[test].sum() if "weights" in options else len(test))
        assert_allclose(table.loc[at, scores[0].index], np.average(scores, 0, sizes), 1e-7)


@pytest.mark.parametrize("formula", [FORMULA, "y ~ a + I(2 * a) + I(1 * (site == 0)) | u"])
def test_folds_from_one_pass_are_those_of_a_splitter(make_data, formula):
    data = make_data(24)
    model, grouped = es.eerm(formula, data, weights="k"), es.eerm(formula, data, groups="site")
    assert_allclose(model.cv(24, n=5).table.iloc[:-1], model.cv(LeaveOneOut(), n=5).table.iloc[:-1], 1e-7)
    assert_allclose(
        grouped.cv(12, n=5).table.iloc[:-1], grouped.cv(LeaveOneGroupOut(), n=5).table.iloc[:-1], 1e-7
    )


def test_cross_validation_is_seeded_and_picks_the_least_risk(data):
    model = es.eerm(FORMULA, data)
    cv = model.cv(random_state=1)
    assert cv.table.equals(model.cv(random_state=1).table) and not cv.table.equals(
        model.cv(random_state=2).table
    )
    table = cv.table.set_index("lam")
    assert cv.lam_min == table["risk"].idxmin()
    assert cv.lam_min <= cv.lam_1se < np.inf
    logistic = es.eerm("yes ~ a + b | u", data, family="binomial")
    assert_allclose(*(logistic.cv(StratifiedKFold(3), n=4, n_jobs=jobs).table for jobs in (None, 2)))
    for folds in (1, 201, 2.5, [([0, 1], [999])]):
        with pytest.raises(es.EERMError, match="folds"):
            model.cv(folds)


def test_the_gaussian_curve_at_a_samples_moments_is_its_path(data):
    numeric, etas = data[["a", "b", "y", "u"]], [-3, -1, 0, 2]
    curve = es.GaussianRiskCurve(numeric.cov(ddof=0), numeric.mean(), x=["a", "b"], y="y", u=["u", "y"])
    model = es.eerm("y ~ a + b | u + y", data)
    path, res = model.path(eta=etas), model.fit(eta=-1)
    assert_allclose([curve(etas), res.risk_curve(etas)], [path.table["risk"]] * 2)
    assert_allclose(curve.params(etas), path.params)
    assert_allclose(
        [curve.knee, curve(-1), *curve.params(-1)], [res.entropy_bounds.knee, res.risk, *res.params]
    )


def test_a_populations_curve_is_the_papers():
    names = ["x", "y", "u"]
    cov = pd.DataFrame([[4, 3, 1], [3, 5, 0], [1, 0, 1]], names, names)
    curve, eta = es.GaussianRiskCurve(cov, x="x", y="y", u="u"), -0.3
    assert_allclose(curve(eta), 4 * np.exp(2 * eta) / 3 - 2 * 3 * np.exp(eta) / np.sqrt(3) + 5)  # (30)
    for bad, cause in [
        (cov.to_numpy(), "DataFrame"),
        (cov - 3 * np.eye(3), "semidefinite"),
        (cov.iloc[:2, :2], "'u'"),
    ]:
        with pytest.raises(es.DataError, match=cause):
            es.GaussianRiskCurve(bad, x="x", y="y", u="u")


def test_e_star_is_a_harmonic_mean():
    assert_allclose(es.e_star([0, 1, 1, 0.2], [0, 1, 0, 0.6]), [1, 0, 0, 2 / (1 / 0.8 + 1 / 0.4)])
    with pytest.raises(es.EERMError, match="between 0 and 1"):
        es.e_star(1.5, 0)


def test_compare_ranks_signals_on_one_scale_and_flags_what_differs(data, make_data):
    fits = {signal: es.eerm(f"y ~ a | {signal}", data).fit(lam="e_star") for signal in ("u", "1")}
    new = make_data(seed=1)
    found = es.compare(fits, new)
    assert_allclose(found.table["e_star"], 0.75)
    assert found.table["e_star_common"].idxmax() == "u" and not found.flags
    assert_allclose(found.table.at["u", "held_out_risk"], np.mean((new["y"] - fits["u"].predict(new)) ** 2))
    mixed = es.compare([fits["u"], es.eerm("y ~ a + b | u", data).fit(), es.eerm("y ~ a | u", new).fit()])
    assert (
        "other features" in mixed.flags[0]
        and "other rows" in mixed.flags[1]
        and mixed.flags[1] in " ".join(str(mixed).split())
    )
    assert mixed.table["e_star_common"].isna().all() and len(found.plot().lines) >= 2
