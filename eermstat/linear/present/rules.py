"""A fit as a black box for `eermstat.rules`."""

from typing import Any

import numpy as np
import pandas as pd

from eermstat import rules
from eermstat.core.objective.classes import ClassLoss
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
    several = isinstance(fit.setup.loss, ClassLoss)
    classifies = several or fit.setup.loss.classifies and not design.response.trials
    labels = np.array(design.response.levels or (0, 1))

    def black_box(new: pd.DataFrame) -> Any:
        predicted = predictions(fit, new).to_numpy()
        if several:
            return labels[predicted.argmax(axis=1)]
        return labels[(predicted > 0.5).astype(int)] if classifies else predicted

    options = {"task": "classification" if classifies else "regression", **options}
    return rules.Explainer(black_box, frame, **options).summarize(max_rules=max_rules)
