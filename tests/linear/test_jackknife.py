"""HC3 and CR3 against the fits that leave each row, or each cluster, out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import eermstat as es

CASES = {
    "plain ERM": ("y ~ a + b + g | u", 0),
    "one user": ("y ~ a + b + g | u", 2),
    "a feature in the signal": ("y ~ a + b + c | a + g", 50),
    "two users": ("y ~ a + b + c | u | v + g", [1, 3]),
    "a factor held as codes": ("y ~ a + b + many | u", 1),
    "a feature that is nearly the signal": ("y ~ a + b | I(a + 1e-5 * v)", 1e10),
    "the far end": ("y ~ a + b + c | a + b", np.inf),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("unit", ["row", "cluster"])
def test_errors_are_those_of_refitting_without_each(make_data, name, unit):
    (formula, lam), data = CASES[name], make_data(72 if "many" in CASES[name][0] else 30)
    data["many"] = np.resize(list("ABCDEFGHIJKL"), len(data))
    data["unit"] = np.arange(len(data)) if unit == "row" else np.minimum(np.arange(len(data)) // 4, 5)
    if (
        unit == "cluster" and "many" in formula
    ):  # a level that lies in a few clusters would get the pooled noise
        data["unit"] = np.arange(len(data)) % 7

    def fit(rows, groups=None):
        return es.eerm(formula, rows, weights="k", groups=groups).fit(lam=lam)

    res = fit(data, "unit" if unit == "cluster" else None)
    moves = np.array([fit(data[data["unit"] != each]).params - res.params for each in data["unit"].unique()])
    assert res.cov_type == {"row": "HC3", "cluster": "CR3"}[unit]
    assert_allclose(res.cov_params(), moves.T @ moves, 1e-4, 1e-10)


@pytest.mark.parametrize("form", [{"explainability": 0.3}, {"keep": 0.9}, {"risk_budget": 0.02}])
@pytest.mark.parametrize("unit", ["row", "cluster"])
def test_where_the_data_choose_lam_they_are_nearly_those_of_refitting(make_data, form, unit):
    data = make_data(30).assign(unit=np.arange(30) // (1 if unit == "row" else 3))
    data.loc[0, ["a", "u", "y"]] = 6, 4, 4  # a row of high leverage, so that HC1 would be far off

    def fit(rows, **options):
        return es.eerm("y ~ a | u", rows, groups=None if unit == "row" else "unit").fit(
            **form, **options, solver="exact"
        )

    res = fit(data)
    moves = np.array([fit(data[data["unit"] != each]).params - res.params for each in data["unit"].unique()])
    assert_allclose(res.bse, np.linalg.norm(moves, axis=0), 0.2)
    assert fit(data, cov_type="HC1").bse["a"] < 0.75 * res.bse["a"]


@pytest.mark.parametrize("groups", [None, "site"])
@pytest.mark.parametrize("lam", [0, 1])
def test_the_only_row_of_a_level_gets_the_pooled_variance(data, groups, lam):
    data["level"] = ["lone", *["common"] * (len(data) - 1)]
    model = es.eerm("y ~ a + b + c + level | u + level", data, groups=groups)
    pooled = model.fit(lam=0, cov_type="nonrobust").bse["level[T.lone]"]
    assert model.fit(lam=lam).bse["level[T.lone]"] == pytest.approx(pooled, rel=0.05)


@pytest.mark.parametrize("groups", [None, "site"])
def test_a_lone_rows_error_shrinks_with_its_weight_and_does_not_grow_with_its_effect(data, groups):
    data["level"] = ["lone", *["common"] * (len(data) - 1)]
    data.loc[0, "y"] += 8
    model = es.eerm("y ~ a + b + c + level | u", data, groups=groups)
    pooled = model.fit(lam=0, cov_type="nonrobust").bse["level[T.lone]"]
    assert model.fit(lam=1).bse["level[T.lone]"] == pytest.approx(pooled / 2, rel=0.1)


@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_small_levels_do_not_unsettle_a_loss_that_is_straight_in_places(make_data, loss):
    data = make_data(300).assign(level=np.arange(300) % 60, site=np.arange(300) % 13)
    data.loc[data["level"] < 3, "site"] = 0  # these levels lie within a cluster
    robust, squared = (
        es.eerm("y ~ a + b + c + factor(level) | u", data, groups="site", loss=each).fit(lam=0)
        for each in (loss, "squared")
    )
    assert (robust.bse / squared.bse)[["a", "b", "c"]].between(0.7, 5).all()
    assert robust.entropy_bounds.corrected == pytest.approx(squared.entropy_bounds.corrected, abs=0.2)


@pytest.mark.parametrize("lam", [0, 1])
def test_the_clusters_own_effects_leave_the_slopes_their_jackknife(make_data, lam):
    data = make_data(60).assign(unit=np.arange(60) % 6)

    def fit(rows):
        return es.eerm("y ~ a + b + factor(unit) | u", rows, groups="unit").fit(lam=lam)

    res = fit(data)
    moves = [(fit(data[data["unit"] != each]).params - res.params)[["a", "b"]] for each in range(6)]
    assert_allclose(res.bse[["a", "b"]], np.linalg.norm(moves, axis=0), 1e-6)
    assert 0 < res.entropy_bounds.corrected - res.entropy < 0.3
