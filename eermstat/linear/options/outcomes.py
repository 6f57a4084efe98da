"""Responses that are not plain numbers: classes, ranks and survival times, and what each asks of the model."""

from typing import Any

import numpy as np

from eermstat.core.data.sample import Sample
from eermstat.core.objective.classes import ClassLoss, Multinomial, Ordinal
from eermstat.core.objective.cox import Cox
from eermstat.core.objective.losses import Loss
from eermstat.errors import DataError, EERMError
from eermstat.formula import Design, Rows
from eermstat.inputs.levels import listing
from eermstat.inputs.memory import check_memory

CLASS_FAMILIES = (Multinomial.name, Ordinal.name)
# A Newton step sums over the rows for each pair of classes, or of neighbouring ranks.
MOST_CLASSES = {Multinomial.name: 100, Ordinal.name: 250}
MOST_CLASS_COLUMNS = 5_000  # classes times features, which is the side of the Hessian before it is reduced
COX_COPIES = 5  # of the rows' features, which a Cox fit with its errors holds at once


def completed(described: dict[str, Any], design: Design) -> dict[str, Any]:
    """The loss as plain values, with what only the response can say."""
    response, kind = design.response, described["kind"]
    if response.survival and kind not in ("squared", Cox.name):
        raise EERMError(f"{response.name} is fitted by Cox's model, so leave out family and loss.")
    if response.survival:
        return {"kind": Cox.name}
    if kind == Cox.name:
        raise EERMError("Cox's model needs the response Surv(time, event).")
    if kind in CLASS_FAMILIES and response.levels is None:
        raise DataError(
            f"family={kind!r} takes one column of classes as the response, and not {response.name}."
        )
    return described | {"classes": response.levels} if kind in CLASS_FAMILIES else described


def check_model(loss: Loss, design: Design, rows: Rows, sample: Sample) -> None:
    if isinstance(loss, ClassLoss):
        _check_classes(loss, design)
    if isinstance(loss, Ordinal):
        _check_order(design, rows)
    if isinstance(loss, Cox):
        _check_survival(design, rows, sample)
    if isinstance(loss, Ordinal | Cox):
        _check_level_is_free(loss, design)


def _check_classes(loss: ClassLoss, design: Design) -> None:
    name, count, most = design.response.name, len(loss.classes), MOST_CLASSES[loss.name]
    if count < 2:
        raise DataError(
            f"the response {name} is {loss.classes[0]!r} in every row, so there is nothing to predict."
        )
    if count > most:
        raise DataError(
            f"the response {name} has {count:,} classes, and the limit for family={loss.name!r} is {most}. "
            "Merge the rare ones, or cut a measurement into a few intervals."
        )
    if count * len(design.features.names) > MOST_CLASS_COLUMNS:
        raise DataError(
            f"{count:,} classes times {len(design.features.names):,} columns of features is past the limit of "
            f"{MOST_CLASS_COLUMNS:,}. Merge classes, or drop terms."
        )
    if isinstance(loss, Multinomial) and design.offset is not None:
        raise EERMError(
            "family='multinomial' takes no offset or exposure: added to every class alike, it would change nothing."
        )


def _check_order(design: Design, rows: Rows) -> None:
    """Sorting would put "high" before "low" and "medium", and so fit another model without a word."""
    response = design.response
    levels = list(response.levels or ())
    if len(levels) == 2 or not any(isinstance(level, str) for level in levels) and levels == sorted(levels):
        return
    ((number, _),) = design.recipes[response.column]
    declared = all(getattr(rows.data[name].dtype, "ordered", False) for name in response.variables)
    if not _is_in_order(design.evaluated[number].expression, declared):
        raise DataError(
            f"family='ordinal' needs the order of {response.name}, whose levels {listing(levels)} have none. List them "
            f"from lowest to highest, as in factor({response.text}, levels = c(...)), or pass an ordered categorical. "
            "For classes with no order, use family='multinomial'."
        )


def _is_in_order(expression: Any, declared: bool) -> bool:
    """Whether it lists its levels, or cuts a number, or passes on those of a column whose order is ``declared``."""
    if expression.kind == "column":
        return declared
    if expression.head == "intervals" or expression.head == "factor" and expression.keywords["levels"].head:
        return True
    return expression.head in ("classes", "factor", "I") and _is_in_order(expression.arguments[0], declared)


def _check_survival(design: Design, rows: Rows, sample: Sample) -> None:
    if rows.lazy:
        raise DataError(
            "Cox's model compares each event with all rows still at risk, so it needs them in memory and not in a "
            "Dask frame. Call .compute() on the columns that the formula uses."
        )
    if len(design.features.names) == 1:
        raise EERMError("Cox's model has no intercept, so it needs at least one feature.")
    width = min(len(design.features.names), rows.count)
    check_memory(
        COX_COPIES * rows.count * width,
        "Cox's model of these rows",
        "Drop terms, or fit a sample of the rows",
    )
    if not sample.sum(lambda batch: np.count_nonzero(batch.response[:, 1])):
        raise DataError(
            f"{design.response.name} has no event in the {rows.count:,} rows that are used: every time is censored, "
            "so there is nothing to fit. An event is TRUE, or 1 beside 0, or 2 beside 1."
        )


def _check_level_is_free(loss: Loss, design: Design) -> None:
    """The linear predictor has no level of its own, so no figure may depend on one."""
    taker = "the thresholds take" if isinstance(loss, Ordinal) else "the baseline hazard takes"
    for part in (design.features, *design.signals):
        if 0 not in part.columns:
            raise EERMError(
                f"{taker} the intercept's place, so it cannot be removed. Leave the 0 or -1 out of {part.text}."
            )
