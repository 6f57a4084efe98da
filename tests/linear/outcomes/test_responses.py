"""What each kind of response offers, and what happens to awkward ones."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

import eermstat as es
from eermstat.estimators import EERMClassifier


def fit(formula, data, family=None, **options):
    return es.eerm(formula, data, family=family).fit(**options)


def words(res):
    return " ".join(str(res.summary()).split())


@pytest.mark.parametrize("form", [{}, {"lam": 1}, {"eta": -1}, {"calibrate": True}])
def test_multinomial_predictions_do_not_depend_on_the_reference_class(data, form):
    first, other = (
        fit(f"{y} ~ a + b + c | u", data, "multinomial", **form) for y in ("kind", "relevel(kind, 'z')")
    )
    assert other.classes == ["z", "x", "y"] and "against z" in words(other)
    assert_allclose(
        *(res.get_prediction(data).summary_frame().sort_index(axis=1) for res in (first, other)), rtol=1e-6
    )


def test_multinomial_results_are_laid_out_as_statsmodels(data):
    res = fit("kind ~ a + b | u", data, "multinomial", lam=0, cov_type="nonrobust")
    theirs = sm.MNLogit(data["kind"], sm.add_constant(data[["a", "b"]])).fit(disp=0)
    assert list(res.params) == ["y", "z"] and list(res.params.index) == ["Intercept", "a", "b"]
    for name in ("params", "bse", "tvalues", "pvalues"):
        assert_allclose(getattr(res, name), getattr(theirs, name), rtol=1e-6)
    assert_allclose(res.conf_int(), theirs.conf_int(), rtol=1e-6)
    assert_allclose(
        res.predict(data, "linear").iloc[:, 1:], sm.add_constant(data[["a", "b"]]) @ res.params.to_numpy()
    )
    joint = res.wald_test("y:a = 0, z:a = 0").statistic
    assert res.wald_test_terms().table.loc["a", "statistic"] == pytest.approx(joint)


@pytest.mark.parametrize(("family", "y"), [("multinomial", "kind"), ("ordinal", "rank")])
def test_a_probabilitys_error_is_the_delta_methods(data, family, y):
    res, x = fit(f"{y} ~ a + b | u", data, family), data[["a", "b"]].to_numpy()[0]

    def chances(w):
        if family == "ordinal":
            return np.diff(special.expit(w[2:] - x @ w[:2]), prepend=0, append=1)
        return special.softmax(np.r_[0, w.reshape(2, 3) @ np.r_[1, x]])

    w = res.tidy()["estimate"].to_numpy()
    slopes = np.array([chances(w + step) - chances(w - step) for step in 1e-6 * np.eye(len(w))]) / 2e-6
    found = res.get_prediction(data.head(1)).summary_frame().iloc[0]
    assert_allclose(found["mean"], chances(w))
    assert_allclose(
        found["mean_se"] ** 2, np.diag(slopes.T @ res.cov_params().to_numpy() @ slopes), rtol=1e-6
    )
    assert (found["mean_ci_lower"] < found["mean"]).all() and (found["mean"] < found["mean_ci_upper"]).all()


@pytest.mark.parametrize(
    ("family", "y"), [("multinomial", "kind"), ("ordinal", "rank"), (None, "Surv(t, e)")]
)
def test_signal_weights_are_the_regression_of_the_linear_predictor(data, family, y):
    res = fit(f"{y} ~ a + b | u", data, family)
    linear = res.predict(which="linear").to_numpy().reshape(len(data), -1)[:, -2:]
    assert_allclose(res.signal_params, np.polyfit(data["u"], linear, 1)[::-1].T.ravel())


def test_two_ranks_are_logistic_regression_with_or_without_an_offset(data):
    ranks, logistic = (
        fit("e ~ a + offset(b) | u", data, family, lam=1) for family in ("ordinal", "binomial")
    )
    assert_allclose([-ranks.thresholds["False|True"], *ranks.params], logistic.params)
    assert_allclose(ranks.predict(data)[True], logistic.predict(data))
    assert list(ranks.bse.index) == list(ranks.conf_int().index) == ["a"]


def test_an_order_is_declared_listed_or_numeric(data):
    names = ["none", "mild", "bad", "awful"]
    data["text"] = np.array(names)[data["rank"]]
    data["declared"] = pd.Categorical(data["text"], names, ordered=True)
    expected = fit("rank ~ a | u", data, "ordinal")
    for y in ("declared", "factor(text, levels = c('none', 'mild', 'bad', 'awful'))", "I(rank / 2 - 7)"):
        assert_allclose(fit(f"{y} ~ a | u", data, "ordinal").thresholds, expected.thresholds)
    assert "none < mild < bad < awful" in words(fit("declared ~ a | u", data, "ordinal"))


def test_counts_that_vary_less_than_poissons_get_poissons_fit(data):
    data["n"] = np.random.default_rng(0).binomial(6, special.expit(data["b"]))
    res = fit("n ~ a + b | u", data, "negbin")
    assert res.theta == np.inf and "no more than Poisson's" in words(res)
    assert_allclose(res.tidy(), fit("n ~ a + b | u", data, "poisson").tidy())


@pytest.mark.parametrize(("level", "theta", "rows"), [(5, 0.05, 2000), (1e9, 1e4, 2000), (3, 2, 100_000)])
def test_theta_is_found_for_any_size_of_count_or_sample(level, theta, rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    data = pd.DataFrame({"x": x, "n": rng.poisson(level * np.exp(x / 3) * rng.gamma(theta, 1 / theta, rows))})
    assert fit("n ~ x | 1", data, "negbin", lam=1).theta == pytest.approx(theta, rel=7 / np.sqrt(rows))


@pytest.mark.parametrize(
    "event", ["as.numeric(e)", "I(e + 1)", "event = e", "ifelse(e, 'dead', 'alive') == 'dead'"]
)
def test_an_event_is_coded_as_in_r(data, event):
    assert_allclose(fit(f"Surv(t, {event}) ~ a | u", data).params, fit("Surv(t, e) ~ 0 + a | u", data).params)


def test_times_that_differ_by_rounding_are_tied(data):
    shifted = fit("Surv(t + 70 + b - (70 + b) + 1, e) ~ a | u", data)
    assert_allclose(shifted.params, fit("Surv(t, e) ~ a | u", data).params)


def test_a_feature_that_the_strata_decide_is_aliased(data):
    res = fit("Surv(t, e) ~ a * kind + strata(kind) | u", data, lam=0)
    alone = fit("Surv(t, e) ~ a | u", data[data["kind"] == "x"], lam=0)
    assert res.params[["kind[T.y]", "kind[T.z]"]].isna().all()
    assert res.params["a"] == pytest.approx(alone.params["a"])
    assert_allclose(
        res.survival(data[data["kind"] == "x"], 0.5), alone.survival(data[data["kind"] == "x"], 0.5)
    )


def test_matched_pairs_are_logistic_regression_on_differences(make):
    data = make(400).assign(pair=np.arange(400) // 2, e=True, t=lambda d: d["t"] + d["k"] / 100)
    first, second = (data.sort_values("t").groupby("pair").nth(at).set_index("pair")["a"] for at in (0, 1))
    expected = sm.GLM(np.ones(200), first - second, sm.families.Binomial()).fit()
    res = fit("Surv(t, e) ~ a + strata(pair) | u", data, lam=0, cov_type="nonrobust")
    assert_allclose([res.params["a"], res.bse["a"]], [expected.params["a"], expected.bse["a"]], rtol=1e-6)


def test_a_hazard_that_overflows_leaves_the_other_rows_fit(data):
    data["t"] += 1
    outlier = data.head(1).assign(a=2000, t=0.5, e=True)
    res, rest = (fit("Surv(t, e) ~ a + b | u", rows, lam=0) for rows in (pd.concat([outlier, data]), data))
    assert_allclose(res.tidy().iloc[:, :2], rest.tidy().iloc[:, :2], rtol=1e-5)
    assert_allclose(res.survival(data.head(), 1.5), rest.survival(data.head(), 1.5), rtol=1e-6)


def test_survival_curves_start_at_one_and_end_with_the_follow_up(data):
    res = fit("Surv(t + 1, e) ~ a + strata(kind) | u", data)
    new = data.head(3).assign(a=[3, np.nan, 3], kind=["x", "x", None])
    curves = res.survival(new, [0, 1.5, 100])
    hazard = res.baseline_hazard["x"].asof(1.5) * res.predict(new).iloc[0]
    assert_allclose(curves, [[1, np.exp(-hazard), np.nan], *[[np.nan] * 3] * 2])
    assert res.n_events == data["e"].sum() and f"Events: {res.n_events} " in words(res)
    assert len(res.plot("survival").lines) == 3 and len(res.plot("survival", new=new.head(1)).lines) == 1
    ax = res.plot("survival", new=new.set_axis(["Ann", "Bo", "Cy"]))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["Ann"] and len(ax.lines) == 1
    assert ax.get_title("left") == "No curve for rows Bo, Cy: a value is missing"
    with pytest.raises(es.EERMError, match="no row of new has a curve"):
        res.plot("survival", new=new.tail(2))


def test_a_level_that_lacks_a_class_or_an_event_is_a_limit(data):
    data["g"] = (data["kind"] != "z") & ~data["e"] & (data["k"] > 2)
    res = fit("Surv(t, e) ~ a + g | u", data, lam=0)
    assert res.params["a"] == pytest.approx(fit("Surv(t, e) ~ a | u", data[~data["g"]], lam=0).params["a"])
    assert "stand for infinity, and have no test: g[T.True]" in words(res)
    res = fit("kind ~ a + g | u", data, "multinomial", lam=0)
    assert res.predict(data[data["g"]])["z"].max() < 1e-10 and res.bse.isna().sum().tolist() == [0, 1]


def test_a_class_of_one_row_is_fitted_and_cross_validated(data):
    data.loc[data["a"].sub(3).abs().idxmin(), "kind"] = "zz"
    model = es.eerm("kind ~ a | u", data, family="multinomial")
    assert model.fit().predict()["zz"].sum() == pytest.approx(1)
    assert len(model.cv(2, lam=[1]).table) == 1  # though one fold lacks the class
    data.loc[0, "kind"] = "zz"  # two rows are never put in one fold
    model = es.eerm("kind ~ a | u", data, family="multinomial")
    assert all(
        np.isfinite(model.cv(2, lam=[np.inf], random_state=seed).table["risk"][0]) for seed in range(6)
    )


@pytest.mark.parametrize(
    ("formula", "family", "cause"),
    [
        ("Surv(t, t < 0) ~ a | u", None, "has no event"),
        ("Surv(t - 1, e) ~ a | u", None, "time cannot be negative"),
        ("Surv(t, rank) ~ a | u", None, "holds 0, 1, 2, 3.*rank == 3"),
        ("Surv(t, kind) ~ a | u", None, "kind == 'z'"),
        ("Surv(k, t, e) ~ a | u", None, "must end after it starts"),
        ("Surv(t, e) ~ strata(kind) | u", None, "at least one feature"),
        ("Surv(t, e) ~ kind + strata(kind) | u", None, "the strata decide it"),
        ("Surv(t, e) ~ a | 0 + u", None, "cannot be removed"),
        ("Surv(t, e) ~ a | u", "poisson", "leave out family"),
        ("Surv(k, e) ~ I(-k) | u", None, "perfect separation: I"),
        ("t ~ a | u", "cox", r"Surv\(time, event\)"),
        ("t ~ a + strata(kind) | u", None, "strata belong to Cox's model"),
        ("kind ~ a | u", None, "family='multinomial' or 'ordinal'"),
        ("kind ~ a | u", "ordinal", "needs the order of kind"),
        ("factor(kind) ~ a | u", "ordinal", "needs the order"),
        ("rank ~ 0 + a | u", "ordinal", "thresholds take the intercept's place"),
        ("cut(a, 3) ~ a | u", "ordinal", "perfect separation: a"),
        ("b ~ a | u", "ordinal", "300 classes.* 250"),
        ("b ~ a | u", "multinomial", "300 classes.* 100"),
        ("I(t < 0) ~ a | u", "multinomial", "nothing to predict"),
        ("round(k * 30) ~ factor(round(10 * u)) * a | u", "multinomial", "limit of 5,000"),
        ("kind ~ a + offset(b) | u", "multinomial", "no offset"),
        ("b ~ a | u", "negbin", "zero or more"),
    ],
)
def test_an_error_names_the_cause(data, formula, family, cause):
    with pytest.raises(es.EERMError, match=cause):
        fit(formula, data, family, lam=0)


def test_plots_and_the_page_work(outcome, make, tmp_path):
    res = outcome.model(make(150), "a + b | u").fit()
    drawn = [label.get_text() for label in res.plot("weights").get_yticklabels()]
    assert drawn == [name for name in res.tidy().index if name[-1] in "ab"]
    assert "predicted" in res.plot("predictions").get_ylabel()
    assert "residual" in res.plot("residuals").get_ylabel()
    assert res.model.endog_names in res.report(tmp_path / "fit.html").read_text()


def test_the_classifier_takes_several_classes():
    X, y = load_iris(return_X_y=True)
    X, y = X[:, :1], np.array(list("cab"))[y]
    ours, theirs = (
        EERMClassifier(lam=0).fit(X, y),
        LogisticRegression(C=1e12, tol=1e-12, max_iter=999).fit(X, y),
    )
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    assert (ours.predict(X) == theirs.predict(X)).all()
    weighted = EERMClassifier().fit(X, y, sample_weight=y != "a")
    assert_allclose(weighted.coef_, EERMClassifier().fit(X[y != "a"], y[y != "a"]).coef_)
    assert list(weighted.classes_) == ["b", "c"]


@pytest.mark.parametrize(("family", "y"), [("ordinal", "rank"), (None, "Surv(t, e)")])
def test_the_only_row_of_a_level_gets_the_models_own_noise(data, family, y):
    data["alone"] = data.index == data.index[(data["rank"] == 1) & data["e"] & (data["t"] > 0.4)][0]
    default, modelled, naive = (
        fit(f"{y} ~ a + alone | u", data, family, lam=0, cov_type=kind).bse["alone[T.True]"]
        for kind in (None, "nonrobust", "HC1")
    )
    assert naive < modelled / 3 and default == pytest.approx(modelled, rel=0.25)


def test_no_penalty_changes_theta_so_a_grid_of_them_is_made_of_single_fits(data):
    model = es.eerm("n ~ a + b + c | u", data, family="negbin")
    path = model.path(lam=1, l1="auto")
    res = model.fit(lam=1, l1=path.table["l1"][20])
    assert res.theta == model.fit(lam=0).theta
    assert_allclose(res.params, path.params.iloc[20], atol=1e-8)
    few = es.eerm("n ~ a * factor(site) | u", data[:60], family="negbin").fit(lam=1, l2=0.1)
    assert few.theta == pytest.approx(fit("n ~ 1 | 1", data[:60], "negbin").theta)


@pytest.mark.parametrize("library", ["nullable", "arrow", "polars"])
def test_any_kind_of_frame_gives_the_same_fit(outcome, data, library):
    data["t"] = data["t"].astype("float32")
    data["n"], data["rank"] = data["n"].astype("uint8"), data["rank"].astype("int8")
    whole = outcome.model(data[1:]).fit()
    gaps = data.convert_dtypes(dtype_backend="numpy_nullable" if library == "nullable" else "pyarrow")
    gaps.loc[0, ["kind", "rank", "n", "e"]] = pd.NA
    res = outcome.model(pl.from_pandas(gaps) if library == "polars" else gaps).fit()
    assert_allclose(res.tidy(), whole.tidy(), rtol=1e-6)


def test_results_stored_in_version_2_open():
    stored = pickle.loads((Path(__file__).parent / "results-2.pickle").read_bytes())
    for res, new, predictions, errors in stored:
        assert_allclose(res.predict(new), predictions)
        assert_allclose(res.bse, errors)
        assert "KKT certificate: holds" in words(res)
    assert stored[-1][0].survival(new, 0.3).notna().all(axis=None) and stored[2][0].theta < np.inf
