"""How results are pickled: as versioned state, made of builtins and numpy arrays.

Pickles name `restore`, so it must stay here. Each version of the format has a sample under tests/.
"""

import copyreg
from dataclasses import asdict, fields
from typing import Any

from eermstat.core.inference.noise import NoiseModel
from eermstat.core.path.new_rows import NewRowEntropy
from eermstat.core.solve.certificate import KKT
from eermstat.core.solve.engine import Constraint
from eermstat.formula import Design
from eermstat.inputs.indexes import index_state, restore_index
from eermstat.inputs.state import State, StateFormat
from eermstat.linear.curve import CurveState
from eermstat.linear.fit.record import Fit, Point, RowFigures, Separated, Setup, UserFigures, unknown_cov
from eermstat.linear.fit.survival import SurvivalFigures
from eermstat.linear.options import losses
from eermstat.linear.outcomes import KINDS, results_of
from eermstat.linear.results import Results


def _gather_entropies(state: State) -> State:
    """Version 2 keeps the entropy's interval apart from the users' other figures. Its new fields have defaults."""

    def moved(fit: State) -> State:
        users = [dict(user) for user in fit["users"]]
        return fit | {
            "new_rows": [(user.pop("corrected"), *user.pop("conf_int")) for user in users],
            "users": users,
        }

    return moved(state) | {"erm": state["erm"] and moved(state["erm"])}


FORMAT = StateFormat("result", (_gather_entropies,))
SHARED = (
    "design",
    "kkt",
    "knee",
    "ends",
    "null_risk",
    "curve",
    "erm",
    "by_row",
)  # not stored again for plain ERM


def _reduce(res: Results) -> tuple[Any, ...]:
    fit = res.record.detached(by_row=True)
    state = _own_figures(fit) | {name: getattr(fit, name) for name in SHARED}
    state |= {
        "design": fit.design.state(),
        "kkt": asdict(fit.kkt) | {"constraints": [tuple(row) for row in fit.kkt.constraints]},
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
        "users": [vars(user) for user in fit.users],
        "new_rows": [tuple(each) for each in fit.new_rows],
        "noise": fit.noise and vars(fit.noise),
        "separated": fit.separated and tuple(fit.separated),
        "survival": fit.survival and vars(fit.survival),
    }


def restore(state: State) -> Results:
    state = FORMAT.read(state)
    kkt, erm, by_row = state["kkt"], state["erm"], dict(state["by_row"] or {})
    state |= {
        "design": Design.restore(state["design"]),
        "kkt": KKT(**kkt | {"constraints": tuple(Constraint(*row) for row in kkt["constraints"])}),
        "curve": state["curve"] and CurveState(**state["curve"]),
        "by_row": RowFigures(restore_index(by_row.pop("index")), by_row) if by_row else None,
    }
    return results_of(_fit(state | {"erm": erm and _fit(state | erm | {"erm": None, "by_row": None})}))


def _fit(state: State) -> Fit:
    setup = Setup(**state["setup"] | {"loss": losses.build(state["setup"]["loss"])})
    users = [UserFigures(**user) for user in state["users"]]
    records: State = {"setup": setup, "point": Point(**state["point"]), "users": users}
    records["new_rows"] = [NewRowEntropy(*each) for each in state["new_rows"]]
    records["noise"] = state.get("noise") and NoiseModel(**state["noise"])
    if state.get("separated"):
        records["separated"] = Separated(*state["separated"])
    if state["cov"] is None:
        records["cov"] = unknown_cov(len(records["point"].params))
    records["survival"] = state.get("survival") and SurvivalFigures(**state["survival"])
    return Fit(**state | records)


copyreg.pickle(Results, _reduce)
for _kind in KINDS.values():
    copyreg.pickle(_kind, _reduce)
