"""The plots of a fit: which numbers each one shows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.data.columns import Matrix
from eermstat.core.data.sample import Batch
from eermstat.core.path.stops import Stops
from eermstat.errors import EERMError
from eermstat.formula import Rows
from eermstat.inputs import arguments
from eermstat.linear.analysis.levels import SCALES, effect_curves
from eermstat.linear.fit.coefficients import conf_int
from eermstat.linear.fit.prediction import Predictor, collect_column
from eermstat.linear.fit.record import OWN_PROGRAM, Fit
from eermstat.linear.options.stops import lams_of
from eermstat.linear.path import WITHOUT_INFINITE, Path, path_of, slope_scale
from eermstat.linear.present import diagnostics
from eermstat.linear.present.diagnostics import computed
from eermstat.linear.present.survival import survival_plot
from eermstat.report import plots


def path_through(fit: Fit, n: int | None = None) -> tuple[Path, float | None]:
    """The fit's path; and its own lam, among the path's points, if it lies on that path."""
    training = fit.training()
    lam = fit.point.lam
    own = float(lam[0]) if np.all(lam == lam[0]) and fit.setup.form != OWN_PROGRAM else None
    lams = np.union1d(lams_of(training.optimiser, None, n), [] if own is None else [own])
    return path_of(fit.design, training.optimiser, Stops(lams), training.progress), own


def _weights(fit: Fit, ax: Any, standardise: bool = True) -> Any:
    scale, label = slope_scale(pd.Index(fit.names), fit.point.sd, standardise)

    def shown(each: Fit) -> tuple[pd.Series, pd.DataFrame | None]:
        intervals = None if each.obstacle else conf_int(each).loc[scale.index].mul(scale, axis=0)
        weights = each.named(each.point.params)[scale.index] * scale
        return weights.mask(scale.index.isin(_infinite(each))), intervals

    erm, erm_intervals = (None, None) if fit.erm is None else shown(fit.erm)
    ax = plots.weights(*shown(fit), erm=erm, erm_intervals=erm_intervals, label=label, ax=ax)
    if _infinite(fit) or _infinite(fit.erm):
        plots.remark(ax, WITHOUT_INFINITE)
    return ax


def _infinite(fit: Fit | None) -> list[str]:
    return fit.infinite_weights if fit else []


def _along_path(kind: str, fit: Fit, ax: Any, standardise: bool = True) -> Any:
    path, own = path_through(fit)
    return path.plot(kind, ax=ax, mark=own, standardise=standardise)


def _risk_curve(fit: Fit, ax: Any, new: Any = None) -> Any:
    curve = fit.risk_curve
    if curve is None or not fit.outcome.has_gaussian_curve or len(fit.user_names) > 1:
        raise EERMError("the Gaussian risk curve is for squared loss and one user; plot 'trade_off' instead.")
    eta = curve.grid(reaching=fit.entropy[0])
    held_out = None
    if new is not None:
        held_out = path_of(fit.design, fit.training().optimiser, Stops(curve.lam(eta))).evaluate(new)["risk"]
    return plots.risk_curve(
        eta, curve(eta), held_out=held_out, knee=curve.knee, fit=(fit.entropy[0], fit.point.risk), ax=ax
    )


def _predictions(fit: Fit, ax: Any, user: int | str = 0, level: Any = None) -> Any:
    rows = fit.training().rows
    if user not in (*fit.user_names, *range(len(fit.user_names))):
        raise EERMError(f"user must be a position or one of {fit.user_names}; got {user!r}.")
    at = fit.user_names.index(user) if isinstance(user, str) else user
    part = fit.design.signals[at]
    place = fit.outcome.place_of(level)
    if len(part.variables) == 1:
        signal = computed(rows.frame(part.variables)).iloc[:, 0]
    else:
        signal = _best_guess(fit, rows, at, place).rename(f"best guess from {part.text}")
    rated = signal.notna().to_numpy()
    fitted = _without_offset(fit, rows, place)[rated]
    erm = _without_offset(fit.erm, rows, place)[rated] if fit.erm else None
    ax = plots.predictions(
        signal[rated], fitted.rename(f"predicted {fit.outcome.mean_name(place)}"), erm, ax=ax
    )
    return _noting_offset(fit, ax)


def _best_guess(fit: Fit, rows: Rows, user: int, place: int) -> pd.Series:
    """NaN in the rows that the user did not rate."""
    outcome = fit.outcome
    coefs = fit.point.guesses[..., user]
    origin = fit.point.origin

    def read(batch: Batch) -> Matrix:
        with np.errstate(invalid="ignore"):
            return outcome.drawn_guess(origin + np.atleast_2d(batch.signal_dot(user, coefs)), place)[None]

    return computed(collect_column(rows, read, "guess", None))


def _without_offset(fit: Fit, rows: Rows, place: int) -> pd.Series:
    outcome = fit.outcome
    predictor = Predictor(fit.point.origin, fit.point.predictor)

    def read(batch: Batch) -> Matrix:
        return outcome.mean(predictor.eta(replace(batch, offset=None)))[[place]]

    return computed(collect_column(rows, read, "predicted", None))


def _noting_offset(fit: Fit, ax: Any) -> Any:
    if fit.design.offset is not None:
        plots.remark(ax, "with the offset left out")
    return ax


def _effect(
    fit: Fit,
    ax: Any,
    term: Any = None,
    which: Any = None,
    level: Any = None,
    alpha: float = 0.05,
    data: Any = None,
) -> Any:
    outcome = fit.outcome
    place = outcome.place_of(level)
    if term is None:
        raise EERMError("plot('effect') needs term=, the name of a column among the features.")
    which = arguments.choice("which", which or outcome.effect_scale, SCALES)
    fits = [fit] if fit.erm is None or fit.is_plain_erm else [fit, fit.erm]
    label = outcome.linear_name(place) if which == "linear" else outcome.mean_name(place)
    curves = effect_curves(fits, term, which, level, alpha, data)
    return _noting_offset(fit, plots.effect(*curves, label=f"mean {label}", ax=ax))


FIGURES: dict[str, Callable[..., Any]] = {
    "weights": _weights,
    "trade_off": partial(_along_path, "trade_off"),
    "path": partial(_along_path, "weights"),
    "e_star": partial(_along_path, "e_star"),
    "risk_curve": _risk_curve,
    "predictions": _predictions,
    "survival": survival_plot,
    "effect": _effect,
    "calibration": diagnostics.calibration,
    "influence": diagnostics.influence,
    "residuals": partial(diagnostics.residuals, "fitted"),
    **{kind: partial(diagnostics.residuals, kind) for kind in ("qq", "scale", "leverage")},
}
