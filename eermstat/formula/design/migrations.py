"""The versions in which a `Design` has been stored, and the steps from each to the next."""

from typing import Any

from eermstat.inputs.state import State, StateFormat

_MENDED = {"round": "round in version 1", "as.Date": "as.Date in version 1"}


def _keep_version_1_values(state: State) -> State:
    """Version 2 reads float32, time zones, ``round`` and ``as.Date`` as R and the data's owner do.

    A stored model's weights belong to the columns that it was fitted on, so it goes on computing those.
    """

    def mark(kind: str, head: Any, arguments: Any = (), keywords: Any = ()) -> tuple[Any, ...]:
        if kind == "column":
            return kind, head, [], {"version": ("constant", 1)}
        named = {name: mark(*argument) for name, argument in dict(keywords).items()}
        return kind, _MENDED.get(head, head) if kind == "call" else head, [mark(*a) for a in arguments], named

    return state | {"evaluated": [v | {"expression": mark(*v["expression"])} for v in state["evaluated"]]}


DESIGN_FORMAT = StateFormat("design", (_keep_version_1_values,))
