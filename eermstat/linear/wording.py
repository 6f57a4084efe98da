"""A fit in plain words, for the summary and the report page."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from eermstat.linear.results import Results


def _listed(values: object) -> str:
    return ", ".join(f"{each:g}" for each in np.atleast_1d(np.asarray(values)))


def _rounded(value: float, digits: int = 3) -> str:
    return f"{float(f'{value:.{digits}g}'):g}"


def _cost(res: "Results") -> str:
    return "risk + penalty" if res.penalty else "risk"


def loss(res: "Results") -> str:
    found = res._loss
    if found.method == "newton":
        return f"{found.name} family"
    parameters = [f"{name} = {value:.4g}" for name, value in res._fit.setup["loss"].items() if name != "kind"]
    return ", ".join([f"{found.name} loss", *parameters])


def program(res: "Results") -> str:
    setup = res._fit.setup
    risk, value = _cost(res), setup["value"]
    match setup["form"]:
        case "lam":
            return f"primal: least {risk} + lam * cond var, with lam = {_listed(value)} as given"
        case "e_star":
            return f"primal: least {risk} + lam * cond var, with the lam of the best E*"
        case "eta":
            return f"dual: least {risk} with entropy <= {_listed(value)}"
        case "explainability":
            return f"dual: least {risk} with entropy <= plain ERM's - {_listed(value)}"
        case "risk_budget":
            return f"budget: least entropy with {risk} <= {1 + value:g} * plain ERM's"
    return "the user's own cvxpy problem"


def covariance(res: "Results") -> str:
    setup = res._fit.setup
    if res.no_errors_reason:
        return "none"
    details = [f"{setup['n_boot']} draws"] if res.cov_type == "bootstrap" else []
    details += [f"{setup['n_groups']:,} groups"] if setup["n_groups"] else []
    return ", ".join([res.cov_type, *details])


def findings(res: "Results") -> Iterator[str]:
    """What was traded, for each user, and what more of it would cost."""
    fit, point = res._fit, res._fit.point
    scale = "" if res._loss.shifts else " on the link scale"
    for user, lam, cond_var, knee in zip(res._users, point["lam"], point["cond_var"], fit.knee):
        given = "Knowing nothing" if user == "1" else f"Given {user}"
        sentence = (
            f"{given}, the typical error in anticipating a prediction{scale} is {_rounded(np.sqrt(cond_var))}"
        )
        if fit.erm is None:
            yield f"{sentence}. Plain ERM has no solution, since the data are perfectly separated."
        elif res._is_plain_erm:
            yield f"{sentence}. This is plain ERM: nothing was traded."
        else:
            erm_risk = fit.erm.point["risk"]
            cost = (
                f"{_rounded(res.risk / erm_risk)} times the risk"
                if erm_risk
                else f"a risk of {_rounded(res.risk)}"
            )
            yield f"{sentence}, against {_rounded(np.sqrt(knee))} for ERM, at {cost}."
        if 0 < lam < np.inf and cond_var > 0:
            yield f"At the margin, each nat less of entropy adds {_rounded(2 * lam * cond_var)} to the {_cost(res)}."


def story(res: "Results") -> Iterator[str]:
    """The findings, for a reader who knows no statistics."""
    fit, point, erm = res._fit, res._fit.point, res._fit.erm
    features = [str(name) for name in fit.design.features.variables]
    named = ", ".join(features) if 0 < len(features) <= 6 else f"{len(features)} features"
    yield f"This model predicts {res.model.endog_names} from {named}. It was fitted to {res.nobs:,} rows."
    what = "a prediction" if res._loss.shifts else "the score behind a prediction"
    traded = erm is not None and not res._is_plain_erm
    for user, cond_var, knee in zip(res._users, point["cond_var"], fit.knee):
        guess = (
            f"typically guess {what} to within {_rounded(np.sqrt(cond_var))}"
            if cond_var
            else f"work out {what} exactly"
        )
        ordinary = f" With an ordinary fit they would be off by {_rounded(np.sqrt(knee))}." if traded else ""
        yield f"Someone who knows {'nothing' if user == '1' else user} can {guess}.{ordinary}"
    if traded and erm.point["risk"]:
        price = res.risk / erm.point["risk"] - 1
        yield f"The price is accuracy: the model's average loss is {price:.1%} above the ordinary fit's."
        if np.nanmax(change := np.abs(point["params"] - erm.point["params"]) * point["sd"]) > 0:
            at = np.nanargmax(change)
            before, after = (_rounded(each["params"][at]) for each in (erm.point, point))
            yield f"The weight that changed most is that of {res.params.index[at]}, from {before} to {after}."
    elif erm is not None and not traded:
        yield "This is the ordinary fit: no accuracy was given up."
    yield "The solution was checked: no other weights strike this balance better on these rows."


def caveats(res: "Results") -> Iterator[str]:
    fit = res._fit
    lam, form = fit.point["lam"], fit.setup["form"]
    if res.no_errors_reason:
        yield f"There are no standard errors: {res.no_errors_reason}."
    elif lam.any() or res.penalty:
        yield "Errors and tests are for the population EERM weights, not the unpenalised ones."
        if fit.lam_is_estimated:
            yield "They allow for the data's choice of lam."
        elif form == "eta" and np.isfinite(lam).all() and lam.any():
            yield "The bound may bind by chance, so they treat lam as fixed."
    else:
        yield "Errors and tests are those of plain ERM."
    if np.isinf(lam).all():
        unspent = "The budget is not used up, and the" if form == "risk_budget" else "The"
        yield f"{unspent} fit keeps only what the signal accounts for; a weight fixed at zero has no test."
    if aliased := list(res.params.index[res.params.isna()]):
        shown = ", ".join(aliased[:10]) + (f" and {len(aliased) - 10} more" if len(aliased) > 10 else "")
        yield f"Aliased with earlier columns, and not estimated: {shown}."
    for user, figures in zip(res._users, fit.users):
        if not figures["has_constant"]:
            yield f"The signal {user} has no constant, so the fit depends on the response's origin."
