"""From ``keep=``, ``lam=``, ``eta=`` and their like to the form that chooses a point of the path."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.core.solve import forms
from eermstat.errors import EERMError
from eermstat.inputs.arguments import flag, number, numbers

# With lam, the arguments that choose a form.
TARGETS = ("eta", "explainability", "risk_budget", "keep", "signal_r2")


class ChosenForm(NamedTuple):
    """A form, beside the argument that asked for it and that argument's value."""

    form: forms.Form
    name: str
    value: Any
    calibrate: bool = False  # whether its path follows without flattening, or is the paper's


def form_of(users: Sequence[str], calibrate: bool | None = None, **given: Any) -> ChosenForm:
    """The form that the one argument that is not None asks for; or the default."""
    given = {name: value for name, value in given.items() if value is not None}
    if len(given) > 1:
        raise EERMError(
            f"give one of {' and '.join(given)}, not several: each alone fixes a point of the path."
        )
    name, value = next(iter(given.items()), ("default", forms.DEFAULT_SHARE))
    calibrate = name in ("default", "keep") if calibrate is None else flag("calibrate", calibrate)
    if name == "default":
        return ChosenForm(forms.DefaultForm() if calibrate else forms.DefaultBudget(), name, value, calibrate)
    if calibrate and (name in ("eta", "explainability") or (name == "lam" and isinstance(value, str))):
        raise EERMError(
            f"calibrate rules out the flattening by which {name}={value!r} would be met. It goes with lam as a "
            "number, keep, risk_budget, or no form; or ask for signal_r2."
        )
    # The least risk at a given signal_r2 is never a flattened fit.
    return _named(name, value, users)._replace(calibrate=calibrate or name == "signal_r2")


def _named(name: str, value: Any, users: Sequence[str]) -> ChosenForm:
    if name == "signal_r2":
        if not 0 <= (target := number(name, value)) <= 1:
            raise EERMError(f"signal_r2 is a share of the predictions' variance, from 0 to 1; got {value!r}.")
        return ChosenForm(forms.SignalR2(target), name, target)
    if name == "keep":
        if not 0 <= (share := number(name, value)) <= 1:
            raise EERMError(f"keep is a share of plain ERM's gain, from 0 to 1, such as 0.9; got {value!r}.")
        return ChosenForm(forms.Keep(share), name, share)
    if name == "risk_budget":
        budget = number(name, value, 0, finite=False)
        return ChosenForm(forms.RiskBudget(budget), name, budget)
    if name == "lam" and isinstance(value, str):
        if value != "e_star":
            raise EERMError(f"lam must be a number of at least 0, or 'e_star'; got {value!r}.")
        return ChosenForm(forms.BestEStar(), value, None)
    values = _for_each_user(name, value, users)
    form: Any = {"lam": forms.Lam, "eta": forms.Eta, "explainability": forms.Explainability}[name]
    return ChosenForm(form(values), name, values)


def _for_each_user(name: str, value: Any, users: Sequence[str]) -> Vector:
    if hasattr(value, "keys") and set(value.keys()) == set(users):
        value = [value[user] for user in users]
    values = numbers(name, value, -np.inf if name == "eta" else 0)
    if values.ndim and len(values) != len(users):
        raise EERMError(
            f"{name} must be one number, or one for each user ({', '.join(users)}); got {len(values)}. "
            "For many values, use model.path()."
        )
    at_far_end = values == (-np.inf if name == "eta" else np.inf)
    if at_far_end.any() and not at_far_end.all():
        raise EERMError(f"{name} may be infinite for all users or for none; got {value!r}.")
    return np.broadcast_to(values, len(users)).copy()
