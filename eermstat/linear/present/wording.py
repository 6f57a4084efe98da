"""A fit in plain words, for the summary and the report page."""

from collections.abc import Iterator

import numpy as np

from eermstat.linear.fit.coefficients import degrees_of_freedom
from eermstat.linear.fit.record import Fit
from eermstat.linear.fit.tables import READ_ERM_P

MUCH_DOUBT = 0.04  # a rise in 1 / df
MOST_NAMED = 10


def _listed(values: object) -> str:
    return ", ".join(f"{each:g}" for each in np.atleast_1d(np.asarray(values)))


def cost_name(fit: Fit) -> str:
    return "risk + penalty" if fit.point.penalty else "risk"


def program(fit: Fit) -> str:
    return f"calibrated: {_following(fit)}" if fit.setup.calibrated else _form(fit)


def _following(fit: Fit) -> str:
    risk = cost_name(fit)
    value = fit.setup.value
    match fit.setup.form:
        case "default":
            return f"follows the signal for <= {value:.0%} of plain ERM's {risk}, and of its gain"
        case "keep":
            return f"most following that keeps {100 * value:g}% of plain ERM's gain"
        case "risk_budget":
            return f"most following with {risk} <= {1 + value:g} * plain ERM's"
        case "signal_r2":
            return f"least {risk} with signal R2 >= {value:g}"
        case "lam":
            return f"follows the signal, with lam = {_listed(value)} as given"
    return _form(fit)


def _form(fit: Fit) -> str:
    setup = fit.setup
    risk = cost_name(fit)
    value = setup.value
    match setup.form:
        case "lam":
            return f"primal: least {risk} + lam * cond var, with lam = {_listed(value)} as given"
        case "e_star":
            return f"primal: least {risk} + lam * cond var, with the lam of the best E*"
        case "eta":
            return f"dual: least {risk} with entropy <= {_listed(value)}"
        case "explainability":
            return f"dual: least {risk} with entropy <= plain ERM's - {_listed(value)}"
        case "default":
            return f"budget: least entropy that costs <= {value:.0%} of plain ERM's {risk}, and of its gain"
        case "keep":
            return f"budget: least entropy that keeps {100 * value:g}% of plain ERM's gain"
        case "risk_budget":
            return f"budget: least entropy with {risk} <= {1 + value:g} * plain ERM's"
    return "the user's own cvxpy problem"


def covariance(fit: Fit) -> str:
    setup = fit.setup
    if fit.obstacle:
        return "none"
    details = [f"{setup.n_boot} draws"] if fit.setup.cov_type == "bootstrap" else []
    if setup.n_groups:
        details.append(" and ".join(f"{count:,}" for count in setup.ways or [setup.n_groups]) + " groups")
    if setup.maxlags is not None:
        details.append(f"maxlags = {setup.maxlags:,}")
    usual = min(setup.ways or [setup.n_groups]) - 1 if setup.n_groups else setup.df_resid
    if fit.df_tests < usual:
        details.append(f"t on {fit.df_tests:,} df")
    return ", ".join([fit.setup.cov_type, *details])


def _some(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more


def _separation(fit: Fit) -> Iterator[str]:
    found = fit.separated if fit.erm is None else fit.erm.separated
    if found is None:
        return
    rows = f"{found.rows:,} {'row' if found.rows == 1 else 'rows'}" if found.rows else "some outcomes"
    levels = f" ({_some(found.levels)})" if found.levels else ""
    whose = "The fit" if fit.erm is None else "Plain ERM"
    yield f"{whose} is the limit that predicts {rows} exactly{levels}."
    if fit.separated:
        yield f"These weights stand for infinity, and have no test: {_some(fit.separated.weights)}."
    if fit.point.set_aside is not None:
        yield "Every figure of the user's surprise is for the rows whose predictions are finite."
    elif fit.erm is not None and fit.erm.point.set_aside is not None:
        yield "Its entropy is for the other rows, and this fit's is for all rows."
    elif fit.erm is not None and not fit.is_plain_erm:
        yield "Its entropy, and so explainability, leave out what its infinite weights add."


def _leading_rows(fit: Fit) -> Iterator[str]:
    """It speaks where t's 95% point is raised by about a twentieth or more."""
    if not fit.leading.weights.size:
        return
    df = degrees_of_freedom(fit)
    if names := [name for name, own in zip(fit.names, df) if 1 / own - 1 / fit.df_tests > MUCH_DOUBT]:
        yield (
            f"A few rows of high leverage make up much of the error of {_some(names)}, so t has fewer degrees of "
            f"freedom there: down to {df.min():.0f}."
        )


def caveats(fit: Fit) -> Iterator[str]:
    lam = fit.point.lam
    form = fit.setup.form
    if fit.obstacle:
        yield f"There are no standard errors: {fit.obstacle}."
    elif not fit.is_plain_erm:
        if fit.erm is not None and not fit.erm.obstacle:
            yield READ_ERM_P
        yield "Errors and intervals are for the population EERM weights."
        if fit.lam_is_estimated:
            yield "They allow for the data's choice of lam."
        elif form == "eta" and np.isfinite(lam).all() and lam.any():
            yield "The bound may bind by chance, so they treat lam as fixed."
    elif fit.point.penalty:
        yield "Errors and tests are for the penalised weights, not the unpenalised ones."
    else:
        yield "Errors and tests are those of plain ERM."
    yield from _leading_rows(fit)
    if np.isinf(lam).all() and fit.setup.calibrated and fit.point.cond_var.any():
        unspent = "The budget is not used up: no" if form in ("default", "keep", "risk_budget") else "No"
        yield f"{unspent} point of the path follows the signal more closely."
    elif np.isinf(lam).all():
        unspent = (
            "The budget is not used up, and the" if form in ("default", "keep", "risk_budget") else "The"
        )
        zeros = "a weight fixed at zero has no error"
        zeros = "the errors allow for a budget that binds on other rows" if fit.lam_is_estimated else zeros
        yield f"{unspent} fit keeps only what the signal accounts for; {zeros}."
    if fit.design.consulted:
        yield "A judgement's weight is for the part of it that the model's prediction does not account for."
        yield "It alone has a test, since a prior pulls the other weights towards the model alone."
        if fit.design.response.survival:
            yield "Hazards are relative to the mean judged row, and survival curves rest on the judged rows' baseline."
        yield "Plain ERM is here the fit that consults the judgement, and trades nothing for anticipation."
        yield "The weights' errors take the model's prediction as known. A prediction's adds its typical error."
    yield from _separation(fit)
    if aliased := [name for name, weight in zip(fit.names, fit.point.params) if np.isnan(weight)]:
        yield f"Aliased with earlier columns, and not estimated: {_some(aliased)}."
        yield "A prediction or an effect that depends on which columns those are is NaN."
    if arbitrary := [name for name, each in zip(fit.names, fit.arbitrary) if each]:
        yield f"These weights would change with the names of levels, and have no test: {_some(arbitrary)}."
    for user, figures in zip(fit.user_names, fit.users):
        if not figures.has_constant:
            yield f"The signal {user} has no constant, so the fit depends on the response's origin."
    yield from fit.remarks
