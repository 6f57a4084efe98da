"""Keeps a learner's own penalty as it is, while its loss counts 1 + lam times.

Most learners sum their loss, so a weight on every row does it. Those that average their loss cancel such a weight,
and their penalty is divided instead. A learner that tunes its own penalty does so once, on the real response.
"""

from typing import Any

import numpy as np
from sklearn import linear_model as lm
from sklearn.base import clone
from sklearn.ensemble import BaseEnsemble, HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

_GLMS = (lm.TweedieRegressor, lm.PoissonRegressor, lm.GammaRegressor)
_PENALTIES = {
    (lm.ElasticNet, lm.LassoLars, lm.SGDRegressor, lm.Ridge, *_GLMS): "alpha",
    (KernelRidge, GaussianProcessRegressor): "alpha",
    (lm.LassoCV, lm.ElasticNetCV, lm.RidgeCV): "alphas",
    (HistGradientBoostingRegressor,): "l2_regularization",
}
_UNTUNED = {
    lm.LassoCV: lm.Lasso,
    lm.ElasticNetCV: lm.ElasticNet,
    lm.LassoLarsCV: lm.LassoLars,
    lm.LassoLarsIC: lm.LassoLars,
    lm.RidgeCV: lm.Ridge,
    lm.OrthogonalMatchingPursuitCV: lm.OrthogonalMatchingPursuit,
}


def as_tuned(fitted: Any) -> Any:
    """An unfitted learner with the settings that this one chose, if it searched for any."""
    if isinstance(fitted, Pipeline):
        name, last = fitted.steps[-1]
        return clone(fitted).set_params(**{name: as_tuned(last)})
    if hasattr(fitted, "best_estimator_"):
        return as_tuned(fitted.best_estimator_)
    if type(fitted) not in _UNTUNED:
        return clone(fitted)
    plain = _UNTUNED[type(fitted)]()
    given = fitted.get_params() | {"precompute": False}  # "auto" is the search's alone
    chosen = {
        name: getattr(fitted, f"{name}_", given.get(name, value))
        for name, value in plain.get_params().items()
    }
    return plain.set_params(**chosen)


def weigh_loss(model: Any, weight: float, rows: int) -> dict[str, np.ndarray]:
    """Make the loss of ``model``, and of learners inside it, count ``weight`` times. Returns options for its fit."""
    for part in [model, *model.get_params().values()]:
        if penalty := _penalty_of(part):
            part.set_params(**{penalty: np.divide(getattr(part, penalty), weight).tolist()})
    prefix = ""
    while isinstance(model, Pipeline):
        name, model = model.steps[-1]
        prefix += f"{name}__"
    # A weight would count twice beside a divided penalty, and would only slow an ensemble.
    divided = any(map(_penalty_of, [model, *model.get_params().values()]))
    if divided or isinstance(model, BaseEnsemble) or not has_fit_parameter(model, "sample_weight"):
        return {}
    return {f"{prefix}sample_weight": np.full(rows, weight)}


def _penalty_of(part: Any) -> str | None:
    name = next((name for kinds, name in _PENALTIES.items() if isinstance(part, kinds)), None)
    # A count of penalties asks for a grid that follows the target's scale by itself.
    return None if name == "alphas" and np.ndim(part.alphas) == 0 else name
