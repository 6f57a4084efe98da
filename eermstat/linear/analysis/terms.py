"""``predict(which="terms")``: the linear predictor, split among the terms of the formula."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.errors import EERMError
from eermstat.inputs.names import unused
from eermstat.linear.fit.record import Fit


def term_predictions(fit: Fit, new: Any) -> Any:
    """As in R, a term is centred on its mean in the training rows, unless the model has no intercept."""
    design = fit.design
    point = fit.point
    outcome = fit.outcome
    if point.means is None:
        raise EERMError(
            "these stored results lack the means on which terms are centred. Fit the model again."
        )
    rows = fit.training("Pass the rows to predict.").rows if new is None else design.rows(new)
    features = design.features
    coefs = point.by_output @ outcome.linear_map.T
    places = {term: features.columns[at] for term, at in features.terms.items() if features.columns[at].any()}
    for term in design.fixed_effects:
        columns = design.level_columns(term)
        places[term.name] = columns[columns >= 0]
    if design.consulted:
        places[unused("no judgement", places)] = design.spare_columns
    means = point.means if 0 in features.columns or design.fixed_effects else -design.centre
    levels = np.reshape(
        [means[at] @ np.nan_to_num(coefs[at]) for at in places.values()], (-1, coefs.shape[1])
    )
    constant = point.origin + coefs[0] + levels.sum(axis=0) - outcome.level(coefs)
    names = [
        *places,
        *(unused(name, places) for name in ["offset"] * (design.offset is not None) + ["constant"]),
    ]
    labels = pd.MultiIndex.from_product([names, outcome.linear_classes]) if outcome.linear_classes else names
    return rows.collect(
        partial(_split, coefs, list(places.values()), levels, constant), labels, pad=new is not None
    )


def _split(coefs: Matrix, places: list[Vector], levels: Matrix, constant: Vector, block: Any) -> Matrix:
    batch = Batch.of(block)
    parts = []
    for at, level in zip(places, levels):
        own = np.zeros_like(coefs)
        own[at] = coefs[at]
        parts.append(batch.z.dot(own) - level[:, None])
    parts += [] if batch.offset is None else [batch.offset]
    return np.vstack([*parts, np.outer(constant, np.ones(len(batch)))]).T
