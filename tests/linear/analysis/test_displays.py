"""The numbers that the plots of effects, calibration and residuals draw; and the rows that a summary lists."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.duration.survfunc import SurvfuncRight
from statsmodels.stats.proportion import proportion_confint

import eermstat as es


def band(ax):
    """The lower and the upper edge of the filled area."""
    return (
        pd.DataFrame(ax.collections[0].get_paths()[0].vertices).groupby(0)[1].agg(["min", "max"]).to_numpy()
    )


def bars(ax):
    return np.array(ax.collections[0].get_segments())[:, :, 1]


def test_an_effect_of_the_only_input_is_its_prediction_with_its_interval(cases):
    model = es.eerm("n ~ ns(a, 3) + offset(c) | u", cases, family="poisson")
    res = model.fit(lam=2)
    ax = res.plot("effect", term="ns(a, 3)", alpha=0.1)
    (x, own), (_, plain) = (line.get_data() for line in ax.lines)
    grid = pd.DataFrame({"a": x, "c": 0.0})
    assert_allclose([own, plain], [res.predict(grid), model.fit(lam=0).predict(grid)])
    assert_allclose(band(ax), res.get_prediction(grid).conf_int(alpha=0.1))
    assert (x[0], x[-1], ax.get_xlabel()) == (cases.a.min(), cases.a.max(), "a")
    assert "offset" in ax.get_title("right")


@pytest.mark.parametrize(("name", "which"), [("multinomial", "mean"), ("ordinal", "linear"), ("cox", "mean")])
def test_an_effect_averages_over_the_other_inputs(cases, models, name, which):
    res = pickle.loads(
        pickle.dumps(es.eerm(f"{models[name][0]} ~ a * g | u", cases, **models[name][1]).fit())
    )
    level = {"level": 1} if name == "multinomial" else {}
    ax = res.plot("effect", term="g", which=which, data=cases, **level)
    want = np.array([np.mean(res.predict(cases.assign(g=each), which), axis=0) for each in "pqr"])
    assert_allclose(ax.lines[0].get_ydata(), want[:, 1] if level else want)
    assert [label.get_text() for label in ax.get_xticklabels()] == list("pqr")


def test_the_band_allows_for_absorbed_levels(absorbed_and_not):
    models = absorbed_and_not("y ~ a + b | u")
    ours, theirs = (band(each.fit(lam=0, cov_type="nonrobust").plot("effect", term="a")) for each in models)
    assert_allclose(ours, theirs, 1e-6)


def test_predictions_leave_the_offset_out(cases):
    res = es.eerm("n ~ a + b | u", cases, family="poisson", exposure="k").fit()
    assert_allclose(res.plot("predictions").lines[-1].get_ydata(), res.fittedvalues / cases.k)


def test_calibration_has_each_bins_share_with_wilsons_interval(cases):
    res, new = es.eerm("yes ~ a + b | u", cases[:200], family="binomial").fit(), cases[200:]
    groups = new.assign(p=res.predict(new)).groupby(pd.qcut(res.predict(new), 4), observed=True)
    ax = res.plot("calibration", new=new, bins=4)
    assert_allclose(ax.lines[0].get_xydata(), groups[["p", "yes"]].mean())
    assert_allclose(bars(ax).T, proportion_confint(groups.yes.sum(), 50, method="wilson"))
    stored = pickle.loads(pickle.dumps(res))
    assert_allclose(bars(stored.plot("calibration")), bars(res.plot("calibration")))


def test_cells_are_calibrated_as_their_rows(cases):
    rows = cases.assign(a=cases.a.round(), no=1 - cases.yes)
    cells = rows.groupby(["a", "g"], as_index=False)[["yes", "no"]].sum()
    ours = es.eerm("cbind(yes, no) ~ a + g | g", cells, family="binomial").fit(lam=1)
    theirs = es.eerm("yes ~ a + g | g", dd.from_pandas(rows, 2), family="binomial").fit(lam=1)
    assert_allclose(bars(ours.plot("calibration")), bars(theirs.plot("calibration")))
    assert_allclose(band(ours.plot("residuals")), band(theirs.plot("residuals")), 1e-6)


def test_survival_is_calibrated_against_kaplan_and_meier_and_a_quantile_against_its_own(cases):
    res = es.eerm("Surv(time, event) ~ a + b | u", cases).fit()
    ((predicted, observed),) = res.plot("calibration", bins=1, time=0.5).lines[0].get_xydata()
    curve = SurvfuncRight(cases.time, cases.event)
    assert_allclose(observed, 1 - curve.surv_prob[curve.surv_times <= 0.5][-1])
    assert_allclose(predicted, 1 - res.survival(cases, [0.5]).mean().item())
    res = es.eerm("y ~ a + b | u", cases, loss="quantile", quantile=0.9).fit(lam=0)
    assert_allclose(*res.plot("calibration", bins=1).lines[0].get_data(), atol=1e-6)


def test_binned_residuals_show_a_missing_term(make_data):
    data = make_data(4_000)
    data["yes"] = np.random.default_rng(1).logistic(size=4_000) < data.a + data.a**2 / 2 - 1
    outside = []
    for terms in ("a + I(a^2)", "a"):
        ax = es.eerm(f"yes ~ {terms} | u", data, family="binomial").fit(lam=0).plot("residuals")
        outside.append(np.mean(np.abs(ax.lines[-1].get_ydata()) > band(ax)[:, 1]))
    assert outside[0] <= 0.12 < 0.3 < outside[1]


@pytest.mark.parametrize("name", ["binomial", "poisson", "negbin", "ordinal", "multinomial"])
def test_quantile_residuals_are_normal_if_the_family_is_right(cases, models, name):
    def normality(response):
        ax = es.eerm(f"{response} ~ a + b + c + g | u", cases, **models[name][1]).fit(lam=0).plot("qq")
        assert "quantile residual" in ax.get_ylabel()
        return stats.kstest(ax.lines[0].get_ydata(), "norm").pvalue

    assert normality(models[name][0]) > 0.05
    assert name != "poisson" or normality("I(3 * over)") < 1e-6


def test_every_model_has_every_plot_or_says_why_not(cases, models):
    for name, (response, options) in models.items():
        res = es.eerm(f"{response} ~ a + g | u", cases[:150], weights="k", **options).fit(n_boot=5)
        ax = res.plot("effect", term="a")
        assert np.isfinite(band(ax)).all()
        for kind in ("residuals", "qq", "scale", "predictions"):
            assert res.plot(kind, ax=ax) is ax
        top = res.get_influence().cooks_distance[0].idxmax()
        assert res.plot("influence", ax=ax).texts[0].get_text() == str(top)
        if name != "hinge":
            assert "observed" in res.plot("calibration", ax=ax).get_ylabel()
    with pytest.raises(es.EERMError, match="term="):
        res.plot("effect")
    with pytest.raises(es.EERMError, match="no calibration"):
        es.eerm("yes ~ a | u", cases, loss="hinge").fit().plot("calibration")


def listed(summary):
    return list(summary.sections[1].frame.index)


def test_patterns_choose_the_rows_of_a_summary(cases):
    res = es.eerm("y ~ a + log(size) + g + many | u", cases, known="many").fit()
    assert listed(res.summary(only=["log(size)", "^a$"])) == ["a", "log(size)"]
    assert listed(res.summary(drop=["g[", "Inter", "absent"])) == ["a", "log(size)"]
    assert listed(res.summary(only="many", drop="[D-Z]]$")) == ["many[T.B]", "many[T.C]"]
    assert "without 15 that only= or drop= hides" in str(res.summary(only="g[T.q]"))
    assert listed(es.compare([res]).summary(only="^a$")) == ["a"]
    with pytest.raises(es.EERMError, match="matches none"):
        res.summary(only="absent")


@pytest.mark.parametrize("scale", [1, 1e-7])
def test_a_long_name_never_repeats_the_table(cases, scale):
    name = "the_amount_that_was_spent_on_the_household_in_the_year_before_the_survey"
    summary = es.eerm(f"y ~ a + {name} | u", cases.assign(**{name: cases.b * scale})).fit().summary()
    assert sum(line.startswith("a  ") for line in summary.as_text().splitlines()) == 1
    assert sum(line.startswith("a &") for line in summary.as_latex().splitlines()) == 1
