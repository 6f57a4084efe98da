"""What `cvxpy_internals` needs of cvxpy. If one of these fails, a release of cvxpy has changed that part."""

import cvxpy as cp
import numpy as np
from numpy.testing import assert_allclose

from eermstat.core.solve.conic.cvxpy_internals import Compilation

FIRST, SECOND = cp.Variable(2), cp.Variable(3)
PROBLEM = cp.Problem(cp.Minimize(cp.sum(FIRST) + 7 * cp.sum(SECOND)), [FIRST >= 1, SECOND >= 2])


def compiled():
    return Compilation(PROBLEM, *PROBLEM.get_problem_data(cp.CLARABEL, solver_opts={}))


def test_param_prob_still_says_where_each_variable_lies_in_the_conic_form():
    found = compiled()
    assert_allclose(found.data["c"][found.columns_of(SECOND)], [7, 7, 7])
    assert not found.columns_of(cp.Variable()).size


def test_unpack_results_still_takes_an_object_shaped_like_clarabels_result():
    found = compiled()
    found.assign(10 * found.data["c"], np.abs(found.data["b"]))
    assert_allclose([*FIRST.value, *SECOND.value], [10, 10, 70, 70, 70])
    assert_allclose(PROBLEM.constraints[1].dual_value, [2, 2, 2])
