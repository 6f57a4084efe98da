"""The formula interface of trees, on frames as users hold them."""

import pickle
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, mutual_info_score

import eermstat as es
from eermstat import rules

SAMPLE = Path(__file__).with_name("tree-v1.pickle")


def people(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "age": rng.integers(18, 80, rows),
            "income": rng.lognormal(3, 1, rows),
            "job": rng.choice(["clerk", "farmer", "nurse", "pilot"], rows),
            "ward": rng.choice(["north", "south"], rows),
            "hunch": rng.normal(size=rows),
        }
    )
    score = (
        (data.age > 50) * 2.0 + data.job.isin(["nurse", "pilot"]) + np.log(data.income) / 2 + data.hunch / 2
    )
    return data.assign(risk=np.where(score + rng.normal(0, 0.4, rows) > 3, "high", "low"))


def fitted():
    return es.tree("risk ~ age + log(income) + job | ward + hunch", people(), bins=2).fit(1.2)


@pytest.fixture(scope="module")
def res():
    return fitted()


def test_measures_on_new_rows_agree_with_scikit_learn(res):
    new = people(seed=1)
    found, branch = res.evaluate(new), new.ward + (new.hunch > res.bins["hunch"][0]).astype(str)
    for name, outcome in (("entropy", res.apply(new)), ("label_entropy", res.predict(new))):
        nats = mutual_info_score(outcome, outcome) - mutual_info_score(outcome, branch)
        assert found[name] == pytest.approx(nats / np.log(2))
    assert found["accuracy"] == pytest.approx((res.predict(new) == new.risk).mean())
    assert found["risk"] == pytest.approx(brier_score_loss(new.risk == "low", res.predict_proba(new)["low"]))


def test_a_class_that_training_never_saw_counts_as_an_error():
    data = pd.DataFrame({"x": range(40), "y": [0] * 20 + [1] * 20})
    assert es.tree("y ~ x | 1", data).fit(1).evaluate(data.replace({"y": {1: 2}}))["accuracy"] == 0.5


@pytest.mark.parametrize("bound", ["entropy", "depth"])
def test_each_row_of_the_path_is_the_fit_at_its_bound(res, bound):
    new = people(seed=1)
    table = res.model.path(new, bound=bound).table
    assert (table["risk"].diff().dropna() < 0).all()
    for row in table.iloc[: 3 if bound == "depth" else None].itertuples():
        fit = res.model.fit(row.bits, bound)
        expected = (fit.n_leaves, fit.entropy, fit.accuracy, fit.e_star, fit.evaluate(new)["accuracy"])
        assert (row.leaves, row.entropy, row.accuracy, row.e_star, row.new_accuracy) == pytest.approx(
            expected
        )


def test_e_star_is_the_harmonic_mean_between_the_ends_of_the_path(res):
    bare, free = res.model.fit(0), res.model.fit(np.inf)
    a, b = (bare.risk - res.risk) / (bare.risk - free.risk), 1 - res.entropy / free.entropy
    assert res.e_star == pytest.approx(2 * a * b / (a + b))
    assert res.model.fit("e_star").e_star == pytest.approx(res.path().table["e_star"].max())


def test_printed_rules_predict_as_the_tree_does(res):
    new, summary = people(seed=2), res.rules()
    assert len(summary.rules) == res.n_leaves
    assert (summary.predict(new) == res.predict(new)).all()
    printed = rules.from_json(summary.to_json())
    assert (printed.predict(new.assign(**{"log(income)": np.log(new.income)})) == res.predict(new)).all()


def test_summary_shows_bins_and_levels_by_name(res):
    text = str(res.summary(people(seed=1)))
    assert f"hunch is cut at {res.bins['hunch'][0]}" in text
    assert "ward = north" in text and "nurse" in text and f"{res.entropy:.4f}" in text
    assert res.glance().loc[0, "n_leaves"] == len(res.leaves)


def test_odd_names_come_out_as_typed():
    levels = np.tile(["<script>", "$x$ & 50%", "a|b"], 30)
    data = pd.DataFrame({"työ $": levels, "class": levels == "a|b", "u": np.arange(90) % 2})
    res = es.tree("class ~ . | u", data).fit()
    assert "<script>" not in res.summary().as_html() and "$x$ & 50%" in str(res.summary())
    assert (res.rules().predict(data) == data["class"]).all()
    ax = res.plot()
    ax.figure.canvas.draw()
    assert any("työ $" in text.get_text() for text in ax.texts)
    assert len(res.path(data).plot().get_legend().texts) >= 3
    plt.close("all")


@pytest.mark.parametrize(
    ("bins", "branches"), [(None, 4), (3, 3), ([-1, 0.5], 3), ({"hunch": [-np.inf, 0, np.inf]}, 2), (1, 1)]
)
def test_a_numeric_signal_is_cut_into_bins(bins, branches):
    data = people()
    res = es.tree("risk ~ age | hunch", data, bins=bins).fit(0)
    sizes = pd.cut(data.hunch, [-np.inf, *res.bins["hunch"], np.inf]).value_counts(sort=False)
    assert res.leaves["rows"].tolist() == sizes.tolist() and len(sizes) == branches
    assert isinstance(bins, list | dict) or sizes.nunique() == 1
    assert res.predict({"age": [30], "hunch": [1e6]}).notna().all()


def test_an_unseen_signal_is_an_error_that_names_it():
    data = people().assign(old=lambda frame: (frame.age > 50) * 1).query("ward == 'north' or old == 1")
    res = es.tree("risk ~ income | ward + old", data).fit()
    for ward, old, words in (
        ("east", 1, "'east'"),
        ("north", 7, "'old'.*7"),
        ("south", 0, "south and old = 0"),
    ):
        with pytest.raises(es.DataError, match=words):
            res.predict({"income": [1.0], "ward": [ward], "old": [old]})


def test_gaps_other_dtypes_and_a_repeated_index_give_the_clean_fit():
    clean = people()
    messy = pd.concat([clean, clean.head(5).assign(age=np.nan, job="ghost")]).convert_dtypes()
    messy = messy.astype({"ward": "category"}).set_axis([7] * len(messy))
    before = messy.copy()
    first, second = (es.tree("risk ~ . | ward", frame).fit(1.5) for frame in (clean, messy))
    pd.testing.assert_frame_equal(first.leaves, second.leaves)
    pd.testing.assert_frame_equal(messy, before)
    predicted = second.predict(messy.assign(job=messy.job.replace("ghost", "clerk")))
    assert predicted.index.equals(messy.index) and predicted.isna().tolist() == [False] * 600 + [True] * 5
    assert "missing values" in str(second.summary()) and second.predict(clean.head(0)).empty


def test_a_gap_in_a_feature_that_no_split_tests_does_not_stop_a_prediction():
    data = people().assign(high=lambda rows: rows.age > 40)
    model = es.tree("high ~ age + income + job | ward", data)
    gappy = data.assign(income=np.nan, job=None, age=data.age.where(data.index > 2))
    predicted = model.fit(2).predict(gappy)
    assert predicted[:3].isna().all() and (predicted[3:] == data.high[3:]).all()
    assert model.fit(0).predict(gappy).notna().all()


def test_whole_weights_are_repeated_rows():
    data = people(200).assign(n=np.arange(200) % 4)
    weighted = es.tree("risk ~ income + job | ward", data, weights="n").fit(2, "depth")
    repeated = es.tree("risk ~ income + job | ward", data.loc[data.index.repeat(data.n)]).fit(2, "depth")
    pd.testing.assert_frame_equal(weighted.predict_proba(data), repeated.predict_proba(data))


@pytest.mark.parametrize(
    ("formula", "model", "fit", "words"),
    [
        ("risk ~ age | I(risk == 'low')", {}, {}, "response's column 'risk'"),
        ("risk ~ age | ward | job", {}, {}, "one user"),
        ("risk ~ offset(age) | ward", {}, {}, "offset"),
        ("income ~ age | ward", {}, {}, "measurements"),
        ("I(age * 0) ~ job | ward", {}, {}, "one class"),
        ("risk ~ job | factor(income)", {}, {}, "nearly identifies"),
        ("risk ~ age | hunch", {"bins": [2, 1]}, {}, "rising"),
        ("risk ~ age | hunch", {"bins": {"hnuch": 2}}, {}, "hnuch"),
        ("risk ~ age | ward", {}, {"bits": -1}, "bits"),
        ("risk ~ age | ward", {}, {"bits": np.nan}, "bits"),
        ("risk ~ age | ward", {}, {"bits": "two"}, "bits"),
        ("risk ~ age | ward", {}, {"bound": "leaves"}, "bound"),
        ("risk ~ age | ward", {}, {"min_samples_leaf": 0}, "min_samples_leaf"),
    ],
)
def test_what_a_tree_cannot_mean_is_refused(formula, model, fit, words):
    with pytest.raises(es.EERMError, match=words):
        es.tree(formula, people(100), **model).fit(**fit)


def test_too_many_classes_are_refused():
    with pytest.raises(es.DataError, match="limit is 1,000"):
        es.tree("y ~ x | 1", {"y": np.arange(4004) % 1001, "x": np.arange(4004)})


def test_a_pickle_opens_in_a_new_process_with_the_same_summary_and_predictions(res):
    script = "import pickle, sys; r, d = pickle.load(sys.stdin.buffer); "
    script += "pickle.dump((str(r.summary()), r.predict_proba(d), r.path().table), sys.stdout.buffer)"
    new = people(seed=1)
    done = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps((res, new)), stdout=subprocess.PIPE
    )
    text, shares, path = pickle.loads(done.stdout)
    assert (
        text == str(res.summary()) and shares.equals(res.predict_proba(new)) and path.equals(res.path().table)
    )


def test_the_sample_file_predicts_as_it_did():
    stored, rows, shares = pickle.loads(SAMPLE.read_bytes())
    assert stored.predict_proba(rows).to_numpy().tolist() == shares
    assert len(stored.rules().rules) == stored.n_leaves
    with pytest.raises(es.EERMError, match="no training rows"):
        stored.predict()


def test_a_pickle_names_one_function_of_ours_and_refuses_a_later_format(res):
    assert pickle.dumps(res).count(b"eermstat") == 1
    restore, (state,) = res.__reduce__()
    with pytest.raises(es.EERMError, match="upgrade"):
        restore(state | {"version": 99})


if __name__ == "__main__":  # writes the sample of a new format
    tree, rows = fitted(), people(20, seed=5).to_dict("list")
    SAMPLE.write_bytes(pickle.dumps((tree, rows, tree.predict_proba(rows).to_numpy().tolist()), protocol=4))


@pytest.mark.parametrize("signal", ["x", "g"])
def test_new_rows_without_the_signal_are_left_out_of_the_measures(signal):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=200), "g": rng.choice(list("abc"), 200), "w": rng.random(200)})
    data["y"] = data.x + data.w > 0.5
    res = es.tree(f"y ~ w | {signal}", data, weights="w").fit()
    gappy = data.assign(**{signal: data[signal].where(data.index >= 80)})
    pd.testing.assert_series_equal(res.evaluate(gappy), res.evaluate(data[80:]))
    with pytest.raises(es.DataError, match="no complete rows"):
        res.evaluate(gappy[:80])
    with pytest.raises(es.DataError, match="needs its signal"):
        res.evaluate(data.drop(columns=signal))


def test_a_tree_does_not_impute():
    with pytest.raises(es.EERMError, match="'drop', 'raise'"):
        es.tree("y ~ x | 1", {"y": [0, 1, 0], "x": [1, 2, None]}, missing="impute")
