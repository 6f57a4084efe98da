"""``predict(which="terms")``: the linear predictor, split among the terms of the formula."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.core.solve.estimate import Estimate
from eermstat.errors import EERMError
from eermstat.inputs.names import unused
from eermstat.linear.fit.prediction import deciding
from eermstat.linear.fit.record import Fit


def term_predictions(fit: Fit, new: Any) -> Any:
    """As in R, a term is centred on its mean in the training rows, unless the model has no intercept.

    A row whose prediction is not estimable has NaN throughout, and so has a term that others could stand in for.
    """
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
    split = partial(_split, coefs, list(places.values()), levels, constant)
    if (whole := deciding(fit)) is not None:
        # As for the weights, a term that earlier ones reproduce in whole counts as left out of the formula.
        partly = fit.undecided.partly if fit.undecided else np.zeros(0)
        checked = places.values() if partly.any() or not partly.size else ()
        split = partial(
            _estimable, split, whole, coefs.shape[1], [_of_term(whole, at, means) for at in checked]
        )
    return rows.collect(split, labels, pad=new is not None)


def _of_term(whole: Estimate, at: Vector, means: Vector) -> Estimate:
    """The estimate whose predictions are one centred term's."""
    undecided = np.zeros_like(whole.undecided)
    undecided[at] = whole.undecided[at]
    undecided[0] = -np.tensordot(means[at], whole.undecided[at], 1)
    return replace(whole, undecided=undecided)


def _estimable(
    split: Callable[[Any], Matrix], whole: Estimate, outputs: int, terms: list[Estimate], block: Any
) -> Matrix:
    z = Batch.of(block).z
    values = split(block)
    for at, term in enumerate(terms):
        values[term.undecided_rows(z), at * outputs : (at + 1) * outputs] = np.nan
    values[whole.undecided_rows(z)] = np.nan
    return values


def _split(coefs: Matrix, places: list[Vector], levels: Matrix, constant: Vector, block: Any) -> Matrix:
    batch = Batch.of(block)
    parts = []
    for at, level in zip(places, levels):
        own = np.zeros_like(coefs)
        own[at] = coefs[at]
        parts.append(batch.z.dot(own) - level[:, None])
    parts += [] if batch.offset is None else [batch.offset]
    return np.vstack([*parts, np.outer(constant, np.ones(len(batch)))]).T
