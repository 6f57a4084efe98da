"""``model.path()``: every fit from plain ERM to the most explainable one."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.inference import entropy, gains
from eermstat.core.objective.losses import Loss
from eermstat.core.objective.plain_rows import on_plain_rows
from eermstat.core.path.points import PathPoints
from eermstat.core.path.scoring import Scorer
from eermstat.core.path.stops import TERMS, Stops, points_over
from eermstat.core.solve.estimate import Estimate
from eermstat.core.solve.optimiser import Optimiser
from eermstat.errors import EERMError
from eermstat.formula import Design
from eermstat.inputs import arguments
from eermstat.linear.analysis.evaluation import trade_off_on
from eermstat.linear.fit.prediction import OtherRows, Predictor, by_user
from eermstat.linear.fit.undecided import Undecided
from eermstat.linear.options.showing import design_showing
from eermstat.linear.responses.kinds import outcome_of
from eermstat.progress import track

PRINTED = 1e-3  # how far a number that is printed to four digits may be from itself
WITHOUT_INFINITE = "infinite weights are not drawn"


@dataclass(frozen=True)
class PathModels:
    """What a path needs to predict with each of its points: see `evaluate`."""

    design: Design
    loss: Loss
    fits: Predictor
    guesses: Matrix
    unit: float
    sd: Vector  # of each feature
    estimate: Estimate | None  # which says whose predictions are estimable; None if all rows' are
    infinite: Matrix | None = None  # for each point, the weights that stand for infinity


@dataclass(frozen=True, repr=False, eq=False)
class Path:
    """The trade-off between risk and entropy.

    Attributes
    ----------
    table : DataFrame
        A row for each point: ``lam``, ``eta``, ``risk``, ``kept``, ``cond_var``, ``entropy``, ``explainability``,
        ``e_star``, ``following``, ``flattening``, ``signal_r2`` and ``df_effective``. Several users share one lam,
        ``cond_var`` is their sum, and each has columns of their own. A path over ``l1`` or ``l2`` also has that,
        the ``penalty`` and the number of ``nonzero`` slopes.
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
        rows = OtherRows.of(outcome_of(models.loss, models.design), new, models.estimate)
        guesses = np.split(models.guesses, len(models.design.signals), axis=-1)
        scorer = Scorer.of(models.loss, models.fits.origin, models.fits.coefs, guesses)
        found = trade_off_on(rows, models.design, scorer, models.unit)
        return self.table[list(dict.fromkeys([varied(self.table), "lam", "eta"]))].assign(**found)

    def plot(
        self,
        kind: str | None = None,
        *,
        ax: Any = None,
        mark: float | None = None,
        standardise: bool = True,
        lam: float | None = None,
    ) -> Any:
        """Draw "trade_off" (risk against entropy), "weights" or "e_star". ``mark`` is a lam to point out.

        Weights are drawn for one standard deviation of their column, unless ``standardise`` is false.
        A path over ``l1`` or ``l2`` is drawn along that, at its first ``lam`` or the one given; ``mark`` is then a
        size of the penalty, and the default is "weights".
        """
        from eermstat.report import plots

        along = varied(self.table)
        table = self.table if along == "lam" else at_lam(self.table, lam)
        kinds = ("trade_off", "weights", "e_star") if "e_star" in table else ("trade_off", "weights")
        match arguments.choice("kind", kind or ("trade_off" if along == "lam" else "weights"), kinds):
            case "weights":
                scale, label = slope_scale(self.params.columns, self._models.sd, standardise)
                infinite = self._models.infinite
                finite = self.params if infinite is None else self.params.mask(infinite)
                weights = (finite.loc[table.index, scale.index] * scale).dropna(axis=1, how="all")
                ax = plots.weight_path(table[along], weights, mark=mark, label=label, ax=ax)
                if infinite is not None:
                    plots.remark(ax, WITHOUT_INFINITE)
                return ax
            case "e_star":
                return plots.e_star(table[along], table["e_star"], mark=mark, ax=ax)
        points = table.drop_duplicates(along).set_index(along)[["entropy", "risk"]]
        erm, fit = (tuple(points.loc[each]) if each in points.index else None for each in (0.0, mark))
        return plots.trade_off(
            table["entropy"], table["risk"], fit=fit, erm=erm if along == "lam" else None, ax=ax
        )


def varied(table: pd.DataFrame) -> str:
    """The penalty that a table runs over; or "lam", if it runs over none."""
    return next((name for name in TERMS if name in table), "lam")


def at_lam(table: pd.DataFrame, lam: float | None) -> pd.DataFrame:
    """The rows at one lam, which may be given as it prints; by default, the first."""
    lams = table["lam"].unique()
    near = lams[
        np.isclose(lams, lams[0] if lam is None else arguments.number("lam", lam, 0, False), PRINTED, 0)
    ]
    if not len(near):
        raise EERMError(f"lam must be one of {', '.join(f'{each:.4g}' for each in lams)}; got {lam!r}.")
    return table[table["lam"] == near[0]]


def slope_scale(names: pd.Index, sd: Vector, standardise: bool) -> tuple[pd.Series, str]:
    """What to multiply each weight that is drawn by, and the axis label. The intercept is drawn only if it is alone."""
    standardise = standardise and len(names) > 1
    scale = pd.Series(sd if standardise else 1.0, names)
    label = "weight × standard deviation of its column" if standardise else "weight"
    drawn = (names != "Intercept") & (sd > 0)
    return scale[drawn] if drawn.any() else scale, label


def path_of(design: Design, optimiser: Optimiser, stops: Stops, progress: bool = True) -> Path:
    design = design_showing(design, optimiser.setting.shown)
    geometry = optimiser.geometry
    points = stops.points(optimiser, partial(track, label="path", show=progress))
    listed = optimiser.setting.is_listed
    params = np.where(geometry.aliased, np.nan, points.params)[:, listed]
    predictors, guesses = on_plain_rows(
        optimiser.objective, points.v, geometry.predictor_of(points.v, points.params)
    )
    undecided = Undecided.of(outcome_of(optimiser.setting.loss, design), optimiser.objective, listed)
    models = PathModels(
        design,
        optimiser.setting.loss,
        Predictor(geometry.origin, predictors),
        np.concatenate(guesses, axis=-1),
        optimiser.objective.units.predictor,
        geometry.features.sd(geometry.constant)[listed],
        undecided and undecided.on_rows(Estimate.of(np.zeros((len(predictors), 1)))),
        points.infinite[:, listed] if points.infinite[:, listed].any() else None,
    )
    return Path(
        _table(optimiser, stops, points), pd.DataFrame(params, columns=optimiser.setting.listed_names), models
    )


def _ends(optimiser: Optimiser, stops: Stops, points: PathPoints) -> tuple[Vector, Matrix, Vector | None]:
    """For each point, under its own penalty: plain ERM's cost and v, and the far end's cost.

    They come from the points themselves where they can, so that rounding leaves no trace in those rows.
    """
    lams, count = stops.lams.tolist(), 1 if stops.penalty is None else len(stops.penalty.sizes)

    def rows_at(lam: float) -> Vector:
        return lams.index(lam) * count + np.arange(len(points.lam)) % count

    if stops.penalty is not None:
        far = points.cost[rows_at(np.inf)] if np.inf in lams else None
    else:
        far = np.array([np.nan if optimiser.limit is None else optimiser.limit.cost])
    if 0 in lams:
        return points.cost[rows_at(0)], points.settled[:, rows_at(0)], far
    if stops.penalty is not None:
        erm = points_over(optimiser, stops.penalty, np.zeros(1))
        return np.tile(erm.cost, len(lams)), np.tile(erm.settled, len(lams)), far
    v = (
        np.full(optimiser.geometry.size, np.nan)
        if optimiser.erm is None
        else optimiser.settled(optimiser.erm)
    )
    return np.array([optimiser.least_cost]), v[:, None], far


def _table(optimiser: Optimiser, stops: Stops, points: PathPoints) -> pd.DataFrame:
    geometry, users, figures = optimiser.geometry, optimiser.geometry.signals, points.figures()
    least, erm, far = _ends(optimiser, stops, points)
    settled, knee = geometry.cond_var(points.settled), geometry.cond_var(erm)
    variance, erm_variance = (
        np.array([geometry.variance(user, v) for user in users]) for v in (points.settled, erm)
    )
    r2 = np.array([geometry.signal_r2(user, points.settled, each) for user, each in zip(users, settled)])
    if stops.penalty is None and (finite := optimiser.on_finite_rows) is not optimiser:
        # Plain ERM has infinite predictions, so its figures are for the other rows.
        v = finite.settled(finite.require_erm())[:, None]
        knee = finite.knee[:, None]
        erm_variance = np.array([finite.geometry.variance(user, v) for user in finite.geometry.signals])
        is_erm = points.lam == 0
        points = replace(points, cond_var=np.where(is_erm, knee, points.cond_var))
        settled = np.where(is_erm, knee, settled)
        variance = np.where(is_erm, erm_variance, variance)
        r2 = np.where(is_erm, 1 - knee / np.where(erm_variance > 0, erm_variance, np.nan), r2)
    cond_var = points.cond_var.sum(axis=0)
    columns = stops.columns
    columns.setdefault("eta", entropy.entropy(cond_var))
    columns["risk"] = points.risk
    if stops.penalty is not None:
        slopes = points.params[:, optimiser.setting.is_slope]
        columns |= {"penalty": points.cost - points.risk, "nonzero": np.count_nonzero(slopes, axis=1)}
    columns |= {
        "kept": gains.kept(points.cost, least, optimiser.null_risk),
        "cond_var": cond_var,
        "entropy": entropy.entropy(cond_var),
        "explainability": entropy.explainability(settled.sum(axis=0), knee.sum(axis=0)),
    }
    if far is not None:
        columns["e_star"] = entropy.path_e_star(points.cost, cond_var, least, knee.sum(axis=0), far)
    columns |= by_user(
        list(optimiser.setting.users),
        cond_var=points.cond_var,
        entropy=entropy.entropy(points.cond_var),
        following=gains.following(settled, variance, knee, erm_variance),
        flattening=gains.flattening(variance, erm_variance),
        signal_r2=r2,
    )
    return pd.DataFrame(columns | figures)
