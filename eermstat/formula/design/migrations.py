"""The versions in which a `Design` has been stored, and the steps from each to the next."""

from functools import partial
from typing import Any

from eermstat.formula.library.retired import RETIRED
from eermstat.inputs.state import State, StateFormat


def _keep_values(version: int, state: State) -> State:
    """Have a design go on computing its columns with the functions of this version, where they have since changed."""

    def retired(name: str) -> str:
        old = f"{name} in version {version}"
        return old if old in RETIRED else name

    def mark(kind: str, head: Any, arguments: Any = (), keywords: Any = ()) -> tuple[Any, ...]:
        named = {name: mark(*argument) for name, argument in dict(keywords).items()}
        if kind == "column" and version == 1:
            named = {"version": ("constant", 1)}
        elif kind == "chain":
            head = tuple(map(retired, head))
        elif kind == "call" and head != "-":  # as a call, the minus is a sign
            head = retired(head)
        return kind, head, [mark(*argument) for argument in arguments], named

    return state | {"evaluated": [v | {"expression": mark(*v["expression"])} for v in state["evaluated"]]}


def _to_version_3(state: State) -> State:
    """Only absorbed factors were fixed effects. Any other known factor keeps its weights."""
    absorbed = state.get("absorbed", [])
    fixed_effects = [term for term in absorbed if term["users"] is None]
    return _keep_values(2, state) | {"absorbed": absorbed, "fixed_effects": fixed_effects}


DESIGN_FORMAT = StateFormat("design", (partial(_keep_values, 1), _to_version_3))
