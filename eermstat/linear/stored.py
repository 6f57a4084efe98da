"""How results are pickled: as versioned state, made of builtins and numpy arrays.

Pickles name `restore`, so it must stay here. Each version of the format has a sample under tests/.
"""

import copyreg
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from eermstat.core.inference.noise import NoiseModel
from eermstat.core.path.new_rows import NewRowEntropy
from eermstat.core.solve.certificate import KKT
from eermstat.core.solve.engine import Constraint
from eermstat.formula import Design
from eermstat.inputs.indexes import index_state, restore_index
from eermstat.inputs.state import State, StateFormat
from eermstat.linear.curve import CurveState
from eermstat.linear.fit.record import (
    FeatureGuesses,
    Fit,
    LeadingRows,
    Payer,
    Point,
    RowFigures,
    Separated,
    Setup,
    ToShow,
    UserFigures,
    unknown_cov,
)
from eermstat.linear.fit.undecided import Undecided
from eermstat.linear.options import losses
from eermstat.linear.outcomes import KINDS, results_of
from eermstat.linear.responses.amounts import AmountOutcome
from eermstat.linear.responses.kinds import outcome_of
from eermstat.linear.responses.survival import SurvivalFigures
from eermstat.linear.results import Results


def _to_version_2(state: State) -> State:
    """From release 0.1.0. Figures that it lacked are left as gaps, for `_fill_gaps`."""

    def migrated(fit: State) -> State:
        users = [dict(user, variance=np.nan, noise_p=np.nan) for user in fit["users"]]
        new_rows = [(user["corrected"], *user["conf_int"]) for user in fit["users"]]
        for user in users:
            del user["corrected"], user["conf_int"]
        setup = dict(fit["setup"], ways=(), maxlags=None, leaves_out=False, calibrated=False, lasso_slopes=0)
        gaps = {"noise": None, "separated": None, "survival": None, "calibration_slope": np.nan}
        return fit | gaps | {"setup": setup, "users": users, "new_rows": new_rows}

    return migrated(state) | {"erm": state["erm"] and migrated(state["erm"])}


def _to_version_3(state: State) -> State:
    """From release 0.2.0. ``migrated`` is given the fit's own figures, and then plain ERM's."""

    def migrated(fit: State) -> State:
        fit = dict(fit, setup=dict(fit["setup"]), remarks=(), payer=None, judgement_share=0.0)
        if fit["setup"].pop("leaves_out"):
            fit["df_tests"] = _df_tests_of_version_2(fit)
        else:
            fit |= _fill_gaps(fit, Design.restore(state["design"]))
        fit.pop("effective_groups", None)
        fit |= {"untested": (), "unreplicated": None}
        fit["users"] = [dict(user, feature_guesses=None) for user in fit["users"]]
        for user in fit["users"]:
            del user["noise_p"]
        fit["point"] = _with_infinite_directions(fit["point"])
        fit["leading"] = (np.zeros((len(fit["point"]["params"]), 0)), fit["point"]["infinite"][..., :0])
        fit["undecided"] = _aliased_columns(fit, state["design"]["features"]["columns"])
        return fit

    state = state | {"ceiling": np.full(len(state["users"]), np.nan), "to_show": None}
    noise_p = np.array([user["noise_p"] for user in (state["erm"] or state)["users"]])
    return migrated(state) | {"erm": state["erm"] and migrated(state["erm"]), "noise_p": noise_p}


def _aliased_columns(fit: State, features: Any) -> tuple[Any, ...] | None:
    """Version 2 predicted every row, and gave no effect of a change that touched an aliased column."""
    params = fit["point"]["params"]
    aliased = features[losses.build(fit["setup"]["loss"]).sources(len(features))[np.isnan(params)]]
    if not len(aliased):
        return None
    columns = np.arange(len(fit["point"]["predictor"]))
    changes = 1.0 * (columns[:, None] == np.unique(aliased))
    return (
        0 * changes,
        changes,
        np.ones(len(columns)),
        np.zeros((len(params), 0)),
        np.zeros(0, bool),
        np.ones(len(params)),
    )


def _with_infinite_directions(point: State) -> State:
    """Version 2 kept those of the weights apart from those of absorbed levels."""
    point = dict(point)
    levels = point.pop("endless_levels", None)
    directions = point.pop("endless", None)
    predictor = point["predictor"]
    infinite = np.zeros(
        (len(predictor), predictor[0].size, 0 if directions is None else directions.shape[-1])
    )
    if directions is not None:
        infinite[: len(directions)] = np.nan_to_num(directions).reshape(len(directions), *infinite.shape[1:])
    if levels is not None and levels.any():
        of_levels = np.zeros((len(predictor), 1, 2))
        of_levels[-len(levels) :, 0] = np.transpose([levels > 0, levels < 0])
        infinite = np.concatenate([infinite, of_levels], axis=-1)
    if point.get("means") is not None:  # absorbed levels had no means, and their effects were not centred
        point["means"] = np.pad(point["means"], (0, len(predictor) - len(point["means"])))
    return point | {"outward": None, "set_aside": None, "infinite": infinite}


def _fill_gaps(fit: State, design: Design) -> State:
    """What a fit made by release 0.1.0 lacks. There, every row had a signal and stood for one case."""
    setup = fit["setup"]
    nobs = setup["nobs"]
    loss = losses.build(setup["loss"])
    df = setup["df_resid"] if setup["n_groups"] is None else setup["n_groups"] - 1
    outcome = outcome_of(loss, design)
    llf = None
    if isinstance(outcome, AmountOutcome) and design.weights is None:
        with np.errstate(divide="ignore"):
            llf = outcome.profile_likelihood(fit["point"]["risk"] * nobs, nobs, 0.0)
    return {
        "setup": dict(setup, n_rows=nobs),
        "users": [dict(user, n_rated=nobs) for user in fit["users"]],
        "df_tests": np.inf if loss.unit_dispersion else df,
        "llf": llf,
        "remarks": ("Release 0.1.0 made this fit, so its figures for new rows take the weights as fixed.",),
    }


def _df_tests_of_version_2(fit: State) -> float:
    """The degrees of freedom that release 0.2.0 worked out, and did not store."""
    setup = fit["setup"]
    nobs = setup["nobs"]
    df = setup["df_resid"]
    if setup["n_groups"] is not None:
        df = round(min(min(setup["ways"] or [setup["n_groups"]]) - 1, 3 * fit["effective_groups"]))
    if setup["maxlags"] is not None:
        df = min(df, max(1, round(0.8 * nobs / (setup["maxlags"] + 1))))
    elif losses.build(setup["loss"]).unit_dispersion:
        if setup["cov_type"] not in ("HC3", "CR3") or df >= 60:
            df = np.inf
        elif not setup["n_groups"]:
            df = max(min(df, 2), round(df**2 / nobs))
    if setup["form"] in ("eta", "explainability") and fit["lam_is_estimated"]:
        for user, lam in zip(fit["users"], fit["point"]["lam"]):
            if lam and user["n_rated"] < min(nobs, 300):
                df = min(df, max(2, round(user["n_rated"] / 5)))
    return df


FORMAT = StateFormat("result", (_to_version_2, _to_version_3))
# Not stored again for plain ERM.
SHARED = (
    "design",
    "kkt",
    "knee",
    "noise_p",
    "ceiling",
    "to_show",
    "ends",
    "null_risk",
    "curve",
    "erm",
    "by_row",
)


def _reduce(res: Results) -> tuple[Any, ...]:
    fit = res.record.detached(by_row=True)
    state = _own_figures(fit) | {name: getattr(fit, name) for name in SHARED}
    state |= {
        "design": fit.design.state(),
        "kkt": asdict(fit.kkt) | {"constraints": [tuple(row) for row in fit.kkt.constraints]},
        "to_show": fit.to_show and tuple(fit.to_show),
        "curve": fit.curve and vars(fit.curve),
        "erm": fit.erm and _own_figures(fit.erm),
        "by_row": fit.by_row and fit.by_row.columns | {"index": index_state(fit.by_row.index)},
    }
    return restore, (FORMAT.stamp(state),)


def _own_figures(fit: Fit) -> State:
    state = {each.name: getattr(fit, each.name) for each in fields(Fit) if each.name not in SHARED}
    setup = vars(fit.setup) | {"loss": losses.plain(fit.setup.loss)}
    return state | {
        "cov": None if fit.obstacle else fit.cov,
        "setup": setup,
        "point": vars(fit.point),
        "users": [_user_state(user) for user in fit.users],
        "new_rows": [tuple(each) for each in fit.new_rows],
        "undecided": fit.undecided and tuple(fit.undecided),
        "leading": tuple(fit.leading),
        "payer": fit.payer and tuple(fit.payer),
        "noise": fit.noise and vars(fit.noise),
        "separated": fit.separated and tuple(fit.separated),
        "survival": fit.survival and vars(fit.survival),
    }


def _user_state(user: UserFigures) -> State:
    return vars(user) | {"feature_guesses": user.feature_guesses and tuple(user.feature_guesses)}


def _user(state: State) -> UserFigures:
    guesses = state["feature_guesses"]
    restored: State = {"feature_guesses": guesses and FeatureGuesses(*guesses)}
    return UserFigures(**state | restored)


def restore(state: State) -> Results:
    state = FORMAT.read(state)
    kkt, erm, by_row = state["kkt"], state["erm"], dict(state["by_row"] or {})
    state |= {
        "design": Design.restore(state["design"]),
        "kkt": KKT(**kkt | {"constraints": tuple(Constraint(*row) for row in kkt["constraints"])}),
        "to_show": state["to_show"] and ToShow(*state["to_show"]),
        "curve": state["curve"] and CurveState(**state["curve"]),
        "by_row": RowFigures(restore_index(by_row.pop("index")), by_row) if by_row else None,
    }
    return results_of(_fit(state | {"erm": erm and _fit(state | erm | {"erm": None, "by_row": None})}))


def _fit(state: State) -> Fit:
    setup = Setup(**state["setup"] | {"loss": losses.build(state["setup"]["loss"])})
    users = [_user(user) for user in state["users"]]
    records: State = {"setup": setup, "point": Point(**state["point"]), "users": users}
    records["new_rows"] = [NewRowEntropy(*each) for each in state["new_rows"]]
    records["undecided"] = state["undecided"] and Undecided(*state["undecided"])
    records["leading"] = LeadingRows(*state["leading"])
    records["payer"] = state["payer"] and Payer(*state["payer"])
    records["noise"] = state["noise"] and NoiseModel(**state["noise"])
    if state.get("separated"):
        records["separated"] = Separated(*state["separated"])
    if state["cov"] is None:
        records["cov"] = unknown_cov(len(records["point"].params))
    records["survival"] = state["survival"] and SurvivalFigures(**state["survival"])
    return Fit(**state | records)


copyreg.pickle(Results, _reduce)
for _kind in KINDS.values():
    copyreg.pickle(_kind, _reduce)
