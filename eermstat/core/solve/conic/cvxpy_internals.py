"""The two things that we need of cvxpy and that it does not promise. Nothing else touches its private parts.

tests/core/test_cvxpy_internals.py says which of them a new release of cvxpy has changed.
"""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np

from eermstat.core.data.columns import Index, Vector


@dataclass(frozen=True)
class Compilation:
    """A problem, with what ``get_problem_data`` gave for Clarabel."""

    problem: cp.Problem
    data: Any
    chain: Any
    inverse_data: Any

    def columns_of(self, variable: cp.Variable) -> Index:
        """Where a variable lies among those of the conic form; nowhere, if the problem does not use it."""
        start = self.data["param_prob"].var_id_to_col.get(variable.id)
        return np.arange(0) if start is None else start + np.arange(variable.size)

    def assign(self, x: Vector, z: Vector) -> None:
        """Set the problem's values and dual values, by handing cvxpy a point in the shape of Clarabel's result."""
        result = SimpleNamespace(x=x, z=z, status="Solved", obj_val=0, solve_time=0, iterations=0)
        self.problem.unpack_results(result, self.chain, self.inverse_data)
