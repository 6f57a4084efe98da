"""From a design and its fixed effects to the sample and the layout that `eermstat.core` works on."""

from dataclasses import replace
from typing import Any

import numpy as np

from eermstat.core.data.absorption import ROUNDINGS, AbsorbedSample, AbsorptionPlan, absorb
from eermstat.core.data.columns import Matrix
from eermstat.core.data.sample import Nesting, Sample
from eermstat.core.geometry.canonical import Layout, UserEffects
from eermstat.errors import DataError
from eermstat.formula import Design, Rows
from eermstat.inputs.memory import check_memory
from eermstat.linear.options import losses
from eermstat.linear.options.rating_table import RatingTable
from eermstat.linear.options.ratings import completed_sample

TABLES = 8  # with a number for each level and column, that a fit holds at once


def coding_for(loss: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `learn` that depend on the loss, which is given as plain values."""
    kind = loss["kind"]
    classes = kind in losses.CLASS_FAMILIES
    by_level = not classes and kind != "huber" and losses.build(loss).fits_level_by_level
    return {"classes": classes, "absorb": "all" if by_level else "signals", "baseline": kind == "ordinal"}


def for_many_passes(sample: Sample, design: Design) -> Sample:
    """Plain rows that are built only once, unless their residuals will be kept in their place."""
    return sample if design.absorbed else sample.at_hand(design.dense)


def fitted_sample(
    sample: Sample, design: Design, rows: Rows, shifts: bool, table: RatingTable | None
) -> Sample:
    """The rows as a fit sees them. ``shifts`` says that the loss depends on the residual alone."""
    clustered = rows.n_groups and design.known
    if clustered:
        sample = replace(sample, nesting=Nesting(columns=_nested_columns(design, rows)))
    sample = completed_sample(sample, design, rows, table)
    if not (terms := design.absorbed):
        return sample
    what = f"absorbing {terms[0].name} from {design.width:,} columns"
    check_memory(
        TABLES * design.width * sum(term.size for term in terms), what, "Drop terms, or merge levels"
    )
    users = range(len(design.signals))
    plan = AbsorptionPlan(
        sizes=tuple(term.size for term in terms),
        known=len(design.absorbed_known),
        signals=tuple(
            tuple(at for at, term in enumerate(terms) if user in (term.users or ())) for user in users
        ),
        centre=design.centre,
        response=design.response.column,
        offset=design.offset,
        takes_response=shifts,
        lazy=rows.lazy,
    )
    absorbed = absorb(sample, plan)
    known = enumerate(design.absorbed_known if clustered else ())
    if not (nested := tuple(at for at, term in known if rows.levels_within_groups(term.factors, term.shape))):
        return absorbed
    nesting = sample.nesting._replace(levels=absorbed.projection.regression.rank(nested) - 1, factors=nested)
    return replace(absorbed, nesting=nesting, origin=replace(sample, nesting=nesting))


def layout_of(design: Design, sample: Sample) -> Layout:
    """Where the ``sample`` has each part. With known factors absorbed, every column has a mean of 0 and no centre."""
    features = design.columns_of(design.features)
    listed = set(design.features.columns.tolist())
    known = design.columns_of(design.known).tolist() if design.known else []
    layout = Layout(
        design.centre,
        design.dense,
        features,
        tuple(map(design.columns_of, design.signals)),
        design.response.column,
        design.offset,
        known=tuple(column for column in known if column),
        fixed=tuple(column for column in features.tolist() if column not in listed),
        own_views=design.exposure is not None,
    )
    if not isinstance(sample, AbsorbedSample):
        return layout
    projection = sample.projection
    plan = projection.plan
    sizes = np.abs(layout.centre) + ROUNDINGS * np.sqrt(projection.squares)
    sizes[0] = 0.0
    effects = [UserEffects(*projection.user_ranks(user), bool(own)) for user, own in enumerate(plan.signals)]
    layout = replace(layout, sizes=sizes, effects=effects)
    if not plan.known:
        return layout
    return replace(layout, centre=0 * layout.centre, own_views=not plan.takes_response)


def check_fixed_effects(layout: Layout, factor: Matrix, response: str | None, wide: bool) -> None:
    """Refuse fixed effects that leave nothing of the features, or of a ``response`` that is fitted as it is."""
    fixed = list(layout.fixed)
    if response and len(fixed) not in layout.span(factor, [*fixed, layout.response]).kept:
        raise DataError(
            f"the known terms account for the response {response}, so there is nothing to predict."
        )
    if np.isin(layout.features[layout.span(factor, layout.features, wide).kept], fixed).all():
        raise DataError(
            "the known factors reproduce every feature, so the model has no weights. A known factor has weights if it "
            "is also written among the features."
        )


def _nested_columns(design: Design, rows: Rows) -> tuple[int, ...]:
    """The columns of the known factors whose levels each lie within one cluster."""
    assert design.known is not None
    columns: list[int] = []
    for term in design.fixed_effects:
        if term.dummies is not None and rows.levels_within_groups(term.factors, term.shape):
            columns += term.dummies[term.dummies >= 0].tolist()
    for number in design.known.evaluated:
        variable = design.evaluated[number]
        positions = design.known.terms.get(variable.name)
        if positions and variable.levels and rows.levels_within_groups((number,), (len(variable.levels),)):
            columns += design.known.columns[positions].tolist()
    return tuple(columns)
