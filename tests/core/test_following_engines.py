"""The engines of following without flattening against a general solver, and the certificate against wrong answers."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import eermstat as es
from eermstat.core.objective.goals import Budget, PricedBudget, Primal, RatioBound
from eermstat.core.solve.engine import Task
from eermstat.core.solve.following.closed_form import ClosedForm, FollowingPath
from eermstat.core.solve.following.gauss_newton import Anderson, GaussNewton
from eermstat.core.solve.following.stopping import nearest_root


class Problem:
    """Seeded rows, and the risk and the ratio written out from their definitions."""

    def __init__(self, seed, columns=1, noise=1.0):
        rng = np.random.default_rng([seed, columns])
        x = rng.normal(size=(80, 4)) @ (np.eye(4) + 0.4 * rng.normal(size=(4, 4)))
        u = x @ rng.normal(size=(4, columns)) + noise * rng.normal(size=(80, columns))
        self._learn(x, u, x @ rng.normal(size=4) + rng.normal(size=80))

    def _learn(self, x, u, y):
        features = pd.DataFrame(x).add_prefix("x")
        signal = pd.DataFrame(u).add_prefix("u")
        formula = f"y ~ {' + '.join(features)} | {' + '.join(signal)}"
        self.model = es.eerm(formula, features.join(signal).assign(y=y))
        self.x, u, self.y = (each - each.mean(axis=0) for each in (x, u, y))
        self.left = self.x - u @ np.linalg.lstsq(u, self.x)[0]
        self.erm = np.linalg.lstsq(self.x, self.y)[0]
        self.least = self.risk(self.erm)
        self.gain = self.y.var() - self.least

    def risk(self, w):
        return np.mean((self.y - self.x @ w) ** 2)

    def ratio(self, w):
        return np.sum((self.left @ w) ** 2) / np.sum((self.x @ w) ** 2)

    def best(self, objective, slack, starts=8):
        """The least objective that SLSQP finds from many starts, with slack(w) >= 0."""
        points = [self.erm, *np.random.default_rng(0).normal(size=(starts, len(self.erm)))]
        constraint = {"type": "ineq", "fun": slack}
        found = [minimize(objective, w, jac="3-point", constraints=constraint, tol=1e-14) for w in points]
        return min(each.fun for each in found if slack(each.x) > -1e-10)


def slopes(res):
    assert res.kkt.ok and res.kkt.solver == "CLARABEL"
    return res.params.to_numpy()[1:]


@pytest.mark.parametrize("columns", [1, 2, 3])
@pytest.mark.parametrize("seed", range(2))
def test_each_form_has_the_optimum_of_a_general_solver(seed, columns):
    it = Problem(seed, columns)
    erm, ceiling = 1 - it.ratio(it.erm), it.model.signal_ceiling
    for target in (erm + ceiling) / 2, max(0.999 * ceiling, erm):
        w = slopes(it.model.fit(signal_r2=target))
        want = it.best(it.risk, lambda w, target=target: 1 - it.ratio(w) - target)
        assert_allclose([it.risk(w), 1 - it.ratio(w)], [want, target], 1e-7)
    want = it.best(it.ratio, lambda w: it.least + 0.1 * it.gain - it.risk(w))
    assert_allclose(it.ratio(slopes(it.model.fit(keep=0.9))), want, 1e-7)
    price = min(it.least, it.gain)

    def default(w):
        return np.log(it.ratio(w)) / 2 + (it.risk(w) - it.least) / price

    want = it.best(default, lambda w: it.least + 0.05 * price - it.risk(w))
    assert_allclose(default(slopes(it.model.fit())), want, atol=1e-7)


@pytest.mark.parametrize("columns", [1, 3])
def test_the_ceiling_is_the_first_canonical_correlation_and_a_fit_reaches_it(columns):
    it = Problem(0, columns)
    lowest = np.linalg.eigvals(np.linalg.solve(it.x.T @ it.x, it.left.T @ it.left)).real.min()
    assert_allclose(it.model.signal_ceiling, 1 - lowest, 1e-12)
    for res in it.model.fit(signal_r2=1 - lowest), it.model.fit(lam=np.inf, calibrate=True):
        assert_allclose([it.ratio(slopes(res)), res.calibration_slope], [lowest, 1], 1e-7)
        assert res.lam == np.inf


def orthonormal(weights, signal):
    """The features are exactly orthonormal, and plain ERM has these weights and a risk of 1."""
    columns = np.random.default_rng(0).normal(size=(60, len(weights) + 2))
    *x, noise, own = np.linalg.qr(columns - columns.mean(axis=0))[0].T * np.sqrt(60)
    x, it = np.transpose(x), Problem.__new__(Problem)
    it._learn(x, signal(x, own), x @ weights + noise)
    return it


def test_a_signal_at_right_angles_to_plain_erm_is_followed_too():
    it = orthonormal([1.0, 0.0], lambda x, own: (x[:, 1] + own)[:, None])
    # The ceiling is 1/2, so half of it takes a turn of 45 degrees, which loses half of the gain.
    res = it.model.fit(signal_r2=0.25)
    assert_allclose([res.signal_r2, res.kept], [0.25, 0.5], 1e-7)


def test_the_defaults_objective_has_a_second_minimum_only_beyond_its_budget():
    """On the whole paths of random problems in canonical coordinates, where v = (a + kappa) c / (a + s)."""
    rng = np.random.default_rng(0)
    s = np.sort(10 ** rng.uniform(-4, 0, (1000, 1, 3)))
    c = 10 ** rng.uniform(-2, 1, s.shape)
    a = np.geomspace(1e3, 1e-8, 200)[:, None] - s[..., :1]
    direction = c / (a + s)
    kappa = np.sum(s * direction**2, -1, keepdims=True) / np.sum(direction**2, -1, keepdims=True)
    v = (a + kappa) * direction
    price = np.minimum(1, np.sum(c**2, -1))
    is_rising = 2 * np.sum(s * v**2 / (a + kappa), -1) > price
    falls_again = is_rising[:, :-1] & ~is_rising[:, 1:]
    spent = (np.sum((v - c) ** 2, -1) / price)[:, 1:]
    assert falls_again.any() and spent[falls_again].min() > 2 * 0.05


IT = Problem(0, 2)
OPTIMISER = IT.model._optimiser(calibrate=True)
SHARE = (IT.ratio(IT.erm) + OPTIMISER.ratio.lowest) / 2
GOALS = {
    "lam": Primal(np.array([2.0])),
    "signal_r2": RatioBound(SHARE),
    "keep": Budget(IT.least + 0.01 * IT.gain),
    "default": PricedBudget(IT.least + 0.9 * IT.gain, 0.02 * IT.least),
}


def candidate(goal, engine=ClosedForm):
    parts = OPTIMISER.setting, OPTIMISER.objective, OPTIMISER.ratio, OPTIMISER.paper.engines.solve
    return engine(*parts).solve(Task(goal, OPTIMISER.objective.exact))


def rejects(goal, found, condition):
    with pytest.raises(es.SolverError, match=condition):
        OPTIMISER._certified(goal, found)


@pytest.mark.parametrize("name", GOALS)
def test_the_two_engines_agree_and_are_certified(name):
    closed, iterated = (
        OPTIMISER._certified(GOALS[name], candidate(GOALS[name], each)) for each in (ClosedForm, GaussNewton)
    )
    assert 0 < closed.lam < np.inf
    assert_allclose([*iterated.v, *iterated.lam], [*closed.v, *closed.lam], 1e-7, 1e-9)


@pytest.mark.parametrize("name", GOALS)
def test_the_certificate_rejects_a_perturbed_or_a_flattened_point(name):
    found = candidate(GOALS[name])
    for v in found.v + 1e-4 * np.arange(len(found.v)), 0.999 * found.v:
        proof = found.proof._replace(x=v / OPTIMISER.objective.units.predictor)
        rejects(GOALS[name], replace(found, v=v, proof=proof, risk=found.model(v)), "stationarity")


@pytest.mark.parametrize("name", ["signal_r2", "keep"])
def test_the_certificate_rejects_a_wrong_multiplier(name):
    found = candidate(GOALS[name])
    rejects(GOALS[name], replace(found, lam=1.01 * found.lam), "stationarity")


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("lam", "stationarity", "stationarity"),
        ("signal_r2", "primal_feasibility", "complementarity"),
        ("keep", "complementarity", "primal_feasibility"),
        ("default", "stationarity", "stationarity"),
    ],
)
def test_the_certificate_rejects_other_points_of_the_path(name, before, after):
    lam = candidate(GOALS[name]).lam
    rejects(GOALS[name], candidate(Primal(0.95 * lam)), before)
    rejects(GOALS[name], candidate(Primal(1.05 * lam)), after)
    erm = OPTIMISER.paper.engines.solve(Task(Primal(0 * lam), OPTIMISER.objective.exact))
    rejects(GOALS[name], erm, "complementarity|primal_feasibility")


def test_the_certificate_rejects_a_false_claim_to_the_ceiling():
    rejects(GOALS["keep"], replace(candidate(Primal(np.array([0.1]))), at_ceiling=True), "complementarity")


def test_the_certificate_rejects_a_stationary_point_that_is_not_the_best():
    """Past the pole of the direction that follows best, the same equations have another solution."""
    from scipy.optimize import brentq

    path = FollowingPath.of(OPTIMISER.objective.exact, OPTIMISER.ratio)
    best = path.at(SHARE)
    pole, *others = np.sort(-1 / best.d[best.d < 0])

    def excess(lam):
        return best.d @ (best.c / (1 + lam * best.d)) ** 2

    beyond = next(lam for lam in pole * np.geomspace(1.01, 1e3, 500) if excess(lam) > 0)
    lam = brentq(excess, pole * (1 + 1e-6), beyond, xtol=1e-14)
    other = best._replace(at=best.at._replace(lam=lam), z=best.c / (1 + lam * best.d))
    engine = ClosedForm(OPTIMISER.setting, OPTIMISER.objective, OPTIMISER.ratio, None)
    found = engine._candidate(Task(RatioBound(SHARE), OPTIMISER.objective.exact), path.v(other), other, False)
    rejects(RatioBound(SHARE), found, "certified: dual_feasibility")


def test_the_model_of_the_ratio_is_convex_and_has_its_slope():
    ratio, v = OPTIMISER.ratio, OPTIMISER.erm.v
    model = ratio.model_at(v)
    steps = 1e-6 * np.eye(len(v))
    slopes = [(ratio(v + step) - ratio(v - step)) / 2e-6 for step in steps]
    assert_allclose(model.slope / ratio.variance(v), slopes, atol=1e-8)
    assert np.linalg.eigvalsh(model.curvature).min() > -1e-14
    assert_allclose(model(3 * v), model(v))


@pytest.mark.parametrize(
    ("start", "want"), [(0.1, np.pi / 2), (4, np.pi / 2), (5, 5 * np.pi / 2), (11.5, 12)]
)
def test_a_search_descends_to_the_nearest_root_or_to_an_end(start, want):
    assert_allclose(nearest_root(lambda x: -np.cos(x), start, (0.1, 1), (0, 12), 1e-13), want)


def test_andersons_method_solves_a_slow_linear_iteration_in_a_few_steps():
    rates, steps, point = np.array([0.99, 0.9, -0.5]), Anderson(), np.ones(3)
    for _ in range(8):
        point = steps.next(point, (rates - 1) * point)
    assert np.abs(point).max() < 1e-9


def test_fits_in_several_threads_give_the_serial_answers_and_leave_the_warning_filters():
    models = [Problem(seed).model for seed in range(4)] * 3

    def fit(model):
        own = model.fit(lam=1, constraints=lambda w: [w["x0"] >= w["x1"]], progress=False)
        return [*model.fit(progress=False).params, *own.params]

    want = [fit(model) for model in models[:4]] * 3
    filters = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert_allclose(list(pool.map(fit, models)), want, 1e-12)
    assert warnings.filters == filters
