"""The way into `solve`: a goal goes in, and a certified solution comes out.

An `Optimiser` gives each task to its `Engines`, and puts the answer before the certificate. It remembers the fits
that others are measured against: plain ERM, the far end of the path, and the null model.
"""

from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.moments import FewRows, Moments, reduce_rows
from eermstat.core.data.sample import Sample
from eermstat.core.geometry.canonical import Geometry, last_columns
from eermstat.core.geometry.construction import canonical
from eermstat.core.geometry.showing import InputTerm, Showing, ShownInputs, best_to_show
from eermstat.core.objective.goals import Goal, Primal
from eermstat.core.objective.losses import Squared
from eermstat.core.objective.penalties import WeightTerm
from eermstat.core.objective.plain_rows import infinite_on_plain_rows
from eermstat.core.objective.profiled import profiled
from eermstat.core.objective.quadratic import Quadratic
from eermstat.core.objective.risks import Objective, RowLoss, objective_of
from eermstat.core.objective.setting import Setting
from eermstat.core.solve.certificate import TOLERANCE, Solution, certify
from eermstat.core.solve.engine import Candidate, Task
from eermstat.core.solve.engines import Engines
from eermstat.core.solve.estimate import Estimate
from eermstat.core.solve.separable.engine import ACTIVE_SET
from eermstat.core.solve.separation import (
    Separation,
    attention_on_rest,
    flat_direction,
    moves_of_rows,
    pinned,
    separation_along,
    settled,
)
from eermstat.core.solve.solvers import EXACT
from eermstat.errors import DataError, EERMError, InfeasibleError, SolverError

ROWS_FOR_A_COLUMN = 2  # fewer rows say nothing of a conditional variance
SAME_COST = 1e-9  # two costs this close, as a share of a typical risk, are equal
# A weight is put exactly on a corner if it is within this many KKT residuals of it, or within rounding.
CORNER_RESIDUALS = 1e3
CORNER_ROUNDING = 1e-12
SHRUNK_TO_ROUNDING = 1e5  # beyond this lam, in its natural unit, a V that is not 0 can be as small as that


@dataclass(frozen=True)
class Optimiser:
    setting: Setting
    moments: Moments
    objective: Objective
    solver: str = EXACT  # for the programs that need cvxpy; there, "exact" means the default

    @classmethod
    def of(cls, setting: Setting, sample: Sample, moments: Moments, solver: str = EXACT) -> "Optimiser":
        """Judge aliasing on plain ERM: a column that others reproduce stays if the penalty decides its weight."""
        if not isinstance(setting.loss, Squared):
            sample = sample.at_hand(setting.layout.dense)

        def keeping(unaliased: Collection[int]) -> Optimiser:
            geometry = canonical(moments, setting.layout, setting.loss.shifts, unaliased)
            objective = profiled(objective_of(setting.loss, sample, geometry))
            penalised = any(term.penalises for term in setting.terms)
            return cls(setting, moments, objective if penalised else objective.identified(), solver)

        sources = setting.loss.sources(len(setting.layout.features))
        every = keeping(sources.tolist() if setting.terms else ())
        if every.geometry.gram.all() or every.erm is None or not every.erm.flat.size:
            return every
        undecided = last_columns(every.geometry, every.erm.flat)
        fewer = keeping(np.setdiff1d(sources, sources[undecided]).tolist())
        with suppress(InfeasibleError):
            if (
                fewer.erm is not None
                and fewer.erm.cost <= every.erm.cost + SAME_COST * every.objective.units.risk
            ):
                return fewer
        names = ", ".join(setting.names[at] for at in undecided[:5])
        raise DataError(
            f"the solution is not unique: other columns reproduce {names}, and the penalty and constraints do not "
            "decide between them. Remove such columns, or add l2."
        )

    def on(self, sample: Sample, moments: Moments | None = None) -> "Optimiser":
        """The same programs on other rows of the same design."""
        own = self.moments
        if self.objective.sample.attention is not None:  # other rows have none, and so need no users' moments
            own = replace(own, users=())
        moments = moments or own.on(sample)
        setting = self.setting
        if setting.showing is None or setting.showing.count is None:
            return Optimiser.of(setting, sample, moments, self.solver)
        unshown = replace(setting, layout=setting.showing.layout(setting.layout, ()))
        return Optimiser.of(unshown, sample, moments, self.solver).showing_best(setting.showing)

    def best_to_show(self, terms: Sequence[InputTerm], count: int) -> ShownInputs:
        """The inputs that lower plain ERM's conditional variance the most."""
        finite = self.paper.on_finite_rows
        return best_to_show(finite.geometry, finite.settled(finite.require_erm()), terms, count)

    def showing_best(self, showing: Showing) -> "Optimiser":
        return self.showing(showing, self.best_to_show(showing.terms, showing.count or 0).inputs)

    def showing(self, showing: Showing, inputs: Sequence[Hashable]) -> "Optimiser":
        """The same programs for users who are shown these inputs too."""
        layout = showing.layout(self.setting.layout, inputs)
        setting = replace(self.setting, layout=layout, shown=tuple(inputs), showing=showing)
        other = Optimiser.of(setting, self.objective.sample, self.moments, self.solver)
        erm = vars(self).get("erm")
        if self.objective.exact or erm is None or erm.model is None or not self.estimate(erm).is_finite:
            return other
        if self.geometry.gram.all() and self.geometry.size == other.geometry.size:
            # Only the coordinates have turned, so plain ERM need not be sought again.
            axes = list(range(other.geometry.basis.ndim - 1))
            turn = np.tensordot(other.geometry.basis, self.geometry.basis, (axes, axes))
            vars(other)["erm"] = other.at(
                0.0, near=replace(erm, v=turn @ erm.v, model=erm.model.turned(turn))
            )
        return other

    def linearised(self, solution: Solution, expected: bool = False) -> "Optimiser":
        """With `Objective.linearised`, and the fits that are known so far."""
        if (objective := self.objective.linearised(solution.v, expected)) is self.objective:
            return self
        near = copy(self)
        object.__setattr__(near, "objective", objective)
        return near

    def under(self, terms: tuple[WeightTerm, ...]) -> "Optimiser":
        """The programs of other penalties and constraints, in the same coordinates."""
        return replace(self, setting=replace(self.setting, terms=terms))

    @property
    def calibrated(self) -> bool:
        """Whether its path is that of `following`, and not the paper's."""
        return False

    def is_calibrated(self, solution: Solution) -> bool:
        """Whether a solution of its own lies on the path of `following`."""
        return False

    @property
    def paper(self) -> "Optimiser":
        """The optimiser of the paper's programs on the same rows."""
        return self

    @property
    def rates(self) -> Vector:
        """How strongly lam acts on each of the directions that it acts on."""
        return self.geometry.opacity[self.geometry.opacity > 0]

    def bare(self) -> "Optimiser":
        """Without the fits and cvxpy objects that it has made so far, to be sent to another process."""
        return replace(self)

    @property
    def geometry(self) -> Geometry:
        return self.objective.geometry

    @cached_property
    def engines(self) -> Engines:
        return Engines(self.setting, self.objective, self.solver)

    @property
    def has_closed_form(self) -> bool:
        return self.objective.exact is not None and not self.setting.terms and not self.calibrated

    def solve(self, goal: Goal, near: Solution | None = None, solver: str = EXACT) -> Solution:
        """The certified solution, starting from ``near``. A named ``solver`` is asked even where none is needed."""
        task = Task(goal, self.objective.exact, solver=solver)
        if near is not None and self._starts_from(near):
            task = task._replace(near=near.model, separating=near.separating, guess=near.guess)
        found = self.engines.solve(task)
        loss = self.setting.loss
        if loss.classifies and not loss.smooth and found.risk + found.penalty + found.lam.sum() < SAME_COST:
            raise separation_along(self.setting, self.geometry, found.v)
        return self._tidied(self._certified(goal, found))

    def _starts_from(self, near: Solution) -> bool:
        """A weight that is infinite at a positive lam is so at every lam. One that is so only at 0 is a poor start."""
        return near.separating is None or bool(near.lam.all())

    def _certified(self, goal: Goal, found: Candidate) -> Solution:
        return certify(self.setting, self.objective, goal, found)

    def pose(self, risk: Any, goal: Goal) -> tuple[Any, list[Any]]:
        """The goal as a cvxpy problem in this ``risk``, and the goal's own constraints."""
        if isinstance(goal, Primal) and np.isinf(goal.lam).any():
            raise EERMError(
                "lam = inf is the limit of many programs, and not one program; give a finite lam."
            )
        return self.engines.conic.expressions.pose(risk, goal)

    def _tidied(self, solution: Solution) -> Solution:
        """With V exactly 0 if it is within the certificate's precision of 0, as when a lasso leaves no slope."""
        opaque = self.geometry.opacity > 0
        units = self.objective.units
        can_vanish = self.setting.terms or not self.setting.loss.smooth
        if not can_vanish or solution.lam.max() > SHRUNK_TO_ROUNDING * units.curvature:
            return solution
        if np.linalg.norm(solution.v[opaque]) > _precision(solution) * units.predictor:
            return solution
        return replace(solution, v=solution.v * ~opaque, cond_var=np.zeros(len(solution.cond_var)))

    def at(self, lam: float, near: Solution | None = None) -> Solution:
        """The point of the path at which every user has this lam."""
        return self.solve(Primal(self.setting.everyone(lam)), near)

    @cached_property
    def erm(self) -> Solution | None:
        """The fit at lam = 0, where there is one."""
        with suppress(Separation):
            return self.at(0.0)
        return None

    def require_erm(self) -> Solution:
        return self.erm or self.at(0.0)  # which says why there is none

    @cached_property
    def infinite_in_erm(self) -> Matrix:
        """The directions in which plain ERM's weights are infinite. A large fit is spared plain ERM if it can be."""
        known_finite = self.setting.loss.shifts or ("erm" not in vars(self) and self._pilot_is_finite())
        if known_finite or self.erm is None:
            return np.zeros((self.geometry.size, 0))
        return self.estimate(self.erm).infinite

    @property
    def on_finite_rows(self) -> "Optimiser":
        """The same programs, with V and the predictions' variance over the rows that plain ERM predicts finitely.

        Over all rows, plain ERM would have no entropy to compare with. It is this optimiser where no weight is
        infinite, or only the effects of known levels, or where too few rows would be left.
        """
        return self._on_finite_rows or self

    @cached_property
    def _on_finite_rows(self) -> "Optimiser | None":
        sample = self.objective.sample
        if sample.attention is not None or self.erm is None:
            return None
        if not self.estimate(self.erm).is_infinite(self.geometry.coefs[self.setting.is_listed]).any():
            return None
        layout = self.setting.layout
        least = ROWS_FOR_A_COLUMN * max(len(columns) for columns in (layout.features, *layout.signals))
        attention = attention_on_rest(sample, self.infinite_moves(self.erm), least)
        if attention is None:
            return None
        sample = sample.attending(attention)
        moments = reduce_rows(sample, layout.dense, isinstance(self.moments, FewRows))
        return Optimiser.of(self.setting, sample, moments, self.solver)

    def infinite_moves(self, solution: Solution) -> Matrix:
        """The `moves_of_rows` whose predictions a solution makes infinite."""
        directions = infinite_on_plain_rows(self.objective, solution.v, solution.separating)
        return moves_of_rows(self.setting.loss, self.objective.sample.plain, directions)

    def _pilot_is_finite(self) -> bool:
        """Whether a share of the rows already bounds every weight, as it then does among all the rows."""
        if (pilot := getattr(self.objective, "pilot", None)) is None:
            return False
        with suppress(EERMError):
            erm = replace(self, objective=pilot).require_erm()
            return erm.separating is None and flat_direction(pilot, pilot.model_at(erm.v)) is None
        return False

    def estimate(self, solution: Solution) -> Estimate:
        """The solution in canonical coordinates, in which no direction is undecided."""
        return Estimate.of(solution.v, solution.separating)

    def settled(self, solution: Solution) -> Vector:
        """The solution's v, without the arbitrary part of any weights that stand for infinity."""
        return (
            solution.v
            if solution.separating is None
            else settled(self.geometry, solution.v, solution.separating)
        )

    @cached_property
    def knee(self) -> Vector:
        """Plain ERM's conditional variances, from which explainability is measured; NaN if it does not exist."""
        if self.erm is None:
            return self.setting.everyone(np.nan)
        finite = self.on_finite_rows
        return finite.geometry.cond_var(finite.settled(finite.require_erm()))

    @property
    def least_cost(self) -> float:
        """L0, with its penalty. Where the classes are completely separated it is 0, which no weights reach."""
        return 0.0 if self.erm is None else self.erm.cost

    @cached_property
    def limit(self) -> Solution | None:
        """The fit at lam = inf, where one can be certified. A penalty such as -log(w) leaves none."""
        with suppress(Separation, InfeasibleError, SolverError):
            return self.at(np.inf)
        return None

    @cached_property
    def null(self) -> "Optimiser":
        """The null model: the known terms, and a constant where the features can give one."""
        columns = self.geometry.null_columns
        named = dict(zip(self.geometry.layout.features, self.setting.names))
        layout = replace(self.setting.layout, features=columns, signals=(np.union1d(columns, [0]),))
        names = [named.get(column, "a known term") if column else "Intercept" for column in columns]
        setting = replace(self.setting, layout=layout, names=names, users=["1"], terms=(), showing=None)
        return Optimiser.of(setting, self.objective.sample, replace(self.moments, users=()))

    @cached_property
    def null_rows(self) -> RowLoss:
        """Each row's loss under the null model."""
        if self._known_null is not None:
            return self.objective.rows_at(self._known_null[0])
        return self.null.objective.rows_at(
            self.null.require_erm().v if self.null.geometry.size else np.zeros(0)
        )

    @cached_property
    def _known_null(self) -> tuple[Vector, float] | None:
        return self.objective.known_null()

    @cached_property
    def null_risk(self) -> float:
        if self._known_null is not None:
            return self._known_null[1]
        if self.null.geometry.size:
            return self.null.require_erm().risk
        rows = self.null_rows
        sample = self.objective.sample
        with np.errstate(all="ignore"):
            return float(sample.sum(lambda batch: batch.weigh(rows(batch).value).sum()) / sample.weight)

    def model_of(self, solution: Solution) -> Quadratic:
        """The risk to second order at a solution."""
        return solution.model or self.objective.model_at(solution.v)

    def pinned(self, model: Quadratic, solution: Solution) -> Quadratic:
        """A model of the risk, with curvature added so that the solution's infinite weights cannot move."""
        return pinned(model, solution.separating, self.objective.units.curvature)

    def params(self, solution: Solution) -> Vector:
        """The weights in the user's units. Those within the certificate's precision of a corner are exactly on it."""
        setting = self.setting
        params = self.geometry.params(solution.v) if solution.params is None else solution.params.copy()
        if solution.params is not None and solution.kkt.solver in (EXACT, ACTIVE_SET):
            return params
        for term in setting.terms:
            for at, corner in term.corners(setting.names, setting.is_slope):
                reach = self.objective.units.predictor * np.linalg.norm(self.geometry.coefs[at])
                if abs(params[at] - corner) <= _precision(solution) * reach:
                    params[at] = corner
        return params

    def predictor(self, solution: Solution) -> Vector:
        """The solution's coefficients on Z, for any rows."""
        return self.geometry.predictor_of(solution.v, self.params(solution))


def _precision(solution: Solution) -> float:
    return min(max(CORNER_RESIDUALS * solution.kkt.worst, CORNER_ROUNDING), TOLERANCE)
