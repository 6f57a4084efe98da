"""A fit's findings for a reader who knows no statistics. Each sentence is made from the fit's own figures."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from eermstat.formula import Design
from eermstat.linear.fit.record import Fit
from eermstat.linear.present.findings import is_noise
from eermstat.linear.present.input_effects import InputEffects
from eermstat.linear.present.scales import AmountScale
from eermstat.report.prose import counted, joined, percent

_NAMED = 6  # inputs; more are counted
_ROWS_FOR_A_WEIGHT = 10  # with fewer, figures on the training rows flatter noticeably
_TIED = 0.9  # an input this near the first in importance shares its place
_RANKED = 3  # inputs are named in order
_NONE = 1e-6  # a smaller share is the solver's noise


class Standpoint(NamedTuple):
    """One point of the trade-off, as the page shows it. ``errors`` has each user's, on the scale of predictions."""

    fit: Fit
    errors: list[float]
    effects: list[InputEffects]  # the most important first


def knowledge(design: Design) -> list[str]:
    """What each user knows, beside the terms that all are shown, to follow "someone who knows"."""
    shown = design.known.variables if design.known else ()
    own = ([name for name in signal.variables if name not in shown] for signal in design.signals)
    return [_listed(names) or ("nothing else" if shown else "nothing about a case") for names in own]


def miss(scale: AmountScale, error: float) -> str:
    return scale.miss(error) if error else "exactly right"


def ordinary_name(fit: Fit) -> str:
    """What the page calls plain ERM. It has the fit's penalties and constraints, so with any it is not ordinary."""
    return "unadjusted fit" if fit.setup.terms else "ordinary fit"


def story(
    scale: AmountScale, own: Standpoint, ordinary: Standpoint | None, free_risk: float
) -> Iterator[str]:
    """``ordinary`` is plain ERM, and ``free_risk`` the risk of the fit with no penalty or constraint, or NaN."""
    fit, design = own.fit, own.fit.design
    yield f"From {_listed(design.inputs) or 'no inputs'}, this model predicts {scale.subject()}{scale.gloss()}."
    absorbed = len(fit.point.predictor) - design.width if design.fixed else 0
    few_rows = fit.setup.nobs < _ROWS_FOR_A_WEIGHT * (
        np.count_nonzero(np.nan_to_num(fit.point.params)) + absorbed
    )
    caution = (
        " That is few rows for so many weights, so expect it to do worse on new cases." if few_rows else ""
    )
    yield f"On the {counted(fit.setup.nobs, 'row')} that it learned from, {scale.accuracy()}{caution}"
    offset = _listed(_offset_columns(design))
    if ranking := _importance(own.effects):
        yield (
            f"Apart from the fixed part of {offset}, {ranking}"
            if offset
            else ranking[0].upper() + ranking[1:]
        )
    told = _listed([*_offset_columns(design), *(design.known.variables if design.known else ())])
    for at, known in enumerate(knowledge(design)):
        someone = f"Someone who knows {known}" + (f", and is told {told}," if told else "")
        sentence = f"{someone} can work out each prediction exactly."
        if own.errors[at]:
            sentence = (
                f"{someone} can guess a new prediction, and would typically be {scale.miss(own.errors[at])}."
            )
        # Where a level is predicted perfectly, plain ERM's variance leaves that level out, and is no yardstick.
        comparable = ordinary is not None and not (
            ordinary.fit.separated and fit.knee[at] <= fit.point.cond_var[at]
        )
        if ordinary is not None and comparable and not fit.is_plain_erm:
            sentence += (
                f" With the {ordinary_name(fit)}, which takes no account of what they know, they would be"
            )
            sentence += f" {miss(scale, ordinary.errors[at])}."
        yield sentence
    yield from _price(fit, free_risk)
    for at, known in enumerate(knowledge(design)):
        yield from _help(fit, at, known, ordinary is not None and own.errors[at] < ordinary.errors[at])


def _listed(names: Sequence[Hashable]) -> str:
    return joined(list(map(str, names))) if len(names) <= _NAMED else counted(len(names), "input")


def _offset_columns(design: Design) -> list[str]:
    recipe = () if design.offset is None else design.recipes[design.offset]
    return [column for number, _ in recipe for column in design.evaluated[number].expression.columns()]


def _importance(effects: list[InputEffects]) -> str:
    used = [each for each in effects if each.importance > 0]
    if not used:
        return "no input moves the predictions." if effects else ""
    if len(used) == 1:
        return f"only {used[0].name} moves the predictions." if len(effects) > 1 else ""
    first = [each.name for each in used if each.importance >= _TIED * used[0].importance]
    others = [each.name for each in used[len(first) : _RANKED]]
    then = f", followed by {joined(others)}" if others else ""
    if len(first) == 1:
        return f"the input that matters most is {first[0]}{then}."
    return f"the inputs that matter most, about equally, are {joined(first)}{then}."


def _price(fit: Fit, free_risk: float) -> Iterator[str]:
    gains, null = f"the {ordinary_name(fit)} gains", "ignoring the inputs"
    if fit.design.known:
        null = f"using only {_listed(fit.design.known.variables)}"
    if fit.erm is None:
        yield "There is no ordinary fit to compare with: the inputs separate the outcomes, so its weights have no end."
        gains = "the most accurate weights would gain"
    if fit.is_plain_erm:
        yield "The model was not adjusted to be easier to anticipate" + (
            "." if fit.setup.terms else ", so no accuracy was given up."
        )
    elif fit.kept < -_NONE:
        yield f"The price is high: this model is less accurate than {null}."
    elif fit.kept < 1:
        lost = percent(min(1 - fit.kept, 1))
        yield f"The price is accuracy: the model gives up {lost} of what {gains} over {null}."
    if fit.erm is not None and fit.erm.point.risk > free_risk * (1 + _NONE) > 0:
        excess = percent(fit.erm.point.risk / free_risk - 1)
        yield f"Its penalties or limits on the weights cost accuracy: by themselves they add {excess} to the loss."


def _help(fit: Fit, at: int, known: str, easier: bool) -> Iterator[str]:
    """Any signal, even noise, buys flatter predictions. Only a real one buys predictions that follow it.

    ``easier`` says whether guesses on new rows improve at all, which a gain on the training rows does not promise.
    """
    total, following, flattening = fit.explainability[at], fit.following[at], fit.flattening[at]
    if is_noise(fit, at):
        flatter = easier and (np.isinf(flattening) or flattening > following)
        because = " They are easier to guess mainly because they vary less." if flatter else ""
        yield f"Knowing {known} does not help: it tells no more of the predictions than random numbers would.{because}"
    elif not (easier and total > 0) or np.isnan(flattening):
        return
    elif np.isinf(flattening) or following <= _NONE * flattening:
        yield f"For someone who knows {known}, the predictions are easier to guess only because they vary less."
    elif np.isinf(following) or flattening <= _NONE * following:
        yield f"Knowing {known} helps: the predictions are easier to guess because they follow it more closely."
    else:
        yield (
            f"Knowing {known} helps: {percent(following / total)} of the improvement comes from predictions that "
            "follow it more closely. The rest comes from predictions that vary less, which anyone would find easier."
        )
