"""The plots of a fit: which numbers each one shows."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from eermstat.core.sample import Batch
from eermstat.errors import EERMError
from eermstat.linear.estimates import Estimates
from eermstat.linear.fit import OWN_PROGRAM
from eermstat.linear.path import Path, lams_of, path_of, slope_scale
from eermstat.report import plots

if TYPE_CHECKING:
    from eermstat.linear.results import Results


def in_memory(values: Any) -> Any:
    return values.compute() if hasattr(values, "dask") else values


def path_through(res: "Results", n: int | None = None) -> tuple[Path, float | None]:
    """The fit's path; and its own lam, among the path's points, if it lies on that path."""
    problem, lam = res._fit.problem, res._fit.point["lam"]
    own = float(lam[0]) if np.all(lam == lam[0]) and res._fit.setup["form"] != OWN_PROGRAM else None
    lams = np.union1d(lams_of(problem, None, n), [] if own is None else [own])
    return path_of(res._fit.design, problem, lams, progress=res._fit.errors.progress), own


def _weights(res: "Results", ax: Any, standardise: bool = True) -> Any:
    scale, label = slope_scale(res.params.index, res._fit.point["sd"], standardise)

    def shown(fit: Estimates) -> tuple[pd.Series, pd.DataFrame | None]:
        intervals = None if fit.no_errors_reason else fit.conf_int().loc[scale.index].mul(scale, axis=0)
        return fit.params[scale.index] * scale, intervals

    erm, erm_intervals = (None, None) if res._fit.erm is None else shown(Estimates(res._fit.erm))
    return plots.weights(*shown(res), erm=erm, erm_intervals=erm_intervals, label=label, ax=ax)


def _along_path(kind: str, res: "Results", ax: Any, standardise: bool = True) -> Any:
    path, own = path_through(res)
    return path.plot(kind, ax=ax, mark=own, standardise=standardise)


def _risk_curve(res: "Results", ax: Any, new: Any = None) -> Any:
    curve = res.risk_curve
    if curve is None or res._loss.name != "squared" or len(res._users) > 1:
        raise EERMError("the Gaussian risk curve is for squared loss and one user; plot 'trade_off' instead.")
    eta = curve.grid(reaching=res.entropy)
    held_out = None
    if new is not None:
        held_out = path_of(res._fit.design, res._fit.problem, curve.lam(eta)).evaluate(new)["risk"]
    return plots.risk_curve(
        eta, curve(eta), held_out=held_out, knee=curve.knee, fit=(res.entropy, res.risk), ax=ax
    )


def _predictions(res: "Results", ax: Any, user: int | str = 0) -> Any:
    fit = res._fit
    if user not in (*res._users, *range(len(res._users))):
        raise EERMError(f"user must be a position or one of {res._users}; got {user!r}.")
    at = res._users.index(user) if isinstance(user, str) else user
    part = fit.design.signals[at]
    if len(part.variables) == 1:
        signal = in_memory(fit.rows.frame(part.variables)).iloc[:, 0]
    else:
        name, guess, origin = f"best guess from {part.text}", fit.point["guesses"][:, at], fit.point["origin"]
        guesses = fit.rows.collect(lambda block: origin + Batch.of(block).z.dot(guess)[:, None], [name])
        signal = in_memory(guesses)[name]
    fitted = in_memory(res.fittedvalues).rename(f"predicted {res.model.endog_names}")
    return plots.predictions(signal, fitted, fit.erm and in_memory(fit.erm.column("fitted")), ax=ax)


def _residuals(kind: str, res: "Results", ax: Any) -> Any:
    resid = in_memory(res.resid if res._loss.shifts and kind == "fitted" else res.resid_deviance)
    resid = resid.rename("residual")
    if kind != "fitted":
        resid = (resid / resid.std(ddof=0)).rename("standardised residual")
    leverage = in_memory(res.leverage) if kind == "leverage" else None
    return plots.residuals(in_memory(res.fittedvalues), resid, kind=kind, leverage=leverage, ax=ax)


FIGURES: dict[str, Callable[..., Any]] = {
    "weights": _weights,
    "trade_off": partial(_along_path, "trade_off"),
    "path": partial(_along_path, "weights"),
    "e_star": partial(_along_path, "e_star"),
    "risk_curve": _risk_curve,
    "predictions": _predictions,
    "residuals": partial(_residuals, "fitted"),
    **{kind: partial(_residuals, kind) for kind in ("qq", "scale", "leverage")},
}
