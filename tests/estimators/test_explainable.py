"""EERM around any learner, against closed forms and rows that no fit has seen."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import expit, logit
from sklearn.datasets import make_friedman1
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier

import eermstat as es
from eermstat.estimators import EERMClassifier, EERMRegressor, ExplainableClassifier, ExplainableRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

rng = np.random.default_rng(0)
X_ALL, Y_ALL = make_friedman1(6000, 5, noise=1, random_state=0)
X_ALL, Y_ALL = (X_ALL - 0.5) * 3, (Y_ALL - 10) / 5
U_ALL = Y_ALL + X_ALL[:, 0] + rng.normal(size=6000)
YES_ALL = rng.random(6000) < expit(2 * (Y_ALL - 1))
(X, X_NEW), (Y, Y_NEW), (U, U_NEW), (YES, YES_NEW) = (
    np.split(values, [1000]) for values in (X_ALL, Y_ALL, U_ALL, YES_ALL)
)
LEVELS = pd.Series(pd.qcut(U, 30, labels=False)).astype("category")
QUIET = {"n_estimators": 40, "num_leaves": 8, "n_jobs": 1, "verbose": -1}
BOOSTING = LGBMRegressor(**QUIET, learning_rate=0.2)
NETWORK = MLPRegressor(hidden_layer_sizes=(16,), learning_rate_init=0.03, max_iter=25)


def risk(model):
    return np.mean((model.predict(X_NEW) - Y_NEW) ** 2)


def on_new_rows(predictions):
    return es.measure(predictions, U_NEW)


@pytest.mark.parametrize("form", [{"lam": 0}, {"lam": 0.3}, {"lam": 30}, {"eta": -1.5}, {"keep": 0.9}, {}])
@pytest.mark.parametrize("signal", [U, np.column_stack([U, X[:, 3], U + X[:, 3]]), LEVELS], ids=range(3))
def test_a_linear_learner_is_within_2_percent_of_the_exact_linear_fit(signal, form):
    model = ExplainableRegressor(LinearRegression(), **form).fit(X, Y, signal=signal)
    exact = EERMRegressor(**form).fit(X, Y, signal=signal)
    assert risk(model) == pytest.approx(risk(exact), rel=0.02)
    assert np.std(model.predict(X_NEW) - exact.predict(X_NEW)) < 0.1 * Y.std()


def test_it_reaches_the_best_of_all_functions():
    """With f(x) = x0 x1 + x2 and u = x2 + noise, all of variance 1: h = x0 x1 / (1 + lam) + x2 / (1 + lam / 2)."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=(20_000, 3))
    y = x[:, 0] * x[:, 1] + x[:, 2] + rng.normal(size=20_000) / 3
    learner = make_pipeline(PolynomialFeatures(2), LinearRegression())
    model = ExplainableRegressor(learner, lam=2).fit(x, y, signal=x[:, 2] + rng.normal(size=20_000))
    assert np.std(model.predict(x) - (x[:, 0] * x[:, 1] / 3 + x[:, 2] / 2)) < 0.03


class Counted(Ridge):
    seen = []

    def fit(self, X, y, sample_weight=None):
        Counted.seen.append((self.alpha, sample_weight))
        return super().fit(X, y, sample_weight)


@pytest.mark.parametrize(("kind", "y"), [(ExplainableRegressor, Y), (ExplainableClassifier, YES)])
def test_any_form_and_the_whole_path_take_eight_trainings_of_the_learner_as_it_was_given(kind, y):
    Counted.seen.clear()
    model = kind(VotingRegressor([("only", Counted(7))]), risk_budget=0.1).fit(X, y, signal=U)
    table = model.path_.table
    moved = model.with_form(lam=table["lam"][5])
    assert moved.risk_ == pytest.approx(table["risk"][5]) and model.risk_budget == 0.1
    assert model.with_form(keep=0.8).kept_ >= 0.8 - 1e-9
    assert Counted.seen == [(7, None)] * 8 and model.n_refits_ == 8
    assert "guess" in str(model.results_.summary()) and model.results_.kkt.ok


@pytest.mark.parametrize(
    "learner", [BOOSTING, NETWORK, DecisionTreeRegressor()], ids=["boosting", "mlp", "memory"]
)
def test_the_entropy_on_new_rows_falls_with_lam_and_meets_eta(learner):
    model = ExplainableRegressor(learner, eta=-1.5).fit(X, Y, signal=U)
    assert model.entropy_ <= -1.5
    assert on_new_rows(model.predict(X_NEW)).entropy == pytest.approx(-1.5, abs=0.1)
    found = [on_new_rows(model.with_form(lam=lam).predict(X_NEW)).entropy for lam in (0, 1, 10, 1000)]
    assert (np.diff(found) < -0.2).all()


def test_keep_holds_on_new_rows_and_follows_the_signal_without_flattening():
    model = ExplainableRegressor(BOOSTING, keep=0.9).fit(X, Y, signal=U)
    plain = model.with_form(lam=0)
    assert (Y_NEW.var() - risk(model)) / (Y_NEW.var() - risk(plain)) == pytest.approx(0.9, abs=0.03)
    assert np.polyfit(model.predict(X_NEW), Y_NEW, 1)[0] == pytest.approx(1, abs=0.06)
    assert on_new_rows(model.predict(X_NEW)).explained > on_new_rows(plain.predict(X_NEW)).explained + 0.03


@pytest.mark.parametrize("signal", [None, rng.normal(size=1000)], ids=["none", "noise"])
def test_the_default_spends_nothing_on_a_signal_that_has_nothing_to_offer(signal):
    model = ExplainableRegressor(BOOSTING).fit(X, Y, signal=signal)
    assert model.kept_ > 0.99 and risk(model) < 1.01 * risk(BOOSTING.fit(X, Y))


def test_boosting_has_less_risk_than_a_linear_fit_of_no_less_entropy():
    boosted = ExplainableRegressor(BOOSTING, eta=-0.8).fit(X, Y, signal=U)
    linear = EERMRegressor(eta=-0.7).fit(X, Y, signal=U)
    assert on_new_rows(boosted.predict(X_NEW)).entropy <= on_new_rows(linear.predict(X_NEW)).entropy
    assert risk(boosted) < 0.9 * risk(linear)


def test_a_learner_that_learns_nothing_is_given_no_credit():
    model = ExplainableRegressor(DummyRegressor(), lam=1).fit(X[:30], Y[:30], signal=U[:30])
    assert model.risk_ == pytest.approx(Y[:30].var())
    np.testing.assert_allclose(model.predict(X_NEW), Y[:30].mean())


@pytest.mark.parametrize("rated", [20, 300])
def test_a_signal_on_some_rows_still_trains_the_learner_on_all(rated):
    some = np.where(np.arange(1000) < rated, U, np.nan)
    model = ExplainableRegressor(BOOSTING, keep=0.95).fit(X, Y, signal=some)
    assert model.results_.nobs == 1000
    assert Y_NEW.var() - risk(model) > 0.92 * (Y_NEW.var() - risk(BOOSTING.fit(X, Y)))
    gained = on_new_rows(model.predict(X_NEW)).explained - on_new_rows(BOOSTING.predict(X_NEW)).explained
    assert gained > (0.02 if rated == 300 else -0.02)


def test_weights_reach_the_learner_and_the_linear_fit():
    spoilt = np.where(np.arange(1000) % 4 == 0, -5 * Y, Y)
    weights = np.where(np.arange(1000) % 4 == 0, 1e-6, 1)
    learner = GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [1]}, cv=2)
    model = ExplainableRegressor(learner, lam=1).fit(X, spoilt, signal=U, sample_weight=weights)
    assert risk(model) == pytest.approx(risk(EERMRegressor(lam=1).fit(X, Y, signal=U)), rel=0.03)
    with pytest.raises(es.EERMError, match="KNeighborsRegressor takes no sample_weight"):
        ExplainableRegressor(KNeighborsRegressor()).fit(X, Y, sample_weight=weights)


def test_groups_are_held_out_together():
    twice, person = np.repeat(np.arange(200), 2), np.repeat([f"p{n}" for n in range(200)], 2)
    rows = {"X": X[twice], "y": Y[twice], "signal": U[twice]}
    folds = list(GroupKFold(4).split(twice, groups=twice))
    model = ExplainableRegressor(KNeighborsRegressor(1), lam=0)
    assert model.fit(**rows, groups=person).risk_ > 2 * model.fit(**rows).risk_
    by_hand = model.set_params(cv=folds).fit(**rows).risk_
    assert model.set_params(cv=GroupKFold(4)).fit(**rows, groups=person).risk_ == pytest.approx(by_hand)
    with pytest.raises(es.EERMError, match="groups="):
        model.fit(**rows)
    shuffled = model.set_params(cv=KFold(3, shuffle=True))
    assert shuffled.fit(**rows).risk_ == shuffled.fit(**rows).risk_


def test_a_signal_model_is_the_users_way_of_reasoning():
    """A line through the signal says nothing of its square; a flexible model of it says everything."""
    square = X[:, :1] ** 2
    slopes = []
    for reasoning in (None, KNeighborsRegressor()):
        model = ExplainableRegressor(LinearRegression(), lam=5, signal_model=reasoning)
        slopes.append(
            np.polyfit(square[:, 0], model.fit(square, square[:, 0], X[:, 0]).predict(square), 1)[0]
        )
    assert slopes[0] < 0.2 and slopes[1] > 0.95


def test_a_learner_of_counts_is_given_no_negative_target():
    counts = np.floor(np.exp(Y))
    model = ExplainableRegressor(PoissonRegressor(), lam=3).fit(X, counts, signal=U)
    assert (
        on_new_rows(model.predict(X_NEW)).cond_var
        < on_new_rows(model.estimators_[0].predict(X_NEW)).cond_var / 2
    )


CLASSIFIERS = {
    "LGBMRegressor": LGBMClassifier(**QUIET, objective="binary", class_weight={True: 3, False: 1}),
    "XGBRegressor": XGBClassifier(n_estimators=20, max_depth=3, n_jobs=1, eval_metric="logloss"),
    "HistGradientBoostingRegressor": HistGradientBoostingClassifier(max_iter=25, max_depth=3),
    "RandomForestRegressor": RandomForestClassifier(20, min_samples_leaf=3),
    "KNeighborsRegressor": make_pipeline(StandardScaler(), KNeighborsClassifier(15)),
    "DecisionTreeRegressor": GridSearchCV(DecisionTreeClassifier(), {"max_depth": [4]}, cv=2),
    "SVR": SVC(),
    "LinearSVR": LinearSVC(),
    "Ridge": LogisticRegression(),
    "BinnedRegressor": VotingClassifier([("a", GaussianNB()), ("b", LogisticRegression())], voting="soft"),
    "GradientBoostingRegressor": GradientBoostingRegressor(n_estimators=20, learning_rate=0.2),
}


@pytest.mark.parametrize("guesser", CLASSIFIERS)
def test_any_classifier_gives_calibrated_probabilities_that_follow_the_signal(guesser):
    model = ExplainableClassifier(CLASSIFIERS[guesser]).fit(X_NEW[:2500], YES_NEW[:2500], signal=U_NEW[:2500])
    chances = model.predict_proba(X_NEW[2500:])[:, 1]
    assert guesser in repr(model.guess_estimators_[0]) and model.n_refits_ == 8
    assert 0 < chances.min() <= chances.max() < 1
    truth = expit(2 * (Y_NEW[2500:] - 1))  # the true chances, which spare the test the noise of drawn labels
    calibration = sm.GLM(truth, sm.add_constant(logit(chances)), sm.families.Binomial()).fit()
    assert calibration.params == pytest.approx([0, 1], abs=0.12)
    plain, following = (
        logit(model.with_form(**form).predict_proba(X_NEW)[:, 1]) for form in ({"lam": 0}, {"keep": 0.9})
    )
    assert on_new_rows(following).explained > on_new_rows(plain).explained + 0.01


def test_a_logistic_learner_is_within_2_percent_of_the_exact_logistic_fit():
    def log_loss(model):
        return -np.log(model.fit(X, YES, signal=U).predict_proba(X_NEW)[np.arange(5000), YES_NEW * 1]).mean()

    wrapped = log_loss(ExplainableClassifier(LogisticRegression(), lam=0.3))
    assert wrapped == pytest.approx(log_loss(EERMClassifier(lam=0.3)), rel=0.02)


def test_classes_that_are_told_apart_without_error_get_no_certainty():
    apart = np.column_stack([np.where(YES, 1, -1), X])
    chances = ExplainableClassifier(DecisionTreeClassifier()).fit(apart, YES, signal=U).predict_proba(apart)
    assert chances.min() > 1e-6 and chances[YES, 1].min() > 0.99


@pytest.mark.parametrize("learner", [LGBMClassifier(**QUIET), KNeighborsRegressor(15)])
def test_several_classes_under_their_own_labels(learner):
    labels, new = (np.array(["low", "mid", "high"])[np.digitize(y, [0.5, 1.5])] for y in (Y, Y_NEW))
    model = ExplainableClassifier(learner, keep=0.9).fit(X, labels, signal=U)
    chances = model.predict_proba(X_NEW)
    assert model.classes_.tolist() == ["high", "low", "mid"] and len(model.guess_estimators_) == 1
    np.testing.assert_allclose(chances, model.results_.predict(model.columns(X_NEW)), atol=1e-9)
    np.testing.assert_allclose(
        chances.mean(axis=0), [(new == each).mean() for each in model.classes_], atol=0.03
    )
    assert model.score(X_NEW, new) > 0.65 and chances.min() > 0


def test_a_stored_estimator_keeps_its_summary_and_its_path():
    signal = pd.DataFrame({"level": LEVELS.astype(int) // 10, "u": U}).astype({"level": "category"})[:900]
    model = ExplainableClassifier(GaussianNB(), lam=1).fit(X, YES, signal=signal.reindex(range(1000)))
    again = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(again.predict_proba(X_NEW), model.predict_proba(X_NEW))
    pd.testing.assert_frame_equal(again.path_.table, model.path_.table)
    assert str(again.results_.summary()) == str(model.results_.summary())


def test_fits_repeat_and_leave_the_global_generator_alone():
    state = np.random.get_state()[1:3]  # noqa: NPY002
    learner = DecisionTreeClassifier(max_depth=3, max_features=1)
    first, second = (ExplainableClassifier(learner).fit(X, YES, signal=U).predict_proba(X) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_equal(np.random.get_state()[1:3], state)  # noqa: NPY002


@pytest.mark.parametrize(
    ("learner", "options", "signal", "error", "words"),
    [
        (LogisticRegression(), {}, U, es.EERMError, "ExplainableClassifier"),
        (Counted(), {"lam": 1, "eta": 1}, U, es.EERMError, "lam and eta"),
        (Counted(), {"lam": -1}, U, es.EERMError, "lam must"),
        (Counted(), {"signal_model": "spline"}, U, es.EERMError, "signal_model"),
        (Counted(), {"cv": ShuffleSplit(2, random_state=0)}, U, es.EERMError, "exactly once"),
        (Counted(), {}, U[1:], es.DataError, "999 rows"),
        (Counted(), {}, U * np.nan, es.DataError, "'u' is missing"),
        (Counted(), {}, U.round(1).astype(str), es.DataError, "astype"),
        (Counted(), {}, pd.Categorical(range(1000)), es.DataError, "anticipate anything"),
    ],
)
def test_what_cannot_be_fitted_raises_before_any_training(learner, options, signal, error, words):
    Counted.seen.clear()
    with pytest.raises(error, match=words):
        ExplainableRegressor(learner, **options).fit(X, Y, signal=signal)
    assert not Counted.seen
