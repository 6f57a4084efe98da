"""From ``l1=``, ``l2=``, ``bounds=``, ``penalty=`` and ``constraints=`` to the terms of a program."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.core.objective import penalties
from eermstat.errors import EERMError, InfeasibleError
from eermstat.inputs.arguments import number

OPTIONS = "l1, l2, bounds, constraints, penalty, calibrate and solver"


def terms_of(
    names: Sequence[str],
    is_slope: Vector,
    l1: Any = 0.0,
    l2: Any = 0.0,
    bounds: Mapping[str, Any] | None = None,
    constraints: Callable[..., Any] | None = None,
    penalty: Callable[..., Any] | None = None,
    **unknown: Any,
) -> tuple[penalties.WeightTerm, ...]:
    """The terms that change the program: a penalty of zero is none."""
    if unknown:
        raise EERMError(
            f"there is no argument {' or '.join(unknown)} here. Those that change the program are {OPTIONS}."
        )
    found: list[penalties.WeightTerm] = []
    for name, value, term in (("l1", l1, penalties.Lasso), ("l2", l2, penalties.Ridge)):
        if value is not None and number(name, value, 0):
            found.append(term(float(value)))
    if bounds is not None and (limits := _limits(names, bounds)):
        found.append(penalties.Bounds(limits))
    if penalty is not None or constraints is not None:
        from eermstat.core.objective.own_penalties import OwnConstraints, OwnPenalty

        own: list[tuple[Any, Any]] = [(OwnPenalty, penalty), (OwnConstraints, constraints)]
        found += [kind.of(function, names, is_slope) for kind, function in own if function is not None]
    return tuple(found)


def _limits(names: Sequence[str], bounds: Any) -> dict[str, tuple[float, float]]:
    if not isinstance(bounds, Mapping):
        raise EERMError(f"bounds must map names to pairs, as in {{'x': (0, None)}}; got {bounds!r}.")
    limits = {}
    for name, pair in bounds.items():
        penalties.position(names, name)
        if np.ndim(pair) != 1 or len(pair) != 2:
            raise EERMError(
                f"bounds[{name!r}] must be a pair (low, high), with None for no end; got {pair!r}."
            )
        low, high = (
            open_end if end is None else number(f"an end of bounds[{name!r}]", end, finite=False)
            for end, open_end in zip(pair, (-np.inf, np.inf))
        )
        if low > high or low == np.inf or high == -np.inf:
            raise InfeasibleError(f"no weight lies in bounds[{name!r}] = {tuple(pair)}: give (low, high).")
        if np.isfinite([low, high]).any():
            limits[name] = low, high
    return limits
