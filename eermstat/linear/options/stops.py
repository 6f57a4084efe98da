"""From the ``lam=``, ``eta=``, ``n=``, ``l1=`` and their like of `path` and `cv` to the points that they visit."""

from collections.abc import Callable
from typing import Any

import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.core.path.points import grid, lams_meeting
from eermstat.core.path.stops import TERMS, PenaltyGrid, Stops, Targets
from eermstat.core.solve.optimiser import Optimiser
from eermstat.errors import EERMError
from eermstat.inputs import arguments
from eermstat.linear.options.forms import TARGETS, form_of

MOST_POINTS = 10_000
EXACT_LAMS, LAMS, LAMS_BESIDE_A_PENALTY = 100, 30, 10
SIZES_AT_ONE_LAM, SIZES = 100, 30


def lams_of(optimiser: Optimiser, lam: Any, n: int | None) -> Vector:
    if lam is not None:
        return np.atleast_1d(arguments.numbers("lam", lam, 0))
    usual = EXACT_LAMS if optimiser.has_closed_form else LAMS
    return grid(optimiser, usual if n is None else arguments.whole_number("n", n, 3, MOST_POINTS))


def stops_of(
    optimiser_of: Callable[..., Optimiser], users: list[str], lam: Any, n: int | None, options: dict[str, Any]
) -> tuple[Optimiser, Stops]:
    """The points, and the optimiser that ``optimiser_of`` gives for the other ``options``."""
    asked = {name: options[name] for name in TARGETS if options.get(name) is not None}
    terms = {name: value for name, value in options.items() if name not in TARGETS}
    varied = [name for name in TERMS if isinstance(terms.get(name), str) or np.ndim(terms.get(name, 0))]
    if len(varied) > 1:
        raise EERMError("give several values, or 'auto', for l1 or for l2; the other must be one number.")
    if asked:
        name = next(iter(asked))
        if varied:
            raise EERMError(f"several values of {varied[0]} go with values of lam, and not of {name}.")
        if lam is not None or len(asked) > 1:
            raise EERMError(f"a path takes values of lam, or of one of {', '.join(TARGETS)}; not of several.")
        if len(users) > 1 and name in ("eta", "explainability"):
            raise EERMError(
                f"a path takes values of {name} only where there is one user. Give values of lam."
            )
        values = np.atleast_1d(arguments.numbers(name, asked[name]))
        chosen = [form_of(users, terms.get("calibrate"), **{name: value}) for value in values.tolist()]
        optimiser = optimiser_of(**terms | {"calibrate": chosen[0].calibrate})
        forms = [each.form for each in chosen]
        return optimiser, Stops(lams_meeting(optimiser, forms), targets=Targets(name, values, forms))
    if not varied:
        optimiser = optimiser_of(**terms)
        return optimiser, Stops(lams_of(optimiser, lam, n))
    optimiser, penalty = _penalty(optimiser_of, varied[0], terms, lam is not None and np.size(lam) == 1)
    lams = lams_of(optimiser, lam, LAMS_BESIDE_A_PENALTY if n is None else n)
    if len(lams) * len(penalty.sizes) > MOST_POINTS:
        raise EERMError(
            f"{len(lams):,} values of lam times {len(penalty.sizes):,} of {penalty.name} is past the limit of "
            f"{MOST_POINTS:,} points."
        )
    return optimiser, Stops(lams, penalty)


def _penalty(
    optimiser_of: Callable[..., Optimiser], name: str, terms: dict[str, Any], one_lam: bool
) -> tuple[Optimiser, PenaltyGrid]:
    """All sizes share one set of coordinates, so aliasing is judged once, under the least."""

    def sized(size: float) -> Optimiser:
        return optimiser_of(**terms | {name: size})

    if not isinstance(terms[name], str):
        sizes = arguments.numbers(name, terms[name], 0)
        if not np.isfinite(sizes).all():
            raise EERMError(f"{name} must be finite; got {terms[name]!r}.")
        optimiser = sized(sizes[sizes > 0].min() if sizes.any() else 0.0)
        geometry, penalty = optimiser.geometry, PenaltyGrid(name, sizes)
        unpenalised = not any(term.penalises for term in penalty.at(optimiser, sizes.min()).setting.terms)
        if unpenalised and (geometry.images is not None or not geometry.gram.all()):
            raise EERMError(
                f"some columns reproduce others, so {name} = 0 has no one fit. Give values above 0."
            )
        return optimiser, penalty
    if terms[name] != "auto":
        raise EERMError(f"{name} must be a number, a list of numbers or 'auto'; got {terms[name]!r}.")
    optimiser = sized(1.0)
    geometry = optimiser.geometry
    if not np.any(optimiser.setting.is_slope & ~geometry.aliased):
        raise EERMError(f"the model has no slopes, so there is no {name} to choose.")
    penalty = PenaltyGrid.covering(optimiser, name, SIZES_AT_ONE_LAM if one_lam else SIZES)
    if geometry.aliased.any() or not geometry.gram.all():
        optimiser = sized(penalty.sizes.min())
    return penalty.at(optimiser, penalty.sizes.min()), penalty
