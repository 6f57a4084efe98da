"""The first sentences of a fit's page: what it predicts, how well, and which inputs matter. They need the rows."""

from collections.abc import Collection, Hashable, Iterator

import numpy as np

from eermstat.formula import Design, derived
from eermstat.linear.present.input_effects import InputEffects
from eermstat.linear.present.narrator import listed, offset_columns
from eermstat.linear.present.scales import AmountScale
from eermstat.report.prose import counted, joined

ROWS_FOR_A_WEIGHT = 10  # with fewer, figures on the training rows flatter noticeably
TIED = 0.9  # an input this near the first in importance shares its place
RANKED = 3  # inputs are named in order


def introduction(
    scale: AmountScale, effects: list[InputEffects], unused: Collection[Hashable]
) -> Iterator[str]:
    """``effects`` has the most important input first. The ``unused`` inputs have no weight."""
    fit = scale.fit
    design = fit.design
    raters = derived.raters(design)
    used = [name for name in design.inputs if name not in unused and name not in raters]
    of_all = f" (it gives no weight to {counted(len(unused), 'other input')})" if unused and used else ""
    yield f"From {listed(used) or 'no inputs'}{of_all}, this model predicts {scale.subject()}{scale.gloss()}."
    yield from unit_of_ratings(design)
    levels = sum(term.size for term in design.fixed_effects)
    weights = np.count_nonzero(np.nan_to_num(fit.point.params)) + levels
    caution = ""
    if fit.setup.nobs < ROWS_FOR_A_WEIGHT * weights:
        caution = " That is few rows for so many weights, so expect it to do worse on new cases."
    rows = counted(fit.setup.nobs, "judged row" if design.consulted else "row")
    yield f"On the {rows} that it learned from, {scale.accuracy()}{caution}"
    offset = listed(offset_columns(design))
    if ranking := _importance(effects):
        yield (
            f"Apart from the fixed part of {offset}, {ranking}"
            if offset
            else ranking[0].upper() + ranking[1:]
        )


def unit_of_ratings(design: Design) -> Iterator[str]:
    if ratings := derived.scaled_ratings(design):
        yield (
            f"Each rater has a scale of their own, so a value of {listed(ratings)} is given here in standard "
            "deviations above or below that rater's own average."
        )


def _importance(effects: list[InputEffects]) -> str:
    used = [each for each in effects if each.importance > 0]
    if not used:
        return "no input moves the predictions." if effects else ""
    if len(used) == 1:
        return f"only {used[0].name} moves the predictions." if len(effects) > 1 else ""
    first = [each.name for each in used if each.importance >= TIED * used[0].importance]
    others = [each.name for each in used[len(first) : RANKED]]
    then = f", followed by {joined(others)}" if others else ""
    if len(first) == 1:
        return f"the input that matters most is {first[0]}{then}."
    return f"the inputs that matter most, about equally, are {joined(first)}{then}."
