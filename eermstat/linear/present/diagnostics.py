"""The plots that check a fit against its rows: residuals that suit the family, influence, and calibration."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from eermstat.core.data.columns import Vector
from eermstat.core.objective.classes import ClassLoss, Multinomial, Ordinal
from eermstat.core.objective.counts import NegativeBinomial
from eermstat.core.objective.losses import KinkedLoss
from eermstat.errors import EERMError
from eermstat.inputs import arguments
from eermstat.linear.analysis import bins as binning
from eermstat.linear.analysis.influence import Influence
from eermstat.linear.fit.record import Fit
from eermstat.linear.present.outcomes import class_place, of_class, predicted_name
from eermstat.report import plots

WHOLE = 1e-6  # a response, rebuilt from its prediction and its residual, is this near a whole number
TAIL = 1e-15  # the least chance whose normal quantile can be told apart at both ends


def computed(values: Any) -> Any:
    return values.compute() if hasattr(values, "dask") else values


def residuals(kind: str, fit: Fit, ax: Any, level: Any = None) -> Any:
    """A single residual of a class says nothing, so those are averaged in bins, or made continuous."""
    loss, place = fit.setup.loss, class_place(fit, level)
    of_chances = isinstance(loss, ClassLoss) or (loss.classifies and loss.smooth)
    if kind == "fitted" and of_chances and (fit.has_rows or not fit.design.weighting):
        table = binning.binned_residuals(fit, place)
        chances = table["predicted"].rename(f"predicted {predicted_name(fit, level)}")
        return plots.binned_residuals(chances, table["resid"], table["bound"], ax=ax)
    if kind == "qq" and (normal := _quantile_residuals(fit, place)) is not None:
        return plots.residuals(
            normal, pd.Series(normal, name="randomised quantile residual"), kind=kind, ax=ax
        )
    name = "resid" if loss.shifts and kind == "fitted" else "resid_deviance"
    resid = computed(fit.column("resid_pearson" if isinstance(loss, Multinomial) else name))
    label = "Pearson" if isinstance(loss, Multinomial) else "deviance" if loss.is_deviance else ""
    resid = of_class(fit, resid, level).rename(f"{label} residual".strip())
    if kind != "fitted":
        resid = (resid / resid.std(ddof=0)).rename(f"standardised {resid.name}")
    leverage = computed(fit.column("leverage")) if kind == "leverage" else None
    on_mean = (loss.ordinary and (loss.smooth or loss.shifts)) or isinstance(loss, Multinomial)
    fitted = of_class(fit, computed(fit.column("fitted" if on_mean else "linear")), level)
    return plots.residuals(fitted, resid, kind=kind, leverage=leverage, ax=ax)


def _quantile_residuals(fit: Fit, place: int) -> Vector | None:
    """Dunn and Smyth's (1996), which are normal if the fit is true. None unless the response is a class or a count.

    Each is drawn from the stretch of the predicted distribution that the observed value takes up.
    """
    loss = fit.setup.loss
    if not loss.unit_dispersion or fit.design.response.survival or fit.design.response.trials:
        return None
    mean, resid = (computed(fit.column(name)).to_numpy() for name in ("fitted", "resid"))
    y = np.round(mean + resid)
    if np.abs(mean + resid - y).max() > WHOLE:
        return None
    if isinstance(loss, Ordinal):
        high = (mean.cumsum(axis=1) * y).sum(axis=1)
        low = high - (mean * y).sum(axis=1)
    elif loss.classifies or isinstance(loss, Multinomial):
        y, mean = (y, mean) if loss.classifies else (y[:, place], mean[:, place])
        low, high = y * (1 - mean), 1 - (1 - y) * mean
    else:
        low, high = (
            np.where(count < 0, 0.0, _count_below(loss, np.abs(count), mean)) for count in (y - 1, y)
        )
    drawn = low + (high - low) * np.random.default_rng(0).random(len(low))
    return special.ndtri(np.clip(drawn, TAIL, 1 - TAIL))


def _count_below(loss: Any, count: Vector, mean: Vector) -> Vector:
    """The chance of at most that count."""
    alpha = (
        1 / loss.theta if isinstance(loss, NegativeBinomial) else getattr(loss, "parameters", {}).get("alpha")
    )
    return (
        special.betainc(1 / alpha, count + 1, 1 / (1 + alpha * mean)) if alpha else special.pdtr(count, mean)
    )


def influence(fit: Fit, ax: Any) -> Any:
    return plots.influence(computed(Influence(fit).cooks_distance[0]).rename("Cook's distance"), ax=ax)


def calibration(
    fit: Fit, ax: Any, new: Any = None, bins: int = 10, level: Any = None, time: Any = None
) -> Any:
    loss, name = fit.setup.loss, predicted_name(fit, level)
    if fit.survival is not None:
        time = float(np.median(fit.survival.times)) if time is None else arguments.number("time", time, 0)
        name = f"chance of an event by time {time:.4g}"
    elif time is not None:
        raise EERMError("time is for Cox's model, whose response is Surv(time, event).")
    elif isinstance(loss, KinkedLoss) and loss.shifts:
        name = f"{loss.level:g} quantile of {name}"
    elif fit.design.exposure is not None and not loss.classifies:
        name = f"{name} per unit of {fit.design.exposure}"
    erm = None if fit.is_plain_erm or (new is None and not fit.has_rows) else fit.erm
    own, plain = (
        each and binning.calibration(each, new, class_place(fit, level), bins, time) for each in (fit, erm)
    )
    return plots.calibration(own, plain, label=name, ax=ax)
