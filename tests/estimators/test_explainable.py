"""EERM around any learner, against closed forms and rows that no fit has seen."""

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model as lm
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_friedman1
from sklearn.ensemble import BaggingRegressor, GradientBoostingRegressor, VotingRegressor
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import eermstat as es
from eermstat.estimators import EERMRegressor, ExplainableClassifier, ExplainableRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

rng = np.random.default_rng(0)
X_ALL, Y_ALL = make_friedman1(6000, 5, noise=1, random_state=0)
X_ALL, Y_ALL = (X_ALL - 0.5) * 3, (Y_ALL - 10) / 5
U_ALL = Y_ALL + rng.normal(size=6000)
(X, X_NEW), (Y, Y_NEW), (U, U_NEW) = (np.split(values, [1000]) for values in (X_ALL, Y_ALL, U_ALL))
LEVELS = pd.Series(pd.qcut(U, 30, labels=False)).astype("category")
BOOSTING = GradientBoostingRegressor(n_estimators=25, learning_rate=0.35, max_features=3)
NETWORK = MLPRegressor(hidden_layer_sizes=(16,), learning_rate_init=0.03, max_iter=25)


def unexplained(values, signal):
    signal = np.column_stack([np.ones(len(values)), signal])
    return values - signal @ np.linalg.lstsq(signal, values, rcond=None)[0]


def primal(y, signal, lam, ridge=0.0, intercept=True):
    """The predictions on X_NEW, from the normal equations."""
    design, new = (np.column_stack([np.full(len(rows), float(intercept)), rows]) for rows in (X, X_NEW))
    hidden = unexplained(design, signal)
    system = design.T @ design + lam * hidden.T @ hidden + ridge * np.diag([0, 1, 1, 1, 1, 1])
    return new @ np.linalg.lstsq(system, design.T @ y, rcond=None)[0]


def held_out_entropy(predictions):
    return np.log(np.mean(unexplained(predictions, U_NEW) ** 2)) / 2


@pytest.mark.parametrize("lam", [0, 0.3, 1000])
@pytest.mark.parametrize("signal", [U, np.column_stack([U, X[:, 3], U + X[:, 3]]), LEVELS], ids=range(3))
def test_a_linear_learner_reaches_the_primal_in_under_30_refits(signal, lam):
    model = ExplainableRegressor(LinearRegression(), lam=lam).fit(X, Y, signal=signal)
    numbers = pd.get_dummies(signal) if signal is LEVELS else signal
    np.testing.assert_allclose(model.predict(X_NEW), primal(Y, numbers, lam), rtol=0, atol=1e-6)
    assert model.n_refits_ < 30 and model.history_["residual"].iloc[-1] < 1e-8


@pytest.mark.parametrize(
    ("learner", "options"),
    [
        (Ridge(300), {"ridge": 300}),
        (make_pipeline(StandardScaler(with_std=False), Ridge(300)), {"ridge": 300}),
        (LinearRegression(fit_intercept=False), {"intercept": False}),
    ],
)
def test_a_learner_keeps_its_own_penalty_and_form(learner, options):
    model = ExplainableRegressor(learner, lam=20).fit(X, Y, signal=U)
    np.testing.assert_allclose(model.predict(X_NEW), primal(Y, U, 20, **options), atol=1e-6)


@pytest.mark.parametrize(
    "learner",
    [
        lm.LassoCV(alphas=[0.1]),
        lm.ElasticNetCV(alphas=[0.1], l1_ratio=[1]),
        make_pipeline(StandardScaler(with_std=False), lm.LassoCV(alphas=[0.1, 50])),
        GridSearchCV(Lasso(), {"alpha": [0.1, 50]}),
        TransformedTargetRegressor(Lasso(0.1)),
        VotingRegressor([("a", Lasso(0.1)), ("b", lm.LassoCV(alphas=[0.1]))]),
        BaggingRegressor(Lasso(0.1), n_estimators=2, bootstrap=False),
    ],
    ids=lambda learner: type(learner).__name__,
)
def test_a_penalty_is_kept_inside_a_search_or_a_wrapper(learner):
    exact = EERMRegressor(lam=3, l1=0.2).fit(X, Y, signal=U).predict(X_NEW)
    model = ExplainableRegressor(learner, lam=3).fit(X, Y, signal=U)
    np.testing.assert_allclose(model.predict(X_NEW), exact, atol=1e-3)


@pytest.mark.parametrize("learner", [lm.LassoCV(), lm.LassoLarsCV(), lm.LassoLarsIC(), lm.RidgeCV([9, 99])])
def test_a_learner_that_tunes_its_penalty_does_so_on_the_response(learner):
    alpha = learner.fit(X[:80], Y[:80]).alpha_
    penalty = {"l2": alpha / 80} if isinstance(learner, lm.RidgeCV) else {"l1": 2 * alpha}
    exact = EERMRegressor(lam=3, **penalty).fit(X[:80], Y[:80], signal=U[:80]).predict(X_NEW)
    model = ExplainableRegressor(learner, lam=3).fit(X[:80], Y[:80], signal=U[:80])
    np.testing.assert_allclose(model.predict(X_NEW), exact, atol=1e-3)


def kept_on_new_rows(model, plain, y):
    risks = [np.mean((y - guess) ** 2) for guess in (y.mean(), plain.predict(X_NEW), model.predict(X_NEW))]
    return (risks[0] - risks[2]) / (risks[0] - risks[1])


@pytest.mark.parametrize("learner", [LinearRegression(), BOOSTING], ids=["linear", "boosting"])
@pytest.mark.parametrize("keep", [0.9, 0.5])
def test_keep_holds_on_rows_that_no_fit_has_seen(learner, keep):
    model, plain = (
        ExplainableRegressor(learner, **form).fit(X, Y, signal=U) for form in ({"keep": keep}, {"lam": 0})
    )
    assert keep <= model.kept_ <= keep + (1 - keep) / 5 and model.n_refits_ < 80
    assert keep - 0.05 <= kept_on_new_rows(model, plain, Y_NEW) <= keep + (1 - keep) / 5 + 0.05


def test_the_default_spends_5_percent_of_the_smaller_of_risk_and_gain():
    def fit(y, **form):
        return ExplainableRegressor(LinearRegression(), cv=5, **form).fit(X, y, signal=U)

    weak = Y + np.random.default_rng(1).normal(0, 3, len(Y))
    assert 0.95 <= fit(weak).kept_ <= 0.96
    assert 1.04 <= fit(Y).risk_ / fit(Y, lam=0).risk_ <= 1.05 and fit(Y).lam_ == fit(Y, risk_budget=0.05).lam_
    assert 0.95 <= fit(X[:, 0]).kept_ <= 0.96  # no risk to take a share of
    assert fit(Y, keep=1).lam_ < 0.05 and fit(Y, keep=0).lam_ > 30
    noise = fit(np.random.default_rng(2).normal(size=len(Y)))
    assert np.isnan(noise.kept_) and noise.predict(X_NEW).std() < 1e-3


def test_groups_are_held_out_together():
    twice, person = np.repeat(np.arange(200), 2), np.repeat([f"p{n}" for n in range(200)], 2)
    rows = {"X": X[twice], "y": Y[twice], "signal": U[twice]}
    folds = list(GroupKFold(4).split(twice, groups=twice))
    model = ExplainableRegressor(KNeighborsRegressor(1), lam=0)
    assert model.fit(**rows, groups=person).risk_ > 2 * model.fit(**rows).risk_
    by_hand = model.set_params(cv=folds).fit(**rows).risk_
    assert model.set_params(cv=GroupKFold(4)).fit(**rows, groups=person).risk_ == by_hand
    with pytest.raises(es.EERMError, match="groups="):
        model.fit(**rows)
    shuffled = model.set_params(cv=KFold(3, shuffle=True))
    assert shuffled.fit(**rows).risk_ == shuffled.fit(**rows).risk_


@pytest.mark.parametrize("learner", [Ridge(500), Lasso(0.1, tol=1e-12)])
def test_a_user_who_sees_the_features_changes_nothing(learner):
    plain = learner.fit(X, Y).predict(X_NEW)
    for lam in (1, 1000):
        model = ExplainableRegressor(learner, lam=lam).fit(X, Y, signal=X)
        np.testing.assert_allclose(model.predict(X_NEW), plain, atol=1e-6)


@pytest.mark.parametrize(
    "learner", [BOOSTING, NETWORK, DecisionTreeRegressor()], ids=["boosting", "mlp", "memory"]
)
def test_held_out_entropy_falls_with_lam_and_meets_eta(learner):
    fits = [ExplainableRegressor(learner, lam=lam).fit(X, Y, signal=U) for lam in (0, 1, 10, 1000)]
    assert (np.diff([held_out_entropy(fit.predict(X_NEW)) for fit in fits]) < -0.2).all()
    model = ExplainableRegressor(learner, eta=-1.5).fit(X, Y, signal=U)
    assert model.entropy_ <= -1.5
    assert held_out_entropy(model.predict(X_NEW)) == pytest.approx(-1.5, abs=0.1)
    assert model.cross_fitted_ == isinstance(learner, DecisionTreeRegressor)


def test_boosting_has_less_risk_than_a_linear_fit_of_no_less_entropy():
    boosted = ExplainableRegressor(BOOSTING, eta=-0.8).fit(X, Y, signal=U).predict(X_NEW)
    linear = EERMRegressor(eta=-0.7).fit(X, Y, signal=U).predict(X_NEW)
    assert held_out_entropy(boosted) <= held_out_entropy(linear)
    assert np.mean((boosted - Y_NEW) ** 2) < 0.9 * np.mean((linear - Y_NEW) ** 2)


def test_a_slack_bound_gives_the_plain_learner_and_explainability_counts_from_it():
    learner = KNeighborsRegressor(15)
    slack = ExplainableRegressor(learner, eta=5).fit(X, Y, signal=U)
    assert slack.lam_ == 0 and np.array_equal(slack.predict(X), learner.fit(X, Y).predict(X))
    tight = ExplainableRegressor(learner, explainability=1).fit(X, Y, signal=U)
    assert 1 <= slack.entropy_ - tight.entropy_ < 1.05


def test_a_signal_model_is_the_users_way_of_reasoning():
    cubic = make_pipeline(PolynomialFeatures(3, include_bias=False), LinearRegression())
    model = ExplainableRegressor(LinearRegression(), lam=5, signal_model=cubic).fit(X, Y, signal=U)
    np.testing.assert_allclose(model.predict(X_NEW), primal(Y, U[:, None] ** [1, 2, 3], 5), atol=1e-6)
    # A line through the signal says nothing of its square; a flexible model of it says everything.
    square = X[:, :1] ** 2
    lines, curves = (
        ExplainableRegressor(LinearRegression(), lam=5, signal_model=reasoning).fit(
            square, square[:, 0], X[:, 0]
        )
        for reasoning in (None, KNeighborsRegressor())
    )
    assert lines.estimators_[0].coef_[0] < 0.2 and curves.estimators_[0].coef_[0] > 0.95


def test_the_classifier_minimises_brier_loss_and_gives_probabilities():
    binary = ExplainableClassifier(LinearRegression(), lam=1).fit(X, np.where(Y > 1, "yes", "no"), signal=U)
    np.testing.assert_allclose(binary.predict_proba(X_NEW)[:, 1], primal(Y > 1, U, 1).clip(0, 1), atol=1e-6)
    labels = np.digitize(Y, [0.5, 1.5])
    shares = ExplainableClassifier(LinearRegression(), lam=0.2).fit(X, labels, signal=U).predict_proba(X_NEW)
    raw = np.column_stack([primal(labels == label, U, 0.2) for label in range(3)])
    inside = (raw > 0).all(axis=1)
    np.testing.assert_allclose(shares[inside], raw[inside], atol=1e-6)
    assert not inside.all() and shares.min() == 0 and np.allclose(shares.sum(axis=1), 1)


def test_the_classifier_meets_eta_on_the_scale_of_probabilities():
    model = ExplainableClassifier(KNeighborsRegressor(10), eta=-2.2).fit(X, Y > 1, signal=U)
    assert held_out_entropy(model.predict_proba(X_NEW)[:, 1]) == pytest.approx(-2.2, abs=0.1)


def test_fits_repeat_and_leave_the_global_generator_alone():
    state = np.random.get_state()[1:3]  # noqa: NPY002
    folds = list(GroupKFold(3).split(X, groups=np.arange(1000) // 10))
    learner = DecisionTreeRegressor(max_depth=3, max_features=1)
    first, second = (ExplainableRegressor(learner, cv=folds).fit(X, Y, signal=U).predict(X) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_equal(np.random.get_state()[1:3], state)  # noqa: NPY002


class Deaf(RegressorMixin, BaseEstimator):
    """Predicts a feature whatever the target, so that no lam can move it."""

    fit_intercept = False

    def fit(self, X, y):
        return self

    def predict(self, X):
        return X[:, 0]


@pytest.mark.parametrize(
    ("learner", "options", "signal", "error", "words"),
    [
        (Ridge(), {"lam": 1000, "max_iter": 1}, U, es.SolverError, "did not settle"),
        (Deaf(), {"eta": -3}, U, es.InfeasibleError, "no lam"),
        (LogisticRegression(), {}, U, es.EERMError, "regressor"),
        (Ridge(), {"lam": 1, "eta": 1}, U, es.EERMError, "lam and eta"),
        (Ridge(), {"lam": -1}, U, es.EERMError, "lam must"),
        (Ridge(), {"signal_model": "spline"}, U, es.EERMError, "signal_model"),
        (Ridge(), {"cv": ShuffleSplit(2, random_state=0)}, U, es.EERMError, "exactly once"),
        (Ridge(), {}, U[1:], es.DataError, "999 rows"),
        (Ridge(), {}, np.where(U > 3, np.nan, U), es.DataError, "'u' is missing"),
        (Ridge(), {}, U.round(1).astype(str), es.DataError, "astype"),
        (Ridge(), {}, pd.Categorical(range(1000)), es.DataError, "anticipate anything"),
    ],
)
def test_what_cannot_be_fitted_raises(learner, options, signal, error, words):
    with pytest.raises(error, match=words):
        ExplainableRegressor(learner, **options).fit(X, Y, signal=signal)


def test_a_learner_that_refuses_the_shifted_targets_is_told_why():
    counts = np.floor(np.exp(Y))
    with pytest.raises(es.SolverError, match="targets of lam=3, which run from -"):
        ExplainableRegressor(PoissonRegressor(), lam=3).fit(X, counts, signal=U)
