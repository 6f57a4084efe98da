"""The engines of one objective, in order of preference. A task goes to the first that supports it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, cast

from eermstat.core.data.columns import Vector
from eermstat.core.objective.goals import Goal
from eermstat.core.objective.risks import Objective
from eermstat.core.objective.robust import KinkedObjective
from eermstat.core.objective.setting import Setting
from eermstat.core.solve.engine import Candidate, Engine, Stalled, Task
from eermstat.core.solve.kinked.engine import NearKink
from eermstat.core.solve.kinked.interior import InteriorPoint
from eermstat.core.solve.newton import Newton
from eermstat.core.solve.separable.class_space import space_of
from eermstat.core.solve.separable.engine import ActiveSet
from eermstat.core.solve.separable.space import WeightSpace
from eermstat.core.solve.separation import Escape, escape
from eermstat.core.solve.solvers import or_default
from eermstat.core.solve.spectral import Spectral

if TYPE_CHECKING:
    from eermstat.core.solve.conic.engine import Conic


@dataclass(frozen=True)
class Engines:
    setting: Setting
    objective: Objective
    solver: str  # for the programs that need cvxpy; there, "exact" means the default

    def solve(self, task: Task) -> Candidate:
        """What none of the package's own engines solves goes to `conic`, and only that needs cvxpy."""
        for engine in self._own(task):
            if engine.supports(task):
                with suppress(Stalled):
                    return engine.solve(task)
        return self.conic.solve(task)

    def _own(self, task: Task) -> Iterator[Engine]:
        if task.model is None:  # a risk that is not quadratic is either smooth or has a kink
            yield self.newton
            yield self._near_kink
        yield from self._inner()

    def _inner(self) -> Iterator[Engine]:
        """For the quadratic models, or the few rows, that the engines above make of a risk."""
        yield Spectral(self.setting, self.objective)
        yield InteriorPoint(self.setting, self.objective)
        if self.active_set is not None:
            yield self.active_set

    @property
    def newton(self) -> Newton:
        return Newton(self.setting, self.objective, self.solve, self._escape)

    @cached_property
    def _near_kink(self) -> NearKink:
        return NearKink(self.setting, cast(KinkedObjective, self.objective), self.solve)

    @cached_property
    def active_set(self) -> ActiveSet | None:
        """None unless there are terms, and each treats every weight on its own."""
        setting = self.setting
        geometry = self.objective.geometry
        net = setting.net
        aliased = geometry.aliased
        if net is None or not setting.terms or any(aliased[setting.names.index(name)] for name in net.limits):
            return None
        touched = net.touches(setting.names, setting.is_slope) & ~aliased
        if not (net.l1 or net.l2):
            return ActiveSet(setting, self.objective, WeightSpace.of(geometry, touched))
        # A bound, or a prior, is on a printed weight, which is the difference of two classes' slopes.
        if (net.limits or net.prior) and setting.loss.exchangeable_classes:
            return None
        return ActiveSet(setting, self.objective, space_of(setting, geometry, touched))

    @cached_property
    def conic(self) -> "Conic":
        from eermstat.core.solve.conic.engine import Conic

        return Conic(self.setting, self.objective, or_default(self.solver))

    def _escape(self, goal: Goal, found: Candidate, step: Vector) -> Escape | None:
        return escape(self.setting, self.objective, self._holds_back, goal, found, step)

    def _holds_back(self, near: Vector, far: Vector) -> bool:
        """Whether a constraint, or a penalty of the user's own, stands in the way from one v to another."""
        if self.setting.net is None:
            return self.conic.expressions.holds_back(near, far)
        return self.setting.net.bounds.broken_by(self.setting.names, self.objective.geometry.params(far))
