"""A fit as a black box for `eermstat.rules`."""

from typing import Any

import numpy as np
import pandas as pd

from eermstat import rules
from eermstat.errors import DataError
from eermstat.linear.fit.prediction import predictions
from eermstat.linear.fit.record import Fit

MOST_LAZY_ROWS = 100_000  # of a Dask frame, rules are learned from a sample of this size


def summarise_in_rules(fit: Fit, data: Any, max_rules: int | None, **options: Any) -> Any:
    design = fit.design
    columns = list(design.inputs)
    if not columns:
        raise DataError("the model has no features, so there is nothing for rules to describe.")
    rows = fit.training().rows if data is None else design.rows(data)
    frame = rows.frame(columns)
    if rows.lazy:
        frame = frame.sample(frac=min(1, MOST_LAZY_ROWS / rows.count), random_state=0).compute()
    outcome = fit.outcome

    def black_box(new: pd.DataFrame) -> Any:
        # The search changes one column at a time, and needs an answer for every row that it makes.
        return outcome.decisions(np.atleast_2d(predictions(fit, new, checked=False).to_numpy().T))

    options = {"task": outcome.task, **options}
    return rules.Explainer(black_box, frame, **options).summarize(max_rules=max_rules)
