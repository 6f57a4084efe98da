"""The plot of a Cox fit's survival curves."""

from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs import frames
from eermstat.linear.analysis.hazards import bands, curves_of
from eermstat.linear.fit.prediction import predictions
from eermstat.linear.fit.record import Fit
from eermstat.linear.responses.survival import strata_of

MOST_CURVES = 12  # as many as a legend can name
TYPICAL = {"low risk (10th percentile)": 0.1, "median risk": 0.5, "high risk (90th percentile)": 0.9}


def survival_plot(fit: Fit, ax: Any, new: Any = None) -> Any:
    """The curves of the rows of ``new``, with any bands; or of three typical training rows, in the largest stratum."""
    from eermstat.report import plots

    figures = curves_of(fit)
    gaps: list[Any] = []
    if new is None:
        linear = fit.column("linear").quantile(list(TYPICAL.values())).set_axis(list(TYPICAL))
        strata = np.full(len(linear), np.bincount(figures.strata.astype(int)).argmax())
    else:
        new = frames.in_memory(new)
        if len(new) > MOST_CURVES:
            raise EERMError(f"a plot has room for {MOST_CURVES} curves, and new has {len(new):,} rows.")
        linear = predictions(fit, new, linear=True)
        strata = strata_of(fit.design, new)
        drawn = linear.notna().to_numpy() & (strata >= 0)
        if not drawn.any():
            raise EERMError("no row of new has a curve: each lacks a value that the model needs.")
        gaps = list(linear.index[~drawn])
        linear = linear[drawn]
        strata = strata[drawn]
    shown = np.unique(strata)
    times = np.union1d(figures.times[np.isin(figures.strata, shown)], [0, *figures.ends[shown]])
    curves: pd.DataFrame = figures.curves(linear, strata, times).T
    named = [fit.design.evaluated[each] for each in fit.design.response.survival[1:] if new is None]
    where = "".join(f", where {each.name} is {(each.levels or ())[strata[0]]}" for each in named)
    ends = None
    if new is not None and fit.has_rows and not fit.obstacle:
        found = bands(fit, new[drawn], times, 0.05)
        ends = [found[end].to_numpy().reshape(len(linear), -1).T for end in ("conf_low", "conf_high")]
    ax = plots.survival(curves, ends, ylabel=f"chance of no event yet{where}", ax=ax)
    if gaps:
        note = f"No curve for {'row' if len(gaps) == 1 else 'rows'} {', '.join(map(str, gaps))}: a value is missing"
        ax.set_title(note, loc="left", fontsize="small", parse_math=False, wrap=True)
    return ax
