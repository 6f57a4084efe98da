"""From a design's absorbed factors to the sample and the layout that `eermstat.core` works on."""

from dataclasses import replace

import numpy as np

from eermstat.core.data.absorption import AbsorbedSample, AbsorptionPlan, absorb
from eermstat.core.data.sample import Nesting, Sample
from eermstat.core.geometry.canonical import Layout, UserEffects
from eermstat.core.objective.families import GLMFamily
from eermstat.core.objective.losses import Loss, Squared
from eermstat.formula import Design, Rows
from eermstat.inputs.memory import check_memory

TABLES = 8  # with a number for each level and column, that a fit holds at once
# What absorbing leaves of a column that the factors reproduce, in roundings of its values. It is summed over a level's
# rows, and comes from an iteration where several factors are large.
ROUNDINGS = 1e4


def absorbable(loss: Loss) -> str:
    """Where factors may be absorbed. A known one's effects must be found from smooth, unbounded rows."""
    family = isinstance(loss, GLMFamily) and loss.ordinary and np.isinf(loss.lowest)
    return "all" if family or isinstance(loss, Squared) else "signals"


def absorbed_sample(sample: Sample, design: Design, rows: Rows, shifts: bool) -> Sample:
    """``shifts`` says that the loss depends on the residual alone."""
    if rows.n_groups and design.known:
        sample = replace(sample, nesting=_nesting(design, rows))
    if not (terms := design.absorbed):
        return sample
    what = f"absorbing {terms[0].name} from {design.width:,} columns"
    check_memory(
        TABLES * design.width * sum(term.size for term in terms), what, "Drop terms, or merge levels"
    )
    users = range(len(design.signals))
    plan = AbsorptionPlan(
        sizes=tuple(term.size for term in terms),
        known=len(design.fixed),
        signals=tuple(
            tuple(at for at, term in enumerate(terms) if user in (term.users or ())) for user in users
        ),
        partly=rows.partly or (False,) * len(users),
        centre=design.centre,
        response=design.response.column,
        offset=design.offset,
        takes_response=shifts,
        lazy=rows.lazy,
    )
    return absorb(sample, plan)


def absorbed_layout(layout: Layout, sample: Sample) -> Layout:
    """With known factors absorbed, every column has a mean of zero and no centre."""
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


def _nesting(design: Design, rows: Rows) -> Nesting:
    assert design.known is not None
    levels = [rows.levels_within_groups(term.factors, term.shape) for term in design.fixed]
    columns: list[int] = []
    for number in design.known.evaluated:
        variable = design.evaluated[number]
        positions = design.known.terms.get(variable.name)
        if positions and variable.levels and rows.levels_within_groups((number,), (len(variable.levels),)):
            columns += design.known.columns[positions].tolist()
    return Nesting(sum(count - 1 for count in levels if count), tuple(columns))
