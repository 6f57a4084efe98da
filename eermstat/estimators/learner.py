"""One refit of the user's learner h, towards the response y and the user's guesses g at once.

    Σ (y - h)² + lam Σ (h - g)²  =  (1 + lam) Σ (t - h)² + a constant,    t = (y + lam g) / (1 + lam)

So the learner is fitted to the target t. Its loss must count 1 + lam times, or its own penalty would grow by as much.
"""

from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import clone, is_regressor
from sklearn.pipeline import Pipeline

from eermstat.errors import SolverError
from eermstat.estimators.penalties import as_tuned, weigh_loss

_SMALLEST_SCALE = 1e-150  # for a constant target; its square is still a float


class LearnerFit(NamedTuple):
    """A model for each column of the target. The prediction is ``offset + scale * model.predict(X)``."""

    models: list[Any]
    scale: np.ndarray
    offset: np.ndarray

    def predict(self, X: Any) -> np.ndarray:
        return self.offset + self.scale * np.column_stack([model.predict(X) for model in self.models])


class Learner:
    """Fits ``template`` to targets between ``y`` and the user's expectation. ``erm`` is its fit to ``y``."""

    def __init__(self, template: Any, X: Any, y: np.ndarray) -> None:
        self.templates, self.X, self.y, self.refits = [template] * y.shape[1], X, y, 0
        self.erm, self.erm_fitted = self.fit(y, 0.0)
        self.templates = list(map(as_tuned, self.erm.models))
        self.linear = is_linear(self.erm.models[0])
        self.has_intercept = getattr(final_step(self.templates[0]), "fit_intercept", True)

    def fit(
        self, expected: np.ndarray, lam: float, rows: np.ndarray | None = None
    ) -> tuple[LearnerFit, np.ndarray]:
        """The fit to ``(y + lam * expected) / (1 + lam)`` in ``rows``, and its predictions there."""
        X, y = self.X, self.y
        if rows is not None:
            X, y, expected = take_rows(X, rows), y[rows], expected[rows]
        target = y / (1 + lam) + expected * (lam / (1 + lam))
        if lam == 0 or not self.has_intercept:
            return self._fit(X, target, lam)
        # A flexible learner's tolerances suit the spread of y, and the target's can be far smaller.
        centre, spread, scale = target.mean(axis=0), y.std(axis=0), np.ones(y.shape[1])
        if not self.linear:
            scale = np.divide(target.std(axis=0), spread, out=scale, where=spread > 0).clip(_SMALLEST_SCALE)
        fit, raw = self._fit(X, y.mean(axis=0) + (target - centre) / scale, lam)
        # The mean costs no variance, so it stays at plain ERM's; any error in it would grow lam-fold.
        offset = centre + (self.erm_fitted - self.y).mean(axis=0) - scale * raw.mean(axis=0)
        return LearnerFit(fit.models, scale, offset), offset + scale * raw

    def _fit(self, X: Any, target: np.ndarray, lam: float) -> tuple[LearnerFit, np.ndarray]:
        self.refits += 1
        try:
            pairs = zip(self.templates, target.T)
            models = [_fit_weighted(clone(template), X, column, 1 + lam) for template, column in pairs]
        except ValueError as error:
            if lam == 0:
                raise
            raise SolverError(
                f"the learner fitted y, but not the targets of lam={lam:g}, which run from "
                f"{target.min():.3g} to {target.max():.3g}. Use one that minimises squared error and "
                f"takes any number. It said: {error}"
            ) from error
        fit = LearnerFit(models, np.ones(len(models)), np.zeros(len(models)))
        fitted = fit.predict(X)
        if not np.isfinite(fitted).all():
            raise SolverError(f"the learner's predictions at lam={lam:g} are not all finite.")
        return fit, fitted


def _fit_weighted(model: Any, X: Any, target: np.ndarray, weight: float) -> Any:
    """Fit with the loss multiplied by ``weight``, and the learner's own penalty left as it is."""
    options = weigh_loss(model, weight, len(target)) if weight > 1 else {}
    with config_context(enable_metadata_routing=False):
        model.fit(X, np.array(target), **options)
    return model


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """Some rows of a frame, an array, a sparse matrix or a list, in the same type."""
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    return X.take(rows) if hasattr(X, "take") and not isinstance(X, np.ndarray) else X[rows]


def is_a_regressor(model: Any) -> bool:
    return hasattr(model, "__sklearn_tags__") and is_regressor(model)


def final_step(model: Any) -> Any:
    return final_step(model[-1]) if isinstance(model, Pipeline) else model


def is_linear(fitted: Any) -> bool:
    """Whether a fitted learner has weights on its features, or only wraps or averages learners that have."""
    step = final_step(fitted)
    wrapped = [getattr(step, name) for name in ("best_estimator_", "regressor_") if hasattr(step, name)]
    parts = wrapped or list(getattr(step, "estimators_", []))
    return hasattr(step, "coef_") or (len(parts) > 0 and all(map(is_linear, parts)))


def seeded(model: Any, seed: int) -> Any:
    """A copy that draws the same numbers in every refit, and none from the global generator."""
    unset = [name for name, value in model.get_params().items() if value is None]
    unseeded = [name for name in unset if name.endswith("random_state")]
    return clone(model).set_params(**dict.fromkeys(unseeded, seed))
