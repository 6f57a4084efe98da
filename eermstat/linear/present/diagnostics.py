"""The plots that check a fit against its rows: residuals that suit the family, influence, and calibration."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from eermstat.core.data.columns import Vector
from eermstat.errors import EERMError
from eermstat.inputs import arguments
from eermstat.linear.analysis import bins as binning
from eermstat.linear.analysis.influence import Influence
from eermstat.linear.fit.record import Fit
from eermstat.report import plots

WHOLE = 1e-6  # a response, rebuilt from its prediction and its residual, is this near a whole number
TAIL = 1e-15  # the least chance whose normal quantile can be told apart at both ends


def computed(values: Any) -> Any:
    return values.compute() if hasattr(values, "dask") else values


def residuals(kind: str, fit: Fit, ax: Any, level: Any = None) -> Any:
    """A single residual of a class says nothing, so those are averaged in bins, or made continuous."""
    outcome = fit.outcome
    place = outcome.place_of(level)
    if kind == "fitted" and outcome.bins_residuals and (fit.has_rows or not fit.design.weighting):
        table = binning.binned_residuals(fit, place)
        chances = table["predicted"].rename(f"predicted {outcome.mean_name(place)}")
        return plots.binned_residuals(chances, table["resid"], table["bound"], ax=ax)
    if kind == "qq" and (normal := _quantile_residuals(fit, place)) is not None:
        return plots.residuals(
            normal, pd.Series(normal, name="randomised quantile residual"), kind=kind, ax=ax
        )
    name, label = outcome.drawn_residual(kind)
    resid = _of_class(fit, name, place).rename(label)
    if kind != "fitted":
        resid = (resid / resid.std(ddof=0)).rename(f"standardised {label}")
    leverage = computed(fit.column("leverage")) if kind == "leverage" else None
    fitted = _of_class(fit, outcome.residual_scale, place)
    return plots.residuals(fitted, resid, kind=kind, leverage=leverage, ax=ax)


def _of_class(fit: Fit, name: str, place: int) -> pd.Series:
    """A column of the fit; of one that has a value for each class, the value at ``place``."""
    values = computed(fit.column(name))
    return values if values.ndim == 1 else values.iloc[:, place]


def _quantile_residuals(fit: Fit, place: int) -> Vector | None:
    """Dunn and Smyth's (1996), which are normal if the fit is true. None unless the response is a class or a count.

    Each is drawn at random from the step that the predicted distribution function takes at the observed value.
    """
    mean, resid = (np.atleast_2d(computed(fit.column(name)).to_numpy().T) for name in ("fitted", "resid"))
    y = np.round(mean + resid)
    step = fit.outcome.cdf_step(y, mean, place)
    if step is None or np.abs(mean + resid - y).max() > WHOLE:
        return None
    low, high = step
    drawn = low + (high - low) * np.random.default_rng(0).random(len(low))
    return special.ndtri(np.clip(drawn, TAIL, 1 - TAIL))


def influence(fit: Fit, ax: Any) -> Any:
    return plots.influence(computed(Influence(fit).cooks_distance[0]).rename("Cook's distance"), ax=ax)


def calibration(
    fit: Fit, ax: Any, new: Any = None, bins: int = 10, level: Any = None, time: Any = None
) -> Any:
    place = fit.outcome.place_of(level)
    name = fit.outcome.calibrated_name(place)
    if fit.survival is not None:
        time = float(np.median(fit.survival.times)) if time is None else arguments.number("time", time, 0)
        name = f"chance of an event by time {time:.4g}"
    elif time is not None:
        raise EERMError("time is for Cox's model, whose response is Surv(time, event).")
    erm = None if fit.is_plain_erm or (new is None and not fit.has_rows) else fit.erm
    own, plain = (each and binning.calibration(each, new, place, bins, time) for each in (fit, erm))
    return plots.calibration(own, plain, label=name, ax=ax)
