"""The estimators as scikit-learn uses them, and against the formula interface."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import eermstat as es
from eermstat.estimators import (
    EERMClassifier,
    EERMRegressor,
    EERMTreeClassifier,
    ExplainableClassifier,
    ExplainableRegressor,
)

SAMPLE = Path(__file__).with_name("estimators-v1.pickle")
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(300, 3)), columns=["y", "a b", "u"])
Y = X["y"] + X["a b"] + rng.normal(size=300)
U = pd.Series(np.where(X["y"] + rng.normal(size=300) > 0, "up", "down"), name="u")
LABELS = np.where(Y > 0, "yes", "no")
CASES = [
    (EERMRegressor(lam=1), Y, "lam"),
    (EERMClassifier(lam=1), LABELS, "lam"),
    (EERMTreeClassifier(1), LABELS, "bits"),
    (ExplainableRegressor(Ridge(), lam=1), Y, "lam"),
    (ExplainableClassifier(Ridge(), lam=1), LABELS, "lam"),
]
NAMES = [type(estimator).__name__ for estimator, _, _ in CASES]

_WIDE = "the check has more columns than distinct rows, where an unpenalised fit has no unique optimum"
_BIC = "the stopping rule counts rows, and weights have no unit, so a repeated row is more evidence"
_PRIOR = "the prior on the weights counts rows, so a repeated row is more evidence"
_WEIGHTS = "check_sample_weight_equivalence_on_{}_data"
EXCEPTIONS = [
    (EERMRegressor(), dict.fromkeys(map(_WEIGHTS.format, ("dense", "sparse")), _WIDE)),
    (EERMClassifier(), dict.fromkeys(map(_WEIGHTS.format, ("dense", "sparse")), _WIDE)),
    (EERMTreeClassifier(), {_WEIGHTS.format("dense"): _BIC, _WEIGHTS.format("sparse"): _BIC}),
    (EERMTreeClassifier(bound="depth"), {}),
    (ExplainableRegressor(Ridge(tol=1e-12)), {}),
    (ExplainableClassifier(Ridge()), dict.fromkeys(map(_WEIGHTS.format, ("dense", "sparse")), _PRIOR)),
    (
        ExplainableClassifier(LogisticRegression()),
        dict.fromkeys(map(_WEIGHTS.format, ("dense", "sparse")), _PRIOR),
    ),
]


def needs(estimator, signal):
    return {"signal": signal} if isinstance(estimator, EERMTreeClassifier) else {}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(("estimator", "exceptions"), EXCEPTIONS, ids=repr)
def test_scikit_learns_checks_pass(estimator, exceptions):
    results = check_estimator(estimator, expected_failed_checks=exceptions)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize(("estimator", "y", "name"), CASES, ids=NAMES)
def test_a_search_over_a_pipeline_routes_the_signal(estimator, y, name):
    if needs(estimator, U) and tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 8):
        pytest.skip("before 1.8, scikit-learn's searches route nothing to a pipeline's own score")
    with sklearn.config_context(enable_metadata_routing=True):
        grid = {f"{type(estimator).__name__.lower()}__{name}": [0.3, 2]}
        pipeline = make_pipeline(StandardScaler(), estimator)
        search = GridSearchCV(pipeline, grid, cv=KFold(2), error_score="raise").fit(X, y, signal=U)
        assert len(search.best_estimator_.predict(X, **needs(estimator, U))) == 300
    scale = StandardScaler().fit(X[150:]).transform
    informed, ignorant = (
        clone(estimator).set_params(**{name: 2}).fit(scale(X[150:]), y[150:], signal=known)
        for known in (U[150:], None)
    )
    score = informed.score(scale(X[:150]), y[:150], **needs(estimator, U[:150]))
    assert search.cv_results_["split0_test_score"][1] == pytest.approx(score)
    assert informed.entropy_ != ignorant.entropy_


@pytest.mark.parametrize(
    "form",
    [{"lam": 2}, {"eta": -1, "l1": 0.01}, {"explainability": 1}, {"risk_budget": 0.1}, {"keep": 0.8}, {}],
)
def test_linear_estimators_are_the_formula_interface(form):
    weights = np.linspace(0, 2, 300)
    data = X.set_axis(list("abc"), axis=1).assign(y=Y, label=LABELS, u=U, w=weights)
    for kind, y, family in ((EERMRegressor, "y", None), (EERMClassifier, "label", "binomial")):
        res = es.eerm(f"{y} ~ a + b + c | u", data, family=family, weights="w").fit(**form)
        model = kind(**form).fit(X, data[y], signal=U, sample_weight=weights)
        np.testing.assert_allclose(np.append(model.intercept_, model.coef_), res.params, atol=1e-9)
        np.testing.assert_allclose(model.results_.bse, res.bse, rtol=1e-6)
        ours = model.predict_proba(X)[:, 1] if family else model.predict(X)
        np.testing.assert_allclose(ours, res.predict(data), atol=1e-9)
    assert list(model.results_.params.index) == ["Intercept", "y", "a b", "u"]


@pytest.mark.parametrize("share", [0.5, 0.2, 0.05])
@pytest.mark.parametrize("signal", [None, U], ids=["none", "some"])
def test_the_default_classifier_classifies_classes_that_one_threshold_decides(share, signal):
    labels = X["a b"] > X["a b"].quantile(1 - share)
    model = EERMClassifier().fit(X, labels, signal=signal)
    assert model.kept_ == pytest.approx(0.95) and model.predict(X)[labels].mean() > 0.85 < model.score(
        X, labels
    )


def test_the_default_classifier_keeps_a_weak_model():
    labels = np.random.default_rng(1).random(300) < 1 / (1 + np.exp(1 - X["y"] / 2))
    assert (
        EERMClassifier(lam=1).fit(X, labels).kept_ < 0.5 < 0.95 - 1e-9 < EERMClassifier().fit(X, labels).kept_
    )


@pytest.mark.parametrize(
    "held",
    [
        lambda x: np.float32(x)[:, None],
        lambda x: sparse.csr_array(np.float32(x)[:, None]),
        lambda x: pd.DataFrame({"x": np.float32(x), "n": 1}),
        lambda x: pd.DataFrame({"x": pd.array(x, "Float32"), "n": 1.0}),
    ],
    ids=["array", "sparse", "frame", "nullable"],
)
def test_a_narrow_float_falls_on_the_side_of_a_threshold_that_it_prints_on(held):
    model = EERMTreeClassifier(1).fit(held([0.1, 0.2] * 20), ["low", "high"] * 20)
    assert model.leaves()["conditions"][1].endswith("<= 0.15")
    assert model.predict(held([0.15, 0.151])).tolist() == ["low", "high"]


def test_integers_that_floats_would_merge_are_exact_as_labels_and_refused_as_numbers():
    ids = 2**60 + np.arange(300) % 3
    data = X.assign(label=LABELS, id=ids, half=2**60 + (X["y"] > 0))
    assert EERMTreeClassifier().fit(X, data["half"]).predict(X).tolist() == data["half"].tolist()
    assert es.tree("factor(half) ~ y | factor(id)", data).fit().predict().tolist() == data["half"].tolist()
    assert es.measure(data["half"], pd.Categorical(ids)).entropy > 0.9
    for fit in (
        lambda: es.tree("label ~ id | 1", data),
        lambda: es.tree("label ~ y | id", data),
        lambda: EERMTreeClassifier().fit(ids[:, None], LABELS),
        lambda: EERMTreeClassifier().fit(data[["y", "id"]], LABELS),
        lambda: EERMTreeClassifier().fit(X, LABELS, signal=ids),
        lambda: EERMRegressor().fit(data[["y", "id"]], Y),
        lambda: es.measure(LABELS, ids),
    ):
        with pytest.raises(es.DataError, match="cannot tell apart"):
            fit()


def test_no_intercept_and_an_aliased_column_give_least_squares():
    wide = np.column_stack([X, X["y"]])
    model = EERMRegressor(lam=0, fit_intercept=False).fit(wide, Y + 1)
    np.testing.assert_allclose(model.coef_, [*np.linalg.lstsq(X, Y + 1, rcond=None)[0], 0], atol=1e-9)


def test_the_tree_estimator_is_the_formula_interface_on_a_mixed_frame():
    frame = X.assign(kind=np.where(X["a b"] > 0.5, "big", "small"), **{"a b": 1.0})
    res = es.tree("label ~ . | known", frame.assign(label=LABELS, known=U)).fit(1.5)
    model = EERMTreeClassifier(1.5).fit(frame, LABELS, signal=U.rename("known"))
    pd.testing.assert_frame_equal(model.leaves(), res.leaves)
    assert model.evaluate(frame, LABELS, signal=U.to_numpy())["entropy"] == res.entropy == model.entropy_
    assert (model.rules().predict(frame.assign(known=U)) == model.predict(frame, signal=U)).all()
    assert model.feature_importances_[1] == 0 and model.feature_importances_[3] > 0.1
    with pytest.raises(es.DataError, match="pass signal="):
        model.predict(frame)
    with pytest.raises(es.DataError, match="sideways"):
        model.predict(frame, signal=["sideways"] * 300)


def test_signal_columns_reach_any_scorer_and_are_not_features():
    frame = X.assign(hunch=Y)
    inside = EERMTreeClassifier(2, signal_columns=["hunch"], bins=[1.0])
    outside = EERMTreeClassifier(2, bins=[1.0]).fit(X, LABELS, signal=frame.hunch)
    pd.testing.assert_frame_equal(inside.fit(frame, LABELS).leaves(), outside.leaves())
    by_position = make_pipeline(StandardScaler(), clone(inside).set_params(signal_columns=-1))
    assert cross_val_score(by_position, frame.to_numpy(), LABELS, scoring="roc_auc", cv=2).min() > 0.8


def test_rules_tell_a_signal_from_a_feature_of_the_same_name():
    model = EERMTreeClassifier(random_state=None).fit(X, LABELS, signal=U)
    assert (model.rules().predict(X.assign(u_=U)) == model.predict(X, signal=U)).all()
    assert list(model.fit(X, LABELS, signal=X["u"]).bins_) == ["u"]


@pytest.mark.parametrize(("estimator", "y", "name"), CASES, ids=NAMES)
def test_a_signal_that_would_be_misread_is_refused(estimator, y, name):
    for rows, signal, words in (
        (X, U[::-1], "another order"),
        (X.to_numpy(), U[::-1], "another order"),
        (X, X["u"].where(U.index != 4, np.inf).set_axis(U.index + 7), "at position 4"),
        (X, "u", "not a column's name"),
        (X, X[["u", "u"]], "several columns named 'u'"),
    ):
        with pytest.raises(es.DataError, match=words):
            clone(estimator).fit(rows, pd.Series(y), signal=signal)
    ordered, relabelled = (clone(estimator).fit(X, y, signal=u) for u in (U, U.set_axis(U.index + 7)))
    assert ordered.entropy_ == relabelled.entropy_


def test_predicting_and_measuring_refuse_a_signal_in_another_order():
    with pytest.raises(es.DataError, match="another order"):
        EERMTreeClassifier().fit(X, LABELS, signal=U).predict(X, signal=U[::-1])
    with pytest.raises(es.DataError, match="another order"):
        es.measure(Y, U[::-1])


@pytest.mark.parametrize(
    ("signal", "bins", "unseen"),
    [
        (X["u"] > 0, None, 0.5),
        (X["u"].round(1), [-9, -0.5, 0, 1], -10.0),
        (X["u"].round().astype(int), None, 0.5),
        (X["u"].round() / 10, None, 9.0),
        (pd.Series(pd.Categorical(np.arange(300) % 3, [2, 0, 1])), None, 3),
    ],
)
def test_a_signal_of_plain_numbers_takes_the_branch_that_a_formula_gives_it(signal, bins, unseen):
    model = EERMTreeClassifier(bins=bins).fit(X, LABELS, signal=signal)
    data = X.assign(label=LABELS, known=signal)
    expected = es.tree("label ~ . | known", data, bins=bins).fit().apply(data)
    for given in (signal, signal.to_numpy(), signal.to_frame(), signal.tolist()):
        np.testing.assert_array_equal(model.apply(X, signal=given), expected)
    for value in (unseen, np.nan, np.inf):
        with pytest.raises(es.DataError):
            model.predict(X[:1], signal=np.array([value]))


def test_a_flag_that_is_never_set_tells_the_user_nothing():
    never, nothing = (EERMRegressor(lam=1).fit(X, Y, signal=signal) for signal in ([False] * 300, None))
    np.testing.assert_allclose(never.coef_, nothing.coef_)


def test_a_sparse_matrix_too_large_to_be_dense_is_fitted_and_left_unchanged():
    rows = np.arange(100_000)
    words = np.where(rows % 10 == 0, 7, 8 + rows * 9)
    matrix = sparse.csr_array((np.ones(len(rows)), (rows, words)), shape=(len(rows), 1_000_000))
    model = EERMTreeClassifier(1).fit(matrix, words == 7, signal=rows % 3)
    assert model.score(matrix, words == 7, signal=rows % 3) == 1
    assert model.leaves()["conditions"][2] == "u = 0 and x7 > 0.5" and (matrix.data == 1).all()


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.coo_array])
@pytest.mark.parametrize(("estimator", "y", "name"), CASES, ids=NAMES)
def test_a_sparse_matrix_gives_what_its_dense_form_gives(estimator, y, name, kind):
    dense = X.where(X > 0, 0).to_numpy()
    fits = [clone(estimator).fit(rows, y, signal=U) for rows in (dense, kind(dense))]
    method = "predict_proba" if hasattr(estimator, "predict_proba") else "predict"
    outputs = [getattr(fit, method)(rows, **needs(fit, U)) for fit, rows in zip(fits, (dense, kind(dense)))]
    np.testing.assert_allclose(*outputs, atol=1e-3)


def test_a_linear_fit_refuses_a_sparse_matrix_too_large_to_be_dense():
    with pytest.raises(es.DataError, match="keep it sparse"):
        EERMRegressor().fit(sparse.eye_array(50_000), np.arange(50_000.0))


def test_pickles_open_in_a_new_process():
    fits = [(clone(estimator).fit(X, y, signal=U), needs(estimator, U)) for estimator, y, _ in CASES]
    script = "import pickle, sys; fits, X = pickle.load(sys.stdin.buffer); "
    script += "pickle.dump([fit.predict(X, **more) for fit, more in fits], sys.stdout.buffer)"
    done = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps((fits, X)), stdout=subprocess.PIPE
    )
    for (fit, more), theirs in zip(fits, pickle.loads(done.stdout), strict=True):
        np.testing.assert_array_equal(theirs, fit.predict(X, **more))


class Slope(RegressorMixin, BaseEstimator):
    """A learner for the sample file, whose pickle does not depend on scikit-learn's version."""

    def fit(self, X, y):
        self.coef_ = np.polyfit(np.asarray(X)[:, 0], y, 1)
        return self

    def predict(self, X):
        return np.polyval(self.coef_, np.asarray(X)[:, 0])


class SampleUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        return Slope if name == "Slope" else super().find_class(module, name)


def output(fit, rows, signal):
    method = getattr(fit, "predict_proba", fit.predict)
    return method(pd.DataFrame(rows), **needs(fit, signal)).tolist()


def test_the_sample_file_predicts_as_it_did_and_a_later_format_is_refused():
    with SAMPLE.open("rb") as file:
        fits, rows, signal, expected = SampleUnpickler(file).load()
    assert [type(fit).__name__ for fit in fits] == NAMES
    for fit, before in zip(fits, expected):
        np.testing.assert_allclose(output(fit, rows, signal), before)
    restore, (state,) = fits[0].__reduce__()
    with pytest.raises(es.EERMError, match="upgrade"):
        restore(state | {"version": 99})


if __name__ == "__main__":  # writes the sample of a new format
    learner = {"estimator": Slope()}
    fits = [
        e.set_params(**learner if hasattr(e, "estimator") else {}).fit(X, y, signal=U) for e, y, _ in CASES
    ]
    rows, signal = X.head(10).to_dict("list"), U.head(10).tolist()
    SAMPLE.write_bytes(
        pickle.dumps((fits, rows, signal, [output(fit, rows, signal) for fit in fits]), protocol=4)
    )


@pytest.mark.parametrize("rows", [300, 60_000])
def test_errors_read_after_the_array_was_overwritten_are_those_of_the_fit_or_are_refused(rows):
    draws = np.random.default_rng(0)
    features = draws.normal(size=(rows, 5))
    y, signal = features.sum(axis=1) + draws.normal(size=rows), features[:, 0] + draws.normal(size=rows)
    expected = EERMRegressor().fit(features.copy(), y, signal=signal).results_.bse
    model = EERMRegressor().fit(features, y, signal=signal)
    features[rows // 2, 1] = 50.0
    try:
        errors = model.results_.bse
    except es.DataError as refusal:
        assert "the data changed" in str(refusal)
    else:
        np.testing.assert_allclose(errors, expected)
