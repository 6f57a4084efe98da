"""EERM for any learner h: minimises risk + lam * cond_var by turns.

Given the user's guesses g, fit h to (y + lam g) / (1 + lam); given h, set g to its regression on the signal. Each turn
lowers the objective, and the solution is the g that a turn gives back unchanged: the fixed point.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from eermstat.errors import SolverError
from eermstat.estimators.learner import Learner, LearnerFit, take_rows
from eermstat.estimators.measures import Measurement, measure_numbers
from eermstat.estimators.signal_model import SignalModel
from eermstat.progress import track

_EXACT = 1e-8  # of the spread of y: a fixed point this near is exact
_NEAR = 0.02  # of the typical error of the guesses: a move this small ends a flexible learner's turns
_SETTLED = 0.3  # of that error: a turn with a larger residual cannot be the answer
_NOISE = 1e-4  # of the spread of y: added to _SETTLED's allowance, for a typical error near 0
_MEMORISES = 1 / 3  # a learner whose training error is under this share of its held-out error
_COLLINEAR = 1e-10  # Anderson's mixture ignores directions that are shorter


class Refit(NamedTuple):
    """One refit. ``residual`` is the distance from the g that went in to the g that came out."""

    lam: float
    risk: float
    cond_var: float
    objective: float
    residual: float


class FixedPoint(NamedTuple):
    """The guesses g (``expected``) at one lam, with held-out measures. ``fit`` is None until it is needed."""

    lam: float
    expected: np.ndarray
    fit: LearnerFit | None
    risk: float
    measurement: Measurement


class Alternation:
    """Solves the primal at any lam. ``finish`` turns the learner's output into the model's predictions."""

    def __init__(
        self,
        learner: Learner,
        regress: SignalModel,
        folds: list[tuple[np.ndarray, np.ndarray]],
        finish: Callable[[np.ndarray], np.ndarray],
        max_iter: int,
        progress: bool,
    ) -> None:
        self.learner, self.regress, self.folds, self.finish = learner, regress, folds, finish
        self.max_iter, self.progress = max_iter, progress
        self.history: list[Refit] = []
        self.exact = learner.linear and regress.linear
        self._erm_held_out: dict[int, np.ndarray] = {}
        # A learner that memorises its targets hands g back unchanged, so its g must come from other rows.
        unseen = learner.y[folds[0][1]]
        self.cross_fit = not learner.linear and (
            _square(learner.erm_fitted - learner.y)
            < _square(self._fold(0, learner.y, 0.0) - unseen) * _MEMORISES
        )

    def solve(self, lam: float, start: np.ndarray | None = None) -> FixedPoint:
        """The fixed point at ``lam``, from the guesses ``start``."""
        learner = self.learner
        erm = self._expect(learner.erm_fitted)
        fit: LearnerFit | None
        if lam == 0:
            expected, fit, fitted = erm, learner.erm, learner.erm_fitted
            self._record(0.0, fitted, erm, erm)
        else:
            expected, fit, fitted = self._settle(lam, erm if start is None else start)
        held_out = self.finish(fitted if fit is None else self._held_out(expected, lam))
        measurement = measure_numbers(held_out, self.regress)
        return FixedPoint(lam, expected, fit, _square(held_out - learner.y), measurement)

    def null_risk(self) -> float:
        """The held-out risk of predicting the mean."""
        y = self.learner.y
        return _square(np.vstack([y[test] - y[train].mean(axis=0) for train, test in self.folds]))

    def final(self, solution: FixedPoint) -> LearnerFit:
        return solution.fit or self.learner.fit(solution.expected, solution.lam)[0]

    def _settle(self, lam: float, expected: np.ndarray) -> tuple[np.ndarray, LearnerFit | None, np.ndarray]:
        """The fixed point g, its fit and that fit's predictions; or no fit, and held-out predictions.

        A linear learner reaches it to rounding. A tree or a network answers a small change of target with
        a jump, so its residual stalls at that noise; the step with the least objective is then kept.
        """
        guesses, images, best, spread = [], [], None, _distance(self.learner.y, self.learner.y.mean(axis=0))
        least, idle = np.inf, 0
        for _ in track(range(self.max_iter), f"Refits at lam={lam:.3g}", self.progress):
            if self.cross_fit:
                fit, fitted = None, self._held_out(expected, lam)
            else:
                fit, fitted = self.learner.fit(expected, lam)
            guesses.append(expected)
            images.append(self._expect(fitted))
            step = self._record(lam, fitted, expected, images[-1])
            found = (expected, fit, fitted)
            expected, unexplained = _anderson(guesses, images), np.sqrt(step.cond_var)
            # The iteration contracts by as little as lam / (1 + lam), so g can be 1 + lam residuals away.
            if (1 + lam) * step.residual <= _EXACT * spread:
                return found
            move = (1 + lam) * step.residual
            if len(guesses) > 1:
                move = max(step.residual, _distance(expected, guesses[-1]))
            if not self.exact and move <= _NEAR * unexplained:
                return found
            merit = step.residual if self.learner.linear else step.objective
            if step.residual <= _SETTLED * unexplained + _NOISE * spread and (
                best is None or merit < best[0]
            ):
                best = (merit, found)
            least, idle = (step.residual, 0) if step.residual < least / 2 else (least, idle + 1)
            if best is not None and idle >= (10 if self.exact else 3):
                return best[1]
        raise SolverError(
            f"the refits at lam={lam:g} did not settle in max_iter={self.max_iter} steps (the least "
            f"residual was {least:.3g}). Raise max_iter, use a coarser signal, or use a learner that "
            "minimises squared error."
        )

    def _expect(self, fitted: np.ndarray) -> np.ndarray:
        expected = self.regress(fitted)
        if self.learner.has_intercept:
            expected += self.learner.y.mean(axis=0) - expected.mean(axis=0)
        return expected

    def _record(self, lam: float, fitted: np.ndarray, before: np.ndarray, after: np.ndarray) -> Refit:
        unexplained = fitted - after
        risk, cond_var = _square(fitted - self.learner.y), _square(unexplained - unexplained.mean(axis=0))
        self.history.append(Refit(lam, risk, cond_var, risk + lam * cond_var, _distance(before, after)))
        return self.history[-1]

    def _held_out(self, expected: np.ndarray, lam: float) -> np.ndarray:
        predictions = np.empty_like(expected)
        for number, (_, test) in enumerate(self.folds):
            predictions[test] = self._fold(number, expected, lam)
        return predictions

    def _fold(self, number: int, expected: np.ndarray, lam: float) -> np.ndarray:
        if lam == 0 and number in self._erm_held_out:
            return self._erm_held_out[number]
        train, test = self.folds[number]
        predictions = self.learner.fit(expected, lam, train)[0].predict(take_rows(self.learner.X, test))
        if lam == 0:
            self._erm_held_out[number] = predictions
        return predictions


def _anderson(guesses: list[np.ndarray], images: list[np.ndarray]) -> np.ndarray:
    """Anderson's acceleration: the mixture of the images whose residuals most nearly cancel."""
    if len(guesses) == 1:
        return images[0]
    after = np.reshape(images, (len(images), -1))
    residuals = after - np.reshape(guesses, after.shape)
    changes = np.diff(residuals, axis=0)
    lengths = np.linalg.norm(changes, axis=1).clip(np.finfo(float).tiny)
    mixture = np.linalg.lstsq(changes.T / lengths, residuals[-1], rcond=_COLLINEAR)[0] / lengths
    return (after[-1] - mixture @ np.diff(after, axis=0)).reshape(images[0].shape)


def _square(differences: np.ndarray) -> float:
    return float((differences**2).sum() / len(differences))


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    return _square(first - second) ** 0.5
