"""The parts of core.solve on their own, against closed forms and general solvers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog, lsq_linear
from scipy.special import expit
from sklearn.linear_model import Lasso

from eermstat.core.objective.families import Binomial
from eermstat.core.objective.kink_rows import KinkRows
from eermstat.core.objective.quadratic import Quadratic
from eermstat.core.solve.cones import ConeProgram, Cones
from eermstat.core.solve.exact_path import diagonalise
from eermstat.core.solve.kinked.interior import minimise
from eermstat.core.solve.separable.active_set import NetProgram
from eermstat.core.solve.separable.hessians import WholeHessian

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 4)) + RNG.normal(size=(40, 1))
Y = X @ [1, -0.5, 0.05, 0] + RNG.normal(size=40)
GRAM = X.T @ X / 40
RISK = Quadratic(np.zeros(4), Y @ Y / 40, -2 * Y @ X / 40, GRAM)
OPACITY = np.array([0, 0.2, 0.7, 1])


@pytest.mark.parametrize("seed", range(8))
def test_newtons_answer_has_the_gradient_and_the_risk_of_its_rows(optimiser_of, seed):
    """Also where its last step was too short to be worth a pass."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(300, 3))
    y = rng.random(300) < expit(x.sum(axis=1) * seed / 4)
    optimiser = optimiser_of(x, x[:, 0] + rng.normal(size=300), y, Binomial())
    design = np.column_stack([np.ones(300), x])
    p = expit(design @ optimiser.params(optimiser.erm))
    assert_allclose((y - p) @ design / 300, 0, atol=2e-11)
    assert_allclose(optimiser.erm.risk, -2 * np.log(np.where(y, p, 1 - p)).mean(), rtol=1e-13)


def test_a_quadratics_minimum_is_least_squares_and_a_sum_adds_values():
    assert_allclose(RISK.minimum(), np.linalg.lstsq(X, Y)[0])
    other = Quadratic(np.ones(4), 2.0, np.arange(4.0), np.eye(4))
    assert_allclose((RISK + other)(X), RISK(X) + other(X))


@pytest.mark.parametrize("lam", [0.01, 1, 300])
def test_the_exact_path_is_ridge_regression_and_a_bound_or_a_budget_gives_lam_back(lam):
    path, turn = diagonalise(RISK, OPACITY)
    v = np.linalg.solve(GRAM + lam * np.diag(OPACITY), Y @ X / 40)
    assert_allclose(turn @ path.shrink(lam), v)
    assert_allclose(path.lam_for_bound(OPACITY @ v**2), lam)
    assert_allclose(path.lam_for_excess(RISK(v) - path.floor), lam, 1e-6)


def test_the_polish_takes_a_rough_projection_onto_a_ball_to_the_exact_one():
    rows = sparse.csr_array(np.vstack([np.zeros(2), -np.eye(2)]))
    program = ConeProgram(
        sparse.eye_array(2), -np.array([3.0, 4.0]), rows, np.array([1.0, 0, 0]), Cones(soc=(3,))
    )
    x, z = program.polish(np.array([0.61, 0.79]), np.array([4.1, -2.4, -3.3]))
    assert_allclose([*x, z[0]], [0.6, 0.8, 4], 1e-12)
    assert program.residuals(x, z).worst < 1e-13 < 1e-3 < program.residuals(0.99 * x, z).worst


def net(lasso, low):
    every = np.ones(4)
    return NetProgram(
        WholeHessian(GRAM), RISK.slope / 2, lasso * every, 0 * every, low * every, np.inf * every
    )


def test_the_active_set_method_gives_the_lasso_and_bounded_least_squares():
    lasso = Lasso(0.5, fit_intercept=False, tol=1e-14, max_iter=100_000).fit(X, Y).coef_
    assert 0 < np.count_nonzero(lasso) < 4
    assert_allclose(net(0.5, -np.inf).minimise(np.zeros(4))[0], lasso, 1e-9)
    bounded = lsq_linear(X, Y, (-0.1, np.inf), method="bvls").x
    assert_allclose(net(0, -0.1).minimise(np.zeros(4))[0], bounded, 1e-9)


@pytest.mark.parametrize("linear", [0.0, np.array([0.05, 0, -0.05, 0])])
def test_the_interior_point_method_gives_quantile_regression(linear):
    below, above = np.full(40, -0.7 / 40), np.full(40, 0.3 / 40)
    costs = np.concatenate([linear * np.ones(4), above, -below])
    limits = [(None, None)] * 4 + [(0, None)] * 80
    want = linprog(costs, A_eq=np.hstack([X, np.eye(40), -np.eye(40)]), b_eq=Y, bounds=limits).x[:4]
    found = minimise(KinkRows(X.T, Y, below, above), np.zeros((4, 4)), np.zeros(4), linear)[0]
    assert_allclose(found, want, 1e-9)
