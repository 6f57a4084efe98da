"""``model.program()``: the cvxpy problem and its parts, for variants of one's own."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from eermstat.core.objective.goals import Dual
from eermstat.core.solve.certificate import Solution, certify
from eermstat.core.solve.forms import Lam
from eermstat.core.solve.optimiser import Optimiser
from eermstat.errors import EERMError
from eermstat.linear.fit import matrices
from eermstat.linear.fit.live import LiveFit
from eermstat.linear.fit.record import OWN_PROGRAM
from eermstat.linear.options.covariance import Covariance
from eermstat.linear.options.forms import ChosenForm
from eermstat.linear.outcomes import results_of
from eermstat.linear.results import Results


class Program:
    """The pieces of a fit as cvxpy objects, in the data's own units.

    Attributes
    ----------
    problem : cvxpy.Problem
        The program that was asked for. Where that follows without flattening, it is the cone program that holds
        the fit's ``signal_r2``, with the user's guess fixed at the fit's.
    w
        The weights: ``w["x1"]``, ``w[["a", "b"]]``, ``w.slopes`` and ``w.all``.
    risk, penalty : cvxpy.Expression
    cond_var : cvxpy.Expression
        A list of them, where there are several users.
    constraints : list
        Those of ``problem``.
    design : DataFrame
        X, with a column for each weight, in the rows that are used.
    residuals : DataFrame
        X less its regression on the signal, in the rows that the user rated; a list of them, where there are several
        users. ``residuals.to_numpy() @ w.all`` is what the user cannot anticipate of each prediction, and
        ``cond_var`` is its mean square, weighted as the rows are.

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

    def __init__(self, model: Any, optimiser: Optimiser, chosen: ChosenForm) -> None:
        self._model, self._optimiser, self._chosen = model, optimiser, chosen
        self._goal, parts = chosen.form.goal(optimiser), optimiser.engines.conic.expressions
        self.w, self.risk, self.penalty = (
            parts.w.among(optimiser.setting.listed_names),
            optimiser.engines.conic.risk(optimiser.objective.exact),
            parts.penalty,
        )
        self.cond_var = parts.cond_var if len(parts.cond_var) > 1 else parts.cond_var[0]
        self.problem, self._bounds = optimiser.pose(self.risk, self._goal)
        self.constraints = self.problem.constraints

    def __repr__(self) -> str:
        return f"<EERM program for {self._model.formula}: .problem, .w, .risk, .cond_var, .solve()>"

    @cached_property
    def design(self) -> pd.DataFrame:
        return matrices.design_of(self._model.design, self._model.rows)

    @cached_property
    def residuals(self) -> Any:
        found = matrices.residuals_of(self._model.design, self._model.rows, self._optimiser)
        return found if len(found) > 1 else found[0]

    def solve(self, problem: Any = None) -> Results:
        """Scale, solve, polish and certify a convex problem in these weights; by default, ``self.problem``.

        Results for a problem of one's own have no standard errors. Their ``lam`` is NaN, unless the problem keeps
        this program's bound on the entropy; every multiplier is in ``kkt.constraints``.
        """
        model, optimiser, chosen = self._model, self._optimiser, self._chosen
        if problem is None or problem is self.problem:
            solution = optimiser.solve(self._goal, solver=optimiser.engines.conic.solver)
            optimiser.engines.conic.expressions.assign(solution.v, solution.params)
        else:
            solution = self._solve_own(problem)
            chosen = ChosenForm(Lam(solution.lam), OWN_PROGRAM, None)
        covariance = Covariance.of(optimiser.setting.loss, optimiser.objective.sample)
        return results_of(
            LiveFit(model.design, model.rows, optimiser, chosen, solution, covariance).certified(), model
        )

    def _solve_own(self, problem: Any) -> Solution:
        import cvxpy as cp

        from eermstat.core.objective.own_penalties import numbered
        from eermstat.core.solve.conic.engine import lam_of

        optimiser, goal = self._optimiser, self._goal
        ours = optimiser.engines.conic.expressions.variable.id
        if not isinstance(problem, cp.Problem) or ours not in [each.id for each in problem.variables()]:
            raise EERMError("problem must be a cvxpy.Problem that is built from this program's own pieces.")
        found = optimiser.engines.conic.answer(problem, self.risk, None, numbered(problem.constraints))
        kept = {each.id for each in problem.constraints}
        if (
            isinstance(goal, Dual)
            and goal.bound.all()
            and all(each is None or each.id in kept for each in self._bounds)
        ):
            found = replace(found, lam=lam_of(goal, self._bounds))
        return certify(optimiser.setting, optimiser.objective, None, found)
