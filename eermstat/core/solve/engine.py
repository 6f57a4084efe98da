"""What an engine is asked, and what it must answer.

An engine finds an optimum, and does not judge it. It returns a `Candidate`, with the multipliers that prove it, and
`certificate.certify` alone decides whether that becomes a solution.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.objective.goals import Goal
from eermstat.core.objective.kink_rows import KinkRows
from eermstat.core.objective.quadratic import Quadratic, Units
from eermstat.core.objective.risks import Objective
from eermstat.core.objective.setting import Setting
from eermstat.core.solve.cones import ConeProgram, Cones, Residuals
from eermstat.core.solve.solvers import EXACT, SolverReport
from eermstat.errors import SolverError


class Constraint(NamedTuple):
    """One constraint at the solution.

    Its multiplier is the risk saved for each unit that it is relaxed; for ``left == right``, each unit that
    ``right`` is raised. For the entropy bound and the budget it is lam.
    """

    name: str
    slack: float
    multiplier: float
    active: bool
    kind: str  # "bound" for the entropy bound or the budget, or the user's "inequality" or "equality"


class Stalled(SolverError):
    """An engine gives up on a task, which passes to the next."""


class Guess(NamedTuple):
    """A nearby solution, from which to start. ``params`` is as in `Candidate`."""

    v: Vector
    lam: Vector
    params: Vector | None = None


class Task(NamedTuple):
    """Meet ``goal`` for the quadratic risk ``model``; or, if that is None, for the objective on its rows."""

    goal: Goal
    model: Quadratic | None
    near: Quadratic | None = None  # the risk's model at an earlier solution, from which to start
    solver: str = EXACT  # the cvxpy solver to ask even where none is needed
    separating: Matrix | None = None  # the directions that ``near`` holds at infinity
    guess: Guess | None = None
    rows: KinkRows | None = None  # what stands in for the objective's own rows
    term: Quadratic | None = None  # a convex term that joins the cost of those ``rows``


class Proof(NamedTuple):
    """A program in conic form, with the point and the multipliers that are claimed to solve it."""

    program: ConeProgram
    x: Vector
    z: Vector

    @classmethod
    def of_minimum(cls, curvature: Matrix, slope: Vector, v: Vector, units: Units) -> "Proof":
        """That v minimises ``slope @ v + v @ curvature @ v``, with no constraint."""
        none = np.zeros(0)
        hessian = curvature * (2 / units.curvature)
        program = ConeProgram(hessian, slope / units.gradient, none.reshape(0, len(v)), none, Cones())
        return cls(program, v / units.predictor, none)

    def residuals(self) -> Residuals:
        return self.program.residuals(self.x, self.z)


class LazyProof(NamedTuple):
    """A proof that is written out only if it is judged, which the many candidates of a search never are."""

    write: Callable[[], Proof]

    def residuals(self) -> Residuals:
        return self.write().residuals()


@dataclass(frozen=True)
class Candidate:
    """An engine's answer, in canonical coordinates. ``lam`` has one entry for each user."""

    v: Vector
    lam: Vector
    risk: float
    proof: Proof | LazyProof
    report: SolverReport
    model: Quadratic | None = None  # the risk that the proof is for, if it is quadratic
    measured: Quadratic | None = None  # the true risk around v, where ``model`` only approximates it
    penalty: float = 0.0
    constraints: tuple[Constraint, ...] = ()  # the user's own
    # Where features are aliased, the directions in which v could move at no cost.
    flat: Matrix = field(default_factory=lambda: np.zeros((0, 0)))
    separating: Matrix | None = None  # the directions in which v stands for infinity: see `separation`
    params: Vector | None = None  # the weights, where the engine knows more of them than v says
    true_risk: float | None = None  # at v, where the proof is for a risk that is nowhere above the true one

    @property
    def guess(self) -> Guess:
        return Guess(self.v, self.lam, self.params)


@dataclass(frozen=True)
class Engine(ABC):
    """One way to solve the programs of one objective."""

    setting: Setting
    objective: Objective

    @abstractmethod
    def supports(self, task: Task) -> bool: ...

    @abstractmethod
    def solve(self, task: Task) -> Candidate: ...
