"""What the report page of a fit holds."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.inference.entropy import entropy
from eermstat.linear.fit.record import Fit
from eermstat.linear.present import wording
from eermstat.linear.present.figures import FIGURES, path_through
from eermstat.linear.present.summary import summarise
from eermstat.report import pages

CAPTIONS = {
    "weights": "How much each feature moves the prediction, with 95% intervals, beside the ordinary fit (ERM).",
    "predictions": "Predictions against the user's signal: the tighter the band, the easier they are to anticipate.",
    "residuals": "What the predictions miss. A slope here is the price of staying close to the signal.",
}


def write_page(fit: Fit, file: Any) -> Any:
    path, own = path_through(fit)
    table = path.table.drop(columns=["eta"]).dropna(axis=1, how="all")
    weights, cond_var = path.params, float(np.sum(fit.point.cond_var))
    if own is None:  # the fit is off the path, so it gets a stop of its own, in order of entropy
        fitted = max(int(np.count_nonzero(table["cond_var"] > cond_var)), 1)
        row = {
            "risk": fit.point.risk,
            "cond_var": cond_var,
            "entropy": entropy(cond_var),
            "e_star": fit.e_star,
        }
        table, weights = (
            pd.concat([frame[:fitted], pd.DataFrame([extra]), frame[fitted:]], ignore_index=True)
            for frame, extra in ((table, row), (weights, fit.named(fit.point.params)))
        )
    else:
        fitted = int(np.searchsorted(table["lam"], own))
    return pages.fit_page(
        file,
        summary=summarise(fit),
        title=f"Predicting {fit.design.response.name}, for a user who knows {' or '.join(fit.user_names)}",
        findings=list(wording.story(fit)),
        path=table,
        weights=weights,
        fitted=fitted,
        plots={caption: partial(FIGURES[kind], fit) for kind, caption in CAPTIONS.items()},
    )
