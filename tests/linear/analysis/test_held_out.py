"""Measures on other rows, a person's guesses, and paired comparisons."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn import metrics
from sklearn.model_selection import KFold, ShuffleSplit

import eermstat as es
from eermstat.linear.analysis.held_out import on_data
from eermstat.linear.analysis.paired import paired


def rms(values, weights=None):
    return np.sqrt(np.average(np.square(values), weights=weights))


@pytest.mark.parametrize("name", ["squared", "quantile", "poisson", "gamma"])
def test_amounts_have_rmse_and_mae(cases, models, name):
    response, options = models[name]
    res = es.eerm(f"{response} ~ a + g + offset(c / 4) | u", cases[:300], weights="k", **options).fit()
    new = cases[300:]
    errors = new[response] - res.predict(new)
    assert_allclose(
        res.evaluate(new)[["rmse", "mae"]], [rms(errors, new.k), np.average(abs(errors), weights=new.k)]
    )
    assert_allclose(res.evaluate(dd.from_pandas(new, 3)), res.evaluate(new))


def test_chances_have_the_measures_of_scikit_learn(cases):
    new = cases[300:].assign(a=cases.a.round())  # so that predictions tie
    res = es.eerm("yes ~ a + g | u", cases[:300], family="binomial", weights="k").fit()
    measures = metrics.log_loss, metrics.brier_score_loss, metrics.roc_auc_score
    want = [each(new.yes, res.predict(new), sample_weight=new.k) for each in measures]
    assert_allclose(res.evaluate(new)[["log_loss", "brier", "auc"]], want)
    for response, family in (("kind", "multinomial"), ("rank", "ordinal")):
        res = es.eerm(f"{response} ~ a + g | u", cases[:300], family=family).fit()
        y, chances = new[response], res.predict(new)
        brier = np.square(pd.get_dummies(y) - chances).sum(axis=1).mean()
        want = [metrics.log_loss(y, chances), brier, metrics.roc_auc_score(y, chances, multi_class="ovr")]
        assert_allclose(res.evaluate(new)[["log_loss", "brier", "auc"]], want)


def test_trials_are_scored_as_their_rows(cases):
    rows = cases.assign(a=cases.a.round(), no=1 - cases.yes)
    cells = rows.groupby(["a", "g"], as_index=False)[["yes", "no"]].sum()
    names = ["log_loss", "brier", "auc", "anticipation_error"]
    ours = es.eerm("cbind(yes, no) ~ a + g | g", cells, family="binomial").fit(lam=1).evaluate(cells)
    assert_allclose(
        ours[names], es.eerm("yes ~ a + g | g", rows, family="binomial").fit(lam=1).evaluate(rows)[names]
    )


def test_the_anticipation_error_is_on_the_responses_scale_and_over_each_users_rows(cases):
    data = cases.assign(v=cases.v.where(cases.index % 4 == 0))
    res = es.eerm("yes ~ a + b + offset(c) | u | v", data, family="binomial").fit(lam=1)
    for user in "uv":
        intercept, weight = res.signal_params[user]
        misses = (res.fittedvalues - special.expit(intercept + weight * data[user] + data.c)).dropna()
        assert_allclose(res.evaluate(data)[f"anticipation_error | {user}"], rms(misses))
    plain = es.eerm("y ~ a + b | u", data).fit()
    assert_allclose(plain.evaluate(data)["anticipation_error"], plain.typical_error)


def test_guesses_need_only_the_features_and_can_be_fed_back(cases):
    model = es.eerm("y ~ a + b + c | u", cases)
    res = pickle.loads(pickle.dumps(model.fit()))
    data = cases.assign(mine=(1 + cases.a).where(cases.index < 60))
    new = data[["a", "b", "c", "mine"]].assign(b=data.b.where(data.index > 4)).set_axis([0] * 400)
    want = [rms((new.mine.to_numpy() - res.predict(new).to_numpy())[5:60]), 55]
    for rows in (new, dd.from_pandas(new.reset_index(drop=True), 3)):
        assert_allclose(res.evaluate(rows, guess="mine")[["guess_error", "n_guessed"]], want)
    again = model.update(". ~ . | mine", data).fit(lam=5)
    assert again.n_rated == 60
    assert again.evaluate(data, "mine")["guess_error"] < 0.5 * res.evaluate(data, "mine")["guess_error"]


def test_guesses_at_chances_are_checked(cases):
    new = cases.assign(mine=0.3, percent=30, none=np.nan, words="low")
    res = es.eerm("rank ~ a | u", cases, family="ordinal").fit()
    assert_allclose(res.evaluate(new, {2: "mine"})["guess_error"], rms(res.fittedvalues[2] - 0.3))
    bad = [
        ("mine", "for each class"),
        ({2: "percent"}, "Divide"),
        ({2: "none"}, "no guess"),
        ({2: "words"}, "words"),
    ]
    for guess, message in [*bad, ({2: "absent"}, "absent"), ({2: new.mine}, "name a column")]:
        with pytest.raises(es.EERMError, match=message):
            res.evaluate(new, guess)


def test_a_difference_in_risk_is_the_paired_t_test_on_the_rows_that_both_use(cases):
    train, new = (
        cases[:250],
        cases[250:].assign(b=cases.b.where(cases.index % 5 > 0), one=cases.a, two=cases.b),
    )
    fits = {"small": es.eerm("y ~ a | u", train).fit(), "large": es.eerm("y ~ a + b | u", train).fit()}
    found = es.compare(fits, new, guess={"small": "one", "large": "two"})
    both = new.dropna()
    test = stats.ttest_rel(*((both.y - fits[name].predict(both)) ** 2 for name in ("large", "small")))
    row = found.differences(0.1).loc["large", "risk"]
    assert_allclose(
        row[["p_value", "conf_low", "conf_high", "nobs"]], [test.pvalue, *test.confidence_interval(0.9), 120]
    )
    want = [
        rms(both[column] - fits[name].predict(both)) for name, column in (("small", "one"), ("large", "two"))
    ]
    assert_allclose(found.differences().loc[("large", "guess_error"), ["baseline", "value"]], want)
    assert "Held-out differences from small" in str(found) and "anticipation_error" in str(found)
    lazy = es.compare(fits, dd.from_pandas(new, 3), guess={"small": "one", "large": "two"})
    assert_allclose(lazy.differences(), found.differences())
    stored = pickle.dumps(
        es.compare(fits, new.assign(secret="a name"), guess={"small": "one", "large": "two"})
    )
    assert str(pickle.loads(stored)) == str(found) and b"a name" not in stored


def test_frequencies_count_as_rows_and_copies_in_a_cluster_as_one(cases, repeated):
    def differences(data, **options):
        model = es.eerm("yes ~ a + b | u", data, family="binomial", **options)
        return es.compare([model.fit(lam=0), model.fit(lam=1)], data).differences().loc["(2)"]

    counted, rows = differences(cases, freq_weights="f"), differences(repeated)
    assert_allclose(counted.drop("auc"), rows.drop("auc"), 1e-5)
    assert_allclose(counted.at["auc", "std_error"], rows.at["auc", "std_error"], 0.4)
    tripled = differences(pd.concat([cases.assign(id=cases.index)] * 3), groups="id")
    assert_allclose(tripled["std_error"], differences(cases)["std_error"], 1e-5)


@pytest.mark.parametrize(("response", "family"), [("y", None), ("yes", "binomial"), ("n", "poisson")])
def test_paired_intervals_cover_the_populations_difference(make_data, response, family):
    model = es.eerm(f"{response} ~ a + b + c | u", make_data(300), family=family)
    fits, people = [model.fit(lam=0), model.fit(lam=0.5)], make_data(80_000, 1)
    first, second = (on_data(fit.record, people, None, False) for fit in fits)
    for name in ("risk", "anticipation_error", *(["auc"] if family == "binomial" else [])):
        truth, samples = second.value(name) - first.value(name), np.arange(len(people)).reshape(-1, 200)
        samples = samples[:60] if name == "auc" else samples
        found = [paired(name, first.rows(rows), second.rows(rows), [], 0) for rows in samples]
        for alpha, least, most in ((0.05, 0.91, 1), (0.5, 0.4, 0.62)):
            ends = pd.DataFrame([each.figures(alpha) for each in found])
            assert least <= np.mean((ends["conf_low"] < truth) & (truth < ends["conf_high"])) <= most
            assert ((ends["p_value"] < alpha) == (ends["conf_low"] * ends["conf_high"] > 0)).all()


def test_fits_with_different_losses_share_measures_but_no_risk(cases):
    options = {"logistic": {"family": "binomial"}, "linear": {}, "hinge": {"loss": "hinge"}}
    fits = {name: es.eerm("yes ~ a + b | u", cases[:300], **each).fit() for name, each in options.items()}
    found = es.compare(fits, cases[300:])
    assert list(found.differences().loc["linear"].index) == [
        "brier",
        "rmse",
        "mae",
        "auc",
        "anticipation_error",
    ]
    assert_allclose(
        found.table.at["linear", "held_out_auc"],
        metrics.roc_auc_score(cases.yes[300:], fits["linear"].predict(cases[300:])),
    )
    ax = found.plot()
    assert ax.get_ylabel() == "held-out brier"
    assert_allclose([line.get_ydata()[0] for line in ax.lines], found.table["held_out_brier"])


@pytest.mark.parametrize("name", ["squared", "binomial", "multinomial", "cox"])
def test_cross_validation_chooses_lam_afresh_in_each_fold(cases, models, name):
    data = cases.assign(u=cases.u.where(cases.index % 3 > 0))
    model = es.eerm(f"{models[name][0]} ~ a + b + g | u", data, **models[name][1])
    forms = [{}, {"calibrate": True, "keep": 0.8}]
    found = es.compare([model.fit(**form) for form in forms], folds=KFold(2))
    for form, (_, row) in zip(forms, found.table.iterrows()):
        halves = [(data[200:], data[:200]), (data[:200], data[200:])]
        want = pd.DataFrame(
            [model.update(". ~ .", train).fit(**form).evaluate(test) for train, test in halves]
        )
        if name == "cox":  # a fold is charged what it adds to the deviance of the training rows
            fits = [(model.update(". ~ .", train).fit(**form), train) for train, _ in halves]
            want["risk"] = [
                2 * res.evaluate(data)["risk"] - res.evaluate(train)["risk"] for res, train in fits
            ]
        assert_allclose(row["held_out_risk"], want["risk"].mean(), 1e-6)
        assert_allclose(row["held_out_cond_var"], np.average(want["cond_var"], weights=want["n_rated"]), 1e-6)
    assert (found.differences()["std_error"] > 0).all() and len(found.plot().lines) == 2


def test_folds_are_those_of_cv(cases, absorbed_and_not):
    lazy = es.eerm("n ~ a + b | u", dd.from_pandas(cases, 2), family="poisson", exposure="k", groups="site")
    for model in (lazy, absorbed_and_not("y ~ a + b | u", weights="k")[0]):
        found = es.compare([model.fit(lam=0), model.fit(lam=2)], folds=2, random_state=3)
        want = model.cv(2, lam=[0, 2], random_state=3).table
        assert_allclose(found.table[["held_out_risk", "held_out_cond_var"]], want[["risk", "cond_var"]], 1e-6)
        assert_allclose(
            found.differences().at[("(2)", "risk"), "estimate"], want["risk"].diff().iloc[1], 1e-6
        )


def test_the_plot_is_of_held_out_figures_when_there_are_any(cases):
    fits = [es.eerm(f"y ~ a + b | {signal}", cases[:300]).fit() for signal in ("u", "u | v")]
    found = es.compare(fits, cases[300:])
    for held_out, prefix in ((True, "held_out_"), (False, "")):
        dot, curve = found.plot(held_out=held_out).lines[2:]
        point = found.table.iloc[1][[f"{prefix}entropy", f"{prefix}risk"]].to_numpy(float)
        assert_allclose(dot.get_xydata()[0], point)
        assert np.isclose(curve.get_xydata(), point).all(axis=1).any()


def test_comparisons_that_cannot_be_made_are_refused(cases):
    fit, other = es.eerm("y ~ a | u", cases).fit(), es.eerm("y ~ a | u", cases[1:]).fit()
    calls = {
        "not both": lambda: es.compare([fit], cases, folds=3),
        "as data": lambda: es.compare([fit], guess="a"),
        "same rows": lambda: es.compare([fit, other], folds=3),
        "more than once": lambda: es.compare([fit], folds=ShuffleSplit(5, random_state=0)),
        "training rows": lambda: es.compare([pickle.loads(pickle.dumps(fit))], folds=3),
        "data or folds": lambda: es.compare([fit, other]).differences(),
        "shares a response": lambda: es.compare(
            [fit, es.eerm("n ~ a | u", cases).fit()], cases
        ).differences(),
    }
    for message, call in calls.items():
        with pytest.raises(es.EERMError, match=message):
            call()


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
def test_folds_predict_a_level_that_training_lacks_as_cv_does_whichever_is_the_reference(family):
    rng = np.random.default_rng(0)
    x, u, level = rng.normal(size=200), rng.normal(size=200), rng.integers(2, size=200)
    level[:40:5] = 2  # all in the first fold
    eta = 0.3 * x + 1.5 * (level > 0) - 0.5
    y = {
        "gaussian": rng.normal(eta),
        "poisson": rng.poisson(np.exp(eta)),
        "binomial": rng.binomial(1, 1 / (1 + np.exp(-eta))),
    }[family]
    fold = np.arange(200) % 5
    splits = [(np.flatnonzero(fold != each), np.flatnonzero(fold == each)) for each in range(5)]
    found = []
    for labels in ("abc", "bac", "cba"):
        data = pd.DataFrame({"y": y, "x": x, "u": u, "g": np.array(list(labels))[level]})
        model = es.eerm("y ~ x + g | u", data, family=family)
        table = es.compare({"erm": model.fit(lam=0), "eerm": model.fit(lam=1)}, folds=splits).table
        found.append(table[["held_out_risk", "held_out_entropy"]].to_numpy(float))
        assert_allclose(found[-1][:, 0], model.cv(splits, lam=[0, 1]).table["risk"], rtol=1e-6)
        assert_allclose(found[-1], found[0], rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"weights": "size"}, {"freq_weights": "f"}], ids=str)
@pytest.mark.parametrize("folds", [KFold(4), KFold(30)], ids=["4 folds", "two rows in each"])
def test_cox_has_one_cross_validated_risk(cases, options, folds):
    model = es.eerm("Surv(time, event) ~ a + b | u", cases[:60], **options)
    found = es.compare([model.fit(lam=0), model.fit(lam=2)], folds=folds)
    want = model.cv(folds, lam=[0, 2]).table["risk"].to_numpy()
    assert_allclose(found.table["held_out_risk"], want, 1e-8)
    assert_allclose(found.differences().loc[("(2)", "risk"), "estimate"], want[1] - want[0], 1e-6)
