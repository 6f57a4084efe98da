"""Each KKT condition rejects its own kind of wrong answer."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from eermstat import SolverError
from eermstat.core.compiled import compile_problem
from eermstat.core.cones import Cones
from eermstat.core.goals import Budget, Dual, Primal
from eermstat.core.kkt import certify
from eermstat.core.quadratic import Quadratic, Units
from eermstat.core.spectral import ask_cvxpy

ERM, OPACITY, LAM = np.array([1.0, 2.0, -1.0]), np.array([0.0, 0.5, 1.0]), 2.0
RISK, UNITS = Quadratic(ERM, 1.0, np.zeros(3), np.eye(3)), Units(7.0, 7**0.5)
BEST = ERM / (1 + LAM * OPACITY)
GOALS = [Primal(np.array([LAM])), Dual(np.array([OPACITY @ BEST**2])), Budget(RISK(BEST))]


@pytest.mark.parametrize("goal", GOALS)
def test_the_optimum_passes_and_a_perturbed_point_or_multiplier_fails(goal):
    assert certify(RISK, OPACITY, goal, BEST, LAM, UNITS).worst < 1e-15
    for v, lam in [(BEST + [1e-5, 0, 0], LAM), (BEST, LAM * 1.0001)]:
        kkt = certify(RISK, OPACITY, goal, v, lam, UNITS)
        assert kkt.stationarity > 1e-6 and kkt.duality_gap > 0
        with pytest.raises(SolverError, match="stationarity"):
            kkt.demand()


@pytest.mark.parametrize(("goal", "infeasible", "slack"), [(GOALS[1], 1.0, 3.0), (GOALS[2], 3.0, 1.0)])
def test_other_points_of_the_path_fail_on_feasibility_or_complementarity(goal, infeasible, slack):
    outside, inside = (
        certify(RISK, OPACITY, goal, ERM / (1 + lam * OPACITY), lam, UNITS) for lam in (infeasible, slack)
    )
    assert outside.stationarity < 1e-15 and outside.primal_feasibility > 0.01
    assert inside.stationarity < 1e-15 and inside.primal_feasibility == 0 and inside.complementarity > 0.01


def test_a_negative_multiplier_fails():
    v = ERM / (1 - 0.2 * OPACITY)
    kkt = certify(RISK, OPACITY, Dual(np.array([OPACITY @ v**2])), v, -0.2, UNITS)
    assert kkt.stationarity < 1e-15 and kkt.dual_feasibility > 0.1 and not kkt.ok


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS"])
@pytest.mark.parametrize("goal", GOALS[1:])
def test_cvxpy_finds_the_multiplier_before_any_polishing(goal, solver):
    assert_allclose(ask_cvxpy(RISK.diagonalise(OPACITY)[0], goal, solver)[0], LAM, 1e-4)


def test_the_conic_certificate_rejects_wrong_answers():
    w = cp.Variable(3)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w - ERM) + cp.norm1(w)), [cp.norm(w) <= 1, w[2] >= 0])
    compiled = compile_problem(problem, w, 1.0)
    kkt, x, z = compiled.solve("CLARABEL")
    assert kkt.worst < 1e-13
    assert_allclose(w.value, np.array([0.5, 1.5, 0]) / np.hypot(0.5, 1.5), atol=1e-13)
    check = compiled.program.certify
    assert check(1.001 * x, z).primal_feasibility > 1e-5
    assert check(x, 1.001 * z).stationarity > 1e-5
    assert check(x, -z).dual_feasibility > 0.1
    assert check(0.999 * x, z).complementarity > 1e-5


@pytest.mark.parametrize(
    ("cones", "dual", "inside", "outside"),
    [
        (Cones(0, 0, (3,), 0, ()), False, [5, 3, 4], [4.9, 3, 4]),
        (Cones(0, 0, (), 1, ()), False, [2, 2, 2 * np.e], [2, 2, 5]),
        (Cones(0, 0, (), 1, ()), True, [-1, 1, np.exp(-2)], [-1, 1, 0.1]),
        (Cones(0, 0, (), 0, (0.5,)), False, [1, 4, 2], [1, 4, 2.1]),
        (Cones(0, 0, (), 0, (0.5,)), True, [1, 4, 4], [1, 4, 4.1]),
    ],
)
def test_each_cone_has_its_textbook_boundary(cones, dual, inside, outside):
    assert (
        cones.violation(np.array(inside, float), dual)
        < 1e-14
        < 0.01
        < cones.violation(np.array(outside, float), dual)
    )
