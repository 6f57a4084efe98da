"""`LeaveOut`: each row's residuals under the fit to all the other rows, and how far the fit moves without it.

HC3 errors, Cook's distance and the entropy on new rows all come from here, with lam held as it is. A row with a
frequency loses one of its cases. Each method returns a function of a batch that holds only arrays, so that it can be
sent to other processes.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from eermstat.core.data.columns import Columns, Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.core.data.user_columns import ORDINARY, UserColumns
from eermstat.core.geometry.canonical import UserGeometry
from eermstat.core.geometry.matrices import folded
from eermstat.core.inference import equations
from eermstat.core.inference.equations import LocalFit
from eermstat.core.inference.leave_out.augmented import FULL_LEVERAGE, AugmentedSystem
from eermstat.core.inference.leave_out.hat import HatBlocks, solve_rows
from eermstat.core.inference.stack import Evaluate, Stack, evaluator
from eermstat.core.objective.losses import TINY

MOST_LEVERAGE = 0.75  # a mean leverage is too rough to enlarge a residual by more than this one does


class Kept(NamedTuple):
    """As much of a `LeftOut` as `LeaveOut.surprises` needs, which is worth keeping from one pass to the next."""

    changed: dict[Any, Any]
    scale: Any


class LeftOut(NamedTuple):
    """A batch's residuals when each row is left out in turn."""

    evaluate: Evaluate  # gives the scores and surprises under those fits
    scale: Any  # a further factor on each row's psi
    leverage: Any = np.inf  # each case's, summed over its augmented rows; inf where that is not worked out
    kept: Kept | None = None


@dataclass(frozen=True)
class LeaveOut(ABC):
    """``found`` has what the jackknife kept of each batch, by its start. It is of the same fit, with its own lam."""

    system: AugmentedSystem
    found: Mapping[int, Kept] | None = None

    @staticmethod
    def of(system: AugmentedSystem, found: Mapping[int, Kept] | None = None) -> "LeaveOut":
        if not system.has_risk_row:
            return ByMeanLeverage(system, found)
        is_same = bool(found) and np.array_equal(system.lam, AugmentedSystem(system.fit).lam)
        return ByHatBlock(system, found if is_same else None)

    def _recalled(self) -> Callable[[Batch, Evaluate], LeftOut]:
        """The `residuals`, as far as `surprises` needs them."""
        if not (found := self.found):
            return self.residuals()

        def read(batch: Batch, evaluate: Evaluate) -> LeftOut:
            changed, scale = found[batch.start]
            return LeftOut(_overriding(evaluate, changed), scale)

        return read

    @property
    def fit(self) -> LocalFit:
        return self.system.fit

    @abstractmethod
    def residuals(self) -> Callable[[Batch, Evaluate], LeftOut]: ...

    @abstractmethod
    def surprises(self) -> Callable[[Batch], Matrix]:
        """Each user's r under the fit to the other rows; NaN where those could not predict it.

        Every user must have augmented rows in the system.
        """

    def multipliers(self, stack: Stack) -> Callable[[Batch, Evaluate, LeftOut], list[Sequence[Vector]]]:
        """Those of the ``stack`` that give HC3. Its first equation is that of the weights."""
        return lambda batch, evaluate, left: stack.multipliers(left.evaluate)

    def moves(self, jackknife: bool = True) -> Callable[[Batch], Matrix]:
        """v less its value without each row, in a column for each. It is the row's left-out psi, through J^-1.

        Without ``jackknife`` it is the row's own psi, which gives the move to first order.
        """
        residuals = self.residuals() if jackknife else lambda batch, evaluate: LeftOut(evaluate, 1.0)
        terms, to_move = self._terms(residuals)
        return lambda batch: terms(batch).dot(to_move)

    def _terms(
        self, residuals: Callable[[Batch, Evaluate], LeftOut]
    ) -> tuple[Callable[[Batch], Columns], Matrix]:
        """The terms of each row's psi with these residuals, and the map from them to its move."""
        objective = self.fit.objective
        stack = Stack(equations.of_weights(self.fit, None))
        from_psi = stack.influence("weights", self.fit.inverse)
        to_move = stack.to_psi(objective.geometry.layout.dense) @ from_psi.T / objective.sample.weight

        def read(batch: Batch) -> Columns:
            evaluate, scale, *_ = residuals(batch, evaluator(batch))
            scale = scale * batch.each_weight * np.ones(len(batch))
            return stack.terms(evaluate, stack.multipliers(evaluate), scale)

        return read, to_move

    def influence(self) -> Callable[[Batch], tuple[Matrix, Vector]]:
        """The `moves`, and the rise that each makes in the quadratic model of the total loss.

        Both are NaN for a case of leverage 1, without which some weight has no estimate.
        """
        fit = self.fit
        assert fit.model is not None
        curvature = fit.model.curvature
        total = fit.objective.sample.weight
        projection = fit.objective.sample.projection
        losses = fit.rows
        moves = self.moves()
        residuals = self.residuals()
        mean_leverage = fit.mean_leverage

        def read(batch: Batch) -> tuple[Matrix, Vector]:
            move = moves(batch) * np.where(1 - mean_leverage(batch) > FULL_LEVERAGE, 1.0, np.nan)
            rise = total * np.einsum("ij,ij->j", curvature @ move, move)
            if projection.rank:  # the effects of the row's own levels move too
                _, score, bend = residuals(batch, evaluator(batch)).evaluate(losses)
                rise += (
                    batch.each_weight * score**2 / np.maximum(bend, TINY) * projection.leverage(batch, bend)
                )
            return move, rise

        return read


class ByHatBlock(LeaveOut):
    """For a loss with one predictor. The residuals of a row's augmented rows become (I - H)^-1 times themselves."""

    @cached_property
    def _blocks(self) -> HatBlocks:
        return HatBlocks.of(self.system)

    def residuals(self) -> Callable[[Batch, Evaluate], LeftOut]:
        blocks = self._blocks
        priced = self.system.priced
        losses = self.fit.rows
        surprises = self.fit.surprises
        lam = np.maximum(self.fit.lam, self.system.lam)
        forces = self.system.forces(lam)
        terms = self.fit.ratio_terms
        rewards, predictions = (terms.rewards, terms.net_predictions) if terms else (None, None)

        def read(batch: Batch, evaluate: Evaluate) -> LeftOut:
            block = blocks(batch, evaluate)
            leverage = len(block) - block.trace()
            # Rows of negative weight are eliminated first, so that no later pivot is negative.
            score, *of_users = solve_rows(block, forces(evaluate), first=len(priced) + 1)
            r = evaluate(surprises).copy()
            for at, force in zip(priced, of_users):
                np.multiply(force, -1 / lam[at], out=r[at])
            changed: dict[Any, Any] = {losses: evaluate(losses)._replace(score=score), surprises: r}
            if rewards is not None:
                changed[predictions] = p = np.zeros_like(r)
                for at, force in zip(priced, of_users[len(priced) :]):
                    np.multiply(force, 1 / rewards[at], out=p[at])
            return LeftOut(_overriding(evaluate, changed), 1.0, leverage, Kept({surprises: r}, 1.0))

        return read

    def surprises(self) -> Callable[[Batch], Matrix]:
        residuals = self._recalled()
        surprises = self.fit.surprises

        def read(batch: Batch) -> Matrix:
            r = residuals(batch, evaluator(batch)).evaluate(surprises)
            return np.where(r == 0, np.nan, r)

        return read

    def multipliers(self, stack: Stack) -> Callable[[Batch, Evaluate, LeftOut], list[Sequence[Vector]]]:
        """A statistic keeps its own values, but for the part that is the weights' psi: see `Equation.scored`."""
        weights, *statistics = stack.equations
        used = np.flatnonzero(stack.scored.any(axis=0))
        growth_of = self._growth(stack.scored[:, used])
        places = [(at, row) for at, each in enumerate(statistics) for row in range(each.size)]

        def read(batch: Batch, evaluate: Evaluate, left: LeftOut) -> list[Sequence[Vector]]:
            found = [list(each.multipliers(evaluate)) for each in statistics]
            if len(used):
                for column, growth in zip(used, growth_of(batch, evaluate, left.evaluate)):
                    at, row = places[column]
                    found[at][row] = found[at][row] + growth
            return [weights.multipliers(left.evaluate), *found]

        return read

    def _growth(self, directions: Matrix) -> Callable[[Batch, Evaluate, Evaluate], Matrix]:
        """How psi = x * e - lam * x~ * r grows along these directions, from a row's own residuals to left-out ones."""
        losses = self.fit.rows
        surprises = self.fit.surprises
        geometry = self.fit.optimiser.geometry
        terms = self.fit.ratio_terms
        turned = directions if terms is None else terms.projected(np.eye(geometry.size)) @ directions
        # Each view of the rows is read once, for all the residuals that it multiplies.
        residuals: dict[UserColumns, list[Callable[[Evaluate], Vector]]] = defaultdict(list)
        along: dict[UserColumns, list[Matrix]] = defaultdict(list)
        residuals[ORDINARY].append(lambda evaluate: evaluate(losses).score)
        along[ORDINARY].append(geometry.predictor @ directions)
        for at, (lam, user) in enumerate(zip(self.fit.lam, geometry.signals)):
            if lam:
                residuals[user.view].append(partial(_of_user, surprises, at))
                along[user.view].append(-lam * (geometry.predictor - user.guess) @ turned)
            if terms is not None:
                residuals[user.whole_view].append(partial(_of_user, terms.net_predictions, at))
                along[user.whole_view].append(terms.rewards[at] * terms.net_features[at] @ turned)
        coefs = {view: np.hstack(each) for view, each in along.items()}

        def growth(batch: Batch, own: Evaluate, left: Evaluate) -> Matrix:
            total = np.zeros((directions.shape[1], len(batch)))
            for view, each in residuals.items():
                for residual, slopes in zip(
                    each, view.dot(batch, coefs[view]).reshape(len(each), *total.shape)
                ):
                    total += slopes * (residual(left) - residual(own))
            return total

        return growth


class ByMeanLeverage(LeaveOut):
    """For rows that have several predictors, or whose losses are coupled, so that a row's block would be large.

    Each residual is divided by 1 less a mean leverage: the score by that of the row's predictors, and the surprise by
    that of the user's share of the fit.
    """

    def residuals(self) -> Callable[[Batch, Evaluate], LeftOut]:
        fit = self.fit
        surprises = fit.surprises
        mean_leverage = fit.mean_leverage
        projection = fit.objective.sample.projection
        terms = fit.ratio_terms
        predictions = terms and terms.net_predictions
        forms = {at: self._leverage_forms(at) for at in np.flatnonzero(fit.lam).tolist()}
        beyond_null = {at: self._leverage_beyond_null(at) for at in forms if terms}

        def read(batch: Batch, evaluate: Evaluate) -> LeftOut:
            r = evaluate(surprises).copy()
            changed: dict[Any, Any] = {surprises: r}
            if predictions:
                changed[predictions] = evaluate(predictions).copy()
            for at, by_view in forms.items():
                own = sum(evaluate(view).quadratic(form) for view, form in by_view.items())
                leverage = batch.each_weight * own + projection.user_leverage(at, batch)
                if predictions:
                    of_null = leverage - beyond_null[at](batch, evaluate)
                    changed[predictions][at] /= 1 - np.minimum(of_null, MOST_LEVERAGE)
                r[at] /= 1 - np.minimum(leverage, MOST_LEVERAGE)
            scale = 1 / (1 - np.minimum(evaluate(mean_leverage), MOST_LEVERAGE))
            return LeftOut(_overriding(evaluate, changed), scale, kept=Kept(changed, scale))

        return read

    def surprises(self) -> Callable[[Batch], Matrix]:
        """The surprise under the moved weights, over 1 less the row's leverage in the user's own regression."""
        fit = self.fit
        geometry = fit.optimiser.geometry
        projection = fit.objective.sample.projection
        surprises = fit.surprises
        terms_of, to_move = self._terms(self._recalled())
        shape = len(geometry.predictor), -1, geometry.size
        users = [
            (
                user.view,
                to_move @ (geometry.predictor - user.guess).reshape(shape).transpose(1, 2, 0),
                self._signal_hat(user),
            )
            for user in geometry.signals
        ]

        def read(batch: Batch) -> Matrix:
            terms = terms_of(batch)
            r = surprises(batch)
            for at, (view, by_output, hat) in enumerate(users):
                z = view(batch)
                for values, form in zip(np.atleast_2d(r[at]), by_output):
                    if form.any():
                        values -= next(terms.paired_with([form], [z]))
                rest = 1 - batch.each_weight * z.lengths(hat) - projection.user_leverage(at, batch)
                r[at] /= np.where(rest > FULL_LEVERAGE, rest, np.nan)
            return r

        return read

    def _signal_hat(self, user: UserGeometry) -> Matrix:
        """Coefficients on Z of a vector whose squared length is a row's leverage in the regression on the signal."""
        objective = self.fit.objective
        basis = user.span.in_design(user.span.coefs, len(objective.geometry.predictor))
        return basis / np.sqrt(objective.sample.weight)

    def _leverage_forms(self, at: int) -> dict[UserColumns, Matrix]:
        """Quadratic forms in views of a row, whose sum is its leverage through a user's lam, less the reward for T."""
        fit = self.fit
        geometry = fit.objective.geometry
        user = geometry.signals[at]
        signal = self._signal_hat(user)
        forms = {
            user.view: self._weights_form(geometry.predictor - user.guess, fit.lam[at]) + signal @ signal.T
        }
        if terms := fit.ratio_terms:
            relief = self._weights_form(terms.net_features[at], terms.rewards[at])
            forms[user.whole_view] = forms.get(user.whole_view, 0.0) - relief
        return {view: folded(form) for view, form in forms.items()}

    def _weights_form(self, columns: Matrix, weight: float) -> Matrix:
        """The form of the mean leverage on the weights, for augmented rows with these columns and this weight."""
        terms = self.fit.ratio_terms
        hat = (columns if terms is None else terms.projected(columns)) @ self.fit.hat_root
        hat = hat.reshape(len(columns), -1)
        return hat @ hat.T * (weight / self.fit.objective.rank)

    def _leverage_beyond_null(self, at: int) -> Callable[[Batch, Evaluate], Vector]:
        """For a batch: the leverage in the regression on a user's signal, less that on the null model."""
        fit = self.fit
        assert fit.ratio_terms is not None
        user = fit.objective.geometry.signals[at]
        view = user.view
        projection = fit.objective.sample.projection
        signal = self._signal_hat(user)
        of_null = fit.ratio_terms.null_leverage(at, fit.objective)

        def read(batch: Batch, evaluate: Evaluate) -> Vector:
            own = batch.each_weight * evaluate(view).lengths(signal)
            return own + projection.user_leverage(at, batch) - of_null(batch, evaluate)

        return read


def _of_user(values: Callable[[Batch], Matrix], at: int, evaluate: Evaluate) -> Vector:
    return evaluate(values)[at]


def _overriding(evaluate: Evaluate, changed: dict[Any, Any]) -> Evaluate:
    return lambda function: changed[function] if function in changed else evaluate(function)
