"""``model.path()``: every fit from plain ERM to the most explainable one."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.inference import entropy, gains
from eermstat.core.objective.losses import Loss
from eermstat.core.objective.unabsorbed import on_plain_rows
from eermstat.core.path.points import PathPoints, grid, points_of
from eermstat.core.solve.forms import Eta
from eermstat.core.solve.optimiser import Optimiser
from eermstat.errors import EERMError
from eermstat.formula import Design
from eermstat.inputs import arguments
from eermstat.linear.fit.prediction import Predictor, by_user, evaluate
from eermstat.progress import track

MOST_POINTS = 10_000


@dataclass(frozen=True)
class PathModels:
    """What a path needs to predict with each of its points: see `evaluate`."""

    design: Design
    loss: Loss
    fits: Predictor
    guesses: Matrix
    unit: float
    sd: Vector  # of each feature


@dataclass(frozen=True, repr=False, eq=False)
class Path:
    """The trade-off between risk and entropy.

    Attributes
    ----------
    table : DataFrame
        A row for each point: ``lam``, ``eta``, ``risk``, ``kept``, ``cond_var``, ``entropy``, ``explainability``,
        ``e_star``, ``following``, ``flattening``, ``signal_r2`` and ``df_effective``. Several users share one lam,
        ``cond_var`` is their sum, and each has columns of their own.
    params : DataFrame
        The weights, in the same rows.
    """

    table: pd.DataFrame
    params: pd.DataFrame
    _models: PathModels

    def __repr__(self) -> str:
        first, last = self.table["risk"].iloc[[0, -1]]
        return f"<EERM path: {len(self.table)} points, risk from {first:.4g} to {last:.4g}; see .table and .params>"

    def evaluate(self, new: Any) -> pd.DataFrame:
        """Each point's risk, conditional variance and entropy on other rows."""
        models = self._models
        found = evaluate(models.design, models.loss, new, models.fits, models.guesses, models.unit)
        return self.table[["lam", "eta"]].assign(**found)

    def plot(
        self, kind: str = "trade_off", *, ax: Any = None, mark: float | None = None, standardise: bool = True
    ) -> Any:
        """Draw "trade_off" (risk against entropy), "weights" or "e_star". ``mark`` is a lam to point out.

        Weights are drawn for one standard deviation of their column, unless ``standardise`` is false.
        """
        from eermstat.report import plots

        table = self.table
        match arguments.choice("kind", kind, ("trade_off", "weights", "e_star")):
            case "weights":
                scale, label = slope_scale(self.params.columns, self._models.sd, standardise)
                return plots.weight_path(
                    table["lam"], self.params[scale.index] * scale, mark=mark, label=label, ax=ax
                )
            case "e_star":
                return plots.e_star(table["lam"], table["e_star"], mark=mark, ax=ax)
        points = table.drop_duplicates("lam").set_index("lam")[["entropy", "risk"]]
        erm, fit = (tuple(points.loc[lam]) if lam in points.index else None for lam in (0.0, mark))
        return plots.trade_off(table["entropy"], table["risk"], fit=fit, erm=erm, ax=ax)


def slope_scale(names: pd.Index, sd: Vector, standardise: bool) -> tuple[pd.Series, str]:
    """What to multiply each weight that is drawn by, and the axis label. The intercept is drawn only if it is alone."""
    standardise = standardise and len(names) > 1
    scale = pd.Series(sd if standardise else 1.0, names)
    label = "weight × standard deviation of its column" if standardise else "weight"
    drawn = (names != "Intercept") & (sd > 0)
    return scale[drawn] if drawn.any() else scale, label


def lams_of(optimiser: Optimiser, lam: Any, n: int | None) -> Vector:
    if lam is not None:
        return np.atleast_1d(arguments.numbers("lam", lam, 0))
    return grid(
        optimiser,
        (100 if optimiser.has_closed_form else 30)
        if n is None
        else arguments.whole_number("n", n, 3, MOST_POINTS),
    )


def path_of(
    design: Design,
    optimiser: Optimiser,
    lam: Any = None,
    eta: Any = None,
    n: int | None = None,
    progress: bool = True,
) -> Path:
    watch = partial(track, label="path", show=progress)
    if eta is not None:
        if lam is not None or len(design.signals) > 1:
            raise EERMError("a path takes values of lam or, where there is one user, of eta; not both.")
        eta = np.atleast_1d(arguments.numbers("eta", eta))
        lam = [optimiser.solve(Eta(np.array([each])).goal(optimiser)).lam[0] for each in watch(eta)]
    points, geometry = points_of(optimiser, lams_of(optimiser, lam, n), watch), optimiser.geometry
    params = np.where(geometry.aliased, np.nan, points.params)
    predictors, guesses = on_plain_rows(
        optimiser.objective, points.v, geometry.predictor_of(points.v, points.params)
    )
    models = PathModels(
        design,
        optimiser.setting.loss,
        Predictor(geometry.origin, predictors),
        np.concatenate(guesses, axis=-1),
        optimiser.objective.units.predictor,
        geometry.features.sd(geometry.constant),
    )
    return Path(_table(optimiser, points, eta), pd.DataFrame(params, columns=optimiser.setting.names), models)


def _table(optimiser: Optimiser, points: PathPoints, eta: Vector | None) -> pd.DataFrame:
    erm, limit, geometry = optimiser.erm, optimiser.limit, optimiser.geometry
    least, users, settled = optimiser.least_cost, geometry.signals, geometry.cond_var(points.settled)
    variance = np.array([geometry.variance(user, points.settled) for user in users])
    knee = erm_variance = optimiser.knee[:, None]
    if 0 in points.lam:  # so that rounding leaves no trace in plain ERM's own row
        at = [np.argmin(points.lam)]
        least, knee, erm_variance = points.cost[at[0]], settled[:, at], variance[:, at]
    elif erm is not None:
        erm_variance = np.array([geometry.variance(user, optimiser.settled(erm)[:, None]) for user in users])
    cond_var, far = points.cond_var.sum(axis=0), np.nan if limit is None else limit.cost
    columns = {
        "lam": points.lam,
        "eta": entropy.entropy(cond_var) if eta is None else eta,
        "risk": points.risk,
        "kept": gains.kept(points.cost, least, optimiser.null_risk),
        "calibration_slope": points.slopes(),
        "cond_var": cond_var,
        "entropy": entropy.entropy(cond_var),
        "explainability": entropy.explainability(settled.sum(axis=0), knee.sum()),
        "e_star": entropy.path_e_star(points.cost, cond_var, least, knee.sum(), far),
    }
    columns |= by_user(
        list(optimiser.setting.users),
        cond_var=points.cond_var,
        entropy=entropy.entropy(points.cond_var),
        following=gains.following(settled, variance, knee, erm_variance),
        flattening=gains.flattening(variance, erm_variance),
        signal_r2=[geometry.signal_r2(user, points.settled, each) for user, each in zip(users, settled)],
    )
    return pd.DataFrame(columns | {"df_effective": points.df_effective})
