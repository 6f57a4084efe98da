"""A fit as a black box for `eermstat.rules`."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat import rules
from eermstat.errors import DataError
from eermstat.linear.fit.prediction import deciding, predictions
from eermstat.linear.fit.record import Fit
from eermstat.linear.fit.undecided import NOT_ESTIMABLE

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
        # A search needs an answer for every row that it makes, even one that it then finds not to be feasible.
        return outcome.decisions(np.atleast_2d(predictions(fit, new, checked=False).to_numpy().T))

    options = {"task": outcome.task, **options}
    if deciding(fit) is not None:
        frame = frame[_is_possible(fit, None, frame)]
        if frame.empty:
            raise DataError(f"there are no rows to describe. No prediction is estimable: {NOT_ESTIMABLE}.")
        options["feasible"] = partial(_is_possible, fit, options.get("feasible"))
    return rules.Explainer(black_box, frame, **options).summarize(max_rules=max_rules)


def _is_possible(fit: Fit, feasible: Any, rows: pd.DataFrame) -> np.ndarray:
    """Which rows have an estimable prediction, and are allowed by any ``feasible`` of the user's."""
    estimable = pd.DataFrame(predictions(fit, rows)).notna().all(axis=1).to_numpy()
    return estimable if feasible is None else estimable & feasible(rows)
