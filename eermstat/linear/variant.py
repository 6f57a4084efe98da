"""``model.program()``: the cvxpy problem and its parts, for variants of one's own."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from eermstat.core.forms import Lam
from eermstat.core.goals import Dual, Primal
from eermstat.core.problem import Problem
from eermstat.errors import EERMError
from eermstat.linear.fit import OWN_PROGRAM, Fit, Request
from eermstat.linear.inference import Errors
from eermstat.linear.results import Results

if TYPE_CHECKING:
    from eermstat.linear.model import Model


class Program:
    """The pieces of a fit as cvxpy objects, in the data's own units.

    Attributes
    ----------
    problem : cvxpy.Problem
        The program that was asked for.
    w
        The weights: ``w["x1"]``, ``w[["a", "b"]]``, ``w.slopes`` and ``w.all``.
    risk, penalty : cvxpy.Expression
    cond_var : cvxpy.Expression
        A list of them, where there are several users.
    constraints : list
        Those of ``problem``.

    Examples
    --------
    >>> import cvxpy as cp, eermstat as es
    >>> from sklearn.datasets import load_diabetes
    >>> data = load_diabetes(as_frame=True, scaled=False).frame
    >>> program = es.eerm("target ~ bmi + bp + s5 | bmi", data).program(eta=2.5)
    >>> fused = program.risk + 1000 * cp.abs(program.w["bmi"] - program.w["bp"])
    >>> res = program.solve(cp.Problem(cp.Minimize(fused), program.constraints))
    >>> res.kkt.ok, bool(res.entropy <= 2.5 + 1e-9)
    (True, True)
    """

    def __init__(self, model: "Model", problem: Problem, request: Request) -> None:
        self._model, self._problem, self._request = model, problem, request
        self._goal, parts = request.form.goal(problem), problem.conic.parts
        if isinstance(self._goal, Primal) and np.isinf(self._goal.lam).any():
            raise EERMError(
                "lam = inf is the limit of many programs, and not one program; give a finite lam."
            )
        self.w, self.risk, self.penalty = parts.w, problem.risk_expression(), parts.penalty
        self.cond_var = parts.cond_var if len(parts.cond_var) > 1 else parts.cond_var[0]
        self.problem, self._bounds = parts.pose(self.risk, self._goal)
        self.constraints = self.problem.constraints

    def __repr__(self) -> str:
        return f"<EERM program for {self._model.formula}: .problem, .w, .risk, .cond_var, .solve()>"

    def solve(self, problem: Any = None) -> Results:
        """Scale, solve, polish and certify a convex problem in these weights; by default, ``self.problem``.

        Results for a problem of one's own have no standard errors. Their ``lam`` is NaN, unless the problem keeps
        this program's bound on the entropy; every multiplier is in ``kkt.constraints``.
        """
        import cvxpy as cp

        from eermstat.core.own_terms import numbered

        own, request = self._problem, self._request
        if problem is None or problem is self.problem:
            solution = own.solve(self._goal, solver=own.conic.solver)
            own.conic.parts.variable.value = solution.v / own.units.predictor
        else:
            variable = own.conic.parts.variable
            if not isinstance(problem, cp.Problem) or variable.id not in [
                each.id for each in problem.variables()
            ]:
                raise EERMError(
                    "problem must be a cvxpy.Problem that is built from this program's own pieces."
                )
            named = numbered(problem.constraints)
            conic = replace(own.conic, parts=replace(own.conic.parts, constraints=named))
            solution = conic.certified(problem, self.risk, None, own.setting.everyone(np.nan))
            lam = self._lam({each.id for each in problem.constraints})
            kkt = replace(
                solution.kkt, multiplier=lam.item() if len(lam) == 1 else lam, active=bool(np.any(lam > 0))
            )
            solution, request = replace(solution, lam=lam, kkt=kkt), Request(Lam(lam), OWN_PROGRAM, None)
        errors = Errors.of(own.setting.loss, own.sample.n_groups)
        return Results(Fit(self._model, own, request, solution, errors).certified())

    def _lam(self, kept: set[int]) -> Any:
        from eermstat.core.conic import lam_of

        goal, bounds = self._goal, self._bounds
        if (
            isinstance(goal, Dual)
            and goal.bound.all()
            and all(each is None or each.id in kept for each in bounds)
        ):
            return lam_of(goal, bounds)
        return self._problem.setting.everyone(np.nan)
