"""The plots of a fit: which numbers each one shows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.data.sample import Batch
from eermstat.core.objective.classes import ClassLoss, Multinomial
from eermstat.core.path.stops import Stops
from eermstat.errors import EERMError
from eermstat.linear.fit import classes
from eermstat.linear.fit.coefficients import conf_int
from eermstat.linear.fit.record import OWN_PROGRAM, Fit
from eermstat.linear.options.stops import lams_of
from eermstat.linear.path import Path, path_of, slope_scale
from eermstat.linear.present.outcomes import of_class, survival_plot
from eermstat.report import plots


def in_memory(values: Any) -> Any:
    return values.compute() if hasattr(values, "dask") else values


def path_through(fit: Fit, n: int | None = None) -> tuple[Path, float | None]:
    """The fit's path; and its own lam, among the path's points, if it lies on that path."""
    training, lam = fit.training(), fit.point.lam
    own = float(lam[0]) if np.all(lam == lam[0]) and fit.setup.form != OWN_PROGRAM else None
    lams = np.union1d(lams_of(training.optimiser, None, n), [] if own is None else [own])
    return path_of(fit.design, training.optimiser, Stops(lams), training.progress), own


def _weights(fit: Fit, ax: Any, standardise: bool = True) -> Any:
    scale, label = slope_scale(pd.Index(fit.names), fit.point.sd, standardise)

    def shown(each: Fit) -> tuple[pd.Series, pd.DataFrame | None]:
        intervals = None if each.obstacle else conf_int(each).loc[scale.index].mul(scale, axis=0)
        return each.named(each.point.params)[scale.index] * scale, intervals

    erm, erm_intervals = (None, None) if fit.erm is None else shown(fit.erm)
    return plots.weights(*shown(fit), erm=erm, erm_intervals=erm_intervals, label=label, ax=ax)


def _along_path(kind: str, fit: Fit, ax: Any, standardise: bool = True) -> Any:
    path, own = path_through(fit)
    return path.plot(kind, ax=ax, mark=own, standardise=standardise)


def _risk_curve(fit: Fit, ax: Any, new: Any = None) -> Any:
    curve = fit.risk_curve
    if curve is None or fit.setup.loss.name != "squared" or len(fit.user_names) > 1:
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
    if len(part.variables) == 1:
        signal = in_memory(rows.frame(part.variables)).iloc[:, 0]
    else:
        name, guess, origin = f"best guess from {part.text}", fit.point.guesses[..., at], fit.point.origin
        guess = guess if guess.ndim == 1 else classes.guess_at(fit.setup.loss, guess, level)

        def guessed(block: Any) -> Any:
            batch = Batch.of(block)
            rated = batch.rated_by(at)
            return np.where(
                True if rated is None else rated, origin + batch.columns_of(at).dot(guess), np.nan
            )[:, None]

        signal = in_memory(rows.collect(guessed, [name]))[name]
    rated = signal.notna().to_numpy()
    fitted = of_class(fit, in_memory(fit.column("fitted")), level)[rated]
    erm = of_class(fit, in_memory(fit.erm.column("fitted")), level)[rated] if fit.erm else None
    chance = f" = {fitted.name}" if isinstance(fit.setup.loss, ClassLoss) else ""
    what = "relative hazard" if fit.design.response.survival else f"{fit.design.response.name}{chance}"
    return plots.predictions(
        signal[rated], fitted.rename(f"predicted {'chance of ' if chance else ''}{what}"), erm, ax=ax
    )


def _residuals(kind: str, fit: Fit, ax: Any, level: Any = None) -> Any:
    loss = fit.setup.loss
    name = "resid" if loss.shifts and kind == "fitted" else "resid_deviance"
    resid = in_memory(fit.column("resid_pearson" if isinstance(loss, Multinomial) else name))
    resid = of_class(fit, resid, level).rename("residual")
    if kind != "fitted":
        resid = (resid / resid.std(ddof=0)).rename("standardised residual")
    leverage = in_memory(fit.column("leverage")) if kind == "leverage" else None
    fitted = in_memory(fit.column("fitted" if loss.ordinary or isinstance(loss, Multinomial) else "linear"))
    fitted = (
        fitted
        if fitted.ndim == 1
        else of_class(fit, fitted, level).pipe(lambda p: p.rename(f"chance of {p.name}"))
    )
    return plots.residuals(fitted, resid, kind=kind, leverage=leverage, ax=ax)


FIGURES: dict[str, Callable[..., Any]] = {
    "weights": _weights,
    "trade_off": partial(_along_path, "trade_off"),
    "path": partial(_along_path, "weights"),
    "e_star": partial(_along_path, "e_star"),
    "risk_curve": _risk_curve,
    "predictions": _predictions,
    "survival": survival_plot,
    "residuals": partial(_residuals, "fitted"),
    **{kind: partial(_residuals, kind) for kind in ("qq", "scale", "leverage")},
}
