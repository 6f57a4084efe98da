"""The certificate rejects each kind of wrong answer, from every engine, and the solver must agree with it."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eermstat as es
from eermstat.core.objective.goals import Budget, Dual, Primal
from eermstat.core.solve.certificate import certify
from eermstat.core.solve.cones import Cones
from eermstat.core.solve.conic.compiled import compile_problem
from eermstat.core.solve.engine import Task
from eermstat.core.solve.spectral import Spectral
from eermstat.core.solve.witness import CompiledCone, nearest_in_cone

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(size=(200, 4)), columns=list("abuv"))
DATA["y"] = DATA.eval("a - b + u") + RNG.normal(size=200)
MODEL = es.eerm("y ~ a + b + u | u", DATA)
OPTIMISER = MODEL.fit(lam=0).record.training().optimiser
ENGINE, RISK, BEST = (
    Spectral(OPTIMISER.setting, OPTIMISER.objective),
    OPTIMISER.objective.exact,
    OPTIMISER.at(2.0),
)
GOALS = [Primal(BEST.lam), Dual(BEST.cond_var), Budget(BEST.risk)]


def judge(goal, lam, shift=0.0, claimed=None):
    """Certify the point of the path at ``lam``, moved by ``shift``, with the multiplier ``claimed``."""
    v, claimed = RISK.point / (1 + lam * OPTIMISER.geometry.opacity) + shift, claimed or lam
    found = replace(
        ENGINE.solve(Task(goal, RISK)),
        v=v,
        lam=np.array([claimed]),
        risk=RISK(v),
        proof=ENGINE.proof(RISK, v, claimed),
    )
    return certify(OPTIMISER.setting, OPTIMISER.objective, goal, found).kkt


@pytest.mark.parametrize("goal", GOALS)
def test_the_optimum_passes_and_a_perturbed_point_or_multiplier_fails(goal):
    assert judge(goal, 2.0).worst < 1e-14
    for wrong in [{"shift": np.array([1e-5, 0, 0, 0])}, {"claimed": 2.0002}]:
        with pytest.raises(es.SolverError, match="stationarity"):
            judge(goal, 2.0, **wrong)


@pytest.mark.parametrize(("goal", "infeasible", "slack"), [(GOALS[1], 1.0, 3.0), (GOALS[2], 3.0, 1.0)])
def test_other_points_of_the_path_fail_on_feasibility_or_complementarity(goal, infeasible, slack):
    with pytest.raises(es.SolverError, match="certified: primal_feasibility"):
        judge(goal, infeasible)
    with pytest.raises(es.SolverError, match="certified: complementarity"):
        judge(goal, slack)


def test_a_negative_multiplier_fails():
    with pytest.raises(es.SolverError, match="certified: dual_feasibility"):
        judge(Primal(np.array([-0.2])), -0.2)


def test_a_model_that_is_not_the_true_risk_fails():
    found = ENGINE.solve(Task(GOALS[0], RISK))
    true = OPTIMISER.objective.model_at(found.v)
    assert certify(OPTIMISER.setting, OPTIMISER.objective, GOALS[0], replace(found, measured=true)).kkt.ok
    with pytest.raises(es.SolverError, match="stationarity"):
        wrong = replace(true, slope=true.slope + 1e-5)
        certify(OPTIMISER.setting, OPTIMISER.objective, GOALS[0], replace(found, measured=wrong))


FORMS = [
    {},
    {"lam": 1},
    {"lam": 0},
    {"lam": "e_star"},
    {"eta": -0.5},
    {"explainability": 1},
    {"risk_budget": 0.2},
]
VARIANTS = {
    "squared": (MODEL, {}),
    "scs": (MODEL, {"solver": "SCS"}),
    "binomial": (es.eerm("I(y > 0) ~ a + b | u", DATA, family="binomial"), {}),
    "own penalty": (MODEL, {"penalty": lambda w: 0.1 * cp.norm(w.slopes)}),
    "lasso": (MODEL, {"l1": 0.1, "solver": "CLARABEL"}),
    "two users": (es.eerm("y ~ a + b | u | v", DATA), {}),
}


@pytest.mark.parametrize("form", FORMS, ids=str)
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_fit_raises_if_the_solver_gives_a_wrong_answer(monkeypatch, variant, form):
    model, options = VARIANTS[variant]
    kkt = model.fit(**form, **options).kkt
    assert kkt.solver == options.get("solver", "CLARABEL") and kkt.polish < 1e-3
    honest = cp.Problem.unpack

    def wrong(problem, solution):
        honest(problem, solution)
        for variable in problem.variables():
            variable.value = 0.9 * variable.value + 0.05

    def wrong_cone(program, values, solve=CompiledCone.solve):
        answer = solve(program, values)
        return answer._replace(z=0.9 * answer.z + 0.05)

    monkeypatch.setattr(cp.Problem, "unpack", wrong)
    monkeypatch.setattr(CompiledCone, "solve", wrong_cone)
    with pytest.raises(es.SolverError, match="lies .* from the point that meets the KKT conditions"):
        model.fit(**form, **options)


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS"])
def test_the_kept_cone_program_projects_each_new_point(solver):
    """The cone is |a * z[0]| <= z[1], whose edge lies along (1, a)."""
    for a in 1.0, 3.0:
        answer = nearest_in_cone(np.array([2.0, 0.0]), np.array([a, 0.0]), np.array([0.0, 1.0]), solver)
        assert answer.z == pytest.approx(2 * np.array([1, a]) / (1 + a**2), abs=1e-4)


def test_the_summary_gives_the_polish_only_where_a_solver_ran():
    named, exact = MODEL.fit(eta=-0.5), MODEL.fit(eta=-0.5, solver="exact")
    assert f"{named.kkt.polish:.1e}" in str(named.summary()) and "CLARABEL" in str(named.summary())
    assert np.isnan(exact.kkt.polish) and not {"Polish:", "CLARABEL,"} & set(str(exact.summary()).split())


def test_the_conic_certificate_rejects_wrong_answers():
    w = cp.Variable(3)
    objective = cp.Minimize(cp.sum_squares(w - np.array([1, 2, -1])) + cp.norm1(w))
    (program, x, z), _ = compile_problem(cp.Problem(objective, [cp.norm(w) <= 1, w[2] >= 0]), w, 1.0).solve(
        "CLARABEL"
    )
    check = program.residuals
    assert check(x, z).worst < 1e-13
    assert_allclose(w.value, np.array([0.5, 1.5, 0]) / np.hypot(0.5, 1.5), atol=1e-13)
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
