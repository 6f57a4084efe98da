"""Users' arguments, checked once and turned into the objects of `eermstat.core`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from eermstat.core import forms, terms
from eermstat.core.columns import Vector
from eermstat.errors import EERMError, InfeasibleError

DEFAULT_BUDGET = 0.05


def numbers(name: str, value: Any, low: float = -np.inf) -> Vector:
    """One number or a sequence of them, none of which is NaN or below ``low``."""
    try:
        array = np.asarray(value)
        valid = array.dtype.kind in "iufO" and array.ndim <= 1 and array.size > 0
        valid = valid and bool(np.all((array := array.astype(float)) >= low))
    except (TypeError, ValueError):
        valid = False
    if not valid:
        least = "" if np.isinf(low) else f" of at least {low:g}"
        raise EERMError(f"{name} must be a number{least}; got {value!r}.")
    return array


def number(name: str, value: Any, low: float = -np.inf, finite: bool = True) -> float:
    array = numbers(name, value, low)
    if array.ndim or (finite and np.isinf(array)):
        raise EERMError(f"{name} must be one{' finite' * finite} number; got {value!r}.")
    return float(array)


def share(name: str, value: Any) -> float:
    if not 0 < number(name, value) < 1:
        raise EERMError(f"{name} must lie between 0 and 1; got {value!r}.")
    return float(value)


def count(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise EERMError(f"{name} must be a whole number of at least {least}; got {value!r}.")
    return int(value)


def choice(name: str, value: Any, allowed: Iterable[str]) -> str:
    """The allowed spelling of ``value``, whatever its case."""
    spellings = {each.lower(): each for each in allowed}
    if not isinstance(value, str) or value.lower() not in spellings:
        raise EERMError(f"{name} must be one of {', '.join(map(repr, spellings.values()))}; got {value!r}.")
    return spellings[value.lower()]


def seed(random_state: Any) -> int:
    """None is 0, so that the same call gives the same numbers."""
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(8))
    return 0 if random_state is None else count("random_state", random_state, 0)


def form_of(users: Sequence[str], **given: Any) -> tuple[forms.Form, str, Any]:
    """The form that one of lam, eta, explainability and risk_budget asks for, with that name and its value."""
    given = {name: value for name, value in given.items() if value is not None}
    if len(given) > 1:
        raise EERMError(
            f"give one of {' and '.join(given)}, not several: each alone fixes a point of the path."
        )
    name, value = next(iter(given.items()), ("risk_budget", DEFAULT_BUDGET))
    if name == "risk_budget":
        budget = number(name, value, 0, finite=False)
        return forms.RiskBudget(budget), name, budget
    if name == "lam" and isinstance(value, str):
        if value != "e_star":
            raise EERMError(f"lam must be a number of at least 0, or 'e_star'; got {value!r}.")
        return forms.BestEStar(), value, None
    values = _for_each_user(name, value, users)
    form = {"lam": forms.Lam, "eta": forms.Eta, "explainability": forms.Explainability}[name]
    return form(values), name, values


def _for_each_user(name: str, value: Any, users: Sequence[str]) -> Vector:
    if hasattr(value, "keys") and set(value.keys()) == set(users):
        value = [value[user] for user in users]
    values = numbers(name, value, -np.inf if name == "eta" else 0)
    if values.ndim and len(values) != len(users):
        raise EERMError(
            f"{name} must be one number, or one for each user ({', '.join(users)}); got {len(values)}. "
            "For many values, use model.path()."
        )
    endless = values == (-np.inf if name == "eta" else np.inf)
    if endless.any() and not endless.all():
        raise EERMError(f"{name} may be infinite for all users or for none; got {value!r}.")
    return np.broadcast_to(values, len(users)).copy()


def terms_of(
    names: Sequence[str],
    is_slope: Vector,
    l1: Any = 0.0,
    l2: Any = 0.0,
    bounds: Mapping[str, Any] | None = None,
    constraints: Callable[..., Any] | None = None,
    penalty: Callable[..., Any] | None = None,
) -> tuple[terms.Term, ...]:
    """The terms that change the program: a penalty of zero is none."""
    found: list[terms.Term] = []
    for name, value, term in (("l1", l1, terms.Lasso), ("l2", l2, terms.Ridge)):
        if value is not None and number(name, value, 0):
            found.append(term(float(value)))
    if bounds is not None and (limits := _limits(names, bounds)):
        found.append(terms.Bounds(limits))
    if penalty is not None or constraints is not None:
        from eermstat.core.own_terms import OwnConstraints, OwnPenalty

        own: list[tuple[Any, Any]] = [(OwnPenalty, penalty), (OwnConstraints, constraints)]
        found += [kind.of(function, names, is_slope) for kind, function in own if function is not None]
    return tuple(found)


def _limits(names: Sequence[str], bounds: Any) -> dict[str, tuple[float, float]]:
    if not isinstance(bounds, Mapping):
        raise EERMError(f"bounds must map names to pairs, as in {{'x': (0, None)}}; got {bounds!r}.")
    limits = {}
    for name, pair in bounds.items():
        terms.position(names, name)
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
