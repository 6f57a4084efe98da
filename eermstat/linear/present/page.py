"""The page of a fit: its findings, how to guess it, who pays, the trade-off, and the full summary."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.errors import SolverError
from eermstat.linear.fit.record import OWN_PROGRAM, Fit
from eermstat.linear.fit.shifts import payers
from eermstat.linear.options.stops import lams_of
from eermstat.linear.present.figures import FIGURES
from eermstat.linear.present.guessing import guessing
from eermstat.linear.present.input_effects import (
    MOST_INPUTS,
    InputEffects,
    Variation,
    moving_together,
    sample_of_inputs,
    variations,
    weight_sizes,
)
from eermstat.linear.present.introduction import introduction
from eermstat.linear.present.narrator import Narrator, accuracy_kept, knowledge, ordinary_name
from eermstat.linear.present.scales import AmountScale, scale_of
from eermstat.linear.present.summary import summarise
from eermstat.linear.present.verdict import UserAccount
from eermstat.progress import track
from eermstat.report import Facts, Note, pages, plots
from eermstat.report.prose import counted, percent

_STOPS = 14
_PAYERS = 5
_SHOWN_CHANGES = 4  # of a category with more levels, the largest
_ON_POINTS = (
    "Shares of a guess's error, and of how the predictions vary, are measured on the model's own scale: "
    "the points of the next chapter."
)
_GLOSSARY = (
    "Risk is the mean loss. Plain ERM is the ordinary fit, which has the least risk. The signal is what the user "
    "knows. Entropy, in nats, is the logarithm of the typical error of the user's guess, on the scale of the weights, "
    "and explainability is how far it lies below plain ERM's. E* joins risk and entropy in one score, "
    "of which 1 is best."
)


class Standpoint(NamedTuple):
    """One point of the trade-off, as the page shows it. ``errors`` has each user's, on the scale of predictions."""

    fit: Fit
    errors: list[float]
    effects: list[InputEffects]  # the most important first


def write_page(fit: Fit, file: Any, free_risk: float) -> Path:
    """``free_risk`` is that of plain ERM with no penalty or constraint, or NaN."""
    scale = scale_of(fit)
    fits = _along_the_path(fit)
    sample = sample_of_inputs(fit)
    sizes = pd.concat(
        [weight_sizes(each, sample) for each in (fit, fit.erm or fit)], axis=1, keys=["own", "erm"]
    )
    sizes = sizes.sort_values(["own", "erm"], ascending=False)["own"]
    groups = moving_together(sample, sizes)
    judged = [group for group in groups if set(group) & set(fit.design.optional)]
    largest = [*judged, *(group for group in groups if group not in judged)][:MOST_INPUTS]
    varied = list(variations(fit, sample, largest))

    def standpoint(each: Fit) -> Standpoint:
        errors = [scale.guess_error(each, user) for user in range(len(each.users))]
        effects = [variation.effects(partial(scale.predict, each)) for variation in varied]
        return Standpoint(each, errors, sorted(effects, key=lambda found: -found.importance))

    points = [standpoint(each) for each in track(fits, "Stops of the page", fit.training().progress)]
    chosen = [each is fit for each in fits].index(True)

    def miss(user: UserAccount) -> str:
        return scale.miss(scale.guess_error(user.fit, user.at))

    findings = [
        *introduction(scale, points[chosen].effects, sizes.index[sizes == 0].tolist()),
        *Narrator(fit, miss, free_risk, scale.level).plain(),
        *(sentence for each in varied for sentence in _judgement(scale, each)),
    ]
    explanation = (
        "Each effect is the change in the prediction, on average, when that input alone changes. It describes the "
        "model, and need not be a cause in the world. A bar shows how far its input typically moves a prediction, "
        "and all bars are on one scale."
    )
    if any(len(each.columns) > 1 for each in varied):
        explanation += " Inputs that never move alone in these cases are changed, and judged, together."
    if others := len(sizes) - sum(len(each.columns) for each in varied):
        explanation += (
            f" Not shown: {counted(others, 'input')} with less weight, or that cannot change alone."
        )
    users = " or ".join(knowledge(fit.design))
    chapters: dict[str, list[pages.Block]] = {
        "In short": [pages.Findings(findings), *([] if scale.is_linear else [Note(_ON_POINTS)])],
        "How to guess a prediction": [
            block
            for user, error in enumerate(points[chosen].errors)
            for block in guessing(scale, user, error)
        ],
        "Who pays": _who_pays(scale),
        "What moves the prediction": [Note(explanation), _slider(scale, points, chosen)],
        "For the statistician": [
            Note(_GLOSSARY),
            *summarise(fit).sections,
            *_reference_levels(fit),
            *_plots(fit),
        ],
    }
    return pages.write_page(file, f"Predicting {scale.subject()}, for someone who knows {users}", chapters)


def _judgement(scale: AmountScale, variation: Variation) -> Iterator[str]:
    """What a consulting model makes of a change in the judgement, if that is what the ``variation`` changes."""
    fit = scale.fit
    if fit.design.consulted and set(variation.columns) <= set(fit.design.optional):
        effects = variation.effects(partial(scale.predict, fit))
        if effects.importance:
            lines = _changes(scale, effects)[bool(effects.reference) :]
            against = f"compared with {effects.reference}, " if effects.reference else ""
            changes = against + "; ".join(lines)
            yield f"With all else the same, {effects.name} moves the prediction ({changes})."


def _who_pays(scale: AmountScale) -> list[pages.Block]:
    fit = scale.fit
    if fit.erm is None or fit.is_plain_erm:
        return []
    ordinary = ordinary_name(fit)
    groups = [each for each in payers(fit, _PAYERS) if scale.level(each.erm) != scale.level(each.fitted)]
    if not groups:
        return [Note(f"No group of cases is predicted visibly worse, on average, than by the {ordinary}.")]
    table = {"Cases where": [f"{each.column} is {each.level}" for each in groups]}
    if fit.outcome.classes:
        table["Chance of"] = [scale.classes[each.place] for each in groups]
    table["How many"] = [f"{each.nobs:,.0f}" for each in groups]
    amounts = {"How many": [each.nobs for each in groups]}
    for heading, name in (("Observed", "observed"), (f"The {ordinary}", "erm"), ("This model", "fitted")):
        means = [getattr(each, name) for each in groups]
        if not np.isnan(means).all():
            table[heading] = list(map(scale.level, means))
            amounts[heading] = means
    towards = "away from what was observed" if "Observed" in table else f"from the {ordinary}'s"
    averaged = f" Averages are taken of the {scale.original.transform}." if scale.original else ""
    note = Note(
        f"A model that is easier to guess is less accurate for some. These groups' average predictions have moved "
        f"farthest {towards}. One case can be in several groups.{averaged}"
    )
    return [note, pages.Listing(pd.DataFrame(table), amounts)]


def _along_the_path(fit: Fit) -> list[Fit]:
    """This fit and others of its path, from the most accurate to the least."""
    lam = fit.point.lam
    own = lam[0] if (lam == lam[0]).all() and fit.setup.form != OWN_PROGRAM else np.nan
    if fit.erm is not None and not fit.knee.any():
        return [fit] if fit.is_plain_erm else [fit.erm, fit]  # there is nothing to trade
    lams = lams_of(fit.training().optimiser, None, _STOPS)
    solved = {}
    for each in lams[lams != own]:
        with suppress(SolverError):  # another balance that cannot be solved is no reason to have no page
            solved[each] = fit.at(each)
    fits = list(solved.values())
    fits.insert(sum(each < own for each in solved), fit)
    kept = np.round([accuracy_kept(each) for each in fits], 9)
    risks = [each.point.risk for each in fits]
    return [fits[at] for at in np.argsort(-kept if np.isfinite(kept).all() else risks, kind="stable")]


def _slider(scale: AmountScale, points: list[Standpoint], chosen: int) -> pages.Slider:
    users = knowledge(scale.fit.design)
    ordinary = ordinary_name(scale.fit) if scale.fit.erm else "most accurate fit"
    longest = max((each.importance for point in points for each in point.effects), default=0) or 1
    kept = np.array([accuracy_kept(point.fit) for point in points])
    given_up = 100 * (1 - kept)

    def stop(at: int, point: Standpoint) -> pages.Stop:
        title = f"The {ordinary}" if point.fit.is_plain_erm else "Another balance that could be struck"
        facts = [] if np.isnan(kept[at]) else [(f"Share kept of the {ordinary}'s gain", percent(kept[at]))]
        facts += [
            (f"Knowing {user}, a guess is typically", scale.miss(error) if error else "exactly right")
            for user, error in zip(users, point.errors)
        ]
        blocks: list[pages.Block] = [Facts("", facts)]
        if point.effects:
            blocks.append(_listing(scale, point.effects, longest))
        return pages.Stop("This model" if at == chosen else title, blocks, (given_up[at], None))

    def draw(ax: Any) -> None:
        errors, label = scale.error_axis(np.array([point.errors for point in points]))
        along = pd.Series(given_up, name="share of the gain given up (%)")
        plots.lines(along, pd.DataFrame(errors, columns=users), ylabel=label, ax=ax)

    plot = None
    if len(points) > 1 and np.isfinite(given_up).all():
        plot = pages.Plot("What accuracy buys. The upright line is the balance that is shown.", draw)
    stops = [stop(at, point) for at, point in enumerate(points)]
    return pages.Slider(("more accurate", "easier to anticipate"), stops, chosen, plot)


def _changes(scale: AmountScale, each: InputEffects) -> list[str]:
    if not each.importance and not any(difference.any() for _, difference in each.changes):
        return ["no effect"]
    shown = each.changes
    if len(shown) > _SHOWN_CHANGES + 1:
        shown = sorted(shown, key=lambda change: -np.abs(change[1]).max())[:_SHOWN_CHANGES]
    rest = ["… and more values"] if len(shown) < len(each.changes) else []
    heading = [f"Compared with {each.reference},"] if each.reference else []
    said = [(words, scale.change(by) if by.any() else "no change") for words, by in shown]
    return [*heading, *map(": ".join, said), *rest]


def _listing(scale: AmountScale, effects: list[InputEffects], longest: float) -> pages.Listing:
    table = {
        "Input": [each.name for each in effects],
        "How much it matters": [scale.amount(each.importance) for each in effects],
        f"Effect on {scale.moved()}": [_changes(scale, each) for each in effects],
    }
    bars = [each.importance / longest for each in effects]
    return pages.Listing(pd.DataFrame(table), bars={"How much it matters": bars})


def _reference_levels(fit: Fit) -> list[Facts]:
    """The level against which each weight named ``name[T.level]`` is measured."""
    variables = (fit.design.evaluated[number] for number in fit.design.features.evaluated)
    names = " ".join(fit.names)
    found = [
        (each.name, str(left[0]))
        for each in variables
        if len(left := [level for level in each.levels or () if f"{each.name}[T.{level}]" not in names]) == 1
    ]
    return [Facts("Reference levels of the weights", found)] if found else []


def _plots(fit: Fit) -> list[pages.Plot]:
    beside = "" if fit.erm is None or fit.is_plain_erm else ", beside plain ERM's"
    captions = {
        "predictions": f"Predictions against what the user knows{beside}. A narrow band is easy to anticipate.",
        "residuals": "What the predictions miss.",
    }
    if not fit.design.signals[0].variables:
        del captions["predictions"]
    return [pages.Plot(caption, partial(FIGURES[kind], fit)) for kind, caption in captions.items()]
