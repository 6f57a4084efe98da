"""The closing sentences of a summary: what was given up, what was gained, and whether the signal helped."""

from collections.abc import Iterator

import numpy as np

from eermstat.linear.fit.record import OWN_PROGRAM, Fit
from eermstat.linear.present.wording import cost_name
from eermstat.report.prose import percent, rounded

# A signal counts as more than noise below this p-value. At 5%, one noise signal in twenty would be praised.
NOISE_LEVEL = 0.01
SLIGHT = 1.01  # a smaller ratio of risks would be rounded to 1, so it is given as a percentage
FLATTERED = 0.9  # the training rows' typical error is given too, where it is below this share of new rows'


def findings(fit: Fit) -> Iterator[str]:
    yield from _price(fit)
    for at, user in enumerate(fit.user_names):
        yield _anticipation(fit, at, user)
        if not fit.is_plain_erm:
            yield from _sources(fit, at)
        if is_noise(fit, at):
            yield _noise(fit, at, user)
        lam, cond_var = fit.point.lam[at], fit.point.cond_var[at]
        if 0 < lam < np.inf and cond_var > 0 and not fit.setup.calibrated:
            price = rounded(2 * lam * cond_var)
            yield f"At the margin, each nat less of entropy adds {price} to the {cost_name(fit)}."


def is_noise(fit: Fit, at: int) -> bool:
    """Whether a user's signal accounts for no more of plain ERM's predictions than random numbers would."""
    return bool((fit.erm or fit).users[at].noise_p > NOISE_LEVEL)


def _price(fit: Fit) -> Iterator[str]:
    if fit.is_plain_erm:
        yield "This is plain ERM: nothing was traded."
    elif np.isnan(fit.kept):
        if np.isfinite(fit.ends[0]):
            yield "Plain ERM gains nothing over the null model, so there is no gain to keep."
    elif fit.kept < -1e-9:
        yield f"The fit has a higher {cost_name(fit)} than the null model: it gives up all of plain ERM's gain."
    elif fit.setup.form != OWN_PROGRAM or fit.kept <= 1:
        counting = (
            ", counting the penalty" if fit.point.penalty or (fit.erm and fit.erm.point.penalty) else ""
        )
        lost = percent(float(np.clip(round(1 - fit.kept, 9), 0, 1)))
        yield f"The fit gives up {lost} of plain ERM's gain over the null model{counting}."


def _typical_error(fit: Fit, at: int) -> float:
    """On new rows."""
    return float(np.exp(fit.new_rows[at].estimate))


def _anticipation(fit: Fit, at: int, user: str) -> str:
    given = "Knowing nothing" if user == "1" else f"Given {user}"
    scale = fit.outcome.scale_words
    typical, training = _typical_error(fit, at), np.sqrt(fit.point.cond_var[at])
    error = rounded(typical)
    if typical > 0:
        flattered = training < FLATTERED * typical
        error += " on new rows" + (f" ({rounded(training)} on the training rows)" if flattered else "")
    sentence = f"{given}, the typical error in anticipating a prediction{scale} is {error}"
    if fit.erm is None:
        return f"{sentence}. Plain ERM has no solution, since the data are perfectly separated."
    if fit.is_plain_erm:
        return f"{sentence}."
    # Most of Cox's risk comes from the size of the risk sets, so a ratio of two says nothing.
    price = (
        "" if fit.design.response.survival else f", at {_risk_beside_erm(fit.point.risk, fit.erm.point.risk)}"
    )
    if fit.erm.separated and fit.knee[at] <= fit.point.cond_var[at]:
        return f"{sentence}{price}."
    return f"{sentence}, against {rounded(_typical_error(fit.erm, at))} for ERM{price}."


def _risk_beside_erm(risk: float, erm_risk: float) -> str:
    if not erm_risk:
        return f"a risk of {rounded(risk)}"
    ratio = risk / erm_risk
    return f"{percent(ratio - 1)} more risk" if 1 < ratio < SLIGHT else f"{rounded(ratio)} times the risk"


def _sources(fit: Fit, at: int) -> Iterator[str]:
    """How the fall in entropy splits into following the signal and flatter predictions."""
    total, following, flattening = fit.explainability[at], fit.following[at], fit.flattening[at]
    if not total > 0 or np.isnan(flattening):
        return
    if np.isinf(flattening):
        yield "All of that comes from flatter predictions: nothing is left of the features' effects."
    elif np.isinf(following):
        yield "The predictions now follow the signal exactly."
    elif round(following, 9) <= 0:
        yield "All of that comes from flatter predictions, and none from following the signal."
    elif round(flattening, 9) <= 0:
        yield "All of that comes from following the signal, and none from flatter predictions."
    else:
        share = following / total
        yield (
            f"Of the {rounded(total)} nats gained, {percent(share, 1)} comes from following the signal, and "
            f"{percent(1 - share, 1)} from flatter predictions, which any signal would buy."
        )


def _noise(fit: Fit, at: int, user: str) -> str:
    figures, whose = (fit.erm or fit).users[at], "plain ERM's" if fit.erm else "the"
    return (
        f"The signal {user} does not help: it accounts for {percent(figures.r2)} of the variance of {whose} "
        f"predictions, which is no better than noise (p = {figures.noise_p:.2f})."
    )
