"""What the report page of a fit holds."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from eermstat.core.entropy import entropy
from eermstat.linear import wording
from eermstat.linear.figures import FIGURES, path_through
from eermstat.report import pages

if TYPE_CHECKING:
    from eermstat.linear.results import Results

CAPTIONS = {
    "weights": "How much each feature moves the prediction, with 95% intervals, beside the ordinary fit (ERM).",
    "predictions": "Predictions against the user's signal: the tighter the band, the easier they are to anticipate.",
    "residuals": "What the predictions miss. A slope here is the price of staying close to the signal.",
}


def write_page(res: "Results", file: Any) -> Any:
    path, own = path_through(res)
    table = path.table.drop(columns=["eta"]).dropna(axis=1, how="all")
    weights, cond_var = path.params, float(np.sum(res.cond_var))
    if own is None:  # the fit is off the path, so it gets a stop of its own, in order of entropy
        fitted = max(int(np.count_nonzero(table["cond_var"] > cond_var)), 1)
        row = {"risk": res.risk, "cond_var": cond_var, "entropy": entropy(cond_var), "e_star": res.e_star}
        table, weights = (
            pd.concat([frame[:fitted], pd.DataFrame([extra]), frame[fitted:]], ignore_index=True)
            for frame, extra in ((table, row), (weights, res.params))
        )
    else:
        fitted = int(np.searchsorted(table["lam"], own))
    return pages.fit_page(
        file,
        summary=res.summary(),
        title=f"Predicting {res.model.endog_names}, for a user who knows {' or '.join(res._users)}",
        findings=list(wording.story(res)),
        path=table,
        weights=weights,
        fitted=fitted,
        plots={caption: partial(FIGURES[kind], res) for kind, caption in CAPTIONS.items()},
    )
