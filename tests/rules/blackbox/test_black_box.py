"""Black boxes as users have them: scores, boosters, sparse matrices and dates; and those that cannot be explained."""

import importlib

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

from eermstat import DataError, EERMError, rules
from eermstat.rules import BlackBoxError
from eermstat.rules.blackbox.black_box import BlackBox

X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["a", "b"])
Y = np.where(X["a"] + np.random.default_rng(1).logistic(size=400) / 2 > 0, "yes", "no")


def test_a_threshold_cuts_a_probability_a_margin_a_prediction_or_a_function():
    logistic, margin = LogisticRegression().fit(X, Y), LinearSVC().fit(X, Y)
    line, chance = LinearRegression().fit(X, Y == "yes"), logistic.predict_proba(X)[:, 1]
    for model, expected in [
        (logistic, np.where(chance >= 0.3, "yes", "no")),
        (margin, np.where(margin.decision_function(X) >= 0.3, "yes", "no")),
        (line, line.predict(X) >= 0.3),
        (logistic.predict_proba, chance >= 0.3),
        (lambda rows: rows["b"].round(1), X["b"].round(1) >= 0.3),
    ]:
        assert BlackBox(model, X, 0.3)(X).tolist() == list(expected)


def test_rules_advice_and_reasons_all_keep_to_the_threshold(small):
    model = LogisticRegression().fit(X, Y)
    explainer, row = small(model, X, threshold=0.9), {"a": 0.5, "b": 0.0}
    decided = np.where(model.predict_proba(X)[:, 1] >= 0.9, "yes", "no")
    summary, local = explainer.summarize(), explainer.explain(row, margin=0.05)
    assert summary.fidelity(X, decided) > 0.98 and summary.model_name == "LogisticRegression"
    assert local.decision == "no" and model.predict_proba(local.counterfactuals[0].example)[0, 1] >= 0.95
    assert explainer.reasons(row)["column"][0] == "a"


@pytest.mark.parametrize(
    ("model", "threshold", "message"),
    [
        (LogisticRegression().fit(X, Y), 35, "from 0 to 1"),
        (LogisticRegression().fit(X, np.arange(400) % 3), 0.5, "one score for each row"),
        (lambda rows: rows["a"] > 0, 0.5, "needs a score"),
        (lambda rows: rows["a"].rank(pct=True), None, "threshold=0.5"),
    ],
)
def test_a_threshold_that_is_missing_or_cannot_apply_is_explained(model, threshold, message):
    with pytest.raises(EERMError, match=message):
        rules.Explainer(model, X, threshold=threshold)


def _native(library, classes):
    module = pytest.importorskip(library) if library == "catboost" else importlib.import_module(library)
    label = np.digitize(X["a"], [-0.5, 0.5] if classes == 3 else [0])
    if library == "lightgbm":
        task = {"objective": "multiclass", "num_class": 3} if classes == 3 else {"objective": "binary"}
        model = module.train(task | {"verbose": -1, "num_threads": 1}, module.Dataset(X, label), 10)
        return model, model.predict(X)
    if library == "xgboost":
        task = (
            {"objective": "multi:softprob", "num_class": 3}
            if classes == 3
            else {"objective": "binary:logistic"}
        )
        model = module.train(task | {"nthread": 1}, module.DMatrix(X, label), 10)
        return model, model.predict(module.DMatrix(X))
    settings = {"iterations": 10, "verbose": False, "allow_writing_files": False, "thread_count": 1}
    model = module.CatBoost(settings | {"loss_function": "MultiClass" if classes == 3 else "Logloss"}).fit(
        X, label
    )
    chances = model.predict(X, prediction_type="Probability")
    return model, chances if classes == 3 else chances[:, 1]


@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost"])
def test_a_native_booster_needs_no_wrapper(library):
    model, chance = _native(library, 2)
    assert BlackBox(model, X, 0.4)(X).tolist() == (chance >= 0.4).tolist()
    model, chances = _native(library, 3)
    assert BlackBox(model, X)(X).tolist() == chances.argmax(axis=1).tolist()


@pytest.mark.parametrize(
    "black_box",
    [
        lambda rows, rng=np.random.default_rng(0): (rows["a"] > 0) ^ (rng.random(len(rows)) < 0.1),  # noqa: B008
        lambda rows: rows["a"].rank(pct=True) > 0.8,
        lambda rows: rows["a"] > rows["a"].mean(),
        lambda rows: 100 * (rows["a"] - rows["a"].mean()),
    ],
)
def test_a_black_box_that_answers_a_row_in_two_ways_is_refused(black_box):
    with pytest.raises(BlackBoxError, match="decide each row on its own"):
        rules.Explainer(black_box, X)


def test_rounding_that_depends_on_the_batch_is_not_refused(small):
    assert small(lambda rows: 100 * rows["a"] + 1e-9 * len(rows), X).task == "regression"


def test_a_sparse_matrix_is_explained_and_the_black_box_is_asked_in_kind(small):
    counts = sparse.csr_matrix(np.random.default_rng(0).poisson(0.4, (500, 6)))

    def black_box(rows):
        return rows[:, 2].toarray().ravel() > 1

    explainer = small(black_box, counts)
    assert explainer.summarize().predict(counts).tolist() == black_box(counts).tolist()
    assert list(explainer.explain(counts[:1]).counterfactuals[0].changes) == ["2"]
    with pytest.raises(DataError, match="limit"):
        rules.Explainer(black_box, sparse.csr_array((10**6, 10**5)))


@pytest.mark.parametrize(
    ("convert", "printed"),
    [
        (lambda days: days, "2021-03-01"),
        (lambda days: days.astype("datetime64[s]"), "2021-03-01"),
        (lambda days: days.dt.date, "2021-03-01"),
        (lambda days: days.dt.tz_localize("Europe/Helsinki"), "2021-02-28T22:00Z"),
    ],
)
def test_thresholds_on_dates_print_as_dates(convert, printed, small):
    days = pd.Series(pd.date_range("2020-06-01", periods=400)).mask(lambda days: days.index % 50 == 0)
    data = X.assign(opened=convert(days))
    edge = convert(pd.Series([pd.Timestamp("2021-03-01")]))[0]

    def black_box(rows):
        return (rows["opened"].dropna() >= edge).reindex(rows.index, fill_value=False).astype(bool)

    explainer = small(black_box, data, holdout=0)
    summary = rules.from_json(explainer.summarize().to_json())
    (rule,) = summary.rules
    assert rule == rules.parse(str(rule)) and summary.fidelity(data, black_box(data)) == 1
    assert rule.premise == f"opened >= {printed}" or (printed.endswith("Z") and rule.premise.endswith("Z"))
    local = explainer.explain(data.iloc[[10]], margin=0)
    assert local.counterfactuals[0].changes["opened"][1] == edge and local.rule.covers(data.iloc[[10]]).item()


def test_a_date_is_read_by_the_columns_own_clocks_unless_it_is_marked_as_utc():
    night = pd.DataFrame({"t": pd.to_datetime(["2021-03-01 01:00"]).tz_localize("Europe/Helsinki")})
    texts = ["t >= 2021-03-01", "t >= 2021-03-01T00:00Z", "2021-03-01 00:30 < t <= 2021-03-01T01:00"]
    assert [rules.parse(text).covers(night).item() for text in texts] == [True, False, True]
    for text, frame, message in [
        ("t > 5", night, "compare it with one"),
        ("t > 2021-03-01", {"t": "2021-04-01"}, "pd.to_datetime"),
        ("t > 2021-02-30", night, "a date that exists"),
    ]:
        with pytest.raises(EERMError, match=message):
            rules.parse(text).covers(frame)


def test_numbers_as_text_are_refused_and_hindi_words_stay_whole(small):
    with pytest.raises(DataError, match="numbers stored as text"):
        rules.summarize(X.round(1).astype(str), Y)
    words = np.random.default_rng(0).choice(["वापसी", "धन्यवाद", "आज", "कृपया", "पैसे"], (200, 2))
    found = small(
        lambda texts: ["वापसी" in text for text in texts], list(map(" ".join, words)), 3000
    ).summarize()
    assert [str(rule) for rule in found.rules] == ["text has वापसी -> True"]
