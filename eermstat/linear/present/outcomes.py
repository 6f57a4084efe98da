"""What is said and shown of classes, ranks, overdispersed counts and survival times, beyond what every fit has."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.objective.classes import ClassLoss, Multinomial, Ordinal
from eermstat.core.objective.counts import NegativeBinomial
from eermstat.errors import EERMError
from eermstat.inputs import frames
from eermstat.inputs.levels import listing
from eermstat.linear.fit.prediction import predictions
from eermstat.linear.fit.record import Fit
from eermstat.linear.fit.survival import strata_of

MOST_RANKS_SHOWN = 8
MOST_CURVES = 12  # as many as a legend can name
TYPICAL = {"low risk (10th percentile)": 0.1, "median risk": 0.5, "high risk (90th percentile)": 0.9}


def facts(fit: Fit) -> Iterator[tuple[str, Any]]:
    """For the head of the summary."""
    loss, response = fit.setup.loss, fit.design.response
    if isinstance(loss, Multinomial):
        yield "Response", f"{len(loss.classes)} classes; weights are log-odds against {loss.classes[0]}"
    elif isinstance(loss, Ordinal):
        ranks = list(map(str, loss.classes))
        yield (
            "Response",
            " < ".join(ranks if len(ranks) <= MOST_RANKS_SHOWN else [*ranks[:2], "...", *ranks[-2:]]),
        )
    elif response.positive is not None:
        yield "Response", f"1 where {response.name} is {response.positive}"
    if isinstance(loss, NegativeBinomial):
        yield (
            "Theta",
            loss.theta if np.isfinite(loss.theta) else "inf: the counts vary no more than Poisson's",
        )
    if fit.survival is not None:
        yield from (
            ("Events", fit.survival.events),
            ("Concordance", fit.survival.concordance),
            ("Ties", "Efron"),
        )
        yield from (
            ("Strata", len(fit.design.evaluated[each].levels or ())) for each in response.survival[1:]
        )


def class_place(fit: Fit, level: Any) -> int:
    """The position of ``level`` among the model's classes; by default, of the last. 0 for any other model."""
    labels = fit.setup.loss.classes if isinstance(fit.setup.loss, ClassLoss) else ()
    if level is not None and level not in labels:
        raise EERMError(
            f"level must be a class of a multinomial or ordinal model ({listing(labels) or 'none'}); got {level!r}."
        )
    return max(len(labels) - 1, 0) if level is None else labels.index(level)


def of_class(fit: Fit, values: Any, level: Any) -> Any:
    """Of figures that have a column for each class, that of ``level``."""
    place = class_place(fit, level)
    return values if values.ndim == 1 else values.iloc[:, place]


def predicted_name(fit: Fit, level: Any) -> str:
    """What a prediction on the response's scale is of."""
    loss, response, place = fit.setup.loss, fit.design.response, class_place(fit, level)
    if isinstance(loss, ClassLoss):
        return f"chance of {response.label} = {loss.classes[place]}"
    if loss.classifies and loss.smooth:
        return f"chance of {response.label}" + (
            "" if response.positive in (None, True) else f" = {response.positive}"
        )
    return "relative hazard" if response.survival else response.label


def survival_plot(fit: Fit, ax: Any, new: Any = None) -> Any:
    """The curves of the rows of ``new``; or of three typical training rows, in the largest stratum."""
    from eermstat.report import plots

    if fit.survival is None:
        raise EERMError("survival curves are for Cox's model, whose response is Surv(time, event).")
    gaps: list[Any] = []
    if new is None:
        linear = fit.column("linear").quantile(list(TYPICAL.values())).set_axis(list(TYPICAL))
        strata = np.full(len(linear), np.bincount(fit.survival.strata.astype(int)).argmax())
    else:
        new = frames.in_memory(new)
        if len(new) > MOST_CURVES:
            raise EERMError(f"a plot has room for {MOST_CURVES} curves, and new has {len(new):,} rows.")
        linear, strata = predictions(fit, new, linear=True), strata_of(fit.design, new)
        drawn = linear.notna().to_numpy() & (strata >= 0)
        if not drawn.any():
            raise EERMError("no row of new has a curve: each lacks a value that the model needs.")
        gaps, linear, strata = list(linear.index[~drawn]), linear[drawn], strata[drawn]
    shown = np.unique(strata)
    times = np.union1d(
        fit.survival.times[np.isin(fit.survival.strata, shown)], [0, *fit.survival.ends[shown]]
    )
    curves: pd.DataFrame = fit.survival.curves(linear, strata, times).T
    named = [fit.design.evaluated[each] for each in fit.design.response.survival[1:] if new is None]
    where = "".join(f", where {each.name} is {(each.levels or ())[strata[0]]}" for each in named)
    ax = plots.survival(curves, ylabel=f"chance of no event yet{where}", ax=ax)
    if gaps:
        note = f"No curve for {'row' if len(gaps) == 1 else 'rows'} {', '.join(map(str, gaps))}: a value is missing"
        ax.set_title(note, loc="left", fontsize="small", parse_math=False, wrap=True)
    return ax
