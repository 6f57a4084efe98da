"""From a task to a `NetProgram`, and from its optimum to a candidate."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.geometry.matrices import is_diagonal
from eermstat.core.objective.penalties import ElasticNet
from eermstat.core.objective.quadratic import Quadratic
from eermstat.core.solve.engine import Candidate, Constraint, Engine, LazyProof, Stalled, Task
from eermstat.core.solve.search import has_one_lam, meet
from eermstat.core.solve.separable.active_set import NetProgram
from eermstat.core.solve.separable.hessians import Hessian, TurnedHessian, WholeHessian, WideHessian
from eermstat.core.solve.separable.proof import proof_of
from eermstat.core.solve.separable.space import WeightSpace
from eermstat.core.solve.solvers import SolverReport, is_named

ACTIVE_SET = "active set"
# The linear systems square the design's condition number, and are as stiff as lam. Past these, cvxpy takes over.
WORST_CONDITION = 1e4
STIFFEST = 1e7
# At lam = inf, the method of multipliers drives the opaque coordinates to 0, with these penalties in turn.
AUGMENTATIONS = (1e1, 1e2, 1e3, 1e4, *[1e5] * 60)
ROUNDING = 1e-12  # in x, which is near 1
NO_GRADIENT = 1e-10  # a smaller multiplier or ridge does not decide a weight


class NetPoint(NamedTuple):
    """The optimum at one lam. At lam = inf, ``prices`` are the multipliers of the opaque coordinates."""

    lam: Vector
    x: Vector
    v: Vector
    risk: float
    penalty: float
    prices: Vector | None = None


@dataclass(frozen=True)
class ActiveSet(Engine):
    """Its x is in units of a typical predictor, and its objective in units of a typical risk."""

    space: WeightSpace

    def supports(self, task: Task) -> bool:
        return (
            task.model is not None and not is_named(task.solver) and has_one_lam(task.goal) and self.is_usable
        )

    @property
    def is_usable(self) -> bool:
        """A wide design's intercept depends on every slope, so a bound on it is not on one coordinate."""
        space = self.space
        separable = space.geometry.images is None or self.setting.is_slope[space.touched].all()
        return bool(separable and space.condition < WORST_CONDITION)

    def solve(self, task: Task) -> Candidate:
        model = task.model
        guess = task.guess
        unit = self.objective.units.predictor
        assert model is not None
        x = (
            np.zeros(self.space.size)
            if guess is None
            else self.space.point(guess.v, guess.params, self._net) / unit
        )
        steps = 0

        # A wide program is as large as the data, so a search must not keep one for each lam.
        @lru_cache(maxsize=1)
        def program_at(*lam: float) -> NetProgram:
            return self.program(model, np.array(lam))

        def primal(lam: Vector) -> NetPoint:
            nonlocal x, steps
            program = program_at(*lam)
            prices = None
            if np.isinf(lam).all() and self.pinned is None:
                x, prices, count = self._limit(program, model, x)
            else:
                x, count = program.minimise(x)
            steps += count
            v = unit * x @ self.space.directions
            return NetPoint(lam, x, v, model(v), float(self.penalty(program, x)), prices)

        found = meet(self.objective, task.goal, primal, None if guess is None else guess.lam)
        report = (
            SolverReport(ACTIVE_SET, iterations=steps) if self._net.l1 or self._net.limits else SolverReport()
        )
        return self._candidate(found, program_at(*found.lam), model, report)

    def program(self, model: Quadratic, lam: Vector) -> NetProgram:
        """The primal. At lam = inf it holds the `pinned` weights at zero, or else leaves V to `_limit`."""
        units = self.objective.units
        lasso, ridge, low, high = self._terms
        stiffness = self.objective.geometry.stiffness(np.nan_to_num(lam, posinf=0.0))
        if stiffness.max(initial=0) > STIFFEST * units.curvature:
            raise Stalled
        if np.isinf(lam).all() and self.pinned is not None:
            low, high = np.where(self.pinned, 0.0, [low, high])
        linear = self.space.directions @ model.gradient(np.zeros(len(stiffness))) / units.gradient
        linear = linear - np.multiply(*self._prior)
        return NetProgram(self._hessian(model.curvature + stiffness), linear, lasso, ridge, low, high)

    @cached_property
    def pinned(self) -> Vector | None:
        """The coordinates that must be zero for V to be, if that is all it takes and the bounds allow it.

        So it is when each feature is either in the signal or has a part of its own that the signal cannot give.
        """
        _, _, low, high = self._terms
        moves = np.abs(self._opaque).max(axis=0, initial=0) > ROUNDING
        allowed = np.all((low[moves] <= 0) & (high[moves] >= 0))
        return moves if allowed and np.count_nonzero(moves) == len(self._opaque) else None

    def penalty(self, program: NetProgram, x: Matrix) -> Vector:
        precision, centre = self._prior
        squares = (program.ridge - precision) * x**2 + precision * (x - centre) ** 2
        return self.objective.units.risk * np.sum(program.lasso * np.abs(x) + squares / 2, axis=-1)

    def params(self, x: Matrix) -> Matrix:
        """The weights in the user's units. Those on a bound are exactly on it."""
        params = self.space.params(x * self.objective.units.predictor)
        _, _, low, high = self._terms
        for name, ends in self._net.limits.items():
            at, place = self._places[name]
            on_ends = [x[..., place] == low[place], x[..., place] == high[place]]
            params[..., at] = np.select(on_ends, ends, params[..., at])
        return params

    def face(self, params: Vector) -> tuple[Matrix, Matrix]:
        """The directions of v in which these weights are free to move, and half the ridge's Hessian along them."""
        space = self.space
        ridge = self._terms[1] * self.objective.units.curvature / 2
        own = space.own(params, self._net)
        fixed = space.padded((own == 0) & self.setting.is_slope[space.touched] & bool(self._net.l1))
        for name, (at, place) in self._places.items():
            fixed[place] += params[at] in self._net.limits[name]
        directions = space.directions[fixed == 0]
        ridge = ridge[fixed == 0]
        if len(directions) > directions.shape[1] and ridge.any():  # fewer directions do the same
            fewer = np.linalg.qr(directions[ridge > 0] / np.sqrt(ridge[ridge > 0, None]), mode="r")
            fewer = np.linalg.svd(fewer, full_matrices=False)[0].T @ fewer
            lengths = np.linalg.norm(fewer, axis=1)
            real = lengths > ROUNDING * lengths.max()
            directions = np.vstack([fewer[real] / lengths[real, None], directions[ridge == 0]])
            ridge = np.concatenate([lengths[real] ** -2, ridge[ridge == 0]])
        return directions.T * (np.abs(directions.T) > ROUNDING), np.diag(ridge)

    @cached_property
    def _net(self) -> ElasticNet:
        assert self.setting.net is not None
        return self.setting.net

    @cached_property
    def _places(self) -> dict[str, tuple[int, int]]:
        """Where each bounded weight stands among the weights, and in x."""
        places = {name: at for at, name in enumerate(self.setting.names) if name in self._net.limits}
        return {name: (at, int(np.searchsorted(self.space.touched, at))) for name, at in places.items()}

    @cached_property
    def unit_terms(self) -> tuple[Vector, Vector]:
        """The program's lasso where l1 is 1, and its ridge where l2 is 1."""
        space = self.space
        units = self.objective.units
        weight = space.padded(self.setting.is_slope[space.touched] * units.predictor / space.scale)
        return weight / units.risk, 2 * weight**2 / units.risk

    @cached_property
    def _terms(self) -> tuple[Vector, Vector, Vector, Vector]:
        """The program's lasso, ridge, low and high."""
        space = self.space
        lasso, ridge = self.unit_terms
        ends = np.tile([[-np.inf], [np.inf]], space.size)
        for name, (_, place) in self._places.items():
            ends[:, place] = (self._net.limits[name] - space.base[place]) * space.scale[place]
        low, high = ends / self.objective.units.predictor
        return self._net.l1 * lasso, self._net.l2 * ridge + self._prior[0], low, high

    @cached_property
    def _prior(self) -> tuple[Vector, Vector]:
        """A prior's part of the program's ridge, and the x on which it is centred."""
        space = self.space
        units = self.objective.units
        if (prior := self._net.prior) is None:
            return np.zeros(space.size), np.zeros(space.size)
        step = units.predictor / space.scale  # of each weight, for a step of 1 in x
        ridge = 2 * prior.precision[space.touched] * step**2 / units.risk
        return space.padded(ridge), space.padded((prior.centre[space.touched] - space.base) / step)

    def _hessian(self, curvature: Matrix) -> Hessian:
        """From half the Hessian in v."""
        directions = self.space.directions
        curvature = curvature * (2 / self.objective.units.curvature)
        if len(directions) > len(curvature):
            if is_diagonal(curvature):
                return WideHessian(directions * np.sqrt(np.maximum(np.diag(curvature), 0)))
            return TurnedHessian(directions, curvature)
        return WholeHessian(directions @ curvature @ directions.T)

    @cached_property
    def _opaque(self) -> Matrix:
        """The map from x to the coordinates of v that the signals do not account for."""
        return self.space.directions.T[self.objective.geometry.opacity > 0]

    def _limit(self, program: NetProgram, model: Quadratic, x: Vector) -> tuple[Vector, Vector, int]:
        """The least cost with V = 0, by the method of multipliers; its prices; and the number of steps."""
        fixed = self._opaque
        units = self.objective.units
        is_opaque = np.diag(units.curvature / 2 * (self.objective.geometry.opacity > 0))
        prices = np.zeros(len(fixed))
        steps = 0
        gap = np.inf
        last = None
        augmentations = AUGMENTATIONS
        if np.abs(fixed @ x).max() < ROUNDING < np.abs(fixed * x).max():
            # An earlier limit, whose face gives the prices.
            free = program.is_free(x)
            prices = np.linalg.lstsq(fixed.T[free], program.descent(x, program.gradient(x))[free])[0]
            augmentations = AUGMENTATIONS[AUGMENTATIONS.index(AUGMENTATIONS[-1]) :]
        for augmentation in augmentations:
            if augmentation != last:
                hessian = self._hessian(model.curvature + augmentation * is_opaque)
            x, count = replace(program, hessian=hessian, linear=program.linear + prices @ fixed).minimise(x)
            prices = prices + augmentation * (fixed @ x)
            steps = steps + count
            before = gap
            gap = np.abs(fixed @ x).max(initial=0)
            if gap < ROUNDING / 10:
                return np.clip(x * (np.abs(x) > ROUNDING), program.low, program.high), prices, steps
            if augmentation == last and gap > 0.99 * before:  # the bounds keep V above zero
                break
            last = augmentation
        raise Stalled

    def _candidate(
        self, found: NetPoint, program: NetProgram, model: Quadratic, report: SolverReport
    ) -> Candidate:
        x = found.x
        v = found.v
        gradient = program.gradient(x)
        params = self.params(x)
        if found.prices is None:
            proof = LazyProof(partial(proof_of, program, x))
        else:
            proof = LazyProof(partial(proof_of, program, x, self._opaque, found.prices[None]))
            gradient = gradient + found.prices @ self._opaque
        if np.isinf(found.lam).all():
            v = v * (self.objective.geometry.opacity == 0)
        return Candidate(
            v,
            found.lam,
            found.risk,
            proof,
            report,
            model,
            penalty=found.penalty,
            constraints=tuple(self._bounds(program, x, gradient, params)),
            flat=self._flat(program, x, gradient),
            params=params,
        )

    def _bounds(self, program: NetProgram, x: Vector, gradient: Vector, params: Vector) -> list[Constraint]:
        left, right = program.slopes(x, gradient)
        rows = []
        is_open = program.low < program.high
        for name, label, side, end in self._net.bounds.ends():
            at, place = self._places[name]
            fall = {">=": left[place], "<=": -right[place], "==": -right[place]}[side]
            active = side == "==" or bool(params[at] == end and fall > NO_GRADIENT and is_open[place])
            price = float(active * fall * self.space.scale[place] * self.objective.units.gradient) + 0.0
            kind = "equality" if side == "==" else "inequality"
            rows.append(Constraint(label, float(abs(params[at] - end)), price, active, kind))
        return rows

    def _flat(self, program: NetProgram, x: Vector, gradient: Vector) -> Matrix:
        """The directions that change no prediction, and move no weight that a ridge or a corner holds."""
        geometry = self.objective.geometry
        null = np.flatnonzero(geometry.gram == 0)
        if not len(null):
            return np.zeros((0, 0))
        left, right = program.slopes(x, gradient)
        loose = ((x < program.high) & (right < NO_GRADIENT)) | ((x > program.low) & (left > -NO_GRADIENT))
        fixed = np.flatnonzero((~loose | (program.ridge > NO_GRADIENT))[: len(self.space.touched)])
        moves = self.space.fixed_by(fixed)[:, null]
        moves[np.abs(moves) < NO_GRADIENT] = 0.0
        return np.eye(geometry.size)[:, null] @ (
            null_space(moves, NO_GRADIENT) if len(moves) else np.eye(len(null))
        )
